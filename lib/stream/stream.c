/* Sizes a stream's buffers, and moves batches of rows through its transfer slots. Each slot passes
 * through the three device queues, and a fence orders each hand-over:
 *
 *     upload --READY--> compute --USED--> download --FREE--> upload
 *
 * A packed page is uploaded with its first batch, and each batch is unpacked when it is leased. A
 * batch that is entirely on the device, packed or not, needs no fences. */
#include "stream/stream.h"

#include <sanitizer/asan_interface.h>

_Static_assert((int)PGB_BINS == PGB_SECTION_BINS && (int)PGB_LABELS == PGB_SECTION_LABELS &&
                   (int)PGB_WEIGHTS == PGB_SECTION_WEIGHTS &&
                   (int)PGB_OFFSETS == PGB_SECTION_OFFSETS && (int)PGB_GROUPS == PGB_SECTION_GROUPS,
               "the data planes are a page's sections");

void pgb_set_state_strides(uint32_t stride[PGB_PLANE_COUNT], struct pgb_objective objective,
                           struct pgb_tree_extent trees)
{
    stride[PGB_MARGINS] = pgb_margin_bytes(objective);
    if (trees.depth == 0)
        return;
    stride[PGB_GRADIENTS] = trees.outputs * sizeof(struct pgb_pair);
    /* Rows stop one level above the deepest leaves, so there are 2^depth - 1 node ids. */
    stride[PGB_NODES] = trees.depth <= 8 ? 1 : trees.depth <= 16 ? 2 : 4;
}

static uint64_t max_batch_rows(const struct pgb_stream *stream)
{
    return stream->prefetcher.file ? stream->prefetcher.file->max_page_rows : stream->expected_rows;
}

/* Returns the rows of a batch of `bytes`, if a long row has `entries` entries in the batch's pool.
 */
static uint64_t rows_in(const struct pgb_stream *stream, uint64_t bytes, uint64_t entries)
{
    const bool has_pool = stream->prefetcher.file && stream->layout.has_long_rows;
    const uint64_t row_bytes =
        pgb_stream_row_bytes(stream, PGB_ALL_PLANES) + (has_pool ? entries * sizeof(uint32_t) : 0);
    return pgb_clamp(bytes / pgb_max(row_bytes, 1), 1, max_batch_rows(stream));
}

uint64_t pgb_stream_row_bytes(const struct pgb_stream *stream, unsigned planes)
{
    uint64_t bytes = 0;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        bytes += planes >> plane & 1 ? stream->stride[plane] : 0;
    return bytes;
}

static void set_minimum_sizes(struct pgb_stream *stream)
{
    stream->slot_rows = stream->stride[PGB_GROUPS]
                            ? max_batch_rows(stream)
                            : rows_in(stream, 64 * PGB_KIB, stream->schema->layout.row_entries);
    stream->spill =
        (struct pgb_spill){.backend = stream->backend, .bounce_bytes = PGB_MIN_BOUNCE_BYTES};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        stream->spill.stride[plane] =
            pgb_stream_is_file_plane(stream, plane) ? 0 : stream->stride[plane];
}

void pgb_stream_init(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_pagefile *file, struct pgb_objective objective,
                     struct pgb_tree_extent trees, uint64_t sample_rows)
{
    const uint64_t rows = pgb_pagefile_own_rows(file);
    const struct pgb_layout layout = pgb_choose_row_layout(file, sample_rows);
    *stream = (struct pgb_stream){.backend = backend,
                                  .schema = &file->schema,
                                  .layout = backend->is_gpu ? pgb_align_rows(layout) : layout,
                                  .capacity = rows,
                                  .expected_rows = rows,
                                  .rows = rows};
    pgb_prefetcher_init(&stream->prefetcher, backend, file);
    stream->unpacker =
        (struct pgb_unpacker){.prefetcher = &stream->prefetcher, .layout = stream->layout};
    memcpy(stream->stride, file->schema.stride, sizeof file->schema.stride);
    stream->stride[PGB_BINS] = (uint32_t)pgb_row_stride(stream->layout);
    pgb_set_state_strides(stream->stride, objective, trees);
    set_minimum_sizes(stream);
}

void pgb_stream_init_sample(struct pgb_stream *stream, const struct pgb_stream *data,
                            uint64_t expected_rows, uint64_t capacity,
                            const uint32_t stride[PGB_PLANE_COUNT])
{
    *stream = (struct pgb_stream){.backend = data->backend,
                                  .schema = data->schema,
                                  .layout = data->layout,
                                  .capacity = capacity,
                                  .expected_rows = expected_rows};
    memcpy(stream->stride, stride, sizeof stream->stride);
    set_minimum_sizes(stream);
}

