/* Vectors of LANES floats, and rows of them. GCC and Clang turn these into each processor's instructions. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "jobs.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));

#if LANES == 16
#define EACH_LANE(f) \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#elif LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, lane) __builtin_shufflevector(a, b, EACH_LANE(lane))
#else
#define SHUFFLE(a, b, lane) __builtin_shuffle(a, b, (Ints){EACH_LANE(lane)})
#endif
/* For SHUFFLE: the lane, of two vectors laid end to end, that goes to lane `i`. */
#define LANE(i) i
#define EVEN(i) (2 * i)
#define ZIP_LOW(i) (i / 2 + i % 2 * LANES)
#define ZIP_HIGH(i) (ZIP_LOW(i) + LANES / 2)

INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t whole_vectors(int64_t count) { return divide_up(count, LANES) * LANES; }
INLINE Floats splat(float value) { return value - (Floats){0}; }
INLINE Ints is_nan(Floats x) { return x != x; }
INLINE Floats choose(Ints where, Floats yes, Floats no) { return (Floats)((where & (Ints)yes) | (~where & (Ints)no)); }

#ifndef LARGER_OR_SECOND /* x86 has these as instructions */
#define LARGER_OR_SECOND(a, b) choose(a > b, a, b)
#define SMALLER_OR_SECOND(a, b) choose(a < b, a, b)
#endif
INLINE Floats clamp(Floats x, float low, float high) { /* NaN stays */
    const Floats lows = splat(low);
    const Floats highs = splat(high);
    const Floats raised = LARGER_OR_SECOND(lows, x);
    return SMALLER_OR_SECOND(highs, raised);
}

