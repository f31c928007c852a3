/* Reads a CSV file: skips the lines above the table, settles the dialect, parses the first chunk
 * sequentially, and then the rest in parallel. */
#include "input/csv/csv.h"

/* A line may be this long without a check against the host budget. */
enum {
    UNBUDGETED_BYTES = 1 << 19,
    UNBUDGETED_BYTES_A_FEATURE = 32, /* if the features are known, the budget includes this */
};

/* Whether `quote` starts a cell of the record at `record`, and so is not just a character in a cell
 * or comment. */
static bool opens_cell(const struct pgb_dialect *dialect, const char *record, const char *quote)
{
    while (quote > record && dialect->classes[(unsigned char)quote[-1]] == PGB_BYTE_PADDING)
        quote--;
    return (quote == record || pgb_byte_is(dialect, quote[-1], PGB_BYTE_DELIMITER)) &&
           !pgb_is_comment(dialect, record);
}

/* The chunker's callback: finds the last line break that is not inside a quoted cell. Until the
 * delimiter is known, any line break ends a record. */
static struct pgb_chunk_end find_record_end(const void *context, const char *text, size_t length)
{
    const struct pgb_dialect *dialect = context;
    if (!dialect->delimiter || !memchr(text, '"', length))
        return (struct pgb_chunk_end){.length = pgb_whole_lines_length(text, length)};
    const char *const end = text + length;
    const char *record = text;
    for (const char *at = text; (at += strcspn(at, "\"\r\n")) < end; at++) {
        if (pgb_byte_is(dialect, *at, PGB_BYTE_LINE_BREAK))
            record = at + 1;
        if (*at != '"' || !opens_cell(dialect, record, at))
            continue;
        const char *opening = at;
        at = pgb_closing_quote(opening, end);
        if (!at)
            return (struct pgb_chunk_end){(size_t)(record - text),
                                          end - opening - 1 > PGB_MOST_CELL_BYTES};
    }
    return (struct pgb_chunk_end){.length = (size_t)(record - text)};
}

static void drop_prefix(struct pgb_chunk *chunk, size_t length)
{
    chunk->length -= length;
    memmove(chunk->text, chunk->text + length, chunk->length + 1);
}

/* Returns the delimiter that a line such as Excel's "sep=;" states, and skips that line. Returns 0
 * if the cursor is at any other line. */
static char stated_delimiter(struct pgb_cursor *cursor)
{
    const char *at = cursor->at;
    if (strncmp(at, "sep=", 4) != 0 || !at[4] || !strchr(",;\t|", at[4]) ||
        !pgb_byte_is(cursor->dialect, at[5], PGB_BYTE_LINE_BREAK))
        return '\0';
    pgb_skip_line(cursor);
    return at[4];
}

/* Skips the lines that skip_lines names, then blank lines and comments, and leaves the table's
 * first lines in `lines`. Returns the delimiter of a "sep=" line, or 0. */
static char skip_preamble(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                          struct pgb_chunk *lines)
{
    while (pgb_next_chunk(chunker, PGB_HEAD_BYTES, lines)) {
        struct pgb_cursor cursor = pgb_chunk_cursor(lines, &parser->dialect, parser->line);
        while (cursor.at < cursor.end && cursor.line <= parser->table->input->params->skip_lines)
            pgb_skip_line(&cursor);
        const bool found = pgb_find_record(&cursor);
        const char stated = stated_delimiter(&cursor);
        parser->line = cursor.line;
        drop_prefix(lines, (size_t)(cursor.at - lines->text));
        if (found)
            return stated;
    }
    return '\0';
}

static bool starts_with_one_cell(const struct pgb_chunker *chunker,
                                 const struct pgb_dialect *dialect)
{
    const struct pgb_chunk *rest = &chunker->rest;
    struct pgb_cursor cursor = pgb_chunk_cursor(rest, dialect, 0);
    /* Leave out the last record, which may have been read only in part. */
    cursor.end = rest->text + pgb_find_chunk_end(chunker, rest).length;
    return pgb_find_record(&cursor) &&
           pgb_next_token(&cursor, &(struct pgb_token){0}) == PGB_ENDS_RECORD;
}