/* Data is unpacked on the compute queue, after the work on the batch before, so it needs one slot.
 */
static uint64_t slots_for(const struct pgb_stream *stream, int plane)
{
    return pgb_stream_is_file_plane(stream, plane) ? 1 : stream->backend->lease_slots;
}

void pgb_stream_declare_buffers(struct pgb_stream *stream, struct pgb_plan *plan)
{
    const char *state = stream->prefetcher.file ? "row state" : "sample";
    if (stream->stride[PGB_GROUPS])
        stream->state_rows = pgb_pagefile_first_row(stream->prefetcher.file, stream->state_pages);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = stream->stride[plane];
        const uint64_t resident = pgb_stream_resident_rows(stream, plane);
        const uint64_t ring_rows = slots_for(stream, plane) * stream->slot_rows;
        pgb_plan_add(plan, PGB_ON_DEVICE,
                     pgb_stream_is_file_plane(stream, plane) ? "page cache" : state,
                     resident * stride, &stream->resident[plane]);
        pgb_plan_add(plan, PGB_ON_DEVICE, "transfer buffers",
                     resident < stream->capacity ? ring_rows * stride : 0, &stream->ring[plane]);
    }
    stream->spill.rows = stream->capacity - stream->state_rows;
    stream->spill.expected_rows =
        stream->expected_rows - pgb_min(stream->expected_rows, stream->state_rows);
    pgb_spill_declare_buffers(&stream->spill, plan, state);
    if (!stream->prefetcher.file)
        return;
    pgb_prefetcher_declare_buffers(&stream->prefetcher, plan);
    pgb_unpacker_declare_buffers(&stream->unpacker, plan, stream->slot_rows);
    pgb_plan_add(plan, PGB_ON_HOST, "schema and index", pgb_feature_mask_bytes(stream->schema),
                 &stream->features);
}

/* Aims for batches of up to 48 MiB, which saturate the link and amortize kernel launches. */
void pgb_stream_grow_slots(struct pgb_stream *stream, struct pgb_plan *plan)
{
    if (stream->prefetcher.file)
        pgb_unpacker_grow(&stream->unpacker, plan);
    const uint64_t batches = pgb_divide_up(
        max_batch_rows(stream), rows_in(stream, 48 * PGB_MIB, stream->layout.mean_entries));
    pgb_plan_grow(plan, &stream->slot_rows, pgb_divide_up(max_batch_rows(stream), batches), 4);
}

void pgb_stream_grow_state(struct pgb_stream *stream, struct pgb_plan *plan, unsigned parts)
{
    if (stream->stride[PGB_GROUPS])
        pgb_plan_grow(plan, &stream->state_pages, stream->prefetcher.file->page_count, parts);
    else
        pgb_plan_grow(plan, &stream->state_rows, stream->expected_rows, parts);
    pgb_spill_grow(&stream->spill, plan, parts);
}

void pgb_stream_grow_caches(struct pgb_stream *stream, struct pgb_plan *plan, unsigned parts)
{
    struct pgb_prefetcher *prefetcher = &stream->prefetcher;
    /* A second staging buffer lets uploads overlap compute, which gains more than a cached page. */
    if (stream->unpacker.staging_pages > 0)
        pgb_plan_grow(plan, &stream->unpacker.staging_pages, PGB_MAX_STAGING_PAGES, parts);
    pgb_prefetcher_grow_caches(prefetcher, pgb_unpacked_bytes(prefetcher->file, stream->layout),
                               plan, parts);
}

bool pgb_stream_is_resident(const struct pgb_stream *stream)
{
    return stream->state_rows >= stream->expected_rows &&
           pgb_stream_resident_rows(stream, PGB_BINS) >= stream->expected_rows;
}

pgb_status pgb_stream_start(struct pgb_stream *stream, const struct pgb_params *params,
                            pgb_error *error)
{
    stream->cancel = params->cancel;
    PGB_TRY(pgb_spill_start(&stream->spill, params->text.scratch, error));
    return stream->prefetcher.file
               ? pgb_prefetcher_start(&stream->prefetcher, pgb_params_threads(params), error)
               : PGB_OK;
}

void pgb_stream_close(struct pgb_stream *stream)
{
    pgb_prefetcher_close(&stream->prefetcher);
    pgb_spill_close(&stream->spill);
}

enum fence {
    READY,
    USED,
    FREE,
};

