/* Cuts a file into chunks of whole records, so that each can be parsed by itself. */
#ifndef PGB_INPUT_CSV_CHUNKS_H
#define PGB_INPUT_CSV_CHUNKS_H

#include "input/csv/cursor.h"
#include "input/input.h"

enum {
    PGB_HEAD_BYTES = 1 << 15
};

struct pgb_chunk {
    char *text;
    size_t length;
    size_t capacity;
    bool lent; /* the text is in its owner's room, which it leaves for the heap if it must grow */
};

struct pgb_chunker {
    const struct pgb_input *input;
    struct pgb_bytes *bytes;
    struct pgb_dialect dialect;
    uint64_t first_line; /* of the first chunk */

    struct pgb_chunk rest; /* read, but in no chunk yet */
    bool ended;            /* nothing more is to be read */

    /* A failure to read waits until the records before it have had their turn to be refused. */
    pgb_status status;
    pgb_error error;
};

/* Passes over what is above the table, and settles the dialect. */
void pgb_chunker_open(struct pgb_chunker *chunker, const struct pgb_input *input,
                      struct pgb_bytes *bytes);

/* Gives about `wanted` bytes, or more for a long record. A record that is beyond the limits is cut
 * short, for its parser to refuse. After the last chunk it returns false, and `status` tells why.
 */
bool pgb_next_chunk(struct pgb_chunker *chunker, size_t wanted, struct pgb_chunk *chunk);
void pgb_chunker_close(struct pgb_chunker *chunker);

static inline void pgb_chunk_close(struct pgb_chunk *chunk)
{
    if (!chunk->lent)
        free(chunk->text);
    *chunk = (struct pgb_chunk){0};
}

static inline struct pgb_cursor pgb_chunk_cursor(const struct pgb_chunk *chunk,
                                                 const struct pgb_dialect *dialect, uint64_t line)
{
    return (struct pgb_cursor){dialect, chunk->text, chunk->text + chunk->length, line};
}

#endif
