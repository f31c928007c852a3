/* Moves each output's intercept between the base scores and the leaves of its first tree. */
#include "model/intercepts.h"

bool pgb_base_scores_differ(const struct pgb_model *model)
{
    for (uint32_t output = 1; output < model->task.outputs; output++)
        if (model->base_scores[output] != model->base_scores[0])
            return true;
    return false;
}

/* Base margins replace the base scores, and could not replace what is in the leaves. */
bool pgb_folds_intercepts(const struct pgb_model *model)
{
    return pgb_base_scores_differ(model) && model->tree_count > 0 &&
           model->columns.base_margin_count == 0;
}

static const struct pgb_tree *first_tree(const struct pgb_model *model, size_t output)
{
    return &model->trees[output * model->parallel_trees];
}

static bool leaves_hold(const struct pgb_model *model, const struct pgb_tree *tree, float intercept)
{
    for (size_t i = tree->root; i < tree->root + tree->node_count; i++) {
        pgb_model_pace(model, i);
        const struct pgb_node *node = &model->nodes[i];
        if (!node->left && node->value != pgb_folded_leaf(model->stats[i].weight, intercept))
            return false;
    }
    return true;
}

void pgb_unfold_intercepts(struct pgb_model *model, const float *intercepts)
{
    if (model->tree_count == 0)
        return;
    for (uint32_t output = 0; output < model->task.outputs; output++)
        if (model->base_scores[output] != 0 ||
            !leaves_hold(model, first_tree(model, output), intercepts[output]))
            return;
    for (uint32_t output = 0; output < model->task.outputs; output++) {
        const struct pgb_tree *tree = first_tree(model, output);
        model->base_scores[output] = intercepts[output];
        for (size_t i = tree->root; i < tree->root + tree->node_count; i++) {
            pgb_model_pace(model, i);
            if (!model->nodes[i].left)
                model->nodes[i].value = model->stats[i].weight;
        }
    }
}
