/* Opening a GPU; its memory, streams and events. */
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "backend/survey.h"
#include "base/number.h"
#include "gpu.cuh"

extern "C" {
#include "base/error.h"
}

namespace
{

void destroy_queues(pgb_backend *self)
{
    const Entry entry(self);
    for (cudaEvent_t fence : entry.gpu.fences)
        if (fence)
            cudaEventDestroy(fence);
    for (cudaStream_t queue : entry.gpu.queues)
        if (queue)
            cudaStreamDestroy(queue);
}

void close_gpu(pgb_backend *self)
{
    Gpu *gpu = reinterpret_cast<Gpu *>(self);
    if (gpu->context.handle)
        destroy_queues(self);
    gpu->context.close();
    free(gpu);
}

pgb_status allocate(pgb_backend *self, uint64_t bytes, void **memory, pgb_error *error)
{
    const Entry entry(self);
    const cudaError_t result = cudaMalloc(memory, bytes);
    if (result == cudaSuccess)
        return PGB_OK;
    *memory = nullptr;
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    return PGB_FAIL(
        error, PGB_ERROR_MEMORY,
        "this job wants %" PRIu64 " bytes (%s) on %s, which has %zu free (%s); try again "
        "with a lower --gpu-memory",
        bytes, pgb_size_text(bytes).text, self->name, free_bytes, cudaGetErrorString(result));
}

void release(pgb_backend *self, void *memory)
{
    Entry(self).gpu.check(cudaFree(memory));
}

pgb_status pin(pgb_backend *self, void *host, uint64_t bytes, pgb_error *error)
{
    const Entry entry(self);
    const cudaError_t result = cudaHostRegister(host, bytes, cudaHostRegisterMapped);
    if (result == cudaSuccess)
        return PGB_OK;
    /* The job goes on, so this must not stay behind as the thread's last error. */
    cudaGetLastError();
    return PGB_FAIL(error, PGB_ERROR_MEMORY, "cannot pin %s of host memory (%s)",
                    pgb_size_text(bytes).text, cudaGetErrorString(result));
}

void unpin(pgb_backend *self, void *host)
{
    Entry(self).gpu.check(cudaHostUnregister(host));
}

/* No kernel runs after a failure, so what would be copied then may never have been written. */
void copy(pgb_backend *self, pgb_queue queue, void *to, const void *from, uint64_t bytes)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    if (gpu.failure == cudaSuccess && bytes > 0)
        gpu.check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu.queues[queue]));
}

void signal_fence(pgb_backend *self, pgb_queue queue, unsigned fence)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.check(cudaEventRecord(gpu.fences[fence], gpu.queues[queue]));
}

void await_fence(pgb_backend *self, pgb_queue queue, unsigned fence)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.check(cudaStreamWaitEvent(gpu.queues[queue], gpu.fences[fence], 0));
}

pgb_status finish(pgb_backend *self, pgb_queue queue, pgb_error *error)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.check(cudaStreamSynchronize(gpu.queues[queue]));
    if (gpu.failure == cudaSuccess)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DEVICE,
                    "%s failed: %s; check the GPU with nvidia-smi, or pass --device cpu",
                    self->name, cudaGetErrorString(gpu.failure));
}

void zero(pgb_backend *self, void *memory, uint64_t bytes)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.check(cudaMemsetAsync(memory, 0, bytes, gpu.queues[PGB_COMPUTE]));
}

void set_up(Gpu &gpu, const cudaDeviceProp &properties)
{
    pgb_backend &self = gpu.backend;
    const Entry entry(&self);
    self.ops.close = close_gpu;
    self.ops.allocate = allocate;
    self.ops.release = release;
    self.ops.pin = pin;
    self.ops.unpin = unpin;
    self.ops.scratch_bytes = pgb_gpu_scratch_bytes;
    self.ops.copy = copy;
    self.ops.signal = signal_fence;
    self.ops.await = await_fence;
    self.ops.finish = finish;
    self.ops.zero = zero;
    self.lease_slots = PGB_MAX_LEASE_SLOTS;
    self.is_gpu = true;

    gpu.multiprocessors = (unsigned)properties.multiProcessorCount;
    gpu.shared_bytes = properties.sharedMemPerBlockOptin;
    snprintf(self.name, sizeof self.name, "cuda:%d", gpu.device);
    snprintf(self.description, sizeof self.description, "%s", properties.name);
    memcpy(&self.identity, properties.uuid.bytes, sizeof self.identity);
    /* A kernel that uploads must not wait for room behind those that compute. */
    int least_urgent = 0;
    int most_urgent = 0;
    gpu.check(cudaDeviceGetStreamPriorityRange(&least_urgent, &most_urgent));
    for (int queue = 0; queue < PGB_QUEUE_COUNT; queue++)
        gpu.check(cudaStreamCreateWithPriority(&gpu.queues[queue], cudaStreamNonBlocking,
                                               queue == PGB_UPLOAD ? most_urgent : least_urgent));
    for (cudaEvent_t &fence : gpu.fences)
        gpu.check(cudaEventCreateWithFlags(&fence, cudaEventDisableTiming));
    pgb_cuda_row_ops(gpu);
    pgb_cuda_sample_ops(gpu);
    pgb_cuda_histogram_ops(gpu);
    pgb_cuda_split_ops(gpu);
    pgb_cuda_score_ops(gpu);
    pgb_cuda_tally_ops(gpu);
    pgb_cuda_rank_ops(gpu);
    pgb_cuda_predict_ops(gpu);
    pgb_cuda_explain_ops(gpu);

    size_t free_bytes = 0;
    size_t total_bytes = 0;
    gpu.check(cudaMemGetInfo(&free_bytes, &total_bytes));
    self.free_bytes = free_bytes;
}

cudaError_t look(pgb_survey &survey, cudaDeviceProp &properties)
{
    cudaDriverGetVersion(&survey.driver_version);
    cudaError_t result = cudaGetDeviceCount(&survey.device_count);
    /* A call that failed would stay behind as the thread's last error, for the caller to find. */
    if (result == cudaSuccess)
        result = survey.device < survey.device_count
                     ? cudaGetDeviceProperties(&properties, survey.device)
                     : cudaErrorInvalidDevice;
    if (result != cudaSuccess)
        return result;
    snprintf(survey.name, sizeof survey.name, "%s", properties.name);
    survey.capability = 10 * properties.major + properties.minor;
    survey.total_bytes = properties.totalGlobalMem;
    return cudaSuccess;
}

} // namespace

pgb_backend *pgb_cuda_open(int device, pgb_survey *survey)
{
    *survey = {};
    survey->architectures = PGB_GPU_ARCHITECTURES;
    survey->runtime_version = CUDART_VERSION;
    survey->device = device;
    cudaDeviceProp properties{};
    cudaError_t failure = look(*survey, properties);
    Gpu *gpu = failure == cudaSuccess ? static_cast<Gpu *>(calloc(1, sizeof(Gpu))) : nullptr;
    if (gpu) {
        gpu->device = device;
        gpu->check(gpu->context.open(device));
        if (gpu->failure == cudaSuccess)
            set_up(*gpu, properties);
        failure = gpu->failure;
        if (failure == cudaSuccess)
            return &gpu->backend;
        close_gpu(&gpu->backend);
    }
    survey->code = failure;
    survey->reason = failure == cudaSuccess ? "out of host memory" : cudaGetErrorString(failure);
    return nullptr;
}
