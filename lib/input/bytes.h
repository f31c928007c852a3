/* Reads an input file's bytes, and decompresses gzip and zstd. The file is read once and in order,
 * so it may be a pipe. */
#ifndef PGB_INPUT_BYTES_H
#define PGB_INPUT_BYTES_H
#include <stdio.h>

#include "base/file.h"

struct pgb_input;

/* A decompressor's input and output. Each step advances `from` and `to`. */
struct pgb_codec_buffers {
    const char *from;
    const char *from_end;
    char *to;
    char *to_end;
    bool at_boundary;      /* between gzip members or zstd frames, where a file may end */
    uint64_t window_bytes; /* the zstd decoder's memory, which the file sets; 0 for gzip */
};

struct pgb_bytes {
    const char *path;
    const char *name;              /* for messages */
    const char *compression;       /* "gzip", "zstd" or NULL */
    const struct pgb_input *input; /* has the host budget that the decoder must fit in */

    /* The file's first bytes, decompressed, for detecting its format. pgb_bytes_read still returns
     * them; `start_read` counts those that it has returned. */
    char *start;
    size_t start_length;
    size_t start_read;

    FILE *file;
    struct pgb_stamp stamp;     /* the file's size and modification time when it was opened */
    uint64_t stored_bytes_read; /* before decompression */

    const struct pgb_codec *codec; /* NULL if the file is not compressed */
    void *decoder;
    char *compressed; /* the buffer for the decoder's input */
    struct pgb_codec_buffers buffers;
};

static inline const char *pgb_source_name(const char *path)
{
    return path[0] == '-' && !path[1] ? "standard input" : path;
}

/* Returns the size of a regular file, and 0 for anything else, such as a pipe or "-". */
uint64_t pgb_regular_file_bytes(const char *path);

/* Opens `path`, or standard input for "-". Refuses archives and encodings that it cannot read. */
pgb_status pgb_bytes_open(struct pgb_bytes *bytes, const struct pgb_input *input, const char *path,
                          pgb_error *error);

/* Reads up to `wanted` bytes. `length` is less only at the end of the file or after a failure, when
 * it counts the bytes read before the failure. Checksums are verified when the end is read. */
pgb_status pgb_bytes_read(struct pgb_bytes *bytes, void *into, size_t wanted, size_t *length,
                          pgb_error *error);

/* Call after reading, with the reader's `status`. Fails if the file was modified meanwhile, which
 * also explains any data error. Otherwise returns `status`. */
pgb_status pgb_bytes_finish(const struct pgb_bytes *bytes, pgb_status status, pgb_error *error);
void pgb_bytes_close(struct pgb_bytes *bytes);

#endif
