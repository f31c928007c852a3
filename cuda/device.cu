/* Opens a GPU, and provides its memory, copy, stream and event operations. */
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include "backend/probe.h"
#include "base/number.h"
#include "gpu.cuh"

extern "C" {
#include "base/error.h"
}

namespace
{

template <typename Function> bool find_symbol(void *driver, const char *name, Function &function)
{
    function = reinterpret_cast<Function>(dlsym(driver, name));
    return function != nullptr;
}

void destroy_queues(pgb_backend *self)
{
    const DeviceGuard guard(self);
    for (Graph &graph : guard.gpu.graphs)
        pgb_cuda_destroy_graph(graph);
    for (cudaEvent_t fence : guard.gpu.fences)
        if (fence)
            cudaEventDestroy(fence);
    for (cudaStream_t queue : guard.gpu.queues)
        if (queue)
            cudaStreamDestroy(queue);
}

void close_gpu(pgb_backend *self)
{
    Gpu *gpu = reinterpret_cast<Gpu *>(self);
    if (gpu->context.handle) {
        destroy_queues(self);
        gpu->context.release(gpu->context.device);
    }
    if (gpu->context.driver)
        dlclose(gpu->context.driver);
    free(gpu);
}

pgb_status allocate(pgb_backend *self, uint64_t bytes, void **memory, pgb_error *error)
{
    const DeviceGuard guard(self);
    const cudaError_t result = cudaMalloc(memory, bytes);
    if (result == cudaSuccess)
        return PGB_OK;
    *memory = nullptr;
    cudaGetLastError(); /* a job may do without the memory, and CUB would report this error */
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    return PGB_FAIL(
        error, PGB_ERROR_MEMORY,
        "this job wants %" PRIu64
        " bytes (%s) on %s, which has %zu free (%s); try again with a lower @{gpu_memory}",
        bytes, pgb_size_text(bytes).text, self->name, free_bytes, cudaGetErrorString(result));
}

void release(pgb_backend *self, void *memory)
{
    DeviceGuard(self).gpu.check(cudaFree(memory));
}

pgb_status pin(pgb_backend *self, void *host, uint64_t bytes, pgb_error *error)
{
    const DeviceGuard guard(self);
    const cudaError_t result = cudaHostRegister(host, bytes, cudaHostRegisterDefault);
    if (result == cudaSuccess)
        return PGB_OK;
    /* The job continues without pinning, so clear the thread's last CUDA error. */
    cudaGetLastError();
    return PGB_FAIL(error, PGB_ERROR_MEMORY, "cannot pin %s of host memory (%s)",
                    pgb_size_text(bytes).text, cudaGetErrorString(result));
}

void unpin(pgb_backend *self, void *host)
{
    DeviceGuard(self).gpu.check(cudaHostUnregister(host));
}

/* A failure needs no report: access was enabled already, or copies go through the host. */
void enable_peer_access(pgb_backend *self, const pgb_backend *other)
{
    const DeviceGuard guard(self);
    if (other->gpu_number != self->gpu_number &&
        cudaDeviceEnablePeerAccess(other->gpu_number, 0) != cudaSuccess)
        cudaGetLastError();
}

/* Skips the copy after a failure, because the kernel that writes its source may not have run. */
void copy(pgb_backend *self, pgb_queue queue, void *to, const void *from, uint64_t bytes)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    cudaStream_t stream = gpu.queue(queue);
    if (gpu.failure == cudaSuccess && bytes > 0)
        gpu.check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

void fetch_array(pgb_backend *self, const pgb_array *array, uint64_t rows, void *stream, void *host)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    gpu.check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
    if (gpu.failure != cudaSuccess || rows == 0)
        return;
    const size_t bytes = pgb_element_bytes(array->type);
    cudaStream_t queue = gpu.queue(PGB_COMPUTE);
    gpu.check((size_t)array->stride == bytes || rows == 1
                  ? cudaMemcpyAsync(host, array->values, rows * bytes, cudaMemcpyDefault, queue)
                  : cudaMemcpy2DAsync(host, bytes, array->values, array->stride, bytes, rows,
                                      cudaMemcpyDefault, queue));
    gpu.check(cudaStreamSynchronize(queue));
}

