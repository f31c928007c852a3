/* A cross-validation: its folds, and the scores and models that training them gives. */
#ifndef PGB_TRAIN_CV_H
#define PGB_TRAIN_CV_H

#include "train/trainer.h"

struct pgb_cv {
    const struct pgb_pagefile *data;
    struct pgb_folds folds;
    struct pgb_model *models; /* one for each fold, with at least `rounds` rounds of its own */
    uint64_t initial_trees;
    uint64_t rounds;
    size_t metric_count;
    char *metric_names[PGB_MAX_METRICS];
    double *scores;
    size_t score_capacity;
};

/* Returns the metrics of one fold after one round. */
static inline double *pgb_cv_scores(const struct pgb_cv *cv, uint64_t round, size_t fold)
{
    return cv->scores + (round * cv->folds.count + fold) * cv->metric_count;
}

/* Returns a metric's mean over the folds from `first` to `end`. */
static inline double pgb_cv_mean(const struct pgb_cv *cv, uint64_t round, size_t metric,
                                 size_t first, size_t end)
{
    double sum = 0;
    for (size_t fold = first; fold < end; fold++)
        sum += pgb_cv_scores(cv, round, fold)[metric];
    return sum / (double)(end - first);
}

/* Folds that train at the same time, a thread each, within equal shares of the budgets. They share
 * one scan of the data. */
struct pgb_fold_group;

/* Returns how many folds should train at once: the most that leaves each trainer's sampling rate,
 * and whether its rows fit on the device, as they are under the whole budgets. It also
 * writes the default budgets into `params`, since they depend on the memory that is free now. */
pgb_status pgb_choose_group_size(const struct pgb_cv *cv, struct pgb_params *params, size_t *size,
                                 pgb_error *error);

/* Starts the trainers of the folds from `first` to `end`, of which there are at most `size`. The
 * first explains its plan to `log`, unless that is NULL. Free the group even if this fails. */
pgb_status pgb_fold_group_start(const struct pgb_cv *cv, const struct pgb_params *given,
                                size_t first, size_t end, size_t size, const struct pgb_log *log,
                                struct pgb_fold_group **started, pgb_error *error);

/* Boosts one round of each fold. */
pgb_status pgb_fold_group_step(struct pgb_fold_group *group, pgb_error *error);

/* Returns the trainer of a fold, counted from the group's first. */
struct pgb_trainer *pgb_fold_trainer(const struct pgb_fold_group *group, size_t index);

/* Returns the bytes that the group has read from the disk and written to it. */
uint64_t pgb_fold_group_disk_bytes(const struct pgb_fold_group *group);
void pgb_fold_group_free(struct pgb_fold_group *group);

/* The share of the host budget that holds the models of finished folds. Beyond it they move to
 * scratch. */
#define PGB_CV_MODELS_DIVISOR 16

#endif
