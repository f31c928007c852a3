/* A training run. trainer.c boosts, renewal.c keeps its sample fresh, job.c checks what is asked,
 * budget.c plans its memory, cost.c says what that plan costs, resume.c saves it and takes it up
 * again, together.c keeps a team of one mind, and report.c tells of it. */
#ifndef PGB_TRAIN_TRAINER_H
#define PGB_TRAIN_TRAINER_H

#include "goal/goal.h"
#include "pagefile/shards.h"
#include "score/scorer.h"
#include "train/checkpoint.h"
#include "train/grower.h"

enum {
    PGB_MAX_VALIDATION_SETS = 8,
    PGB_MAX_SCORES = PGB_MAX_VALIDATION_SETS * PGB_MAX_METRICS,
};

enum pgb_trainer_state {
    PGB_TRAINER_NEW,
    PGB_TRAINER_RUNNING,
    PGB_TRAINER_FAILED,
};

/* Of a round whose trees are full, and that draws a sample if any does. Passes over the sample are
 * those that grow trees. */
struct pgb_cost {
    uint64_t data_passes;
    uint64_t sample_passes;
    struct pgb_traffic traffic;
};

struct pgb_trainer {
    enum pgb_trainer_state state;
    struct pgb_params params;
    struct pgb_backend *backend;
    struct pgb_plan plan;
    struct pgb_memory least; /* the smallest budgets that work */
    struct pgb_goal goal;
    struct pgb_limits limits;
    struct pgb_earlier earlier;
    struct pgb_model model;
    uint64_t model_bytes; /* the planner's knob for the nodes' allowance */

    double rate;
    /* If a tree's rows do not fit on the device: the largest rate whose sample does, or else 0. */
    double fitting_rate;
    struct pgb_cost fitting_cost;

    const struct pgb_pagefile *file;
    struct pgb_stream data;
    struct pgb_sampler sampler; /* of size 0 if every row is used */
    uint64_t drawn_in;          /* the round of the present sample, among this run's */
    struct pgb_routes routes;
    struct pgb_grower grower;

    struct pgb_scorer scorers[PGB_MAX_VALIDATION_SETS];
    size_t scorer_count;

    /* To the model's categories, from the training data's and from each validation set's. */
    struct pgb_category_map categories;
    struct pgb_category_map validation_categories[PGB_MAX_VALIDATION_SETS];

    char *score_names[PGB_MAX_SCORES];
    struct pgb_history history;
    uint64_t rounds_kept;
    double start_seconds;
    double round_seconds;

    /* For each process. */
    uint64_t *process_rows;
    uint64_t *process_gpus; /* their identities */

    struct pgb_identity identity;  /* if there is a team, or is to be a checkpoint */
    struct pgb_checkpoint resumed; /* until the trainer starts; zeroed if it starts afresh */
    uint64_t resumed_rounds;
    uint64_t saved_rounds;
    bool saved_as_finished;
    double tried_at_seconds; /* to save */
    bool save_failed;
};

/* The model's trees after so many of this run's rounds. */
static inline size_t pgb_trees_after(const struct pgb_trainer *trainer, uint64_t rounds)
{
    return trainer->earlier.trees + rounds * pgb_model_round_trees(&trainer->model);
}

static inline bool pgb_trainer_samples(const struct pgb_trainer *trainer)
{
    return trainer->sampler.reservoir.size > 0;
}

/* The rows that trees are grown on. */
static inline const struct pgb_stream *pgb_trainer_tree_rows(const struct pgb_trainer *trainer)
{
    return pgb_trainer_samples(trainer) ? &trainer->sampler.reservoir.sample : &trainer->data;
}

/* pgb_trainer_create, with a choice of how the device is found. */
pgb_status pgb_trainer_create_on(const struct pgb_params *params, pgb_device_open_fn *open_device,
                                 struct pgb_trainer **trainer, pgb_error *error);

/* Refuses parameters of the trees that cannot take effect. */
pgb_status pgb_check_growth(const struct pgb_params *params, pgb_error *error);

/* Checks the parameters against the data, and gives the model all but its trees. */
pgb_status pgb_trainer_take_job(struct pgb_trainer *trainer, pgb_error *error);

/* Takes the job and fits the trainer's parts to the budgets, without taking any memory. If only
 * the budgets are at fault, `least` is set and the plan lists the job at its smallest. */
pgb_status pgb_trainer_plan(struct pgb_trainer *trainer, const struct pgb_pagefile *file,
                            pgb_error *error);

/* Collective, in this order. Each refuses a process that differs from the others, or learns how it
 * does. The first needs the identity's settings, and the others the data. */
pgb_status pgb_agree_on_settings(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_agree_on_inputs(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_meet_team(struct pgb_trainer *trainer, pgb_error *error);
void pgb_explain_team(const struct pgb_trainer *trainer, const struct pgb_log *log);

/* The most rounds that a sample may serve. */
uint64_t pgb_most_sample_rounds(const struct pgb_params *params);

/* Readies a sample for the next round: the present one, or if that is used up, a new one. */
pgb_status pgb_renew_sample(struct pgb_trainer *trainer, pgb_error *error);

/* In a run that has been given its trees and history: draws its last sample again. */
pgb_status pgb_redraw_sample(struct pgb_trainer *trainer, pgb_error *error);

/* The steps of resuming, each of which does nothing to a run that starts afresh. The first needs
 * only the parameters, the second the job, and the third the streams started and the trees. */
pgb_status pgb_resume_open(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_resume_check(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_resume_start(struct pgb_trainer *trainer, pgb_error *error);

/* Before a round: writes a checkpoint if one is due. If that fails, it warns and tries later. */
void pgb_checkpoint_if_due(struct pgb_trainer *trainer);

/* After the last round. */
void pgb_warn_of_no_splits(const struct pgb_trainer *trainer);

struct pgb_cost pgb_trainer_cost(const struct pgb_trainer *trainer);

/* Says what the plan means for this job, a line a subject. */
void pgb_trainer_explain(const struct pgb_trainer *trainer, const struct pgb_log *log);

struct pgb_traffic pgb_trainer_traffic(const struct pgb_trainer *trainer);

#endif
