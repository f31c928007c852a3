/* How margins become predictions. */
#ifndef PGB_MATH_LINK_H
#define PGB_MATH_LINK_H

#include "math/elementary.h"
#include "math/task.h"

enum pgb_link {
    PGB_IDENTITY_LINK,
    PGB_LOGIT_LINK,
    PGB_LOG_LINK,
    PGB_SIGN_LINK,      /* 1 above 0, and otherwise 0 */
    PGB_SOFTMAX_LINK,   /* each class's probability */
    PGB_LIKELIEST_LINK, /* the number of one class */
};

PGB_INLINE enum pgb_link pgb_link_of(enum pgb_objective objective)
{
    switch (objective) {
    case PGB_LOGISTIC_REGRESSION:
    case PGB_LOGISTIC:
        return PGB_LOGIT_LINK;
    case PGB_GAMMA:
    case PGB_TWEEDIE:
    case PGB_POISSON:
    case PGB_AFT:
        return PGB_LOG_LINK;
    case PGB_HINGE:
        return PGB_SIGN_LINK;
    case PGB_SOFTPROB:
        return PGB_SOFTMAX_LINK;
    case PGB_SOFTMAX:
        return PGB_LIKELIEST_LINK;
    default:
        return PGB_IDENTITY_LINK;
    }
}

/* The prediction for one margin, where outputs do not depend on one another. */
PGB_INLINE float pgb_prediction_of(enum pgb_objective objective, float margin)
{
    switch (pgb_link_of(objective)) {
    case PGB_LOGIT_LINK:
        return pgb_sigmoid(margin);
    case PGB_LOG_LINK:
        return pgb_exp(margin);
    case PGB_SIGN_LINK:
        return margin > 0 ? 1.0F : 0.0F;
    default:
        return margin;
    }
}

/* The first, if several tie. */
PGB_INLINE uint32_t pgb_likeliest(const float *margins, uint32_t classes)
{
    uint32_t likeliest = 0;
    for (uint32_t output = 1; output < classes; output++)
        likeliest = margins[output] > margins[likeliest] ? output : likeliest;
    return likeliest;
}

/* How many of the values come before number `index`, from the least up. Equals keep their order. */
PGB_INLINE uint32_t pgb_rank_among(const float *values, uint32_t count, uint32_t index)
{
    uint32_t rank = 0;
    for (uint32_t other = 0; other < count; other++)
        rank += other < index ? values[other] <= values[index] : values[other] < values[index];
    return rank;
}

PGB_INLINE void pgb_softmax(float *margins, uint32_t classes)
{
    const float largest = pgb_largest(margins, classes);
    float sum = 0;
    for (uint32_t output = 0; output < classes; output++)
        sum += margins[output] = pgb_exp(margins[output] - largest);
    for (uint32_t output = 0; output < classes; output++)
        margins[output] /= sum;
}

PGB_INLINE uint32_t pgb_predictions_a_row(struct pgb_task task)
{
    return task.objective == PGB_SOFTMAX ? 1 : task.outputs;
}

/* Turns one row's margins into its pgb_predictions_a_row predictions, in place. */
PGB_INLINE void pgb_transform(struct pgb_task task, float *margins)
{
    const enum pgb_link link = pgb_link_of(task.objective);
    if (link == PGB_SOFTMAX_LINK)
        pgb_softmax(margins, task.outputs);
    else if (link == PGB_LIKELIEST_LINK)
        margins[0] = (float)pgb_likeliest(margins, task.outputs);
    else
        margins[0] = pgb_prediction_of(task.objective, margins[0]);
}

#endif
