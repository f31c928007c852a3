/* Which columns of the user's table are the features, the label and so on. Page files and
 * models keep this, so that another file of the same kind is read the same way. */
#ifndef PGB_BASE_COLUMNS_H
#define PGB_BASE_COLUMNS_H

#include "base/error.h"

#define PGB_NO_COLUMN UINT32_MAX

/* The texts of a categorical feature or of class labels. Its values are indices into them. */
struct pgb_levels {
    char **texts;
    uint32_t count;
    bool numeric; /* every text is a number, and they sort as numbers, not by bytes */
};

struct pgb_column {
    char *name;        /* NULL if the table had no header */
    uint32_t position; /* from 0, or PGB_NO_COLUMN */
    bool categorical;  /* with no levels, its cells are the categories' numbers themselves */
    bool holds_times;  /* its numbers were read from dates or durations */
    struct pgb_levels levels;
};

/* What a table of LIBSVM text showed. All zero for any other. */
struct pgb_libsvm_origin {
    bool is_libsvm;
    bool weighted;        /* its rows started with label:weight */
    uint32_t index_base;  /* the index of column 0 */
    uint32_t least_index; /* that any row had */
};

struct pgb_columns {
    uint32_t table_width; /* dropped columns included */
    uint32_t feature_count;
    struct pgb_column *features;
    struct pgb_column label;
    struct pgb_column weight;
    struct pgb_column upper_label;
    struct pgb_column group;
    struct pgb_column id; /* of a table to predict on; neither copied nor stored */
    struct pgb_column *base_margins;
    uint32_t base_margin_count;

    /* How the cells were read, which later tables follow. */
    char *missing;     /* the parameter's text, or NULL */
    char *date_format; /* likewise */
    bool loose_spelling;
    bool absent_is_zero; /* and so is every other missing value */
    struct pgb_libsvm_origin libsvm;
};

/* A LIBSVM table may have this many, which is what XGBoost's models can number. */
#define PGB_MAX_SPARSE_COLUMNS ((uint32_t)INT32_MAX)

/* Where a LIBSVM table has too many columns to make each a feature, only those in use are. Their
 * positions ascend, and their names are "f" and the position. */
static inline bool pgb_columns_have_gaps(const struct pgb_columns *columns)
{
    return columns->libsvm.is_libsvm && columns->table_width > PGB_MAX_COLUMNS;
}

/* LIBSVM text and a model's JSON number the features with the gaps left in. */
static inline uint32_t pgb_columns_outer_count(const struct pgb_columns *columns)
{
    return pgb_columns_have_gaps(columns) ? columns->table_width : columns->feature_count;
}

static inline uint32_t pgb_columns_outer_index(const struct pgb_columns *columns, uint32_t feature)
{
    return pgb_columns_have_gaps(columns) ? columns->features[feature].position : feature;
}

/* The feature with that outer index, or PGB_NO_COLUMN. */
uint32_t pgb_columns_inner_index(const struct pgb_columns *columns, uint32_t outer_index);

/* Names each feature "f" and its position, as in a table with gaps. */
pgb_status pgb_columns_name_by_position(struct pgb_columns *columns, pgb_error *error);

static inline bool pgb_columns_are_named(const struct pgb_columns *columns)
{
    return columns->features[0].name != NULL;
}

static inline bool pgb_columns_have_weight(const struct pgb_columns *columns)
{
    return columns->weight.position != PGB_NO_COLUMN;
}

static inline bool pgb_columns_have_upper_label(const struct pgb_columns *columns)
{
    return columns->upper_label.position != PGB_NO_COLUMN;
}

static inline bool pgb_columns_have_group(const struct pgb_columns *columns)
{
    return columns->group.position != PGB_NO_COLUMN;
}

/* Whether any feature has named categories. */
bool pgb_features_have_levels(const struct pgb_columns *columns);

/* Starts a table of unnamed features in order, with neither label nor weight. */
pgb_status pgb_columns_create(struct pgb_columns *columns, uint32_t feature_count,
                              pgb_error *error);
pgb_status pgb_columns_copy(struct pgb_columns *copy, const struct pgb_columns *columns,
                            pgb_error *error);
void pgb_columns_close(struct pgb_columns *columns);

/* Takes over `like`'s `missing`, `date_format`, `loose_spelling` and `absent_is_zero`. */
pgb_status pgb_columns_follow(struct pgb_columns *columns, const struct pgb_columns *like,
                              pgb_error *error);

/* Gives a table with no base margins `count` of them, unnamed and in no column. */
pgb_status pgb_columns_add_base_margins(struct pgb_columns *columns, uint32_t count,
                                        pgb_error *error);

/* `name` may be NULL. */
pgb_status pgb_column_set(struct pgb_column *column, const char *name, uint32_t position,
                          pgb_error *error);

/* Appends a copy of `length` bytes. */
pgb_status pgb_levels_add(struct pgb_levels *levels, const char *text, size_t length,
                          pgb_error *error);

/* Replaces what `copy` held. */
pgb_status pgb_levels_copy(struct pgb_levels *copy, const struct pgb_levels *levels,
                           pgb_error *error);
void pgb_levels_close(struct pgb_levels *levels);

/* What a level holds beyond its text: a pointer, the allocator's due, and slots in a hash table. */
#define PGB_LEVEL_BYTES 64

/* The heap bytes of one copy of every level. */
uint64_t pgb_columns_level_bytes(const struct pgb_columns *columns);

/* The first feature whose names differ, or PGB_NO_COLUMN. Both must have as many features. */
uint32_t pgb_columns_first_difference(const struct pgb_columns *a, const struct pgb_columns *b);

/* The option by which the same row means one thing in `a` and another in `b`, or NULL. */
const char *pgb_columns_other_rule(const struct pgb_columns *a, const struct pgb_columns *b);

#endif
