/* The sampler's control flow. The per-row arithmetic is in math/priority.h. */
#include "train/sampler.h"

#include "model/objective.h"
#include "train/reduce.h"
#include "train/routes.h"

/* Room beyond the sample and the one row after it, whose key is the threshold. With no limit to
 * start from, a pass evicts about 8 ln(rows / size) times. */
static uint32_t slack_rows(const struct pgb_sampler *sampler)
{
    return (uint32_t)pgb_max(sampler->size / 8, 256);
}

void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_task task, enum pgb_sampler_kind kind, uint32_t size,
                      uint64_t seed)
{
    *sampler = (struct pgb_sampler){
        .backend = data->backend, .size = size, .seed = seed, .draw = {.task = task, .kind = kind}};
    const float bound = data->stride[PGB_WEIGHTS] ? 0 : pgb_objectives[task.objective].most_score;
    sampler->draw.most_score = kind == PGB_SAMPLE_UNIFORMLY ? 1
                               : bound > 0                  ? bound
                                                            : PGB_UNBOUNDED_SCORE;
    sampler->page.count = size + 1 + slack_rows(sampler);
    for (enum pgb_plane plane = 0; plane < PGB_PLANE_COUNT; plane++)
        sampler->page.stride[plane] = pgb_state_stride(plane, task);
    sampler->page.stride[PGB_BINS] = data->stride[PGB_BINS];
    sampler->page.stride[PGB_LABELS] = data->stride[PGB_LABELS];
    sampler->page.stride[PGB_WEIGHTS] = sizeof(float);
}

void pgb_sampler_list(struct pgb_sampler *sampler, struct pgb_plan *plan)
{
    struct pgb_rows *page = &sampler->page;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        pgb_plan_add(plan, PGB_ON_DEVICE, "sample page",
                     (uint64_t)page->count * page->stride[plane], &page->plane[plane]);
    pgb_backlog_list(&sampler->backlog, plan);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->found, 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->digit_counts, PGB_DIGIT_VALUES);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->eviction_scratch,
                   2 + page->count - sampler->size);
}

/* The held priority with `rank` below it, found a digit at a time from the top. */
static pgb_status select_priority(const struct pgb_sampler *sampler, uint64_t rank,
                                  uint64_t *priority, pgb_error *error)
{
    struct pgb_backend *backend = sampler->backend;
    const struct pgb_rows held = pgb_rows_slice(&sampler->page, 0, sampler->held);
    uint64_t counts[PGB_DIGIT_VALUES];
    uint64_t prefix = 0;
    for (int shift = 63 / PGB_DIGIT_BITS * PGB_DIGIT_BITS; shift >= 0; shift -= PGB_DIGIT_BITS) {
        backend->ops.zero(backend, sampler->digit_counts, sizeof counts);
        backend->ops.count_digits(backend, &held, prefix, (uint32_t)shift, sampler->digit_counts);
        PGB_TRY(pgb_reduce_counts(backend, counts, sampler->digit_counts, PGB_DIGIT_VALUES, error));
        uint64_t digit = 0;
        for (; digit < PGB_DIGIT_VALUES - 1 && rank >= counts[digit]; digit++)
            rank -= counts[digit];
        prefix |= digit << shift;
    }
    *priority = prefix;
    return PGB_OK;
}

/* Keeps the `kept` best rows, and makes the best one left out the limit. */
static pgb_status shrink_to(struct pgb_sampler *sampler, uint32_t kept, pgb_error *error)
{
    PGB_TRY(select_priority(sampler, kept, &sampler->draw.limit, error));
    const struct pgb_rows held = pgb_rows_slice(&sampler->page, 0, sampler->held);
    sampler->backend->ops.evict(sampler->backend, &held, sampler->draw.limit, kept,
                                sampler->eviction_scratch);
    sampler->held = kept;
    return PGB_OK;
}

/* An offer that overflows is void. It is made again after an eviction, or with half the rows. */
static pgb_status take_candidates(struct pgb_sampler *sampler, const struct pgb_rows *page,
                                  pgb_error *error)
{
    struct pgb_backend *backend = sampler->backend;
    for (uint32_t done = 0; done < page->count;) {
        const struct pgb_rows offered = pgb_rows_slice(page, done, sampler->stride_rows);
        const struct pgb_rows room = pgb_rows_slice(&sampler->page, sampler->held, UINT32_MAX);
        uint32_t found = 0;
        backend->ops.zero(backend, sampler->found, sizeof found);
        backend->ops.offer(backend, &offered, &sampler->draw, &room, sampler->found);
        PGB_TRY(pgb_device_fetch(backend, &found, sampler->found, sizeof found, error));
        if (found <= room.count) {
            sampler->held += found;
            done += offered.count;
            if (found < slack_rows(sampler) / 4)
                sampler->stride_rows = pgb_max(sampler->stride_rows, 2 * (uint64_t)offered.count);
        } else if (room.count < slack_rows(sampler) / 2) {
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
    sampler->held = 0;
    sampler->stride_rows = sampler->page.count;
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

pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_update *update, uint64_t round,
                            struct pgb_stream *sample, pgb_error *error)
{
    struct pgb_backend *backend = sampler->backend;
    sampler->draw.sequence = pgb_random_sequence(sampler->seed, PGB_FOR_SAMPLING, round);
    sampler->draw.limit = opening_limit(sampler);
    const struct pgb_update deferred =
        pgb_backlog_defer(&sampler->backlog, backend, update, pgb_draw_sieve(&sampler->draw));
    PGB_TRY(collect(sampler, data, &deferred, error));
    if (sampler->held <= sampler->size) {
        const struct pgb_update rest = pgb_backlog_settle(&sampler->backlog, &deferred);
        sampler->draw.limit = PGB_NO_LIMIT;
        PGB_TRY(collect(sampler, data, deferred.sieve.stopped ? &rest : NULL, error));
    }
    PGB_TRY(shrink_to(sampler, sampler->size, error));
    sampler->thresholds[1] = sampler->thresholds[0];
    sampler->thresholds[0] = pgb_priority_key(sampler->draw.limit);

    const struct pgb_rows kept = pgb_rows_slice(&sampler->page, 0, sampler->size);
    backend->ops.reweigh(backend, &kept, &sampler->draw);
    pgb_stream_wrap(sample, backend, &kept);
    return PGB_OK;
}
