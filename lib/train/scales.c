/* Chooses the fixed-point scales from how many rows have each magnitude. Were a scale set by the
 * largest gradient alone, one huge label or weight would round all the other rows to noise. */
#include "train/scales.h"

enum {
    /* The bulk is all the values that are not 0, but for the largest one in so many. */
    TAIL_PARTS = 16,
    LEAST_BULK_BITS = 13,
    EXPONENT_BIAS = 127,
};

/* The greatest magnitude that is left once the largest `skipped` values are passed over. */
static int magnitude_after(const uint64_t counts[PGB_MAGNITUDES], uint64_t skipped)
{
    int magnitude = PGB_EXPONENTS - 1;
    for (uint64_t seen = counts[magnitude]; magnitude > 1 && seen <= skipped;)
        seen += counts[--magnitude];
    return magnitude;
}

static float choose_scale(const uint64_t counts[PGB_MAGNITUDES], bool follows_bulk,
                          bool *has_outliers)
{
    uint64_t values = 0;
    double most_sum = 0;
    for (int magnitude = 1; magnitude < PGB_EXPONENTS; magnitude++) {
        values += counts[magnitude];
        if (counts[magnitude])
            most_sum += ldexp((double)counts[magnitude], magnitude - EXPONENT_BIAS);
    }
    const int largest = magnitude_after(counts, 0) - EXPONENT_BIAS;
    const int bulk = magnitude_after(counts, values / TAIL_PARTS) - EXPONENT_BIAS;
    int exponent = PGB_GRADIENT_BITS - largest;
    while (follows_bulk && bulk + exponent < LEAST_BULK_BITS &&
           ldexp(most_sum, exponent + 1) <= ldexp(1, PGB_SUM_BITS))
        exponent++;
    *has_outliers |= largest + exponent > PGB_OUTLIER_BITS;
    return pgb_power_of_two(exponent < EXPONENT_BIAS ? exponent : EXPONENT_BIAS);
}

struct pgb_scales pgb_choose_scales(const struct pgb_magnitudes *magnitudes, bool follows_bulk)
{
    struct pgb_scales scales = {0};
    scales.gradient = choose_scale(magnitudes->gradient, follows_bulk, &scales.has_outliers);
    scales.hessian = choose_scale(magnitudes->hessian, follows_bulk, &scales.has_outliers);
    return scales;
}
