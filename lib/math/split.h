/* Split evaluation: leaf weights, gains, and the search of a histogram for the best split.
 *
 * A node's histogram has 256 sums for each packed byte of the ELLPACK row, whichever features that
 * byte holds. So eight one-bit features cost one addition for each row, and are separated only
 * here. After those sums comes one sum for each bin of the sparse features. */
#ifndef PGB_MATH_SPLIT_H
#define PGB_MATH_SPLIT_H

#include <float.h>

#include "base/field.h"
#include "math/elementary.h"

/* The sums of some rows' quantized gradients and hessians. */
struct __attribute__((aligned(16))) pgb_sum {
    int64_t gradient;
    int64_t hessian;
};

struct pgb_split_rule {
    double gradient_unit; /* the real value of a quantized gradient of 1 */
    double hessian_unit;
    double lambda;
    double alpha;
    double min_child_weight;
    uint32_t max_cat_to_onehot;
    uint32_t max_cat_threshold;
};

enum pgb_split_form {
    PGB_BELOW_GO_LEFT,    /* numeric: bins below `bin` go left; if `bin` is 0, only missing can */
    PGB_ONE_GOES_RIGHT,   /* one-hot: category `bin` goes right */
    PGB_LOWEST_GO_RIGHT,  /* categories go right by ascending leaf weight, up to `bin` */
    PGB_HIGHEST_GO_RIGHT, /* categories go right by descending leaf weight, down to `bin` */
};

struct pgb_split {
    struct pgb_sum left;
    double gain; /* 0 if no split was found */
    uint32_t feature;
    uint16_t bin;
    uint8_t form;
    uint8_t missing_left;
};

/* The bounds that monotone constraints and max_delta_step put on the leaf weights under a node. */
struct pgb_range {
    float min;
    float max;
};

/* The result of evaluating one node: its best split, and the sum of all its rows. */
struct pgb_split_candidate {
    struct pgb_split best;
    struct pgb_sum total;
};

/* Adds fixed-point gradient sums, wrapping on overflow. The fixed-point scale is chosen before a
 * pass has seen its gradients, and a pass whose scale proves too large is redone. */
PGB_INLINE struct pgb_sum pgb_sum_add(struct pgb_sum a, struct pgb_sum b)
{
    const struct pgb_sum sum = {(int64_t)((uint64_t)a.gradient + (uint64_t)b.gradient),
                                (int64_t)((uint64_t)a.hessian + (uint64_t)b.hessian)};
    return sum;
}

PGB_INLINE struct pgb_sum pgb_sum_subtract(struct pgb_sum a, struct pgb_sum b)
{
    const struct pgb_sum difference = {(int64_t)((uint64_t)a.gradient - (uint64_t)b.gradient),
                                       (int64_t)((uint64_t)a.hessian - (uint64_t)b.hessian)};
    return difference;
}

PGB_INLINE bool pgb_sum_is_zero(struct pgb_sum sum)
{
    return (sum.gradient | sum.hessian) == 0;
}

/* One node's histogram, as its dense and sparse parts. */
struct pgb_node_sums {
    const struct pgb_sum *packed;
    const struct pgb_sum *sparse;
};

/* For a feature narrower than a byte, adds up the sums of the byte values that contain `code`. */
PGB_INLINE struct pgb_sum pgb_narrow_code_sum(struct pgb_node_sums sums, struct pgb_field field,
                                              uint32_t code)
{
    const struct pgb_sum *byte = sums.packed + (size_t)(field.first_bit / 8) * PGB_BYTE_VALUES;
    const uint32_t shift = field.first_bit % 8;
    struct pgb_sum sum = {0, 0};
    for (uint32_t others = 0; others < (uint32_t)PGB_BYTE_VALUES >> field.bits; others++) {
        const uint32_t below = others & ((1U << shift) - 1);
        sum = pgb_sum_add(sum, byte[(others - below) << field.bits | code << shift | below]);
    }
    return sum;
}

/* Returns the sum of the node's rows whose feature `field` has the bin `code`. For a feature
 * narrower than a byte, that means adding the sums of all byte values that contain the code. */
