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

struct pgb_traffic {
    uint64_t disk_bytes;
    uint64_t link_bytes;
};

struct pgb_round {
    double seconds;
    struct pgb_traffic traffic; /* of the whole run, when the round ended */
    double scores[];            /* `score_count` of them */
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

    struct pgb_scorer scorers[PGB_MAX_VALIDATION_SETS];
    size_t scorer_count;

    char *score_names[PGB_MAX_SCORES];
    size_t score_count;
    uint64_t rounds_done;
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

struct pgb_traffic pgb_trainer_traffic(const struct pgb_trainer *trainer);

/* Fits the trainer's parts to the budgets, allocates them, and logs where the pages will live. */
pgb_status pgb_trainer_take_memory(struct pgb_trainer *trainer, pgb_error *error);

#endif
