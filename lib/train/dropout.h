/* DART (Rashmi and Gilad-Bachrach 2015). A round leaves a few earlier trees out of its margins, and
 * those trees and the new ones are then scaled down so that together they do not overshoot.
 *
 * The trainer's model keeps its leaves as they were grown, and each tree has a weight beside it.
 * The weights follow from the parameters alone, so a resumed run computes them again. */
#ifndef PGB_TRAIN_DROPOUT_H
#define PGB_TRAIN_DROPOUT_H

#include "tree/eta_schedule.h"
#include "tree/tree_buffer.h"

struct pgb_tree_weight {
    float weight;
    bool is_dropped;
};

struct pgb_dropout {
    const struct pgb_params *params;
    const struct pgb_eta_schedule *eta_schedule;
    const struct pgb_model *model;
    uint64_t initial_trees; /* from the model that training continues; they start with weight 1 */

    struct pgb_tree_weight *trees; /* the owner frees this */
    size_t capacity;
    uint64_t tree_count; /* the weights are those of a model that ends here */
    bool was_rescaled;   /* the last round of that model dropped trees */
};

static inline bool pgb_drops_trees(const struct pgb_params *params)
{
    return params->rate_drop > 0 || params->one_drop;
}

/* Like pgb_prepare_margin_update for all the trees of `model`, but with their weights. If `drops`,
 * the margins also lack the trees that the next round drops. The model is left as it was. */
pgb_status pgb_prepare_weighted_update(struct pgb_dropout *dropout, struct pgb_tree_buffer *buffer,
                                       struct pgb_model *model, bool drops,
                                       struct pgb_stream *stream, struct pgb_margin_update *update,
                                       pgb_error *error);

/* Multiplies the leaves of `copy`, the run's first rounds, by the weights that they had then. */
pgb_status pgb_apply_tree_weights(const struct pgb_dropout *dropout, struct pgb_model *copy,
                                  pgb_error *error);

#endif
