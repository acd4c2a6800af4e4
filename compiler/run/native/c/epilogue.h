/* Activations, and the rounding around them. */

INLINE Floats magnitude_of(Floats x) { return (Floats)((Bits)x & 0x7fffffff); }
INLINE Floats with_sign_of(Floats x, Floats magnitude) { return (Floats)((Bits)magnitude | ((Bits)x & 0x80000000)); }

/* x times the normal distribution function, whose tail is Abramowitz and Stegun's 26.2.17, within 7.5e-8. */
INLINE Floats gelu(Floats x, Floats bell) {
    const Floats t = 1 / (1 + 0.2316419f * magnitude_of(x));
    const Floats series =
        t * (0.319381530f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    const Floats tail = 0.39894228f * series * bell;
    return x * choose(x > 0, 1 - tail, tail);
}

/* Near 0 the exponential form would lose digits, so there it is Taylor's series. */
INLINE Floats hyperbolic_tangent(Floats x) {
    const Floats s = x * x;
    const Floats near =
        x + x * s * (-1.f / 3 + s * (2.f / 15 + s * (-17.f / 315 + s * (62.f / 2835 - s * (1382.f / 155925)))));
    return choose(s < 0.16f, near, with_sign_of(x, 1 - 2 / (exponential(2 * magnitude_of(x)) + 1)));
}

/* To the nearest, and halves to even. From 2^23 on, every float is whole. */
INLINE Floats rounded(Floats x) {
    const Floats size = magnitude_of(x);
    return choose(size < 0x1p23f, with_sign_of(x, (size + 0x1p23f) - 0x1p23f), x);
}

/* Works on whole vectors. Never inlined, so that it gives the same bits whether or not it is fused into a call. */
__attribute__((noinline)) static void activate(const float* from, float* to, int64_t count, const Epilogue* epilogue) {
    const float low = (float)epilogue->low;
    const float high = (float)epilogue->high;
    switch (epilogue->activation) {
        case NONE:
            if (from != to) MAP_ROW(from, to, count, x);
            break;
        case CLAMP:
            MAP_ROW(from, to, count, clamp(x, low, high));
            break;
        case LEAKY_RELU:
            MAP_ROW(from, to, count, choose(x > 0, x, x * low));
            break;
        case SIGMOID:
            MAP_WITH_EXPONENTIAL(from, to, count, -x, 1 / (1 + e));
            break;
        case SILU:
            MAP_WITH_EXPONENTIAL(from, to, count, -x, x / (1 + e));
            break;
        case HARD_SWISH:
            MAP_ROW(from, to, count, x * clamp(x + 3, 0, 6) / 6);
            break;
        case HARD_SIGMOID:
            MAP_ROW(from, to, count, clamp(x + 3, 0, 6) / 6);
            break;
        case GELU:
            MAP_WITH_EXPONENTIAL(from, to, count, -0.5f * x * x, gelu(x, e));
            break;
        case TANH:
            MAP_ROW(from, to, count, hyperbolic_tangent(x));
            break;
        case ROUND:
            MAP_ROW(from, to, count, rounded(x));
            break;
    }
}

static void finish_row(float* row, int64_t count, const Epilogue* epilogue) {
    round_row(row, count, epilogue->rounding);
    activate(row, row, count, epilogue);
    round_row(row, count, epilogue->final_rounding);
}

INLINE int rounds_nothing(const Operand* y, const Epilogue* epilogue) {
    return y->type == FLOAT32 && epilogue->rounding == EXACT && epilogue->final_rounding == EXACT;
}

/* What a kernel can do to a result that is still in a register: keep it within bounds. */
typedef struct {
    float low, high;
} Bounds;
#define NO_BOUNDS ((Bounds){-INFINITY, INFINITY})

/* Whether bounds are all of the epilogue, so that a kernel can store its results straight into `y`. */
INLINE int only_bounds(const Operand* y, const Epilogue* epilogue) {
    return rounds_nothing(y, epilogue) && (epilogue->activation == NONE || epilogue->activation == CLAMP);
}

INLINE Bounds bounds_of(const Epilogue* epilogue) {
    return epilogue->activation == CLAMP ? (Bounds){(float)epilogue->low, (float)epilogue->high} : NO_BOUNDS;
}

INLINE void write_bounded(const Operand* y, int64_t index, const float* row, int64_t count, Bounds bounds) {
    float* const to = (float*)address(y, index);
    for (int64_t i = 0; i < count; i += LANES)
        store_up_to(to + i, clamp(load(row + i), bounds.low, bounds.high), count - i);
}

/* Finishes a row of scratch memory and writes it. That may change the row, up to the end of its last vector. */
INLINE void emit_row(const Operand* y, int64_t index, float* row, int64_t count, const Epilogue* epilogue) {
    if (only_bounds(y, epilogue)) return write_bounded(y, index, row, count, bounds_of(epilogue));
    if (count < LANES || !rounds_nothing(y, epilogue)) {
        finish_row(row, count, epilogue);
        return write_row(y, index, row, count);
    }
    float* const to = (float*)address(y, index);
    activate(row, to, count / LANES * LANES, epilogue);
    if (count % LANES) activate(row + count - LANES, to + count - LANES, LANES, epilogue);
}
