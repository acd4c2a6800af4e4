/* Depthwise convolution. A plane is taken as one long row, so a tap beside the edge reads the next row's far end.
   A mask drops those terms. See Depthwise. */

/* Stages `count` rows of a plane from `first` on, with zeros for those outside it. */
static void stage_whole_rows(const Depthwise* job, int64_t plane, int64_t first, int64_t count, float* to) {
    const int64_t width = job->input_width;
    const int64_t above = MIN(MAX(-first, 0), count);
    const int64_t inside = MAX(MIN(first + count, job->input_height) - (first + above), 0);
    fill(to, above * width, 0);
    to += above * width;
    if (inside) read_row(to, &job->x, (plane * job->input_height + first + above) * width, inside * width);
    round_row(to, inside * width, job->operand_rounding);
    fill(to + inside * width, (count - above - inside) * width, 0);
}

/* Stages the runs of the band that starts at the output row `top`, as [row remainder][column remainder]. */
static void stage_runs(const Depthwise* job, int64_t plane, int64_t top, int64_t rows, float* runs, float* spare) {
    const int64_t first = (top + job->first_row) * job->row_step, count = rows + job->reach;
    const int64_t width = job->width, apart = job->run_stride, pitch = job->input_width * job->row_step;
    if (job->row_step == 1 && job->column_step == 1) return stage_whole_rows(job, plane, first, count, runs);
    stage_whole_rows(job, plane, first, count * job->row_step, spare);
    for (int64_t remainder = 0; remainder < job->row_step; ++remainder, runs += job->column_step * apart) {
        const float* const from = spare + remainder * job->input_width;
        if (job->column_step == 2) {
            for (int64_t h = 0; h < count; ++h) pick_two(runs + h * width, apart, from + h * pitch, width, 2);
        } else {
            for (int64_t h = 0; h < count; ++h) pick(runs + h * width, from + h * pitch, width, 1);
        }
    }
}

/* One plane's share of a task. */
typedef struct {
    const float* runs;
    const float* weights;
    float bias;
    Bounds bounds;
    float* results;
    int64_t count;
} Band;

INLINE void convolve_vectors(const Depthwise* job, const Band* band, int64_t at, const int64_t rows,
                             const int64_t columns, const int vectors) {
    Floats sums[IN_TURN], terms[IN_TURN];
    EACH(vectors) sums[v] = splat(0);
    _Pragma("GCC unroll 3") for (int64_t j = 0; j < columns; ++j) {
        EACH(vectors) terms[v] = splat(0);
        _Pragma("GCC unroll 3") for (int64_t tap = j; tap < j + rows * columns; tap += columns) {
            const float* const from = band->runs + job->offsets[tap] + at;
            EACH(vectors) terms[v] += load(from + v * LANES) * band->weights[tap];
        }
        const float* const mask = (const float*)job->masks + j * job->mask_stride + at;
        EACH(vectors) sums[v] += (Floats)((Ints)terms[v] & (Ints)load(mask + v * LANES));
    }
    EACH(vectors) {
        const Floats result = clamp(sums[v] + band->bias, band->bounds.low, band->bounds.high);
        store_up_to(band->results + at + v * LANES, result, v == vectors - 1 ? band->count - at - v * LANES : LANES);
    }
}

INLINE void convolve_band(const Depthwise* job, const Band* band, const int64_t rows, const int64_t columns) {
    int64_t at = 0;
    for (; at + (IN_TURN - 1) * LANES < band->count; at += IN_TURN * LANES)
        convolve_vectors(job, band, at, rows, columns, IN_TURN);
    for (; at < band->count; at += LANES) convolve_vectors(job, band, at, rows, columns, 1);
}

static void depthwise_task(void* untyped, int64_t index, float* scratch) {
    const Depthwise copy = *(const Depthwise*)untyped; /* which the stores cannot alias */
    const Depthwise* job = &copy;
    /* Bands come outermost, so that a thread gets the part of the picture that it has in the calls around. */
    const int64_t bundles = divide_up(job->planes, job->bundle);
    const int64_t top = index / bundles * job->band, rows = MIN(job->band, job->height - top);
    const int64_t first = index % bundles * job->bundle, planes = MIN(job->bundle, job->planes - first);
    const int64_t count = rows * job->width, plane_size = job->height * job->width;
    const int64_t y_start = first * plane_size + top * job->width;
    const int64_t plane_stride = job->row_step * job->column_step * job->run_stride;
    float* const runs = scratch + job->margin;
    float* const spare = scratch + job->bundle * plane_stride;
    for (int64_t p = 0; p < planes; ++p) stage_runs(job, first + p, top, rows, runs + p * plane_stride, spare);

    const int writes_directly = only_bounds(&job->y, &job->epilogue);
    for (int64_t p = 0, channel = first % job->channels; p < planes; ++p, ++channel) {
        if (channel == job->channels) channel = 0;
        const Band band = {
            .runs = runs + p * plane_stride,
            .weights = job->weights + channel * job->kernel_rows * job->kernel_columns,
            .bias = job->bias ? job->bias[channel] : -0.f,
            .bounds = writes_directly ? bounds_of(&job->epilogue) : NO_BOUNDS,
            .results = writes_directly ? (float*)address(&job->y, y_start + p * plane_size) : spare + p * count,
            .count = count,
        };
        if (job->kernel_rows == 3 && job->kernel_columns == 3) {
            convolve_band(job, &band, 3, 3);
        } else {
            convolve_band(job, &band, job->kernel_rows, job->kernel_columns);
        }
    }
    if (writes_directly) return;
    if (count == plane_size) return emit_row(&job->y, y_start, spare, planes * count, &job->epilogue);
    for (int64_t p = planes - 1; p >= 0; --p) /* backwards, since finishing a row may change the start of the next */
        emit_row(&job->y, y_start + p * plane_size, spare + p * count, count, &job->epilogue);
}
