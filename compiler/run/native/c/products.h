/* The matrix product at the heart of every convolution: a few filters by up to three vectors, held in registers.
   Each sum runs over its terms in order, so a result depends neither on its place nor on the thread count. */

typedef struct {
    const float* weights; /* [depth][block] */
    const float* inputs;
    const int32_t* offsets; /* of each term's inputs; if null, they are `input_stride` apart */
    int64_t input_stride;
    int64_t depth;
    float* sums; /* [block][sum_stride] */
    int64_t sum_stride;
    int accumulate;
} Product;

INLINE void multiply_tile(const Product* p, int64_t column, const int block, const int vectors, const int indexed) {
    Floats sums[BLOCK][3];
    UNROLLED for (int m = 0; m < block; ++m) {
        UNROLLED for (int v = 0; v < vectors; ++v) {
            sums[m][v] = p->accumulate ? load(p->sums + m * p->sum_stride + column + v * LANES) : splat(0);
        }
    }
    const float* weights = p->weights;
    const float* inputs = p->inputs + column;
    for (int64_t k = 0; k < p->depth; ++k, weights += block) {
        const float* row = inputs + (indexed ? p->offsets[k] : k * p->input_stride);
        Floats x[3];
        UNROLLED for (int v = 0; v < vectors; ++v) x[v] = load(row + v * LANES);
        UNROLLED for (int m = 0; m < block; ++m) {
            UNROLLED for (int v = 0; v < vectors; ++v) sums[m][v] += x[v] * weights[m];
        }
    }
    UNROLLED for (int m = 0; m < block; ++m) {
        UNROLLED for (int v = 0; v < vectors; ++v) store(p->sums + m * p->sum_stride + column + v * LANES, sums[m][v]);
    }
}

INLINE void multiply_columns(const Product* product, int64_t columns, const int block, const int indexed) {
    const Product p = *product; /* a copy, which the stores cannot alias */
    int64_t left = divide_up(columns, LANES);
    int64_t column = 0;
    /* Four vectors go as two and two, since a tile of one is slow. */
    for (; left == 3 || left > 4; left -= 3, column += 3 * LANES) multiply_tile(&p, column, block, 3, indexed);
    for (; left >= 2; left -= 2, column += 2 * LANES) multiply_tile(&p, column, block, 2, indexed);
    if (left > 0) multiply_tile(&p, column, block, 1, indexed);
}

__attribute__((noinline)) static void multiply(const Product* p, int64_t columns, int64_t block) {
    if (!p->offsets) return multiply_columns(p, columns, BLOCK, 0);
    if (block == BLOCK) return multiply_columns(p, columns, BLOCK, 1);
    if (block == 2) return multiply_columns(p, columns, 2, 1);
    multiply_columns(p, columns, 1, 1);
}
