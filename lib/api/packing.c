/* The public calls that pack a table, alone or together with other processes. */
#include "api/packing.h"

#include "api/select.h"
#include "ingest/reread.h"

/* Whether categories that `like` lacks are added, rather than treated as missing. By default they
 * are added if the data may be trained on: a saved page file, or data that continues a model. */
static bool keeps_new_levels(const pgb_params *params, const pgb_data *like, bool is_scratch)
{
    if (!like || like->kind == PGB_LIKE_CHECKPOINT || like->kind == PGB_LIKE_SCORED)
        return false;
    if (pgb_params_given(params, "unseen_categories"))
        return params->unseen_categories == PGB_UNSEEN_KEEP;
    return like->kind == PGB_LIKE_MODEL || !is_scratch;
}

static pgb_status read_and_pack(const struct pgb_table_job *job, struct pgb_rereader *rereader,
                                const struct pgb_file *file, pgb_error *error)
{
    struct pgb_packing *packing = rereader->packing;
    struct pgb_head *head = rereader->input->head;
    PGB_TRY(pgb_rereader_start(rereader, error));
    if (head && head->kind == PGB_HEAD_PACKER) {
        PGB_TRY(pgb_packing_begin_like_head(packing, head, error));
        PGB_TRY(pgb_packing_check_query_ids(packing, &(struct pgb_group_ids){0}, error));
    }
    if (head || packing->spool.rows > 0)
        return pgb_packing_finish(packing, file, error);
    if (job->may_be_empty)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s%s no rows; check that the export finished",
                    pgb_source_title(job->source),
                    job->source->path_count > 1 ? " and the others have" : " has");
}

/* Packs the job's rows into `file`, and stores the schema and page index in `data`. */
static pgb_status pack_tables(const struct pgb_table_job *job, pgb_data *data,
                              const struct pgb_file *file, pgb_error *error)
{
    const pgb_data *like = job->like;
    struct pgb_head head = {.comm = job->comm};
    struct pgb_packing packing = {
        .params = job->params,
        .like = like,
        .keeps_new_levels = keeps_new_levels(job->params, like, file == &data->pagefile.file),
        .pagefile = &data->pagefile,
        .comm = job->comm,
    };
    const struct pgb_input input = {
        .params = job->params,
        .like = like ? &like->pagefile.schema.columns : NULL,
        .keeps_new_levels = packing.keeps_new_levels,
        .is_like_model = pgb_is_model(like),
        .only_scores = like && like->kind == PGB_LIKE_SCORED,
        .labelled = true,
        .sink = pgb_packing_sink(&packing),
        .head = pgb_is_single_rank(job->comm) ? NULL : &head,
    };
    struct pgb_rereader rereader = {
        .packing = &packing, .input = &input, .source = job->source, .files = job->files};
    const pgb_status status = read_and_pack(job, &rereader, file, error);
    data->packing_bytes = packing.budget.needed_bytes;
    pgb_packing_close(&packing);
    pgb_message_close(&head.message);
    return status;
}

pgb_status pgb_pack_to_scratch(const struct pgb_table_job *given, pgb_data *data, pgb_error *error)
{
    struct pgb_file *file = &data->pagefile.file;
    struct pgb_params params = *given->params;
    struct pgb_table_job job = *given;
    job.params = &params;
    if (!params.page_size)
        params.page_size = PGB_SCRATCH_PAGE_BYTES;
    PGB_TRY(pgb_file_open_scratch(file, params.text.scratch, error));
    PGB_TRY(pack_tables(&job, data, file, error));
    pgb_file_bypass_cache(file, true);
    return PGB_OK;
}

/* What a call of pgb_pack_data holds until it returns. */
struct call {
    pgb_source source;
    struct pgb_division division;
    struct pgb_output output;
    pgb_data *found_like;
};

static pgb_status run_call(struct call *call, const pgb_params *params, const pgb_data *like,
                           const char *path, pgb_data *data, pgb_error *error)
{
    struct pgb_team *comm = params->comm;
    struct pgb_division *division = &call->division;
    PGB_TRY(pgb_source_check_overwrite(&call->source, path, error));
    PGB_TRY(pgb_check_not_overwriting(path, params->text.like, error));
    if (path)
        PGB_TRY(pgb_open_page_output(&call->output, path, error));
    if (!like)
        PGB_TRY(pgb_data_like(params, &call->found_like, error));
    const struct pgb_table_job job = {params,
                                      &call->source,
                                      like ? like : call->found_like,
                                      comm,
                                      comm ? &division->own : &division->found,
                                      false};
    PGB_TRY(pgb_check_like(params, job.like, error));
    PGB_TRY(comm ? pgb_divide_files(division, comm, &call->source, &params->log, error)
                 : pgb_list_source(&call->source, &division->found, error));
    if (!path)
        return pgb_pack_to_scratch(&job, data, error);
    PGB_TRY(pack_tables(&job, data, &call->output.file, error));
    PGB_TRY(pgb_commit_page_output(&call->output, comm, error));
    pgb_adopt_page_output(&data->pagefile, &call->output);
    return PGB_OK;
}

pgb_status pgb_pack_data(const pgb_params *params, const pgb_source *source, const pgb_data *like,
                         const char *path, pgb_data **data, pgb_error *error)
{
    struct call call = {0};
    pgb_status status = PGB_NEW(*data, 1, error);
    if (status == PGB_OK)
        status = pgb_source_check_part(source, params->comm, &call.source, error);
    if (status == PGB_OK)
        status = run_call(&call, params, like, path, *data, error);
    pgb_division_close(&call.division);
    pgb_output_close(&call.output);
    pgb_data_free(call.found_like);
    return pgb_free_data_on_failure(data, pgb_team_settle(params->comm, status, error));
}

pgb_status pgb_pack(const pgb_params *params, const pgb_source *source, const char *path,
                    pgb_error *error)
{
    pgb_data *data = NULL;
    /* Without a path, pages would go to standard output, which is refused. */
    const pgb_status status =
        pgb_pack_data(params, source, NULL, path ? path : "/dev/stdout", &data, error);
    pgb_data_free(data);
    return status;
}
