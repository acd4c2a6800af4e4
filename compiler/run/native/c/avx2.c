/* The kernels for AVX2, which pool.c picks only on a processor that has it. */
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define KERNELS avx2_kernels
#define NAME "avx2"
#define LANES 8
#define BLOCK 4
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define FROM_FLOAT16(half) _mm256_cvtph_ps((__m128i)(half))
#define TO_FLOAT16_BITS(x) _mm256_cvtps_ph((__m256)(x), _MM_FROUND_TO_NEAREST_INT)
#define LARGER_OR_SECOND(a, b) _mm256_max_ps(a, b)
#define SMALLER_OR_SECOND(a, b) _mm256_min_ps(a, b)
#define STORE_FIRST(to, x, count) _mm256_maskstore_ps(to, (__m256i)first_lanes(count), x)
#include "kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
