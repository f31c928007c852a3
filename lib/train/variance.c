/* The variance of each leaf, as in PGBM (Sprangers, Schelter and de Rijke 2021). A leaf's value is
 * the ratio of a mean gradient to a mean hessian, and its variance follows from how the two vary
 * among its rows. Their moments are summed as pairs, like the derivatives themselves. */
#include <float.h>

#include "train/growth.h"

/* Weights count as rows once their mean over the data is 1. */
static double leaf_variance(double sums[PGB_MOMENTS_COUNT][2], double lambda, double mean_weight)
{
    const double weight = sums[PGB_PRODUCT_AND_ONE][1];
    if (weight <= mean_weight || sums[PGB_DERIVATIVES][1] + lambda == 0)
        return 0;
    const double gradient = sums[PGB_DERIVATIVES][0] / weight;
    const double hessian = sums[PGB_DERIVATIVES][1] / weight;
    const double divisor = hessian + lambda / weight;
    const double ratio = gradient / divisor;
    const double of_gradients = sums[PGB_SQUARES][0] / weight - gradient * gradient;
    const double of_hessians = sums[PGB_SQUARES][1] / weight - hessian * hessian;
    const double covariance = sums[PGB_PRODUCT_AND_ONE][0] / weight - gradient * hessian;
    return (of_gradients - 2 * ratio * covariance + ratio * ratio * of_hessians) /
           (divisor * divisor) * weight / (weight - mean_weight);
}

/* Only the totals are wanted, so one word of the row is summed and no feature is searched. */
static pgb_status sum_moments(const struct pgb_growth *growth)
{
    struct pgb_grower *grower = growth->grower;
    for (enum pgb_moments moments = 0; moments < PGB_MOMENTS_COUNT; moments++) {
        PGB_TRY(pgb_sum_new_pairs(growth, NULL, moments, true));
        const struct pgb_split_job job = {.rule = grower->job.rule,
                                          .node_count = grower->histograms.build_count,
                                          .nodes = grower->job.nodes,
                                          .verdicts = grower->job.verdicts};
        pgb_device_send(grower->backend, (void *)job.nodes, grower->nodes,
                        job.node_count * sizeof *job.nodes);
        PGB_TRY(pgb_judge_nodes(growth, &job));
        for (uint32_t i = 0; i < job.node_count; i++) {
            grower->moments[i][moments][0] =
                (double)grower->verdicts[i].total.gradient * job.rule.gradient_unit;
            grower->moments[i][moments][1] = pgb_hessian(&job.rule, grower->verdicts[i].total);
        }
    }
    return PGB_OK;
}

/* Gives a build to as many leaves from node `first` on as fit, and returns the node after them. */
static uint32_t assign_leaves(const struct pgb_growth *growth, uint32_t first)
{
    struct pgb_grower *grower = growth->grower;
    const struct pgb_tree *tree = pgb_growing_tree(growth);
    grower->histograms.build_count = 0;
    pgb_routes_begin_piece(grower->routes, 0);
    uint32_t node = first;
    for (; node < tree->node_count && grower->histograms.build_count < grower->slots; node++) {
        pgb_model_pace(growth->model, tree->root + node);
        if (growth->model->nodes[tree->root + node].left)
            continue;
        struct pgb_route *leaf =
            pgb_routes_graft(grower->routes, growth->model, growth->stream, tree, node);
        if (!leaf)
            break;
        const uint32_t slot = grower->histograms.build_count;
        grower->nodes[slot] = (struct pgb_searched_node){.slot = slot};
        pgb_add_build(grower, leaf, (struct pgb_build){.slot = slot, .parent_slot = PGB_NO_SLOT});
    }
    pgb_routes_send(grower->routes, 0, grower->routes->used);
    return node;
}

pgb_status pgb_measure_leaves(struct pgb_growth *growth)
{
    struct pgb_grower *grower = growth->grower;
    struct pgb_node *nodes = growth->model->nodes + growth->root;
    growth->in_pieces = true;
    grower->histograms.layout = (struct pgb_layout){.packed_bytes = sizeof(uint32_t)};
    for (uint32_t node = 0; node < pgb_growing_tree(growth)->node_count;) {
        const uint32_t end = assign_leaves(growth, node);
        PGB_TRY(sum_moments(growth));
        for (uint32_t slot = 0; node < end; node++) {
            if (nodes[node].left)
                continue;
            const double variance = leaf_variance(grower->moments[slot++], grower->job.rule.lambda,
                                                  grower->mean_weight);
            nodes[node].variance =
                (float)fmin(fmax(variance * growth->eta * growth->eta, 0), FLT_MAX);
        }
    }
    grower->histograms.layout = grower->schema->layout;
    return PGB_OK;
}
