/* Direct convolution and maximum pooling of a staged box. Positions are numbered along the staged rows, so the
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

/* Writes one filter's results for one slice of the box. */
static void write_slice(const Window* job, const Box* box, const Phase* phase, int64_t plane, const float* results) {
    const Axis* rows = &job->axes[1];
    const Axis* columns = &job->axes[2];
    const int64_t step = columns->output_step;
    const int64_t left = box->first[2] * step + phase->origin[2];
    const int64_t first = left < 0 ? divide_up(-left, step) : 0;
    const int64_t end = MIN(box->count[2], divide_up(MAX(columns->output_length - left, 0), step));
    const int64_t next_filter = job->axes[0].output_length * rows->output_length * columns->output_length;
    for (int64_t h = 0; h < box->count[1] && first < end; ++h, results += box->row) {
        const int64_t row = (box->first[1] + h) * rows->output_step + phase->origin[1];
        if (row < 0 || row >= rows->output_length) continue;
        const int64_t index = (plane * rows->output_length + row) * columns->output_length + left;
        if (step == 1) {
            prefetch(&job->y, index + first + next_filter, end - first);
            write_row(&job->y, index + first, results + first, end - first);
        } else if (job->y.type == FLOAT32) {
            float* y = (float*)address(&job->y, index);
            for (int64_t w = first; w < end; ++w) y[w * step] = results[w];
        } else {
            for (int64_t w = first; w < end; w += LANES) {
                uint16_t halves[2 * LANES];
                uint16_t* y = (uint16_t*)address(&job->y, index + w * step);
                write_vector((char*)halves, load(results + w), job->y.type);
                for (int64_t i = 0; i < MIN(LANES, end - w); ++i) y[i * step] = halves[i];
            }
        }
    }
}

static void slide_directly(const Window* job, const Box* box, float* scratch) {
    const Axis* slices = &job->axes[0];
    const int64_t count = (box->count[1] - 1) * box->row + box->count[2];
    const int64_t pitch = whole_vectors(count) + LANES;
    const int64_t group = box->image % job->groups;
    const int64_t padded_filters = divide_up(job->filters, job->block) * job->block;
    float* const staged = scratch;
    float* const results = staged + job->channels * job->channel_stride + 2 * LANES;
    for (int64_t c = 0; c < job->channels; ++c) stage_channel(job, box, c, staged + c * job->channel_stride, results);

    for (int64_t filter = box->first_filter; filter < box->end_filter; filter += job->block) {
        for (int64_t d = 0; d < box->count[0]; ++d) {
            const float* inputs = staged + d * job->axes[2].start_count * box->slice;
            for (const Phase* phase = job->phases; phase < job->phases + job->phase_count; ++phase) {
                const int64_t slice = (box->first[0] + d) * slices->output_step + phase->origin[0];
                if (slice < 0 || slice >= slices->output_length) continue;
                if (job->method == MAXIMUM) {
                    take_maxima(phase, inputs, count, results);
                } else {
                    const float* weights = phase->weights + (group * padded_filters + filter) * phase->depth;
                    const Product product = {
                        .weights = weights,
                        .inputs = inputs,
                        .offsets = phase->offsets,
                        .depth = phase->depth,
                        .sums = results,
                        .sum_stride = pitch,
                    };
                    multiply(&product, count, job->block);
                }
                for (int64_t m = filter; m < MIN(filter + job->block, box->end_filter); ++m) {
                    float* row = results + (m - filter) * pitch;
                    if (job->bias) {
                        const float bias = job->bias[group * job->filters + m];
                        TRANSFORM(row, count, x + bias);
                    }
                    finish_row(row, count, &job->epilogue);
                    write_slice(job, box, phase, (box->image * job->filters + m) * slices->output_length + slice, row);
                }
            }
        }
    }
}
