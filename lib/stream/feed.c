/* Read-ahead and the host cache. */
#include "stream/feed.h"

void pgb_feed_init(struct pgb_feed *feed, struct pgb_backend *backend,
                   const struct pgb_pagefile *file)
{
    *feed = (struct pgb_feed){
        .backend = backend,
        .file = file,
        .image_bytes = pgb_image_offset(&file->schema, file->most_page_rows, PGB_SECTION_COUNT),
        .scratch_memory_bytes = pgb_file_memory_bytes(&file->file),
        .read_ahead = 1,
        .read_depth = 1,
    };
}

void pgb_feed_list(struct pgb_feed *feed, struct pgb_plan *plan)
{
    feed->plan = plan;
    const uint64_t ring_pages = feed->host_pages < feed->file->page_count ? feed->read_ahead : 0;
    pgb_plan_add(plan, PGB_ON_HOST, "pages", feed->host_pages * feed->image_bytes, &feed->cache);
    pgb_plan_add(plan, PGB_PINNED, "page ring", ring_pages * feed->image_bytes, &feed->ring);
    pgb_plan_add(plan, PGB_ON_HOST, "compressed blocks",
                 pgb_reader_staging_bytes(feed->file, (unsigned)feed->read_depth), &feed->staging);
    pgb_plan_add(plan, PGB_ON_HOST, "pages to convert",
                 feed->read_ahead * feed->file->join.landing_bytes, &feed->landing);
    pgb_plan_add(plan, PGB_ON_HOST, "schema and index", pgb_pagefile_held_bytes(feed->file), NULL);
    pgb_plan_add(plan, plan->scratch_in_memory ? PGB_ON_SCRATCH : PGB_ON_HOST, "packed table",
                 feed->scratch_memory_bytes, NULL);
}

void pgb_feed_widen_reads(struct pgb_feed *feed, struct pgb_plan *plan, unsigned parts)
{
    const uint64_t pages = feed->file->page_count;
    const uint64_t ahead = pgb_clamp(192 * PGB_MIB / feed->image_bytes, 3, PGB_MAX_READ_AHEAD);
    pgb_plan_widen(plan, &feed->read_ahead, pgb_min(ahead, pages), parts);
    pgb_plan_widen(plan, &feed->read_depth, pgb_min(PGB_MAX_READ_DEPTH, feed->file->block_count),
                   parts);
}

/* NULL if the page is not one of those cached. */
static uint8_t *cache_entry(const struct pgb_feed *feed, uint64_t page)
{
    if (page < feed->device_pages || page >= feed->device_pages + feed->host_pages)
        return NULL;
    return feed->cache + (page - feed->device_pages) * feed->image_bytes;
}

static void read_ahead(struct pgb_feed *feed)
{
    const uint64_t pages = feed->file->page_count;
    while (feed->next_page < pages && feed->requested < feed->returned + feed->read_ahead) {
        const uint64_t slot = feed->requested++ % feed->read_ahead;
        struct pgb_read *read = &feed->reads[slot];
        read->page = feed->next_page++;
        read->is_repeat = feed->requested > pages;
        read->image = cache_entry(feed, read->page);
        if (!read->image)
            read->image = feed->ring + slot * feed->image_bytes;
        if (feed->landing)
            read->spare = feed->landing + slot * feed->file->join.landing_bytes;
        pgb_reader_request(feed->reader, read);
        if (feed->next_page == pages)
            feed->next_page = feed->device_pages + feed->host_pages;
    }
}

pgb_status pgb_feed_start(struct pgb_feed *feed, unsigned threads, pgb_error *error)
{
    PGB_TRY(pgb_reader_create(feed->file, threads, (unsigned)feed->read_depth, feed->staging,
                              &feed->reader, error));
    read_ahead(feed);
    return PGB_OK;
}

void pgb_feed_close(struct pgb_feed *feed)
{
    pgb_reader_free(feed->reader);
    feed->reader = NULL;
    if (feed->pinned_pages > 0)
        pgb_device_drain(feed->backend, NULL);
    while (feed->pinned_pages > 0)
        feed->backend->ops.unpin(feed->backend,
                                 feed->cache + --feed->pinned_pages * feed->image_bytes);
}

pgb_status pgb_feed_take(struct pgb_feed *feed, uint64_t page, const uint8_t **image,
                         pgb_error *error)
{
    uint8_t *cached = cache_entry(feed, page);
    *image = cached;
    if (cached && feed->taken >= feed->file->page_count)
        return PGB_OK;
    struct pgb_read *read = &feed->reads[feed->taken++ % feed->read_ahead];
    *image = read->image;
    PGB_TRY(pgb_reader_await(feed->reader, read, error));
    if (feed->relabel) {
        const uint32_t rows = feed->file->pages[page].rows;
        feed->relabel(feed->relabel_context, feed->file,
                      read->image + pgb_image_offset(&feed->file->schema, rows, PGB_SECTION_LABELS),
                      rows);
    }
    if (cached && page == feed->device_pages + feed->pinned_pages)
        feed->pinned_pages += pgb_plan_pin(feed->plan, cached, feed->image_bytes);
    return PGB_OK;
}

bool pgb_feed_awaits_return(const struct pgb_feed *feed)
{
    return feed->returned < feed->taken;
}

void pgb_feed_return(struct pgb_feed *feed)
{
    feed->returned = feed->taken;
    read_ahead(feed);
}
