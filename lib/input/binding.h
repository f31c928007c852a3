/* Decides, from a file's first record, what each column is for. */
#ifndef PGB_INPUT_BINDING_H
#define PGB_INPUT_BINDING_H

#include "input/input.h"
#include "input/records.h"
#include "input/roles.h"

struct pgb_binding {
    uint32_t width;
    struct pgb_use *uses;
    char **names;        /* NULL if the file has no header */
    bool names_presumed; /* they may yet prove to be a row of words */
};

/* With `like`, finds those columns: by name if both sides have names, else by position. Its weight
 * may be absent. Without, every column that the parameters leave is a feature. */
pgb_status pgb_bind(struct pgb_binding *binding, const struct pgb_record *first,
                    const struct pgb_input *input, const struct pgb_columns *like,
                    pgb_error *error);

uint32_t pgb_binding_count(const struct pgb_binding *binding, enum pgb_role role);

/* The first column that has `role`, or PGB_NO_COLUMN. */
uint32_t pgb_binding_find(const struct pgb_binding *binding, enum pgb_role role);

/* The columns that a binding has found. */
pgb_status pgb_binding_columns(const struct pgb_binding *binding, const struct pgb_columns *like,
                               struct pgb_columns *columns, pgb_error *error);
void pgb_binding_close(struct pgb_binding *binding);

#endif
