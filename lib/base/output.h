/* Outputs that appear whole or not at all. */
#ifndef PGB_BASE_OUTPUT_H
#define PGB_BASE_OUTPUT_H

#include <stdio.h>

#include "base/file.h"

/* A file that replaces `path` at commit and is discarded otherwise. A device, a pipe or a
 * descriptor such as /dev/stdout is written in place. */
struct pgb_output {
    struct pgb_file file;
    char *target;    /* NULL when written in place */
    char *temporary; /* the name it has until commit, if it has one */
    FILE *stream;
};

/* A NULL `path` is standard output. */
pgb_status pgb_output_open(struct pgb_output *output, const char *path, pgb_error *error);

/* Takes only pgb_output_put. `*bytes` is the caller's to free once the output is closed, whatever
 * has failed. */
pgb_status pgb_output_open_memory(struct pgb_output *output, char **bytes, size_t *count,
                                  pgb_error *error);

/* Appends through a buffer, in place of pgb_file_write. */
pgb_status pgb_output_put(struct pgb_output *output, const void *bytes, size_t count,
                          pgb_error *error);

/* Empties that buffer, so that `file` has all that was put. */
pgb_status pgb_output_flush(struct pgb_output *output, pgb_error *error);
pgb_status pgb_output_commit(struct pgb_output *output, pgb_error *error);
void pgb_output_close(struct pgb_output *output);

/* Refuses an output that is the very file `input`, by any name. Either may be NULL. */
pgb_status pgb_output_spare(const char *path, const char *input, pgb_error *error);

#endif
