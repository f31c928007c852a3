/* Metrics that are a weighted mean, over rows or over queries. Their names and rules are in
 * score/metrics.c. */
#ifndef PGB_MATH_METRIC_H
#define PGB_MATH_METRIC_H

#include "math/curve.h"
#include "math/fixed.h"
#include "math/query.h"
#include "math/survival.h"

enum pgb_metric {
    PGB_RMSE,
    PGB_RMSLE,
    PGB_MAE,
    PGB_MAPE,
    PGB_MPHE,
    PGB_LOGLOSS,
    PGB_ERROR_RATE,
    PGB_MLOGLOSS,
    PGB_MERROR,
    PGB_POISSON_NLOGLIK,
    PGB_GAMMA_NLOGLIK,
    PGB_GAMMA_DEVIANCE,
    PGB_TWEEDIE_NLOGLIK,
    PGB_PINBALL,
    PGB_AFT_NLOGLIK,
    PGB_INTERVAL_ACCURACY,
    PGB_AUC,
    PGB_AUCPR,
    PGB_NDCG,
    PGB_MAP,
    PGB_PRECISION,
    PGB_METRIC_COUNT,
};

/* What a back end's `score` does with its rows, and what its counters then are. */
enum pgb_scoring_step {
    PGB_SUM_ROWS,     /* PGB_MEAN_COUNTERS */
    PGB_SORT_QUERIES, /* none: it fills the window's places */
    PGB_SUM_QUERIES,  /* PGB_MEAN_COUNTERS, from a sorted window */
    PGB_FIND_EXTENT,  /* PGB_EXTENT_COUNTERS */
    PGB_FILL_CURVES,  /* two for each bin of each output */
};

/* Exact sums (see fixed.h) of the positive shares, the negative ones and the weights. */
enum {
    PGB_NEGATIVE_COUNTERS = PGB_EXPONENTS,
    PGB_WEIGHT_COUNTERS = 2 * PGB_EXPONENTS,
    PGB_MEAN_COUNTERS = 3 * PGB_EXPONENTS,
};

struct pgb_scoring {
    struct pgb_task task;
    enum pgb_scoring_step step;
    enum pgb_metric metric;
    float parameter; /* a threshold, a power or a slope */
    struct pgb_query_rule rule;
    struct pgb_window window;
    struct pgb_grid grid;
};

/* What a row adds to a mean's numerator and to its denominator. */
struct pgb_share {
    float value;
    float weight;
};

/* Stirling's series, once x is large enough for it. For x from 0. */
PGB_INLINE float pgb_log_factorial(float x)
{
    if (x == 0 || x == 1)
        return 0;
    float product = 1;
    while (x < 5)
        product *= ++x;
    const float square = x * x;
    const float series = (1.0F / 12 - (1.0F / 360 - 1.0F / 1260 / square) / square) / x;
    return (float)(((double)x + 0.5) * pgb_log(x) - x + 0.9189385332 + series - pgb_log(product));
}

/* Those of a prediction that must be positive. The floors and the 1e-6 are XGBoost's. */
PGB_INLINE float pgb_likelihood_loss(const struct pgb_scoring *how, float mean, float label)
{
    if (how->metric == PGB_POISSON_NLOGLIK) {
        mean = pgb_at_least(mean, 1e-16F);
        return pgb_log_factorial(label) + mean - label * pgb_log(mean);
    }
    if (how->metric == PGB_GAMMA_NLOGLIK) {
        mean = pgb_at_least(mean, 1e-6F);
        return label / mean + pgb_log(mean);
    }
    if (!(mean > 0))
        return INFINITY;
    if (how->metric == PGB_GAMMA_DEVIANCE) {
        const float ratio = (label + 1e-6F) / (mean + 1e-6F);
        return 2 * (ratio - 1 - pgb_log(ratio));
    }
    const float power = how->parameter;
    return pgb_exp((1 - power) * pgb_log(mean)) * (mean / (2 - power) - label / (1 - power));
}

PGB_INLINE float pgb_prediction_loss(const struct pgb_scoring *how, float prediction, float label)
{
    const float miss = prediction - label;
    switch (how->metric) {
    case PGB_RMSE:
        return miss * miss;
    case PGB_RMSLE: {
        const float log_miss = pgb_log1p(prediction) - pgb_log1p(label);
        return prediction > -1 ? log_miss * log_miss : INFINITY;
    }
    case PGB_MAE:
        return fabsf(miss);
    case PGB_MAPE:
        return fabsf(miss / label);
    case PGB_MPHE:
        return miss * miss / (1 + sqrtf(1 + miss / how->parameter * (miss / how->parameter)));
    case PGB_ERROR_RATE:
        return prediction > how->parameter ? 1 - label : label;
    default:
        return pgb_likelihood_loss(how, prediction, label);
    }
}

