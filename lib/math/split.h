/* Histograms, and the rule that picks a node's split from one.
 *
 * A node's histogram has 256 sums for each byte of the ELLPACK row, whatever that byte holds.
 * Eight one-bit features therefore cost one addition a row, and are told apart only here. */
#ifndef PGB_MATH_SPLIT_H
#define PGB_MATH_SPLIT_H

#include "base/field.h"

struct __attribute__((aligned(16))) pgb_sum {
    int64_t gradient;
    int64_t hessian;
};

struct pgb_split_rule {
    double gradient_unit; /* the value of one integer step */
    double hessian_unit;
    double lambda;
    double alpha;
    double min_child_weight;
};

/* Bins below `first_right` go left. With `first_right` 0, only missing values do. */
struct pgb_split {
    struct pgb_sum left;
    double gain; /* 0: no split */
    uint32_t feature;
    uint16_t first_right;
    uint16_t missing_left;
};

/* What the search learns about one node. */
struct pgb_verdict {
    struct pgb_split best;
    struct pgb_sum total;
};

PGB_INLINE struct pgb_sum pgb_sum_add(struct pgb_sum a, struct pgb_sum b)
{
    const struct pgb_sum sum = {a.gradient + b.gradient, a.hessian + b.hessian};
    return sum;
}

PGB_INLINE struct pgb_sum pgb_sum_subtract(struct pgb_sum a, struct pgb_sum b)
{
    const struct pgb_sum difference = {a.gradient - b.gradient, a.hessian - b.hessian};
    return difference;
}

PGB_INLINE bool pgb_sum_is_zero(struct pgb_sum sum)
{
    return (sum.gradient | sum.hessian) == 0;
}

/* The sum of the rows whose `field` holds `code`: that of every byte value with the code in it. */
PGB_INLINE struct pgb_sum pgb_code_sum(const struct pgb_sum *histogram, struct pgb_field field,
                                       uint32_t code)
{
    const struct pgb_sum *byte = histogram + (size_t)(field.first_bit / 8) * PGB_BYTE_VALUES;
    const uint32_t shift = field.first_bit % 8;
    struct pgb_sum sum = {0, 0};
    for (uint32_t others = 0; others < (uint32_t)PGB_BYTE_VALUES >> field.bits; others++) {
        const uint32_t below = others & ((1U << shift) - 1);
        sum = pgb_sum_add(sum, byte[(others - below) << field.bits | code << shift | below]);
    }
    return sum;
}

PGB_INLINE struct pgb_sum pgb_missing_sum(const struct pgb_sum *histogram, struct pgb_field field)
{
    const struct pgb_sum none = {0, 0};
    return field.has_missing ? pgb_code_sum(histogram, field, field.bins) : none;
}

/* The gradient, moved towards zero by alpha. */
PGB_INLINE double pgb_shrunk_gradient(const struct pgb_split_rule *rule, struct pgb_sum sum)
{
    const double gradient = (double)sum.gradient * rule->gradient_unit;
    if (gradient > rule->alpha)
        return gradient - rule->alpha;
    return gradient < -rule->alpha ? gradient + rule->alpha : 0;
}

PGB_INLINE double pgb_hessian(const struct pgb_split_rule *rule, struct pgb_sum sum)
{
    return (double)sum.hessian * rule->hessian_unit;
}

PGB_INLINE bool pgb_can_be_leaf(const struct pgb_split_rule *rule, struct pgb_sum sum)
{
    return sum.hessian > 0 && pgb_hessian(rule, sum) >= rule->min_child_weight;
}

PGB_INLINE double pgb_leaf_weight(const struct pgb_split_rule *rule, struct pgb_sum sum)
{
    if (!pgb_can_be_leaf(rule, sum))
        return 0;
    return -pgb_shrunk_gradient(rule, sum) / (pgb_hessian(rule, sum) + rule->lambda);
}

PGB_INLINE double pgb_leaf_score(const struct pgb_split_rule *rule, struct pgb_sum sum)
{
    return -pgb_shrunk_gradient(rule, sum) * pgb_leaf_weight(rule, sum);
}

/* A total order: by gain, then lower feature, lower bin, and missing values to the right. */
PGB_INLINE bool pgb_split_beats(const struct pgb_split *a, const struct pgb_split *b)
{
    if (a->gain != b->gain)
        return a->gain > b->gain;
    if (a->feature != b->feature)
        return a->feature < b->feature;
    if (a->first_right != b->first_right)
        return a->first_right < b->first_right;
    return a->missing_left < b->missing_left;
}

/* A search in progress over one node. */
struct pgb_search {
    struct pgb_verdict verdict;
    double unsplit_score;
};

PGB_INLINE struct pgb_search pgb_search_start(const struct pgb_split_rule *rule,
                                              struct pgb_sum total)
{
    const struct pgb_search search = {{{{0, 0}, 0, 0, 0, 0}, total}, pgb_leaf_score(rule, total)};
    return search;
}

/* Tries a cut with the values in `below` to its left, and the missing ones on either side. */
PGB_INLINE void pgb_search_cut(struct pgb_search *search, const struct pgb_split_rule *rule,
                               uint32_t feature, uint32_t first_right, struct pgb_sum below,
                               struct pgb_sum missing)
{
    const uint32_t sides = pgb_sum_is_zero(missing) ? 1 : 2;
    for (uint32_t missing_left = 0; missing_left < sides; missing_left++) {
        const struct pgb_sum left = missing_left ? pgb_sum_add(below, missing) : below;
        const struct pgb_sum right = pgb_sum_subtract(search->verdict.total, left);
        if (!pgb_can_be_leaf(rule, left) || !pgb_can_be_leaf(rule, right))
            continue;
        const double gain =
            pgb_leaf_score(rule, left) + pgb_leaf_score(rule, right) - search->unsplit_score;
        const struct pgb_split split = {left, gain, feature, (uint16_t)first_right,
                                        (uint16_t)missing_left};
        if (pgb_split_beats(&split, &search->verdict.best))
            search->verdict.best = split;
    }
}

#endif
