/* Creates a predictor: plans and allocates its memory, and uploads the trees to the device. */
#include "predict/predictor.h"

#include "math/shapley.h"
#include "objective/objective.h"

enum {
    UPLOAD_BUFFER_BYTES = 1 << 16,
    GPU_LANES = 1 << 16,
    LANES_PER_THREAD = 4,
    STEP_NODES = 1 << 23, /* node visits per thread between cancellation checks: under a second */
    MIN_STEP_ROWS = 64,   /* fewest rows per thread, so that a cached tree is reused */
    TYPICAL_DEPTH = 8,
    READER_COLUMN_BYTES = 256,
    MAX_UNNAMED_COLUMNS = 1 << 16,
};

static const struct pgb_tree *model_tree(const struct pgb_predictor *predictor, size_t number)
{
    return &predictor->model->trees[predictor->first_tree + number * predictor->tree_step];
}

static const struct pgb_node *node_of(const struct pgb_model *model, const struct pgb_tree *tree,
                                      uint32_t index)
{
    pgb_model_trim_memory(model, tree->root + index);
    return &model->nodes[tree->root + index];
}

/* Returns a tree's size on the device in units of one node, including categories and SHAP data. */
static uint64_t size_on_device(const struct pgb_predictor *predictor, const struct pgb_tree *tree)
{
    const struct pgb_model *model = predictor->model;
    uint64_t bytes = pgb_explains(predictor) ? tree->node_count * sizeof(float) : 0;
    for (uint32_t index = 0; model->category_count > 0 && index < tree->node_count; index++)
        bytes += node_of(model, tree, index)->category_count * sizeof *model->categories;
    return tree->node_count + pgb_divide_up(bytes, sizeof *model->nodes);
}

/* Numbers the used features consecutively; on entry `slot_of_feature` is 1 for each. If half or
 * more are used, compacting rows does not pay, and the map is dropped. */
static pgb_status assign_slots(struct pgb_predictor *predictor, pgb_error *error)
{
    const uint32_t features = predictor->model->columns.feature_count;
    uint32_t *marks = predictor->slot_of_feature;
    uint32_t used = 0;
    for (uint32_t feature = 0; feature < features; feature++)
        used += marks[feature];
    if (used == 0)
        used = marks[0] = 1; /* a row on the device needs at least one value */
    if (2 * used >= features) {
        free(marks);
        predictor->slot_of_feature = NULL;
        predictor->forest.feature_count = features;
        return PGB_OK;
    }
    PGB_TRY(PGB_NEW(predictor->feature_of_slot, used, error));
    for (uint32_t feature = 0; feature < features; feature++) {
        if (marks[feature])
            predictor->feature_of_slot[predictor->forest.feature_count] = feature;
        marks[feature] = marks[feature] ? predictor->forest.feature_count++ : PGB_NO_COLUMN;
    }
    return PGB_OK;
}

/* Finds the features that the trees use, and the trees' total size on the device. Starts the tree
 * buffer at its minimum size, that of the largest tree. */
static pgb_status measure_trees(struct pgb_predictor *predictor, pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    PGB_TRY(PGB_NEW(predictor->slot_of_feature, model->columns.feature_count, error));
    for (size_t number = 0; number < predictor->forest.tree_count; number++) {
        const struct pgb_tree *tree = model_tree(predictor, number);
        for (uint32_t index = 0; index < tree->node_count; index++) {
            const struct pgb_node *node = node_of(model, tree, index);
            if (node->left)
                predictor->slot_of_feature[node->feature] = 1;
            predictor->forest.categorical |= node->category_count > 0;
        }
        const uint64_t size = size_on_device(predictor, tree);
        predictor->node_capacity = pgb_max(predictor->node_capacity, size);
        predictor->total_nodes += size;
        predictor->forest.most_nodes =
            (uint32_t)pgb_max(predictor->forest.most_nodes, tree->node_count);
    }
    return assign_slots(predictor, error);
}

/* Buffers small writes on the host, and uploads them to consecutive device addresses from `to`. */
struct uploader {
    const struct pgb_predictor *predictor;
    uint8_t *to;
    size_t buffered_bytes;
};

static void flush_upload(struct uploader *uploader)
{
    if (uploader->buffered_bytes > 0)
        pgb_device_send(uploader->predictor->backend, uploader->to,
                        uploader->predictor->upload_buffer, uploader->buffered_bytes);
    uploader->to += uploader->buffered_bytes;
    uploader->buffered_bytes = 0;
}

static inline void upload_bytes(struct uploader *uploader, const void *data, size_t bytes)
{
    if (uploader->buffered_bytes + bytes > UPLOAD_BUFFER_BYTES)
        flush_upload(uploader);
    memcpy(uploader->predictor->upload_buffer + uploader->buffered_bytes, data, bytes);
    uploader->buffered_bytes += bytes;
}

