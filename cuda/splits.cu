/* Searches histograms for the best splits on the GPU. The CPU reference is lib/cpu/splits.c.
 *
 * A gain takes two FP64 divisions, which most GPUs do slowly. So each candidate first gets an upper
 * bound in FP32, and its gain is computed only if that bound reaches the best found so far. The
 * result is the same as that of trying all candidates.
 *
 * A feature is searched by a thread, a warp or a block, according to its number of bins. */
#include "search.cuh"

namespace
{

constexpr unsigned LANE_BINS = 8;
constexpr unsigned TILE_BINS = LANE_BINS * WARP; /* what a warp searches at once */

/* Bounds the score of a leaf from above, in the units of quantized sums. Every rounding error
 * raises the bound, and constraints can only lower a score. */
struct ScoreBound {
    double per_score; /* turns a true score into these units */
    float lambda;
    float alpha;
    float min_hessian;

    explicit ScoreBound(const pgb_split_rule &rule)
        : per_score(rule.hessian_unit / (rule.gradient_unit * rule.gradient_unit)),
          lambda(below(rule.lambda / rule.hessian_unit)),
          alpha(below(rule.alpha / rule.gradient_unit)),
          min_hessian(fmaxf(below(rule.min_child_weight / rule.hessian_unit), 1))
    {
    }

    /* No sum reaches 2^64, and that limit keeps a bound from underflowing. */
    static float below(double value)
    {
        return (float)fmin(value * (1 - 0x1p-20), 0x1p64);
    }

    __device__ float of(pgb_sum sum) const
    {
        const float hessian = (float)sum.hessian;
        const float gradient = fmaxf(fabsf((float)sum.gradient) * (1 + 0x1p-18F) - alpha, 0);
        return hessian >= min_hessian ? __fdividef(gradient * gradient, hessian + lambda)
                                      : -INFINITY;
    }
};

/* One thread's search of a node. */
struct Search : pgb_search {
    const pgb_split_rule &rule;
    const ScoreBound &bound;
    pgb_node_sums sums;
    pgb_field field;
    float threshold; /* a split cannot win if the bounds of its two leaves add up to less */

    /* Returns the threshold that follows from this thread's own best split. */
    __device__ float own_threshold() const
    {
        const double gain = candidate.best.gain;
        const double least = gain + unsplit_score - 1e-9 * (gain + fabs(unsplit_score));
        return fmaxf((float)(least * bound.per_score), 0);
    }

    /* Bounds the splits that have `side` on one side, with or without the missing values. */
    __device__ float bound_splits(pgb_sum side) const
    {
        const pgb_sum rest = pgb_sum_subtract(candidate.total, side);
        const float plain = bound.of(side) + bound.of(rest);
        if (pgb_sum_is_zero(missing))
            return plain;
        return fmaxf(plain, bound.of(pgb_sum_add(side, missing)) +
                                bound.of(pgb_sum_subtract(rest, missing)));
    }

    /* `side` is the sum of the bins below a threshold, or that of one category. */
    __device__ void try_splits(uint32_t bin, pgb_sum side)
    {
        if (field.categorical)
            pgb_search_set(this, &rule, PGB_ONE_GOES_RIGHT, bin, side);
        else
            pgb_search_cut(this, &rule, bin, side);
    }

    /* Tries them if they could win. */
    __device__ void try_if_promising(uint32_t bin, pgb_sum side)
    {
        if (bound_splits(side) >= threshold) {
            try_splits(bin, side);
            threshold = fmaxf(threshold, own_threshold());
        }
    }

