/* The tree grower. */
#include "train/grower.h"

#include <float.h>
#include <inttypes.h>

#include "train/reduce.h"

/* XGBoost's floor on a split's gain. */
static const double LEAST_GAIN = 1e-6;

/* One tree in the making. Nodes are numbered level by level, so a level is a range. */
struct growth {
    struct pgb_grower *grower;
    struct pgb_stream *stream;
    struct pgb_model *model;
    const struct pgb_update *update;
    uint64_t root;
    uint32_t unsent; /* the first node whose route the device has not had as it stands */
    bool in_pieces;  /* the tree has outgrown the routes */
    pgb_error *error;
};

void pgb_grower_init(struct pgb_grower *grower, const struct pgb_params *params,
                     const struct pgb_schema *schema, struct pgb_routes *routes, uint64_t rows,
                     uint32_t outputs)
{
    *grower = (struct pgb_grower){
        .backend = routes->backend,
        .params = params,
        .schema = schema,
        .routes = routes,
        .rows = rows,
        .outputs = outputs,
        .slots = 1,
        .order_rows = pgb_min(rows, 4096),
        .histograms.row_bytes = schema->stride[PGB_SECTION_BINS],
        .job.feature_count = schema->columns.feature_count,
        .job.rule = {.lambda = params->lambda,
                     .alpha = params->alpha,
                     .min_child_weight = params->min_child_weight},
    };
}

void pgb_grower_list(struct pgb_grower *grower, struct pgb_plan *plan)
{
    struct pgb_histograms *histograms = &grower->histograms;
    const uint64_t slots = grower->slots;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "histograms", histograms->sums,
                   slots * pgb_histogram_sums(histograms));
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "row order", histograms->order, grower->order_rows);
    pgb_plan_add(plan, PGB_ON_DEVICE, "grower",
                 grower->backend->ops.scratch_bytes(grower->backend, (uint32_t)slots),
                 &histograms->scratch);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", histograms->builds, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", grower->job.fields, grower->job.feature_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", grower->job.slots, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", grower->job.verdicts, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", grower->bounds, 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->last_bounds, grower->outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->builds, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->node_slots, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->verdicts, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->parent_slots, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->slot_taken, slots);
}

void pgb_grower_widen(struct pgb_grower *grower, struct pgb_plan *plan, unsigned parts)
{
    const uint64_t widest = pgb_most_on_level(grower->params->max_depth - 1, grower->rows);
    pgb_plan_widen(plan, &grower->slots, pgb_min(widest, PGB_MAX_HISTOGRAMS), parts);
    pgb_plan_widen(plan, &grower->order_rows, pgb_min(grower->rows, 1 << 25), 4 * parts);
}

void pgb_grower_start(struct pgb_grower *grower)
{
    /* The logistic objective's limits make a first guess. */
    for (uint32_t output = 0; output < grower->outputs; output++)
        grower->last_bounds[output] = (struct pgb_bounds){pgb_float_bits(1), pgb_float_bits(0.25F)};
    pgb_device_send(grower->backend, (void *)grower->job.fields, grower->schema->fields,
                    grower->job.feature_count * sizeof *grower->job.fields);
}

static void add_build(struct pgb_grower *grower, struct pgb_route *leaf, struct pgb_build build)
{
    leaf->build = (uint16_t)grower->histograms.build_count;
    grower->builds[grower->histograms.build_count++] = build;
}

/* Returns how many of the nodes have a slot, which is all unless the piece is full first. */
static uint32_t assign_every_node(const struct growth *growth, uint32_t first, uint32_t count)
{
    struct pgb_grower *grower = growth->grower;
    const struct pgb_model *model = growth->model;
    if (growth->in_pieces)
        pgb_routes_begin_piece(grower->routes, 1);
    for (uint32_t i = 0; i < count; i++) {
        pgb_model_pace(model, growth->root + first + i);
        struct pgb_route *leaf =
            growth->in_pieces ? pgb_routes_graft(grower->routes, model, grower->schema,
                                                 &model->trees[model->tree_count - 1], 0, first + i)
                              : &grower->routes->host[first + i];
        if (!leaf)
            return i;
        grower->node_slots[i] = i;
        add_build(grower, leaf, (struct pgb_build){.slot = i, .parent_slot = PGB_NO_SLOT});
    }
    return count;
}

/* The lighter of two siblings gets a free slot, and the heavier its parent's. */
static void assign_lighter_siblings(const struct growth *growth, uint32_t first, uint32_t count)
{
    struct pgb_grower *grower = growth->grower;
    const struct pgb_node_stats *stats = growth->model->stats + growth->root + first;
    memset(grower->slot_taken, 0, grower->slots * sizeof *grower->slot_taken);
    for (uint32_t pair = 0; pair < count / 2; pair++)
        grower->slot_taken[grower->parent_slots[pair]] = true;
    for (uint32_t left = 0, slot = 0; left < count; left += 2, slot++) {
        while (grower->slot_taken[slot])
            slot++;
        const uint32_t lighter = left + (stats[left + 1].hessian < stats[left].hessian);
        const struct pgb_build build = {.slot = slot,
                                        .parent_slot = grower->parent_slots[left / 2]};
        grower->node_slots[lighter] = build.slot;
        grower->node_slots[lighter ^ 1] = build.parent_slot;
        add_build(grower, &grower->routes->host[first + lighter], build);
    }
}

