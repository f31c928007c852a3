/* A thread pool that runs numbered tasks in parallel. The calling thread is one of the workers. */
#ifndef PGB_BASE_POOL_H
#define PGB_BASE_POOL_H

#include "base/error.h"

struct pgb_pool;

/* Runs one task. `worker` is the thread's number in the pool, for indexing per-thread scratch. */
typedef void pgb_task_fn(void *context, size_t task, unsigned worker);

pgb_status pgb_pool_create(unsigned threads, struct pgb_pool **pool, pgb_error *error);
void pgb_pool_free(struct pgb_pool *pool);
unsigned pgb_pool_size(const struct pgb_pool *pool);

/* Runs tasks 0 to `tasks` - 1, in any order, and returns when all have ended. If `pool` is NULL,
 * the calling thread runs them all. */
void pgb_pool_run(struct pgb_pool *pool, size_t tasks, pgb_task_fn *run, void *context);

/* pgb_pool_run in two steps, so that the caller can do other work while the tasks run. If the pool
 * is freed without pgb_pool_finish, some tasks may never run. */
void pgb_pool_start(struct pgb_pool *pool, size_t tasks, pgb_task_fn *run, void *context);
void pgb_pool_finish(struct pgb_pool *pool);

/* A parallel memcpy. One thread alone cannot saturate the memory bus. */
void pgb_pool_copy(struct pgb_pool *pool, void *to, const void *from, size_t bytes);

#endif
