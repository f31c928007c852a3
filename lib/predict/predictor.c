/* Prediction from memory. */
#include "predict/predictor.h"

#include "base/number.h"
#include "model/objective.h"

/* Set aside for a page file's index: enough for 30G of pages. */
#define INDEX_BYTES PGB_MIB

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_predictor *predictor = job;
    const struct pgb_model *model = predictor->model;
    const uint64_t values = predictor->batch_rows * model->columns.feature_count;
    const uint64_t predictions = predictor->batch_rows * model->task.outputs;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "nodes", predictor->forest.nodes, predictor->node_room);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", predictor->trees, model->tree_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", predictor->forest.trees, model->tree_count);
    for (int turn = 0; turn < 2; turn++) {
        PGB_PLAN_ARRAY(plan, PGB_PINNED, "rows", predictor->batches[turn].host_values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", predictor->batches[turn].values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "predictions", predictor->batches[turn].predictions,
                       predictions);
    }
    PGB_PLAN_ARRAY(plan, PGB_PINNED, "predictions", predictor->host_predictions, predictions);
    pgb_plan_add(plan, PGB_ON_HOST, "model", pgb_model_held_bytes(model), NULL);
    const uint64_t paged_bytes = pgb_binned_bytes(model->columns.feature_count) + INDEX_BYTES;
    pgb_plan_add(plan, PGB_ON_HOST, "input", pgb_max(PGB_INPUT_BYTES, paged_bytes), NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "text out", 2 * PGB_MIB, NULL);
}

static bool trees_take_turns(const struct pgb_predictor *predictor)
{
    return predictor->node_room < predictor->model->node_count;
}

static pgb_status fit_to_budgets(struct pgb_predictor *predictor, pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    struct pgb_plan *plan = &predictor->plan;
    const bool gpu = predictor->backend->is_gpu;
    for (size_t tree = 0; tree < model->tree_count; tree++)
        predictor->node_room = pgb_max(predictor->node_room, model->trees[tree].node_count);
    predictor->batch_rows = gpu;
    struct pgb_memory least = pgb_plan_memory(plan);
    /* Under the budget that a refusal names, the model may be loaded whole. */
    if (pgb_model_is_on_scratch(model))
        least.host_bytes += least.host_bytes / (PGB_LOADED_MODEL_PARTS - 1);
    PGB_TRY(pgb_plan_require(plan, least, error));

    pgb_plan_widen(plan, &predictor->node_room, model->node_count, 2);
    const uint64_t row_bytes = (model->columns.feature_count + model->task.outputs) * sizeof(float);
    const uint64_t host_spare = plan->host_budget - pgb_plan_bytes(plan, PGB_ON_HOST);
    if (gpu)
        pgb_plan_widen(plan, &predictor->batch_rows,
                       pgb_min(32 * PGB_MIB, host_spare / 8) / row_bytes, 1);
    return PGB_OK;
}

pgb_status pgb_predictor_require_index(const struct pgb_predictor *predictor, uint64_t bytes,
                                       const char *path, pgb_error *error)
{
    const uint64_t used = pgb_plan_bytes(&predictor->plan, PGB_ON_HOST);
    if (used + bytes <= predictor->plan.host_budget + INDEX_BYTES)
        return PGB_OK;
    /* The model, its trees and the batches would take most of whatever is added. */
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s has no room for the index of %s; give --host-memory %s",
                    pgb_size_text(predictor->plan.host_budget).text, path,
                    pgb_size_text(2 * used + 4 * bytes).text);
}

/* Sends the nodes of the group that starts with tree `first`, and returns the tree after it. */
static size_t send_group(const struct pgb_predictor *predictor, size_t first)
{
    const struct pgb_model *model = predictor->model;
    size_t next = first + 1;
    while (next < model->tree_count && predictor->trees[next].root > 0)
        next++;
    const size_t start = model->trees[first].root;
    const size_t end = model->trees[next - 1].root + model->trees[next - 1].node_count;
    for (size_t node = start, count = 0; node < end; node += count) {
        count = pgb_min(end, pgb_round_up(node + 1, PGB_PACE_NODES)) - node;
        pgb_model_pace(model, node);
        pgb_device_send(predictor->backend, (void *)(predictor->forest.nodes + (node - start)),
                        model->nodes + node, count * sizeof *model->nodes);
    }
    return next;
}

static void send_trees(struct pgb_predictor *predictor)
{
    const struct pgb_model *model = predictor->model;
    uint64_t used = 0;
    for (size_t number = 0; number < model->tree_count; number++) {
        struct pgb_tree tree = model->trees[number];
        tree.root = used + tree.node_count <= predictor->node_room ? used : 0;
        used = tree.root + tree.node_count;
        predictor->trees[number] = tree;
    }
    if (model->tree_count == 0)
        return;
    pgb_device_send(predictor->backend, (void *)predictor->forest.trees, predictor->trees,
                    model->tree_count * sizeof *model->trees);
    if (!trees_take_turns(predictor))
        send_group(predictor, 0);
}

