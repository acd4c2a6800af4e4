/* Winograd's F(4x4, 3x3): 36 products for 16 outputs instead of 144. A position is a tile, and lanes are tiles.

   The points are 0, +-A, +-B and infinity; these round far less than the usual 1 and 2. Weights are transformed
   as they are needed, which costs a few percent and saves keeping and streaming four times their size. */

#define A 0.625f
#define B 1.5f
#define OUTLIER 256 /* times the largest input of a window, which then loses 8 of its 24 bits */
#define WEIGHT_STRIDE (WINOGRAD_CHUNK * BLOCK + LANES) /* between the transformed weights of two products */

/* Each transform works along one axis of a tile. It reads values `from` apart, and writes them `to` apart. */
INLINE void transform_inputs(const Floats* d, int from, Floats* r, int to) {
    const Floats d0 = d[0], d1 = d[from], d2 = d[2 * from], d3 = d[3 * from], d4 = d[4 * from], d5 = d[5 * from];
    const Floats even_a = d4 - B * B * d2;
    const Floats odd_a = d3 - B * B * d1;
    const Floats even_b = d4 - A * A * d2;
    const Floats odd_b = d3 - A * A * d1;
    r[0] = A * A * B * B * d0 + (d4 - (A * A + B * B) * d2);
    r[to] = even_a + A * odd_a;
    r[2 * to] = even_a - A * odd_a;
    r[3 * to] = even_b + B * odd_b;
    r[4 * to] = even_b - B * odd_b;
    r[5 * to] = A * A * B * B * d1 + (d5 - (A * A + B * B) * d3);
}

/* Leaves out the textbook's divisors, which transform_sums applies to far fewer numbers. */
INLINE void transform_weights(const Floats* g, int from, Floats* r, int to) {
    const Floats g0 = g[0], g1 = g[from], g2 = g[2 * from], even_a = g0 + A * A * g2, even_b = g0 + B * B * g2;
    r[0] = g0;
    r[to] = even_a + A * g1;
    r[2 * to] = even_a - A * g1;
    r[3 * to] = even_b + B * g1;
    r[4 * to] = even_b - B * g1;
    r[5 * to] = g2;
}

INLINE void transform_sums(const Floats* m, int from, Floats* y, int to) {
    const float at_0 = 1 / (A * A * B * B);
    const float at_a = 0.5f / (A * A * (A * A - B * B));
    const float at_b = 0.5f / (B * B * (B * B - A * A));
    const Floats even_a = m[from] + m[2 * from];
    const Floats odd_a = m[from] - m[2 * from];
    const Floats even_b = m[3 * from] + m[4 * from];
    const Floats odd_b = m[3 * from] - m[4 * from];
    y[0] = at_0 * m[0] + at_a * even_a + at_b * even_b;
    y[to] = at_a * A * odd_a + at_b * B * odd_b;
    y[2 * to] = at_a * A * A * even_a + at_b * B * B * even_b;
    y[3 * to] = m[5 * from] + at_a * A * A * A * odd_a + at_b * B * B * B * odd_b;
}

static void spread_inputs(const float* staged, const int32_t* offsets, int64_t tiles, float* to, int64_t stride) {
    for (int64_t t = 0; t < tiles; t += LANES) {
        Floats d[6], half[36];
        UNROLLED for (int j = 0; j < 6; ++j) {
            UNROLLED for (int i = 0; i < 6; ++i) d[i] = load(staged + offsets[6 * i + j] + t);
            transform_inputs(d, 1, half + j, 6);
        }
        UNROLLED for (int i = 0; i < 6; ++i) {
            transform_inputs(half + 6 * i, 1, d, 1);
            UNROLLED for (int j = 0; j < 6; ++j) store(to + (6 * i + j) * stride + t, d[j]);
        }
    }
}

/* Transforms the weights for one row of the 6 x 6, so that its six products find them in the first-level cache. */
INLINE void spread_weights(const float* weights, int64_t tap_stride, int64_t count, float* to, const int row) {
    for (int64_t t = 0; t < count; t += LANES) {
        Floats g[6], mixed[3];
        /* The next block of filters follows these nine taps. Each row fetches two of its taps. */
        if (row < 5) __builtin_prefetch(weights + (9 + 2 * row) * tap_stride + t, 0, 2);
        if (row < 4) __builtin_prefetch(weights + (10 + 2 * row) * tap_stride + t, 0, 2);
        UNROLLED for (int j = 0; j < 3; ++j) {
            UNROLLED for (int i = 0; i < 3; ++i) g[i] = load(weights + (3 * i + j) * tap_stride + t);
            transform_weights(g, 1, g, 1);
            mixed[j] = g[row];
        }
        transform_weights(mixed, 1, g, 1);
        UNROLLED for (int j = 0; j < 6; ++j) store(to + j * WEIGHT_STRIDE + t, g[j]);
    }
}

/* One of the 36 products, for BLOCK filters. */
typedef struct {
    const float* weights; /* [depth][BLOCK] */
    const float* inputs;
    int64_t input_stride;
    int64_t depth;
    float* sums;
    int64_t sum_stride;
    int accumulate;
} Products;

