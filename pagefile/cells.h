/* Decodes and encodes the features of an ELLPACK row. */
#ifndef PGB_PAGEFILE_CELLS_H
#define PGB_PAGEFILE_CELLS_H

#include "pagefile/schema.h"

/* The indices of the features that have bins: first the packed ones, then the sparse ones. */
struct pgb_row_map {
    const struct pgb_schema *schema;
    uint32_t *features; /* heap array; each of the two parts is ascending */
    uint32_t packed_count;
    uint32_t sparse_count;
};

pgb_status pgb_map_row(struct pgb_row_map *map, const struct pgb_schema *schema, pgb_error *error);

/* An iterator over the packed fields and sparse entries of a valid row, in feature order. Each
 * pgb_next_cell sets `feature` and `code`. A `code` >= the feature's bins means missing. */
struct pgb_cell_iterator {
    const struct pgb_row_map *map;
    const uint8_t *row;
    struct pgb_entry_list entries;

    uint32_t feature;
    uint32_t code;

    uint32_t next_packed;
    uint32_t next_entry;
    bool knows_sparse;
    uint32_t sparse; /* the feature of the next sparse entry, or PGB_NO_COLUMN */
};

static inline uint32_t pgb_feature_of_entry(const struct pgb_row_map *map, uint32_t entry)
{
    if (entry == PGB_NO_ENTRY)
        return PGB_NO_COLUMN;
    const uint32_t *sparse = map->features + map->packed_count;
    for (uint32_t count = map->sparse_count; count > 1; count -= count / 2)
        sparse += map->schema->fields[sparse[count / 2]].first_entry <= entry ? count / 2 : 0;
    return *sparse;
}

static inline bool pgb_next_cell(struct pgb_cell_iterator *walk)
{
    const struct pgb_row_map *map = walk->map;
    const struct pgb_field *fields = map->schema->fields;
    const uint32_t *entry = walk->entries.at + walk->next_entry;
    if (!walk->knows_sparse)
        walk->sparse = walk->next_entry < walk->entries.count ? pgb_feature_of_entry(map, *entry)
                                                              : PGB_NO_COLUMN;
    walk->knows_sparse =
        walk->next_packed < map->packed_count && map->features[walk->next_packed] < walk->sparse;
    walk->feature = walk->knows_sparse ? map->features[walk->next_packed++] : walk->sparse;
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

/* Stores a feature's code in its packed field of `row`, or for a sparse feature that is not
 * missing, in `*next_entry`. Returns the number of entries written: 0 or 1. */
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

/* These are for rows of pgb_column_layout. The first sets every packed field to zero, and every
 * sparse entry to PGB_NO_ENTRY. */
void pgb_clear_rows(const struct pgb_schema *schema, size_t rows, uint8_t *bins);

/* Allocates such a row, in which every feature that can be missing is missing. */
pgb_status pgb_make_blank_row(const struct pgb_schema *schema, uint8_t **row, pgb_error *error);

#endif
