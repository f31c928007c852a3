/* The state of a training run, and the functions that lib/train's files share. The boosting loop is
 * in boost.c. */
#ifndef PGB_TRAIN_TRAINER_H
#define PGB_TRAIN_TRAINER_H

#include "metric/metrics.h"
#include "objective/state.h"
#include "pagefile/shards.h"
#include "train/checkpoint.h"
#include "train/dropout.h"
#include "train/initial_model.h"
#include "tree/refit.h"
#include "view/split.h"

enum {
    PGB_MAX_VALIDATION_SETS = 8,
    PGB_MAX_SCORES = PGB_MAX_VALIDATION_SETS * PGB_MAX_METRICS,
};

enum pgb_trainer_state {
    PGB_TRAINER_NEW,
    PGB_TRAINER_RUNNING,
    PGB_TRAINER_FAILED,
};

/* The estimated cost of one round that grows full trees and, if the run samples, draws a sample. */
struct pgb_cost {
    uint64_t data_passes;
    uint64_t sample_passes;
    struct pgb_traffic traffic;
};

struct pgb_trainer {
    enum pgb_trainer_state state;
    struct pgb_params params;
    struct pgb_backend *backend;
    struct pgb_device_group *group; /* NULL unless this is the first of several devices */
    struct pgb_plan plan;
    struct pgb_memory least;  /* the smallest budgets that this job can run in */
    uint64_t in_memory_bytes; /* the pages that packing left in host memory */
    struct pgb_objective_state objective;
    struct pgb_constraints constraints;
    struct pgb_eta_schedule eta_schedule;
    struct pgb_dropout dropout; /* zeroed unless the run drops trees */
    struct pgb_initial_model initial;
    struct pgb_model model;
    uint64_t model_bytes; /* host memory for the model's nodes; beyond it they move to scratch */

    double rate; /* the sampling rate in use, which is 1 without sampling */
    /* If the rows at the requested rate do not fit on the device: the largest rate at which they
     * would. It is 0 otherwise, or if none fits. */
    double resident_rate;
    /* If `resident_rate` is set: the rate that subsample=auto would take, and the number of passes
     * over the data that a run would make at that rate. */
    double auto_rate;
    uint64_t auto_passes;

    const struct pgb_pagefile *file; /* the rows that are trained on */
    struct pgb_folds holdout;
    struct pgb_shared_scan
        *shared_scan; /* borrowed; NULL unless other folds train at the same time */
    struct pgb_stream data;
    struct pgb_sampler sampler; /* zeroed if every row is used */
    uint64_t max_sample_rounds; /* that are grown on one sample */
    uint64_t sample_round;      /* the first round that is grown on the current sample */
    bool keeps_sample;          /* there is a current sample, and its margins are kept up to date */
    struct pgb_tree_buffer tree_buffer;
    struct pgb_grower grower;
    struct pgb_refit refit;     /* zeroed without a refit */
    const char *refit_obstacle; /* why this job should not refit, or NULL */

    /* With a refit, rounds are first grown, then made final, and then join the model and the
     * history. */
    uint64_t grown_rounds;
    uint64_t final_rounds;

    struct pgb_scorer scorers[PGB_MAX_VALIDATION_SETS];
    size_t scorer_count;

    /* Map the category numbers of the training data and of each validation set to the model's. */
    struct pgb_category_map categories;
    struct pgb_category_map validation_categories[PGB_MAX_VALIDATION_SETS];

    char *score_names[PGB_MAX_SCORES];
    struct pgb_history history;
    uint64_t rounds_kept; /* up to the best round under early stopping, and otherwise all */
    double start_seconds;
    double round_seconds;

    /* Indexed by rank: its number of rows, and the id of its GPU or 0. */
    uint64_t *rank_rows;
    uint64_t *rank_gpus;

    struct pgb_fingerprint fingerprint; /* filled in only with a checkpoint or a communicator */
    struct pgb_checkpoint resumed;      /* the checkpoint that was read; zeroed if none was */
    uint64_t resumed_rounds;
    uint64_t saved_rounds;
    bool saved_as_finished;
    double last_save_seconds; /* the clock when a checkpoint was last written, or failed */
    bool save_failed;
};

