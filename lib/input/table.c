/* Reads files as one table: binds each file's columns, and hands its rows on in batches. */
#include <string.h>

#include "input/header.h"
#include "input/row.h"
#include "pagefile/pagefile.h"

enum {
    BATCH_BYTES = 1 << 20
};

struct table {
    const struct pgb_input *input;
    struct pgb_columns columns; /* the first file's */
    struct pgb_binding binding; /* this file's */
    struct pgb_row_reader reader;
    uint64_t first_line;
    uint64_t file_rows;
    bool noted_empty_row;
    struct pgb_batch batch;
    size_t batch_capacity;
};

static pgb_status flush(struct table *table, pgb_error *error)
{
    const struct pgb_sink *sink = &table->input->sink;
    if (table->batch.rows > 0)
        PGB_TRY(sink->take(sink->context, &table->batch, error));
    table->batch.rows = 0;
    return PGB_OK;
}

static pgb_status allocate_batch(struct table *table, pgb_error *error)
{
    struct pgb_batch *batch = &table->batch;
    const size_t features = table->columns.feature_count;
    const size_t margins = table->columns.base_margin_count;
    const size_t row_bytes =
        (features + margins + 3) * sizeof(float) + sizeof(bool) + sizeof(uint64_t);
    const size_t rows = pgb_max(1, BATCH_BYTES / row_bytes);
    table->batch_capacity = rows;
    PGB_TRY(PGB_NEW(batch->values, rows * features, error));
    PGB_TRY(PGB_NEW(batch->base_margins, rows * margins, error));
    PGB_TRY(PGB_NEW(batch->labels, rows, error));
    PGB_TRY(PGB_NEW(batch->weights, rows, error));
    PGB_TRY(PGB_NEW(batch->upper_labels, rows, error));
    PGB_TRY(PGB_NEW(batch->starts_group, rows, error));
    return PGB_NEW(batch->lines, rows, error);
}

static void free_batch(const struct pgb_batch *batch)
{
    free(batch->values);
    free(batch->base_margins);
    free(batch->labels);
    free(batch->weights);
    free(batch->upper_labels);
    free(batch->starts_group);
    free(batch->lines);
}

static pgb_status begin_table(struct table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    PGB_TRY(pgb_binding_columns(&table->binding, input->like, &table->columns, error));
    PGB_TRY(pgb_row_reader_open(&table->reader, input, &table->columns, error));
    PGB_TRY(allocate_batch(table, error));
    return input->sink.begin ? input->sink.begin(input->sink.context, &table->columns, error)
                             : PGB_OK;
}

/* Later files are matched to the columns that were asked for, or else to the first file's. */
static pgb_status begin_file(struct table *table, const struct pgb_record *first, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const bool begun = table->columns.features != NULL;
    const struct pgb_columns *like = input->like || !begun ? input->like : &table->columns;
    PGB_TRY(pgb_bind(&table->binding, first, input, like, error));
    table->first_line = first->line;
    table->batch.source = first->source;
    table->batch.label_position = pgb_binding_find(&table->binding, PGB_ROLE_LABEL);
    if (!begun)
        return begin_table(table, error);
    const bool weighted = pgb_binding_find(&table->binding, PGB_ROLE_WEIGHT) != PGB_NO_COLUMN;
    if (weighted != pgb_columns_have_weight(&table->columns))
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, first,
            ": this file has %s weight column, unlike the first; give it to all or to none",
            weighted ? "a" : "no");
    return PGB_OK;
}

static bool repeats_header(const struct pgb_binding *binding, const struct pgb_record *record)
{
    bool has_words = false;
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++) {
        if (strcmp(pgb_cell(record, cell), binding->names[cell]) != 0)
            return false;
        has_words |= pgb_cell_kind(pgb_cell_text(record, cell)) == PGB_CELL_TEXT;
    }
    return has_words;
}

static pgb_status check_row(const struct table *table, const struct pgb_record *record,
                            pgb_error *error)
{
    const struct pgb_binding *binding = &table->binding;
    if (record->cell_count != binding->width)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, record,
                           ", column %u: the row has %u cell%s, and line %" PRIu64
                           " has %u; give every row as many, with missing values left empty",
                           (unsigned)pgb_min(record->cell_count, binding->width) + 1,
                           record->cell_count, record->cell_count == 1 ? "" : "s",
                           table->first_line, binding->width);
    if (binding->names_presumed && table->file_rows == 0)
        PGB_TRY(pgb_header_confirm(binding->names, table->first_line, record, error));
    if (repeats_header(binding, record))
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, record,
                           ", like line %" PRIu64 ", names the columns; remove the repeated "
                           "header, or give the parts as separate files",
                           table->first_line);
    return PGB_OK;
}

static pgb_status add_row(struct table *table, const struct pgb_record *record, pgb_error *error)
{
    struct pgb_batch *batch = &table->batch;
    PGB_TRY(check_row(table, record, error));
    const bool may_be_header =
        record->line == table->first_line && table->input->params->header == PGB_HEADER_AUTO;
    PGB_TRY(pgb_read_row(&table->reader, &table->binding, record, may_be_header, batch, error));
    table->file_rows++;
    return batch->rows == table->batch_capacity ? flush(table, error) : PGB_OK;
}

static pgb_status take_record(void *context, const struct pgb_record *record, pgb_error *error)
{
    struct table *table = context;
    /* Spreadsheets leave rows of bare delimiters. They teach nothing, but are owed a prediction. */
    const bool empty = record->starts[record->cell_count] == record->cell_count;
    if (empty && table->input->labelled)
        return PGB_OK;
    if (table->binding.width == 0) {
        PGB_TRY(begin_file(table, record, error));
        if (table->binding.names)
            return PGB_OK;
    }
    if (empty && !table->noted_empty_row)
        pgb_note(&table->input->params->log,
                 "%s, line %" PRIu64
                 ": a row of empty cells gets a prediction too, with every feature missing",
                 record->source, record->line);
    table->noted_empty_row |= empty;
    return add_row(table, record, error);
}

static pgb_status read_table(struct table *table, const char *path, pgb_error *error)
{
    if (pgb_is_pagefile(path))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s is a page file already; train on it alone, or give the text files",
                        path);
    pgb_binding_close(&table->binding);
    table->file_rows = 0;
    const char delimiter = pgb_params_delimiter(table->input->params);
    PGB_TRY(pgb_read_records(path, delimiter, take_record, table, error));
    return flush(table, error);
}

static pgb_status read_tables(struct table *table, const char *const *paths, size_t count,
                              pgb_error *error)
{
    const struct pgb_input *input = table->input;
    uint64_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        PGB_TRY(read_table(table, paths[i], error));
        rows += table->file_rows;
        /* A lone file to learn from that has no rows is the caller's to refuse. */
        if (table->file_rows == 0 && (count > 1 || !input->labelled))
            pgb_note(&input->params->log, "%s has no rows", pgb_source_name(paths[i]));
    }
    if (rows == 0)
        return PGB_OK;
    PGB_TRY(pgb_categories_finish(&table->reader.categories, error));
    return input->sink.end && !input->like
               ? input->sink.end(input->sink.context, &table->columns, error)
               : PGB_OK;
}

pgb_status pgb_read_tables(const struct pgb_input *input, const char *const *paths, size_t count,
                           pgb_error *error)
{
    struct table table = {.input = input};
    const pgb_status status = read_tables(&table, paths, count, error);
    pgb_row_reader_close(&table.reader);
    pgb_binding_close(&table.binding);
    pgb_columns_close(&table.columns);
    free_batch(&table.batch);
    return status;
}
