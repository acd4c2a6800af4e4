/* What every processor has: SSE2 on x86-64, and NEON with its 32 registers on aarch64. */
#define KERNELS baseline_kernels
#define NAME "baseline"
#define LANES 4
#ifdef __aarch64__
#define BLOCK 8
#define TILE_ROWS 4
#define TILE_VECTORS 3
#else
#define BLOCK 4
#define TILE_ROWS 4
#define TILE_VECTORS 3
#endif
#include "kernels.h"
