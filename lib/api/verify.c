/* Verifies page files: reads every page, and continues past damaged ones to report them all. */
#include <inttypes.h>

#include "base/number.h"
#include "base/system.h"
#include "pagefile/pagefile.h"
#include "pagefile/reader.h"
#include "pagefile/shards.h"
#include "params/params.h"

struct job {
    const struct pgb_pagefile *file;
    struct pgb_pool *pool;
    struct pgb_failure *failures; /* for each worker, its first among the current page's blocks */
    uint8_t *image;
    uint8_t *staging; /* one block-sized read buffer per worker */
    uint64_t page;
    uint64_t digests[PGB_SECTION_COUNT];
};

static pgb_status allocate_buffers(struct job *job, const struct pgb_params *params,
                                   pgb_error *error)
{
    const struct pgb_pagefile *file = job->file;
    const uint64_t budget = pgb_params_host_budget(params);
    const uint64_t image_bytes =
        pgb_image_offset(&file->schema, file->max_page_rows, PGB_SECTION_COUNT);
    const uint64_t least = pgb_pagefile_held_bytes(file) + image_bytes + PGB_BLOCK_BYTES;
    if (budget < least)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "a page of %s does not fit; the smallest that works is @{host_memory=%s}",
                        file->file.name, pgb_size_text(least).text);
    const uint64_t threads =
        pgb_min(pgb_params_threads(params), 1 + (budget - least) / PGB_BLOCK_BYTES);
    void *memory = NULL;
    PGB_TRY(pgb_system_allocate(image_bytes + threads * PGB_BLOCK_BYTES, &memory, error));
    job->image = memory;
    job->staging = job->image + image_bytes;
    PGB_TRY(PGB_NEW(job->failures, threads, error));
    return pgb_pool_create((unsigned)threads, &job->pool, error);
}

static void read_block(void *context, size_t number, unsigned worker)
{
    const struct job *job = context;
    struct pgb_failure *failure = &job->failures[worker];
    const struct pgb_block *block =
        &job->file->blocks[job->file->pages[job->page].first_block + number];
    if (failure->status == PGB_OK)
        failure->status =
            pgb_read_block(job->file, job->page, block, job->image + block->image_offset,
                           job->staging + (size_t)worker * PGB_BLOCK_BYTES, &failure->error);
}

static pgb_status check_page(struct job *job, pgb_error *error)
{
    pgb_status status = PGB_OK;
    pgb_pool_run(job->pool, job->file->pages[job->page].blocks, read_block, job);
    for (unsigned number = 0; number < pgb_pool_size(job->pool); number++) {
        if (job->failures[number].status != PGB_OK)
            status = pgb_report_failure(&job->failures[number], error);
        job->failures[number].status = PGB_OK;
    }
    PGB_TRY(status);
    const char *flaw = pgb_validate_page(job->file, job->page, job->image);
    if (flaw)
        return pgb_fail_damaged_page(job->file, job->page, flaw, error);
    pgb_add_digests(job->file, job->page, job->image, job->pool, job->digests);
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
    if (memcmp(job->digests, file->digests, sizeof job->digests) != 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s: the rows are not those that were packed; pack the file again",
                        file->file.name);
    return PGB_OK;
}

static pgb_status verify_file(const pgb_params *params, const struct pgb_pagefile *file,
                              pgb_damage_fn *report, void *context, pgb_error *error)
{
    struct job job = {.file = file};
    const pgb_status status = check_pages(&job, params, report, context, error);
    pgb_pool_free(job.pool);
    free(job.failures);
    free(job.image);
    return status;
}

pgb_status pgb_data_verify(const pgb_params *params, const pgb_data *data, pgb_damage_fn *report,
                           void *context, pgb_error *error)
{
    if (!data->pagefile.join.files)
        return verify_file(params, &data->pagefile, report, context, error);
    for (size_t i = 0; i < data->shards.count; i++)
        PGB_TRY(verify_file(params, &data->shards.items[i].file, report, context, error));
    return PGB_OK;
}
