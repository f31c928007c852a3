/* See goal.h. */
#include "goal/goal.h"

#include "goal/intercept.h"
#include "goal/labels.h"
#include "model/objective.h"
#include "score/ranking.h"
#include "train/update.h"

/* Where derivatives come from. All but the first are stored beside the margins. */
enum source {
    EACH_USE,
    CUSTOM,
    QUERIES,
    RESIDUALS,
    ONCE_A_ROUND,
};

static enum source source_of(const struct pgb_goal *goal)
{
    const enum pgb_objective objective = goal->model->task.objective;
    if (goal->custom)
        return CUSTOM;
    if (pgb_objectives[objective].labels == PGB_RELEVANCE)
        return QUERIES;
    if (objective == PGB_ABSOLUTE_ERROR || objective == PGB_QUANTILE_ERROR)
        return RESIDUALS;
    return objective == PGB_AFT || objective == PGB_SQUARED_LOG_ERROR ? ONCE_A_ROUND : EACH_USE;
}

static bool classifies(const struct pgb_goal *goal)
{
    return pgb_objectives[goal->model->task.objective].classifies;
}

static pgb_status refuse_idle_parameters(const struct pgb_goal *goal, bool continues,
                                         pgb_error *error)
{
    static const char *const factors[] = {"scale_pos_weight", "lambdarank_normalization",
                                          "lambdarank_score_normalization"};
    const bool has_base_score = !isnan(goal->params->base_score);
    if (has_base_score && continues)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "a model that is continued keeps its own base score; leave --base-score out");
    if (has_base_score && goal->model->columns.base_margin_count > 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the rows start from their base margins; leave --base-score out");
    for (size_t i = 0; goal->custom && i < PGB_COUNT_OF(factors); i++)
        if (pgb_params_given(goal->params, factors[i]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s does not reach a custom objective; leave it out, and scale the "
                            "derivatives there",
                            factors[i]);
    return PGB_OK;
}

/* An output's base score when a model is continued. A class that the earlier model lacks gets the
 * lowest of that model's base scores. */
static float inherited_score(const struct pgb_goal *goal, const struct pgb_model *earlier,
                             uint32_t output)
{
    const uint32_t old = goal->classes.old_outputs ? goal->classes.old_outputs[output] : output;
    if (old != PGB_NO_CATEGORY)
        return earlier->base_scores[old];
    float least = earlier->base_scores[0];
    for (uint32_t other = 1; other < earlier->task.outputs; other++)
        least = fminf(least, earlier->base_scores[other]);
    return least;
}

/* Unless they are given, they stand for a margin of 0 until they are estimated. */
static pgb_status start_base_scores(struct pgb_goal *goal, const struct pgb_model *earlier,
                                    pgb_error *error)
{
    struct pgb_model *model = goal->model;
    const double given = goal->params->base_score;
    const float score = isnan(given) ? pgb_prediction_of(model->task.objective, 0) : (float)given;
    goal->estimates = isnan(given) && !earlier && model->columns.base_margin_count == 0;
    PGB_TRY(PGB_NEW(model->base_scores, model->task.outputs, error));
    for (uint32_t output = 0; output < model->task.outputs; output++)
        model->base_scores[output] = earlier ? inherited_score(goal, earlier, output) : score;
    return PGB_OK;
}

pgb_status pgb_goal_choose(struct pgb_goal *goal, const struct pgb_pagefile *data,
                           const struct pgb_model *earlier, pgb_error *error)
{
    struct pgb_task *task = &goal->model->task;
    *task = pgb_task_for(goal->params);
    if (earlier)
        PGB_TRY(pgb_check_same_task(goal->params, &earlier->task, error));
    PGB_TRY(refuse_idle_parameters(goal, earlier != NULL, error));
    if (classifies(goal))
        PGB_TRY(pgb_classes_choose(&goal->classes, goal->model, data, earlier, error));
    if (earlier && goal->params->num_class && goal->params->num_class != task->outputs)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model to continue and the data have %u classes, not %u; leave "
                        "--num-class out",
                        task->outputs, (uint32_t)goal->params->num_class);
    if (goal->classes.old_outputs)
        pgb_note(&goal->params->log, "the data takes the model from %u classes to %u",
                 earlier ? earlier->task.outputs : 0, task->outputs);
    PGB_TRY(pgb_goal_check(goal, data, error));
    PGB_TRY(pgb_ranking_check(goal->params, task->objective, data, error));
    const enum source source = source_of(goal);
    if (source != EACH_USE)
        task->stored_floats = source == QUERIES ? PGB_RANK_STORED_FLOATS : 2 * task->outputs;
    return start_base_scores(goal, earlier, error);
}

pgb_status pgb_goal_check(const struct pgb_goal *goal, const struct pgb_pagefile *data,
                          pgb_error *error)
{
    PGB_TRY(pgb_check_labels(goal->model, data, error));
    return classifies(goal) ? pgb_classes_check(&goal->classes, data, error) : PGB_OK;
}

void pgb_goal_list(struct pgb_goal *goal, struct pgb_plan *plan)
{
    const struct pgb_task *task = &goal->model->task;
    const enum source source = source_of(goal);
    pgb_classes_list(&goal->classes, plan);
    if (source == RESIDUALS || source == ONCE_A_ROUND ||
        (goal->estimates && pgb_intercept_takes_passes(task)))
        pgb_tallies_list(&goal->tallies, task, plan);
    if (source == CUSTOM)
        pgb_custom_list(&goal->room, task, plan);
}

