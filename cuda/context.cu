/* Takes and releases a device's primary context, through the driver that the runtime has loaded. */
#include <dlfcn.h>

#include "context.cuh"

namespace
{

template <typename Function> bool find(void *driver, const char *name, Function &function)
{
    function = reinterpret_cast<Function>(dlsym(driver, name));
    return function != nullptr;
}

} // namespace

cudaError_t Context::open(int ordinal)
{
    /* The runtime then keeps the context for the life of the process, as it is slow to create. */
    const cudaError_t started = cudaInitDevice(ordinal, 0, 0);
    if (started != cudaSuccess)
        return started;
    decltype(&cuDeviceGet) get_device = nullptr;
    decltype(&cuDevicePrimaryCtxRetain) retain = nullptr;
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!driver || !find(driver, "cuDeviceGet", get_device) ||
        !find(driver, "cuDevicePrimaryCtxRetain", retain) ||
        !find(driver, "cuDevicePrimaryCtxRelease_v2", release) ||
        !find(driver, "cuCtxGetCurrent", get_current) ||
        !find(driver, "cuCtxSetCurrent", set_current))
        return cudaErrorSharedObjectSymbolNotFound;
    CUcontext retained = nullptr;
    CUresult result = get_device(&device, ordinal);
    if (result == CUDA_SUCCESS)
        result = retain(&retained, device);
    if (result == CUDA_SUCCESS)
        handle = retained;
    return static_cast<cudaError_t>(result);
}

void Context::close()
{
    if (handle)
        release(device);
    if (driver)
        dlclose(driver);
    *this = {};
}
