/* Leases. A slot goes round the three queues, and a fence hands it from each to the next:
 *
 *     upload --READY--> compute --USED--> download --FREE--> upload
 */
#include "stream/stream.h"

#include <sanitizer/asan_interface.h>

enum fence {
    READY,
    USED,
    FREE,
};

_Static_assert((int)PGB_BINS == PGB_SECTION_BINS && (int)PGB_LABELS == PGB_SECTION_LABELS &&
                   (int)PGB_WEIGHTS == PGB_SECTION_WEIGHTS,
               "the data planes are a page's sections");

static bool is_data(int plane)
{
    return PGB_DATA_PLANES >> plane & 1;
}

static uint64_t resident_rows(const struct pgb_stream *stream, int plane)
{
    if (is_data(plane) && stream->feed.file)
        return pgb_pagefile_first_row(stream->feed.file, stream->feed.device_pages);
    return stream->state_rows;
}

uint32_t pgb_state_stride(enum pgb_plane plane, struct pgb_task task)
{
    const uint32_t strides[PGB_PLANE_COUNT] = {
        [PGB_MARGINS] = pgb_margin_bytes(task),
        [PGB_GRADIENTS] = sizeof(struct pgb_pair),
        [PGB_NODES] = sizeof(uint32_t),
        [PGB_PRIORITIES] = sizeof(uint64_t),
    };
    return strides[plane];
}

static uint64_t rows_in(const struct pgb_stream *stream, uint64_t bytes)
{
    uint64_t row_bytes = 0;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        row_bytes += stream->stride[plane];
    return pgb_clamp(bytes / pgb_max(row_bytes, 1), 1, stream->feed.file->most_page_rows);
}

void pgb_stream_init(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_pagefile *file, struct pgb_task task, unsigned state)
{
    *stream = (struct pgb_stream){.backend = backend, .rows = file->rows};
    pgb_feed_init(&stream->feed, backend, file);
    for (enum pgb_plane plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        if (is_data(plane))
            stream->stride[plane] = file->schema.stride[plane];
        else if (state >> plane & 1)
            stream->stride[plane] = pgb_state_stride(plane, task);
    }
    stream->slot_rows = rows_in(stream, 64 * PGB_KIB);
    /* Where the device's memory is the host's, spilling from one to the other saves nothing. */
    stream->state_rows = backend->is_gpu ? 0 : stream->rows;
}

void pgb_stream_list(struct pgb_stream *stream, struct pgb_plan *plan)
{
    const uint64_t ring_rows = stream->backend->lease_slots * stream->slot_rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = stream->stride[plane];
        const uint64_t away = stream->rows - resident_rows(stream, plane);
        pgb_plan_add(plan, PGB_ON_DEVICE, is_data(plane) ? "resident pages" : "resident row state",
                     (stream->rows - away) * stride, &stream->resident[plane]);
        pgb_plan_add(plan, PGB_ON_DEVICE, "lease ring", away ? ring_rows * stride : 0,
                     &stream->ring[plane]);
        if (!is_data(plane))
            pgb_plan_add(plan, PGB_PINNED, "spilled row state", away * stride,
                         &stream->spilled[plane]);
    }
    pgb_feed_list(&stream->feed, plan);
}

/* A run of this size keeps the link busy, and the cost of launching work on it small. */
void pgb_stream_widen_slots(struct pgb_stream *stream, struct pgb_plan *plan)
{
    const uint64_t page_rows = stream->feed.file->most_page_rows;
    const uint64_t runs_a_page = pgb_divide_up(page_rows, rows_in(stream, 48 * PGB_MIB));
    pgb_plan_widen(plan, PGB_ON_DEVICE, &stream->slot_rows, pgb_divide_up(page_rows, runs_a_page),
                   4);
}

void pgb_stream_wrap(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_rows *page)
{
    *stream = (struct pgb_stream){
        .backend = backend, .rows = page->count, .state_rows = page->count, .filled = true};
    memcpy(stream->stride, page->stride, sizeof stream->stride);
    memcpy(stream->resident, page->plane, sizeof stream->resident);
}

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

static void transfer(struct pgb_stream *stream, enum pgb_queue queue, void *to, const void *from,
                     uint64_t bytes)
{
    stream->backend->ops.copy(stream->backend, queue, to, from, bytes);
    stream->link_bytes += stream->backend->is_gpu ? bytes : 0;
}

