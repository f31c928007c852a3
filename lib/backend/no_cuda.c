/* Replaces cuda/ in a build without nvcc: no GPU can be opened. */
#include "backend/probe.h"

struct pgb_backend *pgb_cuda_open(int device, struct pgb_gpu_probe *probe)
{
    *probe = (struct pgb_gpu_probe){.device = device};
    return NULL;
}

int pgb_cuda_count(void)
{
    return 0;
}

int pgb_cuda_locate(const void *address)
{
    return -1;
}
