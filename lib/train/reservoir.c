/* See reservoir.h. The per-row arithmetic is in math/priority.h. */
#include "train/reservoir.h"

#include "team/team.h"

/* Room beyond the sample and the one row after it, whose key is the threshold. With no limit to
 * start from, a pass evicts about 8 ln(rows / size) times. */
static uint64_t slack_rows(uint64_t size)
{
    return pgb_max(size / 8, 256);
}

static uint64_t room_for(const struct pgb_reservoir *reservoir, uint64_t own_size)
{
    const uint64_t most = pgb_min(own_size, reservoir->own_rows);
    return most + 1 + slack_rows(most);
}

static uint64_t room_rows(const struct pgb_reservoir *reservoir)
{
    return room_for(reservoir, reservoir->own_size);
}

static bool fits_one_page(const struct pgb_reservoir *reservoir, uint64_t rows)
{
    return rows <= reservoir->sample.state_rows && rows < PGB_MAX_RUN_ROWS;
}

static bool is_one_page(const struct pgb_reservoir *reservoir)
{
    return fits_one_page(reservoir, room_rows(reservoir));
}

/* Gradients are not spread evenly, so it allows a quarter more, and for chance. */
static uint64_t first_own_size(const struct pgb_stream *data, uint64_t size)
{
    const double even = (double)size * (double)data->rows / (double)data->feed.file->rows;
    return pgb_min((uint64_t)(1.25 * even + 8 * sqrt(even)) + 2, size);
}

static struct pgb_rows as_one_page(const struct pgb_stream *sample, uint64_t rows)
{
    struct pgb_rows page = {.count = (uint32_t)rows};
    memcpy(page.stride, sample->stride, sizeof page.stride);
    memcpy(page.plane, sample->resident, sizeof page.plane);
    return page;
}

void pgb_reservoir_init(struct pgb_reservoir *reservoir, const struct pgb_stream *data,
                        struct pgb_task task, uint64_t tree_depth, uint64_t size)
{
    *reservoir = (struct pgb_reservoir){.backend = data->backend,
                                        .size = size,
                                        .own_size = first_own_size(data, size),
                                        .own_rows = data->rows,
                                        .draw.task = task};
    uint32_t *stride = reservoir->tray.stride;
    stride[PGB_BINS] = data->stride[PGB_BINS];
    stride[PGB_LABELS] = data->stride[PGB_LABELS];
    stride[PGB_WEIGHTS] = sizeof(float);
    stride[PGB_PRIORITIES] = sizeof(uint64_t);
    pgb_set_state_strides(stride, task, tree_depth);
    pgb_stream_init_sample(&reservoir->sample, data, room_rows(reservoir),
                           room_for(reservoir, size), stride);
}

void pgb_reservoir_list(struct pgb_reservoir *reservoir, struct pgb_plan *plan)
{
    struct pgb_rows *tray = &reservoir->tray;
    struct pgb_stream *sample = &reservoir->sample;
    const uint64_t most_evicted =
        sample->state_rows - (pgb_is_alone(reservoir->backend->team) ? reservoir->size : 0);
    pgb_stream_list(sample, plan);
    tray->count = fits_one_page(reservoir, sample->capacity) ? 0 : (uint32_t)sample->slot_rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (PGB_SAMPLED_PLANES >> plane & 1)
            pgb_plan_add(plan, PGB_ON_DEVICE, "sampler",
                         (uint64_t)tray->count * tray->stride[plane], &tray->plane[plane]);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->found, 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->digit_counts, PGB_DIGIT_VALUES);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->eviction_scratch,
                   is_one_page(reservoir) ? 2 + most_evicted : 0);
}

void pgb_reservoir_empty(struct pgb_reservoir *reservoir, uint64_t limit)
{
    reservoir->sample.rows = 0;
    reservoir->has_evicted = false;
    reservoir->stride_rows = room_rows(reservoir);
    reservoir->draw.limit = limit;
    reservoir->draw.top_limit = PGB_NO_LIMIT;
}

static pgb_status count_digits(struct pgb_reservoir *reservoir, uint64_t prefix, uint32_t shift,
                               pgb_error *error)
{
    struct pgb_backend *backend = reservoir->backend;
    struct pgb_stream *sample = &reservoir->sample;
    struct pgb_rows page;
    backend->ops.zero(backend, reservoir->digit_counts, PGB_DIGIT_VALUES * sizeof(uint64_t));
    pgb_stream_begin(sample, PGB_PLANE(PRIORITIES), 0, error);
    while (pgb_stream_acquire(sample, &page)) {
        backend->ops.count_digits(backend, &page, prefix, shift, reservoir->digit_counts);
        pgb_stream_release(sample, &page);
    }
    return pgb_stream_end(sample);
}

