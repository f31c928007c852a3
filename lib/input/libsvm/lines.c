/* Recognises LIBSVM text, and parses its lines into sparse rows on worker threads. */
#include <math.h>

#include "input/chunks.h"
#include "input/input.h"
#include "input/libsvm/reader.h"

enum {
    CHUNK_BYTES = 128 << 10,
    SLOT_TEXT_BYTES = 2 * CHUNK_BYTES, /* a longer chunk is parsed by the calling thread */
    MOST_LINE_BYTES = 256 << 20,
    LEAST_ENTRY_CHARS = 4, /* the shortest entry is " 1:1" */
    /* The threads may use one part in this many of the free host budget. A decompressor needs some
     * too. */
    SPARE_PARTS = 4,
};

/* A parser's position in a chunk, and the rows that it last parsed. The arrays of indices and
 * values follow this struct in memory. */
struct parsed_chunk {
    const struct pgb_libsvm_dialect *dialect;
    const char *next;
    const char *end;
    uint64_t line;            /* the line number of `next` */
    uint64_t unlabelled_rows; /* that were left out before `next` */
    struct pgb_libsvm_rows rows;
};

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

/* A word of a line: "key:value", or only a key. An empty token marks the end of the line. */
struct token {
    struct pgb_text whole;
    struct pgb_text key;
    struct pgb_text value; /* `value.bytes` is NULL if there is no colon */
};

static inline struct token next_token(const char **cursor, const char *end)
{
    const char *at = *cursor;
    while (at < end && pgb_is_padding(*at))
        at++;
    const char *first = at;
    const char *colon = NULL;
    for (; at < end && (*at > '#' || !(pgb_is_padding(*at) || pgb_ends_line(*at) || *at == '#'));
         at++)
        colon = *at == ':' && !colon ? at : colon;
    *cursor = at;
    return (struct token){
        .whole = {first, (size_t)(at - first)},
        .key = {first, (size_t)((colon ? colon : at) - first)},
        .value = {colon ? colon + 1 : NULL, colon ? (size_t)(at - colon - 1) : 0},
    };
}

/* Reads a line's first token, after any byte order mark. Concatenated files can have a mark on any
 * line. */
static struct token first_token(const char **cursor, const char *end)
{
    const size_t length = sizeof BYTE_ORDER_MARK - 1;
    if ((size_t)(end - *cursor) >= length && memcmp(*cursor, BYTE_ORDER_MARK, length) == 0)
        *cursor += length;
    return next_token(cursor, end);
}

/* Returns the start of the line after the one that contains `at`, or `end`. */
static const char *next_line(const char *at, const char *end)
{
    while (at < end && !pgb_ends_line(*at))
        at++;
    if (end - at >= 2 && at[0] == '\r' && at[1] == '\n')
        return at + 2;
    return at < end ? at + 1 : end;
}

static bool is_query(struct token token)
{
    return token.value.bytes && token.key.length == 3 && memcmp(token.key.bytes, "qid", 3) == 0;
}

/* Whether a token looks like index:value or qid:id. A time such as 12:30:05, with two colons, does
 * not. */
static bool looks_like_entry(struct token token)
{
    uint64_t index = 0;
    return token.value.bytes && !memchr(token.value.bytes, ':', token.value.length) &&
           (is_query(token) || pgb_parse_count(token.key.bytes, token.key.length, &index));
}

static bool is_missing_label(struct token token)
{
    return token.key.length > 0 && pgb_cell_kind(token.key) == PGB_CELL_MISSING;
}

/* Decides from the first line that has more than a label. Only the two tokens after the label are
 * checked, because `bytes->start` may hold just the beginning of that line. */
bool pgb_is_libsvm(const struct pgb_bytes *bytes)
{
    const char *const end = bytes->start + bytes->start_length;
    for (const char *at = bytes->start; at < end; at = next_line(at, end)) {
        const struct token label = first_token(&at, end);
        const struct token second = next_token(&at, end);
        const struct token third = next_token(&at, end);
        float number = 0;
        const bool is_number =
            pgb_parse_float(label.key.bytes, label.key.length, &number) || is_missing_label(label);
        if (second.whole.length > 0)
            return looks_like_entry(second) &&
                   (third.whole.length > 0 ? looks_like_entry(third) : is_number);
        if (label.whole.length > 0 && !is_number)
            break;
    }
    return false;
}

