/* The level-by-level loop that grows a tree. Read pgb_grow_tree, at the end, first. */
#include "tree/builder.h"

/* Nodes are numbered breadth first, so a level is the range of nodes from `first` to `end`. */
struct level {
    uint32_t depth;
    uint32_t first_parent; /* the first node of the level above */
    uint32_t first;
    uint32_t end;
};

/* Gives each of `count` nodes a histogram task. Returns how many got one, which is fewer than
 * `count` only if the subtree chunk has no room for more paths. */
static uint32_t assign_every_node(const struct pgb_tree_builder *builder, uint32_t first,
                                  uint32_t count)
{
    struct pgb_grower *grower = builder->grower;
    if (builder->chunked)
        pgb_tree_buffer_begin_chunk(grower->tree_buffer, 0);
    for (uint32_t i = 0; i < count; i++) {
        pgb_model_trim_memory(builder->model, builder->root + first + i);
        struct pgb_device_node *leaf =
            builder->chunked
                ? pgb_tree_buffer_add_path(grower->tree_buffer, builder->model, builder->format,
                                           pgb_current_tree(builder), first + i)
                : pgb_tree_buffer_at(grower->tree_buffer, first + i);
        if (!leaf)
            return i;
        grower->nodes[i].slot = i;
        pgb_add_histogram_task(grower, leaf, i, PGB_NO_SLOT);
    }
    return count;
}

/* Prepares for histogram subtraction. Of two siblings, only the one with the smaller hessian sum is
 * built from rows, in a free slot. The larger child takes over its parent's slot. */
static void assign_smaller_children(const struct pgb_tree_builder *builder, uint32_t first,
                                    uint32_t count)
{
    struct pgb_grower *grower = builder->grower;
    const struct pgb_node_stats *stats = builder->model->stats + builder->root + first;
    memset(grower->slot_taken, 0, grower->slots * sizeof *grower->slot_taken);
    for (uint32_t pair = 0; pair < count / 2; pair++)
        grower->slot_taken[grower->parent_slots[pair]] = true;
    for (uint32_t left = 0, slot = 0; left < count; left += 2, slot++) {
        while (grower->slot_taken[slot])
            slot++;
        const uint32_t smaller = left + (stats[left + 1].hessian < stats[left].hessian);
        grower->nodes[smaller].slot = slot;
        grower->nodes[smaller ^ 1].slot = grower->parent_slots[left / 2];
        pgb_add_histogram_task(grower, pgb_tree_buffer_at(grower->tree_buffer, first + smaller),
                               slot, grower->parent_slots[left / 2]);
    }
}

/* Uploads the nodes from `first_changed` on, or the whole chunk. Then clears the task numbers of
 * this batch on the host, so that the next batch's upload clears them on the device. */
static void upload_tree(const struct pgb_tree_builder *builder, uint32_t first_changed,
                        uint32_t first, uint32_t count)
{
    const struct pgb_tree_buffer *buffer = builder->grower->tree_buffer;
    pgb_tree_buffer_upload(buffer, builder->chunked ? 0 : first_changed, buffer->used);
    for (uint32_t node = first; !builder->chunked && node < first + count; node++)
        pgb_tree_buffer_at(buffer, node)->task = PGB_NO_TASK;
}

/* Computes and uploads each node's bounds on leaf weights and its mask of allowed features. The
 * host does this while the device is still building histograms. */
static void upload_constraints(const struct pgb_tree_builder *builder, uint32_t first,
                               uint32_t count)
{
    struct pgb_grower *grower = builder->grower;
    struct pgb_split_job *job = &grower->job;
    const size_t mask_bytes = pgb_mask_bytes(grower->constraints);
    for (uint32_t i = 0; i < count; i++) {
        grower->nodes[i].range = pgb_node_range(grower->constraints, builder->model, first + i);
        if (job->allowed)
            pgb_node_features(grower->constraints, builder->model, first + i,
                              grower->allowed + i * mask_bytes);
    }
    job->node_count = count;
    pgb_device_send(grower->backend, (void *)job->nodes, grower->nodes, count * sizeof *job->nodes);
    if (job->allowed)
        pgb_device_send(grower->backend, (void *)job->allowed, grower->allowed, count * mask_bytes);
}

