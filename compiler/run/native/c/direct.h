/* Direct convolution and pooling of a staged box. Positions are numbered along the staged rows, so the
   few between the end of one row and the start of the next are computed and dropped. */

static void take_maxima(const Phase* phase, const float* staged, int64_t columns, float* results) {
    for (int64_t i = 0; i < columns; i += LANES) {
        Floats best = splat(-INFINITY);
        Ints any_nan = {0};
        for (int64_t k = 0; k < phase->depth; ++k) {
            const Floats x = load(staged + phase->offsets[k] + i);
            best = LARGER_OR_SECOND(x, best);
            any_nan |= is_nan(x);
        }
        store(results + i, (Floats)((Ints)best | any_nan));
    }
}

static void take_means(const Phase* phase, const float* staged, int64_t columns, float divisor, float* results) {
    for (int64_t i = 0; i < columns; i += LANES) {
        Floats sum = splat(0);
        for (int64_t k = 0; k < phase->depth; ++k) sum += load(staged + phase->offsets[k] + i);
        store(results + i, sum / divisor);
    }
}

/* Also gives how far from its window's first tap each maximum lies. The first of equals wins, and the last NaN. */
static void find_maxima(const Phase* phase, const float* staged, int64_t columns, float* results, float* places) {
    for (int64_t i = 0; i < columns; i += LANES) {
        Floats best = load(staged + phase->offsets[0] + i), place = splat(0);
        for (int64_t k = 1; k < phase->depth; ++k) {
            const Floats x = load(staged + phase->offsets[k] + i);
            const Ints wins = (x > best) | is_nan(x);
            best = choose(wins, x, best);
            place = choose(wins, splat(phase->weights[k]), place);
        }
        store(results + i, best);
        store(places + i, place);
    }
}

/* Leaves the sums of `rows` filters in `results`, `pitch` apart. */
static void convolve(const Window* job, const Box* box, const Phase* phase, const float* inputs, int64_t filter,
                     int64_t rows, float* results, int64_t pitch) {
    const int64_t count = (box->count[1] - 1) * box->row + box->count[2];
    const int64_t group_start = box->group * job->filters;
    const int32_t all_terms[] = {0, (int32_t)phase->depth};
    const int32_t* terms = phase->useful_terms ? phase->useful_terms + box->first[1] / job->axes[1].box * 2 : all_terms;
    const Product product = {
        .left = phase->weights + (group_start + filter) * phase->depth + terms[0],
        .left_stride = phase->depth,
        .right = inputs,
        .offsets = phase->offsets + terms[0],
        .depth = terms[1] - terms[0],
        .bias = job->bias ? job->bias + group_start + filter : NULL,
        .sums = results,
        .sum_stride = pitch,
        .bounds = NO_BOUNDS,
    };
    (job->sums_in_blocks ? multiply_in_blocks : multiply)(&product, rows, count);
}

static void write_indices(const Window* job, const Box* box, int64_t slice, float* places) {
    const Axis *slices = &job->axes[0], *rows = &job->axes[1], *columns = &job->axes[2];
    const Floats across = (Floats){EACH_LANE(LANE)} * (float)columns->step;
    float* const row = places + whole_vectors(box->count[1] * box->row);
    for (int64_t h = box->first[1]; h < box->first[1] + box->count[1]; ++h, places += box->row) {
        const int64_t input_row = slice * slices->step * rows->input_length + h * rows->step;
        const int64_t first = input_row * columns->input_length + box->first[2] * columns->step;
        const int64_t output_row = (box->image * slices->output_length + slice) * rows->output_length + h;
        MAP_ROW(places, row, box->count[2], x + across + (float)(first + i * columns->step));
        write_row(&job->indices, output_row * columns->output_length + box->first[2], row, box->count[2]);
    }
}

/* Writes one filter's results for one slice of the box, where each position is an output. `spare` is as long. */
static void write_dense(const Window* job, const Box* box, int64_t plane, float* results, float* spare) {
    const int64_t width = job->axes[2].output_length;
    const int64_t height = box->count[1], count = box->count[2];
    const int64_t first = (plane * job->axes[1].output_length + box->first[1]) * width + box->first[2];
    if (count == width && (box->row == width || height == 1)) {
        emit_row(&job->y, first, results, height * width, &job->epilogue);
    } else if (count == width && (width < 8 * LANES || !rounds_nothing(&job->y, &job->epilogue))) {
        for (int64_t h = 0; h < height; ++h) MAP_ROW(results + h * box->row, spare + h * width, width, x);
        emit_row(&job->y, first, spare, height * width, &job->epilogue);
    } else { /* backwards, since finishing a row may change the start of the next */
        for (int64_t h = height - 1; h >= 0; --h)
            emit_row(&job->y, first + h * width, results + h * box->row, count, &job->epilogue);
    }
}

