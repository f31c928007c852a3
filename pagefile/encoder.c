/* Packs a page by column, compresses it with LZ4, and hashes its rows. */
#include "pagefile/encoder.h"

#include <stdatomic.h>
#include <xxhash.h>

#include "pagefile/transpose.h"

enum {
    TASK_BYTES = 1 << 18, /* the rows that one task hashes and transposes */
};

static struct pgb_page_builder plain_page(const struct pgb_encoder *encoder)
{
    const struct pgb_schema *schema = &encoder->pagefile->schema;
    return (struct pgb_page_builder){schema, pgb_column_layout(schema), encoder->list,
                                     encoder->second, encoder->blank.rows};
}

/* Only rows need transposing, so the caller fills everything else in the second buffer. */
void pgb_encoder_begin(struct pgb_encoder *encoder, uint64_t first_row, uint32_t rows)
{
    const struct pgb_pagefile *pagefile = encoder->pagefile;
    const struct pgb_schema *schema = &pagefile->schema;
    struct pgb_blank_page *page = &encoder->blank;
    *page = (struct pgb_blank_page){
        .first_row = first_row,
        .rows = rows,
        .section = {encoder->first},
        .packed = encoder->second,
        .entry_capacity =
            (uint32_t)pgb_most_entries(&pagefile->row_lengths, schema->stored_entries, rows),
    };
    const struct pgb_page_builder plain = plain_page(encoder);
    pgb_begin_packed_page(&plain, page->entry_capacity);
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++)
        page->section[section] = plain.page + pgb_section_offset(schema, rows, section);
    if (schema->stored_entries > 0) {
        page->offsets =
            (uint32_t *)(plain.page + pgb_page_chunks(plain.page)[PGB_SPARSE_CHUNK].offset);
        page->offsets[0] = 0;
        page->entries = page->offsets + rows + 1;
    }
}

static uint32_t task_rows(const struct pgb_encoder *encoder)
{
    const uint64_t row_bytes = pgb_page_bytes(&encoder->pagefile->schema, 1, 0);
    return (uint32_t)pgb_round_up(pgb_divide_up(TASK_BYTES, row_bytes), PGB_TILE_CODES);
}

/* Makes whichever of rows and columns the caller did not give, because digests are of rows. */
static void transpose_and_hash(void *context, size_t task, unsigned worker)
{
    struct pgb_encoder *encoder = context;
    const struct pgb_page_builder plain = plain_page(encoder);
    const struct pgb_blank_page *blank = &encoder->blank;
    const uint32_t first = (uint32_t)task * task_rows(encoder);
    const uint32_t count = (uint32_t)pgb_min(task_rows(encoder), blank->rows - first);
    const uint64_t first_row = encoder->pagefile->place.first_row + blank->first_row + first;
    const size_t row_bytes = pgb_row_stride(plain.layout);
    struct pgb_unpacking job = {.page = plain.page,
                                .page_rows = blank->rows,
                                .first_row = first,
                                .layout = plain.layout,
                                .list = plain.list};
    uint64_t digest = pgb_digest_sparse_rows(&job, first_row, count);

    /* Rows that are made from columns are needed only for hashing. Without a thread pool, each task
     * writes them over the last task's, so that they stay in the CPU cache. */
    const bool reuses_place = encoder->has_columns && !encoder->pool;
    uint8_t *rows = encoder->first + (reuses_place ? 0 : first * row_bytes);
    job.list.has_sparse_rows = false;
    if (encoder->has_columns)
        pgb_unpack_rows(&job, count, rows);
    else
        pgb_pack_columns(&plain, first, count, rows);
    encoder->digests[PGB_SECTION_BINS] +=
        digest + pgb_digest_rows(rows, row_bytes, first_row, count);
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++) {
        const size_t stride = plain.schema->stride[section];
        encoder->digests[section] +=
            pgb_digest_rows(blank->section[section] + first * stride, stride, first_row, count);
    }
}

static const uint8_t *plain_column(const struct pgb_encoder *encoder, struct pgb_page_column column)
{
    return encoder->second + pgb_page_chunks(encoder->second)[column.chunk].offset;
}

static void count_runs(void *context, size_t number, unsigned worker)
{
    const struct pgb_encoder *encoder = context;
    const struct pgb_page_column column = encoder->list.columns[number];
    struct pgb_page_chunk *chunks = (struct pgb_page_chunk *)encoder->first;
    chunks[column.chunk].count =
        pgb_count_runs(plain_column(encoder, column), encoder->blank.rows, column.stored_bits);
}

static void encode_column(void *context, size_t number, unsigned worker)
{
    const struct pgb_encoder *encoder = context;
    const struct pgb_page_column column = encoder->list.columns[number];
    const struct pgb_page_chunk chunk = pgb_page_chunks(encoder->first)[column.chunk];
    uint8_t *encoded = encoder->first + chunk.offset;
    if (chunk.count > 0)
        pgb_encode_runs(plain_column(encoder, column), encoder->blank.rows, column.stored_bits,
                        memset(encoded, 0, chunk.bytes));
    else
        memcpy(encoded, plain_column(encoder, column), chunk.bytes);
}