void pgb_download_splits(const struct pgb_grower *grower, const struct pgb_split_job *job,
                         uint64_t nodes)
{
    struct pgb_backend *backend = grower->backend;
    backend->ops.copy(backend, PGB_COMPUTE, grower->candidates, job->candidates,
                      nodes * sizeof *job->candidates);
    if (job->sets)
        backend->ops.copy(backend, PGB_COMPUTE, grower->sets, job->sets, nodes * job->set_bytes);
    if (job->output_sums)
        backend->ops.copy(backend, PGB_COMPUTE, grower->vector.sums, job->output_sums,
                          nodes * grower->tree_outputs * sizeof *job->output_sums);
    if (job->feature_gains)
        backend->ops.copy(backend, PGB_COMPUTE, grower->feature_gains, job->feature_gains,
                          nodes * job->feature_count * sizeof *job->feature_gains);
}

pgb_status pgb_evaluate_splits(const struct pgb_grower *grower,
                               const struct pgb_histograms *histograms,
                               const struct pgb_split_job *job, pgb_error *error)
{
    struct pgb_backend *backend = grower->backend;
    (job->output_sums ? backend->ops.evaluate_vector_splits
                      : backend->ops.evaluate_splits)(backend, histograms, job);
    pgb_download_splits(grower, job, job->node_count);
    PGB_TRY(backend->ops.finish(backend, PGB_COMPUTE, error));
    struct pgb_split_job found = *job;
    found.candidates = grower->candidates;
    found.sets = job->sets ? grower->sets : NULL;
    found.output_sums = job->output_sums ? grower->vector.sums : NULL;
    found.feature_gains = job->feature_gains ? grower->feature_gains : NULL;
    return pgb_gather_splits(&grower->reducer, histograms, &found, error);
}

/* Quantizes the gradients and splits the root. The root needs no row partition, so the tree buffer
 * can keep the earlier trees that `update` applies in the same pass. */
static pgb_status grow_root(struct pgb_tree_builder *builder,
                            const struct pgb_margin_update *update)
{
    struct pgb_grower *grower = builder->grower;
    grower->histograms.task_count = 1;
    grower->tasks[0] = (struct pgb_histogram_task){.slot = 0, .parent_slot = PGB_NO_SLOT};
    grower->nodes[0].slot = 0;

    PGB_TRY(pgb_quantize_and_build_histograms(builder, update, PGB_DERIVATIVES, false));
    builder->gain_unit = grower->tree_outputs > 1
                             ? pgb_vector_noise_gain(grower)
                             : pgb_noise_gain(&grower->job.rule, grower->gradient_bits);
    upload_constraints(builder, 0, 1);
    PGB_TRY(pgb_reduce_histograms(&grower->reducer, &grower->histograms, builder->error));
    PGB_TRY(pgb_evaluate_splits(grower, &grower->histograms, &grower->job, builder->error));
    if (grower->tree_outputs > 1)
        PGB_TRY(pgb_set_vector_leaf(builder, 0, 0, 0));
    else
        pgb_set_leaf(builder, 0, 0, grower->candidates[0].total, grower->nodes[0].range);
    return pgb_apply_splits(builder, 0, 1, 0);
}

/* Splits the nodes of a level below the root, in batches that fit the histogram slots. Histogram
 * subtraction needs every parent's histogram, so this level and the last must each be one batch. */
static pgb_status grow_level(struct pgb_tree_builder *builder, struct level level)
{
    struct pgb_grower *grower = builder->grower;
    builder->chunked = level.end > grower->tree_buffer->capacity;
    grower->tree_buffer->root = 0;
    if (!builder->chunked)
        pgb_tree_buffer_compile(grower->tree_buffer, builder->model, builder->format,
                                pgb_current_tree(builder), level.first_parent);
    const uint64_t width = pgb_max(level.first - level.first_parent, level.end - level.first);
    const bool subtract = !builder->chunked && width <= grower->slots;

    uint32_t first_changed = level.first_parent;
    for (uint32_t first = level.first, count = 0; first < level.end; first += count) {
        count = (uint32_t)pgb_min(grower->slots, level.end - first);
        grower->histograms.task_count = 0;
        if (subtract)
            assign_smaller_children(builder, first, count);
        else
            count = assign_every_node(builder, first, count);
        upload_tree(builder, first_changed, first, count);
        first_changed = first;

        pgb_upload_tasks(grower);
        PGB_TRY(pgb_partition_and_build_histograms(builder));
        upload_constraints(builder, first, count);
        PGB_TRY(pgb_reduce_histograms(&grower->reducer, &grower->histograms, builder->error));
        if (subtract)
            grower->backend->ops.subtract_histograms(grower->backend, &grower->histograms);
        PGB_TRY(pgb_evaluate_splits(grower, &grower->histograms, &grower->job, builder->error));
        PGB_TRY(pgb_apply_splits(builder, first, count, 0));
    }
    return PGB_OK;
}

