/* Uploads packed pages, and turns them into batches of rows. */
#include "stream/unpacker.h"

#include "pagefile/transpose.h"

enum {
    /* Starting a copy takes about as long as sending this much, so a gap of this size between two
     * columns in use is sent too. */
    MAX_GAP_BYTES = 1 << 16,
};

uint64_t pgb_staging_buffers(const struct pgb_unpacker *unpacker)
{
    /* If every page stays on the device, only the first pass uploads. If that pass waits for a
     * disk, one buffer is enough. */
    const struct pgb_prefetcher *prefetcher = unpacker->prefetcher;
    const bool uploads_once = pgb_device_pages(prefetcher) == prefetcher->file->page_count;
    return uploads_once && pgb_pagefile_in_memory_bytes(prefetcher->file) == 0
               ? pgb_min(unpacker->staging_pages, 1)
               : unpacker->staging_pages;
}

/* Returns the size, in entries, of a pool for any `rows` consecutive rows of one page. */
static uint64_t batch_pool_entries(const struct pgb_unpacker *unpacker, uint64_t rows)
{
    const struct pgb_pagefile *file = unpacker->prefetcher->file;
    if (!unpacker->layout.has_long_rows)
        return 0;
    return pgb_min(rows * file->schema.stored_entries, file->max_page_entries) +
           rows * file->schema.wide_columns;
}

void pgb_unpacker_declare_buffers(struct pgb_unpacker *unpacker, struct pgb_plan *plan,
                                  uint64_t slot_rows)
{
    const struct pgb_prefetcher *prefetcher = unpacker->prefetcher;
    const struct pgb_pagefile *file = prefetcher->file;
    const struct pgb_schema *schema = &file->schema;
    const bool unpacks_on_host = prefetcher->backend->is_gpu && unpacker->staging_pages == 0;
    unpacker->bounce_rows = unpacks_on_host ? slot_rows : 0;
    pgb_plan_add(
        plan, PGB_ON_DEVICE, "page cache",
        pgb_pagefile_packed_bytes(file, prefetcher->unpacked_pages, pgb_device_pages(prefetcher)),
        &unpacker->cache);
    pgb_plan_add(plan, PGB_ON_DEVICE, "transfer buffers",
                 pgb_staging_buffers(unpacker) * file->max_packed_bytes, &unpacker->staging);
    pgb_plan_add(plan, PGB_PINNED, "transfer buffers",
                 unpacker->bounce_rows * pgb_row_stride(unpacker->layout), &unpacker->bounce);
    PGB_PLAN_ARRAY(plan, PGB_PINNED, "transfer buffers", unpacker->bounce_pool,
                   batch_pool_entries(unpacker, unpacker->bounce_rows));
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "page cache", unpacker->resident_pool,
                   pgb_pool_entries(file, unpacker->layout, prefetcher->unpacked_pages));
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "transfer buffers", unpacker->batch_pool,
                   batch_pool_entries(
                       unpacker, prefetcher->unpacked_pages < file->page_count ? slot_rows : 0));
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "transfer buffers", unpacker->device_columns,
                   schema->column_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "schema and index", unpacker->columns,
                   pgb_max(schema->column_count, 1));
    pgb_plan_add(plan, PGB_ON_HOST, "schema and index", pgb_feature_mask_bytes(schema),
                 &unpacker->features);
}

/* Unpacking on the host is far slower than the link, so the first buffer may take a large share. */
void pgb_unpacker_grow(struct pgb_unpacker *unpacker, struct pgb_plan *plan)
{
    if (!unpacker->prefetcher->backend->is_gpu)
        return;
    pgb_plan_grow(plan, &unpacker->staging_pages, 1, 2);
    pgb_plan_grow(plan, &unpacker->staging_pages, PGB_MAX_STAGING_PAGES, 4);
}

uint8_t *pgb_unpacker_cache_entry(const struct pgb_unpacker *unpacker, uint64_t page)
{
    const struct pgb_prefetcher *prefetcher = unpacker->prefetcher;
    if (page < prefetcher->unpacked_pages || page >= pgb_device_pages(prefetcher))
        return NULL;
    return unpacker->cache +
           pgb_pagefile_packed_bytes(prefetcher->file, prefetcher->unpacked_pages, page);
}

static void send(struct pgb_unpacker *unpacker, enum pgb_queue queue, void *device,
                 const void *host, uint64_t bytes)
{
    struct pgb_backend *backend = unpacker->prefetcher->backend;
    backend->ops.copy(backend, queue, device, host, bytes);
    unpacker->link_bytes += backend->is_gpu ? bytes : 0;
}

