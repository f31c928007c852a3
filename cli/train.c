/* The train command: opens the data, shows progress, and saves the model, even after a signal. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "cli.h"

enum {
    PARTIAL_PATH_BYTES = PATH_MAX + sizeof ".partial"
};

pgb_source source_of(const char *const *paths, size_t count)
{
    return (pgb_source){.size = sizeof(pgb_source), .paths = paths, .path_count = count};
}

pgb_status open_datasets(const struct call *call, const pgb_params *params,
                         struct datasets *datasets, pgb_error *error)
{
    const struct list *valid = &call->options[OPTION_VALID];
    datasets->items = calloc(1 + valid->count, sizeof(pgb_data *));
    if (!datasets->items)
        return FAIL(error, PGB_ERROR_MEMORY, "out of memory");
    datasets->count = 1 + valid->count;
    pgb_source source = source_of(call->operands.items, call->operands.count);
    pgb_status status = pgb_data_open(params, &source, NULL, &datasets->items[0], error);
    for (size_t i = 1; status == PGB_OK && i < datasets->count; i++) {
        source = source_of(call->valid_sets[i - 1].items, call->valid_sets[i - 1].count);
        status = pgb_data_open(params, &source, datasets->items[0], &datasets->items[i], error);
    }
    erase_progress();
    return status;
}

void close_datasets(struct datasets *datasets)
{
    for (size_t i = 0; i < datasets->count; i++)
        pgb_data_free(datasets->items[i]);
    free((void *)datasets->items);
    *datasets = (struct datasets){0};
}

pgb_status save_model(const pgb_trainer *trainer, const char *path, pgb_error *error)
{
    pgb_model *model = NULL;
    pgb_status status = pgb_trainer_model(trainer, &model, error);
    if (status == PGB_OK)
        status = pgb_model_save(model, path, error);
    pgb_model_free(model);
    return status;
}

pgb_status start_training(pgb_trainer *trainer, const struct datasets *datasets, pgb_error *error)
{
    pgb_status status = PGB_OK;
    for (size_t i = 1; status == PGB_OK && i < datasets->count; i++)
        status = pgb_trainer_add_validation(trainer, NULL, datasets->items[i], error);
    return status == PGB_OK ? pgb_trainer_start(trainer, datasets->items[0], error) : status;
}

static int show_round(void *display, const pgb_progress *progress)
{
    show_training(display, progress);
    return 0;
}

static pgb_status run_rounds(const struct call *call, pgb_trainer *trainer, pgb_error *error)
{
    struct training_display display = {.title = "", .keeps_last_line = true};
    const pgb_status status =
        pgb_trainer_run(trainer, is_quiet(call) ? NULL : show_round, &display, error);
    erase_progress();
    return status;
}

/* Whether `path` is a pipe, a device or a file descriptor. Such an output has no earlier model to
 * protect, so a partial model is written to it directly. */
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

/* Builds the path for an interrupted run's model: m.partial.json for m.json, and m.partial for m.
 * The separate name protects a complete model that an earlier run left at `path`. */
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
    const pgb_status status = save_model(trainer, path, error);
    return status == PGB_OK && report ? pgb_trainer_save_report(trainer, report, error) : status;
}

static pgb_status report_interruption(const struct call *call, const pgb_progress *progress,
                                      const char *path, pgb_error *error)
{
    if (progress->rounds_done == 0)
        return FAIL(error, PGB_ERROR_CANCELLED, "stopped in the first round; nothing was written");
    return FAIL(error, PGB_ERROR_CANCELLED,
                "stopped after round %" PRIu64 " of %" PRIu64 "; %.800s has the model so far%s",
                progress->rounds_done, progress->rounds, path,
                param_value(call, "checkpoint") ? ", and --resume goes on from there" : "");
}

/* Trains and saves the model. A stop signal ends training at the next page, and the finished rounds
 * are then saved to the path `partial`. */
static pgb_status run_and_save(const struct call *call, pgb_trainer *trainer, const char *partial,
                               pgb_error *error)
{
    catch_stop_signals();
    const pgb_status run = run_rounds(call, trainer, error);
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    const uint64_t kept = progress.rounds_kept;
    if (run == PGB_OK && !is_quiet(call) && kept > 0 && kept < progress.rounds_done)
        fprintf(stderr,
                "round %" PRIu64 " of %" PRIu64 " was the best, and the model ends with it\n", kept,
                progress.rounds_done);
    /* Save the model if all rounds are done, even if the run then failed to write a checkpoint. */
    const bool is_complete = progress.rounds_done >= progress.rounds;
    const bool has_ended = is_complete || run == PGB_ERROR_CANCELLED || stop_requested(NULL);
    const char *path = is_complete ? option_value(call, OPTION_OUT) : partial;
    const pgb_status saved = has_ended && progress.rounds_done > 0 && is_root_rank()
                                 ? save_results(call, trainer, path, error)
                                 : PGB_OK;
    if (saved != PGB_OK)
        return saved;
    return run == PGB_ERROR_CANCELLED ? report_interruption(call, &progress, path, error) : run;
}

pgb_status run_train(const struct call *call, pgb_error *error)
{
    struct datasets datasets = {0};
    pgb_trainer *trainer = NULL;
    char partial[PARTIAL_PATH_BYTES];
    name_partial_model(option_value(call, OPTION_OUT), partial);
    pgb_params_set_cancel(call->params, stop_requested, NULL);
    pgb_status status = PGB_OK;
    if (is_root_rank() && !is_stream(option_value(call, OPTION_OUT)))
        status = check_partial_path(call, partial, error);
    if (status == PGB_OK)
        status = pgb_trainer_create(call->params, &trainer, error);
    if (status == PGB_OK)
        status = open_datasets(call, call->params, &datasets, error);
    if (status == PGB_OK)
        status = start_training(trainer, &datasets, error);
    if (status == PGB_OK)
        status = run_and_save(call, trainer, partial, error);
    pgb_trainer_free(trainer);
    close_datasets(&datasets);
    return status;
}
