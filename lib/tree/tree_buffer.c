/* Compiles the model's nodes into device nodes, and batches trees for margin updates. */
#include "tree/tree_buffer.h"

#include "objective/objective.h"

enum {
    /* Caps the buffer. Larger trees are rare, and can be sent in chunks. */
    MAX_NODES = 1 << 22
};

void pgb_tree_buffer_init(struct pgb_tree_buffer *buffer, struct pgb_backend *backend,
                          uint32_t set_bytes, struct pgb_tree_shape shape, uint64_t pass_rounds,
                          const struct pgb_model *model, const struct pgb_model *initial,
                          uint64_t initial_depth)
{
    *buffer = (struct pgb_tree_buffer){
        .backend = backend,
        .round_nodes = (uint64_t)fmin(
            (double)pgb_model_round_trees(model) * (double)(2 * shape.leaves), 0x1p58),
        .max_depth = pgb_max(shape.depth, initial_depth),
        .span = pgb_node_span(set_bytes),
    };
    buffer->pass_nodes = (uint64_t)fmin((double)buffer->round_nodes * (double)pass_rounds, 0x1p58);
    buffer->wanted = pgb_max(buffer->pass_nodes, shape.tried_nodes);
    if (initial)
        buffer->wanted = pgb_max(buffer->wanted, 2 * initial->node_count);
    buffer->capacity = 2 + 2 * buffer->max_depth;
}

void pgb_tree_buffer_declare_buffers(struct pgb_tree_buffer *buffer, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", buffer->host, buffer->capacity * buffer->span);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", buffer->device, buffer->capacity * buffer->span);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", buffer->path, buffer->max_depth);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", buffer->features, buffer->mask_bytes);
}

void pgb_tree_buffer_grow(struct pgb_tree_buffer *buffer, struct pgb_plan *plan, unsigned parts)
{
    pgb_plan_grow(plan, &buffer->capacity, pgb_min(buffer->wanted, MAX_NODES / buffer->span),
                  parts);
}

static void add_to_set(struct pgb_device_node *out, uint32_t category)
{
    ((uint8_t *)(out + 1))[category / 8] |= (uint8_t)(1U << category % 8);
}

/* Writes the bit set of the categories that go right, after the device node. A category that the
 * model does not know is treated as a missing value. */
static void compile_set(struct pgb_device_node *out, const struct pgb_model *model,
                        const struct pgb_node *node, const struct pgb_category_map *map)
{
    out->categorical = true;
    memset(out + 1, 0, pgb_divide_up(out->missing_code, 8));
    if (!pgb_remaps_categories(map, node->feature)) {
        const uint16_t *listed = model->categories + node->first_category;
        for (uint32_t i = 0; i < node->category_count && listed[i] < out->missing_code; i++)
            add_to_set(out, listed[i]);
        return;
    }
    for (uint32_t category = 0; category < out->missing_code; category++) {
        const uint32_t known = pgb_map_category(map, node->feature, category);
        if (!pgb_node_sends_left(*node, model->categories,
                                 known == PGB_NO_CATEGORY ? NAN : (float)known))
            add_to_set(out, category);
    }
}

/* Converts a model node to a device node, whose threshold is a bin. A bin goes the way of its
 * lowest value. That is exact for thresholds from training, which are quantile cuts. */
static void compile_node(struct pgb_device_node *out, const struct pgb_model *model,
                         const struct pgb_node *node, struct pgb_row_format format)
{
    const struct pgb_schema *schema = format.data->schema;
    if (!node->left) {
        *out = pgb_device_leaf(node->value);
        return;
    }
    const struct pgb_field field = format.fields[node->feature];
    *out = pgb_device_split(field, node->left, node->missing_left);
    if (node->category_count > 0) {
        compile_set(out, model, node, &format.data->categories);
    } else if (field.bins > 0) {
        const float *cuts = pgb_schema_cuts(schema, node->feature);
        const uint32_t bin = pgb_find_bin(cuts, field.bins, node->value);
        out->first_right = (uint16_t)(bin + (cuts[bin] < node->value));
    }
}

void pgb_tree_buffer_compile(struct pgb_tree_buffer *buffer, const struct pgb_model *model,
                             struct pgb_row_format format, const struct pgb_tree *tree,
                             uint32_t first)
{
    for (uint32_t node = first; node < tree->node_count; node++) {
        pgb_model_trim_memory(model, tree->root + node);
        compile_node(pgb_tree_buffer_at(buffer, buffer->root + node), model,
                     &model->nodes[tree->root + node], format);
    }
    buffer->used = buffer->root + tree->node_count;
}

