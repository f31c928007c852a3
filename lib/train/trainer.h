/* A training run. trainer.c boosts, budget.c plans its memory, and report.c tells of it. */
#ifndef PGB_TRAIN_TRAINER_H
#define PGB_TRAIN_TRAINER_H

#include "train/grower.h"
#include "train/sampler.h"
#include "train/scorer.h"

enum {
    PGB_MAX_VALIDATION_SETS = 8,
    PGB_MAX_SCORES = PGB_MAX_VALIDATION_SETS * PGB_METRIC_COUNT,
};

enum pgb_trainer_state {
    PGB_TRAINER_NEW,
    PGB_TRAINER_RUNNING,
    PGB_TRAINER_FAILED,
};

struct pgb_trainer {
    enum pgb_trainer_state state;
    struct pgb_params params; /* without its texts */
    struct pgb_backend *backend;
    struct pgb_plan plan;
    struct pgb_model model;

    struct pgb_stream data;
    struct pgb_sampler sampler; /* of size 0 if every row is used */
    struct pgb_routes routes;
    struct pgb_grower grower;
    struct pgb_bounds *bounds; /* on the device */
    struct pgb_scorer scorers[PGB_MAX_VALIDATION_SETS];
    size_t scorer_count;

    char *score_names[PGB_MAX_SCORES];
    size_t score_count;
    uint64_t rounds_done;
    double *history; /* for each round, its seconds and then its scores */
    size_t history_capacity;
    double start_seconds;
    double round_seconds;
};

static inline double *pgb_round_record(const struct pgb_trainer *trainer, uint64_t round)
{
    return trainer->history + round * (1 + trainer->score_count);
}

/* Fits the trainer's parts to the budgets, allocates them, and logs where the pages will live. */
pgb_status pgb_trainer_take_memory(struct pgb_trainer *trainer, pgb_error *error);

#endif
