/* The accelerated failure time model: ln time = margin + noise_scale * z, with z from a fixed
 * distribution. A label is a time or an interval, and the loss is minus the logarithm of its
 * likelihood. Everything stays in logarithms, so that far tails keep their digits in a float. */
#ifndef PGB_MATH_SURVIVAL_H
#define PGB_MATH_SURVIVAL_H

#include <float.h>

#include "math/loss.h"

#define PGB_LOG_ROOT_TWO_PI 0.918938533F

/* Minus the logarithm of a density or a probability, and its first two derivatives in z. */
struct pgb_surprise {
    float value;
    float slope;
    float bend;
};

PGB_INLINE struct pgb_surprise pgb_surprise_of(float value, float slope, float bend)
{
    const struct pgb_surprise result = {value, slope, bend};
    return result;
}

/* The normal density over the probability beyond z, less z, by Laplace's continued fraction. For z
 * of 1.5 and more. */
PGB_INLINE float pgb_normal_excess(float z)
{
    float excess = 0;
    for (int term = 32; term > 0; term--)
        excess = (float)term / (z + excess);
    return excess;
}

/* The normal probability between 0 and z, over the density at z. For z within 1.5 of 0. */
PGB_INLINE float pgb_normal_middle(float z)
{
    float series = 1;
    for (int odd = 25; odd > 1; odd -= 2)
        series = 1 + series * z * z / (float)odd;
    return series * z;
}

PGB_INLINE struct pgb_surprise pgb_normal_above(float z)
{
    const float at = z * z / 2 + PGB_LOG_ROOT_TWO_PI;
    const float excess = fabsf(z) < 1.5F ? 0 : pgb_normal_excess(fabsf(z));
    if (z >= 1.5F)
        return pgb_surprise_of(at + pgb_log(z + excess), z + excess, (z + excess) * excess);
    const float density = pgb_exp(-at);
    const float below = z > -1.5F ? 0.5F + density * pgb_normal_middle(z) : density / (excess - z);
    const float hazard = density / (1 - below);
    return pgb_surprise_of(-pgb_log1p(-below), hazard, hazard * (hazard - z));
}

PGB_INLINE struct pgb_surprise pgb_logistic_above(float z)
{
    const float odds = pgb_exp(-fabsf(z));
    return pgb_surprise_of(pgb_at_least(z, 0) + pgb_log1p(odds), pgb_sigmoid(z),
                           odds / ((1 + odds) * (1 + odds)));
}

/* The bound keeps its square finite. */
PGB_INLINE float pgb_extreme_hazard(float z)
{
    return pgb_exp(pgb_at_most(z, 40));
}

PGB_INLINE struct pgb_surprise pgb_extreme_below(float z)
{
    const float hazard = pgb_extreme_hazard(z);
    if (z < -8)
        return pgb_surprise_of(hazard / 2 - z, hazard / 2 - 1, hazard / 2);
    if (z > 4)
        return pgb_surprise_of(0, 0, 0);
    const float ratio = hazard / pgb_expm1(hazard);
    return pgb_surprise_of(-pgb_log(-pgb_expm1(-hazard)), -ratio, ratio * (ratio - 1 + hazard));
}

PGB_INLINE struct pgb_surprise pgb_noise_above(enum pgb_noise noise, float z)
{
    if (noise != PGB_EXTREME_NOISE)
        return noise == PGB_NORMAL_NOISE ? pgb_normal_above(z) : pgb_logistic_above(z);
    const float hazard = pgb_extreme_hazard(z);
    return pgb_surprise_of(hazard, hazard, hazard);
}

PGB_INLINE struct pgb_surprise pgb_noise_below(enum pgb_noise noise, float z)
{
    if (noise == PGB_EXTREME_NOISE)
        return pgb_extreme_below(z);
    const struct pgb_surprise mirrored = pgb_noise_above(noise, -z);
    return pgb_surprise_of(mirrored.value, -mirrored.slope, mirrored.bend);
}

