/* Computes the metrics of a validation set. All sums are exact, so the results are the same on any
 * device and with any memory budget. */
#include "backend/device.h"
#include "metric/metrics.h"

static enum pgb_scoring_step step_for(const struct pgb_scorer *scorer, enum pgb_metric metric,
                                      struct pgb_objective objective)
{
    const enum pgb_metric_kind kind = pgb_metrics[metric].kind;
    if (kind == PGB_AREA)
        return scorer->file->groups > 0 && objective.outputs == 1 ? PGB_SUM_QUERIES
                                                                  : PGB_FILL_CURVES;
    return kind == PGB_RETRIEVAL ? PGB_SUM_QUERIES : PGB_SUM_ROWS;
}

/* Fails with the reason that auc or aucpr is undefined for this validation set. */
static pgb_status refuse_area(const struct pgb_scorer *scorer, size_t index, pgb_error *error)
{
    const struct pgb_scoring *how = &scorer->scorings[index];
    const char *reason = "all of its weight is in one class";
    if (how->step == PGB_SUM_QUERIES)
        reason = pgb_metrics[how->metric].compares_pairs
                     ? "none of its queries has two different labels"
                     : "none of its queries has both classes";
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s cannot score the set '%s', since %s; validate on other rows, or choose "
                    "another @{eval_metric}",
                    scorer->metrics->items[index].name, scorer->name, reason);
}

static pgb_status check_set(const struct pgb_scorer *scorer, size_t index,
                            const struct pgb_columns *columns, pgb_error *error)
{
    const struct pgb_scoring *how = &scorer->scorings[index];
    const struct pgb_label_summary *labels = &scorer->file->labels;
    const char *name = scorer->metrics->items[index].name;
    const bool has_targets = pgb_target_count(&how->objective) > 1;
    if (how->step == PGB_SUM_QUERIES && has_targets)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s ranks rows by one label, and the model has several; choose another "
                        "@{eval_metric}",
                        name);
    if (how->step == PGB_SUM_QUERIES && scorer->file->groups == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s scores queries, and the set '%s' has none; name the column of their "
                        "ids with @{group}",
                        name, scorer->name);
    if (how->step == PGB_FILL_CURVES && labels->least.label == labels->greatest.label)
        return refuse_area(scorer, index, error);
    /* Class labels are converted to class numbers before scoring, so they need no range check. */
    if (pgb_objectives[how->objective.id].classifies && !has_targets &&
        (how->objective.outputs > 1 || columns->label.levels.count > 0))
        return PGB_OK;
    const struct pgb_metric_descriptor *metric = &pgb_metrics[how->metric];
    if (how->step == PGB_SUM_QUERIES && metric->compares_pairs)
        return PGB_OK;
    return pgb_check_label_range(labels, metric->labels, &how->objective, name, error);
}

pgb_status pgb_scorer_prepare(struct pgb_scorer *scorer, const struct pgb_metric_list *metrics,
                              const struct pgb_objective *objective,
                              const struct pgb_columns *columns, const struct pgb_params *params,
                              pgb_error *error)
{
    scorer->metrics = metrics;
    scorer->built_in_count = metrics->count - params->custom_metrics.count;
    for (size_t i = 0; i < scorer->built_in_count; i++) {
        const struct pgb_metric_choice *choice = &metrics->items[i];
        struct pgb_scoring *how = &scorer->scorings[i];
        *how = (struct pgb_scoring){
            .objective = *objective,
            .step = step_for(scorer, choice->metric, *objective),
            .metric = choice->metric,
            .parameter = pgb_metric_argument(choice, params),
            .rule = {.no_relevant_score = choice->strict ? 0 : 1,
                     .exponential_gain = objective->exponential_gain},
        };
        if (pgb_metrics[how->metric].alpha_param)
            pgb_copy_alphas(&how->objective, params, pgb_metrics[how->metric].alpha_param);
        PGB_TRY(check_set(scorer, i, columns, error));
        if (how->metric == PGB_COX_NLOGLIK)
            PGB_TRY(pgb_risk_sets_init(&scorer->risk_sets, scorer->file, false, error));
        scorer->has_curves |= how->step == PGB_FILL_CURVES;
        if (how->step == PGB_SUM_QUERIES) {
            const bool by_label = pgb_metrics[how->metric].sorts_by_label;
            how->rule.depth = (uint32_t)pgb_at_most(choice->argument, UINT16_MAX);
            scorer->window.orders = (uint32_t)pgb_max(scorer->window.orders, 1 + by_label);
        }
    }
    pgb_curves_init(&scorer->curves, *objective, scorer->file->labels.weight_sum);
    return PGB_OK;
}

void pgb_scorer_declare_buffers(struct pgb_scorer *scorer, struct pgb_plan *plan)
{
    plan->subject = scorer->name;
    pgb_stream_declare_buffers(&scorer->stream, plan);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "metrics", scorer->counters,
                   scorer->pass_rounds * scorer->built_in_count * PGB_MEAN_COUNTERS);
    if (scorer->window.orders > 0)
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sorted queries", scorer->window.places,
                       pgb_min(scorer->file->rows, PGB_WINDOW_ROWS) * PGB_ORDER_COUNT);
    if (scorer->has_curves)
        pgb_curves_declare_buffers(&scorer->curves, scorer->pass_rounds, plan);
    pgb_risk_sets_declare_buffers(&scorer->risk_sets, plan);
    if (pgb_has_custom_metrics(scorer))
        pgb_custom_metrics_declare_buffers(scorer, plan);
    plan->subject = NULL;
}

