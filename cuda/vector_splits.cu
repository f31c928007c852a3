/* Searches histograms for the best splits of a tree with vector leaves. A warp takes a feature, and
 * each lane adds up one bin's candidates over the outputs. The CPU reference is
 * lib/cpu/vector_splits.c. */
#include "search.cuh"

namespace
{

/* What a warp keeps for one output of the feature that it is searching. */
struct Running {
    pgb_sum missing;
    pgb_sum before; /* the sum of the bins that are done */
};

extern __shared__ Running running_sums[];

/* Node blockIdx.y of a job. */
struct Node {
    const pgb_histograms &histograms;
    const pgb_split_job &job;
    uint32_t outputs;
    pgb_split_node node;
    const pgb_output_sums *totals;

    __device__ pgb_node_sums sums(uint32_t output) const
    {
        return pgb_output_sums_at(&histograms, node.slot, output);
    }

    __device__ void add(pgb_vector_candidates &candidates, uint32_t output, pgb_field field,
                        bool has_missing, pgb_sum side, pgb_sum missing) const
    {
        const pgb_split_rule rule = pgb_output_rule(job.rule, job.output_scales[output]);
        pgb_add_output(&candidates, &rule, node.range, field, has_missing, side, missing,
                       totals[output].total);
    }
};

/* A warp adds up output blockIdx.x of node blockIdx.y. CPU reference: sum_totals. */
__global__ void sum_totals_kernel(pgb_histograms histograms, pgb_split_job job)
{
    const pgb_node_sums sums =
        pgb_output_sums_at(&histograms, job.nodes[blockIdx.y].slot, blockIdx.x);
    pgb_field first_byte{};
    first_byte.bits = 8;
    const pgb_sum total = sum_bins(sums, first_byte, 0, PGB_BYTE_VALUES);
    if (threadIdx.x == 0)
        job.output_sums[blockIdx.y * gridDim.x + blockIdx.x].total = total;
}

/* Searches a sparse feature of a few bins with one thread, which adds them up again for each. */
__device__ void search_with_thread(pgb_vector_search &search, const Node &node, uint32_t feature,
                                   pgb_field field)
{
    const auto missing = [&](uint32_t output) {
        return pgb_missing_sum(node.sums(output), field, node.totals[output].total);
    };
    bool has_missing = false;
    for (uint32_t output = 0; output < node.outputs && !has_missing; output++)
        has_missing = !pgb_sum_is_zero(missing(output));
    for (uint32_t bin = 0; bin < field.bins; bin++) {
        pgb_vector_candidates candidates{};
        for (uint32_t output = 0; output < node.outputs; output++) {
            pgb_sum side{};
            for (uint32_t i = field.categorical ? bin : 0; i < bin + field.categorical; i++)
                side = pgb_sum_add(side, feature_sums(node.sums(output), field)[i]);
            node.add(candidates, output, field, has_missing, side, missing(output));
        }
        pgb_vector_search_try(&search, &candidates, feature, field, bin);
    }
}

/* CPU reference: search_feature. */
__device__ void search_with_warp(pgb_vector_search &search, const Node &node, uint32_t feature)
{
    const pgb_field field = pgb_job_field(&node.job, blockIdx.y, feature);
    Running *running = running_sums + threadIdx.x / WARP * node.outputs;
    bool has_missing = false;
    __syncwarp();
    for (uint32_t output = 0; output < node.outputs; output++) {
        const pgb_sum missing = missing_sum(node.sums(output), field, node.totals[output].total);
        has_missing |= !pgb_sum_is_zero(missing);
        if (lane() == 0)
            running[output] = {missing, {}};
    }
    for (uint32_t first = 0; first < field.bins; first += WARP) {
        const uint32_t bin = first + lane();
        const auto load = [&](uint32_t output) {
            const pgb_node_sums sums = node.sums(output);
            return shares_byte(field) ? lane_code_sum(sums, field)
                                      : feature_sums(sums, field)[min(bin, field.bins - 1U)];
        };
        pgb_vector_candidates candidates{};
        pgb_sum next = load(0);
        __syncwarp();
        for (uint32_t output = 0; output < node.outputs; output++) {
            const pgb_sum own = next;
            if (output + 1 < node.outputs)
                next = load(output + 1); /* early, to hide its latency */
            const Running sums = running[output];
            const pgb_sum below = pgb_sum_add(sums.before, sum_of_earlier_lanes(own));
            __syncwarp();
            if (lane() == WARP - 1)
                running[output].before = pgb_sum_add(below, own);
            node.add(candidates, output, field, has_missing, field.categorical ? own : below,
                     sums.missing);
        }
        if (bin < field.bins)
            pgb_vector_search_try(&search, &candidates, feature, field, bin);
    }
}

/* Evaluates splits for node blockIdx.y. Adjacent features go to different warps. Each thread looks
 * up one at a time, and searches it or has its warp do so. CPU reference: search_part. */
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    evaluate_kernel(const __grid_constant__ pgb_histograms histograms,
                    const __grid_constant__ pgb_split_job job, pgb_split *part_bests)
{
    const uint32_t outputs = 1 + histograms.more_outputs;
    const Node node{histograms, job, outputs, job.nodes[blockIdx.y],
                    job.output_sums + blockIdx.y * outputs};
    pgb_vector_search search = pgb_vector_search_start(&job.rule, node.node.range,
                                                       job.output_scales, node.totals, outputs);
    const uint32_t warps = thread_count() / WARP;
    for (uint32_t first = threadIdx.x / WARP * gridDim.x + blockIdx.x; first < job.feature_count;
         first += thread_count()) {
        const uint32_t own = first + lane() * warps;
        const bool is_allowed =
            own < job.feature_count && pgb_job_allows(&histograms, &job, blockIdx.y, own);
        const pgb_field field = is_allowed ? pgb_job_field(&job, blockIdx.y, own) : pgb_field{};
        const bool is_small = field.bits == 0 && field.bins <= THREAD_BINS;
        if (is_allowed && is_small)
            search_with_thread(search, node, own, field);
        for (uint32_t lanes = __ballot_sync(ALL_LANES, !is_small); lanes; lanes &= lanes - 1)
            search_with_warp(search, node, first + (__ffs(lanes) - 1) * warps);
    }
    write_part_best(job, search.best, part_bests);
}

/* A block picks one node's best split, and its warps write each output's left sum. CPU reference:
 * finish_split. */
__global__ void finish_kernel(pgb_histograms histograms, pgb_split_job job,
                              const pgb_split *part_bests, unsigned parts)
{
    pick_best(histograms, job, part_bests, parts);
    const pgb_split split = job.candidates[blockIdx.x].best;
    const pgb_field field = pgb_job_field(&job, blockIdx.x, split.feature);
    const uint32_t outputs = 1 + histograms.more_outputs;
    for (uint32_t output = threadIdx.x / WARP; split.gain > 0 && output < outputs;
         output += WARPS) {
        const pgb_node_sums sums =
            pgb_output_sums_at(&histograms, job.nodes[blockIdx.x].slot, output);
        pgb_output_sums &result = job.output_sums[blockIdx.x * outputs + output];
        const pgb_sum side =
            sum_bins(sums, field, field.categorical ? split.bin : 0, split.bin + field.categorical);
        const pgb_sum missing = missing_sum(sums, field, result.total);
        if (lane() == 0)
            result.left = pgb_left_sum(field, split.missing_left, side, missing, result.total);
    }
}

void evaluate_vector_splits(pgb_backend *self, const pgb_histograms *histograms,
                            const pgb_split_job *job)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    const unsigned outputs = 1 + histograms->more_outputs;
    /* Blocks are as small as the features allow, which spreads a few nodes over the whole GPU. */
    const unsigned warps =
        (unsigned)pgb_clamp(pgb_divide_up(job->feature_count, PGB_GPU_SEARCH_PARTS), 1,
                            pgb_min(WARPS, PGB_MAX_VECTOR_OUTPUTS / outputs));
    const unsigned parts =
        (unsigned)pgb_min(pgb_divide_up(job->feature_count, warps), PGB_GPU_SEARCH_PARTS);
    pgb_split *part_bests = static_cast<pgb_split *>(histograms->scratch);
    gpu.launch(sum_totals_kernel, dim3(outputs, job->node_count), WARP, 0, *histograms, *job);
    gpu.launch(evaluate_kernel, dim3(parts, job->node_count), warps * WARP,
               warps * outputs * sizeof(Running), *histograms, *job, part_bests);
    gpu.launch(finish_kernel, job->node_count, BLOCK_THREADS, 0, *histograms, *job, part_bests,
               parts);
}

} // namespace

void pgb_cuda_vector_split_ops(Gpu &gpu)
{
    gpu.backend.ops.evaluate_vector_splits = evaluate_vector_splits;
}
