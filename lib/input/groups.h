/* Where one query's rows end and the next one's start, and that no query comes back. */
#ifndef PGB_INPUT_GROUPS_H
#define PGB_INPUT_GROUPS_H

#include "input/cell.h"
#include "input/input.h"
#include "input/repeats.h"

/* A file that has ids, for messages. */
struct pgb_group_source {
    const char *name; /* borrowed */
    bool counts_rows;
    uint64_t lines_before; /* in the files before it, as far as their last query's start */
};

/* Starts zeroed. Ids are 64-bit numbers: a whole number stands for itself, so it is exact and is
 * the same from every format, and any other text stands for its FNV-1a hash. */
struct pgb_group_ids {
    uint64_t first;
    uint64_t last;
    uint64_t last_place; /* 0 until there is an id */
    struct pgb_repeats repeats;
    struct pgb_group_source *sources;
    size_t source_count;
    size_t source_capacity;
};

/* Takes the next row's id, and refuses one that came back soon after its query. `spot` is where it
 * was. Rows from memory have no cell, so their spot's text has no bytes. */
pgb_status pgb_add_group_id(struct pgb_group_ids *ids, uint64_t id, const struct pgb_spot *spot,
                            const struct pgb_params *params, bool *starts_group, pgb_error *error);

/* The same for the id that the spot's text spells. */
pgb_status pgb_read_group_id(struct pgb_group_ids *ids, const struct pgb_spot *spot,
                             const struct pgb_params *params, bool *starts_group, pgb_error *error);

/* Sets the batch's `first_group_id` and `last_group_id`. */
void pgb_group_ids_describe(const struct pgb_group_ids *ids, struct pgb_batch *batch);

/* After the last row, refuses an id that came back at any distance. */
pgb_status pgb_group_ids_finish(struct pgb_group_ids *ids, const struct pgb_params *params,
                                pgb_error *error);
void pgb_group_ids_close(struct pgb_group_ids *ids);

#endif
