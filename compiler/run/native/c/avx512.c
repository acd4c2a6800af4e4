/* The kernels for AVX512, which pool.c picks only on a processor that has it. */
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c,prfchw"))), \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c,prfchw")
#endif

#define KERNELS avx512_kernels
#define NAME "avx512"
#define LANES 16
#define BLOCK 8
#define TILE_ROWS 8
#define TILE_VECTORS 3
#define FROM_FLOAT16(half) _mm512_cvtph_ps((__m256i)(half))
#define TO_FLOAT16_BITS(x) _mm512_cvtps_ph((__m512)(x), _MM_FROUND_TO_NEAREST_INT)
#define LARGER_OR_SECOND(a, b) _mm512_max_ps(a, b)
#define SMALLER_OR_SECOND(a, b) _mm512_min_ps(a, b)
#define STORE_FIRST(to, x, count) _mm512_mask_storeu_ps(to, (__mmask16)((1 << (count)) - 1), x)
#include "kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
