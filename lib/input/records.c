/* Records from libcsv's callbacks. */
#include "input/records.h"

#include <csv.h>
#include <string.h>

enum {
    CHUNK_BYTES = 1 << 18,
    MOST_CELL_BYTES = 1 << 20,
    MOST_RECORD_BYTES = 1 << 25,
};

struct splitter {
    struct csv_parser parser;
    struct pgb_record record;
    size_t text_capacity;
    size_t start_capacity;
    uint64_t breaks_in_cells;
    bool after_carriage_return;

    pgb_record_fn *take;
    void *context;
    pgb_status status; /* callbacks cannot stop libcsv, so they do nothing after a failure */
    pgb_error *error;
};

static pgb_status refuse(const struct splitter *splitter, const char *why)
{
    const struct pgb_record *record = &splitter->record;
    return PGB_FAIL_AT(splitter->error, PGB_ERROR_DATA, record, ", column %u: %s",
                       record->cell_count + 1, why);
}

static pgb_status append_cell(struct splitter *splitter, const char *bytes, size_t length)
{
    struct pgb_record *record = &splitter->record;
    const size_t start = record->starts[record->cell_count];
    const size_t end = start + length + 1;
    if (end > MOST_RECORD_BYTES || record->cell_count == PGB_MAX_COLUMNS)
        return refuse(splitter,
                      "a line can hold 32M bytes and 1,048,576 cells; check its line ends");
    PGB_TRY(pgb_grow(&record->text, &splitter->text_capacity, end, 1, splitter->error));
    PGB_TRY(pgb_grow(&record->starts, &splitter->start_capacity, record->cell_count + 2,
                     sizeof *record->starts, splitter->error));
    for (size_t i = 0; i < length; i++) {
        record->text[start + i] = bytes[i];
        splitter->breaks_in_cells +=
            bytes[i] == '\r' || (bytes[i] == '\n' && (i == 0 || bytes[i - 1] != '\r'));
    }
    record->text[end - 1] = '\0';
    record->starts[++record->cell_count] = end;
    return PGB_OK;
}

static void on_cell(void *bytes, size_t length, void *context)
{
    struct splitter *splitter = context;
    if (splitter->status == PGB_OK)
        splitter->status = append_cell(splitter, bytes, length);
}

static void on_line_end(int terminator, void *context)
{
    struct splitter *splitter = context;
    struct pgb_record *record = &splitter->record;
    const bool ends_crlf =
        terminator == '\n' && splitter->after_carriage_return && record->cell_count == 0;
    if (splitter->status == PGB_OK && record->cell_count > 0)
        splitter->status = splitter->take(splitter->context, record, splitter->error);
    record->line += splitter->breaks_in_cells + !ends_crlf;
    record->cell_count = 0;
    splitter->breaks_in_cells = 0;
    splitter->after_carriage_return = terminator == '\r';
}

/* Keeps a quote that is never closed from swallowing the file into memory. */
static void *grow_cell(void *cell, size_t bytes)
{
    return bytes <= MOST_CELL_BYTES ? realloc(cell, bytes) : NULL;
}

/* A comma comes last, because files with another delimiter hold commas too. */
static char detect_delimiter(const char *text, size_t length)
{
    char delimiter = ',';
    bool quoted = false;
    bool started = false;
    for (size_t i = 0; i < length; i++) {
        const bool line_end = text[i] == '\n' || text[i] == '\r';
        quoted ^= text[i] == '"';
        if (!quoted && line_end && started)
            break;
        if (!quoted && (text[i] == '\t' || (text[i] == ';' && delimiter == ',')))
            delimiter = text[i];
        started |= !line_end && text[i] != ' ';
    }
    return delimiter;
}

static pgb_status split_file(struct splitter *splitter, struct pgb_bytes *bytes, char delimiter,
                             char *chunk)
{
    static const char BAD_QUOTE[] = "a quote is misplaced or never closed; put the whole cell in "
                                    "quotes, and double the quotes inside it";
    struct csv_parser *parser = &splitter->parser;
    size_t length = 0;
    PGB_TRY(pgb_bytes_read(bytes, chunk, CHUNK_BYTES, &length, splitter->error));
    size_t skipped = length >= 3 && memcmp(chunk, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (memchr(chunk, '\0', length))
        return PGB_FAIL(splitter->error, PGB_ERROR_DATA,
                        "%s holds zero bytes, so it is not UTF-8 text; unpack it if it is "
                        "compressed, or save it as UTF-8 CSV",
                        splitter->record.source);
    if (!delimiter)
        delimiter = detect_delimiter(chunk + skipped, length - skipped);
    csv_set_delim(parser, (unsigned char)delimiter);

    for (; length > 0; skipped = 0) {
        const size_t parsed =
            csv_parse(parser, chunk + skipped, length - skipped, on_cell, on_line_end, splitter);
        PGB_TRY(splitter->status);
        if (parsed < length - skipped)
            return refuse(splitter, csv_error(parser) == CSV_EPARSE
                                        ? BAD_QUOTE
                                        : "a cell can hold 1M bytes; look for an unclosed quote");
        PGB_TRY(pgb_bytes_read(bytes, chunk, CHUNK_BYTES, &length, splitter->error));
    }
    if (csv_fini(parser, on_cell, on_line_end, splitter) != 0)
        return refuse(splitter, BAD_QUOTE);
    return splitter->status;
}

pgb_status pgb_read_records(struct pgb_bytes *bytes, char delimiter, pgb_record_fn *take,
                            void *context, pgb_error *error)
{
    struct splitter splitter = {
        .record = {.source = bytes->name, .line = 1},
        .start_capacity = 1,
        .take = take,
        .context = context,
        .error = error,
    };
    csv_init(&splitter.parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_realloc_func(&splitter.parser, grow_cell);
    csv_set_blk_size(&splitter.parser, 16 * PGB_KIB);

    char *chunk = NULL;
    pgb_status status = PGB_NEW(chunk, CHUNK_BYTES, error);
    if (status == PGB_OK)
        status = PGB_NEW(splitter.record.starts, 1, error);
    if (status == PGB_OK)
        status = split_file(&splitter, bytes, delimiter, chunk);

    free(chunk);
    free(splitter.record.text);
    free(splitter.record.starts);
    csv_free(&splitter.parser);
    return status;
}
