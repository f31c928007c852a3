/* Reads a stream of Arrow record batches. */
#ifndef PGB_INPUT_ARROW_ARROW_H
#define PGB_INPUT_ARROW_ARROW_H

#include "input/arrow/abi.h"
#include "input/typed/typed.h"

/* A column that is in no batch, and has one text in every row. */
struct pgb_constant {
    char *name;
    char *text;
};

struct pgb_arrow {
    /* Set before pgb_arrow_bind. */
    struct ArrowSchema schema;            /* released by pgb_arrow_close */
    const struct pgb_constant *constants; /* follow the schema's columns */
    size_t constant_count;
    bool projected; /* the batches will hold only the columns that are read */

    struct pgb_typed typed;
};

/* Binds the columns, and marks as unusable those that are to be read and cannot be. */
pgb_status pgb_arrow_bind(struct pgb_arrow *arrow, struct pgb_table *table, const char *source,
                          pgb_error *error);

/* Adds a batch to the table, and releases it whatever happens. */
pgb_status pgb_arrow_take(const struct pgb_arrow *arrow, struct ArrowArray *batch,
                          pgb_error *error);
void pgb_arrow_close(struct pgb_arrow *arrow);

/* All of the above for a caller's stream, which it does not release. */
pgb_status pgb_read_arrow(struct pgb_table *table, struct ArrowArrayStream *stream,
                          const char *source, pgb_error *error);

#endif
