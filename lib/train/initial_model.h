/* The initial model: the one given as xgb_model, or in a checkpoint, that training adds rounds to.
 */
#ifndef PGB_TRAIN_INITIAL_MODEL_H
#define PGB_TRAIN_INITIAL_MODEL_H

#include <float.h>

#include "model/model.h"
#include "pagefile/pagefile.h"
#include "params/params.h"

/* Zeroed if training starts from no model. */
struct pgb_initial_model {
    struct pgb_model *model; /* NULL once its trees have moved to the trainer's model */
    uint64_t trees;          /* how many trees come before the run's own */
    uint64_t depth;
    uint64_t held_bytes;
};

/* Copies `given`, or if that is NULL, loads any model that xgb_model names. Parameters that the
 * user did not set, such as the objective, are inherited from it into `params`. */
pgb_status pgb_initial_model_open(struct pgb_initial_model *initial, struct pgb_params *params,
                                  const struct pgb_model *given, pgb_error *error);

/* A shallow copy of `params` with the smallest host budget, so that a model loaded with it keeps
 * its nodes on scratch. That suits a model whose nodes are read once, in order. */
struct pgb_params pgb_low_memory_params(const struct pgb_params *params);

/* Whether the initial model equals `longer`, or its first rounds. With `is_rescaled`, its leaves
 * may have been multiplied by DART's weights, so their hessians are compared instead of their
 * values. */
bool pgb_initial_model_is_prefix(const struct pgb_initial_model *initial,
                                 const struct pgb_model *longer, bool is_rescaled);

/* Replaces the initial model with a checkpoint's, and takes ownership of `*longer`. `trees` is
 * unchanged, since the trees after those are the resumed run's own. */
void pgb_initial_model_replace(struct pgb_initial_model *initial, struct pgb_model **longer);

/* Refuses data whose features differ from the initial model's in number, name or type. */
pgb_status pgb_initial_model_check(const struct pgb_initial_model *initial,
                                   const struct pgb_pagefile *data, pgb_error *error);

/* Whether the node is a numeric split with finite values on both sides of its threshold. To be
 * applied to binned data, such a threshold must be one of the cuts. */
static inline bool pgb_needs_cut(const struct pgb_node *node)
{
    return node->left && node->category_count == 0 && node->value > -FLT_MAX &&
           node->value <= FLT_MAX;
}

/* Counts the model's splits whose threshold is not a cut of `schema`. A row's bin does not tell
 * which way such a split sends it. */
uint64_t pgb_splits_inside_bins(const struct pgb_model *model, const struct pgb_schema *schema);

/* Adds the initial model's categories to `columns`, and its feature names where they have none. */
pgb_status pgb_initial_model_add_columns(const struct pgb_initial_model *initial,
                                         struct pgb_columns *columns, pgb_error *error);

/* Rewrites the initial model to use the categories, outputs and base scores of `wanted`, without
 * changing any row's margins. `old_outputs` gives each output's number in the initial model, or
 * PGB_NO_CATEGORY for a new class; it is NULL if the outputs are the same. */
pgb_status pgb_initial_model_renumber(struct pgb_initial_model *initial,
                                      const struct pgb_model *wanted, const uint32_t *old_outputs,
                                      pgb_error *error);

/* Moves the initial model's trees into `model`, and frees the rest of it. */
pgb_status pgb_initial_model_move_trees(struct pgb_initial_model *initial, struct pgb_model *model,
                                        pgb_error *error);
void pgb_initial_model_close(struct pgb_initial_model *initial);

#endif
