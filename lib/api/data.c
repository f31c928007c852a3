/* The public calls that open and describe data sets. */
#include <sys/stat.h>

#include "api/packing.h"
#include "api/select.h"
#include "ingest/pack.h"
#include "ingest/synth/workload.h"
#include "input/shards.h"
#include "model/model.h"
#include "objective/objective.h"
#include "pagefile/features.h"
#include "stream/row_layout.h"
#include "view/relabel.h"
#include "view/split.h"

const char *pgb_version(void)
{
    return PGB_VERSION;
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
                        "the format of %s is unknown; end its name in .pgb, .csv or .tsv", path);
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

/* Collective. Decides whether the processes divide the tables' files and pack them together, which
 * needs files that give each a fair share of the training. Otherwise each packs all that it finds,
 * and their pages are divided. So is a table for ranking, whose queries may span two files. */
static pgb_status choose_division(const pgb_params *params, const pgb_source *tables,
                                  struct pgb_division *division, bool *divides, pgb_error *error)
{
    struct pgb_team *comm = params->comm;
    const bool may_rank =
        params->text.group || strstr(pgb_objective_name(params->objective), "rank:");
    *divides = false;
    if (!pgb_is_single_rank(comm))
        PGB_TRY(pgb_same_paths(comm, may_rank ? NULL : tables, divides, error));
    if (!*divides)
        return PGB_OK;
    PGB_TRY(pgb_divide_files(division, comm, tables, &(struct pgb_log){0}, error));
    uint64_t most = division->own_bytes;
    uint64_t all = division->own_bytes;
    PGB_TRY(pgb_allreduce_max(comm, &most, 1, error));
    PGB_TRY(pgb_allreduce_sum(comm, &all, 1, error));
    const uint64_t even = all / pgb_comm_size(comm);
    *divides = even > 0 && most <= even + even / 4;
    return PGB_OK;
}

/* Packs tables into a scratch file, which becomes the only shard of `data`. With several processes,
 * a process may have no rows and so no shard. */
static pgb_status pack_own_shard(const struct pgb_table_job *job, pgb_data *data, pgb_error *error)
{
    struct pgb_pagefile *pagefile = &data->pagefile;
    PGB_TRY(pgb_pack_to_scratch(job, data, error));
    if (pagefile->rows == 0 && !job->comm) {
        pgb_pagefile_close(pagefile);
        return PGB_OK;
    }
    for (size_t i = 0; i < job->source->path_count; i++) {
        struct stat facts;
        pagefile->is_from_folder |=
            stat(job->source->paths[i], &facts) != 0 || S_ISDIR(facts.st_mode);
    }
    PGB_TRY(pgb_shards_add(&data->shards, &(struct pgb_shard){.file = *pagefile}, error));
    *pagefile = (struct pgb_pagefile){0};
    return PGB_OK;
}

/* Collective. Packs this process's `tables`, which are NULL if it has page files or nothing. */
static pgb_status pack_for_run(const pgb_params *params, const pgb_source *tables,
                               const pgb_data *like, pgb_data *data, pgb_error *error)
{
    struct pgb_division division = {0};
    struct pgb_files all = {0};
    bool divides = false;
    pgb_status status = choose_division(params, tables, &division, &divides, error);
    if (status == PGB_OK && tables && !divides)
        status = pgb_list_source(tables, &all, error);
    const struct pgb_table_job job = {params,
                                      tables,
                                      like,
                                      divides ? params->comm : NULL,
                                      divides ? &division.own : &all,
                                      !pgb_is_single_rank(params->comm)};
    if (status == PGB_OK && tables)
        status = pack_own_shard(&job, data, error);
    pgb_files_close(&all);
    pgb_division_close(&division);
    return status;
}

/* Fails if processes see different sets of table files and any has more than one. Each process
 * packs its tables into one shard, so a file in two overlapping sets would be counted twice. */
static pgb_status check_overlap(struct pgb_team *comm, const pgb_source *tables, pgb_error *error)
{
    struct pgb_listing listing = {0};
    for (size_t i = 0; !pgb_is_single_rank(comm) && tables && i < tables->path_count; i++)
        PGB_TRY(pgb_list_path(comm, tables->paths[i], &listing, error));
    uint64_t most_files = listing.files;
    PGB_TRY(pgb_allreduce_max(comm, &most_files, 1, error));
    if (most_files <= 1)
        return PGB_OK;
    return pgb_require_same_listing(comm, &listing,
                                    tables ? pgb_source_title(tables) : "their paths", error);
}

/* Sets the heap string `*list` to the columns that a table keeps: those of `keep`, and unless it is
 * a validation set, the one that a split of its rows goes by. */
static pgb_status list_kept_columns(const pgb_params *params, const pgb_data *like, char **list,
                                    pgb_error *error)
{
    char *column = NULL;
    if (!like || pgb_is_model(like))
        PGB_TRY(pgb_split_column(params, &column, error));
    if (!column)
        return pgb_copy_text(list, params->text.keep, error);
    const char *keep = params->text.keep;
    const int length = asprintf(list, "%s%s%s", keep ? keep : "", keep ? "," : "", column);
    free(column);
    *list = length < 0 ? NULL : *list;
    return *list ? PGB_OK : PGB_OUT_OF_MEMORY(error);
}