PGB_INLINE float pgb_pinball_loss(const struct pgb_task *task, const float *margins, float label)
{
    float sum = 0;
    for (uint32_t output = 0; output < task->outputs; output++) {
        const float shortfall = label - pgb_prediction_of(task->objective, margins[output]);
        sum += shortfall * (shortfall < 0 ? task->quantiles[output] - 1 : task->quantiles[output]);
    }
    return sum / (float)task->outputs;
}

PGB_INLINE float pgb_class_loss(const float *margins, uint32_t classes, float label)
{
    const float own = pgb_at_most(pgb_at_least(label, 0), (float)(classes - 1));
    return margins[classes] - margins[(uint32_t)own];
}

/* Log losses come from the margins, which do not saturate as probabilities do. */
PGB_INLINE float pgb_row_loss(const struct pgb_rows *rows, uint32_t row,
                              const struct pgb_scoring *how)
{
    const float *margins = pgb_row_margins(rows, row);
    const float margin = margins[0];
    const float label = pgb_row_label(rows, row);
    const float prediction = pgb_prediction_of(how->task.objective, margin);
    switch (how->metric) {
    case PGB_LOGLOSS:
        return pgb_at_least(margin, 0) - label * margin + pgb_log1p(pgb_exp(-fabsf(margin)));
    case PGB_MLOGLOSS:
        return pgb_class_loss(margins, how->task.outputs, label);
    case PGB_MERROR:
        return (float)(label != (float)pgb_likeliest(margins, how->task.outputs));
    case PGB_PINBALL:
        return pgb_pinball_loss(&how->task, margins, label);
    case PGB_AFT_NLOGLIK:
        return pgb_aft_loss(&how->task, label, pgb_row_upper_label(rows, row), margin);
    case PGB_INTERVAL_ACCURACY:
        return (float)(label <= prediction && prediction <= pgb_row_upper_label(rows, row));
    default:
        return pgb_prediction_loss(how, prediction, label);
    }
}

PGB_INLINE struct pgb_share pgb_weighted_share(float score, float weight)
{
    const struct pgb_share share = {weight > 0 ? score * weight : 0, weight};
    return share;
}

/* A query's first row speaks for it, except that all of its rows share the work of auc. As in
 * XGBoost, the two areas count every query alike, and leave out those that have none. */
PGB_INLINE struct pgb_share pgb_query_share(const struct pgb_rows *rows, uint32_t row,
                                            const struct pgb_scoring *how)
{
    struct pgb_share share = {0, 0};
    const float weight = pgb_row_weight(rows, row);
    if (!pgb_window_has(rows, row) || weight == 0)
        return share;
    const struct pgb_group group = pgb_window_group(&how->window, rows, row);
    if (how->metric == PGB_AUC && group.count >= 3) {
        share.value = pgb_concordance(&group, row - group.first);
        share.weight = (float)(row == group.first);
    }
    if (how->metric == PGB_AUC || row != group.first)
        return share;
    switch (how->metric) {
    case PGB_NDCG:
        return pgb_weighted_share(pgb_ndcg(&group, &how->rule), weight);
    case PGB_MAP:
        return pgb_weighted_share(pgb_average_precision(&group, &how->rule), weight);
    case PGB_PRECISION:
        return pgb_weighted_share(pgb_precision(&group, &how->rule), weight);
    default: {
        const float area = pgb_query_precision_area(&group);
        return pgb_weighted_share(area, (float)(area > 0));
    }
    }
}

PGB_INLINE struct pgb_share pgb_row_share(const struct pgb_rows *rows, uint32_t row,
                                          const struct pgb_scoring *how)
{
    if (how->step == PGB_SUM_QUERIES)
        return pgb_query_share(rows, row, how);
    return pgb_weighted_share(pgb_row_loss(rows, row, how), pgb_row_weight(rows, row));
}

/* A value that is not finite counts as positive, which makes a loss infinite. */
PGB_INLINE uint32_t pgb_value_counter(float value)
{
    return pgb_exponent_of(value) + (value < 0 && value > -INFINITY ? PGB_NEGATIVE_COUNTERS : 0);
}

#endif
