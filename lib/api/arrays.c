/* The public calls for a caller's arrays on a GPU. */
#include "backend/device.h"
#include "backend/probe.h"

int pgb_gpu_of(const void *address)
{
    return pgb_cuda_locate(address);
}

pgb_status pgb_array_fetch(const pgb_array *array, size_t rows, void *stream, void *host,
                           pgb_error *error)
{
    if (array->type > PGB_BOOL || (rows > 1 && array->stride < pgb_element_bytes(array->type)))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "an array to fetch needs a known type, and a stride of at least its size");
    struct pgb_backend *gpu = NULL;
    PGB_TRY(pgb_device_open_at(array->values, &gpu, error));
    gpu->ops.fetch_array(gpu, array, rows, stream, host);
    const pgb_status status = gpu->ops.finish(gpu, PGB_COMPUTE, error);
    pgb_device_close(gpu);
    return status;
}
