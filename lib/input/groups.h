/* Query groups for ranking: finds where each query's rows start, and checks that no query id comes
 * back after another query. */
#ifndef PGB_INPUT_GROUPS_H
#define PGB_INPUT_GROUPS_H

#include "base/file.h"
#include "comm/communicator.h"
#include "input/cell.h"
#include "input/input.h"

struct pgb_occurrence {
    uint64_t id;
    uint64_t place; /* the query's first line, counted through all files from 1 */
};

/* Detects a duplicate among any number of query ids in fixed memory. Recent ids are kept in a hash
 * table. When the table is half full, it is written to a scratch file as a sorted run, and the runs
 * are merged at the end. Zero-initialise it. */
struct pgb_repeats {
    struct pgb_occurrence *table;
    size_t table_count;
    struct pgb_file runs;
    uint64_t stored_count;
    uint64_t last_id;
    bool has_descended; /* false while the ids strictly ascend, which rules out duplicates */

    struct pgb_occurrence pair[2]; /* two occurrences of a duplicate id, in order, once found */
};

/* One input file. A "place" is a line number counted through all files, and this struct lets a
 * message turn a place back into a file and a line. */
struct pgb_group_source {
    const char *name; /* borrowed */
    bool counts_rows;
    uint64_t lines_before; /* the place at which the earlier files' last query starts */
};

/* The query ids read so far. Zero-initialise it. An id is a 64-bit number: an integer cell is its
 * own id, so it is exact and the same in every format, and any other text is hashed with FNV-1a. */
struct pgb_group_ids {
    uint64_t first;
    uint64_t last;
    /* Line of the latest query's start, counted through all files; 0 if none. */
    uint64_t last_place;
    struct pgb_repeats repeats;
    struct pgb_group_source *sources;
    size_t source_count;
    size_t source_capacity;
};

/* Records the next row's query id, and sets `starts_group` if it differs from the previous row's.
 * Fails if a recent query had the same id. `ref` locates the row for the message; for rows pushed
 * from memory its `text.bytes` is NULL. */
pgb_status pgb_add_group_id(struct pgb_group_ids *ids, uint64_t id, const struct pgb_cell_ref *ref,
                            const struct pgb_params *params, bool *starts_group, pgb_error *error);

/* Like pgb_add_group_id, but takes the id from the cell's text. Fails on an empty cell. */
pgb_status pgb_read_group_id(struct pgb_group_ids *ids, const struct pgb_cell_ref *ref,
                             const struct pgb_params *params, bool *starts_group, pgb_error *error);

/* Sets the batch's `first_group_id` and `last_group_id`. */
void pgb_group_ids_copy_to_batch(const struct pgb_group_ids *ids, struct pgb_batch *batch);

/* Call after the last row. Fails if any two separate queries have the same id. Unless `comm` is
 * NULL, the call is collective, and also fails if two processes have an id. */
pgb_status pgb_group_ids_finish(struct pgb_group_ids *ids, struct pgb_team *comm,
                                const struct pgb_params *params, pgb_error *error);
void pgb_group_ids_close(struct pgb_group_ids *ids);

#endif
