/* See tallies.h. */
#include "goal/tallies.h"

#include "team/reduce.h"

/* One a quantile, or one for each block of classes. */
static uint32_t tallies_for(const struct pgb_task *task)
{
    if (task->objective == PGB_QUANTILE_ERROR)
        return task->outputs;
    return (uint32_t)pgb_divide_up(task->outputs, PGB_TALLY_COUNTERS);
}

static uint64_t *counters_of(const struct pgb_tallies *tallies, uint32_t index)
{
    return tallies->counters + (size_t)index * PGB_TALLY_COUNTERS;
}

void pgb_tallies_set(struct pgb_tallies *tallies, const struct pgb_task *task,
                     enum pgb_tally_kind kind)
{
    tallies->count = tallies_for(task);
    for (uint32_t i = 0; i < tallies->count; i++)
        tallies->items[i] = (struct pgb_tally){
            .task = *task,
            .kind = kind,
            .output = i,
            .quantile = task->objective == PGB_QUANTILE_ERROR ? task->quantiles[i] : 0.5F,
            .spread = 1,
        };
}

void pgb_tallies_append_weights(struct pgb_tallies *tallies)
{
    tallies->items[tallies->count++] = (struct pgb_tally){.kind = PGB_TALLY_WEIGHTS};
}

void pgb_tallies_list(struct pgb_tallies *tallies, const struct pgb_task *task,
                      struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "objective", tallies->counters,
                   (tallies_for(task) + 1) * PGB_TALLY_COUNTERS);
}

void pgb_tallies_clear(const struct pgb_tallies *tallies, struct pgb_backend *backend)
{
    backend->ops.zero(backend, tallies->counters,
                      sizeof(uint64_t) * tallies->count * PGB_TALLY_COUNTERS);
}

void pgb_tallies_add(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                     const struct pgb_rows *run)
{
    for (uint32_t i = 0; i < tallies->count; i++)
        backend->ops.tally(backend, run, &tallies->items[i], counters_of(tallies, i));
}

pgb_status pgb_tally_labels(const struct pgb_tallies *tallies, struct pgb_stream *data,
                            pgb_error *error)
{
    struct pgb_rows page;
    pgb_tallies_clear(tallies, data->backend);
    pgb_stream_begin(data, PGB_PLANE(LABELS) | PGB_PLANE(WEIGHTS), 0, error);
    while (pgb_stream_acquire(data, &page)) {
        pgb_tallies_add(tallies, data->backend, &page);
        pgb_stream_release(data, &page);
    }
    return pgb_stream_end(data);
}

pgb_status pgb_tally_counts(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                            uint32_t index, uint64_t counts[PGB_TALLY_COUNTERS], pgb_error *error)
{
    return pgb_reduce_counts(backend, counts, counters_of(tallies, index), PGB_TALLY_COUNTERS,
                             error);
}

pgb_status pgb_tally_sum(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                         uint32_t index, double *sum, pgb_error *error)
{
    uint64_t counts[2 * PGB_EXPONENTS];
    PGB_TRY(pgb_reduce_counts(backend, counts, counters_of(tallies, index), PGB_COUNT_OF(counts),
                              error));
    *sum = pgb_exact_sum(counts) - pgb_exact_sum(counts + PGB_EXPONENTS);
    return PGB_OK;
}

/* A counter holds the significands of one exponent's terms, so within a factor of 2 it counts them.
 */
pgb_status pgb_tally_trimmed_sum(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                                 uint32_t index, double *sum, pgb_error *error)
{
    enum {
        TAIL_PARTS = 32,      /* at most one term in so many is dropped */
        OUTLIER_DOUBLINGS = 7 /* and only if it is so far above all the others */
    };
    uint64_t counts[PGB_EXPONENTS];
    PGB_TRY(pgb_reduce_counts(backend, counts, counters_of(tallies, index), PGB_EXPONENTS, error));
    uint64_t total = 0;
    for (int exponent = 0; exponent < PGB_EXPONENTS; exponent++)
        total += counts[exponent];
    int bulk = PGB_EXPONENTS - 1;
    for (uint64_t tail = counts[bulk]; bulk > 0 && tail <= total / TAIL_PARTS;)
        tail += counts[--bulk];
    for (int exponent = bulk + OUTLIER_DOUBLINGS; exponent < PGB_EXPONENTS; exponent++)
        counts[exponent] = 0;
    *sum = pgb_exact_sum(counts);
    return PGB_OK;
}
