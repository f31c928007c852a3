/* The formulas of the metrics that are weighted means over rows or over queries. Everything else
 * about a metric is in its descriptor, in metric/metrics.c. */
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
    PGB_EXPECTILE,
    PGB_NORMAL_NLOGLIK,
    PGB_AFT_NLOGLIK,
    PGB_INTERVAL_ACCURACY,
    PGB_COX_NLOGLIK,
    PGB_AUC,
    PGB_AUCPR,
    PGB_NDCG,
    PGB_MAP,
    PGB_PRECISION,
    PGB_METRIC_COUNT,
};

/* The steps that a back end's `score` operation can run, each with the counters that it updates. */
enum pgb_scoring_step {
    PGB_SUM_ROWS,     /* adds each row's loss to PGB_MEAN_COUNTERS counters */
    PGB_SORT_QUERIES, /* sorts each query into window.places, and uses no counters */
    PGB_SUM_QUERIES,  /* the same for each query; the window must already be sorted */
    PGB_FIND_EXTENT,  /* records the scores' range in PGB_EXTENT_COUNTERS counters */
    PGB_FILL_CURVES,  /* adds rows to the score histograms: two counters for each bin */
};

/* The layout of a mean's counters: exact sums (see fixed.h) of the positive terms, the negative
 * terms and the weights. A term can be a float squared times a weight, so terms need three times as
 * many exponents as a float has. */
enum {
    PGB_TERM_EXPONENTS = 3 * PGB_EXPONENTS,
    PGB_TERM_BIAS = PGB_TERM_EXPONENTS / 2,
    PGB_NEGATIVE_COUNTERS = PGB_TERM_EXPONENTS,
    PGB_WEIGHT_COUNTERS = 2 * PGB_TERM_EXPONENTS,
    PGB_MEAN_COUNTERS = PGB_WEIGHT_COUNTERS + PGB_EXPONENTS,
};

/* The arguments of a back end's `score` operation. */
struct pgb_scoring {
    struct pgb_objective objective;
    enum pgb_scoring_step step;
    enum pgb_metric metric;
    float parameter; /* the metric's threshold, Tweedie power or Huber slope */
    struct pgb_query_rule rule;
    struct pgb_window window;
    struct pgb_grid grid;
};

/* What one row adds to a weighted mean: `value` to the numerator, `weight` to the denominator. */
struct pgb_mean_term {
    double value;
    float weight;
};

/* Returns log x! - (x log x - x) by Stirling's series, which is accurate for x >= 5. */
PGB_INLINE double pgb_stirling_remainder(float x)
{
    const float square = x * x;
    const float series = (1.0F / 12 - (1.0F / 360 - 1.0F / 1260 / square) / square) / x;
    return 0.5 * pgb_log(x) + 0.9189385332 + series;
}

/* Returns log x!, that is lgamma(x + 1), for x >= 0. */
PGB_INLINE double pgb_log_factorial(float x)
{
    if (x == 1)
        return 0;
    /* Near 0 the result is small, and the Taylor series computes it without cancellation. */
    if (x < 0.05F)
        return x *
               (-0.5772156649 +
                x * (0.8224670334 + x * (-0.4006856344 + x * (0.2705808084 - x * 0.2073855510))));
    float product = 1;
    while (x < 5)
        product *= ++x;
    return (double)x * pgb_log(x) - x + pgb_stirling_remainder(x) - pgb_log(product);
}

/* Returns a / b - 1 - log(a / b), for positive a and b. */
PGB_INLINE double pgb_ratio_deviance(float a, float b)
{
    const double excess = ((double)a - b) / b;
    if (fabs(excess) < 0.5)
        return (double)(float)excess - pgb_log1p((float)excess);
    return excess - ((double)pgb_log(pgb_at_least(a, FLT_MIN)) - pgb_log(pgb_at_least(b, FLT_MIN)));
}

/* Returns one row's Poisson, gamma or Tweedie loss, for a predicted `mean` that should be positive.
 * XGBoost's small constants are used only where the loss would otherwise be undefined, so that the
 * result does not depend on the labels' unit. */
