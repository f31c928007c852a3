/* Making a predictor: its memory, planned and taken. */
#include "predict/predictor.h"

#include "base/number.h"
#include "math/shapley.h"

/* Set aside for a page file's index: enough for 30G of pages. */
#define INDEX_BYTES PGB_MIB

enum {
    GPU_LANES = 1 << 16,
    LANES_A_THREAD = 4,
    STEP_NODES = 1 << 23, /* for a thread to visit: a fraction of a second */
    LEAST_STEP_ROWS = 64, /* for a thread to share a tree among, while it is in the cache */
    USUAL_DEPTH = 8,
    READER_COLUMN_BYTES = 256,
    MOST_UNNAMED_COLUMNS = 1 << 16,
};

static void list_explainer(struct pgb_predictor *predictor, struct pgb_plan *plan)
{
    struct pgb_forest *forest = &predictor->forest;
    struct pgb_explainer *explainer = &forest->explainer;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "SHAP points", explainer->points, explainer->passes);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "SHAP sums", explainer->sums,
                   predictor->batch_rows * forest->result_count);
    pgb_plan_add(plan, PGB_ON_DEVICE, "SHAP paths", predictor->lanes * pgb_lane_bytes(forest),
                 &explainer->scratch);
    pgb_plan_add(plan, PGB_ON_HOST, "SHAP biases", forest->task.outputs * sizeof(double), NULL);
}

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_predictor *predictor = job;
    struct pgb_forest *forest = &predictor->forest;
    const struct pgb_model *model = predictor->model;
    const uint64_t values = predictor->batch_rows * forest->feature_count;
    const uint64_t results = predictor->batch_rows * forest->result_count;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "nodes", forest->nodes, predictor->node_room);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "nodes", predictor->parcel, PGB_PARCEL_BYTES);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "trees", predictor->trees, forest->tree_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "trees", forest->trees, forest->tree_count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "base margins", forest->base_margins, forest->task.outputs);
    for (struct pgb_turn *turn = predictor->turns; turn < predictor->turns + 2; turn++) {
        PGB_PLAN_ARRAY(plan, PGB_PINNED, "rows", turn->host_values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "rows", turn->values, values);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "predictions", turn->results, results);
        PGB_PLAN_ARRAY(plan, PGB_PINNED, "predictions", turn->host_results, results);
    }
    if (predictor->output == PGB_PREDICT_SHAP)
        list_explainer(predictor, plan);

    const uint64_t slots = (uint64_t)model->columns.feature_count + forest->feature_count;
    const uint64_t printed_bytes = predictor->printed_rows * predictor->width * sizeof(float);
    pgb_plan_add(plan, PGB_ON_HOST, "model", predictor->model_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "slots", slots * sizeof(uint32_t), NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "input", predictor->input_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "text out", PGB_MIB + printed_bytes, NULL);
}

static uint64_t lanes_wanted(const struct pgb_predictor *predictor, unsigned threads)
{
    if (!predictor->backend->is_gpu)
        return (uint64_t)threads * LANES_A_THREAD;
    return pgb_min(GPU_LANES, 256 * PGB_MIB / pgb_lane_bytes(&predictor->forest));
}

/* A wider model without names is taken to be for sparse rows, whose readers hold nothing a column.
 */
static uint64_t reader_bytes(const struct pgb_columns *columns)
{
    const bool has_header = pgb_columns_are_named(columns) && !pgb_columns_have_gaps(columns);
    const uint64_t count =
        pgb_min(columns->feature_count, has_header ? PGB_MAX_COLUMNS : MOST_UNNAMED_COLUMNS);
    return PGB_INPUT_BYTES + count * READER_COLUMN_BYTES + pgb_columns_level_bytes(columns);
}

