/* Reads ids from the kept columns of page files, in step with their pages. */
#include "pagefile/features.h"
#include "predict/ids.h"

static pgb_status find_listed(struct pgb_kept_ids *ids, const struct pgb_pagefile *file, char *list,
                              pgb_error *error)
{
    const struct pgb_kept *kept = &file->kept;
    for (ids->count = 0; list;) {
        const char *name = pgb_next_name(&list);
        const uint32_t number = pgb_find_column(kept->columns, kept->column_count, name);
        if (number == PGB_NO_COLUMN)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{id} cannot take effect, because %s keeps no column '%.64s'; pack it "
                            "with @{keep}",
                            file->file.name, name);
        uint32_t id = 0;
        while (id < ids->count && ids->readers[id].column != number)
            id++;
        ids->readers[id].column = number;
        ids->columns[id] = kept->columns[number];
        ids->count += id == ids->count;
    }
    return PGB_OK;
}

/* Closes the readers, and sets `columns` and each reader's column to the ids of `file`. */
static pgb_status find_columns(struct pgb_kept_ids *ids, const struct pgb_pagefile *file,
                               pgb_error *error)
{
    pgb_kept_ids_close(ids);
    PGB_TRY(PGB_NEW(ids->columns, file->kept.column_count, error));
    PGB_TRY(PGB_NEW(ids->readers, file->kept.column_count, error));
    char *list = NULL;
    PGB_TRY(pgb_copy_text(&list, ids->list, error));
    const pgb_status status = find_listed(ids, file, list, error);
    free(list);
    return status;
}

pgb_status pgb_kept_ids_open(struct pgb_kept_ids *ids, const struct pgb_pagefile *data,
                             const char *list, const struct pgb_sink *sink, pgb_error *error)
{
    *ids = (struct pgb_kept_ids){.sink = sink, .list = list};
    if (!list)
        return PGB_OK;
    for (size_t i = 0; i < data->join.range_count; i++)
        PGB_TRY(find_columns(ids, data->join.ranges[i].file, error));
    return data->join.files ? PGB_OK : find_columns(ids, data, error);
}

pgb_status pgb_kept_ids_start_page(struct pgb_kept_ids *ids, const struct pgb_pagefile *data,
                                   uint64_t page, uint32_t rows, pgb_error *error)
{
    const struct pgb_shard_range *range =
        pgb_pagefile_find_range(data, data->pages[page].first_row);
    const struct pgb_pagefile *file = range ? range->file : data;
    const struct pgb_page *stored =
        &file->pages[range ? range->first_file_page + page - range->first_page : page];
    if (rows != stored->rows)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{id} cannot take effect on some of the rows of %s; predict the whole file",
            file->file.name);
    const bool continues = file == ids->file && stored->first_row == ids->end_row;
    ids->end_row = stored->first_row + rows;
    if (continues)
        return PGB_OK;
    PGB_TRY(find_columns(ids, file, error));
    ids->file = file;
    for (uint32_t id = 0; id < ids->count; id++)
        PGB_TRY(pgb_kept_reader_open(&ids->readers[id], file, ids->readers[id].column,
                                     stored->first_row, error));
    return ids->sink->begin_kept(ids->sink->context, ids->columns, ids->count, error);
}

pgb_status pgb_kept_ids_read_row(struct pgb_kept_ids *ids, size_t *bytes, pgb_error *error)
{
    for (uint32_t id = 0; id < ids->count; id++) {
        const char *text = NULL;
        PGB_TRY(pgb_read_kept_cell(&ids->readers[id], &text, error));
        const size_t length = text ? strlen(text) : 0;
        *bytes += length + PGB_TEXT_CELL_BYTES;
        PGB_TRY(ids->sink->keep(ids->sink->context, id, text, length, error));
    }
    return PGB_OK;
}

void pgb_kept_ids_close(struct pgb_kept_ids *ids)
{
    for (uint32_t id = 0; id < ids->count; id++)
        pgb_kept_reader_close(&ids->readers[id]);
    free(ids->readers);
    free(ids->columns);
    ids->readers = NULL;
    ids->columns = NULL;
    ids->count = 0;
}
