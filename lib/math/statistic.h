/* Label statistics: sums over all rows that an objective needs, such as for its base score. Each
 * row adds an integer to at most one counter, so the totals do not depend on the order of the rows.
 * The same kernel stores the derivatives of objectives that are too costly to compute inline. */
#ifndef PGB_MATH_STATISTIC_H
#define PGB_MATH_STATISTIC_H

#include "math/cox.h"
#include "math/survival.h"

enum {
    PGB_STATISTIC_BITS = 11,
    PGB_STATISTIC_COUNTERS = 1 << PGB_STATISTIC_BITS,
};

enum pgb_statistic_kind {
    /* Histograms of the rows' weights, with a counter for each value of one digit of a key. */
    PGB_CLASS_HISTOGRAM, /* the key is the label; fractional labels are skipped */
    PGB_LABEL_HISTOGRAM, /* the key is the label, as an integer that sorts the same way */

    /* Exact weighted sums: PGB_EXPONENTS counters for positive terms, then as many for negative. */
    PGB_LABEL_SUM,
    PGB_LOG_LABEL_SUM, /* the sum of ln(1 + label) */
    PGB_GRADIENT_SUM,  /* this and the next two are taken at the statistic's `origin` */
    PGB_HESSIAN_SUM,
    PGB_SQUARED_RESIDUAL_SUM,
    PGB_WEIGHT_SUM,

    /* These two kinds also store the row's derivatives for one output. */
    PGB_RESIDUAL_SUM, /* an exact weighted sum of sqrt(|residual|) */
    PGB_DERIVATIVES_ONLY,

    /* A step of survival:cox. It has too many counters for this kernel, and gets its own. */
    PGB_RISK_SETS,
    /* Stores the derivatives of all of several targets, in a kernel of its own. It sums nothing. */
    PGB_TARGET_DERIVATIVES,
};

/* One statistic to sum over the rows. */
struct pgb_statistic {
    struct pgb_objective objective;
    enum pgb_statistic_kind kind;

    /* For a histogram: the digit starts at bit `shift` of the key, and only keys whose higher bits
     * match `prefix` are counted. `prefix` is 0 in the digit and below it. */
    uint32_t prefix;
    uint32_t shift;
    double weight_scale; /* a power of two that converts weights to integers */

    uint32_t output;
    float origin;   /* a prediction that all the rows share */
    float quantile; /* or expectile */
    float spread;   /* the typical size of a residual, which sets how much the loss is smoothed */

    struct pgb_risk_job risks;
};

/* What one row adds to a statistic's counters. */
struct pgb_count {
    uint32_t counter; /* PGB_STATISTIC_COUNTERS or more if the row adds nothing */
    uint64_t amount;
};

PGB_INLINE struct pgb_count pgb_count_weight(const struct pgb_statistic *how, uint32_t key,
                                             float weight)
{
    const struct pgb_count count = {(key ^ how->prefix) >> how->shift,
                                    (uint64_t)((double)weight * how->weight_scale)};
    return count;
}

PGB_INLINE struct pgb_count pgb_count_term(float term)
{
    const struct pgb_count count = {pgb_exponent_of(term) + (term < 0 ? PGB_EXPONENTS : 0),
                                    pgb_significand_of(term)};
    return count;
}

PGB_INLINE void pgb_store_derivatives(const struct pgb_rows *rows, uint32_t row,
                                      const struct pgb_statistic *how,
                                      struct pgb_derivatives derivatives)
{
    float *stored = pgb_row_stored(rows, row, how->objective) + 2 * (size_t)how->output;
    stored[0] = derivatives.gradient;
    stored[1] = derivatives.hessian;
}

/* Returns the derivatives of absolute or quantile error. Absolute error is smoothed as a
 * pseudo-Huber loss, whose slope shrinks as the residuals do. */
PGB_INLINE struct pgb_derivatives pgb_residual_derivatives(const struct pgb_statistic *how,
                                                           float residual)
{
    return how->objective.id == PGB_ABSOLUTE_ERROR
               ? pgb_huber_derivatives(residual, how->spread)
               : pgb_quantile_derivatives(residual, how->quantile, how->spread);
}

