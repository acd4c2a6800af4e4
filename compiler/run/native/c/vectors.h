/* Vectors of LANES floats. GCC and Clang turn these into each processor's instructions. */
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
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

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
#define EVEN_PAIR(i) (i / 2 * 4 + i % 2)
#define ODD(i) (2 * i + 1)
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

INLINE Floats every_second(const float* from) { return SHUFFLE(load(from), load(from + LANES), EVEN); }

/* Exchanges rows and lanes, by zipping the upper half of the rows with the lower half until they are back in order. */
INLINE void transpose(Floats rows[LANES]) {
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        Floats zipped[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; ++i) {
            zipped[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP_LOW);
            zipped[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP_HIGH);
        }
        UNROLLED for (int i = 0; i < LANES; ++i) rows[i] = zipped[i];
    }
}

INLINE Ints first_lanes(int64_t count) { return (Ints){EACH_LANE(LANE)} < (int32_t)count; }

#ifndef STORE_FIRST
#define STORE_FIRST(to, x, count) memcpy(to, &x, (size_t)(count) * sizeof(float))
#endif
/* Stores no more than `count` lanes. */
INLINE void store_up_to(float* to, Floats x, int64_t count) {
    if (count >= LANES) return store(to, x);
    STORE_FIRST(to, x, count);
}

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

/* The steps of an exponential each wait for the one before, so it pays to take them for several vectors in turn. */
#define IN_TURN 4
#define EACH(count) UNROLLED for (int v = 0; v < (count); ++v)

/* 2^n times a minimax polynomial on |r| <= ln 2 / 2, whose error is 1e-7. At the bounds, 2^n is 0 and infinity. */
INLINE void exponentiate(Floats* x, const int count) {
    const float shift = 0x1.8p23f + 127; /* adding it leaves the biased exponent in the low bits */
    Floats shifted[IN_TURN], p[IN_TURN];
    EACH(count) x[v] = clamp(x[v], -88.f, 89.f);
    EACH(count) shifted[v] = x[v] * 1.44269504f + shift;
    EACH(count) x[v] = x[v] - (shifted[v] - shift) * 0.693359375f + (shifted[v] - shift) * 2.12194440e-4f;
    EACH(count) p[v] = x[v] * 0.008290315f + 0.041897929f;
    EACH(count) p[v] = p[v] * x[v] + 0.166676362f;
    EACH(count) p[v] = p[v] * x[v] + 0.499991495f;
    EACH(count) p[v] = p[v] * x[v] + 0.999999707f;
    EACH(count) p[v] = p[v] * x[v] + 1;
    EACH(count) x[v] = p[v] * (Floats)((Bits)shifted[v] << 23);
}

INLINE Floats exponential(Floats x) {
    exponentiate(&x, 1);
    return x;
}

/* As MAP_ROW, for an expression of `x` and of `e`, the exponential of `exponent`. */
#define MAP_WITH_EXPONENTIAL(from, to, count, exponent, expression)                                    \
    {                                                                                                  \
        int64_t at = 0;                                                                                \
        for (; at + IN_TURN * LANES <= (count); at += IN_TURN * LANES) {                               \
            Floats powers[IN_TURN];                                                                    \
            EACH(IN_TURN) {                                                                            \
                const Floats x = load((from) + at + v * LANES);                                        \
                powers[v] = exponent;                                                                  \
            }                                                                                          \
            exponentiate(powers, IN_TURN);                                                             \
            EACH(IN_TURN) {                                                                            \
                const Floats x __attribute__((unused)) = load((from) + at + v * LANES), e = powers[v]; \
                store((to) + at + v * LANES, expression);                                              \
            }                                                                                          \
        }                                                                                              \
        for (; at < (count); at += LANES) {                                                            \
            const Floats x = load((from) + at), e = exponential(exponent);                             \
            store((to) + at, expression);                                                              \
        }                                                                                              \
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

INLINE void fill(float* to, int64_t count, float value) {
    for (int64_t i = 0; i < count; i += LANES) store(to + i, splat(value));
}

/* For each vector of `count` floats, stores an expression of that vector, `x`, and of its offset, `i`. */
#define MAP_ROW(from, to, count, expression)       \
    for (int64_t i = 0; i < (count); i += LANES) { \
        const Floats x = load((from) + i);         \
        store((to) + i, expression);               \
    }
#define TRANSFORM(row, count, expression) MAP_ROW(row, row, count, expression)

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
