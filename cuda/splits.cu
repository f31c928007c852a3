/* Work on whole histograms: clearing, subtracting and searching them. */
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "gpu.cuh"

namespace
{

constexpr unsigned WARPS = BLOCK_THREADS / WARP;
static_assert(PGB_GPU_SEARCH_PARTS == WARP, "a warp picks the best of a node's parts");

struct Add {
    __device__ pgb_sum operator()(pgb_sum a, pgb_sum b) const
    {
        return pgb_sum_add(a, b);
    }
};

struct Better {
    __device__ pgb_split operator()(const pgb_split &a, const pgb_split &b) const
    {
        return pgb_split_beats(&b, &a) ? b : a;
    }
};

/* In these two, blockIdx.x is the byte of the row and blockIdx.y the build. */
__global__ void clear_sums(pgb_histograms histograms)
{
    pgb_histogram(&histograms, histograms.builds[blockIdx.y].slot)[thread_number()] = {0, 0};
}

__global__ void subtract_sums(pgb_histograms histograms)
{
    const pgb_build build = histograms.builds[blockIdx.y];
    if (build.parent_slot == PGB_NO_SLOT)
        return;
    pgb_sum &parent = pgb_histogram(&histograms, build.parent_slot)[thread_number()];
    parent = pgb_sum_subtract(parent, pgb_histogram(&histograms, build.slot)[thread_number()]);
}

/* A warp takes a feature, 32 bins at a time: it scans their sums, and each lane tries one cut.
 * blockIdx.x is the part and blockIdx.y the node. */
__global__ void search_parts(pgb_histograms histograms, pgb_split_job job, pgb_split *candidates)
{
    using Scan = cub::WarpScan<pgb_sum>;
    using Sum = cub::BlockReduce<pgb_sum, BLOCK_THREADS>;
    using Best = cub::BlockReduce<pgb_split, BLOCK_THREADS>;
    __shared__ Scan::TempStorage scan_storage[WARPS];
    __shared__ Sum::TempStorage sum_storage;
    __shared__ Best::TempStorage best_storage;
    __shared__ pgb_sum total;

    const pgb_sum *histogram = pgb_histogram(&histograms, job.slots[blockIdx.y]);
    const pgb_sum first_byte = Sum(sum_storage).Reduce(histogram[threadIdx.x], Add{});
    if (threadIdx.x == 0)
        total = first_byte;
    __syncthreads();

    pgb_search search = pgb_search_start(&job.rule, total);
    for (uint32_t feature = thread_number() / WARP; feature < job.feature_count;
         feature += thread_count() / WARP) {
        const pgb_field field = job.fields[feature];
        const pgb_sum missing = pgb_missing_sum(histogram, field);
        pgb_sum before = {0, 0};
        for (uint32_t first = 0; first < field.bins; first += WARP) {
            const uint32_t bin = first + threadIdx.x % WARP;
            const pgb_sum own = bin < field.bins ? pgb_code_sum(histogram, field, bin) : pgb_sum{};
            pgb_sum below;
            pgb_sum all;
            Scan(scan_storage[threadIdx.x / WARP]).ExclusiveScan(own, below, before, Add{}, all);
            if (bin < field.bins)
                pgb_search_cut(&search, &job.rule, feature, bin, below, missing);
            before = pgb_sum_add(before, all);
        }
    }
    const pgb_split best = Best(best_storage).Reduce(search.verdict.best, Better{});
    if (threadIdx.x == 0) {
        candidates[blockIdx.y * gridDim.x + blockIdx.x] = best;
        if (blockIdx.x == 0)
            job.verdicts[blockIdx.y].total = total;
    }
}

/* A block is one warp, and takes one node. */
__global__ void pick_best(const pgb_split *candidates, unsigned parts, pgb_verdict *verdicts)
{
    using Best = cub::WarpReduce<pgb_split>;
    __shared__ Best::TempStorage storage;
    const pgb_split own =
        threadIdx.x < parts ? candidates[blockIdx.x * parts + threadIdx.x] : pgb_split{};
    const pgb_split best = Best(storage).Reduce(own, Better{});
    if (threadIdx.x == 0)
        verdicts[blockIdx.x].best = best;
}

void launch_on_builds(pgb_backend *self, void (*kernel)(pgb_histograms),
                      const pgb_histograms &histograms)
{
    static_assert(BLOCK_THREADS == PGB_BYTE_VALUES, "a block takes the sums of one byte");
    enter(self).launch(kernel, dim3(histograms.row_bytes, histograms.build_count), BLOCK_THREADS, 0,
                       histograms);
}

void clear_builds(pgb_backend *self, const pgb_histograms *histograms)
{
    launch_on_builds(self, clear_sums, *histograms);
}

void derive_siblings(pgb_backend *self, const pgb_histograms *histograms)
{
    launch_on_builds(self, subtract_sums, *histograms);
}

void find_splits(pgb_backend *self, const pgb_histograms *histograms, const pgb_split_job *job)
{
    Gpu &gpu = enter(self);
    const unsigned parts =
        (unsigned)pgb_min(pgb_divide_up(job->feature_count, WARPS), PGB_GPU_SEARCH_PARTS);
    pgb_split *candidates = static_cast<pgb_split *>(histograms->scratch);
    gpu.launch(search_parts, dim3(parts, job->node_count), BLOCK_THREADS, 0, *histograms, *job,
               candidates);
    gpu.launch(pick_best, job->node_count, WARP, 0, candidates, parts, job->verdicts);
}

} // namespace

void pgb_cuda_split_ops(Gpu &gpu)
{
    gpu.backend.ops.clear_builds = clear_builds;
    gpu.backend.ops.derive_siblings = derive_siblings;
    gpu.backend.ops.find_splits = find_splits;
}
