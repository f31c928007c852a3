/* The global reductions. Pages add into buffers on the device, and these calls are the only places
 * where such a total is read. All are exact and order-free, so other processes' shares can be
 * merged here without any change to the model or to the trainer. */
#ifndef PGB_TRAIN_REDUCE_H
#define PGB_TRAIN_REDUCE_H

#include "backend/device.h"

static inline pgb_status pgb_reduce_counts(struct pgb_backend *backend, uint64_t *totals,
                                           const uint64_t *counters, size_t count, pgb_error *error)
{
    return pgb_device_fetch(backend, totals, counters, count * sizeof *totals, error);
}

static inline pgb_status pgb_reduce_bounds(struct pgb_backend *backend, struct pgb_bounds *largest,
                                           const struct pgb_bounds *bounds, pgb_error *error)
{
    return pgb_device_fetch(backend, largest, bounds, sizeof *largest, error);
}

/* Completes the histograms that were built and those of their siblings, and searches them. */
static inline pgb_status pgb_reduce_splits(struct pgb_backend *backend,
                                           struct pgb_verdict *verdicts,
                                           const struct pgb_histograms *histograms,
                                           const struct pgb_split_job *job, pgb_error *error)
{
    backend->ops.derive_siblings(backend, histograms);
    backend->ops.find_splits(backend, histograms, job);
    return pgb_device_fetch(backend, verdicts, job->verdicts, job->node_count * sizeof *verdicts,
                            error);
}

#endif
