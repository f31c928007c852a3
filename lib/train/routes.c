/* From the model's nodes to routes. */
#include "train/routes.h"

enum {
    /* Trees of more nodes are rare, and do not earn a buffer that grows with the depth. */
    MOST_ROUTES = 1 << 22
};

void pgb_routes_init(struct pgb_routes *routes, struct pgb_backend *backend, uint32_t set_bytes,
                     struct pgb_shape shape, uint64_t pass_rounds, const struct pgb_model *model,
                     const struct pgb_earlier *earlier)
{
    *routes = (struct pgb_routes){
        .backend = backend,
        .round_routes = (uint64_t)fmin(
            (double)pgb_model_round_trees(model) * (double)(2 * shape.leaves), 0x1p58),
        .most_depth = pgb_max(shape.depth, earlier->depth),
        .span = 1 + (uint32_t)pgb_divide_up(set_bytes, sizeof(struct pgb_route)),
    };
    routes->pass_routes =
        (uint64_t)fmin((double)routes->round_routes * (double)pass_rounds, 0x1p58);
    routes->wanted = pgb_max(routes->pass_routes, shape.tried_nodes);
    if (earlier->model)
        routes->wanted = pgb_max(routes->wanted, 2 * earlier->model->node_count);
    routes->capacity = 2 + 2 * routes->most_depth;
}

void pgb_routes_list(struct pgb_routes *routes, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", routes->host, routes->capacity * routes->span);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", routes->device, routes->capacity * routes->span);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", routes->path, routes->most_depth);
}

void pgb_routes_widen(struct pgb_routes *routes, struct pgb_plan *plan, unsigned parts)
{
    pgb_plan_widen(plan, &routes->capacity, pgb_min(routes->wanted, MOST_ROUTES / routes->span),
                   parts);
}

static void add_to_set(struct pgb_route *route, uint32_t category)
{
    ((uint8_t *)(route + 1))[category / 8] |= (uint8_t)(1U << category % 8);
}

/* A category that the model does not know goes the way of missing values. */
static void compile_set(struct pgb_route *route, const struct pgb_model *model,
                        const struct pgb_node *node, const struct pgb_category_map *map)
{
    route->by_set = true;
    memset(route + 1, 0, pgb_divide_up(route->missing_code, 8));
    if (!pgb_renumbers(map, node->feature)) {
        const uint16_t *listed = model->categories + node->first_category;
        for (uint32_t i = 0; i < node->category_count && listed[i] < route->missing_code; i++)
            add_to_set(route, listed[i]);
        return;
    }
    for (uint32_t category = 0; category < route->missing_code; category++) {
        const uint32_t known = pgb_map_category(map, node->feature, category);
        if (!pgb_node_sends_left(*node, model->categories,
                                 known == PGB_NO_CATEGORY ? NAN : (float)known))
            add_to_set(route, category);
    }
}

/* A bin goes where its least value does. Training's thresholds are cuts, so all of it does. */
static void compile(struct pgb_route *route, const struct pgb_model *model,
                    const struct pgb_node *node, const struct pgb_stream *data)
{
    const struct pgb_schema *schema = data->schema;
    if (!node->left) {
        *route = pgb_leaf_route(node->value);
        return;
    }
    const struct pgb_field field = schema->fields[node->feature];
    *route = (struct pgb_route){
        .left = node->left,
        .operand = field.bins > 0 ? field.first_bit : 0,
        .missing_code = field.bins,
        .bits = field.bits,
        .missing_left = node->missing_left,
        .build = PGB_NO_BUILD,
    };
    if (node->category_count > 0) {
        compile_set(route, model, node, &data->categories);
    } else if (field.bins > 0) {
        const float *cuts = pgb_schema_cuts(schema, node->feature);
        const uint32_t bin = pgb_find_bin(cuts, field.bins, node->value);
        route->first_right = (uint16_t)(bin + (cuts[bin] < node->value));
    }
}

void pgb_routes_compile(struct pgb_routes *routes, const struct pgb_model *model,
                        const struct pgb_stream *data, const struct pgb_tree *tree, uint32_t first)
{
    for (uint32_t node = first; node < tree->node_count; node++) {
        pgb_model_pace(model, tree->root + node);
        compile(pgb_routes_at(routes, routes->root + node), model, &model->nodes[tree->root + node],
                data);
    }
    routes->used = routes->root + tree->node_count;
}

/* The first leaf takes a whole path, and each neighbour about two routes, while a path is left. */
uint64_t pgb_routes_piece_leaves(const struct pgb_routes *routes)
{
    const uint64_t reserved = 2 + 4 * routes->most_depth;
    return 1 + (routes->capacity - pgb_min(routes->capacity, reserved)) / 2;
}

static void add_stubs(struct pgb_routes *routes, uint32_t count)
{
    while (count-- > 0)
        *pgb_routes_at(routes, routes->used++) = pgb_leaf_route(-0.0F);
}

void pgb_routes_begin_piece(struct pgb_routes *routes, uint32_t root)
{
    routes->root = root;
    routes->used = root;
    add_stubs(routes, 1);
}

struct pgb_route *pgb_routes_graft(struct pgb_routes *routes, const struct pgb_model *model,
                                   const struct pgb_stream *data, const struct pgb_tree *tree,
                                   uint32_t leaf)
{
    uint64_t depth = 0;
    for (uint32_t node = leaf; node > 0; node = model->stats[tree->root + node].parent)
        routes->path[depth++] = node;
    if (routes->used + 2 * depth > routes->capacity)
        return NULL;
    const struct pgb_node *node = &model->nodes[tree->root];
    struct pgb_route *route = pgb_routes_at(routes, routes->root);
    while (depth > 0) {
        if (!route->left) {
            compile(route, model, node, data);
            route->left = routes->used - routes->root;
            add_stubs(routes, 2);
        }
        const uint32_t child = routes->path[--depth];
        route = pgb_routes_at(routes, routes->root + route->left + child - node->left);
        node = &model->nodes[tree->root + child];
    }
    compile(route, model, node, data);
    return route;
}

void pgb_routes_send(const struct pgb_routes *routes, uint64_t first, uint64_t end)
{
    pgb_device_send(routes->backend, routes->device + first * routes->span,
                    pgb_routes_at(routes, first),
                    (end - first) * routes->span * sizeof *routes->host);
}