/* One pass that makes the tree's gradient pairs, under scales that suit `bounds`, and sums them.
 * It leaves in `bounds` what they really were. */
static pgb_status try_root(const struct growth *growth, const struct pgb_update *update,
                           struct pgb_bounds *bounds)
{
    struct pgb_grower *grower = growth->grower;
    struct pgb_backend *backend = grower->backend;
    const size_t tree = growth->model->tree_count - 1;
    const struct pgb_quantizer quantizer = {
        .task = growth->model->task,
        .output = growth->model->trees[tree].output,
        .gradient_scale = pgb_scale_for(bounds->gradient),
        .hessian_scale = pgb_scale_for(bounds->hessian),
        .sequence = pgb_random_sequence(grower->params->seed, PGB_FOR_ROUNDING, tree),
    };
    grower->job.rule.gradient_unit = 1 / (double)quantizer.gradient_scale;
    grower->job.rule.hessian_unit = 1 / (double)quantizer.hessian_scale;
    backend->ops.zero(backend, grower->bounds, sizeof *bounds);
    backend->ops.clear_builds(backend, &grower->histograms);

    struct pgb_rows page;
    pgb_begin_updating(growth->stream, update, PGB_GROWER_PLANES, growth->error);
    while (pgb_acquire_updated(growth->stream, update, &page)) {
        backend->ops.quantize(backend, &page, &quantizer, grower->bounds);
        backend->ops.accumulate(backend, &grower->histograms, &page, NULL);
        pgb_stream_release(growth->stream, &page);
    }
    PGB_TRY(pgb_stream_end(growth->stream));
    return pgb_reduce_bounds(backend, bounds, grower->bounds, growth->error);
}

/* The scales follow from the largest derivatives, which only a whole pass can tell. They are powers
 * of two and seldom move, so the last tree's are tried, and the pass is redone if they have. */
static pgb_status sum_root(const struct growth *growth)
{
    const struct pgb_model *model = growth->model;
    struct pgb_bounds *bounds =
        &growth->grower->last_bounds[model->trees[model->tree_count - 1].output];
    const struct pgb_bounds guess = *bounds;
    PGB_TRY(try_root(growth, growth->update, bounds));
    if (pgb_max(bounds->gradient, bounds->hessian) > pgb_float_bits(FLT_MAX))
        return PGB_FAIL(growth->error, PGB_ERROR_DATA,
                        "gradients overflow in round %" PRIu64
                        "; scale the labels or weights down, or lower --eta",
                        pgb_divide_up(model->tree_count, model->task.outputs));
    const bool suited = pgb_scale_for(guess.gradient) == pgb_scale_for(bounds->gradient) &&
                        pgb_scale_for(guess.hessian) == pgb_scale_for(bounds->hessian);
    return suited ? PGB_OK : try_root(growth, NULL, bounds);
}

static pgb_status sum_level(const struct growth *growth)
{
    const struct pgb_grower *grower = growth->grower;
    struct pgb_backend *backend = grower->backend;
    backend->ops.clear_builds(backend, &grower->histograms);

    struct pgb_rows page;
    const unsigned positions = growth->in_pieces ? 0 : PGB_PLANE(NODES);
    pgb_stream_begin(growth->stream, PGB_PLANE(BINS) | PGB_PLANE(GRADIENTS) | positions,
                     PGB_PLANE(NODES), growth->error);
    while (pgb_stream_acquire(growth->stream, &page)) {
        /* Each piece numbers its nodes afresh, so rows start from its root. */
        if (growth->in_pieces)
            backend->ops.zero(backend, page.plane[PGB_NODES],
                              (size_t)page.count * page.stride[PGB_NODES]);
        for (uint32_t done = 0; done < page.count; done += (uint32_t)grower->order_rows) {
            const struct pgb_rows rows = pgb_rows_slice(&page, done, grower->order_rows);
            backend->ops.accumulate(backend, &grower->histograms, &rows, grower->routes->device);
        }
        pgb_stream_release(growth->stream, &page);
    }
    return pgb_stream_end(growth->stream);
}

/* Statistics are kept as floats, and must stay numbers in JSON. */
static float saturated(double value)
{
    return (float)fmin(fmax(value, -(double)FLT_MAX), (double)FLT_MAX);
}

