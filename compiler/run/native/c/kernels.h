/* All kernels, for the instruction set whose file includes this one after defining KERNELS, LANES and BLOCK. */
#include "vectors.h"

#include "products.h"
#include "staging.h"

#include "direct.h"
#include "streams.h"
#include "winograd.h"

static void window_task(void* untyped, int64_t index, float* scratch) {
    Window* job = untyped;
    const Box box = find_box(job, index);
    if (job->method == WINOGRAD) return slide_winograd(job, &box, scratch);
    slide_directly(job, &box, scratch);
}

const Kernels KERNELS = {NAME, LANES, BLOCK, {window_task, map_task, softmax_task, resample_task, normalise_task}};
