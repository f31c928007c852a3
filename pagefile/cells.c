/* Builds ELLPACK rows, and converts them between layouts. The widest fields come first and rarely
 * differ between layouts, so most of a row is converted by one memcpy. */
#include "pagefile/cells.h"

#include "pagefile/pagefile.h"

pgb_status pgb_map_row(struct pgb_row_map *map, const struct pgb_schema *schema, uint32_t first_bit,
                       pgb_error *error)
{
    const uint32_t features = schema->columns.feature_count;
    *map = (struct pgb_row_map){.schema = schema};
    PGB_TRY(PGB_NEW(map->features, features, error));
    for (uint32_t feature = 0; feature < features; feature++)
        if (schema->fields[feature].bits && schema->fields[feature].first_bit >= first_bit)
            map->features[map->packed_count++] = feature;
    for (uint32_t feature = 0; feature < features; feature++)
        if (!schema->fields[feature].bits && schema->fields[feature].bins > 0)
            map->features[map->packed_count + map->sparse_count++] = feature;
    return PGB_OK;
}

void pgb_clear_rows(const struct pgb_schema *schema, size_t rows, uint8_t *bins)
{
    const size_t stride = schema->stride[PGB_SECTION_BINS];
    memset(bins, 0, rows * stride);
    for (size_t row = 0; row < rows && schema->layout.row_entries > 0; row++)
        memset(pgb_entries_to_fill(schema, bins + row * stride), 0xff,
               schema->layout.row_entries * sizeof(uint32_t));
}

pgb_status pgb_make_blank_row(const struct pgb_schema *schema, uint8_t **row, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*row, schema->stride[PGB_SECTION_BINS], error));
    pgb_clear_rows(schema, 1, *row);
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        if (field.bits && field.has_missing)
            pgb_put_code(field, field.bins, *row, NULL);
    }
    return PGB_OK;
}

static bool same_placement(struct pgb_field a, struct pgb_field b)
{
    return a.bits == b.bits && a.bins == b.bins && a.first_bit == b.first_bit;
}

pgb_status pgb_recoder_open(struct pgb_recoder *recoder, const struct pgb_schema *from,
                            const struct pgb_schema *to, pgb_error *error)
{
    struct pgb_category_map *categories = &recoder->categories;
    PGB_TRY(pgb_category_map_open(categories, &from->columns, &to->columns, error));
    bool same = memcmp(from->stride, to->stride, sizeof to->stride) == 0;
    bool same_entries = true;
    uint64_t same_bytes = pgb_min(from->layout.packed_bytes, to->layout.packed_bytes);
    for (uint32_t feature = 0; feature < to->columns.feature_count; feature++) {
        const struct pgb_field both[] = {from->fields[feature], to->fields[feature]};
        const bool differs =
            !same_placement(both[0], both[1]) || pgb_remaps_categories(categories, feature);
        for (size_t side = 0; side < 2 && differs; side++) {
            same = false;
            if (both[side].bits)
                same_bytes = pgb_min(same_bytes, both[side].first_bit / 8);
            else
                same_entries = false;
        }
    }
    if (same)
        return PGB_OK;
    recoder->to = to;
    recoder->same_bytes = (uint32_t)same_bytes;
    recoder->same_entries = same_entries;
    PGB_TRY(pgb_map_row(&recoder->from, from, 8 * recoder->same_bytes, error));
    return pgb_make_blank_row(to, &recoder->blank_row, error);
}

uint64_t pgb_recoder_held_bytes(const struct pgb_recoder *recoder)
{
    const struct pgb_schema *to = recoder->to;
    if (!to)
        return 0;
    return to->columns.feature_count * sizeof(uint32_t) + to->stride[PGB_SECTION_BINS] +
           recoder->categories.held_bytes;
}

static void recode_row(const struct pgb_recoder *recoder, const uint8_t *from, uint8_t *to)
{
    const struct pgb_schema *old = recoder->from.schema;
    const size_t same = recoder->same_bytes;
    uint32_t *next = pgb_entries_to_fill(recoder->to, to);
    struct pgb_cell_iterator cell = {.map = &recoder->from, .row = from};
    memcpy(to, from, same);
    memcpy(to + same, recoder->blank_row + same, recoder->to->stride[PGB_SECTION_BINS] - same);
    if (recoder->same_entries)
        memcpy(next, pgb_row_entries(from, old->layout), old->layout.row_entries * sizeof *next);
    else
        cell.entries = old->layout.row_entries;
    while (pgb_next_cell(&cell))
        if (cell.code < old->fields[cell.feature].bins)
            next += pgb_put_code(recoder->to->fields[cell.feature],
                                 pgb_map_category(&recoder->categories, cell.feature, cell.code),
                                 to, next);
}

void pgb_recode(const struct pgb_recoder *recoder, uint32_t rows, const uint8_t *from, uint8_t *to)
{
    const uint32_t *old_stride = recoder->from.schema->stride;
    const uint32_t *stride = recoder->to->stride;
    for (size_t row = 0; row < rows; row++)
        recode_row(recoder, from + row * old_stride[PGB_SECTION_BINS],
                   to + row * stride[PGB_SECTION_BINS]);
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++) {
        const uint8_t *source = from + pgb_image_offset(recoder->from.schema, rows, section);
        void *target = to + pgb_image_offset(recoder->to, rows, section);
        if (stride[section] == old_stride[section])
            memcpy(target, source, (size_t)rows * stride[section]);
        else /* widen labels from bytes to floats */
            for (size_t row = 0; row < rows; row++)
                ((float *)target)[row] = source[row];
    }
}

void pgb_recoder_close(struct pgb_recoder *recoder)
{
    free(recoder->from.features);
    free(recoder->blank_row);
    pgb_category_map_close(&recoder->categories);
    *recoder = (struct pgb_recoder){0};
}
