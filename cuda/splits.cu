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

/* In these two, blockIdx.y is the build. */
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

constexpr unsigned ALL_LANES = ~0U;

__device__ unsigned lane()
{
    return threadIdx.x % WARP;
}

/* In these, a warp works on one feature, and each lane keeps the best of the splits that it tries.
 */
__device__ pgb_sum missing_sum(pgb_node_sums sums, pgb_field field, pgb_sum total)
{
    if (field.bits)
        return pgb_packed_missing_sum(sums, field);
    pgb_sum present{};
    for (uint32_t bin = lane(); bin < field.bins; bin += WARP)
        present = pgb_sum_add(present, pgb_code_sum(sums, field, bin));
    for (unsigned other = 1; other < WARP; other *= 2)
        present = pgb_sum_add(present, {__shfl_xor_sync(ALL_LANES, present.gradient, other),
                                        __shfl_xor_sync(ALL_LANES, present.hessian, other)});
    return pgb_sum_subtract(total, present);
}

/* 32 bins at a time: it scans their sums, and each lane tries one cut. */
__device__ void search_cuts(pgb_search &search, const pgb_split_rule &rule, pgb_node_sums sums,
                            pgb_field field)
{
    using Scan = cub::WarpScan<pgb_sum>;
    __shared__ Scan::TempStorage storage[WARPS];
    pgb_sum before{};
    for (uint32_t first = 0; first < field.bins; first += WARP) {
        const uint32_t bin = first + lane();
        const pgb_sum own = bin < field.bins ? pgb_code_sum(sums, field, bin) : pgb_sum{};
        pgb_sum below;
        pgb_sum all;
        Scan(storage[threadIdx.x / WARP]).ExclusiveScan(own, below, before, Add{}, all);
        if (bin < field.bins)
            pgb_search_cut(&search, &rule, bin, below);
        before = pgb_sum_add(before, all);
    }
}

__device__ uint64_t least_in_warp(uint64_t turn)
{
    for (unsigned other = 1; other < WARP; other *= 2)
        turn = pgb_min(turn, __shfl_xor_sync(ALL_LANES, turn, other));
    return turn;
}

/* Lane k knows the next turn among categories k, k + 32 and so on. Once that is taken, the whole
 * warp looks for the one after it. */
__device__ void search_from_end(pgb_search &search, const pgb_split_rule &rule, pgb_node_sums sums,
                                pgb_field field, pgb_split_form form)
{
    const auto next_turn = [&](uint32_t first, uint32_t step, uint64_t least) {
        uint64_t next = PGB_NO_TURN;
        for (uint32_t category = first; category < field.bins; category += step) {
            const uint64_t turn = pgb_category_turn(&rule, sums, field, form, category);
            next = turn >= least ? pgb_min(next, turn) : next;
        }
        return next;
    };
    uint64_t own = next_turn(lane(), WARP, 0);
    pgb_sum taken{};
    for (uint32_t count = 0; count < rule.max_cat_threshold; count++) {
        const uint64_t turn = least_in_warp(own);
        if (turn == PGB_NO_TURN)
            return;
        const uint16_t category = (uint16_t)turn;
        taken = pgb_sum_add(taken, pgb_code_sum(sums, field, category));
        pgb_search_set(&search, &rule, form, category, taken);
        const uint64_t next =
            least_in_warp(next_turn(category % WARP + lane() * WARP, WARP * WARP, turn + 1));
        own = lane() == category % WARP ? next : own;
    }
}

__device__ void search_sets(pgb_search &search, const pgb_split_rule &rule, pgb_node_sums sums,
                            pgb_field field)
{
    if (pgb_splits_one_hot(&rule, field)) {
        for (uint32_t category = lane(); category < field.bins; category += WARP)
            pgb_search_set(&search, &rule, PGB_ONE_GOES_RIGHT, category,
                           pgb_code_sum(sums, field, category));
    } else {
        search_from_end(search, rule, sums, field, PGB_LOWEST_GO_RIGHT);
        search_from_end(search, rule, sums, field, PGB_HIGHEST_GO_RIGHT);
    }
}

/* blockIdx.x is the part and blockIdx.y the node. */
template <bool HAS_SETS>
__global__ void search_parts(pgb_histograms histograms, pgb_split_job job, pgb_split *candidates)
{
    using Sum = cub::BlockReduce<pgb_sum, BLOCK_THREADS>;
    using Best = cub::BlockReduce<pgb_split, BLOCK_THREADS>;
    __shared__ Sum::TempStorage sum_storage;
    __shared__ Best::TempStorage best_storage;
    __shared__ pgb_sum total;

    const pgb_searched_node node = job.nodes[blockIdx.y];
    const pgb_node_sums sums = pgb_sums_in(&histograms, node.slot);
    const pgb_sum first_byte = Sum(sum_storage).Reduce(sums.packed[threadIdx.x], Add{});
    if (threadIdx.x == 0)
        total = first_byte;
    __syncthreads();

    pgb_search search = pgb_search_start(&job.rule, total, node.range);
    for (uint32_t feature = thread_number() / WARP; feature < job.feature_count;
         feature += thread_count() / WARP) {
        if (!pgb_search_feature(&search, &job, blockIdx.y, feature))
            continue;
        const pgb_field field = job.fields[feature];
        search.missing = missing_sum(sums, field, total);
        if (HAS_SETS && field.categorical)
            search_sets(search, job.rule, sums, field);
        else
            search_cuts(search, job.rule, sums, field);
    }
    const pgb_split best = Best(best_storage).Reduce(search.verdict.best, Better{});
    if (threadIdx.x == 0) {
        candidates[blockIdx.y * gridDim.x + blockIdx.x] = best;
        if (blockIdx.x == 0)
            job.verdicts[blockIdx.y].total = total;
    }
}

/* A block takes a node. */
__global__ void write_sets(pgb_histograms histograms, pgb_split_job job)
{
    const pgb_split split = job.verdicts[blockIdx.x].best;
    const pgb_node_sums sums = pgb_sums_in(&histograms, job.nodes[blockIdx.x].slot);
    for (uint32_t byte = threadIdx.x; byte < job.set_bytes; byte += BLOCK_THREADS)
        job.sets[blockIdx.x * job.set_bytes + byte] =
            pgb_set_byte(&job.rule, sums, job.fields[split.feature], &split, byte);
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
    static_assert(BLOCK_THREADS == PGB_BYTE_VALUES, "a histogram is whole blocks of sums");
    Entry(self).gpu.launch(
        kernel,
        dim3((unsigned)(pgb_histogram_sums(&histograms) / BLOCK_THREADS), histograms.build_count),
        BLOCK_THREADS, 0, histograms);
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
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    const unsigned parts =
        (unsigned)pgb_clamp(pgb_divide_up(job->feature_count, WARPS), 1, PGB_GPU_SEARCH_PARTS);
    pgb_split *candidates = static_cast<pgb_split *>(histograms->scratch);
    gpu.launch(job->set_bytes ? search_parts<true> : search_parts<false>,
               dim3(parts, job->node_count), BLOCK_THREADS, 0, *histograms, *job, candidates);
    gpu.launch(pick_best, job->node_count, WARP, 0, candidates, parts, job->verdicts);
    if (job->set_bytes)
        gpu.launch(write_sets, job->node_count, BLOCK_THREADS, 0, *histograms, *job);
}

} // namespace

void pgb_cuda_split_ops(Gpu &gpu)
{
    gpu.backend.ops.clear_builds = clear_builds;
    gpu.backend.ops.derive_siblings = derive_siblings;
    gpu.backend.ops.find_splits = find_splits;
}
