/* Collects a validation set's rows on the host, and has the user's metrics score them. */
#include "backend/device.h"
#include "metric/metrics.h"

static const int PLANES[] = {PGB_LABELS, PGB_WEIGHTS, PGB_MARGINS};

static uint32_t targets_of(const struct pgb_scorer *scorer)
{
    return pgb_label_count(&scorer->file->schema.columns);
}

void pgb_custom_metrics_declare_buffers(struct pgb_scorer *scorer, struct pgb_plan *plan)
{
    static const char name[] = "custom metrics";
    const uint64_t rows = pgb_pagefile_own_rows(scorer->file);
    for (size_t i = 0; i < PGB_COUNT_OF(PLANES); i++)
        pgb_plan_add(plan, PGB_ON_HOST, name, rows * scorer->stream.stride[PLANES[i]],
                     &scorer->host_planes[PLANES[i]]);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, scorer->host_labels, rows * targets_of(scorer));
}

pgb_status pgb_collect_rows(struct pgb_scorer *scorer, const struct pgb_rows *run, pgb_error *error)
{
    const struct pgb_objective objective = scorer->scorings[0].objective;
    const size_t outputs = pgb_predictions_per_row(objective);
    struct pgb_rows copy = *run;
    for (size_t i = 0; i < PGB_COUNT_OF(PLANES); i++) {
        const int plane = PLANES[i];
        if (run->stride[plane] == 0)
            continue;
        copy.plane[plane] = scorer->host_planes[plane] + run->first_row * run->stride[plane];
        PGB_TRY(pgb_device_fetch(scorer->stream.backend, copy.plane[plane], run->plane[plane],
                                 (uint64_t)run->count * run->stride[plane], error));
    }
    pgb_unpack_labels(&copy, targets_of(scorer),
                      scorer->host_labels + run->first_row * targets_of(scorer));
    /* A row's predictions are no longer than its margins, so they are packed in place. */
    float *predictions = (float *)scorer->host_planes[PGB_MARGINS] + run->first_row * outputs;
    for (uint32_t row = 0; row < run->count; row++) {
        pgb_transform(objective, pgb_row_margins(&copy, row));
        memmove(predictions + row * outputs, pgb_row_margins(&copy, row), outputs * sizeof(float));
    }
    return PGB_OK;
}

pgb_status pgb_call_custom_metrics(const struct pgb_scorer *scorer, double *values,
                                   pgb_error *error)
{
    const pgb_metric_rows rows = {
        .size = sizeof rows,
        .rows = scorer->file->rows,
        .outputs = pgb_predictions_per_row(scorer->scorings[0].objective),
        .predictions = (const float *)scorer->host_planes[PGB_MARGINS],
        .labels = scorer->host_labels,
        .targets = targets_of(scorer),
        .weights = (const float *)scorer->host_planes[PGB_WEIGHTS],
    };
    for (size_t i = scorer->built_in_count; i < scorer->metrics->count; i++) {
        const struct pgb_metric_choice *metric = &scorer->metrics->items[i];
        values[i] = NAN;
        if (metric->custom(metric->context, &rows, &values[i]) != 0)
            return PGB_FAIL(error, PGB_ERROR_CANCELLED, "the custom metric %s failed",
                            metric->name);
        if (isnan(values[i]))
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "the custom metric %s gave NaN for the set '%s'; have it give a number",
                            metric->name, scorer->name);
    }
    return PGB_OK;
}
