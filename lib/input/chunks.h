/* Cuts a text file into chunks of whole records, and parses the chunks on worker threads. The CSV
 * and LIBSVM readers both use it. */
#ifndef PGB_INPUT_CHUNKS_H
#define PGB_INPUT_CHUNKS_H
#include "input/bytes.h"

enum {
    PGB_HEAD_BYTES = 1 << 15, /* the size of a small read, such as a file's first */
    /* What a chunk's buffer has after the text that was read: room for a final line break, and then
     * eight bytes, starting with a NUL, that a parser may load as one word. */
    PGB_CHUNK_PADDING_BYTES = 1 + 8,
};

/* Text that ends with a line break and is followed by a NUL. A zeroed chunk is empty. */
struct pgb_chunk {
    char *text;
    size_t length;
    size_t capacity;
    bool in_slot; /* `text` is in a worker's fixed buffer, and moves to the heap if it must grow */
};

struct pgb_chunk_end {
    size_t length;         /* of the whole records at the start of the text */
    bool next_is_too_long; /* the record after them is already known to be over a limit */
};

struct pgb_chunker {
    /* The reader sets these fields, and zeroes the rest. */
    struct pgb_bytes *bytes;
    /* Finds the last record end in text[0, length). If NULL, every line break ends a record. */
    struct pgb_chunk_end (*find_end)(const void *context, const char *text, size_t length);
    const void *context;
    size_t most_record_bytes;
    size_t unbudgeted_bytes; /* a longer chunk must fit in the free part of the host budget */
    unsigned growth_percent; /* of a chunk that does not yet hold one whole record */

    struct pgb_chunk rest; /* text that has been read but is not yet in a chunk */
    bool ended;            /* the file has ended, or reading it has failed */

    /* A read error is kept here, so that errors in the records before it can be reported first. */
    struct pgb_failure failure;
};

static inline bool pgb_ends_line(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* Returns the length of the whole lines at the start of text[0, length). */
size_t pgb_whole_lines_length(const char *text, size_t length);

/* Finds the end of the last whole record in `chunk`, whose text may stop in mid-record. */
struct pgb_chunk_end pgb_find_chunk_end(const struct pgb_chunker *chunker,
                                        const struct pgb_chunk *chunk);

/* Fills `chunk` with about `wanted` bytes of whole records, or more if one record is longer. A
 * record over the size limit is truncated, and its parser must refuse it. Returns false at the end
 * of the file or after an error; `chunker->failure` tells which. */
bool pgb_next_chunk(struct pgb_chunker *chunker, size_t wanted, struct pgb_chunk *chunk);

/* Reads ahead until `chunker->rest` holds `wanted` bytes or the file ends. */
void pgb_chunker_peek(struct pgb_chunker *chunker, size_t wanted);

/* Puts the text of `chunk` back, to be read again by pgb_next_chunk. Overwrites `chunk`. */
void pgb_chunker_unread(struct pgb_chunker *chunker, struct pgb_chunk *chunk);

static inline bool pgb_chunker_has_more(const struct pgb_chunker *chunker)
{
    return !chunker->ended || chunker->rest.length > 0;
}

/* Frees a chunk's text. To close a chunker, close its `rest`. */
void pgb_chunk_close(struct pgb_chunk *chunk);

/* How a format's chunks are parsed in parallel. Each chunk in flight has a slot of `slot_bytes`:
 *
 *     | the parser's output, `parsed_bytes` long | the chunk's text |
 *
 * There are 2 * `round_chunks` slots. They are reused without being cleared. */
struct pgb_chunk_parser {
    unsigned threads;
    size_t round_chunks; /* the chunks that are handed to the threads at once */
    size_t chunk_bytes;
    size_t slot_bytes; /* a multiple of 8 */
    size_t parsed_bytes;

    /* Parses `chunk` into `parsed`, on any thread. Returns true if committing the chunk may change
     * data that `parse` reads; no chunk is parsed during such a commit. */
    bool (*parse)(const void *context, const struct pgb_chunk *chunk, void *parsed);
    /* Passes a parsed chunk's rows on. Runs on the calling thread, in file order. */
    pgb_status (*commit)(void *context, const struct pgb_chunk *chunk, void *parsed,
                         pgb_error *error);
    void *context;
};

/* Parses and commits the rest of the file. Afterwards, check `chunker->failure`. */
pgb_status pgb_parse_chunks(struct pgb_chunker *chunker, const struct pgb_chunk_parser *parser,
                            pgb_error *error);

#endif
