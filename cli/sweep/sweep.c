/* The sweep command's main steps: check every setting, train the runs, and report the results.
 * docs/sweep.md is the user's guide. */
#include <unistd.h>

#include "sweep.h"

/* Whether `setting` can reuse `packed`. All packing parameters must match, except that host_memory
 * and threads may differ if packing succeeded, as they do not change the pages. Budgets are tried
 * in ascending order, so reuse never hides a budget that is too small to pack with. */
static bool can_reuse_data(const struct sweep *sweep, const struct packed_data *packed,
                           const struct setting *setting)
{
    static const char *const resources[] = {"host_memory", "threads", NULL};
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        const pgb_param_info *param = &sweep->axes[axis].param;
        if (param->jobs & PGB_JOB_PACK &&
            !same_text(packed->first->values[axis], setting->values[axis]) &&
            (packed->status != PGB_OK || !is_among(param->name, resources)))
            return false;
    }
    return true;
}

static struct packed_data *pack_data(const struct sweep *sweep, const struct run *run)
{
    struct packed_data *packed = allocate(sweep->arena, 1, sizeof *packed);
    pgb_params *params = NULL;
    if (!sweep->quiet)
        fprintf(stderr, "reading %s\n", sweep->inputs[0].name);
    packed->first = run->setting;
    packed->status = make_params(sweep, run, print_note, &params, &packed->error);
    if (packed->status == PGB_OK)
        packed->status = open_datasets(sweep->call, params, &packed->datasets, &packed->error);
    pgb_params_free(params);
    for (size_t i = 0; packed->status == PGB_OK && i < packed->datasets.count; i++)
        pgb_data_keep_warm(packed->datasets.items[i]);
    return packed;
}

static pgb_status find_or_pack_data(struct sweep *sweep, const struct run *run, pgb_error *error)
{
    struct packed_data **link = &sweep->packed_data;
    while (*link && !can_reuse_data(sweep, *link, run->setting))
        link = &(*link)->next;
    if (!*link)
        *link = pack_data(sweep, run);
    run->setting->packed = *link;
    *error = (*link)->error;
    return (*link)->status;
}

static pgb_status check_parameters(struct sweep *sweep, const struct run *run, pgb_error *error)
{
    return try_run(sweep, run, NULL, NULL, error);
}

/* Checks the run's parameters against the packed data with a dry run, which allocates no training
 * memory. A dry run may assume a GPU that the real run does not get, so a failure is confirmed by
 * training one round. */
static pgb_status check_against_data(struct sweep *sweep, const struct run *run, pgb_error *error)
{
    const struct datasets *datasets = &run->setting->packed->datasets;
    pgb_params *params = NULL;
    pgb_status status = make_params(sweep, run, NULL, &params, error);
    if (status == PGB_OK)
        status = pgb_forecast(params, (const pgb_data *const *)datasets->items, datasets->count,
                              PGB_FORMAT_JSON, "/dev/null", error);
    pgb_params_free(params);
    return status == PGB_OK ? PGB_OK : try_run(sweep, run, NULL, datasets, error);
}

static struct run *first_pending(const struct sweep *sweep, const struct setting *setting)
{
    for (struct run *run = setting->runs; run < setting->runs + sweep->seeds.count; run++)
        if (run->state == RUN_PENDING)
            return run;
    return NULL;
}

/* Prefixes the error message with the setting's label, unless the label is just "baseline", which
 * names no parameter that could be at fault. */
static void prefix_error_with_setting(const struct sweep *sweep, const struct setting *setting,
                                      pgb_error *error)
{
    const char *label = setting_label(sweep, setting, sweep->arena);
    if (!same_text(label, "baseline"))
        snprintf(error->message, sizeof error->message, "%s",
                 format(sweep->arena, "%s: %s", label, error->message));
}

typedef pgb_status check_fn(struct sweep *sweep, const struct run *run, pgb_error *error);

static pgb_status check_setting(struct sweep *sweep, const struct setting *setting, check_fn *check,
                                pgb_error *error)
{
    struct run *run = first_pending(sweep, setting);
    const pgb_status status = run ? check(sweep, run, error) : PGB_OK;
    if (status == PGB_OK)
        return PGB_OK;
    for (; run; run = first_pending(sweep, setting))
        fail_run(sweep, run, error);
    prefix_error_with_setting(sweep, setting, error);
    return status;
}

