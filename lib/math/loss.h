/* Objectives and metrics, one row at a time. Their names and rules are in model/objective.c. */
#ifndef PGB_MATH_LOSS_H
#define PGB_MATH_LOSS_H

#include "math/elementary.h"
#include "math/rows.h"

enum pgb_objective {
    PGB_SQUARED_ERROR,
    PGB_LOGISTIC,
    PGB_SOFTPROB,
    PGB_OBJECTIVE_COUNT,
};

enum pgb_metric {
    PGB_RMSE,
    PGB_MAE,
    PGB_LOGLOSS,
    PGB_ERROR_RATE,
    PGB_MLOGLOSS,
    PGB_MERROR,
    PGB_METRIC_COUNT,
};

struct pgb_task {
    enum pgb_objective objective;
    uint32_t outputs;
};

struct pgb_derivatives {
    float gradient;
    float hessian;
};

/* XGBoost's floor, which keeps a leaf finite when a probability saturates. */
#define PGB_SMALLEST_HESSIAN 1e-16F

PGB_INLINE uint32_t pgb_margin_bytes(struct pgb_task task)
{
    return (task.outputs + (task.outputs > 1)) * (uint32_t)sizeof(float);
}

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

PGB_INLINE float pgb_class_loss(enum pgb_metric metric, const float *margins, uint32_t classes,
                                float label)
{
    uint32_t likeliest = 0;
    float own_margin = 0;
    for (uint32_t output = 0; output < classes; output++) {
        if (margins[output] > margins[likeliest])
            likeliest = output;
        if (label == (float)output)
            own_margin = margins[output];
    }
    return metric == PGB_MERROR ? (float)(label != (float)likeliest)
                                : margins[classes] - own_margin;
}

/* The row's weighted share of a metric's numerator; never negative. */
PGB_INLINE float pgb_row_loss(const struct pgb_rows *rows, uint32_t row, struct pgb_task task,
                              enum pgb_metric metric)
{
    const float *margins = pgb_row_margins(rows, row);
    const float margin = margins[0];
    const float label = pgb_row_label(rows, row);
    float loss = 0;
    if (metric == PGB_RMSE || metric == PGB_MAE) {
        const float miss = (task.objective == PGB_LOGISTIC ? pgb_sigmoid(margin) : margin) - label;
        loss = metric == PGB_RMSE ? miss * miss : miss;
    } else if (metric == PGB_LOGLOSS) {
        loss = pgb_at_least(margin, 0) - label * margin + pgb_log(1 + pgb_exp(-fabsf(margin)));
    } else if (metric == PGB_ERROR_RATE) {
        loss = margin > 0 ? 1 - label : label;
    } else {
        loss = pgb_class_loss(metric, margins, task.outputs, label);
    }
    return fabsf(loss * pgb_row_weight(rows, row));
}

#endif
