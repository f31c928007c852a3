/* Makes a GPU current for one operation, and then puts back the caller's.
 *
 * This goes through the driver, because cudaSetDevice cannot put back "no device": it would create
 * a context on GPU 0, which takes memory there. The runtime uses whichever context is current. */
#ifndef PGB_CUDA_CONTEXT_CUH
#define PGB_CUDA_CONTEXT_CUH

#include <cuda.h>
#include <cuda_runtime.h>

/* A device's primary context, which is the one that the runtime uses. Zeroed, it is closed. */
struct Context {
    CUcontext handle;
    CUdevice device;
    void *driver; /* libcuda, which is not linked, so that the library loads without it */
    decltype(&cuCtxGetCurrent) get_current;
    decltype(&cuCtxSetCurrent) set_current;
    decltype(&cuDevicePrimaryCtxRelease) release;

    /* Leaves the thread's current context as it is. It must be closed even if this fails. */
    cudaError_t open(int ordinal);
    void close();
};

class CurrentContext
{
    const Context &context;
    CUcontext callers = nullptr;
    bool has_switched = false;

  public:
    cudaError_t result;

    /* The driver and the runtime give an error the same number. */
    explicit CurrentContext(const Context &wanted) : context(wanted)
    {
        result = static_cast<cudaError_t>(context.get_current(&callers));
        has_switched = result == cudaSuccess && callers != context.handle;
        if (has_switched)
            result = static_cast<cudaError_t>(context.set_current(context.handle));
    }

    CurrentContext(const CurrentContext &) = delete;
    CurrentContext &operator=(const CurrentContext &) = delete;

    ~CurrentContext()
    {
        if (has_switched)
            context.set_current(callers);
    }
};

#endif
