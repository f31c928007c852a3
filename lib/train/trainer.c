/* The public calls of a trainer: create it, start it, run its rounds, and take its model. */
#include "train/trainer.h"

#include <malloc.h>

#include "base/common.h"
#include "base/system.h"
#include "train/device_group.h"

static pgb_status require_state(const struct pgb_trainer *trainer, enum pgb_trainer_state state,
                                pgb_error *error)
{
    static const char *const problems[] = {
        [PGB_TRAINER_NEW] = "has not started; call pgb_trainer_start first",
        [PGB_TRAINER_RUNNING] = "has already started",
        [PGB_TRAINER_FAILED] = "has failed; free it and make another",
    };
    if (trainer->state == state)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE, "the trainer %s", problems[trainer->state]);
}

/* Shares the outcome of a public call with the caller's team. Devices have shared theirs already.
 */
static pgb_status settle(const struct pgb_trainer *trainer, pgb_status status, pgb_error *error)
{
    return pgb_team_settle(trainer->group ? NULL : trainer->params.comm, status, error);
}

/* Adds a finished round's time, and keeps the round unless early stopping finds it no better than
 * the best so far. The last metric of the last validation set decides, and a tie is not better. */
static void update_best_round(struct pgb_trainer *trainer, uint64_t round)
{
    const struct pgb_history *history = &trainer->history;
    const struct pgb_metric_list *metrics = &trainer->params.eval_metric;
    trainer->round_seconds += pgb_round_at(history, round)->seconds;
    if (trainer->params.early_stopping_rounds && trainer->rounds_kept > 0) {
        const size_t last = history->score_count - 1;
        const double now = pgb_round_at(history, round)->scores[last];
        const double best = pgb_round_at(history, trainer->rounds_kept - 1)->scores[last];
        if (!(metrics->items[metrics->count - 1].higher_is_better ? now > best : now < best))
            return;
    }
    trainer->rounds_kept = round + 1;
}

static pgb_status try_round(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_history *history = &trainer->history;
    PGB_TRY(require_state(trainer, PGB_TRAINER_RUNNING, error));
    trainer->state = PGB_TRAINER_FAILED;
    pgb_checkpoint_if_due(trainer);
    PGB_TRY(pgb_on_all_devices(trainer, pgb_boost_round, error));
    struct pgb_round *record = pgb_round_at(history, history->rounds);
    record->traffic = pgb_trainer_traffic(trainer);
    return pgb_add_custom_scores(trainer, record->scores, error);
}

/* The round is counted only after all processes have agreed that it succeeded. */
pgb_status pgb_trainer_step(pgb_trainer *trainer, pgb_error *error)
{
    PGB_TRY(settle(trainer, try_round(trainer, error), error));
    update_best_round(trainer, trainer->history.rounds);
    for (uint32_t device = 0; device < pgb_device_count(trainer); device++)
        pgb_device_trainer(trainer, device)->history.rounds++;
    trainer->state = PGB_TRAINER_RUNNING;
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    if (progress.rounds_done == progress.rounds)
        pgb_warn_of_no_splits(trainer);
    return PGB_OK;
}

static pgb_status set_up(struct pgb_trainer *trainer, const struct pgb_params *given,
                         const struct pgb_model *initial, pgb_device_open_fn *open_device,
                         pgb_error *error)
{
    struct pgb_params *params = &trainer->params;
    trainer->start_seconds = pgb_system_seconds();
    trainer->objective = (struct pgb_objective_state){.params = params};
    PGB_TRY(pgb_params_copy(params, given, error));
    PGB_TRY(pgb_initial_model_open(&trainer->initial, params, initial, error));
    PGB_TRY(pgb_check_objective_params(params, error));
    PGB_TRY(pgb_check_training_params(params, error));
    PGB_TRY(pgb_choose_metrics(params, error));
    if (params->text.checkpoint || params->comm)
        PGB_TRY(pgb_fingerprint_settings(&trainer->fingerprint, params, error));
    PGB_TRY(pgb_check_ranks_settings(trainer, error));
    PGB_TRY(pgb_resume_open(trainer, error));
    PGB_TRY(pgb_eta_schedule_open(&trainer->eta_schedule, params, trainer->initial.trees, error));
    PGB_TRY(open_device(params, &trainer->backend, error));
    trainer->backend->comm = params->comm;
    return PGB_OK;
}

