/* How long a sample lasts.
 *
 * Trees fit their sample better than the data that it stands for, so with each round its loss
 * drifts further below the data's. Only a pass can tell how far. The pace changes slowly, so `auto`
 * takes it from the last sample, and gives the next the rounds in which it should drift MOST_DRIFT.
 * All of this comes from exact sums, and so is the same on any device and under any budget. */
#include "train/trainer.h"

static const double MOST_DRIFT = 0.004;

/* A smaller sample's drift is noisier and understates the harm, so it is allowed less. */
static const double AMPLE_EFFECTIVE_ROWS = 100000;

enum {
    MOST_AUTO_ROUNDS = 32
};

uint64_t pgb_most_sample_rounds(const struct pgb_params *params)
{
    return params->trees_per_pass ? params->trees_per_pass : MOST_AUTO_ROUNDS;
}

/* Where a pass could not measure the data's loss, a fresh sample's is an unbiased estimate. */
static double data_loss(const struct pgb_sample_facts *facts)
{
    return isnan(facts->data_loss) ? facts->sample_loss : facts->data_loss;
}

static double drift(const struct pgb_sample_facts *drawn, double last_loss,
                    const struct pgb_sample_facts *next)
{
    const double sample_fall = drawn->sample_loss - last_loss;
    const double data_fall = data_loss(drawn) - data_loss(next);
    return (sample_fall - data_fall) / fabs(data_loss(next));
}

/* One sample's pace may be low by chance, so the estimate rises at once but falls slowly, and lives
 * at most double. A loss that is not finite leaves no estimate. */
static void choose_life(struct pgb_sample_record *next, const struct pgb_sample_record *last)
{
    const double pace = fabs(last->drift) / (double)last->due_rounds;
    next->drift_pace = last->drift_pace;
    if (!isfinite(pace))
        return;
    next->drift_pace = fmax(pace, (pace + last->drift_pace) / 2);
    const double allowed = MOST_DRIFT * fmin(1, next->facts.effective_rows / AMPLE_EFFECTIVE_ROWS);
    const double most = (double)pgb_min(2 * last->due_rounds, MOST_AUTO_ROUNDS);
    next->due_rounds = (uint64_t)fmax(1, fmin(allowed / next->drift_pace, most));
}

static struct pgb_sample_record *present_sample(const struct pgb_trainer *trainer)
{
    return &pgb_round_at(&trainer->history, trainer->drawn_in)->sample;
}

static pgb_status draw(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_model *model = &trainer->model;
    const uint64_t round = pgb_model_rounds(model);
    struct pgb_update update;
    const struct pgb_update *pending = &update;
    PGB_TRY(pgb_catch_up(&trainer->routes, model, &trainer->data, &update, error));
    PGB_TRY(pgb_goal_begin_round(&trainer->goal, round, &pending, error));
    pgb_sampler_weigh_hessians(&trainer->sampler, model);
    return pgb_sampler_draw(&trainer->sampler, &trainer->data, pending,
                            model->parallel_trees > 1 ? model->tree_count : round, error);
}

static pgb_status draw_anew(struct pgb_trainer *trainer, pgb_error *error)
{
    PGB_TRY(draw(trainer, error));
    trainer->drawn_in = trainer->history.rounds;
    *present_sample(trainer) =
        (struct pgb_sample_record){.due_rounds = pgb_max(trainer->params.trees_per_pass, 1),
                                   .facts = trainer->sampler.facts,
                                   .drift = NAN};
    return PGB_OK;
}

pgb_status pgb_renew_sample(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_sampler *sampler = &trainer->sampler;
    struct pgb_stream *sample = &sampler->reservoir.sample;
    if (trainer->history.rounds == 0 || !pgb_gauge_is_on(&sampler->gauge))
        return draw_anew(trainer, error);

    struct pgb_sample_record *present = present_sample(trainer);
    struct pgb_update update;
    double loss = 0;
    PGB_TRY(pgb_catch_up(&trainer->routes, &trainer->model, sample, &update, error));
    PGB_TRY(pgb_sampler_update(sampler, &update, &loss, error));
    if (trainer->history.rounds - trainer->drawn_in < present->due_rounds)
        return pgb_goal_begin_round_on_sample(&trainer->goal, sample, error);
    PGB_TRY(draw_anew(trainer, error));
    present->drift = drift(&present->facts, loss, &sampler->facts);
    if (trainer->params.trees_per_pass == 0)
        choose_life(present_sample(trainer), present);
    return PGB_OK;
}

/* A sample follows from the trees and the spreads that its first round began with, so the later
 * trees are hidden for the draw. It catches up on them in the next round, as it would have. */
pgb_status pgb_redraw_sample(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_history *history = &trainer->history;
    if (!pgb_gauge_is_on(&trainer->sampler.gauge))
        return PGB_OK;
    trainer->drawn_in = history->rounds - 1;
    while (trainer->drawn_in > 0 && present_sample(trainer)->due_rounds == 0)
        trainer->drawn_in--;
    if (trainer->drawn_in > 0)
        pgb_goal_restore(&trainer->goal, pgb_spreads_after(history, trainer->drawn_in - 1));
    trainer->model.tree_count = pgb_trees_after(trainer, trainer->drawn_in);
    const pgb_status status = draw(trainer, error);
    trainer->model.tree_count = pgb_trees_after(trainer, history->rounds);
    return status;
}
