/* Whole reads and writes, private scratch files, and outputs that appear whole or not at all. */
#ifndef PGB_BASE_FILE_H
#define PGB_BASE_FILE_H

#include <stdio.h>

#include "base/error.h"

/* Zeroed, it is closed. */
struct pgb_file {
    char *name; /* for messages; not NULL while the file is open */
    int descriptor;
};

pgb_status pgb_file_open(struct pgb_file *file, const char *path, pgb_error *error);

/* A NULL `folder` stands for $TMPDIR, or else /var/tmp. */
const char *pgb_scratch_folder(const char *folder);

/* A file with no name, which is gone after any exit. */
pgb_status pgb_file_open_scratch(struct pgb_file *file, const char *folder, pgb_error *error);
void pgb_file_close(struct pgb_file *file);

/* Makes the file at least `bytes` long, with disk space behind all of them. */
pgb_status pgb_file_reserve(const struct pgb_file *file, uint64_t bytes, pgb_error *error);

/* Asks for O_DIRECT. Where that is refused, now or at a transfer, the file stays buffered. */
void pgb_file_bypass_cache(const struct pgb_file *file, bool bypass);

/* Both move every byte or fail. Reading past the end is PGB_ERROR_DATA. */
pgb_status pgb_file_read(const struct pgb_file *file, void *bytes, size_t count, uint64_t offset,
                         pgb_error *error);
pgb_status pgb_file_write(const struct pgb_file *file, const void *bytes, size_t count,
                          uint64_t offset, pgb_error *error);

/* A file that replaces `path` at commit and is discarded otherwise. A device or a pipe cannot be
 * replaced, so it is written in place. */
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
pgb_status pgb_output_commit(struct pgb_output *output, pgb_error *error);
void pgb_output_close(struct pgb_output *output);

#endif
