/* Cuts a packed page into blocks, and finds the blocks that a read needs. */
#include "pagefile/directory.h"

#include <xxhash.h>

uint32_t pgb_cut_blocks(const struct pgb_schema *schema, const struct pgb_page_chunk *chunks,
                        struct pgb_block *blocks)
{
    uint32_t count = 0;
    bool is_open = false; /* the last block is small chunks, and has room for another */
    for (const struct pgb_page_chunk *chunk = chunks; chunk < chunks + pgb_chunk_count(schema);
         chunk++) {
        const bool is_small = chunk->bytes < PGB_MIN_BLOCK_BYTES;
        for (uint32_t left = chunk->bytes, bytes = 0; left > 0; left -= bytes) {
            if (!is_open || !is_small)
                blocks[count++] = (struct pgb_block){0};
            bytes = (uint32_t)pgb_min(left, PGB_BLOCK_BYTES);
            blocks[count - 1].decoded_bytes += bytes;
            is_open = is_small && blocks[count - 1].decoded_bytes < PGB_MIN_BLOCK_BYTES;
        }
    }
    return count;
}

const char *pgb_open_directory(const struct pgb_schema *schema, const struct pgb_page *page,
                               const struct pgb_block *directory, struct pgb_page_chunk *chunks)
{
    uint64_t stored_bytes = pgb_directory_bytes(schema, page->blocks);
    if (XXH3_64bits(directory, stored_bytes) != page->checksum)
        return PGB_BAD_CHECKSUM;
    uint64_t decoded_bytes = 0;
    bool possible = true;
    for (const struct pgb_block *block = directory; block < directory + page->blocks; block++) {
        possible &= pgb_block_is_possible(*block, PGB_BLOCK_BYTES);
        stored_bytes += block->stored_bytes;
        decoded_bytes += block->decoded_bytes;
    }
    const uint32_t *counts = (const uint32_t *)(directory + page->blocks);
    for (uint32_t chunk = 0; chunk < pgb_chunk_count(schema); chunk++)
        chunks[chunk].count = counts[chunk];
    possible &= chunks[PGB_SPARSE_CHUNK].count == page->entries;
    possible &= stored_bytes == page->stored_bytes && decoded_bytes == page->decoded_bytes &&
                pgb_lay_out_chunks(schema, page->rows, chunks) ==
                    pgb_chunk_table_bytes(schema) + decoded_bytes;
    return possible ? NULL : "its directory does not add up";
}

struct pgb_extent pgb_start_extents(const struct pgb_schema *schema, const struct pgb_page *page)
{
    const struct pgb_block_cursor start = {
        .stored_offset = (uint32_t)pgb_directory_bytes(schema, page->blocks),
        .packed_offset = pgb_chunk_table_bytes(schema),
    };
    return (struct pgb_extent){.first = start, .end = start};
}

/* Whether a loaded chunk overlaps the bytes from `start` to `end`. Moves `*next` past the chunks
 * that no later block needs. */
static bool is_needed(const struct pgb_page_chunk *chunks, uint32_t count, uint32_t *next,
                      uint32_t start, uint32_t end)
{
    while (*next < count && (!chunks[*next].is_loaded || chunks[*next].bytes == 0 ||
                             chunks[*next].offset + chunks[*next].bytes <= start))
        ++*next;
    return *next < count && chunks[*next].offset < end;
}

bool pgb_next_extent(const struct pgb_schema *schema, const struct pgb_page *page,
                     const struct pgb_block *directory, const struct pgb_page_chunk *chunks,
                     struct pgb_extent *extent)
{
    bool found = false;
    for (struct pgb_block_cursor at = extent->end; at.block < page->blocks;) {
        const struct pgb_block_cursor after = {
            at.block + 1,
            at.stored_offset + directory[at.block].stored_bytes,
            at.packed_offset + directory[at.block].decoded_bytes,
        };
        /* Reads are whole sectors, so a shorter gap costs nothing to read through. */
        if (found && (after.stored_offset - extent->first.stored_offset > PGB_BLOCK_BYTES ||
                      at.stored_offset - extent->end.stored_offset >= PGB_SECTOR_BYTES))
            break;
        if (is_needed(chunks, pgb_chunk_count(schema), &extent->chunk, at.packed_offset,
                      after.packed_offset)) {
            extent->first = found ? extent->first : at;
            extent->end = after;
            found = true;
        }
        at = after;
    }
    return found;
}
