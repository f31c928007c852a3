/* Divides a table into pages, fills each with its bins and labels, and writes them. */
#include "base/digest.h"
#include "ingest/binner.h"
#include "pagefile/writer.h"

enum {
    TASK_ROWS = 1 << 13
};

struct job {
    struct pgb_spool *spool;
    struct pgb_binner binner;
    struct pgb_writer writer;
    uint32_t page_rows;
    struct pgb_blank_page page;
    uint32_t filled;              /* the page's rows that have their bins */
    struct pgb_failure *failures; /* for each thread */
    bool is_pinned;
};

static void store_labels(const struct job *job, size_t first, size_t rows, const float *labels)
{
    const uint32_t *ranks = pgb_label_ranks(job->binner.level_order);
    const size_t stride = job->binner.schema->stride[PGB_SECTION_LABELS];
    uint8_t *restrict bytes = job->page.section[PGB_SECTION_LABELS] + first * stride;
    for (size_t row = 0; stride == 1 && row < rows; row++)
        bytes[row] = ranks ? (uint8_t)ranks[(uint32_t)labels[row]] : (uint8_t)labels[row];
    for (size_t row = 0; stride > 1 && row < rows; row++)
        *(float *)(bytes + row * stride) =
            ranks ? (float)ranks[(uint32_t)labels[row]] : labels[row];
}

/* Fills every section but the bins, for `rows` of the page's rows. */
static pgb_status copy_sections(const struct job *job, size_t first, size_t rows, pgb_error *error)
{
    const struct pgb_spool *spool = job->spool;
    const struct pgb_blank_page *page = &job->page;
    const uint64_t first_row = page->first_row + first;
    float values[TASK_ROWS];
    const size_t targets = spool->widths[PGB_SPOOLED_LABELS];
    float *labels =
        targets > 1 ? (float *)page->section[PGB_SECTION_LABELS] + first * targets : values;
    PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_LABELS, first_row, rows, labels, error));
    if (targets == 1)
        store_labels(job, first, rows, labels);

    PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_UPPER_LABELS, first_row, rows, values, error));
    for (size_t row = 0; spool->widths[PGB_SPOOLED_UPPER_LABELS] && row < rows; row++)
        ((float *)page->section[PGB_SECTION_LABELS])[2 * (first + row) + 1] = values[row];

    PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_PLACES, first_row, rows, values, error));
    struct pgb_group_member *members = (struct pgb_group_member *)page->section[PGB_SECTION_GROUPS];
    for (size_t row = 0; spool->widths[PGB_SPOOLED_PLACES] && row < rows; row++)
        members[first + row].place = (uint16_t)values[row];

    float *weights = (float *)page->section[PGB_SECTION_WEIGHTS];
    float *margins = (float *)page->section[PGB_SECTION_OFFSETS];
    PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_WEIGHTS, first_row, rows,
                           weights + first * spool->widths[PGB_SPOOLED_WEIGHTS], error));
    return pgb_spool_copy(spool, PGB_SPOOLED_MARGINS, first_row, rows,
                          margins + first * spool->widths[PGB_SPOOLED_MARGINS], error);
}

static void fill_sections(void *context, size_t task, unsigned worker)
{
    const struct job *job = context;
    struct pgb_failure *failure = &job->failures[worker];
    const size_t first = task * TASK_ROWS;
    if (failure->status == PGB_OK)
        failure->status =
            copy_sections(job, first, pgb_min(TASK_ROWS, job->page.rows - first), &failure->error);
}

/* Sets each row's `group_rows`. It walks backwards, because the position of a query group's last
 * row gives the group's size. */
static void count_group_rows(struct pgb_group_member *members, uint32_t rows)
{
    for (uint32_t end = rows; end > 0;) {
        const uint16_t group_rows = members[end - 1].place + 1;
        for (uint32_t left = group_rows; left > 0; left--)
            members[--end].group_rows = group_rows;
    }
}

static pgb_status begin_page(struct job *job, uint64_t first_row, pgb_error *error)
{
    const struct pgb_spool *spool = job->spool;
    const uint64_t end = pgb_min(first_row + job->page_rows, spool->rows);
    /* The rows of a query group that `end` would split go to the next page. */
    float split_rows = 0;
    if (end < spool->rows)
        PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_PLACES, end, 1, &split_rows, error));
    return pgb_writer_blank_page(&job->writer, (uint32_t)(end - first_row) - (uint32_t)split_rows,
                                 &job->page, error);
}

/* The host fills the other sections while a GPU finishes the columns. */
static pgb_status end_page(struct job *job, pgb_error *error)
{
    const struct pgb_spool *spool = job->spool;
    /* A writer with several slots keeps the cores busy with earlier pages, so use one thread. */
    struct pgb_pool *pool = job->writer.slot_count == 1 ? spool->pool : NULL;
    pgb_pool_run(pool, pgb_divide_up(job->page.rows, TASK_ROWS), fill_sections, job);
    for (unsigned thread = 0; thread < pgb_pool_size(spool->pool); thread++)
        PGB_TRY(pgb_report_failure(&job->failures[thread], error));
    if (spool->widths[PGB_SPOOLED_PLACES])
        count_group_rows((struct pgb_group_member *)job->page.section[PGB_SECTION_GROUPS],
                         job->page.rows);
    struct pgb_backend *backend = job->binner.dense->setup.backend;
    if (!spool->sparse)
        PGB_TRY(backend->ops.finish(backend, PGB_COMPUTE, error));
    job->filled = 0;
    return pgb_writer_put_page(&job->writer, !spool->sparse, error);
}

