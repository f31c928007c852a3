/* The sampler's control flow. The per-row arithmetic is in math/priority.h. */
#include "train/sampler.h"

#include "model/objective.h"
#include "train/reduce.h"
#include "train/update.h"

/* Room beyond the sample and the one row after it, whose key is the threshold. With no limit to
 * start from, a pass evicts about 8 ln(rows / size) times. */
static uint64_t slack_rows(const struct pgb_sampler *sampler)
{
    return pgb_max(sampler->size / 8, 256);
}

static bool is_one_page(const struct pgb_sampler *sampler)
{
    return pgb_stream_is_resident(&sampler->sample) && sampler->sample.capacity < PGB_MAX_RUN_ROWS;
}

static struct pgb_rows as_one_page(const struct pgb_stream *sample, uint64_t rows)
{
    struct pgb_rows page = {.count = (uint32_t)rows};
    memcpy(page.stride, sample->stride, sizeof page.stride);
    memcpy(page.plane, sample->resident, sizeof page.plane);
    return page;
}

void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_task task, uint64_t tree_depth, enum pgb_sampler_kind kind,
                      uint64_t size, uint64_t seed)
{
    *sampler = (struct pgb_sampler){
        .backend = data->backend, .size = size, .seed = seed, .draw = {.task = task, .kind = kind}};
    const float bound = data->stride[PGB_WEIGHTS] ? 0 : pgb_most_score(&task);
    sampler->draw.most_score = kind == PGB_SAMPLE_UNIFORMLY ? 1
                               : bound > 0                  ? bound
                                                            : PGB_UNBOUNDED_SCORE;
    uint32_t *stride = sampler->tray.stride;
    stride[PGB_BINS] = data->stride[PGB_BINS];
    stride[PGB_LABELS] = data->stride[PGB_LABELS];
    stride[PGB_WEIGHTS] = sizeof(float);
    stride[PGB_PRIORITIES] = sizeof(uint64_t);
    pgb_set_state_strides(stride, task, tree_depth);
    pgb_stream_init_sample(&sampler->sample, data->backend, size + 1 + slack_rows(sampler), stride);
}

void pgb_sampler_list(struct pgb_sampler *sampler, struct pgb_plan *plan)
{
    struct pgb_rows *tray = &sampler->tray;
    pgb_stream_list(&sampler->sample, plan);
    tray->count = is_one_page(sampler) ? 0 : (uint32_t)sampler->sample.slot_rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (PGB_SAMPLED_PLANES >> plane & 1)
            pgb_plan_add(plan, PGB_ON_DEVICE, "sampler",
                         (uint64_t)tray->count * tray->stride[plane], &tray->plane[plane]);
    pgb_backlog_list(&sampler->backlog, plan);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->found, 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->digit_counts, PGB_DIGIT_VALUES);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->eviction_scratch,
                   is_one_page(sampler) ? 2 + sampler->sample.capacity - sampler->size : 0);
}

static pgb_status count_digits(struct pgb_sampler *sampler, uint64_t prefix, uint32_t shift,
                               pgb_error *error)
{
    struct pgb_backend *backend = sampler->backend;
    struct pgb_stream *sample = &sampler->sample;
    struct pgb_rows page;
    backend->ops.zero(backend, sampler->digit_counts, PGB_DIGIT_VALUES * sizeof(uint64_t));
    pgb_stream_begin(sample, PGB_PLANE(PRIORITIES), 0, error);
    while (pgb_stream_acquire(sample, &page)) {
        backend->ops.count_digits(backend, &page, prefix, shift, sampler->digit_counts);
        pgb_stream_release(sample, &page);
    }
    return pgb_stream_end(sample);
}

