/* A data set made of several page files ("shards") with the same cuts. To join them, call
 *
 *     pgb_join_add_metadata   for every file in order, including other processes' files
 *     pgb_join_lay_out        once
 *     pgb_join_add_pages      for each file that this process reads from, in the same order
 *
 * The result has the schema, labels and counts of the whole data set, and this process's pages. */
#ifndef PGB_PAGEFILE_SHARDS_H
#define PGB_PAGEFILE_SHARDS_H

#include "pagefile/pagefile.h"

struct pgb_shard {
    struct pgb_pagefile file;
    uint64_t content;    /* a hash of the file's cuts and rows */
    size_t path_index;   /* index of the user's path that the file was found under */
    size_t given_length; /* length of that path, which is a prefix of the file's name */
};

/* The page files that one process has open. To save memory, a shard with the same categories as the
 * first shard shares that shard's columns and cuts. */
struct pgb_shards {
    struct pgb_shard *items;
    size_t count;
    size_t capacity;
    bool by_path;    /* every process was given the same paths */
    bool pages_only; /* keep only each file's name and the row counts of its pages */
    bool borrowed;   /* the items are shallow copies, whose files another data set closes */
};

/* What a reference data set (`like`) is, which decides what a table packed like it inherits. */
enum pgb_like_kind {
    PGB_LIKE_ROWS,       /* real data: the table uses exactly its cuts */
    PGB_LIKE_MODEL,      /* a model: the table may add cuts and categories of its own */
    PGB_LIKE_CHECKPOINT, /* a checkpoint: the table may add cuts, but no categories */
    PGB_LIKE_SCORED,     /* a model to be scored: the table also has its label, weight and so on */
};

struct pgb_data {
    enum pgb_like_kind kind;
    struct pgb_pagefile pagefile;
    struct pgb_shards shards; /* empty unless `pagefile` is joined from shards */
    /* With other labels or weights, `pagefile` is a view of `base`, and owns both of these. */
    struct pgb_data *base;
    struct pgb_relabeling *relabeling;
    uint64_t packing_bytes; /* if opened from a table, the smallest host budget that can pack it */
};

/* Whether `like`, which may be NULL, was made from a model or checkpoint and so has no rows. */
static inline bool pgb_is_model(const struct pgb_data *like)
{
    return like && like->kind != PGB_LIKE_ROWS;
}

static inline pgb_status pgb_require_rows(const struct pgb_data *data, pgb_error *error)
{
    if (!pgb_is_model(data))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s is a model, and has no rows; give it only as `like`",
                    data->pagefile.file.name);
}

/* Refuses data that cannot be trained or scored on: a model, shards without weight, or a folder
 * that has only some of a table's shards. */
pgb_status pgb_require_table(const struct pgb_data *data, pgb_error *error);

/* Appends `shard`, moving its file into the list and zeroing `shard->file`. A borrowed list does
 * not take ownership of the file. */
pgb_status pgb_shards_add(struct pgb_shards *shards, struct pgb_shard *shard, pgb_error *error);
void pgb_shards_close(struct pgb_shards *shards);

/* Merges `file`'s schema, label summary and counts into `whole`, which must start zeroed, apart
 * from `join.features`. */
pgb_status pgb_join_add_metadata(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                                 pgb_error *error);
/* Fixes the row layout of the joined data set, once every file's metadata has been added. */
pgb_status pgb_join_lay_out(struct pgb_pagefile *whole, pgb_error *error);

/* Appends pages [first_page, end_page) of `file`, which must outlive `whole`. `first_number` is the
 * index of the file's first row in the whole data set. */
pgb_status pgb_join_add_pages(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                              uint64_t first_number, uint64_t first_page, uint64_t end_page,
                              pgb_error *error);

#endif
