/* The objectives' formulas for one row: link functions, gradients and hessians. Everything else
 * about an objective is in its descriptor, in objective/descriptors.c.
 *
 * Each gradient is the true gradient of the loss. Where the true hessian is small enough to make a
 * leaf overshoot, the formulas use the larger value that XGBoost 3.5 uses. */
#ifndef PGB_MATH_LOSS_H
#define PGB_MATH_LOSS_H

#include "math/elementary.h"
#include "math/rows.h"

enum pgb_objective_id {
    PGB_SQUARED_ERROR,
    PGB_SQUARED_LOG1P_ERROR,
    PGB_SQUARED_LOG_ERROR,
    PGB_LOGISTIC_REGRESSION,
    PGB_PSEUDO_HUBER,
    PGB_ABSOLUTE_ERROR,
    PGB_QUANTILE_ERROR,
    PGB_EXPECTILE_ERROR,
    PGB_NORMAL,
    PGB_GAMMA,
    PGB_TWEEDIE,
    PGB_POISSON,
    PGB_LOGISTIC,
    PGB_LOGIT_RAW,
    PGB_HINGE,
    PGB_SOFTPROB,
    PGB_SOFTMAX,
    PGB_RANK_NDCG,
    PGB_RANK_PAIRWISE,
    PGB_RANK_MAP,
    PGB_AFT,
    PGB_COX,
    PGB_OBJECTIVE_COUNT,
};

/* How margins become predictions. */
enum pgb_link {
    PGB_IDENTITY_LINK,
    PGB_LOGIT_LINK,
    PGB_LOG_LINK,
    PGB_LOG1P_LINK,   /* the margin is ln(1 + prediction) */
    PGB_SIGN_LINK,    /* predicts 1 for a positive margin, and otherwise 0 */
    PGB_SOFTMAX_LINK, /* predicts each class's probability */
    PGB_ARGMAX_LINK,  /* predicts the number of the most likely class */
    PGB_ORDERED_LINK, /* each output is the one before it plus pgb_ordered_gap of its margin */
};

/* The distribution of the noise in survival:aft: XGBoost's aft_loss_distribution. */
enum pgb_noise {
    PGB_NORMAL_NOISE,
    PGB_LOGISTIC_NOISE,
    PGB_EXTREME_NOISE,
};

/* How a ranking objective chooses pairs of rows: XGBoost's lambdarank_pair_method. */
enum pgb_pair_method {
    PGB_PAIRS_TOP_K,
    PGB_PAIRS_MEAN,
};

enum {
    PGB_MAX_QUANTILES = 32
};

/* An objective with its parameters. Kernels take this struct by value. */
struct pgb_objective {
    enum pgb_objective_id id;
    uint32_t outputs;
    /* Floats that each row keeps after its margins, for stored derivatives and their scratch space.
     * 0 if the derivatives are computed inline. */
    uint32_t stored_floats;
    enum pgb_link link; /* copied from the objective's descriptor, which kernels cannot read */

    /* The objectives' parameters, which the descriptors link to their public names. */
    float max_delta_step;   /* largest leaf value before eta; 0 for no limit */
    float scale_pos_weight; /* 0 means the same as 1 */
    float huber_slope;
    float tweedie_power;
    enum pgb_noise noise;
    float noise_scale;
    uint32_t pair_count; /* pairs for each row in ranking; 0 for the pair method's default */
    enum pgb_pair_method pair_method;
    bool normalizes_queries;
    bool normalizes_scores;
    bool exponential_gain;
    bool unbiased; /* ranking corrects for position bias */
    float bias_norm;
    /* The quantile or expectile of each output. A kernel must index this array through a pointer
     * to a __grid_constant__ argument, because indexing a copy would put the copy in local
     * memory. */
    float quantiles[PGB_MAX_QUANTILES];
};

struct pgb_derivatives {
    float gradient;
    float hessian;
};

/* Returns the bytes that one row takes in the margins array, where its floats are:
 *
 *     | a margin for each output | their log-sum-exp, if there are several | stored_floats |
 */
PGB_INLINE uint32_t pgb_margin_bytes(struct pgb_objective objective)
{
    return (objective.outputs + (objective.outputs > 1) + objective.stored_floats) *
           (uint32_t)sizeof(float);
}

/* Returns a row's stored floats. They start with the gradient and hessian of each output, not yet
 * multiplied by the row's weight. */
PGB_INLINE float *pgb_row_stored(const struct pgb_rows *rows, uint32_t row,
                                 struct pgb_objective objective)
{
    return pgb_row_margins(rows, row) + objective.outputs + (objective.outputs > 1);
}

/* Applies the inverse link to one margin. The multiclass and ordered links need all of a row's
 * margins, so for them this returns the margin unchanged. */