static pgb_status refuse_token(const struct parsed_chunk *parsed, struct token token,
                               const char *reason, pgb_error *error)
{
    return PGB_REFUSE_LINE(error, parsed->dialect, parsed->line, "'%s' %s",
                           pgb_excerpt(token.whole).text, reason);
}

static bool parse_value(struct pgb_text text, float *value)
{
    double number = 0;
    const bool parsed = pgb_parse_double(text.bytes, text.length, &number);
    *value = pgb_cell_value(number);
    return parsed;
}

static bool parse_finite(struct pgb_text text, float *value)
{
    return parse_value(text, value) && isfinite(*value);
}

/* Stores label[:weight] in the next row. Returns NULL, or the text of an error about the token. */
static const char *read_label(const struct pgb_libsvm_dialect *dialect,
                              struct pgb_libsvm_rows *rows, struct token token)
{
    float *weight = &rows->weights[rows->count];
    rows->parts[rows->count] = token.value.bytes ? PGB_HAS_WEIGHT : 0;
    *weight = 1;
    if (!parse_finite(token.key, &rows->labels[rows->count])) {
        if (!is_missing_label(token))
            return "is not a label; start each row with one finite number, and then a space";
        if (dialect->needs_labels)
            return "is a missing label; fill it in, or remove the row, as @{skip_unlabelled} does";
    }
    if (token.value.bytes && !(parse_finite(token.value, weight) && *weight >= 0))
        return "is not label:weight; give a finite weight of 0 or more";
    return NULL;
}

/* Stores qid:id in the next row. Returns NULL, or the text of an error about the token. */
static const char *read_query(struct pgb_libsvm_rows *rows, struct token token)
{
    rows->parts[rows->count] |= PGB_HAS_QUERY;
    return pgb_parse_count(token.value.bytes, token.value.length, &rows->queries[rows->count])
               ? NULL
               : "is not a query's id; give a whole number from 0 to 2^64 - 1";
}

/* Parses index:value. Returns NULL, or the text of an error about the token. */
static const char *read_entry(const struct pgb_libsvm_dialect *dialect, struct token token,
                              uint32_t *column, float *value)
{
    uint64_t index = 0;
    if (!token.value.bytes || !pgb_parse_count(token.key.bytes, token.key.length, &index))
        return is_query(token) ? "is out of place; put it once, just after the label"
                               : "is not index:value; correct it, or start a comment with #";
    if (index < dialect->index_base)
        return "has index 0, and the features count from 1; if this file counts from 0, give "
               "@{index_base=0}";
    if (index - dialect->index_base >= PGB_MAX_SPARSE_COLUMNS)
        return "is past the limit of 2147483647 columns; number only the features in use, or hash "
               "them to fewer";
    *column = (uint32_t)(index - dialect->index_base);
    if (!parse_value(token.value, value)) {
        *value = NAN;
        return token.value.length > 0 && pgb_missing_has_text(&dialect->missing, token.value)
                   ? NULL
                   : "has a value that is not a number; write it plainly with a decimal point, or "
                     "if it stands for missing, name it in @{missing}";
    }
    if (pgb_missing_has_value(&dialect->missing, *value))
        *value = NAN;
    return isinf(*value) ? "is beyond the range of a 32-bit float; give a value within 3.4e38, or "
                           "leave the entry out"
                         : NULL;
}

/* Sorts a row's indices and values together by index. Shell sort needs no extra memory. */
static void sort_entries(uint32_t *indices, float *values, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = pgb_max(gap * 5 / 11, 1);
        for (size_t next = gap; next < count; next++) {
            const uint32_t index = indices[next];
            const float value = values[next];
            size_t place = next;
            for (; place >= gap && indices[place - gap] > index; place -= gap) {
                indices[place] = indices[place - gap];
                values[place] = values[place - gap];
            }
            indices[place] = index;
            values[place] = value;
        }
    }
}

static pgb_status sort_and_check_entries(const struct parsed_chunk *parsed, uint32_t *indices,
                                         float *values, size_t count, pgb_error *error)
{
    sort_entries(indices, values, count);
    for (size_t i = 1; i < count; i++)
        if (indices[i] == indices[i - 1])
            return PGB_REFUSE_LINE(error, parsed->dialect, parsed->line,
                                   "index %u comes twice; keep one, or add them up",
                                   indices[i] + parsed->dialect->index_base);
    return PGB_OK;
}

