/* The kernels that are bound by memory: element-wise maps, softmax, resampling and normalisation. */

/* Returns where row `index` starts, counting rows along the three outer axes. */
INLINE int64_t outer_offset(const int64_t* shape, const int64_t* strides, int64_t index) {
    const int64_t plane = index / shape[2];
    return plane / shape[1] * strides[0] + plane % shape[1] * strides[1] + index % shape[2] * strides[2];
}

static void read_strided_row(float* to, const Operand* x, int64_t index, int64_t stride, int64_t count) {
    if (stride == 1) return read_row(to, x, index, count);
    const char* from = address(x, index);
    if (x->type == FLOAT32) {
        for (int64_t i = 0; i < count; ++i) to[i] = ((const float*)from)[i * stride];
        return;
    }
    uint16_t halves[PIECE];
    for (int64_t i = 0; i < count; ++i) halves[i] = ((const uint16_t*)from)[i * stride];
    char* slot = (char*)halves;
    const Operand gathered = {.slot = &slot, .offset = 0, .type = x->type};
    read_row(to, &gathered, 0, count);
}

static void map_task(void* untyped, int64_t index, float* row) {
    const Map* job = untyped;
    const int64_t parts = divide_up(job->shape[3], MAP_TASK);
    const int64_t outer = index / parts;
    const int64_t first = index % parts * MAP_TASK;
    const int64_t x_start = outer_offset(job->shape, job->x_strides, outer);
    const int64_t other_start = outer_offset(job->shape, job->other_strides, outer);
    const int64_t y_start = outer_offset(job->shape, job->y_strides, outer);
    float* other = row + PIECE + LANES;
    for (int64_t at = first; at < MIN(first + MAP_TASK, job->shape[3]); at += PIECE) {
        const int64_t count = MIN(PIECE, job->shape[3] - at);
        read_strided_row(row, &job->x, x_start + at * job->x_strides[3], job->x_strides[3], count);
        if (job->arithmetic != COPY) {
            if (job->other_strides[3] == 0) {
                read_row(other, &job->other, other_start, 1);
                fill(other, count, other[0]);
            } else {
                read_row(other, &job->other, other_start + at, count);
            }
        }
        switch (job->arithmetic) {
            case ADD:
                TRANSFORM(row, count, x + load(other + i));
                break;
            case SUBTRACT:
                TRANSFORM(row, count, x - load(other + i));
                break;
            case MULTIPLY:
                TRANSFORM(row, count, x * load(other + i));
                break;
        }
        finish_row(row, count, &job->epilogue);
        write_row(&job->y, y_start + at, row, count);
    }
}

static void softmax_task(void* untyped, int64_t index, float* rows) {
    const Map* job = untyped;
    const int64_t length = job->shape[2];
    const int64_t parts = divide_up(job->shape[3], SOFTMAX_TASK);
    const int64_t pitch = SOFTMAX_TASK + LANES;
    const int64_t at = index % parts * SOFTMAX_TASK;
    const int64_t count = MIN(SOFTMAX_TASK, job->shape[3] - at);
    const int64_t outer = index / parts * length;
    for (int64_t k = 0; k < length; ++k) {
        const int64_t start = outer_offset(job->shape, job->x_strides, outer + k) + at * job->x_strides[3];
        read_strided_row(rows + k * pitch, &job->x, start, job->x_strides[3], count);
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
        write_row(&job->y, outer_offset(job->shape, job->y_strides, outer + k) + at, rows + k * pitch, count);
    }
}

INLINE void weigh_columns(const Taps taps, const float* row, float* to, const int64_t count, const int windowed) {
    for (int64_t j = 0; j < taps.pitch; j += LANES) {
        const int32_t window = windowed ? taps.windows[j / LANES] : 0;
        Floats sum = splat(-0.f); /* adding to it keeps the sign of a zero */
        for (int64_t k = 0; k < count; ++k) {
            const Ints indices = (Ints)load((const float*)(taps.indices + k * taps.pitch + j));
            Floats samples = load(row + window);
            if (windowed) {
                samples = permute(samples, indices - window);
            } else {
                for (int i = 0; i < LANES; ++i) samples[i] = row[indices[i]];
            }
            sum += samples * load(taps.weights + k * taps.pitch + j);
        }
        store(to + j, sum);
    }
}

static void resample_row(const Taps* taps, const float* row, float* to) {
    if (!taps->windows) return weigh_columns(*taps, row, to, taps->count, 0);
    if (taps->count == 2) return weigh_columns(*taps, row, to, 2, 1);
    weigh_columns(*taps, row, to, taps->count, 1);
}