/* The training data for `set` 0, and then the validation sets. */
static inline const struct pgb_pagefile *pgb_file_of_set(const struct pgb_trainer *trainer,
                                                         size_t set)
{
    return set == 0 ? trainer->file : trainer->scorers[set - 1].file;
}

/* How many trees the model has after `rounds` of this run, counting the initial model's. */
static inline size_t pgb_trees_after(const struct pgb_trainer *trainer, uint64_t rounds)
{
    return trainer->initial.trees + rounds * pgb_model_round_trees(&trainer->model);
}

static inline bool pgb_trainer_is_sampled(const struct pgb_trainer *trainer)
{
    return trainer->sampler.reservoir.size > 0;
}

static inline bool pgb_trainer_refits(const struct pgb_trainer *trainer)
{
    return trainer->refit.grower != NULL;
}

/* Whether a sample can serve several rounds. That needs gradients which the sample's rows give on
 * their own, one sample for all the trees of a round, and earlier trees that do not change. */
static inline bool pgb_can_keep_sample(const struct pgb_trainer *trainer)
{
    return pgb_trainer_is_sampled(trainer) && pgb_objective_is_row_by_row(&trainer->objective) &&
           trainer->model.parallel_trees == 1 && !pgb_drops_trees(&trainer->params);
}

/* The number in the model of this run's round number `round`, counting the initial model's rounds.
 */
static inline uint64_t pgb_model_round(const struct pgb_trainer *trainer, uint64_t round)
{
    return pgb_trees_after(trainer, round) / pgb_model_round_trees(&trainer->model);
}

/* The rows that trees are grown on: the sample if there is one, or else the training data. */
static inline const struct pgb_stream *pgb_trainer_tree_rows(const struct pgb_trainer *trainer)
{
    return pgb_trainer_is_sampled(trainer) ? &trainer->sampler.reservoir.sample : &trainer->data;
}

/* pgb_trainer_create with another way to open the device. A dry run uses it to plan for a GPU that
 * is not there. If `initial` is not NULL, a copy of it takes the place of xgb_model. */
pgb_status pgb_trainer_create_on(const struct pgb_params *params, const struct pgb_model *initial,
                                 pgb_device_open_fn *open_device, struct pgb_trainer **trainer,
                                 pgb_error *error);

/* pgb_trainer_add_validation for any page file, which may be a view. */
pgb_status pgb_trainer_add_set(struct pgb_trainer *trainer, const char *name,
                               const struct pgb_pagefile *file, pgb_error *error);

