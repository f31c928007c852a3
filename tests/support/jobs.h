/* Three-round training jobs with a validation set, under a given memory budget. */
#ifndef PGB_TESTS_SUPPORT_JOBS_H
#define PGB_TESTS_SUPPORT_JOBS_H

#include "support.h"

/* Starts a three-round job that trains on sets[0] and validates on sets[1]. `job` and `more` are
 * settings, and `budget` is the device's memory budget in bytes. */
pgb_status start_job(pgb_trainer **trainer, int device, const char *job, const char *more,
                     uint64_t budget, pgb_data *const sets[2]);

/* Returns the smallest budget for the job, as named by the error for a budget of one byte. */
uint64_t smallest_budget(int device, const char *job, const char *more, pgb_data *const sets[2]);

struct outcome {
    double score;
    uint64_t device_pages;
    uint64_t pages;
    uint64_t passes;
};

/* Trains the job to the end, checks that its plan fits `budget`, and saves the model at `path`. */
struct outcome run_job(int device, const char *job, const char *more, uint64_t budget,
                       pgb_data *const sets[2], const char *path);

#endif
