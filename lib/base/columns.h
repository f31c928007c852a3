/* Describes which columns of the user's table are the features, the label and so on. Page files and
 * models store this description, so that later tables are read in the same way. */
#ifndef PGB_BASE_COLUMNS_H
#define PGB_BASE_COLUMNS_H

#include "base/error.h"

#define PGB_NO_COLUMN UINT32_MAX

/* The names ("levels") of a feature's categories or a label's classes. Values index `texts`. */
struct pgb_levels {
    char **texts;
    uint32_t count;
    bool numeric; /* all texts are numbers, and compare by value instead of by bytes */
    /* In a model from XGBoost: the code of the integer type that the categories had, or 0. */
    uint8_t integer_type;
};

struct pgb_column {
    char *name;        /* NULL if the table had no header */
    uint32_t position; /* zero-based index in the table, or PGB_NO_COLUMN */
    bool categorical;  /* if `levels` is empty, the cells hold integer category codes */
    bool holds_times;  /* the values were parsed from dates or durations */
    struct pgb_levels levels;
    /* Only in a kept column or an id: the Arrow C format string of its values in the table's first
     * file, such as "l" or "tsu:UTC". NULL for text formats and partition keys. */
    char *arrow_format;
};

/* Facts recorded while reading LIBSVM text. All zero for tables in other formats. */
struct pgb_libsvm_origin {
    bool is_libsvm;
    bool weighted;        /* rows started with label:weight */
    uint32_t index_base;  /* the feature index that means column 0: 0 or 1 */
    uint32_t least_index; /* the smallest feature index in any row */
};

struct pgb_columns {
    uint32_t table_width; /* number of columns in the table, including dropped ones */
    uint32_t feature_count;
    struct pgb_column *features;
    struct pgb_column label;
    struct pgb_column *extra_labels; /* with several targets, the labels after the first */
    uint32_t extra_label_count;
    struct pgb_column weight;
    struct pgb_column upper_label;
    struct pgb_column group;
    struct pgb_column *base_margins;
    uint32_t base_margin_count;

    /* The options that the cells were parsed with. Later tables are parsed with the same ones. */
    char *missing;     /* the `missing` parameter, or NULL */
    char *date_format; /* the `date_format` parameter, or NULL */
    bool loose_spelling;
    bool absent_is_zero; /* absent sparse entries and all other missing values are read as zero */
    struct pgb_libsvm_origin libsvm;
};

/* The most columns that a LIBSVM table may have: the limit of XGBoost's feature indices. */
#define PGB_MAX_SPARSE_COLUMNS ((uint32_t)INT32_MAX)

/* Whether unused columns were left out of the features, as in a LIBSVM table wider than
 * PGB_MAX_COLUMNS. The features then have ascending positions, and are named "f" + position. */
static inline bool pgb_columns_have_gaps(const struct pgb_columns *columns)
{
    return columns->libsvm.is_libsvm && columns->table_width > PGB_MAX_COLUMNS;
}

/* The feature count as LIBSVM text and model JSON see it, which includes unused columns. */
static inline uint32_t pgb_columns_outer_count(const struct pgb_columns *columns)
{
    return pgb_columns_have_gaps(columns) ? columns->table_width : columns->feature_count;
}

static inline uint32_t pgb_columns_outer_index(const struct pgb_columns *columns, uint32_t feature)
{
    return pgb_columns_have_gaps(columns) ? columns->features[feature].position : feature;
}

/* Converts a feature index of LIBSVM text or model JSON to ours, or to PGB_NO_COLUMN if unused. */
uint32_t pgb_columns_inner_index(const struct pgb_columns *columns, uint32_t outer_index);

/* Names each feature after its column position: "f0", "f1" and so on. */
pgb_status pgb_columns_name_by_position(struct pgb_columns *columns, pgb_error *error);

/* Whether the column is named as an element of the column of lists `list`, as emb_3 is of emb. If
 * so, sets `*element` to its number. */
