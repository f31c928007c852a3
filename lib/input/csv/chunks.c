/* Finding where records end, without parsing them. */
#include "input/csv/chunks.h"

#include "input/allowance.h"
#include "input/csv/decimal.h"

enum {
    CLOSING_BYTES = 1 + PGB_OVERREAD_BYTES, /* a line break, and a NUL among the rest */
    UNCHARGED_BYTES = 1 << 19,
    UNCHARGED_BYTES_A_FEATURE = 32, /* a sink that knows the features has allowed for them */
    COPIES_OF_A_LINE = 3, /* in its chunk, split into cells, and the next chunk meanwhile */
};

static pgb_status make_room(struct pgb_chunker *chunker, struct pgb_chunk *chunk, size_t more)
{
    const size_t wanted = chunk->length + more + CLOSING_BYTES;
    if (!chunk->lent || wanted <= chunk->capacity)
        return pgb_grow(&chunk->text, &chunk->capacity, wanted, 1, &chunker->error);
    char *text = NULL;
    PGB_TRY(PGB_NEW(text, wanted, &chunker->error));
    memcpy(text, chunk->text, chunk->length + 1);
    *chunk = (struct pgb_chunk){.text = text, .length = chunk->length, .capacity = wanted};
    return PGB_OK;
}

static pgb_status append(struct pgb_chunker *chunker, struct pgb_chunk *chunk, const char *text,
                         size_t length)
{
    PGB_TRY(make_room(chunker, chunk, length));
    if (length > 0)
        memmove(chunk->text + chunk->length, text, length);
    chunk->length += length;
    chunk->text[chunk->length] = '\0';
    return PGB_OK;
}

static void stop_on_failure(struct pgb_chunker *chunker, pgb_status status)
{
    if (status == PGB_OK)
        return;
    chunker->status = status;
    chunker->ended = true;
}

static void close_last_line(struct pgb_chunker *chunker, struct pgb_chunk *chunk)
{
    chunker->ended = true;
    if (chunk->length > 0 && chunk->text[chunk->length - 1] != '\n')
        chunk->text[chunk->length++] = '\n';
    chunk->text[chunk->length] = '\0';
}

static pgb_status read_more(struct pgb_chunker *chunker, struct pgb_chunk *chunk, size_t wanted)
{
    if (chunker->ended)
        return PGB_OK;
    PGB_TRY(make_room(chunker, chunk, wanted));
    size_t length = 0;
    const pgb_status status = pgb_bytes_read(chunker->bytes, chunk->text + chunk->length, wanted,
                                             &length, &chunker->error);
    chunk->length += length;
    chunk->text[chunk->length] = '\0';
    if (status == PGB_OK && length < wanted)
        close_last_line(chunker, chunk);
    return status;
}

/* Where the last whole record ends, and whether the one after it is past saving. */
struct cut {
    size_t length;
    bool hopeless;
};

static bool opens_cell(const struct pgb_dialect *dialect, const char *record, const char *quote)
{
    while (quote > record && dialect->classes[(unsigned char)quote[-1]] == PGB_BYTE_PADS)
        quote--;
    return (quote == record || pgb_byte_is(dialect, quote[-1], PGB_BYTE_DELIMITS)) &&
           !pgb_is_comment(dialect, record);
}

static struct cut cut_outside_quotes(const struct pgb_dialect *dialect, const char *text,
                                     const char *end)
{
    const char *record = text;
    for (const char *at = text; (at += strcspn(at, "\"\r\n")) < end; at++) {
        if (pgb_byte_is(dialect, *at, PGB_BYTE_BREAKS))
            record = at + 1;
        if (*at != '"' || !opens_cell(dialect, record, at))
            continue;
        const char *opening = at;
        at = pgb_closing_quote(opening, end);
        if (!at)
            return (struct cut){(size_t)(record - text), end - opening - 1 > PGB_MOST_CELL_BYTES};
    }
    return (struct cut){.length = (size_t)(record - text)};
}

static struct cut find_cut(const struct pgb_dialect *dialect, const struct pgb_chunk *chunk)
{
    size_t length = chunk->length;
    /* It may be the first half of a line break. */
    length -= length > 0 && chunk->text[length - 1] == '\r';
    if (dialect->delimiter && memchr(chunk->text, '"', length))
        return cut_outside_quotes(dialect, chunk->text, chunk->text + length);
    while (length > 0 && !pgb_byte_is(dialect, chunk->text[length - 1], PGB_BYTE_BREAKS))
        length--;
    return (struct cut){.length = length};
}

static pgb_status lengthen(struct pgb_chunker *chunker, struct pgb_chunk *chunk)
{
    const size_t more = pgb_max(chunk->length / 2, PGB_HEAD_BYTES);
    const size_t length = pgb_min(chunk->length + more, PGB_MOST_RECORD_BYTES + PGB_HEAD_BYTES);
    const struct pgb_columns *like = chunker->input->like;
    const size_t features = like ? like->feature_count : 0;
    if (length > pgb_max(UNCHARGED_BYTES, features * UNCHARGED_BYTES_A_FEATURE))
        PGB_TRY(pgb_input_afford(chunker->input, COPIES_OF_A_LINE * length, "a long line",
                                 chunker->bytes->name, &chunker->error));
    return read_more(chunker, chunk, length - chunk->length);
}

/* Returns how much of what it has read is the chunk's. */
static size_t read_records(struct pgb_chunker *chunker, size_t wanted, struct pgb_chunk *chunk)
{
    if (chunk->length < wanted)
        stop_on_failure(chunker, read_more(chunker, chunk, wanted - chunk->length));
    for (;;) {
        const struct cut cut = find_cut(&chunker->dialect, chunk);
        if (cut.length > 0 || chunker->status != PGB_OK)
            return cut.length;
        if (chunker->ended || cut.hopeless || chunk->length > PGB_MOST_RECORD_BYTES + 1) {
            close_last_line(chunker, chunk);
            return chunk->length;
        }
        stop_on_failure(chunker, lengthen(chunker, chunk));
    }
}

