/* Spends a trainer's budgets, in the order that saves the most time for each byte. */
#include "train/trainer.h"

_Static_assert((2 + PGB_MAX_VALIDATION_SETS) * (3 * PGB_PLANE_COUNT + 12) + 81 <= PGB_MAX_BUFFERS,
               "the plan has room for every stream's buffers, and for the other parts'");

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_trainer *trainer = job;
    const struct pgb_model *model = &trainer->model;
    const uint64_t rounds = trainer->params.rounds;
    pgb_stream_list(&trainer->data, plan);
    if (pgb_trainer_samples(trainer))
        pgb_sampler_list(&trainer->sampler, plan);
    pgb_goal_list(&trainer->goal, plan);
    pgb_routes_list(&trainer->routes, plan);
    pgb_grower_list(&trainer->grower, plan);

    /* These grow as they are used. The model counts twice, for the copy that the caller takes. */
    const uint64_t frame_bytes =
        trainer->file->schema.level_bytes +
        pgb_model_frame_bytes(model->columns.feature_count, pgb_trees_after(trainer, rounds));
    pgb_plan_add(plan, PGB_ON_HOST, "model, at most", 2 * (frame_bytes + trainer->model_bytes),
                 NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "earlier model", trainer->earlier.held_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "record of rounds", rounds * pgb_round_bytes(&trainer->history),
                 NULL);

    uint64_t map_bytes = trainer->categories.held_bytes;
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        pgb_scorer_list(&trainer->scorers[set], plan);
        map_bytes += trainer->validation_categories[set].held_bytes;
    }
    pgb_plan_add(plan, PGB_ON_HOST, "category maps", map_bytes, NULL);
}

/* A validation set may have greater numbers for its categories than the training data. */
static uint32_t widest_set_bytes(const struct pgb_trainer *trainer)
{
    uint32_t bytes = pgb_set_bytes(&trainer->file->schema);
    for (size_t set = 0; set < trainer->scorer_count; set++)
        bytes = (uint32_t)pgb_max(bytes, pgb_set_bytes(&trainer->scorers[set].file->schema));
    return bytes;
}

/* Sets up every part for a sampling rate, with its knobs at their least. */
static struct pgb_memory lay_out(struct pgb_trainer *trainer, double rate)
{
    const struct pgb_params *params = &trainer->params;
    const struct pgb_pagefile *file = trainer->file;
    const struct pgb_task task = trainer->model.task;
    const uint64_t rows = pgb_max(1, (uint64_t)(rate * (double)file->rows + 0.5));
    const bool sampling = rows < file->rows;
    trainer->rate = rate;
    trainer->model_bytes = PGB_LEAST_MODEL_BYTES;
    const struct pgb_shape shape = pgb_shape_of(params, rows);
    /* To be measured, leaves are reached; otherwise rows stop a level short of the deepest. */
    const uint64_t depth = shape.depth + (uint64_t)params->uncertainty;
    pgb_stream_init(&trainer->data, trainer->backend, file, task, sampling ? 0 : depth);
    trainer->sampler = (struct pgb_sampler){0};
    if (sampling)
        pgb_sampler_init(&trainer->sampler, &trainer->data, task, depth, params, rows);
    if (sampling && pgb_goal_is_row_by_row(&trainer->goal) && params->num_parallel_tree == 1)
        pgb_gauge_init(&trainer->sampler.gauge, trainer->backend, params, task,
                       file->labels.weight_sum);
    pgb_routes_init(&trainer->routes, trainer->backend, widest_set_bytes(trainer), shape,
                    sampling ? pgb_most_sample_rounds(params) : 1, &trainer->model,
                    &trainer->earlier);
    pgb_grower_init(&trainer->grower, &trainer->limits, file, &trainer->routes, shape,
                    task.outputs);
    for (size_t set = 0; set < trainer->scorer_count; set++)
        pgb_stream_init(&trainer->scorers[set].stream, trainer->backend, trainer->scorers[set].file,
                        task, 0);
    return pgb_plan_memory(&trainer->plan);
}

/* The validation sets, which are usually small, and then the training data. */
static struct pgb_stream *stream_at(struct pgb_trainer *trainer, size_t index)
{
    return index < trainer->scorer_count ? &trainer->scorers[index].stream : &trainer->data;
}

/* Of what is spare, a validation set may take this part, and the training data all. */
static unsigned parts_for(const struct pgb_trainer *trainer, size_t index)
{
    return index < trainer->scorer_count ? 4 : 1;
}

