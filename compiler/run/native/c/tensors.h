/* Rows of a tensor, to and from floats. They touch exactly their own elements of it, by a last vector that overlaps
   the one before. The floats are scratch memory, which always has room for a whole vector more. */

INLINE int64_t width(int64_t type) {
    static const int8_t bytes[] = {[FLOAT32] = 4, [FLOAT16] = 2, [BFLOAT16] = 2, [INT32] = 4,
                                   [UINT8] = 1,   [INT8] = 1,    [INT64] = 8};
    return bytes[type];
}

INLINE char* address(const Operand* x, int64_t index) { return *x->slot + (x->offset + index) * width(x->type); }

/* For jumps between planes, which the processor does not foresee. Only a hint, so it may point past the tensor. */
INLINE void prefetch(const Operand* x, int64_t index, int64_t count) {
    const char* const first = address(x, index);
    const int64_t bytes = count * width(x->type);
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(first + at);
}

INLINE void prefetch_to_write(const Operand* y, int64_t index, int64_t count) {
    const char* const first = address(y, index);
    const int64_t bytes = count * width(y->type);
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(first + at, 1);
}

INLINE Floats read_vector(const char* from, int64_t type) {
    if (type == FLOAT32) return load((const float*)from);
    if (type == INT32) return __builtin_convertvector((Ints)load((const float*)from), Floats);
    if (type == UINT8 || type == INT8) {
        Bytes bytes;
        memcpy(&bytes, from, sizeof bytes);
        const Ints codes = __builtin_convertvector(__builtin_convertvector(bytes, Halves), Ints);
        return __builtin_convertvector(type == INT8 ? (codes ^ 128) - 128 : codes, Floats);
    }
    Halves half;
    memcpy(&half, from, sizeof half);
    return type == FLOAT16 ? from_float16(half) : (Floats)(__builtin_convertvector(half, Bits) << 16);
}

INLINE void write_vector(char* to, Floats x, int64_t type) {
    if (type == FLOAT32) return store((float*)to, x);
    if (type >= INT32) {
        const Ints whole = __builtin_convertvector(choose(is_nan(x), splat(0), x), Ints);
        if (type == INT32) return store((float*)to, (Floats)whole);
        const Bytes bytes = __builtin_convertvector(__builtin_convertvector(whole, Halves), Bytes);
        return (void)memcpy(to, &bytes, sizeof bytes);
    }
    const Halves half =
        type == FLOAT16 ? to_float16(x) : __builtin_convertvector((Bits)rounded_to_bfloat16(x) >> 16, Halves);
    memcpy(to, &half, sizeof half);
}

INLINE void read_typed_row(float* to, const char* from, int64_t count, int64_t type) {
    if (count < LANES) {
        char few[sizeof(Floats)] = {0};
        memcpy(few, from, (size_t)(count * width(type)));
        return store(to, read_vector(few, type));
    }
    for (int64_t i = 0; i < count - LANES; i += LANES) store(to + i, read_vector(from + i * width(type), type));
    store(to + count - LANES, read_vector(from + (count - LANES) * width(type), type));
}

INLINE void write_typed_row(char* to, const float* from, int64_t count, int64_t type) {
    if (count < LANES && type == FLOAT32) return store_up_to((float*)to, load(from), count);
    if (count < LANES) {
        char few[sizeof(Floats)];
        write_vector(few, load(from), type);
        memcpy(to, few, (size_t)(count * width(type)));
        return;
    }
    for (int64_t i = 0; i < count - LANES; i += LANES) write_vector(to + i * width(type), load(from + i), type);
    write_vector(to + (count - LANES) * width(type), load(from + count - LANES), type);
}

/* Calls the function with the type as a constant, so that each type gets a loop of its own. */
#define WITH_TYPE(type, function, ...)              \
    switch (type) {                                 \
        case FLOAT32:                               \
            return function(__VA_ARGS__, FLOAT32);  \
        case FLOAT16:                               \
            return function(__VA_ARGS__, FLOAT16);  \
        case BFLOAT16:                              \
            return function(__VA_ARGS__, BFLOAT16); \
        case INT32:                                 \
            return function(__VA_ARGS__, INT32);    \
        case UINT8:                                 \
            return function(__VA_ARGS__, UINT8);    \
        default:                                    \
            return function(__VA_ARGS__, INT8);     \
    }

static void read_row(float* to, const Operand* x, int64_t index, int64_t count) {
    WITH_TYPE(x->type, read_typed_row, to, address(x, index), count);
}

static void write_row(const Operand* y, int64_t index, const float* from, int64_t count) {
    WITH_TYPE(y->type, write_typed_row, address(y, index), from, count);
}

INLINE void copy_elements(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count,
                          const int64_t bytes) {
    for (int64_t i = 0; i < count; ++i)
        memcpy(to + i * to_stride * bytes, from + i * from_stride * bytes, (size_t)bytes);
}

INLINE void copy_every_second(char* to, const char* from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES < count; i += LANES) store((float*)to + i, every_second((const float*)from + 2 * i));
    copy_elements(to + 4 * i, 1, from + 8 * i, 2, count - i, 4);
}

static void copy_strided(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count,
                         int64_t type) {
    if (to_stride == 1 && from_stride == 1) return (void)memmove(to, from, (size_t)(count * width(type)));
    if (width(type) == 1 && to_stride == 1 && from_stride == 0) return (void)memset(to, *from, (size_t)count);
    if (width(type) == 4 && to_stride == 1 && from_stride == 2) return copy_every_second(to, from, count);
    if (width(type) == 8) return copy_elements(to, to_stride, from, from_stride, count, 8);
    if (width(type) == 4) return copy_elements(to, to_stride, from, from_stride, count, 4);
    if (width(type) == 2) return copy_elements(to, to_stride, from, from_stride, count, 2);
    copy_elements(to, to_stride, from, from_stride, count, 1);
}

static void read_strided_row(float* to, const Operand* x, int64_t index, int64_t stride, int64_t count) {
    if (stride == 1) return read_row(to, x, index, count);
    if (stride == 0) {
        read_row(to, x, index, 1);
        return fill(to, count, to[0]);
    }
    if (x->type == FLOAT32) return copy_elements((char*)to, 1, address(x, index), stride, count, 4);
    float piece[PIECE];
    char* slot = (char*)piece;
    const Operand gathered = {.slot = &slot, .offset = 0, .type = x->type};
    for (int64_t at = 0; at < count; at += PIECE) {
        copy_strided(slot, 1, address(x, index + at * stride), stride, MIN(PIECE, count - at), x->type);
        read_row(to + at, &gathered, 0, MIN(PIECE, count - at));
    }
}

static void write_strided_row(const Operand* y, int64_t index, int64_t stride, const float* from, int64_t count) {
    if (stride == 1) return write_row(y, index, from, count);
    if (y->type == FLOAT32) return copy_elements(address(y, index), stride, (const char*)from, 1, count, 4);
    float piece[PIECE];
    char* slot = (char*)piece;
    const Operand dense = {.slot = &slot, .offset = 0, .type = y->type};
    for (int64_t at = 0; at < count; at += PIECE) {
        write_row(&dense, 0, from + at, MIN(PIECE, count - at));
        copy_strided(address(y, index + at * stride), stride, slot, 1, MIN(PIECE, count - at), y->type);
    }
}
