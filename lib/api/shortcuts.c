/* Whole jobs in one call, made of the public calls. */
#include "train/trainer.h"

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

/* A run that has finished, or has failed otherwise, does not fail for want of a checkpoint. */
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
    return pgb_team_settle(trainer->params.team, save_at_end(trainer, run, error), error);
}

/* Gives the status of the run, unless its model cannot be had. */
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
    return pgb_team_settle(params->team, status, error);
}

static pgb_status run_if_room(pgb_predictor *predictor, const float *values, size_t rows,
                              float *predictions, size_t capacity, pgb_error *error)
{
    const size_t outputs = pgb_predictor_outputs(predictor);
    if (outputs > 0 && rows > capacity / outputs)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "there is room for %zu numbers, and each of the %zu rows has %zu; give a "
                        "larger array",
                        capacity, rows, outputs);
    return pgb_predictor_run(predictor, values, rows, predictions, error);
}

pgb_status pgb_predict(const pgb_params *params, const pgb_model *model, const float *values,
                       size_t rows, size_t features, float *predictions, size_t capacity,
                       pgb_error *error)
{
    if (features != pgb_model_features(model))
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "the model has %zu features, not %zu; give rows like those it was trained on",
            pgb_model_features(model), features);
    pgb_predictor *predictor = NULL;
    PGB_TRY(pgb_predictor_create(params, model, &predictor, error));
    const pgb_status status = run_if_room(predictor, values, rows, predictions, capacity, error);
    pgb_predictor_free(predictor);
    return status;
}