/* The same for a transposed convolution, whose phases interleave. */
static void write_phase(const Window* job, const Box* box, const Phase* phase, int64_t plane, float* results) {
    const Axis *rows = &job->axes[1], *columns = &job->axes[2];
    const int64_t step = columns->output_step;
    const int64_t left = box->first[2] * step + phase->origin[2];
    const int64_t count = MIN(box->count[2], divide_up(MAX(columns->output_length - left, 0), step));
    finish_row(results, (box->count[1] - 1) * box->row + box->count[2], &job->epilogue);
    for (int64_t h = 0; h < box->count[1] && count > 0; ++h, results += box->row) {
        const int64_t row = (box->first[1] + h) * rows->output_step + phase->origin[1];
        if (row >= rows->output_length) break;
        write_strided_row(&job->y, (plane * rows->output_length + row) * columns->output_length + left, step, results,
                          count);
    }
}

/* With a stride of 2, the even and the odd columns are zipped into whole rows, which are far quicker to write. */
static void write_two_phases(const Window* job, const Box* box, const Phase* phase, int64_t plane, const float* even,
                             const float* odd, float* spare) {
    const Axis *rows = &job->axes[1], *columns = &job->axes[2];
    const int64_t left = 2 * box->first[2], count = MIN(2 * box->count[2], columns->output_length - left);
    for (int64_t h = 0; h < box->count[1]; ++h, even += box->row, odd += box->row) {
        const int64_t row = (box->first[1] + h) * rows->output_step + phase->origin[1];
        if (row >= rows->output_length) break;
        for (int64_t i = 0; i < box->count[2]; i += LANES) {
            store(spare + 2 * i, SHUFFLE(load(even + i), load(odd + i), ZIP_LOW));
            store(spare + 2 * i + LANES, SHUFFLE(load(even + i), load(odd + i), ZIP_HIGH));
        }
        emit_row(&job->y, (plane * rows->output_length + row) * columns->output_length + left, spare, count,
                 &job->epilogue);
    }
}

static void slide_directly(const Window* job, const Box* box, float* scratch) {
    const Axis* slices = &job->axes[0];
    const int64_t count = (box->count[1] - 1) * box->row + box->count[2];
    const int64_t pitch = whole_vectors(box->count[1] * box->row) + LANES;
    const int is_dense = job->axes[1].output_step == 1 && job->axes[2].output_step == 1;
    const int zips = job->axes[2].output_step == 2 && job->axes[2].output_length > 1;
    float* const staged = scratch;
    float* const even = staged + job->channels * job->channel_stride + 2 * LANES;
    float* const odd = even + zips * job->block * pitch;
    float* const spare = odd + job->block * pitch;
    for (int64_t c = 0; c < job->channels; ++c) stage_channel(job, box, c, staged + c * job->channel_stride, even);

    for (int64_t filter = box->first_filter, rows; filter < box->end_filter; filter += rows) {
        rows = rows_at_once(box->end_filter - filter);
        for (int64_t d = 0; d < box->count[0]; ++d) {
            const float* inputs = staged + d * job->axes[2].start_count * box->slice;
            for (const Phase* phase = job->phases; phase < job->phases + job->phase_count; ++phase) {
                const int64_t slice = (box->first[0] + d) * slices->output_step + phase->origin[0];
                if (slice >= slices->output_length) continue;
                const int is_odd = phase->origin[2] % 2;
                float* const results = is_odd ? odd : even;
                if (job->method == MEAN) {
                    take_means(phase, inputs, count, (float)job->divisor, results);
                } else if (job->method == MAXIMUM) {
                    take_maxima(phase, inputs, count, results);
                } else if (job->method == MAXIMUM_AND_INDEX) {
                    find_maxima(phase, inputs, count, results, spare);
                    write_indices(job, box, slice, spare);
                } else {
                    convolve(job, box, phase, inputs, filter, rows, results, pitch);
                }
                for (int64_t m = 0; m < rows; ++m) {
                    const int64_t plane = (box->image * job->filters + filter + m) * slices->output_length + slice;
                    if (is_dense) {
                        write_dense(job, box, plane, results + m * pitch, spare);
                    } else if (!zips) {
                        write_phase(job, box, phase, plane, results + m * pitch);
                    } else if (is_odd) {
                        write_two_phases(job, box, phase, plane, even + m * pitch, odd + m * pitch, spare);
                    }
                }
            }
        }
    }
}
