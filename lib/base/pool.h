/* A fixed set of threads that share out numbered tasks. The caller's thread is one of them. */
#ifndef PGB_BASE_POOL_H
#define PGB_BASE_POOL_H

#include "base/error.h"

struct pgb_pool;

/* `worker` is below the pool's size and belongs to one thread, so it can index scratch. */
typedef void pgb_task_fn(void *context, size_t task, unsigned worker);

pgb_status pgb_pool_create(unsigned threads, struct pgb_pool **pool, pgb_error *error);
void pgb_pool_free(struct pgb_pool *pool);
unsigned pgb_pool_size(const struct pgb_pool *pool);

/* Runs tasks 0 to `tasks` - 1, in any order, and returns when all have ended. */
void pgb_pool_run(struct pgb_pool *pool, size_t tasks, pgb_task_fn *run, void *context);

/* The same in two halves. Between them the helpers work, and the caller may do something else. The
 * pool may be freed in place of the second, and some tasks may then never run. */
void pgb_pool_start(struct pgb_pool *pool, size_t tasks, pgb_task_fn *run, void *context);
void pgb_pool_finish(struct pgb_pool *pool);

/* memcpy by all threads: one alone cannot fill the memory bus. */
void pgb_pool_copy(struct pgb_pool *pool, void *to, const void *from, size_t bytes);

#endif
