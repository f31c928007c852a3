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

static void close_readers(struct pgb_kept_ids *ids)
{
    for (uint32_t id = 0; id < ids->count; id++)
        pgb_kept_reader_close(&ids->readers[id]);
    free(ids->readers);
    free(ids->columns);
    ids->readers = NULL;
    ids->columns = NULL;
    ids->count = 0;
}

/* Closes the readers, and sets `columns` and each reader's column to the ids of `file`. */
static pgb_status find_columns(struct pgb_kept_ids *ids, const struct pgb_pagefile *file,
                               pgb_error *error)
{
    close_readers(ids);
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
    const struct pgb_pagefile *base = pgb_base_file(data);
    if (data->view && data->view->parts) {
        ids->view = data->view;
        PGB_TRY(PGB_NEW(ids->parts, base->max_page_rows, error));
    }
    for (size_t i = 0; i < pgb_pagefile_source_count(base); i++)
        PGB_TRY(find_columns(ids, pgb_pagefile_source(base, i), error));
    return PGB_OK;
}

static pgb_status start_file(struct pgb_kept_ids *ids, const struct pgb_pagefile *file,
                             uint64_t row, pgb_error *error)
{
    PGB_TRY(find_columns(ids, file, error));
    ids->file = file;
    ids->file_row = row;
    for (uint32_t id = 0; id < ids->count; id++)
        PGB_TRY(pgb_kept_reader_open(&ids->readers[id], file, ids->readers[id].column, row, error));
    return ids->sink->begin_kept(ids->sink->context, ids->columns, ids->count, error);
}

static pgb_status skip_row(struct pgb_kept_ids *ids, pgb_error *error)
{
    const char *text = NULL;
    for (uint32_t id = 0; id < ids->count; id++)
        PGB_TRY(pgb_read_kept_cell(&ids->readers[id], &text, error));
    ids->file_row++;
    return PGB_OK;
}

pgb_status pgb_kept_ids_start_page(struct pgb_kept_ids *ids, const struct pgb_pagefile *data,
                                   uint64_t page, pgb_error *error)
{
    const struct pgb_pagefile *base = pgb_base_file(data);
    const uint64_t base_page = pgb_base_page(data, page);
    const struct pgb_page *source = &base->pages[base_page];
    const struct pgb_shard_range *range = pgb_pagefile_find_range(base, source->first_row);
    const struct pgb_pagefile *file = range ? range->file : base;
    const uint64_t file_page =
        range ? range->first_file_page + base_page - range->first_page : base_page;
    ids->page_row = file->pages[file_page].first_row;
    if (file != ids->file)
        PGB_TRY(start_file(ids, file, ids->page_row, error));
    while (ids->file_row < ids->page_row)
        PGB_TRY(skip_row(ids, error));
    if (!ids->view)
        return PGB_OK;
    return pgb_row_array_read(ids->view->parts, source->first_row, source->rows, ids->parts, error);
}

pgb_status pgb_kept_ids_read_row(struct pgb_kept_ids *ids, size_t *bytes, pgb_error *error)
{
    while (ids->view && !ids->view->has_part[ids->parts[ids->file_row - ids->page_row]])
        PGB_TRY(skip_row(ids, error));
    for (uint32_t id = 0; id < ids->count; id++) {
        const char *text = NULL;
        PGB_TRY(pgb_read_kept_cell(&ids->readers[id], &text, error));
        const size_t length = text ? strlen(text) : 0;
        *bytes += length + PGB_TEXT_CELL_BYTES;
        PGB_TRY(ids->sink->keep(ids->sink->context, id, text, length, error));
    }
    ids->file_row++;
    return PGB_OK;
}

void pgb_kept_ids_close(struct pgb_kept_ids *ids)
{
    close_readers(ids);
    free(ids->parts);
    ids->parts = NULL;
}
