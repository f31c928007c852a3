/* Training, in one call or a round at a time. */
#ifndef PAGEBOOST_TRAIN_H
#define PAGEBOOST_TRAIN_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The arrays are valid until the next round starts. */
typedef struct pgb_progress {
    size_t size;
    uint64_t rounds_done;
    uint64_t rounds; /* the `rounds` parameter, or those done once early stopping says to stop */
    double seconds;  /* of all rounds so far */
    size_t metric_count;
    const char *const *metric_names;
    const double *metric_values; /* after the last round */
    uint64_t rounds_kept;        /* by the model: with early stopping, those up to the best */
    int higher_is_better;        /* of the last metric */
    uint64_t passes;             /* over the training data */
    uint64_t planned_gpu_bytes;  /* what the run holds there; 0 on the CPU */
    uint64_t planned_host_bytes;
    double subsample; /* the share of rows that trees see, as `auto` chose it */
} pgb_progress;

/* Is told of each round, on the calling thread. Any answer but 0 cancels the rounds left. */
typedef int pgb_progress_fn(void *context, const pgb_progress *progress);

/* Trains in one call. `validation` and `progress` may be NULL. Two failures leave a handle, to
 * the model of the rounds that had finished, if any had: PGB_ERROR_CANCELLED, and a checkpoint that
 * could not be written when the run had ended. */
PGB_API pgb_status pgb_train(const pgb_params *params, const pgb_data *data,
                             const pgb_data *validation, pgb_progress_fn *progress, void *context,
                             pgb_model **model, pgb_error *error);

/* ---- A round at a time ----------------------------------------------------------------------- */

/* Checks the parameters against one another and takes a device. */
PGB_API pgb_status pgb_trainer_create(const pgb_params *params, pgb_trainer **trainer,
                                      pgb_error *error);
PGB_API void pgb_trainer_free(pgb_trainer *trainer);

/* Adds a set to be scored after each round, before pgb_trainer_start. Its metrics are called
 * "NAME-METRIC". A NULL `name` is "valid" for the first set, "valid2" for the second, and so on.
 * The data must outlive the trainer. */
PGB_API pgb_status pgb_trainer_add_validation(pgb_trainer *trainer, const char *name,
                                              const pgb_data *data, pgb_error *error);

/* Some rows, in host memory, whose loss is to be differentiated. */
typedef struct pgb_objective_batch {
    size_t size;
    uint64_t round;
    uint64_t first_row; /* in the training data */
    size_t rows;
    size_t outputs;
    const float *labels;
    const float *margins; /* this and the two below are row after row, `outputs` a row */
    float *gradients;
    float *hessians;
} pgb_objective_batch;

/* Fills the gradients and the hessians, without the rows' weights, and returns 0 or else stops the
 * run. It sees each row once a round, on the thread that steps. A row's result must not depend on
 * its batch, since budgets decide the batches. */
typedef int pgb_objective_fn(void *context, const pgb_objective_batch *batch);

/* Before pgb_trainer_start. The `objective` parameter still decides the outputs, the labels' range,
 * the link and the default metric. */
PGB_API pgb_status pgb_trainer_set_objective(pgb_trainer *trainer, pgb_objective_fn *objective,
                                             void *context, pgb_error *error);

/* Checks the labels, plans memory and takes it. The data must outlive the trainer. After this or a
 * step has failed or been cancelled, the trainer can only give up its model and its checkpoint, and
 * be freed. With `resume`, it starts with the checkpoint's rounds done, which may be all. */
PGB_API pgb_status pgb_trainer_start(pgb_trainer *trainer, const pgb_data *data, pgb_error *error);

/* Boosts one round, after writing a checkpoint if one is due. */
PGB_API pgb_status pgb_trainer_step(pgb_trainer *trainer, pgb_error *error);

/* Steps a started trainer through the rounds that are left. `progress` may be NULL. If it is what
 * cancelled them, the trainer can go on later. However they end, it then writes the checkpoint. */
PGB_API pgb_status pgb_trainer_run(pgb_trainer *trainer, pgb_progress_fn *progress, void *context,
                                   pgb_error *error);

PGB_API void pgb_trainer_progress(const pgb_trainer *trainer, pgb_progress *progress);

/* The `metric_values` after a round, counted from 0, likewise valid; NULL if it is not done. */
PGB_API const double *pgb_trainer_metrics(const pgb_trainer *trainer, uint64_t round);

/* Saves the rounds finished so far to the file that the `checkpoint` parameter names. It does
 * nothing if there is no such parameter, or the file has them all. */
PGB_API pgb_status pgb_trainer_checkpoint(pgb_trainer *trainer, pgb_error *error);

/* Writes the run's device, memory, traffic, times and metrics as JSON. */
PGB_API pgb_status pgb_trainer_save_report(const pgb_trainer *trainer, const char *path,
                                           pgb_error *error);

/* Copies out the model of the rounds finished so far. It holds none of the trainer's memory. */
PGB_API pgb_status pgb_trainer_model(const pgb_trainer *trainer, pgb_model **model,
                                     pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
