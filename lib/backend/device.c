/* Device choice and round trips. */
#include "backend/device.h"

#include <stdio.h>

#include "backend/survey.h"

/* More processes than GPUs go round them again. */
static struct pgb_backend *open_gpu(const struct pgb_params *params, struct pgb_survey *survey)
{
    const int wanted = pgb_params_gpu(params);
    struct pgb_backend *gpu = pgb_cuda_open(wanted, survey);
    if (!gpu && wanted != params->device && survey->device_count > 0 &&
        wanted >= survey->device_count)
        gpu = pgb_cuda_open(wanted % survey->device_count, survey);
    return gpu;
}

pgb_status pgb_device_open(const struct pgb_params *params, struct pgb_backend **backend,
                           pgb_error *error)
{
    struct pgb_diagnosis why = {0};
    if (params->device != PGB_DEVICE_CPU) {
        const bool insisted = params->device != PGB_DEVICE_AUTO;
        struct pgb_survey survey;
        *backend = open_gpu(params, &survey);
        if (*backend) {
            pgb_note(&params->log, "device: %s (%s)", (*backend)->name, (*backend)->description);
            return PGB_OK;
        }
        why = pgb_diagnose(&survey);
        if (insisted)
            return PGB_FAIL(error, PGB_ERROR_DEVICE, "no GPU: %s; %s, or pass --device cpu",
                            why.cause, why.remedy);
        if (!why.absent)
            pgb_warn(
                &params->log,
                "the GPU cannot be used, so this runs on the CPU: %s; %s, or pass --device cpu",
                why.cause, why.remedy);
    }
    PGB_TRY(pgb_cpu_open(pgb_params_threads(params), backend, error));
    pgb_note(&params->log, "device: cpu (%s)%s%s", (*backend)->description,
             why.absent ? ", because " : "", why.absent ? why.cause : "");
    if (params->gpu_memory)
        pgb_note(&params->log,
                 "--gpu-memory has no effect on the CPU; --host-memory is its budget");
    return PGB_OK;
}

static void close_paper(struct pgb_backend *self)
{
    free(self);
}

static pgb_status finish_paper(struct pgb_backend *self, enum pgb_queue queue, pgb_error *error)
{
    return PGB_OK;
}

pgb_status pgb_device_suppose(const struct pgb_params *params, struct pgb_backend **backend,
                              pgb_error *error)
{
    const bool insisted = params->device >= 0;
    if (params->device == PGB_DEVICE_CPU || (!insisted && !params->gpu_memory))
        return pgb_device_open(params, backend, error);
    struct pgb_diagnosis why = {0};
    if (!params->gpu_memory) {
        struct pgb_survey survey;
        *backend = open_gpu(params, &survey);
        if (*backend)
            return PGB_OK;
        why = pgb_diagnose(&survey);
        if (isnan(params->subsample))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "--subsample auto needs the GPU's size, but %s; give --gpu-memory",
                            why.cause);
    }
    PGB_TRY(PGB_NEW(*backend, 1, error));
    **backend = (struct pgb_backend){
        .ops = {.close = close_paper,
                .finish = finish_paper,
                .scratch_bytes = pgb_gpu_scratch_bytes},
        .name = "cuda",
        .free_bytes = (uint64_t)1 << 60,
        .lease_slots = PGB_MAX_LEASE_SLOTS,
        .is_gpu = true,
    };
    snprintf((*backend)->description, sizeof(*backend)->description, "%s%.250s",
             *why.cause ? "supposed to have no limit, because " : "any with this much free",
             why.cause);
    return PGB_OK;
}

void pgb_device_close(struct pgb_backend *backend)
{
    if (backend)
        backend->ops.close(backend);
}

void pgb_device_send(struct pgb_backend *backend, void *to, const void *host, uint64_t bytes)
{
    backend->ops.copy(backend, PGB_COMPUTE, to, host, bytes);
}

pgb_status pgb_device_fetch(struct pgb_backend *backend, void *host, const void *from,
                            uint64_t bytes, pgb_error *error)
{
    backend->ops.copy(backend, PGB_COMPUTE, host, from, bytes);
    return backend->ops.finish(backend, PGB_COMPUTE, error);
}

pgb_status pgb_device_drain(struct pgb_backend *backend, pgb_error *error)
{
    pgb_status status = PGB_OK;
    for (enum pgb_queue queue = 0; queue < PGB_QUEUE_COUNT; queue++)
        status = backend->ops.finish(backend, queue, error);
    return status;
}
