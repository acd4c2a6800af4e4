/* The library's entry points, and its one pool of threads. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "jobs.h"

extern const KernelSet baseline_kernels, avx2_kernels, avx512_kernels;

const KernelSet* usable_kernels(int64_t rank) {
    const KernelSet* usable[3];
    int64_t count = 0;
#ifdef __x86_64__
    const int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); /* those all have F16C */
    const int avx512 =
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx2 && avx512) usable[count++] = &avx512_kernels;
    if (avx2) usable[count++] = &avx2_kernels;
#endif
    usable[count++] = &baseline_kernels;
    return rank < count ? usable[rank] : NULL;
}

/* Each thread keeps the largest scratch memory that it has needed, after a header that holds its size. */
static pthread_key_t scratch_key;
#define HEADER 64

static int can_reuse(size_t held, size_t wanted) {
#ifdef EXACT_SCRATCH /* for AddressSanitizer, which then sees a kernel that uses more than its job asked for */
    return held == wanted;
#else
    return held >= wanted;
#endif
}

static float* scratch_of(size_t floats) {
    char* block = pthread_getspecific(scratch_key);
    if (!block || !can_reuse(*(size_t*)block, floats)) {
        free(block);
        if (posix_memalign((void**)&block, HEADER, HEADER + floats * sizeof(float))) block = NULL;
        pthread_setspecific(scratch_key, block);
        if (!block) return NULL;
        memset(block, 0, HEADER + floats * sizeof(float)); /* unused lanes might otherwise hold slow subnormals */
        *(size_t*)block = floats;
    }
    return (float*)(block + HEADER);
}

#define MOST_THREADS 64

static struct Pool {
    pthread_mutex_t owner, sleep;
    pthread_cond_t wake;
    int64_t workers;
    Task task;
    void* job;
    int64_t count, threads;
    size_t scratch;
    _Alignas(64) atomic_long generation; /* odd while a job is open to helpers */
    atomic_long sleepers;
    struct {
        _Alignas(64) atomic_long next;
    } shares[MOST_THREADS];
    _Alignas(64) atomic_long helping;
} pool;

static void reset_pool(void) { /* also in a forked child, which has none of the threads */
    pool = (struct Pool){
        .owner = PTHREAD_MUTEX_INITIALIZER,
        .sleep = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
    };
}

__attribute__((constructor)) static void set_up(void) {
    reset_pool();
    pthread_key_create(&scratch_key, free);
    pthread_atfork(NULL, NULL, reset_pool);
}

/* Each thread starts on its own share of the tasks, which is the part of the picture that its cache holds from
   the call before. Then it helps with the others'. */
static void work(int64_t thread, float* scratch) {
    for (int64_t turn = 0; turn < pool.threads; ++turn) {
        const int64_t share = (thread + turn) % pool.threads;
        const int64_t end = pool.count * (share + 1) / pool.threads;
        for (;;) {
            const long index = atomic_fetch_add(&pool.shares[share].next, 1);
            if (index >= end) break;
            pool.task(pool.job, index, scratch);
        }
    }
}

#define BUSY_SPINS 500

/* A short wait is spent on the processor, since even a yield that returns at once delays a short call. */
static void wait_a_moment(int64_t spin) {
    if (spin >= BUSY_SPINS) return (void)sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

#define SPINS 2500 /* about a millisecond of yielding: the next call of a run comes sooner than that */

static void* worker(void* number) {
    long seen = 0;
    for (;;) {
        for (int spin = 0; spin < SPINS && atomic_load(&pool.generation) == seen; ++spin) wait_a_moment(spin);
        if (atomic_load(&pool.generation) == seen) {
            pthread_mutex_lock(&pool.sleep);
            atomic_fetch_add(&pool.sleepers, 1);
            while (atomic_load(&pool.generation) == seen) pthread_cond_wait(&pool.wake, &pool.sleep);
            atomic_fetch_sub(&pool.sleepers, 1);
            pthread_mutex_unlock(&pool.sleep);
        }
        atomic_fetch_add(&pool.helping, 1);
        seen = atomic_load(&pool.generation);
        const int is_open = seen % 2 == 1;
        float* scratch = is_open ? scratch_of(pool.scratch) : NULL;
        if (scratch) work((intptr_t)number, scratch);
        atomic_fetch_sub(&pool.helping, 1);
    }
    return NULL;
}

/* Adds workers until there are `wanted`, or the system has no more threads. */
static void start_workers(int64_t wanted) {
    while (pool.workers < wanted) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, worker, (void*)(intptr_t)(pool.workers + 1)) != 0) return;
        pthread_detach(thread);
        ++pool.workers;
    }
}

/* Returns 0, or -1 without memory. */
static int64_t run_tasks(Task task, void* job, int64_t count, int64_t scratch_floats, int64_t threads) {
    float* scratch = scratch_of((size_t)scratch_floats);
    if (!scratch) return -1;
    if (threads < 2 || count < 2 || pthread_mutex_trylock(&pool.owner) != 0) {
        for (int64_t index = 0; index < count; ++index) task(job, index, scratch);
        return 0;
    }
    threads = threads < MOST_THREADS ? threads : MOST_THREADS;
    start_workers(threads - 1);
    pool.task = task;
    pool.job = job;
    pool.count = count;
    pool.threads = threads;
    pool.scratch = (size_t)scratch_floats;
    for (int64_t share = 0; share < threads; ++share) atomic_store(&pool.shares[share].next, count * share / threads);
    atomic_fetch_add(&pool.generation, 1);
    if (atomic_load(&pool.sleepers)) {
        pthread_mutex_lock(&pool.sleep);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.sleep);
    }
    work(0, scratch);
    atomic_fetch_add(&pool.generation, 1);
    for (int64_t spin = 0; atomic_load(&pool.helping); ++spin) wait_a_moment(spin);
    pthread_mutex_unlock(&pool.owner);
    return 0;
}

int64_t run_launches(const Launch* launches, int64_t count) {
    for (int64_t done = 0; done < count; ++done) {
        const Launch* launch = &launches[done];
        if (launch->is_void) *launch->is_void = 0;
        if (run_tasks(launch->task, launch->job, launch->count, launch->scratch_floats, launch->threads)) return -1;
        if (launch->is_void && *launch->is_void) return done;
    }
    return count;
}