static pgb_status fit_to_budgets(struct pgb_predictor *predictor, unsigned threads,
                                 pgb_error *error)
{
    const struct pgb_forest *forest = &predictor->forest;
    struct pgb_plan *plan = &predictor->plan;
    const struct pgb_columns *columns = &predictor->model->columns;
    predictor->model_bytes = pgb_model_held_bytes(predictor->model);
    predictor->input_bytes =
        pgb_max(reader_bytes(columns), pgb_binned_bytes(columns) + INDEX_BYTES);
    predictor->batch_rows = predictor->lanes = predictor->printed_rows = 1;
    struct pgb_memory least = pgb_plan_memory(plan);
    /* Under the budget that a refusal names, the model may be loaded whole. */
    if (pgb_model_is_on_scratch(predictor->model))
        least.host_bytes += least.host_bytes / (PGB_LOADED_MODEL_PARTS - 1);
    PGB_TRY(pgb_plan_require(plan, least, error));

    pgb_plan_widen(plan, &predictor->node_room, predictor->nodes_wanted, 2);
    if (predictor->output == PGB_PREDICT_SHAP)
        pgb_plan_widen(plan, &predictor->lanes, lanes_wanted(predictor, threads), 2);
    const uint64_t row_bytes = (forest->feature_count + forest->result_count) * sizeof(float);
    const uint64_t host_spare = plan->host_budget - pgb_plan_bytes(plan, PGB_ON_HOST);
    const uint64_t batch_bytes =
        pgb_min((predictor->backend->is_gpu ? 32 : 8) * PGB_MIB, host_spare / 8);
    pgb_plan_widen(plan, &predictor->batch_rows, batch_bytes / row_bytes, 1);
    pgb_plan_widen(plan, &predictor->printed_rows, batch_bytes / (predictor->width * sizeof(float)),
                   2);
    predictor->forest.explainer.lanes = (uint32_t)predictor->lanes;
    return PGB_OK;
}

/* A GPU's whole batch is quick enough. */
static uint64_t choose_step_rows(const struct pgb_predictor *predictor, unsigned threads)
{
    const struct pgb_forest *forest = &predictor->forest;
    if (predictor->backend->is_gpu)
        return predictor->batch_rows;
    const uint64_t row_nodes = predictor->output == PGB_PREDICT_SHAP
                                   ? predictor->nodes_wanted * forest->explainer.passes
                                   : forest->tree_count * USUAL_DEPTH;
    const uint64_t thread_rows = pgb_max(STEP_NODES / pgb_max(row_nodes, 1), LEAST_STEP_ROWS);
    return pgb_min(threads * thread_rows, PGB_MAX_RUN_ROWS);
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
                    pgb_size_text(2 * used + 4 * bytes + pgb_min(16 * bytes, 128 * PGB_MIB)).text);
}

pgb_status pgb_predictor_set_up(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error)
{
    const unsigned threads = pgb_params_threads(params);
    predictor->manner.cancel = params->cancel;
    predictor->manner.sentinels.features = predictor->model->columns.features;
    PGB_TRY(pgb_missing_open(&predictor->manner.sentinels.missing, params,
                             &predictor->model->columns, error));
    predictor->output = params->output;
    predictor->forest.task = predictor->model->task;
    PGB_TRY(pgb_choose_rounds(predictor, params, error));
    PGB_TRY(pgb_survey_trees(predictor, error));
    PGB_TRY(pgb_choose_output(predictor, params, error));
    pgb_plan_start(&predictor->plan, predictor->backend, params, list_buffers, predictor);
    PGB_TRY(fit_to_budgets(predictor, threads, error));
    predictor->step_rows = choose_step_rows(predictor, threads);
    PGB_TRY(pgb_pool_create(predictor->backend->is_gpu ? threads : 1, &predictor->copiers, error));
    PGB_TRY(pgb_plan_allocate(&predictor->plan, error));
    pgb_send_forest(predictor);
    pgb_send_points(predictor);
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
    pgb_missing_close(&predictor->manner.sentinels.missing);
    free(predictor->expected_leaves);
    free(predictor->slot_of_feature);
    free(predictor->feature_of_slot);
    free(predictor);
}

size_t pgb_predictor_outputs(const pgb_predictor *predictor)
{
    return predictor->width;
}
