/* Writes checkpoints during a run, and resumes from one. Margins are not saved: a resumed run's
 * first pass adds the checkpoint's trees in their order, which gives the same bits. */
#include <inttypes.h>

#include "base/system.h"
#include "pagefile/categories.h"
#include "train/trainer.h"

static const double MAX_RETRY_SECONDS = 60;

/* Lets a checkpoint that was written under earlier defaults go on under the current ones. It lists
 * the old default of a parameter even if the user never set it. A run from before the refit also
 * ends its last sample, because that sample's trees must be kept as they are, not grown again. */
static void upgrade_checkpoint(struct pgb_checkpoint *checkpoint, const struct pgb_params *params)
{
    struct pgb_fingerprint *fingerprint = &checkpoint->fingerprint;
    if (checkpoint->version == 1 && !pgb_params_given(params, "max_cat_to_onehot"))
        pgb_fingerprint_remove_setting(fingerprint, "max_cat_to_onehot", "4");
    if (pgb_fingerprint_has_setting(fingerprint, "refit"))
        return;
    if (!pgb_params_given(params, "trees_per_pass"))
        pgb_fingerprint_remove_setting(fingerprint, "trees_per_pass", "1");
    for (uint64_t round = 0; round < checkpoint->history.rounds; round++) {
        uint64_t *planned = &pgb_round_at(&checkpoint->history, round)->sample.planned_rounds;
        *planned = pgb_min(*planned, checkpoint->history.rounds - round);
    }
}

pgb_status pgb_resume_open(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_params *params = &trainer->params;
    struct pgb_checkpoint *resumed = &trainer->resumed;
    const char *path = params->text.checkpoint;
    if (!path)
        return PGB_OK;
    const bool writes = pgb_comm_rank(params->comm) == 0;
    if (params->resume)
        PGB_TRY(pgb_checkpoint_read(resumed, params, path, error));
    else if (writes)
        PGB_TRY(pgb_checkpoint_check_overwrite(path, error));
    if (writes)
        PGB_TRY(pgb_check_output(path, error));
    if (params->resume && !resumed->model)
        pgb_note(&params->log, "there is no checkpoint in %s yet, so the run starts afresh", path);
    if (!resumed->model)
        return PGB_OK;

    upgrade_checkpoint(resumed, params);
    PGB_TRY(pgb_check_settings(&resumed->fingerprint, &trainer->fingerprint, path, error));
    if (resumed->history.rounds > params->rounds)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s has %" PRIu64 " rounds already; give at least as many @{rounds}, or "
                        "another @{checkpoint} if this is a new run",
                        path, resumed->history.rounds);
    if (pgb_params_is_auto(params, "subsample"))
        pgb_params_set_number(params, "subsample", resumed->rate);
    return PGB_OK;
}

/* Whether the checkpoint's model and history have the shapes that this run expects. The
 * fingerprints already match, so only a forged file can fail. */
static bool model_suits_run(const struct pgb_trainer *trainer, const struct pgb_checkpoint *resumed)
{
    const struct pgb_model *model = resumed->model;
    const struct pgb_initial_model as_initial = {.model = resumed->model};
    return model->objective.id == trainer->model.objective.id &&
           model->objective.outputs == trainer->model.objective.outputs &&
           model->parallel_trees == trainer->model.parallel_trees &&
           model->vector_leaves == trainer->model.vector_leaves &&
           model->uncertain == trainer->model.uncertain &&
           resumed->initial_trees <= trainer->initial.trees &&
           pgb_initial_model_check(&as_initial, trainer->file, NULL) == PGB_OK &&
           resumed->history.score_count == trainer->history.score_count &&
           resumed->history.spread_count == trainer->history.spread_count;
}

/* Whether version 1 could have laid out the file's rows otherwise. It padded them to the longest,
 * and chose the sparse features by that row. */
static bool may_have_had_sparse_rows(const struct pgb_pagefile *file)
{
    bool found = file->has_rare_features;
    for (uint32_t feature = 0; feature < file->schema.columns.feature_count; feature++) {
        const struct pgb_field field = file->schema.fields[feature];
        found |= field.bits == 0 && field.bins > 0 && field.has_missing;
    }
    return found;
}

/* Lets a version 1 checkpoint resume on a table that is packed anew. Its release binned weighted,
 * continued and sparse data differently, rounded a validation frame's ids, and read a folder's
 * files in another order. So this accepts the current digests wherever those could differ, with a
 * warning. */