INLINE void multiply_vectors(const Products* p, int64_t column, const int vectors) {
    Floats sums[BLOCK][3];
    UNROLLED for (int m = 0; m < BLOCK; ++m) {
        UNROLLED for (int v = 0; v < vectors; ++v) {
            sums[m][v] = p->accumulate ? load(p->sums + m * p->sum_stride + column + v * LANES) : splat(0);
        }
    }
    const float* weights = p->weights;
    const float* row = p->inputs + column;
    for (int64_t k = 0; k < p->depth; ++k, weights += BLOCK, row += p->input_stride) {
        Floats x[3];
        UNROLLED for (int v = 0; v < vectors; ++v) x[v] = load(row + v * LANES);
        UNROLLED for (int m = 0; m < BLOCK; ++m) {
            UNROLLED for (int v = 0; v < vectors; ++v) sums[m][v] += x[v] * weights[m];
        }
    }
    UNROLLED for (int m = 0; m < BLOCK; ++m) {
        UNROLLED for (int v = 0; v < vectors; ++v) store(p->sums + m * p->sum_stride + column + v * LANES, sums[m][v]);
    }
}

__attribute__((noinline)) static void multiply_tiles(const Products* products, int64_t tiles) {
    const Products p = *products; /* a copy, which the stores cannot alias */
    int64_t left = divide_up(tiles, LANES);
    int64_t column = 0;
    /* Four vectors go as two and two, since one alone is slow. */
    for (; left == 3 || left > 4; left -= 3, column += 3 * LANES) multiply_vectors(&p, column, 3);
    for (; left >= 2; left -= 2, column += 2 * LANES) multiply_vectors(&p, column, 2);
    if (left > 0) multiply_vectors(&p, column, 1);
}

/* Leaves the four rows of every tile, `4 * pitch` apart. Returns 0, or NaN if a result is not finite. */
static float gather_sums(const float* sums, int64_t stride, int64_t tiles, float bias, float* rows, int64_t pitch) {
    Floats zero = splat(0);
    for (int64_t t = 0; t < tiles; t += LANES) {
        Floats m[6], half[24], y[4], any = splat(0);
        UNROLLED for (int j = 0; j < 6; ++j) {
            UNROLLED for (int i = 0; i < 6; ++i) m[i] = load(sums + (6 * i + j) * stride + t);
            transform_sums(m, 1, half + j, 6);
        }
        UNROLLED for (int i = 0; i < 4; ++i) {
            transform_sums(half + 6 * i, 1, y, 1);
            any += (y[0] + y[1]) + (y[2] + y[3]);
            const Floats even[2] = {SHUFFLE(y[0], y[2], ZIP_LOW), SHUFFLE(y[0], y[2], ZIP_HIGH)};
            const Floats odd[2] = {SHUFFLE(y[1], y[3], ZIP_LOW), SHUFFLE(y[1], y[3], ZIP_HIGH)};
            UNROLLED for (int k = 0; k < 2; ++k) {
                store(rows + 4 * (i * pitch + t) + 2 * k * LANES, SHUFFLE(even[k], odd[k], ZIP_LOW) + bias);
                store(rows + 4 * (i * pitch + t) + (2 * k + 1) * LANES, SHUFFLE(even[k], odd[k], ZIP_HIGH) + bias);
            }
        }
        const Ints is_tile = first_lanes(tiles - t); /* the other lanes are stale */
        zero += choose(is_tile, any, zero) * 0;      /* an infinity or a NaN times 0 is NaN */
    }
    return total(zero);
}

/* Raises each peak to the magnitude of one channel's input at its place. */
static void raise_peaks(const float* staged, int64_t count, float* peaks) {
    for (int64_t i = 0; i < count; i += LANES) {
        const Floats magnitude = magnitude_of(load(staged + i));
        const Floats peak = load(peaks + i);
        store(peaks + i, LARGER_OR_SECOND(magnitude, peak));
    }
}

INLINE Floats largest_of_three(const Floats* x, int apart) {
    const Floats larger = LARGER_OR_SECOND(x[0], x[apart]);
    return LARGER_OR_SECOND(larger, x[2 * apart]);
}

/* Whether a tile holds an input far larger than all that one of its outputs reads. The rounding error of every
   output follows the largest input of the whole tile. */
static int has_outlier(const Window* job, const Box* box, const float* peaks, int64_t tiles) {
    const int32_t row = box->row;
    const int32_t height = MIN(4 * box->count[1], job->axes[1].output_length - 4 * box->first[1]);
    const int32_t width = MIN(4 * box->count[2], job->axes[2].output_length - 4 * box->first[2]);
    Ints found = {0};
    for (int32_t t = 0; t < tiles; t += LANES) {
        const Ints tile = (Ints){EACH_LANE(LANE)} + t;
        const Ints top = 4 * (tile / row);
        const Ints left = 4 * tile - top * row;
        Floats inputs[6], across[6 * 4], largest = splat(0), least = splat(INFINITY);
        for (int i = 0; i < 6; ++i) {
            UNROLLED for (int j = 0; j < 6; ++j) inputs[j] = load(peaks + job->phases->offsets[6 * i + j] + t);
            UNROLLED for (int j = 0; j < 4; ++j) across[4 * i + j] = largest_of_three(inputs + j, 1);
        }
        for (int i = 0; i < 4; ++i) {
            UNROLLED for (int j = 0; j < 4; ++j) {
                const Floats window = largest_of_three(across + 4 * i + j, 4);
                const Ints is_output = (top + i < height) & (left + j < width);
                largest = LARGER_OR_SECOND(window, largest);
                least = choose(is_output & (window < least), window, least);
            }
        }
        found |= largest > OUTLIER * least;
    }
    return total(choose(found, splat(1), splat(0))) > 0;
}

