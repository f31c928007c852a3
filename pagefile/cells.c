/* Lists the features of an ELLPACK row, and makes empty rows. */
#include "pagefile/cells.h"

pgb_status pgb_map_row(struct pgb_row_map *map, const struct pgb_schema *schema, pgb_error *error)
{
    const uint32_t features = schema->columns.feature_count;
    *map = (struct pgb_row_map){.schema = schema};
    PGB_TRY(PGB_NEW(map->features, features, error));
    for (uint32_t feature = 0; feature < features; feature++)
        if (schema->fields[feature].bits)
            map->features[map->packed_count++] = feature;
    for (uint32_t feature = 0; feature < features; feature++)
        if (!schema->fields[feature].bits && schema->fields[feature].bins > 0)
            map->features[map->packed_count + map->sparse_count++] = feature;
    return PGB_OK;
}

void pgb_clear_rows(const struct pgb_schema *schema, size_t rows, uint8_t *bins)
{
    const size_t stride = pgb_row_stride(pgb_column_layout(schema));
    memset(bins, 0, rows * stride);
    for (size_t row = 0; row < rows && schema->wide_columns > 0; row++)
        memset(pgb_entries_to_fill(schema, bins + row * stride), 0xff,
               schema->wide_columns * sizeof(uint32_t));
}

pgb_status pgb_make_blank_row(const struct pgb_schema *schema, uint8_t **row, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*row, pgb_row_stride(pgb_column_layout(schema)), error));
    pgb_clear_rows(schema, 1, *row);
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        if (field.bits && field.has_missing)
            pgb_put_code(field, field.bins, *row, NULL);
    }
    return PGB_OK;
}
