/* Trains a sweep's pending runs one after another, timing each and recording its learning curve. */
#include "sweep.h"

/* Interval between progress lines when standard error is not a terminal. */
static const double LOG_SECONDS = 30;

pgb_status make_params(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                       pgb_params **params, pgb_error *error)
{
    pgb_status status = pgb_params_create(params, error);
    if (status != PGB_OK)
        return status;
    pgb_params_set_log(*params, sweep->quiet ? NULL : log, NULL);
    pgb_params_set_pack_progress(*params, show_packing, NULL);
    status = pgb_params_set(*params, "seed", run->seed, error);
    for (size_t axis = 0; status == PGB_OK && axis < sweep->axis_count; axis++)
        if (needs_option(sweep, run->setting, axis))
            status = pgb_params_set(*params, sweep->axes[axis].param.name,
                                    run->setting->values[axis], error);
    return status;
}

/* Creates a trainer for `run`, which checks the parameters and opens the device. Then starts it on
 * `datasets`, unless that is NULL. */
static pgb_status open_trainer(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                               const struct datasets *datasets, pgb_trainer **trainer,
                               pgb_error *error)
{
    pgb_params *params = NULL;
    pgb_status status = make_params(sweep, run, log, &params, error);
    if (status == PGB_OK)
        status = pgb_trainer_create(params, trainer, error);
    pgb_params_free(params);
    return status == PGB_OK && datasets ? start_training(*trainer, datasets, error) : status;
}

pgb_status try_run(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                   const struct datasets *datasets, pgb_error *error)
{
    pgb_trainer *trainer = NULL;
    pgb_status status = open_trainer(sweep, run, log, datasets, &trainer, error);
    if (status == PGB_OK && datasets)
        status = pgb_trainer_step(trainer, error);
    pgb_trainer_free(trainer);
    return status;
}

struct tracker {
    struct sweep *sweep;
    struct run *run;
    struct arena arena;
    struct training_display display;
    double start_seconds;
    double *curve;
};

/* The trainer's callback after each round: appends a row to the learning curve, and shows
 * progress. */
static int track_round(void *context, const pgb_progress *progress)
{
    struct tracker *tracker = context;
    struct sweep *sweep = tracker->sweep;
    struct run *run = tracker->run;
    if (!sweep->metrics) {
        sweep->higher_is_better = progress->higher_is_better;
        sweep->metric_count = progress->metric_count;
        sweep->metrics = allocate(sweep->arena, sweep->metric_count, sizeof *sweep->metrics);
        for (size_t i = 0; i < sweep->metric_count; i++)
            sweep->metrics[i] = format(sweep->arena, "%s", progress->metric_names[i]);
    }
    const size_t width = curve_width(sweep);
    const size_t round = progress->rounds_done - 1;
    tracker->curve = grow_array(&tracker->arena, tracker->curve, round, width * sizeof(double));
    double *row = &tracker->curve[round * width];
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
        show_training(&tracker->display, progress);
    return 0;
}

/* Under --device auto, refuses a run on the GPU if all finished runs used the CPU, and vice versa.
 * That can happen when a sweep is resumed, and the times would not be comparable. */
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

void fail_run(struct sweep *sweep, struct run *run, const pgb_error *error)
{
    run->state = RUN_FAILED;
    run->failure = format(sweep->arena, "%s", error->message);
}

/* Trains `run`, and saves its model and result file. `title` prefixes its progress lines. */
static pgb_status train_run(struct sweep *sweep, struct run *run, const struct datasets *datasets,
                            const char *title, pgb_error *error)
{
    struct tracker tracker = {.sweep = sweep,
                              .run = run,
                              .display = {.title = title, .line_seconds = LOG_SECONDS},
                              .start_seconds = clock_seconds()};
    pgb_trainer *trainer = NULL;
    pgb_status status = open_trainer(sweep, run, NULL, datasets, &trainer, error);
    if (status == PGB_OK)
        status = check_device(sweep, trainer, error);
    if (status == PGB_OK)
        status = pgb_trainer_run(trainer, track_round, &tracker, error);
    erase_progress();
    if (status == PGB_OK)
        status = save_model(
            trainer, format(&tracker.arena, "%s/%s", sweep->folder, run_file(run, "json").text),
            error);
    if (status == PGB_OK)
        status = save_result(sweep, run, tracker.curve, error);
    pgb_trainer_free(trainer);
    close_arena(&tracker.arena);
    return status;
}

/* The reports are rewritten after a run only if that keeps their cost under about 1 /
 * REPORT_INTERVAL_RATIO of the sweep's time. */
static const double REPORT_INTERVAL_RATIO = 10;

struct schedule {
    size_t number; /* of the current run, from 1, counting runs of earlier sweeps */
    size_t total;
    double next_report_seconds;
    bool has_logged_device;
    const char **warm_samplers; /* samplers warmed up on the current data; NULL is no sampling */
    size_t warm_count;
};

/* Trains one untimed round before a sampler's first run, to fill the OS page cache and load the GPU
 * kernels. Errors are ignored, because the timed run will report them. */
