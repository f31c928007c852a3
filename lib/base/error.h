/* Error handling and logging. A function returns a status and writes its message to a pgb_error.
 *
 * Objects start zeroed, and their close functions accept any partly built state. So a function that
 * fills an object can return early with PGB_TRY, and leave the clean-up to the object's owner.
 *
 * Messages name parameters inside "@{}", in the format or in an argument. The formatter spells them
 * for the front end in use:
 *
 *                        C              shell            Python
 *     @{max_depth}       max_depth      --max-depth      max_depth
 *     @{sampler=goss}    sampler=goss   --sampler goss   sampler='goss'
 */
#ifndef PGB_BASE_ERROR_H
#define PGB_BASE_ERROR_H

#include <pageboost/pageboost.h>
#include <stdlib.h>

#include "base/common.h"

/* The callbacks that receive a job's notes and warnings. */
struct pgb_log {
    pgb_log_fn *write;
    void *context;
    pgb_log_fn *warn; /* if NULL, warnings go to `write` */
    void *warn_context;
};

pgb_front_end pgb_current_front_end(void);

/* Sets the message of `error`, which may be NULL. */
__attribute__((format(printf, 2, 3))) void pgb_error_format(pgb_error *error, const char *format,
                                                            ...);

__attribute__((format(printf, 2, 3))) void pgb_note(const struct pgb_log *log, const char *format,
                                                    ...);

/* Logs a warning: the job continues, but its result may not be what the user intended. */
__attribute__((format(printf, 2, 3))) void pgb_warn(const struct pgb_log *log, const char *format,
                                                    ...);

void pgb_error_from_errno(pgb_error *error, int code, const char *verb, const char *path);

#define PGB_FAIL(error, status, ...) (pgb_error_format(error, __VA_ARGS__), (status))

/* Fails with the message "cannot VERB PATH: reason; remedy" for the errno value `code`. */
#define PGB_FAIL_SYSTEM(error, code, verb, path)                                                   \
    (pgb_error_from_errno(error, code, verb, path), PGB_ERROR_SYSTEM)

/* Fails with a message for the error `code` that pthread_create returned. */
#define PGB_FAIL_THREAD(error, code)                                                               \
    PGB_FAIL(error, PGB_ERROR_SYSTEM, "cannot start a thread: %s; lower @{threads}",               \
             strerrordesc_np(code))

#define PGB_OUT_OF_MEMORY(error)                                                                   \
    PGB_FAIL(error, PGB_ERROR_MEMORY, "out of host memory; free some, or lower @{host_memory}")

/* Allocates `count` zeroed elements, assigns them to `pointer`, and evaluates to a status. */
#define PGB_NEW(pointer, count, error)                                                             \
    (((pointer) = calloc(pgb_max(count, 1), sizeof *(pointer))) ? PGB_OK : PGB_OUT_OF_MEMORY(error))

#define PGB_TRY(call)                                                                              \
    do {                                                                                           \
        const pgb_status tried = (call);                                                           \
        if (tried != PGB_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

/* A failure that is kept to be reported later, or by another thread. Zeroed means none. */
struct pgb_failure {
    pgb_status status;
    pgb_error error;
};

static inline pgb_status pgb_report_failure(const struct pgb_failure *failure, pgb_error *error)
{
    if (failure->status != PGB_OK && error)
        *error = failure->error;
    return failure->status;
}

/* Grows a heap array to hold at least `wanted` elements. `array` is the address of its pointer. */
pgb_status pgb_grow(void *array, size_t *capacity, size_t wanted, size_t element_bytes,
                    pgb_error *error);

/* Replaces the heap string `*text` with a copy of `length` bytes. */
pgb_status pgb_set_text(char **text, const char *bytes, size_t length, pgb_error *error);

/* Replaces the heap string `*copy` with a copy of `text`, or with NULL if `text` is NULL. */
pgb_status pgb_copy_text(char **copy, const char *text, pgb_error *error);

#endif
