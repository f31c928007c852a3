/* What every call shares: statuses, messages and handles. pageboost.h has their rules. */
#ifndef PAGEBOOST_BASE_H
#define PAGEBOOST_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PGB_API __attribute__((visibility("default")))

typedef enum pgb_status {
    PGB_OK = 0,
    PGB_ERROR_USAGE = 1,     /* a wrong call: unknown parameter, value out of range */
    PGB_ERROR_DATA = 2,      /* a file's content cannot be used */
    PGB_ERROR_SYSTEM = 3,    /* a file or thread could not be opened, read or written */
    PGB_ERROR_MEMORY = 4,    /* a budget is too small, or memory ran out */
    PGB_ERROR_DEVICE = 5,    /* the GPU is absent or failed */
    PGB_ERROR_CANCELLED = 6, /* a callback asked for the call to end */
} pgb_status;

typedef struct pgb_error {
    char message[1024];
} pgb_error;

typedef struct pgb_params pgb_params;
typedef struct pgb_packer pgb_packer;
typedef struct pgb_data pgb_data;
typedef struct pgb_trainer pgb_trainer;
typedef struct pgb_model pgb_model;
typedef struct pgb_predictor pgb_predictor;
typedef struct pgb_team pgb_team;

/* "MAJOR.MINOR.PATCH". */
PGB_API const char *pgb_version(void);

#ifdef __cplusplus
}
#endif

#endif
