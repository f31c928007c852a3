/* The CUDA runtime's calls, for faults.h. Its handles are pointers, and its results ints. Those
 * that only give something back are left alone. */
#include <stddef.h>

#include "faults.h"

enum {
    CUDA_UNKNOWN_ERROR = 999
};

WRAP(int, cudaInitDevice, int device, unsigned device_flags, unsigned flags)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaInitDevice(device, device_flags, flags);
}

WRAP(int, cudaGetDeviceCount, int *count)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : real_cudaGetDeviceCount(count);
}

WRAP(int, cudaMemGetInfo, size_t *free, size_t *total)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : real_cudaMemGetInfo(free, total);
}

WRAP(int, cudaMalloc, void **memory, size_t bytes)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : real_cudaMalloc(memory, bytes);
}

WRAP(int, cudaHostRegister, void *host, size_t bytes, unsigned flags)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : real_cudaHostRegister(host, bytes, flags);
}

WRAP(int, cudaHostGetDevicePointer, void **device, void *host, unsigned flags)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaHostGetDevicePointer(device, host, flags);
}

WRAP(int, cudaStreamCreateWithPriority, void *queue, unsigned flags, int priority)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaStreamCreateWithPriority(queue, flags, priority);
}

WRAP(int, cudaEventCreateWithFlags, void *fence, unsigned flags)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : real_cudaEventCreateWithFlags(fence, flags);
}

WRAP(int, cudaFuncSetAttribute, const void *kernel, int name, int value)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaFuncSetAttribute(kernel, name, value);
}

WRAP(int, cudaEventRecord, void *fence, void *queue)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : real_cudaEventRecord(fence, queue);
}

WRAP(int, cudaStreamWaitEvent, void *queue, void *fence, unsigned flags)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaStreamWaitEvent(queue, fence, flags);
}

WRAP(int, cudaMemcpyAsync, void *to, const void *from, size_t bytes, int kind, void *queue)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaMemcpyAsync(to, from, bytes, kind, queue);
}

WRAP(int, cudaMemsetAsync, void *to, int value, size_t bytes, void *queue)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaMemsetAsync(to, value, bytes, queue);
}

WRAP(int, cudaLaunchKernelExC, const void *how, const void *kernel, void **arguments)
{
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR
                                 : real_cudaLaunchKernelExC(how, kernel, arguments);
}

/* A real failure here comes when the queue's work has ended. */
WRAP(int, cudaStreamSynchronize, void *queue)
{
    const int result = real_cudaStreamSynchronize(queue);
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : result;
}
