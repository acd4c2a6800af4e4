/* What Python asks of the compiled kernels. The build has cffi generate the Python side from this file, so it
   can hold no preprocessor directive: include <stdint.h> before it. */

enum Type { FLOAT32, FLOAT16, BFLOAT16, INT32, UINT8, INT8, INT64 }; /* integers are only cast or moved */
enum Rounding { EXACT, TO_FLOAT16, TO_SATURATED_FLOAT16, TO_BFLOAT16, TO_HF32_10, TO_HF32_11 };
enum Activation { NONE, CLAMP, LEAKY_RELU, SIGMOID, SILU, HARD_SWISH, HARD_SIGMOID, GELU, TANH, ROUND };
enum Method { DIRECT, WINOGRAD, MEAN, MAXIMUM, MAXIMUM_AND_INDEX };
/* MOVE keeps the bytes, and COPY goes through floats and the epilogue. */
enum Arithmetic { MOVE, COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE, PRELU };
enum RowMethod { ROW_SOFTMAX, ROW_LAYER_NORM, ROW_MEAN };
enum Kernel {
    WINDOW_KERNEL,
    DEPTHWISE_KERNEL,
    MATMUL_KERNEL,
    MAP_KERNEL,
    SOFTMAX_KERNEL,
    ROWS_KERNEL,
    RESAMPLE_KERNEL,
    GRID_KERNEL,
    NORMALISE_KERNEL,
    UNPOOL_KERNEL,
    KERNEL_COUNT
};

/* Sizes that decide how many tasks a job has, and how much scratch memory they need. */
enum {
    MAP_AXES = 6,
    MAP_TASK = 8192,    /* elements in one task */
    SOFTMAX_TASK = 256, /* elements of the inner axis in one task */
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
    int64_t depth;          /* channels times taps */
    const int32_t* offsets; /* of each of those in the staged box */
    /* DIRECT: [filter][channel][tap]. WINOGRAD: [group][block of filters][tap][channel][filter].
       MAXIMUM_AND_INDEX: how far each tap lies from the first in the input's plane. */
    const float* weights;
    /* If not null, the terms are ordered [kernel row][channel][kernel column], and each box along the rows has a
       first and an end here. Its other terms read only padding. */
    const int32_t* useful_terms;
} Phase;

/* A convolution or a pool. */
typedef struct {
    Operand x;
    Operand y;
    Operand indices; /* of MAXIMUM_AND_INDEX, whose windows all lie inside the input */
    int64_t x_size;
    int64_t method;
    int64_t groups;
    int64_t channels; /* of one group, as are the filters */
    int64_t filters;
    int64_t block; /* filters that stay together in a task */
    int64_t filter_parts;
    Axis axes[3];
    int64_t channel_stride; /* of the staged box */
    int64_t phase_count;
    const Phase* phases;
    const float* bias;
    int64_t operand_rounding;
    Epilogue epilogue;
    double divisor; /* of MEAN */
    int64_t sums_in_blocks;
    int64_t has_outlying_weight;
    int64_t is_void; /* set by WINOGRAD beside an infinity, a NaN or an outlier */
} Window;

/* A 2D convolution of each plane by itself. The input is staged as one run for each remainder of the steps, in rows
   as wide as the output's, so that a tap is one offset for the whole plane. One task is a band of some planes. */
typedef struct {
    Operand x;
    Operand y;
    int64_t planes;
    int64_t channels;
    int64_t input_height;
    int64_t input_width;
    int64_t height;
    int64_t width;
    int64_t row_step; /* each 1 or 2 */
    int64_t column_step;
    int64_t kernel_rows;
    int64_t kernel_columns;
    int64_t band;      /* the output rows of one task */
    int64_t bundle;    /* and its planes */
    int64_t first_row; /* of a run, counted from the band's first */
    int64_t reach;     /* the rows that a run has more than its band */
    int64_t margin;    /* floats before each run, and after it */
    int64_t run_stride;
    const int32_t* offsets; /* of each tap in the runs of a plane */
    const int32_t* masks;   /* [kernel column][mask_stride]: all ones at the outputs for which it lies in the input */
    int64_t mask_stride;
    const float* weights; /* [channel][tap] */
    const float* bias;
    int64_t operand_rounding;
    Epilogue epilogue;
} Depthwise;

/* A batch of matrices, over two axes. */
typedef struct {
    Operand x;
    int64_t batch_strides[2];
    int64_t row_stride;
    int64_t column_stride;
} Matrices;

/* y = left * right + bias. The rows of `y` are dense. One task is a part of the rows by a panel of the columns. */
typedef struct {
    Matrices left;
    Matrices right;
    Matrices y;
    int64_t batch[2];
    int64_t rows;
    int64_t depth;
    int64_t columns;
    int64_t panel;
    int64_t row_parts;
    const int32_t* row_offsets; /* if not null, the right factor is read where it is: too few rows would use a panel */
    int64_t left_rounding;
    int64_t right_rounding;
    const float* row_bias; /* [batch[1]][rows], or null */
    Operand column_bias;   /* its slot may be null */
    Epilogue epilogue;
} Matmul;

/* Element by element. One task is `band` steps along the last axis but one, by at most MAP_TASK along the last. */
typedef struct {
    Operand x;
    Operand other;
    Operand y;
    int64_t shape[MAP_AXES];
    int64_t x_strides[MAP_AXES];
    int64_t other_strides[MAP_AXES];
    int64_t y_strides[MAP_AXES];
    int64_t band;
    int64_t arithmetic; /* SOFTMAX_KERNEL ignores both, and works along the last axis but one */
    Epilogue epilogue;
} Map;

/* Works along each of `count` dense rows. One task is `band` of them. */
typedef struct {
    Operand x;
    Operand y;
    int64_t method;
    int64_t count;
    int64_t length;
    int64_t band;
    const float* scale; /* of ROW_LAYER_NORM, each with room for a whole vector more */
    const float* shift;
    double epsilon;
    Epilogue epilogue;
} Rows;

/* Puts each element where its index says, in a plane of zeros. One task is one plane. */
typedef struct {
    Operand x;
    Operand indices; /* int32 */
    Operand y;
    int64_t input_plane;
    int64_t output_plane;
    int64_t is_void; /* set beside an index that lies outside the plane */
} Unpool;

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

/* Bilinear samples of planes, with zeros around them, at points (x, y) from -1 to 1. */
typedef struct {
    Operand x;
    Operand grid;
    Operand y;
    int64_t channels;
    int64_t height;
    int64_t width;
    int64_t points; /* of one image */
    int64_t part;   /* the points of one task */
    int64_t aligns_corners;
    Epilogue epilogue;
} Grid;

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
    int64_t block;     /* the filters that Winograd's products hold in registers */
    int64_t tile_rows; /* and the rows and the columns that the other products do */
    int64_t tile_columns;
    Task tasks[KERNEL_COUNT];
} KernelSet;

/* Returns the kernels of an instruction set that this processor has. Rank 0 is the best; past the last is null. */
const KernelSet* usable_kernels(int64_t rank);

/* The tasks of one job. */
typedef struct {
    Task task;
    void* job;
    int64_t count;
    int64_t scratch_floats;
    int64_t threads;
    int64_t* is_void; /* a flag in the job by which it gives its work back, or null */
} Launch;

/* Runs the launches in order, up to one that gives its work back. Returns how many were done, or -1 without memory.
   A caller that finds the pool busy works alone. */
int64_t run_launches(const Launch* launches, int64_t count);
