/* The boosting loop, and the life of a trainer. */
#include "train/trainer.h"

#include <malloc.h>

#include "base/sized.h"
#include "base/system.h"

static pgb_status score(struct pgb_trainer *trainer, double *scores, pgb_error *error)
{
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        struct pgb_scorer *scorer = &trainer->scorers[set];
        struct pgb_update update;
        PGB_TRY(pgb_catch_up(&trainer->routes, &trainer->model, &scorer->stream, &update, error));
        PGB_TRY(pgb_score(scorer, &update, scores + set * scorer->metrics->count, error));
    }
    return PGB_OK;
}

/* The last round's trees are applied by this round's first pass, so that they need none of their
 * own. */
static pgb_status grow_on_data(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_model *model = &trainer->model;
    const uint64_t round = pgb_model_rounds(model);
    struct pgb_update update;
    const struct pgb_update *pending = &update;
    PGB_TRY(pgb_catch_up(&trainer->routes, model, &trainer->data, &update, error));
    PGB_TRY(pgb_goal_begin_round(&trainer->goal, round, &pending, error));
    for (uint64_t tree = 0; tree < pgb_model_round_trees(model); tree++, pending = NULL)
        PGB_TRY(pgb_grow_tree(&trainer->grower, &trainer->data, pending,
                              (uint32_t)(tree / model->parallel_trees), model, error));
    return PGB_OK;
}

/* A round's outputs share a sample, but each tree of a forest has its own. */
static pgb_status grow_on_sample(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_model *model = &trainer->model;
    struct pgb_sampler *sampler = &trainer->sampler;
    PGB_TRY(pgb_renew_sample(trainer, error));
    for (uint64_t tree = 0; tree < pgb_model_round_trees(model); tree++) {
        if (tree > 0 && model->parallel_trees > 1)
            PGB_TRY(pgb_sampler_draw(sampler, &trainer->data, NULL, model->tree_count, error));
        pgb_grower_scale_penalties(&trainer->grower, sampler->row_weight);
        PGB_TRY(pgb_grow_tree(&trainer->grower, &sampler->reservoir.sample, NULL,
                              (uint32_t)(tree / model->parallel_trees), model, error));
    }
    return PGB_OK;
}

static pgb_status boost(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_history *history = &trainer->history;
    PGB_TRY((pgb_trainer_samples(trainer) ? grow_on_sample : grow_on_data)(trainer, error));
    PGB_TRY(pgb_goal_end_round(&trainer->goal, pgb_spreads_after(history, history->rounds), error));
    return score(trainer, pgb_round_at(history, history->rounds)->scores, error);
}

static pgb_status require_state(const struct pgb_trainer *trainer, enum pgb_trainer_state state,
                                pgb_error *error)
{
    static const char *const complaints[] = {
        [PGB_TRAINER_NEW] = "has not started; call pgb_trainer_start first",
        [PGB_TRAINER_RUNNING] = "has already started",
        [PGB_TRAINER_FAILED] = "has failed; free it and make another",
    };
    if (trainer->state == state)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE, "the trainer %s", complaints[trainer->state]);
}

/* With early stopping, the last score decides, and a tie does not count as better. */
static void count_round(struct pgb_trainer *trainer, uint64_t round)
{
    const struct pgb_history *history = &trainer->history;
    const struct pgb_metric_list *metrics = &trainer->params.eval_metric;
    trainer->round_seconds += pgb_round_at(history, round)->seconds;
    if (trainer->params.early_stopping_rounds && trainer->rounds_kept > 0) {
        const size_t last = history->score_count - 1;
        const double now = pgb_round_at(history, round)->scores[last];
        const double best = pgb_round_at(history, trainer->rounds_kept - 1)->scores[last];
        if (!(metrics->items[metrics->count - 1].higher_is_better ? now > best : now < best))
            return;
    }
    trainer->rounds_kept = round + 1;
}

static pgb_status try_round(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_history *history = &trainer->history;
    PGB_TRY(require_state(trainer, PGB_TRAINER_RUNNING, error));
    trainer->state = PGB_TRAINER_FAILED;
    pgb_checkpoint_if_due(trainer);
    PGB_TRY(pgb_grow(&history->records, &history->capacity, history->rounds + 1,
                     pgb_round_bytes(history), error));
    struct pgb_round *record = pgb_round_at(history, history->rounds);
    *record = (struct pgb_round){0};
    const double start_seconds = pgb_system_seconds();
    PGB_TRY(boost(trainer, error));
    record->seconds = pgb_system_seconds() - start_seconds;
    record->traffic = pgb_trainer_traffic(trainer);
    return PGB_OK;
}

