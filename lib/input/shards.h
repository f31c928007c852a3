/* Opens the page files (shards) that a source names, and joins them across processes. */
#ifndef PGB_INPUT_SHARDS_H
#define PGB_INPUT_SHARDS_H

#include "comm/communicator.h"
#include "input/input.h"
#include "pagefile/shards.h"

/* Sets `*names` to whether the source's first file is a page file. It is also true if one of
 * several processes finds no file, since the shards may be on other hosts. */
pgb_status pgb_source_has_shards(const struct pgb_team *comm, const pgb_source *source, bool *names,
                                 pgb_error *error);

/* A summary of the files that this process finds under some paths. It must start zeroed. */
struct pgb_listing {
    uint64_t files;
    uint64_t digest; /* a hash of the files' names and sizes */
    bool has_stream; /* some file is not a regular file, such as a pipe */
};

pgb_status pgb_list_path(const struct pgb_team *comm, const char *path, struct pgb_listing *listing,
                         pgb_error *error);

/* Collective. Fails unless some process finds files at `path`, and all that do find the same names
 * and sizes. Unlike page files, raw tables have no content hash to compare. */
pgb_status pgb_require_same_listing(struct pgb_team *comm, const struct pgb_listing *own,
                                    const char *path, pgb_error *error);

/* Collective. Sets `*same` to whether all processes were given the same, non-empty paths. If so,
 * fails on a host that finds no file, unless empty hosts are allowed. `source` may be NULL. */
pgb_status pgb_same_paths(struct pgb_team *comm, const pgb_source *source, bool *same,
                          pgb_error *error);

/* Appends the files that this process finds at `path`. Collective unless `comm` is NULL, and then
 * fails only if no process finds any. */
pgb_status pgb_find_on_any_host(struct pgb_files *files, struct pgb_team *comm, const char *path,
                                pgb_error *error);

/* Collective. Opens the page files that this process finds under the source's paths. If all
 * processes have the same paths, each path need only exist on one host. `source` may be NULL. */
pgb_status pgb_shards_open(struct pgb_shards *shards, struct pgb_team *comm,
                           const pgb_source *source, pgb_error *error);

/* Refuses page files among a source's that are left over from an earlier pack, as joining them
 * would. The source's other files are ignored. */
pgb_status pgb_check_no_stale_shards(const pgb_source *source, pgb_error *error);

/* Collective. Joins all processes' shards into the data set `whole`, which must start zeroed,
 * apart from `join.features`. */
pgb_status pgb_shards_join(const struct pgb_shards *shards, struct pgb_team *comm,
                           struct pgb_pagefile *whole, pgb_error *error);

/* The description of one shard that a process broadcasts to the others. */
struct pgb_shard_info {
    uint64_t rows;
    uint64_t content; /* a hash of the cuts and rows */
    uint64_t paging;  /* a hash of the page boundaries */
    uint64_t is_in_folder;
    uint64_t on_scratch; /* nonzero for an unnamed scratch file */
    struct pgb_shard_place place;
    uint64_t path_index; /* index of the user's path that the file was found under */
    char found[256];     /* the rest of the file's path, if the user's path is a folder */
};

struct pgb_shard_entry {
    struct pgb_shard_info info;
    uint32_t first_holder;
    uint32_t last_sender;
    uint32_t holders;
    uint32_t holder_index; /* this process's index among the ranks that hold the file */
    uint64_t holder_set;   /* a hash of the ranks that hold the file */

    /* If this process holds the file: the open file and the pages to read. Otherwise zeros. */
    const struct pgb_pagefile *file;
    uint64_t first_page;
    uint64_t end_page;
};

/* All processes' shards in row order. Files with identical rows are one shard, whose holders divide
 * its pages. Shards are ordered by path if all processes were given the same paths, and otherwise
 * by the lowest rank that holds each. */
struct pgb_shard_map {
    struct pgb_shard_entry *items;
    size_t count;
    size_t capacity;
    uint64_t path_conflicts; /* paths that lead to different rows on different hosts */
    uint64_t unread_copies;
    uint64_t missing_shards;
};

/* Collective. Builds the zeroed `shard_map`. The caller frees its `items`, even after a failure. */
pgb_status pgb_shard_map_make(struct pgb_shard_map *shard_map, struct pgb_team *comm,
                              const struct pgb_shards *own, pgb_error *error);

#endif
