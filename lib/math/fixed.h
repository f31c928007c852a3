/* Fixed-point arithmetic. Integer sums are exact, so they do not depend on the order of the rows,
 * and that is why pages, threads and devices cannot change a model. */
#ifndef PGB_MATH_FIXED_H
#define PGB_MATH_FIXED_H

#include "math/loss.h"
#include "math/random.h"

enum {
    PGB_GRADIENT_BITS = 23, /* beside the sign */
    PGB_EXPONENTS = 256,
};

/* The largest magnitudes seen, as float bits: these order as the floats do, with NaN on top. */
struct pgb_bounds {
    uint32_t gradient;
    uint32_t hessian;
};

/* Which two of a row's terms make its pair, each times the row's weight. */
enum pgb_moments {
    PGB_DERIVATIVES,
    PGB_SQUARES, /* of the gradient and of the hessian */
    PGB_PRODUCT_AND_ONE,
    PGB_MOMENTS_COUNT,
};

/* How one tree's derivatives become integers. */
struct pgb_quantizer {
    struct pgb_task task;
    uint32_t output;
    enum pgb_moments moments;
    float gradient_scale;
    float hessian_scale;
    uint64_t sequence;
};

PGB_INLINE void pgb_bounds_widen(struct pgb_bounds *bounds, uint32_t gradient, uint32_t hessian)
{
    bounds->gradient = gradient > bounds->gradient ? gradient : bounds->gradient;
    bounds->hessian = hessian > bounds->hessian ? hessian : bounds->hessian;
}

/* The largest power of two that keeps a finite bound within 2^PGB_GRADIENT_BITS. */
PGB_INLINE float pgb_scale_for(uint32_t bound)
{
    const int32_t exponent =
        PGB_GRADIENT_BITS - 1 - ((int32_t)((bound ? bound - 1 : 0) >> 23) - 127);
    return pgb_power_of_two(exponent < 127 ? exponent : 127);
}

/* Rounds up with the probability of the fraction, so that values far below the bound keep their
 * mean. Uses the low 24 bits of `luck`. */
PGB_INLINE int32_t pgb_round_randomly(float value, uint32_t luck)
{
    value = pgb_at_most(pgb_at_least(value, -0x1p30F), 0x1p30F);
    int32_t whole = (int32_t)value;
    whole -= (float)whole > value;
    return whole + ((float)(int32_t)(luck & 0xffffff) * 0x1p-24F < value - (float)whole);
}

/* From a row's weighted derivatives. */
PGB_INLINE struct pgb_derivatives pgb_moments_of(enum pgb_moments moments, struct pgb_derivatives d,
                                                 float weight)
{
    if (moments == PGB_DERIVATIVES || weight == 0)
        return d;
    struct pgb_derivatives terms;
    terms.gradient = d.gradient / weight * (moments == PGB_SQUARES ? d.gradient : d.hessian);
    terms.hessian = moments == PGB_SQUARES ? d.hessian / weight * d.hessian : weight;
    return terms;
}

/* The pair is of use only if the scales suit the bounds that all rows come to. */
PGB_INLINE struct pgb_pair pgb_quantize(const struct pgb_quantizer *how, struct pgb_derivatives d,
                                        uint64_t row_number, struct pgb_bounds *bounds)
{
    pgb_bounds_widen(bounds, pgb_float_bits(d.gradient) & INT32_MAX,
                     pgb_float_bits(d.hessian) & INT32_MAX);
    const uint64_t luck = pgb_random(how->sequence, row_number);
    struct pgb_pair pair;
    pair.gradient = pgb_round_randomly(d.gradient * how->gradient_scale, (uint32_t)luck);
    pair.hessian = pgb_round_randomly(d.hessian * how->hessian_scale, (uint32_t)(luck >> 32));
    return pair;
}

/* Non-negative floats are summed exactly by adding each one's 24-bit significand to the counter of
 * its exponent, in an array of PGB_EXPONENTS. */
PGB_INLINE uint32_t pgb_exponent_of(float value)
{
    return pgb_float_bits(value) >> 23 & 0xff;
}

PGB_INLINE uint32_t pgb_significand_of(float value)
{
    const uint32_t fraction = pgb_float_bits(value) & 0x7fffff;
    return pgb_exponent_of(value) ? fraction | 0x800000 : fraction << 1;
}

static inline double pgb_exact_sum(const uint64_t counters[PGB_EXPONENTS])
{
    double sum = counters[PGB_EXPONENTS - 1] ? (double)INFINITY : 0;
    for (int exponent = 0; exponent < PGB_EXPONENTS - 1; exponent++)
        sum += ldexp((double)counters[exponent], exponent - 127 - 23);
    return sum;
}

#endif
