/* The boosting loop: update margins, gradients, sample, grow, refit, evaluate.
 *
 * Out of core, a pass over the data costs more than the work done in it, so steps share passes. The
 * first two only prepare their work, and the next pass does it: the one that draws a sample or,
 * without sampling, the one that builds the first root's histogram.
 *
 * With a refit, the loop runs ahead of the caller. It grows all of a sample's rounds, and one pass
 * then refits them and draws the next sample. Only then do the rounds join the model, one a call:
 *
 *     pass 0             pass 1                        pass 2
 *     draw A   grow A    refit A, draw B    grow B     add A to the margins, refit B, draw C
 *
 * So a sample is drawn by gradients that lack the trees of the sample before it. That costs no
 * bias, and lets a checkpoint hold only final trees. */
#include "base/system.h"
#include "train/trainer.h"

/* What the steps of one round pass on to each other. */
struct round {
    struct pgb_trainer *trainer;
    struct pgb_margin_update update;
    /* Points at `update` until a pass over the data has applied it, and is then NULL. */
    const struct pgb_margin_update *pending;
    bool has_sample;    /* the current sample serves this round, so the data is not read */
    double sample_loss; /* of the current sample, with all the trees so far */
    pgb_error *error;
};

static struct pgb_sample_record *current_sample(const struct pgb_trainer *trainer)
{
    return &pgb_round_at(&trainer->history, trainer->sample_round)->sample;
}

/* Whether the run's samples are drawn in the passes that refit. Ranking, custom objectives and
 * forests cannot update a sample's gradients, so they draw in a pass of its own. */
static bool refit_draws(const struct pgb_trainer *trainer)
{
    return pgb_trainer_refits(trainer) && pgb_can_keep_sample(trainer);
}

/* The model that trees are grown into. */
static struct pgb_model *growing_model(struct pgb_trainer *trainer)
{
    return pgb_trainer_refits(trainer) ? &trainer->refit.proposed : &trainer->model;
}

/* Uploads those of the model's first `trees` trees that the data's margins lack, for the next pass
 * to add. */
static pgb_status prepare_data_update(struct round *round, uint64_t trees)
{
    struct pgb_trainer *trainer = round->trainer;
    round->pending = &round->update;
    if (trainer->dropout.params)
        return pgb_prepare_weighted_update(&trainer->dropout, &trainer->tree_buffer,
                                           &trainer->model, true, &trainer->data, &round->update,
                                           round->error);
    return pgb_prepare_margin_update(&trainer->tree_buffer, &trainer->model, trees, &trainer->data,
                                     &round->update, round->error);
}

static pgb_status update_sample(struct round *round, const struct pgb_model *model, uint64_t trees)
{
    struct pgb_trainer *trainer = round->trainer;
    PGB_TRY(pgb_prepare_margin_update(&trainer->tree_buffer, model, trees,
                                      &trainer->sampler.reservoir.sample, &round->update,
                                      round->error));
    return pgb_sampler_update_margins(&trainer->sampler, &round->update, &round->sample_loss,
                                      round->error);
}

/* Adds the newest trees to the sample's margins: the final ones before its first round, and after
 * that its own. The data gets its trees only if this round is to read it. */
static pgb_status update_margins(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    const uint64_t served = trainer->grown_rounds - trainer->sample_round;
    if (trainer->keeps_sample && served > 0 && pgb_trainer_refits(trainer))
        PGB_TRY(update_sample(round, &trainer->refit.proposed, trainer->refit.proposed.tree_count));
    else if (trainer->keeps_sample)
        PGB_TRY(
            update_sample(round, &trainer->model, pgb_trees_after(trainer, trainer->grown_rounds)));
    round->has_sample = trainer->keeps_sample && served < current_sample(trainer)->planned_rounds;
    return round->has_sample
               ? PGB_OK
               : prepare_data_update(round, pgb_trees_after(trainer, trainer->grown_rounds));
}

/* Most gradients follow from a row's margin and label, and kernels compute them on the fly. This
 * step schedules the others, such as ranking and custom gradients, to be stored with the margins.
 */
static pgb_status prepare_gradients(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    if (round->has_sample)
        return pgb_objective_begin_round_on_sample(
            &trainer->objective, &trainer->sampler.reservoir.sample, round->error);
    return pgb_objective_begin_round(&trainer->objective,
                                     pgb_model_round(trainer, trainer->grown_rounds),
                                     &round->pending, round->error);
}

/* Makes one pass over the data, which applies any pending update, does `work` unless that is NULL,
 * and fills the sample. The draw is seeded by its round, or in a forest by its tree. */
static pgb_status draw_sample(struct round *round, const struct pgb_pass_work *work)
{
    struct pgb_trainer *trainer = round->trainer;
    const struct pgb_model *growing = growing_model(trainer);
    const struct pgb_margin_update *update = round->pending;
    round->pending = NULL;
    const uint64_t trees = trainer->data.trees_applied;
    trainer->sampler.eta =
        pgb_scheduled_eta(&trainer->eta_schedule, &trainer->model, trees - (trees > 0));
    pgb_sampler_set_hessian_weight(&trainer->sampler, &trainer->model, trees);
    return pgb_sampler_draw(&trainer->sampler, &trainer->data, update,
                            growing->parallel_trees > 1
                                ? growing->trees_before + growing->tree_count
                                : pgb_model_round(trainer, trainer->grown_rounds),
                            work, round->error);
}

