/* Priority sampling (Duffield, Lund and Thorup). A row of score s draws u in (0, 1] and has key
 * u / s. The k smallest keys are kept; with t the next one, a kept row weighs 1 / min(1, s t).
 *
 * A priority packs a key with its row, so no two are equal and one comparison decides:
 *
 *     | key: 8 bits of exponent, 17 of fraction | row number: 39 bits |
 */
#ifndef PGB_MATH_PRIORITY_H
#define PGB_MATH_PRIORITY_H

#include "math/loss.h"
#include "math/random.h"

enum pgb_sampler_kind {
    PGB_SAMPLE_BY_GRADIENT,
    PGB_SAMPLE_UNIFORMLY,
    PGB_SAMPLE_ONE_SIDE,
};

enum {
    PGB_KEY_BITS_DROPPED = 31 - (64 - PGB_ROW_BITS),
    /* The k-th priority is found a digit at a time. */
    PGB_DIGIT_BITS = 11,
    PGB_DIGIT_VALUES = 1 << PGB_DIGIT_BITS,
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
};

/* Any positive score is unbiased, so it can be clamped to keep keys finite. */
PGB_INLINE float pgb_row_score(const struct pgb_rows *rows, uint32_t row,
                               const struct pgb_draw *draw)
{
    if (draw->kind == PGB_SAMPLE_UNIFORMLY)
        return 1;
    float sum = 0;
    for (uint32_t output = 0; output < draw->task.outputs; output++) {
        const struct pgb_derivatives d = pgb_row_derivatives(rows, row, draw->task, output);
        sum += d.gradient * d.gradient + 0.1F * d.hessian * d.hessian;
    }
    return pgb_at_most(sqrtf(pgb_at_least(sum, 1e-37F)), draw->most_score);
}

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

PGB_INLINE uint64_t pgb_row_priority(const struct pgb_rows *rows, uint32_t row,
                                     const struct pgb_draw *draw)
{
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
                                const struct pgb_draw *draw)
{
    const float chance = pgb_row_score(rows, row, draw) * pgb_priority_key(draw->limit);
    pgb_weights(rows)[row] /= pgb_at_most(chance, 1);
}

/* The digit at `shift`, or PGB_DIGIT_VALUES and more if the higher digits are not `prefix`'s, whose
 * own digit there is zero. */
PGB_INLINE uint64_t pgb_priority_digit(uint64_t priority, uint64_t prefix, uint32_t shift)
{
    return (priority ^ prefix) >> shift;
}

#endif