/* A round counts in every process, or in none. */
pgb_status pgb_trainer_step(pgb_trainer *trainer, pgb_error *error)
{
    PGB_TRY(pgb_team_settle(trainer->params.team, try_round(trainer, error), error));
    count_round(trainer, trainer->history.rounds++);
    trainer->state = PGB_TRAINER_RUNNING;
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    if (progress.rounds_done == progress.rounds)
        pgb_warn_of_no_splits(trainer);
    return PGB_OK;
}

static pgb_status set_up(struct pgb_trainer *trainer, const struct pgb_params *given,
                         pgb_device_open_fn *open_device, pgb_error *error)
{
    struct pgb_params *params = &trainer->params;
    trainer->start_seconds = pgb_system_seconds();
    trainer->goal = (struct pgb_goal){.params = params, .model = &trainer->model};
    PGB_TRY(pgb_params_copy(params, given, error));
    PGB_TRY(pgb_earlier_open(&trainer->earlier, params, error));
    PGB_TRY(pgb_check_objective(params, error));
    PGB_TRY(pgb_check_growth(params, error));
    PGB_TRY(pgb_choose_metrics(params, error));
    if (params->text.checkpoint || params->team)
        PGB_TRY(pgb_identify_settings(&trainer->identity, params, error));
    PGB_TRY(pgb_agree_on_settings(trainer, error));
    PGB_TRY(pgb_resume_open(trainer, error));
    PGB_TRY(open_device(params, &trainer->backend, error));
    trainer->backend->team = params->team;
    return PGB_OK;
}

pgb_status pgb_trainer_create_on(const struct pgb_params *params, pgb_device_open_fn *open_device,
                                 struct pgb_trainer **trainer, pgb_error *error)
{
    pgb_status status = PGB_NEW(*trainer, 1, error);
    if (status == PGB_OK)
        status = set_up(*trainer, params, open_device, error);
    status = pgb_team_settle(params->team, status, error);
    if (status != PGB_OK) {
        pgb_trainer_free(*trainer);
        *trainer = NULL;
    }
    return status;
}

pgb_status pgb_trainer_create(const pgb_params *params, pgb_trainer **trainer, pgb_error *error)
{
    return pgb_trainer_create_on(params, pgb_device_open, trainer, error);
}

pgb_status pgb_trainer_add_validation(pgb_trainer *trainer, const char *name, const pgb_data *data,
                                      pgb_error *error)
{
    PGB_TRY(require_state(trainer, PGB_TRAINER_NEW, error));
    PGB_TRY(pgb_require_rows(data, error));
    if (trainer->scorer_count == PGB_MAX_VALIDATION_SETS)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "a run can have %d validation sets; give fewer",
                        PGB_MAX_VALIDATION_SETS);
    char numbered[32] = "valid";
    if (trainer->scorer_count > 0)
        snprintf(numbered, sizeof numbered, "valid%zu", trainer->scorer_count + 1);
    if (!name)
        name = numbered;
    const struct pgb_metric_list *metrics = &trainer->params.eval_metric;
    for (size_t i = 0; i < metrics->count; i++) {
        char text[256];
        snprintf(text, sizeof text, "%.200s-%s", name, metrics->items[i].name);
        PGB_TRY(pgb_set_text(&trainer->score_names[trainer->history.score_count + i], text,
                             strlen(text), error));
    }
    trainer->history.score_count += metrics->count;
    struct pgb_scorer *scorer = &trainer->scorers[trainer->scorer_count++];
    scorer->file = &data->pagefile;
    snprintf(scorer->name, sizeof scorer->name, "%s", name);
    return PGB_OK;
}

pgb_status pgb_trainer_set_objective(pgb_trainer *trainer, pgb_objective_fn *objective,
                                     void *context, pgb_error *error)
{
    PGB_TRY(require_state(trainer, PGB_TRAINER_NEW, error));
    trainer->goal.custom = objective;
    trainer->goal.custom_context = context;
    return PGB_OK;
}

