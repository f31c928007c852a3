/* See rig.h. */
#include "rig.h"

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct rig *rig = job;
    pgb_stream_list(&rig->stream, plan);
    if (rig->sampler.size > 0)
        pgb_sampler_list(&rig->sampler, plan);
}

void place_rig(struct rig *rig, struct pgb_backend *backend, const pgb_data *data,
               struct pgb_task task, int placement)
{
    /* In sixths. */
    static const struct {
        uint64_t state, device, host, slot, read_ahead;
    } placements[PLACEMENTS] = {
        {0, 0, 0, 6, 1}, {6, 6, 0, 6, 3},  {3, 0, 6, 1, 2},
        {6, 2, 2, 4, 3}, {1, 4, 0, 5, 16}, {5, 1, 6, 2, 1},
    };
    *rig = (struct rig){.backend = backend};
    struct pgb_stream *stream = &rig->stream;
    struct pgb_feed *feed = &stream->feed;
    const struct pgb_pagefile *file = &data->pagefile;
    pgb_stream_init(stream, backend, file, task, PGB_PLANE(MARGINS));
    stream->state_rows = file->rows * placements[placement].state / 6;
    stream->slot_rows = pgb_divide_up(file->most_page_rows * placements[placement].slot, 6);
    feed->device_pages = file->page_count * placements[placement].device / 6;
    feed->host_pages = pgb_min(file->page_count * placements[placement].host / 6,
                               file->page_count - feed->device_pages);
    feed->read_ahead = placements[placement].read_ahead;
    feed->read_depth = 4;
}

void start_rig(struct rig *rig)
{
    pgb_params *params = params_of("%s", "");
    pgb_plan_start(&rig->plan, rig->backend, params, list_buffers, rig);
    pgb_params_free(params);
    MUST(pgb_plan_allocate(&rig->plan, &error));
    MUST(pgb_feed_start(&rig->stream.feed, 2, &error));
}

void close_rig(struct rig *rig)
{
    pgb_feed_close(&rig->stream.feed);
    pgb_plan_close(&rig->plan);
}