/* Of its nodes, half of which are splits, and of the categories that those list. */
static uint64_t most_model_bytes(const struct pgb_trainer *trainer)
{
    const struct pgb_model *earlier = trainer->earlier.model;
    const uint64_t listed =
        pgb_min(trainer->params.max_cat_threshold, 8 * (uint64_t)trainer->grower.job.set_bytes);
    const uint64_t node_bytes = PGB_NODE_BYTES + listed * sizeof *earlier->categories / 2;
    const double nodes = (double)trainer->params.rounds * (double)trainer->routes.round_routes;
    const uint64_t bytes = (uint64_t)fmin(nodes * (double)node_bytes, 0x1p58);
    if (!earlier)
        return bytes;
    return bytes + earlier->node_count * PGB_NODE_BYTES +
           earlier->category_count * sizeof *earlier->categories;
}

/* Too few routes or histograms multiply the passes, and short runs starve the link and the disk.
 * `thrift` divides the shares. */
static void widen_workspace(struct pgb_trainer *trainer, unsigned thrift)
{
    struct pgb_plan *plan = &trainer->plan;
    pgb_routes_widen(&trainer->routes, plan, 8 * thrift);
    pgb_grower_widen(&trainer->grower, plan, 2 * thrift);
    /* A model that outgrows its share needs a disk to move to. */
    pgb_plan_widen(plan, &trainer->model_bytes, most_model_bytes(trainer),
                   plan->scratch_in_memory ? 2 : 8 * thrift);
    for (size_t i = 0; i <= trainer->scorer_count; i++) {
        pgb_stream_widen_slots(stream_at(trainer, i), plan);
        pgb_feed_widen_reads(&stream_at(trainer, i)->feed, plan, 4 * thrift);
    }
}

/* A row that the sieve stops falls behind, so nothing else may need every row to be current, as
 * `--trees-per-pass auto` does to measure their loss. */
static bool can_sieve(const struct pgb_trainer *trainer)
{
    return trainer->backend->is_gpu &&
           trainer->sampler.reservoir.draw.most_score < PGB_UNBOUNDED_SCORE &&
           trainer->routes.capacity >= trainer->routes.pass_routes &&
           trainer->params.trees_per_pass > 0 && trainer->model.parallel_trees == 1 &&
           trainer->model.task.stored_floats == 0;
}

/* A sample is read once a level, and everything else once a round. */
static void widen_sample(struct pgb_trainer *trainer)
{
    struct pgb_plan *plan = &trainer->plan;
    struct pgb_sampler *sampler = &trainer->sampler;
    struct pgb_stream *sample = &sampler->reservoir.sample;
    pgb_plan_try(plan, &sample->state_rows, sample->usual_rows, 1);
    if (sample->state_rows < sample->capacity)
        pgb_stream_widen_slots(sample, plan);
    if (can_sieve(trainer)) {
        sampler->backlog.routes_a_round = (uint32_t)trainer->routes.capacity;
        sampler->backlog.span = trainer->routes.span;
        pgb_plan_widen(plan, &sampler->backlog.capacity, PGB_MAX_BACKLOG_ROUNDS, 8);
    }
    pgb_stream_widen_state(sample, plan, 1);
}

/* State comes before pages, because it moves both ways in every pass. */
static void widen_caches(struct pgb_trainer *trainer)
{
    struct pgb_plan *plan = &trainer->plan;
    for (size_t i = 0; i <= trainer->scorer_count; i++)
        pgb_stream_widen_state(stream_at(trainer, i), plan, parts_for(trainer, i));
    for (size_t i = 0; i <= trainer->scorer_count; i++) {
        struct pgb_feed *feed = &stream_at(trainer, i)->feed;
        const uint64_t pages = feed->file->page_count;
        /* Reading ahead comes before a part of the pages, but not before all of them. */
        pgb_plan_try(plan, &feed->device_pages, pages, parts_for(trainer, i));
        pgb_feed_widen_reads(feed, plan, 2 * parts_for(trainer, i));
        pgb_plan_widen(plan, &feed->device_pages, pages, parts_for(trainer, i));
        if (trainer->backend->is_gpu)
            pgb_plan_widen(plan, &feed->host_pages, pages - feed->device_pages,
                           parts_for(trainer, i));
    }
    /* Sieving saves nothing but traffic on the link. */
    if (trainer->data.feed.device_pages == trainer->file->page_count)
        trainer->sampler.backlog.capacity = 0;
}