static void make_leaf(const struct growth *growth, uint32_t node, uint32_t parent,
                      struct pgb_sum sum)
{
    const struct pgb_split_rule *rule = &growth->grower->job.rule;
    const double weight = pgb_leaf_weight(rule, sum);
    growth->model->nodes[growth->root + node].value =
        saturated(weight * growth->grower->params->eta);
    growth->model->stats[growth->root + node] =
        (struct pgb_node_stats){.parent = parent,
                                .weight = saturated(weight),
                                .hessian = saturated(pgb_hessian(rule, sum))};
}

static pgb_status make_split(const struct growth *growth, uint32_t node,
                             const struct pgb_verdict *verdict)
{
    struct pgb_model *model = growth->model;
    const struct pgb_split *split = &verdict->best;
    const uint32_t left = (uint32_t)(model->node_count - growth->root);
    for (int child = 0; child < 2; child++)
        PGB_TRY(pgb_model_add_node(model, growth->error));
    model->nodes[growth->root + node] = (struct pgb_node){
        .left = left,
        .feature = split->feature,
        .value = pgb_schema_cuts(growth->grower->schema, split->feature)[split->first_right],
        .missing_left = split->missing_left,
    };
    model->stats[growth->root + node].gain = saturated(split->gain);
    make_leaf(growth, left, node, split->left);
    make_leaf(growth, left + 1, node, pgb_sum_subtract(verdict->total, split->left));
    return PGB_OK;
}

/* Decides, in one pass, the `count` nodes from `first` on, which have been given their slots. */
static pgb_status grow_batch(const struct growth *growth, uint32_t first, uint32_t count)
{
    struct pgb_grower *grower = growth->grower;
    struct pgb_backend *backend = grower->backend;
    grower->job.node_count = count;
    pgb_device_send(backend, (void *)grower->histograms.builds, grower->builds,
                    grower->histograms.build_count * sizeof *grower->builds);
    pgb_device_send(backend, (void *)grower->job.slots, grower->node_slots,
                    count * sizeof *grower->node_slots);

    PGB_TRY(first == 0 ? sum_root(growth) : sum_level(growth));
    PGB_TRY(pgb_reduce_splits(backend, grower->verdicts, &grower->histograms, &grower->job,
                              growth->error));
    if (first == 0)
        make_leaf(growth, 0, 0, grower->verdicts[0].total);
    for (uint32_t i = 0, splits = 0; i < count; i++) {
        const double gain = grower->verdicts[i].best.gain;
        if (gain > LEAST_GAIN && gain >= grower->params->gamma) {
            PGB_TRY(make_split(growth, first + i, &grower->verdicts[i]));
            grower->parent_slots[splits++] = grower->node_slots[i];
        }
    }
    return PGB_OK;
}

/* The batch's builds are then taken out of the routes, and the device hears of that next time. */
static void send_routes(struct growth *growth, uint32_t first, uint32_t count, uint32_t level_end)
{
    struct pgb_routes *routes = growth->grower->routes;
    if (growth->in_pieces) {
        pgb_routes_send(routes, 0, routes->used);
        return;
    }
    /* The root's pass needs none, and the buffer still holds the trees that it applies. */
    if (first > 0)
        pgb_routes_send(routes, growth->unsent, level_end);
    for (uint32_t node = first; node < first + count; node++)
        routes->host[node].build = PGB_NO_BUILD;
    growth->unsent = first;
}

static pgb_status grow_level(struct growth *growth, uint32_t first, uint32_t end, bool subtract)
{
    struct pgb_grower *grower = growth->grower;
    for (uint32_t count = 0; first < end; first += count) {
        count = (uint32_t)pgb_min(grower->slots, end - first);
        grower->histograms.build_count = 0;
        if (subtract)
            assign_lighter_siblings(growth, first, count);
        else
            count = assign_every_node(growth, first, count);
        send_routes(growth, first, count, end);
        PGB_TRY(grow_batch(growth, first, count));
    }
    return PGB_OK;
}

pgb_status pgb_grow_tree(struct pgb_grower *grower, struct pgb_stream *stream,
                         const struct pgb_update *update, uint32_t output, struct pgb_model *model,
                         pgb_error *error)
{
    struct growth growth = {.grower = grower,
                            .stream = stream,
                            .model = model,
                            .update = update,
                            .root = model->node_count,
                            .error = error};
    PGB_TRY(pgb_model_add_tree(model, output, error));
    PGB_TRY(pgb_model_add_node(model, error));

    bool parents_kept = false;
    uint32_t parent_level = 0;
    uint32_t level = 0;
    for (uint64_t depth = 0; depth < grower->params->max_depth; depth++) {
        const uint32_t end = (uint32_t)(model->node_count - growth.root);
        if (level == end)
            break;
        growth.in_pieces = end > grower->routes->capacity;
        growth.unsent = parent_level;
        if (!growth.in_pieces)
            pgb_routes_compile_growing(grower->routes, model, grower->schema, parent_level);
        const bool fits = end - level <= grower->slots && !growth.in_pieces;
        PGB_TRY(grow_level(&growth, level, end, fits && parents_kept));
        parents_kept = fits;
        parent_level = level;
        level = end;
    }
    return PGB_OK;
}
