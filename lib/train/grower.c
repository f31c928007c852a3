/* The grower's memory, and its way down a tree. */
#include <float.h>

#include "model/objective.h"
#include "train/growth.h"

void pgb_grower_init(struct pgb_grower *grower, struct pgb_limits *limits,
                     const struct pgb_pagefile *file, struct pgb_routes *routes,
                     struct pgb_shape shape, uint32_t outputs)
{
    const struct pgb_params *params = limits->params;
    const struct pgb_schema *schema = &file->schema;
    *grower = (struct pgb_grower){
        .inverse_rate = (double)file->rows / (double)shape.rows,
        .backend = routes->backend,
        .params = params,
        .schema = schema,
        .routes = routes,
        .limits = limits,
        .shape = shape,
        .own_rows = pgb_clamp(pgb_pagefile_own_rows(file), 1, shape.rows),
        .mean_weight = file->labels.weight_sum / (double)file->rows,
        .outputs = outputs,
        .slots = 1,
        .order_rows = pgb_min(shape.rows, 4096),
        .histograms.layout = schema->layout,
        .job.feature_count = schema->columns.feature_count,
        .job.set_bytes = pgb_set_bytes(schema),
        .job.rule = {.lambda = params->lambda,
                     .alpha = params->alpha,
                     .min_child_weight = params->min_child_weight,
                     .max_cat_to_onehot = (uint32_t)params->max_cat_to_onehot,
                     .max_cat_threshold = (uint32_t)params->max_cat_threshold},
    };
}

void pgb_grower_list(struct pgb_grower *grower, struct pgb_plan *plan)
{
    struct pgb_histograms *histograms = &grower->histograms;
    struct pgb_split_job *job = &grower->job;
    const struct pgb_params *params = grower->params;
    const uint64_t slots = grower->slots;
    const uint64_t mask_bytes = slots * pgb_mask_bytes(grower->limits);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "histograms", histograms->sums,
                   slots * pgb_histogram_sums(histograms));
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "row order", histograms->order, grower->order_rows);
    pgb_plan_add(plan, PGB_ON_DEVICE, "grower",
                 grower->backend->ops.scratch_bytes(grower->backend, (uint32_t)slots),
                 &histograms->scratch);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", histograms->builds, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", job->fields, job->feature_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", job->trends,
                   grower->limits->trends ? job->feature_count : 0);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", job->nodes, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", job->allowed, mask_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", job->verdicts, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", job->sets, slots * job->set_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "grower", grower->magnitudes, 1);

    const uint64_t most_ferried = pgb_is_alone(params->team) ? 0 : PGB_MAX_MESSAGE_BYTES;
    grower->ferry.count =
        pgb_min(slots * pgb_histogram_sums(histograms), most_ferried / sizeof(struct pgb_sum));
    PGB_PLAN_ARRAY(plan, PGB_PINNED, "sums to reduce", grower->ferry.sums, grower->ferry.count);

    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->last_scales,
                   grower->outputs * PGB_MOMENTS_COUNT);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->builds, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->nodes, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->allowed, mask_bytes);
    PGB_PLAN_ARRAY(plan, PGB_PINNED, "grower", grower->verdicts, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->sets, slots * job->set_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->moments, params->uncertainty ? slots : 0);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->parent_slots, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->slot_taken, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->categories, 8 * job->set_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "grower", grower->frontier,
                   params->max_leaves ? grower->shape.leaves : 0);
    pgb_plan_add(plan, PGB_ON_HOST, "grower", pgb_limits_held_bytes(grower->limits), NULL);
}

void pgb_grower_widen(struct pgb_grower *grower, struct pgb_plan *plan, unsigned parts)
{
    const struct pgb_shape shape = grower->shape;
    const uint64_t widest = pgb_most_on_level(shape, shape.depth - !grower->params->uncertainty);
    pgb_plan_widen(plan, &grower->slots, pgb_min(widest, PGB_MAX_HISTOGRAMS), parts);
    pgb_plan_widen(plan, &grower->order_rows, pgb_min(grower->own_rows, 1 << 25), 4 * parts);
}

/* In regression a row's hessian is about 1, and a huge label is sampled at that weight. It must
 * still be able to have a leaf to itself, so there the first row's worth is not scaled. Lambda
 * only slows a leaf, so it takes the greater of the two weights. */
void pgb_grower_scale_penalties(struct pgb_grower *grower, double row_weight)
{
    const struct pgb_params *params = grower->params;
    const double least = params->min_child_weight;
    const double unscaled = pgb_leaves_have_label_unit(params->objective) ? fmin(least, 1) : 0;
    grower->job.rule.lambda = params->lambda * fmax(row_weight, grower->inverse_rate);
    grower->job.rule.min_child_weight = least + (least - unscaled) * (row_weight - 1);
}

