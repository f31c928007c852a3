/* The thread pool. A job waits only for the workers that took part in it, so a short job is not
 * delayed by threads that are still waking up. */
#include "base/pool.h"

#include <pthread.h>
#include <stdatomic.h>

struct pgb_pool {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    pthread_cond_t drained;
    pthread_t *threads; /* entry 0 is unused, because worker 0 is the calling thread */
    unsigned size;
    unsigned started; /* background threads that have taken a worker number */
    unsigned busy;    /* background threads that are running tasks of the current job */
    bool closing;

    pgb_task_fn *run;
    void *context;
    size_t tasks;
    atomic_size_t next_task;
};

static void run_tasks(struct pgb_pool *pool, unsigned worker)
{
    for (size_t task = pool->next_task++; task < pool->tasks; task = pool->next_task++)
        pool->run(pool->context, task, worker);
}

static void *run_worker(void *argument)
{
    struct pgb_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    const unsigned worker = ++pool->started;
    while (!pool->closing) {
        if (pool->next_task >= pool->tasks) {
            pthread_cond_wait(&pool->posted, &pool->lock);
            continue;
        }
        pool->busy++;
        pthread_mutex_unlock(&pool->lock);
        run_tasks(pool, worker);
        pthread_mutex_lock(&pool->lock);
        if (--pool->busy == 0)
            pthread_cond_signal(&pool->drained);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

pgb_status pgb_pool_create(unsigned threads, struct pgb_pool **pool, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*pool, 1, error));
    struct pgb_pool *made = *pool;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->posted, NULL);
    pthread_cond_init(&made->drained, NULL);
    PGB_TRY(PGB_NEW(made->threads, threads, error));
    for (made->size = 1; made->size < threads; made->size++) {
        const int code = pthread_create(&made->threads[made->size], NULL, run_worker, made);
        if (code)
            return PGB_FAIL_THREAD(error, code);
    }
    return PGB_OK;
}

void pgb_pool_free(struct pgb_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned worker = 1; worker < pool->size; worker++)
        pthread_join(pool->threads[worker], NULL);
    pthread_cond_destroy(&pool->drained);
    pthread_cond_destroy(&pool->posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool->threads);
    free(pool);
}

unsigned pgb_pool_size(const struct pgb_pool *pool)
{
    return pool->size;
}

void pgb_pool_start(struct pgb_pool *pool, size_t tasks, pgb_task_fn *run, void *context)
{
    pthread_mutex_lock(&pool->lock);
    pool->run = run;
    pool->context = context;
    pool->tasks = tasks;
    pool->next_task = 0;
    if (tasks > 1)
        pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
}

void pgb_pool_finish(struct pgb_pool *pool)
{
    run_tasks(pool, 0);

    pthread_mutex_lock(&pool->lock);
    while (pool->busy > 0)
        pthread_cond_wait(&pool->drained, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void pgb_pool_run(struct pgb_pool *pool, size_t tasks, pgb_task_fn *run, void *context)
{
    for (size_t task = 0; !pool && task < tasks; task++)
        run(context, task, 0);
    if (!pool)
        return;
    pgb_pool_start(pool, tasks, run, context);
    pgb_pool_finish(pool);
}

enum {
    COPY_BYTES = 1 << 19
};

struct copy_job {
    uint8_t *to;
    const uint8_t *from;
    size_t bytes;
};

static void copy_chunk(void *context, size_t chunk, unsigned worker)
{
    const struct copy_job *job = context;
    const size_t first = chunk * COPY_BYTES;
    memcpy(job->to + first, job->from + first, pgb_min(COPY_BYTES, job->bytes - first));
}

void pgb_pool_copy(struct pgb_pool *pool, void *to, const void *from, size_t bytes)
{
    struct copy_job job = {.to = to, .from = from, .bytes = bytes};
    pgb_pool_run(pool, pgb_divide_up(bytes, COPY_BYTES), copy_chunk, &job);
}