    __device__ bool sorts_categories() const
    {
        return field.categorical && !pgb_splits_one_hot(&rule, field);
    }
};

/* The rest of these functions must be called by a whole warp, unless they say otherwise. */

/* Copies the sums of TILE_BINS bins from `first` on to shared memory, with zeros from `end` on, and
 * returns this lane's LANE_BINS of them. The padding gives adjacent lanes different banks. */
__device__ const pgb_sum *load_tile(const Search &search, uint32_t first, uint32_t end)
{
    __shared__ pgb_sum tiles[WARPS][WARP][LANE_BINS + 1];
    const pgb_sum *sums = feature_sums(search.sums, search.field);
    pgb_sum loaded[LANE_BINS] = {};
#pragma unroll
    for (unsigned i = 0; i < LANE_BINS; i++)
        if (first + i * WARP + lane() < end)
            loaded[i] = sums[first + i * WARP + lane()];
    auto &tile = tiles[threadIdx.x / WARP];
    __syncwarp();
#pragma unroll
    for (unsigned i = 0; i < LANE_BINS; i++)
        tile[(i * WARP + lane()) / LANE_BINS][lane() % LANE_BINS] = loaded[i];
    __syncwarp();
    return tile[lane()];
}

/* Tries the lanes' candidates in the order of their bounds, until none is left that could win.
 * `below` is the sum of the bins before `own`, whose first is `first_bin`. */
__device__ void try_best_first(Search &search, float (&bounds)[LANE_BINS], const pgb_sum *own,
                               uint32_t first_bin, pgb_sum below)
{
    for (;;) {
        unsigned top = 0;
        float bound = bounds[0];
#pragma unroll
        for (unsigned i = 1; i < LANE_BINS; i++) {
            top = bounds[i] > bound ? i : top;
            bound = fmaxf(bound, bounds[i]);
        }
        if (!__any_sync(ALL_LANES, bound >= search.threshold))
            return;
        pgb_sum side = below;
#pragma unroll
        for (unsigned i = 0; i < LANE_BINS; i++) {
            side = i < top ? pgb_sum_add(side, own[i]) : side;
            bounds[i] = i == top ? -INFINITY : bounds[i];
        }
        if (bound >= search.threshold)
            search.try_splits(first_bin + top, search.field.categorical ? own[top] : side);
        search.threshold = warp_max(search.own_threshold());
    }
}

/* Tries the thresholds, or the single categories, of bins `first` to `end`. `before` is the sum of
 * the earlier bins. A threshold just after an empty bin is skipped, because it ties with the
 * previous threshold, which wins ties. */
__device__ void search_bins(Search &search, uint32_t first, uint32_t end, pgb_sum before)
{
    const bool is_one_hot = search.field.categorical;
    for (; first < end; first += TILE_BINS) {
        const pgb_sum *own = load_tile(search, first, end);
        const uint32_t first_bin = first + lane() * LANE_BINS;
        pgb_sum below{};
        if (!is_one_hot) {
            pgb_sum sum{};
#pragma unroll
            for (unsigned i = 0; i < LANE_BINS; i++)
                sum = pgb_sum_add(sum, own[i]);
            below = pgb_sum_add(before, sum_of_earlier_lanes(sum));
            before = sum_of_lane(pgb_sum_add(below, sum), WARP - 1);
        }
        float bounds[LANE_BINS];
        pgb_sum side = below;
        bool repeats = false;
#pragma unroll
        for (unsigned i = 0; i < LANE_BINS; i++) {
            const pgb_sum sum = own[i];
            bounds[i] = first_bin + i < end && !repeats
                            ? search.bound_splits(is_one_hot ? sum : side)
                            : -INFINITY;
            /* Empty categories tie with each other too, and the first wins. */
            repeats = pgb_sum_is_zero(sum) &&
                      (!is_one_hot || pgb_sum_is_zero(own[min(i + 1, LANE_BINS - 1)]));
            side = pgb_sum_add(side, sum);
        }
        try_best_first(search, bounds, own, first_bin, below);
    }
}

/* Sends categories right one at a time, in sort-key order, and tries each split. Lane k holds the
 * smallest unused key among categories k, k + 32, and so on. When that key is used, the whole warp
 * searches those categories for lane k's next key. */
__device__ void search_sorted_categories(Search &search, pgb_split_form form)
{
    const pgb_split_rule &rule = search.rule;
    const pgb_node_sums sums = search.sums;
    const pgb_field field = search.field;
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
        if (search.bound_splits(taken) >= search.threshold) {
            pgb_search_set(&search, &rule, form, category, taken);
            search.threshold = fmaxf(search.threshold, search.own_threshold());
        }
        const uint64_t next =
            warp_min(next_key(category % WARP + lane() * WARP, WARP * WARP, key + 1));
        own = lane() == category % WARP ? next : own;
    }
}

/* Searches a sparse feature of a few bins, as most words of a text are, with one thread. */
__device__ void search_with_thread(Search &search)
{
    const pgb_sum *sums = feature_sums(search.sums, search.field);
    search.missing = pgb_missing_sum(search.sums, search.field, search.candidate.total);
    pgb_sum below{};
    for (uint32_t bin = 0; bin < search.field.bins; bin++) {
        search.try_if_promising(bin, search.field.categorical ? sums[bin] : below);
        below = pgb_sum_add(below, sums[bin]);
    }
}

