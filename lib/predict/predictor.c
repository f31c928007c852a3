/* Prediction from memory. */
#include "predict/predictor.h"

#include "model/objective.h"

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_predictor *predictor = job;
    const struct pgb_model *model = predictor->model;
    const uint64_t values = predictor->batch_rows * model->columns.feature_count;
    const uint64_t predictions = predictor->batch_rows * model->task.outputs;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "nodes", predictor->forest.nodes, model->node_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", predictor->forest.trees, model->tree_count);
    for (int turn = 0; turn < 2; turn++) {
        PGB_PLAN_ARRAY(plan, PGB_PINNED, "rows", predictor->batches[turn].host_values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", predictor->batches[turn].values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "predictions", predictor->batches[turn].predictions,
                       predictions);
    }
    PGB_PLAN_ARRAY(plan, PGB_PINNED, "predictions", predictor->host_predictions, predictions);
    pgb_plan_add(plan, PGB_ON_HOST, "model", pgb_model_held_bytes(model), NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "text in and out", 2 * PGB_INPUT_BYTES, NULL);
}

static pgb_status set_up(struct pgb_predictor *predictor, const struct pgb_params *params,
                         pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    struct pgb_plan *plan = &predictor->plan;
    PGB_TRY(pgb_device_open(params, &predictor->backend, error));
    predictor->forest = (struct pgb_forest){
        .task = model->task,
        .tree_count = model->tree_count,
        .feature_count = model->columns.feature_count,
        .base_margin = pgb_base_margin(model->task.objective, model->base_score),
        .transform = params->output == PGB_PREDICT_VALUE,
    };
    predictor->batch_rows = predictor->backend->is_gpu;
    pgb_plan_start(plan, predictor->backend, params, list_buffers, predictor);
    PGB_TRY(pgb_plan_require(plan, PGB_ON_DEVICE, "", error));
    PGB_TRY(pgb_plan_require(plan, PGB_ON_HOST, "", error));
    if (predictor->backend->is_gpu) {
        const uint64_t row_bytes =
            (model->columns.feature_count + model->task.outputs) * sizeof(float);
        const uint64_t host_spare = plan->host_budget - pgb_plan_bytes(plan, PGB_ON_HOST);
        const uint64_t batch_bytes = pgb_min(32 * PGB_MIB, host_spare / 8);
        pgb_plan_widen(plan, PGB_ON_DEVICE, &predictor->batch_rows, batch_bytes / row_bytes, 1);
        PGB_TRY(pgb_pool_create(pgb_params_threads(params), &predictor->copiers, error));
    }
    PGB_TRY(pgb_plan_allocate(plan, error));
    pgb_device_send(predictor->backend, (void *)predictor->forest.nodes, model->nodes,
                    model->node_count * sizeof *model->nodes);
    pgb_device_send(predictor->backend, (void *)predictor->forest.trees, model->trees,
                    model->tree_count * sizeof *model->trees);
    return PGB_OK;
}

pgb_status pgb_predictor_create(const pgb_params *params, const pgb_model *model,
                                pgb_predictor **predictor, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*predictor, 1, error));
    (*predictor)->model = model;
    const pgb_status status = set_up(*predictor, params, error);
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
    backend->ops.predict(backend, &predictor->forest, predictor->batches[turn].values, rows,
                         predictor->batches[turn].predictions);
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
            backend->ops.predict(backend, &predictor->forest, values + first * features,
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
