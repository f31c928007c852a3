/* Saving a run, and taking it up again. Margins are not saved: a resumed run is given the trees as
 * a continued one is, and its first pass adds them in the same order, to the same bits. */
#include <inttypes.h>

#include "base/system.h"
#include "pagefile/categories.h"
#include "train/trainer.h"

static const double MOST_RETRY_SECONDS = 60;

pgb_status pgb_resume_open(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_params *params = &trainer->params;
    struct pgb_checkpoint *resumed = &trainer->resumed;
    const char *path = params->text.checkpoint;
    if (!path)
        return PGB_OK;
    const bool writes = pgb_team_rank(params->team) == 0;
    if (params->resume)
        PGB_TRY(pgb_checkpoint_read(resumed, params, path, error));
    else if (writes)
        PGB_TRY(pgb_checkpoint_spare(path, error));
    if (writes)
        PGB_TRY(pgb_check_output(path, error));
    if (params->resume && !resumed->model)
        pgb_note(&params->log, "there is no checkpoint in %s yet, so the run starts afresh", path);
    if (!resumed->model)
        return PGB_OK;

    /* The default was 4 in version 1, and a run that did not choose it goes on with today's. */
    if (resumed->version == 1 && !pgb_params_given(params, "max_cat_to_onehot"))
        pgb_unlist_setting(&resumed->identity, "max_cat_to_onehot", "4");
    PGB_TRY(pgb_check_settings(&resumed->identity, &trainer->identity, path, error));
    if (resumed->history.rounds > params->rounds)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s has %" PRIu64 " rounds already; give at least as many --rounds", path,
                        resumed->history.rounds);
    if (isnan(params->subsample))
        params->subsample = resumed->rate;
    return PGB_OK;
}

/* Only a forged file can fail this, once it has the run's identity. */
static bool fits(const struct pgb_trainer *trainer, const struct pgb_checkpoint *resumed)
{
    const struct pgb_model *model = resumed->model;
    const struct pgb_earlier as_earlier = {.model = resumed->model};
    return model->task.objective == trainer->model.task.objective &&
           model->task.outputs == trainer->model.task.outputs &&
           model->parallel_trees == trainer->model.parallel_trees &&
           model->uncertain == trainer->model.uncertain &&
           resumed->earlier_trees <= trainer->earlier.trees &&
           pgb_earlier_check(&as_earlier, trainer->file, NULL) == PGB_OK &&
           resumed->history.score_count == trainer->history.score_count &&
           resumed->history.spread_count == trainer->history.spread_count;
}

/* The release that wrote version 1 let rows of weight 0 place cuts, took no cuts from an initial
 * model, rounded a validation frame's ids, and read a folder's tables in another order. This
 * excuses the digests that those change.
 */
static pgb_status allow_other_reading(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_pagefile *file = trainer->file;
    int first = PGB_TRAIT_VALIDATION;
    if (pgb_columns_have_weight(&file->schema.columns) || trainer->earlier.model)
        first = PGB_TRAIT_VALUES;
    if (file->is_from_folder)
        first = PGB_TRAIT_LABELS;
    uint64_t *saved = trainer->resumed.identity.traits;
    if (!pgb_same_categories(&trainer->resumed.model->columns, &file->schema.columns))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is from a release that read dates and words such as NA otherwise than "
                        "this data was read; give train the table itself, or that release's page "
                        "file",
                        trainer->params.text.checkpoint);
    bool differs = false;
    for (int trait = first; trait <= PGB_TRAIT_VALIDATION; trait++) {
        differs |= saved[trait] != trainer->identity.traits[trait];
        saved[trait] = trainer->identity.traits[trait];
    }
    if (differs)
        pgb_warn(&trainer->params.log,
                 "%s is from a release that binned or ordered tables otherwise, so it cannot be "
                 "checked that these are its rows; if they are not, stop the run",
                 trainer->params.text.checkpoint);
    return PGB_OK;
}

