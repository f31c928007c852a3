/* The grower's settings, and the buffers that it declares to the memory plan. */
#include "objective/objective.h"
#include "tree/grower.h"

void pgb_grower_init(struct pgb_grower *grower, struct pgb_constraints *constraints,
                     const struct pgb_stream *data, struct pgb_tree_buffer *tree_buffer,
                     struct pgb_tree_shape shape, const struct pgb_model *model)
{
    const struct pgb_params *params = constraints->params;
    const struct pgb_pagefile *file = data->prefetcher.file;
    const struct pgb_schema *schema = &file->schema;
    *grower = (struct pgb_grower){
        .inverse_rate = (double)file->rows / (double)shape.rows,
        .backend = tree_buffer->backend,
        .params = params,
        .schema = schema,
        .tree_buffer = tree_buffer,
        .constraints = constraints,
        .shape = shape,
        .own_rows = pgb_clamp(pgb_pagefile_own_rows(file), 1, shape.rows),
        .mean_weight = file->labels.weight_sum / (double)file->rows,
        .outputs = model->objective.outputs,
        .tree_outputs = pgb_model_leaf_size(model),
        .histograms.more_outputs = pgb_model_leaf_size(model) - 1,
        .gradient_bits = pgb_gradient_bits(shape.rows),
        .slots = 1,
        .partition_rows = pgb_min(shape.rows, 4096),
        .job.feature_count = schema->columns.feature_count,
        .job.mask_stride = (uint32_t)pgb_mask_bytes(constraints),
        .job.set_bytes = pgb_category_set_bytes(schema),
        .job.rule = {.lambda = params->lambda,
                     .alpha = params->alpha,
                     .min_child_weight = params->min_child_weight,
                     .max_cat_to_onehot = (uint32_t)params->max_cat_to_onehot,
                     .max_cat_threshold = (uint32_t)params->max_cat_threshold},
    };
    pgb_compact_page_init(
        &grower->compact_page, data,
        (uint32_t)pgb_sampled_features(grower->job.feature_count, params->colsample_bytree),
        grower->own_rows);
    pgb_reducer_init(&grower->reducer, grower->backend, schema);
    grower->histograms.layout = grower->compact_page.max_layout;
    grower->histograms.has_only_entries = true;
    for (uint32_t feature = 0; feature < grower->job.feature_count; feature++)
        grower->histograms.has_only_entries &= schema->fields[feature].bits == 0;
}

/* Returns how many nodes' candidates are held at once: a batch's, or a whole tree's. */
static uint64_t evaluated_nodes(const struct pgb_grower *grower)
{
    return pgb_can_grow_on_device(grower) ? 2 * grower->slots : grower->slots;
}

static void declare_vector_buffers(struct pgb_grower *grower, struct pgb_plan *plan,
                                   const char *label)
{
    struct pgb_vector_workspace *vector = &grower->vector;
    const uint64_t outputs = grower->tree_outputs;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, grower->job.output_scales, outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, vector->scales, outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, grower->job.output_sums, grower->slots * outputs);
    PGB_PLAN_ARRAY(plan, PGB_PINNED, label, vector->sums, grower->slots * outputs);
    /* This holds a whole tree, unless its levels are far wider than the histograms allow. */
    const uint64_t nodes =
        pgb_min(grower->shape.tried_nodes, 16 * grower->slots + PGB_TRIM_INTERVAL_NODES);
    vector->allowance_bytes = nodes * outputs * sizeof(struct pgb_node_output);
    pgb_plan_add(plan, PGB_ON_HOST, label, vector->allowance_bytes, NULL);
}

void pgb_grower_declare_buffers(struct pgb_grower *grower, struct pgb_plan *plan)
{
    struct pgb_histograms *histograms = &grower->histograms;
    struct pgb_split_job *job = &grower->job;
    const struct pgb_params *params = grower->params;
    const char *label = "tree workspace";
    const uint64_t slots = grower->slots;
    const uint64_t nodes = evaluated_nodes(grower);
    const uint64_t mask_bytes = slots * pgb_mask_bytes(grower->constraints);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "histograms", histograms->sums,
                   pgb_max(slots * pgb_histogram_sums(histograms), grower->refit_sums));
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "row partition", histograms->order, grower->partition_rows);
    pgb_plan_add(plan, PGB_ON_DEVICE, label,
                 grower->backend->ops.scratch_bytes(grower->backend, (uint32_t)slots),
                 &histograms->scratch);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, histograms->tasks, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, job->fields, job->feature_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, job->monotone_signs,
                   grower->constraints->monotone_signs ? job->feature_count : 0);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, job->nodes, nodes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, job->allowed, mask_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, job->candidates, nodes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, job->sets, nodes * job->set_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, grower->magnitudes, grower->tree_outputs);
    PGB_PLAN_ARRAY(plan, PGB_PINNED, label, grower->counted, grower->tree_outputs);
    const uint64_t gains = grower->refit_feature_count > 0 ? nodes * job->feature_count : 0;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, job->feature_gains, gains);
    PGB_PLAN_ARRAY(plan, PGB_PINNED, label, grower->feature_gains, gains);

    pgb_compact_page_declare_buffers(&grower->compact_page, plan);
    if (grower->tree_outputs > 1)
        declare_vector_buffers(grower, plan, label);
    pgb_reducer_declare_buffers(&grower->reducer, plan, slots);

    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->last_scales,
                   grower->outputs * PGB_MOMENTS_COUNT);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->tasks, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->nodes, nodes);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->allowed, mask_bytes);
    PGB_PLAN_ARRAY(plan, PGB_PINNED, label, grower->candidates, nodes);
    PGB_PLAN_ARRAY(plan, PGB_PINNED, label, grower->sets, nodes * job->set_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->moments, params->uncertainty ? slots : 0);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->parent_slots, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->slot_taken, slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->categories, 8 * job->set_bytes);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, grower->frontier,
                   params->max_leaves ? grower->shape.leaves : 0);
    pgb_plan_add(plan, PGB_ON_HOST, label, pgb_constraints_host_bytes(grower->constraints), NULL);
}

