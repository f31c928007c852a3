/* Whether the parameters make sense together and for the data. One that could not take effect is
 * refused, so that nobody believes that it did. */
#include <inttypes.h>

#include "train/trainer.h"

static pgb_status refuse(const char *option, const char *without, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s has no effect without %s; add that, or leave it out", option, without);
}

static pgb_status refuse_kept_sample(const char *because, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_USAGE, "--trees-per-pass must be 1, because %s; leave it out",
                    because);
}

static pgb_status check_sampling(const struct pgb_params *params, pgb_error *error)
{
    const bool has_rate = pgb_params_given(params, "subsample");
    if (pgb_params_given(params, "sampler") && !has_rate)
        return refuse("--sampler", "--subsample", error);
    if (params->trees_per_pass != 1 && !has_rate)
        return refuse("--trees-per-pass", "--subsample", error);
    if (params->trees_per_pass != 1 && params->num_parallel_tree > 1)
        return refuse_kept_sample("each tree of a forest has its own sample", error);
    if (pgb_params_given(params, "hessian_weight") &&
        !(has_rate && params->sampler == PGB_SAMPLE_BY_GRADIENT))
        return refuse("--hessian-weight", has_rate ? "--sampler gradient" : "--subsample", error);
    if (!isnan(params->top_rate) && params->sampler != PGB_SAMPLE_ONE_SIDE)
        return refuse("--top-rate", "--sampler goss", error);
    if (!isnan(params->top_rate) && !(params->top_rate < params->subsample))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--top-rate is a part of the sample, so --subsample must be a larger "
                        "number; change either, or leave --top-rate out for half of the sample");
    return PGB_OK;
}

pgb_status pgb_check_growth(const struct pgb_params *params, pgb_error *error)
{
    if (params->grow_policy == PGB_GROW_LOSSGUIDE && !params->max_leaves)
        return refuse("--grow-policy lossguide", "--max-leaves", error);
    PGB_TRY(check_sampling(params, error));
    if (params->resume && !params->text.checkpoint)
        return refuse("--resume", "--checkpoint FILE", error);
    if (pgb_params_given(params, "checkpoint_interval") && !params->text.checkpoint)
        return refuse("--checkpoint-interval", "--checkpoint FILE", error);
    if (!isnan(params->tree_correlation) && !params->uncertainty)
        return refuse("--tree-correlation", "--uncertainty", error);
    return PGB_OK;
}

static pgb_status check_against_data(const struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_params *params = &trainer->params;
    const bool has_categories = pgb_set_bytes(&trainer->file->schema) > 0;
    if (params->early_stopping_rounds && trainer->scorer_count == 0)
        return refuse("--early-stopping-rounds", "a --valid set", error);
    if (pgb_params_given(params, "eval_metric") && trainer->scorer_count == 0)
        return refuse("--eval-metric", "a --valid set", error);
    if (pgb_params_given(params, "max_cat_to_onehot") && !has_categories)
        return refuse("--max-cat-to-onehot", "a --categorical column", error);
    if (pgb_params_given(params, "max_cat_threshold") && !has_categories)
        return refuse("--max-cat-threshold", "a --categorical column", error);
    if (pgb_params_given(params, "max_cat_threshold") &&
        !pgb_params_given(params, "max_cat_to_onehot"))
        pgb_warn(&params->log, "--max-cat-threshold has no effect while every split takes one "
                               "category; pass --max-cat-to-onehot 4 to split by sets");
    if (params->trees_per_pass != 1 && !pgb_goal_is_row_by_row(&trainer->goal))
        return refuse_kept_sample(trainer->goal.custom
                                      ? "a custom objective is given the data's rows in order"
                                      : "a ranking's gradients need whole queries in every round",
                                  error);
    if (params->uncertainty && trainer->model.task.outputs > 1)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--uncertainty is for a model of one output, and this has %u; leave it out",
                        trainer->model.task.outputs);
    return PGB_OK;
}

/* A checkpoint of such a run may have been written by a release that allowed it. */
static pgb_status check_thresholds(const struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_pagefile *file = trainer->file;
    if (!trainer->earlier.model || pgb_is_sketch(file))
        return PGB_OK;
    const uint64_t inside = pgb_splits_inside_bins(trainer->earlier.model, &file->schema);
    if (inside == 0)
        return PGB_OK;
    if (trainer->resumed.history.rounds == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%" PRIu64 " of the model's splits fall inside bins of the packed data, so "
                        "its margins would be wrong; pack the data --like the model, or give the "
                        "table itself",
                        inside);
    pgb_warn(&trainer->params.log,
             "%" PRIu64 " of the model's splits fall inside bins of the packed data, so this run's "
             "margins and scores are not the model's; start again on data packed --like the model",
             inside);
    return PGB_OK;
}

static pgb_status map_categories(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_columns *known = &trainer->model.columns;
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        const struct pgb_scorer *scorer = &trainer->scorers[set];
        struct pgb_category_map *map = &trainer->validation_categories[set];
        PGB_TRY(pgb_category_map_open(map, &scorer->file->schema.columns, known, error));
        pgb_tell_of_unseen(map, &scorer->file->schema.columns, scorer->name, &trainer->params.log);
    }
    return pgb_category_map_open(&trainer->categories, &trainer->file->schema.columns, known,
                                 error);
}

pgb_status pgb_trainer_take_job(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_params *params = &trainer->params;
    const struct pgb_pagefile *file = trainer->file;
    struct pgb_model *model = &trainer->model;
    struct pgb_earlier *earlier = &trainer->earlier;
    model->parallel_trees = (uint32_t)params->num_parallel_tree;
    model->uncertain = params->uncertainty;
    if (model->uncertain)
        model->tree_correlation = isnan(params->tree_correlation)
                                      ? pgb_log((float)file->rows) / (100 * (float)M_LN10)
                                      : (float)params->tree_correlation;
    PGB_TRY(pgb_earlier_check(earlier, file, error));
    PGB_TRY(pgb_columns_copy(&model->columns, &file->schema.columns, error));
    PGB_TRY(pgb_earlier_add_columns(earlier, &model->columns, error));
    PGB_TRY(pgb_goal_choose(&trainer->goal, file, earlier->model, error));
    PGB_TRY(pgb_earlier_renumber(earlier, model, trainer->goal.classes.old_outputs, error));
    trainer->history.spread_count = pgb_goal_spread_count(&trainer->goal);
    PGB_TRY(check_against_data(trainer, error));
    for (struct pgb_scorer *set = trainer->scorers; set < trainer->scorers + trainer->scorer_count;
         set++) {
        PGB_TRY(pgb_check_same_cuts(set->file, file, error));
        PGB_TRY(pgb_goal_check(&trainer->goal, set->file, error));
        PGB_TRY(pgb_scorer_prepare(set, &params->eval_metric, model, params, error));
    }
    PGB_TRY(pgb_resume_check(trainer, error));
    PGB_TRY(check_thresholds(trainer, error));
    PGB_TRY(map_categories(trainer, error));
    return pgb_limits_open(&trainer->limits, params, &model->columns, error);
}
