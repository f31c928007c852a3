/* Refits proposed trees: marks their refit nodes, splits those again on the sums of all the rows,
 * and rebuilds the trees. refit.h explains the method, and refit_pass.c builds the sums. */
#include "tree/refit.h"

#include <float.h>

#include "tree/builder.h"

#define NO_ORIGIN UINT32_MAX

void pgb_refit_clear(struct pgb_refit *refit, uint64_t trees_before)
{
    pgb_model_clear_trees(&refit->proposed, trees_before);
}

pgb_status pgb_refit_propose(struct pgb_refit *refit, struct pgb_stream *sample, uint32_t output,
                             pgb_error *error)
{
    struct pgb_model *proposed = &refit->proposed;
    const uint64_t tree = proposed->tree_count;
    /* The sample's margins have all the model's trees. From now on they get only those grown on
     * this sample, which are kept in `proposed` until the refit, so the count starts again. */
    if (tree == 0)
        sample->trees_applied = 0;
    if (refit->objective)
        pgb_objective_get_spreads(refit->objective,
                                  refit->spreads + pgb_model_rounds(proposed) * PGB_MAX_QUANTILES);
    PGB_TRY(pgb_grow_tree(refit->grower, sample, NULL, output, proposed, error));
    for (uint64_t i = tree; i < proposed->tree_count; i++) {
        const struct pgb_scales *scales =
            &refit->grower
                 ->last_scales[proposed->trees[i].output * PGB_MOMENTS_COUNT + PGB_DERIVATIVES];
        refit->trees[i] = (struct pgb_refit_tree){.gradient_sum = scales->gradient_sum,
                                                  .hessian_sum = scales->hessian_sum};
    }
    return PGB_OK;
}

/* Marks the refit nodes of each tree of `model`: every leaf, except that with `last_splits`, a
 * split whose children are both leaves is marked in place of them. */
static void mark_nodes(struct pgb_refit *refit, const struct pgb_model *model, bool last_splits)
{
    for (const struct pgb_tree *tree = model->trees; tree < model->trees + model->tree_count;
         tree++) {
        const struct pgb_node *nodes = model->nodes + tree->root;
        struct pgb_refit_node *marks = refit->nodes + tree->root;
        for (uint32_t node = 0; node < tree->node_count; node++) {
            const uint32_t left = nodes[node].left;
            const uint32_t parent = model->stats[tree->root + node].parent;
            const bool is_last_split = left && !nodes[left].left && !nodes[left + 1].left;
            const bool in_marked_split = node > 0 && marks[parent].is_summed;
            marks[node] = (struct pgb_refit_node){.is_summed = left ? last_splits && is_last_split
                                                                    : !in_marked_split};
        }
    }
}

bool pgb_refit_may_split(const struct pgb_refit *refit, uint64_t node)
{
    return refit->proposed.nodes[node].left || !refit->grower->params->max_leaves;
}

/* Under monotone constraints, evaluating a split needs bounds that come from the gradient sums of
 * every node in the tree. So if its histograms may take several passes, those sums come first. */
static bool needs_totals_first(const struct pgb_refit *refit)
{
    const struct pgb_grower *grower = refit->grower;
    uint64_t summed = 0;
    for (uint64_t node = 0; node < refit->proposed.node_count; node++)
        summed += refit->nodes[node].is_summed;
    return grower->constraints->monotone_signs && summed > refit->slots;
}

void pgb_refit_begin(struct pgb_refit *refit)
{
    const uint32_t features = refit->grower->refit_feature_count;
    mark_nodes(refit, &refit->proposed, features > 0);
    pgb_refit_start_sweep(refit, &refit->proposed, PGB_DERIVATIVES,
                          needs_totals_first(refit) ? 0 : features);
}

/* Evaluates the `count` slots from `first` on, into the grower's candidates. Without `search`, only
 * their totals are wanted. */
static pgb_status evaluate_slots(const struct pgb_refit *refit, uint32_t first, uint32_t count,
                                 bool search, pgb_error *error)
{
    struct pgb_grower *grower = refit->grower;
    struct pgb_split_job job = {.rule = grower->job.rule,
                                .node_count = count,
                                .nodes = grower->job.nodes,
                                .candidates = grower->job.candidates};
    if (search) {
        job.feature_count = refit->sweep.feature_count;
        job.node_stride = refit->histograms.layout.packed_bytes;
        job.fields = refit->fields + (size_t)first * job.node_stride;
        job.monotone_signs = refit->signs ? refit->signs + (size_t)first * job.node_stride : NULL;
        job.set_bytes = grower->job.set_bytes;
        job.sets = grower->job.sets;
    }
    for (uint32_t i = 0; i < count; i++)
        grower->nodes[i] = (struct pgb_split_node){
            .slot = first + i, .range = refit->nodes[refit->slot_node[first + i]].range};
    pgb_device_send(grower->backend, (void *)job.nodes, grower->nodes, count * sizeof *job.nodes);
    return pgb_evaluate_splits(grower, &refit->histograms, &job, error);
}

