/* Prefetches pages from disk, sizes the page caches, and keeps the one on the host. */
#include "stream/prefetch.h"

#include "pagefile/view.h"

void pgb_prefetcher_init(struct pgb_prefetcher *prefetcher, struct pgb_backend *backend,
                         const struct pgb_pagefile *file)
{
    *prefetcher = (struct pgb_prefetcher){
        .backend = backend,
        .file = file,
        .scratch_memory_bytes = pgb_file_memory_bytes(&file->file),
        .read_ahead = 1,
        .read_depth = 1,
    };
}

void pgb_prefetcher_declare_buffers(struct pgb_prefetcher *prefetcher, struct pgb_plan *plan)
{
    const struct pgb_pagefile *file = prefetcher->file;
    const uint64_t first = pgb_device_pages(prefetcher);
    const uint64_t end = pgb_cached_pages(prefetcher);
    const uint64_t ring_pages = end - first < file->page_count ? prefetcher->read_ahead : 0;
    prefetcher->plan = plan;
    pgb_plan_add(plan, PGB_ON_HOST, "page cache", pgb_pagefile_packed_bytes(file, first, end),
                 &prefetcher->cache);
    pgb_plan_add(plan, PGB_PINNED, "prefetch buffers", ring_pages * file->max_packed_bytes,
                 &prefetcher->ring);
    pgb_plan_add(
        plan, PGB_ON_HOST, "compressed blocks",
        prefetcher->scan ? 0 : pgb_reader_staging_bytes(file, (unsigned)prefetcher->read_depth),
        &prefetcher->staging);
    pgb_plan_add(plan, PGB_ON_HOST,
                 file->join.recode_bytes || file->view ? "pages to convert" : "compressed blocks",
                 prefetcher->scan ? pgb_view_workspace_bytes(file)
                                  : prefetcher->read_ahead * pgb_reader_workspace_bytes(file),
                 &prefetcher->workspaces);
    pgb_plan_add(plan, PGB_ON_HOST, "schema and index", pgb_feature_mask_bytes(&file->schema),
                 &prefetcher->features);
    pgb_plan_add(plan, PGB_ON_HOST, "schema and index", pgb_pagefile_held_bytes(file), NULL);
    pgb_plan_add(plan, plan->scratch_in_memory ? PGB_ON_SCRATCH : PGB_ON_HOST, "packed table",
                 prefetcher->scratch_memory_bytes, NULL);
}

void pgb_prefetcher_grow_reads(struct pgb_prefetcher *prefetcher, struct pgb_plan *plan,
                               unsigned parts)
{
    const struct pgb_pagefile *file = prefetcher->file;
    if (prefetcher->scan)
        return;
    const uint64_t page_bytes =
        pgb_page_bytes(&file->schema, file->max_page_rows, file->max_page_entries);
    /* Pages in memory have no latency to hide, and a buffer takes longer to pin than to fill. */
    const uint64_t wanted = pgb_pagefile_in_memory_bytes(file) > 0
                                ? pgb_clamp(file->page_count / 16, 2, 10)
                                : pgb_clamp(192 * PGB_MIB / page_bytes, 3, PGB_MAX_READ_AHEAD);
    pgb_plan_grow(plan, &prefetcher->read_ahead, pgb_min(wanted, file->page_count), parts);
    const uint64_t reads = file->page_count + file->pages_bytes / PGB_BLOCK_BYTES;
    pgb_plan_grow(plan, &prefetcher->read_depth, pgb_min(PGB_MAX_READ_DEPTH, reads), parts);
}

void pgb_prefetcher_grow_caches(struct pgb_prefetcher *prefetcher, uint64_t unpacked_bytes,
                                struct pgb_plan *plan, unsigned parts)
{
    const uint64_t pages = prefetcher->file->page_count;
    const bool is_gpu = prefetcher->backend->is_gpu;
    /* Keep all pages as rows if they fit. If not, prefetching comes before a partial cache. */
    const bool all_fit = pgb_plan_try_grow(plan, &prefetcher->unpacked_pages, pages, parts);
    pgb_prefetcher_grow_reads(prefetcher, plan, 2 * parts);
    /* A shared scan has one cache on the host for all its users, and gets the memory that is left.
     */
    if (prefetcher->scan && !is_gpu)
        return;
    /* On the CPU, device memory is host memory, so its packed pages are those of the host cache. */
    uint64_t *packed = is_gpu ? &prefetcher->packed_pages : &prefetcher->host_pages;
    /* A packed page is unpacked again in every pass, which pays only if it is much smaller. */
    if (!all_fit && prefetcher->file->packed_bytes <= unpacked_bytes / 4 * 3)
        pgb_plan_grow(plan, packed, pages, parts);
    /* If no page or every page is cached packed, spare memory keeps the first ones unpacked. */
    if (*packed == 0 || *packed == pages)
        pgb_plan_grow(plan, &prefetcher->unpacked_pages, pages, parts);
    if (is_gpu && !prefetcher->scan)
        pgb_plan_grow(plan, &prefetcher->host_pages, pages - pgb_device_pages(prefetcher), parts);
}

