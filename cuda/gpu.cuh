/* The CUDA back end's state, and how its files launch kernels. */
#ifndef PGB_CUDA_GPU_CUH
#define PGB_CUDA_GPU_CUH

#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>

#include "backend/backend.h"

constexpr unsigned WARP = 32;
constexpr unsigned ALL_LANES = ~0U;
constexpr unsigned BLOCK_THREADS = 256;

/* A device's primary CUDA context, which is the one that the runtime uses. */
struct Context {
    CUcontext handle;
    CUdevice device;
    void *driver; /* libcuda, opened with dlopen so that this library loads without it */
    decltype(&cuCtxGetCurrent) get_current;
    decltype(&cuCtxSetCurrent) set_current;
    decltype(&cuDevicePrimaryCtxRelease) release;
};

/* A kernel launch that is kept for a graph. */
struct Launch {
    static constexpr unsigned MAX_ARGUMENTS = 8;
    const void *kernel;
    uint3 blocks;
    unsigned threads;
    unsigned shared_bytes;
    uint16_t offsets[MAX_ARGUMENTS]; /* of each argument in `bytes` */
    unsigned used_bytes;
    alignas(16) uint8_t bytes[1024];
};

template <typename Type> constexpr size_t PADDED_BYTES = (sizeof(Type) + 15) / 16 * 16;

struct LaunchList {
    static constexpr unsigned CAPACITY = 160;
    unsigned count;
    Launch launches[CAPACITY];
};

/* A CUDA graph with a node for each launch. */
struct Graph : LaunchList {
    cudaGraphNode_t nodes[CAPACITY];
    cudaGraph_t graph;
    cudaGraphExec_t executable;
};

struct Gpu {
    pgb_backend backend;
    int device;
    Context context;
    unsigned multiprocessors;
    size_t shared_bytes; /* the most shared memory that one block can have */
    cudaStream_t queues[PGB_QUEUE_COUNT];
    cudaEvent_t fences[PGB_FENCE_COUNT];
    cudaError_t failure; /* the first error; once it is set, no kernel or copy starts */
    bool is_recording;
    LaunchList recorded; /* since `begin_graph` */
    Graph graphs[4];     /* the latest that were made */
    unsigned graphs_made;

    /* Launches the recorded kernels one by one, because other work has to follow them. */
    void launch_recorded();

    /* Returns a stream, with all earlier work enqueued. */
    cudaStream_t queue(pgb_queue which)
    {
        launch_recorded();
        return queues[which];
    }

    void check(cudaError_t result)
    {
        if (failure == cudaSuccess)
            failure = result;
    }

    template <typename... Parameters, typename... Arguments>
    void launch(void (*kernel)(Parameters...), dim3 blocks, unsigned threads, size_t shared_bytes,
                Arguments... arguments)
    {
        if (failure != cudaSuccess || blocks.x == 0)
            return;
        if (is_recording)
            return record<Parameters...>((const void *)kernel, blocks, threads, shared_bytes,
                                         arguments...);
        cudaLaunchConfig_t config{};
        config.gridDim = blocks;
        config.blockDim = threads;
        config.dynamicSmemBytes = shared_bytes;
        config.stream = queue(PGB_COMPUTE);
        check(cudaLaunchKernelEx(&config, kernel, arguments...));
    }

    template <typename... Parameters>
    void record(const void *kernel, dim3 blocks, unsigned threads, size_t shared_bytes,
                const Parameters &...arguments)
    {
        static_assert(sizeof...(Parameters) <= Launch::MAX_ARGUMENTS &&
                          (PADDED_BYTES<Parameters> + ...) <= sizeof(Launch::bytes),
                      "a Launch has room for the kernel's arguments");
        if (recorded.count == LaunchList::CAPACITY)
            launch_recorded();
        Launch &launch = recorded.launches[recorded.count++];
        launch.kernel = kernel;
        launch.blocks = blocks;
        launch.threads = threads;
        launch.shared_bytes = (unsigned)shared_bytes;
        launch.used_bytes = 0;
        unsigned count = 0;
        const auto append = [&](const auto &argument) {
            launch.offsets[count++] = (uint16_t)launch.used_bytes;
            memcpy(launch.bytes + launch.used_bytes, &argument, sizeof argument);
            launch.used_bytes += PADDED_BYTES<decltype(argument)>;
        };
        (append(arguments), ...);
    }

