/* Clears, subtracts and searches histograms on the GPU. The CPU reference is lib/cpu/splits.c. */
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "gpu.cuh"

namespace
{

constexpr unsigned ALL_LANES = ~0U;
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

/* Each thread zeroes one sum of task blockIdx.y's histogram. CPU reference: clear_histogram. */
__global__ void clear_kernel(pgb_histograms histograms)
{
    pgb_histogram(&histograms, histograms.tasks[blockIdx.y].slot)[thread_number()] = {0, 0};
}

/* Histogram subtraction for task blockIdx.y: subtracts the smaller child from the parent in place,
 * which leaves the larger child. One thread takes each sum. CPU reference: subtract_histogram. */
__global__ void subtract_kernel(pgb_histograms histograms)
{
    const pgb_histogram_task task = histograms.tasks[blockIdx.y];
    if (task.parent_slot == PGB_NO_SLOT)
        return;
    pgb_sum &parent = pgb_histogram(&histograms, task.parent_slot)[thread_number()];
    parent = pgb_sum_subtract(parent, pgb_histogram(&histograms, task.slot)[thread_number()]);
}

/* Adds up `sum` over the lanes whose numbers are equal modulo `period`, a power of two. */
__device__ pgb_sum warp_sum(pgb_sum sum, unsigned period)
{
    for (unsigned other = period; other < WARP; other *= 2)
        sum = pgb_sum_add(sum, {__shfl_xor_sync(ALL_LANES, sum.gradient, other),
                                __shfl_xor_sync(ALL_LANES, sum.hessian, other)});
    return sum;
}

__device__ bool shares_byte(pgb_field field)
{
    return field.bits > 0 && field.bits < 8;
}

/* Returns the sum of bin `first + lane()`, or 0 past the last bin. The whole warp must call it. If
 * the feature shares its byte, each code is spread over many of that byte's 256 sums, so the lanes
 * divide those among them. */
__device__ pgb_sum lane_bin_sum(pgb_node_sums sums, pgb_field field, uint32_t first)
{
    const uint32_t bin = first + lane();
    if (!shares_byte(field))
        return bin < field.bins ? pgb_code_sum(sums, field, bin) : pgb_sum{};
    const unsigned codes = 1U << field.bits;
    const pgb_sum part =
        pgb_partial_code_sum(sums, field, lane() % codes, lane() / codes, WARP / codes);
    const pgb_sum sum = warp_sum(part, codes);
    return bin < field.bins ? sum : pgb_sum{};
}

/* Returns the sum of the rows in which a feature is missing. The whole warp must call it. */
__device__ pgb_sum missing_sum(pgb_node_sums sums, pgb_field field, pgb_sum total)
{
    if (shares_byte(field) && field.has_missing)
        return warp_sum(pgb_partial_code_sum(sums, field, field.bins, lane(), WARP), 1);
    if (field.bits)
        return pgb_packed_missing_sum(sums, field);
    pgb_sum present{};
    for (uint32_t bin = lane(); bin < field.bins; bin += WARP)
        present = pgb_sum_add(present, pgb_code_sum(sums, field, bin));
    return pgb_sum_subtract(total, warp_sum(present, 1));
}

/* Tries each threshold of a numeric feature. The warp takes prefix sums of 32 bins at a time, and
 * each lane tries one threshold. */
__device__ void search_cuts(pgb_search &search, const pgb_split_rule &rule, pgb_node_sums sums,
                            pgb_field field)
{
    using Scan = cub::WarpScan<pgb_sum>;
    __shared__ Scan::TempStorage storage[WARPS];
    pgb_sum before{};
    for (uint32_t first = 0; first < field.bins; first += WARP) {
        const uint32_t bin = first + lane();
        const pgb_sum own = lane_bin_sum(sums, field, first);
        pgb_sum below;
        pgb_sum all;
        Scan(storage[threadIdx.x / WARP]).ExclusiveScan(own, below, before, Add{}, all);
        if (bin < field.bins)
            pgb_search_cut(&search, &rule, bin, below);
        before = pgb_sum_add(before, all);
    }
}

__device__ uint64_t warp_min(uint64_t key)
{
    for (unsigned other = 1; other < WARP; other *= 2)
        key = pgb_min(key, __shfl_xor_sync(ALL_LANES, key, other));
    return key;
}

__device__ double warp_max(double value)
{
    for (unsigned other = 1; other < WARP; other *= 2)
        value = fmax(value, __shfl_xor_sync(ALL_LANES, value, other));
    return value;
}

/* Sends categories right one at a time, in sort-key order, and tries each split. Lane k holds the
 * smallest unused key among categories k, k + 32, and so on. When that key is used, the whole warp
 * searches those categories for lane k's next key. */
__device__ void search_sorted_categories(pgb_search &search, const pgb_split_rule &rule,
                                         pgb_node_sums sums, pgb_field field, pgb_split_form form)
{
    const auto next_key = [&](uint32_t first, uint32_t step, uint64_t min_key) {
        uint64_t next = PGB_NO_SORT_KEY;
        for (uint32_t category = first; category < field.bins; category += step) {
            const uint64_t key = pgb_category_sort_key(&rule, sums, field, form, category);
            next = key >= min_key ? pgb_min(next, key) : next;
        }
        return next;
    };
    uint64_t own = next_key(lane(), WARP, 0);
    pgb_sum taken{};
    for (uint32_t count = 0; count < rule.max_cat_threshold; count++) {
        const uint64_t key = warp_min(own);
        if (key == PGB_NO_SORT_KEY)
            return;
        const uint16_t category = (uint16_t)key;
        taken = pgb_sum_add(taken, pgb_code_sum(sums, field, category));
        pgb_search_set(&search, &rule, form, category, taken);
        const uint64_t next =
            warp_min(next_key(category % WARP + lane() * WARP, WARP * WARP, key + 1));
        own = lane() == category % WARP ? next : own;
    }
}

__device__ void search_categories(pgb_search &search, const pgb_split_rule &rule,
                                  pgb_node_sums sums, pgb_field field)
{
    if (pgb_splits_one_hot(&rule, field)) {
        for (uint32_t first = 0; first < field.bins; first += WARP) {
            const pgb_sum own = lane_bin_sum(sums, field, first);
            if (first + lane() < field.bins)
                pgb_search_set(&search, &rule, PGB_ONE_GOES_RIGHT, first + lane(), own);
        }
    } else {
        search_sorted_categories(search, rule, sums, field, PGB_LOWEST_GO_RIGHT);
        search_sorted_categories(search, rule, sums, field, PGB_HIGHEST_GO_RIGHT);
    }
}

/* Evaluates splits for node blockIdx.y. Each warp searches one feature at a time, and each lane
 * keeps the best split that it has tried. The block reduces these to one element of `part_bests`.
 * With RANKS_FEATURES, each feature's search starts afresh, so that its own best gain is known.
 * The first byte's 256 sums add up to the node's total. CPU reference: search_part. */
template <bool HAS_SETS, bool RANKS_FEATURES>
__global__ void evaluate_kernel(pgb_histograms histograms, pgb_split_job job, pgb_split *part_bests)
{
    using Sum = cub::BlockReduce<pgb_sum, BLOCK_THREADS>;
    using Best = cub::BlockReduce<pgb_split, BLOCK_THREADS>;
    __shared__ Sum::TempStorage sum_storage;
    __shared__ Best::TempStorage best_storage;
    __shared__ pgb_sum total;

    const pgb_split_node node = job.nodes[blockIdx.y];
    const pgb_node_sums sums = pgb_node_sums_at(&histograms, node.slot);
    const pgb_sum first_byte = Sum(sum_storage).Reduce(sums.packed[threadIdx.x], Add{});
    if (threadIdx.x == 0)
        total = first_byte;
    __syncthreads();

    pgb_search search = pgb_search_start(&job.rule, total, node.range);
    for (uint32_t feature = thread_number() / WARP; feature < job.feature_count;
         feature += thread_count() / WARP) {
        const size_t gain_index = (size_t)blockIdx.y * job.feature_count + feature;
        if (!pgb_search_set_feature(&search, &job, blockIdx.y, feature)) {
            if (RANKS_FEATURES && lane() == 0)
                job.feature_gains[gain_index] = -1;
            continue;
        }
        const pgb_split best_so_far = search.candidate.best;
        if (RANKS_FEATURES)
            search.candidate.best = {};
        const pgb_field field = pgb_job_field(&job, blockIdx.y, feature);
        search.missing = missing_sum(sums, field, total);
        if (HAS_SETS && field.categorical)
            search_categories(search, job.rule, sums, field);
        else
            search_cuts(search, job.rule, sums, field);
        if (RANKS_FEATURES) {
            const double gain = warp_max(search.candidate.best.gain);
            if (lane() == 0)
                job.feature_gains[gain_index] = gain;
            search.candidate.best = Better{}(search.candidate.best, best_so_far);
        }
    }
    const pgb_split best = Best(best_storage).Reduce(search.candidate.best, Better{});
    if (threadIdx.x == 0) {
        part_bests[blockIdx.y * gridDim.x + blockIdx.x] = best;
        if (blockIdx.x == 0)
            job.candidates[blockIdx.y].total = total;
    }
}

/* Each block writes the category set of one node's best split. CPU reference: write_set. */
__global__ void write_sets_kernel(pgb_histograms histograms, pgb_split_job job)
{
    const pgb_split split = job.candidates[blockIdx.x].best;
    const pgb_node_sums sums = pgb_node_sums_at(&histograms, job.nodes[blockIdx.x].slot);
    for (uint32_t byte = threadIdx.x; byte < job.set_bytes; byte += BLOCK_THREADS)
        job.sets[blockIdx.x * job.set_bytes + byte] = pgb_set_byte(
            &job.rule, sums, pgb_job_field(&job, blockIdx.x, split.feature), &split, byte);
}

/* Reduces each node's `part_bests` to its best split, with one warp for each node. */
__global__ void pick_best_kernel(const pgb_split *part_bests, unsigned parts,
                                 pgb_split_candidate *candidates)
{
    using Best = cub::WarpReduce<pgb_split>;
    __shared__ Best::TempStorage storage;
    const pgb_split own =
        threadIdx.x < parts ? part_bests[blockIdx.x * parts + threadIdx.x] : pgb_split{};
    const pgb_split best = Best(storage).Reduce(own, Better{});
    if (threadIdx.x == 0)
        candidates[blockIdx.x].best = best;
}

void launch_on_tasks(pgb_backend *self, void (*kernel)(pgb_histograms),
                     const pgb_histograms &histograms)
{
    static_assert(BLOCK_THREADS == PGB_BYTE_VALUES, "a histogram is whole blocks of sums");
    DeviceGuard(self).gpu.launch(
        kernel,
        dim3((unsigned)(pgb_histogram_sums(&histograms) / BLOCK_THREADS), histograms.task_count),
        BLOCK_THREADS, 0, histograms);
}

void clear_histograms(pgb_backend *self, const pgb_histograms *histograms)
{
    launch_on_tasks(self, clear_kernel, *histograms);
}

void subtract_histograms(pgb_backend *self, const pgb_histograms *histograms)
{
    launch_on_tasks(self, subtract_kernel, *histograms);
}

void evaluate_splits(pgb_backend *self, const pgb_histograms *histograms, const pgb_split_job *job)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    const unsigned parts =
        (unsigned)pgb_clamp(pgb_divide_up(job->feature_count, WARPS), 1, PGB_GPU_SEARCH_PARTS);
    pgb_split *part_bests = static_cast<pgb_split *>(histograms->scratch);
    using Kernel = void (*)(pgb_histograms, pgb_split_job, pgb_split *);
    const Kernel kernels[2][2] = {{evaluate_kernel<false, false>, evaluate_kernel<false, true>},
                                  {evaluate_kernel<true, false>, evaluate_kernel<true, true>}};
    gpu.launch(kernels[job->set_bytes > 0][job->feature_gains != nullptr],
               dim3(parts, job->node_count), BLOCK_THREADS, 0, *histograms, *job, part_bests);
    gpu.launch(pick_best_kernel, job->node_count, WARP, 0, part_bests, parts, job->candidates);
    if (job->set_bytes)
        gpu.launch(write_sets_kernel, job->node_count, BLOCK_THREADS, 0, *histograms, *job);
}

} // namespace

void pgb_cuda_split_ops(Gpu &gpu)
{
    gpu.backend.ops.clear_histograms = clear_histograms;
    gpu.backend.ops.subtract_histograms = subtract_histograms;
    gpu.backend.ops.evaluate_splits = evaluate_splits;
}
