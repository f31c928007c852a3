/* Packs pages of rows by column, compresses them with LZ4, and writes them to a page file. */
#include "pagefile/writer.h"

#include <stdatomic.h>
#include <xxhash.h>

#include "base/system.h"
#include "pagefile/metadata.h"
#include "pagefile/transpose.h"

enum {
    TASK_BYTES = 1 << 18, /* the rows that one task hashes and transposes */
};

static uint64_t max_blocks(uint64_t page_bytes, uint64_t columns)
{
    return PGB_FIRST_COLUMN_CHUNK + columns + page_bytes / PGB_BLOCK_BYTES + 1;
}

/* Each buffer holds any form of a page. Besides the rows, that is padding for each chunk, and
 * either the chunk table or the directory. */
static uint64_t buffer_bytes(uint64_t page_bytes, uint64_t columns)
{
    const uint64_t block_bytes = PGB_CHUNK_ALIGNMENT + sizeof(struct pgb_block) + sizeof(uint32_t);
    return pgb_round_up(page_bytes + max_blocks(page_bytes, columns) * block_bytes,
                        PGB_SECTOR_BYTES);
}

uint64_t pgb_writer_bytes(uint64_t page_bytes, uint64_t columns)
{
    return 3 * buffer_bytes(page_bytes, columns) +
           max_blocks(page_bytes, columns) *
               (sizeof(struct pgb_block) + sizeof(struct pgb_block_cursor)) +
           columns * sizeof(struct pgb_page_column);
}

pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t max_page_rows, pgb_error *error)
{
    const struct pgb_schema *schema = &pagefile->schema;
    *writer = (struct pgb_writer){.pagefile = pagefile, .file = file, .pool = pool};
    const uint64_t page_bytes = pgb_max_page_bytes(pagefile, max_page_rows);
    const uint64_t bytes = buffer_bytes(page_bytes, schema->column_count);
    const uint64_t blocks = max_blocks(page_bytes, schema->column_count);
    void *memory = NULL;
    PGB_TRY(
        pgb_system_allocate(pgb_writer_bytes(page_bytes, schema->column_count), &memory, error));
    writer->first = memory;
    writer->second = writer->first + bytes;
    writer->stored = writer->second + bytes;
    writer->blocks = (struct pgb_block *)(writer->stored + bytes);
    writer->block_starts = (struct pgb_block_cursor *)(writer->blocks + blocks);
    writer->list =
        pgb_list_columns(schema, NULL, (struct pgb_page_column *)(writer->block_starts + blocks));
    pagefile->pages_offset = pgb_metadata_pages_offset(pagefile);
    pgb_file_bypass_cache(file, true);
    return PGB_OK;
}

static struct pgb_page_builder plain_page(const struct pgb_writer *writer)
{
    const struct pgb_schema *schema = &writer->pagefile->schema;
    return (struct pgb_page_builder){schema, pgb_column_layout(schema), writer->list,
                                     writer->second, writer->blank.rows};
}

/* Only the columns need transposing, so the caller fills everything else in the second buffer. */
struct pgb_blank_page pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows)
{
    const struct pgb_pagefile *pagefile = writer->pagefile;
    const struct pgb_schema *schema = &pagefile->schema;
    struct pgb_blank_page *page = &writer->blank;
    *page = (struct pgb_blank_page){
        .first_row = pagefile->rows, .rows = rows, .section = {writer->first}};
    const struct pgb_page_builder plain = plain_page(writer);
    pgb_begin_packed_page(
        &plain, (uint32_t)pgb_most_entries(&pagefile->row_lengths, schema->stored_entries, rows));
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++)
        page->section[section] = plain.page + pgb_section_offset(schema, rows, section);
    if (schema->stored_entries > 0) {
        page->offsets =
            (uint32_t *)(plain.page + pgb_page_chunks(plain.page)[PGB_SPARSE_CHUNK].offset);
        page->offsets[0] = 0;
        page->entries = page->offsets + rows + 1;
    }
    return *page;
}

/* The encoding of one page. */
struct job {
    struct pgb_writer *writer;
    struct pgb_blank_page blank;
    struct pgb_page_builder plain;
    uint32_t task_rows;
    _Atomic uint64_t digests[PGB_SECTION_COUNT];
};

