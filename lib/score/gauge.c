/* See gauge.h. */
#include "score/gauge.h"

#include "team/reduce.h"

void pgb_gauge_init(struct pgb_gauge *gauge, struct pgb_backend *backend,
                    const struct pgb_params *params, struct pgb_task task, double weight_sum)
{
    const struct pgb_metric_choice choice = pgb_own_metric(params);
    *gauge = (struct pgb_gauge){
        .backend = backend,
        .how = {.task = task,
                .step = PGB_SUM_ROWS,
                .metric = choice.metric,
                .parameter = pgb_metric_parameter(&choice, params)},
        .weight_sum = weight_sum,
    };
}

void pgb_gauge_list(struct pgb_gauge *gauge, struct pgb_plan *plan)
{
    if (pgb_gauge_is_on(gauge))
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", gauge->counters, PGB_MEAN_COUNTERS);
}

void pgb_gauge_begin(const struct pgb_gauge *gauge)
{
    if (pgb_gauge_is_on(gauge))
        gauge->backend->ops.zero(gauge->backend, gauge->counters,
                                 PGB_MEAN_COUNTERS * sizeof *gauge->counters);
}

void pgb_gauge_add(const struct pgb_gauge *gauge, const struct pgb_rows *rows)
{
    if (pgb_gauge_is_on(gauge))
        gauge->backend->ops.score(gauge->backend, rows, &gauge->how, gauge->counters);
}

pgb_status pgb_gauge_read(const struct pgb_gauge *gauge, double *loss, pgb_error *error)
{
    *loss = NAN;
    if (!pgb_gauge_is_on(gauge))
        return PGB_OK;
    uint64_t totals[PGB_WEIGHT_COUNTERS];
    PGB_TRY(
        pgb_reduce_counts(gauge->backend, totals, gauge->counters, PGB_COUNT_OF(totals), error));
    *loss = pgb_metric_mean(gauge->how.metric, totals, gauge->weight_sum);
    return PGB_OK;
}
