/* Whole reads and writes, and private scratch files. */
#ifndef PGB_BASE_FILE_H
#define PGB_BASE_FILE_H

#include <stdio.h>

#include "base/error.h"

/* Zeroed, it is closed. */
struct pgb_file {
    char *name;          /* for messages; not NULL while the file is open */
    int descriptor;      /* or -1, if the name stands for what lies elsewhere */
    uint64_t most_bytes; /* 0 for no limit; see pgb_file_limit_memory */
};

/* Takes the result of an open call, and with it the blame for errno. */
pgb_status pgb_file_adopt(struct pgb_file *file, int descriptor, const char *verb, const char *name,
                          pgb_error *error);
pgb_status pgb_file_open(struct pgb_file *file, const char *path, pgb_error *error);

/* A NULL `folder` stands for $TMPDIR, or else /var/tmp. */
const char *pgb_scratch_folder(const char *folder);

/* Whether it is on a tmpfs or a ramfs, where files count against the host budget. */
bool pgb_scratch_is_in_memory(const char *folder);

/* A file with no name, which is gone after any exit. */
pgb_status pgb_file_open_scratch(struct pgb_file *file, const char *folder, pgb_error *error);
void pgb_file_close(struct pgb_file *file);

/* The size of a scratch file that is in memory, and 0 for any other file. */
uint64_t pgb_file_memory_bytes(const struct pgb_file *file);

/* If this scratch file is in memory, a write that would make it longer than `bytes` will fail. */
void pgb_file_limit_memory(struct pgb_file *file, uint64_t bytes);

/* Fails if that limit is below `bytes`. */
pgb_status pgb_file_check_limit(const struct pgb_file *file, uint64_t bytes, pgb_error *error);

/* For what would pass the host budget only because scratch is in memory. */
#define PGB_SCRATCH_REMEDY "name a folder on a disk with --scratch, or raise --host-memory"

/* Makes the file at least `bytes` long, with disk space behind all of them. */
pgb_status pgb_file_reserve(const struct pgb_file *file, uint64_t bytes, pgb_error *error);

/* Asks for O_DIRECT. Where that is refused, now or at a transfer, the file stays buffered. */
void pgb_file_bypass_cache(const struct pgb_file *file, bool bypass);

/* Both move every byte or fail. Reading past the end is PGB_ERROR_DATA. */
pgb_status pgb_file_read(const struct pgb_file *file, void *bytes, size_t count, uint64_t offset,
                         pgb_error *error);
pgb_status pgb_file_write(const struct pgb_file *file, const void *bytes, size_t count,
                          uint64_t offset, pgb_error *error);

/* What a write to a regular file changes. Other files have a stamp of zeros. */
struct pgb_stamp {
    int64_t bytes;
    int64_t seconds;
    int64_t nanoseconds;
};

struct pgb_stamp pgb_stamp_of(int descriptor);

/* Fails if the file has been written to since `stamp`, and otherwise leaves `error` alone. */
pgb_status pgb_check_unchanged(int descriptor, struct pgb_stamp stamp, const char *name,
                               pgb_error *error);

#endif