static pgb_status accept_version_1_digests(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_pagefile *file = trainer->file;
    int first = PGB_FINGERPRINT_VALIDATION;
    if (pgb_columns_have_weight(&file->schema.columns) || trainer->initial.model ||
        may_have_had_sparse_rows(file))
        first = PGB_FINGERPRINT_VALUES;
    if (file->is_from_folder)
        first = PGB_FINGERPRINT_LABELS;
    uint64_t *saved = trainer->resumed.fingerprint.fields;
    if (!pgb_same_categories(&trainer->resumed.model->columns, &file->schema.columns))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is from a release that read dates and words such as NA differently; "
                        "give train the table itself, or that release's page "
                        "file",
                        trainer->params.text.checkpoint);
    bool differs = false;
    for (int field = first; field <= PGB_FINGERPRINT_VALIDATION; field++) {
        differs |= saved[field] != trainer->fingerprint.fields[field];
        saved[field] = trainer->fingerprint.fields[field];
    }
    if (differs)
        pgb_warn(&trainer->params.log,
                 "%s is from a release that binned or ordered tables differently, so it cannot be "
                 "checked that these are its rows; if they are not, stop the run",
                 trainer->params.text.checkpoint);
    return PGB_OK;
}

pgb_status pgb_resume_check(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_checkpoint *resumed = &trainer->resumed;
    struct pgb_initial_model *initial = &trainer->initial;
    const char *path = trainer->params.text.checkpoint;
    if (path)
        pgb_fingerprint_inputs(&trainer->fingerprint, trainer);
    if (!resumed->model)
        return PGB_OK;
    if (resumed->version == 1 && trainer->file->version != 1)
        PGB_TRY(accept_version_1_digests(trainer, error));
    PGB_TRY(pgb_check_inputs(&resumed->fingerprint, &trainer->fingerprint, path, error));
    const char *rule =
        pgb_columns_differing_option(&resumed->model->columns, &trainer->model.columns);
    if (rule)
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_ANOTHER_RUN("it read its data with another %s"),
                        path, rule);
    /* The initial model must be a prefix of the checkpoint's. It may be longer than when the run
     * began, if the run's output has overwritten it. */
    const bool is_rescaled =
        pgb_drops_trees(&trainer->params) && initial->trees > resumed->initial_trees;
    if (initial->model && (initial->trees < resumed->initial_trees ||
                           !pgb_initial_model_is_prefix(initial, resumed->model, is_rescaled)))
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_ANOTHER_RUN("it continues another @{xgb_model}"),
                        path);
    if (!model_suits_run(trainer, resumed))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model in %s is not its run's; delete the file to start again", path);
    memcpy(trainer->model.base_scores, resumed->model->base_scores,
           trainer->model.objective.outputs * sizeof(float));
    initial->trees = resumed->initial_trees;
    pgb_initial_model_replace(initial, &resumed->model);
    return PGB_OK;
}

pgb_status pgb_resume_start(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_history *history = &trainer->history;
    trainer->last_save_seconds = pgb_system_seconds();
    if (trainer->resumed.history.rounds == 0)
        return PGB_OK;
    *history = trainer->resumed.history;
    trainer->resumed.history = (struct pgb_history){0};
    trainer->saved_rounds = trainer->resumed_rounds = history->rounds;
    trainer->saved_as_finished = trainer->resumed.finished;
    pgb_note(&trainer->params.log, "resuming after round %" PRIu64 ", from %s", history->rounds,
             trainer->params.text.checkpoint);
    trainer->grown_rounds = trainer->final_rounds = history->rounds;
    pgb_objective_restore(&trainer->objective, pgb_spreads_after(history, history->rounds - 1));
    return PGB_OK;
}

pgb_status pgb_trainer_checkpoint(pgb_trainer *trainer, pgb_error *error)
{
    const char *path = trainer->params.text.checkpoint;
    const uint64_t rounds = trainer->history.rounds;
    if (!path || rounds == 0 || pgb_comm_rank(trainer->params.comm) > 0)
        return PGB_OK;
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    const bool finished = rounds >= progress.rounds;
    if (rounds == trainer->saved_rounds && (trainer->saved_as_finished || !finished))
        return PGB_OK;
    const struct pgb_checkpoint checkpoint = {
        .version = trainer->resumed.version ? trainer->resumed.version : PGB_CHECKPOINT_VERSION,
        .fingerprint = trainer->fingerprint,
        .finished = finished,
        .rate = trainer->rate,
        .initial_trees = trainer->initial.trees,
        .history = trainer->history,
        .model = &trainer->model,
    };
    PGB_TRY(pgb_checkpoint_write(&checkpoint, pgb_trees_after(trainer, rounds), path, error));
    trainer->saved_rounds = rounds;
    trainer->saved_as_finished = finished;
    trainer->last_save_seconds = pgb_system_seconds();
    return PGB_OK;
}

void pgb_checkpoint_if_due(struct pgb_trainer *trainer)
{
    const double interval = trainer->params.checkpoint_interval;
    const double waited = pgb_system_seconds() - trainer->last_save_seconds;
    if (waited < (trainer->save_failed ? fmin(interval, MAX_RETRY_SECONDS) : interval))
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
        trainer->last_save_seconds = pgb_system_seconds();
    trainer->save_failed = failed;
}
