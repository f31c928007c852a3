/* Summing metrics. */
#include "cpu/cpu.h"

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_scoring *how;
    uint64_t *counters;
};

static void loss_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint64_t counters[PGB_EXPONENTS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const float loss = pgb_row_loss(job->rows, row, job->how->task, job->how->metric);
        counters[pgb_exponent_of(loss)] += pgb_significand_of(loss);
    }
    pgb_cpu_merge_counts(job->backend, job->counters, counters, PGB_EXPONENTS);
}

static void score(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_scoring *how, uint64_t *counters)
{
    struct job job = {.backend = self, .rows = rows, .how = how, .counters = counters};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, loss_range, &job);
}

void pgb_cpu_score_ops(struct pgb_backend_ops *ops)
{
    ops->score = score;
}
