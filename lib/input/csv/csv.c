/* Reads a file of delimited text: its head record by record, and its body on every core. */
#include "input/csv/crew.h"

/* Reads whole chunks until there is a row. */
static pgb_status read_head(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                            pgb_error *error)
{
    struct pgb_chunk chunk = {0};
    pgb_status status = PGB_OK;
    while (status == PGB_OK && parser->table->file_rows == 0 &&
           pgb_next_chunk(chunker, PGB_HEAD_BYTES, &chunk)) {
        const uint64_t line = parser->line;
        status =
            pgb_parse_records(parser, pgb_chunk_cursor(&chunk, &chunker->dialect, line), error);
        if (status == PGB_ERROR_DATA && line == chunker->first_line)
            pgb_advise_on_title((struct pgb_text){chunk.text, chunk.length}, line,
                                parser->record.line, error);
    }
    pgb_chunk_close(&chunk);
    return status;
}

static void note_dialect(struct pgb_table *table, const struct pgb_chunker *chunker)
{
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
             compression ? "-compressed " : "", pgb_delimiter_noun(chunker->dialect.delimiter),
             table->binding.names ? "a" : "no", notation->unsettled ? "" : decimals, start);
}

static pgb_status read_text(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                            pgb_error *error)
{
    struct pgb_table *table = parser->table;
    pgb_notation_begin_file(&table->reader.notation, table->input->params->decimal,
                            chunker->dialect.delimiter);
    PGB_TRY(read_head(chunker, parser, error));
    if (table->file_rows > 0 && (!chunker->ended || chunker->rest.length > 0)) {
        /* The sink knows what it can spare once it has seen rows. */
        PGB_TRY(pgb_table_flush(table, error));
        PGB_TRY(pgb_read_body(chunker, parser, error));
    }
    if (chunker->status != PGB_OK)
        return PGB_FAIL(error, chunker->status, "%s", chunker->error.message);
    note_dialect(table, chunker);
    return pgb_notation_end_file(&table->reader.notation, error);
}

pgb_status pgb_read_csv(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    struct pgb_chunker chunker;
    pgb_chunker_open(&chunker, table->input, bytes);
    struct pgb_csv_parser parser = {
        .table = table, .record = {.source = bytes->name}, .line = chunker.first_line};
    const pgb_status status = read_text(&chunker, &parser, error);
    pgb_csv_parser_close(&parser);
    pgb_chunker_close(&chunker);
    return pgb_unusable_check(&table->reader.unusable, status, error);
}