/* Parses a row's entries, from `token` to the end of the line, and sorts them if necessary. */
static pgb_status read_entries(struct parsed_chunk *parsed, struct token token, const char **cursor,
                               pgb_error *error)
{
    struct pgb_libsvm_rows *rows = &parsed->rows;
    uint32_t *indices = rows->indices + rows->row_starts[rows->count];
    float *values = rows->values + rows->row_starts[rows->count];
    size_t count = 0;
    bool ascend = true;
    for (; token.whole.length > 0; token = next_token(cursor, parsed->end), count++) {
        uint32_t column = 0;
        float value = 0;
        const char *fault = read_entry(parsed->dialect, token, &column, &value);
        if (fault)
            return refuse_token(parsed, token, fault, error);
        ascend &= count == 0 || column > indices[count - 1];
        indices[count] = column;
        values[count] = value;
    }
    rows->row_starts[rows->count + 1] = rows->row_starts[rows->count] + count;
    return ascend ? PGB_OK : sort_and_check_entries(parsed, indices, values, count, error);
}

static pgb_status read_line(struct parsed_chunk *parsed, const char **cursor, pgb_error *error)
{
    struct pgb_libsvm_rows *rows = &parsed->rows;
    struct token token = first_token(cursor, parsed->end);
    if (token.whole.length == 0)
        return PGB_OK;
    if (parsed->dialect->skips_unlabelled && is_missing_label(token)) {
        parsed->unlabelled_rows++;
        return PGB_OK;
    }
    const char *fault = read_label(parsed->dialect, rows, token);
    if (fault)
        return refuse_token(parsed, token, fault, error);
    token = next_token(cursor, parsed->end);
    if (is_query(token)) {
        fault = read_query(rows, token);
        if (fault)
            return refuse_token(parsed, token, fault, error);
        token = next_token(cursor, parsed->end);
    }
    PGB_TRY(read_entries(parsed, token, cursor, error));
    rows->lines[rows->count++] = parsed->line;
    return PGB_OK;
}

/* Replaces the parsed rows with the chunk's next rows. It stops before a bad line, and fails only
 * if that line comes first, so that the rows above it are checked before the error is reported. */
static pgb_status parse_rows(struct parsed_chunk *parsed, pgb_error *error)
{
    struct pgb_libsvm_rows *rows = &parsed->rows;
    for (rows->count = 0; parsed->next < parsed->end && rows->count < PGB_LIBSVM_BATCH_ROWS;
         parsed->line++) {
        const char *cursor = parsed->next;
        const pgb_status status = read_line(parsed, &cursor, rows->count == 0 ? error : NULL);
        if (status != PGB_OK)
            return rows->count == 0 ? status : PGB_OK;
        parsed->next = next_line(cursor, parsed->end);
    }
    return PGB_OK;
}

/* The size of a parsed_chunk, with arrays for as many entries as `text_bytes` of text can hold. */
static size_t parsed_bytes(size_t text_bytes)
{
    return sizeof(struct parsed_chunk) +
           text_bytes / LEAST_ENTRY_CHARS * (sizeof(uint32_t) + sizeof(float));
}

/* Parses a chunk's first rows, numbering its lines from 0. An error is ignored here: commit_rows
 * meets it again, and knows the true line number. */
static void start_chunk(const struct pgb_libsvm *libsvm, const struct pgb_chunk *chunk,
                        struct parsed_chunk *parsed)
{
    parsed->dialect = &libsvm->dialect;
    parsed->next = chunk->text;
    parsed->end = chunk->text + chunk->length;
    parsed->line = 0;
    parsed->unlabelled_rows = 0;
    parsed->rows.row_starts[0] = 0;
    parsed->rows.indices = (uint32_t *)(parsed + 1);
    parsed->rows.values = (float *)(parsed->rows.indices + chunk->length / LEAST_ENTRY_CHARS);
    parse_rows(parsed, NULL);
}

struct file_reader {
    struct pgb_libsvm *libsvm;
    struct pgb_chunker chunker;
    uint64_t line; /* the line number at which the next chunk to commit starts */
};

