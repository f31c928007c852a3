/* Cuts a text file into chunks of whole records, and runs a format's parser over them on a pool of
 * worker threads. */
#include "input/chunks.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/pool.h"
#include "input/input.h"

enum {
    /* A long line is in memory three times: as text, parsed, and as the next chunk's text. */
    COPIES_OF_A_LINE = 3,
    ROUNDS = 2,
};

void pgb_chunk_close(struct pgb_chunk *chunk)
{
    if (!chunk->in_slot)
        free(chunk->text);
    *chunk = (struct pgb_chunk){0};
}

/* Makes room for `more` bytes of text. A chunk that outgrows its slot is copied to the heap. */
static pgb_status reserve(struct pgb_chunker *chunker, struct pgb_chunk *chunk, size_t more)
{
    const size_t wanted = chunk->length + more + PGB_CHUNK_PADDING_BYTES;
    if (!chunk->in_slot || wanted <= chunk->capacity)
        return pgb_grow(&chunk->text, &chunk->capacity, wanted, 1, &chunker->failure.error);
    char *text = NULL;
    PGB_TRY(PGB_NEW(text, wanted, &chunker->failure.error));
    memcpy(text, chunk->text, chunk->length + 1);
    *chunk = (struct pgb_chunk){.text = text, .length = chunk->length, .capacity = wanted};
    return PGB_OK;
}

static pgb_status append(struct pgb_chunker *chunker, struct pgb_chunk *chunk, const char *text,
                         size_t length)
{
    PGB_TRY(reserve(chunker, chunk, length));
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
    chunker->failure.status = status;
    chunker->ended = true;
}

/* Stops the reading, and adds a line break to `chunk` if its last line has none. */
static void end_last_line(struct pgb_chunker *chunker, struct pgb_chunk *chunk)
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
    PGB_TRY(reserve(chunker, chunk, wanted));
    size_t length = 0;
    const pgb_status status = pgb_bytes_read(chunker->bytes, chunk->text + chunk->length, wanted,
                                             &length, &chunker->failure.error);
    chunk->length += length;
    chunk->text[chunk->length] = '\0';
    if (status == PGB_OK && length < wanted)
        end_last_line(chunker, chunk);
    return status;
}

size_t pgb_whole_lines_length(const char *text, size_t length)
{
    while (length > 0 && !pgb_ends_line(text[length - 1]))
        length--;
    return length;
}

struct pgb_chunk_end pgb_find_chunk_end(const struct pgb_chunker *chunker,
                                        const struct pgb_chunk *chunk)
{
    /* A final CR is left out, because it may be the first half of a CRLF. */
    const size_t length =
        chunk->length - (chunk->length > 0 && chunk->text[chunk->length - 1] == '\r');
    if (chunker->find_end)
        return chunker->find_end(chunker->context, chunk->text, length);
    return (struct pgb_chunk_end){.length = pgb_whole_lines_length(chunk->text, length)};
}

/* Reads more text into a chunk that has no whole record yet, if the host budget allows. */
static pgb_status grow_for_long_record(struct pgb_chunker *chunker, struct pgb_chunk *chunk)
{
    const size_t more = pgb_max(chunk->length * chunker->growth_percent / 100, PGB_HEAD_BYTES);
    const size_t length =
        pgb_min(chunk->length + more, chunker->most_record_bytes + PGB_HEAD_BYTES);
    if (length > chunker->unbudgeted_bytes)
        PGB_TRY(pgb_input_check_memory(chunker->bytes->input, COPIES_OF_A_LINE * length,
                                       "a long line", chunker->bytes->name,
                                       &chunker->failure.error));
    return read_more(chunker, chunk, length - chunk->length);
}

/* Reads until `chunk` has `wanted` bytes and at least one whole record. Returns the length of its
 * whole records. */
static size_t read_records(struct pgb_chunker *chunker, size_t wanted, struct pgb_chunk *chunk)
{
    if (chunk->length < wanted)
        stop_on_failure(chunker, read_more(chunker, chunk, wanted - chunk->length));
    for (;;) {
        const struct pgb_chunk_end end = pgb_find_chunk_end(chunker, chunk);
        if (end.length > 0 || chunker->failure.status != PGB_OK)
            return end.length;
        if (chunker->ended || end.next_is_too_long ||
            chunk->length > chunker->most_record_bytes + 1) {
            end_last_line(chunker, chunk);
            return chunk->length;
        }
        stop_on_failure(chunker, grow_for_long_record(chunker, chunk));
    }
}

/* Starts `chunk` with the text left over from the last one, and leaves its own partial last record
 * for the next. */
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

void pgb_chunker_peek(struct pgb_chunker *chunker, size_t wanted)
{
    struct pgb_chunk *rest = &chunker->rest;
    if (rest->length < wanted)
        stop_on_failure(chunker, read_more(chunker, rest, wanted - rest->length));
}

