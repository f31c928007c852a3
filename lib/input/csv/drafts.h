/* A draft is a chunk's rows as far as they follow from what is known already, so any thread can
 * make one. A row with a new category, a fault or anything else that depends on the order is only
 * marked, and is parsed when its turn comes. What a draft does hold stays true whatever the rows
 * before it teach, so the result is the same however far ahead drafts are made. */
#ifndef PGB_INPUT_CSV_DRAFTS_H
#define PGB_INPUT_CSV_DRAFTS_H

#include "input/csv/chunks.h"
#include "input/csv/parser.h"

/* What a file's drafts share. */
struct pgb_drafting {
    const struct pgb_table *table;
    const struct pgb_dialect *dialect;
    size_t room_bytes;
    size_t chunk_bytes;
    size_t most_rows; /* that so many bytes can spell */
    size_t row_floats;
    uint32_t witness;  /* a column whose name gives away a repeated header, or PGB_NO_COLUMN */
    uint32_t key_cell; /* of the query id or the id, which are read in order; or PGB_NO_COLUMN */
};

struct pgb_draft {
    struct pgb_chunk chunk;
    struct pgb_drafted_row *rows;
    float *floats;
    size_t row_count;
    struct pgb_cursor rest; /* what is left to the parser; its lines count from 0 */
    bool needs_parser;      /* and so taking it may change what drafts are made from */
};

/* For a file whose columns are bound. A draft uses at most half of its `room_bytes`, and the rest
 * only for records that are longer than a chunk. */
void pgb_drafting_set_up(struct pgb_drafting *drafting, const struct pgb_table *table,
                         const struct pgb_dialect *dialect, size_t room_bytes);

/* Gives a draft its room, which need not be cleared. Its chunk must be closed afterwards. */
void pgb_draft_place(struct pgb_draft *draft, const struct pgb_drafting *drafting, void *room);

/* Any thread may call it, while no other is in the parser. */
void pgb_make_draft(struct pgb_draft *draft, const struct pgb_drafting *drafting);

/* Adds the rows to the table. */
pgb_status pgb_take_draft(const struct pgb_draft *draft, const struct pgb_drafting *drafting,
                          struct pgb_csv_parser *parser, pgb_error *error);

#endif
