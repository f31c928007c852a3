/* See reservoir.h. The per-row arithmetic is in math/priority.h. */
#include "train/reservoir.h"

#include "train/reduce.h"

/* Room beyond the sample and the one row after it, whose key is the threshold. With no limit to
 * start from, a pass evicts about 8 ln(rows / size) times. */
static uint64_t slack_rows(const struct pgb_reservoir *reservoir)
{
    return pgb_max(reservoir->size / 8, 256);
}

static bool is_one_page(const struct pgb_reservoir *reservoir)
{
    return pgb_stream_is_resident(&reservoir->sample) &&
           reservoir->sample.capacity < PGB_MAX_RUN_ROWS;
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
    *reservoir = (struct pgb_reservoir){.backend = data->backend, .size = size, .draw.task = task};
    uint32_t *stride = reservoir->tray.stride;
    stride[PGB_BINS] = data->stride[PGB_BINS];
    stride[PGB_LABELS] = data->stride[PGB_LABELS];
    stride[PGB_WEIGHTS] = sizeof(float);
    stride[PGB_PRIORITIES] = sizeof(uint64_t);
    pgb_set_state_strides(stride, task, tree_depth);
    pgb_stream_init_sample(&reservoir->sample, data, size + 1 + slack_rows(reservoir), stride);
}

void pgb_reservoir_list(struct pgb_reservoir *reservoir, struct pgb_plan *plan)
{
    struct pgb_rows *tray = &reservoir->tray;
    pgb_stream_list(&reservoir->sample, plan);
    tray->count = is_one_page(reservoir) ? 0 : (uint32_t)reservoir->sample.slot_rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (PGB_SAMPLED_PLANES >> plane & 1)
            pgb_plan_add(plan, PGB_ON_DEVICE, "sampler",
                         (uint64_t)tray->count * tray->stride[plane], &tray->plane[plane]);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->found, 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->digit_counts, PGB_DIGIT_VALUES);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->eviction_scratch,
                   is_one_page(reservoir) ? 2 + reservoir->sample.capacity - reservoir->size : 0);
}

void pgb_reservoir_empty(struct pgb_reservoir *reservoir, uint64_t limit)
{
    reservoir->sample.rows = 0;
    reservoir->stride_rows = reservoir->sample.capacity;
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

/* The held priority with `rank` below it, found a digit at a time from the top. */
static pgb_status select_priority(struct pgb_reservoir *reservoir, uint64_t rank,
                                  uint64_t *priority, pgb_error *error)
{
    uint64_t counts[PGB_DIGIT_VALUES];
    uint64_t prefix = 0;
    for (int shift = 63 / PGB_DIGIT_BITS * PGB_DIGIT_BITS; shift >= 0; shift -= PGB_DIGIT_BITS) {
        PGB_TRY(count_digits(reservoir, prefix, (uint32_t)shift, error));
        PGB_TRY(pgb_reduce_counts(reservoir->backend, counts, reservoir->digit_counts,
                                  PGB_DIGIT_VALUES, error));
        uint64_t digit = 0;
        for (; digit < PGB_DIGIT_VALUES - 1 && rank >= counts[digit]; digit++)
            rank -= counts[digit];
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
    const struct pgb_rows base = in_place ? as_one_page(sample, sample->capacity) : reservoir->tray;
    struct pgb_rows room =
        pgb_rows_slice(&base, in_place ? (uint32_t)*end : 0, sample->capacity - *end);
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

/* Rows that larger gradients have pushed from the top are still held, and now take their luck with
 * the rest. As the rest only ever gains rows, none that it has evicted could have come back. */
static pgb_status settle_top(struct pgb_reservoir *reservoir, pgb_error *error)
{
    PGB_TRY(prioritize(reservoir, PGB_SAMPLE_LARGEST, error));
    PGB_TRY(select_priority(reservoir, reservoir->top_rows, &reservoir->draw.top_limit, error));
    return prioritize(reservoir, PGB_SAMPLE_ONE_SIDE, error);
}

pgb_status pgb_reservoir_shrink(struct pgb_reservoir *reservoir, uint64_t kept, pgb_error *error)
{
    if (reservoir->draw.kind == PGB_SAMPLE_ONE_SIDE)
        PGB_TRY(settle_top(reservoir, error));
    PGB_TRY(select_priority(reservoir, kept, &reservoir->draw.limit, error));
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

/* A void offer is made again after an eviction, or with half the rows. */
pgb_status pgb_reservoir_offer(struct pgb_reservoir *reservoir, const struct pgb_rows *page,
                               pgb_error *error)
{
    struct pgb_stream *sample = &reservoir->sample;
    const uint64_t slack = slack_rows(reservoir);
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
        } else if (sample->capacity - held < slack / 2) {
            PGB_TRY(pgb_reservoir_shrink(reservoir, reservoir->size + 1, error));
        } else {
            reservoir->stride_rows = offered.count / 2;
        }
    }
    return PGB_OK;
}
