/* What a page file says about its rows: their columns, the cuts, and the layout of a row. */
#ifndef PGB_PAGEFILE_SCHEMA_H
#define PGB_PAGEFILE_SCHEMA_H

#include "base/columns.h"
#include "base/field.h"

/* A page is these arrays, each with a fixed number of bytes a row. */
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
    float *cuts;          /* the least value of each bin, from -FLT_MAX up; NULL in a sketch */
    uint32_t *first_cuts; /* where each feature's are */
    struct pgb_layout layout;
    uint32_t stride[PGB_SECTION_COUNT];
    uint64_t held_bytes;  /* pgb_schema_bytes, when it was laid out */
    uint64_t level_bytes; /* the part of those that a copy of the columns takes again */
};

/* One label and where it was read, so that a later refusal can point at the line. */
struct pgb_witness {
    float label;
    char origin[320];
};

struct pgb_label_summary {
    struct pgb_witness least;
    struct pgb_witness greatest;
    struct pgb_witness fraction; /* the first that is not whole; its label is 0 if all are */
    /* The distinct labels, ascending; none if there are more than PGB_MAX_OUTPUTS. */
    float *distinct;
    uint32_t distinct_count;
    double weighted_sum;
    double weight_sum;
    double group_weight_sum; /* each query group's weight, once */
};

/* One for each bin. A categorical feature's are its categories' numbers, but for the first. */
static inline float *pgb_schema_cuts(const struct pgb_schema *schema, uint32_t feature)
{
    return schema->cuts + schema->first_cuts[feature];
}

/* The bin of a value that is not NaN. The loop has no branch that depends on the value. */
static inline uint32_t pgb_find_bin(const float *cuts, uint32_t bins, float value)
{
    uint32_t bin = 0;
    for (; bins > 1; bins -= bins / 2)
        bin += cuts[bin + bins / 2] <= value ? bins / 2 : 0;
    return bin;
}

/* What a feature takes of a schema's memory, apart from its name, levels and cuts. */
#define PGB_SCHEMA_FEATURE_BYTES                                                                   \
    (sizeof(struct pgb_column) + sizeof(struct pgb_field) + sizeof(uint32_t))

/* The heap memory of a schema with a cut for each of its bins. */
uint64_t pgb_schema_bytes(const struct pgb_schema *schema);

/* With `columns` filled in, makes room for the fields. */
pgb_status pgb_schema_allocate(struct pgb_schema *schema, uint32_t max_bin, pgb_error *error);

/* With each field's `bins` and `categorical` filled in, makes room for the cuts, and writes those
 * that do not depend on the values. */
pgb_status pgb_schema_allocate_cuts(struct pgb_schema *schema, pgb_error *error);

/* The same, and gives the numeric features the cuts that they have in `like`. */
pgb_status pgb_schema_copy_cuts(struct pgb_schema *schema, const struct pgb_schema *like,
                                pgb_error *error);

/* Folds the cuts and the categories into a digest. */
uint64_t pgb_schema_digest(const struct pgb_schema *schema, uint64_t digest);

/* Gives back the room of features whose `bins` have fallen since. */
void pgb_schema_trim_cuts(struct pgb_schema *schema);

/* The fewest bits that hold a field's codes, or 0 if it must be listed. */
uint8_t pgb_packed_bits(struct pgb_field field);

/* Packed fields take whole 32-bit words, which is what kernels load. */
static inline uint32_t pgb_packed_bytes(uint64_t bits)
{
    return (uint32_t)pgb_round_up(pgb_max(bits, 1), 32) / 8;
}

/* With each field's `bins` and `has_missing` filled in, packs all the fields that can be packed,
 * gives a row room for all the others, and sets the strides. */
void pgb_schema_lay_out(struct pgb_schema *schema, bool byte_labels);

/* The same, where each field's `bits` and the layout's `row_entries` are given too. */
void pgb_schema_place(struct pgb_schema *schema, bool byte_labels);
uint32_t pgb_schema_row_bytes(const struct pgb_schema *schema);

/* The rows in a full page of a file of `rows`. */
uint32_t pgb_schema_page_rows(const struct pgb_schema *schema, uint64_t rows, uint64_t page_bytes);

/* Orders two levels' texts as strcmp does; if they are `numeric`, by their numbers first. */
int pgb_compare_levels(const char *a, const char *b, bool numeric);
bool pgb_same_levels(const struct pgb_levels *a, const struct pgb_levels *b);

/* In number, names and kinds. Their named categories may differ; see categories.h. */
bool pgb_same_features(const struct pgb_columns *a, const struct pgb_columns *b);

/* Whether a split at `value` falls between the feature's bins, and not inside one. */
bool pgb_schema_has_cut(const struct pgb_schema *schema, uint32_t feature, float value);

/* Whether they have the same features, and the numeric ones the same cuts. */
bool pgb_schema_same_cuts(const struct pgb_schema *a, const struct pgb_schema *b);
void pgb_schema_close(struct pgb_schema *schema);

#endif
