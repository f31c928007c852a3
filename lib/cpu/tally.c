/* The objective's counts. */
#include "cpu/cpu.h"

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_tally *how;
    uint64_t *counters;
};

static void tally_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const struct pgb_tally how = *job->how;
    uint64_t counters[PGB_TALLY_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_count count = pgb_row_tally(&rows, row, &how);
        if (count.counter < PGB_TALLY_COUNTERS)
            counters[count.counter] += count.amount;
    }
    pgb_cpu_merge_counts(job->backend, job->counters, counters, PGB_TALLY_COUNTERS);
}

static void tally(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_tally *how, uint64_t *counters)
{
    struct job job = {.backend = self, .rows = rows, .how = how, .counters = counters};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, tally_range, &job);
}

void pgb_cpu_tally_ops(struct pgb_backend_ops *ops)
{
    ops->tally = tally;
}
