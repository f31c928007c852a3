/* What a column can be for, and which roles the options and the training data ask a file to fill.
 */
#ifndef PGB_INPUT_ROLES_H
#define PGB_INPUT_ROLES_H

#include "base/columns.h"
#include "params/params.h"

enum pgb_role {
    PGB_ROLE_NONE,
    PGB_ROLE_FEATURE,
    PGB_ROLE_LABEL,
    PGB_ROLE_WEIGHT,
    PGB_ROLE_UPPER_LABEL,
    PGB_ROLE_GROUP,
    PGB_ROLE_ID,
    PGB_ROLE_BASE_MARGIN,
    PGB_ROLE_DROPPED,
    PGB_ROLE_BLANK, /* it has no name, and so may hold no values */
};

struct pgb_use {
    enum pgb_role role;
    uint32_t index; /* which feature or base margin */
};

struct pgb_request {
    struct pgb_use use;
    const char *asked;                   /* an option's name or index for the column, or NULL */
    const struct pgb_column *remembered; /* the training data's column, or NULL */
    uint32_t position;                   /* PGB_NO_COLUMN until it is found */
};

/* Everything but the features. */
struct pgb_requests {
    struct pgb_request *items;
    size_t count;
    size_t capacity;
    char *base_margin; /* copies of the options' lists, cut at their commas */
    char *drop;
};

/* `like` may be NULL. */
pgb_status pgb_requests_list(struct pgb_requests *requests, const struct pgb_texts *options,
                             const struct pgb_columns *like, pgb_error *error);
void pgb_requests_close(struct pgb_requests *requests);

/* For messages: "--group" and "query id". */
const char *pgb_role_option(enum pgb_role role);
const char *pgb_role_noun(enum pgb_role role);

/* NULL for a role that is not kept. As with strchr, the result is as writable as the argument. */
struct pgb_column *pgb_role_column(const struct pgb_columns *columns, struct pgb_use use);

#endif
