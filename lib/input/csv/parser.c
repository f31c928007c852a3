/* The sequential CSV parser: splits a record into quoted or bare cells, checks it, and adds it to
 * the table. */
#include "input/binding.h"
#include "input/csv/csv.h"

const char *pgb_closing_quote(const char *opening, const char *end)
{
    const char *quote = memchr(opening + 1, '"', (size_t)(end - opening - 1));
    while (quote && quote[1] == '"')
        quote = memchr(quote + 2, '"', (size_t)(end - quote - 2));
    return quote;
}

static enum pgb_cell_end next_quoted(struct pgb_cursor *cursor, const char *opening,
                                     struct pgb_token *token)
{
    const char *closing = pgb_closing_quote(opening, cursor->end);
    if ((closing ? closing : cursor->end) - opening - 1 > PGB_MOST_CELL_BYTES)
        return PGB_ENDS_TOO_LONG;
    if (!closing)
        return PGB_ENDS_MALFORMED;
    *token =
        (struct pgb_token){.text = {opening + 1, (size_t)(closing - opening - 1)}, .quoted = true};
    for (const char *at = opening + 1; at < closing; at++) {
        token->escaped |= *at == '"';
        cursor->line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    }
    return pgb_end_cell(cursor, closing + 1);
}

enum pgb_cell_end pgb_next_token(struct pgb_cursor *cursor, struct pgb_token *token)
{
    const struct pgb_dialect *dialect = cursor->dialect;
    const char *start = pgb_skip_padding(dialect, cursor->at);
    if (*start == '"')
        return next_quoted(cursor, start, token);
    const char *after = start;
    while (!pgb_byte_is(dialect, *after, PGB_BYTE_DELIMITER | PGB_BYTE_LINE_BREAK))
        after++;
    while (after > start && pgb_byte_is(dialect, after[-1], PGB_BYTE_PADDING))
        after--;
    *token = (struct pgb_token){.text = {start, (size_t)(after - start)}};
    return after - start > PGB_MOST_CELL_BYTES ? PGB_ENDS_TOO_LONG : pgb_end_cell(cursor, after);
}

bool pgb_is_comment(const struct pgb_dialect *dialect, const char *line)
{
    const struct pgb_text mark = dialect->comment;
    return mark.length > 0 &&
           strncmp(pgb_skip_padding(dialect, line), mark.bytes, mark.length) == 0;
}

void pgb_skip_line(struct pgb_cursor *cursor)
{
    const char *at = cursor->at;
    while (!pgb_byte_is(cursor->dialect, *at, PGB_BYTE_LINE_BREAK))
        at++;
    pgb_skip_line_break(cursor, at);
}

bool pgb_find_record(struct pgb_cursor *cursor)
{
    const struct pgb_dialect *dialect = cursor->dialect;
    for (; cursor->at < cursor->end; pgb_skip_line(cursor))
        if ((dialect->keeps_blank_lines ||
             !pgb_byte_is(dialect, *pgb_skip_padding(dialect, cursor->at), PGB_BYTE_LINE_BREAK)) &&
            !pgb_is_comment(dialect, cursor->at))
            return true;
    return false;
}

static pgb_status refuse_next_cell(const struct pgb_record *record, const char *why,
                                   pgb_error *error)
{
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, record, ", column %u: %s", record->cell_count + 1,
                       why);
}

/* Copies a cell into the parser's record, and turns each doubled quote into one. */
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
    for (enum pgb_cell_end ending = PGB_ENDS_CELL; ending == PGB_ENDS_CELL;) {
        struct pgb_token token;
        ending = pgb_next_token(cursor, &token);
        if (cursor->at - start > PGB_MOST_RECORD_BYTES || record->cell_count == PGB_MAX_COLUMNS)
            return refuse_next_cell(
                record, "a line can hold 32M bytes and 1,048,576 cells; check its line ends",
                error);
        if (ending == PGB_ENDS_TOO_LONG)
            return refuse_next_cell(record, "a cell can hold 1M bytes; look for an unclosed quote",
                                    error);
        if (ending == PGB_ENDS_MALFORMED)
            return refuse_next_cell(record,
                                    "a quote is misplaced or never closed; put the whole cell in "
                                    "quotes, and double the quotes inside it",
                                    error);
        PGB_TRY(append_cell(parser, token, error));
    }
    return PGB_OK;
}

/* Whether `record` repeats the column names. A header of only numbers does not count, because a
 * data row could equal it. */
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