/* Turns one filter's sums into its outputs, and writes those. */
static void write_filter(Window* job, const Box* box, int64_t filter, const float* sums, int64_t stride,
                         float* results) {
    const Axis *rows = &job->axes[1], *columns = &job->axes[2];
    const int64_t tiles = box->count[1] * box->row, pitch = whole_vectors(tiles);
    const int64_t top = 4 * box->first[1], height = MIN(4 * box->count[1], rows->output_length - top);
    const int64_t left = 4 * box->first[2], count = MIN(4 * box->row, columns->output_length - left);
    const int64_t width = columns->output_length;
    const int64_t first = ((box->image * job->filters + filter) * rows->output_length + top) * width + left;
    for (int64_t h = 0; h < height; ++h) prefetch_to_write(&job->y, first + h * width, count);
    const float bias = job->bias ? job->bias[box->group * job->filters + filter] : 0;
    if (gather_sums(sums, stride, tiles, bias, results, pitch) != 0)
        __atomic_store_n(&job->is_void, 1, __ATOMIC_RELAXED);
    const int is_bounded = only_bounds(&job->y, &job->epilogue);
    if (!is_bounded) finish_row(results, 16 * pitch, &job->epilogue);
    for (int64_t h = 0; h < height; ++h) {
        const float* row = results + 4 * (h % 4 * pitch + h / 4 * box->row);
        if (is_bounded) {
            write_bounded(&job->y, first + h * width, row, count, bounds_of(&job->epilogue));
        } else {
            write_row(&job->y, first + h * width, row, count);
        }
    }
}

static void slide_winograd(Window* job, const Box* box, float* scratch) {
    if (job->has_outlying_weight) __atomic_store_n(&job->is_void, 1, __ATOMIC_RELAXED);
    if (__atomic_load_n(&job->is_void, __ATOMIC_RELAXED)) return;
    const int64_t tiles = box->count[1] * box->row;
    const int64_t pitch = whole_vectors(tiles);
    const int64_t channels = job->channels;
    /* The extra vector keeps the 36 products from sharing cache sets. */
    const int64_t input_stride = channels * pitch + LANES;
    const int64_t sum_stride = BLOCK * pitch + LANES;
    float* const inputs = scratch;
    float* const sums = inputs + 36 * input_stride;
    float* const weights = sums + 36 * sum_stride;
    float* const peaks = weights + 6 * WEIGHT_STRIDE;
    float* const staged = peaks + job->channel_stride;
    float* const results = staged;
    fill(peaks, job->channel_stride, 0);
    for (int64_t c = 0; c < channels; ++c) {
        stage_channel(job, box, c, staged, staged + job->channel_stride + LANES);
        spread_inputs(staged, job->phases->offsets, tiles, inputs + c * pitch, input_stride);
        raise_peaks(staged, job->channel_stride, peaks);
    }
    if (has_outlier(job, box, peaks, tiles)) {
        __atomic_store_n(&job->is_void, 1, __ATOMIC_RELAXED);
        return;
    }

    const int64_t group = box->group;
    const int64_t padded_filters = divide_up(job->filters, BLOCK) * BLOCK;
    for (int64_t filter = box->first_filter; filter < box->end_filter; filter += BLOCK) {
        const float* packed = job->phases->weights + (group * padded_filters + filter) * 9 * channels;
        UNROLLED for (int i = 0; i < 6; ++i) {
            for (int64_t c = 0; c < channels; c += WINOGRAD_CHUNK) {
                const int64_t depth = MIN(WINOGRAD_CHUNK, channels - c);
                spread_weights(packed + c * BLOCK, channels * BLOCK, depth * BLOCK, weights, i);
                for (int j = 0; j < 6; ++j) {
                    const Products product = {
                        .weights = weights + j * WEIGHT_STRIDE,
                        .inputs = inputs + (6 * i + j) * input_stride + c * pitch,
                        .input_stride = pitch,
                        .depth = depth,
                        .sums = sums + (6 * i + j) * sum_stride,
                        .sum_stride = pitch,
                        .accumulate = c > 0,
                    };
                    multiply_tiles(&product, tiles);
                }
            }
        }
        for (int64_t m = filter; m < MIN(filter + BLOCK, box->end_filter); ++m) {
            write_filter(job, box, m, sums + (m - filter) * pitch, sum_stride, results);
        }
    }
}

#undef A
#undef B
#undef OUTLIER