template <bool HAS_SETS> __device__ void search_with_warp(Search &search)
{
    const pgb_field field = search.field;
    search.missing = missing_sum(search.sums, field, search.candidate.total);
    if (HAS_SETS && search.sorts_categories()) {
        for (const pgb_split_form form : {PGB_LOWEST_GO_RIGHT, PGB_HIGHEST_GO_RIGHT})
            search_sorted_categories(search, form);
    } else if (shares_byte(field)) {
        const pgb_sum own = lane_code_sum(search.sums, field);
        const pgb_sum below = sum_of_earlier_lanes(own);
        if (lane() < field.bins)
            search.try_if_promising(lane(), field.categorical ? own : below);
        search.threshold = warp_max(search.threshold);
    } else {
        search_bins(search, 0, field.bins, {});
    }
}

/* Searches a feature of several tiles. The whole block must call this, and each warp takes a part.
 */
__device__ void search_with_block(Search &search)
{
    __shared__ pgb_sum part_sums[WARPS];
    const unsigned warp = threadIdx.x / WARP;
    const uint32_t part_bins =
        (uint32_t)pgb_divide_up(search.field.bins, WARPS * TILE_BINS) * TILE_BINS;
    const uint32_t first = warp * part_bins;
    const uint32_t end = min(first + part_bins, (uint32_t)search.field.bins);
    const pgb_sum own = sum_bins(search.sums, search.field, first, end);
    __syncthreads();
    if (lane() == 0)
        part_sums[warp] = own;
    __syncthreads();
    pgb_sum before{};
    search.missing = search.candidate.total;
    for (unsigned other = 0; other < WARPS; other++) {
        before = other < warp ? pgb_sum_add(before, part_sums[other]) : before;
        search.missing = pgb_sum_subtract(search.missing, part_sums[other]);
    }
    search_bins(search, first, end, before);
}

struct Item {
    uint32_t feature;
    pgb_field field;
};

/* Runs search_with_thread, search_with_warp or search_with_block on a feature of node blockIdx.y.
 * If the job wants each feature's best gain, the feature's search starts afresh. Positive doubles
 * are ordered like their bits. */
template <bool RANKS_FEATURES, typename Method>
__device__ void search_feature(Search &search, const pgb_split_job &job, Item item, Method method)
{
    const uint32_t feature = item.feature;
    pgb_search_set_feature(&search, &job, blockIdx.y, feature);
    search.field = item.field;
    if (!RANKS_FEATURES)
        return method(search);
    const pgb_split best_so_far = search.candidate.best;
    search.candidate.best = {};
    search.threshold = search.own_threshold();
    method(search);
    const double gain = search.candidate.best.gain;
    if (gain > 0 && search.own_threshold() >= search.threshold)
        atomicMax(reinterpret_cast<long long *>(job.feature_gains +
                                                (size_t)blockIdx.y * job.feature_count + feature),
                  __double_as_longlong(gain));
    search.candidate.best = Better{}(search.candidate.best, best_so_far);
}

enum class Team {
    NONE,
    THREAD,
    WARP,
    BLOCK,
};

/* Looks up a feature of node blockIdx.y, and returns who should search it. */
template <bool HAS_SPARSE>
__device__ Team look_up(const pgb_histograms &histograms, const pgb_split_job &job,
                        uint32_t feature, Item &item)
{
    if (feature >= job.feature_count)
        return Team::NONE;
    const pgb_field field = pgb_job_field(&job, blockIdx.y, feature);
    item = {feature, field};
    if (!pgb_job_allows(&histograms, &job, blockIdx.y, feature))
        return Team::NONE;
    if (!HAS_SPARSE || field.bits || (field.categorical && !pgb_splits_one_hot(&job.rule, field)))
        return Team::WARP;
    return field.bins <= THREAD_BINS ? Team::THREAD
           : field.bins <= TILE_BINS ? Team::WARP
                                     : Team::BLOCK;
}

/* Evaluates splits for node blockIdx.y, whose features go to its blocks in turn. Each thread looks
 * up one feature at a time, and searches it or queues it for a warp or the block. The block reduces
 * its threads' best splits to one element of `part_bests`. CPU reference: search_part. */
