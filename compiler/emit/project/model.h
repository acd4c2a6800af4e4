/* A compiled model as a C library. Written by onnx2cann. */
#ifndef O2C_MODEL_H
#define O2C_MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct O2cModel O2cModel;

/* The headers of all models share these types. */
#ifndef O2C_TYPES
#define O2C_TYPES

/* An input or an output. Its elements are dense, in row-major order. For an output whose size depends on the
   data, `shape` and `bytes` are the bounds, and o2c_output_shape tells what a run gave. `bytes` is less than
   `shape` implies if the lengths cannot all be at their bounds at once. */
typedef struct O2cTensor {
    const char* name;
    const char* dtype; /* as NumPy names it: "float32" */
    const char* descr; /* and as a .npy file does: "<f4" */
    size_t rank;
    const int64_t* shape;
    size_t bytes;
} O2cTensor;

/* The frames that an input takes, in a model that was compiled with --pixels or --aipp. A coordinate x of the
   model, such as a box's corner, is (x - offset_x) / scale_x in the frame, and likewise y. */
typedef struct O2cFrame {
    const char* pixels; /* "bgr", "nv12" and so on */
    int32_t width, height;
    int32_t stored_width, stored_height; /* with the padding */
    double scale_x, scale_y, offset_x, offset_y;
} O2cFrame;

#endif

/* The library exports nothing else, so that several models can live in one process. */
#pragma GCC visibility push(default)

/* A variant is one set of input shapes. Most models have only variant 0. These need no device. */
size_t o2c_variant_count(void);
size_t o2c_input_count(void);
size_t o2c_output_count(void);
const O2cTensor* o2c_input(size_t variant, size_t index); /* NULL if there is none */
const O2cTensor* o2c_output(size_t variant, size_t index);
const O2cFrame* o2c_frame(size_t variant, size_t input); /* NULL if that input takes no frames */

/* A function that returns int gives 0 for success; otherwise CANN's status, or -1 for a failure of its own.
   o2c_last_error then says what failed, until this thread's next failure. */
const char* o2c_last_error(void);

/* aclInit and aclFinalize, for an application that does not call them itself. One model's serve the whole
   process. Finalise after the last model is destroyed, and before main returns. */
int o2c_init(void);
int o2c_finalize(void);

/* Uploads the weights and prepares every call. A model has its own context, which o2c_create, o2c_run and
   o2c_destroy make the calling thread's; an application with another must set that again afterwards. */
int o2c_create(const char* weights_path, int32_t device, O2cModel** model);

/* Takes host memory, one pointer for each input and output, and returns when the outputs are written.
   Any thread may run a model, but only one at a time. */
int o2c_run(O2cModel* model, size_t variant, const void* const* inputs, void* const* outputs);

/* Takes device memory and an aclrtStream of the calling thread's current context, which it leaves as it is. It
   launches the calls on that stream and returns, with no copy and no wait; only a model with host steps or run-time
   sizes waits, where it needs a result. Each address is a multiple of 64, with the room that aclrtMalloc gives, and no
   output overlaps another tensor. Synchronise the stream before the model runs on another, or is destroyed. */
int o2c_run_async(O2cModel* model, size_t variant, const void* const* inputs, void* const* outputs, void* stream);

/* From its second run on, o2c_run replays a capture of a static model, where the chip and the toolkit can.
   o2c_set_replay(model, 0) turns that off. o2c_was_replayed gives 1 if the last run was a replay, and otherwise 0. */
int o2c_set_replay(O2cModel* model, int enabled);
int o2c_was_replayed(const O2cModel* model);

/* Writes the `rank` lengths that an output had in the last run. */
int o2c_output_shape(const O2cModel* model, size_t index, int64_t* shape);

/* Makes o2c_run wait after each call and write its results to an existing folder. NULL turns that off. */
int o2c_set_dump_folder(O2cModel* model, const char* folder);

/* Releases everything, even if a step of that fails. */
int o2c_destroy(O2cModel* model);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
