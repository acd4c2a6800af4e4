/* Unpooling. Of several elements with one index, the last stays. */

INLINE void scatter_plane(Unpool* job, int64_t plane, const int64_t bytes) {
    const char* const from = address(&job->x, plane * job->input_plane);
    const int32_t* const indices = (const int32_t*)address(&job->indices, plane * job->input_plane);
    char* const to = address(&job->y, plane * job->output_plane);
    const int64_t count = job->input_plane, end = job->output_plane;
    memset(to, 0, (size_t)(end * bytes));
    for (int64_t i = 0; i < count; ++i) {
        if (indices[i] < 0 || indices[i] >= end) return __atomic_store_n(&job->is_void, 1, __ATOMIC_RELAXED);
        memcpy(to + indices[i] * bytes, from + i * bytes, (size_t)bytes);
    }
}

static void unpool_task(void* untyped, int64_t plane, float* scratch) {
    (void)scratch;
    Unpool* job = untyped;
    if (job->x.type == FLOAT32) return scatter_plane(job, plane, 4);
    scatter_plane(job, plane, 2);
}