PGB_INLINE double pgb_likelihood_loss(const struct pgb_scoring *how, float mean, float label)
{
    if (how->metric == PGB_POISSON_NLOGLIK) {
        mean = mean > 0 ? pgb_at_least(mean, FLT_MIN) : 1e-16F;
        /* For a large count the terms nearly cancel, so compute their difference directly. */
        if (label >= 5)
            return label * pgb_ratio_deviance(mean, label) + pgb_stirling_remainder(label);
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
    const double residual = (double)prediction - label;
    switch (how->metric) {
    case PGB_RMSE:
        return residual * residual;
    case PGB_RMSLE: {
        const double log_residual = (double)pgb_log1p(prediction) - pgb_log1p(label);
        return prediction > -1 ? log_residual * log_residual : (double)INFINITY;
    }
    case PGB_MAE:
        return fabs(residual);
    case PGB_MAPE:
        return fabs(residual / label);
    case PGB_MPHE:
        return residual * residual /
               (1 + sqrt(1 + residual / how->parameter * (residual / how->parameter)));
    case PGB_ERROR_RATE:
        return prediction > how->parameter ? 1 - label : label;
    default:
        return pgb_likelihood_loss(how, prediction, label);
    }
}

/* Returns one row's pinball loss, averaged over the quantiles. Prediction sorts a row's margins, so
 * the k-th smallest margin is scored against the k-th quantile. */
PGB_INLINE double pgb_pinball_loss(const struct pgb_objective *objective, const float *margins,
                                   float label)
{
    double sum = 0;
    for (uint32_t output = 0; output < objective->outputs; output++) {
        const float alpha =
            objective->quantiles[pgb_rank_among(margins, objective->outputs, output)];
        const double shortfall =
            (double)label - pgb_prediction_of(objective->link, margins[output]);
        sum += shortfall * (shortfall < 0 ? alpha - 1 : alpha);
    }
    return sum / objective->outputs;
}

/* Returns one row's expectile loss, averaged over the expectiles. */
PGB_INLINE double pgb_expectile_loss(const struct pgb_objective *objective, const float *margins,
                                     float label)
{
    double sum = 0;
    float prediction = pgb_prediction_of(objective->link, margins[0]);
    for (uint32_t output = 0; output < objective->outputs; output++) {
        prediction += output > 0 ? pgb_ordered_gap(margins[output]) : 0;
        const float alpha = objective->quantiles[output];
        const double residual = (double)prediction - label;
        sum += residual * residual * (residual < 0 ? alpha : 1 - alpha);
    }
    return sum / objective->outputs;
}

PGB_INLINE double pgb_normal_loss(float mean, float log_variance, float label)
{
    const double residual = (double)mean - label;
    const double log_two_pi = 1.8378770664093455;
    return (log_two_pi + log_variance + residual * residual * pgb_exp(-log_variance)) / 2;
}

PGB_INLINE float pgb_class_loss(const float *margins, uint32_t classes, float label)
{
    const float own = pgb_at_most(pgb_at_least(label, 0), (float)(classes - 1));
    return margins[classes] - margins[(uint32_t)own];
}

/* Returns one row's unweighted loss. Log losses are computed from the margins, because
 * probabilities lose precision near 0 and 1. */
PGB_INLINE double pgb_row_loss(const struct pgb_rows *rows, uint32_t row,
                               const struct pgb_scoring *how)
{
    const float *margins = pgb_row_margins(rows, row);
    const float margin = margins[0];
    const float label = pgb_row_label(rows, row);
    const float prediction = pgb_prediction_of(how->objective.link, margin);
    switch (how->metric) {
    case PGB_LOGLOSS:
        return pgb_at_least(margin, 0) - label * margin + pgb_log1p(pgb_exp(-fabsf(margin)));
    case PGB_MLOGLOSS:
        return pgb_class_loss(margins, how->objective.outputs, label);
    case PGB_MERROR:
        return (float)(label != (float)pgb_argmax(margins, how->objective.outputs));
    case PGB_PINBALL:
        return pgb_pinball_loss(&how->objective, margins, label);
    case PGB_EXPECTILE:
        return pgb_expectile_loss(&how->objective, margins, label);
    case PGB_NORMAL_NLOGLIK:
        return pgb_normal_loss(margin, margins[1], label);
    case PGB_AFT_NLOGLIK:
        return pgb_aft_loss(&how->objective, label, pgb_row_upper_label(rows, row), margin);
    case PGB_COX_NLOGLIK: /* the rest of this loss comes from the risk sets */
        return label > 0 ? -margin : 0;
    case PGB_INTERVAL_ACCURACY:
        return (float)(label <= prediction && prediction <= pgb_row_upper_label(rows, row));
    default:
        return pgb_prediction_loss(how, prediction, label);
    }
}

PGB_INLINE struct pgb_mean_term pgb_weighted_term(double score, float weight)
{
    const struct pgb_mean_term term = {weight > 0 ? score * weight : 0, weight};
    return term;
}

/* Returns a row's contribution to a metric over queries. The query's first row contributes the
 * whole score, except for auc, where every row contributes its own pairs. As in XGBoost, auc and
 * aucpr weight all queries equally, and skip queries for which they are undefined. */
PGB_INLINE struct pgb_mean_term pgb_query_term(const struct pgb_rows *rows, uint32_t row,
                                               const struct pgb_scoring *how)
{
    struct pgb_mean_term term = {0, 0};
    const float weight = pgb_row_weight(rows, row);
    if (!pgb_window_has(rows, row) || weight == 0)
        return term;
    const struct pgb_group group = pgb_window_group(&how->window, rows, row);
    if (how->metric == PGB_AUC && pgb_has_unequal_labels(&group)) {
        term.value = pgb_concordance(&group, row - group.first);
        term.weight = (float)(row == group.first);
    }
    if (how->metric == PGB_AUC || row != group.first)
        return term;
    switch (how->metric) {
    case PGB_NDCG:
        return pgb_weighted_term(pgb_ndcg(&group, &how->rule), weight);
    case PGB_MAP:
        return pgb_weighted_term(pgb_average_precision(&group, &how->rule), weight);
    case PGB_PRECISION:
        return pgb_weighted_term(pgb_precision(&group, &how->rule), weight);
    default: {
        const float area = pgb_query_precision_area(&group);
        return pgb_weighted_term(area, (float)(area > 0));
    }
    }
}

PGB_INLINE struct pgb_mean_term pgb_row_term(const struct pgb_rows *rows, uint32_t row,
                                             const struct pgb_scoring *how)
{
    if (how->step == PGB_SUM_QUERIES)
        return pgb_query_term(rows, row, how);
    return pgb_weighted_term(pgb_row_loss(rows, row, how), pgb_row_weight(rows, row));
}

/* One row's term of a metric's sum, rounded to a 24-bit significand. There is an integer counter
 * for each sign and exponent, so the sum does not depend on the order of the rows. */
struct pgb_addend {
    uint32_t counter;
    uint32_t significand;
};

/* Splits `value` into a counter index and a significand. A value that is huge or not finite goes to
 * the last positive counter, which makes the whole sum infinite. */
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
    const int32_t exponent = (int32_t)(rounded >> FRACTION_BITS) - DOUBLE_BIAS + PGB_TERM_BIAS;
    struct pgb_addend addend = {0, 0};
    if (exponent >= PGB_TERM_EXPONENTS - 1) {
        addend.counter = PGB_TERM_EXPONENTS - 1;
        addend.significand = 1;
    } else if (exponent >= 0) {
        addend.counter = (uint32_t)exponent + (value < 0 ? PGB_NEGATIVE_COUNTERS : 0);
        addend.significand = ((uint32_t)(rounded >> DROPPED_BITS) & 0x7fffff) | 0x800000;
    }
    return addend;
}

/* Converts the counters of a mean's positive and negative terms to their sum. */
static inline double pgb_sum_of_terms(const uint64_t counters[PGB_WEIGHT_COUNTERS])
{
    double sum = counters[PGB_TERM_EXPONENTS - 1] ? (double)INFINITY : 0;
    for (int exponent = 0; exponent < PGB_TERM_EXPONENTS - 1; exponent++) {
        const uint64_t net = counters[exponent] - counters[PGB_NEGATIVE_COUNTERS + exponent];
        sum += ldexp((double)(int64_t)net, exponent - PGB_TERM_BIAS - 23);
    }
    return sum;
}

#endif
