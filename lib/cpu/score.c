/* Summing metrics. */
#include "cpu/cpu.h"
#include "cpu/groups.h"

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_scoring *how;
    uint64_t *counters;
};

static void sum_shares(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint64_t counters[PGB_MEAN_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_share share = pgb_row_share(job->rows, row, job->how);
        const struct pgb_addend addend = pgb_addend_of(share.value);
        counters[addend.counter] += addend.significand;
        counters[PGB_WEIGHT_COUNTERS + pgb_exponent_of(share.weight)] +=
            pgb_significand_of(share.weight);
    }
    pgb_cpu_merge_counts(job->backend, job->counters, counters, PGB_MEAN_COUNTERS);
}

static void sort_queries(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        if (pgb_row_member(job->rows, row).place == 0 && pgb_window_has(job->rows, row)) {
            const struct pgb_group group = pgb_window_group(&job->how->window, job->rows, row);
            pgb_cpu_sort_group(&group, job->how->window.orders);
        }
}

static void find_extent(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint32_t extent[PGB_EXTENT_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++)
        pgb_widen_extent(job->rows, row, &job->how->task, extent);
    pthread_mutex_lock(&pgb_cpu_of(job->backend)->lock);
    for (size_t i = 0; i < PGB_EXTENT_COUNTERS; i++)
        job->counters[i] = pgb_max(job->counters[i], extent[i]);
    pthread_mutex_unlock(&pgb_cpu_of(job->backend)->lock);
}

/* The bins are too many for each task to have its own. */
static void fill_curves(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_scoring *how = job->how;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        for (uint32_t output = 0; output < how->task.outputs; output++) {
            const struct pgb_mark mark =
                pgb_row_mark(job->rows, row, &how->task, &how->grid, output);
            uint64_t *bin = job->counters + mark.counter;
            if (mark.positive)
                __atomic_fetch_add(&bin[0], mark.positive, __ATOMIC_RELAXED);
            if (mark.negative)
                __atomic_fetch_add(&bin[1], mark.negative, __ATOMIC_RELAXED);
        }
}

static void score(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_scoring *how, uint64_t *counters)
{
    static const struct {
        pgb_range_fn *run;
        size_t grain;
    } steps[] = {
        [PGB_SUM_ROWS] = {sum_shares, PGB_CPU_GRAIN_ROWS},
        [PGB_SORT_QUERIES] = {sort_queries, PGB_CPU_GRAIN_GROUP_ROWS},
        [PGB_SUM_QUERIES] = {sum_shares, PGB_CPU_GRAIN_ROWS},
        [PGB_FIND_EXTENT] = {find_extent, PGB_CPU_GRAIN_ROWS},
        [PGB_FILL_CURVES] = {fill_curves, PGB_CPU_GRAIN_ROWS},
    };
    struct job job = {.backend = self, .rows = rows, .how = how, .counters = counters};
    pgb_cpu_each_range(self, rows->count, steps[how->step].grain, steps[how->step].run, &job);
}

void pgb_cpu_score_ops(struct pgb_backend_ops *ops)
{
    ops->score = score;
}