pgb_status pgb_predictor_set_up(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    predictor->forest = (struct pgb_forest){
        .task = model->task,
        .tree_count = model->tree_count,
        .feature_count = model->columns.feature_count,
        .base_margin = pgb_base_margin(model->task.objective, model->base_scores[0]),
        .transform = params->output == PGB_PREDICT_VALUE,
    };
    pgb_plan_start(&predictor->plan, predictor->backend, params, list_buffers, predictor);
    PGB_TRY(fit_to_budgets(predictor, error));
    if (predictor->backend->is_gpu)
        PGB_TRY(pgb_pool_create(pgb_params_threads(params), &predictor->copiers, error));
    PGB_TRY(pgb_plan_allocate(&predictor->plan, error));
    send_trees(predictor);
    return PGB_OK;
}

pgb_status pgb_predictor_create(const pgb_params *params, const pgb_model *model,
                                pgb_predictor **predictor, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*predictor, 1, error));
    (*predictor)->model = model;
    pgb_status status = pgb_device_open(params, &(*predictor)->backend, error);
    if (status == PGB_OK)
        status = pgb_predictor_set_up(*predictor, params, error);
    if (status != PGB_OK) {
        pgb_predictor_free(*predictor);
        *predictor = NULL;
    }
    return status;
}

void pgb_predictor_free(pgb_predictor *predictor)
{
    if (!predictor)
        return;
    pgb_pool_free(predictor->copiers);
    pgb_plan_close(&predictor->plan);
    pgb_device_close(predictor->backend);
    free(predictor);
}

size_t pgb_predictor_outputs(const pgb_predictor *predictor)
{
    return predictor->model->task.outputs;
}

/* Enqueues the prediction of rows that are on the device. */
static void predict(const struct pgb_predictor *predictor, const float *values, uint32_t rows,
                    float *predictions)
{
    struct pgb_backend *backend = predictor->backend;
    const struct pgb_forest *whole = &predictor->forest;
    if (!trees_take_turns(predictor)) {
        backend->ops.predict(backend, whole, values, rows, predictions);
        return;
    }
    for (size_t first = 0, next = 0; first < whole->tree_count; first = next) {
        next = send_group(predictor, first);
        struct pgb_forest group = *whole;
        group.trees += first;
        group.tree_count = next - first;
        group.resumes = first > 0;
        group.transform &= next == whole->tree_count;
        backend->ops.predict(backend, &group, values, rows, predictions);
    }
}

enum fence {
    UPLOADED,
    PREDICTED,
};

static void start_batch(const struct pgb_predictor *predictor, size_t turn, const float *values,
                        uint32_t rows)
{
    struct pgb_backend *backend = predictor->backend;
    const size_t bytes = (size_t)rows * predictor->forest.feature_count * sizeof *values;
    float *staged = predictor->batches[turn].host_values;
    pgb_pool_copy(predictor->copiers, staged, values, bytes);
    backend->ops.copy(backend, PGB_UPLOAD, predictor->batches[turn].values, staged, bytes);
    backend->ops.signal(backend, PGB_UPLOAD, 2 * turn + UPLOADED);
    backend->ops.await(backend, PGB_COMPUTE, 2 * turn + UPLOADED);
    predict(predictor, predictor->batches[turn].values, rows, predictor->batches[turn].predictions);
    backend->ops.signal(backend, PGB_COMPUTE, 2 * turn + PREDICTED);
}

static pgb_status finish_batch(const struct pgb_predictor *predictor, size_t turn,
                               float *predictions, uint32_t rows, pgb_error *error)
{
    struct pgb_backend *backend = predictor->backend;
    const size_t bytes = (size_t)rows * predictor->forest.task.outputs * sizeof *predictions;
    backend->ops.await(backend, PGB_DOWNLOAD, 2 * turn + PREDICTED);
    backend->ops.copy(backend, PGB_DOWNLOAD, predictor->host_predictions,
                      predictor->batches[turn].predictions, bytes);
    PGB_TRY(backend->ops.finish(backend, PGB_DOWNLOAD, error));
    pgb_pool_copy(predictor->copiers, predictions, predictor->host_predictions, bytes);
    return PGB_OK;
}

pgb_status pgb_predictor_run(pgb_predictor *predictor, const float *values, size_t rows,
                             float *predictions, pgb_error *error)
{
    struct pgb_backend *backend = predictor->backend;
    const size_t features = predictor->forest.feature_count;
    const size_t outputs = predictor->forest.task.outputs;
    if (!backend->is_gpu) {
        for (size_t first = 0; first < rows; first += PGB_MAX_RUN_ROWS)
            predict(predictor, values + first * features,
                    (uint32_t)pgb_min(PGB_MAX_RUN_ROWS, rows - first),
                    predictions + first * outputs);
        return PGB_OK;
    }
    /* Each batch starts before the last one is waited for. */
    const size_t step = predictor->batch_rows;
    for (size_t first = 0, turn = 0; first < rows + step; first += step, turn ^= 1) {
        if (first < rows)
            start_batch(predictor, turn, values + first * features,
                        (uint32_t)pgb_min(step, rows - first));
        if (first > 0)
            PGB_TRY(finish_batch(predictor, turn ^ 1, predictions + (first - step) * outputs,
                                 (uint32_t)pgb_min(step, rows - (first - step)), error));
    }
    return PGB_OK;
}