PGB_INLINE struct pgb_sum pgb_code_sum(struct pgb_node_sums sums, struct pgb_field field,
                                       uint32_t code)
{
    if (field.bits == 0)
        return sums.sparse[field.first_entry + code];
    if (field.bits == 8)
        return sums.packed[(size_t)(field.first_bit / 8) * PGB_BYTE_VALUES + code];
    return pgb_narrow_code_sum(sums, field, code);
}

/* Returns the sum of the rows in which a dense feature is missing. A sparse feature has no bin for
 * missing values, so callers subtract its bins from the node's total instead. */
PGB_INLINE struct pgb_sum pgb_packed_missing_sum(struct pgb_node_sums sums, struct pgb_field field)
{
    const struct pgb_sum none = {0, 0};
    return field.has_missing ? pgb_code_sum(sums, field, field.bins) : none;
}

/* The same for any feature, in a node whose rows add up to `total`. */
PGB_INLINE struct pgb_sum pgb_missing_sum(struct pgb_node_sums sums, struct pgb_field field,
                                          struct pgb_sum total)
{
    if (field.bits)
        return pgb_packed_missing_sum(sums, field);
    for (uint32_t bin = 0; bin < field.bins; bin++)
        total = pgb_sum_subtract(total, pgb_code_sum(sums, field, bin));
    return total;
}

/* Returns the gradient sum after L1 regularization, which moves it towards zero by alpha. */
PGB_INLINE double pgb_threshold_l1(const struct pgb_split_rule *rule, struct pgb_sum sum)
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
    return -pgb_threshold_l1(rule, sum) / (pgb_hessian(rule, sum) + rule->lambda);
}

struct pgb_leaf {
    double weight;
    double score; /* twice the decrease in the regularized loss */
};

PGB_INLINE struct pgb_leaf pgb_best_leaf(const struct pgb_split_rule *rule, struct pgb_sum sum,
                                         struct pgb_range range)
{
    double weight = pgb_leaf_weight(rule, sum);
    double score = -pgb_threshold_l1(rule, sum) * weight;
    if (weight < (double)range.min || weight > (double)range.max) {
        weight = (double)(weight < (double)range.min ? range.min : range.max);
        score = -2 * ((double)sum.gradient * rule->gradient_unit * weight +
                      rule->alpha * fabs(weight)) -
                (pgb_hessian(rule, sum) + rule->lambda) * weight * weight;
    }
    const struct pgb_leaf leaf = {weight, score};
    return leaf;
}

/* What a node's best split must gain to be made. */
struct pgb_min_gain {
    double gamma;
    double noise; /* more than quantization alone could give a split */
};

/* A gain is a difference of leaf scores, so its rounding error grows with the node's own `score`.
 */
PGB_INLINE bool pgb_gain_is_enough(double gain, double score, struct pgb_min_gain least)
{
    return gain > least.noise + 16 * DBL_EPSILON * fabs(score) && gain >= least.gamma;
}

PGB_INLINE bool pgb_candidate_gains_enough(const struct pgb_split_rule *rule,
                                           const struct pgb_split_candidate *candidate,
                                           struct pgb_range range, struct pgb_min_gain least)
{
    return pgb_gain_is_enough(candidate->best.gain,
                              pgb_best_leaf(rule, candidate->total, range).score, least);
}

/* Returns whether split `a` is better than `b`. Higher gain wins, then lower feature, lower bin,
 * and missing values going right. Between categorical splits on one feature, the one with less
 * hessian on the right wins first, because unseen categories go left. */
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

/* The state of the search for one node's best split. */
struct pgb_search {
    struct pgb_split_candidate candidate;
    struct pgb_range range;
    double unsplit_score;

