/* A file's first record: whether it names the columns, and where each name is. */
#ifndef PGB_INPUT_HEADER_H
#define PGB_INPUT_HEADER_H

#include "base/columns.h"
#include "input/missing.h"

struct pgb_heading {
    const struct pgb_record *first; /* borrowed */
    uint32_t *by_name;              /* its cells, sorted by their text */
    struct pgb_missing missing;
    bool has_names; /* if not, the record is a row */
    bool presumed;  /* only for being all words, as a row of categories is too */
};

/* `like` may be NULL. Its names help to tell a header from a row. */
pgb_status pgb_header_open(struct pgb_heading *header, const struct pgb_record *first,
                           const struct pgb_params *params, const struct pgb_columns *like,
                           pgb_error *error);
void pgb_header_close(struct pgb_heading *header);

/* Refuses presumed `names` unless the row below them has a number under one of their words. */
pgb_status pgb_header_confirm(char *const *names, uint64_t line, const struct pgb_record *row,
                              pgb_error *error);

/* `position` is PGB_NO_COLUMN if `name` is NULL or absent. A name that occurs twice is refused. */
pgb_status pgb_header_find(const struct pgb_heading *header, const char *name, uint32_t *position,
                           pgb_error *error);

/* Refuses a name that a model could not keep and find again. */
pgb_status pgb_header_check_name(const struct pgb_heading *header, uint32_t cell, pgb_error *error);

/* Always fails, with the likeliest reason why `name`, wanted for `purpose`, is absent. */
pgb_status pgb_header_refuse_absent(const struct pgb_heading *header, const char *name,
                                    const char *purpose, pgb_error *error);

/* Always fails, for a first record of one cell where more are needed. */
pgb_status pgb_header_refuse_one_cell(const struct pgb_heading *header, pgb_error *error);

#endif
