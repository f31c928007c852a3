/* Goes through a source's files, and gives each to its format's reader. */
#include "input/table.h"
#include "pagefile/pagefile.h"

pgb_status pgb_source_check(const pgb_source *given, pgb_source *source, pgb_error *error)
{
    if (given->size < offsetof(pgb_source, arrow))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "set pgb_source.size to its sizeof");
    *source = (pgb_source){0};
    memcpy(source, given, pgb_min(given->size, sizeof *source));
    if ((source->path_count > 0) == (source->arrow != NULL))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "give the source either files or an Arrow stream");
    return PGB_OK;
}

const char *pgb_source_title(const pgb_source *source)
{
    return source->arrow ? "the Arrow stream" : pgb_source_name(source->paths[0]);
}

static pgb_status read_file(struct pgb_table *table, const char *path, pgb_error *error)
{
    if (pgb_is_pagefile(path))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s is a page file already; train on it alone, or give the text files",
                        path);
    pgb_binding_close(&table->binding);
    table->file_rows = 0;
    struct pgb_bytes bytes;
    pgb_status status = pgb_bytes_open(&bytes, path, error);
    if (status == PGB_OK)
        status = pgb_read_csv(table, &bytes, error);
    pgb_bytes_close(&bytes);
    return status == PGB_OK ? pgb_table_flush(table, error) : status;
}

static pgb_status read_files(struct pgb_table *table, const pgb_source *source, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    uint64_t rows = 0;
    for (size_t i = 0; i < source->path_count; i++) {
        PGB_TRY(read_file(table, source->paths[i], error));
        rows += table->file_rows;
        /* A lone file to learn from that has no rows is the caller's to refuse. */
        if (table->file_rows == 0 && (source->path_count > 1 || !input->labelled))
            pgb_note(&input->params->log, "%s has no rows", pgb_source_name(source->paths[i]));
    }
    return rows > 0 ? pgb_table_finish(table, error) : PGB_OK;
}

pgb_status pgb_read_source(const struct pgb_input *input, const pgb_source *source,
                           pgb_error *error)
{
    struct pgb_table table = {.input = input};
    const pgb_status status = read_files(&table, source, error);
    pgb_table_close(&table);
    return status;
}
