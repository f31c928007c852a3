/* Parameters, which are set by name, and the callbacks for notes, progress and cancelling. */
#ifndef PAGEBOOST_PARAMS_H
#define PAGEBOOST_PARAMS_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Creates a set of parameters, each at its default value. */
PGB_API pgb_status pgb_params_create(pgb_params **params, pgb_error *error);
PGB_API void pgb_params_free(pgb_params *params);

/* Sets one parameter from text, which is copied. In `name`, '-' and '_' are the same. An unknown
 * name or an invalid value is PGB_ERROR_USAGE. */
PGB_API pgb_status pgb_params_set(pgb_params *params, const char *name, const char *value,
                                  pgb_error *error);

/* Sets the callback for one-line progress notes, such as the device chosen and the memory plan.
 * `context` must outlive every handle made from these parameters. */
typedef void pgb_log_fn(void *context, const char *line);
PGB_API void pgb_params_set_log(pgb_params *params, pgb_log_fn *log, void *context);

/* Sets the callback for warnings that a user must see, such as a failed checkpoint. Without one,
 * warnings go to the log callback with the prefix "warning: ". `context` is as for the log. */
PGB_API void pgb_params_set_warning(pgb_params *params, pgb_log_fn *warn, void *context);

/* Sets a callback that long calls poll between batches and pages. If it returns nonzero, the call
 * fails with PGB_ERROR_CANCELLED. `context` must outlive every handle made from `params`. */
typedef int pgb_cancel_fn(void *context);
PGB_API void pgb_params_set_cancel(pgb_params *params, pgb_cancel_fn *cancel, void *context);

/* How far packing has come. It takes several steps, each of which goes through all the rows. */
typedef struct pgb_pack_progress {
    size_t size;
    const char *step; /* such as "reading" or "binning"; valid until the callback returns */
    uint64_t rows;    /* that this step has handled */
    double fraction;  /* of this step that is done; negative if unknown, as for a pipe */
    int is_finished;  /* nonzero in the last call of a packing that succeeded */
} pgb_pack_progress;

/* Sets a callback that packing calls on the caller's thread after every few megabytes of rows.
 * `context` must outlive every handle made from `params`. */
typedef void pgb_pack_progress_fn(void *context, const pgb_pack_progress *progress);
PGB_API void pgb_params_set_pack_progress(pgb_params *params, pgb_pack_progress_fn *report,
                                          void *context);

/* All the rows of a validation set, in host memory, for a custom metric to score. */
typedef struct pgb_metric_rows {
    size_t size;
    size_t rows;
    size_t outputs;           /* predictions per row */
    const float *predictions; /* row-major, as pgb_predict gives them by default */
    const float *labels;      /* for a classifier, the indices of the classes */
    const float *weights;     /* NULL if the rows have none */
    size_t targets;           /* `labels` is row-major, with this many per row */
} pgb_metric_rows;

/* Sets `*value` and returns 0. Nonzero fails the call that asked for the score. */
typedef int pgb_metric_fn(void *context, const pgb_metric_rows *rows, double *value);

/* Adds a custom metric after those of `eval_metric`, so early stopping goes by the last one added.
 * Each validation set's predictions and labels then count against the host budget. It works only in
 * a single process. `name` is copied, and `context` is as for the log. */
PGB_API pgb_status pgb_params_add_metric(pgb_params *params, const char *name, int higher_is_better,
                                         pgb_metric_fn *metric, void *context, pgb_error *error);

/* Bits of pgb_param_info.jobs: the commands that a parameter affects. */
enum {
    PGB_JOB_SYNTH = 1,
    PGB_JOB_PACK = 2,
    PGB_JOB_TRAIN = 4,
    PGB_JOB_PREDICT = 8,
    PGB_JOB_PLAN = 16, /* planning also reads every PGB_JOB_TRAIN parameter */
    PGB_JOB_DOCTOR = 32,
    PGB_JOB_INFO = 64,
    PGB_JOB_VERIFY = 128,
    PGB_JOB_CV = 256, /* cross-validation also reads the PGB_JOB_TRAIN parameters */
    PGB_JOB_EVAL = 512,
};

typedef struct pgb_param_info {
    size_t size;
    const char *name;
    const char *alias;         /* XGBoost's alternative name for the parameter, or NULL */
    const char *default_value; /* NULL if the parameter has no default */
    const char *help;
    unsigned jobs;
    int is_switch;    /* nonzero for a Boolean, which a flag without a value can set to true */
    char values[512]; /* a description of the accepted values */
    int is_scalar;    /* nonzero if the value is a single number, size or word, not a list */
} pgb_param_info;

/* Describes parameter number `index`. Returns PGB_ERROR_USAGE if `index` is out of range. */
PGB_API pgb_status pgb_param_describe(size_t index, pgb_param_info *info);

/* Describes the parameter `name`. If it is unknown, fails and suggests the most similar name. */
PGB_API pgb_status pgb_param_find(const char *name, pgb_param_info *info, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
