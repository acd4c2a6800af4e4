/* All kernels, for the instruction set whose file includes this one after defining KERNELS, NAME, LANES, BLOCK,
   TILE_ROWS and TILE_VECTORS. Each group of headers needs those before it. */
// clang-format off
#include "vectors.h"

#include "tensors.h"

#include "epilogue.h"
#include "products.h"
#include "staging.h"

#include "depthwise.h"
#include "direct.h"
#include "grid.h"
#include "map.h"
#include "matmul.h"
#include "normalise.h"
#include "resample.h"
#include "unpool.h"
#include "winograd.h"
// clang-format on

static void window_task(void* untyped, int64_t index, float* scratch) {
    Window* job = untyped;
    const Box box = find_box(job, index);
    if (job->method == WINOGRAD) {
        slide_winograd(job, &box, scratch);
    } else {
        slide_directly(job, &box, scratch);
    }
}

const KernelSet KERNELS = {
    .name = NAME,
    .lanes = LANES,
    .block = BLOCK,
    .tile_rows = TILE_ROWS,
    .tile_columns = TILE,
    .tasks[WINDOW_KERNEL] = window_task,
    .tasks[DEPTHWISE_KERNEL] = depthwise_task,
    .tasks[MATMUL_KERNEL] = matmul_task,
    .tasks[ROWS_KERNEL] = rows_task,
    .tasks[UNPOOL_KERNEL] = unpool_task,
    .tasks[MAP_KERNEL] = map_task,
    .tasks[SOFTMAX_KERNEL] = softmax_task,
    .tasks[RESAMPLE_KERNEL] = resample_task,
    .tasks[GRID_KERNEL] = grid_task,
    .tasks[NORMALISE_KERNEL] = normalise_task,
};
