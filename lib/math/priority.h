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
    PGB_SAMPLE_GOSS, /* the rows of largest gradient get an unbounded score, and the others 1 */
    PGB_SAMPLING_METHODS,
    /* Not a method, but the first step of GOSS: it orders rows by gradient, with no random draw. */
    PGB_SAMPLE_TOP_GRADIENTS = PGB_SAMPLING_METHODS,
};

enum {
    PGB_KEY_BITS_DROPPED = 31 - (64 - PGB_ROW_BITS),
    /* Radix selection finds the k-th priority a digit of this many bits at a time. */
    PGB_DIGIT_BITS = 11,
    PGB_DIGIT_VALUES = 1 << PGB_DIGIT_BITS,
};

/* What is summed over the sampled rows, to find their effective number and to scale the penalties.
 * f is 1 / the row's sampling probability, which multiplies its weight, and g is the norm of its
 * gradients. */
enum pgb_sample_sum {
    PGB_FACTOR,
    PGB_FACTOR_SQUARED,
    PGB_GRADIENT_MASS,  /* f g^2 */
    PGB_GRADIENT_NOISE, /* f^2 g^2 */
    PGB_SAMPLE_SUMS,
};

/* The counters hold an exact sum (see fixed.h) of each pgb_sample_sum, and after those the number
 * of rows whose sampling probability is 1. */
enum {
    PGB_CERTAIN_COUNTER = PGB_SAMPLE_SUMS * PGB_EXPONENTS,
    PGB_FACTOR_COUNTERS,
};

#define PGB_NO_LIMIT UINT64_MAX
#define PGB_UNBOUNDED_SCORE 1e19F

/* What a kernel needs to compute the rows' priorities in one draw. */
struct pgb_draw {
    struct pgb_objective objective;
    enum pgb_sampler_kind kind;
    uint64_t sequence;
    uint64_t limit; /* a row is kept only if its priority is below this */
    /* A power of two that keeps squared gradients in a float's range, whatever the labels' unit. */
    float gradient_scale;
    float hessian_weight;
    uint64_t top_limit; /* GOSS always keeps a row whose gradient rank is below this */
};

PGB_INLINE uint64_t pgb_priority(float key, uint64_t row_number)
{
    return (uint64_t)(pgb_float_bits(key) >> PGB_KEY_BITS_DROPPED) << PGB_ROW_BITS | row_number;
}

/* The key of a priority. Its low bits were dropped, so this is the middle of the possible keys. */
PGB_INLINE float pgb_priority_key(uint64_t priority)
{
    const uint32_t kept = (uint32_t)(priority >> PGB_ROW_BITS);
    return pgb_bits_float((2 * kept + 1) << (PGB_KEY_BITS_DROPPED - 1));
}

/* sqrt(g^2 + hessian_weight h^2), summed over the outputs. It is never 0, so u / score is finite.
 */
PGB_INLINE float pgb_row_gradient_norm(const struct pgb_rows *rows, uint32_t row,
                                       const struct pgb_draw *draw, float hessian_weight)
{
    float sum = 0;
    for (uint32_t output = 0; output < draw->objective.outputs; output++) {
        const struct pgb_derivatives d = pgb_row_derivatives(rows, row, draw->objective, output);
        const float gradient = d.gradient * draw->gradient_scale;
        sum += gradient * gradient + hessian_weight * d.hessian * d.hessian;
    }
    return sqrtf(pgb_at_least(sum, 1e-37F));
}

/* A unique sort key that is lowest for the row of largest gradient. */
PGB_INLINE uint64_t pgb_row_gradient_rank(const struct pgb_rows *rows, uint32_t row,
                                          const struct pgb_draw *draw)
{
    return pgb_priority(1 / pgb_row_gradient_norm(rows, row, draw, 0), pgb_row_number(rows, row));
}

/* The score that a row's chance of being sampled is proportional to. Clamping it is safe, since the
 * reweighting makes any positive score unbiased. */
PGB_INLINE float pgb_row_score(const struct pgb_rows *rows, uint32_t row,
                               const struct pgb_draw *draw)
{
    if (draw->kind == PGB_SAMPLE_UNIFORMLY)
        return 1;
    if (draw->kind == PGB_SAMPLE_GOSS)
        return pgb_row_gradient_rank(rows, row, draw) < draw->top_limit ? PGB_UNBOUNDED_SCORE : 1;
    return pgb_at_most(pgb_row_gradient_norm(rows, row, draw, draw->hessian_weight),
                       PGB_UNBOUNDED_SCORE);
}

PGB_INLINE uint64_t pgb_row_priority(const struct pgb_rows *rows, uint32_t row,
                                     const struct pgb_draw *draw)
{
    if (draw->kind == PGB_SAMPLE_TOP_GRADIENTS)
        return pgb_row_gradient_rank(rows, row, draw);
    const uint64_t number = pgb_row_number(rows, row);
    const float u = (float)(int64_t)(pgb_random(draw->sequence, number) >> 1 | 1) * 0x1p-63F;
    return pgb_priority(u / pgb_row_score(rows, row, draw), number);
}

/* Divides a sampled row's weight by its sampling probability, and gives its terms of the sample's
 * sums. `draw->limit` must be the lowest priority that was not kept. */
PGB_INLINE void pgb_row_reweigh(const struct pgb_rows *rows, uint32_t row,
                                const struct pgb_draw *draw, float terms[PGB_SAMPLE_SUMS])
{
    const float chance =
        pgb_at_most(pgb_row_score(rows, row, draw) * pgb_priority_key(draw->limit), 1);
    const float weighted =
        pgb_at_most(pgb_row_gradient_norm(rows, row, draw, 0) / chance, PGB_UNBOUNDED_SCORE);
    pgb_weights(rows)[row] /= chance;
    terms[PGB_FACTOR] = 1 / chance;
    terms[PGB_FACTOR_SQUARED] = terms[PGB_FACTOR] * terms[PGB_FACTOR];
    terms[PGB_GRADIENT_NOISE] = weighted * weighted;
    terms[PGB_GRADIENT_MASS] = terms[PGB_GRADIENT_NOISE] * chance;
}

/* For radix selection: the digit of `priority` at bit `shift`, if its higher digits match `prefix`,
 * and otherwise a number of at least PGB_DIGIT_VALUES. `prefix` is zero from that digit down. */
PGB_INLINE uint64_t pgb_priority_digit(uint64_t priority, uint64_t prefix, uint32_t shift)
{
    return (priority ^ prefix) >> shift;
}

#endif
