/* Prediction from rows in memory. */
#include "binning/check.h"
#include "predict/predictor.h"

enum {
    TASK_ROWS = 1024
};

enum fence {
    UPLOADED,
    PREDICTED,
};

pgb_row_batch pgb_slice_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                             size_t first, size_t count)
{
    pgb_row_batch slice = *rows;
    slice.rows = pgb_min(count, rows->rows - first);
    if (rows->row_starts)
        slice.row_starts += first;
    else
        slice.values += first * pgb_model_features(predictor->model);
    if (rows->base_margins)
        slice.base_margins += first * predictor->forest.task.outputs;
    return slice;
}

/* Enqueues the work on rows that are on the device. If it `resumes`, so are their base margins. */
static void compute(const struct pgb_predictor *predictor, const float *values, uint32_t rows,
                    bool resumes, float *results)
{
    struct pgb_backend *backend = predictor->backend;
    const struct pgb_forest *whole = &predictor->forest;
    size_t first = 0;
    do {
        const size_t next =
            pgb_trees_take_turns(predictor) ? pgb_send_group(predictor, first) : whole->tree_count;
        struct pgb_forest group = *whole;
        if (first > 0)
            group.trees += first;
        group.tree_count = next - first;
        group.resumes = resumes || first > 0;
        group.transform &= next == whole->tree_count;
        if (predictor->output == PGB_PREDICT_SHAP)
            backend->ops.explain(backend, &group, values, rows, results);
        else
            backend->ops.predict(backend, &group, values, rows,
                                 results + (whole->findings == PGB_FIND_LEAVES ? first : 0));
        first = next;
    } while (first < whole->tree_count);
}

struct batch {
    const struct pgb_predictor *predictor;
    const struct pgb_manner *manner;
    size_t turn;
    pgb_row_batch rows;
    float *predictions;
};

static void spread_row(const struct batch *batch, size_t row, float *staged)
{
    const pgb_row_batch *rows = &batch->rows;
    const uint32_t *slots = batch->predictor->slot_of_feature;
    for (uint32_t slot = 0; slot < batch->predictor->forest.feature_count; slot++)
        staged[slot] = NAN;
    for (uint64_t i = rows->row_starts[row]; i < rows->row_starts[row + 1]; i++) {
        const uint32_t slot = slots ? slots[rows->indices[i]] : rows->indices[i];
        if (slot != PGB_NO_COLUMN)
            staged[slot] = rows->values[i];
    }
}

static uint32_t feature_of(const struct pgb_predictor *predictor, uint32_t slot)
{
    return predictor->feature_of_slot ? predictor->feature_of_slot[slot] : slot;
}

static void gather_row(const struct batch *batch, size_t row, float *staged)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const float *values = batch->rows.values + row * predictor->model->columns.feature_count;
    for (uint32_t slot = 0; slot < predictor->forest.feature_count; slot++)
        staged[slot] = values[feature_of(predictor, slot)];
}

static bool has_sentinels(const struct pgb_manner *manner)
{
    return manner->sentinels.missing.count > 0;
}

static void clear_sentinels(const struct batch *batch, float *staged)
{
    const struct pgb_predictor *predictor = batch->predictor;
    for (uint32_t slot = 0; slot < predictor->forest.feature_count; slot++)
        if (pgb_is_sentinel(&batch->manner->sentinels, feature_of(predictor, slot), staged[slot]))
            staged[slot] = NAN;
}

static void stage_values(void *context, size_t task, unsigned worker)
{
    const struct batch *batch = context;
    const struct pgb_predictor *predictor = batch->predictor;
    for (size_t row = task * TASK_ROWS; row < pgb_min((task + 1) * TASK_ROWS, batch->rows.rows);
         row++) {
        float *staged =
            predictor->turns[batch->turn].host_values + row * predictor->forest.feature_count;
        (batch->rows.row_starts ? spread_row : gather_row)(batch, row, staged);
        if (has_sentinels(batch->manner))
            clear_sentinels(batch, staged);
    }
}

static bool need_staging(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                         const struct pgb_manner *manner)
{
    return rows->row_starts || predictor->feature_of_slot || has_sentinels(manner);
}

static void upload_values(struct batch *batch)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_turn *turn = &predictor->turns[batch->turn];
    const size_t bytes = batch->rows.rows * predictor->forest.feature_count * sizeof(float);
    if (need_staging(predictor, &batch->rows, batch->manner))
        pgb_pool_run(predictor->copiers, pgb_divide_up(batch->rows.rows, TASK_ROWS), stage_values,
                     batch);
    else
        pgb_pool_copy(predictor->copiers, turn->host_values, batch->rows.values, bytes);
    predictor->backend->ops.copy(predictor->backend, PGB_UPLOAD, turn->values, turn->host_values,
                                 bytes);
}

static void upload_base_margins(const struct batch *batch)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_turn *turn = &predictor->turns[batch->turn];
    const size_t outputs = predictor->forest.task.outputs;
    float *result = turn->host_results;
    for (size_t row = 0; row < batch->rows.rows; row++)
        for (size_t i = 0; i < predictor->forest.result_count; i++)
            *result++ = i < outputs ? batch->rows.base_margins[row * outputs + i] : 0;
    predictor->backend->ops.copy(predictor->backend, PGB_UPLOAD, turn->results, turn->host_results,
                                 (size_t)(result - turn->host_results) * sizeof *result);
}