/* Poisons or unpoisons a batch for AddressSanitizer, to catch any access outside its lease. */
static void poison(const struct pgb_stream *stream, const struct pgb_rows *batch, bool poisoned)
{
    if (!stream->backend->host_can_address || !stream->prefetcher.file)
        return;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const size_t bytes = batch->plane[plane] ? (size_t)batch->count * batch->stride[plane] : 0;
        ASAN_UNPOISON_MEMORY_REGION(batch->plane[plane], bytes);
        if (poisoned)
            ASAN_POISON_MEMORY_REGION(batch->plane[plane], bytes);
    }
}

static unsigned fence_of(enum fence fence, uint64_t slot)
{
    return (unsigned)(slot * 3 + fence);
}

/* Uploads or downloads one state array of non-resident rows, from or to the spill. */
static pgb_status transfer_state(struct pgb_stream *stream, enum pgb_queue queue, int plane,
                                 const struct pgb_rows *rows, pgb_error *error)
{
    if (stream->backend->is_gpu)
        stream->state_link_bytes += (uint64_t)rows->count * rows->stride[plane];
    return pgb_spill_move(&stream->spill, queue, plane, rows->first_row - stream->state_rows,
                          rows->count, rows->plane[plane], error);
}

/* Returns the index of the page that contains `row`, or the page count for the row after the last.
 */
static uint64_t page_of(const struct pgb_pagefile *file, uint64_t row)
{
    uint64_t page = 0;
    for (uint64_t count = file->page_count + 1; count > 1; count -= count / 2)
        page += pgb_pagefile_first_row(file, page + count / 2) <= row ? count / 2 : 0;
    return page;
}

/* Whether the data of the next batch has to be unpacked, because it is not resident yet or at all.
 */
static bool needs_page(const struct pgb_stream *stream)
{
    return stream->prefetcher.file &&
           (!stream->filled || stream->next_row >= pgb_stream_resident_rows(stream, PGB_BINS));
}

static bool starts_page(const struct pgb_stream *stream)
{
    return needs_page(stream) &&
           (!stream->source.packed ||
            stream->next_row >=
                pgb_pagefile_first_row(stream->prefetcher.file, stream->source.page + 1));
}

/* Returns which staging buffer the pass's staged page `number` goes to. */
static uint64_t staging_buffer(const struct pgb_stream *stream, uint64_t number)
{
    return number % pgb_max(pgb_staging_buffers(&stream->unpacker), 1);
}

/* Whether the next batch can be uploaded: it has a free slot, and so has its page. */
static bool can_upload(const struct pgb_stream *stream)
{
    return stream->next_row < stream->rows &&
           stream->uploaded < stream->leased + stream->backend->lease_slots &&
           (!starts_page(stream) ||
            stream->busy_until[staging_buffer(stream, stream->staged_pages)] <= stream->leased);
}

/* Makes the page of the next batch the stream's source. Unless the device has the page already,
 * this waits for it to be read, and enqueues its upload. */
static pgb_status advance_to_page(struct pgb_stream *stream)
{
    struct pgb_backend *backend = stream->backend;
    struct pgb_prefetcher *prefetcher = &stream->prefetcher;
    const uint64_t page = page_of(prefetcher->file, stream->next_row);
    const uint8_t *cached = pgb_unpacker_cache_entry(&stream->unpacker, page);
    if (cached && stream->filled) {
        stream->source = (struct pgb_page_source){page, cached, true};
        return PGB_OK;
    }
    if (pgb_prefetcher_awaits_return(prefetcher)) {
        PGB_TRY(backend->ops.finish(backend, PGB_UPLOAD, stream->error));
        pgb_prefetcher_return(prefetcher);
    }
    const uint8_t *packed = NULL;
    PGB_TRY(pgb_prefetcher_take(prefetcher, page, &packed, stream->error));
    const uint64_t buffer = staging_buffer(stream, stream->staged_pages++);
    if (stream->busy_until[buffer] > 0)
        backend->ops.await(backend, PGB_UPLOAD,
                           fence_of(FREE, (stream->busy_until[buffer] - 1) % backend->lease_slots));
    const bool stays = page < pgb_device_pages(prefetcher);
    stream->source =
        pgb_unpacker_upload(&stream->unpacker, page, packed, stays ? PGB_FED_PLANES : stream->reads,
                            stays ? NULL : stream->features, buffer);
    return PGB_OK;
}

/* Chooses the rows and device buffers of the next batch. A batch ends at the end of a page, of a
 * transfer slot or of the resident rows, or where another process's rows intervene. */
