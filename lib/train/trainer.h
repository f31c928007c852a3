/* A training run. trainer.c boosts, renewal.c keeps its sample fresh, job.c checks what is asked,
 * budget.c plans its memory, cost.c says what that plan costs, and report.c tells of the run. */
#ifndef PGB_TRAIN_TRAINER_H
#define PGB_TRAIN_TRAINER_H

#include "goal/goal.h"
#include "score/scorer.h"
#include "train/grower.h"
#include "train/sampler.h"

enum {
    PGB_MAX_VALIDATION_SETS = 8,
    PGB_MAX_SCORES = PGB_MAX_VALIDATION_SETS * PGB_MAX_METRICS,
};

enum pgb_trainer_state {
    PGB_TRAINER_NEW,
    PGB_TRAINER_RUNNING,
    PGB_TRAINER_FAILED,
};

struct pgb_traffic {
    uint64_t disk_bytes;
    uint64_t link_bytes;
};

/* Of a round whose trees are full, and that draws a sample if any does. Passes over the sample are
 * those that grow trees. */
struct pgb_cost {
    uint64_t data_passes;
    uint64_t sample_passes;
    struct pgb_traffic traffic;
};

struct pgb_sample_record {
    uint64_t rounds; /* that it has served */
    struct pgb_sample_facts facts;
    /* How much further its loss fell in those rounds than the data's, as a share of the data's. It
     * is NaN until the next sample is drawn. */
    double drift;
};

struct pgb_round {
    double seconds;
    struct pgb_traffic traffic;      /* of the whole run, when the round ended */
    struct pgb_sample_record sample; /* of 0 rounds, unless this one drew it */
    double scores[];                 /* `score_count` of them */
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
    uint64_t due_rounds;        /* that it is to serve */
    double drift_pace;          /* a round */
    struct pgb_routes routes;
    struct pgb_grower grower;

    struct pgb_scorer scorers[PGB_MAX_VALIDATION_SETS];
    size_t scorer_count;

    char *score_names[PGB_MAX_SCORES];
    size_t score_count;
    uint64_t rounds_done;
    uint64_t rounds_kept;
    uint8_t *history; /* a pgb_round for each */
    size_t history_capacity;
    double start_seconds;
    double round_seconds;
};

static inline size_t pgb_round_bytes(const struct pgb_trainer *trainer)
{
    return sizeof(struct pgb_round) + trainer->score_count * sizeof(double);
}

static inline struct pgb_round *pgb_round_record(const struct pgb_trainer *trainer, uint64_t round)
{
    return (struct pgb_round *)(trainer->history + round * pgb_round_bytes(trainer));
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

/* The most rounds that a sample may serve. */
uint64_t pgb_most_sample_rounds(const struct pgb_params *params);

/* Readies a sample for the next round: the present one, or if that is used up, a new one. */
pgb_status pgb_renew_sample(struct pgb_trainer *trainer, pgb_error *error);

struct pgb_cost pgb_trainer_cost(const struct pgb_trainer *trainer);

/* Says what the plan means for this job, a line a subject. */
void pgb_trainer_explain(const struct pgb_trainer *trainer, const struct pgb_log *log);

struct pgb_traffic pgb_trainer_traffic(const struct pgb_trainer *trainer);

#endif
