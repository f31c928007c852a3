/* Predicts rows in memory: stages them, runs the trees on the device, and downloads the results. */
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
        slice.base_margins += first * predictor->forest.objective.outputs;
    return slice;
}

/* Enqueues prediction of rows on the device. If `resumes`, `results` already holds base margins. */
static void enqueue_prediction(const struct pgb_predictor *predictor, const float *values,
                               uint32_t rows, bool resumes, float *results)
{
    struct pgb_backend *backend = predictor->backend;
    const struct pgb_forest *whole = &predictor->forest;
    size_t first = 0;
    do {
        const size_t next = pgb_trees_are_streamed(predictor)
                                ? pgb_upload_tree_group(predictor, first)
                                : whole->tree_count;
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
                                 results + (whole->result_kind == PGB_RESULT_LEAVES ? first : 0));
        first = next;
    } while (first < whole->tree_count);
}

struct batch {
    const struct pgb_predictor *predictor;
    const struct pgb_run_options *options;
    size_t parity; /* which of the two sets of buffers the batch uses */
    pgb_row_batch rows;
    float *predictions;
};

static void stage_sparse_row(const struct batch *batch, size_t row, float *staged)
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

static void stage_dense_row(const struct batch *batch, size_t row, float *staged)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const float *values = batch->rows.values + row * predictor->model->columns.feature_count;
    for (uint32_t slot = 0; slot < predictor->forest.feature_count; slot++)
        staged[slot] = values[feature_of(predictor, slot)];
}

static void clear_sentinels(const struct batch *batch, float *staged)
{
    const struct pgb_predictor *predictor = batch->predictor;
    for (uint32_t slot = 0; slot < predictor->forest.feature_count; slot++)
        if (pgb_is_sentinel(&batch->options->sentinels, feature_of(predictor, slot), staged[slot]))
            staged[slot] = NAN;
}

static void stage_values(void *context, size_t task, unsigned worker)
{
    const struct batch *batch = context;
    const struct pgb_predictor *predictor = batch->predictor;
    for (size_t row = task * TASK_ROWS; row < pgb_min((task + 1) * TASK_ROWS, batch->rows.rows);
         row++) {
        float *staged =
            predictor->buffers[batch->parity].host_values + row * predictor->forest.feature_count;
        (batch->rows.row_starts ? stage_sparse_row : stage_dense_row)(batch, row, staged);
        if (batch->options->sentinels.missing.count > 0)
            clear_sentinels(batch, staged);
    }
}

static bool need_staging(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                         const struct pgb_run_options *options)
{
    return rows->row_starts || predictor->feature_of_slot || options->sentinels.missing.count > 0;
}

static void upload_values(struct batch *batch)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_batch_buffers *buffers = &predictor->buffers[batch->parity];
    const size_t bytes = batch->rows.rows * predictor->forest.feature_count * sizeof(float);
    if (need_staging(predictor, &batch->rows, batch->options))
        pgb_pool_run(predictor->copy_pool, pgb_divide_up(batch->rows.rows, TASK_ROWS), stage_values,
                     batch);
    else
        pgb_pool_copy(predictor->copy_pool, buffers->host_values, batch->rows.values, bytes);
    predictor->backend->ops.copy(predictor->backend, PGB_UPLOAD, buffers->values,
                                 buffers->host_values, bytes);
}

static void upload_base_margins(const struct batch *batch)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_batch_buffers *buffers = &predictor->buffers[batch->parity];
    const size_t outputs = predictor->forest.objective.outputs;
    float *result = buffers->host_results;
    for (size_t row = 0; row < batch->rows.rows; row++)
        for (size_t i = 0; i < predictor->forest.result_count; i++)
            *result++ = i < outputs ? batch->rows.base_margins[row * outputs + i] : 0;
    predictor->backend->ops.copy(predictor->backend, PGB_UPLOAD, buffers->results,
                                 buffers->host_results,
                                 (size_t)(result - buffers->host_results) * sizeof *result);
}

static void start_batch(struct batch *batch)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_batch_buffers *buffers = &predictor->buffers[batch->parity];
    struct pgb_backend *backend = predictor->backend;
    /* For SHAP, base margins belong to the bias term, which the host adds afterwards. */
    const bool resumes = batch->rows.base_margins && predictor->output != PGB_PREDICT_SHAP;
    upload_values(batch);
    if (resumes)
        upload_base_margins(batch);
    backend->ops.signal(backend, PGB_UPLOAD, 2 * batch->parity + UPLOADED);
    backend->ops.await(backend, PGB_COMPUTE, 2 * batch->parity + UPLOADED);
    enqueue_prediction(predictor, buffers->values, (uint32_t)batch->rows.rows, resumes,
                       buffers->results);
    backend->ops.signal(backend, PGB_COMPUTE, 2 * batch->parity + PREDICTED);
}

