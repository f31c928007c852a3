/* Decides, from a file's first record, what each column is for. */
#ifndef PGB_INPUT_BINDING_H
#define PGB_INPUT_BINDING_H

#include "input/input.h"
#include "input/records.h"

/* A column's role is one of these, or its feature's number. */
enum {
    PGB_ROLE_NONE = -1,
    PGB_ROLE_LABEL = -2,
    PGB_ROLE_WEIGHT = -3,
    PGB_ROLE_DROPPED = -4,
    PGB_ROLE_BLANK = -5, /* it has no name, and so may hold no values */
};

struct pgb_binding {
    uint32_t width;
    int32_t *roles;
    char **names; /* NULL if the file has no header */
    uint32_t label_position;
    uint32_t weight_position;
};

/* With `like`, finds those columns: by name if both sides have names, else by position. Its weight
 * may be absent. Without, every column that the parameters leave is a feature. */
pgb_status pgb_bind(struct pgb_binding *binding, const struct pgb_record *first,
                    const struct pgb_input *input, const struct pgb_columns *like,
                    pgb_error *error);

/* The columns that a binding has found. */
pgb_status pgb_binding_columns(const struct pgb_binding *binding, const struct pgb_columns *like,
                               struct pgb_columns *columns, pgb_error *error);
void pgb_binding_close(struct pgb_binding *binding);

#endif
