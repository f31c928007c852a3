/* Spills per-row state to pinned memory and to a scratch file. The file uses buffered I/O, so that
 * the kernel does the write-behind and read-ahead. */
#include "stream/stream.h"

#include <errno.h>
#include <unistd.h>

static uint64_t expected_scratch_rows(const struct pgb_spill *spill)
{
    return spill->expected_rows - pgb_min(spill->expected_rows, spill->host_rows);
}

static uint64_t row_bytes_before(const struct pgb_spill *spill, int plane)
{
    uint64_t row_bytes = 0;
    for (int before = 0; before < plane; before++)
        row_bytes += spill->stride[before];
    return row_bytes;
}

/* Returns the offset of array `plane` in the scratch file; for PGB_PLANE_COUNT, the file's size. */
static uint64_t file_offset(const struct pgb_spill *spill, int plane)
{
    return (spill->rows - spill->host_rows) * row_bytes_before(spill, plane);
}

void pgb_spill_declare_buffers(struct pgb_spill *spill, struct pgb_plan *plan, const char *name)
{
    const uint64_t file_bytes = file_offset(spill, PGB_PLANE_COUNT);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        pgb_plan_add(plan, PGB_PINNED, name, spill->host_rows * spill->stride[plane],
                     &spill->host[plane]);
    pgb_plan_add(plan, PGB_ON_SCRATCH, name,
                 expected_scratch_rows(spill) * row_bytes_before(spill, PGB_PLANE_COUNT), NULL);
    pgb_plan_add(plan, PGB_PINNED, "spill buffer", pgb_min(spill->bounce_bytes, file_bytes),
                 &spill->bounce);
}

void pgb_spill_grow(struct pgb_spill *spill, struct pgb_plan *plan, unsigned parts)
{
    pgb_plan_grow(plan, &spill->bounce_bytes, PGB_MIB, 8);
    /* On the CPU, device memory is host memory, so spilling to host memory would save nothing. */
    if (spill->backend->is_gpu)
        pgb_plan_grow(plan, &spill->host_rows, spill->expected_rows, parts);
}

pgb_status pgb_spill_start(struct pgb_spill *spill, const char *folder, pgb_error *error)
{
    const uint64_t bytes = file_offset(spill, PGB_PLANE_COUNT);
    if (bytes == 0)
        return PGB_OK;
    PGB_TRY(pgb_file_open_scratch(&spill->file, folder, error));
    if (spill->expected_rows == spill->rows)
        return pgb_file_reserve(&spill->file, bytes, error);
    return ftruncate(spill->file.descriptor, (off_t)bytes) == 0
               ? PGB_OK
               : PGB_FAIL_SYSTEM(error, errno, "make room in", spill->file.name);
}

void pgb_spill_close(struct pgb_spill *spill)
{
    pgb_file_close(&spill->file);
}

static void enqueue_copy(const struct pgb_spill *spill, enum pgb_queue queue, uint8_t *device,
                         uint8_t *host, uint64_t bytes)
{
    const bool up = queue == PGB_UPLOAD;
    spill->backend->ops.copy(spill->backend, queue, up ? device : host, up ? host : device, bytes);
}

static pgb_status transfer_scratch(struct pgb_spill *spill, enum pgb_queue queue, uint8_t *device,
                                   uint64_t offset, uint64_t bytes, pgb_error *error)
{
    spill->disk_bytes += bytes;
    if (queue == PGB_UPLOAD)
        PGB_TRY(pgb_file_read(&spill->file, spill->bounce, bytes, offset, error));
    enqueue_copy(spill, queue, device, spill->bounce, bytes);
    PGB_TRY(spill->backend->ops.finish(spill->backend, queue, error));
    return queue == PGB_UPLOAD ? PGB_OK
                               : pgb_file_write(&spill->file, spill->bounce, bytes, offset, error);
}

pgb_status pgb_spill_move(struct pgb_spill *spill, enum pgb_queue queue, int plane, uint64_t first,
                          uint64_t count, uint8_t *device, pgb_error *error)
{
    const uint64_t stride = spill->stride[plane];
    const uint64_t start = first * stride;
    const uint64_t end = start + count * stride;
    const uint64_t host_bytes = spill->host_rows * stride;
    if (start < host_bytes)
        enqueue_copy(spill, queue, device, spill->host[plane] + start,
                     pgb_min(end, host_bytes) - start);
    for (uint64_t at = pgb_max(start, host_bytes); at < end; at += spill->bounce_bytes)
        PGB_TRY(transfer_scratch(spill, queue, device + (at - start),
                                 file_offset(spill, plane) + at - host_bytes,
                                 pgb_min(spill->bounce_bytes, end - at), error));
    return PGB_OK;
}
