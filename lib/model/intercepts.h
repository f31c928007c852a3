/* XGBoost before 3.1 has one base score for all outputs, and silently ignores a list. So a saved
 * model whose outputs start from different intercepts has a base score of 0, and each intercept is
 * added to the leaves of its output's first tree. Loading undoes that exactly, from
 *
 *     the attribute pageboost_intercepts    each output's intercept
 *     a leaf's base_weights                 its own value
 *     a leaf's split_conditions             the sum of the two, which XGBoost predicts with
 *
 * Only classes and quantiles have several outputs, and their base scores are margins. */
#ifndef PGB_MODEL_INTERCEPTS_H
#define PGB_MODEL_INTERCEPTS_H

#include <float.h>

#include "model/model.h"

bool pgb_base_scores_differ(const struct pgb_model *model);

/* Whether a saved file has the intercepts in its leaves. */
bool pgb_folds_intercepts(const struct pgb_model *model);

/* Whether a tree is the first of its output. */
static inline bool pgb_is_first_tree(const struct pgb_model *model, size_t tree)
{
    return tree < pgb_model_round_trees(model) && tree % model->parallel_trees == 0;
}

static inline float pgb_folded_leaf(float value, float intercept)
{
    return pgb_at_most(pgb_at_least(value + intercept, -FLT_MAX), FLT_MAX);
}

/* Takes the intercepts out of a loaded model's leaves. XGBoost keeps attributes when it slices,
 * prunes or refreshes trees, so a model whose leaves are no longer those sums is left as it is. */
void pgb_unfold_intercepts(struct pgb_model *model, const float *intercepts);

#endif
