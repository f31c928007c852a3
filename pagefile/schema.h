/* The schema of a page file: its columns, its quantile cuts, and the layout of a row. */
#ifndef PGB_PAGEFILE_SCHEMA_H
#define PGB_PAGEFILE_SCHEMA_H

#include "base/columns.h"
#include "base/exact_sum.h"
#include "math/values.h"

/* The per-row arrays that a page holds. Once unpacked, each has a fixed number of bytes per row. */
enum pgb_section {
    PGB_SECTION_BINS,
    PGB_SECTION_LABELS,
    PGB_SECTION_WEIGHTS,
    PGB_SECTION_OFFSETS,
    PGB_SECTION_GROUPS,
    PGB_SECTION_COUNT,
};

struct pgb_schema {
    struct pgb_columns columns;
    uint32_t max_bin;
    struct pgb_field *fields;
    float *cuts; /* each bin's lower bound, starting at -FLT_MAX; NULL in a size estimate */
    uint32_t *first_cuts;     /* each feature's offset into `cuts` */
    struct pgb_layout layout; /* of rows padded to the longest; a stream's rows have its own */
    uint32_t stride[PGB_SECTION_COUNT];
    uint32_t column_count;   /* the features that a page stores as columns */
    uint32_t column_bits;    /* the sum of their widths */
    uint32_t wide_columns;   /* those with too many bins for a bit field */
    uint32_t stored_entries; /* the most entries in one of a page's sparse rows; 0 if it has none */
    uint64_t held_bytes;     /* result of pgb_schema_bytes when the row was laid out */
    uint64_t level_bytes;    /* the part of `held_bytes` that is category and class names */
};

/* A label value and where it was read, so that a later error message can name the line. */
struct pgb_label_example {
    float label;
    char origin[320];
};

/* What must be added to a rounded sum to make it exact. */
struct pgb_remainders {
    double values[PGB_MOST_EXACT_PARTS];
    uint8_t count;
};

struct pgb_label_summary {
    struct pgb_label_example least;
    struct pgb_label_example greatest;
    struct pgb_label_example fraction; /* the first non-integer label; 0 if all are integers */
    /* The distinct labels, ascending; none if there are more than PGB_MAX_OUTPUTS. */
    float *distinct;
    uint32_t distinct_count;
    double weighted_sum;
    double weight_sum;
    double group_weight_sum;             /* sum of the weights, counting each query group once */
    struct pgb_remainders remainders[3]; /* of those three sums */
};

/* What a row adds to `weighted_sum`, before its weight. The rest of the summary of several targets
 * covers all their labels together. */
static inline float pgb_mean_label(const float *labels, uint32_t targets)
{
    if (targets == 1)
        return labels[0];
    double sum = 0;
    for (uint32_t target = 0; target < targets; target++)
        sum += (double)labels[target];
    return (float)(sum / targets);
}

/* Returns a feature's cuts: one lower bound per bin. The first is always -FLT_MAX; a categorical
 * feature's other cuts are its category numbers. */
static inline float *pgb_schema_cuts(const struct pgb_schema *schema, uint32_t feature)
{
    return schema->cuts + schema->first_cuts[feature];
}

/* The schema's memory per feature, not counting its name, category names and cuts. */
#define PGB_SCHEMA_FEATURE_BYTES                                                                   \
    (sizeof(struct pgb_column) + sizeof(struct pgb_field) + sizeof(uint32_t))

/* Returns the heap memory that the schema takes once its cuts are allocated. */
uint64_t pgb_schema_bytes(const struct pgb_schema *schema);

/* Allocates the per-feature arrays. `schema->columns` must be filled in. */
pgb_status pgb_schema_allocate(struct pgb_schema *schema, uint32_t max_bin, pgb_error *error);

/* Allocates the cuts, and sets those of categorical features and each feature's first cut. Every
 * field's `bins` and `categorical` must be set. */
pgb_status pgb_schema_allocate_cuts(struct pgb_schema *schema, pgb_error *error);

/* Allocates the cuts, and copies those of the numeric features from `like`. */
pgb_status pgb_schema_copy_cuts(struct pgb_schema *schema, const struct pgb_schema *like,
                                pgb_error *error);

/* Mixes the cuts and the category names into the hash `digest`, and returns the result. */
uint64_t pgb_schema_digest(const struct pgb_schema *schema, uint64_t digest);

/* Compacts the cuts after some features' `bins` have been reduced, and frees the unused memory. */
void pgb_schema_trim_cuts(struct pgb_schema *schema);

/* Returns the width (1, 2, 4 or 8 bits) that fits a feature's codes, or 0 if it must be sparse. */
uint8_t pgb_packed_bits(struct pgb_field field);

/* Returns the fewest bits that fit a feature's codes, or 0 if it has no bins. */
uint8_t pgb_code_bits(struct pgb_field field);

/* Whether a feature's values are in a page's sparse rows, rather than in a column. */
static inline bool pgb_is_stored_sparse(struct pgb_field field)
{
    return field.bins > 0 && field.stored_bits == 0;
}

/* Whether a feature is stored as a column, but unpacked as a sparse entry. */
static inline bool pgb_is_wide_column(struct pgb_field field)
{
    return field.bits == 0 && field.stored_bits > 0;
}

/* Returns the layout of rows that hold only the columns, without the entries of the sparse rows. */
static inline struct pgb_layout pgb_column_layout(const struct pgb_schema *schema)
{
    struct pgb_layout layout = schema->layout;
    layout.row_entries = schema->wide_columns;
    return layout;
}

/* Returns the bytes that `bits` of packed fields take, in the whole 32-bit words kernels load. */
static inline uint32_t pgb_packed_bytes(uint64_t bits)
{
    return (uint32_t)pgb_round_up(pgb_max(bits, 1), 32) / 8;
}

/* Chooses the row layout: packs every feature that fits in a byte, reserves a sparse entry for each
 * other feature, gives every feature a column, and sets the strides. Every field's `bins` and
 * `has_missing` must be set. */
void pgb_schema_lay_out(struct pgb_schema *schema, bool byte_labels);

/* Sets the fields' offsets and the strides, given `layout.row_entries` and each field's `bits` and
 * `stored_bits`. */
void pgb_schema_place_fields(struct pgb_schema *schema, bool byte_labels);

/* Returns the bytes per row of all the sections but the bins. */
uint32_t pgb_section_bytes(const struct pgb_schema *schema);

/* Returns the size that the page size limits, for a page of `rows` rows whose sparse rows have
 * `entries` entries. It counts the columns as they are when unpacked, so a packed page is smaller.
 */
uint64_t pgb_page_bytes(const struct pgb_schema *schema, uint64_t rows, uint64_t entries);

/* Compares two category names as strcmp does. If `numeric`, compares their values first. */
int pgb_compare_levels(const char *a, const char *b, bool numeric);
bool pgb_same_levels(const struct pgb_levels *a, const struct pgb_levels *b);

/* Whether the features match in count, names and types. Their category lists may differ. */
bool pgb_same_features(const struct pgb_columns *a, const struct pgb_columns *b);

/* Whether `value` is exactly one of the feature's cuts, so that a split there divides no bin. */
bool pgb_schema_has_cut(const struct pgb_schema *schema, uint32_t feature, float value);

/* Whether two schemas have the same features, and the same cuts for every numeric feature. */
bool pgb_schema_same_cuts(const struct pgb_schema *a, const struct pgb_schema *b);
void pgb_schema_close(struct pgb_schema *schema);

#endif