static pgb_status open_data(const pgb_params *params, const pgb_source *given, const pgb_data *like,
                            pgb_data **opened, pgb_error *error)
{
    pgb_data *data = *opened;
    pgb_source source;
    bool is_packed = false;
    PGB_TRY(pgb_source_check(given, &source, error));
    PGB_TRY(pgb_source_has_shards(params->comm, &source, &is_packed, error));
    PGB_TRY(pgb_shards_open(&data->shards, params->comm, is_packed ? &source : NULL, error));
    PGB_TRY(check_overlap(params->comm, is_packed ? NULL : &source, error));
    /* pgb_data_like may read a checkpoint, which is collective, so all ranks call it or none. */
    uint64_t any_tables = !is_packed;
    PGB_TRY(pgb_allreduce_max(params->comm, &any_tables, 1, error));
    pgb_data *found = NULL;
    if (!like && any_tables)
        PGB_TRY(pgb_data_like(params, &found, error));
    struct pgb_params packing = *params;
    packing.text.keep = NULL;
    pgb_status status = list_kept_columns(params, like, &packing.text.keep, error);
    if (status == PGB_OK && any_tables)
        status =
            pack_for_run(&packing, is_packed ? NULL : &source, like ? like : found, data, error);
    free(packing.text.keep);
    pgb_data_free(found);
    PGB_TRY(status);
    PGB_TRY(pgb_join_selected(params, like, is_packed, data, error));
    if (!is_packed)
        return PGB_OK;
    PGB_TRY(pgb_select_labels(params, like, opened, error));
    const struct pgb_pagefile *pagefile = &(*opened)->pagefile;
    if (!like || pgb_is_model(like))
        return pgb_check_packed_options(params, *opened, error);
    PGB_TRY(pgb_check_unseen_option(params, pagefile->file.name, error));
    return pgb_check_same_cuts(pagefile, &like->pagefile, error);
}

/* Gives every process, even one without data, the mask of the features that are kept, if any are
 * left out. */
static pgb_status share_feature_mask(struct pgb_team *comm, const pgb_data *own, uint8_t **selected,
                                     pgb_error *error)
{
    const uint8_t *mask = own ? own->pagefile.join.features : NULL;
    uint64_t sender = mask ? pgb_comm_rank(comm) : UINT64_MAX;
    PGB_TRY(pgb_allreduce_min(comm, &sender, error));
    if (sender == UINT64_MAX)
        return PGB_OK;
    const uint64_t own_bytes = mask ? pgb_feature_mask_bytes(&own->shards.items->file.schema) : 0;
    uint64_t bytes = own_bytes;
    PGB_TRY(pgb_broadcast(comm, (uint32_t)sender, &bytes, sizeof bytes, error));
    PGB_TRY(PGB_NEW(*selected, bytes, error));
    if (mask)
        memcpy(*selected, mask, pgb_min(bytes, own_bytes));
    PGB_TRY(pgb_broadcast(comm, (uint32_t)sender, *selected, bytes, error));
    if (own && !(mask && bytes == own_bytes && memcmp(*selected, mask, bytes) == 0))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the processes leave out different features of their page files; give them "
                        "the same @{drop}");
    return PGB_OK;
}

static pgb_status share_data(struct pgb_team *comm, const pgb_data *own, pgb_data *data,
                             pgb_error *error)
{
    struct pgb_shards *shards = &data->shards;
    if (own)
        PGB_TRY(pgb_require_rows(own, error));
    if (own && own->pagefile.join.processes > 1)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s is shared already; use it as it is",
                        own->pagefile.file.name);
    if (own && own->base)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a kept @{label} or @{weight} works in a single process; pack %s with it",
                        own->pagefile.file.name);
    PGB_TRY(share_feature_mask(comm, own, &data->pagefile.join.features, error));
    if (own)
        PGB_TRY(pgb_borrow_shards(shards, own, error));
    return pgb_shards_join(shards, comm, &data->pagefile, error);
}

pgb_status pgb_data_open(const pgb_params *params, const pgb_source *given, const pgb_data *like,
                         pgb_data **data, pgb_error *error)
{
    pgb_status status = PGB_NEW(*data, 1, error);
    if (status == PGB_OK)
        status = open_data(params, given, like, data, error);
    return pgb_free_data_on_failure(data, pgb_team_settle(params->comm, status, error));
}

pgb_status pgb_data_share(pgb_team *comm, const pgb_data *own, pgb_data **data, pgb_error *error)
{
    pgb_status status = PGB_NEW(*data, 1, error);
    if (status == PGB_OK)
        status = share_data(comm, own, *data, error);
    return pgb_free_data_on_failure(data, pgb_team_settle(comm, status, error));
}