/* Passes on the rows that start_chunk parsed, then parses and passes on the rest of the chunk. */
static pgb_status commit_rows(struct file_reader *reader, struct parsed_chunk *parsed,
                              pgb_error *error)
{
    for (size_t row = 0; row < parsed->rows.count; row++)
        parsed->rows.lines[row] += reader->line;
    parsed->line += reader->line;
    for (;;) {
        if (parsed->rows.count > 0)
            PGB_TRY(pgb_libsvm_add_rows(reader->libsvm, &parsed->rows, error));
        if (parsed->next == parsed->end)
            break;
        PGB_TRY(parse_rows(parsed, error));
    }
    reader->line = parsed->line;
    reader->libsvm->table->unlabelled_rows += parsed->unlabelled_rows;
    return pgb_check_cancel(&reader->libsvm->input->params->cancel, error);
}

static bool parse_chunk(const void *context, const struct pgb_chunk *chunk, void *parsed)
{
    const struct file_reader *reader = context;
    if (chunk->in_slot)
        start_chunk(reader->libsvm, chunk, parsed);
    return false;
}

/* Commits a chunk. One that is not in a worker's slot has not been parsed, and is parsed here into
 * memory of its own size. */
static pgb_status commit_chunk(void *context, const struct pgb_chunk *chunk, void *parsed,
                               pgb_error *error)
{
    struct file_reader *reader = context;
    /* Report a damaged compressed file as such, and not by the bad lines that the damage causes. */
    if (reader->chunker.failure.status == PGB_ERROR_DATA)
        return pgb_report_failure(&reader->chunker.failure, error);
    if (parsed && chunk->in_slot)
        return commit_rows(reader, parsed, error);
    if (next_line(chunk->text, chunk->text + chunk->length) - chunk->text > MOST_LINE_BYTES)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s, line %" PRIu64 " passes the limit of %s; give each row its own line",
                        reader->libsvm->dialect.source, reader->line,
                        pgb_size_text(MOST_LINE_BYTES).text);
    struct parsed_chunk *own = malloc(parsed_bytes(chunk->length));
    if (!own)
        return PGB_OUT_OF_MEMORY(error);
    start_chunk(reader->libsvm, chunk, own);
    const pgb_status status = commit_rows(reader, own, error);
    free(own);
    return status;
}

static pgb_status parse_in_parallel(struct file_reader *reader, pgb_error *error)
{
    const struct pgb_input *input = reader->libsvm->input;
    /* A thread has two chunks in flight. PGB_INPUT_BYTES includes those of the first thread. */
    const uint64_t thread_bytes = 2 * (CHUNK_BYTES + parsed_bytes(CHUNK_BYTES));
    const unsigned threads =
        (unsigned)pgb_min(pgb_params_threads(input->params),
                          1 + pgb_input_spare_bytes(input) / SPARE_PARTS / thread_bytes);
    const size_t text_bytes = pgb_round_up(SLOT_TEXT_BYTES + PGB_CHUNK_PADDING_BYTES, 8);
    const struct pgb_chunk_parser workers = {
        .threads = threads,
        .round_chunks = threads,
        .chunk_bytes = CHUNK_BYTES,
        .slot_bytes = parsed_bytes(text_bytes) + text_bytes,
        .parsed_bytes = parsed_bytes(text_bytes),
        .parse = parse_chunk,
        .commit = commit_chunk,
        .context = reader,
    };
    return pgb_parse_chunks(&reader->chunker, &workers, error);
}

pgb_status pgb_libsvm_parse_file(struct pgb_libsvm *libsvm, struct pgb_bytes *bytes,
                                 pgb_error *error)
{
    struct file_reader reader = {
        .libsvm = libsvm,
        .chunker = {.bytes = bytes,
                    .most_record_bytes = MOST_LINE_BYTES,
                    .unbudgeted_bytes = SLOT_TEXT_BYTES,
                    .growth_percent = 100},
        .line = 1,
    };
    /* The table's first rows are parsed on this thread, because the sink that consumes them knows
     * how much memory is free for threads only after its first batch. */
    struct pgb_chunk head = {0};
    pgb_status status = PGB_OK;
    while (status == PGB_OK && !libsvm->has_rows &&
           pgb_next_chunk(&reader.chunker, SLOT_TEXT_BYTES, &head))
        status = commit_chunk(&reader, &head, NULL, error);
    pgb_chunk_close(&head);
    if (status == PGB_OK && pgb_chunker_has_more(&reader.chunker))
        status = parse_in_parallel(&reader, error);
    pgb_chunk_close(&reader.chunker.rest);
    return status == PGB_OK ? pgb_report_failure(&reader.chunker.failure, error) : status;
}
