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

/* Returns floats from which whole vectors of a row can be read: the tensor's own, or else a copy. */
INLINE const float* floats_of(const Operand* x, int64_t index, int64_t stride, int64_t count, float* copy) {
    if (x->type == FLOAT32 && stride == 1 && count % LANES == 0) return (const float*)address(x, index);
    read_strided_row(copy, x, index, stride, count);
    return copy;
}

static void map_piece(const Map* job, int64_t x_index, int64_t other_index, int64_t y_index, int64_t count,
                      float* row) {
    if (job->arithmetic == MOVE) {
        return copy_strided(address(&job->y, y_index), job->y_strides[INNER], address(&job->x, x_index),
                            job->x_strides[INNER], count, job->y.type);
    }
    const Epilogue* epilogue = &job->epilogue;
    const int is_direct = job->y_strides[INNER] == 1 && count % LANES == 0 && rounds_nothing(&job->y, epilogue);
    float* const to = is_direct ? (float*)address(&job->y, y_index) : row;
    const float* from = floats_of(&job->x, x_index, job->x_strides[INNER], count, row);
    if (job->arithmetic != COPY) {
        const int64_t stride = job->other_strides[INNER];
        const float* others = floats_of(&job->other, other_index, stride, stride ? count : LANES, row + PIECE + LANES);
        combine(job->arithmetic, from, others, stride != 0, to, count);
        round_row(to, count, epilogue->rounding);
        from = to;
    }
    activate(from, to, count, epilogue);
    if (is_direct) return;
    round_row(row, count, epilogue->final_rounding);
    write_strided_row(&job->y, y_index, job->y_strides[INNER], row, count);
}

static void map_task(void* untyped, int64_t index, float* row) {
    const Map* job = untyped;
    const int64_t parts = divide_up(job->shape[INNER], MAP_TASK), bands = divide_up(job->shape[OUTER], job->band);
    const int64_t first = index % parts * MAP_TASK, end = MIN(first + MAP_TASK, job->shape[INNER]);
    const int64_t top = index / parts % bands * job->band, plane = index / parts / bands;
    const int64_t x_start = outer_offset(job->shape, job->x_strides, plane);
    const int64_t other_start = outer_offset(job->shape, job->other_strides, plane);
    const int64_t y_start = outer_offset(job->shape, job->y_strides, plane);
    for (int64_t h = top; h < MIN(top + job->band, job->shape[OUTER]); ++h) {
        for (int64_t at = first, count; at < end; at += count) {
            count = MIN(PIECE, end - at);
            if (count > 8 * LANES) count -= count % LANES; /* which needs no copy */
            map_piece(job, x_start + h * job->x_strides[OUTER] + at * job->x_strides[INNER],
                      other_start + h * job->other_strides[OUTER] + at * job->other_strides[INNER],
                      y_start + h * job->y_strides[OUTER] + at * job->y_strides[INNER], count, row);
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