#define AHEAD 512 /* floats by which fetching the result's memory leads the stores */

/* Input rows are resampled once each, into a ring that holds as many as one output row reads. The first two of those
   are neighbours, so neither evicts the other, and they are weighed in one pass. */
static void resample_task(void* untyped, int64_t index, float* scratch) {
    const Resample* job = untyped;
    const Taps *rows = &job->rows, *columns = &job->columns;
    const int64_t bands = divide_up(rows->output_length, job->band);
    const int64_t plane = index / bands;
    const int64_t count = columns->output_length;
    int64_t* const held = (int64_t*)scratch; /* the input row in each place of the ring */
    float* const row = scratch + whole_vectors(2 * rows->count);
    float* const ring = row + columns->pitch + LANES;
    float* const source = ring + rows->count * columns->pitch;
    for (int64_t k = 0; k < rows->count; ++k) held[k] = -1;
    const int writes_directly = job->y.type == FLOAT32 && count % LANES == 0 && job->epilogue.activation == NONE;
    const int64_t top = index % bands * job->band;
    for (int64_t h = top; h < MIN(top + job->band, rows->output_length); ++h) {
        const int64_t first = (plane * rows->output_length + h) * count;
        const float* previous = NULL;
        for (int64_t k = 0; k < rows->count; ++k) {
            const int32_t needed = rows->indices[k * rows->pitch + h];
            const int32_t place = needed % (int32_t)rows->count;
            float* const term = ring + place * columns->pitch;
            if (held[place] != needed) {
                const int64_t start = (plane * rows->input_length + needed) * columns->input_length;
                read_row(source, &job->x, start, columns->input_length);
                resample_row(columns, source, term);
                held[place] = needed;
            }
            const int is_last = k == rows->count - 1;
            if (k == 0 && !is_last) {
                previous = term;
                continue;
            }
            const float weight = rows->weights[k * rows->pitch + h];
            const float factor = k == 1 ? rows->weights[h] : 1;
            float* const to = writes_directly && is_last ? (float*)address(&job->y, first) : row;
            for (int64_t i = 0; i < count; i += LANES) {
                __builtin_prefetch(to + i + AHEAD, 1);
                store(to + i, k > 0 ? load(previous + i) * factor + load(term + i) * weight : load(term + i) * weight);
            }
            previous = row;
        }
        if (writes_directly) continue;
        finish_row(row, count, &job->epilogue);
        write_row(&job->y, first, row, count);
    }
}

/* Returns the sum of (x - centre) to the power of 1 or 2, in float64 between pieces. */
INLINE double sum_of_powers(const Operand* x, int64_t start, int64_t size, float centre, int squared, float* row) {
    double sum = 0;
    for (int64_t at = 0; at < size; at += PIECE) {
        const int64_t count = MIN(PIECE, size - at);
        read_row(row, x, start + at, count);
        store(row + count, splat(centre));
        Floats partial = splat(0);
        for (int64_t i = 0; i < count; i += LANES) {
            const Floats deviation = load(row + i) - centre;
            partial += squared ? deviation * deviation : deviation;
        }
        sum += total(partial);
    }
    return sum;
}

static void normalise_task(void* untyped, int64_t index, float* row) {
    const Normalise* job = untyped;
    const int64_t size = job->channels * job->plane;
    const float mean = (float)(sum_of_powers(&job->x, index * size, size, 0, 0, row) / (double)size);
    const double variance = sum_of_powers(&job->x, index * size, size, mean, 1, row) / (double)size;
    row[0] = mean;
    row[1] = (float)(1 / sqrt(variance + job->epsilon));
    write_row(&job->mean, index, row, 1);
    write_row(&job->inverse_deviation, index, row + 1, 1);
    for (int64_t c = 0; c < job->channels; ++c) {
        read_row(row, &job->scale, index % job->groups * job->channels + c, 1);
        read_row(row + 1, &job->shift, index % job->groups * job->channels + c, 1);
        const float factor = (float)(row[0] / sqrt(variance + job->epsilon));
        const float shift = row[1];
        for (int64_t at = 0; at < job->plane; at += PIECE) {
            const int64_t count = MIN(PIECE, job->plane - at);
            read_row(row, &job->x, index * size + c * job->plane + at, count);
            TRANSFORM(row, count, (x - mean) * factor + shift);
            finish_row(row, count, &job->epilogue);
            write_row(&job->y, index * size + c * job->plane + at, row, count);
        }
    }
}
