/* What an objective counts over all the rows. Each row adds a whole number to at most one counter,
 * so the totals do not depend on the rows' order. */
#ifndef PGB_MATH_TALLY_H
#define PGB_MATH_TALLY_H

#include "math/fixed.h"
#include "math/survival.h"

enum {
    PGB_TALLY_BITS = 11,
    PGB_TALLY_COUNTERS = 1 << PGB_TALLY_BITS,
};

enum pgb_tally_kind {
    /* Weights, each in the counter of one digit of a key. */
    PGB_TALLY_CLASSES, /* the key is the label, where that is whole */
    PGB_TALLY_LABELS,  /* the key is pgb_ordered_bits of the label */

    /* Exact weighted sums: PGB_EXPONENTS counters of positive terms, then as many of negative. */
    PGB_TALLY_LOG_LABELS, /* of ln(1 + label) */
    PGB_TALLY_GRADIENTS,  /* at a margin of 0 */
    PGB_TALLY_HESSIANS,
    PGB_TALLY_WEIGHTS,

    /* These also store the row's derivatives for one output. */
    PGB_TALLY_RESIDUALS, /* an exact weighted sum of the roots of their sizes */
    PGB_TALLY_NOTHING,
};

struct pgb_tally {
    struct pgb_task task;
    enum pgb_tally_kind kind;

    /* Only keys that match `prefix` above the digit at `shift` count. It is zero from there down.
     */
    uint32_t prefix;
    uint32_t shift;
    double weight_scale; /* a power of two that makes weights whole */

    uint32_t output;
    float quantile;
    float spread;
};

struct pgb_count {
    uint32_t counter; /* PGB_TALLY_COUNTERS or more for none */
    uint64_t amount;
};

PGB_INLINE struct pgb_count pgb_count_weight(const struct pgb_tally *how, uint32_t key,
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

PGB_INLINE void pgb_row_store(const struct pgb_rows *rows, uint32_t row,
                              const struct pgb_tally *how, struct pgb_derivatives derivatives)
{
    float *stored = pgb_row_stored(rows, row, how->task) + 2 * (size_t)how->output;
    stored[0] = derivatives.gradient;
    stored[1] = derivatives.hessian;
}

/* Absolute error is pseudo-Huber's, with a slope that shrinks as the residuals do. */
PGB_INLINE struct pgb_derivatives pgb_residual_derivatives(const struct pgb_tally *how,
                                                           float residual)
{
    return how->task.objective == PGB_ABSOLUTE_ERROR
               ? pgb_huber_derivatives(residual, how->spread)
               : pgb_quantile_derivatives(residual, how->quantile, how->spread);
}

PGB_INLINE struct pgb_derivatives pgb_heavy_derivatives(const struct pgb_rows *rows, uint32_t row,
                                                        const struct pgb_task *task)
{
    const float margin = pgb_row_margins(rows, row)[0];
    const float label = pgb_row_label(rows, row);
    return task->objective == PGB_AFT
               ? pgb_aft_derivatives(task, label, pgb_row_upper_label(rows, row), margin)
               : pgb_squared_log_derivatives(margin, label);
}

PGB_INLINE struct pgb_count pgb_row_tally(const struct pgb_rows *rows, uint32_t row,
                                          const struct pgb_tally *how)
{
    const struct pgb_count nothing = {PGB_TALLY_COUNTERS, 0};
    const float label = pgb_row_label(rows, row);
    const float weight = pgb_row_weight(rows, row);
    switch (how->kind) {
    case PGB_TALLY_CLASSES:
        return (float)(uint32_t)label == label ? pgb_count_weight(how, (uint32_t)label, weight)
                                               : nothing;
    case PGB_TALLY_LABELS:
        return pgb_count_weight(how, pgb_ordered_bits(label), weight);
    case PGB_TALLY_LOG_LABELS:
        return pgb_count_term(weight * pgb_log1p(label));
    case PGB_TALLY_GRADIENTS:
        return pgb_count_term(weight * pgb_margin_derivatives(&how->task, 0, label).gradient);
    case PGB_TALLY_HESSIANS:
        return pgb_count_term(weight * pgb_margin_derivatives(&how->task, 0, label).hessian);
    case PGB_TALLY_WEIGHTS:
        return pgb_count_term(weight);
    case PGB_TALLY_RESIDUALS: {
        const float residual = pgb_row_margins(rows, row)[how->output] - label;
        pgb_row_store(rows, row, how, pgb_residual_derivatives(how, residual));
        return pgb_count_term(weight * sqrtf(fabsf(residual)));
    }
    case PGB_TALLY_NOTHING:
        pgb_row_store(rows, row, how, pgb_heavy_derivatives(rows, row, &how->task));
        break;
    }
    return nothing;
}

#endif
