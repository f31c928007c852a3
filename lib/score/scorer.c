/* Validation metrics. Their sums are exact, so they are the same on any device and budget. */
#include "score/scorer.h"

#include "train/reduce.h"

enum {
    COUNTERS = PGB_MAX_METRICS * PGB_EXPONENTS
};

pgb_status pgb_scorer_prepare(struct pgb_scorer *scorer, const struct pgb_metric_list *metrics,
                              const struct pgb_model *model, const struct pgb_params *params,
                              pgb_error *error)
{
    scorer->metrics = metrics;
    return PGB_OK;
}

void pgb_scorer_list(struct pgb_scorer *scorer, struct pgb_plan *plan)
{
    plan->subject = scorer->name;
    pgb_stream_list(&scorer->stream, plan);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "metrics", scorer->counters, COUNTERS);
    plan->subject = NULL;
}

pgb_status pgb_score(struct pgb_scorer *scorer, const struct pgb_update *update, double *values,
                     pgb_error *error)
{
    const struct pgb_metric_list *metrics = scorer->metrics;
    struct pgb_stream *stream = &scorer->stream;
    struct pgb_backend *backend = stream->backend;
    uint64_t totals[COUNTERS];
    backend->ops.zero(backend, scorer->counters, sizeof totals);

    struct pgb_rows page;
    pgb_begin_updating(stream, update, 0, error);
    while (pgb_acquire_updated(stream, update, &page)) {
        for (size_t i = 0; i < metrics->count; i++)
            backend->ops.score(backend, &page,
                               &(struct pgb_scoring){update->task, metrics->items[i].metric},
                               scorer->counters + i * PGB_EXPONENTS);
        pgb_stream_release(stream, &page);
    }
    PGB_TRY(pgb_stream_end(stream));

    PGB_TRY(pgb_reduce_counts(backend, totals, scorer->counters, COUNTERS, error));
    for (size_t i = 0; i < metrics->count; i++) {
        const double mean =
            pgb_exact_sum(totals + i * PGB_EXPONENTS) / scorer->file->labels.weight_sum;
        values[i] = pgb_metrics[metrics->items[i].metric].takes_root ? sqrt(mean) : mean;
    }
    return PGB_OK;
}
