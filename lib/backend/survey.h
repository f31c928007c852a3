/* What CUDA says when a GPU is opened, and what that means. The facts come from cuda/, and the
 * words from survey.c, which needs no CUDA. */
#ifndef PGB_BACKEND_SURVEY_H
#define PGB_BACKEND_SURVEY_H

#include "backend/backend.h"
#include "base/number.h"

#ifdef __cplusplus
extern "C" {
#endif

/* CUDA's own numbers for the failures that have a remedy of their own. */
enum pgb_cuda_code {
    PGB_CUDA_OUT_OF_MEMORY = 2,
    PGB_CUDA_STUB_DRIVER = 34,
    PGB_CUDA_OLD_DRIVER = 35,
    PGB_CUDA_BUSY = 46,
    PGB_CUDA_NO_FUNCTION = 98,
    PGB_CUDA_NO_DEVICE = 100,
    PGB_CUDA_NO_SUCH_DEVICE = 101,
    PGB_CUDA_NO_KERNEL_IMAGE = 209,
    PGB_CUDA_NEWER_PTX = 222,
    PGB_CUDA_DRIVER_MISMATCH = 803,
    PGB_CUDA_NO_FORWARD_COMPATIBILITY = 804,
};

/* What could not be learned is 0. Versions are CUDA's: 13000 is 13.0. */
struct pgb_survey {
    const char *architectures; /* that the build has code for; NULL in a build without CUDA */
    int runtime_version;
    int driver_version;
    int device_count;

    int device;
    char name[256];
    int capability; /* 90 is sm_90 */
    uint64_t total_bytes;

    int code; /* of the first failure */
    const char *reason;
};

struct pgb_diagnosis {
    bool absent; /* nothing is broken: there is no GPU to use, or no code for any */
    char cause[400];
    char remedy[200];
};

/* Returns the back end, or NULL if it cannot be opened. */
struct pgb_backend *pgb_cuda_open(int device, struct pgb_survey *survey);

struct pgb_short_text pgb_cuda_version_text(int version);

/* For a survey that gave no back end. */
struct pgb_diagnosis pgb_diagnose(const struct pgb_survey *survey);

#ifdef __cplusplus
}
#endif

#endif
