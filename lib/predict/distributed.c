/* Prediction across processes, into one file. Each process writes its rows to a scratch file,
 * with one "part" per input file, and the parts are then sent to rank 0 in input order.
 *
 * Page files are divided among processes by pages. Other inputs cannot be read from the middle, so
 * whole paths are assigned round-robin among the processes that can see them. */
#include "base/digest.h"
#include "input/shards.h"
#include "predict/writer.h"

struct job {
    struct pgb_prediction_writer *writer;
    const struct pgb_params *params;
    const pgb_source *source;
    struct pgb_output scratch;

    struct pgb_shards shards;
    struct pgb_shard_map shard_map; /* empty unless all inputs are page files */
    size_t part_count;
    bool *has_part;      /* for table inputs, whether this process predicts each path */
    uint64_t *part_ends; /* end offset of each part in `scratch` */
    uint64_t *per_rank;  /* allgather buffer, with one element per process */

    uint64_t first_part; /* the first that this process predicted, or UINT32_MAX */
    char *id_texts;      /* each id's name and format, with their terminators */
    pgb_id_column *ids;  /* points into `id_texts` */
};

static pgb_status check_ranks_agree(const struct job *job, pgb_error *error)
{
    const struct pgb_predictor *predictor = job->writer->predictor;
    const uint64_t choices[] = {predictor->output, predictor->width, predictor->first_tree,
                                predictor->forest.tree_count, job->params->text.id != NULL};
    bool same = true;
    PGB_TRY(pgb_comm_all_equal(
        job->params->comm,
        pgb_hash_bytes(pgb_model_digest(predictor->model), choices, sizeof choices), &same, error));
    if (same)
        return PGB_OK;
    return PGB_FAIL(
        error, PGB_ERROR_USAGE,
        "the processes differ in their model or in what they predict; give all the same");
}

/* Assigns input path number `part` to one process that can see it. Pipes and standard input go to
 * rank 0, because launchers connect standard input only to that process. */
static pgb_status assign_path(const struct job *job, size_t part, pgb_error *error)
{
    struct pgb_team *comm = job->params->comm;
    const uint32_t processes = pgb_comm_size(comm);
    const char *path = job->source->paths[part];
    struct pgb_listing listing = {0};
    PGB_TRY(pgb_list_path(comm, path, &listing, error));
    if (listing.has_stream && pgb_comm_rank(comm) > 0)
        listing.files = 0;
    PGB_TRY(pgb_require_same_listing(comm, &listing, path, error));
    PGB_TRY(pgb_allgather(comm, listing.files, job->per_rank, error));
    size_t owner = part % processes;
    while (job->per_rank[owner] == 0)
        owner = (owner + 1) % processes;
    job->has_part[part] = owner == pgb_comm_rank(comm);
    return PGB_OK;
}

static pgb_status assign_paths(struct job *job, pgb_error *error)
{
    bool same = false;
    PGB_TRY(pgb_same_paths(job->params->comm, job->source, &same, error));
    if (!same)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the processes were given different paths, so tables cannot be divided "
                        "among them; give all the same ones, or pack the tables first");
    job->part_count = job->source->path_count;
    PGB_TRY(PGB_NEW(job->has_part, job->part_count, error));
    for (size_t part = 0; part < job->part_count; part++)
        PGB_TRY(assign_path(job, part, error));
    return PGB_OK;
}

static pgb_status list_parts(struct job *job, pgb_error *error)
{
    struct pgb_team *comm = job->params->comm;
    const pgb_source *source = job->source;
    uint64_t has_tables = source->arrow != NULL;
    for (size_t i = 0; i < source->path_count; i++) {
        bool packed = false;
        PGB_TRY(pgb_source_has_shards(
            comm, &(pgb_source){.paths = &source->paths[i], .path_count = 1}, &packed, error));
        has_tables |= !packed;
    }
    PGB_TRY(pgb_allreduce_max(comm, &has_tables, 1, error));
    if (has_tables)
        return assign_paths(job, error);
    job->shards.pages_only = true;
    PGB_TRY(pgb_shards_open(&job->shards, comm, source, error));
    PGB_TRY(pgb_shard_map_make(&job->shard_map, comm, &job->shards, error));
    job->part_count = job->shard_map.count;
    return PGB_OK;
}

static pgb_status write_part(struct job *job, size_t part, pgb_error *error)
{
    const struct pgb_shard_entry *shard = job->shard_map.count ? &job->shard_map.items[part] : NULL;
    if (shard ? shard->first_page == shard->end_page : !job->has_part[part])
        return PGB_OK;
    const char *path = shard ? shard->file->file.name : job->source->paths[part];
    const pgb_source source = {.size = sizeof source, .paths = &path, .path_count = 1};
    const struct pgb_page_range pages =
        shard ? (struct pgb_page_range){shard->first_page, shard->end_page} : PGB_ALL_PAGES;
    job->first_part = pgb_min(job->first_part, part);
    return pgb_write_rows(job->writer, &source, pages, error);
}

