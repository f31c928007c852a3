/* The variance of each leaf, as in PGBM (Sprangers, Schelter and de Rijke 2021). A leaf's value is
 * a mean gradient divided by a mean hessian, so its variance follows from their variances and
 * covariance over the leaf's rows. Those moments are summed by the usual histogram passes. */
#include <float.h>

#include "tree/builder.h"

/* Returns the first-order variance of a leaf's weight. It is arranged so as not to divide by
 * the mean gradient, which may be 0. For the n / (n - 1) correction, the number of rows n is
 * taken to be the leaf's total row weight divided by `mean_weight`. */
static double weight_variance(double sums[PGB_MOMENTS_COUNT][2], double lambda, double mean_weight)
{
    const double weight = sums[PGB_PRODUCT_AND_ONE][1];
    if (weight <= mean_weight || sums[PGB_DERIVATIVES][1] + lambda == 0)
        return 0;
    const double gradient = sums[PGB_DERIVATIVES][0] / weight;
    const double hessian = sums[PGB_DERIVATIVES][1] / weight;
    const double divisor = hessian + lambda / weight;
    const double ratio = gradient / divisor;
    const double gradient_variance = sums[PGB_SQUARES][0] / weight - gradient * gradient;
    const double hessian_variance = sums[PGB_SQUARES][1] / weight - hessian * hessian;
    const double covariance = sums[PGB_PRODUCT_AND_ONE][0] / weight - gradient * hessian;
    return (gradient_variance - 2 * ratio * covariance + ratio * ratio * hessian_variance) /
           (divisor * divisor) * weight / (weight - mean_weight);
}

float pgb_leaf_variance(const struct pgb_grower *grower, double eta,
                        double sums[PGB_MOMENTS_COUNT][2])
{
    const double variance = weight_variance(sums, grower->job.rule.lambda, grower->mean_weight);
    return (float)fmin(fmax(variance * eta * eta, 0), FLT_MAX);
}

/* Sums each kind of moment over the rows of each assigned leaf, into grower->moments. Only node
 * totals are needed, so the split job has no features. */
static pgb_status sum_moments(const struct pgb_tree_builder *builder)
{
    struct pgb_grower *grower = builder->grower;
    for (enum pgb_moments moments = 0; moments < PGB_MOMENTS_COUNT; moments++) {
        PGB_TRY(pgb_quantize_and_build_histograms(builder, NULL, moments, true));
        const struct pgb_split_job job = {.rule = grower->job.rule,
                                          .node_count = grower->histograms.task_count,
                                          .nodes = grower->job.nodes,
                                          .candidates = grower->job.candidates};
        pgb_device_send(grower->backend, (void *)job.nodes, grower->nodes,
                        job.node_count * sizeof *job.nodes);
        PGB_TRY(pgb_reduce_histograms(&grower->reducer, &grower->histograms, builder->error));
        PGB_TRY(pgb_evaluate_splits(grower, &grower->histograms, &job, builder->error));
        for (uint32_t i = 0; i < job.node_count; i++) {
            grower->moments[i][moments][0] =
                (double)grower->candidates[i].total.gradient * job.rule.gradient_unit;
            grower->moments[i][moments][1] = pgb_hessian(&job.rule, grower->candidates[i].total);
        }
    }
    return PGB_OK;
}

/* Gives histogram tasks to as many leaves as fit, from node `first` on. Returns the first node that
 * is left for the next batch. */
static uint32_t assign_leaves(const struct pgb_tree_builder *builder, uint32_t first)
{
    struct pgb_grower *grower = builder->grower;
    const struct pgb_tree *tree = pgb_current_tree(builder);
    grower->histograms.task_count = 0;
    pgb_tree_buffer_begin_chunk(grower->tree_buffer, 0);
    uint32_t node = first;
    for (; node < tree->node_count && grower->histograms.task_count < grower->slots; node++) {
        pgb_model_trim_memory(builder->model, tree->root + node);
        if (builder->model->nodes[tree->root + node].left)
            continue;
        struct pgb_device_node *leaf = pgb_tree_buffer_add_path(grower->tree_buffer, builder->model,
                                                                builder->format, tree, node);
        if (!leaf)
            break;
        const uint32_t slot = grower->histograms.task_count;
        grower->nodes[slot] = (struct pgb_split_node){.slot = slot};
        pgb_add_histogram_task(grower, leaf, slot, PGB_NO_SLOT);
    }
    pgb_tree_buffer_upload(grower->tree_buffer, 0, grower->tree_buffer->used);
    return node;
}

pgb_status pgb_compute_leaf_variances(struct pgb_tree_builder *builder)
{
    struct pgb_grower *grower = builder->grower;
    struct pgb_node *nodes = builder->model->nodes + builder->root;
    builder->chunked = builder->renumbered = true;
    const struct pgb_layout layout = grower->histograms.layout;
    /* Any byte's histogram adds up to the node's total, so only the row's first word is summed. */
    grower->histograms.layout = (struct pgb_layout){.packed_bytes = sizeof(uint32_t)};
    for (uint32_t node = 0; node < pgb_current_tree(builder)->node_count;) {
        const uint32_t end = assign_leaves(builder, node);
        PGB_TRY(sum_moments(builder));
        for (uint32_t slot = 0; node < end; node++)
            if (!nodes[node].left)
                nodes[node].variance =
                    pgb_leaf_variance(grower, builder->eta, grower->moments[slot++]);
    }
    grower->histograms.layout = layout;
    return PGB_OK;
}