static void warm_up(const struct sweep *sweep, struct schedule *schedule, const struct run *run)
{
    const char *sampler = run->setting->values[AXIS_SAMPLER];
    for (size_t i = 0; i < schedule->warm_count; i++)
        if (same_text(schedule->warm_samplers[i], sampler))
            return;
    if (!schedule->has_logged_device)
        try_run(sweep, run, print_note, NULL, NULL);
    schedule->has_logged_device = true;
    if (try_run(sweep, run, NULL, &run->setting->packed->datasets, NULL) == PGB_OK)
        schedule->warm_samplers[schedule->warm_count++] = sampler;
}

/* Estimates the seconds that the pending runs will take. Each is assumed to take as long as the
 * nearest finished run before it in `sweep->runs`, or `typical` seconds if there is none. */
static double seconds_left(const struct sweep *sweep, double typical)
{
    double seconds = 0;
    for (const struct run *run = sweep->runs; run < sweep->runs + sweep->run_count; run++) {
        if (run->state == RUN_FINISHED)
            typical = run->totals[COLUMN_SECONDS];
        seconds += run->state == RUN_PENDING ? typical : 0;
    }
    return seconds;
}

static void show_run(const struct sweep *sweep, const struct run *run, const char *title,
                     struct arena *arena)
{
    fprintf(stderr, "%s%s, seed %s: ", title, setting_label(sweep, run->setting, arena), run->seed);
    if (run->state == RUN_FAILED) {
        fprintf(stderr, "failed: %s\n", run->failure);
        return;
    }
    fprintf(stderr, "%s %.6g in %.2f s", comparison_metric(sweep),
            run->totals[curve_width(sweep) - 1], run->totals[COLUMN_SECONDS]);
    const double minutes = round(seconds_left(sweep, run->totals[COLUMN_SECONDS]) / 60);
    if (minutes > 0)
        fprintf(stderr, "; about %.0f min left", minutes);
    fputc('\n', stderr);
}

static pgb_status train_and_report(struct sweep *sweep, struct schedule *schedule, struct run *run,
                                   pgb_error *error)
{
    struct arena arena = {0};
    const char *title = format(&arena, "run %zu/%zu  ", ++schedule->number, schedule->total);
    warm_up(sweep, schedule, run);
    if (train_run(sweep, run, &run->setting->packed->datasets, title, error) != PGB_OK)
        fail_run(sweep, run, error);
    if (!sweep->quiet)
        show_run(sweep, run, title, &arena);
    close_arena(&arena);

    const double start = clock_seconds();
    if (start < schedule->next_report_seconds)
        return PGB_OK;
    const pgb_status status = write_reports(sweep, error);
    schedule->next_report_seconds = start + REPORT_INTERVAL_RATIO * (clock_seconds() - start);
    return status;
}

/* Trains the pending runs that use `packed`. Every setting gets its first seed before any gets its
 * second, so that an interrupted sweep still covers all the settings. */
static pgb_status run_settings_on(struct sweep *sweep, struct schedule *schedule,
                                  const struct packed_data *packed, pgb_error *error)
{
    pgb_status status = PGB_OK;
    schedule->warm_count = 0;
    for (size_t seed = 0; seed < sweep->seeds.count; seed++) {
        for (size_t i = 0; status == PGB_OK && i < sweep->setting_count; i++) {
            struct run *run = &sweep->settings[i].runs[seed];
            if (run->state == RUN_PENDING && run->setting->packed == packed)
                status = train_and_report(sweep, schedule, run, error);
        }
    }
    return status;
}

static void show_plan(struct sweep *sweep)
{
    const size_t pending = count_runs(sweep, RUN_PENDING);
    const size_t finished = count_runs(sweep, RUN_FINISHED);
    summarise(sweep);
    for (const struct setting *setting = sweep->settings;
         setting < sweep->settings + sweep->setting_count; setting++)
        if (setting->summary.failure)
            fprintf(stderr, "%s cannot run: %s\n", setting_label(sweep, setting, sweep->arena),
                    setting->summary.failure);
    fprintf(stderr, "%zu run%s to make", pending, plural(pending));
    if (finished > 0)
        fprintf(stderr, ", and %zu finished already", finished);
    fprintf(stderr, "%s\n", pending > 1 ? "; if interrupted, the same command carries on" : "");
}

pgb_status run_pending(struct sweep *sweep, pgb_error *error)
{
    struct schedule schedule = {
        .number = count_runs(sweep, RUN_FINISHED),
        .warm_samplers =
            allocate(sweep->arena, sweep->axes[AXIS_SAMPLER].count + 1, sizeof(char *)),
    };
    schedule.total = schedule.number + count_runs(sweep, RUN_PENDING);
    if (!sweep->quiet)
        show_plan(sweep);
    pgb_status status = PGB_OK;
    for (struct packed_data *packed = sweep->packed_data; packed && status == PGB_OK;
         packed = packed->next) {
        status = run_settings_on(sweep, &schedule, packed, error);
        close_datasets(&packed->datasets);
    }
    return status;
}
