/* Leases. A slot goes round the three queues, and a fence hands it from each to the next:
 *
 *     upload --READY--> compute --USED--> download --FREE--> upload
 *
 * A run that is all resident needs no fence.
 */
#include "stream/stream.h"

#include <sanitizer/asan_interface.h>

enum fence {
    READY,
    USED,
    FREE,
};

/* Under AddressSanitizer, rows that are not on loan cannot be touched, wherever they lie. */
static void poison(const struct pgb_stream *stream, const struct pgb_rows *run, bool poisoned)
{
    if (!stream->backend->host_can_address || !stream->feed.file)
        return;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const size_t bytes = run->plane[plane] ? (size_t)run->count * run->stride[plane] : 0;
        ASAN_UNPOISON_MEMORY_REGION(run->plane[plane], bytes);
        if (poisoned)
            ASAN_POISON_MEMORY_REGION(run->plane[plane], bytes);
    }
}

static unsigned fence_of(enum fence fence, uint64_t slot)
{
    return (unsigned)(slot * 3 + fence);
}

static void count_traffic(struct pgb_stream *stream, uint64_t bytes)
{
    stream->link_bytes += stream->backend->is_gpu ? bytes : 0;
}

/* Between the device and the spill, for rows that are not resident. */
static pgb_status move_state(struct pgb_stream *stream, enum pgb_queue queue, int plane,
                             const struct pgb_rows *rows, pgb_error *error)
{
    count_traffic(stream, (uint64_t)rows->count * rows->stride[plane]);
    return pgb_spill_move(&stream->spill, queue, plane, rows->first_row - stream->state_rows,
                          rows->count, rows->plane[plane], error);
}

/* Holds the image of the page with `row` in it, which is this page or a later one. */
static pgb_status turn_to(struct pgb_stream *stream, uint64_t row)
{
    struct pgb_feed *feed = &stream->feed;
    if (stream->image && row < pgb_pagefile_first_row(feed->file, stream->page + 1))
        return PGB_OK;
    if (pgb_feed_awaits_return(feed)) {
        PGB_TRY(stream->backend->ops.finish(stream->backend, PGB_UPLOAD, stream->error));
        pgb_feed_return(feed);
    }
    while (row >= pgb_pagefile_first_row(feed->file, stream->page + 1))
        stream->page++;
    return pgb_feed_take(feed, stream->page, &stream->image, stream->error);
}

static const uint8_t *image_at(const struct pgb_stream *stream, int plane, uint64_t row)
{
    const struct pgb_pagefile *file = stream->feed.file;
    const struct pgb_page *page = &file->pages[stream->page];
    return stream->image + pgb_image_offset(&file->schema, page->rows, plane) +
           (row - page->first_row) * stream->stride[plane];
}

/* The first row of the page that holds `row`. */
static uint64_t page_start(const struct pgb_pagefile *file, uint64_t row)
{
    uint64_t page = 0;
    for (uint64_t count = file->page_count + 1; count > 1; count -= count / 2)
        page += pgb_pagefile_first_row(file, page + count / 2) <= row ? count / 2 : 0;
    return pgb_pagefile_first_row(file, page);
}

/* Sets out the next run. It ends where a page, a slot or a resident prefix does, or where other
 * processes' rows come between. */
static pgb_status place_run(struct pgb_stream *stream, uint64_t slot, bool needs_image)
{
    const uint64_t first = stream->next_row;
    uint64_t end = pgb_min(stream->rows, first + PGB_MAX_RUN_ROWS);
    if (stream->feed.file)
        end = pgb_min(end, pgb_pagefile_next_gap(stream->feed.file, first));
    if (needs_image) {
        PGB_TRY(turn_to(stream, first));
        end = pgb_min(end, pgb_pagefile_first_row(stream->feed.file, stream->page + 1));
    }
    struct pgb_rows *run = &stream->runs[slot];
    *run = (struct pgb_rows){.first_row = first};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = run->stride[plane] = stream->stride[plane];
        const bool resident = first < pgb_stream_resident_rows(stream, plane);
        const bool filling = resident && pgb_stream_is_fed(stream, plane) && !stream->filled;
        if (stride == 0 || !(filling || (stream->reads | stream->writes) >> plane & 1))
            continue;
        run->plane[plane] = resident ? stream->resident[plane] + first * stride
                                     : stream->ring[plane] + slot * stream->slot_rows * stride;
        end = pgb_min(end, resident ? pgb_stream_resident_rows(stream, plane)
                                    : first + stream->slot_rows);
    }
    if (stream->stride[PGB_GROUPS])
        end = page_start(stream->feed.file, end);
    run->count = (uint32_t)(end - first);
    stream->next_row = end;
    return PGB_OK;
}

static struct pgb_rows numbered(const struct pgb_stream *stream, struct pgb_rows run)
{
    if (stream->feed.file)
        run.first_row = pgb_pagefile_row_number(stream->feed.file, run.first_row);
    return run;
}

