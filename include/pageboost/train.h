/* Training, in one call or a round at a time. */
#ifndef PAGEBOOST_TRAIN_H
#define PAGEBOOST_TRAIN_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The state of a training run. The arrays belong to the trainer and last until the next round. */
typedef struct pgb_progress {
    size_t size;
    uint64_t rounds_done;
    uint64_t rounds; /* total rounds to run; equals `rounds_done` once early stopping triggers */
    double seconds;  /* time spent in all rounds so far */
    size_t metric_count;
    const char *const *metric_names;
    const double *metric_values; /* values after the latest round */
    uint64_t rounds_kept;        /* rounds in the model; with early stopping, up to the best */
    int higher_is_better;        /* applies to the last metric, which drives early stopping */
    uint64_t passes;             /* passes over the training data so far */
    uint64_t planned_gpu_bytes;  /* the most that the run allocates on one GPU; 0 on the CPU */
    uint64_t planned_host_bytes;
    double subsample; /* fraction of rows sampled, with `auto` resolved */
} pgb_progress;

/* Called after each round. Returning nonzero cancels the remaining rounds. */
typedef int pgb_progress_fn(void *context, const pgb_progress *progress);

/* Trains a model, which the caller frees. `validation` and `progress` may be NULL. If any round has
 * finished, two failures still set `*model` to the model so far: PGB_ERROR_CANCELLED, and a failure
 * to write the checkpoint after cancelling. */
PGB_API pgb_status pgb_train(const pgb_params *params, const pgb_data *data,
                             const pgb_data *validation, pgb_progress_fn *progress, void *context,
                             pgb_model **model, pgb_error *error);

/* ---- A round at a time ----------------------------------------------------------------------- */

/* Creates a trainer: copies the parameters, checks that they are consistent, and opens a device. */
PGB_API pgb_status pgb_trainer_create(const pgb_params *params, pgb_trainer **trainer,
                                      pgb_error *error);
PGB_API void pgb_trainer_free(pgb_trainer *trainer);

/* Adds a set to be scored after each round, before pgb_trainer_start. Its metrics are called
 * "NAME-METRIC". A NULL `name` is "valid" for the first set, "valid2" for the second, and so on.
 * The data must outlive the trainer. */
PGB_API pgb_status pgb_trainer_add_validation(pgb_trainer *trainer, const char *name,
                                              const pgb_data *data, pgb_error *error);

/* A batch of rows, in host memory, for which a custom objective computes gradients. */
typedef struct pgb_objective_batch {
    size_t size;
    uint64_t round;
    uint64_t first_row; /* index of the batch's first row in the training data */
    size_t rows;
    size_t outputs;
    const float *labels;
    const float *margins; /* margins, gradients and hessians are row-major, `outputs` per row */
    float *gradients;
    float *hessians;
    size_t targets; /* `labels` is row-major, with this many per row */
} pgb_objective_batch;

/* Fills the batch's gradients and hessians, without row weights, and returns 0; nonzero fails the
 * round. It is called for each row once per round. A row's result must not depend on the other rows
 * of its batch, because batch boundaries vary with the memory budgets. Batches come in order and
 * have at most 32,768 rows. Class labels arrive as indices. A result that is not finite, or a
 * negative hessian, fails the round. With several devices, each calls it on its own thread for its
 * own rows, and never two at once. */
typedef int pgb_objective_fn(void *context, const pgb_objective_batch *batch);

/* Sets a custom objective; call it before pgb_trainer_start. The `objective` parameter still
 * determines the number of outputs, the valid labels, the link function and the default metric. */
PGB_API pgb_status pgb_trainer_set_objective(pgb_trainer *trainer, pgb_objective_fn *objective,
                                             void *context, pgb_error *error);

/* Checks the labels, then plans and allocates memory. `data` must outlive the trainer. With
 * `resume`, the checkpoint's rounds count as done, which may be all of them. After this call or a
 * step fails or is cancelled, the caller may only copy the model, checkpoint, and free the
 * trainer. */
PGB_API pgb_status pgb_trainer_start(pgb_trainer *trainer, const pgb_data *data, pgb_error *error);

/* Boosts one round, after writing a checkpoint if one is due. */
PGB_API pgb_status pgb_trainer_step(pgb_trainer *trainer, pgb_error *error);

/* Runs the remaining rounds of a started trainer, then writes the checkpoint, even after a failure.
 * `progress` may be NULL. If `progress` cancelled the run, the trainer can continue later. */
PGB_API pgb_status pgb_trainer_run(pgb_trainer *trainer, pgb_progress_fn *progress, void *context,
                                   pgb_error *error);

/* Fills `*progress`, whose `size` must be set, with the state after the latest round. */
PGB_API void pgb_trainer_progress(const pgb_trainer *trainer, pgb_progress *progress);

/* Returns the metric values after `round` (from 0), or NULL if that round has not finished. The
 * array belongs to the trainer and is valid until the next round starts. */
PGB_API const double *pgb_trainer_metrics(const pgb_trainer *trainer, uint64_t round);

/* Saves the finished rounds to the file named by the `checkpoint` parameter. Does nothing if that
 * parameter is unset or the file is up to date. */
PGB_API pgb_status pgb_trainer_checkpoint(pgb_trainer *trainer, pgb_error *error);

/* Writes the run's device, memory use, data transfers, timings and metrics to `path` as JSON. */
PGB_API pgb_status pgb_trainer_save_report(const pgb_trainer *trainer, const char *path,
                                           pgb_error *error);

/* Copies the model so far into a new, independent model. Fails if no round has finished. */
PGB_API pgb_status pgb_trainer_model(const pgb_trainer *trainer, pgb_model **model,
                                     pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
