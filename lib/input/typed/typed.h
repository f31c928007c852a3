/* Adds columns of declared types to a table: what Arrow, Parquet and npy have in common. */
#ifndef PGB_INPUT_TYPED_TYPED_H
#define PGB_INPUT_TYPED_TYPED_H

#include "input/table.h"
#include "input/typed/vector.h"

struct pgb_typed {
    struct pgb_table *table;
    const char *source;
    uint32_t width;
    struct pgb_vector *vectors; /* the format fills those that are read */
    uint32_t *by_text;          /* room for a list of columns */
};

/* Binds the columns by their names. If `names` is NULL, or they are all empty, there is no header.
 */
pgb_status pgb_typed_open(struct pgb_typed *typed, struct pgb_table *table, const char *source,
                          const char *const *names, uint64_t width, pgb_error *error);
void pgb_typed_close(struct pgb_typed *typed);

static inline bool pgb_typed_reads(const struct pgb_typed *typed, uint32_t column)
{
    const enum pgb_role role = typed->table->binding.uses[column].role;
    return role != PGB_ROLE_NONE && role != PGB_ROLE_DROPPED;
}

/* Takes the vectors' first `rows` rows, and keeps no pointer into them. */
pgb_status pgb_typed_add(const struct pgb_typed *typed, uint64_t rows, pgb_error *error);

#endif
