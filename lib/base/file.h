/* Positional file I/O that never transfers only part of a range, and private scratch files. */
#ifndef PGB_BASE_FILE_H
#define PGB_BASE_FILE_H

#include <stdio.h>

#include "base/pool.h"

/* An open file. A zeroed struct is a closed file. */
struct pgb_file {
    char *name;                     /* for messages; not NULL while the file is open */
    int descriptor;                 /* -1 if only the name is kept, as for a file on another host */
    uint64_t max_bytes;             /* size limit set by pgb_file_limit_memory, or 0 for none */
    struct pgb_file_memory *memory; /* holds the file's first bytes, or is NULL */
};

/* Takes ownership of `descriptor`. If it is negative, reports errno as "cannot VERB NAME". */
pgb_status pgb_file_adopt(struct pgb_file *file, int descriptor, const char *verb, const char *name,
                          pgb_error *error);
pgb_status pgb_file_open(struct pgb_file *file, const char *path, pgb_error *error);

/* Returns `folder`, or if that is NULL, $TMPDIR or else /var/tmp. */
const char *pgb_scratch_folder(const char *folder);

/* Whether the scratch folder is on tmpfs or ramfs, where files count against the host budget. */
bool pgb_scratch_is_in_memory(const char *folder);

/* Creates an unnamed temporary file in `folder`. It disappears however the process exits. */
pgb_status pgb_file_open_scratch(struct pgb_file *file, const char *folder, pgb_error *error);
void pgb_file_close(struct pgb_file *file);

/* Makes an empty scratch file keep its first `bytes` in this process's memory, so that only those
 * after them reach the disk. Memory is taken as it is written. */
pgb_status pgb_file_keep_in_memory(struct pgb_file *file, uint64_t bytes, pgb_error *error);

/* These return how much of a file may be kept in memory, and how much is. Both are 0 once the file
 * has been spilled. */
uint64_t pgb_file_memory_capacity(const struct pgb_file *file);
uint64_t pgb_file_held_bytes(const struct pgb_file *file);

/* Moves what a file keeps in memory to the disk, and frees it. Other threads may be reading. */
pgb_status pgb_file_spill(const struct pgb_file *file, pgb_error *error);

/* Returns the address of a range that is all in memory, and otherwise NULL. The range counts as
 * written. The address is valid until the file is spilled. */
uint8_t *pgb_file_address(const struct pgb_file *file, uint64_t offset, uint64_t count);

/* Like pgb_file_address, but the file cannot be spilled until pgb_file_unlock. That call is due
 * only if the result is not NULL. */
const uint8_t *pgb_file_lock_range(const struct pgb_file *file, uint64_t offset, uint64_t count);
void pgb_file_unlock(const struct pgb_file *file);

/* Returns the size of a scratch file on tmpfs or ramfs, and 0 for any other file. */
uint64_t pgb_file_memory_bytes(const struct pgb_file *file);

/* Limits a scratch file on tmpfs or ramfs to `bytes`. Has no effect on other files. */
void pgb_file_limit_memory(struct pgb_file *file, uint64_t bytes);

/* Fails if a size of `bytes` would exceed the limit set by pgb_file_limit_memory. */
pgb_status pgb_file_check_limit(const struct pgb_file *file, uint64_t bytes, pgb_error *error);

/* The advice in messages about a scratch folder in RAM that exceeds the host budget. */
#define PGB_SCRATCH_REMEDY "name a folder on a disk with @{scratch}, or raise @{host_memory}"

/* Extends the file to at least `bytes`, and allocates the disk space for all of it. */
pgb_status pgb_file_reserve(const struct pgb_file *file, uint64_t bytes, pgb_error *error);

/* Turns O_DIRECT on or off. If the file system refuses O_DIRECT, I/O stays buffered. */
void pgb_file_bypass_cache(const struct pgb_file *file, bool bypass);

/* These transfer all `count` bytes or fail. Reading past the end is PGB_ERROR_DATA. */
pgb_status pgb_file_read(const struct pgb_file *file, void *bytes, size_t count, uint64_t offset,
                         pgb_error *error);
pgb_status pgb_file_write(const struct pgb_file *file, const void *bytes, size_t count,
                          uint64_t offset, pgb_error *error);

/* Like pgb_file_write, but bytes that stay in memory are copied on all of the pool's threads. */
pgb_status pgb_file_write_parallel(const struct pgb_file *file, struct pgb_pool *pool,
                                   const void *bytes, size_t count, uint64_t offset,
                                   pgb_error *error);

/* A regular file's size and modification time, for detecting writes. Zeros for other files. */
struct pgb_stamp {
    int64_t bytes;
    int64_t seconds;
    int64_t nanoseconds;
};

struct pgb_stamp pgb_stamp_of(int descriptor);

/* Fails if the file was modified after `stamp` was taken. On success `error` is left untouched. */
pgb_status pgb_check_unchanged(int descriptor, struct pgb_stamp stamp, const char *name,
                               pgb_error *error);

#endif