    /* Launches a kernel with one thread for each of `count` items. */
    template <typename Kernel, typename... Arguments>
    void launch_each(Kernel kernel, uint64_t count, Arguments... arguments)
    {
        launch(kernel, (unsigned)pgb_divide_up(count, BLOCK_THREADS), BLOCK_THREADS, 0,
               arguments...);
    }

    /* Returns enough blocks to fill the device, for a grid-stride loop over `count` items. */
    unsigned filling_blocks(uint64_t count) const
    {
        return (unsigned)pgb_min(pgb_divide_up(count, BLOCK_THREADS), 8 * multiprocessors);
    }
};

/* Makes the back end's GPU current until the guard is destroyed, and then restores the caller's
 * context. Every operation creates one first. It calls the driver because cudaSetDevice cannot
 * restore "no device": that would create a context on GPU 0, and take memory there. */
struct DeviceGuard {
    Gpu &gpu;
    CUcontext previous = nullptr;
    bool has_switched = false;

    explicit DeviceGuard(pgb_backend *backend) : gpu(*reinterpret_cast<Gpu *>(backend))
    {
        CUresult result = gpu.context.get_current(&previous);
        has_switched = result == CUDA_SUCCESS && previous != gpu.context.handle;
        if (has_switched)
            result = gpu.context.set_current(gpu.context.handle);
        gpu.check(static_cast<cudaError_t>(result)); /* the driver and runtime share error codes */
    }

    DeviceGuard(const DeviceGuard &) = delete;
    DeviceGuard &operator=(const DeviceGuard &) = delete;

    ~DeviceGuard()
    {
        if (has_switched)
            gpu.context.set_current(previous);
    }
};

__device__ inline uint32_t thread_number()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline uint32_t thread_count()
{
    return gridDim.x * blockDim.x;
}

__device__ inline unsigned lane()
{
    return threadIdx.x % WARP;
}

/* Atomically adds to a 64-bit counter, which may be signed or unsigned. */
__device__ inline void add_to(void *counter, int64_t value)
{
    atomicAdd(static_cast<unsigned long long *>(counter), (unsigned long long)value);
}

/* One block's 32-bit counters in shared memory, which flush() adds to 64-bit global totals. A
 * counter cannot overflow if each thread adds at most one 24-bit value. */
template <unsigned COUNT> struct BlockSums {
    static_assert(BLOCK_THREADS <= 256, "the counters have 8 bits to spare");
    uint32_t counters[COUNT];

    __device__ void clear()
    {
        for (unsigned i = threadIdx.x; i < COUNT; i += BLOCK_THREADS)
            counters[i] = 0;
        __syncthreads();
    }

    __device__ void add(uint32_t counter, uint32_t amount)
    {
        atomicAdd(&counters[counter], amount);
    }

    __device__ void flush(uint64_t *totals)
    {
        __syncthreads();
        for (unsigned i = threadIdx.x; i < COUNT; i += BLOCK_THREADS)
            if (counters[i])
                add_to(&totals[i], counters[i]);
    }
};

template <bool PLAIN> __device__ pgb_device_tree specialize_tree(pgb_device_tree tree)
{
    return PLAIN ? pgb_plain_device_tree(tree) : tree;
}

void pgb_cuda_destroy_graph(Graph &graph);

/* Each function fills in one source file's operations. */
void pgb_cuda_graph_ops(Gpu &gpu);
void pgb_cuda_convert_ops(Gpu &gpu);
void pgb_cuda_sketch_ops(Gpu &gpu);
void pgb_cuda_binning_ops(Gpu &gpu);
void pgb_cuda_unpack_ops(Gpu &gpu);
void pgb_cuda_compact_ops(Gpu &gpu);
void pgb_cuda_row_ops(Gpu &gpu);
void pgb_cuda_sample_ops(Gpu &gpu);
void pgb_cuda_histogram_ops(Gpu &gpu);
void pgb_cuda_slice_ops(Gpu &gpu);
void pgb_cuda_split_ops(Gpu &gpu);
void pgb_cuda_vector_split_ops(Gpu &gpu);
void pgb_cuda_level_ops(Gpu &gpu);
void pgb_cuda_refit_ops(Gpu &gpu);
void pgb_cuda_objective_ops(Gpu &gpu);
void pgb_cuda_predict_ops(Gpu &gpu);

#endif
