/* Metrics that are a weighted mean, over rows or over queries. Their names and rules are in
 * score/metrics.c. */
#ifndef PGB_MATH_METRIC_H
#define PGB_MATH_METRIC_H

#include <float.h>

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

/* Exact sums (see fixed.h) of the positive shares, the negative ones and the weights. A share may
 * be a float's square times a weight, so it has three times a float's exponents. */
enum {
    PGB_SHARE_EXPONENTS = 3 * PGB_EXPONENTS,
    PGB_SHARE_BIAS = PGB_SHARE_EXPONENTS / 2,
    PGB_NEGATIVE_COUNTERS = PGB_SHARE_EXPONENTS,
    PGB_WEIGHT_COUNTERS = 2 * PGB_SHARE_EXPONENTS,
    PGB_MEAN_COUNTERS = PGB_WEIGHT_COUNTERS + PGB_EXPONENTS,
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
    double value;
    float weight;
};

/* log x! - (x log x - x), by Stirling's series. For x from 5. */
PGB_INLINE double pgb_stirling_rest(float x)
{
    const float square = x * x;
    const float series = (1.0F / 12 - (1.0F / 360 - 1.0F / 1260 / square) / square) / x;
    return 0.5 * pgb_log(x) + 0.9189385332 + series;
}

/* For x from 0. */
PGB_INLINE double pgb_log_factorial(float x)
{
    if (x == 1)
        return 0;
    /* Its Taylor series keeps the digits of a small result. */
    if (x < 0.05F)
        return x *
               (-0.5772156649 +
                x * (0.8224670334 + x * (-0.4006856344 + x * (0.2705808084 - x * 0.2073855510))));
    float product = 1;
    while (x < 5)
        product *= ++x;
    return (double)x * pgb_log(x) - x + pgb_stirling_rest(x) - pgb_log(product);
}

/* a / b - 1 - log(a / b), for positive a and b. */
PGB_INLINE double pgb_ratio_deviance(float a, float b)
{
    const double excess = ((double)a - b) / b;
    if (fabs(excess) < 0.5)
        return (double)(float)excess - pgb_log1p((float)excess);
    return excess - ((double)pgb_log(pgb_at_least(a, FLT_MIN)) - pgb_log(pgb_at_least(b, FLT_MIN)));
}

/* Those of a prediction that should be positive. XGBoost's floors and its 1e-6 serve only where
 * there would be no value without them, so that the label's unit does not matter. */
PGB_INLINE double pgb_likelihood_loss(const struct pgb_scoring *how, float mean, float label)
{
    if (how->metric == PGB_POISSON_NLOGLIK) {
        mean = mean > 0 ? pgb_at_least(mean, FLT_MIN) : 1e-16F;
        /* A large count's terms nearly cancel, so they are taken together. */
        if (label >= 5)
            return label * pgb_ratio_deviance(mean, label) + pgb_stirling_rest(label);
        return pgb_log_factorial(label) + mean - (double)label * pgb_log(mean);
    }
    if (how->metric == PGB_GAMMA_NLOGLIK) {
        mean = mean > 0 ? pgb_at_least(mean, FLT_MIN) : 1e-6F;
        return (double)label / mean + pgb_log(mean);
    }
    if (!(mean > 0))
        return INFINITY;
    if (how->metric == PGB_GAMMA_DEVIANCE) {
        const float shift = label > 0 ? 0 : 1e-6F;
        return 2 * pgb_ratio_deviance(label + shift, mean + shift);
    }
    const float power = how->parameter;
    return pgb_exp((1 - power) * pgb_log(pgb_at_least(mean, FLT_MIN))) *
           ((double)mean / (2 - power) - (double)label / (1 - power));
}

PGB_INLINE double pgb_prediction_loss(const struct pgb_scoring *how, float prediction, float label)
{
    const double miss = (double)prediction - label;
    switch (how->metric) {
    case PGB_RMSE:
        return miss * miss;
    case PGB_RMSLE: {
        const double log_miss = (double)pgb_log1p(prediction) - pgb_log1p(label);
        return prediction > -1 ? log_miss * log_miss : (double)INFINITY;
    }
    case PGB_MAE:
        return fabs(miss);
    case PGB_MAPE:
        return fabs(miss / label);
    case PGB_MPHE:
        return miss * miss / (1 + sqrt(1 + miss / how->parameter * (miss / how->parameter)));
    case PGB_ERROR_RATE:
        return prediction > how->parameter ? 1 - label : label;
    default:
        return pgb_likelihood_loss(how, prediction, label);
    }
}

/* Predictions are the margins in ascending order, so a margin's rank gives its quantile. */
PGB_INLINE double pgb_pinball_loss(const struct pgb_task *task, const float *margins, float label)
{
    double sum = 0;
    for (uint32_t output = 0; output < task->outputs; output++) {
        const float alpha = task->quantiles[pgb_rank_among(margins, task->outputs, output)];
        const double shortfall =
            (double)label - pgb_prediction_of(task->objective, margins[output]);
        sum += shortfall * (shortfall < 0 ? alpha - 1 : alpha);
    }
    return sum / task->outputs;
}

PGB_INLINE float pgb_class_loss(const float *margins, uint32_t classes, float label)
{
    const float own = pgb_at_most(pgb_at_least(label, 0), (float)(classes - 1));
    return margins[classes] - margins[(uint32_t)own];
}

/* Log losses come from the margins, which do not saturate as probabilities do. */
PGB_INLINE double pgb_row_loss(const struct pgb_rows *rows, uint32_t row,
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

PGB_INLINE struct pgb_share pgb_weighted_share(double score, float weight)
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
    if (how->metric == PGB_AUC && pgb_has_unequal_labels(&group)) {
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

/* One row's term of a metric's sum, rounded to a 24-bit significand. There is an integer counter
 * for each sign and exponent, so the sum does not depend on the order of the rows. */
struct pgb_addend {
    uint32_t counter;
    uint32_t significand;
};

/* A value that is not finite goes to the last positive counter, which makes a loss infinite. */
PGB_INLINE struct pgb_addend pgb_addend_of(double value)
{
    enum {
        FRACTION_BITS = 52,
        DROPPED_BITS = FRACTION_BITS - 23,
        DOUBLE_BIAS = 1023,
    };
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t rounded = (bits & INT64_MAX) + (1U << (DROPPED_BITS - 1));
    const int32_t exponent = (int32_t)(rounded >> FRACTION_BITS) - DOUBLE_BIAS + PGB_SHARE_BIAS;
    struct pgb_addend addend = {0, 0};
    if (exponent >= PGB_SHARE_EXPONENTS - 1) {
        addend.counter = PGB_SHARE_EXPONENTS - 1;
        addend.significand = 1;
    } else if (exponent >= 0) {
        addend.counter = (uint32_t)exponent + (value < 0 ? PGB_NEGATIVE_COUNTERS : 0);
        addend.significand = ((uint32_t)(rounded >> DROPPED_BITS) & 0x7fffff) | 0x800000;
    }
    return addend;
}

/* The sum of the shares' values. */
static inline double pgb_sum_of_shares(const uint64_t counters[PGB_WEIGHT_COUNTERS])
{
    double sum = counters[PGB_SHARE_EXPONENTS - 1] ? (double)INFINITY : 0;
    for (int exponent = 0; exponent < PGB_SHARE_EXPONENTS - 1; exponent++) {
        const uint64_t net = counters[exponent] - counters[PGB_NEGATIVE_COUNTERS + exponent];
        sum += ldexp((double)(int64_t)net, exponent - PGB_SHARE_BIAS - 23);
    }
    return sum;
}

#endif
