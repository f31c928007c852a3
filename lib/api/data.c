/* The public calls that make and open data. */
#include <sys/stat.h>

#include "api/packer.h"
#include "synth/workload.h"
#include "team/share.h"

const char *pgb_version(void)
{
    return PGB_VERSION;
}

/* A page file may be trained on later, and data that is like a model will be. */
static bool keeps_new_levels(const pgb_params *params, const pgb_data *like, bool is_scratch)
{
    if (!like || like->kind == PGB_LIKE_CHECKPOINT)
        return false;
    if (pgb_params_given(params, "unseen_categories"))
        return params->unseen_categories == PGB_UNSEEN_KEEP;
    return like->kind == PGB_LIKE_MODEL || !is_scratch;
}

/* Packs text into `file`, and leaves its description in `data`. */
static pgb_status pack_tables(const pgb_params *params, const pgb_source *source,
                              const pgb_data *like, pgb_data *data, const struct pgb_file *file,
                              bool may_be_empty, pgb_error *error)
{
    struct pgb_packing packing = {
        .params = params,
        .like = like,
        .keeps_new_levels = keeps_new_levels(params, like, file == &data->pagefile.file),
        .pagefile = &data->pagefile,
    };
    const struct pgb_input input = {
        .params = params,
        .like = like ? &like->pagefile.schema.columns : NULL,
        .keeps_new_levels = packing.keeps_new_levels,
        .is_like_model = pgb_is_model(like),
        .labelled = true,
        .sink = pgb_packing_sink(&packing),
    };
    pgb_status status = pgb_read_source(&input, source, error);
    if (status == PGB_OK && packing.spool.rows == 0 && !may_be_empty)
        status = PGB_FAIL(error, PGB_ERROR_DATA, "%s%s no rows; check that the export finished",
                          pgb_source_title(source),
                          source->path_count > 1 ? " and the others have" : " has");
    if (status == PGB_OK && packing.spool.rows > 0)
        status = pgb_packing_finish(&packing, file, error);
    data->packing_bytes = packing.needed_bytes;
    pgb_end_packing(&packing);
    return status;
}

pgb_status pgb_pack(const pgb_params *params, const pgb_source *given, const char *path,
                    pgb_error *error)
{
    pgb_source source;
    PGB_TRY(pgb_source_check(given, &source, error));
    PGB_TRY(pgb_source_spare(&source, path, error));
    PGB_TRY(pgb_output_spare(path, params->text.like, error));
    pgb_data *like = NULL;
    struct pgb_output output = {0};
    pgb_data data = {0};
    pgb_status status = pgb_open_page_output(&output, path, error);
    if (status == PGB_OK)
        status = pgb_data_like(params, &like, error);
    if (status == PGB_OK)
        status = pgb_check_like(params, like, error);
    if (status == PGB_OK)
        status = pack_tables(params, &source, like, &data, &output.file, false, error);
    if (status == PGB_OK)
        status = pgb_output_commit(&output, error);
    pgb_pagefile_close(&data.pagefile);
    pgb_output_close(&output);
    pgb_data_free(like);
    return status;
}

static pgb_status write_workload(struct pgb_workload *workload, const pgb_params *params,
                                 struct pgb_output *output, const char *path, pgb_error *error)
{
    PGB_TRY(pgb_workload_open(workload, params, error));
    const char *dot = strrchr(path, '.');
    if (dot && (strcmp(dot, ".csv") == 0 || strcmp(dot, ".tsv") == 0)) {
        PGB_TRY(pgb_output_open(output, path, error));
        PGB_TRY(pgb_synth_text(workload, dot[1] == 'c' ? ',' : '\t', output, error));
    } else if (!dot || strcmp(dot, ".pgb") != 0) {
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "which format is %s? End its name in .pgb, .csv or .tsv", path);
    } else {
        PGB_TRY(pgb_open_page_output(output, path, error));
        PGB_TRY(pgb_synth_pages(workload, params, &output->file, error));
    }
    return pgb_output_commit(output, error);
}

pgb_status pgb_synth(const pgb_params *params, const char *path, pgb_error *error)
{
    struct pgb_workload *workload = NULL;
    struct pgb_output output = {0};
    PGB_TRY(PGB_NEW(workload, 1, error));
    const pgb_status status = write_workload(workload, params, &output, path, error);
    pgb_output_close(&output);
    pgb_workload_close(workload);
    free(workload);
    return status;
}

/* Leaves the rows as the data's one shard. In a team there may be none. */
static pgb_status pack_to_scratch(const pgb_params *params, const pgb_source *source,
                                  const pgb_data *like, pgb_data *data, pgb_error *error)
{
    struct pgb_pagefile *pagefile = &data->pagefile;
    struct pgb_params scratch = *params;
    if (!scratch.page_size)
        scratch.page_size = PGB_SCRATCH_PAGE_BYTES;
    PGB_TRY(pgb_file_open_scratch(&pagefile->file, params->text.scratch, error));
    PGB_TRY(pack_tables(&scratch, source, like, data, &pagefile->file, !pgb_is_alone(params->team),
                        error));
    if (pagefile->rows == 0) {
        pgb_pagefile_close(pagefile);
        return PGB_OK;
    }
    for (size_t i = 0; i < source->path_count; i++) {
        struct stat facts;
        pagefile->is_from_folder |= stat(source->paths[i], &facts) != 0 || S_ISDIR(facts.st_mode);
    }
    pgb_file_bypass_cache(&pagefile->file, true);
    PGB_TRY(pgb_shards_add(&data->shards, &(struct pgb_shard){.file = *pagefile}, error));
    *pagefile = (struct pgb_pagefile){0};
    return PGB_OK;
}

