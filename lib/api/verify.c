/* Verifies page files: reads every page, and continues past damaged ones to report them all. */
#include <inttypes.h>
#include <stdatomic.h>

#include "base/number.h"
#include "base/pool.h"
#include "pagefile/loader.h"
#include "pagefile/shards.h"
#include "pagefile/version_1.h"
#include "params/params.h"

enum {
    TASK_BYTES = 1 << 18 /* the rows that one task unpacks and hashes */
};

struct job {
    const struct pgb_pagefile *file;
    struct pgb_pool *pool;
    struct pgb_page_loader loader;
    struct pgb_unpacking packed; /* the current page */
    uint32_t task_rows;
    uint8_t *rows; /* room for one task's rows, for each worker */
    uint64_t page;
    _Atomic uint64_t digests[PGB_SECTION_COUNT];
};

static pgb_status allocate_buffers(struct job *job, const struct pgb_params *params,
                                   pgb_error *error)
{
    const struct pgb_pagefile *file = job->file;
    const uint64_t budget = pgb_params_host_budget(params);
    const struct pgb_unpacking padded = {.layout = file->schema.layout};
    const uint64_t stride = pgb_row_stride(pgb_unpacking_for_digest(file, padded).layout);
    job->task_rows = (uint32_t)pgb_min(pgb_divide_up(TASK_BYTES, stride), file->max_page_rows);
    const uint64_t task_bytes = job->task_rows * stride;
    const uint64_t least =
        pgb_pagefile_held_bytes(file) + pgb_page_loader_bytes(file, 1) + task_bytes;
    if (budget < least)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "a page of %s does not fit; the smallest that works is @{host_memory=%s}",
                        file->file.name, pgb_size_text(least).text);
    const unsigned threads = (unsigned)pgb_min(
        pgb_params_threads(params), 1 + (budget - least) / (PGB_READ_BYTES + task_bytes));
    PGB_TRY(PGB_NEW(job->rows, threads * task_bytes, error));
    PGB_TRY(pgb_page_loader_open(&job->loader, file, NULL, threads, error));
    return pgb_pool_create(threads, &job->pool, error);
}

static void digest_rows(void *context, size_t task, unsigned worker)
{
    struct job *job = context;
    const struct pgb_schema *schema = &job->file->schema;
    struct pgb_unpacking packed = job->packed;
    packed.first_row = (uint32_t)task * job->task_rows;
    const uint32_t count = (uint32_t)pgb_min(job->task_rows, packed.page_rows - packed.first_row);
    const uint64_t first_row =
        job->file->place.first_row + job->file->pages[job->page].first_row + packed.first_row;
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++) {
        const size_t stride = schema->stride[section];
        const uint8_t *start = packed.page + pgb_section_offset(schema, packed.page_rows, section);
        job->digests[section] +=
            pgb_digest_rows(start + packed.first_row * stride, stride, first_row, count);
    }
    const struct pgb_unpacking hashed = pgb_unpacking_for_digest(job->file, packed);
    const size_t stride = pgb_row_stride(hashed.layout);
    uint8_t *rows = job->rows + (size_t)worker * job->task_rows * stride;
    pgb_unpack_rows(&hashed, count, rows);
    job->digests[PGB_SECTION_BINS] += pgb_digest_rows(rows, stride, first_row, count);
    if (!hashed.list.has_sparse_rows)
        job->digests[PGB_SECTION_BINS] += pgb_digest_sparse_rows(&packed, first_row, count);
}

static pgb_status check_page(struct job *job, pgb_error *error)
{
    PGB_TRY(pgb_load_page(&job->loader, job->page, &job->packed, error));
    pgb_pool_run(job->pool, pgb_divide_up(job->packed.page_rows, job->task_rows), digest_rows, job);
    return PGB_OK;
}

static pgb_status check_pages(struct job *job, const struct pgb_params *params,
                              pgb_damage_fn *report, void *context, pgb_error *error)
{
    const struct pgb_pagefile *file = job->file;
    uint64_t damaged = 0;
    PGB_TRY(allocate_buffers(job, params, error));
    for (job->page = 0; job->page < file->page_count; job->page++) {
        const struct pgb_page *page = &file->pages[job->page];
        pgb_error page_error;
        PGB_TRY(pgb_check_cancel(&params->cancel, error));
        const pgb_status status = check_page(job, &page_error);
        if (status == PGB_OK)
            continue;
        if (!report)
            return PGB_FAIL(error, status, "%s", page_error.message);
        damaged++;
        report(context, &(pgb_damage){sizeof(pgb_damage), job->page, page->first_row, page->rows,
                                      page_error.message});
    }
    if (damaged > 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s: %" PRIu64 " of %zu pages cannot be read; copy or pack the file again",
                        file->file.name, damaged, file->page_count);
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        if (job->digests[section] != file->digests[section])
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s: the rows are not those that were packed; pack the file again",
                            file->file.name);
    return PGB_OK;
}

static pgb_status check_kept_column(const struct pgb_pagefile *file, uint32_t column,
                                    const struct pgb_params *params, pgb_error *error)
{
    struct pgb_kept_reader reader;
    pgb_status status = pgb_kept_reader_open(&reader, file, column, 0, error);
    for (uint64_t row = 0; status == PGB_OK && row < file->rows; row++) {
        const char *text = NULL;
        status = pgb_read_kept_cell(&reader, &text, error);
        if (status == PGB_OK && reader.cells_left == 0)
            status = pgb_check_cancel(&params->cancel, error);
    }
    pgb_kept_reader_close(&reader);
    return status;
}

static pgb_status verify_file(const pgb_params *params, const struct pgb_pagefile *file,
                              pgb_damage_fn *report, void *context, pgb_error *error)
{
    struct job job = {.file = file};
    pgb_status status = check_pages(&job, params, report, context, error);
    pgb_pool_free(job.pool);
    pgb_page_loader_close(&job.loader);
    free(job.rows);
    for (uint32_t column = 0; status == PGB_OK && column < file->kept.column_count; column++)
        status = check_kept_column(file, column, params, error);
    return status;
}

pgb_status pgb_data_verify(const pgb_params *params, const pgb_data *data, pgb_damage_fn *report,
                           void *context, pgb_error *error)
{
    data = data->base ? data->base : data;
    if (!data->pagefile.join.files)
        return verify_file(params, &data->pagefile, report, context, error);
    for (size_t i = 0; i < data->shards.count; i++)
        PGB_TRY(verify_file(params, &data->shards.items[i].file, report, context, error));
    return PGB_OK;
}
