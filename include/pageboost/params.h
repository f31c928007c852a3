/* Parameters, which are set by name, and the callbacks that travel with them. */
#ifndef PAGEBOOST_PARAMS_H
#define PAGEBOOST_PARAMS_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

PGB_API pgb_status pgb_params_create(pgb_params **params, pgb_error *error);
PGB_API void pgb_params_free(pgb_params *params);

/* Sets one parameter from text. In `name`, '-' and '_' are the same. */
PGB_API pgb_status pgb_params_set(pgb_params *params, const char *name, const char *value,
                                  pgb_error *error);

/* Receives one-line notes, such as the device taken and the memory plan, on the calling thread.
 * `context` must outlive every handle made from these parameters. */
typedef void pgb_log_fn(void *context, const char *line);
PGB_API void pgb_params_set_log(pgb_params *params, pgb_log_fn *log, void *context);

/* Receives, in the same way, the lines that a user must see, such as a checkpoint that failed or a
 * model with no splits. Without it they go to the log, after "warning: ". */
PGB_API void pgb_params_set_warning(pgb_params *params, pgb_log_fn *warn, void *context);

/* Long calls ask this between batches and pages, on the calling thread. Any answer but 0 ends the
 * call with PGB_ERROR_CANCELLED. A packer, trainer or predictor keeps it for its own calls, so
 * `context` must last as the log's does. */
typedef int pgb_cancel_fn(void *context);
PGB_API void pgb_params_set_cancel(pgb_params *params, pgb_cancel_fn *cancel, void *context);

/* The jobs that a parameter affects. */
enum {
    PGB_JOB_SYNTH = 1,
    PGB_JOB_PACK = 2,
    PGB_JOB_TRAIN = 4,
    PGB_JOB_PREDICT = 8,
    PGB_JOB_PLAN = 16, /* beside those of PGB_JOB_TRAIN */
    PGB_JOB_DOCTOR = 32,
    PGB_JOB_INFO = 64,
    PGB_JOB_VERIFY = 128,
};

typedef struct pgb_param_info {
    size_t size;
    const char *name;
    const char *alias;         /* XGBoost's other name for it, or NULL */
    const char *default_value; /* NULL if it has none */
    const char *help;
    unsigned jobs;
    int is_switch;    /* it is true or false, so a flag with no value can stand for true */
    char values[512]; /* what it accepts, in words */
    int is_scalar;    /* its value is one number, size or word, and so has no comma */
} pgb_param_info;

/* Describes parameter number `index`; PGB_ERROR_USAGE past the last. */
PGB_API pgb_status pgb_param_describe(size_t index, pgb_param_info *info);

/* Describes the parameter called `name`. If there is none, the message suggests the nearest. */
PGB_API pgb_status pgb_param_find(const char *name, pgb_param_info *info, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
