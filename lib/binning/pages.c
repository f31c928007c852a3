/* See pages.h. */
#include "binning/pages.h"

#include "binning/encode.h"
#include "pagefile/writer.h"

struct job {
    struct pgb_spool *spool;
    struct pgb_encoder encoder;
    struct pgb_writer writer;
    struct pgb_blank_page page;

    /* Rows that lie in both the spool's loaded block and the page being filled. */
    size_t block_row;
    size_t page_row;
    size_t rows;
};

/* Some of those rows, for one thread. */
struct tile {
    const struct job *job;
    size_t first;
    size_t rows;
};

static const float *spooled(struct tile tile, int section, uint32_t part)
{
    const struct pgb_spool *spool = tile.job->spool;
    return pgb_spool_column(spool, spool->first_column[section] + part) + tile.job->block_row +
           tile.first;
}

static size_t stride_of(struct tile tile, int section)
{
    return tile.job->encoder.schema->stride[section];
}

static void *paged(struct tile tile, int section)
{
    return tile.job->page.section[section] +
           (tile.job->page_row + tile.first) * stride_of(tile, section);
}

static void fill_bins(struct tile tile)
{
    const struct job *job = tile.job;
    uint8_t *bins = paged(tile, PGB_SECTION_BINS);
    if (!job->spool->sparse)
        pgb_encode_dense(&job->encoder, job->spool, job->block_row + tile.first, tile.rows, bins);
    for (size_t row = 0; job->spool->sparse && row < tile.rows; row++)
        pgb_encode_sparse(&job->encoder, job->spool->entries.rows[tile.first + row],
                          bins + row * stride_of(tile, PGB_SECTION_BINS));
}

static void fill_floats(struct tile tile, int section)
{
    const uint32_t width = pgb_spool_width(tile.job->spool, section);
    float *stored = paged(tile, section);
    for (uint32_t part = 0; part < width; part++) {
        const float *values = spooled(tile, section, part);
        for (size_t row = 0; row < tile.rows; row++)
            stored[row * width + part] = values[row];
    }
}

static void fill_labels(struct tile tile)
{
    const uint32_t *ranks = pgb_label_ranks(tile.job->encoder.coding);
    const float *labels = spooled(tile, PGB_SECTION_LABELS, 0);
    const size_t stride = stride_of(tile, PGB_SECTION_LABELS);
    if (stride == 1) {
        uint8_t *bytes = paged(tile, PGB_SECTION_LABELS);
        for (size_t row = 0; row < tile.rows; row++)
            bytes[row] = ranks ? (uint8_t)ranks[(uint32_t)labels[row]] : (uint8_t)labels[row];
        return;
    }
    fill_floats(tile, PGB_SECTION_LABELS);
    float *floats = paged(tile, PGB_SECTION_LABELS);
    for (size_t row = 0; ranks && row < tile.rows; row++)
        floats[row * stride / sizeof(float)] = (float)ranks[(uint32_t)labels[row]];
}

static void fill_places(struct tile tile)
{
    struct pgb_member *members = paged(tile, PGB_SECTION_GROUPS);
    const float *places = spooled(tile, PGB_SECTION_GROUPS, 0);
    for (size_t row = 0; row < tile.rows; row++)
        members[row].place = (uint16_t)places[row];
}

static void fill_tile(void *context, size_t number, unsigned worker)
{
    const struct job *job = context;
    const size_t first = number * PGB_TILE_ROWS;
    const struct tile tile = {job, first, pgb_min(PGB_TILE_ROWS, job->rows - first)};
    fill_bins(tile);
    fill_labels(tile);
    fill_floats(tile, PGB_SECTION_WEIGHTS);
    fill_floats(tile, PGB_SECTION_OFFSETS);
    if (stride_of(tile, PGB_SECTION_GROUPS))
        fill_places(tile);
}

/* A group's last row tells its length. */
static void count_group_rows(struct pgb_member *members, uint32_t rows)
{
    for (uint32_t end = rows; end > 0;) {
        const uint16_t group_rows = members[end - 1].place + 1;
        for (uint32_t left = group_rows; left > 0; left--)
            members[--end].group_rows = group_rows;
    }
}

static pgb_status fill_page(struct job *job, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    for (job->page_row = 0; job->page_row < job->page.rows; job->page_row += job->rows) {
        const uint64_t row = job->page.first_row + job->page_row;
        job->block_row = row % spool->block_rows;
        job->rows = pgb_min(spool->block_rows - job->block_row, job->page.rows - job->page_row);
        if (job->block_row == 0)
            PGB_TRY(pgb_spool_load(spool, row / spool->block_rows, error));
        if (spool->sparse) {
            PGB_TRY(pgb_spool_read_entries(spool, job->rows, error));
            job->rows = spool->entries.row_count;
        }
        pgb_pool_run(spool->pool, pgb_divide_up(job->rows, PGB_TILE_ROWS), fill_tile, job);
    }
    if (pgb_spool_width(spool, PGB_SECTION_GROUPS))
        count_group_rows((struct pgb_member *)job->page.section[PGB_SECTION_GROUPS],
                         job->page.rows);
    return PGB_OK;
}

static pgb_status write_each(struct job *job, uint32_t page_rows, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    pgb_entries_rewind(&spool->entries);
    for (uint64_t first = 0; first < spool->rows; first += job->page.rows) {
        const uint64_t end = pgb_min(first + page_rows, spool->rows);
        float split_rows = 0; /* the next row's place in its group */
        if (end < spool->rows && pgb_spool_width(spool, PGB_SECTION_GROUPS))
            PGB_TRY(pgb_spool_copy(spool, spool->first_column[PGB_SECTION_GROUPS], end, 1,
                                   &split_rows, error));
        job->page =
            pgb_writer_blank_page(&job->writer, (uint32_t)(end - first) - (uint32_t)split_rows);
        PGB_TRY(fill_page(job, error));
        PGB_TRY(pgb_writer_put_page(&job->writer, error));
    }
    return PGB_OK;
}

pgb_status pgb_write_pages(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                           const struct pgb_coding *coding, uint32_t page_rows,
                           const struct pgb_file *file, pgb_error *error)
{
    struct job job = {.spool = spool};
    pgb_status status = pgb_writer_open(&job.writer, pagefile, file, spool->pool, page_rows, error);
    if (status == PGB_OK)
        status = pgb_encoder_open(&job.encoder, &pagefile->schema, coding, spool->sparse, error);
    if (status == PGB_OK)
        status = write_each(&job, page_rows, error);
    pgb_encoder_close(&job.encoder);
    if (status == PGB_OK)
        status = pgb_writer_finish(&job.writer, error);
    pgb_writer_close(&job.writer);
    return status;
}
