/* Histograms, and the rule that picks a node's split from one.
 *
 * A node's histogram has 256 sums for each byte of the ELLPACK row, whatever that byte holds.
 * Eight one-bit features therefore cost one addition a row, and are told apart only here. After
 * those comes a sum for each entry of the listed features. */
#ifndef PGB_MATH_SPLIT_H
#define PGB_MATH_SPLIT_H

#include <math.h>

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
    uint32_t max_cat_to_onehot;
    uint32_t max_cat_threshold;
};

enum pgb_split_form {
    PGB_BELOW_GO_LEFT, /* the bins below `bin`; with `bin` 0, only missing values go left */
    PGB_ONE_GOES_RIGHT,
    PGB_LOWEST_GO_RIGHT, /* the categories in order of their leaf weights, as far as `bin` */
    PGB_HIGHEST_GO_RIGHT,
};

struct pgb_split {
    struct pgb_sum left;
    double gain; /* 0: no split */
    uint32_t feature;
    uint16_t bin;
    uint8_t form;
    uint8_t missing_left;
};

/* Every leaf below a node has a weight in its range. */
struct pgb_range {
    float least;
    float most;
};

/* What the search learns about one node. */
struct pgb_verdict {
    struct pgb_split best;
    struct pgb_sum total;
};

/* Sums wrap, because a pass under scales that turn out too large may overflow before it is redone.
 */
PGB_INLINE struct pgb_sum pgb_sum_add(struct pgb_sum a, struct pgb_sum b)
{
    const struct pgb_sum sum = {(int64_t)((uint64_t)a.gradient + (uint64_t)b.gradient),
                                (int64_t)((uint64_t)a.hessian + (uint64_t)b.hessian)};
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

/* One node's sums. */
struct pgb_node_sums {
    const struct pgb_sum *packed;
    const struct pgb_sum *listed;
};

/* The sum of the rows whose `field` holds `code`: if it is packed, that of every byte value with
 * the code in it. */
PGB_INLINE struct pgb_sum pgb_code_sum(struct pgb_node_sums sums, struct pgb_field field,
                                       uint32_t code)
{
    if (field.bits == 0)
        return sums.listed[field.first_entry + code];
    const struct pgb_sum *byte = sums.packed + (size_t)(field.first_bit / 8) * PGB_BYTE_VALUES;
    if (field.bits == 8)
        return byte[code];
    const uint32_t shift = field.first_bit % 8;
    struct pgb_sum sum = {0, 0};
    for (uint32_t others = 0; others < (uint32_t)PGB_BYTE_VALUES >> field.bits; others++) {
        const uint32_t below = others & ((1U << shift) - 1);
        sum = pgb_sum_add(sum, byte[(others - below) << field.bits | code << shift | below]);
    }
    return sum;
}

/* A listed feature has no code for them: its missing rows are what its bins leave of the total. */
PGB_INLINE struct pgb_sum pgb_packed_missing_sum(struct pgb_node_sums sums, struct pgb_field field)
{
    const struct pgb_sum none = {0, 0};
    return field.has_missing ? pgb_code_sum(sums, field, field.bins) : none;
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

struct pgb_leaf {
    double weight;
    double score; /* twice the fall in the loss */
};

PGB_INLINE struct pgb_leaf pgb_best_leaf(const struct pgb_split_rule *rule, struct pgb_sum sum,
                                         struct pgb_range range)
{
    double weight = pgb_leaf_weight(rule, sum);
    double score = -pgb_shrunk_gradient(rule, sum) * weight;
    if (weight < (double)range.least || weight > (double)range.most) {
        weight = (double)(weight < (double)range.least ? range.least : range.most);
        score = -2 * ((double)sum.gradient * rule->gradient_unit * weight +
                      rule->alpha * fabs(weight)) -
                (pgb_hessian(rule, sum) + rule->lambda) * weight * weight;
    }
    const struct pgb_leaf leaf = {weight, score};
    return leaf;
}

/* A total order: by gain, then lower feature, lower bin, and missing values to the right. Of two
 * sets, the lighter wins, because categories that the node has not seen go the other way. */
PGB_INLINE bool pgb_split_beats(const struct pgb_split *a, const struct pgb_split *b)
{
    if (a->gain != b->gain)
        return a->gain > b->gain;
    if (a->feature != b->feature)
        return a->feature < b->feature;
    if (a->form != PGB_BELOW_GO_LEFT && b->form != PGB_BELOW_GO_LEFT &&
        a->left.hessian != b->left.hessian)
        return a->left.hessian > b->left.hessian;
    if (a->bin != b->bin)
        return a->bin < b->bin;
    if (a->form != b->form)
        return a->form < b->form;
    return a->missing_left < b->missing_left;
}

/* A search in progress over one node. */
struct pgb_search {
    struct pgb_verdict verdict;
    struct pgb_range range;
    double unsplit_score;

    /* The feature in hand. */
    uint32_t feature;
    int trend; /* 1 if the right child may not weigh less than the left, and -1 if not more */
    struct pgb_sum missing;
};

PGB_INLINE struct pgb_search pgb_search_start(const struct pgb_split_rule *rule,
                                              struct pgb_sum total, struct pgb_range range)
{
    const struct pgb_search search = {{{{0, 0}, 0, 0, 0, 0, 0}, total},
                                      range,
                                      pgb_best_leaf(rule, total, range).score,
                                      0,
                                      0,
                                      {0, 0}};
    return search;
}

PGB_INLINE void pgb_search_try(struct pgb_search *search, const struct pgb_split_rule *rule,
                               struct pgb_sum left, enum pgb_split_form form, uint32_t bin,
                               bool missing_left)
{
    const struct pgb_sum right = pgb_sum_subtract(search->verdict.total, left);
    if (!pgb_can_be_leaf(rule, left) || !pgb_can_be_leaf(rule, right))
        return;
    const struct pgb_leaf one = pgb_best_leaf(rule, left, search->range);
    const struct pgb_leaf other = pgb_best_leaf(rule, right, search->range);
    const double gain = one.score + other.score - search->unsplit_score;
    if (gain < search->verdict.best.gain || search->trend * (other.weight - one.weight) < 0)
        return;
    const struct pgb_split split = {left,          gain,          search->feature,
                                    (uint16_t)bin, (uint8_t)form, missing_left};
    if (pgb_split_beats(&split, &search->verdict.best))
        search->verdict.best = split;
}

/* Tries a cut with the values in `below` to its left, and the missing ones on either side. */
PGB_INLINE void pgb_search_cut(struct pgb_search *search, const struct pgb_split_rule *rule,
                               uint32_t bin, struct pgb_sum below)
{
    pgb_search_try(search, rule, below, PGB_BELOW_GO_LEFT, bin, false);
    if (!pgb_sum_is_zero(search->missing))
        pgb_search_try(search, rule, pgb_sum_add(below, search->missing), PGB_BELOW_GO_LEFT, bin,
                       true);
}

#endif
