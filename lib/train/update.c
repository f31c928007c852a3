/* Trees are chained in the routes until these are full, and such a load takes a pass. Every row
 * gets its trees in the model's order, so the loads' size cannot change a margin. */
#include "train/update.h"

#include "model/objective.h"

struct load {
    struct pgb_routes *routes;
    const struct pgb_model *model;
    struct pgb_stream *data;
    struct pgb_update *update;
    pgb_error *error;
};

static void send(const struct load *load)
{
    pgb_routes_send(load->routes, 0, load->routes->used);
    load->update->rounds = load->routes->used > 0;
    load->update->routes_a_round = load->routes->used;
}

static pgb_status apply(const struct load *load)
{
    send(load);
    struct pgb_rows page;
    pgb_begin_updating(load->data, load->update, 0, load->error);
    while (pgb_acquire_updated(load->data, load->update, &page))
        pgb_stream_release(load->data, &page);
    load->routes->used = 0;
    load->update->restarts = false;
    return pgb_stream_end(load->data);
}

/* Adds a heading and a stub, to a load with room for `nodes` after the heading. */
static pgb_status begin_tree(const struct load *load, uint32_t output, uint64_t nodes)
{
    struct pgb_routes *routes = load->routes;
    if (routes->used > 0 && routes->used + 1 + nodes > routes->capacity)
        PGB_TRY(apply(load));
    if (routes->used > 0)
        pgb_routes_at(routes, routes->root - 1)->left = routes->used - (routes->root - 1);
    *pgb_routes_at(routes, routes->used) = (struct pgb_route){.build = (uint16_t)output};
    pgb_routes_begin_piece(routes, routes->used + 1);
    return PGB_OK;
}

static pgb_status add_tree(const struct load *load, const struct pgb_tree *tree)
{
    struct pgb_routes *routes = load->routes;
    const struct pgb_model *model = load->model;
    PGB_TRY(begin_tree(load, tree->output, tree->node_count));
    if (tree->node_count < routes->capacity) {
        pgb_routes_compile(routes, model, load->data, tree, 0);
        return PGB_OK;
    }
    load->update->resumes = false;
    for (uint32_t node = 0; node < tree->node_count; node++) {
        pgb_model_pace(model, tree->root + node);
        if (model->nodes[tree->root + node].left ||
            model->stats[tree->root + node].parent == PGB_NO_PARENT)
            continue;
        while (!pgb_routes_graft(routes, model, load->data, tree, node))
            PGB_TRY(begin_tree(load, tree->output, tree->node_count));
    }
    return PGB_OK;
}

/* Each is a tree of one leaf. */
static pgb_status add_base_scores(const struct load *load)
{
    const struct pgb_model *model = load->model;
    for (uint32_t output = 0; output < model->task.outputs; output++) {
        PGB_TRY(begin_tree(load, output, 1));
        *pgb_routes_at(load->routes, load->routes->root) =
            pgb_leaf_route(pgb_base_margin(model->task.objective, model->base_scores[output]));
    }
    return PGB_OK;
}

pgb_status pgb_catch_up(struct pgb_routes *routes, const struct pgb_model *model,
                        struct pgb_stream *data, struct pgb_update *update, pgb_error *error)
{
    const struct load load = {routes, model, data, update, error};
    *update = (struct pgb_update){
        .task = model->task,
        .routing = pgb_routes_on_device(routes, data->schema),
        .restarts = !data->has_margins,
        .resumes = data->stands_in_last_tree && data->trees_applied + 1 == model->tree_count,
        .partial = true,
    };
    routes->used = 0;
    if (!data->has_margins && data->stride[PGB_OFFSETS] == 0)
        PGB_TRY(add_base_scores(&load));
    data->has_margins = true;
    for (; data->trees_applied < model->tree_count; data->trees_applied++)
        PGB_TRY(add_tree(&load, &model->trees[data->trees_applied]));
    send(&load);
    update->partial = false;
    return PGB_OK;
}

void pgb_begin_updating(struct pgb_stream *stream, const struct pgb_update *update, unsigned writes,
                        pgb_error *error)
{
    unsigned reads = PGB_DATA_PLANES | PGB_PLANE(PRIORITIES) | PGB_PLANE(GROUPS);
    reads |= update && update->restarts ? PGB_PLANE(OFFSETS) : PGB_PLANE(MARGINS);
    reads |= update && update->resumes ? PGB_PLANE(NODES) : 0;
    pgb_stream_begin(stream, reads, writes | (update ? PGB_PLANE(MARGINS) : 0), error);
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