PGB_INLINE float pgb_prediction_of(enum pgb_link link, float margin)
{
    switch (link) {
    case PGB_LOGIT_LINK:
        return pgb_sigmoid(margin);
    case PGB_LOG_LINK:
        return pgb_exp(margin);
    case PGB_LOG1P_LINK:
        return pgb_expm1(margin);
    case PGB_SIGN_LINK:
        return margin > 0 ? 1.0F : 0.0F;
    default:
        return margin;
    }
}

/* Returns the class with the largest margin, or the first such class if several tie. */
PGB_INLINE uint32_t pgb_argmax(const float *margins, uint32_t classes)
{
    uint32_t best = 0;
    for (uint32_t output = 1; output < classes; output++)
        best = margins[output] > margins[best] ? output : best;
    return best;
}

/* Returns the position that values[index] would have after a stable ascending sort. */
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

#define PGB_SMALLEST_GAP 1e-6F

/* Under the ordered link, an output's distance above the one before it, so that none can cross. */
PGB_INLINE float pgb_ordered_gap(float margin)
{
    return PGB_SMALLEST_GAP + pgb_softplus(margin);
}

PGB_INLINE uint32_t pgb_predictions_per_row(struct pgb_objective objective)
{
    return objective.link == PGB_ARGMAX_LINK ? 1 : objective.outputs;
}

/* Replaces one row's margins with its predictions, of which there are pgb_predictions_per_row. */
PGB_INLINE void pgb_transform(struct pgb_objective objective, float *margins)
{
    if (objective.link == PGB_SOFTMAX_LINK)
        pgb_softmax(margins, objective.outputs);
    else if (objective.link == PGB_ARGMAX_LINK)
        margins[0] = (float)pgb_argmax(margins, objective.outputs);
    else if (objective.link == PGB_ORDERED_LINK)
        for (uint32_t output = 1; output < objective.outputs; output++)
            margins[output] = margins[output - 1] + pgb_ordered_gap(margins[output]);
    else
        for (uint32_t output = 0; output < objective.outputs; output++)
            margins[output] = pgb_prediction_of(objective.link, margins[output]);
}

/* XGBoost's minimum hessian, which keeps a leaf finite when a probability reaches 0 or 1. */
#define PGB_SMALLEST_HESSIAN 1e-16F

PGB_INLINE struct pgb_derivatives pgb_derivatives_of(float gradient, float hessian)
{
    const struct pgb_derivatives result = {gradient, hessian};
    return result;
}

PGB_INLINE struct pgb_derivatives pgb_scale_derivatives(struct pgb_derivatives d, float weight)
{
    return pgb_derivatives_of(d.gradient * weight, d.hessian * weight);
}

/* Logistic loss. `positive_factor` is scale_pos_weight. The early return skips a hard-to-predict
 * branch on the label when that factor has no effect. */
PGB_INLINE struct pgb_derivatives pgb_logistic_derivatives(float margin, float label,
                                                           float positive_factor)
{
    const float p = pgb_sigmoid(margin);
    const struct pgb_derivatives d =
        pgb_derivatives_of(p - label, pgb_at_least(p * (1 - p), PGB_SMALLEST_HESSIAN));
    if (positive_factor == 0 || positive_factor == 1)
        return d;
    return pgb_scale_derivatives(d, label == 1 ? positive_factor : 1);
}

/* Softmax loss for one class. The hessian is the gradient's magnitude, so that no leaf value
 * exceeds 1 in size, however rare the class is. */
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
    const float residual = pgb_log1p(margin) - pgb_log1p(label);
    const float slope = 1 / (1 + margin);
    return pgb_derivatives_of(residual * slope,
                              pgb_at_least((1 - residual) * slope * slope, 1e-6F));
}

/* Pseudo-Huber loss. The hessian is the curvature of the parabola that bounds the loss from above
 * and touches it at `residual`. */
PGB_INLINE struct pgb_derivatives pgb_huber_derivatives(float residual, float slope)
{
    const float ratio = residual / slope;
    const float curvature = 1 / sqrtf(1 + ratio * ratio);
    return pgb_derivatives_of(residual * curvature, curvature);
}

/* Tweedie loss, which is Poisson loss at power 1 and gamma loss at power 2. The hessian equals the
 * true second derivative if the power is 1.5, or if the prediction equals the label. */
PGB_INLINE struct pgb_derivatives pgb_tweedie_derivatives(float margin, float label, float power)
{
    const float up = label * pgb_exp((1 - power) * margin);
    const float down = pgb_exp((2 - power) * margin);
    return pgb_derivatives_of(down - up, (power * up + (3 - power) * down) * (1.0F / 3));
}

/* Pinball loss, with its corner smoothed by a tanh. The loss is multiplied by `spread`, the typical
 * size of a residual, so the gradient has the labels' unit and the hessian has no unit. */