/* Each process's tables become one shard, so a file that two have among others would count twice.
 */
static pgb_status check_overlap(struct pgb_team *team, const pgb_source *tables, pgb_error *error)
{
    struct pgb_listing listing = {0};
    for (size_t i = 0; !pgb_is_alone(team) && tables && i < tables->path_count; i++)
        PGB_TRY(pgb_survey_path(team, tables->paths[i], &listing, error));
    uint64_t most_files = listing.files;
    PGB_TRY(pgb_team_max(team, &most_files, 1, error));
    if (most_files <= 1)
        return PGB_OK;
    return pgb_require_same_listing(team, &listing,
                                    tables ? pgb_source_title(tables) : "their paths", error);
}

/* One file in one process is a data set as it stands. */
static pgb_status join(pgb_data *data, struct pgb_team *team, pgb_error *error)
{
    if (!pgb_is_alone(team) || data->shards.count != 1 || data->shards.borrowed)
        return pgb_shards_join(&data->shards, team, &data->pagefile, error);
    data->pagefile = data->shards.items[--data->shards.count].file;
    pgb_shards_close(&data->shards);
    return PGB_OK;
}

static pgb_status open_data(const pgb_params *params, const pgb_source *given, const pgb_data *like,
                            pgb_data *data, pgb_error *error)
{
    struct pgb_pagefile *pagefile = &data->pagefile;
    pgb_source source;
    bool is_packed = false;
    PGB_TRY(pgb_source_check(given, &source, error));
    PGB_TRY(pgb_names_shards(params->team, &source, &is_packed, error));
    PGB_TRY(pgb_shards_open(&data->shards, params->team, is_packed ? &source : NULL, error));
    PGB_TRY(check_overlap(params->team, is_packed ? NULL : &source, error));
    /* Reading a checkpoint is collective, so all processes look if any has tables. */
    uint64_t any_tables = !is_packed;
    PGB_TRY(pgb_team_max(params->team, &any_tables, 1, error));
    pgb_data *found = NULL;
    if (!like && any_tables)
        PGB_TRY(pgb_data_like(params, &found, error));
    const pgb_status packed =
        is_packed ? PGB_OK : pack_to_scratch(params, &source, like ? like : found, data, error);
    pgb_data_free(found);
    PGB_TRY(packed);
    PGB_TRY(join(data, params->team, error));
    if (!is_packed)
        return PGB_OK;
    if (!like || pgb_is_model(like))
        return pgb_check_options(params, pagefile, error);
    PGB_TRY(pgb_check_unseen(params, pagefile->file.name, error));
    return pgb_check_same_cuts(pagefile, &like->pagefile, error);
}

static pgb_status share(struct pgb_team *team, const pgb_data *own, pgb_data *data,
                        pgb_error *error)
{
    struct pgb_shards *shards = &data->shards;
    if (own)
        PGB_TRY(pgb_require_rows(own, error));
    if (own && own->pagefile.join.processes > 1)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s is shared already; use it as it is",
                        own->pagefile.file.name);
    shards->borrowed = true;
    for (size_t i = 0; own && i < pgb_max(own->shards.count, 1); i++) {
        struct pgb_shard copy = {.file =
                                     own->shards.count ? own->shards.items[i].file : own->pagefile};
        PGB_TRY(pgb_shards_add(shards, &copy, error));
    }
    return join(data, team, error);
}

static pgb_status keep_if_opened(pgb_data **data, pgb_status status)
{
    if (status != PGB_OK) {
        pgb_data_free(*data);
        *data = NULL;
    }
    return status;
}

pgb_status pgb_data_open(const pgb_params *params, const pgb_source *given, const pgb_data *like,
                         pgb_data **data, pgb_error *error)
{
    pgb_status status = PGB_NEW(*data, 1, error);
    if (status == PGB_OK)
        status = open_data(params, given, like, *data, error);
    return keep_if_opened(data, pgb_team_settle(params->team, status, error));
}

pgb_status pgb_data_share(pgb_team *team, const pgb_data *own, pgb_data **data, pgb_error *error)
{
    pgb_status status = PGB_NEW(*data, 1, error);
    if (status == PGB_OK)
        status = share(team, own, *data, error);
    return keep_if_opened(data, pgb_team_settle(team, status, error));
}

pgb_status pgb_data_load(const char *path, pgb_data **data, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*data, 1, error));
    return keep_if_opened(data, pgb_pagefile_open(&(*data)->pagefile, path, error));
}

void pgb_data_free(pgb_data *data)
{
    if (!data)
        return;
    pgb_pagefile_close(&data->pagefile);
    pgb_shards_close(&data->shards);
    free(data);
}

void pgb_data_keep_warm(pgb_data *data)
{
    if (!data->pagefile.join.files)
        pgb_file_bypass_cache(&data->pagefile.file, false);
    for (size_t i = 0; i < data->shards.count; i++)
        pgb_file_bypass_cache(&data->shards.items[i].file.file, false);
}

pgb_status pgb_check_output(const char *path, pgb_error *error)
{
    /* Opening a pipe and closing it again would end its reader's input. */
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode))
        return PGB_OK;
    struct pgb_output output = {0};
    const pgb_status status = pgb_output_open(&output, path, error);
    pgb_output_close(&output);
    return status;
}