/* Sets the total of each refit node of `tree` that the last pass summed. */
static pgb_status read_totals(struct pgb_refit *refit, uint64_t tree, pgb_error *error)
{
    const struct pgb_grower *grower = refit->grower;
    const uint32_t end = refit->trees[tree].first_slot + refit->trees[tree].slot_count;
    for (uint32_t first = refit->trees[tree].first_slot, count = 0; first < end; first += count) {
        count = (uint32_t)pgb_min(grower->slots, end - first);
        PGB_TRY(evaluate_slots(refit, first, count, false, error));
        for (uint32_t i = 0; i < count; i++)
            refit->nodes[refit->slot_node[first + i]].total = grower->candidates[i].total;
    }
    return PGB_OK;
}

/* The bounds on the leaf weights under one child of a node's split. A monotone split divides its
 * range midway between its children's weights. On all the rows those may be in the wrong order, and
 * both children are then held to the midpoint. */
static struct pgb_range child_range(const struct pgb_grower *grower,
                                    const struct pgb_refit_node *node, bool is_right)
{
    const struct pgb_split_rule *rule = &grower->job.rule;
    const struct pgb_sum right = pgb_sum_subtract(node->total, node->left);
    return pgb_child_range(grower->constraints, node->range, node->split.feature, is_right,
                           (float)pgb_best_leaf(rule, node->left, node->range).weight,
                           (float)pgb_best_leaf(rule, right, node->range).weight);
}

/* For the splits above the refit nodes, which stay as proposed: sums their totals from the bottom
 * up, and then passes the bounds on leaf weights from the top down. */
static void complete_upper_nodes(struct pgb_refit *refit, const struct pgb_tree *tree)
{
    const struct pgb_node *proposed = refit->proposed.nodes + tree->root;
    struct pgb_refit_node *nodes = refit->nodes + tree->root;
    for (uint32_t node = tree->node_count; node-- > 0;) {
        const uint32_t left = proposed[node].left;
        if (!left || nodes[node].is_summed)
            continue;
        nodes[node].split = proposed[node];
        nodes[node].left = nodes[left].total;
        nodes[node].total = pgb_sum_add(nodes[left].total, nodes[left + 1].total);
    }
    nodes[0].range = pgb_root_range(&refit->proposed);
    for (uint32_t node = 0; node < tree->node_count; node++)
        for (int side = 0; proposed[node].left && !nodes[node].is_summed && side < 2; side++)
            nodes[proposed[node].left + side].range =
                child_range(refit->grower, &nodes[node], side);
}

/* Finds the best split, on all the rows, of each refit node of `tree` that the last pass summed. */
static pgb_status search_tree(struct pgb_refit *refit, uint64_t tree, pgb_error *error)
{
    struct pgb_grower *grower = refit->grower;
    PGB_TRY(read_totals(refit, tree, error));
    complete_upper_nodes(refit, &refit->proposed.trees[tree]);
    const struct pgb_tree_builder builder = {
        .grower = grower,
        .stream = refit->data,
        .model = &refit->proposed,
        .gain_unit = pgb_noise_gain(&grower->job.rule, PGB_GRADIENT_BITS),
        .error = error};
    const uint32_t features = refit->sweep.feature_count;
    const uint32_t end = refit->trees[tree].first_slot + refit->trees[tree].slot_count;
    for (uint32_t first = refit->trees[tree].first_slot, count = 0; features > 0 && first < end;
         first += count) {
        count = (uint32_t)pgb_min(grower->slots, end - first);
        PGB_TRY(evaluate_slots(refit, first, count, true, error));
        for (uint32_t i = 0; i < count; i++) {
            const uint64_t node = refit->slot_node[first + i];
            struct pgb_split *best = &grower->candidates[i].best;
            if (!pgb_gains_enough(&builder, i))
                continue;
            best->feature = grower->refit_features[node * features + best->feature];
            refit->nodes[node].left = best->left;
            PGB_TRY(pgb_make_split_node(&builder, i, 1, &refit->nodes[node].split));
        }
    }
    return PGB_OK;
}

/* Gives `node` of the tree being rebuilt the split that the refit chose for `from`, and appends its
 * two leaves. */
static pgb_status add_final_split(struct pgb_refit *refit, const struct pgb_tree_builder *builder,
                                  uint32_t node, const struct pgb_refit_node *from)
{
    struct pgb_model *final = &refit->final;
    const struct pgb_split_rule *rule = &refit->grower->job.rule;
    const uint32_t left = pgb_current_tree(builder)->node_count;
    const struct pgb_sum sums[2] = {from->left, pgb_sum_subtract(from->total, from->left)};
    double gain = -pgb_best_leaf(rule, from->total, from->range).score;
    for (uint32_t side = 0; side < 2; side++) {
        const struct pgb_range range = child_range(refit->grower, from, side);
        PGB_TRY(pgb_model_add_node(final, builder->error));
        pgb_set_leaf(builder, left + side, node, sums[side], range);
        gain += pgb_best_leaf(rule, sums[side], range).score;
        refit->origins[left + side] = from->is_summed ? NO_ORIGIN : from->split.left + side;
    }
    final->nodes[builder->root + node] = from->split;
    final->nodes[builder->root + node].left = left;
    final->stats[builder->root + node].gain = (float)fmin(fmax(gain, 0), FLT_MAX);
    if (from->split.category_count == 0)
        return PGB_OK;
    return pgb_model_add_categories(final, builder->root + node,
                                    refit->proposed.categories + from->split.first_category,
                                    from->split.category_count, builder->error);
}

