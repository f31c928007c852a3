/* Sizes the chunks of a packed page (math/packed.h), and reads and writes their codes on the host.
 *
 * A feature mask has a bit for each feature of a schema. NULL stands for all features. */
#ifndef PGB_PAGEFILE_CHUNKS_H
#define PGB_PAGEFILE_CHUNKS_H

#include "math/packed.h"
#include "pagefile/schema.h"

enum {
    /* The most codes that one call reads or writes: a multiple of both 8 and a run group's rows. */
    PGB_TILE_CODES = 3 * PGB_RUN_GROUP_ROWS,
};

/* Room for a tile of codes, and for a few on each side that are decoded with them. */
struct pgb_code_tile {
    uint16_t codes[PGB_TILE_CODES + 8];
};

static inline bool pgb_has_feature(const uint8_t *mask, uint32_t feature)
{
    return !mask || pgb_read_code(mask, feature, 1);
}

static inline void pgb_add_feature(uint8_t *mask, uint32_t feature)
{
    mask[feature / 8] |= (uint8_t)(1U << feature % 8);
}

static inline size_t pgb_feature_mask_bytes(const struct pgb_schema *schema)
{
    return pgb_divide_up(schema->columns.feature_count, 8);
}

static inline uint32_t pgb_chunk_count(const struct pgb_schema *schema)
{
    return PGB_FIRST_COLUMN_CHUNK + schema->column_count;
}

static inline uint32_t pgb_chunk_table_bytes(const struct pgb_schema *schema)
{
    return pgb_chunk_count(schema) * sizeof(struct pgb_page_chunk);
}

/* Returns the size of the buffer for a packed page whose chunks take `decoded_bytes`. It has room
 * for the last codes to be read 16 bytes at a time, and is whole sectors so that it can be pinned
 * alone. */
static inline uint64_t pgb_page_buffer_bytes(const struct pgb_schema *schema,
                                             uint64_t decoded_bytes)
{
    return pgb_round_up(pgb_chunk_table_bytes(schema) + decoded_bytes + 16, PGB_SECTOR_BYTES);
}

/* Returns where a section other than the bins starts, in a packed page of `rows` rows. */
uint64_t pgb_section_offset(const struct pgb_schema *schema, uint64_t rows, int section);

/* Returns the size of a column's chunk. `runs` is 0 for a plain column. */
uint64_t pgb_column_bytes(uint32_t rows, uint32_t runs, uint32_t bits);

/* Returns an upper bound on the size of all the chunks of a page of `rows` rows, whose sparse rows
 * have `entries` entries. */
uint64_t pgb_max_decoded_bytes(const struct pgb_schema *schema, uint64_t rows, uint64_t entries);

/* Given each chunk's `count`, sets its offset and size, and returns where the last one ends.
 * Returns 0 if a count is impossible, which includes runs that would not be smaller than a plain
 * column. */
uint64_t pgb_lay_out_chunks(const struct pgb_schema *schema, uint32_t rows,
                            struct pgb_page_chunk *chunks);

/* Whether a feature in `mask` has values in a page's sparse rows. */
bool pgb_needs_sparse_rows(const struct pgb_schema *schema, const uint8_t *mask);

/* Sets `is_loaded` for the chunks that hold the features in `mask`, and for the other sections. */
void pgb_select_chunks(const struct pgb_schema *schema, const uint8_t *mask,
                       struct pgb_page_chunk *chunks);

/* Lists the features in `mask` for unpacking. `columns` has room for schema->column_count. */
struct pgb_column_list pgb_list_columns(const struct pgb_schema *schema, const uint8_t *mask,
                                        struct pgb_page_column *columns);

/* Decodes up to PGB_TILE_CODES codes, from number `first` on, and returns their place in `tile`. */
const uint16_t *pgb_read_codes(const uint8_t *packed, uint32_t bits, uint32_t first, uint32_t count,
                               struct pgb_code_tile *tile);

/* Encodes up to PGB_TILE_CODES codes from the start of `tile` as number `first` on, which must be a
 * multiple of 8. The last byte is padded with zeros. */
void pgb_write_codes(uint8_t *packed, uint32_t bits, uint32_t first, uint32_t count,
                     struct pgb_code_tile *tile);

/* Like pgb_read_codes, for rows of a column that is either plain or run-length encoded. */
const uint16_t *pgb_read_column(const struct pgb_unpacking *job, struct pgb_page_column column,
                                uint32_t first_row, uint32_t count, struct pgb_code_tile *tile);

/* Returns the number of runs in a plain column, or 0 if storing them would save too little. */
uint32_t pgb_count_runs(const uint8_t *plain, uint32_t rows, uint32_t bits);

/* Run-length encodes a plain column into the zeroed chunk at `encoded`. */
void pgb_encode_runs(const uint8_t *plain, uint32_t rows, uint32_t bits, uint8_t *encoded);

#endif