/* Applies `check` to each setting that has pending runs. A setting that exceeds its memory budget
 * fails alone while other runs remain. Any other error stops the sweep. */
static pgb_status check_each(struct sweep *sweep, check_fn *check, pgb_error *error)
{
    for (size_t i = 0; i < sweep->setting_count; i++) {
        const pgb_status status = check_setting(sweep, &sweep->settings[i], check, error);
        if (status == PGB_OK)
            continue;
        const size_t others = count_runs(sweep, RUN_PENDING) + count_runs(sweep, RUN_FINISHED);
        if (status != PGB_ERROR_MEMORY || others == 0)
            return status;
    }
    return PGB_OK;
}

pgb_status write_reports(struct sweep *sweep, pgb_error *error)
{
    summarise(sweep);
    pgb_status status = write_in_folder(sweep, RUNS_CSV, write_runs_csv, NULL, error);
    if (status == PGB_OK)
        status = write_in_folder(sweep, CURVES_CSV, write_curves_csv, NULL, error);
    return status == PGB_OK ? write_in_folder(sweep, REPORT_HTML, write_html_report, NULL, error)
                            : status;
}

/* Builds the grid, packs the data and checks every setting, so that no mistake is found after hours
 * of training. Checks that need no data come first. Nothing is written to the output folder. */
static pgb_status prepare(struct sweep *sweep, pgb_error *error)
{
    pgb_status status = read_axes(sweep, error);
    if (status == PGB_OK)
        status = open_folder(sweep, error);
    if (status == PGB_OK)
        status = merge_manifest(sweep, error);
    if (status == PGB_OK)
        status = list_settings(sweep, error);
    if (status != PGB_OK)
        return status;
    load_results(sweep);
    status = check_each(sweep, check_parameters, error);
    if (status == PGB_OK)
        status = check_same_inputs(sweep, error);
    if (status == PGB_OK)
        status = check_each(sweep, find_or_pack_data, error);
    return status == PGB_OK ? check_each(sweep, check_against_data, error) : status;
}

/* Prints the table and the recommended setting. Returns an error if any run failed. */
static pgb_status print_results(const struct sweep *sweep, pgb_error *error)
{
    print_table(sweep);
    printf("\n%s\n", recommendation_text(sweep, sweep->arena));
    if (sweep->recommended)
        printf("\n%s\n", train_command(sweep, sweep->arena));
    fflush(stdout);
    for (const struct run *run = sweep->runs; run < sweep->runs + sweep->run_count; run++)
        if (run->state == RUN_FAILED)
            return FAIL(
                error, PGB_ERROR_SYSTEM, "%zu run%s failed, and %.200s/%s says why; %.200s: %.500s",
                count_runs(sweep, RUN_FAILED), plural(count_runs(sweep, RUN_FAILED)), sweep->folder,
                RUNS_CSV, setting_label(sweep, run->setting, sweep->arena), run->failure);
    return PGB_OK;
}

static const char *without_last_slashes(const char *path, struct arena *arena)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return format(arena, "%.*s", (int)length, path);
}

pgb_status run_sweep(const struct call *call, pgb_error *error)
{
    struct arena arena = {0};
    struct sweep sweep = {.call = call,
                          .arena = &arena,
                          .quiet = option_value(call, OPTION_QUIET) != NULL,
                          .folder = without_last_slashes(option_value(call, OPTION_OUT), &arena),
                          .lock = -1};
    pgb_status status = prepare(&sweep, error);
    if (status == PGB_OK)
        status = create_folder(&sweep, error);
    if (status == PGB_OK)
        status = run_pending(&sweep, error);
    if (status == PGB_OK)
        status = write_reports(&sweep, error);
    if (status == PGB_OK && !sweep.quiet)
        fprintf(stderr, "wrote %s, %s and %s in %s\n\n", RUNS_CSV, CURVES_CSV, REPORT_HTML,
                sweep.folder);
    if (status == PGB_OK)
        status = print_results(&sweep, error);
    for (struct packed_data *packed = sweep.packed_data; packed; packed = packed->next)
        close_datasets(&packed->datasets);
    if (sweep.lock >= 0)
        close(sweep.lock);
    close_arena(&arena);
    return status;
}