/* The first leaf needs a whole path, each further leaf needs about two nodes, and room for one more
 * path must stay free. */
uint64_t pgb_tree_buffer_chunk_leaves(const struct pgb_tree_buffer *buffer)
{
    const uint64_t reserved = 2 + 4 * buffer->max_depth;
    return 1 + (buffer->capacity - pgb_min(buffer->capacity, reserved)) / 2;
}

static void add_stubs(struct pgb_tree_buffer *buffer, uint32_t count)
{
    while (count-- > 0)
        *pgb_tree_buffer_at(buffer, buffer->used++) = pgb_device_leaf(-0.0F);
}

void pgb_tree_buffer_begin_chunk(struct pgb_tree_buffer *buffer, uint32_t root)
{
    buffer->root = root;
    buffer->used = root;
    add_stubs(buffer, 1);
}

struct pgb_device_node *pgb_tree_buffer_add_path(struct pgb_tree_buffer *buffer,
                                                 const struct pgb_model *model,
                                                 struct pgb_row_format format,
                                                 const struct pgb_tree *tree, uint32_t leaf)
{
    uint64_t depth = 0;
    for (uint32_t node = leaf; node > 0; node = model->stats[tree->root + node].parent)
        buffer->path[depth++] = node;
    if (buffer->used + 2 * depth > buffer->capacity)
        return NULL;
    const struct pgb_node *node = &model->nodes[tree->root];
    struct pgb_device_node *out = pgb_tree_buffer_at(buffer, buffer->root);
    while (depth > 0) {
        if (!out->left) {
            compile_node(out, model, node, format);
            out->left = buffer->used - buffer->root;
            add_stubs(buffer, 2);
        }
        const uint32_t child = buffer->path[--depth];
        out = pgb_tree_buffer_at(buffer, buffer->root + out->left + child - node->left);
        node = &model->nodes[tree->root + child];
    }
    compile_node(out, model, node, format);
    return out;
}

void pgb_tree_buffer_upload(const struct pgb_tree_buffer *buffer, uint64_t first, uint64_t end)
{
    pgb_device_send(buffer->backend, buffer->device + first * buffer->span,
                    pgb_tree_buffer_at(buffer, first),
                    (end - first) * buffer->span * sizeof *buffer->host);
}

/* The trees of one margin update pass. Each row gets the trees in the model's order, so how they
 * are batched cannot change a margin. */
struct batch {
    struct pgb_tree_buffer *buffer;
    const struct pgb_model *model;
    struct pgb_stream *data;
    struct pgb_margin_update *update;
    pgb_error *error;
};

/* Records the length of the buffer's last tree in its header. */
static void end_tree(const struct pgb_tree_buffer *buffer)
{
    if (buffer->used > 0)
        pgb_tree_buffer_at(buffer, buffer->root - 1)->left = buffer->used - (buffer->root - 1);
}

static void upload_batch(const struct batch *batch)
{
    end_tree(batch->buffer);
    pgb_tree_buffer_upload(batch->buffer, 0, batch->buffer->used);
    batch->update->node_count = batch->buffer->used;
}

static pgb_status apply_batch(const struct batch *batch)
{
    upload_batch(batch);
    struct pgb_rows page;
    pgb_stream_begin_updating(batch->data, batch->update, 0, batch->error);
    while (pgb_stream_acquire_updated(batch->data, batch->update, &page))
        pgb_stream_release(batch->data, &page);
    batch->buffer->used = 0;
    batch->update->restarts = false;
    return pgb_stream_end(batch->data);
}

/* Appends a tree's header and a stub root. If the header and `nodes` more nodes would not fit, it
 * first applies the trees already in the buffer, which empties it. */
static pgb_status begin_tree(const struct batch *batch, uint32_t output, uint64_t nodes)
{
    struct pgb_tree_buffer *buffer = batch->buffer;
    if (buffer->used > 0 && buffer->used + 1 + nodes > buffer->capacity)
        PGB_TRY(apply_batch(batch));
    end_tree(buffer);
    *pgb_tree_buffer_at(buffer, buffer->used) = (struct pgb_device_node){.task = (uint16_t)output};
    pgb_tree_buffer_begin_chunk(buffer, buffer->used + 1);
    return PGB_OK;
}

