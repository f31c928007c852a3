/* The thread pool. A job waits only for the helpers that joined it, so a short one is not held up
 * by threads that are still waking. */
#include "base/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

struct helper {
    struct pgb_pool *pool;
    pthread_t thread;
};

struct pgb_pool {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    pthread_cond_t drained;
    struct helper *helpers; /* indexed by worker; 0 is the caller */
    unsigned size;
    unsigned busy; /* helpers inside the job */
    bool closing;

    pgb_task_fn *run;
    void *context;
    size_t tasks;
    atomic_size_t next_task;
};

static void take_tasks(struct pgb_pool *pool, unsigned worker)
{
    for (size_t task = pool->next_task++; task < pool->tasks; task = pool->next_task++)
        pool->run(pool->context, task, worker);
}

static void *help(void *argument)
{
    const struct helper *helper = argument;
    struct pgb_pool *pool = helper->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (pool->next_task >= pool->tasks) {
            pthread_cond_wait(&pool->posted, &pool->lock);
            continue;
        }
        pool->busy++;
        pthread_mutex_unlock(&pool->lock);
        take_tasks(pool, (unsigned)(helper - pool->helpers));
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
    PGB_TRY(PGB_NEW(made->helpers, threads, error));
    for (made->size = 1; made->size < threads; made->size++) {
        struct helper *helper = &made->helpers[made->size];
        helper->pool = made;
        const int code = pthread_create(&helper->thread, NULL, help, helper);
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
        pthread_join(pool->helpers[worker].thread, NULL);
    pthread_cond_destroy(&pool->drained);
    pthread_cond_destroy(&pool->posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool->helpers);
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
    take_tasks(pool, 0);

    pthread_mutex_lock(&pool->lock);
    while (pool->busy > 0)
        pthread_cond_wait(&pool->drained, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void pgb_pool_run(struct pgb_pool *pool, size_t tasks, pgb_task_fn *run, void *context)
{
    pgb_pool_start(pool, tasks, run, context);
    pgb_pool_finish(pool);
}

enum {
    COPY_BYTES = 1 << 19
};

struct copying {
    uint8_t *to;
    const uint8_t *from;
    size_t bytes;
};

static void copy_piece(void *context, size_t piece, unsigned worker)
{
    const struct copying *job = context;
    const size_t first = piece * COPY_BYTES;
    memcpy(job->to + first, job->from + first, pgb_min(COPY_BYTES, job->bytes - first));
}

void pgb_pool_copy(struct pgb_pool *pool, void *to, const void *from, size_t bytes)
{
    struct copying job = {.to = to, .from = from, .bytes = bytes};
    pgb_pool_run(pool, pgb_divide_up(bytes, COPY_BYTES), copy_piece, &job);
}
