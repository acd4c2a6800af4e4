/* The matrix product at the heart of convolutions and matrix multiplications: a tile of it is held in registers.
   Each sum runs over its terms in order, so a result depends neither on its place nor on the thread count. */

#define TILE (TILE_VECTORS * LANES)
#define MOST_VECTORS 8
#define TERMS_IN_A_BLOCK 24

/* Up to TILE_ROWS rows of the left factor, by some columns of the right one. */
typedef struct {
    const float* left;
    int64_t left_stride;
    const float* right;     /* a panel: [tile][depth][TILE] */
    const int32_t* offsets; /* if not null, `right` is a staged box instead, and each term's row starts at these */
    int64_t depth;
    const float* bias; /* one for each row, or null */
    float* sums;
    int64_t sum_stride;
    int adds_to_sums;
    Bounds bounds;
} Product;

INLINE void multiply_tile(const Product* p, int64_t column, int64_t columns, const int rows, const int vectors,
                          const int indexed) {
    Floats sums[TILE_ROWS][MOST_VECTORS];
    UNROLLED for (int m = 0; m < rows; ++m) { UNROLLED for (int v = 0; v < vectors; ++v) sums[m][v] = splat(0); }
    const float* const right = p->right + (indexed ? column : column * p->depth);
    const float* const next_rows = p->left + rows * p->left_stride; /* weights come from far away in memory */
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < p->depth; ++k) {
        const float* const row = right + (indexed ? p->offsets[k] : k * TILE);
        __builtin_prefetch(next_rows + k * rows);
        Floats x[MOST_VECTORS];
        UNROLLED for (int v = 0; v < vectors; ++v) x[v] = load(row + v * LANES);
        UNROLLED for (int m = 0; m < rows; ++m) {
            const float factor = p->left[m * p->left_stride + k];
            UNROLLED for (int v = 0; v < vectors; ++v) sums[m][v] += x[v] * factor;
        }
    }
    UNROLLED for (int m = 0; m < rows; ++m) {
        const float bias = p->bias ? p->bias[m] : -0.f; /* which changes nothing, not even the sign of a zero */
        UNROLLED for (int v = 0; v < vectors; ++v) {
            float* const sum = p->sums + m * p->sum_stride + column + v * LANES;
            const Floats result =
                clamp(sums[m][v] + (p->adds_to_sums ? load(sum) : splat(bias)), p->bounds.low, p->bounds.high);
            store_up_to(sum, result, v == vectors - 1 ? columns - column - v * LANES : LANES);
        }
    }
}

INLINE void multiply_columns(const Product* product, int64_t columns, const int rows, const int indexed) {
    const Product p = *product; /* a copy, which the stores cannot alias */
    int64_t left = divide_up(columns, LANES);
    int64_t column = 0;
    /* Few rows need more vectors to keep the multipliers busy. */
    if (indexed && rows == 1) {
        for (; left >= 8; left -= 8, column += 8 * LANES) multiply_tile(&p, column, columns, rows, 8, indexed);
    }
    if (indexed && rows <= 2) {
        for (; left >= 4; left -= 4, column += 4 * LANES) multiply_tile(&p, column, columns, rows, 4, indexed);
    }
    for (; left >= TILE_VECTORS; left -= TILE_VECTORS, column += TILE)
        multiply_tile(&p, column, columns, rows, TILE_VECTORS, indexed);
    if (TILE_VECTORS > 2 && left == 2) multiply_tile(&p, column, columns, rows, 2, indexed);
    if (left == 1) multiply_tile(&p, column, columns, rows, 1, indexed);
}

/* Returns how many of the rows that are left to multiply at once. Only these counts have a loop of their own. */
INLINE int64_t rows_at_once(int64_t left) {
    if (left >= TILE_ROWS && (left != TILE_ROWS + 2 || TILE_ROWS != 6)) return TILE_ROWS; /* 4 + 4 beats 6 + 2 */
    return left >= 4 ? 4 : left >= 2 ? 2 : 1;
}

INLINE void multiply_rows(const Product* p, int64_t rows, int64_t columns, const int indexed) {
    if (rows == TILE_ROWS) return multiply_columns(p, columns, TILE_ROWS, indexed);
    if (rows == 4) return multiply_columns(p, columns, 4, indexed);
    if (rows == 2) return multiply_columns(p, columns, 2, indexed);
    multiply_columns(p, columns, 1, indexed);
}

__attribute__((noinline)) static void multiply(const Product* p, int64_t rows, int64_t columns) {
    if (p->offsets) return multiply_rows(p, rows, columns, 1);
    multiply_rows(p, rows, columns, 0);
}

/* For a staged box. Short sums that are then added up round far less than one long sum. */
static void multiply_in_blocks(const Product* whole, int64_t rows, int64_t columns) {
    Product block = *whole;
    int64_t done = 0;
    do {
        block.left = whole->left + done;
        block.offsets = whole->offsets + done;
        block.depth = MIN(whole->depth - done, TERMS_IN_A_BLOCK);
        block.adds_to_sums = done > 0;
        multiply(&block, rows, columns);
        done += block.depth;
    } while (done < whole->depth);
}