static pgb_status bin_block(void *context, struct pgb_value_block block, uint64_t first_row,
                            pgb_error *error)
{
    struct job *job = context;
    struct pgb_value_block on_host = block;
    if (job->binner.schema->stored_entries > 0)
        PGB_TRY(pgb_dense_fetch(job->binner.dense, &on_host, error));
    for (uint32_t first = 0, rows = 0; first < block.rows; first += rows) {
        if (job->filled == 0)
            PGB_TRY(begin_page(job, first_row + first, error));
        rows = (uint32_t)pgb_min(block.rows - first, job->page.rows - job->filled);
        pgb_bin_columns(&job->binner, pgb_block_rows(block, first, rows), &job->page, job->filled);
        if (job->page.offsets)
            PGB_TRY(pgb_bin_entries(&job->binner, pgb_block_rows(on_host, first, rows), &job->page,
                                    job->filled, error));
        job->filled += rows;
        if (job->filled == job->page.rows)
            PGB_TRY(end_page(job, error));
    }
    return PGB_OK;
}

static pgb_status bin_sparse_table(struct job *job, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    pgb_spool_rewind_entries(spool);
    for (uint64_t row = 0; row < spool->rows; row += job->page.rows) {
        pgb_report_packing(spool->params,
                           (pgb_pack_progress){.step = "binning",
                                               .rows = row,
                                               .fraction = (double)row / (double)spool->rows});
        PGB_TRY(begin_page(job, row, error));
        for (; job->filled < job->page.rows; job->filled += spool->entries.row_count) {
            PGB_TRY(pgb_spool_read_entries(spool, job->page.rows - job->filled, error));
            pgb_bin_sparse_rows(&job->binner, &job->page, job->filled);
        }
        PGB_TRY(end_page(job, error));
    }
    return PGB_OK;
}

static pgb_status bin_table(struct job *job, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    PGB_TRY(PGB_NEW(job->failures, pgb_pool_size(spool->pool), error));
    PGB_TRY(pgb_binner_open(&job->binner, pgb_max_page_bytes(job->writer.pagefile, job->page_rows),
                            error));
    if (spool->sparse)
        return bin_sparse_table(job, error);
    /* Pinning costs more than it saves unless the blank pages are filled several times over. */
    struct pgb_writer *writer = &job->writer;
    struct pgb_backend *backend = job->binner.dense->setup.backend;
    if (spool->rows / job->page_rows >= 4ULL * writer->slot_count)
        job->is_pinned =
            backend->ops.pin(backend, writer->memory, writer->blank_bytes, NULL) == PGB_OK;
    return pgb_dense_scan(job->binner.dense,
                          &(struct pgb_scan){"binning", 0, spool->features, bin_block, job}, error);
}

/* Collective. Adds the cuts and all processes' rows to the id that their shards have in common. */
static pgb_status identify_shards(struct job *job, pgb_error *error)
{
    struct pgb_pagefile *pagefile = job->writer.pagefile;
    uint64_t digests[PGB_SECTION_COUNT];
    PGB_TRY(pgb_writer_wait(&job->writer, error));
    memcpy(digests, pagefile->digests, sizeof digests);
    PGB_TRY(pgb_allreduce_sum(job->spool->comm, digests, PGB_SECTION_COUNT, error));
    pagefile->place.set_id = pgb_hash_bytes(
        pgb_schema_digest(&pagefile->schema, pagefile->place.set_id), digests, sizeof digests);
    return PGB_OK;
}

pgb_status pgb_write_pages(const struct pgb_page_job *how, pgb_error *error)
{
    struct job job = {
        .spool = how->spool,
        .binner = {.schema = &how->pagefile->schema,
                   .level_order = how->level_order,
                   .spool = how->spool,
                   .dense = how->dense},
        .page_rows = how->page_rows,
    };
    pgb_status status = pgb_writer_open(&job.writer, how->pagefile, how->file, how->spool->pool,
                                        how->page_rows, how->slots, error);
    if (status == PGB_OK)
        status = bin_table(&job, error);
    pgb_binner_close(&job.binner);
    struct pgb_backend *backend = how->dense->setup.backend;
    if (job.is_pinned)
        backend->ops.unpin(backend, job.writer.memory);
    free(job.failures);
    if (status == PGB_OK && how->spool->comm)
        status = identify_shards(&job, error);
    if (status == PGB_OK)
        status = pgb_writer_finish(&job.writer, how->kept, error);
    pgb_writer_close(&job.writer);
    return status;
}
