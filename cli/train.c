/* The train command. A signal stops it at the next page, and what it has done is saved beside
 * the output, which may hold the last whole model. */
#include <inttypes.h>
#include <limits.h>

#include "cli.h"

enum {
    PARTIAL_PATH_BYTES = PATH_MAX + sizeof ".partial"
};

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

/* A pipe, a device or a descriptor holds no earlier model, and has no folder for another file. */
static bool is_stream(const char *path)
{
    static const char *const descriptors[] = {"/dev/stdout", "/dev/stderr", "/dev/fd/",
                                              "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (strncmp(path, descriptors[i], strlen(descriptors[i])) == 0)
            return true;
    struct stat about;
    return stat(path, &about) == 0 && !S_ISREG(about.st_mode);
}

/* Where a stopped run's model goes: m.partial.json for m.json, and m.partial for m. */
static void name_partial_model(const char *path, char partial[PARTIAL_PATH_BYTES])
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    const char *extension = dot && dot > name ? dot : name + strlen(name);
    snprintf(partial, PARTIAL_PATH_BYTES, "%.*s%s%s", (int)(extension - path), path,
             is_stream(path) ? "" : ".partial", extension);
}

static pgb_status save_results(const struct call *call, const pgb_trainer *trainer,
                               const char *path, pgb_error *error)
{
    const char *report = option_value(call, OPTION_REPORT);
    pgb_model *model = NULL;
    pgb_status status = pgb_trainer_model(trainer, &model, error);
    if (status == PGB_OK)
        status = pgb_model_save(model, path, error);
    if (status == PGB_OK && report)
        status = pgb_trainer_save_report(trainer, report, error);
    pgb_model_free(model);
    return status;
}

static pgb_status tell_of_stop(const struct call *call, const pgb_progress *progress,
                               const char *path, pgb_error *error)
{
    if (progress->rounds_done == 0)
        return FAIL(error, PGB_ERROR_CANCELLED, "stopped in the first round; nothing was written");
    return FAIL(error, PGB_ERROR_CANCELLED,
                "stopped after round %" PRIu64 " of %" PRIu64 "; %.800s has the model so far%s",
                progress->rounds_done, progress->rounds, path,
                param_value(call, "checkpoint") ? ", and --resume goes on from there" : "");
}

static pgb_status run_and_save(const struct call *call, pgb_trainer *trainer, const char *partial,
                               pgb_error *error)
{
    catch_stop_signals();
    const pgb_status run = run_rounds(call, trainer, error);
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    if (run == PGB_OK && !is_quiet(call))
        show_kept_round(&progress);
    /* A last checkpoint that could not be written must not cost the model too. */
    const bool is_whole = progress.rounds_done >= progress.rounds;
    const bool has_ended = is_whole || run == PGB_ERROR_CANCELLED || was_told_to_stop(NULL);
    const char *path = is_whole ? option_value(call, OPTION_OUT) : partial;
    const pgb_status saved = has_ended && progress.rounds_done > 0 && speaks_for_team()
                                 ? save_results(call, trainer, path, error)
                                 : PGB_OK;
    if (saved != PGB_OK)
        return saved;
    return run == PGB_ERROR_CANCELLED ? tell_of_stop(call, &progress, path, error) : run;
}

pgb_status run_train(const struct call *call, pgb_error *error)
{
    struct sets sets = {0};
    pgb_trainer *trainer = NULL;
    char partial[PARTIAL_PATH_BYTES];
    name_partial_model(option_value(call, OPTION_OUT), partial);
    pgb_params_set_cancel(call->params, was_told_to_stop, NULL);
    pgb_status status = check_model_name(option_value(call, OPTION_OUT), error);
    if (status == PGB_OK && speaks_for_team() && !is_stream(option_value(call, OPTION_OUT)))
        status = check_partial_path(call, partial, error);
    if (status == PGB_OK)
        status = pgb_trainer_create(call->params, &trainer, error);
    if (status == PGB_OK)
        status = open_sets(call, call->params, &sets, error);
    if (status == PGB_OK)
        status = start_training(trainer, &sets, error);
    if (status == PGB_OK)
        status = run_and_save(call, trainer, partial, error);
    pgb_trainer_free(trainer);
    close_sets(&sets);
    return status;
}