static uint8_t *spilled_at(const struct pgb_stream *stream, int plane, uint64_t row)
{
    return stream->spilled[plane] + (row - stream->state_rows) * stream->stride[plane];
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

/* Sets out the next run. It ends where a page, a slot or a resident prefix does. */
static pgb_status place_run(struct pgb_stream *stream, uint64_t slot, bool needs_image)
{
    const uint64_t first = stream->next_row;
    uint64_t end = pgb_min(stream->rows, first + PGB_MAX_RUN_ROWS);
    if (needs_image) {
        PGB_TRY(turn_to(stream, first));
        end = pgb_min(end, pgb_pagefile_first_row(stream->feed.file, stream->page + 1));
    }
    struct pgb_rows *run = &stream->runs[slot];
    *run = (struct pgb_rows){.first_row = first};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = run->stride[plane] = stream->stride[plane];
        const bool resident = first < resident_rows(stream, plane);
        const bool filling = resident && is_data(plane) && !stream->filled;
        if (stride == 0 || !(filling || (stream->reads | stream->writes) >> plane & 1))
            continue;
        run->plane[plane] = resident ? stream->resident[plane] + first * stride
                                     : stream->ring[plane] + slot * stream->slot_rows * stride;
        end = pgb_min(end, resident ? resident_rows(stream, plane) : first + stream->slot_rows);
    }
    run->count = (uint32_t)(end - first);
    stream->next_row = end;
    return PGB_OK;
}

/* Which rows pass is known only to the device, so the traffic counted is the expected share. */
static void upload_sieved(struct pgb_stream *stream, const struct pgb_rows *run)
{
    stream->backend->ops.upload_sieved(stream->backend, run,
                                       image_at(stream, PGB_BINS, run->first_row), stream->sieve);
    const double share = (double)~stream->sieve.stopped * 0x1p-64;
    stream->link_bytes += (uint64_t)(share * run->count * run->stride[PGB_BINS]);
}

static pgb_status stage(struct pgb_stream *stream)
{
    struct pgb_backend *backend = stream->backend;
    const uint64_t slot = stream->staged++ % backend->lease_slots;
    const uint64_t first = stream->next_row;
    const bool needs_image = !stream->filled || first >= resident_rows(stream, PGB_BINS);
    PGB_TRY(place_run(stream, slot, needs_image));

    const struct pgb_rows *run = &stream->runs[slot];
    poison(stream, run, false);
    backend->ops.await(backend, PGB_UPLOAD, fence_of(FREE, slot));
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t bytes = (uint64_t)run->count * run->stride[plane];
        if (!run->plane[plane])
            continue;
        if (plane == PGB_BINS && needs_image && stream->filled && stream->sieve.stopped)
            upload_sieved(stream, run);
        else if (is_data(plane) && needs_image)
            transfer(stream, PGB_UPLOAD, run->plane[plane], image_at(stream, plane, first), bytes);
        if (!is_data(plane) && first >= stream->state_rows && stream->reads >> plane & 1)
            transfer(stream, PGB_UPLOAD, run->plane[plane], spilled_at(stream, plane, first),
                     bytes);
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
    backend->ops.await(backend, PGB_COMPUTE, fence_of(READY, slot));
    *page = stream->runs[slot];
    poison(stream, page, false);
    return true;
}

void pgb_stream_release(struct pgb_stream *stream, struct pgb_rows *page)
{
    struct pgb_backend *backend = stream->backend;
    const uint64_t slot = stream->lent++ % backend->lease_slots;
    const struct pgb_rows *run = &stream->runs[slot];
    backend->ops.signal(backend, PGB_COMPUTE, fence_of(USED, slot));
    backend->ops.await(backend, PGB_DOWNLOAD, fence_of(USED, slot));
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (stream->writes >> plane & 1 && run->first_row >= stream->state_rows)
            transfer(stream, PGB_DOWNLOAD, spilled_at(stream, plane, run->first_row),
                     run->plane[plane], (uint64_t)run->count * run->stride[plane]);
    backend->ops.signal(backend, PGB_DOWNLOAD, fence_of(FREE, slot));
    poison(stream, run, true);
    *page = (struct pgb_rows){0};
}

pgb_status pgb_stream_end(struct pgb_stream *stream)
{
    PGB_TRY(stream->status);
    PGB_TRY(pgb_device_drain(stream->backend, stream->error));
    if (pgb_feed_awaits_return(&stream->feed))
        pgb_feed_return(&stream->feed);
    stream->filled = true;
    stream->passes++;
    return PGB_OK;
}