PGB_INLINE struct pgb_surprise pgb_noise_at(enum pgb_noise noise, float z)
{
    if (noise == PGB_NORMAL_NOISE)
        return pgb_surprise_of(z * z / 2 + PGB_LOG_ROOT_TWO_PI, z, 1);
    /* Both other densities are e^z times a power of the probability above z. */
    const float power = noise == PGB_LOGISTIC_NOISE ? 2 : 1;
    const struct pgb_surprise above = pgb_noise_above(noise, z);
    return pgb_surprise_of(power * above.value - z, power * above.slope - 1, power * above.bend);
}

/* Of the probability of one tail less that of a smaller one inside it. */
PGB_INLINE struct pgb_surprise pgb_tail_less(struct pgb_surprise outer, struct pgb_surprise inner)
{
    const float gap = pgb_at_least(inner.value - outer.value, 1e-12F);
    if (gap > 40)
        return outer;
    const float odds = 1 / pgb_expm1(gap);
    const float parting = inner.slope - outer.slope;
    return pgb_surprise_of(outer.value + pgb_log1p(odds), outer.slope - parting * odds,
                           outer.bend - (inner.bend - outer.bend) * odds +
                               parting * odds * parting * (1 + odds));
}

/* Where the density hardly changes, its middle stands for it. Otherwise this subtracts the pair of
 * tails that are small, which loses the fewest digits. */
PGB_INLINE struct pgb_surprise pgb_noise_between(enum pgb_noise noise, float low, float width)
{
    const float middle = low + width / 2;
    const struct pgb_surprise at = pgb_noise_at(noise, middle);
    if (width * pgb_at_least(fabsf(at.slope), 1) < 1.0F / 64)
        return pgb_surprise_of(at.value - pgb_log(pgb_at_least(width, FLT_MIN)), at.slope, at.bend);
    if (middle > 0 && low > -1)
        return pgb_tail_less(pgb_noise_above(noise, low), pgb_noise_above(noise, low + width));
    return pgb_tail_less(pgb_noise_below(noise, low + width), pgb_noise_below(noise, low));
}

/* A lower bound of 0 and an infinite upper one are no bounds. */
PGB_INLINE struct pgb_surprise pgb_time_surprise(const struct pgb_task *task, float lower,
                                                 float upper, float margin)
{
    const float scale = task->noise_scale;
    const bool from_zero = lower < FLT_MIN;
    if (from_zero && upper > FLT_MAX)
        return pgb_surprise_of(0, 0, 0);
    const float log_time = pgb_log(from_zero ? pgb_at_least(upper, FLT_MIN) : lower);
    const float z = (log_time - margin) / scale;
    if (from_zero)
        return pgb_noise_below(task->noise, z);
    if (upper > FLT_MAX)
        return pgb_noise_above(task->noise, z);
    if (upper > lower)
        return pgb_noise_between(task->noise, z,
                                 pgb_log1p(pgb_at_most((upper - lower) / lower, FLT_MAX)) / scale);
    const struct pgb_surprise at = pgb_noise_at(task->noise, z);
    return pgb_surprise_of(at.value + log_time + pgb_log(scale), at.slope, at.bend);
}

/* As in XGBoost, no likelihood counts as less than 1e-12. */
PGB_INLINE float pgb_aft_loss(const struct pgb_task *task, float lower, float upper, float margin)
{
    return pgb_at_most(pgb_time_surprise(task, lower, upper, margin).value, 27.6310211F);
}

/* As in XGBoost, neither passes 15. */
PGB_INLINE struct pgb_derivatives pgb_aft_derivatives(const struct pgb_task *task, float lower,
                                                      float upper, float margin)
{
    const struct pgb_surprise surprise = pgb_time_surprise(task, lower, upper, margin);
    const float scale = task->noise_scale;
    return pgb_derivatives_of(
        pgb_at_most(pgb_at_least(-surprise.slope / scale, -15), 15),
        pgb_at_most(pgb_at_least(surprise.bend / (scale * scale), PGB_SMALLEST_HESSIAN), 15));
}

#endif
