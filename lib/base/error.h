/* The one error convention: return a status, and leave the words in a pgb_error.
 *
 * Objects start zeroed and their close function accepts any half-built state, so a function that
 * only fills an object can leave at once with PGB_TRY, and its owner has the one clean-up path. */
#ifndef PGB_BASE_ERROR_H
#define PGB_BASE_ERROR_H

#include <pageboost/pageboost.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

__attribute__((format(printf, 2, 3))) void pgb_error_format(pgb_error *error, const char *format,
                                                            ...);
void pgb_error_from_errno(pgb_error *error, int code, const char *verb, const char *path);

#define PGB_FAIL(error, status, ...) (pgb_error_format(error, __VA_ARGS__), (status))

/* "cannot VERB PATH: reason; remedy" for the errno value `code`. */
#define PGB_FAIL_SYSTEM(error, code, verb, path)                                                   \
    (pgb_error_from_errno(error, code, verb, path), PGB_ERROR_SYSTEM)

/* For what pthread_create returned. */
#define PGB_FAIL_THREAD(error, code)                                                               \
    PGB_FAIL(error, PGB_ERROR_SYSTEM, "cannot start a thread: %s; lower --threads",                \
             strerrordesc_np(code))

#define PGB_OUT_OF_MEMORY(error)                                                                   \
    PGB_FAIL(error, PGB_ERROR_MEMORY, "out of host memory; free some, or lower --host-memory")

/* Points `pointer` at `count` zeroed elements, and gives a status. */
#define PGB_NEW(pointer, count, error)                                                             \
    (((pointer) = calloc(pgb_max(count, 1), sizeof *(pointer))) ? PGB_OK : PGB_OUT_OF_MEMORY(error))

#define PGB_TRY(call)                                                                              \
    do {                                                                                           \
        const pgb_status tried = (call);                                                           \
        if (tried != PGB_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

/* Makes room for `wanted` elements in a growing array; `array` is the address of its pointer. */
pgb_status pgb_grow(void *array, size_t *capacity, size_t wanted, size_t element_bytes,
                    pgb_error *error);

/* Replaces the heap string `*text` with a copy of `length` bytes. */
pgb_status pgb_set_text(char **text, const char *bytes, size_t length, pgb_error *error);

#endif
