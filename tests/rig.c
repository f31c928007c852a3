/* See rig.h. */
#include "rig.h"

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct rig *rig = job;
    pgb_stream_list(&rig->stream, plan);
    if (rig->sampler.reservoir.size > 0)
        pgb_sampler_list(&rig->sampler, plan);
}

/* In sixths. `pinned` is of the state that is not on the device; the rest is on scratch. */
static const struct {
    uint64_t state, pinned, device, host, slot, read_ahead;
} PLACES[PLACEMENTS] = {
    {0, 0, 0, 0, 6, 1}, {6, 0, 6, 0, 6, 3},  {3, 6, 0, 6, 1, 2},
    {6, 0, 2, 2, 4, 3}, {1, 2, 4, 0, 5, 16}, {5, 6, 1, 6, 2, 1},
};

static void place_state(struct pgb_stream *stream, int placement)
{
    stream->state_rows = stream->capacity * PLACES[placement].state / 6;
    stream->spill.host_rows =
        (stream->capacity - stream->state_rows) * PLACES[placement].pinned / 6;
    stream->spill.bounce_bytes = 1000;
}

void place_rig(struct rig *rig, struct pgb_backend *backend, const pgb_data *data,
               struct pgb_task task, int placement)
{
    *rig = (struct rig){.backend = backend};
    struct pgb_stream *stream = &rig->stream;
    struct pgb_feed *feed = &stream->feed;
    const struct pgb_pagefile *file = &data->pagefile;
    pgb_stream_init(stream, backend, file, task, 0);
    place_state(stream, placement);
    stream->slot_rows = pgb_divide_up(file->most_page_rows * PLACES[placement].slot, 6);
    feed->device_pages = file->page_count * PLACES[placement].device / 6;
    feed->host_pages = pgb_min(file->page_count * PLACES[placement].host / 6,
                               file->page_count - feed->device_pages);
    feed->read_ahead = PLACES[placement].read_ahead;
    feed->read_depth = 4;
}

void place_sample(struct rig *rig, struct pgb_task task, int kind, uint64_t size, int placement)
{
    pgb_params *params = params_of("seed=7");
    params->sampler = kind;
    pgb_sampler_init(&rig->sampler, &rig->stream, task, 6, params, size);
    pgb_params_free(params);
    place_state(&rig->sampler.reservoir.sample, placement);
    rig->sampler.reservoir.sample.slot_rows = 40 * PLACES[placement].slot;
}

void start_rig(struct rig *rig)
{
    pgb_params *params = params_of("threads=2 scratch=.");
    pgb_plan_start(&rig->plan, rig->backend, params, list_buffers, rig);
    MUST(pgb_plan_allocate(&rig->plan, &error));
    MUST(pgb_stream_start(&rig->stream, params, &error));
    MUST(pgb_stream_start(&rig->sampler.reservoir.sample, params, &error));
    pgb_params_free(params);
}

void close_rig(struct rig *rig)
{
    pgb_stream_close(&rig->stream);
    pgb_stream_close(&rig->sampler.reservoir.sample);
    pgb_plan_close(&rig->plan);
}
