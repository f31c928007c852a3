/* Checks to run before a job: its memory plan, the machine, and the output path. */
#ifndef PAGEBOOST_PREFLIGHT_H
#define PAGEBOOST_PREFLIGHT_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pgb_format {
    PGB_FORMAT_TEXT = 0,
    PGB_FORMAT_JSON = 1,
} pgb_format;

/* Dry run: writes the memory plan that training would follow, and the smallest budgets that work.
 * Needs no GPU. sets[0] is the training data, and validation sets follow; with no sets, the `rows`
 * and `features` parameters describe the data. A NULL `path` is standard output. If a budget is too
 * small, writes the plan for the smallest budgets and returns PGB_ERROR_MEMORY. */
PGB_API pgb_status pgb_forecast(const pgb_params *params, const pgb_data *const *sets,
                                size_t set_count, pgb_format format, const char *path,
                                pgb_error *error);

/* Checks the driver, each GPU and the scratch disk, and writes a report with remedies. A NULL
 * `path` is standard output. `*problems` counts findings that would stop a job or keep it from
 * using an installed GPU. The status says only whether the report could be written. */
PGB_API pgb_status pgb_doctor(const pgb_params *params, const char *path, size_t *problems,
                              pgb_error *error);

/* Checks that a file could be written at `path`, so that a long job can fail before it starts. */
PGB_API pgb_status pgb_check_output(const char *path, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