static pgb_status check_width(const struct pgb_table *table, const struct pgb_record *record,
                              pgb_error *error)
{
    const uint32_t width = table->binding.width;
    if (record->cell_count == width)
        return PGB_OK;
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, record,
                       ", column %u: the row has %u cell%s, and line %" PRIu64
                       " has %u; give every row as many, with missing values left empty",
                       (unsigned)pgb_min(record->cell_count, width) + 1, record->cell_count,
                       record->cell_count == 1 ? "" : "s", table->first_line, width);
}

static pgb_status check_against_header(const struct pgb_table *table,
                                       const struct pgb_record *record, pgb_error *error)
{
    const struct pgb_binding *binding = &table->binding;
    if (binding->names_presumed && table->file_rows == 0)
        PGB_TRY(pgb_header_confirm(binding->names, table->first_line, record, error));
    if (repeats_header(binding, record))
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, record,
                           ", like line %" PRIu64 ", names the columns; remove the repeated "
                           "header, or give the parts as separate files",
                           table->first_line);
    return PGB_OK;
}

/* Whether every cell is quoted, including a number. A program that writes like this also writes a
 * missing value as "", so "" is then not an empty string. */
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

/* Once a feature has PGB_MAX_BINS categories, a cell of a new one is stored as PGB_OVERFLOW_CODE.
 * Gives the sink the text of each such cell in the row just read, so that it can count them and
 * keep the commonest categories. */
static pgb_status send_overflow(const struct pgb_table *table, const struct pgb_record *record,
                                pgb_error *error)
{
    const struct pgb_sink *sink = &table->input->sink;
    const float *values =
        table->batch.values + (table->batch.rows - 1) * table->columns.feature_count;
    for (uint32_t cell = 0; cell < table->binding.width; cell++) {
        const struct pgb_column_use use = table->binding.uses[cell];
        if (use.role == PGB_ROLE_FEATURE && values[use.index] == PGB_OVERFLOW_CODE &&
            table->reader.categories.column_states[use.index].overflows)
            PGB_TRY(sink->overflow(sink->context, use.index, pgb_cell_text(record, cell), error));
    }
    return PGB_OK;
}

static bool lacks_a_label(const struct pgb_table *table, const struct pgb_record *record)
{
    for (uint32_t cell = 0; cell < table->binding.width; cell++)
        if (pgb_is_label_role(table->binding.uses[cell].role) &&
            pgb_is_missing_label(&table->reader,
                                 &(struct pgb_cell_ref){.text = pgb_cell_text(record, cell)}))
            return true;
    return false;
}

static pgb_status add_row(struct pgb_table *table, const struct pgb_record *record,
                          pgb_error *error)
{
    struct pgb_batch *batch = &table->batch;
    PGB_TRY(check_width(table, record, error));
    if (pgb_input_skips_unlabelled(table->input) && lacks_a_label(table, record)) {
        table->unlabelled_rows++;
        return PGB_OK;
    }
    PGB_TRY(check_against_header(table, record, error));
    if (table->file_rows == 0)
        table->reader.quotes_nulls = quotes_everything(record);
    const bool may_be_header =
        record->line == table->first_line && table->input->params->header == PGB_HEADER_AUTO;
    PGB_TRY(pgb_read_row(&table->reader, &table->binding, record, may_be_header, batch, error));
    if (table->reader.categories.overflows && table->input->sink.overflow)
        PGB_TRY(send_overflow(table, record, error));
    for (uint32_t number = 0; number < table->kept.count; number++) {
        const uint32_t cell = table->kept.cells[number];
        const struct pgb_cell_ref ref = {
            .text = pgb_cell_text(record, cell), .record = record, .cell = cell};
        PGB_TRY(pgb_keep_cell(&table->kept, table->input, &ref, error));
    }
    return pgb_count_row(table, error);
}

static pgb_status add_record(struct pgb_table *table, const struct pgb_record *record,
                             pgb_error *error)
{
    /* Spreadsheets leave rows with only delimiters. Training skips these rows, but prediction must
     * write a result for each. */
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
    return add_record(parser->table, &parser->record, error);
}

pgb_status pgb_parse_records(struct pgb_csv_parser *parser, struct pgb_cursor cursor,
                             pgb_error *error)
{
    while (pgb_find_record(&cursor))
        PGB_TRY(pgb_parse_record(parser, &cursor, error));
    parser->line = cursor.line;
    return PGB_OK;
}