/* Joins the chunks of one page into as few copies as it can, each to its own offset. */
struct upload {
    struct pgb_unpacker *unpacker;
    const uint8_t *packed;
    uint8_t *device;
    uint64_t start; /* of the bytes that are not sent yet */
    uint64_t end;
};

static void flush(const struct upload *upload)
{
    send(upload->unpacker, PGB_UPLOAD, upload->device + upload->start,
         upload->packed + upload->start, upload->end - upload->start);
}

static void add_chunk(struct upload *upload, struct pgb_page_chunk chunk, uint64_t max_gap)
{
    if (chunk.bytes == 0)
        return;
    if (chunk.offset - upload->end > max_gap) {
        flush(upload);
        upload->start = chunk.offset;
    }
    upload->end = chunk.offset + chunk.bytes;
}

static void upload_chunks(struct upload upload, unsigned planes, const uint8_t *features)
{
    const struct pgb_schema *schema = &upload.unpacker->prefetcher->file->schema;
    const struct pgb_page_chunk *chunk = pgb_page_chunks(upload.packed);
    upload.end = pgb_chunk_table_bytes(schema);
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++, chunk++)
        if (planes >> section & 1)
            add_chunk(&upload, *chunk, 0);
    if (pgb_needs_sparse_rows(schema, features))
        add_chunk(&upload, *chunk, 0);
    uint64_t max_gap = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        chunk += schema->fields[feature].stored_bits > 0;
        if (schema->fields[feature].stored_bits && pgb_has_feature(features, feature)) {
            add_chunk(&upload, *chunk, max_gap);
            max_gap = MAX_GAP_BYTES;
        }
    }
    flush(&upload);
}

struct pgb_page_source pgb_unpacker_upload(struct pgb_unpacker *unpacker, uint64_t page,
                                           const uint8_t *packed, unsigned planes,
                                           const uint8_t *features, uint64_t buffer)
{
    uint8_t *device = pgb_unpacker_cache_entry(unpacker, page);
    if (!device && unpacker->staging_pages == 0)
        return (struct pgb_page_source){page, packed, false};
    if (!device)
        device = unpacker->staging + buffer * unpacker->prefetcher->file->max_packed_bytes;
    upload_chunks((struct upload){.unpacker = unpacker, .packed = packed, .device = device}, planes,
                  features);
    return (struct pgb_page_source){page, device, true};
}

/* Returns the bytes that one page costs a pass. Without a staging buffer, it is sent as rows. */
static uint64_t page_link_bytes(const struct pgb_unpacker *unpacker, struct pgb_page page,
                                unsigned planes)
{
    const struct pgb_schema *schema = &unpacker->prefetcher->file->schema;
    const uint64_t pooled = page.entries + (uint64_t)page.rows * schema->wide_columns;
    uint64_t row_bytes = unpacker->layout.has_long_rows ? pooled * sizeof(uint32_t) : 0;
    uint64_t packed_bytes = (uint64_t)pgb_chunk_table_bytes(schema) + page.decoded_bytes;
    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        const uint64_t bytes =
            page.rows * (section == PGB_SECTION_BINS ? pgb_row_stride(unpacker->layout)
                                                     : schema->stride[section]);
        if (planes >> section & 1)
            row_bytes += bytes;
        else if (section != PGB_SECTION_BINS)
            packed_bytes -= pgb_round_up(bytes, PGB_CHUNK_ALIGNMENT);
    }
    return unpacker->staging_pages > 0 ? packed_bytes : row_bytes;
}

uint64_t pgb_unpacker_pass_bytes(const struct pgb_unpacker *unpacker, unsigned planes)
{
    const struct pgb_pagefile *file = unpacker->prefetcher->file;
    const uint64_t first = pgb_device_pages(unpacker->prefetcher);
    if (!file->pages) { /* an estimate, whose pages are all alike */
        const struct pgb_page page = {
            .rows = file->max_page_rows,
            .decoded_bytes = (uint32_t)pgb_max_decoded_bytes(&file->schema, file->max_page_rows, 0),
        };
        const uint64_t rows = file->rows - pgb_pagefile_first_row(file, first);
        return (uint64_t)((double)page_link_bytes(unpacker, page, planes) * (double)rows /
                          page.rows);
    }
    uint64_t bytes = 0;
    for (uint64_t page = first; page < file->page_count; page++)
        bytes += page_link_bytes(unpacker, file->pages[page], planes);
    return bytes;
}

