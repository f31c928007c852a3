/* Where a stream's rows live, and the buffers that this takes. stream.c lends them. */
#include "stream/stream.h"

_Static_assert((int)PGB_BINS == PGB_SECTION_BINS && (int)PGB_LABELS == PGB_SECTION_LABELS &&
                   (int)PGB_WEIGHTS == PGB_SECTION_WEIGHTS &&
                   (int)PGB_OFFSETS == PGB_SECTION_OFFSETS && (int)PGB_GROUPS == PGB_SECTION_GROUPS,
               "the data planes are a page's sections");

void pgb_set_state_strides(uint32_t stride[PGB_PLANE_COUNT], struct pgb_task task,
                           uint64_t tree_depth)
{
    stride[PGB_MARGINS] = pgb_margin_bytes(task);
    if (tree_depth == 0)
        return;
    stride[PGB_GRADIENTS] = sizeof(struct pgb_pair);
    /* Rows stop a level short of the deepest leaves, at one of 2^tree_depth - 1 nodes. */
    stride[PGB_NODES] = tree_depth <= 8 ? sizeof(uint8_t) : sizeof(uint32_t);
}

static uint64_t longest_run(const struct pgb_stream *stream)
{
    return stream->feed.file ? stream->feed.file->most_page_rows : stream->usual_rows;
}

static uint64_t rows_in(const struct pgb_stream *stream, uint64_t bytes)
{
    const uint64_t row_bytes = pgb_stream_row_bytes(stream, PGB_ALL_PLANES);
    return pgb_clamp(bytes / pgb_max(row_bytes, 1), 1, longest_run(stream));
}

uint64_t pgb_stream_row_bytes(const struct pgb_stream *stream, unsigned planes)
{
    uint64_t bytes = 0;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        bytes += planes >> plane & 1 ? stream->stride[plane] : 0;
    return bytes;
}

static void set_least_knobs(struct pgb_stream *stream)
{
    stream->slot_rows =
        stream->stride[PGB_GROUPS] ? longest_run(stream) : rows_in(stream, 64 * PGB_KIB);
    stream->spill =
        (struct pgb_spill){.backend = stream->backend, .bounce_bytes = PGB_LEAST_BOUNCE_BYTES};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        stream->spill.stride[plane] = pgb_stream_is_fed(stream, plane) ? 0 : stream->stride[plane];
}

void pgb_stream_init(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_pagefile *file, struct pgb_task task, uint64_t tree_depth)
{
    const uint64_t rows = pgb_pagefile_own_rows(file);
    *stream = (struct pgb_stream){.backend = backend,
                                  .schema = &file->schema,
                                  .capacity = rows,
                                  .usual_rows = rows,
                                  .rows = rows};
    pgb_feed_init(&stream->feed, backend, file);
    memcpy(stream->stride, file->schema.stride, sizeof file->schema.stride);
    pgb_set_state_strides(stream->stride, task, tree_depth);
    set_least_knobs(stream);
}

void pgb_stream_init_sample(struct pgb_stream *stream, const struct pgb_stream *data,
                            uint64_t usual_rows, uint64_t capacity,
                            const uint32_t stride[PGB_PLANE_COUNT])
{
    *stream = (struct pgb_stream){.backend = data->backend,
                                  .schema = data->schema,
                                  .capacity = capacity,
                                  .usual_rows = usual_rows};
    memcpy(stream->stride, stride, sizeof stream->stride);
    set_least_knobs(stream);
}

void pgb_stream_list(struct pgb_stream *stream, struct pgb_plan *plan)
{
    const char *state = stream->feed.file ? "row state" : "sample";
    const uint64_t ring_rows = stream->backend->lease_slots * stream->slot_rows;
    if (stream->stride[PGB_GROUPS])
        stream->state_rows = pgb_pagefile_first_row(stream->feed.file, stream->state_pages);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const uint64_t stride = stream->stride[plane];
        const uint64_t resident = pgb_stream_resident_rows(stream, plane);
        pgb_plan_add(plan, PGB_ON_DEVICE, pgb_stream_is_fed(stream, plane) ? "pages" : state,
                     resident * stride, &stream->resident[plane]);
        pgb_plan_add(plan, PGB_ON_DEVICE, "lease ring",
                     resident < stream->capacity ? ring_rows * stride : 0, &stream->ring[plane]);
    }
    stream->spill.rows = stream->capacity - stream->state_rows;
    stream->spill.usual_rows = stream->usual_rows - pgb_min(stream->usual_rows, stream->state_rows);
    pgb_spill_list(&stream->spill, plan, state);
    if (stream->feed.file)
        pgb_feed_list(&stream->feed, plan);
}

/* A run of this size keeps the link busy, and the cost of launching work on it small. */
void pgb_stream_widen_slots(struct pgb_stream *stream, struct pgb_plan *plan)
{
    const uint64_t runs = pgb_divide_up(longest_run(stream), rows_in(stream, 48 * PGB_MIB));
    pgb_plan_widen(plan, &stream->slot_rows, pgb_divide_up(longest_run(stream), runs), 4);
}

void pgb_stream_widen_state(struct pgb_stream *stream, struct pgb_plan *plan, unsigned parts)
{
    if (stream->stride[PGB_GROUPS])
        pgb_plan_widen(plan, &stream->state_pages, stream->feed.file->page_count, parts);
    else
        pgb_plan_widen(plan, &stream->state_rows, stream->usual_rows, parts);
    pgb_spill_widen(&stream->spill, plan, parts);
}

bool pgb_stream_is_resident(const struct pgb_stream *stream)
{
    return stream->state_rows >= stream->usual_rows &&
           pgb_stream_resident_rows(stream, PGB_BINS) >= stream->usual_rows;
}

pgb_status pgb_stream_start(struct pgb_stream *stream, const struct pgb_params *params,
                            pgb_error *error)
{
    stream->cancel = params->cancel;
    PGB_TRY(pgb_spill_start(&stream->spill, params->text.scratch, error));
    return stream->feed.file ? pgb_feed_start(&stream->feed, pgb_params_threads(params), error)
                             : PGB_OK;
}

void pgb_stream_close(struct pgb_stream *stream)
{
    pgb_feed_close(&stream->feed);
    pgb_spill_close(&stream->spill);
}
