/* The files that a source's paths stand for, in the order in which they are read. */
#ifndef PGB_INPUT_FILES_H
#define PGB_INPUT_FILES_H

#include "base/error.h"

struct pgb_listed_file {
    char *path;
    size_t given_length; /* how much of the path the user gave; the rest was found in a folder */
};

struct pgb_files {
    struct pgb_listed_file *items;
    size_t count;
    size_t capacity;
};

/* Appends `path`, or if it is a folder, the files in and below it, of which there must be one. */
pgb_status pgb_files_add(struct pgb_files *files, const char *path, pgb_error *error);

/* The same, but a folder may be empty. */
pgb_status pgb_files_find(struct pgb_files *files, const char *path, pgb_error *error);
void pgb_files_close(struct pgb_files *files);

/* A folder named KEY=VALUE, by which Hive and its heirs hold a column that the files leave out. */
struct pgb_partition {
    const char *key; /* neither is terminated */
    size_t key_length;
    const char *value;
    size_t value_length;
};

/* Finds the first such folder in `*path`, and moves `*path` past it. */
bool pgb_next_partition(const char **path, struct pgb_partition *partition);

#endif
