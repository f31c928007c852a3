/* Opening a GPU. cuda/device.cu records what CUDA reports in a probe, and probe.c, which needs no
 * CUDA, explains a failure from that record. */
#ifndef PGB_BACKEND_PROBE_H
#define PGB_BACKEND_PROBE_H

#include "backend/backend.h"
#include "base/number.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The cudaError_t values for which pageboost suggests a specific remedy. */
enum pgb_cuda_code {
    PGB_CUDA_OUT_OF_MEMORY = 2,
    PGB_CUDA_STUB_DRIVER = 34,
    PGB_CUDA_OLD_DRIVER = 35,
    PGB_CUDA_NEWER_CALL = 36,
    PGB_CUDA_BUSY = 46,
    PGB_CUDA_NO_FUNCTION = 98,
    PGB_CUDA_NO_DEVICE = 100,
    PGB_CUDA_NO_SUCH_DEVICE = 101,
    PGB_CUDA_NO_KERNEL_IMAGE = 209,
    PGB_CUDA_NEWER_PTX = 222,
    PGB_CUDA_DRIVER_MISMATCH = 803,
    PGB_CUDA_NO_FORWARD_COMPATIBILITY = 804,
};

/* What CUDA reported while a GPU was opened. Unknown fields are 0. Version 13000 means 13.0. */
struct pgb_gpu_probe {
    const char *architectures; /* the GPU architectures compiled in; NULL without CUDA */
    int runtime_version;
    int driver_version;
    int device_count;

    int device;
    char name[256];
    int capability; /* 90 is sm_90 */
    uint64_t total_bytes;

    int code; /* the cudaError_t of the first call that failed */
    const char *reason;
};

struct pgb_diagnosis {
    bool absent; /* there is no GPU, driver or CUDA support, as opposed to a broken one */
    char cause[400];
    char remedy[200];
};

/* Fills `probe`, and returns the GPU's back end, or NULL if it cannot be opened. */
struct pgb_backend *pgb_cuda_open(int device, struct pgb_gpu_probe *probe);

/* Returns how many GPUs the driver shows. */
int pgb_cuda_count(void);

/* Returns the number of the GPU whose memory holds `address`, or -1 if there is none. */
int pgb_cuda_locate(const void *address);

struct pgb_short_text pgb_cuda_version_text(int version);

/* Explains why pgb_cuda_open returned NULL. */
struct pgb_diagnosis pgb_diagnose_gpu(const struct pgb_gpu_probe *probe);

#ifdef __cplusplus
}
#endif

#endif
