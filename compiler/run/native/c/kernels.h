/* All kernels, for the instruction set whose file includes this one after defining KERNELS, NAME, LANES and BLOCK.
   Each group of headers needs those before it. */
// clang-format off
#include "vectors.h"

#include "products.h"
#include "staging.h"

#include "direct.h"
#include "streams.h"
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
    .tasks[WINDOW_KERNEL] = window_task,
    .tasks[MAP_KERNEL] = map_task,
    .tasks[SOFTMAX_KERNEL] = softmax_task,
    .tasks[RESAMPLE_KERNEL] = resample_task,
    .tasks[NORMALISE_KERNEL] = normalise_task,
};