void pgb_grower_grow_buffers(struct pgb_grower *grower, struct pgb_plan *plan, unsigned parts)
{
    const struct pgb_tree_shape shape = grower->shape;
    const uint64_t widest = pgb_max_level_nodes(shape, shape.depth - !grower->params->uncertainty);
    pgb_plan_grow(plan, &grower->slots, pgb_min(widest, PGB_MAX_HISTOGRAMS), parts);
    pgb_reducer_grow(&grower->reducer, plan,
                     grower->slots * pgb_histogram_sums(&grower->histograms), 16 * parts);
    pgb_plan_grow(plan, &grower->partition_rows, pgb_min(grower->own_rows, 1 << 25), 4 * parts);
    if (pgb_compact_page_is_used(&grower->compact_page))
        pgb_plan_grow(plan, &grower->compact_page.capacity, grower->partition_rows, 16 * parts);
}

/* Half of the nodes are splits. A split lists at most max_cat_threshold categories. */
uint64_t pgb_max_node_bytes(const struct pgb_grower *grower)
{
    const uint64_t categories = 8 * (uint64_t)grower->job.set_bytes;
    return PGB_NODE_BYTES +
           pgb_min(grower->params->max_cat_threshold, categories) * sizeof(uint16_t) / 2;
}

/* The first unit of min_child_weight is not scaled if leaf values are discarded, or in regression.
 * There a row's hessian is about 1, and a row with a huge label is always sampled, with weight 1.
 * It must still be able to form its own leaf. Lambda only shrinks leaves, so it can take the larger
 * of the two factors. */
void pgb_grower_scale_penalties(struct pgb_grower *grower, double row_weight, bool uses_leaves)
{
    const struct pgb_params *params = grower->params;
    const double least = params->min_child_weight;
    const double unscaled =
        !uses_leaves || pgb_leaves_have_label_unit(params->objective) ? fmin(least, 1) : 0;
    grower->job.rule.lambda =
        params->lambda * (uses_leaves ? fmax(row_weight, grower->inverse_rate) : 1);
    grower->job.rule.min_child_weight = least + (least - unscaled) * (row_weight - 1);
}

void pgb_grower_start(struct pgb_grower *grower)
{
    const struct pgb_split_job *job = &grower->job;
    /* The first guess at the scales fits logistic loss: |gradient| <= 1 and hessian <= 1/4. */
    for (uint32_t i = 0; i < grower->outputs * PGB_MOMENTS_COUNT; i++)
        grower->last_scales[i] =
            (struct pgb_scales){.gradient = pgb_power_of_two(grower->gradient_bits),
                                .hessian = pgb_power_of_two(grower->gradient_bits + 2)};
    /* The results of unused nodes are downloaded too, so they need defined values. */
    struct pgb_backend *backend = grower->backend;
    const uint64_t nodes = evaluated_nodes(grower);
    backend->ops.zero(backend, job->candidates, nodes * sizeof *job->candidates);
    if (job->sets)
        backend->ops.zero(backend, job->sets, nodes * job->set_bytes);
    if (job->output_sums)
        backend->ops.zero(backend, job->output_sums,
                          nodes * grower->tree_outputs * sizeof *job->output_sums);
    if (job->feature_gains)
        backend->ops.zero(backend, job->feature_gains,
                          nodes * job->feature_count * sizeof *job->feature_gains);
    pgb_device_send(grower->backend, (void *)job->fields, grower->schema->fields,
                    job->feature_count * sizeof *job->fields);
    if (job->monotone_signs)
        pgb_device_send(grower->backend, (void *)job->monotone_signs,
                        grower->constraints->monotone_signs, job->feature_count);
}
