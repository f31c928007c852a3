/* Metrics, one row at a time. Their names and rules are in score/metrics.c. */
#ifndef PGB_MATH_METRIC_H
#define PGB_MATH_METRIC_H

#include "math/fixed.h"

enum pgb_metric {
    PGB_RMSE,
    PGB_MAE,
    PGB_LOGLOSS,
    PGB_ERROR_RATE,
    PGB_MLOGLOSS,
    PGB_MERROR,
    PGB_METRIC_COUNT,
};

struct pgb_scoring {
    struct pgb_task task;
    enum pgb_metric metric;
};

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
