/* Matrix products, and pointwise convolutions, which are those too. */

#define ROWS_AHEAD 8 /* by which fetching the right factor leads its packing */

INLINE int64_t matrix_start(const Matrices* matrices, int64_t outer, int64_t inner) {
    return outer * matrices->batch_strides[0] + inner * matrices->batch_strides[1];
}

/* Lays `count` columns of the right factor out as a panel: [tile][depth][TILE]. */
static void pack_panel(const Matmul* job, int64_t start, int64_t count, float* panel, float* row) {
    const Matrices* right = &job->right;
    const int64_t depth = job->depth;
    const int is_plain = right->x.type == FLOAT32 && right->column_stride == 1 && job->right_rounding == EXACT;
    const int64_t direct = is_plain ? count / TILE * TILE : 0;
    fill(row, TILE, 0);
    for (int64_t k = 0; k < depth; ++k, start += right->row_stride) {
        if (right->column_stride == 1) prefetch(&right->x, start + ROWS_AHEAD * right->row_stride, count);
        const float* const from = (const float*)address(&right->x, start);
        for (int64_t j = 0; j < direct; j += TILE) MAP_ROW(from + j, panel + j * depth + k * TILE, TILE, x);
        if (direct == count) continue;
        read_strided_row(row, &right->x, start + direct * right->column_stride, right->column_stride, count - direct);
        round_row(row, count - direct, job->right_rounding);
        for (int64_t j = direct; j < count; j += TILE) MAP_ROW(row + j - direct, panel + j * depth + k * TILE, TILE, x);
    }
}

/* Points the product at some rows of the left factor: where they are, or at a copy of them as floats. */
static void find_rows(const Matmul* job, int64_t start, int64_t rows, Product* product, float* copy) {
    const Matrices* left = &job->left;
    if (left->x.type == FLOAT32 && left->column_stride == 1 && job->left_rounding == EXACT) {
        product->left = (const float*)address(&left->x, start);
        product->left_stride = left->row_stride;
        return;
    }
    product->left = copy;
    product->left_stride = whole_vectors(job->depth);
    for (int64_t m = 0; m < rows; ++m, copy += product->left_stride) {
        read_strided_row(copy, &left->x, start + m * left->row_stride, left->column_stride, job->depth);
        round_row(copy, job->depth, job->left_rounding);
    }
}

static void matmul_task(void* untyped, int64_t index, float* scratch) {
    const Matmul* job = untyped;
    const int64_t panels = divide_up(job->columns, job->panel);
    const int64_t part = index % job->row_parts;
    const int64_t first_column = index / job->row_parts % panels * job->panel;
    const int64_t matrix = index / job->row_parts / panels;
    const int64_t outer = matrix / job->batch[1], inner = matrix % job->batch[1];
    const int64_t count = MIN(job->panel, job->columns - first_column);
    const int64_t blocks = divide_up(job->rows, TILE_ROWS);
    const int64_t end_row = MIN(blocks * (part + 1) / job->row_parts * TILE_ROWS, job->rows);

    const int64_t pitch = job->panel + LANES;
    float* const panel = scratch;
    float* const sums = panel + job->panel * job->depth;
    float* const column_bias = sums + TILE_ROWS * pitch;
    float* const left_rows = column_bias + pitch;
    const int64_t right_start = matrix_start(&job->right, outer, inner) + first_column * job->right.column_stride;
    Product product = {.right = panel, .depth = job->depth};
    if (job->row_offsets && count % LANES == 0) {
        product.offsets = job->row_offsets;
        product.right = (const float*)address(&job->right.x, right_start);
    } else {
        pack_panel(job, right_start, count, panel, sums);
    }

    const Operand* y = &job->y.x;
    const int has_column_bias = job->column_bias.slot != NULL;
    if (has_column_bias) read_row(column_bias, &job->column_bias, first_column, count);
    const int writes_directly = !has_column_bias && only_bounds(y, &job->epilogue);
    const int has_whole_rows = count == job->y.row_stride && !has_column_bias; /* which are finished as one */
    product.sum_stride = writes_directly || has_whole_rows ? job->y.row_stride : pitch;
    product.bounds = writes_directly ? bounds_of(&job->epilogue) : NO_BOUNDS;
    for (int64_t row = blocks * part / job->row_parts * TILE_ROWS, rows; row < end_row; row += rows) {
        const int64_t y_start = matrix_start(&job->y, outer, inner) + row * job->y.row_stride + first_column;
        rows = rows_at_once(end_row - row);
        find_rows(job, matrix_start(&job->left, outer, inner) + row * job->left.row_stride, rows, &product, left_rows);
        product.bias = job->row_bias ? job->row_bias + inner * job->rows + row : NULL;
        product.sums = writes_directly ? (float*)address(y, y_start) : sums;
        if (!writes_directly)
            for (int64_t m = 0; m < rows; ++m) prefetch_to_write(y, y_start + m * job->y.row_stride, count);
        multiply(&product, rows, count);
        if (writes_directly) continue;
        if (has_whole_rows) {
            emit_row(y, y_start, sums, rows * count, &job->epilogue);
            continue;
        }
        for (int64_t m = 0; m < rows; ++m) {
            float* const own = sums + m * pitch;
            if (has_column_bias) TRANSFORM(own, count, x + load(column_bias + i));
            emit_row(y, y_start + m * job->y.row_stride, own, count, &job->epilogue);
        }
    }
}

#undef ROWS_AHEAD
