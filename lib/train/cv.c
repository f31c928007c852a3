/* Runs a cross-validation: trains the folds, a group at a time, and stops early by their mean.
 *
 * If the folds do not all fit at once, the mean is known only in the last group, so the earlier
 * ones must guess how far to go. They go half as far again as the first group's own stop, and if
 * that proves too short, all start over with twice the rounds. The result is the same either way.
 */
#include "train/cv.h"

#include <inttypes.h>

#include "base/system.h"

struct run {
    struct pgb_cv *cv;
    struct pgb_params params; /* a shallow copy of the user's */
    pgb_progress_fn *progress;
    void *context;
    size_t group_size;
    uint64_t group_rounds; /* that each group trains; 0 until the first group has stopped */
    bool has_stopped;      /* early, by the mean of all the folds */
    double start_seconds;
    uint64_t disk_bytes;
};

static pgb_status check_params(const struct pgb_params *params, pgb_error *error)
{
    if (params->text.checkpoint || params->resume)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a cross-validation has no @{checkpoint}; leave it out");
    return PGB_OK;
}

static pgb_status record_round(struct pgb_cv *cv, const struct pgb_fold_group *group, size_t first,
                               size_t end, uint64_t round, pgb_error *error)
{
    const struct pgb_trainer *trainer = pgb_fold_trainer(group, 0);
    for (; cv->metric_count < trainer->history.score_count; cv->metric_count++)
        PGB_TRY(pgb_copy_text(&cv->metric_names[cv->metric_count],
                              trainer->score_names[cv->metric_count], error));
    PGB_TRY(pgb_grow(&cv->scores, &cv->score_capacity,
                     (round + 1) * cv->folds.count * cv->metric_count, sizeof *cv->scores, error));
    for (size_t fold = first; fold < end; fold++)
        memcpy(pgb_cv_scores(cv, round, fold),
               pgb_trainer_metrics(pgb_fold_trainer(group, fold - first), round),
               cv->metric_count * sizeof *cv->scores);
    return PGB_OK;
}

static pgb_status report_round(const struct run *run, const struct pgb_fold_group *group,
                               size_t first, size_t end, uint64_t rounds, pgb_error *error)
{
    pgb_progress progress = {.size = sizeof progress};
    double means[PGB_MAX_METRICS];
    pgb_trainer_progress(pgb_fold_trainer(group, 0), &progress);
    for (size_t metric = 0; metric < run->cv->metric_count; metric++)
        means[metric] = pgb_cv_mean(run->cv, progress.rounds_done - 1, metric, first, end);
    progress.metric_values = means;
    progress.rounds = rounds;
    progress.rounds_kept = run->cv->rounds;
    progress.seconds = pgb_system_seconds() - run->start_seconds;
    if (run->progress && run->progress(run->context, &progress))
        return PGB_FAIL(error, PGB_ERROR_CANCELLED, "cancelled");
    return PGB_OK;
}

/* Sets cv->rounds to the best of the first `done` rounds, by the last metric's mean over the folds
 * up to `end`. Returns whether early stopping ends the run there. */
static bool stops_early(const struct run *run, const struct pgb_trainer *trainer, size_t end,
                        uint64_t done)
{
    struct pgb_cv *cv = run->cv;
    const uint64_t patience = run->params.early_stopping_rounds;
    const size_t last = cv->metric_count - 1;
    const double sign = trainer->params.eval_metric.items[last].higher_is_better ? 1 : -1;
    if (!patience || done == 1 ||
        sign * pgb_cv_mean(cv, done - 1, last, 0, end) >
            sign * pgb_cv_mean(cv, cv->rounds - 1, last, 0, end))
        cv->rounds = done;
    return patience && done - cv->rounds >= patience;
}

static pgb_status keep_models(struct run *run, const struct pgb_fold_group *group, size_t first,
                              size_t end, pgb_error *error)
{
    struct pgb_cv *cv = run->cv;
    for (size_t fold = first; fold < end; fold++) {
        struct pgb_trainer *trainer = pgb_fold_trainer(group, fold - first);
        struct pgb_model bounded = trainer->model;
        bounded.allowance_bytes = run->params.host_memory / PGB_CV_MODELS_DIVISOR / cv->folds.count;
        cv->initial_trees = trainer->initial.trees;
        pgb_model_close(&cv->models[fold]);
        cv->models[fold] = (struct pgb_model){0};
        PGB_TRY(pgb_model_copy(&cv->models[fold], &bounded, bounded.tree_count, error));
        trainer->params.log = run->params.log;
        if (fold + 1 == cv->folds.count)
            pgb_warn_of_no_splits(trainer);
    }
    return PGB_OK;
}

static pgb_status train_group(struct run *run, struct pgb_fold_group *group, size_t first,
                              size_t end, pgb_error *error)
{
    const bool is_last = end == run->cv->folds.count;
    uint64_t rounds = run->group_rounds ? run->group_rounds : run->params.rounds;
    for (uint64_t done = 1; done <= rounds; done++) {
        PGB_TRY(pgb_fold_group_step(group, error));
        PGB_TRY(record_round(run->cv, group, first, end, done - 1, error));
        const bool stops = stops_early(run, pgb_fold_trainer(group, 0), end, done);
        run->has_stopped = stops && is_last;
        if (run->has_stopped)
            rounds = done;
        else if (stops && !run->group_rounds)
            rounds = run->group_rounds = pgb_min(done + done / 2, rounds);
        PGB_TRY(report_round(run, group, first, end, rounds, error));
    }
    run->group_rounds = rounds;
    run->disk_bytes += pgb_fold_group_disk_bytes(group);
    return keep_models(run, group, first, end, error);
}

