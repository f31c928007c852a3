/* Objectives, one row at a time. Their names and rules are in model/objective.c. */
#ifndef PGB_MATH_LOSS_H
#define PGB_MATH_LOSS_H

#include "math/elementary.h"
#include "math/task.h"

/* XGBoost's floor, which keeps a leaf finite when a probability saturates. */
#define PGB_SMALLEST_HESSIAN 1e-16F

/* Weighted, for one output. */
PGB_INLINE struct pgb_derivatives pgb_row_derivatives(const struct pgb_rows *rows, uint32_t row,
                                                      struct pgb_task task, uint32_t output)
{
    const float *margins = pgb_row_margins(rows, row);
    const float label = pgb_row_label(rows, row);
    struct pgb_derivatives result;
    if (task.objective == PGB_SQUARED_ERROR) {
        result.gradient = margins[0] - label;
        result.hessian = 1;
    } else if (task.objective == PGB_LOGISTIC) {
        const float p = pgb_sigmoid(margins[0]);
        result.gradient = p - label;
        result.hessian = pgb_at_least(p * (1 - p), PGB_SMALLEST_HESSIAN);
    } else {
        const float p = pgb_exp(margins[output] - margins[task.outputs]);
        result.gradient = label == (float)output ? p - 1 : p;
        result.hessian = pgb_at_least(2 * p * (1 - p), PGB_SMALLEST_HESSIAN);
    }
    const float weight = pgb_row_weight(rows, row);
    result.gradient *= weight;
    result.hessian *= weight;
    return result;
}

/* Turns one row's margins into predictions, in place. */
PGB_INLINE void pgb_transform(struct pgb_task task, float *margins)
{
    if (task.objective == PGB_LOGISTIC) {
        margins[0] = pgb_sigmoid(margins[0]);
    } else if (task.objective == PGB_SOFTPROB) {
        const float largest = pgb_largest(margins, task.outputs);
        float sum = 0;
        for (uint32_t output = 0; output < task.outputs; output++)
            sum += margins[output] = pgb_exp(margins[output] - largest);
        for (uint32_t output = 0; output < task.outputs; output++)
            margins[output] /= sum;
    }
}

#endif
