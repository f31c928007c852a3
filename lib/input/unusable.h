/* Collects the columns that cannot be read at all, so that one message names them all. */
#ifndef PGB_INPUT_UNUSABLE_H
#define PGB_INPUT_UNUSABLE_H

#include "input/cell.h"

struct pgb_unusable {
    uint32_t count;
    pgb_error first;  /* the first column's refusal, in full */
    char others[560]; /* the rest, briefly */
    uint32_t unnamed; /* those that `others` had no room for */
};

/* `name` may be NULL. `content` is such as "lists". `refusal` is the message for it alone. */
void pgb_unusable_add(struct pgb_unusable *unusable, uint32_t cell, const char *name,
                      const char *content, const pgb_error *refusal);

/* Fails if there is any such column, and otherwise gives `status` and leaves `error` alone. */
pgb_status pgb_unusable_check(const struct pgb_unusable *unusable, pgb_status status,
                              pgb_error *error);

#endif