INLINE Floats load(const float* from) {
    Floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(float* to, Floats x) { memcpy(to, &x, sizeof x); }

INLINE Floats permute(Floats x, Ints lanes) {
#ifdef __clang__
    Floats y;
    for (int i = 0; i < LANES; ++i) y[i] = x[lanes[i]];
    return y;
#else
    return __builtin_shuffle(x, lanes);
#endif
}

INLINE float total(Floats x) {
    float sum = 0;
    for (int i = 0; i < LANES; ++i) sum += x[i];
    return sum;
}

/* 2^n times a minimax polynomial on |r| <= ln 2 / 2, whose error is 1e-7. At the bounds, 2^n is 0 and infinity. */
INLINE Floats exponential(Floats x) {
    const float shift = 0x1.8p23f + 127; /* adding it leaves the biased exponent in the low bits */
    x = clamp(x, -88.f, 89.f);
    const Floats shifted = x * 1.44269504f + shift;
    const Floats n = shifted - shift;
    const Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
    Floats p = r * 0.008290315f + 0.041897929f;
    p = p * r + 0.166676362f;
    p = p * r + 0.499991495f;
    p = p * r + 0.999999707f;
    p = p * r + 1;
    return p * (Floats)((Bits)shifted << 23);
}

#ifndef FROM_FLOAT16
INLINE Floats from_float16(Halves half) {
    const Bits bits = __builtin_convertvector(half, Bits);
    const Bits magnitude = (bits & 0x7fff) << 13;
    const Bits special = (Bits)(magnitude >= 0x7c00 << 13) & 0x7f800000;
    return (Floats)((Bits)((Floats)magnitude * 0x1p112f) | special | (bits & 0x8000) << 16);
}

INLINE Halves to_float16(Floats x) {
    const Bits size = (Bits)x & 0x7fffffff;
    const Bits normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const Bits subnormal = (Bits)((Floats)size + 0.5f) - (Bits)splat(0.5f);
    const Bits special = 0x7c00 | ((Bits)(size > 0x7f800000) & 0x200);
    const Floats finite = choose(size < 113u << 23, (Floats)subnormal, (Floats)normal);
    const Bits half = (Bits)choose(size >= 143u << 23, (Floats)special, finite);
    return __builtin_convertvector(half | ((Bits)x >> 16 & 0x8000), Halves);
}
#else
#define from_float16(half) ((Floats)FROM_FLOAT16(half))
#define to_float16(x) ((Halves)TO_FLOAT16_BITS(x))
#endif

INLINE Floats rounded_to_bfloat16(Floats x) {
    return choose(is_nan(x), splat(NAN), (Floats)(((Bits)x + 0x7fff + ((Bits)x >> 16 & 1)) & 0xffff0000));
}

INLINE int64_t width(int64_t type) { return type == FLOAT32 ? 4 : 2; }
INLINE char* address(const Operand* x, int64_t index) { return *x->slot + (x->offset + index) * width(x->type); }

/* For jumps between planes, which the processor does not foresee. Only a hint, so it may point past the tensor. */
INLINE void prefetch(const Operand* x, int64_t index, int64_t count) {
    const char* const first = address(x, index);
    for (int64_t at = 0; at < count * width(x->type); at += 64) __builtin_prefetch(first + at);
}

INLINE Floats read_vector(const char* from, int64_t type) {
    if (type == FLOAT32) return load((const float*)from);
    Halves half;
    memcpy(&half, from, sizeof half);
    return type == FLOAT16 ? from_float16(half) : (Floats)(__builtin_convertvector(half, Bits) << 16);
}

INLINE void write_vector(char* to, Floats x, int64_t type) {
    if (type == FLOAT32) return store((float*)to, x);
    const Halves half =
        type == FLOAT16 ? to_float16(x) : __builtin_convertvector((Bits)rounded_to_bfloat16(x) >> 16, Halves);
    memcpy(to, &half, sizeof half);
}

/* Rows touch exactly their own elements of a tensor, by a last vector that overlaps the one before.
   The floats are scratch memory, which always has room for a whole vector more. */
INLINE void read_typed_row(float* to, const char* from, int64_t count, int64_t type) {
    if (count < LANES) {
        char few[sizeof(Floats)] = {0};
        memcpy(few, from, (size_t)(count * width(type)));
        return store(to, read_vector(few, type));
    }
    for (int64_t i = 0; i < count - LANES; i += LANES) store(to + i, read_vector(from + i * width(type), type));
    store(to + count - LANES, read_vector(from + (count - LANES) * width(type), type));
}

INLINE void write_typed_row(char* to, const float* from, int64_t count, int64_t type) {
    if (count < LANES) {
        char few[sizeof(Floats)];
        write_vector(few, load(from), type);
        memcpy(to, few, (size_t)(count * width(type)));
        return;
    }
    for (int64_t i = 0; i < count - LANES; i += LANES) write_vector(to + i * width(type), load(from + i), type);
    write_vector(to + (count - LANES) * width(type), load(from + count - LANES), type);
}

static void read_row(float* to, const Operand* x, int64_t index, int64_t count) {
    if (x->type == FLOAT32) return read_typed_row(to, address(x, index), count, FLOAT32);
    if (x->type == FLOAT16) return read_typed_row(to, address(x, index), count, FLOAT16);
    read_typed_row(to, address(x, index), count, BFLOAT16);
}

static void write_row(const Operand* y, int64_t index, const float* from, int64_t count) {
    if (y->type == FLOAT32) return write_typed_row(address(y, index), from, count, FLOAT32);
    if (y->type == FLOAT16) return write_typed_row(address(y, index), from, count, FLOAT16);
    write_typed_row(address(y, index), from, count, BFLOAT16);
}

/* Replaces each vector of `count` floats at `row` by an expression of that vector, `x`, and of its offset, `i`. */
#define TRANSFORM(row, count, expression)          \
    for (int64_t i = 0; i < (count); i += LANES) { \
        const Floats x = load((row) + i);          \
        store((row) + i, expression);              \
    }

/* What a chip without IEEE infinities keeps of values bound for float16. */
INLINE Floats saturated(Floats x) { return clamp(choose(is_nan(x), splat(0), x), -65504, 65504); }

static void round_row(float* row, int64_t count, int64_t rounding) {
    const uint32_t unit = rounding == TO_HF32_10 ? 1 << 13 : 1 << 12;
    switch (rounding) {
        case EXACT:
            break;
        case TO_SATURATED_FLOAT16:
            TRANSFORM(row, count, from_float16(to_float16(saturated(x))));
            break;
        case TO_FLOAT16:
            TRANSFORM(row, count, from_float16(to_float16(x)));
            break;
        case TO_BFLOAT16:
            TRANSFORM(row, count, rounded_to_bfloat16(x));
            break;
        case TO_HF32_10:
        case TO_HF32_11: /* ties away from zero */
            TRANSFORM(row, count, choose(is_nan(x), x, (Floats)(((Bits)x + unit / 2) & -unit)));
            break;
    }
}

/* Never inlined, so that an activation gives the same bits whether or not it is fused into the call before. */
__attribute__((noinline)) static void finish_row(float* row, int64_t count, const Epilogue* epilogue) {
    const float low = (float)epilogue->low;
    const float high = (float)epilogue->high;
    round_row(row, count, epilogue->rounding);
    switch (epilogue->activation) {
        case CLAMP:
            TRANSFORM(row, count, clamp(x, low, high));
            break;
        case LEAKY_RELU:
            TRANSFORM(row, count, choose(x > 0, x, x * low));
            break;
        case SIGMOID:
            TRANSFORM(row, count, 1 / (1 + exponential(-x)));
            break;
        case SILU:
            TRANSFORM(row, count, x / (1 + exponential(-x)));
            break;
        case HARD_SWISH:
            TRANSFORM(row, count, x * clamp(x + 3, 0, 6) / 6);
            break;
    }
    round_row(row, count, epilogue->final_rounding);
}
