/* The CPU back end: the plain twin of cuda/, with the same files. Its work is done when a call
 * returns, so its queues and fences have nothing to do. */
#ifndef PGB_CPU_CPU_H
#define PGB_CPU_CPU_H

#include <pthread.h>

#include "backend/backend.h"
#include "base/pool.h"

struct pgb_cpu {
    struct pgb_backend backend;
    struct pgb_pool *pool;
    pthread_mutex_t lock; /* held while a task merges its result */
};

static inline struct pgb_cpu *pgb_cpu_of(struct pgb_backend *backend)
{
    return (struct pgb_cpu *)backend;
}

/* The threads that pgb_cpu_each_range shares work among. */
unsigned pgb_cpu_threads(const struct pgb_backend *backend);

/* Covers 0 to `count` with ranges of `grain`, in parallel. */
typedef void pgb_range_fn(void *context, size_t first, size_t end, unsigned worker);
void pgb_cpu_each_range(struct pgb_backend *backend, size_t count, size_t grain, pgb_range_fn *run,
                        void *context);

/* Adds a task's counters to the shared ones. */
void pgb_cpu_merge_counts(struct pgb_backend *backend, uint64_t *totals, const uint64_t *counts,
                          size_t count);

enum {
    PGB_CPU_GRAIN_ROWS = 4096
};

/* Each file fills its part of the table. */
void pgb_cpu_row_ops(struct pgb_backend_ops *ops);
void pgb_cpu_sample_ops(struct pgb_backend_ops *ops);
void pgb_cpu_histogram_ops(struct pgb_backend_ops *ops);
void pgb_cpu_split_ops(struct pgb_backend_ops *ops);
void pgb_cpu_score_ops(struct pgb_backend_ops *ops);
void pgb_cpu_tally_ops(struct pgb_backend_ops *ops);
void pgb_cpu_rank_ops(struct pgb_backend_ops *ops);
void pgb_cpu_predict_ops(struct pgb_backend_ops *ops);
void pgb_cpu_explain_ops(struct pgb_backend_ops *ops);

#endif