/* The priority with `rank` below it among those that `team` holds, found a digit at a time from the
 * top, and how many of those this process has. */
static pgb_status select_priority(struct pgb_reservoir *reservoir, struct pgb_team *team,
                                  uint64_t rank, uint64_t *priority, uint64_t *own_below,
                                  pgb_error *error)
{
    uint64_t own[PGB_DIGIT_VALUES];
    uint64_t counts[PGB_DIGIT_VALUES];
    uint64_t prefix = 0;
    *own_below = 0;
    for (int shift = 63 / PGB_DIGIT_BITS * PGB_DIGIT_BITS; shift >= 0; shift -= PGB_DIGIT_BITS) {
        PGB_TRY(count_digits(reservoir, prefix, (uint32_t)shift, error));
        PGB_TRY(
            pgb_device_fetch(reservoir->backend, own, reservoir->digit_counts, sizeof own, error));
        memcpy(counts, own, sizeof own);
        PGB_TRY(pgb_team_sum(team, counts, PGB_DIGIT_VALUES, error));
        uint64_t digit = 0;
        for (; digit < PGB_DIGIT_VALUES - 1 && rank >= counts[digit]; digit++) {
            rank -= counts[digit];
            *own_below += own[digit];
        }
        prefix |= digit << shift;
    }
    *priority = prefix;
    return PGB_OK;
}

/* Puts the rows that are below the limit into the sample, from row `*end` on, and moves that past
 * them. If they do not all fit, the offer is void. */
static pgb_status offer(struct pgb_reservoir *reservoir, const struct pgb_rows *rows, uint64_t *end,
                        bool *taken, pgb_error *error)
{
    struct pgb_backend *backend = reservoir->backend;
    struct pgb_stream *sample = &reservoir->sample;
    const bool in_place = is_one_page(reservoir);
    const uint64_t rows_at_most = room_rows(reservoir);
    const struct pgb_rows base = in_place ? as_one_page(sample, rows_at_most) : reservoir->tray;
    struct pgb_rows room =
        pgb_rows_slice(&base, in_place ? (uint32_t)*end : 0, rows_at_most - *end);
    uint32_t found = 0;
    backend->ops.zero(backend, reservoir->found, sizeof found);
    backend->ops.offer(backend, rows, &reservoir->draw, &room, reservoir->found);
    PGB_TRY(pgb_device_fetch(backend, &found, reservoir->found, sizeof found, error));
    *taken = found <= room.count;
    if (!*taken)
        return PGB_OK;
    room.count = found;
    *end += found;
    return in_place ? PGB_OK : pgb_stream_store(sample, *end - found, &room, error);
}

/* Offers the sample its own rows again. Those that stay move up, never past a row still to come. */
static pgb_status sift(struct pgb_reservoir *reservoir, pgb_error *error)
{
    uint64_t end = 0;
    bool taken = false;
    struct pgb_rows page;
    pgb_stream_begin(&reservoir->sample, PGB_SAMPLED_PLANES, 0, error);
    while (pgb_stream_acquire(&reservoir->sample, &page)) {
        for (uint32_t done = 0; done < page.count; done += reservoir->tray.count) {
            const struct pgb_rows trayful = pgb_rows_slice(&page, done, reservoir->tray.count);
            PGB_TRY(offer(reservoir, &trayful, &end, &taken, error));
        }
        pgb_stream_release(&reservoir->sample, &page);
    }
    return pgb_stream_end(&reservoir->sample);
}

static pgb_status prioritize(struct pgb_reservoir *reservoir, enum pgb_sampler_kind kind,
                             pgb_error *error)
{
    struct pgb_stream *sample = &reservoir->sample;
    struct pgb_rows page;
    reservoir->draw.kind = kind;
    pgb_stream_begin(sample, PGB_SAMPLED_PLANES & ~PGB_PLANE(BINS), PGB_PLANE(PRIORITIES), error);
    while (pgb_stream_acquire(sample, &page)) {
        reservoir->backend->ops.prioritize(reservoir->backend, &page, &reservoir->draw);
        pgb_stream_release(sample, &page);
    }
    return pgb_stream_end(sample);
}

/* Sets the limits so that `kept` of the team's rows are below them, `top` of those for their
 * gradients. Under GOSS, rows that larger gradients have pushed from the top are still held, and
 * now take their luck with the rest. As the rest only ever gains rows, none that it has evicted
 * could have come back. */
