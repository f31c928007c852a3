/* Checks that the training parameters make sense together and for the data. A parameter that has no
 * effect is accepted, and the log says so. */
#include <inttypes.h>

#include "train/trainer.h"
#include "view/kept_cells.h"

static pgb_status refuse_without(const char *option, const char *without, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s has no effect without %s; add that, or leave it out", option, without);
}

/* This is a note and not a warning, because scripts share one set of parameters between jobs. */
static void note_if_given(const struct pgb_params *params, const char *name, const char *without)
{
    if (pgb_params_given(params, name))
        pgb_note(&params->log, "@{%s} has no effect without %s", name, without);
}

pgb_status pgb_check_training_params(const struct pgb_params *params, pgb_error *error)
{
    const int tree_method = (int)pgb_params_number(params, "tree_method");
    if (tree_method == PGB_TREE_METHOD_EXACT || tree_method == PGB_TREE_METHOD_APPROX)
        pgb_warn(&params->log,
                 "@{tree_method=%s} trains with @{tree_method=hist}; raise @{max_bin} for finer "
                 "thresholds",
                 tree_method == PGB_TREE_METHOD_EXACT ? "exact" : "approx");
    if (params->resume && !params->text.checkpoint)
        return refuse_without("@{resume}", "@{checkpoint} FILE", error);
    if (params->uncertainty && pgb_drops_trees(params))
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{uncertainty} needs each tree to correct all those before it, so it cannot "
            "go with @{rate_drop} or @{one_drop}; leave one out");
    PGB_TRY(pgb_check_sampling_method(params, error));
    if (pgb_holds_out(params))
        PGB_TRY(pgb_check_split_params(params, 1, error));
    else if (params->holdout_seed > 0)
        note_if_given(params, "holdout_seed", "@{holdout}");
    if (params->grow_policy == PGB_GROW_LOSSGUIDE && !params->max_leaves)
        note_if_given(params, "grow_policy", "@{max_leaves}");
    if (!pgb_samples_columns(params))
        note_if_given(params, "feature_weights",
                      "column sampling, such as @{colsample_bynode=0.5}");
    if (!params->text.checkpoint)
        note_if_given(params, "checkpoint_interval", "@{checkpoint} FILE");
    if (!params->uncertainty)
        note_if_given(params, "tree_correlation", "@{uncertainty}");
    return PGB_OK;
}

static void note_unused_trees_per_pass(const struct pgb_trainer *trainer)
{
    const struct pgb_params *params = &trainer->params;
    if (pgb_params_is_auto(params, "trees_per_pass") || params->trees_per_pass == 1)
        return;
    if (params->num_parallel_tree > 1)
        pgb_note(
            &params->log,
            "@{trees_per_pass} has no effect, because each tree of a forest has its own sample");
    else if (pgb_drops_trees(params))
        pgb_note(&params->log,
                 "@{trees_per_pass} has no effect, because each round drops other trees");
    else if (!pgb_objective_is_row_by_row(&trainer->objective))
        pgb_note(&params->log, "@{trees_per_pass} has no effect, because this objective's "
                               "gradients need all the rows in every round");
}

/* A model that learned a kept column must not go on with the file's own label unasked. */
static pgb_status check_initial_label(const struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_pagefile *file = trainer->file;
    const char *learned =
        trainer->initial.model ? trainer->initial.model->columns.label.name : NULL;
    const char *own = file->schema.columns.label.name;
    if (!learned || !own || strcmp(learned, own) == 0 || trainer->params.text.label ||
        (file->view && file->view->labels) || !pgb_find_kept(pgb_base_file(file), learned))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "the model learned '%.200s', and the label of %s is '%.200s'; name the one to "
                    "learn in @{label}",
                    learned, file->file.name, own);
}

static pgb_status check_vector_leaves(const struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_params *params = &trainer->params;
    if (trainer->model.objective.outputs == 1 && params->multi_strategy == PGB_MULTI_OUTPUT_TREE)
        note_if_given(params, "multi_strategy", "several outputs");
    if (!trainer->model.vector_leaves)
        return PGB_OK;
    const char *conflict = params->num_parallel_tree > 1         ? "@{num_parallel_tree}"
                           : pgb_drops_trees(params)             ? "@{rate_drop} or @{one_drop}"
                           : params->uncertainty                 ? "@{uncertainty}"
                           : trainer->constraints.monotone_signs ? "@{monotone_constraints}"
                                                                 : NULL;
    if (conflict)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{multi_strategy=multi_output_tree} cannot go with %s; leave one out",
                        conflict);
    if (trainer->model.objective.outputs > PGB_MAX_VECTOR_OUTPUTS)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "vector leaves can have at most %d outputs, not %u; leave @{multi_strategy} out",
            PGB_MAX_VECTOR_OUTPUTS, trainer->model.objective.outputs);
    if (pgb_params_given(params, "max_cat_to_onehot") &&
        pgb_category_set_bytes(&trainer->file->schema) > 0)
        pgb_warn(&params->log, "@{max_cat_to_onehot} has no effect on vector leaves, whose splits "
                               "each take one category");
    return PGB_OK;
}