static pgb_status start(struct pgb_trainer *trainer, const pgb_data *data, pgb_error *error)
{
    PGB_TRY(require_state(trainer, PGB_TRAINER_NEW, error));
    trainer->state = PGB_TRAINER_FAILED;
    const struct pgb_params *params = &trainer->params;
    PGB_TRY(pgb_require_rows(data, error));
    PGB_TRY(pgb_trainer_plan(trainer, &data->pagefile, error));
    pgb_trainer_explain(trainer, &params->log);
    PGB_TRY(pgb_plan_allocate(&trainer->plan, error));

    PGB_TRY(pgb_model_allow(&trainer->model, trainer->model_bytes, params->text.scratch, error));
    pgb_grower_start(&trainer->grower);
    pgb_goal_attach(&trainer->goal, &trainer->data, true);
    trainer->data.categories = trainer->categories;
    trainer->sampler.reservoir.sample.categories = trainer->categories;
    PGB_TRY(pgb_stream_start(&trainer->data, params, error));
    PGB_TRY(pgb_stream_start(&trainer->sampler.reservoir.sample, params, error));
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        pgb_goal_attach(&trainer->goal, &trainer->scorers[set].stream, false);
        trainer->scorers[set].stream.categories = trainer->validation_categories[set];
        PGB_TRY(pgb_stream_start(&trainer->scorers[set].stream, params, error));
    }
    PGB_TRY(trainer->earlier.model
                ? pgb_earlier_hand_over(&trainer->earlier, &trainer->model, error)
                : pgb_goal_find_intercept(&trainer->goal, &trainer->data, error));
    PGB_TRY(pgb_resume_start(trainer, error));
    for (uint64_t round = 0; round < trainer->history.rounds; round++)
        count_round(trainer, round);
    double scores_of_base[PGB_MAX_SCORES];
    return score(trainer, scores_of_base, error);
}

pgb_status pgb_trainer_start(pgb_trainer *trainer, const pgb_data *data, pgb_error *error)
{
    PGB_TRY(pgb_team_settle(trainer->params.team, start(trainer, data, error), error));
    trainer->state = PGB_TRAINER_RUNNING;
    return PGB_OK;
}

void pgb_trainer_progress(const pgb_trainer *trainer, pgb_progress *progress)
{
    const struct pgb_metric_list *metrics = &trainer->params.eval_metric;
    const uint64_t done = trainer->history.rounds;
    const uint64_t patience = trainer->params.early_stopping_rounds;
    pgb_progress whole = {
        .rounds_done = done,
        .rounds =
            patience && done - trainer->rounds_kept >= patience ? done : trainer->params.rounds,
        .rounds_kept = trainer->rounds_kept,
        .seconds = trainer->round_seconds,
        .higher_is_better = metrics->items[metrics->count - 1].higher_is_better,
        .passes = trainer->data.passes,
        .planned_gpu_bytes =
            trainer->backend->is_gpu ? pgb_plan_bytes(&trainer->plan, PGB_ON_DEVICE) : 0,
        .planned_host_bytes = pgb_plan_bytes(&trainer->plan, PGB_ON_HOST),
        .subsample = trainer->rate,
        .metric_count = done ? trainer->history.score_count : 0,
        .metric_names = (const char *const *)trainer->score_names,
        .metric_values = pgb_trainer_metrics(trainer, done - 1),
    };
    PGB_FILL_SIZED(progress, whole);
}

const double *pgb_trainer_metrics(const pgb_trainer *trainer, uint64_t round)
{
    return round < trainer->history.rounds ? pgb_round_at(&trainer->history, round)->scores : NULL;
}

pgb_status pgb_trainer_model(const pgb_trainer *trainer, pgb_model **model, pgb_error *error)
{
    *model = NULL;
    if (trainer->rounds_kept == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "there is no model until a round has finished");
    PGB_TRY(PGB_NEW(*model, 1, error));
    const size_t trees = pgb_trees_after(trainer, trainer->rounds_kept);
    const pgb_status status = pgb_model_copy(*model, &trainer->model, trees, error);
    if (status != PGB_OK) {
        pgb_model_free(*model);
        *model = NULL;
    } else if (trainer->params.early_stopping_rounds) {
        const double *scores = pgb_trainer_metrics(trainer, trainer->rounds_kept - 1);
        (*model)->best_rounds = pgb_model_rounds(*model);
        (*model)->best_score = scores[trainer->history.score_count - 1];
    }
    return status;
}

void pgb_trainer_free(pgb_trainer *trainer)
{
    if (!trainer)
        return;
    /* Readers write into the plan's memory, so they stop first. */
    pgb_stream_close(&trainer->data);
    pgb_stream_close(&trainer->sampler.reservoir.sample);
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        pgb_stream_close(&trainer->scorers[set].stream);
        pgb_category_map_close(&trainer->validation_categories[set]);
    }
    pgb_category_map_close(&trainer->categories);
    pgb_plan_close(&trainer->plan);
    pgb_device_close(trainer->backend);
    pgb_limits_close(&trainer->limits);
    pgb_earlier_close(&trainer->earlier);
    pgb_goal_close(&trainer->goal);
    pgb_model_close(&trainer->model);
    for (size_t i = 0; i < PGB_MAX_SCORES; i++)
        free(trainer->score_names[i]);
    free(trainer->history.records);
    free(trainer->process_rows);
    free(trainer->process_gpus);
    pgb_identity_close(&trainer->identity);
    pgb_checkpoint_close(&trainer->resumed);
    pgb_params_close(&trainer->params);
    free(trainer);
    /* What the allocator kept would lie outside the next job's budget. */
    malloc_trim(0);
}