/* Allocates a planned trainer's memory, and makes the passes that come before its first round. */
pgb_status pgb_trainer_begin(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_start_validation_sets(struct pgb_trainer *trainer, pgb_error *error);

/* boost.c */

/* Adds one round to the model, and fills in its record at index `history.rounds`, which the caller
 * advances.
 */
pgb_status pgb_boost_round(struct pgb_trainer *trainer, pgb_error *error);

/* validation.c. `scores` has the metrics of set after set. */

/* Updates each validation set's margins, and writes the model's built-in metrics to `scores`. */
pgb_status pgb_score_validation_sets(struct pgb_trainer *trainer, double *scores, pgb_error *error);

/* Does the same for the round that has just joined the model, into its record in the history. */
pgb_status pgb_score_round(struct pgb_trainer *trainer, pgb_error *error);

/* Completes the scores of the latest pass. Call it on the thread that called the library. */
pgb_status pgb_add_custom_scores(const struct pgb_trainer *trainer, double *scores,
                                 pgb_error *error);

/* checks.c */

/* These refuse training parameters that contradict each other or the data, and log those that have
 * no effect. */
pgb_status pgb_check_training_params(const struct pgb_params *params, pgb_error *error);
pgb_status pgb_check_params_for_data(const struct pgb_trainer *trainer, pgb_error *error);

/* Refuses an initial model with a threshold that is not one of the data's cuts. */
pgb_status pgb_check_initial_thresholds(const struct pgb_trainer *trainer, pgb_error *error);

/* Warns, with the likeliest cause, if none of the run's trees has a split. */
void pgb_warn_of_no_splits(const struct pgb_trainer *trainer);

/* setup.c */

/* Checks the job, chooses the sampling rate and sizes every buffer, but allocates none. If it fails
 * only because a budget is too small, `least` is set and the plan holds the minimum sizes. */
pgb_status pgb_trainer_plan(struct pgb_trainer *trainer, const struct pgb_pagefile *file,
                            pgb_error *error);

/* Two of its steps. The first makes the held-out rows of `trainer->file` the last validation set,
 * and leaves the rest to train on. The second checks the parameters against the data, and gives the
 * model everything but its trees. */
pgb_status pgb_trainer_hold_out(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_trainer_prepare_model(struct pgb_trainer *trainer, pgb_error *error);

/* Looks for a plan that keeps the sample of this `rate` on the device. Returns whether there is
 * one. */
bool pgb_trainer_plan_resident(struct pgb_trainer *trainer, double rate);

/* rates.c */

/* Sets `resident_rate`, `auto_rate` and `auto_passes`. The trainer must then be planned again. */
void pgb_trainer_find_rates(struct pgb_trainer *trainer, double requested);

/* evaluate.c */

/* Scores the initial model of a new trainer on `file`, or on its held-out rows. The trainer can
 * then only be freed. */
pgb_status pgb_trainer_evaluate(struct pgb_trainer *trainer, const struct pgb_pagefile *file,
                                double *scores, pgb_error *error);

/* memory.c */

/* Declares all the buffers of the trainer `job` to `plan`, at their current sizes. */
void pgb_trainer_declare_buffers(void *job, struct pgb_plan *plan);

/* Grows the trainer's buffers from their minimum sizes to fill the budgets. The tree workspace gets
 * 1 / `workspace_divisor` of its usual share. Returns whether the rows that trees are grown on then
 * fit on the device. */
bool pgb_trainer_size_buffers(struct pgb_trainer *trainer, unsigned workspace_divisor);

/* Collective. Shrinks the buffers whose sizes decide a pass's nodes to the smallest on any rank. */
pgb_status pgb_trainer_match_buffers(struct pgb_trainer *trainer, pgb_error *error);

/* consistency.c. The first three are collective, and are called in this order. */

/* Fails unless every process has the same parameters. */
pgb_status pgb_check_ranks_settings(struct pgb_trainer *trainer, pgb_error *error);

/* Fails unless every process has its share of the same training and validation sets, and the same
 * initial model and number of rounds. */
pgb_status pgb_check_ranks_inputs(struct pgb_trainer *trainer, pgb_error *error);

/* Fills `rank_rows` and `rank_gpus`, and divides a shared GPU's memory among its users. */
pgb_status pgb_gather_ranks(struct pgb_trainer *trainer, pgb_error *error);

/* Refuses data or validation sets that were not divided among the processes of `comm`. */
pgb_status pgb_check_shared_with(const struct pgb_team *comm, const struct pgb_trainer *trainer,
                                 pgb_error *error);

/* Logs how the rows are spread over the processes or devices, if there are several. */
void pgb_explain_ranks(const struct pgb_trainer *trainer, const struct pgb_log *log);

/* resume.c */

/* The three steps of resuming. `open` reads the checkpoint and compares parameters, `check`
 * compares the data, and `start` restores the history once the streams run. */
pgb_status pgb_resume_open(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_resume_check(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_resume_start(struct pgb_trainer *trainer, pgb_error *error);

/* Writes a checkpoint if the interval has passed. A failure is a warning, and is retried later. */
void pgb_checkpoint_if_due(struct pgb_trainer *trainer);

/* cost.c and report.c */

struct pgb_cost pgb_trainer_cost(const struct pgb_trainer *trainer);

/* Estimates the passes over the data that the rest of the run makes. */
uint64_t pgb_trainer_run_passes(const struct pgb_trainer *trainer);

/* Logs the plan: the data's size, the memory, where the pages are kept, and a round's cost. */
void pgb_trainer_explain(const struct pgb_trainer *trainer, const struct pgb_log *log);

/* The bytes that the run has moved so far, to and from disk and between host and device. */
struct pgb_traffic pgb_trainer_traffic(const struct pgb_trainer *trainer);

#endif
