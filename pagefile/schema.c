/* The layout of an ELLPACK row. */
#include "pagefile/schema.h"

#include <string.h>

pgb_status pgb_schema_allocate(struct pgb_schema *schema, uint32_t max_bin, pgb_error *error)
{
    const size_t features = schema->columns.feature_count;
    schema->max_bin = max_bin;
    PGB_TRY(PGB_NEW(schema->fields, features, error));
    return PGB_NEW(schema->cuts, features * max_bin, error);
}

static uint8_t bits_for(uint32_t codes)
{
    uint8_t bits = 1;
    while (codes > 1U << bits)
        bits *= 2;
    return bits;
}

void pgb_schema_lay_out(struct pgb_schema *schema, bool byte_labels)
{
    uint32_t next_bit = 0;
    for (uint8_t bits = 8; bits > 0; bits /= 2) {
        for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
            struct pgb_field *field = &schema->fields[feature];
            if (bits_for(field->bins + field->has_missing) != bits)
                continue;
            field->bits = bits;
            field->first_bit = next_bit;
            next_bit += bits;
        }
    }
    /* Whole 32-bit words, which is what kernels load. */
    schema->layout.packed_bytes = (uint32_t)pgb_round_up(next_bit, 32) / 8;
    schema->stride[PGB_SECTION_BINS] = schema->layout.packed_bytes;
    schema->stride[PGB_SECTION_LABELS] = byte_labels ? 1 : sizeof(float);
    schema->stride[PGB_SECTION_WEIGHTS] =
        pgb_columns_have_weight(&schema->columns) ? sizeof(float) : 0;
}

uint32_t pgb_schema_row_bytes(const struct pgb_schema *schema)
{
    uint32_t bytes = 0;
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        bytes += schema->stride[section];
    return bytes;
}

uint32_t pgb_schema_page_rows(const struct pgb_schema *schema, uint64_t rows, uint64_t page_bytes)
{
    return (uint32_t)pgb_clamp(page_bytes / pgb_schema_row_bytes(schema), 1, rows);
}

bool pgb_schema_same_cuts(const struct pgb_schema *a, const struct pgb_schema *b)
{
    if (a->columns.feature_count != b->columns.feature_count ||
        pgb_columns_first_difference(&a->columns, &b->columns) != PGB_NO_COLUMN)
        return false;
    for (uint32_t feature = 0; feature < a->columns.feature_count; feature++) {
        const size_t bins = a->fields[feature].bins;
        if (bins != b->fields[feature].bins ||
            memcmp(pgb_schema_cuts(a, feature), pgb_schema_cuts(b, feature),
                   bins * sizeof(float)) != 0)
            return false;
    }
    return true;
}

void pgb_schema_close(struct pgb_schema *schema)
{
    pgb_columns_close(&schema->columns);
    free(schema->fields);
    free(schema->cuts);
    *schema = (struct pgb_schema){0};
}
