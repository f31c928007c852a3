/* Packs the data, and checks every pending setting, so that no slip is found after hours of runs.
 * A wrong setting stops the sweep. One that is only too large for its budget fails alone. */
#include "sweep.h"

void fail_run(struct sweep *sweep, struct run *run, const pgb_error *error)
{
    run->state = RUN_FAILED;
    run->failure = format(sweep->arena, "%s", error->message);
}

/* The resources decide whether packing fits, but not the pages that it makes. The smallest budget
 * comes first, so no run is let off a refusal that `train` would meet. */
static bool suits(const struct sweep *sweep, const struct packing *packing,
                  const struct setting *setting)
{
    static const char *const resources[] = {"host_memory", "threads", NULL};
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        const pgb_param_info *param = &sweep->axes[axis].param;
        if (param->jobs & PGB_JOB_PACK &&
            !same_text(packing->first->values[axis], setting->values[axis]) &&
            (packing->status != PGB_OK || !is_among(param->name, resources)))
            return false;
    }
    return true;
}

static struct packing *make_packing(const struct sweep *sweep, const struct run *run)
{
    struct packing *packing = allocate(sweep->arena, 1, sizeof *packing);
    pgb_params *params = NULL;
    if (!sweep->quiet)
        fprintf(stderr, "reading %s\n", sweep->inputs[0].name);
    packing->first = run->setting;
    packing->status = make_params(sweep, run, print_note, &params, &packing->error);
    if (packing->status == PGB_OK)
        packing->status = open_sets(sweep->call, params, &packing->sets, &packing->error);
    pgb_params_free(params);
    for (size_t i = 0; packing->status == PGB_OK && i < packing->sets.count; i++)
        pgb_data_keep_warm(packing->sets.items[i]);
    return packing;
}

static pgb_status pack(struct sweep *sweep, const struct run *run, pgb_error *error)
{
    struct packing **link = &sweep->packings;
    while (*link && !suits(sweep, *link, run->setting))
        link = &(*link)->next;
    if (!*link)
        *link = make_packing(sweep, run);
    run->setting->packing = *link;
    *error = (*link)->error;
    return (*link)->status;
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

pgb_status check_settings(struct sweep *sweep, pgb_error *error)
{
    return check_each(sweep, check_parameters, error);
}

pgb_status pack_and_check(struct sweep *sweep, pgb_error *error)
{
    const pgb_status status = check_each(sweep, pack, error);
    return status == PGB_OK ? check_each(sweep, check_against_data, error) : status;
}