void pgb_grower_start(struct pgb_grower *grower)
{
    const struct pgb_split_job *job = &grower->job;
    /* The logistic objective's limits make a first guess. */
    for (uint32_t i = 0; i < grower->outputs * PGB_MOMENTS_COUNT; i++)
        grower->last_scales[i] =
            (struct pgb_scales){.gradient = pgb_power_of_two(PGB_GRADIENT_BITS),
                                .hessian = pgb_power_of_two(PGB_GRADIENT_BITS + 2)};
    pgb_device_send(grower->backend, (void *)job->fields, grower->schema->fields,
                    job->feature_count * sizeof *job->fields);
    if (job->trends)
        pgb_device_send(grower->backend, (void *)job->trends, grower->limits->trends,
                        job->feature_count);
}

/* Returns how many of the nodes have a slot, which is all unless the piece is full first. */
static uint32_t assign_every_node(const struct pgb_growth *growth, uint32_t first, uint32_t count)
{
    struct pgb_grower *grower = growth->grower;
    if (growth->in_pieces)
        pgb_routes_begin_piece(grower->routes, 0);
    for (uint32_t i = 0; i < count; i++) {
        pgb_model_pace(growth->model, growth->root + first + i);
        struct pgb_route *leaf =
            growth->in_pieces ? pgb_routes_graft(grower->routes, growth->model, growth->stream,
                                                 pgb_growing_tree(growth), first + i)
                              : pgb_routes_at(grower->routes, first + i);
        if (!leaf)
            return i;
        grower->nodes[i].slot = i;
        pgb_add_build(grower, leaf, (struct pgb_build){.slot = i, .parent_slot = PGB_NO_SLOT});
    }
    return count;
}

/* The lighter of two siblings gets a free slot, and the heavier its parent's. */
static void assign_lighter_siblings(const struct pgb_growth *growth, uint32_t first, uint32_t count)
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
        grower->nodes[lighter].slot = build.slot;
        grower->nodes[lighter ^ 1].slot = build.parent_slot;
        pgb_add_build(grower, pgb_routes_at(grower->routes, first + lighter), build);
    }
}

/* The device is still summing while this works out the nodes' limits. */
static pgb_status search(const struct pgb_growth *growth, uint32_t first, uint32_t count)
{
    struct pgb_grower *grower = growth->grower;
    struct pgb_backend *backend = grower->backend;
    struct pgb_split_job *job = &grower->job;
    const size_t mask_bytes = pgb_mask_bytes(grower->limits);
    for (uint32_t i = 0; i < count; i++) {
        grower->nodes[i].range = pgb_node_range(grower->limits, growth->model, first + i);
        if (job->allowed)
            pgb_node_features(grower->limits, growth->model, first + i,
                              grower->allowed + i * mask_bytes);
    }
    job->node_count = count;
    pgb_device_send(backend, (void *)job->nodes, grower->nodes, count * sizeof *job->nodes);
    if (job->allowed)
        pgb_device_send(backend, (void *)job->allowed, grower->allowed, count * mask_bytes);
    PGB_TRY(pgb_judge_nodes(growth, job));
    if (!job->sets)
        return PGB_OK;
    return pgb_device_fetch(backend, grower->sets, job->sets, (uint64_t)count * job->set_bytes,
                            growth->error);
}

/* A power of two near the most gain that the rounding of gradients could give a split. It has the
 * labels' unit, so no result depends on that. */
static double rounding_gain(const struct pgb_split_rule *rule)
{
    const double row_hessian = ldexp(rule->hessian_unit, PGB_GRADIENT_BITS);
    const double gain =
        16 * rule->gradient_unit * rule->gradient_unit / (row_hessian + rule->lambda);
    return ldexp(1, ilogb(fmax(gain, DBL_MIN)));
}

/* A gain is a difference of scores, so it also has their rounding errors. */
static bool gains_enough(const struct pgb_growth *growth, uint32_t place)
{
    const struct pgb_grower *grower = growth->grower;
    const struct pgb_verdict *verdict = &grower->verdicts[place];
    const double score =
        pgb_best_leaf(&grower->job.rule, verdict->total, grower->nodes[place].range).score;
    return verdict->best.gain > growth->gain_unit + 16 * DBL_EPSILON * fabs(score) &&
           verdict->best.gain >= grower->params->gamma;
}

