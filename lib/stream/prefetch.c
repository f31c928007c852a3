/* Prefetches pages from disk, and keeps the host cache of pages. */
#include "stream/stream.h"

void pgb_prefetcher_init(struct pgb_prefetcher *prefetcher, struct pgb_backend *backend,
                         const struct pgb_pagefile *file)
{
    *prefetcher = (struct pgb_prefetcher){
        .backend = backend,
        .file = file,
        .image_bytes = pgb_image_offset(&file->schema, file->max_page_rows, PGB_SECTION_COUNT),
        .scratch_memory_bytes = pgb_file_memory_bytes(&file->file),
        .read_ahead = 1,
        .read_depth = 1,
    };
}

void pgb_prefetcher_declare_buffers(struct pgb_prefetcher *prefetcher, struct pgb_plan *plan)
{
    prefetcher->plan = plan;
    const uint64_t ring_pages =
        prefetcher->host_pages < prefetcher->file->page_count ? prefetcher->read_ahead : 0;
    pgb_plan_add(plan, PGB_ON_HOST, "page cache", prefetcher->host_pages * prefetcher->image_bytes,
                 &prefetcher->cache);
    pgb_plan_add(plan, PGB_PINNED, "prefetch buffers", ring_pages * prefetcher->image_bytes,
                 &prefetcher->ring);
    pgb_plan_add(plan, PGB_ON_HOST, "compressed blocks",
                 pgb_reader_staging_bytes(prefetcher->file, (unsigned)prefetcher->read_depth),
                 &prefetcher->staging);
    pgb_plan_add(plan, PGB_ON_HOST, "pages to convert",
                 prefetcher->read_ahead * prefetcher->file->join.recode_bytes,
                 &prefetcher->recode_buffers);
    pgb_plan_add(plan, PGB_ON_HOST, "schema and index", pgb_pagefile_held_bytes(prefetcher->file),
                 NULL);
    pgb_plan_add(plan, plan->scratch_in_memory ? PGB_ON_SCRATCH : PGB_ON_HOST, "packed table",
                 prefetcher->scratch_memory_bytes, NULL);
}

void pgb_prefetcher_grow_reads(struct pgb_prefetcher *prefetcher, struct pgb_plan *plan,
                               unsigned parts)
{
    const uint64_t pages = prefetcher->file->page_count;
    const uint64_t wanted =
        pgb_clamp(192 * PGB_MIB / prefetcher->image_bytes, 3, PGB_MAX_READ_AHEAD);
    pgb_plan_grow(plan, &prefetcher->read_ahead, pgb_min(wanted, pages), parts);
    pgb_plan_grow(plan, &prefetcher->read_depth,
                  pgb_min(PGB_MAX_READ_DEPTH, prefetcher->file->block_count), parts);
}

/* Returns the page's buffer in the host cache, or NULL if the page is not cached on the host. */
static uint8_t *cache_entry(const struct pgb_prefetcher *prefetcher, uint64_t page)
{
    if (page < prefetcher->device_pages ||
        page >= prefetcher->device_pages + prefetcher->host_pages)
        return NULL;
    return prefetcher->cache + (page - prefetcher->device_pages) * prefetcher->image_bytes;
}

static void prefetch(struct pgb_prefetcher *prefetcher)
{
    const uint64_t pages = prefetcher->file->page_count;
    while (prefetcher->next_page < pages &&
           prefetcher->requested < prefetcher->returned + prefetcher->read_ahead) {
        const uint64_t slot = prefetcher->requested++ % prefetcher->read_ahead;
        struct pgb_read *read = &prefetcher->reads[slot];
        read->page = prefetcher->next_page++;
        read->is_repeat = prefetcher->requested > pages;
        read->image = cache_entry(prefetcher, read->page);
        if (!read->image)
            read->image = prefetcher->ring + slot * prefetcher->image_bytes;
        if (prefetcher->recode_buffers)
            read->spare = prefetcher->recode_buffers + slot * prefetcher->file->join.recode_bytes;
        pgb_reader_request(prefetcher->reader, read);
        if (prefetcher->next_page == pages)
            prefetcher->next_page = prefetcher->device_pages + prefetcher->host_pages;
    }
}

pgb_status pgb_prefetcher_start(struct pgb_prefetcher *prefetcher, unsigned threads,
                                pgb_error *error)
{
    PGB_TRY(pgb_reader_create(prefetcher->file, threads, (unsigned)prefetcher->read_depth,
                              prefetcher->staging, &prefetcher->reader, error));
    prefetch(prefetcher);
    return PGB_OK;
}

void pgb_prefetcher_close(struct pgb_prefetcher *prefetcher)
{
    pgb_reader_free(prefetcher->reader);
    prefetcher->reader = NULL;
    if (prefetcher->pinned_pages > 0)
        pgb_device_drain(prefetcher->backend, NULL);
    while (prefetcher->pinned_pages > 0)
        prefetcher->backend->ops.unpin(prefetcher->backend,
                                       prefetcher->cache +
                                           --prefetcher->pinned_pages * prefetcher->image_bytes);
}

pgb_status pgb_prefetcher_take(struct pgb_prefetcher *prefetcher, uint64_t page,
                               const uint8_t **image, pgb_error *error)
{
    uint8_t *cached = cache_entry(prefetcher, page);
    *image = cached;
    if (cached && prefetcher->taken >= prefetcher->file->page_count)
        return PGB_OK;
    struct pgb_read *read = &prefetcher->reads[prefetcher->taken++ % prefetcher->read_ahead];
    *image = read->image;
    PGB_TRY(pgb_reader_await(prefetcher->reader, read, error));
    if (prefetcher->relabel) {
        const uint32_t rows = prefetcher->file->pages[page].rows;
        prefetcher->relabel(
            prefetcher->relabel_context, prefetcher->file,
            read->image + pgb_image_offset(&prefetcher->file->schema, rows, PGB_SECTION_LABELS),
            rows);
    }
    if (cached && page == prefetcher->device_pages + prefetcher->pinned_pages)
        prefetcher->pinned_pages += pgb_plan_pin(prefetcher->plan, cached, prefetcher->image_bytes);
    return PGB_OK;
}

bool pgb_prefetcher_awaits_return(const struct pgb_prefetcher *prefetcher)
{
    return prefetcher->returned < prefetcher->taken;
}

void pgb_prefetcher_return(struct pgb_prefetcher *prefetcher)
{
    prefetcher->returned = prefetcher->taken;
    prefetch(prefetcher);
}
