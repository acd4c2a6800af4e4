/* What Python asks of the compiled kernels. The build has cffi generate the Python side from this file, so it
   can hold no preprocessor directive: include <stdint.h> before it. */

enum Type { FLOAT32, FLOAT16, BFLOAT16 };
enum Rounding { EXACT, TO_FLOAT16, TO_SATURATED_FLOAT16, TO_BFLOAT16, TO_HF32_10, TO_HF32_11 };
enum Activation { NONE, CLAMP, LEAKY_RELU, SIGMOID, SILU, HARD_SWISH };
enum Method { DIRECT, WINOGRAD, MAXIMUM };
enum Arithmetic { COPY, ADD, SUBTRACT, MULTIPLY };
enum Kernel { WINDOW_KERNEL, MAP_KERNEL, SOFTMAX_KERNEL, RESAMPLE_KERNEL, NORMALISE_KERNEL, KERNEL_COUNT };

/* Sizes that decide how many tasks a job has, and how much scratch memory they need. */
enum {
    MAP_TASK = 8192,    /* elements of the inner axis in one task */
    SOFTMAX_TASK = 256, /* likewise */
    PIECE = 1024,       /* elements that pass through the first-level cache at a time */
    WINOGRAD_CHUNK = 64 /* channels whose transformed weights stay in the cache */
};

/* A tensor. Its buffer is reached through a slot, so that a run can bind new inputs and outputs. */
typedef struct {
    char** slot;
    int64_t offset; /* in elements, as are all sizes and strides */
    int64_t type;
} Operand;

/* What happens to results while they are still in the cache. */
typedef struct {
    int64_t rounding; /* of the call that computed them */
    int64_t activation;
    double low; /* a clamp's bounds, or a leak's slope */
    double high;
    int64_t final_rounding;
} Epilogue;

/* How a box of positions along one axis is staged. For each start, the `box + reach` input samples
   `position * step + start` are laid out densely, so that every tap of a window reads consecutive memory. */
typedef struct {
    int64_t input_length;
    int64_t output_length;
    int64_t positions;
    int64_t box;
    int64_t reach;
    int64_t step;
    int64_t start_count;
    const int64_t* starts; /* ascending */
    int64_t output_step;
} Axis;

/* The outputs `position * output_step + origin`. Only a transposed convolution has several phases. */
typedef struct {
    int64_t origin[3];
    int64_t depth;          /* taps times channels */
    const int32_t* offsets; /* of each of those in the staged box */
    const float* weights;   /* [group][block of filters][tap][channel][filter] */
} Phase;

/* A convolution or a maximum pool. */
typedef struct {
    Operand x;
    Operand y;
    int64_t method;
    int64_t groups;
    int64_t channels; /* of one group, as are the filters */
    int64_t filters;
    int64_t block; /* filters that are packed together */
    int64_t filter_parts;
    Axis axes[3];
    int64_t channel_stride; /* of the staged box */
    int64_t phase_count;
    const Phase* phases;
    const float* bias;
    int64_t operand_rounding;
    Epilogue epilogue;
    int64_t not_finite; /* set by WINOGRAD beside an infinity, a NaN or an outlier; its results are then void */
} Window;

/* Element by element over four axes. Along the last, `y` is dense, and `other` is dense or repeats. */
typedef struct {
    Operand x;
    Operand other;
    Operand y;
    int64_t shape[4];
    int64_t x_strides[4];
    int64_t other_strides[4];
    int64_t y_strides[4];
    int64_t arithmetic; /* SOFTMAX_KERNEL ignores it, and works along axis 2 */
    Epilogue epilogue;
} Map;

/* The inputs that each output reads along one axis, and their weights. */
typedef struct {
    int64_t input_length;
    int64_t output_length;
    int64_t count;
    int64_t pitch;          /* the output length, rounded up to whole vectors */
    const int32_t* indices; /* [count][pitch] */
    const float* weights;
    const int32_t* windows; /* for each vector of outputs, an input vector that holds all its taps; or null */
} Taps;

/* Separable resampling of planes. */
typedef struct {
    Operand x;
    Operand y;
    Taps rows;
    Taps columns;
    int64_t band; /* output rows of one task */
    Epilogue epilogue;
} Resample;

/* Group normalisation. One task is one group of one image. */
typedef struct {
    Operand x;
    Operand scale;
    Operand shift;
    Operand y;
    Operand mean;
    Operand inverse_deviation;
    int64_t groups;
    int64_t channels; /* of one group */
    int64_t plane;
    double epsilon;
    Epilogue epilogue;
} Normalise;

typedef void (*Task)(void* job, int64_t index, float* scratch);

typedef struct {
    const char* name;
    int64_t lanes;
    int64_t block;
    Task tasks[KERNEL_COUNT];
} KernelSet;

/* Returns the kernels of an instruction set that this processor has. Rank 0 is the best; past the last is null. */
const KernelSet* usable_kernels(int64_t rank);

/* Runs tasks 0 to count - 1, and returns 0; or -1 without memory. A caller that finds the pool busy works alone. */
int64_t run_tasks(Task task, void* job, int64_t count, int64_t scratch_floats, int64_t threads);
