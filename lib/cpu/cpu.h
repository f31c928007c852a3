/* The CPU back end, which is the readable reference for the files of the same names in cuda/. Every
 * operation has finished when it returns, so queues and fences do nothing. */
#ifndef PGB_CPU_CPU_H
#define PGB_CPU_CPU_H

#include <pthread.h>

#include "backend/backend.h"
#include "base/pool.h"

struct pgb_cpu {
    struct pgb_backend backend;
    struct pgb_pool *pool;
    pthread_mutex_t lock; /* held while a thread adds to a shared result */
};

static inline struct pgb_cpu *pgb_cpu_of(struct pgb_backend *backend)
{
    return (struct pgb_cpu *)backend;
}

/* Returns the number of threads in the back end's pool. */
unsigned pgb_cpu_threads(const struct pgb_backend *backend);

/* Calls `run` in parallel on ranges of at most `grain` items, which together cover 0 to `count`. */
typedef void pgb_range_fn(void *context, size_t first, size_t end, unsigned worker);
void pgb_cpu_each_range(struct pgb_backend *backend, size_t count, size_t grain, pgb_range_fn *run,
                        void *context);

/* Adds one thread's `counts` to the shared `totals`, under the lock. */
void pgb_cpu_merge_counts(struct pgb_backend *backend, uint64_t *totals, const uint64_t *counts,
                          size_t count);

enum {
    PGB_CPU_GRAIN_ROWS = 4096,
    PGB_CPU_WALK_ROWS = 32, /* rows that walk a tree in lockstep */
};

/* A gradient sum and a hessian sum, laid out as struct pgb_sum, that one SIMD instruction adds. */
typedef uint64_t pgb_sum_vector __attribute__((vector_size(16), may_alias));

/* Moves each row from its entry in `nodes` down to a leaf of `tree`. */
void pgb_cpu_walk(struct pgb_rows rows, struct pgb_device_tree tree, uint32_t *nodes);

/* Each function fills in one source file's operations. */
void pgb_cpu_convert_ops(struct pgb_backend_ops *ops);
void pgb_cpu_sketch_ops(struct pgb_backend_ops *ops);
void pgb_cpu_binning_ops(struct pgb_backend_ops *ops);
void pgb_cpu_unpack_ops(struct pgb_backend_ops *ops);
void pgb_cpu_compact_ops(struct pgb_backend_ops *ops);
void pgb_cpu_row_ops(struct pgb_backend_ops *ops);
void pgb_cpu_sample_ops(struct pgb_backend_ops *ops);
void pgb_cpu_histogram_ops(struct pgb_backend_ops *ops);
void pgb_cpu_slice_ops(struct pgb_backend_ops *ops);
void pgb_cpu_split_ops(struct pgb_backend_ops *ops);
void pgb_cpu_vector_split_ops(struct pgb_backend_ops *ops);
void pgb_cpu_refit_ops(struct pgb_backend_ops *ops);
void pgb_cpu_objective_ops(struct pgb_backend_ops *ops);
void pgb_cpu_predict_ops(struct pgb_backend_ops *ops);

#endif
