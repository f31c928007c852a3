/* The CPU back end's operations for objectives and metrics: label statistics, ranking gradients
 * and metric sums. */
#include "cpu/cpu.h"

enum {
    /* Rows in one parallel task that processes whole query groups, each from its first row. */
    GROUP_TASK_ROWS = 512
};

/* The arguments of an operation, for its parallel tasks. */
struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_statistic *statistic;
    const struct pgb_ranking *ranking;
    const struct pgb_scoring *scoring;
    uint64_t *counters;
};

static void sum_statistic_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const struct pgb_statistic how = *job->statistic;
    uint64_t counters[PGB_STATISTIC_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_count count = pgb_row_statistic(&rows, row, &how);
        if (count.counter < PGB_STATISTIC_COUNTERS)
            counters[count.counter] += count.amount;
    }
    pgb_cpu_merge_counts(job->backend, job->counters, counters, PGB_STATISTIC_COUNTERS);
}

static void sum_risks_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        pgb_row_risk_step(job->rows, row, &job->statistic->risks, job->counters);
}

static void store_targets_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const struct pgb_objective objective = job->statistic->objective;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        for (uint32_t target = 0; target < objective.outputs; target++)
            pgb_store_target_derivatives(&rows, row, &objective, target);
}

static void sum_statistic(struct pgb_backend *self, const struct pgb_rows *rows,
                          const struct pgb_statistic *how, uint64_t *counters)
{
    struct job job = {.backend = self, .rows = rows, .statistic = how, .counters = counters};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS,
                       how->kind == PGB_RISK_SETS            ? sum_risks_range
                       : how->kind == PGB_TARGET_DERIVATIVES ? store_targets_range
                                                             : sum_statistic_range,
                       &job);
}

/* Moves `place` down from position `hole` to where it belongs in a max-heap of `count` entries. */
static void sift_down(const struct pgb_group *group, enum pgb_order order, uint32_t count,
                      uint32_t hole, uint16_t place)
{
    const uint64_t key = pgb_order_key(group, order, place);
    for (uint32_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        const uint64_t left = pgb_order_key(group, order, *pgb_place_at(group, order, child));
        const uint64_t right =
            child + 1 < count ? pgb_order_key(group, order, *pgb_place_at(group, order, child + 1))
                              : 0;
        if (pgb_max(left, right) < key)
            break;
        child += right > left;
        *pgb_place_at(group, order, hole) = *pgb_place_at(group, order, child);
    }
    *pgb_place_at(group, order, hole) = place;
}

/* Heapsorts a group's first `orders` orders in place. The result equals that of pgb_sort_row. */
static void sort_group(const struct pgb_group *group, uint32_t orders)
{
    for (enum pgb_order order = 0; order < orders; order++) {
        for (uint32_t place = group->count; place-- > 0;)
            sift_down(group, order, group->count, place, (uint16_t)place);
        for (uint32_t rank = group->count - 1; rank > 0; rank--) {
            const uint16_t displaced = *pgb_place_at(group, order, rank);
            *pgb_place_at(group, order, rank) = *pgb_place_at(group, order, 0);
            sift_down(group, order, rank, 0, displaced);
        }
    }
}

static void rank_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    /* Local copies tell the compiler that writes to the rows cannot change these structs. */
    const struct pgb_rows rows = *job->rows;
    const struct pgb_ranking how = *job->ranking;
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_group group = pgb_ranked_group(&rows, row, &how);
        if (group.first != row)
            continue;
        sort_group(&group, pgb_ranking_orders(&how));
        pgb_init_ranked_rows(&group, &how);
        pgb_pair_group(&group, &how);
        pgb_scale_group(&group, &how);
        const float ideal_score = how.positions ? pgb_ideal_score(&group, &how) : 0;
        for (uint32_t place = 0; place < how.positions && place < group.count; place++)
            pgb_add_position_losses(&group, &how, ideal_score, place);
    }
}

static void rank(struct pgb_backend *self, const struct pgb_rows *rows,
                 const struct pgb_ranking *how)
{
    struct job job = {.rows = rows, .ranking = how};
    pgb_cpu_each_range(self, rows->count, GROUP_TASK_ROWS, rank_range, &job);
}

static void sum_terms(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint64_t counters[PGB_MEAN_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_mean_term term = pgb_row_term(job->rows, row, job->scoring);
        const struct pgb_addend addend = pgb_addend_of(term.value);
        counters[addend.counter] += addend.significand;
        counters[PGB_WEIGHT_COUNTERS + pgb_exponent_of(term.weight)] +=
            pgb_significand_of(term.weight);
    }
    pgb_cpu_merge_counts(job->backend, job->counters, counters, PGB_MEAN_COUNTERS);
}

static void sort_queries(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        if (pgb_row_member(job->rows, row).place == 0 && pgb_window_has(job->rows, row)) {
            const struct pgb_group group = pgb_window_group(&job->scoring->window, job->rows, row);
            sort_group(&group, job->scoring->window.orders);
        }
}

static void find_extent(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint32_t extent[PGB_EXTENT_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++)
        pgb_widen_extent(job->rows, row, &job->scoring->objective, extent);
    pthread_mutex_lock(&pgb_cpu_of(job->backend)->lock);
    for (size_t i = 0; i < PGB_EXTENT_COUNTERS; i++)
        job->counters[i] = pgb_max(job->counters[i], extent[i]);
    pthread_mutex_unlock(&pgb_cpu_of(job->backend)->lock);
}

/* Adds rows to the score histograms. The adds are atomic, because the histograms are too large for
 * each task to keep a private copy. */
static void fill_curves(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_scoring *how = job->scoring;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        for (uint32_t output = 0; output < how->objective.outputs; output++) {
            const struct pgb_curve_entry entry =
                pgb_row_curve_entry(job->rows, row, &how->objective, &how->grid, output);
            uint64_t *bin = job->counters + entry.counter;
            if (entry.positive)
                __atomic_fetch_add(&bin[0], entry.positive, __ATOMIC_RELAXED);
            if (entry.negative)
                __atomic_fetch_add(&bin[1], entry.negative, __ATOMIC_RELAXED);
        }
}

static void score(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_scoring *how, uint64_t *counters)
{
    static const struct {
        pgb_range_fn *run;
        size_t grain;
    } steps[] = {
        [PGB_SUM_ROWS] = {sum_terms, PGB_CPU_GRAIN_ROWS},
        [PGB_SORT_QUERIES] = {sort_queries, GROUP_TASK_ROWS},
        [PGB_SUM_QUERIES] = {sum_terms, PGB_CPU_GRAIN_ROWS},
        [PGB_FIND_EXTENT] = {find_extent, PGB_CPU_GRAIN_ROWS},
        [PGB_FILL_CURVES] = {fill_curves, PGB_CPU_GRAIN_ROWS},
    };
    struct job job = {.backend = self, .rows = rows, .scoring = how, .counters = counters};
    pgb_cpu_each_range(self, rows->count, steps[how->step].grain, steps[how->step].run, &job);
}

void pgb_cpu_objective_ops(struct pgb_backend_ops *ops)
{
    ops->sum_statistic = sum_statistic;
    ops->rank = rank;
    ops->score = score;
}