static void upload_data(struct pgb_stream *stream, const struct pgb_rows *run, int plane)
{
    struct pgb_backend *backend = stream->backend;
    const uint8_t *image = image_at(stream, plane, run->first_row);
    const uint64_t bytes = (uint64_t)run->count * run->stride[plane];
    if (plane == PGB_BINS && stream->filled && stream->sieve.stopped &&
        !stream->feed.plan->pinning_failed) {
        const struct pgb_rows rows = numbered(stream, *run);
        backend->ops.upload_sieved(backend, &rows, image, stream->sieve);
        /* Which rows pass is known only to the device, so this counts the expected share. */
        count_traffic(stream, (uint64_t)((double)~stream->sieve.stopped * 0x1p-64 * (double)bytes));
    } else {
        backend->ops.copy(backend, PGB_UPLOAD, run->plane[plane], image, bytes);
        count_traffic(stream, bytes);
    }
}

static pgb_status stage(struct pgb_stream *stream)
{
    PGB_TRY(pgb_check_cancel(&stream->cancel, stream->error));
    struct pgb_backend *backend = stream->backend;
    const uint64_t slot = stream->staged++ % backend->lease_slots;
    const uint64_t first = stream->next_row;
    const bool needs_image =
        stream->feed.file &&
        (!stream->filled || first >= pgb_stream_resident_rows(stream, PGB_BINS));
    PGB_TRY(place_run(stream, slot, needs_image));

    const struct pgb_rows *run = &stream->runs[slot];
    stream->moves[slot] = needs_image || first >= stream->state_rows;
    stream->has_moved |= stream->moves[slot];
    if (!stream->moves[slot])
        return PGB_OK;
    poison(stream, run, false);
    backend->ops.await(backend, PGB_UPLOAD, fence_of(FREE, slot));
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const bool fed = pgb_stream_is_fed(stream, plane);
        if (run->plane[plane] && fed && needs_image)
            upload_data(stream, run, plane);
        if (run->plane[plane] && !fed && first >= stream->state_rows && stream->reads >> plane & 1)
            PGB_TRY(move_state(stream, PGB_UPLOAD, plane, run, stream->error));
    }
    backend->ops.signal(backend, PGB_UPLOAD, fence_of(READY, slot));
    poison(stream, run, true);
    return PGB_OK;
}

void pgb_stream_begin(struct pgb_stream *stream, unsigned reads, unsigned writes, pgb_error *error)
{
    stream->reads = reads;
    stream->writes = writes;
    stream->sieve = (struct pgb_sieve){0};
    stream->error = error;
    stream->next_row = 0;
    stream->staged = 0;
    stream->lent = 0;
    stream->has_moved = false;
    stream->page = 0;
    stream->image = NULL;
}

bool pgb_stream_acquire(struct pgb_stream *stream, struct pgb_rows *page)
{
    struct pgb_backend *backend = stream->backend;
    while (stream->status == PGB_OK && stream->next_row < stream->rows &&
           stream->staged < stream->lent + backend->lease_slots)
        stream->status = stage(stream);
    if (stream->status != PGB_OK || stream->lent == stream->staged)
        return false;
    const uint64_t slot = stream->lent % backend->lease_slots;
    if (stream->moves[slot])
        backend->ops.await(backend, PGB_COMPUTE, fence_of(READY, slot));
    *page = numbered(stream, stream->runs[slot]);
    poison(stream, page, false);
    return true;
}

static void write_back(struct pgb_stream *stream, uint64_t slot)
{
    struct pgb_backend *backend = stream->backend;
    const struct pgb_rows *run = &stream->runs[slot];
    backend->ops.signal(backend, PGB_COMPUTE, fence_of(USED, slot));
    backend->ops.await(backend, PGB_DOWNLOAD, fence_of(USED, slot));
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (stream->status == PGB_OK && stream->writes >> plane & 1 &&
            run->first_row >= stream->state_rows)
            stream->status = move_state(stream, PGB_DOWNLOAD, plane, run, stream->error);
    backend->ops.signal(backend, PGB_DOWNLOAD, fence_of(FREE, slot));
}

void pgb_stream_release(struct pgb_stream *stream, struct pgb_rows *page)
{
    const uint64_t slot = stream->lent++ % stream->backend->lease_slots;
    if (stream->moves[slot])
        write_back(stream, slot);
    poison(stream, &stream->runs[slot], true);
    *page = (struct pgb_rows){0};
}

pgb_status pgb_stream_end(struct pgb_stream *stream)
{
    PGB_TRY(stream->status);
    if (stream->has_moved)
        PGB_TRY(pgb_device_drain(stream->backend, stream->error));
    if (pgb_feed_awaits_return(&stream->feed))
        pgb_feed_return(&stream->feed);
    stream->filled = true;
    stream->passes++;
    return PGB_OK;
}

pgb_status pgb_stream_store(struct pgb_stream *stream, uint64_t first, const struct pgb_rows *rows,
                            pgb_error *error)
{
    struct pgb_backend *backend = stream->backend;
    const uint64_t staying = pgb_clamp(stream->state_rows, first, first + rows->count) - first;
    struct pgb_rows leaving = pgb_rows_slice(rows, (uint32_t)staying, rows->count);
    leaving.first_row = first + staying;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = stream->stride[plane];
        if (rows->plane[plane] && staying > 0)
            backend->ops.copy(backend, PGB_COMPUTE, stream->resident[plane] + first * stride,
                              rows->plane[plane], staying * stride);
        if (rows->plane[plane] && leaving.count > 0)
            PGB_TRY(move_state(stream, PGB_COMPUTE, plane, &leaving, error));
    }
    return backend->ops.finish(backend, PGB_COMPUTE, error);
}