static pgb_status tighten(struct pgb_reservoir *reservoir, struct pgb_team *team, uint64_t kept,
                          uint64_t top, uint64_t *own_kept, pgb_error *error)
{
    struct pgb_draw *draw = &reservoir->draw;
    if (draw->kind == PGB_SAMPLE_ONE_SIDE) {
        /* The row after the top may have been evicted, so the limit goes by the last one in it. */
        uint64_t last = 0;
        PGB_TRY(prioritize(reservoir, PGB_SAMPLE_LARGEST, error));
        if (top > 0)
            PGB_TRY(select_priority(reservoir, team, top - 1, &last, own_kept, error));
        draw->top_limit = top > 0 ? last + 1 : 0;
        PGB_TRY(prioritize(reservoir, PGB_SAMPLE_ONE_SIDE, error));
    }
    return select_priority(reservoir, team, kept, &draw->limit, own_kept, error);
}

/* All but the `kept` rows that are below the limit. */
static pgb_status evict(struct pgb_reservoir *reservoir, uint64_t kept, pgb_error *error)
{
    if (is_one_page(reservoir)) {
        const struct pgb_rows held = as_one_page(&reservoir->sample, reservoir->sample.rows);
        reservoir->backend->ops.evict(reservoir->backend, &held, reservoir->draw.limit,
                                      (uint32_t)kept, reservoir->eviction_scratch);
    } else {
        PGB_TRY(sift(reservoir, error));
    }
    reservoir->sample.rows = kept;
    return PGB_OK;
}

/* Every row below the limits stays held. A row that has left the top may lie beyond the old limit,
 * and must not loosen it. */
static pgb_status make_room(struct pgb_reservoir *reservoir, pgb_error *error)
{
    const double part = (double)reservoir->own_size / (double)reservoir->size;
    const uint64_t old_limit = reservoir->draw.limit;
    uint64_t kept = 0;
    reservoir->has_evicted = true;
    PGB_TRY(tighten(reservoir, NULL, reservoir->own_size + 1,
                    (uint64_t)(part * (double)reservoir->top_rows), &kept, error));
    reservoir->draw.limit = pgb_min(reservoir->draw.limit, old_limit);
    return evict(reservoir, kept, error);
}

pgb_status pgb_reservoir_finish(struct pgb_reservoir *reservoir, bool *complete, pgb_error *error)
{
    struct pgb_team *team = reservoir->backend->team;
    const struct pgb_draw own = reservoir->draw;
    uint64_t held = reservoir->sample.rows;
    uint64_t kept = 0;
    PGB_TRY(pgb_team_sum(team, &held, 1, error));
    const bool enough = held > reservoir->size;
    if (enough)
        PGB_TRY(tighten(reservoir, team, reservoir->size, reservoir->top_rows, &kept, error));

    uint64_t cramped = reservoir->has_evicted && (!enough || own.limit <= reservoir->draw.limit ||
                                                  own.top_limit < reservoir->draw.top_limit);
    if (cramped)
        reservoir->own_size = pgb_min(2 * reservoir->own_size, reservoir->size);
    PGB_TRY(pgb_team_max(team, &cramped, 1, error));
    *complete = enough && !cramped;
    return *complete ? evict(reservoir, kept, error) : PGB_OK;
}

/* A void offer is made again after an eviction, or with half the rows. */
pgb_status pgb_reservoir_offer(struct pgb_reservoir *reservoir, const struct pgb_rows *page,
                               pgb_error *error)
{
    struct pgb_stream *sample = &reservoir->sample;
    const uint64_t slack = slack_rows(pgb_min(reservoir->own_size, reservoir->own_rows));
    const uint64_t few =
        (is_one_page(reservoir) ? slack : pgb_min(slack, reservoir->tray.count)) / 4;
    for (uint32_t done = 0; done < page->count;) {
        const struct pgb_rows offered = pgb_rows_slice(page, done, reservoir->stride_rows);
        const uint64_t held = sample->rows;
        bool taken = false;
        PGB_TRY(offer(reservoir, &offered, &sample->rows, &taken, error));
        if (taken) {
            done += offered.count;
            if (sample->rows - held <= few)
                reservoir->stride_rows =
                    pgb_max(reservoir->stride_rows, 2 * (uint64_t)offered.count);
        } else if (room_rows(reservoir) - held < slack / 2) {
            PGB_TRY(make_room(reservoir, error));
        } else {
            reservoir->stride_rows = offered.count / 2;
        }
    }
    return PGB_OK;
}