static void add_split_features(const struct pgb_tree_buffer *buffer, const struct pgb_model *model,
                               const struct pgb_tree *tree)
{
    for (uint64_t node = tree->root; buffer->features && node < tree->root + tree->node_count;
         node++) {
        pgb_model_trim_memory(model, node);
        if (model->nodes[node].left)
            pgb_add_feature(buffer->features, model->nodes[node].feature);
    }
}

static pgb_status add_tree(const struct batch *batch, const struct pgb_tree *tree)
{
    struct pgb_tree_buffer *buffer = batch->buffer;
    const struct pgb_model *model = batch->model;
    PGB_TRY(begin_tree(batch, tree->output, tree->node_count));
    add_split_features(buffer, model, tree);
    if (tree->node_count < buffer->capacity) {
        pgb_tree_buffer_compile(buffer, model, pgb_whole_rows(batch->data), tree, 0);
        return PGB_OK;
    }
    batch->update->resumes = false;
    for (uint32_t node = 0; node < tree->node_count; node++) {
        pgb_model_trim_memory(model, tree->root + node);
        if (model->nodes[tree->root + node].left ||
            model->stats[tree->root + node].parent == PGB_NO_PARENT)
            continue;
        while (!pgb_tree_buffer_add_path(buffer, model, pgb_whole_rows(batch->data), tree, node))
            PGB_TRY(begin_tree(batch, tree->output, tree->node_count));
    }
    return PGB_OK;
}

/* Appends each output's base score, as a tree with a single leaf. */
static pgb_status add_base_scores(const struct batch *batch)
{
    const struct pgb_model *model = batch->model;
    for (uint32_t output = 0; output < model->objective.outputs; output++) {
        PGB_TRY(begin_tree(batch, output, 1));
        *pgb_tree_buffer_at(batch->buffer, batch->buffer->root) =
            pgb_device_leaf(pgb_base_margin(model->objective.id, model->base_scores[output]));
    }
    return PGB_OK;
}

static void clear(struct pgb_tree_buffer *buffer)
{
    buffer->used = 0;
    if (buffer->features)
        memset(buffer->features, 0, buffer->mask_bytes);
}

pgb_status pgb_prepare_margin_update(struct pgb_tree_buffer *buffer, const struct pgb_model *model,
                                     uint64_t tree_count, struct pgb_stream *data,
                                     struct pgb_margin_update *update, pgb_error *error)
{
    const struct batch batch = {buffer, model, data, update, error};
    *update = (struct pgb_margin_update){
        .objective = model->objective,
        .trees = pgb_tree_buffer_on_device(buffer, data->layout),
        .restarts = !data->has_margins,
        .resumes = data->nodes_match_last_tree &&
                   data->trees_applied + pgb_model_leaf_size(model) == tree_count,
        .partial = true,
    };
    clear(buffer);
    if (!data->has_margins && data->stride[PGB_OFFSETS] == 0)
        PGB_TRY(add_base_scores(&batch));
    data->has_margins = true;
    for (; data->trees_applied < tree_count; data->trees_applied++)
        PGB_TRY(add_tree(&batch, &model->trees[data->trees_applied]));
    upload_batch(&batch);
    update->partial = false;
    return PGB_OK;
}

size_t pgb_prepare_round_updates(struct pgb_tree_buffer *buffer, const struct pgb_model *model,
                                 uint64_t first, size_t most, struct pgb_stream *data,
                                 struct pgb_margin_update *updates)
{
    const uint64_t round_trees = pgb_model_round_trees(model);
    const struct pgb_device_tree uploaded = pgb_tree_buffer_on_device(buffer, data->layout);
    const struct batch batch = {buffer, model, data, updates, NULL};
    size_t rounds = 0;
    clear(buffer);
    for (; rounds < most && first < model->tree_count; rounds++, first += round_trees) {
        uint64_t nodes = 0;
        for (uint64_t tree = first; tree < first + round_trees; tree++)
            nodes += 1 + model->trees[tree].node_count;
        if (buffer->used + nodes > buffer->capacity)
            break;
        updates[rounds] = (struct pgb_margin_update){
            .objective = model->objective,
            .trees = pgb_device_tree_at(uploaded, buffer->used),
            .node_count = (uint32_t)nodes,
        };
        for (uint64_t tree = first; tree < first + round_trees; tree++)
            add_tree(&batch, &model->trees[tree]); /* makes no pass, so it cannot fail */
    }
    end_tree(buffer);
    pgb_tree_buffer_upload(buffer, 0, buffer->used);
    data->trees_applied += rounds * round_trees;
    return rounds;
}
