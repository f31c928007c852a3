/* The accelerated failure time model: ln time = margin + noise_scale * z, where the noise z has a
 * fixed distribution. A label is a time or an interval, and the loss is its negative
 * log-likelihood. Working in logarithms keeps the far tails accurate in a float. */
#ifndef PGB_MATH_SURVIVAL_H
#define PGB_MATH_SURVIVAL_H

#include <float.h>

#include "math/loss.h"

#define PGB_LOG_ROOT_TWO_PI 0.918938533F

/* The negative logarithm of a density or a probability, and its first two derivatives in z. */
struct pgb_neg_log {
    float value;
    float slope;
    float curvature;
};

PGB_INLINE struct pgb_neg_log pgb_neg_log_of(float value, float slope, float curvature)
{
    const struct pgb_neg_log result = {value, slope, curvature};
    return result;
}

/* Returns the standard normal hazard at z, minus z, by Laplace's continued fraction. The hazard is
 * the density at z divided by P(Z > z). Accurate for z >= 1.5. */
PGB_INLINE float pgb_normal_excess(float z)
{
    float excess = 0;
    for (int term = 32; term > 0; term--)
        excess = (float)term / (z + excess);
    return excess;
}

/* Returns the standard normal P(0 < Z < z) divided by the density at z, for |z| <= 1.5. */
PGB_INLINE float pgb_normal_middle(float z)
{
    float series = 1;
    for (int odd = 25; odd > 1; odd -= 2)
        series = 1 + series * z * z / (float)odd;
    return series * z;
}

/* Returns -log P(Z > z) and its derivatives, for the standard normal distribution. */
PGB_INLINE struct pgb_neg_log pgb_normal_above(float z)
{
    const float at = z * z / 2 + PGB_LOG_ROOT_TWO_PI;
    const float excess = fabsf(z) < 1.5F ? 0 : pgb_normal_excess(fabsf(z));
    if (z >= 1.5F)
        return pgb_neg_log_of(at + pgb_log(z + excess), z + excess, (z + excess) * excess);
    const float density = pgb_exp(-at);
    const float below = z > -1.5F ? 0.5F + density * pgb_normal_middle(z) : density / (excess - z);
    const float hazard = density / (1 - below);
    return pgb_neg_log_of(-pgb_log1p(-below), hazard, hazard * (hazard - z));
}

PGB_INLINE struct pgb_neg_log pgb_logistic_above(float z)
{
    const float odds = pgb_exp(-fabsf(z));
    return pgb_neg_log_of(pgb_at_least(z, 0) + pgb_log1p(odds), pgb_sigmoid(z),
                          odds / ((1 + odds) * (1 + odds)));
}

/* Returns e^z, the hazard of the extreme-value distribution. z is capped so that the result's
 * square is still a finite float. */
PGB_INLINE float pgb_extreme_hazard(float z)
{
    return pgb_exp(pgb_at_most(z, 40));
}

/* Returns -log P(Z < z) and its derivatives, for the extreme-value distribution. */
PGB_INLINE struct pgb_neg_log pgb_extreme_below(float z)
{
    const float hazard = pgb_extreme_hazard(z);
    if (z < -8)
        return pgb_neg_log_of(hazard / 2 - z, hazard / 2 - 1, hazard / 2);
    if (z > 4)
        return pgb_neg_log_of(0, 0, 0);
    const float ratio = hazard / pgb_expm1(hazard);
    return pgb_neg_log_of(-pgb_log(-pgb_expm1(-hazard)), -ratio, ratio * (ratio - 1 + hazard));
}

PGB_INLINE struct pgb_neg_log pgb_noise_above(enum pgb_noise noise, float z)
{
    if (noise != PGB_EXTREME_NOISE)
        return noise == PGB_NORMAL_NOISE ? pgb_normal_above(z) : pgb_logistic_above(z);
    const float hazard = pgb_extreme_hazard(z);
    return pgb_neg_log_of(hazard, hazard, hazard);
}

PGB_INLINE struct pgb_neg_log pgb_noise_below(enum pgb_noise noise, float z)
{
    if (noise == PGB_EXTREME_NOISE)
        return pgb_extreme_below(z);
    const struct pgb_neg_log mirrored = pgb_noise_above(noise, -z);
    return pgb_neg_log_of(mirrored.value, -mirrored.slope, mirrored.curvature);
}

