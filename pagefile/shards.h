/* The page files that one process brings to a data set, and the public handle to such a set. */
#ifndef PGB_PAGEFILE_SHARDS_H
#define PGB_PAGEFILE_SHARDS_H

#include "pagefile/pagefile.h"

struct pgb_shard {
    struct pgb_pagefile file;
    uint64_t content;    /* a digest of its rows */
    size_t operand;      /* which of the given paths led to it */
    size_t given_length; /* of that path, with which its name starts */
};

/* A shard with the first one's categories borrows its columns and cuts, so that a thousand cost
 * little more than their indexes. */
struct pgb_shards {
    struct pgb_shard *items;
    size_t count;
    size_t capacity;
    bool by_path;    /* every process was given the same paths */
    bool pages_only; /* of a file, only its name and its pages' rows are kept */
    bool borrowed;   /* the items are copies, and another handle closes their files */
};

/* What a table takes from the data that it is packed like. */
enum pgb_like_kind {
    PGB_LIKE_ROWS,       /* all of its cuts, and no others */
    PGB_LIKE_MODEL,      /* it has no rows, and the table adds cuts and categories of its own */
    PGB_LIKE_CHECKPOINT, /* it has no rows, and the table adds cuts, but no categories */
};

struct pgb_data {
    enum pgb_like_kind kind;
    struct pgb_pagefile pagefile;
    struct pgb_shards shards; /* none, unless it is joined */
    uint64_t packing_bytes; /* if it was opened from text, the smallest host budget that packs it */
};

/* Whether `like` stands for a model, and so has no rows. It may be NULL. */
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

/* Takes over `shard->file`, unless the shards are borrowed, and leaves it zeroed. */
pgb_status pgb_shards_add(struct pgb_shards *shards, struct pgb_shard *shard, pgb_error *error);
void pgb_shards_close(struct pgb_shards *shards);

#endif