static pgb_status train_folds(struct run *run, pgb_error *error)
{
    const size_t folds = run->cv->folds.count;
    const struct pgb_log *log = &run->params.log;
    for (size_t first = 0; first < folds; first += run->group_size) {
        const size_t end = pgb_min(first + run->group_size, folds);
        for (size_t fold = first; fold < end; fold++)
            pgb_note(log, "fold %zu: trains on %" PRIu64 " rows, and holds out %" PRIu64, fold + 1,
                     pgb_training_rows(&run->cv->folds, fold)->rows,
                     pgb_held_out_rows(&run->cv->folds, fold)->rows);
        struct pgb_fold_group *group = NULL;
        pgb_status status = pgb_fold_group_start(run->cv, &run->params, first, end, run->group_size,
                                                 run->group_rounds ? NULL : log, &group, error);
        if (status == PGB_OK)
            status = train_group(run, group, first, end, error);
        pgb_fold_group_free(group);
        PGB_TRY(status);
    }
    return PGB_OK;
}

/* Under DART, the trees' weights depend on the last round, which is known only after every fold. */
static pgb_status apply_tree_weights(const struct run *run, pgb_error *error)
{
    const struct pgb_cv *cv = run->cv;
    struct pgb_params params = run->params;
    struct pgb_eta_schedule schedule = {0};
    const struct pgb_dropout dropout = {.params = &params,
                                        .eta_schedule = &schedule,
                                        .model = cv->models,
                                        .initial_trees = cv->initial_trees};
    pgb_status status = pgb_eta_schedule_open(&schedule, &params, cv->initial_trees, error);
    for (size_t fold = 0; status == PGB_OK && fold < cv->folds.count; fold++) {
        struct pgb_model kept = cv->models[fold];
        kept.tree_count = cv->initial_trees + cv->rounds * pgb_model_round_trees(&kept);
        status = pgb_apply_tree_weights(&dropout, &kept, error);
    }
    free(schedule.steps);
    return status;
}

static pgb_status cross_validate(struct run *run, const pgb_data *data, pgb_error *error)
{
    struct pgb_cv *cv = run->cv;
    struct pgb_params *params = &run->params;
    PGB_TRY(check_params(params, error));
    PGB_TRY(pgb_require_table(data, error));
    cv->data = &data->pagefile;
    PGB_TRY(PGB_NEW(cv->models, params->folds, error));
    PGB_TRY(pgb_folds_open(&cv->folds, params, cv->data, (uint32_t)params->folds, error));
    PGB_TRY(pgb_choose_group_size(cv, params, &run->group_size, error));
    pgb_note(&params->log, "cv: %u folds, %zu at a time", cv->folds.count, run->group_size);
    PGB_TRY(train_folds(run, error));
    while (!run->has_stopped && run->group_rounds < params->rounds) {
        run->group_rounds = pgb_min(2 * run->group_rounds, params->rounds);
        pgb_note(&params->log,
                 "the mean still improves, so the folds start again for %" PRIu64 " rounds",
                 run->group_rounds);
        PGB_TRY(train_folds(run, error));
    }
    if (run->has_stopped)
        pgb_note(&params->log, "round %" PRIu64 " of %" PRIu64 " was the best", cv->rounds,
                 run->group_rounds);
    else if (params->early_stopping_rounds)
        pgb_note(&params->log,
                 "round %" PRIu64
                 " was the best, but the rounds ran out before an early stop; try more @{rounds}",
                 cv->rounds);
    pgb_note(&params->log, "the folds read %s", pgb_size_text(run->disk_bytes).text);
    return pgb_drops_trees(params) ? apply_tree_weights(run, error) : PGB_OK;
}

pgb_status pgb_cross_validate(const pgb_params *params, const pgb_data *data,
                              pgb_progress_fn *progress, void *context, pgb_cv **cv,
                              pgb_error *error)
{
    PGB_TRY(PGB_NEW(*cv, 1, error));
    struct run run = {.cv = *cv,
                      .params = *params,
                      .progress = progress,
                      .context = context,
                      .start_seconds = pgb_system_seconds()};
    const pgb_status status = cross_validate(&run, data, error);
    if (status != PGB_OK) {
        pgb_cv_free(*cv);
        *cv = NULL;
    }
    return status;
}

void pgb_cv_free(pgb_cv *cv)
{
    if (!cv)
        return;
    for (size_t fold = 0; fold < cv->folds.count; fold++)
        pgb_model_close(&cv->models[fold]);
    for (size_t metric = 0; metric < PGB_MAX_METRICS; metric++)
        free(cv->metric_names[metric]);
    pgb_folds_close(&cv->folds);
    free(cv->models);
    free(cv->scores);
    free(cv);
}
