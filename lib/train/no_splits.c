/* Warns of a run whose trees have no splits, and names the likeliest cause. */
#include "train/trainer.h"

static bool any_feature_varies(const struct pgb_schema *schema)
{
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->fields[feature].bins + schema->fields[feature].has_missing > 1)
            return true;
    return false;
}

/* `root` is that of the run's first tree. */
static const char *likely_cause(const struct pgb_trainer *trainer,
                                const struct pgb_node_stats *root)
{
    const struct pgb_params *params = &trainer->params;
    const struct pgb_pagefile *file = trainer->file;
    if (file->labels.least.label == file->labels.greatest.label && !trainer->goal.custom)
        return "every row has the same label; check --label";
    if (!any_feature_varies(&file->schema))
        return "no feature varies; check the columns";
    if (params->max_leaves == 1)
        return "--max-leaves is 1; raise it";
    if (root->hessian < 2 * trainer->grower.job.rule.min_child_weight ||
        trainer->grower.shape.rows < 2) {
        if (file->labels.weight_sum < (double)file->rows)
            return "the rows weigh too little for two leaves of --min-child-weight; scale the "
                   "weights to a mean of 1, or lower that";
        return pgb_trainer_samples(trainer)
                   ? "the sample is too small for two leaves of --min-child-weight; raise "
                     "--subsample, or lower that"
                   : "the rows are too few, or the labels too small or too rare, for two leaves of "
                     "--min-child-weight; lower it";
    }
    if (params->gamma > 0)
        return "no split gains as much as --gamma, which has the square of the labels' unit; lower "
               "it";
    if (params->alpha > 0)
        return "--alpha, which has the labels' unit, cancels the gradients; lower it";
    if (trainer->limits.trends)
        return "the labels may run against --monotone-constraints; check their signs";
    return "no split that leaves --min-child-weight on both sides gains anything; lower it, or "
           "check that the features tell of the label";
}

void pgb_warn_of_no_splits(const struct pgb_trainer *trainer)
{
    const struct pgb_model *model = &trainer->model;
    const size_t first = trainer->earlier.trees;
    for (size_t tree = first; tree < model->tree_count; tree++)
        if (model->trees[tree].node_count > 1)
            return;
    pgb_warn(&trainer->params.log, "%s: %s",
             first > 0 ? "the new trees have no splits"
                       : "the model has no splits, so it predicts the same for every row",
             likely_cause(trainer, &model->stats[model->trees[first].root]));
}