/* Uploads a tree's nodes, renumbering features to slots. Returns the tree's count of categories. */
static uint32_t upload_nodes(struct uploader *uploader, const struct pgb_tree *tree)
{
    const uint32_t *slots = uploader->predictor->slot_of_feature;
    uint32_t categories = 0;
    for (uint32_t index = 0; index < tree->node_count; index++) {
        struct pgb_node node = *node_of(uploader->predictor->model, tree, index);
        if (slots && node.left)
            node.feature = slots[node.feature];
        if (node.category_count > 0)
            node.first_category = categories;
        categories += node.category_count;
        upload_bytes(uploader, &node, sizeof node);
    }
    return categories;
}

/* Uploads one tree: nodes, SHAP branch fractions, categories, then padding to a whole node. */
static void upload_tree(struct uploader *uploader, const struct pgb_tree *tree)
{
    static const struct pgb_node padding;
    const struct pgb_model *model = uploader->predictor->model;
    const bool explained = pgb_explains(uploader->predictor);
    const bool categorical = upload_nodes(uploader, tree) > 0;
    for (uint32_t index = 0; explained && index < tree->node_count; index++) {
        const float share =
            node_of(model, tree, index)->left ? pgb_right_fraction(model, tree, index) : 0;
        upload_bytes(uploader, &share, sizeof share);
    }
    for (uint32_t index = 0; categorical && index < tree->node_count; index++) {
        const struct pgb_node *node = node_of(model, tree, index);
        for (size_t i = 0; i < node->category_count; i++)
            upload_bytes(uploader, &model->categories[node->first_category + i],
                         sizeof *model->categories);
    }
    const uintptr_t end = (uintptr_t)uploader->to + uploader->buffered_bytes;
    upload_bytes(uploader, &padding, pgb_round_up(end, sizeof padding) - end);
}

size_t pgb_upload_tree_group(const struct pgb_predictor *predictor, size_t first)
{
    struct uploader uploader = {.predictor = predictor, .to = (uint8_t *)predictor->forest.nodes};
    size_t next = first;
    do
        upload_tree(&uploader, model_tree(predictor, next++));
    while (next < predictor->forest.tree_count && predictor->trees[next].root > 0);
    flush_upload(&uploader);
    return next;
}

/* Uploads the base margins and the table of trees, and the nodes too if they all fit at once. */
static void upload_forest(struct pgb_predictor *predictor)
{
    const struct pgb_forest *forest = &predictor->forest;
    struct uploader uploader = {.predictor = predictor, .to = (uint8_t *)forest->base_margins};
    for (uint32_t output = 0; output < forest->objective.outputs; output++) {
        const float margin =
            pgb_base_margin(forest->objective.id, predictor->model->base_scores[output]);
        upload_bytes(&uploader, &margin, sizeof margin);
    }
    flush_upload(&uploader);
    if (forest->tree_count == 0)
        return;

    uint64_t used = 0;
    for (size_t number = 0; number < forest->tree_count; number++) {
        struct pgb_tree tree = *model_tree(predictor, number);
        const uint64_t size = size_on_device(predictor, &tree);
        tree.root = used + size <= predictor->node_capacity ? used : 0;
        used = tree.root + size;
        predictor->trees[number] = tree;
    }
    pgb_device_send(predictor->backend, (void *)forest->trees, predictor->trees,
                    forest->tree_count * sizeof *forest->trees);
    if (!pgb_trees_are_streamed(predictor))
        pgb_upload_tree_group(predictor, 0);
}

static void declare_shap_buffers(struct pgb_predictor *predictor, struct pgb_plan *plan)
{
    struct pgb_forest *forest = &predictor->forest;
    struct pgb_explainer *explainer = &forest->explainer;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "SHAP points", explainer->points, explainer->passes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "SHAP sums", explainer->sums,
                   predictor->batch_rows * forest->result_count);
    pgb_plan_add(plan, PGB_ON_DEVICE, "SHAP paths", predictor->lanes * pgb_lane_bytes(forest),
                 &explainer->scratch);
    pgb_plan_add(plan, PGB_ON_HOST, "SHAP biases", forest->objective.outputs * sizeof(double),
                 NULL);
}

