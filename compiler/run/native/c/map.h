/* Element-wise calls, and softmax across rows. */

enum { INNER = MAP_AXES - 1, OUTER = MAP_AXES - 2 };

/* Returns where plane `index` starts, counting along all axes but the last two. */
INLINE int64_t outer_offset(const int64_t* shape, const int64_t* strides, int64_t index) {
    int64_t offset = 0;
    for (int axis = OUTER - 1; index > 0; index /= shape[axis--]) offset += index % shape[axis] * strides[axis];
    return offset;
}

/* Works on whole vectors. A `step` of 0 repeats the first vector of `others`. */
static void combine(int64_t arithmetic, const float* from, const float* others, int64_t step, float* to,
                    int64_t count) {
    switch (arithmetic) {
        case ADD:
            MAP_ROW(from, to, count, x + load(others + i * step));
            break;
        case SUBTRACT:
            MAP_ROW(from, to, count, x - load(others + i * step));
            break;
        case MULTIPLY:
            MAP_ROW(from, to, count, x * load(others + i * step));
            break;
        case DIVIDE:
            MAP_ROW(from, to, count, x / load(others + i * step));
            break;
        case PRELU:
            MAP_ROW(from, to, count, choose(x > 0, x, x * load(others + i * step)));
            break;
    }
}

/* Some elements of an operand, along the inner axis. */
typedef struct {
    Operand x;
    int64_t index;
    int64_t stride;
    int64_t row_stride; /* to the same elements of the next row */
} Piece;

/* Returns floats from which whole vectors of a piece can be read: the tensor's own, or else a copy. */
INLINE const float* floats_of(const Piece* piece, int64_t count, float* copy) {
    if (piece->x.type == FLOAT32 && piece->stride == 1 && count % LANES == 0)
        return (const float*)address(&piece->x, piece->index);
    read_strided_row(copy, &piece->x, piece->index, piece->stride, count);
    return copy;
}

static void map_piece(const Map* job, const Piece* x, const Piece* other, const Piece* y, int64_t count, float* row) {
    if (job->arithmetic == MOVE) {
        return copy_strided(address(&y->x, y->index), y->stride, address(&x->x, x->index), x->stride, count, y->x.type);
    }
    const Epilogue* epilogue = &job->epilogue;
    const int is_direct = y->stride == 1 && count % LANES == 0 && rounds_nothing(&y->x, epilogue);
    float* const to = is_direct ? (float*)address(&y->x, y->index) : row;
    const float* from = floats_of(x, count, row);
    if (job->arithmetic != COPY) {
        const float* others = floats_of(other, other->stride ? count : LANES, row + PIECE + LANES);
        combine(job->arithmetic, from, others, other->stride != 0, to, count);
        round_row(to, count, epilogue->rounding);
        from = to;
    }
    activate(from, to, count, epilogue);
    if (is_direct) return;
    round_row(row, count, epilogue->final_rounding);
    write_strided_row(&y->x, y->index, y->stride, row, count);
}

INLINE int is_transposed(const Piece* piece) {
    return piece->x.type == FLOAT32 && piece->row_stride == 1 && piece->stride > 1;
}

/* Copies LANES rows of a transposed piece to where `slot` points, and returns that copy. `count` is at least LANES. */
static Piece upright(const Piece* piece, int64_t count, char** slot) {
    const float* const from = (const float*)address(&piece->x, piece->index);
    float* const to = (float*)*slot;
    const int64_t pitch = whole_vectors(count), stride = piece->stride;
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t i = MIN(next, count - LANES);
        Floats square[LANES];
        UNROLLED for (int k = 0; k < LANES; ++k) square[k] = load(from + (i + k) * stride);
        transpose(square);
        UNROLLED for (int k = 0; k < LANES; ++k) store(to + k * pitch + i, square[k]);
    }
    return (Piece){.x = {.slot = slot, .type = FLOAT32}, .stride = 1, .row_stride = pitch};
}