/* What a pass adds up for one round. */
struct round_sums {
    uint64_t *counters;
    struct pgb_curves curves;
};

static void sum_metrics(struct pgb_scorer *scorer, const struct pgb_rows *rows,
                        enum pgb_scoring_step step, const struct round_sums *sums)
{
    struct pgb_backend *backend = scorer->stream.backend;
    for (size_t i = 0; i < scorer->built_in_count; i++)
        if (scorer->scorings[i].step == step) {
            scorer->scorings[i].window = scorer->window;
            pgb_score_targets(backend, rows, &scorer->scorings[i],
                              sums->counters + i * PGB_MEAN_COUNTERS, 0);
        }
}

static pgb_status score_run(struct pgb_scorer *scorer, const struct pgb_rows *run,
                            struct round_sums *sums, pgb_error *error)
{
    struct pgb_backend *backend = scorer->stream.backend;
    const struct pgb_scoring sorting = {.step = PGB_SORT_QUERIES, .window = scorer->window};
    sum_metrics(scorer, run, PGB_SUM_ROWS, sums);
    for (uint32_t first = 0; scorer->window.orders > 0 && first < run->count;
         first += PGB_WINDOW_STARTS) {
        const struct pgb_rows window = pgb_rows_slice(run, first, PGB_WINDOW_ROWS);
        backend->ops.score(backend, &window, &sorting, NULL);
        sum_metrics(scorer, &window, PGB_SUM_QUERIES, sums);
    }
    if (scorer->risk_sets.capacity > 0)
        pgb_risk_sets_add(&scorer->risk_sets, run);
    if (pgb_has_custom_metrics(scorer))
        PGB_TRY(pgb_collect_rows(scorer, run, error));
    return scorer->has_curves ? pgb_curves_add(&sums->curves, run, error) : PGB_OK;
}

static pgb_status read_metric(const struct pgb_scorer *scorer, const struct round_sums *sums,
                              size_t index, double *value, pgb_error *error)
{
    const struct pgb_scoring *how = &scorer->scorings[index];
    if (how->step == PGB_FILL_CURVES) {
        *value = pgb_curves_area(&sums->curves, how->metric);
    } else {
        uint64_t totals[PGB_MEAN_COUNTERS];
        PGB_TRY(pgb_allreduce_counters(scorer->stream.backend, totals,
                                       sums->counters + index * PGB_MEAN_COUNTERS,
                                       PGB_MEAN_COUNTERS, error));
        const struct pgb_risk_sets *sets = &scorer->risk_sets;
        *value =
            how->metric == PGB_COX_NLOGLIK
                ? (pgb_sum_of_terms(totals) + pgb_risk_sets_log_sum(sets)) / sets->event_weight
                : pgb_metric_mean(how->metric, totals, pgb_exact_sum(totals + PGB_WEIGHT_COUNTERS));
    }
    return pgb_metrics[how->metric].kind == PGB_AREA && isnan(*value)
               ? refuse_area(scorer, index, error)
               : PGB_OK;
}

pgb_status pgb_scorer_evaluate(struct pgb_scorer *scorer, const struct pgb_margin_update *updates,
                               double *const *values, size_t rounds, pgb_error *error)
{
    struct pgb_stream *stream = &scorer->stream;
    struct pgb_backend *backend = stream->backend;
    const size_t round_counters = scorer->built_in_count * PGB_MEAN_COUNTERS;
    struct round_sums sums[PGB_MAX_SCORED_ROUNDS];
    backend->ops.zero(backend, scorer->counters,
                      rounds * round_counters * sizeof *scorer->counters);
    for (size_t round = 0; round < rounds; round++) {
        sums[round].counters = scorer->counters + round * round_counters;
        if (scorer->has_curves)
            sums[round].curves = pgb_curves_begin(&scorer->curves, round, backend);
    }
    if (scorer->risk_sets.capacity > 0)
        PGB_TRY(pgb_risk_sets_begin(&scorer->risk_sets, stream, error));

    struct pgb_rows page;
    pgb_stream_begin_updating(stream, updates, 0, error);
    while (pgb_stream_acquire(stream, &page)) {
        for (size_t round = 0; round < rounds && stream->status == PGB_OK; round++) {
            backend->ops.update_margins(backend, &page, &updates[round]);
            stream->status = score_run(scorer, &page, &sums[round], error);
        }
        pgb_stream_release(stream, &page);
    }
    PGB_TRY(pgb_stream_end(stream));

    if (scorer->risk_sets.capacity > 0)
        PGB_TRY(pgb_risk_sets_end(&scorer->risk_sets, error));
    for (size_t round = 0; round < rounds; round++) {
        if (scorer->has_curves)
            PGB_TRY(pgb_curves_end(&sums[round].curves, error));
        for (size_t i = 0; i < scorer->built_in_count; i++)
            PGB_TRY(read_metric(scorer, &sums[round], i, &values[round][i], error));
    }
    return PGB_OK;
}