static void postprocess_rows(void *context, size_t task, unsigned worker)
{
    const struct batch *batch = context;
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_forest *forest = &predictor->forest;
    const float *results = predictor->buffers[batch->parity].host_results;
    const float *margins = batch->rows.base_margins;
    for (size_t row = task * TASK_ROWS; row < pgb_min((task + 1) * TASK_ROWS, batch->rows.rows);
         row++)
        predictor->postprocess(predictor, results + row * forest->result_count,
                               margins ? margins + row * forest->objective.outputs : NULL,
                               batch->predictions + row * predictor->width);
}

static pgb_status finish_batch(struct batch *batch, pgb_error *error)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_batch_buffers *buffers = &predictor->buffers[batch->parity];
    struct pgb_backend *backend = predictor->backend;
    const size_t bytes = batch->rows.rows * predictor->forest.result_count * sizeof(float);
    backend->ops.await(backend, PGB_DOWNLOAD, 2 * batch->parity + PREDICTED);
    backend->ops.copy(backend, PGB_DOWNLOAD, buffers->host_results, buffers->results, bytes);
    PGB_TRY(backend->ops.finish(backend, PGB_DOWNLOAD, error));
    if (predictor->postprocess)
        pgb_pool_run(predictor->copy_pool, pgb_divide_up(batch->rows.rows, TASK_ROWS),
                     postprocess_rows, batch);
    else
        pgb_pool_copy(predictor->copy_pool, batch->predictions, buffers->host_results, bytes);
    return PGB_OK;
}

/* Predicts dense rows on the CPU directly from the caller's array, without staging copies. */
static pgb_status predict_in_place(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                                   const struct pgb_run_options *options, float *predictions,
                                   pgb_error *error)
{
    for (size_t first = 0; first < rows->rows; first += predictor->step_rows) {
        PGB_TRY(pgb_check_cancel(&options->cancel, error));
        const pgb_row_batch slice = pgb_slice_rows(predictor, rows, first, predictor->step_rows);
        enqueue_prediction(predictor, slice.values, (uint32_t)slice.rows, false,
                           predictions + first * predictor->width);
    }
    return PGB_OK;
}

pgb_status pgb_predict_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                            const struct pgb_run_options *options, float *predictions,
                            pgb_error *error)
{
    if (!predictor->backend->is_gpu && !need_staging(predictor, rows, options) &&
        !rows->base_margins && !predictor->postprocess)
        return predict_in_place(predictor, rows, options, predictions, error);

    /* Start each batch before waiting for the previous one. The extra iteration finishes the last
     * batch, also after a cancellation. */
    struct batch batches[2];
    const size_t step = pgb_min(predictor->step_rows, predictor->batch_rows);
    for (size_t first = 0, parity = 0; first < rows->rows + step; first += step, parity ^= 1) {
        const pgb_status status =
            first < rows->rows ? pgb_check_cancel(&options->cancel, error) : PGB_OK;
        if (first < rows->rows && status == PGB_OK) {
            batches[parity] = (struct batch){predictor, options, parity,
                                             pgb_slice_rows(predictor, rows, first, step),
                                             predictions + first * predictor->width};
            start_batch(&batches[parity]);
        }
        if (first > 0)
            PGB_TRY(finish_batch(&batches[parity ^ 1], error));
        PGB_TRY(status);
    }
    return PGB_OK;
}

pgb_status pgb_predictor_run(pgb_predictor *predictor, const float *values, size_t rows,
                             float *predictions, pgb_error *error)
{
    return pgb_predict_rows(predictor, &(pgb_row_batch){.rows = rows, .values = values},
                            &predictor->options, predictions, error);
}

static pgb_status check_base_margins(const struct pgb_predictor *predictor,
                                     const pgb_row_batch *rows, pgb_error *error)
{
    const size_t outputs = predictor->forest.objective.outputs;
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
    return pgb_predict_rows(predictor, &whole, &predictor->options, predictions, error);
}

pgb_status pgb_predict(const pgb_params *params, const pgb_model *model, const float *values,
                       size_t rows, size_t features, float *predictions, size_t capacity,
                       pgb_error *error)
{
    if (features != pgb_model_features(model))
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "the model has %zu features, not %zu; give rows like those it was trained on",
            pgb_model_features(model), features);
    pgb_predictor *predictor = NULL;
    PGB_TRY(pgb_predictor_create(params, model, &predictor, error));
    const size_t width = predictor->width;
    const pgb_status status =
        width > 0 && rows > capacity / width
            ? PGB_FAIL(error, PGB_ERROR_USAGE,
                       "there is room for %zu numbers, and each of the %zu rows has %zu; give a "
                       "larger array",
                       capacity, rows, width)
            : pgb_predictor_run(predictor, values, rows, predictions, error);
    pgb_predictor_free(predictor);
    return status;
}
