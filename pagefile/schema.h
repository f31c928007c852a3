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
    float *cuts; /* `max_bin` a feature: the least value of each bin, from -FLT_MAX up */
    struct pgb_layout layout;
    uint32_t stride[PGB_SECTION_COUNT];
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
};

static inline float *pgb_schema_cuts(const struct pgb_schema *schema, uint32_t feature)
{
    return schema->cuts + (size_t)feature * schema->max_bin;
}

/* The bin of a value that is not NaN. The loop has no branch that depends on the value. */
static inline uint32_t pgb_find_bin(const float *cuts, uint32_t bins, float value)
{
    uint32_t bin = 0;
    for (; bins > 1; bins -= bins / 2)
        bin += cuts[bin + bins / 2] <= value ? bins / 2 : 0;
    return bin;
}

/* The heap memory of a schema, apart from its names. */
static inline uint64_t pgb_schema_bytes(uint64_t features, uint32_t max_bin)
{
    return features *
           (sizeof(struct pgb_column) + sizeof(struct pgb_field) + max_bin * sizeof(float));
}

/* With `columns` filled in, makes room for the fields and the cuts. */
pgb_status pgb_schema_allocate(struct pgb_schema *schema, uint32_t max_bin, pgb_error *error);

/* With each field's `bins` and `has_missing` filled in, places the fields and sets the strides. */
void pgb_schema_lay_out(struct pgb_schema *schema, bool byte_labels);
uint32_t pgb_schema_row_bytes(const struct pgb_schema *schema);

/* The rows in a full page of a file of `rows`. */
uint32_t pgb_schema_page_rows(const struct pgb_schema *schema, uint64_t rows, uint64_t page_bytes);
bool pgb_schema_same_cuts(const struct pgb_schema *a, const struct pgb_schema *b);
void pgb_schema_close(struct pgb_schema *schema);

#endif
