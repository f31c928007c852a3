/* A page as it is stored. The chunks of the packed page, end to end, are cut into blocks that are
 * compressed and checksummed apart, so that a reader can skip the columns that it does not need.
 *
 *     | directory: blocks, then each chunk's count | block | block | ... | padding to a sector |
 *
 * Each page has its own directory, so the file's index does not grow with the number of columns. */
#ifndef PGB_PAGEFILE_DIRECTORY_H
#define PGB_PAGEFILE_DIRECTORY_H

#include "pagefile/pagefile.h"

enum {
    /* A block takes further chunks until it has this size, because tiny reads are slow. */
    PGB_MIN_BLOCK_BYTES = 1 << 14,
    /* The buffer for one read: a block's bytes, rounded out to sectors at both ends. */
    PGB_READ_BYTES = PGB_BLOCK_BYTES + 2 * PGB_SECTOR_BYTES,
};

static inline uint64_t pgb_directory_bytes(const struct pgb_schema *schema, uint64_t blocks)
{
    return blocks * sizeof(struct pgb_block) + pgb_chunk_count(schema) * sizeof(uint32_t);
}

/* Returns the most blocks in a page. Each is full, or ends where a chunk does. */
static inline uint64_t pgb_max_blocks(const struct pgb_schema *schema, uint64_t decoded_bytes)
{
    return pgb_chunk_count(schema) + decoded_bytes / PGB_BLOCK_BYTES;
}

/* Cuts a packed page into blocks, sets their decoded sizes, and returns their number. */
uint32_t pgb_cut_blocks(const struct pgb_schema *schema, const struct pgb_page_chunk *chunks,
                        struct pgb_block *blocks);

/* The functions below that return a string return what is wrong with the page, or NULL. */

/* Checks a page's directory, and makes the chunk table from it, apart from `is_loaded`. */
const char *pgb_open_directory(const struct pgb_schema *schema, const struct pgb_page *page,
                               const struct pgb_block *directory, struct pgb_page_chunk *chunks);

/* A place between two blocks of a page. */
struct pgb_block_cursor {
    uint32_t block;
    uint32_t stored_offset; /* from the start of the stored page */
    uint32_t packed_offset; /* from the start of the packed page */
};

/* Consecutive blocks that one read fetches. */
struct pgb_extent {
    struct pgb_block_cursor first;
    struct pgb_block_cursor end;
    uint32_t chunk; /* no loaded chunk before this one reaches past `end` */
};

/* Returns an empty extent, at the page's first block. */
struct pgb_extent pgb_start_extents(const struct pgb_schema *schema, const struct pgb_page *page);

/* Moves `extent` on to the next blocks that hold loaded chunks. Returns false if there are none. */
bool pgb_next_extent(const struct pgb_schema *schema, const struct pgb_page *page,
                     const struct pgb_block *directory, const struct pgb_page_chunk *chunks,
                     struct pgb_extent *extent);

#endif
