/* The train command. A signal stops it at the next page, and what it has done is saved. */
#include <inttypes.h>

#include "cli.h"

static int show_round(void *display, const pgb_progress *progress)
{
    show_progress(display, progress);
    return 0;
}

static pgb_status run_rounds(const struct call *call, pgb_trainer *trainer, pgb_error *error)
{
    struct progress_display display = start_progress("", 0);
    const pgb_status status =
        pgb_trainer_run(trainer, is_quiet(call) ? NULL : show_round, &display, error);
    end_progress(&display);
    return status;
}

/* XGBoost takes a model's format from its name. */
static pgb_status check_model_name(const char *path, pgb_error *error)
{
    const char *dot = strrchr(path, '.');
    if (dot && strcmp(dot, ".ubj") == 0)
        return FAIL(error, PGB_ERROR_USAGE,
                    "a model is JSON, and XGBoost would take %s for UBJSON; end its name in .json",
                    path);
    return PGB_OK;
}

static pgb_status save_results(const struct call *call, const pgb_trainer *trainer,
                               pgb_error *error)
{
    const char *report = option_value(call, OPTION_REPORT);
    pgb_model *model = NULL;
    pgb_status status = pgb_trainer_model(trainer, &model, error);
    if (status == PGB_OK)
        status = pgb_model_save(model, option_value(call, OPTION_OUT), error);
    if (status == PGB_OK && report)
        status = pgb_trainer_save_report(trainer, report, error);
    pgb_model_free(model);
    return status;
}

static pgb_status tell_of_stop(const struct call *call, const pgb_progress *progress,
                               pgb_error *error)
{
    if (progress->rounds_done == 0)
        return FAIL(error, PGB_ERROR_CANCELLED, "stopped in the first round; nothing was written");
    return FAIL(error, PGB_ERROR_CANCELLED,
                "stopped after round %" PRIu64 " of %" PRIu64 "; %.800s has the model so far%s",
                progress->rounds_done, progress->rounds, option_value(call, OPTION_OUT),
                param_value(call, "checkpoint") ? ", and --resume goes on from there" : "");
}

static pgb_status run_and_save(const struct call *call, pgb_trainer *trainer, pgb_error *error)
{
    catch_stop_signals();
    const pgb_status run = run_rounds(call, trainer, error);
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    if (run == PGB_OK && !is_quiet(call))
        show_kept_round(&progress);
    /* A last checkpoint that could not be written must not cost the model too. */
    const bool has_ended = progress.rounds_done >= progress.rounds || run == PGB_ERROR_CANCELLED ||
                           was_told_to_stop(NULL);
    const pgb_status saved = has_ended && progress.rounds_done > 0 && speaks_for_team()
                                 ? save_results(call, trainer, error)
                                 : PGB_OK;
    if (saved != PGB_OK)
        return saved;
    return run == PGB_ERROR_CANCELLED ? tell_of_stop(call, &progress, error) : run;
}

pgb_status run_train(const struct call *call, pgb_error *error)
{
    struct sets sets = {0};
    pgb_trainer *trainer = NULL;
    pgb_params_set_cancel(call->params, was_told_to_stop, NULL);
    pgb_status status = check_model_name(option_value(call, OPTION_OUT), error);
    if (status == PGB_OK)
        status = pgb_trainer_create(call->params, &trainer, error);
    if (status == PGB_OK)
        status = open_sets(call, call->params, &sets, error);
    if (status == PGB_OK)
        status = start_training(trainer, &sets, error);
    if (status == PGB_OK)
        status = run_and_save(call, trainer, error);
    pgb_trainer_free(trainer);
    close_sets(&sets);
    return status;
}