/* The held priority with `rank` below it, found a digit at a time from the top. */
static pgb_status select_priority(struct pgb_sampler *sampler, uint64_t rank, uint64_t *priority,
                                  pgb_error *error)
{
    uint64_t counts[PGB_DIGIT_VALUES];
    uint64_t prefix = 0;
    for (int shift = 63 / PGB_DIGIT_BITS * PGB_DIGIT_BITS; shift >= 0; shift -= PGB_DIGIT_BITS) {
        PGB_TRY(count_digits(sampler, prefix, (uint32_t)shift, error));
        PGB_TRY(pgb_reduce_counts(sampler->backend, counts, sampler->digit_counts, PGB_DIGIT_VALUES,
                                  error));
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
static pgb_status offer(struct pgb_sampler *sampler, const struct pgb_rows *rows, uint64_t *end,
                        bool *taken, pgb_error *error)
{
    struct pgb_backend *backend = sampler->backend;
    struct pgb_stream *sample = &sampler->sample;
    const bool in_place = is_one_page(sampler);
    const struct pgb_rows base = in_place ? as_one_page(sample, sample->capacity) : sampler->tray;
    struct pgb_rows room =
        pgb_rows_slice(&base, in_place ? (uint32_t)*end : 0, sample->capacity - *end);
    uint32_t found = 0;
    backend->ops.zero(backend, sampler->found, sizeof found);
    backend->ops.offer(backend, rows, &sampler->draw, &room, sampler->found);
    PGB_TRY(pgb_device_fetch(backend, &found, sampler->found, sizeof found, error));
    *taken = found <= room.count;
    if (!*taken)
        return PGB_OK;
    room.count = found;
    *end += found;
    return in_place ? PGB_OK : pgb_stream_store(sample, *end - found, &room, error);
}

/* Offers the sample its own rows again. Those that stay move up, never past a row still to come. */
static pgb_status sift(struct pgb_sampler *sampler, pgb_error *error)
{
    uint64_t end = 0;
    bool taken = false;
    struct pgb_rows page;
    pgb_stream_begin(&sampler->sample, PGB_SAMPLED_PLANES, 0, error);
    while (pgb_stream_acquire(&sampler->sample, &page)) {
        for (uint32_t done = 0; done < page.count; done += sampler->tray.count) {
            const struct pgb_rows trayful = pgb_rows_slice(&page, done, sampler->tray.count);
            PGB_TRY(offer(sampler, &trayful, &end, &taken, error));
        }
        pgb_stream_release(&sampler->sample, &page);
    }
    return pgb_stream_end(&sampler->sample);
}

/* Keeps the `kept` best rows, and makes the best one left out the limit. */
static pgb_status shrink_to(struct pgb_sampler *sampler, uint64_t kept, pgb_error *error)
{
    PGB_TRY(select_priority(sampler, kept, &sampler->draw.limit, error));
    if (is_one_page(sampler)) {
        const struct pgb_rows held = as_one_page(&sampler->sample, sampler->sample.rows);
        sampler->backend->ops.evict(sampler->backend, &held, sampler->draw.limit, (uint32_t)kept,
                                    sampler->eviction_scratch);
    } else {
        PGB_TRY(sift(sampler, error));
    }
    sampler->sample.rows = kept;
    return PGB_OK;
}

/* A void offer is made again after an eviction, or with half the rows. */
static pgb_status take_candidates(struct pgb_sampler *sampler, const struct pgb_rows *page,
                                  pgb_error *error)
{
    struct pgb_stream *sample = &sampler->sample;
    const uint64_t slack = slack_rows(sampler);
    const uint64_t few = (is_one_page(sampler) ? slack : pgb_min(slack, sampler->tray.count)) / 4;
    for (uint32_t done = 0; done < page->count;) {
        const struct pgb_rows offered = pgb_rows_slice(page, done, sampler->stride_rows);
        const uint64_t held = sample->rows;
        bool taken = false;
        PGB_TRY(offer(sampler, &offered, &sample->rows, &taken, error));
        if (taken) {
            done += offered.count;
            if (sample->rows - held <= few)
                sampler->stride_rows = pgb_max(sampler->stride_rows, 2 * (uint64_t)offered.count);
        } else if (sample->capacity - held < slack / 2) {
            PGB_TRY(shrink_to(sampler, sampler->size + 1, error));
        } else {
            sampler->stride_rows = offered.count / 2;
        }
    }
    return PGB_OK;
}

/* One pass. With no `update`, the margins are already current. */
static pgb_status collect(struct pgb_sampler *sampler, struct pgb_stream *data,
                          const struct pgb_update *update, pgb_error *error)
{
    sampler->sample.rows = 0;
    sampler->stride_rows = sampler->sample.capacity;
    struct pgb_rows page;
    pgb_begin_updating(data, update, 0, error);
    while (pgb_acquire_updated(data, update, &page)) {
        const pgb_status status = take_candidates(sampler, &page, error);
        pgb_stream_release(data, &page);
        PGB_TRY(status);
    }
    return pgb_stream_end(data);
}

/* As gradients shrink, the threshold rises. A limit that is too low costs a whole pass, and one too
 * high a few evictions and a wider sieve, so allow for twice the last rise and for a small sample's
 * noise. */
static uint64_t opening_limit(const struct pgb_sampler *sampler)
{
    const float *thresholds = sampler->thresholds;
    if (thresholds[1] == 0)
        return PGB_NO_LIMIT;
    const float rise = pgb_at_least(thresholds[0] / thresholds[1], 1);
    const float margin = 1.03F + 8 / sqrtf((float)sampler->size);
    return pgb_priority(thresholds[0] * rise * rise * margin, 0);
}

static pgb_status reweigh(struct pgb_sampler *sampler, pgb_error *error)
{
    struct pgb_rows page;
    pgb_stream_begin(&sampler->sample, PGB_SAMPLED_PLANES & ~PGB_PLANE(BINS), PGB_PLANE(WEIGHTS),
                     error);
    while (pgb_stream_acquire(&sampler->sample, &page)) {
        sampler->backend->ops.reweigh(sampler->backend, &page, &sampler->draw);
        pgb_stream_release(&sampler->sample, &page);
    }
    return pgb_stream_end(&sampler->sample);
}

pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_update *update, uint64_t draw, pgb_error *error)
{
    struct pgb_backend *backend = sampler->backend;
    sampler->draw.sequence = pgb_random_sequence(sampler->seed, PGB_FOR_SAMPLING, draw);
    sampler->draw.limit = opening_limit(sampler);
    struct pgb_update deferred = {0};
    if (update)
        deferred =
            pgb_backlog_defer(&sampler->backlog, backend, update, pgb_draw_sieve(&sampler->draw));
    PGB_TRY(collect(sampler, data, update ? &deferred : NULL, error));
    if (sampler->sample.rows <= sampler->size) {
        const struct pgb_update rest = pgb_backlog_settle(&sampler->backlog, &deferred);
        sampler->draw.limit = PGB_NO_LIMIT;
        PGB_TRY(collect(sampler, data, deferred.sieve.stopped ? &rest : NULL, error));
    }
    PGB_TRY(shrink_to(sampler, sampler->size, error));
    sampler->thresholds[1] = sampler->thresholds[0];
    sampler->thresholds[0] = pgb_priority_key(sampler->draw.limit);
    return reweigh(sampler, error);
}