static void choose_batch(struct pgb_stream *stream, uint64_t slot)
{
    const struct pgb_pagefile *file = stream->prefetcher.file;
    const uint64_t first = stream->next_row;
    uint64_t end = pgb_min(stream->rows, first + PGB_MAX_RUN_ROWS);
    if (file)
        end = pgb_min(end, pgb_pagefile_next_gap(file, first));
    if (stream->sources[slot].packed)
        end = pgb_min(end, pgb_pagefile_first_row(file, stream->source.page + 1));
    struct pgb_rows *batch = &stream->batches[slot];
    *batch = (struct pgb_rows){.first_row = first};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = batch->stride[plane] = stream->stride[plane];
        const bool resident = first < pgb_stream_resident_rows(stream, plane);
        const bool filling = resident && pgb_stream_is_file_plane(stream, plane) && !stream->filled;
        if (stride == 0 || !(filling || (stream->reads | stream->writes) >> plane & 1))
            continue;
        const uint64_t ring_row = slot % slots_for(stream, plane) * stream->slot_rows;
        batch->plane[plane] = resident ? stream->resident[plane] + first * stride
                                       : stream->ring[plane] + ring_row * stride;
        end = pgb_min(end, resident ? pgb_stream_resident_rows(stream, plane)
                                    : first + stream->slot_rows);
    }
    if (stream->stride[PGB_GROUPS])
        end = pgb_pagefile_first_row(file, page_of(file, end));
    batch->count = (uint32_t)(end - first);
    stream->next_row = end;
}

static struct pgb_rows with_global_row_index(const struct pgb_stream *stream, struct pgb_rows batch)
{
    if (stream->prefetcher.file)
        batch.first_row = pgb_pagefile_row_number(stream->prefetcher.file, batch.first_row);
    return batch;
}

static pgb_status upload_state(struct pgb_stream *stream, uint64_t slot)
{
    const struct pgb_rows *batch = &stream->batches[slot];
    poison(stream, batch, false);
    stream->backend->ops.await(stream->backend, PGB_UPLOAD, fence_of(FREE, slot));
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (batch->plane[plane] && !pgb_stream_is_file_plane(stream, plane) &&
            stream->reads >> plane & 1)
            PGB_TRY(transfer_state(stream, PGB_UPLOAD, plane, batch, stream->error));
    poison(stream, batch, true);
    return PGB_OK;
}

static pgb_status upload_next_batch(struct pgb_stream *stream)
{
    PGB_TRY(pgb_check_cancel(&stream->cancel, stream->error));
    struct pgb_backend *backend = stream->backend;
    const uint64_t slot = stream->uploaded++ % backend->lease_slots;
    const bool moves_state = stream->next_row >= stream->state_rows;
    if (starts_page(stream))
        PGB_TRY(advance_to_page(stream));
    stream->sources[slot] = needs_page(stream) ? stream->source : (struct pgb_page_source){0};
    const bool moves_page = stream->sources[slot].packed && stream->staged_pages > 0;
    if (moves_page)
        stream->busy_until[staging_buffer(stream, stream->staged_pages - 1)] = stream->uploaded;
    choose_batch(stream, slot);

    stream->transfers[slot] = moves_page || moves_state;
    stream->has_transferred |= stream->transfers[slot];
    if (moves_state)
        PGB_TRY(upload_state(stream, slot));
    if (stream->transfers[slot])
        backend->ops.signal(backend, PGB_UPLOAD, fence_of(READY, slot));
    return PGB_OK;
}

/* Sets the mask of the features that the pass reads, and tells the prefetcher. */
static pgb_status select_features(struct pgb_stream *stream)
{
    const size_t bytes = pgb_feature_mask_bytes(stream->schema);
    const bool reads_bins = stream->reads & PGB_PLANE(BINS);
    if (reads_bins && stream->next_features)
        memcpy(stream->features, stream->next_features, bytes);
    else
        memset(stream->features, reads_bins ? 0xff : 0, bytes);
    return pgb_prefetcher_select(&stream->prefetcher, stream->features, stream->error);
}

void pgb_stream_begin(struct pgb_stream *stream, unsigned reads, unsigned writes, pgb_error *error)
{
    stream->reads = reads;
    stream->writes = writes;
    stream->error = error;
    stream->next_row = 0;
    stream->uploaded = 0;
    stream->leased = 0;
    stream->has_transferred = false;
    stream->source = (struct pgb_page_source){0};
    stream->staged_pages = 0;
    memset(stream->busy_until, 0, sizeof stream->busy_until);
    if (stream->prefetcher.file && stream->status == PGB_OK)
        stream->status = select_features(stream);
    stream->next_features = NULL;
}

