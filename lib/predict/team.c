/* Predictions of several processes, as one file. Each prints its share to scratch, a part an input
 * file, and then the parts go to process 0 in the inputs' order.
 *
 * Page files are divided by pages. Other input cannot be entered in the middle, so then each path
 * goes whole to one of the processes that have it, in turn. */
#include "base/digest.h"
#include "predict/printer.h"
#include "team/share.h"

struct job {
    struct pgb_printer *printer;
    const struct pgb_params *params;
    const pgb_source *source;
    struct pgb_output *output; /* NULL but in process 0 */
    struct pgb_output scratch;

    struct pgb_shards shards;
    struct pgb_roster roster; /* empty, unless the inputs are all page files */
    size_t part_count;
    bool *has_part;       /* if they are not */
    uint64_t *part_ends;  /* in this process's scratch */
    uint64_t *by_process; /* room for a number from each */
};

static pgb_status agree_on_job(const struct job *job, pgb_error *error)
{
    const struct pgb_predictor *predictor = job->printer->predictor;
    const uint64_t choices[] = {predictor->output, predictor->width, predictor->first_tree,
                                predictor->forest.tree_count};
    bool same = true;
    PGB_TRY(pgb_team_agrees(job->params->team,
                            pgb_fold(pgb_model_digest(predictor->model), choices, sizeof choices),
                            &same, error));
    if (same)
        return PGB_OK;
    return PGB_FAIL(
        error, PGB_ERROR_USAGE,
        "the processes differ in their model or in what they predict; give all the same");
}

/* A launcher gives its standard input to process 0, so a stream is that one's. */
static pgb_status deal_path(const struct job *job, size_t part, pgb_error *error)
{
    struct pgb_team *team = job->params->team;
    const uint32_t processes = pgb_team_size(team);
    const char *path = job->source->paths[part];
    struct pgb_listing listing = {0};
    PGB_TRY(pgb_survey_path(team, path, &listing, error));
    if (listing.has_stream && pgb_team_rank(team) > 0)
        listing.files = 0;
    PGB_TRY(pgb_require_same_listing(team, &listing, path, error));
    PGB_TRY(pgb_team_gather(team, listing.files, job->by_process, error));
    size_t taker = part % processes;
    while (job->by_process[taker] == 0)
        taker = (taker + 1) % processes;
    job->has_part[part] = taker == pgb_team_rank(team);
    return PGB_OK;
}

static pgb_status deal_paths(struct job *job, pgb_error *error)
{
    bool same = false;
    PGB_TRY(pgb_same_paths(job->params->team, job->source, &same, error));
    if (!same)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "tables are dealt to the processes by their paths, so all must be given the "
            "same ones; do that, or pack them first");
    job->part_count = job->source->path_count;
    PGB_TRY(PGB_NEW(job->has_part, job->part_count, error));
    for (size_t part = 0; part < job->part_count; part++)
        PGB_TRY(deal_path(job, part, error));
    return PGB_OK;
}

static pgb_status list_parts(struct job *job, pgb_error *error)
{
    struct pgb_team *team = job->params->team;
    const pgb_source *source = job->source;
    uint64_t has_tables = source->arrow != NULL;
    for (size_t i = 0; i < source->path_count; i++) {
        bool packed = false;
        PGB_TRY(pgb_names_shards(team, &(pgb_source){.paths = &source->paths[i], .path_count = 1},
                                 &packed, error));
        has_tables |= !packed;
    }
    PGB_TRY(pgb_team_max(team, &has_tables, 1, error));
    if (has_tables)
        return deal_paths(job, error);
    job->shards.pages_only = true;
    PGB_TRY(pgb_shards_open(&job->shards, team, source, error));
    PGB_TRY(pgb_roster_make(&job->roster, team, &job->shards, error));
    job->part_count = job->roster.count;
    return PGB_OK;
}

static pgb_status print_part(const struct job *job, size_t part, pgb_error *error)
{
    const struct pgb_listed_shard *shard = job->roster.count ? &job->roster.items[part] : NULL;
    if (shard ? shard->first_page == shard->end_page : !job->has_part[part])
        return PGB_OK;
    const char *path = shard ? shard->file->file.name : job->source->paths[part];
    const pgb_source source = {.size = sizeof source, .paths = &path, .path_count = 1};
    const struct pgb_page_range pages =
        shard ? (struct pgb_page_range){shard->first_page, shard->end_page} : PGB_ALL_PAGES;
    return pgb_print_rows(job->printer, job->params, &source, pages, error);
}

static pgb_status send_part(const struct job *job, size_t part, pgb_error *error)
{
    struct pgb_team *team = job->params->team;
    const uint64_t start = part ? job->part_ends[part - 1] : 0;
    PGB_TRY(pgb_team_gather(team, job->part_ends[part] - start, job->by_process, error));
    for (uint32_t rank = 0; rank < pgb_team_size(team); rank++)
        PGB_TRY(pgb_team_send_file(team, rank, &job->scratch.file, start, job->by_process[rank],
                                   job->output, error));
    return PGB_OK;
}

static pgb_status print_and_send(struct job *job, pgb_error *error)
{
    struct pgb_printer *printer = job->printer;
    PGB_TRY(agree_on_job(job, error));
    PGB_TRY(PGB_NEW(job->by_process, pgb_team_size(job->params->team), error));
    PGB_TRY(list_parts(job, error));
    PGB_TRY(PGB_NEW(job->part_ends, job->part_count, error));
    PGB_TRY(pgb_file_open_scratch(&job->scratch.file, job->params->text.scratch, error));
    const struct pgb_plan *plan = &printer->predictor->plan;
    pgb_file_limit_memory(&job->scratch.file,
                          plan->host_budget - pgb_plan_bytes(plan, PGB_ON_HOST));
    printer->output = &job->scratch;
    printer->needs_heading = false;
    for (size_t part = 0; part < job->part_count; part++) {
        PGB_TRY(print_part(job, part, error));
        PGB_TRY(pgb_output_flush(&job->scratch, error));
        job->part_ends[part] = (uint64_t)pgb_stamp_of(job->scratch.file.descriptor).bytes;
    }
    /* Nothing is printed unless every process has had its rows accepted. */
    PGB_TRY(pgb_team_settle(job->params->team, PGB_OK, error));
    printer->output = job->output;
    printer->needs_heading = job->output != NULL;
    PGB_TRY(pgb_print_heading(printer, error));
    for (size_t part = 0; part < job->part_count; part++)
        PGB_TRY(send_part(job, part, error));
    return PGB_OK;
}

pgb_status pgb_print_together(struct pgb_printer *printer, const struct pgb_params *params,
                              const pgb_source *source, pgb_error *error)
{
    struct job job = {
        .printer = printer, .params = params, .source = source, .output = printer->output};
    const pgb_status status = print_and_send(&job, error);
    printer->output = job.output;
    pgb_output_close(&job.scratch);
    pgb_shards_close(&job.shards);
    free(job.roster.items);
    free(job.has_part);
    free(job.part_ends);
    free(job.by_process);
    return status;
}