/* Lists the columns of `features` and uploads the list, unless it is already that of the last
 * batch.
 */
static void list_columns(struct pgb_unpacker *unpacker, const uint8_t *features)
{
    const struct pgb_schema *schema = &unpacker->prefetcher->file->schema;
    bool changed = !unpacker->list.columns;
    for (size_t byte = 0; byte < pgb_feature_mask_bytes(schema); byte++) {
        const uint8_t bits = features ? features[byte] : UINT8_MAX;
        changed = changed || unpacker->features[byte] != bits;
        unpacker->features[byte] = bits;
    }
    if (!changed)
        return;
    unpacker->list = pgb_list_columns(schema, features, unpacker->columns);
    if (unpacker->list.count > 0)
        pgb_device_send(unpacker->prefetcher->backend, unpacker->device_columns, unpacker->columns,
                        unpacker->list.count * sizeof *unpacker->columns);
}

static pgb_status unpack_on_host(struct pgb_unpacker *unpacker, struct pgb_unpacking job,
                                 const struct pgb_rows *batch, pgb_error *error)
{
    struct pgb_backend *backend = unpacker->prefetcher->backend;
    const struct pgb_unpacking whole = job;
    for (uint32_t done = 0, count = 0; done < batch->count; done += count, job.first_row += count) {
        count = (uint32_t)pgb_min(unpacker->bounce_rows, batch->count - done);
        uint32_t *pool = whole.pool
                             ? whole.pool + pgb_entries_between(&job, whole.pool_row, job.first_row)
                             : NULL;
        job.pool_row = job.first_row;
        job.pool = unpacker->bounce_pool;
        job.device_pool = pool;
        pgb_unpack_rows(&job, count, unpacker->bounce);
        send(unpacker, PGB_COMPUTE, pgb_row_at(batch, PGB_BINS, done), unpacker->bounce,
             (uint64_t)count * batch->stride[PGB_BINS]);
        if (pool)
            send(unpacker, PGB_COMPUTE, pool, job.pool,
                 pgb_entries_between(&job, job.first_row, job.first_row + count) * sizeof *pool);
        PGB_TRY(backend->ops.finish(backend, PGB_COMPUTE, error));
    }
    return PGB_OK;
}

pgb_status pgb_unpack_batch(struct pgb_unpacker *unpacker, struct pgb_page_source source,
                            const uint8_t *features, const struct pgb_rows *batch, pgb_error *error)
{
    struct pgb_backend *backend = unpacker->prefetcher->backend;
    const struct pgb_pagefile *file = unpacker->prefetcher->file;
    const struct pgb_page *page = &file->pages[source.page];
    const uint32_t first_row = (uint32_t)(batch->first_row - page->first_row);
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++) {
        if (!batch->plane[section])
            continue;
        const uint64_t stride = batch->stride[section];
        const uint8_t *from = source.packed +
                              pgb_section_offset(&file->schema, page->rows, section) +
                              first_row * stride;
        if (source.is_on_device)
            backend->ops.copy(backend, PGB_COMPUTE, batch->plane[section], from,
                              batch->count * stride);
        else
            send(unpacker, PGB_COMPUTE, batch->plane[section], from, batch->count * stride);
    }
    const bool on_host = backend->is_gpu && !source.is_on_device;
    if (!batch->plane[PGB_BINS]) /* wait, because the host's page may be reused after this batch */
        return on_host ? backend->ops.finish(backend, PGB_COMPUTE, error) : PGB_OK;

    list_columns(unpacker, features);
    struct pgb_unpacking job = {.page = source.packed,
                                .page_rows = page->rows,
                                .first_row = first_row,
                                .layout = unpacker->layout,
                                .list = unpacker->list,
                                .pool_row = first_row,
                                .pool = unpacker->batch_pool};
    if (unpacker->resident_pool && source.page < unpacker->prefetcher->unpacked_pages) {
        job.pool_row = 0;
        job.pool = unpacker->resident_pool + pgb_pool_entries(file, job.layout, source.page);
    }
    job.device_pool = job.pool;
    if (on_host)
        return unpack_on_host(unpacker, job, batch, error);
    job.list.columns = unpacker->device_columns;
    backend->ops.unpack_rows(backend, &job, batch->count, batch->plane[PGB_BINS]);
    return PGB_OK;
}