/* Appends the final version of a proposed tree to `final`, breadth first. */
static pgb_status rebuild_tree(struct pgb_refit *refit, uint64_t index, pgb_error *error)
{
    const struct pgb_tree *proposed = &refit->proposed.trees[index];
    const struct pgb_refit_node *nodes = refit->nodes + proposed->root;
    struct pgb_tree_builder builder;
    pgb_refit_set_rule(refit, index);
    PGB_TRY(pgb_begin_tree(&builder, refit->grower, refit->data, &refit->final, proposed->output,
                           error));
    pgb_set_leaf(&builder, 0, 0, nodes[0].total, nodes[0].range);
    refit->origins[0] = 0;
    for (uint32_t node = 0; node < pgb_current_tree(&builder)->node_count; node++) {
        const uint32_t origin = refit->origins[node];
        if (origin != NO_ORIGIN && nodes[origin].split.left)
            PGB_TRY(add_final_split(refit, &builder, node, &nodes[origin]));
    }
    return PGB_OK;
}

/* With vector leaves, gives each split of a round's trees the gain of all of them. */
static void share_gains(const struct pgb_model *model)
{
    const uint32_t outputs = model->objective.outputs;
    for (const struct pgb_tree *first = model->trees; first < model->trees + model->tree_count;
         first += outputs) {
        for (uint32_t node = 0; node < first->node_count; node++) {
            double gain = 0;
            for (uint32_t output = 0; output < outputs; output++)
                gain += model->stats[first[output].root + node].gain;
            for (uint32_t output = 0; output < outputs; output++)
                model->stats[first[output].root + node].gain = pgb_saturated(gain);
        }
    }
}

/* Converts the totals of the leaves of a final tree into one kind of their moments. */
static pgb_status read_moments(struct pgb_refit *refit, uint64_t tree, pgb_error *error)
{
    const struct pgb_split_rule *rule = &refit->grower->job.rule;
    PGB_TRY(read_totals(refit, tree, error));
    for (uint32_t i = 0; i < refit->trees[tree].slot_count; i++) {
        const uint32_t node = refit->slot_node[refit->trees[tree].first_slot + i];
        double *sums = refit->moments[node][refit->sweep.moments];
        sums[0] = (double)refit->nodes[node].total.gradient * rule->gradient_unit;
        sums[1] = pgb_hessian(rule, refit->nodes[node].total);
    }
    return PGB_OK;
}

/* Sets the variance of each final leaf, with a sweep over all the rows for each kind of moment. */
static pgb_status compute_variances(struct pgb_refit *refit, pgb_error *error)
{
    struct pgb_model *final = &refit->final;
    mark_nodes(refit, final, false);
    for (enum pgb_moments moments = 0; moments < PGB_MOMENTS_COUNT; moments++) {
        pgb_refit_start_sweep(refit, final, moments, 0);
        PGB_TRY(pgb_refit_pass(refit, NULL, error));
        PGB_TRY(pgb_refit_end_sweep(refit, read_moments, error));
    }
    for (uint64_t tree = 0; tree < final->tree_count; tree++) {
        const double eta = pgb_tree_eta(refit->grower, final, tree);
        const uint64_t root = final->trees[tree].root;
        for (uint64_t node = root; node < root + final->trees[tree].node_count; node++)
            if (!final->nodes[node].left)
                final->nodes[node].variance =
                    pgb_leaf_variance(refit->grower, eta, refit->moments[node]);
    }
    return PGB_OK;
}

pgb_status pgb_refit_finish(struct pgb_refit *refit, pgb_error *error)
{
    const uint32_t features = refit->grower->refit_feature_count;
    PGB_TRY(pgb_refit_end_sweep(refit, search_tree, error));
    if (refit->sweep.feature_count < features) {
        pgb_refit_start_sweep(refit, &refit->proposed, PGB_DERIVATIVES, features);
        PGB_TRY(pgb_refit_pass(refit, NULL, error));
        PGB_TRY(pgb_refit_end_sweep(refit, search_tree, error));
    }
    pgb_model_clear_trees(&refit->final, refit->proposed.trees_before);
    for (uint64_t tree = 0; tree < refit->proposed.tree_count; tree++)
        PGB_TRY(rebuild_tree(refit, tree, error));
    if (refit->final.vector_leaves)
        share_gains(&refit->final);
    return refit->grower->params->uncertainty ? compute_variances(refit, error) : PGB_OK;
}
