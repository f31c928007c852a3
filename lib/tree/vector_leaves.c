/* What the grower does differently for a tree with vector leaves. While the tree grows, the model
 * holds its structure, and each node's outputs wait in a store. At the end it becomes a tree for
 * each output, so margins and prediction treat them as ordinary trees. */
#include "tree/builder.h"

static struct pgb_node_output *outputs_of(const struct pgb_grower *grower, uint32_t node)
{
    if (node % PGB_TRIM_INTERVAL_NODES == 0)
        pgb_store_release_memory(&grower->vector.store);
    return (struct pgb_node_output *)grower->vector.store.bytes +
           (size_t)node * grower->tree_outputs;
}

double pgb_vector_noise_gain(const struct pgb_grower *grower)
{
    double gain = 0;
    for (uint32_t output = 0; output < grower->tree_outputs; output++) {
        const struct pgb_split_rule rule =
            pgb_output_rule(grower->job.rule, grower->vector.scales[output]);
        gain += pgb_noise_gain(&rule, grower->gradient_bits);
    }
    return ldexp(1, ilogb(gain));
}

bool pgb_vector_gains_enough(const struct pgb_tree_builder *builder, uint32_t place)
{
    const struct pgb_grower *grower = builder->grower;
    const struct pgb_vector_search search = pgb_vector_search_start(
        &grower->job.rule, grower->nodes[place].range, grower->vector.scales,
        grower->vector.sums + (size_t)place * grower->tree_outputs, grower->tree_outputs);
    return pgb_gain_is_enough(grower->candidates[place].best.gain, search.unsplit_score,
                              (struct pgb_min_gain){grower->params->gamma, builder->gain_unit});
}

/* Until the tree is finished, a node's hessian is that of all its outputs, by which the grower
 * chooses the smaller child. Left children have odd numbers. */
pgb_status pgb_set_vector_leaf(const struct pgb_tree_builder *builder, uint32_t node,
                               uint32_t parent, uint32_t place)
{
    struct pgb_grower *grower = builder->grower;
    const uint32_t count = grower->tree_outputs;
    PGB_TRY(pgb_store_reserve(
        &grower->vector.store, ((size_t)node + 1) * count * sizeof(struct pgb_node_output),
        grower->vector.allowance_bytes, grower->params->text.scratch, builder->error));
    struct pgb_node_output *outputs = outputs_of(grower, node);
    double hessian = 0;
    for (uint32_t output = 0; output < count; output++) {
        const struct pgb_split_rule rule =
            pgb_output_rule(grower->job.rule, grower->vector.scales[output]);
        const struct pgb_output_sums sums = grower->vector.sums[(size_t)place * count + output];
        const struct pgb_sum sum = node == 0  ? sums.total
                                   : node % 2 ? sums.left
                                              : pgb_sum_subtract(sums.total, sums.left);
        outputs[output] = (struct pgb_node_output){
            pgb_saturated(pgb_best_leaf(&rule, sum, grower->nodes[place].range).weight),
            pgb_saturated(pgb_hessian(&rule, sum))};
        hessian += outputs[output].hessian;
    }
    builder->model->stats[builder->root + node] =
        (struct pgb_node_stats){.parent = parent, .hessian = pgb_saturated(hessian)};
    return PGB_OK;
}

void pgb_move_vector_node(const struct pgb_grower *grower, uint32_t to, uint32_t from)
{
    memmove(outputs_of(grower, to), outputs_of(grower, from),
            grower->tree_outputs * sizeof(struct pgb_node_output));
}

/* Gives the model's last tree the leaves, weights and hessians of `output`. */
static void write_output(const struct pgb_tree_builder *builder, uint32_t output)
{
    struct pgb_model *model = builder->model;
    const struct pgb_tree *tree = pgb_current_tree(builder);
    for (uint32_t node = 0; node < tree->node_count; node++) {
        const size_t index = tree->root + node;
        const struct pgb_node_output own = outputs_of(builder->grower, node)[output];
        pgb_model_trim_memory(model, index);
        model->stats[index].weight = own.weight;
        model->stats[index].hessian = own.hessian;
        if (!model->nodes[index].left)
            model->nodes[index].value = pgb_saturated(own.weight * builder->eta);
    }
}

/* Each copy of a categorical split gets its own list, as in any other model. */
static pgb_status copy_node(const struct pgb_tree_builder *builder, size_t from)
{
    struct pgb_model *model = builder->model;
    const size_t to = model->node_count;
    PGB_TRY(pgb_model_add_node(model, builder->error));
    const struct pgb_node node = model->nodes[to] = model->nodes[from];
    model->stats[to] = model->stats[from];
    if (node.category_count == 0)
        return PGB_OK;
    uint16_t *categories = builder->grower->categories; /* appending may move the model's own */
    memcpy(categories, model->categories + node.first_category,
           node.category_count * sizeof *categories);
    return pgb_model_add_categories(model, to, categories, node.category_count, builder->error);
}

pgb_status pgb_finish_vector_tree(const struct pgb_tree_builder *builder)
{
    const uint32_t node_count = pgb_current_tree(builder)->node_count;
    write_output(builder, 0);
    for (uint32_t output = 1; output < builder->grower->tree_outputs; output++) {
        PGB_TRY(pgb_model_add_tree(builder->model, output, builder->error));
        for (uint32_t node = 0; node < node_count; node++)
            PGB_TRY(copy_node(builder, builder->root + node));
        write_output(builder, output);
    }
    return PGB_OK;
}
