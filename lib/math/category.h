/* Splits on a categorical feature. With the categories in order of their leaf weights, the best
 * split parts them in two runs (Fisher 1958). So a search takes them one by one from either end,
 * and a split need only name the last that it took. */
#ifndef PGB_MATH_CATEGORY_H
#define PGB_MATH_CATEGORY_H

#include "math/elementary.h"
#include "math/split.h"

#define PGB_NO_TURN UINT64_MAX

PGB_INLINE bool pgb_splits_one_hot(const struct pgb_split_rule *rule, struct pgb_field field)
{
    return field.bins < rule->max_cat_to_onehot;
}

/* Lower turns are taken first. A turn's low 16 bits are its category, and an empty one has none. */
PGB_INLINE uint64_t pgb_category_turn(const struct pgb_split_rule *rule, struct pgb_node_sums sums,
                                      struct pgb_field field, enum pgb_split_form form,
                                      uint32_t category)
{
    const struct pgb_sum sum = pgb_code_sum(sums, field, category);
    if (pgb_sum_is_zero(sum))
        return PGB_NO_TURN;
    const uint32_t ascending = pgb_ordered_bits((float)pgb_leaf_weight(rule, sum));
    return (uint64_t)(form == PGB_LOWEST_GO_RIGHT ? ascending : ~ascending) << 16 | category;
}

/* Tries sending right the categories whose sum is `taken`. If the node has no missing values,
 * later ones go with the rest. */
PGB_INLINE void pgb_search_set(struct pgb_search *search, const struct pgb_split_rule *rule,
                               enum pgb_split_form form, uint32_t last, struct pgb_sum taken)
{
    const struct pgb_sum rest = pgb_sum_subtract(search->verdict.total, taken);
    pgb_search_try(search, rule, rest, form, last, true);
    if (!pgb_sum_is_zero(search->missing))
        pgb_search_try(search, rule, pgb_sum_subtract(rest, search->missing), form, last, false);
}

/* Byte number `byte` of a split's set, in which a category's bit is 1 if it goes right. */
PGB_INLINE uint8_t pgb_set_byte(const struct pgb_split_rule *rule, struct pgb_node_sums sums,
                                struct pgb_field field, const struct pgb_split *split,
                                uint32_t byte)
{
    const enum pgb_split_form form = (enum pgb_split_form)split->form;
    if (form == PGB_BELOW_GO_LEFT)
        return 0;
    if (form == PGB_ONE_GOES_RIGHT)
        return (uint8_t)((split->bin / 8 == byte) << split->bin % 8);
    const uint64_t last = pgb_category_turn(rule, sums, field, form, split->bin);
    uint32_t bits = 0;
    for (uint32_t bit = 0; bit < 8 && 8 * byte + bit < field.bins; bit++)
        bits |= (uint32_t)(pgb_category_turn(rule, sums, field, form, 8 * byte + bit) <= last)
                << bit;
    return (uint8_t)bits;
}

#endif