static void start_batch(struct batch *batch)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_turn *turn = &predictor->turns[batch->turn];
    struct pgb_backend *backend = predictor->backend;
    /* To SHAP values a base margin is part of the bias, which the host adds. */
    const bool resumes = batch->rows.base_margins && predictor->output != PGB_PREDICT_SHAP;
    upload_values(batch);
    if (resumes)
        upload_base_margins(batch);
    backend->ops.signal(backend, PGB_UPLOAD, 2 * batch->turn + UPLOADED);
    backend->ops.await(backend, PGB_COMPUTE, 2 * batch->turn + UPLOADED);
    compute(predictor, turn->values, (uint32_t)batch->rows.rows, resumes, turn->results);
    backend->ops.signal(backend, PGB_COMPUTE, 2 * batch->turn + PREDICTED);
}

static void finish_rows(void *context, size_t task, unsigned worker)
{
    const struct batch *batch = context;
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_forest *forest = &predictor->forest;
    const float *results = predictor->turns[batch->turn].host_results;
    const float *margins = batch->rows.base_margins;
    for (size_t row = task * TASK_ROWS; row < pgb_min((task + 1) * TASK_ROWS, batch->rows.rows);
         row++)
        predictor->finish(predictor, results + row * forest->result_count,
                          margins ? margins + row * forest->task.outputs : NULL,
                          batch->predictions + row * predictor->width);
}

static pgb_status finish_batch(struct batch *batch, pgb_error *error)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_turn *turn = &predictor->turns[batch->turn];
    struct pgb_backend *backend = predictor->backend;
    const size_t bytes = batch->rows.rows * predictor->forest.result_count * sizeof(float);
    backend->ops.await(backend, PGB_DOWNLOAD, 2 * batch->turn + PREDICTED);
    backend->ops.copy(backend, PGB_DOWNLOAD, turn->host_results, turn->results, bytes);
    PGB_TRY(backend->ops.finish(backend, PGB_DOWNLOAD, error));
    if (predictor->finish)
        pgb_pool_run(predictor->copiers, pgb_divide_up(batch->rows.rows, TASK_ROWS), finish_rows,
                     batch);
    else
        pgb_pool_copy(predictor->copiers, batch->predictions, turn->host_results, bytes);
    return PGB_OK;
}

/* The CPU needs no copy of rows that are laid out as it takes them. */
static pgb_status predict_in_place(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                                   const struct pgb_manner *manner, float *predictions,
                                   pgb_error *error)
{
    for (size_t first = 0; first < rows->rows; first += predictor->step_rows) {
        PGB_TRY(pgb_check_cancel(&manner->cancel, error));
        const pgb_row_batch slice = pgb_slice_rows(predictor, rows, first, predictor->step_rows);
        compute(predictor, slice.values, (uint32_t)slice.rows, false,
                predictions + first * predictor->width);
    }
    return PGB_OK;
}

pgb_status pgb_predict_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                            const struct pgb_manner *manner, float *predictions, pgb_error *error)
{
    if (!predictor->backend->is_gpu && !need_staging(predictor, rows, manner) &&
        !rows->base_margins && !predictor->finish)
        return predict_in_place(predictor, rows, manner, predictions, error);

    /* Each batch starts before the last one is waited for, and none is left under way. */
    struct batch batches[2];
    const size_t step = pgb_min(predictor->step_rows, predictor->batch_rows);
    for (size_t first = 0, turn = 0; first < rows->rows + step; first += step, turn ^= 1) {
        const pgb_status status =
            first < rows->rows ? pgb_check_cancel(&manner->cancel, error) : PGB_OK;
        if (first < rows->rows && status == PGB_OK) {
            batches[turn] = (struct batch){predictor, manner, turn,
                                           pgb_slice_rows(predictor, rows, first, step),
                                           predictions + first * predictor->width};
            start_batch(&batches[turn]);
        }
        if (first > 0)
            PGB_TRY(finish_batch(&batches[turn ^ 1], error));
        PGB_TRY(status);
    }
    return PGB_OK;
}

pgb_status pgb_predictor_run(pgb_predictor *predictor, const float *values, size_t rows,
                             float *predictions, pgb_error *error)
{
    return pgb_predict_rows(predictor, &(pgb_row_batch){.rows = rows, .values = values},
                            &predictor->manner, predictions, error);
}

static pgb_status check_base_margins(const struct pgb_predictor *predictor,
                                     const pgb_row_batch *rows, pgb_error *error)
{
    const size_t outputs = predictor->forest.task.outputs;
    if (predictor->output == PGB_PREDICT_LEAF)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "base margins cannot change a row's leaves; leave them out");
    if (rows->base_margins_a_row != outputs)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "base_margins_a_row is %zu; give one for each of the model's %zu outputs",
                        rows->base_margins_a_row, outputs);
    for (size_t i = 0; i < rows->rows * outputs; i++)
        if (!isfinite(rows->base_margins[i]))
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "row %zu has a base margin that is not finite; give a finite value",
                            i / outputs);
    return PGB_OK;
}

pgb_status pgb_predictor_run_batch(pgb_predictor *predictor, const pgb_row_batch *rows,
                                   float *predictions, pgb_error *error)
{
    pgb_row_batch whole = {0};
    memcpy(&whole, rows, pgb_min(rows->size, sizeof whole));
    if (rows->size < offsetof(pgb_row_batch, labels) ||
        (whole.rows > 0 && !whole.values && !whole.row_starts))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "the batch has no size or no values; set both");
    if (whole.row_starts && whole.rows > 0)
        PGB_TRY(pgb_check_sparse_rows(&whole, predictor->model->columns.feature_count, 0, error));
    if (whole.base_margins)
        PGB_TRY(check_base_margins(predictor, &whole, error));
    return pgb_predict_rows(predictor, &whole, &predictor->manner, predictions, error);
}
