/* Splits a record into cells, and gives it to the table. */
#include "input/csv/parser.h"

#include "input/header.h"

static pgb_status refuse_next_cell(const struct pgb_record *record, const char *why,
                                   pgb_error *error)
{
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, record, ", column %u: %s", record->cell_count + 1,
                       why);
}

static pgb_status append_cell(struct pgb_csv_parser *parser, struct pgb_token token,
                              pgb_error *error)
{
    struct pgb_record *record = &parser->record;
    const struct pgb_text text = token.text;
    size_t end = record->starts[record->cell_count];
    PGB_TRY(pgb_grow(&record->text, &parser->text_capacity, end + text.length + 1, 1, error));
    PGB_TRY(pgb_grow(&record->starts, &parser->start_capacity, record->cell_count + 2,
                     sizeof *record->starts, error));
    PGB_TRY(pgb_grow(&record->quoted, &parser->quoted_capacity, record->cell_count + 1,
                     sizeof *record->quoted, error));
    record->quoted[record->cell_count] = token.quoted;
    for (size_t i = 0; i < text.length; i += 1 + (token.escaped && text.bytes[i] == '"'))
        record->text[end++] = text.bytes[i];
    record->text[end++] = '\0';
    record->starts[++record->cell_count] = end;
    return PGB_OK;
}

static pgb_status split_record(struct pgb_csv_parser *parser, struct pgb_cursor *cursor,
                               pgb_error *error)
{
    struct pgb_record *record = &parser->record;
    const char *start = cursor->at;
    record->line = cursor->line;
    record->cell_count = 0;
    PGB_TRY(pgb_grow(&record->starts, &parser->start_capacity, 1, sizeof *record->starts, error));
    record->starts[0] = 0;
    for (enum pgb_ending ending = PGB_ENDS_CELL; ending == PGB_ENDS_CELL;) {
        struct pgb_token token;
        ending = pgb_next_cell(cursor, &token);
        if (cursor->at - start > PGB_MOST_RECORD_BYTES || record->cell_count == PGB_MAX_COLUMNS)
            return refuse_next_cell(
                record, "a line can hold 32M bytes and 1,048,576 cells; check its line ends",
                error);
        if (ending == PGB_ENDS_TOO_LATE)
            return refuse_next_cell(record, "a cell can hold 1M bytes; look for an unclosed quote",
                                    error);
        if (ending == PGB_ENDS_IN_JUNK)
            return refuse_next_cell(record,
                                    "a quote is misplaced or never closed; put the whole cell in "
                                    "quotes, and double the quotes inside it",
                                    error);
        PGB_TRY(append_cell(parser, token, error));
    }
    return PGB_OK;
}

static bool repeats_header(const struct pgb_binding *binding, const struct pgb_record *record)
{
    bool has_words = false;
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++) {
        if (strcmp(pgb_cell(record, cell), binding->names[cell]) != 0)
            return false;
        has_words |= pgb_kind_in_any_notation(pgb_cell_text(record, cell)) == PGB_CELL_TEXT;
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

/* A program that quotes even its numbers writes a null as "" too. */
static bool quotes_everything(const struct pgb_record *record)
{
    bool has_number = false;
    for (uint32_t cell = 0; cell < record->cell_count; cell++) {
        if (!record->quoted[cell])
            return false;
        has_number |= pgb_kind_in_any_notation(pgb_cell_text(record, cell)) == PGB_CELL_NUMBER;
    }
    return has_number;
}

static pgb_status add_row(struct pgb_table *table, const struct pgb_record *record,
                          pgb_error *error)
{
    struct pgb_batch *batch = &table->batch;
    PGB_TRY(check_row(table, record, error));
    if (table->file_rows == 0)
        table->reader.quotes_nulls = quotes_everything(record);
    const bool may_be_header =
        record->line == table->first_line && table->input->params->header == PGB_HEADER_AUTO;
    PGB_TRY(pgb_read_row(&table->reader, &table->binding, record, may_be_header, batch, error));
    return pgb_count_row(table, error);
}

static pgb_status take_record(struct pgb_table *table, const struct pgb_record *record,
                              pgb_error *error)
{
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

pgb_status pgb_parse_record(struct pgb_csv_parser *parser, struct pgb_cursor *cursor,
                            pgb_error *error)
{
    PGB_TRY(split_record(parser, cursor, error));
    return take_record(parser->table, &parser->record, error);
}

pgb_status pgb_parse_records(struct pgb_csv_parser *parser, struct pgb_cursor cursor,
                             pgb_error *error)
{
    while (pgb_find_record(&cursor))
        PGB_TRY(pgb_parse_record(parser, &cursor, error));
    parser->line = cursor.line;
    return PGB_OK;
}

void pgb_csv_parser_close(struct pgb_csv_parser *parser)
{
    free(parser->record.text);
    free(parser->record.starts);
    free(parser->record.quoted);
}
