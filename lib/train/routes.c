/* From the model's nodes to routes. */
#include "train/routes.h"

#include "model/objective.h"

void pgb_routes_list(struct pgb_routes *routes, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", routes->host, routes->capacity);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", routes->device, routes->capacity);
}

/* A threshold is one of its feature's cuts, so comparing bins sends every row the same way. */
static struct pgb_route compile(const struct pgb_node *node, const struct pgb_schema *schema,
                                uint32_t child_offset)
{
    if (!node->left)
        return (struct pgb_route){.operand = pgb_float_bits(node->value), .build = PGB_NO_BUILD};
    const struct pgb_field field = schema->fields[node->feature];
    const float *cuts = pgb_schema_cuts(schema, node->feature);
    return (struct pgb_route){
        .left = node->left + child_offset,
        .operand = field.first_bit,
        .first_right = (uint16_t)pgb_find_bin(cuts, field.bins, node->value),
        .missing_code = field.bins,
        .bits = field.bits,
        .missing_left = (uint8_t)node->missing_left,
        .build = PGB_NO_BUILD,
    };
}

void pgb_routes_compile_growing(struct pgb_routes *routes, const struct pgb_model *model,
                                const struct pgb_schema *schema, uint32_t first)
{
    const struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    for (uint32_t node = first; node < tree->node_count; node++)
        routes->host[node] = compile(&model->nodes[tree->root + node], schema, 0);
}

void pgb_routes_send(const struct pgb_routes *routes, uint64_t first, uint64_t end)
{
    pgb_device_send(routes->backend, routes->device + first, routes->host + first,
                    (end - first) * sizeof *routes->host);
}

struct pgb_update pgb_routes_last_round(struct pgb_routes *routes, const struct pgb_model *model,
                                        const struct pgb_schema *schema)
{
    struct pgb_update update = {
        .task = model->task,
        .base_margin = pgb_base_margin(model->task.objective, model->base_score),
    };
    if (model->tree_count == 0)
        return update;
    /* The roots come first, then each tree's other nodes. */
    const uint32_t outputs = model->task.outputs;
    uint32_t used = outputs;
    for (uint32_t output = 0; output < outputs; output++) {
        const struct pgb_tree *tree = &model->trees[model->tree_count - outputs + output];
        const uint32_t offset = used - 1;
        for (uint32_t node = 0; node < tree->node_count; node++)
            routes->host[node ? used++ : output] =
                compile(&model->nodes[tree->root + node], schema, offset);
    }
    pgb_routes_send(routes, 0, used);
    update.rounds = 1;
    update.routes_a_round = used;
    update.routes = routes->device;
    return update;
}

void pgb_begin_updating(struct pgb_stream *stream, const struct pgb_update *update, unsigned writes,
                        pgb_error *error)
{
    const bool margins_exist = !update || update->rounds > 0;
    pgb_stream_begin(stream,
                     PGB_DATA_PLANES | PGB_PLANE(PRIORITIES) |
                         (margins_exist ? PGB_PLANE(MARGINS) : 0) |
                         (update && update->resumes ? PGB_PLANE(NODES) : 0),
                     writes | (update ? PGB_PLANE(MARGINS) : 0), error);
    if (update)
        stream->sieve = update->sieve;
}

bool pgb_acquire_updated(struct pgb_stream *stream, const struct pgb_update *update,
                         struct pgb_rows *page)
{
    if (!pgb_stream_acquire(stream, page))
        return false;
    if (update)
        stream->backend->ops.update(stream->backend, page, update);
    return true;
}
