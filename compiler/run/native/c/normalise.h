/* Group normalisation, and the calls that work along dense rows. */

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

/* The second sum takes away the rounding of the first, so that equal elements normalise to exactly 0. */
INLINE float mean_of(const Operand* x, int64_t start, int64_t size, float* row) {
    const float rough = (float)(sum_of_powers(x, start, size, 0, 0, row) / (double)size);
    if (!isfinite(rough)) return rough;
    return (float)(rough + sum_of_powers(x, start, size, rough, 0, row) / (double)size);
}

static void normalise_task(void* untyped, int64_t index, float* row) {
    const Normalise* job = untyped;
    const int64_t size = job->channels * job->plane;
    const float mean = mean_of(&job->x, index * size, size, row);
    const double variance = sum_of_powers(&job->x, index * size, size, mean, 1, row) / (double)size;
    row[0] = mean;
    row[1] = (float)(1 / sqrt(variance + job->epsilon));
    round_row(row, 2, job->epilogue.final_rounding);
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
            emit_row(&job->y, index * size + c * job->plane + at, row, count, &job->epilogue);
        }
    }
}

/* Sums whole vectors, in float64 between pieces. */
static double row_sum(const float* row, int64_t count, int squared) {
    double sum = 0;
    for (int64_t at = 0; at < count; at += PIECE) {
        Floats partial = splat(0);
        for (int64_t i = at; i < MIN(at + PIECE, count); i += LANES)
            partial += squared ? load(row + i) * load(row + i) : load(row + i);
        sum += total(partial);
    }
    return sum;
}

static void row_softmax(float* row, int64_t length) {
    store(row + length, splat(-INFINITY));
    Floats peaks = splat(-INFINITY);
    for (int64_t i = 0; i < length; i += LANES) peaks = LARGER_OR_SECOND(load(row + i), peaks);
    float peak = peaks[0];
    for (int i = 1; i < LANES; ++i) peak = MAX(peak, peaks[i]);
    MAP_WITH_EXPONENTIAL(row, row, length, x - peak, e);
    const float factor = (float)(1 / row_sum(row, length, 0));
    TRANSFORM(row, length, x * factor);
}

static void row_layer_norm(const Rows* job, float* row) {
    const int64_t length = job->length;
    for (int pass = 0; pass < 2; ++pass) { /* the second takes away what the first has left by rounding */
        store(row + length, splat(0));
        const float mean = (float)(row_sum(row, length, 0) / (double)length);
        store(row + length, splat(mean));
        TRANSFORM(row, length, x - mean);
    }
    const float factor = (float)(1 / sqrt(row_sum(row, length, 1) / (double)length + job->epsilon));
    TRANSFORM(row, length, x * factor * load(job->scale + i) + load(job->shift + i));
}

static void rows_task(void* untyped, int64_t index, float* row) {
    const Rows* job = untyped;
    const int64_t first = index * job->band, end = MIN(first + job->band, job->count), length = job->length;
    float* const means = row + whole_vectors(length) + LANES;
    for (int64_t number = first; number < end; ++number) {
        read_row(row, &job->x, number * length, length);
        if (job->method == ROW_MEAN) {
            store(row + length, splat(0));
            means[number - first] = (float)(row_sum(row, length, 0) / (double)length);
            continue;
        }
        if (job->method == ROW_SOFTMAX) {
            row_softmax(row, length);
        } else {
            row_layer_norm(job, row);
        }
        emit_row(&job->y, number * length, row, length, &job->epilogue);
    }
    if (job->method == ROW_MEAN) emit_row(&job->y, first, means, end - first, &job->epilogue);
}
