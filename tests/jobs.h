/* Runs of three rounds, on a training and a validation set, under the device's own budget. */
#ifndef PGB_TESTS_JOBS_H
#define PGB_TESTS_JOBS_H

#include "support.h"

pgb_status start_job(pgb_trainer **trainer, int device, const char *job, const char *more,
                     uint64_t budget, pgb_data *const sets[2]);

/* The budget that a refusal names. */
uint64_t smallest_budget(int device, const char *job, const char *more, pgb_data *const sets[2]);

struct outcome {
    double score;
    uint64_t device_pages;
    uint64_t pages;
    uint64_t passes;
};

/* Saves the model at `path`. */
struct outcome run_job(int device, const char *job, const char *more, uint64_t budget,
                       pgb_data *const sets[2], const char *path);

#endif
