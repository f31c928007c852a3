/* Decides from a file's first record whether the file has a header, and which role (feature, label,
 * weight and so on) each column has. */
#ifndef PGB_INPUT_BINDING_H
#define PGB_INPUT_BINDING_H

#include "input/cell.h"
#include "input/input.h"

enum pgb_role {
    PGB_ROLE_NONE,
    PGB_ROLE_FEATURE,
    PGB_ROLE_LABEL,
    PGB_ROLE_WEIGHT,
    PGB_ROLE_UPPER_LABEL,
    PGB_ROLE_GROUP,
    PGB_ROLE_ID, /* only while a file is being bound; the column is then dropped */
    PGB_ROLE_BASE_MARGIN,
    PGB_ROLE_TARGET, /* one of several labels, which unlike a single one cannot name classes */
    PGB_ROLE_DROPPED,
    PGB_ROLE_BLANK, /* a column without a name in the header; all its cells must be empty */
};

struct pgb_column_use {
    enum pgb_role role;
    uint32_t index; /* the feature's, base margin's or target's number */
};

static inline bool pgb_is_label_role(enum pgb_role role)
{
    return role == PGB_ROLE_LABEL || role == PGB_ROLE_TARGET;
}

/* Returns a role's name for messages, such as "query id". */
const char *pgb_role_noun(enum pgb_role role);

/* Returns the entry of `given` for a role, or NULL if `given` stores none for it. As with
 * strchr, the caller may write to the result only if `given` is writable. */
struct pgb_column *pgb_role_column(const struct pgb_columns *given, struct pgb_column_use use);

/* The role and name of each of a file's `width` columns. */
struct pgb_binding {
    uint32_t width;
    struct pgb_column_use *uses;
    char **names;        /* NULL if the file has no header */
    bool names_presumed; /* the header is a guess, and may be a data row of text cells */
};

/* Assigns a role to each column, given the file's first record. With the training columns `like`,
 * matches them by name if both sides have names and by position otherwise; only the weight column
 * may be absent. Without `like`, every column that no option names is a feature. */
pgb_status pgb_bind(struct pgb_binding *binding, const struct pgb_record *first,
                    const struct pgb_input *input, const struct pgb_columns *like,
                    pgb_error *error);

/* Returns the index of the first column that has `role`, or PGB_NO_COLUMN. */
uint32_t pgb_binding_find(const struct pgb_binding *binding, enum pgb_role role);

/* Fills `columns` with the names and positions of the bound columns. */
pgb_status pgb_binding_columns(const struct pgb_binding *binding, const struct pgb_columns *like,
                               struct pgb_columns *columns, pgb_error *error);
void pgb_binding_close(struct pgb_binding *binding);

/* Sets `is_named` to whether any option that chooses columns gives this `name` or `position`. */
pgb_status pgb_options_name(const struct pgb_texts *options, const char *name, uint32_t position,
                            bool *is_named, pgb_error *error);

/* A file's first record, indexed for looking up column names. */
struct pgb_table_header {
    const struct pgb_record *first; /* borrowed */
    uint32_t *by_name;              /* the indices of the record's cells, sorted by cell text */
    struct pgb_missing missing;
    bool has_names; /* false if the record is a data row */
    bool presumed;  /* taken as a header only because it has text and no numbers */
};

/* Indexes the first record and decides whether it is a header. The names in the training columns
 * `like`, which may be NULL, help to decide. */
pgb_status pgb_header_open(struct pgb_table_header *header, const struct pgb_record *first,
                           const struct pgb_params *params, const struct pgb_columns *like,
                           pgb_error *error);
void pgb_header_close(struct pgb_table_header *header);

/* Checks a guessed header against the first data `row`. Fails as ambiguous unless some column has a
 * textual name and a number or date below it. `line` is the header's line. */
pgb_status pgb_header_confirm(char *const *names, uint64_t line, const struct pgb_record *row,
                              pgb_error *error);

/* Sets `position` to the column called `name`, or to PGB_NO_COLUMN if `name` is NULL or absent.
 * Fails if two columns have that name. */
pgb_status pgb_header_find(const struct pgb_table_header *header, const char *name,
                           uint32_t *position, pgb_error *error);

/* Lists the columns that `label` gives. A value that is itself a column's name is not split at its
 * commas. They must be as many as the labels of the training columns `like`, if that is not NULL.
 */
pgb_status pgb_header_list_labels(const struct pgb_table_header *header, const char *label,
                                  const struct pgb_columns *like, struct pgb_levels *names,
                                  pgb_error *error);

/* Fails if the name of column `cell` is empty, not UTF-8 or a duplicate, because a model could not
 * store it and find the column again. */
pgb_status pgb_header_check_name(const struct pgb_table_header *header, uint32_t cell,
                                 pgb_error *error);

/* Always fails, explaining the likeliest reason why there is no column `name`. `purpose` is the
 * option or role that wanted the column. */
pgb_status pgb_header_refuse_absent(const struct pgb_table_header *header, const char *name,
                                    const char *purpose, pgb_error *error);

/* Always fails, explaining that the first record has only one cell and suggesting a remedy. */
pgb_status pgb_header_refuse_one_cell(const struct pgb_table_header *header, pgb_error *error);

#endif
