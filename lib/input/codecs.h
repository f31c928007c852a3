/* The kinds of compressed file, told by their first bytes. */
#ifndef PGB_INPUT_CODECS_H
#define PGB_INPUT_CODECS_H

#include "base/error.h"

/* A step moves `from` and `to` on. */
struct pgb_flow {
    const char *from;
    const char *from_end;
    char *to;
    char *to_end;
    bool at_boundary;      /* between members, where a file may end */
    uint64_t window_bytes; /* what the decoder holds, if the file decides that */
};

enum {
    PGB_LONGEST_MEMBER_HEADER = 18 /* that names a window */
};

struct pgb_codec {
    const char *name;
    void *(*create)(void); /* NULL if memory is short */
    /* Returns NULL, or what is wrong with the data. */
    const char *(*step)(void *decoder, struct pgb_flow *flow);
    void (*destroy)(void *decoder);
    /* What the member that starts here would have the decoder allocate; NULL if none can choose. */
    uint64_t (*claimed_bytes)(const char *start, size_t length);
};

/* `codec` is NULL for bytes that are not compressed. Kinds that we cannot unpack are refused. */
pgb_status pgb_find_codec(const char *start, size_t length, const char *name,
                          const struct pgb_codec **codec, pgb_error *error);

#endif
