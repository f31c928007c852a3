/* The model that a run adds its rounds to. */
#ifndef PGB_TRAIN_EARLIER_H
#define PGB_TRAIN_EARLIER_H

#include <float.h>

#include "model/model.h"
#include "pagefile/pagefile.h"
#include "params/params.h"

/* Zeroed, there is none. */
struct pgb_earlier {
    struct pgb_model *model; /* until its trees have been taken */
    uint64_t trees;          /* that come before the run's own */
    uint64_t depth;
    uint64_t held_bytes;
};

/* Loads the model that the parameters name, if any, and gives them what they leave unsaid. */
pgb_status pgb_earlier_open(struct pgb_earlier *earlier, struct pgb_params *params,
                            pgb_error *error);

/* For loading a model whose nodes are read once, in order, so that scratch is as good as memory.
 * The texts are borrowed. */
struct pgb_params pgb_frugal_params(const struct pgb_params *params);

/* Whether its model is the first rounds of `longer`, or all of them. */
bool pgb_earlier_begins(const struct pgb_earlier *earlier, const struct pgb_model *longer);

/* Takes over a checkpoint's model, which has the run's own trees after the first `trees`. */
void pgb_earlier_replace(struct pgb_earlier *earlier, struct pgb_model **longer);

/* Refuses data whose features do not mean what the model's do. */
pgb_status pgb_earlier_check(const struct pgb_earlier *earlier, const struct pgb_pagefile *data,
                             pgb_error *error);

/* Whether the node parts numbers at a threshold that has finite values on both sides. */
static inline bool pgb_needs_cut(const struct pgb_node *node)
{
    return node->left && node->category_count == 0 && node->value > -FLT_MAX &&
           node->value <= FLT_MAX;
}

/* Training cannot tell which way such a split sends a row of its bin. */
uint64_t pgb_splits_inside_bins(const struct pgb_model *model, const struct pgb_schema *schema);

/* Adds its model's categories to the data's, and its features' names if the data has none. */
pgb_status pgb_earlier_add_columns(const struct pgb_earlier *earlier, struct pgb_columns *columns,
                                   pgb_error *error);

/* Gives its model the run's categories and classes; see renumber.h. */
pgb_status pgb_earlier_renumber(struct pgb_earlier *earlier, const struct pgb_model *wanted,
                                const uint32_t *old_outputs, pgb_error *error);

/* Gives its trees to `model`, and is then closed. */
pgb_status pgb_earlier_hand_over(struct pgb_earlier *earlier, struct pgb_model *model,
                                 pgb_error *error);
void pgb_earlier_close(struct pgb_earlier *earlier);

#endif
