/* Priority sampling (Duffield, Lund and Thorup). A row of score s draws u in (0, 1] and has key
 * u / s. The k smallest keys are kept; with t the next one, a kept row weighs 1 / min(1, s t).
 *
 * A priority packs a key with its row, so no two are equal and one comparison decides:
 *
 *     | key: 8 bits of exponent, 17 of fraction | row number: 39 bits |
 */
#ifndef PGB_MATH_PRIORITY_H
#define PGB_MATH_PRIORITY_H

#include "math/fixed.h"

enum pgb_sampler_kind {
    PGB_SAMPLE_BY_GRADIENT,
    PGB_SAMPLE_UNIFORMLY,
    PGB_SAMPLE_ONE_SIDE, /* GOSS: the largest gradients score without bound, and the others 1 */
    PGB_SAMPLE_LARGEST,  /* has no luck in it, and serves to find which those are */
};

enum {
    PGB_KEY_BITS_DROPPED = 31 - (64 - PGB_ROW_BITS),
    /* The k-th priority is found a digit at a time. */
    PGB_DIGIT_BITS = 11,
    PGB_DIGIT_VALUES = 1 << PGB_DIGIT_BITS,
};

/* What is summed over the sampled rows, to find their effective number and to scale the penalties.
 * f is 1 / the row's sampling probability, which multiplies its weight, and g is the norm of its
 * gradients. */
enum pgb_kept_term {
    PGB_FACTOR,
    PGB_FACTOR_SQUARED,
    PGB_GRADIENT_MASS,  /* f g^2 */
    PGB_GRADIENT_NOISE, /* f^2 g^2 */
    PGB_KEPT_TERMS,
};

/* An exact sum (see fixed.h) of each term, and then how many factors are 1. */
enum {
    PGB_CERTAIN_COUNTER = PGB_KEPT_TERMS * PGB_EXPONENTS,
    PGB_FACTOR_COUNTERS,
};

#define PGB_NO_LIMIT UINT64_MAX
#define PGB_UNBOUNDED_SCORE 1e19F

/* One round's lottery. */
struct pgb_draw {
    struct pgb_task task;
    enum pgb_sampler_kind kind;
    uint64_t sequence;
    uint64_t limit; /* only priorities below it can still be kept */
    float most_score;
    /* A power of two that keeps squared gradients in a float's range, whatever the labels' unit. */
    float gradient_scale;
    float hessian_weight;
    uint64_t top_limit; /* on pgb_row_standing, for the rows that GOSS is certain to keep */
};

PGB_INLINE uint64_t pgb_priority(float key, uint64_t row_number)
{
    return (uint64_t)(pgb_float_bits(key) >> PGB_KEY_BITS_DROPPED) << PGB_ROW_BITS | row_number;
}

/* The middle of the keys that share this priority's bits. */
PGB_INLINE float pgb_priority_key(uint64_t priority)
{
    const uint32_t kept = (uint32_t)(priority >> PGB_ROW_BITS);
    return pgb_bits_float((2 * kept + 1) << (PGB_KEY_BITS_DROPPED - 1));
}

/* It is never 0, so keys stay finite. */
PGB_INLINE float pgb_row_size(const struct pgb_rows *rows, uint32_t row,
                              const struct pgb_draw *draw, float hessian_weight)
{
    float sum = 0;
    for (uint32_t output = 0; output < draw->task.outputs; output++) {
        const struct pgb_derivatives d = pgb_row_derivatives(rows, row, draw->task, output);
        const float gradient = d.gradient * draw->gradient_scale;
        sum += gradient * gradient + hessian_weight * d.hessian * d.hessian;
    }
    return sqrtf(pgb_at_least(sum, 1e-37F));
}

/* The larger a row's gradient, the lower this is. */
PGB_INLINE uint64_t pgb_row_standing(const struct pgb_rows *rows, uint32_t row,
                                     const struct pgb_draw *draw)
{
    return pgb_priority(1 / pgb_row_size(rows, row, draw, 0), pgb_row_number(rows, row));
}

/* Any positive score is unbiased, so it can be clamped. */
PGB_INLINE float pgb_row_score(const struct pgb_rows *rows, uint32_t row,
                               const struct pgb_draw *draw)
{
    if (draw->kind == PGB_SAMPLE_UNIFORMLY)
        return 1;
    if (draw->kind == PGB_SAMPLE_ONE_SIDE)
        return pgb_row_standing(rows, row, draw) < draw->top_limit ? PGB_UNBOUNDED_SCORE : 1;
    return pgb_at_most(pgb_row_size(rows, row, draw, draw->hessian_weight), draw->most_score);
}

PGB_INLINE uint64_t pgb_row_priority(const struct pgb_rows *rows, uint32_t row,
                                     const struct pgb_draw *draw)
{
    if (draw->kind == PGB_SAMPLE_LARGEST)
        return pgb_row_standing(rows, row, draw);
    const uint64_t number = pgb_row_number(rows, row);
    const float u = (float)(int64_t)(pgb_random(draw->sequence, number) >> 1 | 1) * 0x1p-63F;
    return pgb_priority(u / pgb_row_score(rows, row, draw), number);
}

/* Stops only rows whose u is too large for any score to bring below the limit. */
static inline struct pgb_sieve pgb_draw_sieve(const struct pgb_draw *draw)
{
    const double share = draw->limit == PGB_NO_LIMIT ? 1
                                                     : (double)pgb_priority_key(draw->limit) *
                                                           (double)draw->most_score * 1.0001;
    const struct pgb_sieve sieve = {draw->sequence, share < 1 ? ~(uint64_t)(share * 0x1p64) : 0};
    return sieve;
}

/* For a kept row, once draw->limit is the first priority left out. */
PGB_INLINE void pgb_row_reweigh(const struct pgb_rows *rows, uint32_t row,
                                const struct pgb_draw *draw, float terms[PGB_KEPT_TERMS])
{
    const float chance =
        pgb_at_most(pgb_row_score(rows, row, draw) * pgb_priority_key(draw->limit), 1);
    const float weighted =
        pgb_at_most(pgb_row_size(rows, row, draw, 0) / chance, PGB_UNBOUNDED_SCORE);
    pgb_weights(rows)[row] /= chance;
    terms[PGB_FACTOR] = 1 / chance;
    terms[PGB_FACTOR_SQUARED] = terms[PGB_FACTOR] * terms[PGB_FACTOR];
    terms[PGB_GRADIENT_NOISE] = weighted * weighted;
    terms[PGB_GRADIENT_MASS] = terms[PGB_GRADIENT_NOISE] * chance;
}

/* The digit at `shift`, or PGB_DIGIT_VALUES and more if the higher digits are not `prefix`'s, whose
 * own digit there is zero. */
PGB_INLINE uint64_t pgb_priority_digit(uint64_t priority, uint64_t prefix, uint32_t shift)
{
    return (priority ^ prefix) >> shift;
}

#endif