/* Returns the derivatives of an objective that is too costly to inline in every kernel. */
PGB_INLINE struct pgb_derivatives pgb_costly_derivatives(const struct pgb_rows *rows, uint32_t row,
                                                         const struct pgb_objective *objective,
                                                         uint32_t output)
{
    const float margin = pgb_row_margins(rows, row)[0];
    const float label = pgb_row_label(rows, row);
    if (objective->id == PGB_EXPECTILE_ERROR)
        return pgb_ordered_derivatives(objective, pgb_row_margins(rows, row), label, output);
    if (objective->id == PGB_NORMAL)
        return pgb_normal_derivatives(pgb_row_margins(rows, row), label, output);
    if (objective->id == PGB_SQUARED_LOG1P_ERROR)
        return pgb_derivatives_of(margin - pgb_log1p(label), 1);
    return objective->id == PGB_AFT
               ? pgb_aft_derivatives(objective, label, pgb_row_upper_label(rows, row), margin)
               : pgb_squared_log_derivatives(margin, label);
}

/* Stores the derivatives of one of a row's several targets, each of which has its own label. */
PGB_INLINE void pgb_store_target_derivatives(const struct pgb_rows *rows, uint32_t row,
                                             const struct pgb_objective *objective, uint32_t target)
{
    const float margin = pgb_row_margins(rows, row)[target];
    const float label = ((const float *)pgb_row_at(rows, PGB_LABELS, row))[target];
    const struct pgb_derivatives derivatives =
        objective->id == PGB_SQUARED_LOG1P_ERROR ? pgb_derivatives_of(margin - pgb_log1p(label), 1)
        : objective->id == PGB_SQUARED_LOG_ERROR ? pgb_squared_log_derivatives(margin, label)
                                                 : pgb_margin_derivatives(objective, margin, label);
    float *stored = pgb_row_stored(rows, row, *objective) + 2 * (size_t)target;
    stored[0] = derivatives.gradient;
    stored[1] = derivatives.hessian;
}

PGB_INLINE struct pgb_derivatives pgb_derivatives_at_origin(const struct pgb_statistic *how,
                                                            float label)
{
    return how->objective.id == PGB_EXPECTILE_ERROR
               ? pgb_expectile_derivatives(how->origin - label, how->quantile)
               : pgb_margin_derivatives(&how->objective, how->origin, label);
}

PGB_INLINE struct pgb_count pgb_row_statistic(const struct pgb_rows *rows, uint32_t row,
                                              const struct pgb_statistic *how)
{
    const struct pgb_count nothing = {PGB_STATISTIC_COUNTERS, 0};
    const float label = pgb_row_label(rows, row);
    const float weight = pgb_row_weight(rows, row);
    switch (how->kind) {
    case PGB_CLASS_HISTOGRAM:
        return (float)(uint32_t)label == label ? pgb_count_weight(how, (uint32_t)label, weight)
                                               : nothing;
    case PGB_LABEL_HISTOGRAM:
        return pgb_count_weight(how, pgb_ordered_bits(label), weight);
    case PGB_LABEL_SUM:
    case PGB_LOG_LABEL_SUM:
        return pgb_count_term(weight * (how->kind == PGB_LABEL_SUM ? label : pgb_log1p(label)));
    case PGB_GRADIENT_SUM:
        return pgb_count_term(weight * pgb_derivatives_at_origin(how, label).gradient);
    case PGB_HESSIAN_SUM:
        return pgb_count_term(weight * pgb_derivatives_at_origin(how, label).hessian);
    case PGB_SQUARED_RESIDUAL_SUM:
        return pgb_count_term(weight * (how->origin - label) * (how->origin - label));
    case PGB_WEIGHT_SUM:
        return pgb_count_term(weight);
    case PGB_RESIDUAL_SUM: {
        const float residual = pgb_row_margins(rows, row)[how->output] - label;
        pgb_store_derivatives(rows, row, how, pgb_residual_derivatives(how, residual));
        return pgb_count_term(weight * sqrtf(fabsf(residual)));
    }
    case PGB_DERIVATIVES_ONLY:
        pgb_store_derivatives(rows, row, how,
                              pgb_costly_derivatives(rows, row, &how->objective, how->output));
        break;
    case PGB_RISK_SETS:
    case PGB_TARGET_DERIVATIVES:
        break;
    }
    return nothing;
}

#endif