pgb_status pgb_trainer_create_on(const struct pgb_params *params, const struct pgb_model *initial,
                                 pgb_device_open_fn *open_device, struct pgb_trainer **trainer,
                                 pgb_error *error)
{
    const struct pgb_device_list list = pgb_list_devices(params);
    const struct pgb_params first = pgb_params_for_device(params, &list, 0);
    pgb_status status = PGB_NEW(*trainer, 1, error);
    if (status == PGB_OK)
        status = set_up(*trainer, &first, initial, open_device, error);
    if (status == PGB_OK && list.count > 1)
        status = pgb_device_group_create(*trainer, params, &list, open_device, error);
    status = pgb_team_settle(params->comm, status, error);
    if (status != PGB_OK) {
        pgb_trainer_free(*trainer);
        *trainer = NULL;
    }
    return status;
}

pgb_status pgb_trainer_create(const pgb_params *params, pgb_trainer **trainer, pgb_error *error)
{
    return pgb_trainer_create_on(params, NULL, pgb_device_open, trainer, error);
}

pgb_status pgb_trainer_add_validation(pgb_trainer *trainer, const char *name, const pgb_data *data,
                                      pgb_error *error)
{
    PGB_TRY(require_state(trainer, PGB_TRAINER_NEW, error));
    PGB_TRY(pgb_require_table(data, error));
    return pgb_trainer_add_set(trainer, name, &data->pagefile, error);
}

pgb_status pgb_trainer_add_set(struct pgb_trainer *trainer, const char *name,
                               const struct pgb_pagefile *file, pgb_error *error)
{
    if (trainer->scorer_count == PGB_MAX_VALIDATION_SETS)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "a run can have %d validation sets; give fewer",
                        PGB_MAX_VALIDATION_SETS);
    char numbered[32] = "valid";
    if (trainer->scorer_count > 0)
        snprintf(numbered, sizeof numbered, "valid%zu", trainer->scorer_count + 1);
    if (!name)
        name = numbered;
    const struct pgb_metric_list *metrics = &trainer->params.eval_metric;
    for (size_t i = 0; i < metrics->count; i++) {
        char text[256];
        snprintf(text, sizeof text, "%.200s-%s", name, metrics->items[i].name);
        PGB_TRY(pgb_set_text(&trainer->score_names[trainer->history.score_count + i], text,
                             strlen(text), error));
    }
    trainer->history.score_count += metrics->count;
    struct pgb_scorer *scorer = &trainer->scorers[trainer->scorer_count++];
    scorer->file = file;
    snprintf(scorer->name, sizeof scorer->name, "%s", name);
    return PGB_OK;
}

pgb_status pgb_trainer_set_objective(pgb_trainer *trainer, pgb_objective_fn *objective,
                                     void *context, pgb_error *error)
{
    PGB_TRY(require_state(trainer, PGB_TRAINER_NEW, error));
    trainer->objective.custom = objective;
    trainer->objective.custom_context = context;
    return PGB_OK;
}

pgb_status pgb_start_validation_sets(struct pgb_trainer *trainer, pgb_error *error)
{
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        pgb_objective_attach(&trainer->objective, &trainer->scorers[set].stream, false);
        trainer->scorers[set].stream.categories = trainer->validation_categories[set];
        PGB_TRY(pgb_stream_start(&trainer->scorers[set].stream, &trainer->params, error));
    }
    return PGB_OK;
}

pgb_status pgb_trainer_begin(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_params *params = &trainer->params;
    PGB_TRY(pgb_plan_allocate(&trainer->plan, error));
    PGB_TRY(pgb_model_set_allowance(&trainer->model, trainer->model_bytes, params->text.scratch,
                                    error));
    pgb_grower_start(&trainer->grower);
    if (pgb_trainer_refits(trainer))
        PGB_TRY(pgb_refit_start(&trainer->refit, error));
    pgb_objective_attach(&trainer->objective, &trainer->data, true);
    trainer->data.categories = trainer->categories;
    trainer->sampler.reservoir.sample.categories = trainer->categories;
    PGB_TRY(pgb_stream_start(&trainer->data, params, error));
    PGB_TRY(pgb_stream_start(&trainer->sampler.reservoir.sample, params, error));
    PGB_TRY(pgb_start_validation_sets(trainer, error));
    PGB_TRY(trainer->initial.model
                ? pgb_initial_model_move_trees(&trainer->initial, &trainer->model, error)
                : pgb_objective_find_intercept(&trainer->objective, &trainer->data, error));
    PGB_TRY(pgb_resume_start(trainer, error));
    if (pgb_drops_trees(params))
        trainer->dropout = (struct pgb_dropout){.params = params,
                                                .eta_schedule = &trainer->eta_schedule,
                                                .model = &trainer->model,
                                                .initial_trees = trainer->initial.trees};
    for (uint64_t round = 0; round < trainer->history.rounds; round++)
        update_best_round(trainer, round);
    /* This pass gives the validation sets their first margins, so that no round pays for that. */
    double unused_scores[PGB_MAX_SCORES];
    return pgb_score_validation_sets(trainer, unused_scores, error);
}

