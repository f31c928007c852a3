/* Scores the validation sets after each round. */
#include "train/trainer.h"

/* Gives a set's margins all the model's trees, and writes its built-in metrics to `values`. */
static pgb_status score_model(struct pgb_trainer *trainer, struct pgb_scorer *scorer,
                              double *values, pgb_error *error)
{
    struct pgb_margin_update update;
    if (trainer->dropout.params)
        PGB_TRY(pgb_prepare_weighted_update(&trainer->dropout, &trainer->tree_buffer,
                                            &trainer->model, false, &scorer->stream, &update,
                                            error));
    else
        PGB_TRY(pgb_prepare_margin_update(&trainer->tree_buffer, &trainer->model,
                                          trainer->model.tree_count, &scorer->stream, &update,
                                          error));
    scorer->stream.next_features = trainer->tree_buffer.features;
    return pgb_scorer_evaluate(scorer, &update, &values, 1, error);
}

pgb_status pgb_score_validation_sets(struct pgb_trainer *trainer, double *scores, pgb_error *error)
{
    for (struct pgb_scorer *set = trainer->scorers; set < trainer->scorers + trainer->scorer_count;
         scores += set++->metrics->count)
        PGB_TRY(score_model(trainer, set, scores, error));
    return PGB_OK;
}

/* A refit makes several rounds final at once. One pass scores them all, before they are added to
 * the model one by one, so a set that is streamed is read no more often than the training data. */
static pgb_status score_set(struct pgb_trainer *trainer, size_t set, pgb_error *error)
{
    struct pgb_scorer *scorer = &trainer->scorers[set];
    const struct pgb_history *history = &trainer->history;
    const struct pgb_model *final = &trainer->refit.final;
    if (scorer->stream.trees_applied >= trainer->model.tree_count)
        return PGB_OK;
    struct pgb_margin_update updates[PGB_MAX_SCORED_ROUNDS];
    const size_t rounds =
        scorer->pass_rounds > 1
            ? pgb_prepare_round_updates(&trainer->tree_buffer, final,
                                        scorer->stream.trees_applied - final->trees_before,
                                        scorer->pass_rounds, &scorer->stream, updates)
            : 0;
    double *values[PGB_MAX_SCORED_ROUNDS];
    for (size_t i = 0; i < pgb_max(rounds, 1); i++)
        values[i] =
            pgb_round_at(history, history->rounds + i)->scores + set * scorer->metrics->count;
    if (rounds == 0)
        return score_model(trainer, scorer, values[0], error);
    scorer->stream.next_features = trainer->tree_buffer.features;
    return pgb_scorer_evaluate(scorer, updates, values, rounds, error);
}

pgb_status pgb_score_round(struct pgb_trainer *trainer, pgb_error *error)
{
    for (size_t set = 0; set < trainer->scorer_count; set++)
        PGB_TRY(score_set(trainer, set, error));
    return PGB_OK;
}

pgb_status pgb_add_custom_scores(const struct pgb_trainer *trainer, double *scores,
                                 pgb_error *error)
{
    for (const struct pgb_scorer *set = trainer->scorers;
         set < trainer->scorers + trainer->scorer_count; scores += set++->metrics->count)
        PGB_TRY(pgb_call_custom_metrics(set, scores, error));
    return PGB_OK;
}
