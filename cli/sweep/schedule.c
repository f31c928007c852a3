/* Makes the pending runs. Every setting has its first seed before any has its second, so that a
 * sweep that is cut short still shows them all. */
#include <math.h>

#include "report.h"

/* Rewriting the tables and the page takes at most about one part in this many of the time. */
static const double PUBLISHING_SHARE = 10;

struct schedule {
    size_t number; /* of the run in hand, among all that the folder will have */
    size_t total;
    double publish_at_seconds;
    bool has_explained;
    const char **warm_samplers; /* on the packing in hand; NULL is no sampling */
    size_t warm_count;
};

/* One round, untimed, reads the pages into the kernel's cache and loads the GPU's kernels. If it
 * fails, so will the run. */
static void warm_up(const struct sweep *sweep, struct schedule *schedule, const struct run *run)
{
    const char *sampler = run->setting->values[AXIS_SAMPLER];
    for (size_t i = 0; i < schedule->warm_count; i++)
        if (same_text(schedule->warm_samplers[i], sampler))
            return;
    if (!schedule->has_explained)
        try_run(sweep, run, print_note, NULL, NULL);
    schedule->has_explained = true;
    if (try_run(sweep, run, NULL, &run->setting->packing->sets, NULL) == PGB_OK)
        schedule->warm_samplers[schedule->warm_count++] = sampler;
}

/* A setting that has not run yet is taken to be like the last before it that has. */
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
    fprintf(stderr, "%s %.6g in %.2f s", deciding_metric(sweep),
            run->totals[curve_width(sweep) - 1], run->totals[COLUMN_SECONDS]);
    const double minutes = round(seconds_left(sweep, run->totals[COLUMN_SECONDS]) / 60);
    if (minutes > 0)
        fprintf(stderr, "; about %.0f min left", minutes);
    fputc('\n', stderr);
}

static pgb_status take_turn(struct sweep *sweep, struct schedule *schedule, struct run *run,
                            pgb_error *error)
{
    struct arena arena = {0};
    const char *title = format(&arena, "run %zu/%zu  ", ++schedule->number, schedule->total);
    warm_up(sweep, schedule, run);
    if (make_run(sweep, run, &run->setting->packing->sets, title, error) != PGB_OK)
        fail_run(sweep, run, error);
    if (!sweep->quiet)
        show_run(sweep, run, title, &arena);
    close_arena(&arena);

    const double start = clock_seconds();
    if (start < schedule->publish_at_seconds)
        return PGB_OK;
    const pgb_status status = publish(sweep, error);
    schedule->publish_at_seconds = start + PUBLISHING_SHARE * (clock_seconds() - start);
    return status;
}

static pgb_status run_packing(struct sweep *sweep, struct schedule *schedule,
                              const struct packing *packing, pgb_error *error)
{
    pgb_status status = PGB_OK;
    schedule->warm_count = 0;
    for (size_t seed = 0; seed < sweep->seeds.count; seed++) {
        for (size_t i = 0; status == PGB_OK && i < sweep->setting_count; i++) {
            struct run *run = &sweep->settings[i].runs[seed];
            if (run->state == RUN_PENDING && run->setting->packing == packing)
                status = take_turn(sweep, schedule, run, error);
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
    for (struct packing *packing = sweep->packings; packing && status == PGB_OK;
         packing = packing->next) {
        status = run_packing(sweep, &schedule, packing, error);
        close_sets(&packing->sets);
    }
    return status;
}
