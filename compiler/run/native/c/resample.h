/* Separable resampling of planes. */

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
