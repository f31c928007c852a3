/* See reduce.h. */
#include "team/reduce.h"

pgb_status pgb_reduce_counts(struct pgb_backend *backend, uint64_t *totals,
                             const uint64_t *counters, size_t count, pgb_error *error)
{
    PGB_TRY(pgb_device_fetch(backend, totals, counters, count * sizeof *totals, error));
    return pgb_team_sum(backend->team, totals, count, error);
}

/* Copies, one way or the other, the sums from `first` to `end` of the builds laid end to end. */
static void carry(struct pgb_backend *backend, const struct pgb_histograms *histograms,
                  const struct pgb_build *builds, uint64_t first, uint64_t end,
                  struct pgb_sum *host, bool to_host)
{
    const uint64_t each = pgb_histogram_sums(histograms);
    for (uint64_t count = 0; first < end; first += count, host += count) {
        struct pgb_sum *device =
            pgb_histogram(histograms, builds[first / each].slot) + first % each;
        count = pgb_min(each - first % each, end - first);
        backend->ops.copy(backend, PGB_COMPUTE, to_host ? host : device, to_host ? device : host,
                          count * sizeof *host);
    }
}

/* Signed sums add as unsigned ones do, modulo 2^64. */
pgb_status pgb_reduce_histograms(struct pgb_backend *backend,
                                 const struct pgb_histograms *histograms,
                                 const struct pgb_build *builds, struct pgb_ferry ferry,
                                 pgb_error *error)
{
    if (pgb_is_alone(backend->team))
        return PGB_OK;
    const uint64_t total = histograms->build_count * pgb_histogram_sums(histograms);
    for (uint64_t first = 0; first < total; first += ferry.count) {
        const uint64_t end = pgb_min(first + ferry.count, total);
        carry(backend, histograms, builds, first, end, ferry.sums, true);
        PGB_TRY(backend->ops.finish(backend, PGB_COMPUTE, error));
        PGB_TRY(pgb_team_sum(backend->team, (uint64_t *)ferry.sums, 2 * (end - first), error));
        carry(backend, histograms, builds, first, end, ferry.sums, false);
    }
    return PGB_OK;
}
