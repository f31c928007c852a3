/* Output files that are written atomically: they appear complete or not at all. */
#ifndef PGB_BASE_OUTPUT_H
#define PGB_BASE_OUTPUT_H

#include "base/compressor.h"
#include "base/file.h"

/* A file that replaces `path` at commit and is discarded otherwise. A device, a pipe or a
 * descriptor such as /dev/stdout is written in place. */
struct pgb_output {
    struct pgb_file file;
    char *target;    /* NULL when written in place */
    char *temporary; /* the file's temporary path before commit, or NULL if it has none */
    FILE *stream;    /* for output to memory, set only this member, to an open_memstream */
    struct pgb_compressor *compressor;
};

/* Opens an output for `path`, or for standard output if `path` is NULL. */
pgb_status pgb_output_open(struct pgb_output *output, const char *path, pgb_error *error);

/* Compresses all that pgb_output_put is given from now on. The output must then not be moved. */
pgb_status pgb_output_compress(struct pgb_output *output, enum pgb_compression compression,
                               pgb_error *error);

/* Appends bytes through a stdio buffer. Do not mix with pgb_file_write on the same output. */
pgb_status pgb_output_put(struct pgb_output *output, const void *bytes, size_t count,
                          pgb_error *error);

/* Writes out the bytes that pgb_output_put has buffered. */
pgb_status pgb_output_flush(struct pgb_output *output, pgb_error *error);
pgb_status pgb_output_commit(struct pgb_output *output, pgb_error *error);
void pgb_output_close(struct pgb_output *output);

/* Fails if writing `path` would overwrite the file `input`, under any name. Either may be NULL. */
pgb_status pgb_check_not_overwriting(const char *path, const char *input, pgb_error *error);

/* Writes a text file by lines. The first failure is remembered, and pgb_lines_finish returns it. */
struct pgb_lines {
    struct pgb_output output;
    pgb_status status;
    pgb_error *error;
};

/* Opens `path`, or standard output if NULL. Always call pgb_lines_finish afterwards. */
static inline void pgb_lines_start(struct pgb_lines *lines, const char *path, pgb_error *error)
{
    *lines = (struct pgb_lines){.error = error};
    lines->status = pgb_output_open(&lines->output, path, error);
}

/* Writes `line` and a newline. This is a pgb_log_fn whose context is the pgb_lines. */
static inline void pgb_lines_put(void *context, const char *line)
{
    struct pgb_lines *lines = context;
    if (lines->status == PGB_OK)
        lines->status = pgb_output_put(&lines->output, line, strlen(line), lines->error);
    if (lines->status == PGB_OK)
        lines->status = pgb_output_put(&lines->output, "\n", 1, lines->error);
}

static inline pgb_status pgb_lines_finish(struct pgb_lines *lines)
{
    if (lines->status == PGB_OK)
        lines->status = pgb_output_commit(&lines->output, lines->error);
    pgb_output_close(&lines->output);
    return lines->status;
}

#endif
