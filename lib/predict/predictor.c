/* Prediction from memory. */
#include "predict/predictor.h"

#include "model/objective.h"

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_predictor *predictor = job;
    const struct pgb_model *model = predictor->model;
    const uint64_t rows = predictor->batch_rows;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "nodes", predictor->forest.nodes, model->node_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", predictor->forest.trees, model->tree_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", predictor->values,
                   rows * model->columns.feature_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "predictions", predictor->predictions,
                   rows * model->task.outputs);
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
    predictor->batch_rows = 1;
    pgb_plan_start(plan, predictor->backend, params, list_buffers, predictor);
    PGB_TRY(pgb_plan_require(plan, PGB_ON_DEVICE, "", error));
    PGB_TRY(pgb_plan_require(plan, PGB_ON_HOST, "", error));
    const uint64_t row_bytes = (model->columns.feature_count + model->task.outputs) * sizeof(float);
    pgb_plan_widen(plan, PGB_ON_DEVICE, &predictor->batch_rows, 16 * PGB_MIB / row_bytes, 4);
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
    pgb_plan_close(&predictor->plan);
    pgb_device_close(predictor->backend);
    free(predictor);
}

size_t pgb_predictor_outputs(const pgb_predictor *predictor)
{
    return predictor->model->task.outputs;
}

pgb_status pgb_predictor_run(pgb_predictor *predictor, const float *values, size_t rows,
                             float *predictions, pgb_error *error)
{
    struct pgb_backend *backend = predictor->backend;
    const size_t features = predictor->forest.feature_count;
    const size_t outputs = predictor->forest.task.outputs;
    for (size_t first = 0; first < rows; first += predictor->batch_rows) {
        const uint32_t count = (uint32_t)pgb_min(predictor->batch_rows, rows - first);
        pgb_device_send(backend, predictor->values, values + first * features,
                        count * features * sizeof *values);
        backend->ops.predict(backend, &predictor->forest, predictor->values, count,
                             predictor->predictions);
        PGB_TRY(pgb_device_fetch(backend, predictions + first * outputs, predictor->predictions,
                                 count * outputs * sizeof *predictions, error));
    }
    return PGB_OK;
}
