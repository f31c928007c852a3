/* Device choice and round trips. */
#include "backend/device.h"

pgb_status pgb_device_open(const struct pgb_params *params, struct pgb_backend **backend,
                           pgb_error *error)
{
    pgb_error why = {""};
    if (params->device != PGB_DEVICE_CPU) {
        const bool insisted = params->device != PGB_DEVICE_AUTO;
        const pgb_status status = pgb_cuda_open(insisted ? params->device : 0, backend, &why);
        if (status == PGB_OK) {
            pgb_note(&params->log, "device: %s (%s)", (*backend)->name, (*backend)->description);
            return PGB_OK;
        }
        if (insisted)
            return PGB_FAIL(error, status, "no GPU: %s; mend that, or pass --device cpu",
                            why.message);
    }
    PGB_TRY(pgb_cpu_open(pgb_params_threads(params), backend, error));
    pgb_note(&params->log, "device: cpu (%s)%s%s", (*backend)->description,
             *why.message ? ", because " : "", why.message);
    if (params->gpu_memory)
        pgb_note(&params->log,
                 "--gpu-memory has no effect on the CPU; --host-memory is its budget");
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