static bool fit_with(struct pgb_trainer *trainer, double rate, unsigned thrift)
{
    if (pgb_plan_require(&trainer->plan, lay_out(trainer, rate), NULL) != PGB_OK)
        return false;
    const bool sampling = pgb_trainer_samples(trainer);
    widen_workspace(trainer, thrift);
    (sampling ? widen_sample : widen_caches)(trainer);
    const bool resident = pgb_stream_is_resident(pgb_trainer_tree_rows(trainer));
    if (resident && thrift > 1)
        widen_workspace(trainer, 1);
    if (sampling) {
        /* What is left is for a process whose part of the sample turns out larger than usual. */
        struct pgb_stream *sample = &trainer->sampler.reservoir.sample;
        widen_caches(trainer);
        if (resident)
            pgb_plan_widen(&trainer->plan, &sample->state_rows,
                           pgb_min(sample->capacity, 4 * sample->usual_rows), 1);
    }
    pgb_plan_memory(&trainer->plan);
    return resident;
}

/* Looks for a plan in which the rows that trees are grown on fit on the device. Four times the
 * passes over resident rows cost less than streaming them. */
static bool fit_resident(struct pgb_trainer *trainer, double rate)
{
    return fit_with(trainer, rate, 1) || fit_with(trainer, rate, 4);
}

enum {
    RATES_A_DECADE = 900,
    RATE_DECADES = 6,
};

/* The rates of three digits from 0.000001 to 0.999, each the very double that its text reads as. */
static double rate_at(int index)
{
    double divisor = 1000;
    for (int decade = index / RATES_A_DECADE; decade < RATE_DECADES - 1; decade++)
        divisor *= 10;
    return (100 + index % RATES_A_DECADE) / divisor;
}

static void find_fitting_rate(struct pgb_trainer *trainer, double asked)
{
    for (int fits = -1, too_much = RATE_DECADES * RATES_A_DECADE; too_much - fits > 1;) {
        const int trial = (fits + too_much) / 2;
        if (rate_at(trial) < asked && fit_resident(trainer, rate_at(trial))) {
            fits = trial;
            trainer->fitting_rate = trainer->rate;
            trainer->fitting_cost = pgb_trainer_cost(trainer);
        } else {
            too_much = trial;
        }
    }
}

static pgb_status fit(struct pgb_trainer *trainer, double asked, bool may_lower, pgb_error *error)
{
    trainer->least = lay_out(trainer, asked);
    PGB_TRY(pgb_plan_require(&trainer->plan, trainer->least, error));
    if (fit_resident(trainer, asked))
        return PGB_OK;
    find_fitting_rate(trainer, asked);
    if (may_lower && trainer->fitting_rate > 0)
        fit_resident(trainer, trainer->fitting_rate);
    else
        fit_with(trainer, asked, 1);
    return PGB_OK;
}

/* A team has one sample, and sums the same nodes in each pass, so the least of its budgets sets the
 * rate and these knobs. Positive doubles order as their bits do. */
static pgb_status fit_team(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_team *team = trainer->params.team;
    union {
        double rate;
        uint64_t bits;
    } least = {.rate = trainer->rate};
    PGB_TRY(pgb_team_min(team, &least.bits, error));
    if (least.rate < trainer->rate)
        PGB_TRY(fit(trainer, least.rate, false, error));
    PGB_TRY(pgb_team_min(team, &trainer->grower.slots, error));
    PGB_TRY(pgb_team_min(team, &trainer->routes.capacity, error));
    if (!can_sieve(trainer))
        trainer->sampler.backlog.capacity = 0;
    pgb_plan_memory(&trainer->plan);
    return PGB_OK;
}

/* A refusal names budgets that every process can work in. */
static pgb_status require_team_budgets(struct pgb_trainer *trainer, double asked, pgb_error *error)
{
    const struct pgb_memory own = lay_out(trainer, asked);
    uint64_t most[] = {own.gpu_bytes, own.host_bytes};
    PGB_TRY(pgb_team_max(trainer->params.team, most, PGB_COUNT_OF(most), error));
    if (pgb_plan_require(&trainer->plan, own, NULL) == PGB_OK)
        return PGB_OK;
    trainer->least = (struct pgb_memory){own.gpu_bytes ? most[0] : 0, most[1]};
    return pgb_plan_require(&trainer->plan, trainer->least, error);
}

pgb_status pgb_trainer_plan(struct pgb_trainer *trainer, const struct pgb_pagefile *file,
                            pgb_error *error)
{
    trainer->file = file;
    PGB_TRY(pgb_agree_on_inputs(trainer, error));
    PGB_TRY(pgb_meet_team(trainer, error));
    PGB_TRY(pgb_trainer_take_job(trainer, error));

    const bool automatic = isnan(trainer->params.subsample);
    const double asked = automatic ? 1 : trainer->params.subsample;
    pgb_plan_start(&trainer->plan, trainer->backend, &trainer->params, list_buffers, trainer);
    PGB_TRY(require_team_budgets(trainer, asked, error));
    PGB_TRY(fit(trainer, asked, automatic, error));
    return fit_team(trainer, error);
}
