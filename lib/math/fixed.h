/* Gradient quantization, and exact sums of floats. Integer sums do not depend on the order of the
 * rows, which is why page sizes, threads and devices cannot change a model. */
#ifndef PGB_MATH_FIXED_H
#define PGB_MATH_FIXED_H

#include "math/loss.h"
#include "math/random.h"

enum {
    PGB_GRADIENT_BITS = 23, /* not counting the sign; see pgb_gradient_bits */
    PGB_EXPONENTS = 256,
    PGB_NOT_FINITE = PGB_EXPONENTS, /* the magnitude assigned to infinity and NaN */
    PGB_MAGNITUDES,
    PGB_OUTLIER_BITS = 30, /* a quantized value beyond 2^30 is an outlier */
    PGB_SUM_BITS = 62,     /* the scales keep every sum within 2^62 */
};

/* Counts of the rows' gradients and hessians by binary magnitude (see pgb_magnitude_of). */
struct pgb_magnitudes {
    uint64_t gradient[PGB_MAGNITUDES];
    uint64_t hessian[PGB_MAGNITUDES];
};

/* Which two values a row adds to histograms, each times its weight. g is the gradient and h the
 * hessian. Trees are grown on the first pair, and leaf variances need all three. */
enum pgb_moments {
    PGB_DERIVATIVES,     /* g and h */
    PGB_SQUARES,         /* g * g and h * h */
    PGB_PRODUCT_AND_ONE, /* g * h and 1 */
    PGB_MOMENTS_COUNT,
};

/* The scales of one output of a tree with vector leaves, and their reciprocals. */
struct pgb_output_scales {
    float gradient;
    float hessian;
    double gradient_unit;
    double hessian_unit;
};

/* The settings that turn one tree's gradients and hessians into integers. */
struct pgb_quantizer {
    struct pgb_objective objective;
    uint32_t output;
    enum pgb_moments moments;
    float gradient_scale;
    float hessian_scale;
    uint64_t sequence;
    /* For vector leaves, which quantize every output: their scales on the device. Otherwise NULL.
     */
    const struct pgb_output_scales *vector_scales;
};

PGB_INLINE uint32_t pgb_quantized_outputs(const struct pgb_quantizer *how)
{
    return how->vector_scales ? how->objective.outputs : 1;
}

/* Returns the bits that the largest gradient gets in a tree of `rows` rows. A large table needs
 * fewer, because rounding errors average out in its sums. With 16, a GPU's 32-bit counters seldom
 * fill, and histograms take half the time. */
static inline int pgb_gradient_bits(uint64_t rows)
{
    return rows <= 1 << 16 ? PGB_GRADIENT_BITS : 16;
}

/* Returns 0 for zero, and otherwise the smallest m >= 1 with |value| <= 2^(m - 127). */
PGB_INLINE uint32_t pgb_magnitude_of(float value)
{
    const uint32_t bits = pgb_float_bits(value) & INT32_MAX;
    return bits < 0x7f800000 ? (bits + 0x7fffff) >> 23 : (uint32_t)PGB_NOT_FINITE;
}

/* Stochastic rounding: rounds up with probability equal to the fractional part, so that tiny values
 * keep their mean. Uses the low 24 bits of `random_bits`.
 *
 * An outlier (|value| > 2^30) may not fit 32 bits. It is encoded as 2^30 plus the number of floats
 * between 2^30 and |value|, with its sign. pgb_outlier_excess recovers the remainder. */
PGB_INLINE int32_t pgb_round_randomly(float value, uint32_t random_bits)
{
    const float clamped = pgb_at_most(pgb_at_least(value, -0x1p30F), 0x1p30F);
    int32_t whole = (int32_t)clamped;
    whole -= (float)whole > clamped;
    whole += (float)(int32_t)(random_bits & 0xffffff) * 0x1p-24F < clamped - (float)whole;
    const float size = pgb_at_most(pgb_at_least(fabsf(value), 0x1p30F), 0x1p62F);
    const int32_t beyond = (int32_t)(pgb_float_bits(size) - pgb_float_bits(0x1p30F));
    return whole + (whole < 0 ? -beyond : beyond);
}

/* Returns an encoded outlier's true value minus its `stored` value, or 0 if it is no outlier.
 * Histograms add the stored 32-bit values first, and this correction in a separate sweep. */
PGB_INLINE int64_t pgb_outlier_excess(int32_t stored)
{
    const int32_t size = stored < 0 ? -stored : stored;
    const int32_t beyond = size - (1 << PGB_OUTLIER_BITS);
    if (beyond <= 0)
        return 0;
    const int64_t value = (int64_t)pgb_bits_float(pgb_float_bits(0x1p30F) + (uint32_t)beyond);
    return stored < 0 ? size - value : value - size;
}

/* Returns the two terms that a row adds to a leaf's sums, given its weighted gradient and hessian
 * `d`. By `moments`, they are (g, h), (g^2, h^2) or (g h, 1), each times the weight. */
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

PGB_INLINE struct pgb_pair pgb_quantize(const struct pgb_quantizer *how, struct pgb_derivatives d,
                                        uint64_t row_number)
{
    const uint64_t random_bits = pgb_random(how->sequence, row_number);
    struct pgb_pair pair;
    pair.gradient = pgb_round_randomly(d.gradient * how->gradient_scale, (uint32_t)random_bits);
    pair.hessian =
        pgb_round_randomly(d.hessian * how->hessian_scale, (uint32_t)(random_bits >> 32));
    return pair;
}

/* Returns a float's biased exponent. To sum non-negative floats exactly, add each one's significand
 * to the counter for its exponent, and pass the counters to pgb_exact_sum. */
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
