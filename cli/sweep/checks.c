/* Packs the data, and checks every pending setting, so that no slip is found after hours of runs.
 * A wrong setting stops the sweep. One that is only too large for its budget fails alone. */
#include "sweep.h"

void fail_run(struct sweep *sweep, struct run *run, const pgb_error *error)
{
    run->state = RUN_FAILED;
    run->failure = format(sweep->arena, "%s", error->message);
}

/* These affect packing, but not the pages that it makes. */
static bool decides_pages(const struct axis *axis)
{
    static const char *const resources[] = {"host_memory", "threads", NULL};
    return axis->param.jobs & PGB_JOB_PACK && !is_among(axis->param.name, resources);
}

static bool packs_alike(const struct sweep *sweep, const struct setting *one,
                        const struct setting *other)
{
    for (size_t axis = 0; axis < sweep->axis_count; axis++)
        if (!same_text(one->values[axis], other->values[axis]) && decides_pages(&sweep->axes[axis]))
            return false;
    return true;
}

static pgb_status pack(struct sweep *sweep, const struct run *run, pgb_error *error)
{
    struct packing **link = &sweep->packings;
    while (*link && !packs_alike(sweep, (*link)->first, run->setting))
        link = &(*link)->next;
    if (*link) {
        run->setting->packing = *link;
        return PGB_OK;
    }
    struct packing *packing = allocate(sweep->arena, 1, sizeof *packing);
    pgb_params *params = NULL;
    pgb_status status = make_params(sweep, run, print_note, &params, error);
    if (status == PGB_OK && !sweep->quiet)
        fprintf(stderr, "reading %s\n", sweep->inputs[0].name);
    if (status == PGB_OK)
        status = open_sets(sweep->call, params, &packing->sets, error);
    pgb_params_free(params);
    if (status != PGB_OK) {
        close_sets(&packing->sets);
        return status;
    }
    for (size_t i = 0; i < packing->sets.count; i++)
        pgb_data_keep_warm(packing->sets.items[i]);
    packing->first = run->setting;
    run->setting->packing = *link = packing;
    return PGB_OK;
}

static pgb_status check_parameters(struct sweep *sweep, const struct run *run, pgb_error *error)
{
    return try_run(sweep, run, NULL, NULL, error);
}

/* A forecast takes no memory, but may suppose a GPU that the run will not get. */
static pgb_status check_against_data(struct sweep *sweep, const struct run *run, pgb_error *error)
{
    const struct sets *sets = &run->setting->packing->sets;
    pgb_params *params = NULL;
    pgb_status status = make_params(sweep, run, NULL, &params, error);
    if (status == PGB_OK)
        status = pgb_forecast(params, (const pgb_data *const *)sets->items, sets->count,
                              PGB_FORMAT_JSON, "/dev/null", error);
    pgb_params_free(params);
    return status == PGB_OK ? PGB_OK : try_run(sweep, run, NULL, sets, error);
}

static struct run *first_pending(const struct sweep *sweep, const struct setting *setting)
{
    for (struct run *run = setting->runs; run < setting->runs + sweep->seeds.count; run++)
        if (run->state == RUN_PENDING)
            return run;
    return NULL;
}

/* The baseline of a sweep of sampling alone has nothing of its own to blame. */
static void blame(const struct sweep *sweep, const struct setting *setting, pgb_error *error)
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
    blame(sweep, setting, error);
    return status;
}

pgb_status check_pending(struct sweep *sweep, pgb_error *error)
{
    static check_fn *const checks[] = {check_parameters, pack, check_against_data};
    for (size_t stage = 0; stage < COUNT_OF(checks); stage++) {
        for (size_t i = 0; i < sweep->setting_count; i++) {
            const pgb_status status =
                check_setting(sweep, &sweep->settings[i], checks[stage], error);
            if (status != PGB_OK && status != PGB_ERROR_MEMORY)
                return status;
            if (status != PGB_OK &&
                count_runs(sweep, RUN_PENDING) + count_runs(sweep, RUN_FINISHED) == 0)
                return status;
        }
    }
    return PGB_OK;
}