static void transpose_rows(void *context, size_t task, unsigned worker)
{
    struct job *job = context;
    const struct pgb_schema *schema = job->plain.schema;
    const uint32_t first = (uint32_t)task * job->task_rows;
    const uint32_t count = (uint32_t)pgb_min(job->task_rows, job->blank.rows - first);
    const uint64_t first_row = job->blank.first_row + first;
    const size_t row_bytes = pgb_row_stride(job->plain.layout);
    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        const size_t stride = section == PGB_SECTION_BINS ? row_bytes : schema->stride[section];
        job->digests[section] +=
            pgb_digest_rows(job->blank.section[section] + first * stride, stride, first_row, count);
    }
    const struct pgb_unpacking sparse_rows = {.page = job->plain.page,
                                              .page_rows = job->blank.rows,
                                              .first_row = first,
                                              .list = job->plain.list};
    job->digests[PGB_SECTION_BINS] += pgb_digest_sparse_rows(&sparse_rows, first_row, count);
    pgb_pack_columns(&job->plain, first, count,
                     job->blank.section[PGB_SECTION_BINS] + first * row_bytes);
}

static void count_runs(void *context, size_t number, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_page_column column = job->plain.list.columns[number];
    const uint8_t *plain = job->plain.page + pgb_page_chunks(job->plain.page)[column.chunk].offset;
    struct pgb_page_chunk *chunks = (struct pgb_page_chunk *)job->writer->first;
    chunks[column.chunk].count = pgb_count_runs(plain, job->blank.rows, column.stored_bits);
}

static void encode_column(void *context, size_t number, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_page_column column = job->plain.list.columns[number];
    const uint8_t *plain = job->plain.page + pgb_page_chunks(job->plain.page)[column.chunk].offset;
    const struct pgb_page_chunk chunk = pgb_page_chunks(job->writer->first)[column.chunk];
    uint8_t *encoded = job->writer->first + chunk.offset;
    if (chunk.count > 0)
        pgb_encode_runs(plain, job->blank.rows, column.stored_bits,
                        memset(encoded, 0, chunk.bytes));
    else
        memcpy(encoded, plain, chunk.bytes);
}

/* Turns the rows in the first buffer into a packed page there. */
static void pack_page(struct job *job)
{
    struct pgb_writer *writer = job->writer;
    const struct pgb_schema *schema = job->plain.schema;
    const uint32_t rows = job->blank.rows;
    pgb_pool_run(writer->pool, pgb_divide_up(rows, job->task_rows), transpose_rows, job);

    struct pgb_page_chunk *chunks =
        memcpy(writer->first, writer->second, pgb_chunk_table_bytes(schema));
    chunks[PGB_SPARSE_CHUNK].count = job->blank.offsets ? job->blank.offsets[rows] : 0;
    pgb_pool_run(writer->pool, schema->column_count, count_runs, job);
    pgb_lay_out_chunks(schema, rows, chunks);
    pgb_pool_run(writer->pool, schema->column_count, encode_column, job);

    /* The chunks before the columns are in the same places in both buffers. */
    const struct pgb_page_chunk sparse = chunks[PGB_SPARSE_CHUNK];
    const size_t used = sparse.bytes ? (rows + 1ULL + sparse.count) * sizeof(uint32_t) : 0;
    memset(writer->second + sparse.offset + used, 0, sparse.bytes - used);
    pgb_pool_copy(writer->pool, writer->first + chunks->offset, writer->second + chunks->offset,
                  sparse.offset + sparse.bytes - chunks->offset);
}

/* Returns a block's stored bytes, which are in the second buffer if it is compressed. */
static const uint8_t *stored_form(const struct pgb_writer *writer, size_t number)
{
    const struct pgb_block *block = &writer->blocks[number];
    return (block->stored_bytes < block->decoded_bytes ? writer->second : writer->first) +
           writer->block_starts[number].packed_offset;
}

static void compress_block(void *context, size_t number, unsigned worker)
{
    const struct pgb_writer *writer = context;
    const uint32_t offset = writer->block_starts[number].packed_offset;
    pgb_encode_block(&writer->blocks[number], writer->first + offset, writer->second + offset);
}