bool pgb_stream_acquire(struct pgb_stream *stream, struct pgb_rows *page)
{
    struct pgb_backend *backend = stream->backend;
    while (stream->status == PGB_OK && can_upload(stream))
        stream->status = upload_next_batch(stream);
    if (stream->status != PGB_OK || stream->leased == stream->uploaded)
        return false;
    const uint64_t slot = stream->leased % backend->lease_slots;
    const struct pgb_rows *batch = &stream->batches[slot];
    const struct pgb_page_source source = stream->sources[slot];
    if (stream->transfers[slot])
        backend->ops.await(backend, PGB_COMPUTE, fence_of(READY, slot));
    poison(stream, batch, false);
    /* Rows that stay on the device get all their features, whichever this pass reads. */
    const uint8_t *features =
        source.page < stream->prefetcher.unpacked_pages ? NULL : stream->features;
    if (source.packed)
        stream->status =
            pgb_unpack_batch(&stream->unpacker, source, features, batch, stream->error);
    *page = with_global_row_index(stream, *batch);
    return stream->status == PGB_OK;
}

static void write_back(struct pgb_stream *stream, uint64_t slot)
{
    struct pgb_backend *backend = stream->backend;
    const struct pgb_rows *batch = &stream->batches[slot];
    backend->ops.signal(backend, PGB_COMPUTE, fence_of(USED, slot));
    backend->ops.await(backend, PGB_DOWNLOAD, fence_of(USED, slot));
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (stream->status == PGB_OK && stream->writes >> plane & 1 &&
            batch->first_row >= stream->state_rows)
            stream->status = transfer_state(stream, PGB_DOWNLOAD, plane, batch, stream->error);
    backend->ops.signal(backend, PGB_DOWNLOAD, fence_of(FREE, slot));
}

void pgb_stream_release(struct pgb_stream *stream, struct pgb_rows *page)
{
    const uint64_t slot = stream->leased++ % stream->backend->lease_slots;
    if (stream->transfers[slot])
        write_back(stream, slot);
    poison(stream, &stream->batches[slot], true);
    *page = (struct pgb_rows){0};
}

pgb_status pgb_stream_end(struct pgb_stream *stream)
{
    PGB_TRY(stream->status);
    if (stream->has_transferred)
        PGB_TRY(pgb_device_drain(stream->backend, stream->error));
    if (pgb_prefetcher_awaits_return(&stream->prefetcher))
        pgb_prefetcher_return(&stream->prefetcher);
    stream->filled = true;
    stream->passes++;
    return PGB_OK;
}

pgb_status pgb_stream_store(struct pgb_stream *stream, uint64_t first, const struct pgb_rows *rows,
                            pgb_error *error)
{
    struct pgb_backend *backend = stream->backend;
    const uint64_t resident_rows =
        pgb_clamp(stream->state_rows, first, first + rows->count) - first;
    struct pgb_rows spilled = pgb_rows_slice(rows, (uint32_t)resident_rows, rows->count);
    spilled.first_row = first + resident_rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = stream->stride[plane];
        if (rows->plane[plane] && resident_rows > 0)
            backend->ops.copy(backend, PGB_COMPUTE, stream->resident[plane] + first * stride,
                              rows->plane[plane], resident_rows * stride);
        if (rows->plane[plane] && spilled.count > 0)
            PGB_TRY(transfer_state(stream, PGB_COMPUTE, plane, &spilled, error));
    }
    return backend->ops.finish(backend, PGB_COMPUTE, error);
}

void pgb_stream_begin_updating(struct pgb_stream *stream, const struct pgb_margin_update *update,
                               unsigned writes, pgb_error *error)
{
    unsigned reads = PGB_DATA_PLANES | PGB_PLANE(PRIORITIES) | PGB_PLANE(GROUPS);
    reads |= update && update->restarts ? PGB_PLANE(OFFSETS) : PGB_PLANE(MARGINS);
    reads |= update && update->resumes ? PGB_PLANE(NODES) : 0;
    pgb_stream_begin(stream, reads, writes | (update ? PGB_PLANE(MARGINS) : 0), error);
}

bool pgb_stream_acquire_updated(struct pgb_stream *stream, const struct pgb_margin_update *update,
                                struct pgb_rows *page)
{
    if (!pgb_stream_acquire(stream, page))
        return false;
    if (update)
        stream->backend->ops.update_margins(stream->backend, page, update);
    if (update && !update->partial && stream->refresh)
        stream->status = stream->refresh(stream->refresh_context, page, stream->error);
    return true;
}