PGB_INLINE struct pgb_derivatives pgb_quantile_derivatives(float residual, float quantile,
                                                           float spread)
{
    const float corner = 0.04F; /* width of the smoothed corner, as a fraction of `spread` */
    const float x = residual / (corner * spread);
    const float rise = pgb_expm1(2 * x);
    const float step = rise / (rise + 2);
    const float chord = x == 0 ? 1 : pgb_at_least(step / x, 3e-4F);
    return pgb_derivatives_of(spread * ((step + 1) / 2 - quantile), chord * (0.5F / corner));
}

/* Expectile loss: squared error, with the weight `alpha` where the label is above the prediction
 * and 1 - alpha elsewhere. */
PGB_INLINE struct pgb_derivatives pgb_expectile_derivatives(float residual, float alpha)
{
    const float weight = residual < 0 ? alpha : 1 - alpha;
    return pgb_derivatives_of(weight * residual, weight);
}

/* The derivatives of the sum of all the expectiles' losses by one margin, which moves its own
 * output and every later one. The hessian leaves out the link's curvature (Gauss-Newton). */
PGB_INLINE struct pgb_derivatives pgb_ordered_derivatives(const struct pgb_objective *objective,
                                                          const float *margins, float label,
                                                          uint32_t output)
{
    struct pgb_derivatives sum = {0, 0};
    float prediction = margins[0];
    for (uint32_t other = 0; other < objective->outputs; other++) {
        prediction += other > 0 ? pgb_ordered_gap(margins[other]) : 0;
        if (other < output)
            continue;
        const struct pgb_derivatives own =
            pgb_expectile_derivatives(prediction - label, objective->quantiles[other]);
        sum = pgb_derivatives_of(sum.gradient + own.gradient, sum.hessian + own.hessian);
    }
    const float slope = output > 0 ? pgb_sigmoid(margins[output]) : 1;
    return pgb_derivatives_of(slope * sum.gradient, slope * slope * sum.hessian);
}

/* Added to each squared residual, so that a mean which fits exactly leaves the variance above 0. */
#define PGB_SMALLEST_VARIANCE 0x1p-23F

/* The normal distribution's negative log-likelihood. Output 0 is the mean and output 1 is the log
 * of the variance, whose hessian keeps a leaf between -3 and 1.5. */
PGB_INLINE struct pgb_derivatives pgb_normal_derivatives(const float *margins, float label,
                                                         uint32_t output)
{
    const float residual = margins[0] - label;
    const float precision = pgb_exp(-margins[1]);
    if (output == 0)
        return pgb_derivatives_of(residual * precision, precision);
    const float squared_z = (residual * residual + PGB_SMALLEST_VARIANCE) * precision;
    return pgb_derivatives_of((1 - squared_z) / 2, (1 + 2 * squared_z) / 6);
}

/* Returns the unweighted derivatives of a single-output objective whose formula is cheap enough to
 * inline in every kernel. Costlier objectives store their derivatives; see math/statistic.h. */
PGB_INLINE struct pgb_derivatives pgb_margin_derivatives(const struct pgb_objective *objective,
                                                         float margin, float label)
{
    const enum pgb_objective_id id = objective->id;
    if (id == PGB_SQUARED_ERROR)
        return pgb_derivatives_of(margin - label, 1);
    if (id == PGB_LOGISTIC || id == PGB_LOGIT_RAW || id == PGB_LOGISTIC_REGRESSION)
        return pgb_logistic_derivatives(margin, label, objective->scale_pos_weight);
    if (id == PGB_HINGE)
        return pgb_hinge_derivatives(margin, label);
    if (id == PGB_PSEUDO_HUBER)
        return pgb_huber_derivatives(margin - label, objective->huber_slope);
    return pgb_tweedie_derivatives(margin, label,
                                   id == PGB_POISSON ? 1
                                   : id == PGB_GAMMA ? 2
                                                     : objective->tweedie_power);
}

/* Returns a row's gradient and hessian for one output, multiplied by the row's weight. */
PGB_INLINE struct pgb_derivatives pgb_row_derivatives(const struct pgb_rows *rows, uint32_t row,
                                                      struct pgb_objective objective,
                                                      uint32_t output)
{
    const float *margins = pgb_row_margins(rows, row);
    const float label = pgb_row_label(rows, row);
    struct pgb_derivatives result;
    if (objective.stored_floats > 0) {
        const float *stored = pgb_row_stored(rows, row, objective) + 2 * (size_t)output;
        result = pgb_derivatives_of(stored[0], stored[1]);
    } else if (objective.outputs > 1) {
        result = pgb_class_derivatives(margins[output] - margins[objective.outputs],
                                       label == (float)output);
    } else {
        result = pgb_margin_derivatives(&objective, margins[0], label);
    }
    return pgb_scale_derivatives(result, pgb_row_weight(rows, row));
}

#endif