static void declare_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_predictor *predictor = job;
    struct pgb_forest *forest = &predictor->forest;
    const struct pgb_model *model = predictor->model;
    const uint64_t values = predictor->batch_rows * forest->feature_count;
    const uint64_t results = predictor->batch_rows * forest->result_count;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "nodes", forest->nodes, predictor->node_capacity);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "nodes", predictor->upload_buffer, UPLOAD_BUFFER_BYTES);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", predictor->trees, forest->tree_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", forest->trees, forest->tree_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "base margins", forest->base_margins,
                   forest->objective.outputs);
    for (struct pgb_batch_buffers *set = predictor->buffers; set < predictor->buffers + 2; set++) {
        PGB_PLAN_ARRAY(plan, PGB_PINNED, "rows", set->host_values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", set->values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "predictions", set->results, results);
        PGB_PLAN_ARRAY(plan, PGB_PINNED, "predictions", set->host_results, results);
    }
    if (predictor->backend->is_gpu) {
        struct pgb_conversion *conversion = &predictor->conversion;
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", conversion->arrays, forest->feature_count);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", conversion->flags, forest->feature_count);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", conversion->sentinels,
                       predictor->options.sentinels.missing.count);
    }
    if (pgb_explains(predictor))
        declare_shap_buffers(predictor, plan);

    const uint64_t slots = (uint64_t)model->columns.feature_count + forest->feature_count;
    const uint64_t printed_bytes = predictor->source_rows * predictor->width * sizeof(float);
    pgb_plan_add(plan, PGB_ON_HOST, "model", predictor->model_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "feature maps", slots * sizeof(uint32_t), NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "input", predictor->input_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "output text", PGB_MIB + printed_bytes, NULL);
}

static uint64_t lanes_wanted(const struct pgb_predictor *predictor, unsigned threads)
{
    if (!predictor->backend->is_gpu)
        return (uint64_t)threads * LANES_PER_THREAD;
    return pgb_min(GPU_LANES, 256 * PGB_MIB / pgb_lane_bytes(&predictor->forest));
}

/* Estimates a table reader's memory. The column count is capped for models without feature names:
 * very wide ones are assumed to get sparse input, which needs no memory per column. */
static uint64_t reader_bytes(const struct pgb_columns *columns)
{
    const bool has_header = pgb_columns_are_named(columns) && !pgb_columns_have_gaps(columns);
    const uint64_t count =
        pgb_min(columns->feature_count, has_header ? PGB_MAX_COLUMNS : MAX_UNNAMED_COLUMNS);
    return PGB_INPUT_BYTES + count * READER_COLUMN_BYTES + pgb_columns_level_bytes(columns);
}

static pgb_status fit_to_budgets(struct pgb_predictor *predictor, unsigned threads,
                                 pgb_error *error)
{
    const struct pgb_forest *forest = &predictor->forest;
    struct pgb_plan *plan = &predictor->plan;
    const struct pgb_columns *columns = &predictor->model->columns;
    predictor->model_bytes =
        pgb_divide_up(pgb_model_held_bytes(predictor->model), plan->host_sharers);
    predictor->input_bytes = pgb_divide_up(
        pgb_max(reader_bytes(columns), pgb_binned_bytes(columns)), plan->host_sharers);
    predictor->batch_rows = predictor->lanes = predictor->source_rows = 1;
    struct pgb_memory least = pgb_plan_memory(plan);
    /* With a larger budget the model may load fully in memory, so add its share to the minimum. */
    if (pgb_model_is_on_scratch(predictor->model))
        least.host_bytes += least.host_bytes / (PGB_MODEL_BUDGET_DIVISOR - 1);
    PGB_TRY(pgb_plan_check_budgets(plan, least, error));

    pgb_plan_grow(plan, &predictor->node_capacity, predictor->total_nodes, 2);
    if (pgb_explains(predictor))
        pgb_plan_grow(plan, &predictor->lanes, lanes_wanted(predictor, threads), 2);
    const uint64_t row_bytes = (forest->feature_count + forest->result_count) * sizeof(float);
    const uint64_t host_spare = plan->host_budget - pgb_plan_bytes(plan, PGB_ON_HOST);
    const uint64_t batch_bytes =
        pgb_min((predictor->backend->is_gpu ? 32 : 8) * PGB_MIB, host_spare / 8);
    pgb_plan_grow(plan, &predictor->batch_rows, batch_bytes / row_bytes, 1);
    pgb_plan_grow(plan, &predictor->source_rows, batch_bytes / (predictor->width * sizeof(float)),
                  2);
    predictor->forest.explainer.lanes = (uint32_t)predictor->lanes;
    return PGB_OK;
}

/* Returns how many rows to predict between cancellation checks. On a GPU that is a whole batch. */
static uint64_t choose_step_rows(const struct pgb_predictor *predictor, unsigned threads)
{
    const struct pgb_forest *forest = &predictor->forest;
    if (predictor->backend->is_gpu)
        return predictor->batch_rows;
    const uint64_t node_steps = forest->explainer.interactions ? forest->explainer.depth : 1;
    const uint64_t row_nodes = pgb_explains(predictor)
                                   ? predictor->total_nodes * forest->explainer.passes * node_steps
                                   : forest->tree_count * TYPICAL_DEPTH;
    const uint64_t thread_rows = pgb_max(STEP_NODES / pgb_max(row_nodes, 1), MIN_STEP_ROWS);
    return pgb_min(threads * thread_rows, PGB_MAX_RUN_ROWS);
}