static pgb_status send_part(const struct job *job, size_t part, pgb_error *error)
{
    struct pgb_team *comm = job->params->comm;
    const uint64_t start = part ? job->part_ends[part - 1] : 0;
    PGB_TRY(pgb_allgather(comm, job->part_ends[part] - start, job->per_rank, error));
    for (uint32_t rank = 0; rank < pgb_comm_size(comm); rank++)
        PGB_TRY(pgb_broadcast_file(comm, rank, &job->scratch.file, start, job->per_rank[rank],
                                   job->writer->destination, error));
    return PGB_OK;
}

static pgb_status serialize_ids(struct job *job, uint64_t *bytes, pgb_error *error)
{
    const struct pgb_prediction_writer *writer = job->writer;
    for (size_t id = 0; id < writer->id_count; id++)
        *bytes += strlen(writer->ids[id].name) + strlen(writer->ids[id].arrow_format) + 2;
    PGB_TRY(PGB_NEW(job->id_texts, *bytes, error));
    char *end = job->id_texts;
    for (size_t id = 0; id < writer->id_count; id++)
        end = stpcpy(stpcpy(end, writer->ids[id].name) + 1, writer->ids[id].arrow_format) + 1;
    return PGB_OK;
}

/* Gives every process the names and types of the first part's ids, and what all their cells held.
 */
static pgb_status share_ids(struct job *job, pgb_error *error)
{
    struct pgb_prediction_writer *writer = job->writer;
    struct pgb_team *comm = job->params->comm;
    uint64_t first = job->first_part * PGB_MAX_PROCESSES + pgb_comm_rank(comm);
    PGB_TRY(pgb_allreduce_min(comm, &first, error));
    const uint32_t sender = first % PGB_MAX_PROCESSES;
    uint64_t count = writer->id_count;
    uint64_t bytes = 0;
    if (sender == pgb_comm_rank(comm))
        PGB_TRY(serialize_ids(job, &bytes, error));
    PGB_TRY(pgb_broadcast(comm, sender, &count, sizeof count, error));
    PGB_TRY(pgb_broadcast_alloc(comm, sender, (void **)&job->id_texts, &bytes, error));
    PGB_TRY(PGB_NEW(job->ids, count, error));
    const char *text = job->id_texts;
    for (size_t id = 0; id < count; id++) {
        job->ids[id] = (pgb_id_column){.name = text, .arrow_format = text + strlen(text) + 1};
        text = strchr(job->ids[id].arrow_format, '\0') + 1;
    }
    const pgb_prediction_batch batch = {
        .source = "the first input", .ids = job->ids, .id_count = count};
    PGB_TRY(pgb_writer_accept_ids(writer, &batch, true, error));
    for (size_t id = 0; id < count; id++)
        PGB_TRY(pgb_allreduce_max(comm, &writer->ids[id].content, 1, error));
    return PGB_OK;
}

static pgb_status write_and_gather(struct job *job, pgb_error *error)
{
    struct pgb_prediction_writer *writer = job->writer;
    struct pgb_team *comm = job->params->comm;
    PGB_TRY(check_ranks_agree(job, error));
    PGB_TRY(PGB_NEW(job->per_rank, pgb_comm_size(comm), error));
    PGB_TRY(list_parts(job, error));
    PGB_TRY(PGB_NEW(job->part_ends, job->part_count, error));
    PGB_TRY(pgb_writer_open_scratch(writer, &job->scratch, error));
    writer->destination = &job->scratch;
    writer->needs_header = false;
    for (size_t part = 0; part < job->part_count; part++) {
        PGB_TRY(write_part(job, part, error));
        PGB_TRY(pgb_output_flush(&job->scratch, error));
        job->part_ends[part] = (uint64_t)pgb_stamp_of(job->scratch.file.descriptor).bytes;
    }
    /* Being collective, this also keeps the output empty if any process has failed. */
    PGB_TRY(share_ids(job, error));
    PGB_TRY(pgb_allreduce_sum(comm, writer->escaped, PGB_CELL_ROLES, error));
    writer->destination = NULL;
    if (pgb_comm_rank(comm) == 0 && pgb_writes_parquet(writer)) {
        PGB_TRY(pgb_writer_open_scratch(writer, &writer->spool, error));
        writer->destination = &writer->spool;
    } else if (pgb_comm_rank(comm) == 0) {
        writer->destination = &writer->output;
        writer->needs_header = true;
        PGB_TRY(pgb_write_csv_header(writer, error));
    }
    for (size_t part = 0; part < job->part_count; part++)
        PGB_TRY(send_part(job, part, error));
    return PGB_OK;
}

pgb_status pgb_write_rows_distributed(struct pgb_prediction_writer *writer,
                                      const pgb_source *source, pgb_error *error)
{
    struct job job = {
        .writer = writer, .params = writer->params, .source = source, .first_part = UINT32_MAX};
    const pgb_status status = write_and_gather(&job, error);
    writer->destination = NULL;
    pgb_output_close(&job.scratch);
    pgb_shards_close(&job.shards);
    free(job.shard_map.items);
    free(job.has_part);
    free(job.part_ends);
    free(job.per_rank);
    free(job.id_texts);
    free(job.ids);
    return status;
}