    /* These describe the feature being searched. */
    uint32_t feature;
    int monotone_sign; /* 1 requires right weight >= left weight, -1 the reverse, 0 neither */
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
    const struct pgb_sum right = pgb_sum_subtract(search->candidate.total, left);
    if (!pgb_can_be_leaf(rule, left) || !pgb_can_be_leaf(rule, right))
        return;
    const struct pgb_leaf left_leaf = pgb_best_leaf(rule, left, search->range);
    const struct pgb_leaf right_leaf = pgb_best_leaf(rule, right, search->range);
    const double gain = left_leaf.score + right_leaf.score - search->unsplit_score;
    if (gain < search->candidate.best.gain ||
        search->monotone_sign * (right_leaf.weight - left_leaf.weight) < 0)
        return;
    const struct pgb_split split = {left,          gain,          search->feature,
                                    (uint16_t)bin, (uint8_t)form, missing_left};
    if (pgb_split_beats(&split, &search->candidate.best))
        search->candidate.best = split;
}

/* Tries the threshold at `bin`, with missing values on each side in turn. `below` is the sum of the
 * lower bins. */
PGB_INLINE void pgb_search_cut(struct pgb_search *search, const struct pgb_split_rule *rule,
                               uint32_t bin, struct pgb_sum below)
{
    pgb_search_try(search, rule, below, PGB_BELOW_GO_LEFT, bin, false);
    if (!pgb_sum_is_zero(search->missing))
        pgb_search_try(search, rule, pgb_sum_add(below, search->missing), PGB_BELOW_GO_LEFT, bin,
                       true);
}

/* Categorical splits. With the categories sorted by leaf weight, the best split cuts that order in
 * two (Fisher 1958). So the search takes categories one at a time from either end, and a split
 * records only the last one taken. */
#define PGB_NO_SORT_KEY UINT64_MAX

PGB_INLINE bool pgb_splits_one_hot(const struct pgb_split_rule *rule, struct pgb_field field)
{
    return field.bins < rule->max_cat_to_onehot;
}

/* Returns a key that sorts categories in the order in which `form` sends them right. The low 16
 * bits are the category. A category with a zero sum gets PGB_NO_SORT_KEY. */
PGB_INLINE uint64_t pgb_category_sort_key(const struct pgb_split_rule *rule,
                                          struct pgb_node_sums sums, struct pgb_field field,
                                          enum pgb_split_form form, uint32_t category)
{
    const struct pgb_sum sum = pgb_code_sum(sums, field, category);
    if (pgb_sum_is_zero(sum))
        return PGB_NO_SORT_KEY;
    const uint32_t ascending = pgb_ordered_bits((float)pgb_leaf_weight(rule, sum));
    return (uint64_t)(form == PGB_LOWEST_GO_RIGHT ? ascending : ~ascending) << 16 | category;
}

/* Tries sending right the categories whose sum is `taken`, with missing values on each side in
 * turn. If the node has no missing values, the split sends them left. */
PGB_INLINE void pgb_search_set(struct pgb_search *search, const struct pgb_split_rule *rule,
                               enum pgb_split_form form, uint32_t last, struct pgb_sum taken)
{
    const struct pgb_sum rest = pgb_sum_subtract(search->candidate.total, taken);
    pgb_search_try(search, rule, rest, form, last, true);
    if (!pgb_sum_is_zero(search->missing))
        pgb_search_try(search, rule, pgb_sum_subtract(rest, search->missing), form, last, false);
}

/* Returns one byte of a split's category set, in which a category's bit is 1 if it goes right. */
PGB_INLINE uint8_t pgb_set_byte(const struct pgb_split_rule *rule, struct pgb_node_sums sums,
                                struct pgb_field field, const struct pgb_split *split,
                                uint32_t byte)
{
    const enum pgb_split_form form = (enum pgb_split_form)split->form;
    if (form == PGB_BELOW_GO_LEFT)
        return 0;
    if (form == PGB_ONE_GOES_RIGHT)
        return (uint8_t)((split->bin / 8 == byte) << split->bin % 8);
    const uint64_t last = pgb_category_sort_key(rule, sums, field, form, split->bin);
    uint32_t bits = 0;
    for (uint32_t bit = 0; bit < 8 && 8 * byte + bit < field.bins; bit++)
        bits |= (uint32_t)(pgb_category_sort_key(rule, sums, field, form, 8 * byte + bit) <= last)
                << bit;
    return (uint8_t)bits;
}

#endif