void signal_fence(pgb_backend *self, pgb_queue queue, unsigned fence)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    gpu.check(cudaEventRecord(gpu.fences[fence], gpu.queue(queue)));
}

void await_fence(pgb_backend *self, pgb_queue queue, unsigned fence)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    gpu.check(cudaStreamWaitEvent(gpu.queue(queue), gpu.fences[fence], 0));
}

pgb_status finish(pgb_backend *self, pgb_queue queue, pgb_error *error)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    gpu.check(cudaStreamSynchronize(gpu.queue(queue)));
    if (gpu.failure == cudaSuccess)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DEVICE,
                    "%s failed: %s; check the GPU with nvidia-smi, or pass @{device=cpu}",
                    self->name, cudaGetErrorString(gpu.failure));
}

void zero(pgb_backend *self, void *memory, uint64_t bytes)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    gpu.check(cudaMemsetAsync(memory, 0, bytes, gpu.queue(PGB_COMPUTE)));
}

void set_up(Gpu &gpu, const cudaDeviceProp &properties)
{
    pgb_backend &self = gpu.backend;
    const DeviceGuard guard(&self);
    self.ops.close = close_gpu;
    self.ops.allocate = allocate;
    self.ops.release = release;
    self.ops.pin = pin;
    self.ops.unpin = unpin;
    self.ops.enable_peer_access = enable_peer_access;
    self.ops.scratch_bytes = pgb_gpu_scratch_bytes;
    self.ops.copy = copy;
    self.ops.fetch_array = fetch_array;
    self.ops.signal = signal_fence;
    self.ops.await = await_fence;
    self.ops.finish = finish;
    self.ops.push_range = [](const char *name) { nvtxRangePushA(name); };
    self.ops.pop_range = [] { nvtxRangePop(); };
    self.ops.zero = zero;
    self.lease_slots = PGB_MAX_LEASE_SLOTS;
    self.is_gpu = true;
    self.gpu_number = gpu.device;

    gpu.multiprocessors = (unsigned)properties.multiProcessorCount;
    gpu.shared_bytes = properties.sharedMemPerBlockOptin;
    snprintf(self.name, sizeof self.name, "cuda:%d", gpu.device);
    snprintf(self.description, sizeof self.description, "%s", properties.name);
    memcpy(&self.identity, properties.uuid.bytes, sizeof self.identity);
    /* The upload stream has the highest priority, so its kernels do not queue behind computing. */
    int least_urgent = 0;
    int most_urgent = 0;
    gpu.check(cudaDeviceGetStreamPriorityRange(&least_urgent, &most_urgent));
    for (int queue = 0; queue < PGB_QUEUE_COUNT; queue++)
        gpu.check(cudaStreamCreateWithPriority(&gpu.queues[queue], cudaStreamNonBlocking,
                                               queue == PGB_UPLOAD ? most_urgent : least_urgent));
    for (cudaEvent_t &fence : gpu.fences)
        gpu.check(cudaEventCreateWithFlags(&fence, cudaEventDisableTiming));
    pgb_cuda_graph_ops(gpu);
    pgb_cuda_convert_ops(gpu);
    pgb_cuda_sketch_ops(gpu);
    pgb_cuda_binning_ops(gpu);
    pgb_cuda_unpack_ops(gpu);
    pgb_cuda_compact_ops(gpu);
    pgb_cuda_row_ops(gpu);
    pgb_cuda_sample_ops(gpu);
    pgb_cuda_histogram_ops(gpu);
    pgb_cuda_slice_ops(gpu);
    pgb_cuda_split_ops(gpu);
    pgb_cuda_vector_split_ops(gpu);
    pgb_cuda_level_ops(gpu);
    pgb_cuda_refit_ops(gpu);
    pgb_cuda_objective_ops(gpu);
    pgb_cuda_predict_ops(gpu);

    size_t free_bytes = 0;
    size_t total_bytes = 0;
    gpu.check(cudaMemGetInfo(&free_bytes, &total_bytes));
    self.free_bytes = free_bytes;
}

