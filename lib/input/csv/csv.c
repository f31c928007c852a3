/* Reads a file of delimited text. */
#include "input/header.h"
#include "input/table.h"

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

static pgb_status check_row(const struct pgb_table *table, const struct pgb_record *record,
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

static pgb_status add_row(struct pgb_table *table, const struct pgb_record *record,
                          pgb_error *error)
{
    struct pgb_batch *batch = &table->batch;
    PGB_TRY(check_row(table, record, error));
    const bool may_be_header =
        record->line == table->first_line && table->input->params->header == PGB_HEADER_AUTO;
    PGB_TRY(pgb_read_row(&table->reader, &table->binding, record, may_be_header, batch, error));
    table->file_rows++;
    return batch->rows == table->batch_capacity ? pgb_table_flush(table, error) : PGB_OK;
}

static pgb_status take_record(void *context, const struct pgb_record *record, pgb_error *error)
{
    struct pgb_table *table = context;
    /* Spreadsheets leave rows of bare delimiters. They teach nothing, but are owed a prediction. */
    const bool empty = record->starts[record->cell_count] == record->cell_count;
    if (empty && table->input->labelled)
        return PGB_OK;
    if (table->binding.width == 0) {
        PGB_TRY(pgb_table_begin_file(table, record, error));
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

pgb_status pgb_read_csv(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    const char delimiter = pgb_params_delimiter(table->input->params);
    return pgb_read_records(bytes, delimiter, take_record, table, error);
}