bool pgb_is_list_element(const struct pgb_column *column, const char *list, uint64_t *element);

static inline bool pgb_columns_are_named(const struct pgb_columns *columns)
{
    return columns->features[0].name != NULL;
}

static inline uint32_t pgb_label_count(const struct pgb_columns *columns)
{
    return columns->extra_label_count + 1;
}

/* Returns one target's label. As with strchr, the result is writable only if `columns` is. */
static inline struct pgb_column *pgb_label_column(const struct pgb_columns *columns,
                                                  uint32_t target)
{
    return target > 0 ? &columns->extra_labels[target - 1] : (struct pgb_column *)&columns->label;
}

/* Refuses too many labels for a row, or several that would also have an upper bound. */
pgb_status pgb_check_label_count(size_t count, bool has_upper_label, pgb_error *error);

/* Whether there are as many labels, with the same names wherever both have names. */
bool pgb_same_labels(const struct pgb_columns *a, const struct pgb_columns *b);

/* Sets `*text` to a value of the `label` parameter that names the labels, by position where they
 * have no names. It is NULL if they have neither. The caller frees it. */
pgb_status pgb_spell_labels(const struct pgb_columns *columns, char **text, pgb_error *error);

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

/* Initializes `columns` with unnamed features at positions 0, 1, ..., and no label or weight. */
pgb_status pgb_columns_create(struct pgb_columns *columns, uint32_t feature_count,
                              pgb_error *error);
pgb_status pgb_columns_copy(struct pgb_columns *copy, const struct pgb_columns *columns,
                            pgb_error *error);
void pgb_columns_close(struct pgb_columns *columns);

/* Copies `missing`, `date_format`, `loose_spelling` and `absent_is_zero` from `like`. */
pgb_status pgb_columns_copy_parse_options(struct pgb_columns *columns,
                                          const struct pgb_columns *like, pgb_error *error);

/* Adds `count` base margin columns, without names or positions. There must be none yet. */
pgb_status pgb_columns_add_base_margins(struct pgb_columns *columns, uint32_t count,
                                        pgb_error *error);

/* The same for the labels after the first. */
pgb_status pgb_columns_add_extra_labels(struct pgb_columns *columns, uint32_t count,
                                        pgb_error *error);

/* Sets a column's position and copies its name, which may be NULL. */
pgb_status pgb_column_set(struct pgb_column *column, const char *name, uint32_t position,
                          pgb_error *error);

/* Copies a column's `categorical`, `holds_times` and `levels`. */
pgb_status pgb_column_copy_type(struct pgb_column *copy, const struct pgb_column *column,
                                pgb_error *error);

/* Appends a copy of the `length` bytes at `text` as a new level. */
pgb_status pgb_levels_add(struct pgb_levels *levels, const char *text, size_t length,
                          pgb_error *error);

/* Appends the names in a parameter's list of columns, which are separated by commas. */
pgb_status pgb_levels_add_list(struct pgb_levels *names, const char *list, pgb_error *error);

/* Frees the levels in `copy`, then fills it with a copy of `levels`. */
pgb_status pgb_levels_copy(struct pgb_levels *copy, const struct pgb_levels *levels,
                           pgb_error *error);
void pgb_levels_close(struct pgb_levels *levels);

/* Memory per category name beyond its text: a pointer, malloc overhead and hash table slots. */
#define PGB_LEVEL_BYTES 64

/* Returns the heap bytes taken by the category names of all features and the label's classes. */
uint64_t pgb_columns_level_bytes(const struct pgb_columns *columns);

/* Returns the first feature whose names differ, or PGB_NO_COLUMN. The feature counts must match. */
uint32_t pgb_columns_first_difference(const struct pgb_columns *a, const struct pgb_columns *b);

/* Returns a parsing option, such as "@{missing}", that differs between `a` and `b`, or NULL. */
const char *pgb_columns_differing_option(const struct pgb_columns *a, const struct pgb_columns *b);

#endif
