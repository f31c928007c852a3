/* Grows a whole tree with one wait for the GPU, which applies each level's splits itself. On a
 * small table, waiting for the host at every level would take longer than the levels' work.
 *
 * The host enqueues every level as if all its nodes existed. Level d keeps its nodes and their
 * candidates from place 2^d - 1 on, with those in use first. Afterwards the host applies the same
 * candidates to the model. The tree is the one that growing level by level would give.
 *
 * The trees of one round do not depend on each other, so the next output's tree is enqueued before
 * the wait, and grows while the host applies this one's. */
#include "tree/builder.h"

/* The device knows nothing of a node's path, of leaf counts, of vector leaves or of other
 * processes. */
bool pgb_can_grow_on_device(const struct pgb_grower *grower)
{
    const struct pgb_params *params = grower->params;
    const struct pgb_constraints *constraints = grower->constraints;
    const uint64_t widest = (uint64_t)1 << pgb_min(grower->shape.depth - 1, PGB_ROW_BITS);
    return grower->backend->is_gpu && grower->slots >= widest &&
           grower->tree_buffer->capacity >= 2 * widest - 1 &&
           params->colsample_bylevel * params->colsample_bynode == 1 &&
           !constraints->interactions && !constraints->monotone_signs && !params->max_leaves &&
           grower->tree_outputs == 1 && pgb_is_single_rank(params->comm);
}

static uint32_t first_place(uint32_t depth)
{
    return (1U << depth) - 1;
}

static struct pgb_split_job level_job(const struct pgb_tree_builder *builder, uint32_t depth)
{
    struct pgb_split_job job = builder->grower->job;
    const size_t first = first_place(depth);
    job.node_count = 1U << depth;
    job.allowed = builder->features ? job.allowed : NULL;
    job.mask_stride = 0;
    job.nodes += first;
    job.candidates += first;
    if (job.sets)
        job.sets += first * job.set_bytes;
    if (job.feature_gains)
        job.feature_gains += first * job.feature_count;
    return job;
}

static struct pgb_next_level level_arrays(const struct pgb_grower *grower, uint32_t depth)
{
    return (struct pgb_next_level){
        .min_gain = {grower->params->gamma,
                     pgb_noise_gain(&grower->job.rule, grower->gradient_bits)},
        .tree = grower->tree_buffer->device,
        .span = grower->tree_buffer->span,
        .nodes = (struct pgb_split_node *)grower->job.nodes + first_place(depth),
        .tasks = (struct pgb_histogram_task *)grower->histograms.tasks,
    };
}

static pgb_status enqueue_levels(const struct pgb_tree_builder *builder,
                                 const struct pgb_margin_update *update)
{
    struct pgb_grower *grower = builder->grower;
    struct pgb_backend *backend = grower->backend;
    const struct pgb_next_level root = level_arrays(grower, 0);
    backend->ops.make_root(backend, &root, pgb_root_range(builder->model), grower->magnitudes);
    grower->histograms.task_count = 1;
    PGB_TRY(pgb_build_with_last_scales(builder, update, PGB_DERIVATIVES, false));
    for (uint32_t depth = 0;; depth++) {
        const struct pgb_split_job job = level_job(builder, depth);
        backend->ops.evaluate_splits(backend, &grower->histograms, &job);
        if (depth + 1 == grower->shape.depth)
            return PGB_OK;
        const struct pgb_next_level next = level_arrays(grower, depth + 1);
        backend->ops.apply_splits(backend, &job, &next);
        grower->histograms.task_count = job.node_count;
        PGB_TRY(pgb_partition_and_build_histograms(builder));
        backend->ops.subtract_histograms(backend, &grower->histograms);
    }
}

static pgb_status enqueue_tree(struct pgb_tree_builder *builder,
                               const struct pgb_margin_update *update)
{
    const struct pgb_grower *grower = builder->grower;
    struct pgb_backend *backend = grower->backend;
    pgb_choose_tree_features(builder);
    if (builder->features)
        pgb_device_send(backend, (void *)grower->job.allowed, builder->features,
                        pgb_mask_bytes(grower->constraints));
    if (backend->ops.begin_graph)
        backend->ops.begin_graph(backend);
    const pgb_status status = enqueue_levels(builder, update);
    if (backend->ops.end_graph)
        backend->ops.end_graph(backend);
    return status;
}

/* A forest's trees each draw a sample, and leaf variances need the workspace after each tree. */
static bool can_enqueue_ahead(const struct pgb_tree_builder *builder)
{
    return builder->output + 1 < builder->grower->outputs && builder->model->parallel_trees == 1 &&
           !builder->model->uncertain;
}

/* Downloads the enqueued tree's candidates and magnitudes, and waits for them. */
static pgb_status await_tree(const struct pgb_tree_builder *builder)
{
    struct pgb_grower *grower = builder->grower;
    struct pgb_backend *backend = grower->backend;
    pgb_download_splits(grower, &grower->job, first_place((uint32_t)grower->shape.depth));
    backend->ops.copy(backend, PGB_COMPUTE, grower->counted, grower->magnitudes,
                      sizeof *grower->counted);
    grower->enqueued_ahead = 0;
    if (!can_enqueue_ahead(builder))
        return backend->ops.finish(backend, PGB_COMPUTE, builder->error);

    backend->ops.signal(backend, PGB_COMPUTE, PGB_TREE_FENCE);
    struct pgb_tree_builder next = *builder;
    next.output++;
    grower->enqueued_ahead = ++next.number;
    PGB_TRY(enqueue_tree(&next, NULL));
    backend->ops.await(backend, PGB_DOWNLOAD, PGB_TREE_FENCE);
    return backend->ops.finish(backend, PGB_DOWNLOAD, builder->error);
}

static pgb_status apply_candidates(struct pgb_tree_builder *builder)
{
    struct pgb_grower *grower = builder->grower;
    const struct pgb_range range = pgb_root_range(builder->model);
    pgb_use_last_scales(builder, PGB_DERIVATIVES);
    builder->gain_unit = pgb_noise_gain(&grower->job.rule, grower->gradient_bits);
    pgb_set_leaf(builder, 0, 0, grower->candidates[0].total, range);
    for (uint32_t depth = 0, first = 0; depth < grower->shape.depth; depth++) {
        const uint32_t count = pgb_current_tree(builder)->node_count - first;
        for (uint32_t i = 0; i < count; i++)
            grower->nodes[first_place(depth) + i].range = range;
        PGB_TRY(pgb_apply_splits(builder, first, count, first_place(depth)));
        first += count;
    }
    return PGB_OK;
}

pgb_status pgb_grow_on_device(struct pgb_tree_builder *builder,
                              const struct pgb_margin_update *update)
{
    bool is_enqueued = builder->output > 0 && builder->grower->enqueued_ahead == builder->number;
    for (bool were_right = false; !were_right; is_enqueued = false, update = NULL) {
        if (!is_enqueued)
            PGB_TRY(enqueue_tree(builder, update));
        PGB_TRY(await_tree(builder));
        PGB_TRY(pgb_update_last_scales(builder, PGB_DERIVATIVES, &were_right));
    }
    return apply_candidates(builder);
}