pgb_status pgb_predictor_set_up(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error)
{
    const unsigned threads = pgb_params_threads(params);
    predictor->options.cancel = params->cancel;
    predictor->options.sentinels.features = predictor->model->columns.features;
    PGB_TRY(pgb_missing_open(&predictor->options.sentinels.missing, params,
                             &predictor->model->columns, error));
    predictor->output = params->output;
    predictor->forest.objective = predictor->model->objective;
    PGB_TRY(pgb_choose_rounds(predictor, params, error));
    PGB_TRY(measure_trees(predictor, error));
    PGB_TRY(pgb_choose_output(predictor, params, error));
    pgb_plan_start(&predictor->plan, predictor->backend, params, declare_buffers, predictor);
    PGB_TRY(fit_to_budgets(predictor, threads, error));
    predictor->step_rows = choose_step_rows(predictor, threads);
    PGB_TRY(
        pgb_pool_create(predictor->backend->is_gpu ? threads : 1, &predictor->copy_pool, error));
    PGB_TRY(pgb_plan_allocate(&predictor->plan, error));
    upload_forest(predictor);
    pgb_upload_shap_points(predictor);
    return PGB_OK;
}

static pgb_status open_predictor(const struct pgb_params *params, const pgb_model *model,
                                 pgb_predictor **predictor, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*predictor, 1, error));
    (*predictor)->model = model;
    PGB_TRY(pgb_device_open(params, &(*predictor)->backend, error));
    return pgb_predictor_set_up(*predictor, params, error);
}

static pgb_status open_other_devices(struct pgb_predictor *first, const struct pgb_params *params,
                                     const struct pgb_device_list *list, pgb_error *error)
{
    first->devices = (struct pgb_predictor **)calloc(list->count, sizeof(struct pgb_predictor *));
    if (!first->devices)
        return PGB_OUT_OF_MEMORY(error);
    first->device_count = list->count;
    first->devices[0] = first;
    for (uint32_t i = 1; i < list->count; i++) {
        const struct pgb_params own = pgb_params_for_device(params, list, i);
        PGB_TRY(open_predictor(&own, first->model, &first->devices[i], error));
    }
    return pgb_thread_team_create(list->count, &first->team, error);
}

pgb_status pgb_predictor_create(const pgb_params *params, const pgb_model *model,
                                pgb_predictor **predictor, pgb_error *error)
{
    const struct pgb_device_list list = pgb_list_devices(params);
    const struct pgb_params first = pgb_params_for_device(params, &list, 0);
    pgb_status status = open_predictor(&first, model, predictor, error);
    if (status == PGB_OK && list.count > 1)
        status = open_other_devices(*predictor, params, &list, error);
    if (status != PGB_OK) {
        pgb_predictor_free(*predictor);
        *predictor = NULL;
    }
    return status;
}

static void free_device(struct pgb_predictor *predictor)
{
    if (!predictor)
        return;
    pgb_pool_free(predictor->copy_pool);
    pgb_plan_close(&predictor->plan);
    pgb_device_close(predictor->backend);
    pgb_missing_close(&predictor->options.sentinels.missing);
    free(predictor->expected_leaves);
    free(predictor->slot_of_feature);
    free(predictor->feature_of_slot);
    free(predictor);
}

void pgb_predictor_free(pgb_predictor *predictor)
{
    if (!predictor)
        return;
    pgb_thread_team_free(predictor->team);
    for (uint32_t i = 1; i < predictor->device_count; i++)
        free_device(predictor->devices[i]);
    free((void *)predictor->devices);
    free_device(predictor);
}

uint64_t pgb_predictor_host_budget(const struct pgb_predictor *predictor)
{
    uint64_t bytes = predictor->plan.host_budget;
    for (uint32_t i = 1; i < predictor->device_count; i++)
        bytes += predictor->devices[i]->plan.host_budget;
    return bytes;
}

uint64_t pgb_predictor_spare_bytes(const struct pgb_predictor *predictor)
{
    uint64_t planned = pgb_plan_bytes(&predictor->plan, PGB_ON_HOST);
    for (uint32_t i = 1; i < predictor->device_count; i++)
        planned += pgb_plan_bytes(&predictor->devices[i]->plan, PGB_ON_HOST);
    return pgb_predictor_host_budget(predictor) - planned;
}

size_t pgb_predictor_outputs(const pgb_predictor *predictor)
{
    return predictor->width;
}
