/* Appends rows to the reservoir, selects the limit on their priorities, and evicts. The per-row
 * arithmetic is in math/priority.h. */
#include "sample/reservoir.h"

#include "comm/communicator.h"

/* Spare rows of the reservoir, which fill up between evictions. With an eighth to spare and no
 * initial limit, a pass evicts about 8 ln(rows / size) times. */
static uint64_t slack_rows(uint64_t size)
{
    return pgb_max(size / 8, 256);
}

/* A sample is the k rows with the smallest random keys. One more row is held, because the weights
 * of those k are computed from its key. */
static uint64_t capacity_for(const struct pgb_reservoir *reservoir, uint64_t own_size)
{
    const uint64_t most = pgb_min(own_size, reservoir->own_rows);
    return most + 1 + slack_rows(most);
}

static uint64_t capacity(const struct pgb_reservoir *reservoir)
{
    return capacity_for(reservoir, reservoir->own_size);
}

static bool fits_one_page(const struct pgb_reservoir *reservoir, uint64_t rows)
{
    return rows <= reservoir->sample.state_rows && rows < PGB_MAX_RUN_ROWS;
}

static bool is_one_page(const struct pgb_reservoir *reservoir)
{
    return fits_one_page(reservoir, capacity(reservoir));
}

/* This process's first guess at its rows in the sample: its even share, plus a quarter because
 * large gradients are not spread evenly over the processes, plus eight standard deviations. */
static uint64_t initial_own_size(const struct pgb_stream *data, uint64_t size)
{
    const double even = (double)size * (double)data->rows / (double)data->prefetcher.file->rows;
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
                        struct pgb_objective objective, struct pgb_tree_extent trees, uint64_t size)
{
    *reservoir = (struct pgb_reservoir){
        .backend = data->backend,
        .size = size,
        .own_size = initial_own_size(data, size),
        .own_rows = data->rows,
        .draw.objective = objective,
        .pool.capacity = (uint32_t)pgb_long_row_entries(data->prefetcher.file, data->layout)};
    uint32_t *stride = reservoir->staging.stride;
    stride[PGB_BINS] = data->stride[PGB_BINS];
    stride[PGB_LABELS] = data->stride[PGB_LABELS];
    stride[PGB_WEIGHTS] = sizeof(float);
    stride[PGB_PRIORITIES] = sizeof(uint64_t);
    pgb_set_state_strides(stride, objective, trees);
    pgb_stream_init_sample(&reservoir->sample, data, capacity(reservoir),
                           capacity_for(reservoir, size), stride);
}

void pgb_reservoir_declare_buffers(struct pgb_reservoir *reservoir, struct pgb_plan *plan)
{
    struct pgb_rows *staging = &reservoir->staging;
    struct pgb_stream *sample = &reservoir->sample;
    const uint64_t most_evicted =
        sample->state_rows - (pgb_is_single_rank(reservoir->backend->comm) ? reservoir->size : 0);
    pgb_stream_declare_buffers(sample, plan);
    staging->count = fits_one_page(reservoir, sample->capacity) ? 0 : (uint32_t)sample->slot_rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (PGB_SAMPLED_PLANES >> plane & 1)
            pgb_plan_add(plan, PGB_ON_DEVICE, "sampler",
                         (uint64_t)staging->count * staging->stride[plane], &staging->plane[plane]);
    if (sample->layout.has_long_rows) {
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sample", reservoir->pool.entries,
                       reservoir->pool.capacity + 1);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->pool.used, 1);
    }
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->found, 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->digit_counts, PGB_DIGIT_VALUES);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", reservoir->eviction_scratch,
                   is_one_page(reservoir) ? 2 + most_evicted : 0);
}

