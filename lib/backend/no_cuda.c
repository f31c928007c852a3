/* Stands in for cuda/ in a build without nvcc. */
#include "backend/backend.h"
#include "base/error.h"

pgb_status pgb_cuda_open(int device, struct pgb_backend **backend, pgb_error *error)
{
    *backend = NULL;
    return PGB_FAIL(error, PGB_ERROR_DEVICE, "this pageboost was built without the CUDA Toolkit");
}
