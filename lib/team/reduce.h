/* The global reductions. Pages add into buffers on the device, and these calls are the only places
 * where such a total is read, with the other processes' shares in it. All are exact and order-free,
 * so the number of processes cannot change a model. */
#ifndef PGB_TEAM_REDUCE_H
#define PGB_TEAM_REDUCE_H

#include "backend/device.h"
#include "team/team.h"

pgb_status pgb_reduce_counts(struct pgb_backend *backend, uint64_t *totals,
                             const uint64_t *counters, size_t count, pgb_error *error);

/* Pinned memory that histograms cross between processes in. All have the same count. */
struct pgb_ferry {
    struct pgb_sum *sums;
    uint64_t count;
};

/* Adds the other processes' sums to the histograms that were built, which `builds` lists on the
 * host. */
pgb_status pgb_reduce_histograms(struct pgb_backend *backend,
                                 const struct pgb_histograms *histograms,
                                 const struct pgb_build *builds, struct pgb_ferry ferry,
                                 pgb_error *error);

#endif
