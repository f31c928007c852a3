/* From the model's nodes to routes. */
#include "train/routes.h"

#include "model/objective.h"

enum {
    /* Trees of more nodes are rare, and do not earn a buffer that grows with the depth. */
    MOST_ROUTES = 1 << 22
};

uint64_t pgb_most_on_level(uint64_t depth, uint64_t rows)
{
    return pgb_min((uint64_t)1 << pgb_min(depth, PGB_ROW_BITS), rows);
}

void pgb_routes_init(struct pgb_routes *routes, struct pgb_backend *backend, uint32_t outputs,
                     uint64_t max_depth, uint64_t rows)
{
    *routes = (struct pgb_routes){
        .backend = backend,
        .most_nodes = outputs * (2 * pgb_most_on_level(max_depth, rows) - 1),
        .outputs = outputs,
        .most_depth = pgb_min(max_depth, rows - 1),
    };
    routes->capacity = outputs + 2 * routes->most_depth;
}

void pgb_routes_list(struct pgb_routes *routes, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", routes->host, routes->capacity);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", routes->device, routes->capacity);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", routes->path, routes->most_depth);
}

void pgb_routes_widen(struct pgb_routes *routes, struct pgb_plan *plan, unsigned parts)
{
    pgb_plan_widen(plan, &routes->capacity, pgb_min(routes->most_nodes, MOST_ROUTES), parts);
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
    for (uint32_t node = first; node < tree->node_count; node++) {
        pgb_model_pace(model, tree->root + node);
        routes->host[node] = compile(&model->nodes[tree->root + node], schema, 0);
    }
}

/* The first leaf takes a whole path, and each neighbour about two routes, while a path is left. */
uint64_t pgb_routes_piece_leaves(const struct pgb_routes *routes)
{
    const uint64_t reserved = routes->outputs + 4 * routes->most_depth;
    return 1 + (routes->capacity - pgb_min(routes->capacity, reserved)) / 2;
}

static void add_stubs(struct pgb_routes *routes, uint32_t count)
{
    while (count-- > 0)
        routes->host[routes->used++] =
            (struct pgb_route){.operand = pgb_float_bits(-0.0F), .build = PGB_NO_BUILD};
}

void pgb_routes_begin_piece(struct pgb_routes *routes, uint32_t roots)
{
    routes->used = 0;
    add_stubs(routes, roots);
}

struct pgb_route *pgb_routes_graft(struct pgb_routes *routes, const struct pgb_model *model,
                                   const struct pgb_schema *schema, const struct pgb_tree *tree,
                                   uint32_t root, uint32_t leaf)
{
    uint64_t depth = 0;
    for (uint32_t node = leaf; node > 0; node = model->stats[tree->root + node].parent)
        routes->path[depth++] = node;
    if (routes->used + 2 * depth > routes->capacity)
        return NULL;
    const struct pgb_node *node = &model->nodes[tree->root];
    struct pgb_route *route = &routes->host[root];
    while (depth > 0) {
        if (!route->left) {
            *route = compile(node, schema, 0);
            route->left = routes->used;
            add_stubs(routes, 2);
        }
        const uint32_t child = routes->path[--depth];
        route = &routes->host[route->left + child - node->left];
        node = &model->nodes[tree->root + child];
    }
    *route = compile(node, schema, 0);
    return route;
}

void pgb_routes_send(const struct pgb_routes *routes, uint64_t first, uint64_t end)
{
    pgb_device_send(routes->backend, routes->device + first, routes->host + first,
                    (end - first) * sizeof *routes->host);
}

/* The roots come first, then each tree's other nodes. */
static void compile_round(struct pgb_routes *routes, const struct pgb_model *model,
                          const struct pgb_schema *schema, const struct pgb_tree *trees)
{
    routes->used = model->task.outputs;
    for (uint32_t output = 0; output < model->task.outputs; output++) {
        const uint64_t root = trees[output].root;
        const uint32_t offset = routes->used - 1;
        for (uint32_t node = 0; node < trees[output].node_count; node++) {
            pgb_model_pace(model, root + node);
            routes->host[node ? routes->used++ : output] =
                compile(&model->nodes[root + node], schema, offset);
        }
    }
}

static void send_as(const struct pgb_routes *routes, struct pgb_update *update)
{
    pgb_routes_send(routes, 0, routes->used);
    update->rounds = 1;
    update->routes_a_round = routes->used;
    update->routes = routes->device;
}

static pgb_status apply_piece(struct pgb_routes *routes, struct pgb_stream *data,
                              struct pgb_update *update, pgb_error *error)
{
    send_as(routes, update);
    pgb_routes_begin_piece(routes, update->task.outputs);
    struct pgb_rows page;
    pgb_begin_updating(data, update, 0, error);
    while (pgb_acquire_updated(data, update, &page))
        pgb_stream_release(data, &page);
    return pgb_stream_end(data);
}

static pgb_status apply_in_pieces(struct pgb_routes *routes, const struct pgb_model *model,
                                  const struct pgb_tree *trees, struct pgb_stream *data,
                                  struct pgb_update *update, pgb_error *error)
{
    const struct pgb_schema *schema = &data->feed.file->schema;
    pgb_routes_begin_piece(routes, model->task.outputs);
    for (uint32_t output = 0; output < model->task.outputs; output++) {
        const struct pgb_tree *tree = &trees[output];
        for (uint32_t node = 0; node < tree->node_count; node++) {
            pgb_model_pace(model, tree->root + node);
            while (!model->nodes[tree->root + node].left &&
                   !pgb_routes_graft(routes, model, schema, tree, output, node))
                PGB_TRY(apply_piece(routes, data, update, error));
        }
    }
    return PGB_OK;
}

pgb_status pgb_routes_last_round(struct pgb_routes *routes, const struct pgb_model *model,
                                 struct pgb_stream *data, struct pgb_update *update,
                                 pgb_error *error)
{
    *update = (struct pgb_update){
        .task = model->task,
        .base_margin = pgb_base_margin(model->task.objective, model->base_scores[0]),
    };
    if (model->tree_count == 0)
        return PGB_OK;
    const struct pgb_tree *trees = &model->trees[model->tree_count - model->task.outputs];
    if (model->node_count - trees->root > routes->capacity) {
        PGB_TRY(apply_in_pieces(routes, model, trees, data, update, error));
    } else {
        compile_round(routes, model, &data->feed.file->schema, trees);
        update->resumes = model->task.outputs == 1 && data->stride[PGB_NODES] > 0;
    }
    send_as(routes, update);
    return PGB_OK;
}

void pgb_begin_updating(struct pgb_stream *stream, const struct pgb_update *update, unsigned writes,
                        pgb_error *error)
{
    const bool margins_exist = !update || update->rounds > 0;
    pgb_stream_begin(stream,
                     PGB_DATA_PLANES | PGB_PLANE(GROUPS) | PGB_PLANE(PRIORITIES) |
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
    if (update && !update->partial && stream->refresh)
        stream->status = stream->refresh(stream->refresh_context, page, stream->error);
    return true;
}
