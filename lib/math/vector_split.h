/* Split evaluation for a tree with vector leaves, which has one structure for all outputs. As in
 * XGBoost, a split's gain is the sum of the outputs' gains, and min_child_weight limits the mean of
 * their hessians. A categorical split is always one category against the rest. */
#ifndef PGB_MATH_VECTOR_SPLIT_H
#define PGB_MATH_VECTOR_SPLIT_H

#include "math/fixed.h"
#include "math/split.h"

enum {
    PGB_MAX_VECTOR_OUTPUTS = 1024, /* a search keeps two sums for each in shared memory */
};

/* One output's sums in an evaluated node. */
struct pgb_output_sums {
    struct pgb_sum total;
    struct pgb_sum left; /* under the node's best split */
};

/* Returns the rule for the weights and scores of one output. */
PGB_INLINE struct pgb_split_rule pgb_output_rule(struct pgb_split_rule rule,
                                                 struct pgb_output_scales scales)
{
    rule.gradient_unit = scales.gradient_unit;
    rule.hessian_unit = scales.hessian_unit;
    rule.min_child_weight = 0;
    return rule;
}

/* Returns the sum of the rows that go left. `side` is the sum of the bins below a threshold, or
 * that of the one category that goes right. */
PGB_INLINE struct pgb_sum pgb_left_sum(struct pgb_field field, bool missing_left,
                                       struct pgb_sum side, struct pgb_sum missing,
                                       struct pgb_sum total)
{
    if (field.categorical)
        return pgb_sum_subtract(total, missing_left ? side : pgb_sum_add(side, missing));
    return missing_left ? pgb_sum_add(side, missing) : side;
}

/* The two splits at one bin, with missing values on the right and on the left. Outputs must be
 * added in order, so that every back end rounds alike. */
struct pgb_vector_candidates {
    double scores[2];
    double left_hessians[2];
    double right_hessians[2];
};

/* In a node without missing values, they go right of a threshold, and left with the other
 * categories. */
PGB_INLINE bool pgb_tries_direction(struct pgb_field field, bool has_missing, bool missing_left)
{
    return has_missing || missing_left == (field.categorical != 0);
}

PGB_INLINE void pgb_add_output(struct pgb_vector_candidates *candidates,
                               const struct pgb_split_rule *rule, struct pgb_range range,
                               struct pgb_field field, bool has_missing, struct pgb_sum side,
                               struct pgb_sum missing, struct pgb_sum total)
{
    for (int direction = 0; direction < 2; direction++) {
        if (!pgb_tries_direction(field, has_missing, direction))
            continue;
        const struct pgb_sum left = pgb_left_sum(field, direction, side, missing, total);
        const struct pgb_sum right = pgb_sum_subtract(total, left);
        candidates->scores[direction] +=
            pgb_best_leaf(rule, left, range).score + pgb_best_leaf(rule, right, range).score;
        candidates->left_hessians[direction] += pgb_hessian(rule, left);
        candidates->right_hessians[direction] += pgb_hessian(rule, right);
    }
}

/* The state of the search for one node's best split. */
struct pgb_vector_search {
    /* In place of a sum, `left.hessian` has the float bits of the outputs' total hessian on the
     * left. It breaks ties between categories. */
    struct pgb_split best;
    double unsplit_score;
    double min_hessian; /* of all the outputs together */
};

PGB_INLINE struct pgb_vector_search pgb_vector_search_start(const struct pgb_split_rule *rule,
                                                            struct pgb_range range,
                                                            const struct pgb_output_scales *scales,
                                                            const struct pgb_output_sums *sums,
                                                            uint32_t outputs)
{
    struct pgb_vector_search search = {
        {{0, 0}, 0, 0, 0, 0, 0}, 0, fmax(rule->min_child_weight * outputs, DBL_MIN)};
    for (uint32_t output = 0; output < outputs; output++) {
        const struct pgb_split_rule own = pgb_output_rule(*rule, scales[output]);
        search.unsplit_score += pgb_best_leaf(&own, sums[output].total, range).score;
    }
    return search;
}

/* A direction that was not tried has no hessian, so it is passed over too. */
PGB_INLINE void pgb_vector_search_try(struct pgb_vector_search *search,
                                      const struct pgb_vector_candidates *candidates,
                                      uint32_t feature, struct pgb_field field, uint32_t bin)
{
    for (int direction = 0; direction < 2; direction++) {
        const double left = candidates->left_hessians[direction];
        if (left < search->min_hessian ||
            candidates->right_hessians[direction] < search->min_hessian)
            continue;
        const struct pgb_split split = {
            {0, pgb_float_bits((float)left)},
            candidates->scores[direction] - search->unsplit_score,
            feature,
            (uint16_t)bin,
            (uint8_t)(field.categorical ? PGB_ONE_GOES_RIGHT : PGB_BELOW_GO_LEFT),
            (uint8_t)direction};
        if (pgb_split_beats(&split, &search->best))
            search->best = split;
    }
}

#endif