template <bool IS_GENERAL, bool RANKS_FEATURES>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    evaluate_kernel(pgb_histograms histograms, const __grid_constant__ pgb_split_job job,
                    const __grid_constant__ ScoreBound bound, pgb_split *part_bests)
{
    __shared__ Item queue[BLOCK_THREADS]; /* the warps' from the front, the block's from the back */
    __shared__ uint32_t queued[2];
    __shared__ pgb_sum warp_totals[WARPS];

    const pgb_split_node node = job.nodes[blockIdx.y];
    uint32_t feature = blockIdx.x + threadIdx.x * gridDim.x;
    Item item{};
    Team team = look_up<IS_GENERAL>(histograms, job, feature, item);
    if (node.slot == PGB_NO_SLOT)
        return;
    /* The first byte's 256 sums add up to the node's total. */
    const pgb_node_sums sums = pgb_node_sums_at(&histograms, node.slot);
    const pgb_sum warp_total = warp_sum(sums.packed[threadIdx.x], 1);
    if (lane() == 0)
        warp_totals[threadIdx.x / WARP] = warp_total;
    __syncthreads();
    pgb_sum total{};
    for (const pgb_sum part : warp_totals)
        total = pgb_sum_add(total, part);

    Search search{pgb_search_start(&job.rule, total, node.range), job.rule, bound, sums, {}, 0};
    search.threshold = search.own_threshold();
    for (uint32_t first = blockIdx.x; first < job.feature_count; first += thread_count()) {
        if (RANKS_FEATURES && feature < job.feature_count)
            job.feature_gains[(size_t)blockIdx.y * job.feature_count + feature] =
                team == Team::NONE ? -1 : 0;
        if (team == Team::THREAD)
            search_feature<RANKS_FEATURES>(search, job, item, search_with_thread);
        if (IS_GENERAL)
            search.threshold = warp_max(search.threshold);
        if (threadIdx.x < 2)
            queued[threadIdx.x] = 0;
        __syncthreads();
        if (team == Team::WARP)
            queue[atomicAdd(&queued[0], 1)] = item;
        if (team == Team::BLOCK)
            queue[BLOCK_THREADS - 1 - atomicAdd(&queued[1], 1)] = item;
        __syncthreads();
        for (uint32_t i = threadIdx.x / WARP; i < queued[0]; i += WARPS)
            search_feature<RANKS_FEATURES>(search, job, queue[i], search_with_warp<IS_GENERAL>);
        for (uint32_t i = 0; IS_GENERAL && i < queued[1]; i++)
            search_feature<RANKS_FEATURES>(search, job, queue[BLOCK_THREADS - 1 - i],
                                           search_with_block);
        __syncthreads();
        feature += thread_count();
        team = look_up<IS_GENERAL>(histograms, job, feature, item);
    }
    write_part_best(job, search.candidate.best, part_bests);
    if (thread_number() == 0)
        job.candidates[blockIdx.y].total = total;
}

__global__ void pick_best_kernel(pgb_histograms histograms, pgb_split_job job,
                                 const pgb_split *part_bests, unsigned parts)
{
    if (job.nodes[blockIdx.x].slot != PGB_NO_SLOT)
        pick_best(histograms, job, part_bests, parts);
}

/* Returns how many blocks share a node's features. Few nodes need many to fill the GPU. With many
 * nodes, a warp takes several features, and so starts most of them with a high threshold. */
unsigned search_parts(const Gpu &gpu, const pgb_histograms &histograms, const pgb_split_job &job)
{
    const uint64_t most =
        pgb_divide_up(job.feature_count, histograms.layout.sparse_bins > TILE_BINS ? 1 : WARPS);
    const uint64_t least = pgb_divide_up(pgb_histogram_sums(&histograms), 16 * WARPS * TILE_BINS);
    const uint64_t filling = 2 * gpu.multiprocessors / job.node_count;
    return (unsigned)pgb_clamp(pgb_min(pgb_max(filling, least), most), 1, PGB_GPU_SEARCH_PARTS);
}

void evaluate_splits(pgb_backend *self, const pgb_histograms *histograms, const pgb_split_job *job)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    const unsigned parts = search_parts(gpu, *histograms, *job);
    pgb_split *part_bests = static_cast<pgb_split *>(histograms->scratch);
    using Kernel = void (*)(pgb_histograms, pgb_split_job, ScoreBound, pgb_split *);
    const Kernel kernels[2][2] = {{evaluate_kernel<false, false>, evaluate_kernel<false, true>},
                                  {evaluate_kernel<true, false>, evaluate_kernel<true, true>}};
    const bool is_general = job->set_bytes > 0 || histograms->layout.sparse_bins > 0;
    gpu.launch(kernels[is_general][job->feature_gains != nullptr], dim3(parts, job->node_count),
               BLOCK_THREADS, 0, *histograms, *job, ScoreBound(job->rule), part_bests);
    if (parts > 1 || job->set_bytes > 0)
        gpu.launch(pick_best_kernel, job->node_count, job->set_bytes > 0 ? BLOCK_THREADS : WARP, 0,
                   *histograms, *job, part_bests, parts);
}

} // namespace

void pgb_cuda_split_ops(Gpu &gpu)
{
    gpu.backend.ops.evaluate_splits = evaluate_splits;
}
