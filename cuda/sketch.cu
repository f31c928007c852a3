/* Samples features' values and finds their quantile cuts. The CPU reference is lib/cpu/sketch.c.
 *
 * The sort and the scan come from CUB, which Thrust is built on. Unlike Thrust's, its calls sort
 * many arrays at once, and take their temporary memory from the caller. */
#include <cub/block/block_scan.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>

#include "gpu.cuh"

namespace
{

constexpr unsigned THREADS = 1024;
constexpr unsigned THREAD_ROWS = 4;
constexpr unsigned CHUNK_ROWS = THREADS * THREAD_ROWS;

/* Has the effect of pgb_distinct_add. All threads look for the first value that the set lacks, and
 * one adds it, so the set gets the same values as if they were taken in order. */
__device__ void add_distinct(pgb_distinct &distinct, const float *values, uint32_t count)
{
    __shared__ uint32_t first_new;
    for (uint32_t first = 0; first < count && distinct.count < distinct.limit;) {
        const uint32_t end = (uint32_t)pgb_min(first + 4 * CHUNK_ROWS, count);
        uint32_t i = first + threadIdx.x;
        while (i < end && *pgb_distinct_slot(distinct, values[i]) != 0)
            i += THREADS;
        if (threadIdx.x == 0)
            first_new = end;
        first = end;
        if (!__syncthreads_or(i < end))
            continue;
        atomicMin(&first_new, i);
        __syncthreads();
        first = first_new + 1;
        if (threadIdx.x == 0)
            *pgb_distinct_slot(distinct, values[first - 1]) = pgb_distinct_key(values[first - 1]);
        distinct.count++;
        __syncthreads();
    }
}

/* Has the effect of pgb_sketch_add, on each thread's own copy of the sketch. The threads take
 * consecutive strata, until one reaches a stratum whose value is yet to come. */
__device__ void add_values(pgb_sketch &sketch, const float *values, uint32_t count)
{
    if (!pgb_samples_every_value(&sketch))
        add_distinct(sketch.distinct, values, count);
    for (uint32_t taken = THREADS; taken == THREADS; sketch.sampled += taken) {
        const uint64_t index = pgb_sampled_index(&sketch, sketch.sampled + threadIdx.x);
        const bool is_here = index < sketch.seen + count;
        if (is_here)
            sketch.sample[sketch.sampled + threadIdx.x] = values[index - sketch.seen];
        taken = __syncthreads_count(is_here);
    }
    sketch.seen += count;
}

/* A block samples one feature. If some rows do not count, a scan first moves the others together, a
 * chunk at a time. CPU reference: sample_feature. */
__global__ void __launch_bounds__(THREADS)
    sample_kernel(pgb_value_block block, const float *weights, pgb_sketch *sketches)
{
    using Scan = cub::BlockScan<uint32_t, THREADS>;
    __shared__ Scan::TempStorage storage;
    __shared__ float present[CHUNK_ROWS];
    const float *values = pgb_block_column(block, blockIdx.x);
    pgb_sketch sketch = sketches[blockIdx.x];
    if (sketch.is_complete)
        add_values(sketch, values, block.rows);
    for (uint32_t first = 0;
         !sketch.is_complete && sketch.seen < sketch.present && first < block.rows;
         first += CHUNK_ROWS) {
        float own[THREAD_ROWS];
        uint32_t count = 0;
        for (uint32_t i = 0, row = first + threadIdx.x * THREAD_ROWS; i < THREAD_ROWS; i++, row++) {
            own[i] = row < block.rows && (!weights || weights[row] > 0) ? values[row] : NAN;
            count += !isnan(own[i]);
        }
        uint32_t place = 0;
        uint32_t total = 0;
        Scan(storage).ExclusiveSum(count, place, total);
        for (const float value : own)
            if (!isnan(value))
                present[place++] = value;
        __syncthreads();
        add_values(sketch, present, total);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        sketches[blockIdx.x] = sketch;
}

void sample_values(pgb_backend *self, const pgb_value_block *block, const float *weights,
                   pgb_sketch *sketches)
{
    DeviceGuard(self).gpu.launch(sample_kernel, block->features, THREADS, 0, *block, weights,
                                 sketches);
}

/* The sort's workspace: | a second copy of the samples | starts | ends | CUB's temporaries | */
struct Sort {
    cub::DoubleBuffer<float> samples;
    int *starts;
    int *ends;
    int count;
    int items;

    Sort(float *first, void *workspace, uint32_t sketches, uint32_t capacity)
        : samples(first, static_cast<float *>(workspace)), count((int)sketches),
          items((int)(sketches * capacity))
    {
        starts = workspace ? static_cast<int *>(workspace) + items : nullptr;
        ends = workspace ? starts + count : nullptr;
    }

    /* Sorts, or if `temporaries` is null only sets `bytes` to their size. */
    cudaError_t run(void *temporaries, size_t &bytes, cudaStream_t queue)
    {
        return cub::DeviceSegmentedRadixSort::SortKeys(temporaries, bytes, samples, items, count,
                                                       starts, ends, 0, 32, queue);
    }
};

uint64_t sort_bytes(pgb_backend *self, uint32_t sketches, uint32_t capacity)
{
    const DeviceGuard guard(self);
    size_t bytes = 0;
    guard.gpu.check(Sort(nullptr, nullptr, sketches, capacity).run(nullptr, bytes, nullptr));
    return (uint64_t)sketches * (capacity * sizeof(float) + 2 * sizeof(int)) + bytes;
}

/* A block has one thread, because each feature branches its own way. */
__global__ void close_kernel(pgb_sketches all, int *starts, int *ends)
{
    pgb_sketch *sketch = &all.items[blockIdx.x];
    pgb_sketch_close(sketch);
    starts[blockIdx.x] = (int)(blockIdx.x * all.capacity);
    ends[blockIdx.x] = (int)(blockIdx.x * all.capacity + sketch->sampled);
}

/* A warp finds one feature's cuts. Where pgb_cut_sorted bisects, its lanes try WARP sizes of bin at
 * once. The trials all write to `cuts`, and only the last call's result stays. */
__global__ void cut_kernel(pgb_sketches all, const float *all_sorted)
{
    const float *sorted = all_sorted + (size_t)blockIdx.x * all.capacity;
    float *cuts = all.cuts + (size_t)blockIdx.x * all.max_bin;
    const size_t count = all.items[blockIdx.x].sampled;
    const uint32_t most_bins = all.max_bin - 1;
    size_t too_little = 0;
    size_t enough = pgb_ample_room(count, most_bins);
    while (too_little + 1 < enough) {
        const size_t room = too_little + 1 + (enough - too_little - 1) * lane() / WARP;
        const bool fits = pgb_fill_bins(sorted, count, most_bins, room, cuts) > 0;
        const unsigned failures = __popc(__ballot_sync(UINT32_MAX, !fits));
        if (failures < WARP)
            enough = __shfl_sync(UINT32_MAX, room, failures);
        if (failures > 0)
            too_little = __shfl_sync(UINT32_MAX, room, failures - 1);
    }
    __syncwarp();
    if (lane() == 0 && count > 0)
        all.items[blockIdx.x].bins = pgb_fill_bins(sorted, count, most_bins, enough, cuts);
}

void find_cuts(pgb_backend *self, const pgb_sketches *all)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    Sort sort(all->samples, all->workspace, all->count, all->capacity);
    gpu.launch(close_kernel, all->count, 1, 0, *all, sort.starts, sort.ends);
    size_t bytes = 0;
    gpu.check(sort.run(nullptr, bytes, nullptr));
    if (gpu.failure == cudaSuccess)
        gpu.check(sort.run(sort.ends + sort.count, bytes, gpu.queue(PGB_COMPUTE)));
    gpu.launch(cut_kernel, all->count, WARP, 0, *all, sort.samples.Current());
}

} // namespace

void pgb_cuda_sketch_ops(Gpu &gpu)
{
    gpu.backend.ops.sample_values = sample_values;
    gpu.backend.ops.sort_bytes = sort_bytes;
    gpu.backend.ops.find_cuts = find_cuts;
}