PGB_INLINE struct pgb_neg_log pgb_noise_density(enum pgb_noise noise, float z)
{
    if (noise == PGB_NORMAL_NOISE)
        return pgb_neg_log_of(z * z / 2 + PGB_LOG_ROOT_TWO_PI, z, 1);
    /* The logistic and extreme-value densities are both e^z times a power of P(Z > z). */
    const float power = noise == PGB_LOGISTIC_NOISE ? 2 : 1;
    const struct pgb_neg_log above = pgb_noise_above(noise, z);
    return pgb_neg_log_of(power * above.value - z, power * above.slope - 1,
                          power * above.curvature);
}

/* Given -log P for a tail and for a smaller tail inside it, returns -log of the difference between
 * the two probabilities, with its derivatives. */
PGB_INLINE struct pgb_neg_log pgb_tail_difference(struct pgb_neg_log outer,
                                                  struct pgb_neg_log inner)
{
    const float gap = pgb_at_least(inner.value - outer.value, 1e-12F);
    if (gap > 40)
        return outer;
    const float odds = 1 / pgb_expm1(gap);
    const float parting = inner.slope - outer.slope;
    return pgb_neg_log_of(outer.value + pgb_log1p(odds), outer.slope - parting * odds,
                          outer.curvature - (inner.curvature - outer.curvature) * odds +
                              parting * odds * parting * (1 + odds));
}

/* Returns -log P(low < Z < low + width) and its derivatives. A narrow interval uses the density at
 * its midpoint. A wider one subtracts two tails on the side where they are small, which loses the
 * least precision. */
PGB_INLINE struct pgb_neg_log pgb_noise_between(enum pgb_noise noise, float low, float width)
{
    const float middle = low + width / 2;
    const struct pgb_neg_log at = pgb_noise_density(noise, middle);
    if (width * pgb_at_least(fabsf(at.slope), 1) < 1.0F / 64)
        return pgb_neg_log_of(at.value - pgb_log(pgb_at_least(width, FLT_MIN)), at.slope,
                              at.curvature);
    if (middle > 0 && low > -1)
        return pgb_tail_difference(pgb_noise_above(noise, low),
                                   pgb_noise_above(noise, low + width));
    return pgb_tail_difference(pgb_noise_below(noise, low + width), pgb_noise_below(noise, low));
}

/* Returns the negative log-likelihood that a time lies between `lower` and `upper`, which are equal
 * for an exact time. A lower bound of 0 or an infinite upper bound leaves that side open. */
PGB_INLINE struct pgb_neg_log pgb_time_neg_log_likelihood(const struct pgb_objective *objective,
                                                          float lower, float upper, float margin)
{
    const float scale = objective->noise_scale;
    const bool from_zero = lower < FLT_MIN;
    if (from_zero && upper > FLT_MAX)
        return pgb_neg_log_of(0, 0, 0);
    const float log_time = pgb_log(from_zero ? pgb_at_least(upper, FLT_MIN) : lower);
    const float z = (log_time - margin) / scale;
    if (from_zero)
        return pgb_noise_below(objective->noise, z);
    if (upper > FLT_MAX)
        return pgb_noise_above(objective->noise, z);
    if (upper > lower)
        return pgb_noise_between(objective->noise, z,
                                 pgb_log1p(pgb_at_most((upper - lower) / lower, FLT_MAX)) / scale);
    const struct pgb_neg_log at = pgb_noise_density(objective->noise, z);
    return pgb_neg_log_of(at.value + log_time + pgb_log(scale), at.slope, at.curvature);
}

/* Returns one row's aft-nloglik. As in XGBoost, the likelihood is floored at 1e-12. */
PGB_INLINE float pgb_aft_loss(const struct pgb_objective *objective, float lower, float upper,
                              float margin)
{
    return pgb_at_most(pgb_time_neg_log_likelihood(objective, lower, upper, margin).value,
                       27.6310211F);
}

/* Returns one row's gradient and hessian. As in XGBoost, both are clamped to a magnitude of 15. */
PGB_INLINE struct pgb_derivatives pgb_aft_derivatives(const struct pgb_objective *objective,
                                                      float lower, float upper, float margin)
{
    const struct pgb_neg_log loss = pgb_time_neg_log_likelihood(objective, lower, upper, margin);
    const float scale = objective->noise_scale;
    return pgb_derivatives_of(
        pgb_at_most(pgb_at_least(-loss.slope / scale, -15), 15),
        pgb_at_most(pgb_at_least(loss.curvature / (scale * scale), PGB_SMALLEST_HESSIAN), 15));
}

#endif