/* Enforces max_leaves on a level that was just split, records its histogram slots for the next
 * level's subtraction, and returns that next level. */
static struct level finish_level(const struct pgb_tree_builder *builder, struct level level)
{
    const struct pgb_grower *grower = builder->grower;
    if (grower->params->max_leaves) {
        pgb_mark_excess_splits(builder, level.first, level.end);
        pgb_prune(builder, level.first, level.end);
    }
    const bool one_batch = level.end - level.first <= grower->slots;
    for (uint32_t node = level.first, splits = 0; one_batch && node < level.end; node++)
        if (builder->model->nodes[builder->root + node].left)
            grower->parent_slots[splits++] = grower->nodes[node - level.first].slot;
    return (struct level){level.depth + 1, level.first, level.end,
                          pgb_current_tree(builder)->node_count};
}

static bool can_grow(const struct pgb_tree_builder *builder, struct level level)
{
    const struct pgb_params *params = builder->grower->params;
    const bool has_max_leaves = params->max_leaves && params->grow_policy == PGB_GROW_DEPTHWISE &&
                                level.end + 1 >= 2 * params->max_leaves;
    return level.depth < builder->grower->shape.depth && level.first < level.end &&
           (level.depth == 0 || !has_max_leaves);
}

/* Grows the tree with a wait for the device at each level, where the host applies the splits. */
static pgb_status grow_by_level(struct pgb_tree_builder *builder,
                                const struct pgb_margin_update *update)
{
    const struct pgb_grower *grower = builder->grower;
    pgb_choose_tree_features(builder);
    struct level level = {.end = 1};
    while (can_grow(builder, level)) {
        pgb_sample_level_features(grower->constraints, builder->model, level.depth);
        PGB_TRY(level.depth == 0 ? grow_root(builder, update) : grow_level(builder, level));
        level = finish_level(builder, level);
    }
    if (grower->params->max_leaves)
        pgb_prune(builder, 0, 1);
    builder->renumbered = builder->chunked || pgb_current_tree(builder)->node_count != level.end;
    return PGB_OK;
}

void pgb_choose_tree_features(struct pgb_tree_builder *builder)
{
    struct pgb_grower *grower = builder->grower;
    struct pgb_compact_page *page = &grower->compact_page;
    builder->features = pgb_sample_tree_features(grower->constraints, builder->number);
    if (!pgb_compact_page_is_used(page))
        return;
    pgb_compact_page_begin_tree(page, builder->features, builder->stream->rows);
    builder->format.fields = page->fields;
    builder->format.layout = grower->histograms.layout = page->job.to;
    pgb_device_send(grower->backend, (void *)grower->job.fields, page->fields,
                    grower->job.feature_count * sizeof *page->fields);
}

pgb_status pgb_grow_tree(struct pgb_grower *grower, struct pgb_stream *stream,
                         const struct pgb_margin_update *update, uint32_t output,
                         struct pgb_model *model, pgb_error *error)
{
    struct pgb_tree_builder builder;
    PGB_TRY(pgb_begin_tree(&builder, grower, stream, model, output, error));
    PGB_TRY(pgb_can_grow_on_device(grower) && pgb_stream_is_resident(stream) &&
                    stream->rows <= stream->state_rows
                ? pgb_grow_on_device(&builder, update)
                : grow_by_level(&builder, update));
    pgb_finish_gains(&builder);
    if (model->uncertain)
        PGB_TRY(pgb_compute_leaf_variances(&builder));
    stream->nodes_match_last_tree = !builder.renumbered;
    return grower->tree_outputs > 1 ? pgb_finish_vector_tree(&builder) : PGB_OK;
}