/* Makes the sample that has just been drawn the current one, and plans how many rounds it serves.
 */
static pgb_status record_sample(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    const bool measures_drift = trainer->keeps_sample && !pgb_trainer_refits(trainer);
    PGB_TRY(pgb_history_reserve(&trainer->history, trainer->grown_rounds + 1, round->error));
    struct pgb_sample_record *previous = measures_drift ? current_sample(trainer) : NULL;
    trainer->sample_round = trainer->grown_rounds;
    trainer->keeps_sample = pgb_can_keep_sample(trainer);
    *current_sample(trainer) = pgb_schedule_sample(
        &trainer->params, pgb_trainer_refits(trainer), trainer->max_sample_rounds,
        trainer->sampler.stats, previous, round->sample_loss);
    return PGB_OK;
}

static pgb_status sample_rows(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    if (pgb_trainer_refits(trainer) && trainer->grown_rounds == trainer->final_rounds)
        pgb_refit_clear(&trainer->refit, pgb_trees_after(trainer, trainer->grown_rounds));
    if (!pgb_trainer_is_sampled(trainer) || round->has_sample)
        return PGB_OK;
    PGB_TRY(draw_sample(round, NULL));
    return record_sample(round);
}

/* Grows a tree for each output, or num_parallel_tree of them. The outputs share the round's sample,
 * but each tree of a forest draws its own. */
static pgb_status grow_trees(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    struct pgb_model *model = growing_model(trainer);
    const bool sampled = pgb_trainer_is_sampled(trainer);
    struct pgb_stream *rows = sampled ? &trainer->sampler.reservoir.sample : &trainer->data;
    for (uint64_t tree = 0; tree < pgb_model_round_trees(model);
         tree += pgb_model_leaf_size(model)) {
        if (sampled && tree > 0 && model->parallel_trees > 1)
            PGB_TRY(draw_sample(round, NULL));
        if (sampled)
            pgb_grower_scale_penalties(&trainer->grower, trainer->sampler.row_weight,
                                       !pgb_trainer_refits(trainer) ||
                                           trainer->max_sample_rounds > 1);
        const uint32_t output = (uint32_t)(tree / model->parallel_trees);
        PGB_TRY(pgb_trainer_refits(trainer)
                    ? pgb_refit_propose(&trainer->refit, rows, output, round->error)
                    : pgb_grow_tree(&trainer->grower, rows, round->pending, output, model,
                                    round->error));
        round->pending = NULL;
    }
    PGB_TRY(pgb_history_reserve(&trainer->history, trainer->grown_rounds + 1, round->error));
    return pgb_objective_end_round(&trainer->objective,
                                   pgb_spreads_after(&trainer->history, trainer->grown_rounds++),
                                   round->error);
}

/* Once the sample has served its rounds, or the run has grown its last, makes the proposed trees
 * final. The same pass draws the next sample, if there are rounds left for one. */
static pgb_status refit_trees(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    struct pgb_refit *refit = &trainer->refit;
    const bool is_last = trainer->grown_rounds == trainer->params.rounds &&
                         trainer->history.rounds < trainer->params.rounds;
    if (pgb_trainer_refits(trainer)) {
        if (trainer->grown_rounds - trainer->sample_round <
                current_sample(trainer)->planned_rounds &&
            !is_last)
            return PGB_OK;
        if (refit_draws(trainer))
            PGB_TRY(prepare_data_update(round, pgb_trees_after(trainer, trainer->sample_round)));
        pgb_refit_begin(refit);
        trainer->keeps_sample = false;
        if (refit_draws(trainer) && !is_last) {
            PGB_TRY(draw_sample(round, &(struct pgb_pass_work){pgb_refit_add_rows, refit}));
            PGB_TRY(record_sample(round));
        } else {
            PGB_TRY(pgb_refit_pass(refit, round->pending, round->error));
        }
        PGB_TRY(pgb_refit_finish(refit, round->error));
        pgb_objective_restore(&trainer->objective,
                              pgb_spreads_after(&trainer->history, trainer->grown_rounds - 1));
    }
    trainer->final_rounds = trainer->grown_rounds;
    return PGB_OK;
}

/* Adds the next final round to the model, unless it was grown there, and scores the model. */
static pgb_status evaluate(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    const struct pgb_history *history = &trainer->history;
    const struct pgb_model *final = &trainer->refit.final;
    const uint64_t first = pgb_trees_after(trainer, history->rounds) - final->trees_before;
    if (pgb_trainer_refits(trainer))
        PGB_TRY(pgb_model_append_trees(&trainer->model, final, first,
                                       first + pgb_model_round_trees(final), round->error));
    return pgb_score_round(trainer, round->error);
}

/* Several rounds may share one sample of rows. Returns the last round before `end` in which a new
 * sample was drawn. */
