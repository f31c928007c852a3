/* Objectives, one row at a time. Their names and rules are in model/objective.c.
 *
 * Every gradient is the loss's own. Where the true hessian would let a leaf overshoot, it gives way
 * to the larger curvature that XGBoost 3.5 uses. */
#ifndef PGB_MATH_LOSS_H
#define PGB_MATH_LOSS_H

#include "math/link.h"

/* XGBoost's floor, which keeps a leaf finite when a probability saturates. */
#define PGB_SMALLEST_HESSIAN 1e-16F

PGB_INLINE struct pgb_derivatives pgb_derivatives_of(float gradient, float hessian)
{
    const struct pgb_derivatives result = {gradient, hessian};
    return result;
}

PGB_INLINE struct pgb_derivatives pgb_weighed(struct pgb_derivatives d, float weight)
{
    return pgb_derivatives_of(d.gradient * weight, d.hessian * weight);
}

/* A branch on the label would often be mispredicted, so only a factor that matters pays for one. */
PGB_INLINE struct pgb_derivatives pgb_logistic_derivatives(float margin, float label,
                                                           float positive_factor)
{
    const float p = pgb_sigmoid(margin);
    const struct pgb_derivatives d =
        pgb_derivatives_of(p - label, pgb_at_least(p * (1 - p), PGB_SMALLEST_HESSIAN));
    if (positive_factor == 0 || positive_factor == 1)
        return d;
    return pgb_weighed(d, label == 1 ? positive_factor : 1);
}

/* With this curvature no leaf passes 1, however rare its class. */
PGB_INLINE struct pgb_derivatives pgb_class_derivatives(float log_probability, bool is_label)
{
    const float gradient = pgb_exp(log_probability) - (is_label ? 1.0F : 0.0F);
    return pgb_derivatives_of(gradient, pgb_at_least(fabsf(gradient), PGB_SMALLEST_HESSIAN));
}

PGB_INLINE struct pgb_derivatives pgb_hinge_derivatives(float margin, float label)
{
    const float sign = 2 * label - 1;
    return margin * sign < 1 ? pgb_derivatives_of(-sign, 1)
                             : pgb_derivatives_of(0, PGB_SMALLEST_HESSIAN);
}

PGB_INLINE struct pgb_derivatives pgb_squared_log_derivatives(float margin, float label)
{
    margin = pgb_at_least(margin, -1 + 1e-6F);
    const float miss = pgb_log1p(margin) - pgb_log1p(label);
    const float slope = 1 / (1 + margin);
    return pgb_derivatives_of(miss * slope, pgb_at_least((1 - miss) * slope * slope, 1e-6F));
}

/* The curvature is that of the parabola that touches the loss from above. */
PGB_INLINE struct pgb_derivatives pgb_huber_derivatives(float residual, float slope)
{
    const float ratio = residual / slope;
    const float curvature = 1 / sqrtf(1 + ratio * ratio);
    return pgb_derivatives_of(residual * curvature, curvature);
}

/* Poisson's power is 1 and gamma's is 2. The curvature is the true one at 1.5, and at any power
 * where the prediction equals the label. */
PGB_INLINE struct pgb_derivatives pgb_tweedie_derivatives(float margin, float label, float power)
{
    const float up = label * pgb_exp((1 - power) * margin);
    const float down = pgb_exp((2 - power) * margin);
    return pgb_derivatives_of(down - up, (power * up + (3 - power) * down) * (1.0F / 3));
}

/* The pinball loss with its corner rounded by a tanh, times `spread`, the residuals' typical size.
 * That factor gives the gradient the labels' unit, and leaves the hessian with none. */
PGB_INLINE struct pgb_derivatives pgb_quantile_derivatives(float residual, float quantile,
                                                           float spread)
{
    const float corner = 0.04F; /* of the spread */
    const float x = residual / (corner * spread);
    const float rise = pgb_expm1(2 * x);
    const float step = rise / (rise + 2);
    const float chord = x == 0 ? 1 : pgb_at_least(step / x, 3e-4F);
    return pgb_derivatives_of(spread * ((step + 1) / 2 - quantile), chord * (0.5F / corner));
}

/* For the objectives of one output that are light enough for every kernel to carry. The others'
 * derivatives are stored: see tally.h. */
PGB_INLINE struct pgb_derivatives pgb_margin_derivatives(const struct pgb_task *task, float margin,
                                                         float label)
{
    const enum pgb_objective objective = task->objective;
    if (objective == PGB_SQUARED_ERROR)
        return pgb_derivatives_of(margin - label, 1);
    if (objective == PGB_LOGISTIC || objective == PGB_LOGIT_RAW ||
        objective == PGB_LOGISTIC_REGRESSION)
        return pgb_logistic_derivatives(margin, label, task->scale_pos_weight);
    if (objective == PGB_HINGE)
        return pgb_hinge_derivatives(margin, label);
    if (objective == PGB_PSEUDO_HUBER)
        return pgb_huber_derivatives(margin - label, task->huber_slope);
    return pgb_tweedie_derivatives(margin, label,
                                   objective == PGB_POISSON ? 1
                                   : objective == PGB_GAMMA ? 2
                                                            : task->tweedie_power);
}

/* Weighted, for one output. */
PGB_INLINE struct pgb_derivatives pgb_row_derivatives(const struct pgb_rows *rows, uint32_t row,
                                                      struct pgb_task task, uint32_t output)
{
    const float *margins = pgb_row_margins(rows, row);
    const float label = pgb_row_label(rows, row);
    struct pgb_derivatives result;
    if (task.stored_floats > 0) {
        const float *stored = pgb_row_stored(rows, row, task) + 2 * (size_t)output;
        result = pgb_derivatives_of(stored[0], stored[1]);
    } else if (task.outputs > 1) {
        result =
            pgb_class_derivatives(margins[output] - margins[task.outputs], label == (float)output);
    } else {
        result = pgb_margin_derivatives(&task, margins[0], label);
    }
    return pgb_weighed(result, pgb_row_weight(rows, row));
}

#endif