void pgb_reservoir_clear(struct pgb_reservoir *reservoir, uint64_t limit)
{
    if (reservoir->pool.used)
        reservoir->backend->ops.zero(reservoir->backend, reservoir->pool.used, sizeof(uint32_t));
    reservoir->sample.rows = 0;
    reservoir->has_evicted = false;
    reservoir->batch_rows = capacity(reservoir);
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

/* Radix selection: finds the priority that has `rank` priorities below it, among the rows held by
 * all processes of `comm`, a digit at a time from the top. `own_below` is how many of those lower
 * priorities this process holds. */
static pgb_status select_priority(struct pgb_reservoir *reservoir, struct pgb_team *comm,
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
        PGB_TRY(pgb_allreduce_sum(comm, counts, PGB_DIGIT_VALUES, error));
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

/* Appends those of `rows` that are below the limit to the sample, at row `*end`, and advances
 * `*end`. If they do not all fit, it appends none and sets `taken` to false. `are_leased` says that
 * the rows are the data's, so that the entries of long ones must be copied before the lease ends.
 */
static pgb_status offer(struct pgb_reservoir *reservoir, const struct pgb_rows *rows,
                        bool are_leased, uint64_t *end, bool *taken, pgb_error *error)
{
    struct pgb_backend *backend = reservoir->backend;
    struct pgb_stream *sample = &reservoir->sample;
    const bool in_place = is_one_page(reservoir);
    const uint64_t rows_at_most = capacity(reservoir);
    const struct pgb_rows base = in_place ? as_one_page(sample, rows_at_most) : reservoir->staging;
    struct pgb_rows room =
        pgb_rows_slice(&base, in_place ? (uint32_t)*end : 0, rows_at_most - *end);
    uint32_t found = 0;
    backend->ops.zero(backend, reservoir->found, sizeof found);
    backend->ops.select_sample_rows(backend, rows, &reservoir->draw, &room, reservoir->found);
    PGB_TRY(pgb_device_fetch(backend, &found, reservoir->found, sizeof found, error));
    *taken = found <= room.count;
    if (!*taken)
        return PGB_OK;
    room.count = found;
    *end += found;
    if (are_leased && sample->layout.has_long_rows)
        backend->ops.copy_long_rows(backend, &room, sample->layout, reservoir->pool);
    return in_place ? PGB_OK : pgb_stream_store(sample, *end - found, &room, error);
}

/* Drops the rows above the limit from a sample that is not one page, by offering the sample its own
 * rows again. This is safe in place, since a row only moves towards the front. */
static pgb_status compact_sample(struct pgb_reservoir *reservoir, pgb_error *error)
{
    uint64_t end = 0;
    bool taken = false;
    struct pgb_rows page;
    pgb_stream_begin(&reservoir->sample, PGB_SAMPLED_PLANES, 0, error);
    while (pgb_stream_acquire(&reservoir->sample, &page)) {
        for (uint32_t done = 0; done < page.count; done += reservoir->staging.count) {
            const struct pgb_rows batch = pgb_rows_slice(&page, done, reservoir->staging.count);
            PGB_TRY(offer(reservoir, &batch, false, &end, &taken, error));
        }
        pgb_stream_release(&reservoir->sample, &page);
    }
    return pgb_stream_end(&reservoir->sample);
}

/* Computes the held rows' priorities again, by the scores of `kind`. */
static pgb_status prioritize(struct pgb_reservoir *reservoir, enum pgb_sampler_kind kind,
                             pgb_error *error)
{
    struct pgb_stream *sample = &reservoir->sample;
    struct pgb_rows page;
    reservoir->draw.kind = kind;
    pgb_stream_begin(sample, PGB_SAMPLED_PLANES & ~PGB_PLANE(BINS), PGB_PLANE(PRIORITIES), error);
    while (pgb_stream_acquire(sample, &page)) {
        reservoir->backend->ops.compute_priorities(reservoir->backend, &page, &reservoir->draw);
        pgb_stream_release(sample, &page);
    }
    return pgb_stream_end(sample);
}

/* Sets the draw's limits so that `kept` rows are below `limit`, over all processes of `comm`. Under
 * GOSS it first selects the `top` rows of largest gradient, and the other held rows then compete at
 * random. Rows only ever leave the top, so a row that was evicted earlier could not win a place
 * now. */
static pgb_status select_limits(struct pgb_reservoir *reservoir, struct pgb_team *comm,
                                uint64_t kept, uint64_t top, uint64_t *own_kept, pgb_error *error)
{
    struct pgb_draw *draw = &reservoir->draw;
    if (reservoir->keeps_top_rows) {
        /* The first row outside the top may have been evicted, so select the last row inside it. */
        uint64_t last = 0;
        PGB_TRY(prioritize(reservoir, PGB_SAMPLE_TOP_GRADIENTS, error));
        if (top > 0)
            PGB_TRY(select_priority(reservoir, comm, top - 1, &last, own_kept, error));
        draw->top_limit = top > 0 ? last + 1 : 0;
        PGB_TRY(prioritize(reservoir, PGB_SAMPLE_GOSS, error));
    }
    return select_priority(reservoir, comm, kept, &draw->limit, own_kept, error);
}

/* Evicts the rows that are not below the limit, which leaves `kept` rows. */
static pgb_status evict(struct pgb_reservoir *reservoir, uint64_t kept, pgb_error *error)
{
    if (is_one_page(reservoir)) {
        const struct pgb_rows held = as_one_page(&reservoir->sample, reservoir->sample.rows);
        reservoir->backend->ops.evict(reservoir->backend, &held, reservoir->draw.limit,
                                      (uint32_t)kept, reservoir->eviction_scratch);
    } else {
        PGB_TRY(compact_sample(reservoir, error));
    }
    reservoir->sample.rows = kept;
    return PGB_OK;
}

/* Lowers the limit on this process alone, and evicts down to `own_size` + 1 rows. The limit must
 * never rise, though under GOSS a row that has left the top can have a priority above it. */
static pgb_status make_room(struct pgb_reservoir *reservoir, pgb_error *error)
{
    const double part = (double)reservoir->own_size / (double)reservoir->size;
    const uint64_t old_limit = reservoir->draw.limit;
    uint64_t kept = 0;
    reservoir->has_evicted = true;
    PGB_TRY(select_limits(reservoir, NULL, reservoir->own_size + 1,
                          (uint64_t)(part * (double)reservoir->top_rows), &kept, error));
    reservoir->draw.limit = pgb_min(reservoir->draw.limit, old_limit);
    return evict(reservoir, kept, error);
}

pgb_status pgb_reservoir_finish(struct pgb_reservoir *reservoir, bool *complete, pgb_error *error)
{
    struct pgb_team *comm = reservoir->backend->comm;
    const struct pgb_draw own = reservoir->draw;
    uint64_t held = reservoir->sample.rows;
    uint64_t kept = 0;
    PGB_TRY(pgb_allreduce_sum(comm, &held, 1, error));
    const bool enough = held > reservoir->size;
    if (enough)
        PGB_TRY(select_limits(reservoir, comm, reservoir->size, reservoir->top_rows, &kept, error));

    uint64_t lost_rows = reservoir->has_evicted && (!enough || own.limit <= reservoir->draw.limit ||
                                                    own.top_limit < reservoir->draw.top_limit);
    if (lost_rows)
        reservoir->own_size = pgb_min(2 * reservoir->own_size, reservoir->size);
    PGB_TRY(pgb_allreduce_max(comm, &lost_rows, 1, error));
    *complete = enough && !lost_rows;
    return *complete ? evict(reservoir, kept, error) : PGB_OK;
}

/* Offers the page in batches. A batch that does not fit is offered again: after an eviction if the
 * reservoir is nearly full, and otherwise at half the size. */
pgb_status pgb_reservoir_offer(struct pgb_reservoir *reservoir, const struct pgb_rows *page,
                               pgb_error *error)
{
    struct pgb_stream *sample = &reservoir->sample;
    const uint64_t slack = slack_rows(pgb_min(reservoir->own_size, reservoir->own_rows));
    const uint64_t few_rows =
        (is_one_page(reservoir) ? slack : pgb_min(slack, reservoir->staging.count)) / 4;
    for (uint32_t done = 0; done < page->count;) {
        const struct pgb_rows offered = pgb_rows_slice(page, done, reservoir->batch_rows);
        const uint64_t held = sample->rows;
        bool taken = false;
        PGB_TRY(offer(reservoir, &offered, true, &sample->rows, &taken, error));
        if (taken) {
            done += offered.count;
            if (sample->rows - held <= few_rows)
                reservoir->batch_rows = pgb_max(reservoir->batch_rows, 2 * (uint64_t)offered.count);
        } else if (capacity(reservoir) - held < slack / 2) {
            PGB_TRY(make_room(reservoir, error));
        } else {
            reservoir->batch_rows = offered.count / 2;
        }
    }
    return PGB_OK;
}