static void map_rows(const Map* job, Piece x, Piece other, Piece y, int64_t rows, int64_t count, float* scratch) {
    char* copies[] = {(char*)(scratch + 3 * PIECE), (char*)(scratch + (3 + LANES) * PIECE)};
    const int reads_other = job->arithmetic != MOVE && job->arithmetic != COPY;
    if (rows == LANES && count >= LANES) {
        if (is_transposed(&x)) x = upright(&x, count, &copies[0]);
        if (reads_other && is_transposed(&other)) other = upright(&other, count, &copies[1]);
    }
    for (int64_t h = 0; h < rows; ++h) {
        map_piece(job, &x, &other, &y, count, scratch);
        x.index += x.row_stride;
        other.index += other.row_stride;
        y.index += y.row_stride;
    }
}

INLINE Piece piece_of(const Map* job, Operand x, const int64_t* strides, int64_t plane, int64_t row, int64_t at) {
    const int64_t index = outer_offset(job->shape, strides, plane) + row * strides[OUTER] + at * strides[INNER];
    return (Piece){x, index, strides[INNER], strides[OUTER]};
}

static void map_task(void* untyped, int64_t index, float* scratch) {
    const Map* job = untyped;
    const int64_t parts = divide_up(job->shape[INNER], MAP_TASK), bands = divide_up(job->shape[OUTER], job->band);
    const int64_t first = index % parts * MAP_TASK, end = MIN(first + MAP_TASK, job->shape[INNER]);
    const int64_t top = index / parts % bands * job->band, plane = index / parts / bands;
    const int64_t bottom = MIN(top + job->band, job->shape[OUTER]);
    for (int64_t h = top; h < bottom; h += LANES) {
        for (int64_t at = first, count; at < end; at += count) {
            count = MIN(PIECE, end - at);
            if (count > 8 * LANES) count -= count % LANES; /* which needs no copy */
            map_rows(job, piece_of(job, job->x, job->x_strides, plane, h, at),
                     piece_of(job, job->other, job->other_strides, plane, h, at),
                     piece_of(job, job->y, job->y_strides, plane, h, at), MIN(LANES, bottom - h), count, scratch);
        }
    }
}

static void softmax_task(void* untyped, int64_t index, float* rows) {
    const Map* job = untyped;
    const int64_t length = job->shape[OUTER];
    const int64_t parts = divide_up(job->shape[INNER], SOFTMAX_TASK);
    const int64_t pitch = SOFTMAX_TASK + LANES;
    const int64_t at = index % parts * SOFTMAX_TASK;
    const int64_t count = MIN(SOFTMAX_TASK, job->shape[INNER] - at);
    const int64_t outer = index / parts;
    for (int64_t k = 0; k < length; ++k) {
        const int64_t start =
            outer_offset(job->shape, job->x_strides, outer) + k * job->x_strides[OUTER] + at * job->x_strides[INNER];
        read_strided_row(rows + k * pitch, &job->x, start, job->x_strides[INNER], count);
    }
    for (float* column = rows; column < rows + count; column += LANES) {
        Floats peak = splat(-INFINITY);
        Floats sum = splat(0);
        for (int64_t k = 0; k < length; ++k) peak = LARGER_OR_SECOND(load(column + k * pitch), peak);
        for (int64_t k = 0; k < length; ++k) {
            const Floats term = exponential(load(column + k * pitch) - peak);
            store(column + k * pitch, term);
            sum += term;
        }
        for (int64_t k = 0; k < length; ++k) store(column + k * pitch, load(column + k * pitch) / sum);
    }
    for (int64_t k = 0; k < length; ++k) {
        finish_row(rows + k * pitch, count, &job->epilogue);
        const int64_t start = outer_offset(job->shape, job->y_strides, outer) + k * job->y_strides[OUTER];
        write_strided_row(&job->y, start + at * job->y_strides[INNER], job->y_strides[INNER], rows + k * pitch, count);
    }
}