/* Decides the `count` nodes from `first` on, whose histograms are being summed. */
static pgb_status decide(const struct pgb_growth *growth, uint32_t first, uint32_t count)
{
    const struct pgb_grower *grower = growth->grower;
    PGB_TRY(search(growth, first, count));
    if (first == 0)
        pgb_make_leaf(growth, 0, 0, grower->verdicts[0].total, grower->nodes[0].range);
    for (uint32_t i = 0; i < count; i++)
        if (gains_enough(growth, i))
            PGB_TRY(pgb_make_split(growth, first + i, i));
    return PGB_OK;
}

/* The routes' buffer still holds the trees that this pass applies, and it needs none of its own. */
static pgb_status grow_root(struct pgb_growth *growth, const struct pgb_update *update)
{
    struct pgb_grower *grower = growth->grower;
    grower->histograms.build_count = 1;
    grower->builds[0] = (struct pgb_build){.parent_slot = PGB_NO_SLOT};
    grower->nodes[0].slot = 0;
    PGB_TRY(pgb_sum_new_pairs(growth, update, PGB_DERIVATIVES, false));
    growth->gain_unit = rounding_gain(&grower->job.rule);
    return decide(growth, 0, 1);
}

/* The nodes from `parents` to `first` are the level above. */
static pgb_status grow_level(struct pgb_growth *growth, uint32_t parents, uint32_t first,
                             uint32_t end)
{
    struct pgb_grower *grower = growth->grower;
    struct pgb_routes *routes = grower->routes;
    growth->in_pieces = end > routes->capacity;
    routes->root = 0;
    if (!growth->in_pieces)
        pgb_routes_compile(routes, growth->model, growth->stream, pgb_growing_tree(growth),
                           parents);
    const bool subtract =
        !growth->in_pieces && pgb_max(first - parents, end - first) <= grower->slots;
    for (uint32_t unsent = parents, count = 0; first < end; unsent = first, first += count) {
        count = (uint32_t)pgb_min(grower->slots, end - first);
        grower->histograms.build_count = 0;
        if (subtract)
            assign_lighter_siblings(growth, first, count);
        else
            count = assign_every_node(growth, first, count);
        pgb_routes_send(routes, growth->in_pieces ? 0 : unsent, routes->used);
        /* The device hears with the next batch that this one's builds are over. */
        for (uint32_t node = first; !growth->in_pieces && node < first + count; node++)
            pgb_routes_at(routes, node)->build = PGB_NO_BUILD;
        PGB_TRY(pgb_sum_level(growth));
        PGB_TRY(decide(growth, first, count));
    }
    return PGB_OK;
}

static void end_level(const struct pgb_growth *growth, uint32_t first, uint32_t end)
{
    const struct pgb_grower *grower = growth->grower;
    if (grower->params->max_leaves) {
        pgb_mark_surplus(growth, first, end);
        pgb_prune(growth, first, end);
    }
    for (uint32_t node = first, splits = 0; end - first <= grower->slots && node < end; node++)
        if (growth->model->nodes[growth->root + node].left)
            grower->parent_slots[splits++] = grower->nodes[node - first].slot;
}

static bool is_full(const struct pgb_growth *growth)
{
    const struct pgb_params *params = growth->grower->params;
    return params->max_leaves && params->grow_policy == PGB_GROW_DEPTHWISE &&
           pgb_growing_tree(growth)->node_count + 1 >= 2 * params->max_leaves;
}

pgb_status pgb_grow_tree(struct pgb_grower *grower, struct pgb_stream *stream,
                         const struct pgb_update *update, uint32_t output, struct pgb_model *model,
                         pgb_error *error)
{
    struct pgb_growth growth = {.grower = grower,
                                .stream = stream,
                                .model = model,
                                .root = model->node_count,
                                .eta = grower->params->eta / model->parallel_trees,
                                .error = error};
    PGB_TRY(pgb_model_add_tree(model, output, error));
    PGB_TRY(pgb_model_add_node(model, error));

    uint32_t parents = 0;
    uint32_t first = 0;
    uint32_t end = 1;
    for (uint64_t depth = 0;
         depth < grower->shape.depth && first < end && (depth == 0 || !is_full(&growth)); depth++) {
        pgb_limits_begin_level(grower->limits, model, depth);
        PGB_TRY(depth == 0 ? grow_root(&growth, update) : grow_level(&growth, parents, first, end));
        end_level(&growth, first, end);
        parents = first;
        first = end;
        end = pgb_growing_tree(&growth)->node_count;
    }
    if (grower->params->max_leaves)
        pgb_prune(&growth, 0, 1);
    pgb_finish_gains(&growth);
    if (model->uncertain)
        PGB_TRY(pgb_measure_leaves(&growth));
    stream->stands_in_last_tree = !growth.in_pieces && pgb_growing_tree(&growth)->node_count == end;
    return PGB_OK;
}
