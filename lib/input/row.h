/* Reads a record's cells, each by its column's role. */
#ifndef PGB_INPUT_ROW_H
#define PGB_INPUT_ROW_H

#include "input/binding.h"
#include "input/categories.h"
#include "input/groups.h"
#include "input/missing.h"
#include "input/notation.h"
#include "input/unusable.h"

/* What lasts from row to row, and from file to file. */
struct pgb_row_reader {
    const struct pgb_input *input;
    const struct pgb_columns *columns;
    struct pgb_categories categories;
    struct pgb_group_ids group_ids;
    struct pgb_missing missing;
    struct pgb_notation notation;
    struct pgb_date_format dates;
    struct pgb_unusable unusable;
    bool quotes_nulls; /* this file quotes every cell, so "" is not the empty string */
    bool noted_rounding;
};

/* Borrows `columns`, and adds to them the levels that it meets. */
pgb_status pgb_row_reader_open(struct pgb_row_reader *reader, const struct pgb_input *input,
                               struct pgb_columns *columns, pgb_error *error);
void pgb_row_reader_close(struct pgb_row_reader *reader);

/* Reads one cell into the row after the batch's last. An upper bound must follow its label. */
pgb_status pgb_read_spot(struct pgb_row_reader *reader, struct pgb_use use,
                         const struct pgb_spot *spot, struct pgb_batch *batch, pgb_error *error);

/* Reads a cell whose role has a value, unless pgb_read_spot would learn from it, note it or refuse
 * it. An upper bound is not compared with its label. It changes nothing, so threads may share it.
 */
bool pgb_read_known(const struct pgb_row_reader *reader, struct pgb_use use, struct pgb_text text,
                    bool quoted, float *value);

/* A feature's number of a smaller magnitude than this is neither noted nor refused. */
float pgb_plain_bound(const struct pgb_row_reader *reader);

/* Appends a row to a batch that has room. The record must be as wide as the binding. */
pgb_status pgb_read_row(struct pgb_row_reader *reader, const struct pgb_binding *binding,
                        const struct pgb_record *record, bool may_be_header,
                        struct pgb_batch *batch, pgb_error *error);

#endif