pgb_status pgb_data_load(const char *path, pgb_data **data, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*data, 1, error));
    return pgb_free_data_on_failure(data, pgb_pagefile_open(&(*data)->pagefile, path, error));
}

void pgb_data_free(pgb_data *data)
{
    for (pgb_data *base = NULL; data; data = base) {
        base = data->base;
        pgb_pagefile_close(&data->pagefile);
        pgb_shards_close(&data->shards);
        if (data->relabeling)
            pgb_relabeling_close(data->relabeling);
        free(data->relabeling);
        free(data);
    }
}

void pgb_data_keep_warm(pgb_data *data)
{
    data = data->base ? data->base : data;
    if (!data->pagefile.join.files)
        pgb_file_bypass_cache(&data->pagefile.file, false);
    for (size_t i = 0; i < data->shards.count; i++)
        pgb_file_bypass_cache(&data->shards.items[i].file.file, false);
}

static const char *name_of(const struct pgb_column *column)
{
    return column->name ? column->name : "";
}

static const char *name_if_present(const struct pgb_column *column)
{
    return column->position == PGB_NO_COLUMN ? NULL : name_of(column);
}

/* Returns the average size of an unpacked row, in a run without sampling. */
static uint32_t mean_row_bytes(const struct pgb_pagefile *file)
{
    const struct pgb_layout layout = pgb_choose_row_layout(file, 0);
    return (uint32_t)(pgb_row_stride(layout) + layout.mean_entries * sizeof(uint32_t)) +
           pgb_section_bytes(&file->schema);
}

void pgb_data_describe(const pgb_data *data, pgb_data_info *info)
{
    const struct pgb_pagefile *pagefile = &data->pagefile;
    const struct pgb_columns *columns = &pagefile->schema.columns;
    pgb_data_info whole = {
        .format_version = pagefile->version ? pagefile->version : PGB_PAGEFILE_VERSION,
        .features = columns->feature_count,
        .max_bin = pagefile->schema.max_bin,
        .row_bytes = mean_row_bytes(pagefile),
        .rows = pagefile->rows,
        .pages = pagefile->page_count,
        .stored_bytes = pagefile->pages_bytes,
        .label = name_of(&columns->label),
        .weight = name_if_present(&columns->weight),
        .label_min = pagefile->labels.least.label,
        .label_max = pagefile->labels.greatest.label,
        .label_mean = pagefile->labels.weighted_sum / pagefile->labels.weight_sum,
        .groups = pagefile->groups,
        .base_margins = columns->base_margin_count,
        .label_texts = columns->label.levels.count,
        .distinct_labels = pagefile->labels.distinct_count,
        .columns = columns->table_width,
        .label_column = columns->label.position,
        .group = name_if_present(&columns->group),
        .upper_label = name_if_present(&columns->upper_label),
        .packed_bytes = pagefile->packed_bytes,
        .dropped_features = pagefile->join.dropped_features,
        .has_kept_labels = data->base != NULL,
        .targets = pgb_label_count(columns),
        .shards = pagefile->place.count,
        .shard = pagefile->place.index,
        .shard_set = pagefile->place.set_id,
    };
    PGB_FILL_SIZED(info, whole);
}

const char *pgb_data_label_name(const pgb_data *data, size_t target)
{
    const struct pgb_columns *columns = &data->pagefile.schema.columns;
    return target < pgb_label_count(columns) ? pgb_label_column(columns, (uint32_t)target)->name
                                             : NULL;
}

const char *pgb_data_class_name(const pgb_data *data, size_t number)
{
    return pgb_level_name(&data->pagefile.schema.columns.label, number);
}

const char *pgb_data_category_name(const pgb_data *data, size_t feature, size_t number)
{
    const struct pgb_columns *columns = &data->pagefile.schema.columns;
    return feature < columns->feature_count ? pgb_level_name(&columns->features[feature], number)
                                            : NULL;
}

pgb_status pgb_data_describe_kept(const pgb_data *data, size_t index, const char **name,
                                  uint32_t *column)
{
    const struct pgb_kept *kept = &data->pagefile.kept;
    if (index >= kept->column_count)
        return PGB_ERROR_USAGE;
    *name = name_of(&kept->columns[index]);
    *column = kept->columns[index].position;
    return PGB_OK;
}

pgb_status pgb_data_describe_feature(const pgb_data *data, size_t index, pgb_feature_info *info)
{
    const struct pgb_schema *schema = &data->pagefile.schema;
    if (index >= schema->columns.feature_count)
        return PGB_ERROR_USAGE;
    pgb_feature_info whole = {
        .name = name_of(&schema->columns.features[index]),
        .bins = schema->fields[index].bins,
        .bits = schema->fields[index].bits,
        .has_missing = schema->fields[index].has_missing,
        .categorical = schema->fields[index].categorical,
        .column = schema->columns.features[index].position,
        .stored_bits = schema->fields[index].stored_bits,
    };
    PGB_FILL_SIZED(info, whole);
    return PGB_OK;
}
