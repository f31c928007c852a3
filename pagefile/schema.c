/* Stores the quantile cuts, lays out an ELLPACK row, and compares schemas. */
#include "pagefile/schema.h"

#include <float.h>

#include "base/digest.h"
#include "base/number.h"

enum {
    HEAP_BLOCK_BYTES = 32 /* upper bound on malloc's overhead for one string */
};

/* Returns the length of the one cut array that all categorical features share, at the start of
 * `cuts`. With an array per feature, a tiny corrupt header could claim gigabytes. */
static uint32_t shared_cuts(const struct pgb_schema *schema)
{
    uint32_t most = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->fields[feature].categorical)
            most = (uint32_t)pgb_max(most, schema->fields[feature].bins);
    return most;
}

static uint64_t count_bins(const struct pgb_schema *schema, bool categorical)
{
    uint64_t bins = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->fields[feature].categorical == categorical)
            bins += schema->fields[feature].bins;
    return bins;
}

static uint64_t count_cuts(const struct pgb_schema *schema)
{
    return shared_cuts(schema) + count_bins(schema, false);
}

uint64_t pgb_schema_bytes(const struct pgb_schema *schema)
{
    const struct pgb_columns *columns = &schema->columns;
    uint64_t bytes = count_cuts(schema) * sizeof(float) + pgb_columns_level_bytes(columns);
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        const char *name = columns->features[feature].name;
        bytes += PGB_SCHEMA_FEATURE_BYTES + (name ? strlen(name) + HEAP_BLOCK_BYTES : 0);
    }
    return bytes;
}

pgb_status pgb_schema_allocate(struct pgb_schema *schema, uint32_t max_bin, pgb_error *error)
{
    schema->max_bin = max_bin;
    PGB_TRY(PGB_NEW(schema->fields, schema->columns.feature_count, error));
    return PGB_NEW(schema->first_cuts, schema->columns.feature_count, error);
}

pgb_status pgb_schema_allocate_cuts(struct pgb_schema *schema, pgb_error *error)
{
    if (count_bins(schema, false) + count_bins(schema, true) >= PGB_NO_ENTRY)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the features have more than %u bins in all; lower @{max_bin}",
                        PGB_NO_ENTRY - 1);
    PGB_TRY(PGB_NEW(schema->cuts, count_cuts(schema), error));
    uint32_t next = shared_cuts(schema);
    for (uint32_t bin = 1; bin < next; bin++)
        schema->cuts[bin] = (float)bin;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        schema->first_cuts[feature] = field.categorical ? 0 : next;
        if (field.bins > 0)
            pgb_schema_cuts(schema, feature)[0] = -FLT_MAX;
        next += field.categorical ? 0 : field.bins;
    }
    return PGB_OK;
}

pgb_status pgb_schema_copy_cuts(struct pgb_schema *schema, const struct pgb_schema *like,
                                pgb_error *error)
{
    PGB_TRY(pgb_schema_allocate_cuts(schema, error));
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (!schema->fields[feature].categorical)
            memcpy(pgb_schema_cuts(schema, feature), pgb_schema_cuts(like, feature),
                   schema->fields[feature].bins * sizeof(float));
    return PGB_OK;
}

uint64_t pgb_schema_digest(const struct pgb_schema *schema, uint64_t digest)
{
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_column *column = &schema->columns.features[feature];
        digest = column->categorical ? pgb_hash_levels(pgb_hash_number(digest, 0), &column->levels)
                                     : pgb_hash_bytes(digest, pgb_schema_cuts(schema, feature),
                                                      schema->fields[feature].bins * sizeof(float));
    }
    return digest;
}

void pgb_schema_trim_cuts(struct pgb_schema *schema)
{
    uint32_t next = shared_cuts(schema);
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint32_t bins = schema->fields[feature].bins;
        if (schema->fields[feature].categorical)
            continue;
        memmove(schema->cuts + next, pgb_schema_cuts(schema, feature), bins * sizeof(float));
        schema->first_cuts[feature] = next;
        next += bins;
    }
    float *trimmed = reallocarray(schema->cuts, pgb_max(next, 1), sizeof(float));
    if (trimmed)
        schema->cuts = trimmed;
}

uint8_t pgb_packed_bits(struct pgb_field field)
{
    const uint32_t codes = (uint32_t)field.bins + field.has_missing;
    if (field.bins == 0 || codes > PGB_BYTE_VALUES)
        return 0;
    uint8_t bits = 1;
    while (codes > 1U << bits)
        bits *= 2;
    return bits;
}

uint8_t pgb_code_bits(struct pgb_field field)
{
    uint8_t bits = field.bins > 0;
    while ((uint32_t)field.bins + field.has_missing > 1U << bits)
        bits++;
    return bits;
}

void pgb_schema_lay_out(struct pgb_schema *schema, bool byte_labels)
{
    schema->layout.row_entries = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        field->bits = pgb_packed_bits(*field);
        field->stored_bits = pgb_code_bits(*field);
        schema->layout.row_entries += field->bits == 0 && field->bins > 0;
    }
    pgb_schema_place_fields(schema, byte_labels);
}

/* Gives consecutive offsets, from `next`, to the features that are `bits` wide, and returns the
 * end. Offsets count bits for packed features, and bins for sparse ones (`bits` = 0). */
