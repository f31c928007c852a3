/* A buffer of text is cut at line ends into a passage for each thread. An entry takes some least
 * text, so a passage's place in the buffer gives it a place in the arrays of entries too. */
#include "input/libsvm/text.h"

#include <inttypes.h>

#include "base/pool.h"
#include "input/allowance.h"

#define PASSAGE_BYTES (128 * PGB_KIB)
#define MOST_LINE_BYTES (256 * PGB_MIB)

enum {
    /* What a byte of the buffer takes, with the entries that it may hold. */
    BYTE_COST = 1 + (sizeof(uint32_t) + sizeof(float)) / PGB_LEAST_ENTRY_CHARS,
    /* That PGB_INPUT_BYTES has room for. */
    FREE_PASSAGES = 2,
    /* The threads get one part in this many of what is spare. A decompressor needs some too. */
    SPARE_PARTS = 4,
};

struct reader {
    const struct pgb_input *input;
    struct pgb_bytes *bytes;
    const struct pgb_libsvm_dialect *dialect;
    pgb_run_fn *take;
    void *context;
    uint64_t line; /* at the start of the buffer */

    struct pgb_pool *pool;
    struct pgb_passage *passages;
    size_t passage_count;

    char *text;
    size_t length;
    size_t capacity;
    uint32_t *indices;
    float *values;
};

static pgb_status resize(struct reader *reader, size_t capacity, pgb_error *error)
{
    free(reader->indices);
    free(reader->values);
    reader->indices = NULL;
    reader->values = NULL;
    PGB_TRY(pgb_grow(&reader->text, &reader->capacity, capacity, 1, error));
    PGB_TRY(PGB_NEW(reader->indices, reader->capacity / PGB_LEAST_ENTRY_CHARS, error));
    return PGB_NEW(reader->values, reader->capacity / PGB_LEAST_ENTRY_CHARS, error);
}

/* Takes as many threads as `spare_bytes` allows, in place of those that it had. */
static pgb_status hire(struct reader *reader, uint64_t spare_bytes, pgb_error *error)
{
    const uint64_t cost = BYTE_COST * PASSAGE_BYTES + sizeof(struct pgb_passage);
    const size_t count = pgb_min(pgb_params_threads(reader->input->params),
                                 FREE_PASSAGES + spare_bytes / SPARE_PARTS / cost);
    pgb_pool_free(reader->pool);
    reader->pool = NULL;
    free(reader->passages);
    PGB_TRY(PGB_NEW(reader->passages, count, error));
    reader->passage_count = count;
    PGB_TRY(pgb_pool_create((unsigned)count, &reader->pool, error));
    return resize(reader, pgb_max(count, FREE_PASSAGES) * PASSAGE_BYTES, error);
}

static pgb_status make_room_for_line(struct reader *reader, pgb_error *error)
{
    const char *name = reader->bytes->name;
    if (reader->capacity >= MOST_LINE_BYTES)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s, line %" PRIu64 " passes the limit of %s; give each row its own line",
                        name, reader->line, pgb_size_text(MOST_LINE_BYTES).text);
    const size_t capacity = 2 * reader->capacity;
    PGB_TRY(pgb_input_afford(reader->input, BYTE_COST * capacity, "a long line", name, error));
    return resize(reader, capacity, error);
}

/* Of the whole lines in the buffer. A last CR may be half of a CRLF. */
static size_t whole_length(const struct reader *reader)
{
    size_t length = reader->length - (reader->text[reader->length - 1] == '\r');
    while (length > 0 && !pgb_ends_line(reader->text[length - 1]))
        length--;
    return length;
}

static void divide(struct reader *reader, size_t length)
{
    const char *const end = reader->text + length;
    const char *at = reader->text;
    for (size_t i = 0; i < reader->passage_count; i++) {
        struct pgb_passage *passage = &reader->passages[i];
        const size_t first_entry = (size_t)(at - reader->text) / PGB_LEAST_ENTRY_CHARS;
        passage->dialect = reader->dialect;
        passage->next = at;
        passage->end = at =
            pgb_next_line(at + (size_t)(end - at) / (reader->passage_count - i), end);
        passage->line = 0;
        passage->run.indices = reader->indices + first_entry;
        passage->run.values = reader->values + first_entry;
    }
}

/* A fault is met again by the calling thread, which knows its line. */
static void parse(void *passages, size_t number, unsigned worker)
{
    pgb_parse_passage((struct pgb_passage *)passages + number, NULL);
}

static pgb_status hand_on(struct reader *reader, struct pgb_passage *passage, pgb_error *error)
{
    struct pgb_run *run = &passage->run;
    for (size_t row = 0; row < run->rows; row++)
        run->lines[row] += reader->line;
    passage->line += reader->line;
    for (;;) {
        if (run->rows > 0)
            PGB_TRY(reader->take(reader->context, run, error));
        if (passage->next == passage->end)
            break;
        PGB_TRY(pgb_parse_passage(passage, error));
    }
    reader->line = passage->line;
    return PGB_OK;
}

static pgb_status read_lines(struct reader *reader, size_t length, pgb_error *error)
{
    divide(reader, length);
    pgb_pool_run(reader->pool, reader->passage_count, parse, reader->passages);
    for (size_t i = 0; i < reader->passage_count; i++)
        PGB_TRY(hand_on(reader, &reader->passages[i], error));
    reader->length -= length;
    memmove(reader->text, reader->text + length, reader->length);
    return pgb_check_cancel(&reader->input->params->cancel, error);
}

/* What is spare is known only once the sink has had some rows. */
static pgb_status read_all(struct reader *reader, pgb_error *error)
{
    PGB_TRY(hire(reader, 0, error));
    for (;;) {
        const bool is_first = reader->line == 1;
        size_t length = 0;
        PGB_TRY(pgb_bytes_read(reader->bytes, reader->text + reader->length,
                               reader->capacity - reader->length, &length, error));
        reader->length += length;
        if (reader->length < reader->capacity)
            return read_lines(reader, reader->length, error);
        length = whole_length(reader);
        PGB_TRY(length > 0 ? read_lines(reader, length, error) : make_room_for_line(reader, error));
        if (is_first && length > 0)
            PGB_TRY(hire(reader, pgb_input_spare_bytes(reader->input), error));
    }
}

pgb_status pgb_read_runs(const struct pgb_input *input, struct pgb_bytes *bytes,
                         const struct pgb_libsvm_dialect *dialect, pgb_run_fn *take, void *context,
                         pgb_error *error)
{
    struct reader reader = {.input = input,
                            .bytes = bytes,
                            .dialect = dialect,
                            .take = take,
                            .context = context,
                            .line = 1};
    const pgb_status status = read_all(&reader, error);
    pgb_pool_free(reader.pool);
    free(reader.passages);
    free(reader.text);
    free(reader.indices);
    free(reader.values);
    return status;
}
