/* Status codes, error messages and opaque handles. pageboost.h gives the rules for using them. */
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
    PGB_ERROR_USAGE = 1,     /* an invalid call, such as an unknown parameter or a bad value */
    PGB_ERROR_DATA = 2,      /* the input data or a file's content is invalid */
    PGB_ERROR_SYSTEM = 3,    /* a file or thread could not be opened, read or written */
    PGB_ERROR_MEMORY = 4,    /* a memory budget is too small, or memory ran out */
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
typedef struct pgb_cv pgb_cv;
typedef struct pgb_model pgb_model;
typedef struct pgb_predictor pgb_predictor;
typedef struct pgb_team pgb_team;

typedef enum pgb_front_end {
    PGB_FRONT_END_C = 0,      /* sampler=goss, with the names that pgb_params_set takes */
    PGB_FRONT_END_SHELL = 1,  /* --sampler goss */
    PGB_FRONT_END_PYTHON = 2, /* sampler='goss' */
} pgb_front_end;

/* Chooses how messages spell parameters, for the whole process. The default is PGB_FRONT_END_C. */
PGB_API void pgb_set_front_end(pgb_front_end front_end);

/* Returns the library's version as a static string, "MAJOR.MINOR.PATCH". */
PGB_API const char *pgb_version(void);

#ifdef __cplusplus
}
#endif

#endif
