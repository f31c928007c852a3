/* The roles, other than features, that a file's columns must fill. */
#ifndef PGB_INPUT_REQUESTS_H
#define PGB_INPUT_REQUESTS_H

#include "input/binding.h"

/* A role that one of the file's columns must fill. */
struct pgb_request {
    struct pgb_column_use use;
    const char *asked;                   /* the column name or index that an option gave, or NULL */
    const struct pgb_column *remembered; /* the column that had this role in training, or NULL */
    uint32_t position; /* the column's index in the file; PGB_NO_COLUMN until found */
};

/* The requests for all roles except features. */
struct pgb_requests {
    struct pgb_request *items;
    size_t count;
    size_t capacity;
    struct pgb_levels labels; /* the columns that `label` gives; the caller lists these first */
    char *base_margin;        /* copies of the options' lists, split in place at the commas */
    char *drop;
    char *id;
};

/* Lists the roles to fill, from the options and the training columns `like`, which may be NULL. */
pgb_status pgb_list_requests(struct pgb_requests *requests, const struct pgb_texts *options,
                             const struct pgb_columns *like, pgb_error *error);
void pgb_requests_close(struct pgb_requests *requests);

#endif