static uint32_t place_fields(struct pgb_schema *schema, uint8_t bits, uint32_t next)
{
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        if (field->bits != bits)
            continue;
        *(bits ? &field->first_bit : &field->first_entry) = next;
        next += bits ? bits : field->bins;
    }
    return next;
}

static void count_columns(struct pgb_schema *schema)
{
    uint32_t sparse_features = 0;
    schema->column_count = 0;
    schema->column_bits = 0;
    schema->wide_columns = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        schema->column_count += field.stored_bits > 0;
        schema->column_bits += field.stored_bits;
        schema->wide_columns += pgb_is_wide_column(field);
        sparse_features += pgb_is_stored_sparse(field);
    }
    schema->stored_entries = (uint32_t)pgb_min(sparse_features, schema->layout.row_entries);
}

void pgb_schema_place_fields(struct pgb_schema *schema, bool byte_labels)
{
    const struct pgb_columns *columns = &schema->columns;
    struct pgb_layout *layout = &schema->layout;
    uint32_t packed_bits = 0;
    for (uint8_t bits = 8; bits > 0; bits /= 2)
        packed_bits = place_fields(schema, bits, packed_bits);
    layout->packed_bytes = pgb_packed_bytes(packed_bits);
    layout->sparse_bins = place_fields(schema, 0, 0);
    count_columns(schema);

    uint32_t *stride = schema->stride;
    const uint32_t label_floats = pgb_label_count(columns) + pgb_columns_have_upper_label(columns);
    stride[PGB_SECTION_BINS] = (uint32_t)pgb_row_stride(*layout);
    stride[PGB_SECTION_LABELS] =
        byte_labels && label_floats == 1 ? 1 : label_floats * sizeof(float);
    stride[PGB_SECTION_WEIGHTS] = pgb_columns_have_weight(columns) ? sizeof(float) : 0;
    stride[PGB_SECTION_OFFSETS] = columns->base_margin_count * sizeof(float);
    stride[PGB_SECTION_GROUPS] =
        pgb_columns_have_group(columns) ? sizeof(struct pgb_group_member) : 0;
    schema->held_bytes = pgb_schema_bytes(schema);
    schema->level_bytes = pgb_columns_level_bytes(columns);
}

uint32_t pgb_section_bytes(const struct pgb_schema *schema)
{
    uint32_t bytes = 0;
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++)
        bytes += schema->stride[section];
    return bytes;
}

uint64_t pgb_page_bytes(const struct pgb_schema *schema, uint64_t rows, uint64_t entries)
{
    return rows * (pgb_row_stride(pgb_column_layout(schema)) + pgb_section_bytes(schema)) +
           (schema->stored_entries ? (rows + entries) * sizeof(uint32_t) : 0);
}

static double number_of(const char *text)
{
    double number = 0;
    return pgb_parse_double(text, strlen(text), &number) ? number : 0;
}

int pgb_compare_levels(const char *a, const char *b, bool numeric)
{
    const double one = numeric ? number_of(a) : 0;
    const double other = numeric ? number_of(b) : 0;
    const int order = (one > other) - (one < other);
    return order ? order : strcmp(a, b);
}

bool pgb_same_levels(const struct pgb_levels *a, const struct pgb_levels *b)
{
    bool same = a->count == b->count;
    for (uint32_t level = 0; same && level < a->count; level++)
        same = strcmp(a->texts[level], b->texts[level]) == 0;
    return same;
}

bool pgb_same_features(const struct pgb_columns *a, const struct pgb_columns *b)
{
    bool same =
        a->feature_count == b->feature_count && pgb_columns_first_difference(a, b) == PGB_NO_COLUMN;
    for (uint32_t feature = 0; same && feature < a->feature_count; feature++)
        same = a->features[feature].categorical == b->features[feature].categorical &&
               !a->features[feature].levels.count == !b->features[feature].levels.count;
    return same;
}

static bool same_cuts(const struct pgb_schema *a, const struct pgb_schema *b, uint32_t feature)
{
    const uint32_t bins = a->fields[feature].bins;
    return bins == b->fields[feature].bins &&
           memcmp(pgb_schema_cuts(a, feature), pgb_schema_cuts(b, feature), bins * sizeof(float)) ==
               0;
}

bool pgb_schema_has_cut(const struct pgb_schema *schema, uint32_t feature, float value)
{
    const float *cuts = pgb_schema_cuts(schema, feature);
    const uint32_t bins = schema->fields[feature].bins;
    return bins > 0 && cuts[pgb_find_bin(cuts, bins, value)] == value;
}

bool pgb_schema_same_cuts(const struct pgb_schema *a, const struct pgb_schema *b)
{
    bool same = pgb_same_features(&a->columns, &b->columns);
    for (uint32_t feature = 0; same && feature < a->columns.feature_count; feature++)
        same = a->fields[feature].categorical || same_cuts(a, b, feature);
    return same;
}

void pgb_schema_close(struct pgb_schema *schema)
{
    pgb_columns_close(&schema->columns);
    free(schema->fields);
    free(schema->cuts);
    free(schema->first_cuts);
    *schema = (struct pgb_schema){0};
}