cudaError_t probe_device(pgb_gpu_probe &probe, cudaDeviceProp &properties)
{
    cudaDriverGetVersion(&probe.driver_version);
    cudaError_t result = cudaGetDeviceCount(&probe.device_count);
    /* Check the number first: a failed call would leave a CUDA error for the caller to find. */
    if (result == cudaSuccess)
        result = probe.device < probe.device_count
                     ? cudaGetDeviceProperties(&properties, probe.device)
                     : cudaErrorInvalidDevice;
    if (result != cudaSuccess)
        return result;
    snprintf(probe.name, sizeof probe.name, "%s", properties.name);
    probe.capability = 10 * properties.major + properties.minor;
    probe.total_bytes = properties.totalGlobalMem;
    return cudaSuccess;
}

/* Retains the device's primary context, without changing the thread's current context. */
cudaError_t open_context(Context &context, int ordinal)
{
    /* This makes the runtime keep the context until the process ends, as creating one is slow. */
    const cudaError_t started = cudaInitDevice(ordinal, 0, 0);
    if (started != cudaSuccess)
        return started;
    decltype(&cuDeviceGet) get_device = nullptr;
    decltype(&cuDevicePrimaryCtxRetain) retain = nullptr;
    void *driver = context.driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!driver || !find_symbol(driver, "cuDeviceGet", get_device) ||
        !find_symbol(driver, "cuDevicePrimaryCtxRetain", retain) ||
        !find_symbol(driver, "cuDevicePrimaryCtxRelease_v2", context.release) ||
        !find_symbol(driver, "cuCtxGetCurrent", context.get_current) ||
        !find_symbol(driver, "cuCtxSetCurrent", context.set_current))
        return cudaErrorSharedObjectSymbolNotFound;
    CUcontext retained = nullptr;
    CUresult result = get_device(&context.device, ordinal);
    if (result == CUDA_SUCCESS)
        result = retain(&retained, context.device);
    if (result == CUDA_SUCCESS)
        context.handle = retained;
    return static_cast<cudaError_t>(result);
}

} // namespace

pgb_backend *pgb_cuda_open(int device, pgb_gpu_probe *probe)
{
    *probe = {};
    probe->architectures = PGB_GPU_ARCHITECTURES;
    probe->runtime_version = CUDART_VERSION;
    probe->device = device;
    cudaDeviceProp properties{};
    cudaError_t failure = probe_device(*probe, properties);
    Gpu *gpu = failure == cudaSuccess ? static_cast<Gpu *>(calloc(1, sizeof(Gpu))) : nullptr;
    if (gpu) {
        gpu->device = device;
        gpu->check(open_context(gpu->context, device));
        if (gpu->failure == cudaSuccess)
            set_up(*gpu, properties);
        failure = gpu->failure;
        if (failure == cudaSuccess)
            return &gpu->backend;
        close_gpu(&gpu->backend);
    }
    probe->code = failure;
    probe->reason = failure == cudaSuccess ? "out of host memory" : cudaGetErrorString(failure);
    return nullptr;
}

int pgb_cuda_count(void)
{
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

int pgb_cuda_locate(const void *address)
{
    cudaPointerAttributes attributes{};
    if (cudaPointerGetAttributes(&attributes, address) != cudaSuccess) {
        cudaGetLastError();
        return -1;
    }
    const bool is_on_gpu =
        attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
    return is_on_gpu ? attributes.device : -1;
}
