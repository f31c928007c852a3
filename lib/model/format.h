/* What saving and loading share of XGBoost's JSON format: a tree's arrays, and the intercepts. */
#ifndef PGB_MODEL_FORMAT_H
#define PGB_MODEL_FORMAT_H

#include <float.h>

#include "base/json.h"
#include "model/model.h"

enum pgb_tree_array {
    /* Arrays with one element per node. */
    PGB_BASE_WEIGHTS,
    PGB_DEFAULT_LEFT,
    PGB_LEFT_CHILDREN,
    PGB_LOSS_CHANGES,
    PGB_PARENTS,
    PGB_RIGHT_CHILDREN,
    PGB_SPLIT_CONDITIONS,
    PGB_SPLIT_INDICES,
    PGB_SPLIT_TYPE,
    PGB_SUM_HESSIAN,
    /* The category lists of all categorical splits, concatenated. */
    PGB_CATEGORIES,
    /* Arrays with one element per categorical split: its node, and its list's start and length. */
    PGB_CATEGORY_NODES,
    PGB_CATEGORY_STARTS,
    PGB_CATEGORY_COUNTS,
    /* Only with vector leaves: each leaf's values. A leaf's right child is then its index here, and
     * the base weights have an element for each output of each node. */
    PGB_LEAF_WEIGHTS,
    PGB_TREE_ARRAY_COUNT,
};

static const struct {
    const char *key;
    enum pgb_json_type type; /* in UBJSON, where XGBoost accepts no other */
} pgb_tree_arrays[PGB_TREE_ARRAY_COUNT] = {
    [PGB_BASE_WEIGHTS] = {"base_weights", PGB_JSON_FLOAT},
    [PGB_DEFAULT_LEFT] = {"default_left", PGB_JSON_UINT8},
    [PGB_LEFT_CHILDREN] = {"left_children", PGB_JSON_INT32},
    [PGB_LOSS_CHANGES] = {"loss_changes", PGB_JSON_FLOAT},
    [PGB_PARENTS] = {"parents", PGB_JSON_INT32},
    [PGB_RIGHT_CHILDREN] = {"right_children", PGB_JSON_INT32},
    [PGB_SPLIT_CONDITIONS] = {"split_conditions", PGB_JSON_FLOAT},
    [PGB_SPLIT_INDICES] = {"split_indices", PGB_JSON_INT32},
    [PGB_SPLIT_TYPE] = {"split_type", PGB_JSON_UINT8},
    [PGB_SUM_HESSIAN] = {"sum_hessian", PGB_JSON_FLOAT},
    [PGB_CATEGORIES] = {"categories", PGB_JSON_INT32},
    [PGB_CATEGORY_NODES] = {"categories_nodes", PGB_JSON_INT32},
    [PGB_CATEGORY_STARTS] = {"categories_segments", PGB_JSON_INT64},
    [PGB_CATEGORY_COUNTS] = {"categories_sizes", PGB_JSON_INT64},
    [PGB_LEAF_WEIGHTS] = {"leaf_weights", PGB_JSON_FLOAT},
};

/* Saves a different intercept for each output in a way that every XGBoost version can read.
 *
 * XGBoost before 3.1 has one base score for all outputs, and silently ignores a list of them. So
 * such a model is saved with a base score of 0, and each intercept is added ("folded") into the
 * leaves of its output's first tree. Loading reverses this exactly, using:
 *
 *     the attribute pageboost_intercepts    each output's intercept
 *     a leaf's base_weights                 the leaf's own value
 *     a leaf's split_conditions             the sum of the two, which XGBoost predicts with
 *
 * Under a link, the leaves get the intercept's margin, and the base score is that of the margin 0.
 */
static inline bool pgb_base_scores_differ(const struct pgb_model *model)
{
    for (uint32_t output = 1; output < model->objective.outputs; output++)
        if (model->base_scores[output] != model->base_scores[0])
            return true;
    return false;
}

/* Returns whether saving adds the intercepts into the leaves. A model trained with base margins is
 * not folded: at prediction, base margins replace the base scores, which they could not do if the
 * intercepts were inside the leaves. Nor is a model that older versions cannot load anyway. */
static inline bool pgb_folds_intercepts(const struct pgb_model *model)
{
    return pgb_base_scores_differ(model) && model->tree_count > 0 &&
           model->columns.base_margin_count == 0 && model->objective.id != PGB_EXPECTILE_ERROR &&
           model->objective.id != PGB_NORMAL && !model->vector_leaves;
}

/* Returns whether `tree` is the first tree of its output. */
static inline bool pgb_is_first_tree(const struct pgb_model *model, size_t tree)
{
    return tree < pgb_model_round_trees(model) && tree % model->parallel_trees == 0;
}

static inline float pgb_folded_leaf(float value, float intercept)
{
    return pgb_at_most(pgb_at_least(value + intercept, -FLT_MAX), FLT_MAX);
}

/* XGBoost's codes for integer categories run int8, uint8, int16 and so on, to uint64. */
enum {
    PGB_INT8_CATEGORIES = 9,
    PGB_INT64_CATEGORIES = 15,
    PGB_UINT64_CATEGORIES = 16,
};

/* Writes "cats", XGBoost's table of every feature's category names. */
void pgb_put_category_names(struct pgb_json *json, const struct pgb_columns *columns);

#endif
