/* Split evaluation on the CPU for trees with vector leaves. */
#include "cpu/cpu.h"

enum {
    MAX_PARTS = 64,
};

struct work {
    struct pgb_cpu *cpu;
    const struct pgb_histograms *histograms;
    const struct pgb_split_job *job;
    uint32_t outputs;
    size_t parts; /* how many parallel parts each node's features are divided into */
};

static void sum_totals(void *context, size_t node, unsigned worker)
{
    const struct work *work = context;
    work->job->candidates[node] = (struct pgb_split_candidate){0};
    for (uint32_t output = 0; output < work->outputs; output++) {
        const struct pgb_node_sums sums =
            pgb_output_sums_at(work->histograms, work->job->nodes[node].slot, output);
        struct pgb_sum total = {0, 0};
        for (int value = 0; value < PGB_BYTE_VALUES; value++)
            total = pgb_sum_add(total, sums.packed[value]);
        work->job->output_sums[node * work->outputs + output].total = total;
    }
}

/* A threshold just after an empty bin is skipped, because it ties with the previous threshold,
 * which wins ties. */
static void search_feature(struct pgb_vector_search *search, const struct work *work, size_t node,
                           uint32_t feature)
{
    const struct pgb_split_job *job = work->job;
    const struct pgb_field field = pgb_job_field(job, node, feature);
    const struct pgb_output_sums *totals = job->output_sums + node * work->outputs;
    const uint32_t slot = job->nodes[node].slot;
    struct pgb_sum missing[PGB_MAX_VECTOR_OUTPUTS];
    struct pgb_sum below[PGB_MAX_VECTOR_OUTPUTS];
    bool has_missing = false;
    for (uint32_t output = 0; output < work->outputs; output++) {
        missing[output] = pgb_missing_sum(pgb_output_sums_at(work->histograms, slot, output), field,
                                          totals[output].total);
        below[output] = (struct pgb_sum){0, 0};
        has_missing |= !pgb_sum_is_zero(missing[output]);
    }
    bool repeats = false;
    for (uint32_t bin = 0; bin < field.bins; bin++) {
        struct pgb_vector_candidates candidates = {0};
        bool is_empty = true;
        for (uint32_t output = 0; output < work->outputs; output++) {
            const struct pgb_split_rule rule =
                pgb_output_rule(job->rule, job->output_scales[output]);
            const struct pgb_sum own =
                pgb_code_sum(pgb_output_sums_at(work->histograms, slot, output), field, bin);
            if (!repeats)
                pgb_add_output(&candidates, &rule, job->nodes[node].range, field, has_missing,
                               field.categorical ? own : below[output], missing[output],
                               totals[output].total);
            below[output] = pgb_sum_add(below[output], own);
            is_empty &= pgb_sum_is_zero(own);
        }
        pgb_vector_search_try(search, &candidates, feature, field, bin);
        repeats = is_empty && !field.categorical;
    }
}

static void search_part(void *context, size_t task, unsigned worker)
{
    const struct work *work = context;
    const struct pgb_split_job *job = work->job;
    const size_t node = task / work->parts;
    struct pgb_vector_search search =
        pgb_vector_search_start(&job->rule, job->nodes[node].range, job->output_scales,
                                job->output_sums + node * work->outputs, work->outputs);
    for (size_t feature = task % work->parts; feature < job->feature_count; feature += work->parts)
        if (pgb_job_allows(work->histograms, job, node, (uint32_t)feature))
            search_feature(&search, work, node, (uint32_t)feature);

    pthread_mutex_lock(&work->cpu->lock);
    if (pgb_split_beats(&search.best, &job->candidates[node].best))
        job->candidates[node].best = search.best;
    pthread_mutex_unlock(&work->cpu->lock);
}

/* Writes each output's left sum under a node's best split, and the split's category set. */
static void finish_split(void *context, size_t node, unsigned worker)
{
    const struct work *work = context;
    const struct pgb_split_job *job = work->job;
    const struct pgb_split *split = &job->candidates[node].best;
    const struct pgb_field field = pgb_job_field(job, node, split->feature);
    const uint32_t slot = job->nodes[node].slot;
    for (uint32_t output = 0; split->gain > 0 && output < work->outputs; output++) {
        const struct pgb_node_sums sums = pgb_output_sums_at(work->histograms, slot, output);
        struct pgb_output_sums *result = &job->output_sums[node * work->outputs + output];
        struct pgb_sum side = {0, 0};
        for (uint32_t bin = field.categorical ? split->bin : 0;
             bin < (uint32_t)split->bin + field.categorical; bin++)
            side = pgb_sum_add(side, pgb_code_sum(sums, field, bin));
        result->left = pgb_left_sum(field, split->missing_left, side,
                                    pgb_missing_sum(sums, field, result->total), result->total);
    }
    for (uint32_t byte = 0; byte < job->set_bytes; byte++)
        job->sets[node * job->set_bytes + byte] =
            pgb_set_byte(&job->rule, pgb_node_sums_at(work->histograms, slot), field, split, byte);
}

static void evaluate_vector_splits(struct pgb_backend *self,
                                   const struct pgb_histograms *histograms,
                                   const struct pgb_split_job *job)
{
    struct work work = {pgb_cpu_of(self), histograms, job, 1 + histograms->more_outputs,
                        pgb_clamp(job->feature_count / 2, 1, MAX_PARTS)};
    pgb_pool_run(work.cpu->pool, job->node_count, sum_totals, &work);
    pgb_pool_run(work.cpu->pool, job->node_count * work.parts, search_part, &work);
    pgb_pool_run(work.cpu->pool, job->node_count, finish_split, &work);
}

void pgb_cpu_vector_split_ops(struct pgb_backend_ops *ops)
{
    ops->evaluate_vector_splits = evaluate_vector_splits;
}