/* Compresses the packed page, and returns its entry for the index, without the checksum. */
static struct pgb_page compress_page(struct pgb_writer *writer)
{
    const struct pgb_schema *schema = &writer->pagefile->schema;
    struct pgb_page page = {
        .rows = writer->blank.rows,
        .entries = pgb_page_chunks(writer->first)[PGB_SPARSE_CHUNK].count,
        .blocks = pgb_cut_blocks(schema, pgb_page_chunks(writer->first), writer->blocks),
    };
    for (uint32_t i = 0; i < page.blocks; i++) {
        writer->block_starts[i].packed_offset = pgb_chunk_table_bytes(schema) + page.decoded_bytes;
        page.decoded_bytes += writer->blocks[i].decoded_bytes;
    }
    pgb_pool_run(writer->pool, page.blocks, compress_block, writer);
    page.stored_bytes = (uint32_t)pgb_directory_bytes(schema, page.blocks);
    for (uint32_t i = 0; i < page.blocks; i++) {
        writer->block_starts[i].stored_offset = page.stored_bytes;
        page.stored_bytes += writer->blocks[i].stored_bytes;
    }
    return page;
}

static void gather_block(void *context, size_t number, unsigned worker)
{
    const struct pgb_writer *writer = context;
    memcpy(writer->stored + writer->block_starts[number].stored_offset, stored_form(writer, number),
           writer->blocks[number].stored_bytes);
}

/* Puts the directory and the blocks in the buffer that is written, and sets the page's checksum. */
static void gather_page(struct pgb_writer *writer, struct pgb_page *page)
{
    const struct pgb_schema *schema = &writer->pagefile->schema;
    struct pgb_block *directory =
        memcpy(writer->stored, writer->blocks, page->blocks * sizeof *writer->blocks);
    uint32_t *counts = (uint32_t *)(directory + page->blocks);
    for (uint32_t chunk = 0; chunk < pgb_chunk_count(schema); chunk++)
        counts[chunk] = pgb_page_chunks(writer->first)[chunk].count;
    page->checksum = XXH3_64bits(directory, pgb_directory_bytes(schema, page->blocks));
    pgb_pool_run(writer->pool, page->blocks, gather_block, writer);
    memset(writer->stored + page->stored_bytes, 0,
           pgb_round_up(page->stored_bytes, PGB_SECTOR_BYTES) - page->stored_bytes);
}

static void *write_page(void *argument)
{
    struct pgb_writer *writer = argument;
    writer->failure.status = pgb_file_write(
        writer->file, writer->stored, pgb_round_up(writer->page.stored_bytes, PGB_SECTOR_BYTES),
        writer->page.offset, &writer->failure.error);
    return NULL;
}

static pgb_status await_write(struct pgb_writer *writer, pgb_error *error)
{
    if (writer->writing)
        pthread_join(writer->thread, NULL);
    writer->writing = false;
    return pgb_report_failure(&writer->failure, error);
}

pgb_status pgb_writer_put_page(struct pgb_writer *writer, pgb_error *error)
{
    struct pgb_pagefile *pagefile = writer->pagefile;
    const struct pgb_schema *schema = &pagefile->schema;
    struct job job = {
        .writer = writer,
        .blank = writer->blank,
        .plain = plain_page(writer),
        .task_rows = (uint32_t)pgb_round_up(pgb_divide_up(TASK_BYTES, pgb_page_bytes(schema, 1, 0)),
                                            PGB_TILE_CODES),
    };
    pack_page(&job);
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        pagefile->digests[section] += job.digests[section];
    struct pgb_page page = compress_page(writer);

    PGB_TRY(await_write(writer, error));
    gather_page(writer, &page);
    PGB_TRY(pgb_pagefile_add_page(pagefile, page, error));
    writer->page = pagefile->pages[pagefile->page_count - 1];
    const int code = pthread_create(&writer->thread, NULL, write_page, writer);
    if (code)
        return PGB_FAIL_THREAD(error, code);
    writer->writing = true;
    return PGB_OK;
}

pgb_status pgb_writer_finish(struct pgb_writer *writer, struct pgb_kept_writer *kept,
                             pgb_error *error)
{
    PGB_TRY(await_write(writer, error));
    /* Free the page buffers first, so that the serialized metadata fits in the same budget. */
    free(writer->first);
    writer->first = NULL;
    pgb_file_bypass_cache(writer->file, false);
    const struct pgb_pagefile *pagefile = writer->pagefile;
    if (kept)
        PGB_TRY(pgb_kept_writer_finish(kept, writer->file,
                                       pagefile->pages_offset + pagefile->pages_bytes, error));
    return pgb_metadata_write(writer->pagefile, writer->file, error);
}

void pgb_writer_close(struct pgb_writer *writer)
{
    await_write(writer, NULL);
    free(writer->first);
    *writer = (struct pgb_writer){0};
}