/* Returns the page's buffer in the host cache, or NULL if the page is not cached on the host. */
static uint8_t *cache_entry(const struct pgb_prefetcher *prefetcher, uint64_t page)
{
    const uint64_t first = pgb_device_pages(prefetcher);
    if (page < first || page >= pgb_cached_pages(prefetcher))
        return NULL;
    return prefetcher->cache + pgb_pagefile_packed_bytes(prefetcher->file, first, page);
}

static void prefetch(struct pgb_prefetcher *prefetcher)
{
    const struct pgb_pagefile *file = prefetcher->file;
    while (prefetcher->next_page < file->page_count &&
           prefetcher->requested < prefetcher->returned + prefetcher->read_ahead) {
        const uint64_t slot = prefetcher->requested++ % prefetcher->read_ahead;
        struct pgb_read *read = &prefetcher->reads[slot];
        const uint64_t page = prefetcher->next_page++;
        read->page = file->share.first_page + page;
        read->features = page < pgb_cached_pages(prefetcher) ? NULL : prefetcher->features;
        read->packed = cache_entry(prefetcher, page);
        if (!read->packed)
            read->packed = prefetcher->ring + slot * file->max_packed_bytes;
        read->workspace = prefetcher->workspaces + slot * pgb_reader_workspace_bytes(file);
        if (!prefetcher->scan)
            pgb_reader_request(prefetcher->reader, read);
        if (prefetcher->next_page == file->page_count)
            prefetcher->next_page = pgb_cached_pages(prefetcher);
    }
}

pgb_status pgb_prefetcher_start(struct pgb_prefetcher *prefetcher, unsigned threads,
                                pgb_error *error)
{
    memset(prefetcher->features, 0xff, pgb_feature_mask_bytes(&prefetcher->file->schema));
    if (!prefetcher->scan)
        PGB_TRY(pgb_reader_create(pgb_whole_file(prefetcher->file), threads,
                                  (unsigned)prefetcher->read_depth, prefetcher->staging,
                                  &prefetcher->reader, error));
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
        prefetcher->backend->ops.unpin(
            prefetcher->backend,
            cache_entry(prefetcher, pgb_device_pages(prefetcher) + --prefetcher->pinned_pages));
}

pgb_status pgb_prefetcher_select(struct pgb_prefetcher *prefetcher, const uint8_t *features,
                                 pgb_error *error)
{
    const size_t bytes = pgb_feature_mask_bytes(&prefetcher->file->schema);
    if (prefetcher->scan)
        memcpy(prefetcher->features, features, bytes);
    if (memcmp(prefetcher->features, features, bytes) == 0)
        return PGB_OK;
    bool needs_more = false;
    for (size_t byte = 0; byte < bytes; byte++)
        needs_more |= (features[byte] & ~prefetcher->features[byte]) != 0;

    /* The reads in flight use the old mask, so they must end before it changes. */
    for (uint64_t i = prefetcher->taken; i < prefetcher->requested; i++) {
        struct pgb_read *read = &prefetcher->reads[i % prefetcher->read_ahead];
        if (read->features)
            PGB_TRY(pgb_reader_await(prefetcher->reader, read, error));
    }
    memcpy(prefetcher->features, features, bytes);
    for (uint64_t i = prefetcher->taken; needs_more && i < prefetcher->requested; i++) {
        struct pgb_read *read = &prefetcher->reads[i % prefetcher->read_ahead];
        if (read->features)
            pgb_reader_request(prefetcher->reader, read);
    }
    return PGB_OK;
}

pgb_status pgb_prefetcher_take(struct pgb_prefetcher *prefetcher, uint64_t page,
                               const uint8_t **packed, pgb_error *error)
{
    const struct pgb_pagefile *file = prefetcher->file;
    uint8_t *cached = cache_entry(prefetcher, page);
    *packed = cached;
    if (cached && prefetcher->taken >= file->page_count)
        return PGB_OK;
    struct pgb_read *read = &prefetcher->reads[prefetcher->taken++ % prefetcher->read_ahead];
    *packed = read->packed;
    PGB_TRY(prefetcher->scan ? pgb_shared_scan_read(prefetcher->scan, file, page, read->features,
                                                    read->packed, read->workspace, error)
                             : pgb_reader_await(prefetcher->reader, read, error));
    if (prefetcher->relabel) {
        const uint32_t rows = file->pages[page].rows;
        prefetcher->relabel(
            prefetcher->relabel_context, file,
            read->packed + pgb_section_offset(&file->schema, rows, PGB_SECTION_LABELS), rows);
    }
    if (cached && page == pgb_device_pages(prefetcher) + prefetcher->pinned_pages)
        prefetcher->pinned_pages +=
            pgb_plan_pin(prefetcher->plan, cached, pgb_pagefile_packed_bytes(file, page, page + 1));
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
