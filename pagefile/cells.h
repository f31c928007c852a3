/* Taking an ELLPACK row apart into its features' codes, and putting one together. */
#ifndef PGB_PAGEFILE_CELLS_H
#define PGB_PAGEFILE_CELLS_H

#include "pagefile/schema.h"

/* The features that have bins, ascending: the packed ones, and then the listed. */
struct pgb_row_map {
    const struct pgb_schema *schema;
    uint32_t *features; /* on the heap */
    uint32_t packed_count;
    uint32_t listed_count;
};

/* It leaves out the packed fields that lie before `first_bit`. */
pgb_status pgb_map_row(struct pgb_row_map *map, const struct pgb_schema *schema, uint32_t first_bit,
                       pgb_error *error);

/* A walk over a sound row's packed fields and its entries, merged in the order of their features.
 * A packed field's code may be that of a missing value, or beyond it. */
struct pgb_cell_walk {
    const struct pgb_row_map *map;
    const uint8_t *row;
    uint32_t entries; /* how many to look at */

    uint32_t feature;
    uint32_t code;

    uint32_t next_packed;
    uint32_t next_entry;
    bool knows_listed;
    uint32_t listed; /* the feature of the next entry, or PGB_NO_COLUMN */
};

static inline uint32_t pgb_feature_of_entry(const struct pgb_row_map *map, uint32_t entry)
{
    if (entry == PGB_NO_ENTRY)
        return PGB_NO_COLUMN;
    const uint32_t *listed = map->features + map->packed_count;
    for (uint32_t count = map->listed_count; count > 1; count -= count / 2)
        listed += map->schema->fields[listed[count / 2]].first_entry <= entry ? count / 2 : 0;
    return *listed;
}

static inline bool pgb_next_cell(struct pgb_cell_walk *walk)
{
    const struct pgb_row_map *map = walk->map;
    const struct pgb_field *fields = map->schema->fields;
    const uint32_t *entry = pgb_row_entries(walk->row, map->schema->layout) + walk->next_entry;
    if (!walk->knows_listed)
        walk->listed =
            walk->next_entry < walk->entries ? pgb_feature_of_entry(map, *entry) : PGB_NO_COLUMN;
    walk->knows_listed =
        walk->next_packed < map->packed_count && map->features[walk->next_packed] < walk->listed;
    walk->feature = walk->knows_listed ? map->features[walk->next_packed++] : walk->listed;
    if (walk->feature == PGB_NO_COLUMN)
        return false;
    const struct pgb_field field = fields[walk->feature];
    walk->code = field.bits ? pgb_read_code(walk->row, field.first_bit, field.bits)
                            : *entry - field.first_entry;
    walk->next_entry += field.bits == 0;
    return true;
}

static inline uint32_t *pgb_entries_to_fill(const struct pgb_schema *schema, uint8_t *row)
{
    return (uint32_t *)(row + schema->layout.packed_bytes);
}

/* Returns how many entries it added: 0 or 1. */
static inline uint32_t pgb_put_code(struct pgb_field field, uint32_t code, uint8_t *row,
                                    uint32_t *next_entry)
{
    if (field.bits) {
        const uint32_t shift = field.first_bit % 8;
        uint8_t *byte = &row[field.first_bit / 8];
        *byte = (uint8_t)((*byte & ~(((1U << field.bits) - 1) << shift)) | code << shift);
        return 0;
    }
    if (code < field.bins)
        *next_entry = field.first_entry + code;
    return code < field.bins;
}

/* Gives rows zeros for fields, and no entries. */
void pgb_clear_rows(const struct pgb_schema *schema, size_t rows, uint8_t *bins);

/* Makes, on the heap, a row whose values are all missing. */
pgb_status pgb_make_blank_row(const struct pgb_schema *schema, uint8_t **row, pgb_error *error);

#endif