static pgb_status start(struct pgb_trainer *trainer, const pgb_data *data, pgb_error *error)
{
    PGB_TRY(require_state(trainer, PGB_TRAINER_NEW, error));
    trainer->state = PGB_TRAINER_FAILED;
    PGB_TRY(pgb_require_table(data, error));
    PGB_TRY(pgb_trainer_plan(trainer, &data->pagefile, error));
    pgb_trainer_explain(trainer, &trainer->params.log);
    if (trainer->group)
        PGB_TRY(pgb_device_group_connect(trainer->group, error));
    return pgb_on_all_devices(trainer, pgb_trainer_begin, error);
}

pgb_status pgb_trainer_start(pgb_trainer *trainer, const pgb_data *data, pgb_error *error)
{
    PGB_TRY(settle(trainer, start(trainer, data, error), error));
    trainer->state = PGB_TRAINER_RUNNING;
    return PGB_OK;
}

void pgb_trainer_progress(const pgb_trainer *trainer, pgb_progress *progress)
{
    const struct pgb_metric_list *metrics = &trainer->params.eval_metric;
    const uint64_t done = trainer->history.rounds;
    const uint64_t patience = trainer->params.early_stopping_rounds;
    const struct pgb_memory planned = pgb_planned_memory(trainer);
    pgb_progress filled = {
        .rounds_done = done,
        .rounds =
            patience && done - trainer->rounds_kept >= patience ? done : trainer->params.rounds,
        .rounds_kept = trainer->rounds_kept,
        .seconds = trainer->round_seconds,
        .higher_is_better = metrics->items[metrics->count - 1].higher_is_better,
        .passes = trainer->data.passes,
        .planned_gpu_bytes = planned.gpu_bytes,
        .planned_host_bytes = planned.host_bytes,
        .subsample = trainer->rate,
        .metric_count = done ? trainer->history.score_count : 0,
        .metric_names = (const char *const *)trainer->score_names,
        .metric_values = pgb_trainer_metrics(trainer, done - 1),
    };
    PGB_FILL_SIZED(progress, filled);
}

const double *pgb_trainer_metrics(const pgb_trainer *trainer, uint64_t round)
{
    return round < trainer->history.rounds ? pgb_round_at(&trainer->history, round)->scores : NULL;
}

pgb_status pgb_trainer_model(const pgb_trainer *trainer, pgb_model **model, pgb_error *error)
{
    *model = NULL;
    if (trainer->rounds_kept == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "there is no model until a round has finished");
    PGB_TRY(PGB_NEW(*model, 1, error));
    const size_t trees = pgb_trees_after(trainer, trainer->rounds_kept);
    pgb_status status = pgb_model_copy(*model, &trainer->model, trees, error);
    if (status == PGB_OK && trainer->dropout.params)
        status = pgb_apply_tree_weights(&trainer->dropout, *model, error);
    if (status == PGB_OK)
        status = pgb_objective_get_position_bias(
            &trainer->objective, pgb_spreads_after(&trainer->history, trainer->rounds_kept - 1),
            &(*model)->position_bias, error);
    if (status != PGB_OK) {
        pgb_model_free(*model);
        *model = NULL;
    } else if (trainer->params.early_stopping_rounds) {
        const double *scores = pgb_trainer_metrics(trainer, trainer->rounds_kept - 1);
        (*model)->best_rounds = pgb_model_rounds(*model);
        (*model)->best_score = scores[trainer->history.score_count - 1];
    }
    return status;
}