static pgb_status cut_chunk(struct pgb_chunker *chunker, size_t wanted, struct pgb_chunk *chunk)
{
    struct pgb_chunk *rest = &chunker->rest;
    chunk->length = 0;
    PGB_TRY(append(chunker, chunk, rest->text, rest->length));
    const size_t length = read_records(chunker, wanted, chunk);
    rest->length = 0;
    PGB_TRY(append(chunker, rest, chunk->text + length, chunk->length - length));
    chunk->length = length;
    chunk->text[length] = '\0';
    return PGB_OK;
}

bool pgb_next_chunk(struct pgb_chunker *chunker, size_t wanted, struct pgb_chunk *chunk)
{
    const pgb_status status = cut_chunk(chunker, wanted, chunk);
    stop_on_failure(chunker, status);
    return status == PGB_OK && chunk->length > 0;
}

static void drop_front(struct pgb_chunk *chunk, size_t length)
{
    chunk->length -= length;
    memmove(chunk->text, chunk->text + length, chunk->length + 1);
}

/* Excel writes and obeys a first line such as "sep=;". */
static char stated_delimiter(struct pgb_cursor *cursor)
{
    const char *at = cursor->at;
    if (strncmp(at, "sep=", 4) != 0 || !at[4] || !strchr(",;\t|", at[4]) ||
        !pgb_byte_is(cursor->dialect, at[5], PGB_BYTE_BREAKS))
        return '\0';
    pgb_skip_line(cursor);
    return at[4];
}

/* Until there is a delimiter, chunks end at any line break. The table's first lines are left in
 * `lines`. */
static char skip_preamble(struct pgb_chunker *chunker, struct pgb_chunk *lines)
{
    while (pgb_next_chunk(chunker, PGB_HEAD_BYTES, lines)) {
        struct pgb_cursor cursor = pgb_chunk_cursor(lines, &chunker->dialect, chunker->first_line);
        while (cursor.at < cursor.end && cursor.line <= chunker->input->params->skip_lines)
            pgb_skip_line(&cursor);
        const bool found = pgb_find_record(&cursor);
        const char stated = stated_delimiter(&cursor);
        chunker->first_line = cursor.line;
        drop_front(lines, (size_t)(cursor.at - lines->text));
        if (found)
            return stated;
    }
    return '\0';
}

static pgb_status begin_text(struct pgb_chunker *chunker)
{
    const struct pgb_bytes *bytes = chunker->bytes;
    if (memchr(bytes->start, '\0', pgb_min(bytes->start_length, PGB_SECTOR_BYTES)))
        return PGB_FAIL(&chunker->error, PGB_ERROR_DATA,
                        "%s holds zero bytes, so it is not UTF-8 text; save it as UTF-8 CSV",
                        bytes->name);
    PGB_TRY(read_more(chunker, &chunker->rest, PGB_HEAD_BYTES));
    if (strncmp(chunker->rest.text, "\xef\xbb\xbf", 3) == 0)
        drop_front(&chunker->rest, 3);
    return PGB_OK;
}

static bool starts_with_one_cell(const struct pgb_chunker *chunker)
{
    const struct pgb_chunk *rest = &chunker->rest;
    struct pgb_cursor cursor = pgb_chunk_cursor(rest, &chunker->dialect, 0);
    /* The text after the last line break may be cut short. */
    cursor.end = rest->text + find_cut(&chunker->dialect, rest).length;
    return pgb_find_record(&cursor) &&
           pgb_next_cell(&cursor, &(struct pgb_token){0}) == PGB_ENDS_RECORD;
}

static pgb_status find_table(struct pgb_chunker *chunker, struct pgb_chunk *lines)
{
    const struct pgb_params *params = chunker->input->params;
    struct pgb_chunk *rest = &chunker->rest;
    PGB_TRY(begin_text(chunker));
    const char stated = skip_preamble(chunker, lines);
    PGB_TRY(append(chunker, lines, rest->text, rest->length));
    rest->length = 0;
    PGB_TRY(append(chunker, rest, lines->text, lines->length));
    /* The line below the first has a say too. */
    if (rest->length < PGB_HEAD_BYTES)
        stop_on_failure(chunker, read_more(chunker, rest, PGB_HEAD_BYTES - rest->length));
    char delimiter = pgb_params_delimiter(params);
    if (!delimiter)
        delimiter =
            (char)(stated ? stated
                          : pgb_detect_delimiter((struct pgb_text){rest->text, rest->length}));
    pgb_dialect_set(&chunker->dialect, delimiter, params->text.comment);
    /* In a lone column, a blank line is how Polars and DuckDB write a null. */
    chunker->dialect.keeps_blank_lines = !chunker->input->labelled && starts_with_one_cell(chunker);
    return PGB_OK;
}

void pgb_chunker_open(struct pgb_chunker *chunker, const struct pgb_input *input,
                      struct pgb_bytes *bytes)
{
    *chunker = (struct pgb_chunker){.input = input, .bytes = bytes, .first_line = 1};
    pgb_dialect_set(&chunker->dialect, '\0', input->params->text.comment);
    struct pgb_chunk lines = {0};
    const pgb_status status = find_table(chunker, &lines);
    stop_on_failure(chunker, status);
    if (status != PGB_OK)
        chunker->rest.length = 0;
    pgb_chunk_close(&lines);
}

void pgb_chunker_close(struct pgb_chunker *chunker)
{
    pgb_chunk_close(&chunker->rest);
}