void pgb_goal_attach(struct pgb_goal *goal, struct pgb_stream *stream, bool trains)
{
    if (classifies(goal))
        pgb_classes_attach(&goal->classes, &stream->feed);
    if (trains) {
        goal->data = stream;
        stream->refresh_context = goal;
    }
}

pgb_status pgb_goal_find_intercept(struct pgb_goal *goal, struct pgb_stream *data, pgb_error *error)
{
    return goal->estimates ? pgb_estimate_intercept(goal, data, error) : PGB_OK;
}

static pgb_status refresh(void *context, const struct pgb_rows *run, pgb_error *error)
{
    const struct pgb_goal *goal = context;
    struct pgb_backend *backend = goal->data->backend;
    if (source_of(goal) == CUSTOM)
        return pgb_custom_derive(goal, run, error);
    if (source_of(goal) == QUERIES) {
        const struct pgb_pagefile *file = goal->data->feed.file;
        struct pgb_ranking ranking = pgb_ranking_for(goal->params, goal->model->task, goal->round);
        ranking.mean_weight = (float)(file->labels.group_weight_sum / (double)file->groups);
        backend->ops.rank(backend, run, &ranking);
    } else {
        pgb_tallies_add(&goal->tallies, backend, run);
    }
    return PGB_OK;
}

/* A spread is the square of the mean root of the residuals, without any huge label or weight. The
 * tallies then start again. */
static pgb_status take_spreads(struct pgb_goal *goal, pgb_error *error)
{
    struct pgb_tallies *tallies = &goal->tallies;
    struct pgb_backend *backend = goal->data->backend;
    const uint32_t outputs = goal->model->task.outputs;
    double weight = goal->data->feed.file->labels.weight_sum;
    if (goal->data->stride[PGB_WEIGHTS])
        PGB_TRY(pgb_tally_trimmed_sum(tallies, backend, outputs, &weight, error));
    for (uint32_t output = 0; output < outputs; output++) {
        double roots = 0;
        PGB_TRY(pgb_tally_trimmed_sum(tallies, backend, output, &roots, error));
        const double mean = roots / weight;
        tallies->items[output].spread = pgb_at_least((float)(mean * mean), 1e-30F);
    }
    pgb_tallies_clear(tallies, backend);
    return PGB_OK;
}

static pgb_status tally(struct pgb_goal *goal, struct pgb_stream *rows,
                        const struct pgb_update *update, pgb_error *error)
{
    struct pgb_rows page;
    pgb_begin_updating(rows, update, PGB_PLANE(MARGINS), error);
    while (pgb_acquire_updated(rows, update, &page)) {
        pgb_tallies_add(&goal->tallies, rows->backend, &page);
        pgb_stream_release(rows, &page);
    }
    return pgb_stream_end(rows);
}

/* A round uses the spreads that the last one tallied, so that only the first pays: one pass to find
 * them, and one to store the derivatives. */
static pgb_status find_first_spreads(struct pgb_goal *goal, const struct pgb_update **pending,
                                     pgb_error *error)
{
    PGB_TRY(tally(goal, goal->data, *pending, error));
    *pending = NULL;
    PGB_TRY(take_spreads(goal, error));
    return tally(goal, goal->data, NULL, error);
}

static void start_tallies(struct pgb_goal *goal)
{
    const enum source source = source_of(goal);
    if (source == RESIDUALS || source == ONCE_A_ROUND) {
        pgb_tallies_set(&goal->tallies, &goal->model->task,
                        source == ONCE_A_ROUND ? PGB_TALLY_NOTHING : PGB_TALLY_RESIDUALS);
        if (source == RESIDUALS && goal->data->stride[PGB_WEIGHTS])
            pgb_tallies_append_weights(&goal->tallies);
        pgb_tallies_clear(&goal->tallies, goal->data->backend);
    }
}

pgb_status pgb_goal_begin_round(struct pgb_goal *goal, uint64_t round,
                                const struct pgb_update **pending, pgb_error *error)
{
    goal->round = round;
    if (source_of(goal) == EACH_USE || goal->data->refresh)
        return PGB_OK;
    start_tallies(goal);
    if (source_of(goal) == RESIDUALS)
        PGB_TRY(find_first_spreads(goal, pending, error));
    goal->data->refresh = refresh;
    return PGB_OK;
}

size_t pgb_goal_spread_count(const struct pgb_goal *goal)
{
    return source_of(goal) == RESIDUALS ? goal->model->task.outputs : 0;
}

pgb_status pgb_goal_end_round(struct pgb_goal *goal, double *spreads, pgb_error *error)
{
    if (source_of(goal) != RESIDUALS)
        return PGB_OK;
    PGB_TRY(take_spreads(goal, error));
    for (uint32_t output = 0; output < goal->model->task.outputs; output++)
        spreads[output] = goal->tallies.items[output].spread;
    return PGB_OK;
}

void pgb_goal_restore(struct pgb_goal *goal, const double *spreads)
{
    if (source_of(goal) != RESIDUALS)
        return;
    start_tallies(goal);
    goal->data->refresh = refresh;
    for (uint32_t output = 0; output < goal->model->task.outputs; output++)
        goal->tallies.items[output].spread = (float)spreads[output];
}

bool pgb_goal_is_row_by_row(const struct pgb_goal *goal)
{
    return source_of(goal) != CUSTOM && source_of(goal) != QUERIES;
}

pgb_status pgb_goal_begin_round_on_sample(struct pgb_goal *goal, struct pgb_stream *sample,
                                          pgb_error *error)
{
    return source_of(goal) == EACH_USE ? PGB_OK : tally(goal, sample, NULL, error);
}

void pgb_goal_close(struct pgb_goal *goal)
{
    pgb_classes_close(&goal->classes);
}