static pgb_status run_rounds(pgb_trainer *trainer, pgb_progress_fn *progress, void *context,
                             pgb_error *error)
{
    pgb_progress now = {.size = sizeof now};
    pgb_trainer_progress(trainer, &now);
    while (now.rounds_done < now.rounds) {
        PGB_TRY(pgb_trainer_step(trainer, error));
        pgb_trainer_progress(trainer, &now);
        if (progress && progress(context, &now))
            return PGB_FAIL(error, PGB_ERROR_CANCELLED, "cancelled");
    }
    return PGB_OK;
}

/* Writes the last checkpoint, and returns the run's `status`. A failure to write is an error only
 * if the run was cancelled, as the checkpoint is then its result; otherwise it is a warning. */
static pgb_status save_at_end(pgb_trainer *trainer, pgb_status status, pgb_error *error)
{
    if (status == PGB_ERROR_CANCELLED)
        PGB_TRY(pgb_trainer_checkpoint(trainer, error));
    pgb_error failure;
    if (pgb_trainer_checkpoint(trainer, &failure) != PGB_OK)
        pgb_warn(&trainer->params.log, "the last checkpoint was not written: %s", failure.message);
    return status;
}

pgb_status pgb_trainer_run(pgb_trainer *trainer, pgb_progress_fn *progress, void *context,
                           pgb_error *error)
{
    const pgb_status run = run_rounds(trainer, progress, context, error);
    return settle(trainer, save_at_end(trainer, run, error), error);
}

/* Copies out the model of a run that finished, or was cancelled after at least one round. Returns
 * the run's status, unless the copy fails. */
static pgb_status take_model(const pgb_trainer *trainer, pgb_status run, pgb_model **model,
                             pgb_error *error)
{
    pgb_progress now = {.size = sizeof now};
    pgb_trainer_progress(trainer, &now);
    if (run == PGB_OK || (run == PGB_ERROR_CANCELLED && now.rounds_kept > 0))
        PGB_TRY(pgb_trainer_model(trainer, model, error));
    return run;
}

pgb_status pgb_train(const pgb_params *params, const pgb_data *data, const pgb_data *validation,
                     pgb_progress_fn *progress, void *context, pgb_model **model, pgb_error *error)
{
    *model = NULL;
    pgb_trainer *trainer = NULL;
    pgb_status status = pgb_trainer_create(params, &trainer, error);
    if (status == PGB_OK && validation)
        status = pgb_trainer_add_validation(trainer, NULL, validation, error);
    if (status == PGB_OK)
        status = pgb_trainer_start(trainer, data, error);
    if (status == PGB_OK) {
        const pgb_status run = run_rounds(trainer, progress, context, error);
        status = save_at_end(trainer, take_model(trainer, run, model, error), error);
    }
    pgb_trainer_free(trainer);
    return pgb_team_settle(params->comm, status, error);
}

void pgb_trainer_free(pgb_trainer *trainer)
{
    if (!trainer)
        return;
    /* Stop the reader threads first, because they write into the plan's memory. */
    pgb_stream_close(&trainer->data);
    pgb_stream_close(&trainer->sampler.reservoir.sample);
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        pgb_stream_close(&trainer->scorers[set].stream);
        pgb_category_map_close(&trainer->validation_categories[set]);
    }
    pgb_category_map_close(&trainer->categories);
    pgb_device_group_free(trainer->group);
    pgb_plan_close(&trainer->plan);
    pgb_folds_close(&trainer->holdout);
    pgb_device_close(trainer->backend);
    pgb_constraints_close(&trainer->constraints);
    free(trainer->eta_schedule.steps);
    free(trainer->dropout.trees);
    pgb_initial_model_close(&trainer->initial);
    pgb_objective_close(&trainer->objective);
    pgb_refit_close(&trainer->refit);
    pgb_store_close(&trainer->grower.vector.store);
    pgb_model_close(&trainer->model);
    for (size_t i = 0; i < PGB_MAX_SCORES; i++)
        free(trainer->score_names[i]);
    free(trainer->history.records);
    free(trainer->rank_rows);
    free(trainer->rank_gpus);
    free(trainer->fingerprint.settings);
    pgb_checkpoint_close(&trainer->resumed);
    pgb_params_close(&trainer->params);
    free(trainer);
    /* Return freed heap to the system, or it would count against the next job's host budget. */
    malloc_trim(0);
}
