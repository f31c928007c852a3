/* The sweep, from its options to its table. docs/sweep.md is the manual. */
#include <unistd.h>

#include "report.h"

pgb_status publish(struct sweep *sweep, pgb_error *error)
{
    summarise(sweep);
    pgb_status status = write_in_folder(sweep, RUNS_CSV, write_runs_csv, NULL, error);
    if (status == PGB_OK)
        status = write_in_folder(sweep, CURVES_CSV, write_curves_csv, NULL, error);
    return status == PGB_OK ? write_in_folder(sweep, REPORT_PAGE, write_page, NULL, error) : status;
}

/* Writes nothing, so that a sweep that is refused leaves no trace. What needs no data is checked
 * first. */
static pgb_status prepare(struct sweep *sweep, pgb_error *error)
{
    pgb_status status = read_axes(sweep, error);
    if (status == PGB_OK)
        status = claim_folder(sweep, error);
    if (status == PGB_OK)
        status = merge_manifest(sweep, error);
    if (status == PGB_OK)
        status = list_settings(sweep, error);
    if (status != PGB_OK)
        return status;
    load_records(sweep);
    status = check_settings(sweep, error);
    if (status == PGB_OK)
        status = digest_inputs(sweep, error);
    if (status == PGB_OK)
        status = check_same_inputs(sweep, error);
    return status == PGB_OK ? pack_and_check(sweep, error) : status;
}

static pgb_status conclude(const struct sweep *sweep, pgb_error *error)
{
    print_table(sweep);
    printf("\n%s\n", verdict_text(sweep, sweep->arena));
    if (sweep->choice)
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
        status = publish(&sweep, error);
    if (status == PGB_OK && !sweep.quiet)
        fprintf(stderr, "wrote %s, %s and %s in %s\n\n", RUNS_CSV, CURVES_CSV, REPORT_PAGE,
                sweep.folder);
    if (status == PGB_OK)
        status = conclude(&sweep, error);
    for (struct packing *packing = sweep.packings; packing; packing = packing->next)
        close_sets(&packing->sets);
    if (sweep.lock >= 0)
        close(sweep.lock);
    close_arena(&arena);
    return status;
}