void pgb_chunker_unread(struct pgb_chunker *chunker, struct pgb_chunk *chunk)
{
    const struct pgb_chunk rest = chunker->rest;
    stop_on_failure(chunker, append(chunker, chunk, rest.text, rest.length));
    chunker->rest = *chunk;
    *chunk = rest;
}

/* A group of chunks that the worker threads parse at the same time. */
struct round {
    const struct pgb_chunk_parser *parser;
    struct pgb_chunk *chunks;
    char *slots;
    size_t count;
    atomic_bool commits_alone; /* no chunk may be parsed while this round is committed */
};

/* Allocates a round. Its slots come from mmap, because free need not return memory to the system,
 * and later steps need this share of the host budget. */
static pgb_status open_round(struct round *round, pgb_error *error)
{
    const struct pgb_chunk_parser *parser = round->parser;
    PGB_TRY(PGB_NEW(round->chunks, parser->round_chunks, error));
    const size_t bytes = parser->round_chunks * parser->slot_bytes;
    void *slots = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slots == MAP_FAILED)
        return PGB_OUT_OF_MEMORY(error);
    madvise(slots, bytes, MADV_NOHUGEPAGE);
    round->slots = slots;
    return PGB_OK;
}

static void close_round(const struct round *round)
{
    for (size_t i = 0; round->chunks && i < round->parser->round_chunks; i++)
        pgb_chunk_close(&round->chunks[i]);
    free(round->chunks);
    if (round->slots)
        munmap(round->slots, round->parser->round_chunks * round->parser->slot_bytes);
}

static char *slot_of(const struct round *round, size_t chunk)
{
    return round->slots + chunk * round->parser->slot_bytes;
}

/* Reads the file's next chunks into a round. A chunk that outgrows its slot ends the round, so at
 * most one chunk of a round is on the heap. */
static void fill_round(struct round *round, struct pgb_chunker *chunker)
{
    const struct pgb_chunk_parser *parser = round->parser;
    if (round->count > 0)
        pgb_chunk_close(&round->chunks[round->count - 1]);
    round->commits_alone = false;
    for (round->count = 0; round->count < parser->round_chunks;) {
        struct pgb_chunk *chunk = &round->chunks[round->count];
        pgb_chunk_close(chunk);
        *chunk = (struct pgb_chunk){.text = slot_of(round, round->count) + parser->parsed_bytes,
                                    .capacity = parser->slot_bytes - parser->parsed_bytes,
                                    .in_slot = true};
        if (!pgb_next_chunk(chunker, parser->chunk_bytes, chunk))
            break;
        round->count++;
        if (!chunk->in_slot)
            break;
    }
}

static void parse_chunk(void *context, size_t chunk, unsigned worker)
{
    struct round *round = context;
    if (round->parser->parse(round->parser->context, &round->chunks[chunk], slot_of(round, chunk)))
        round->commits_alone = true;
}

static pgb_status commit_round(const struct round *round, pgb_error *error)
{
    const struct pgb_chunk_parser *parser = round->parser;
    for (size_t i = 0; i < round->count; i++)
        PGB_TRY(parser->commit(parser->context, &round->chunks[i], slot_of(round, i), error));
    return PGB_OK;
}

/* Alternates two rounds until the file ends. While the workers parse one round, the calling thread
 * commits the other, refills it with text, and then helps to parse. */
static pgb_status run_rounds(struct pgb_chunker *chunker, struct pgb_pool *pool,
                             struct round *parsed, struct round *next, pgb_error *error)
{
    PGB_TRY(open_round(parsed, error));
    PGB_TRY(open_round(next, error));
    fill_round(next, chunker);
    while (parsed->count > 0 || next->count > 0) {
        const bool commits_alone = parsed->commits_alone;
        if (commits_alone)
            PGB_TRY(commit_round(parsed, error));
        pgb_pool_start(pool, next->count, parse_chunk, next);
        if (!commits_alone)
            PGB_TRY(commit_round(parsed, error));
        fill_round(parsed, chunker);
        pgb_pool_finish(pool);
        struct round *refilled = parsed;
        parsed = next;
        next = refilled;
    }
    return PGB_OK;
}

pgb_status pgb_parse_chunks(struct pgb_chunker *chunker, const struct pgb_chunk_parser *parser,
                            pgb_error *error)
{
    struct round rounds[ROUNDS] = {{.parser = parser}, {.parser = parser}};
    struct pgb_pool *pool = NULL;
    pgb_status status = pgb_pool_create(parser->threads, &pool, error);
    if (status == PGB_OK)
        status = run_rounds(chunker, pool, &rounds[0], &rounds[1], error);
    /* After an error the workers may still be using the rounds, so they are stopped first. */
    pgb_pool_free(pool);
    for (size_t i = 0; i < ROUNDS; i++)
        close_round(&rounds[i]);
    return status;
}