pgb_status pgb_resume_check(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_checkpoint *resumed = &trainer->resumed;
    struct pgb_earlier *earlier = &trainer->earlier;
    const char *path = trainer->params.text.checkpoint;
    if (path)
        pgb_identify_inputs(&trainer->identity, trainer);
    if (!resumed->model)
        return PGB_OK;
    if (resumed->version == 1 && trainer->file->version != 1)
        PGB_TRY(allow_other_reading(trainer, error));
    PGB_TRY(pgb_check_inputs(&resumed->identity, &trainer->identity, path, error));
    const char *rule = pgb_columns_other_rule(&resumed->model->columns, &trainer->model.columns);
    if (rule)
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_ANOTHER_RUN("it read its data with another %s"),
                        path, rule);
    /* The model that was being continued may since have been replaced by the run's own. */
    if (earlier->model &&
        (earlier->trees < resumed->earlier_trees || !pgb_earlier_begins(earlier, resumed->model)))
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_ANOTHER_RUN("it continues another --xgb-model"),
                        path);
    if (!fits(trainer, resumed))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model in %s is not its run's; delete the file to start again", path);
    memcpy(trainer->model.base_scores, resumed->model->base_scores,
           trainer->model.task.outputs * sizeof(float));
    earlier->trees = resumed->earlier_trees;
    pgb_earlier_replace(earlier, &resumed->model);
    return PGB_OK;
}

pgb_status pgb_resume_start(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_history *history = &trainer->history;
    trainer->tried_at_seconds = pgb_system_seconds();
    if (trainer->resumed.history.rounds == 0)
        return PGB_OK;
    *history = trainer->resumed.history;
    trainer->resumed.history = (struct pgb_history){0};
    trainer->saved_rounds = trainer->resumed_rounds = history->rounds;
    trainer->saved_as_finished = trainer->resumed.finished;
    pgb_note(&trainer->params.log, "resuming after round %" PRIu64 ", from %s", history->rounds,
             trainer->params.text.checkpoint);
    PGB_TRY(pgb_redraw_sample(trainer, error));
    pgb_goal_restore(&trainer->goal, pgb_spreads_after(history, history->rounds - 1));
    return PGB_OK;
}

pgb_status pgb_trainer_checkpoint(pgb_trainer *trainer, pgb_error *error)
{
    const char *path = trainer->params.text.checkpoint;
    const uint64_t rounds = trainer->history.rounds;
    if (!path || rounds == 0 || pgb_team_rank(trainer->params.team) > 0)
        return PGB_OK;
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    const bool finished = rounds >= progress.rounds;
    if (rounds == trainer->saved_rounds && (trainer->saved_as_finished || !finished))
        return PGB_OK;
    const struct pgb_checkpoint borrowed = {
        .version = trainer->resumed.version ? trainer->resumed.version : PGB_CHECKPOINT_VERSION,
        .identity = trainer->identity,
        .finished = finished,
        .rate = trainer->rate,
        .earlier_trees = trainer->earlier.trees,
        .history = trainer->history,
        .model = &trainer->model,
    };
    PGB_TRY(pgb_checkpoint_write(&borrowed, pgb_trees_after(trainer, rounds), path, error));
    trainer->saved_rounds = rounds;
    trainer->saved_as_finished = finished;
    trainer->tried_at_seconds = pgb_system_seconds();
    return PGB_OK;
}

void pgb_checkpoint_if_due(struct pgb_trainer *trainer)
{
    const double interval = trainer->params.checkpoint_interval;
    const double waited = pgb_system_seconds() - trainer->tried_at_seconds;
    if (waited < (trainer->save_failed ? fmin(interval, MOST_RETRY_SECONDS) : interval))
        return;
    pgb_error error;
    const bool failed = pgb_trainer_checkpoint(trainer, &error) != PGB_OK;
    if (failed && !trainer->save_failed)
        pgb_warn(&trainer->params.log,
                 "a checkpoint was not written, so training goes on and will try again: %s",
                 error.message);
    if (!failed && trainer->save_failed)
        pgb_note(&trainer->params.log, "checkpoints are being written again");
    if (failed)
        trainer->tried_at_seconds = pgb_system_seconds();
    trainer->save_failed = failed;
}
