/* Fault injection for CUDA runtime calls, declared with void pointers for handles and int for
 * results. Calls that only release a resource are not wrapped. */
#include <stddef.h>

#include "faults.h"

enum {
    CUDA_UNKNOWN_ERROR = 999
};

/* Defines a wrapper that either fails or makes the real call. */
#define WRAP_CUDA(name, parameters, arguments)                                                     \
    WRAP(int, name, UNPACK parameters)                                                             \
    {                                                                                              \
        return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : real_##name arguments;                 \
    }
#define UNPACK(...) __VA_ARGS__

WRAP_CUDA(cudaInitDevice, (int device, unsigned device_flags, unsigned flags),
          (device, device_flags, flags))
WRAP_CUDA(cudaGetDeviceCount, (int *count), (count))
WRAP_CUDA(cudaMemGetInfo, (size_t * free, size_t *total), (free, total))
WRAP_CUDA(cudaMalloc, (void **memory, size_t bytes), (memory, bytes))
WRAP_CUDA(cudaHostRegister, (void *host, size_t bytes, unsigned flags), (host, bytes, flags))
WRAP_CUDA(cudaStreamCreateWithPriority, (void *queue, unsigned flags, int priority),
          (queue, flags, priority))
WRAP_CUDA(cudaEventCreateWithFlags, (void *fence, unsigned flags), (fence, flags))
WRAP_CUDA(cudaFuncSetAttribute, (const void *kernel, int name, int value), (kernel, name, value))
WRAP_CUDA(cudaEventRecord, (void *fence, void *queue), (fence, queue))
WRAP_CUDA(cudaStreamWaitEvent, (void *queue, void *fence, unsigned flags), (queue, fence, flags))
WRAP_CUDA(cudaMemcpyAsync, (void *to, const void *from, size_t bytes, int kind, void *queue),
          (to, from, bytes, kind, queue))
WRAP_CUDA(cudaMemsetAsync, (void *to, int value, size_t bytes, void *queue),
          (to, value, bytes, queue))
WRAP_CUDA(cudaLaunchKernelExC, (const void *how, const void *kernel, void **arguments),
          (how, kernel, arguments))
WRAP_CUDA(cudaGraphInstantiate, (void *executable, void *graph, unsigned long long flags),
          (executable, graph, flags))
WRAP_CUDA(cudaGraphLaunch, (void *executable, void *queue), (executable, queue))

/* Synchronizes before failing, since a real failure is also reported after the work has ended. */
WRAP(int, cudaStreamSynchronize, void *queue)
{
    const int result = real_cudaStreamSynchronize(queue);
    return strikes(FAULT_DEVICE) ? CUDA_UNKNOWN_ERROR : result;
}