static uint64_t last_sample_round(const struct pgb_history *history, uint64_t end)
{
    uint64_t round = end - 1;
    while (round > 0 && pgb_round_at(history, round)->sample.planned_rounds == 0)
        round--;
    return round;
}

/* Draws the sample whose first round is `first`, by the margins of the model's first `trees` trees.
 */
static pgb_status draw_for_round(struct round *round, uint64_t first, uint64_t trees)
{
    struct pgb_trainer *trainer = round->trainer;
    trainer->grown_rounds = first;
    PGB_TRY(prepare_data_update(round, trees));
    PGB_TRY(prepare_gradients(round));
    return draw_sample(round, NULL);
}

/* Resumes a run that has refit=none in the middle of a sample's rounds, by drawing that sample
 * again. `first` is the round that it was first drawn for. */
static pgb_status restore_sample(struct round *round, uint64_t first)
{
    struct pgb_trainer *trainer = round->trainer;
    const struct pgb_history *history = &trainer->history;
    PGB_TRY(draw_for_round(round, first, pgb_trees_after(trainer, first)));
    trainer->sample_round = first;
    trainer->keeps_sample = true;
    trainer->grown_rounds = history->rounds;
    pgb_objective_restore(&trainer->objective, pgb_spreads_after(history, history->rounds - 1));
    return PGB_OK;
}

/* With a refit: takes the loop back to round `first`, and draws that round's sample by the margins
 * from before the previous sample's trees. For round 0, those are the initial model's last rounds.
 */
static pgb_status rewind_to_sample(struct round *round, uint64_t first)
{
    struct pgb_trainer *trainer = round->trainer;
    const uint64_t initial = trainer->initial.trees;
    trainer->grown_rounds = trainer->final_rounds = first;
    if (first == 0 && initial == 0)
        return PGB_OK; /* the loop draws a new model's first sample itself */
    const uint64_t trees =
        first > 0 ? pgb_trees_after(trainer, last_sample_round(&trainer->history, first))
                  : initial - pgb_min(initial, trainer->refit.max_trees);
    PGB_TRY(draw_for_round(round, first, trees));
    double spreads[PGB_MAX_QUANTILES];
    pgb_objective_get_spreads(&trainer->objective, spreads);
    pgb_objective_restore(&trainer->objective, spreads); /* discards the pass's residual sums */
    return record_sample(round);
}

/* Brings back the sample that an unbroken run would have now. This is for a run that is resumed or
 * continued, or is stepped past its last round. With a refit, a sample's finished rounds are grown
 * again, because each proposed tree depends on those before it. */
static pgb_status recover_sample(struct round *round)
{
    struct pgb_trainer *trainer = round->trainer;
    const struct pgb_history *history = &trainer->history;
    const uint64_t done = history->rounds;
    const bool refits = pgb_trainer_refits(trainer);
    uint64_t first = done > 0 ? last_sample_round(history, done) : 0;
    if (refits && done > 0 &&
        done - first >= pgb_min(pgb_round_at(history, first)->sample.planned_rounds,
                                trainer->max_sample_rounds))
        first = done;
    trainer->data.has_margins = false;
    trainer->data.trees_applied = 0;
    pgb_objective_restore(&trainer->objective,
                          first > 0 ? pgb_spreads_after(history, first - 1) : NULL);
    return refits ? rewind_to_sample(round, first) : restore_sample(round, first);
}

/* Runs one step inside an NVTX range, so that a GPU profile shows its name. */
static pgb_status run_step(const char *name, pgb_status step(struct round *), struct round *round)
{
    const struct pgb_backend_ops *ops = &round->trainer->backend->ops;
    if (ops->push_range)
        ops->push_range(name);
    const pgb_status status = step(round);
    if (ops->pop_range)
        ops->pop_range();
    return status;
}

static pgb_status boost(struct pgb_trainer *trainer, pgb_error *error)
{
    while (trainer->final_rounds <= trainer->history.rounds) {
        struct round round = {.trainer = trainer, .error = error};
        PGB_TRY(run_step("update margins", update_margins, &round));
        PGB_TRY(run_step("gradients", prepare_gradients, &round));
        PGB_TRY(run_step("sample", sample_rows, &round));
        PGB_TRY(run_step("grow", grow_trees, &round));
        PGB_TRY(run_step("refit", refit_trees, &round));
    }
    return run_step("evaluate", evaluate, &(struct round){.trainer = trainer, .error = error});
}

pgb_status pgb_boost_round(struct pgb_trainer *trainer, pgb_error *error)
{
    const uint64_t done = trainer->history.rounds;
    const double start_seconds = pgb_system_seconds();
    const bool follows_trees =
        done > 0 || (pgb_trainer_refits(trainer) && trainer->initial.trees > 0);
    if (follows_trees && done == trainer->final_rounds && pgb_can_keep_sample(trainer) &&
        !trainer->keeps_sample)
        PGB_TRY(recover_sample(&(struct round){.trainer = trainer, .error = error}));
    PGB_TRY(boost(trainer, error));
    pgb_round_at(&trainer->history, done)->seconds = pgb_system_seconds() - start_seconds;
    return PGB_OK;
}