pgb_status pgb_check_params_for_data(const struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_params *params = &trainer->params;
    const bool has_categories = pgb_category_set_bytes(&trainer->file->schema) > 0;
    PGB_TRY(check_initial_label(trainer, error));
    if (params->early_stopping_rounds && trainer->scorer_count == 0)
        return refuse_without("@{early_stopping_rounds}", "a @{validation} set or a @{holdout}",
                              error);
    if (trainer->scorer_count == 0)
        note_if_given(params, "eval_metric", "a @{validation} set or a @{holdout}");
    if (!has_categories) {
        note_if_given(params, "max_cat_to_onehot", "a @{categorical} column");
        note_if_given(params, "max_cat_threshold", "a @{categorical} column");
    } else if (pgb_params_given(params, "max_cat_threshold") &&
               !pgb_params_given(params, "max_cat_to_onehot")) {
        pgb_warn(&params->log, "@{max_cat_threshold} has no effect while every split takes one "
                               "category; pass @{max_cat_to_onehot=4} to split by sets");
    }
    note_unused_trees_per_pass(trainer);
    PGB_TRY(check_vector_leaves(trainer, error));
    if (params->uncertainty && trainer->model.objective.outputs > 1)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{uncertainty} is for a model of one output, and this has %u; leave it out",
            trainer->model.objective.outputs);
    return PGB_OK;
}

/* Training sees only bins, so it cannot apply a split whose threshold lies inside one. A resumed
 * run only warns, because release 0.1.0 allowed such runs and its checkpoints must resume. */
pgb_status pgb_check_initial_thresholds(const struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_pagefile *file = trainer->file;
    if (!trainer->initial.model || pgb_pagefile_is_estimate(file))
        return PGB_OK;
    const uint64_t inside = pgb_splits_inside_bins(trainer->initial.model, &file->schema);
    if (inside == 0)
        return PGB_OK;
    if (trainer->resumed.history.rounds == 0)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%" PRIu64 " of the model's splits fall inside bins of the packed data, so its margins "
            "would be wrong; pack the data @{like} the model, or give the table itself",
            inside);
    pgb_warn(&trainer->params.log,
             "%" PRIu64
             " of the model's splits fall inside bins of the packed data, so this run's margins "
             "and scores are not the model's; start again on data packed @{like} the model",
             inside);
    return PGB_OK;
}

static bool any_feature_varies(const struct pgb_schema *schema)
{
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->fields[feature].bins + schema->fields[feature].has_missing > 1)
            return true;
    return false;
}

/* The likeliest reason why no tree has a split, with its remedy. `root` is the first tree's root.
 */
static const char *likely_cause(const struct pgb_trainer *trainer,
                                const struct pgb_node_stats *root)
{
    const struct pgb_params *params = &trainer->params;
    const struct pgb_pagefile *file = trainer->file;
    if (file->labels.least.label == file->labels.greatest.label && !trainer->objective.custom)
        return "every row has the same label; check @{label}";
    if (!any_feature_varies(&file->schema))
        return "no feature varies; check the columns";
    if (params->max_leaves == 1)
        return "@{max_leaves} is 1; raise it";
    if (root->hessian < 2 * trainer->grower.job.rule.min_child_weight ||
        trainer->grower.shape.rows < 2) {
        if (file->labels.weight_sum < (double)file->rows)
            return "the rows weigh too little for two leaves of @{min_child_weight}; scale the "
                   "weights to a mean of 1, or lower that";
        return pgb_trainer_is_sampled(trainer) && trainer->grower.refit_feature_count == 0
                   ? "the sample is too small for two leaves of @{min_child_weight}; raise "
                     "@{subsample}, or lower that"
                   : "the rows are too few, or the labels too small or too rare, for two leaves of "
                     "@{min_child_weight}; lower it";
    }
    if (params->gamma > 0)
        return "no split gains as much as @{gamma}, which has the square of the labels' unit; "
               "lower it";
    if (params->alpha > 0)
        return "@{alpha}, which has the labels' unit, cancels the gradients; lower it";
    if (trainer->constraints.monotone_signs)
        return "the labels may contradict @{monotone_constraints}; check their signs";
    return "no split that leaves @{min_child_weight} on both sides gains anything; lower it, or "
           "check that the features predict the label";
}

void pgb_warn_of_no_splits(const struct pgb_trainer *trainer)
{
    const struct pgb_model *model = &trainer->model;
    const size_t first = trainer->initial.trees;
    for (size_t tree = first; tree < model->tree_count; tree++)
        if (model->trees[tree].node_count > 1)
            return;
    pgb_warn(&trainer->params.log, "%s: %s",
             first > 0 ? "the new trees have no splits"
                       : "the model has no splits, so it predicts the same for every row",
             likely_cause(trainer, &model->stats[model->trees[first].root]));
}
