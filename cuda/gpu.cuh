/* The CUDA back end's state, and how its files launch kernels. */
#ifndef PGB_CUDA_GPU_CUH
#define PGB_CUDA_GPU_CUH

#include <cuda_runtime.h>

#include "backend/backend.h"
#include "context.cuh"

constexpr unsigned WARP = 32;
constexpr unsigned BLOCK_THREADS = 256;

struct Gpu {
    pgb_backend backend;
    int device;
    Context context;
    unsigned multiprocessors;
    size_t shared_bytes;       /* the most that one block can have */
    unsigned histogram_blocks; /* that the whole device runs at once */
    cudaStream_t queues[PGB_QUEUE_COUNT];
    cudaEvent_t fences[PGB_FENCE_COUNT];
    cudaError_t failure; /* the first */

    void check(cudaError_t result)
    {
        if (failure == cudaSuccess)
            failure = result;
    }

    template <typename... Parameters, typename... Arguments>
    void launch_on(pgb_queue queue, void (*kernel)(Parameters...), dim3 blocks, unsigned threads,
                   size_t shared_bytes, Arguments... arguments)
    {
        cudaLaunchConfig_t config{};
        config.gridDim = blocks;
        config.blockDim = threads;
        config.dynamicSmemBytes = shared_bytes;
        config.stream = queues[queue];
        if (failure == cudaSuccess && blocks.x > 0)
            check(cudaLaunchKernelEx(&config, kernel, arguments...));
    }

    template <typename... Arguments> void launch(Arguments... arguments)
    {
        launch_on(PGB_COMPUTE, arguments...);
    }

    /* A thread for each of `count` items. */
    template <typename Kernel, typename... Arguments>
    void launch_each(Kernel kernel, uint64_t count, Arguments... arguments)
    {
        launch(kernel, (unsigned)pgb_divide_up(count, BLOCK_THREADS), BLOCK_THREADS, 0,
               arguments...);
    }

    /* Just enough blocks to fill the device, for kernels that loop and then merge a result. */
    unsigned filling_blocks(uint64_t count) const
    {
        return (unsigned)pgb_min(pgb_divide_up(count, BLOCK_THREADS), 8 * multiprocessors);
    }
};

/* Every operation makes one of these first. While it lasts, the back end's GPU is the thread's
 * current device. */
struct Entry {
    Gpu &gpu;
    const CurrentContext current;

    explicit Entry(pgb_backend *backend)
        : gpu(*reinterpret_cast<Gpu *>(backend)), current(gpu.context)
    {
        gpu.check(current.result);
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

/* Signed sums too, in two's complement. */
__device__ inline void add_to(void *counter, int64_t value)
{
    atomicAdd(static_cast<unsigned long long *>(counter), (unsigned long long)value);
}

/* A block's own counters, in shared memory. Each has room for a 24-bit significand a thread. */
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

template <bool PLAIN> __device__ pgb_routing as_compiled(pgb_routing routing)
{
    return PLAIN ? pgb_plain_routing(routing) : routing;
}

/* Sorts the rows that `tree` sends to a build into `histograms.order`, and returns where each
 * build starts there. */
const uint32_t *pgb_cuda_sort_rows(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                                   pgb_routing tree);

/* Does all of `accumulate` in one sweep, or returns false if these rows and builds do not suit. */
bool pgb_cuda_sum_descending(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                             pgb_routing tree);
void pgb_cuda_prepare_descending(Gpu &gpu);

/* Adds the listed features of the rows, which are sorted if there are `starts`. */
void pgb_cuda_sum_entries(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                          const uint32_t *starts);
void pgb_cuda_prepare_entries(Gpu &gpu);

/* Each file fills its part of the table. */
void pgb_cuda_row_ops(Gpu &gpu);
void pgb_cuda_sample_ops(Gpu &gpu);
void pgb_cuda_histogram_ops(Gpu &gpu);
void pgb_cuda_split_ops(Gpu &gpu);
void pgb_cuda_score_ops(Gpu &gpu);
void pgb_cuda_tally_ops(Gpu &gpu);
void pgb_cuda_rank_ops(Gpu &gpu);
void pgb_cuda_predict_ops(Gpu &gpu);
void pgb_cuda_explain_ops(Gpu &gpu);

#endif
