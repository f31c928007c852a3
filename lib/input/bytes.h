/* An input's bytes, unpacked if they are compressed. They are read once and in order, so that a
 * pipe serves as well as a file. */
#ifndef PGB_INPUT_BYTES_H
#define PGB_INPUT_BYTES_H

#include <stdio.h>

#include "base/file.h"
#include "input/codecs.h"

struct pgb_input;

struct pgb_bytes {
    const char *path;
    const char *name;              /* for messages */
    const char *compression;       /* its name, or NULL */
    const struct pgb_input *input; /* its budget must hold the decoder */

    /* The first bytes, which tell the format. Reading starts with them too. */
    char *start;
    size_t start_length;

    size_t start_read;
    FILE *file;
    struct pgb_stamp stamp;

    const struct pgb_codec *codec;
    void *decoder;
    char *packed;
    struct pgb_flow flow;
};

static inline const char *pgb_source_name(const char *path)
{
    return path[0] == '-' && !path[1] ? "standard input" : path;
}

pgb_status pgb_bytes_open(struct pgb_bytes *bytes, const struct pgb_input *input, const char *path,
                          pgb_error *error);

/* `length` is less than `wanted` only at the end, or after a failure, when it counts what came
 * before. A checksum is checked when the end is read. */
pgb_status pgb_bytes_read(struct pgb_bytes *bytes, void *into, size_t wanted, size_t *length,
                          pgb_error *error);

/* Comes last, with the status of the reading, which a change to the file overrules. */
pgb_status pgb_bytes_finish(const struct pgb_bytes *bytes, pgb_status status, pgb_error *error);
void pgb_bytes_close(struct pgb_bytes *bytes);

#endif