/* Moves the chunker to the table's first line, and sets the parser's dialect and line number. */
static pgb_status find_table(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                             pgb_error *error)
{
    const struct pgb_bytes *bytes = chunker->bytes;
    const struct pgb_params *params = bytes->input->params;
    struct pgb_chunk *rest = &chunker->rest;
    if (memchr(bytes->start, '\0', pgb_min(bytes->start_length, PGB_SECTOR_BYTES)))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s holds zero bytes, so it is not UTF-8 text; save it as UTF-8 CSV",
                        bytes->name);
    pgb_chunker_peek(chunker, PGB_HEAD_BYTES);
    PGB_TRY(pgb_report_failure(&chunker->failure, error));
    if (strncmp(rest->text, "\xef\xbb\xbf", 3) == 0)
        drop_prefix(rest, 3);

    pgb_dialect_set(&parser->dialect, '\0', params->text.comment);
    struct pgb_chunk lines = {0};
    const char stated = skip_preamble(chunker, parser, &lines);
    pgb_chunker_unread(chunker, &lines);
    pgb_chunk_close(&lines);
    /* Detecting the delimiter needs the table's second line too. */
    pgb_chunker_peek(chunker, PGB_HEAD_BYTES);
    if (rest->length == 0)
        PGB_TRY(pgb_report_failure(&chunker->failure, error));

    char delimiter = pgb_params_delimiter(params);
    if (!delimiter)
        delimiter =
            (char)(stated ? stated
                          : pgb_detect_delimiter((struct pgb_text){rest->text, rest->length}));
    pgb_dialect_set(&parser->dialect, delimiter, params->text.comment);
    /* In a table of one column, Polars and DuckDB write a missing value as a blank line. */
    parser->dialect.keeps_blank_lines =
        !bytes->input->labelled && starts_with_one_cell(chunker, &parser->dialect);
    return PGB_OK;
}

/* Parses chunks sequentially until the file has given at least one row. */
static pgb_status read_head(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                            pgb_error *error)
{
    const uint64_t first_line = parser->line;
    struct pgb_chunk chunk = {0};
    pgb_status status = PGB_OK;
    while (status == PGB_OK && parser->table->file_rows == 0 &&
           pgb_next_chunk(chunker, PGB_HEAD_BYTES, &chunk)) {
        const uint64_t line = parser->line;
        status = pgb_parse_records(parser, pgb_chunk_cursor(&chunk, &parser->dialect, line), error);
        if (status == PGB_ERROR_DATA && line == first_line)
            pgb_suggest_skip_lines((struct pgb_text){chunk.text, chunk.length}, line,
                                   parser->record.line, error);
    }
    pgb_chunk_close(&chunk);
    return status;
}

/* Logs how the table's first file with rows was read: its delimiter, header and decimal mark. */
static void note_dialect(const struct pgb_csv_parser *parser, const struct pgb_chunker *chunker)
{
    struct pgb_table *table = parser->table;
    const struct pgb_notation *notation = &table->reader.notation;
    const char *compression = chunker->bytes->compression;
    const char *decimals = notation->comma ? ", decimal commas" : ", decimal points";
    if (table->noted_dialect || table->file_rows == 0)
        return;
    table->noted_dialect = true;
    char start[64] = "";
    if (table->first_line > 1)
        snprintf(start, sizeof start, ", from line %" PRIu64, table->first_line);
    pgb_note(&table->input->params->log, "%s is read as %s%stext: %s between cells, %s header%s%s",
             chunker->bytes->name, compression ? compression : "",
             compression ? "-compressed " : "", pgb_delimiter_noun(parser->dialect.delimiter),
             table->binding.names ? "a" : "no", notation->mark_unknown ? "" : decimals, start);
}

static pgb_status read_text(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                            pgb_error *error)
{
    struct pgb_table *table = parser->table;
    PGB_TRY(find_table(chunker, parser, error));
    pgb_notation_begin_file(&table->reader.notation, table->input->params->decimal,
                            parser->dialect.delimiter);
    PGB_TRY(read_head(chunker, parser, error));
    if (table->file_rows > 0 && pgb_chunker_has_more(chunker)) {
        /* The sink, which consumes the rows, knows how much memory is free for threads only after
         * its first batch. */
        PGB_TRY(pgb_table_flush(table, error));
        PGB_TRY(pgb_read_csv_body(chunker, parser, error));
    }
    PGB_TRY(pgb_report_failure(&chunker->failure, error));
    note_dialect(parser, chunker);
    return pgb_notation_end_file(&table->reader.notation, error);
}

pgb_status pgb_read_csv(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    const size_t features = table->input->like ? table->input->like->feature_count : 0;
    struct pgb_csv_parser parser = {.table = table, .record = {.source = bytes->name}, .line = 1};
    struct pgb_chunker chunker = {
        .bytes = bytes,
        .find_end = find_record_end,
        .context = &parser.dialect,
        .most_record_bytes = PGB_MOST_RECORD_BYTES,
        .unbudgeted_bytes = pgb_max(UNBUDGETED_BYTES, features * UNBUDGETED_BYTES_A_FEATURE),
        .growth_percent = 50,
    };
    const pgb_status status = read_text(&chunker, &parser, error);
    free(parser.record.text);
    free(parser.record.starts);
    free(parser.record.quoted);
    pgb_chunk_close(&chunker.rest);
    return pgb_unusable_check(&table->reader.unusable, status, error);
}