/* Turns the plain page in the second buffer into a packed page in the first. */
static void pack_page(struct pgb_encoder *encoder)
{
    const struct pgb_schema *schema = &encoder->pagefile->schema;
    const uint32_t rows = encoder->blank.rows;
    struct pgb_page_chunk *chunks =
        memcpy(encoder->first, encoder->second, pgb_chunk_table_bytes(schema));
    chunks[PGB_SPARSE_CHUNK].count = encoder->blank.offsets ? encoder->blank.offsets[rows] : 0;
    pgb_pool_run(encoder->pool, schema->column_count, count_runs, encoder);
    pgb_lay_out_chunks(schema, rows, chunks);
    pgb_pool_run(encoder->pool, schema->column_count, encode_column, encoder);

    /* The chunks before the columns are in the same places in both buffers. */
    const struct pgb_page_chunk sparse = chunks[PGB_SPARSE_CHUNK];
    const size_t used = sparse.bytes ? (rows + 1ULL + sparse.count) * sizeof(uint32_t) : 0;
    memset(encoder->second + sparse.offset + used, 0, sparse.bytes - used);
    pgb_pool_copy(encoder->pool, encoder->first + chunks->offset, encoder->second + chunks->offset,
                  sparse.offset + sparse.bytes - chunks->offset);
}

static void compress_block(void *context, size_t number, unsigned worker)
{
    const struct pgb_encoder *encoder = context;
    const uint32_t offset = encoder->block_starts[number].packed_offset;
    pgb_encode_block(&encoder->blocks[number], encoder->first + offset,
                     encoder->compresses ? encoder->second + offset : NULL);
}

static void compress_page(struct pgb_encoder *encoder)
{
    const struct pgb_schema *schema = &encoder->pagefile->schema;
    struct pgb_page page = {
        .rows = encoder->blank.rows,
        .entries = pgb_page_chunks(encoder->first)[PGB_SPARSE_CHUNK].count,
        .blocks = pgb_cut_blocks(schema, pgb_page_chunks(encoder->first), encoder->blocks),
    };
    for (uint32_t i = 0; i < page.blocks; i++) {
        encoder->block_starts[i].packed_offset = pgb_chunk_table_bytes(schema) + page.decoded_bytes;
        page.decoded_bytes += encoder->blocks[i].decoded_bytes;
    }
    pgb_pool_run(encoder->pool, page.blocks, compress_block, encoder);
    page.stored_bytes = (uint32_t)pgb_directory_bytes(schema, page.blocks);
    for (uint32_t i = 0; i < page.blocks; i++) {
        encoder->block_starts[i].stored_offset = page.stored_bytes;
        page.stored_bytes += encoder->blocks[i].stored_bytes;
    }
    encoder->page = page;
}

/* The directory is the blocks and then each chunk's count. The blocks have room for those. */
static void finish_directory(struct pgb_encoder *encoder)
{
    const struct pgb_schema *schema = &encoder->pagefile->schema;
    struct pgb_page *page = &encoder->page;
    uint32_t *counts = (uint32_t *)(encoder->blocks + page->blocks);
    for (uint32_t chunk = 0; chunk < pgb_chunk_count(schema); chunk++)
        counts[chunk] = pgb_page_chunks(encoder->first)[chunk].count;
    page->checksum = XXH3_64bits(encoder->blocks, pgb_directory_bytes(schema, page->blocks));
}

void pgb_encode_page(struct pgb_encoder *encoder)
{
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        encoder->digests[section] = 0;
    pgb_pool_run(encoder->pool, pgb_divide_up(encoder->blank.rows, task_rows(encoder)),
                 transpose_and_hash, encoder);
    pack_page(encoder);
    compress_page(encoder);
    finish_directory(encoder);
}

struct gathering {
    const struct pgb_encoder *encoder;
    uint8_t *stored;
};

/* A block's stored bytes are in the second buffer if it is compressed. */
static void gather_block(void *context, size_t number, unsigned worker)
{
    const struct gathering *job = context;
    const struct pgb_encoder *encoder = job->encoder;
    const struct pgb_block block = encoder->blocks[number];
    const struct pgb_block_cursor start = encoder->block_starts[number];
    const uint8_t *buffer =
        block.stored_bytes < block.decoded_bytes ? encoder->second : encoder->first;
    memcpy(job->stored + start.stored_offset, buffer + start.packed_offset, block.stored_bytes);
}

void pgb_gather_page(const struct pgb_encoder *encoder, uint8_t *stored)
{
    const struct pgb_page *page = &encoder->page;
    memcpy(stored, encoder->blocks, pgb_directory_bytes(&encoder->pagefile->schema, page->blocks));
    pgb_pool_run(encoder->pool, page->blocks, gather_block, &(struct gathering){encoder, stored});
    memset(stored + page->stored_bytes, 0,
           pgb_round_up(page->stored_bytes, PGB_SECTOR_BYTES) - page->stored_bytes);
}
