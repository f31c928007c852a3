/* One run: the calls that `train` makes, with a clock and a curve. */
#include <time.h>

#include "sweep.h"

/* In a log, a run that takes longer than this gives signs of life. */
static const double LOG_SECONDS = 30;

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

pgb_status make_params(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                       pgb_params **params, pgb_error *error)
{
    pgb_status status = pgb_params_create(params, error);
    if (status != PGB_OK)
        return status;
    pgb_params_set_log(*params, sweep->quiet ? NULL : log, NULL);
    status = pgb_params_set(*params, "seed", run->seed, error);
    for (size_t axis = 0; status == PGB_OK && axis < sweep->axis_count; axis++)
        if (needs_option(sweep, run->setting, axis))
            status = pgb_params_set(*params, sweep->axes[axis].param.name,
                                    run->setting->values[axis], error);
    return status;
}

/* With no `sets`, the trainer is only made, which checks its parameters and takes its device. */
static pgb_status open_trainer(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                               const struct sets *sets, pgb_trainer **trainer, pgb_error *error)
{
    pgb_params *params = NULL;
    pgb_status status = make_params(sweep, run, log, &params, error);
    if (status == PGB_OK)
        status = pgb_trainer_create(params, trainer, error);
    pgb_params_free(params);
    return status == PGB_OK && sets ? start_training(*trainer, sets, error) : status;
}

pgb_status try_run(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                   const struct sets *sets, pgb_error *error)
{
    pgb_trainer *trainer = NULL;
    pgb_status status = open_trainer(sweep, run, log, sets, &trainer, error);
    if (status == PGB_OK && sets)
        status = pgb_trainer_step(trainer, error);
    pgb_trainer_free(trainer);
    return status;
}

static void adopt_metrics(struct sweep *sweep, const pgb_progress *progress)
{
    sweep->higher_is_better = progress->higher_is_better;
    sweep->metric_count = progress->metric_count;
    sweep->metrics = allocate(sweep->arena, sweep->metric_count, sizeof *sweep->metrics);
    for (size_t i = 0; i < sweep->metric_count; i++)
        sweep->metrics[i] = format(sweep->arena, "%s", progress->metric_names[i]);
}

struct tracker {
    struct sweep *sweep;
    struct run *run;
    struct arena arena;
    struct progress_display display;
    double start_seconds;
    double *curve;
};

static int track_round(void *context, const pgb_progress *progress)
{
    struct tracker *tracker = context;
    struct sweep *sweep = tracker->sweep;
    struct run *run = tracker->run;
    if (!sweep->metrics)
        adopt_metrics(sweep, progress);
    const size_t width = curve_width(sweep);
    const size_t earlier = progress->rounds_done - 1;
    tracker->curve = make_room(&tracker->arena, tracker->curve, earlier, width * sizeof(double));
    double *row = &tracker->curve[earlier * width];
    row[COLUMN_SECONDS] = clock_seconds() - tracker->start_seconds;
    row[COLUMN_PASSES] = (double)progress->passes;
    for (size_t i = 0; i < sweep->metric_count && i < progress->metric_count; i++)
        row[COLUMN_FIRST_METRIC + i] = progress->metric_values[i];
    run->rate = progress->subsample;
    run->rounds_done = progress->rounds_done;
    run->rounds_kept = progress->rounds_kept;
    run->gpu_bytes = progress->planned_gpu_bytes;
    run->host_bytes = progress->planned_host_bytes;
    if (!sweep->quiet)
        show_progress(&tracker->display, progress);
    return 0;
}

/* Under --device auto, a sweep that carries on may find that the GPU has come or gone. */
static pgb_status check_device(const struct sweep *sweep, const pgb_trainer *trainer,
                               pgb_error *error)
{
    const char *device = param_value(sweep->call, "device");
    if (device && !same_text(device, "auto"))
        return PGB_OK;
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    const bool on_gpu = progress.planned_gpu_bytes > 0;
    bool comparable = true;
    for (const struct run *run = sweep->runs; run < sweep->runs + sweep->run_count; run++) {
        if (run->state == RUN_FINISHED && (run->gpu_bytes > 0) == on_gpu)
            return PGB_OK;
        comparable &= run->state != RUN_FINISHED;
    }
    return comparable ? PGB_OK
                      : FAIL(error, PGB_ERROR_DEVICE,
                             "the finished runs had %s GPU and this one has %s, so their times "
                             "cannot be compared; "
                             "carry on where they ran, or choose another folder",
                             on_gpu ? "no" : "a", on_gpu ? "one" : "none");
}

static pgb_status save_model(const pgb_trainer *trainer, const char *path, pgb_error *error)
{
    pgb_model *model = NULL;
    pgb_status status = pgb_trainer_model(trainer, &model, error);
    if (status == PGB_OK)
        status = pgb_model_save(model, path, error);
    pgb_model_free(model);
    return status;
}

pgb_status make_run(struct sweep *sweep, struct run *run, const struct sets *sets,
                    const char *title, pgb_error *error)
{
    struct tracker tracker = {.sweep = sweep,
                              .run = run,
                              .display = start_progress(title, LOG_SECONDS),
                              .start_seconds = clock_seconds()};
    pgb_trainer *trainer = NULL;
    pgb_status status = open_trainer(sweep, run, NULL, sets, &trainer, error);
    if (status == PGB_OK)
        status = check_device(sweep, trainer, error);
    if (status == PGB_OK)
        status = pgb_trainer_run(trainer, track_round, &tracker, error);
    erase_progress(&tracker.display);
    if (status == PGB_OK)
        status = save_model(
            trainer, format(&tracker.arena, "%s/%s", sweep->folder, run_file(run, "json").text),
            error);
    if (status == PGB_OK)
        status = save_record(sweep, run, tracker.curve, error);
    pgb_trainer_free(trainer);
    close_arena(&tracker.arena);
    return status;
}
