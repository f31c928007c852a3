/* Predicts rows in memory: stages them, runs the trees on the device, and downloads the results. */
#include "backend/probe.h"
#include "predict/predictor.h"

enum {
    TASK_ROWS = 1024,
    VIEWS_AT_ONCE = 256,
    MIN_DIVIDED_ROWS = 64, /* fewer are not worth waking the other devices' threads */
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
    else if (rows->values)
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
        if (pgb_explains(predictor))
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
    uint64_t first_row; /* of the caller's `features`, which are not sliced */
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
    const pgb_row_batch *rows = &batch->rows;
    const size_t first = row * predictor->model->columns.feature_count;
    for (uint32_t slot = 0; slot < predictor->forest.feature_count; slot++) {
        const uint32_t feature = feature_of(predictor, slot);
        staged[slot] = rows->features
                           ? pgb_array_value(&rows->features[feature], batch->first_row + row)
                           : rows->values[first + feature];
    }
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
    return rows->row_starts || rows->features || predictor->feature_of_slot ||
           options->sentinels.missing.count > 0;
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

/* Sends the views of the features that the trees use, and their rules for missing values. */
static void send_views(const struct pgb_predictor *predictor, const pgb_row_batch *rows)
{
    const struct pgb_sentinels *sentinels = &predictor->options.sentinels;
    const struct pgb_conversion *job = &predictor->conversion;
    const uint32_t slots = predictor->forest.feature_count;
    for (uint32_t first = 0; first < slots; first += VIEWS_AT_ONCE) {
        const size_t count = pgb_min(VIEWS_AT_ONCE, slots - first);
        pgb_array arrays[VIEWS_AT_ONCE];
        uint8_t flags[VIEWS_AT_ONCE];
        for (uint32_t i = 0; i < count; i++) {
            const uint32_t feature = feature_of(predictor, first + i);
            arrays[i] = rows->features[feature];
            flags[i] = sentinels->features[feature].levels.count > 0 ? PGB_HAS_LEVELS : 0;
        }
        pgb_device_send(predictor->backend, (void *)(job->arrays + first), arrays,
                        count * sizeof *arrays);
        pgb_device_send(predictor->backend, (void *)(job->flags + first), flags, count);
    }
    for (size_t i = 0; i < sentinels->missing.count; i++)
        pgb_device_send(predictor->backend, (void *)(job->sentinels + i),
                        &sentinels->missing.items[i].value, sizeof(float));
}

/* Fills the prediction kernel's row-major float input from the caller's GPU arrays, which may have
 * any element type and strides. It takes only the features that the trees split on. */
static void convert_values(const struct batch *batch)
{
    const struct pgb_predictor *predictor = batch->predictor;
    struct pgb_conversion job = predictor->conversion;
    job.first_row = batch->first_row;
    job.to = (struct pgb_value_block){.values = predictor->buffers[batch->parity].values,
                                      .rows = (uint32_t)batch->rows.rows,
                                      .features = predictor->forest.feature_count};
    job.to_rows = true;
    job.sentinel_count = (uint32_t)predictor->options.sentinels.missing.count;
    predictor->backend->ops.convert_values(predictor->backend, &job);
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
    const bool resumes = batch->rows.base_margins && !pgb_explains(predictor);
    if (batch->rows.on_gpu)
        convert_values(batch);
    else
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

/* Results are postprocessed on the host. For rows on a GPU they are then sent back, from a buffer
 * of `source_rows` rows, for which the plan has room. */
static pgb_status postprocess_batch(struct batch batch, pgb_error *error)
{
    const struct pgb_predictor *predictor = batch.predictor;
    float *destination = batch.predictions;
    if (batch.rows.on_gpu)
        PGB_TRY(PGB_NEW(batch.predictions, batch.rows.rows * predictor->width, error));
    pgb_pool_run(predictor->copy_pool, pgb_divide_up(batch.rows.rows, TASK_ROWS), postprocess_rows,
                 &batch);
    if (!batch.rows.on_gpu)
        return PGB_OK;
    struct pgb_backend *backend = predictor->backend;
    backend->ops.copy(backend, PGB_DOWNLOAD, destination, batch.predictions,
                      batch.rows.rows * predictor->width * sizeof(float));
    const pgb_status status = backend->ops.finish(backend, PGB_DOWNLOAD, error);
    free(batch.predictions);
    return status;
}

static pgb_status finish_batch(struct batch *batch, pgb_error *error)
{
    const struct pgb_predictor *predictor = batch->predictor;
    const struct pgb_batch_buffers *buffers = &predictor->buffers[batch->parity];
    struct pgb_backend *backend = predictor->backend;
    const size_t bytes = batch->rows.rows * predictor->forest.result_count * sizeof(float);
    backend->ops.await(backend, PGB_DOWNLOAD, 2 * batch->parity + PREDICTED);
    const bool stays_on_gpu = batch->rows.on_gpu && !predictor->postprocess;
    backend->ops.copy(backend, PGB_DOWNLOAD,
                      stays_on_gpu ? batch->predictions : buffers->host_results, buffers->results,
                      bytes);
    PGB_TRY(backend->ops.finish(backend, PGB_DOWNLOAD, error));
    if (predictor->postprocess)
        return postprocess_batch(*batch, error);
    if (!stays_on_gpu)
        pgb_pool_copy(predictor->copy_pool, batch->predictions, buffers->host_results, bytes);
    return PGB_OK;
}

/* Rows to predict, and where their predictions go. */
struct run {
    const struct pgb_predictor *predictor;
    const pgb_row_batch *rows;
    struct pgb_run_options options;
    float *predictions;
};

/* Predicts dense rows on the CPU directly from the caller's array, without staging copies. */
static pgb_status predict_in_place(const struct run *run, size_t first, size_t end,
                                   pgb_error *error)
{
    const struct pgb_predictor *predictor = run->predictor;
    for (; first < end; first += predictor->step_rows) {
        PGB_TRY(pgb_check_cancel(&run->options.cancel, error));
        const pgb_row_batch slice =
            pgb_slice_rows(predictor, run->rows, first, pgb_min(predictor->step_rows, end - first));
        enqueue_prediction(predictor, slice.values, (uint32_t)slice.rows, false,
                           run->predictions + first * predictor->width);
    }
    return PGB_OK;
}

/* Predicts the rows from `start` to `end` on one device. */
static pgb_status predict_range(const struct run *run, size_t start, size_t end, pgb_error *error)
{
    const struct pgb_predictor *predictor = run->predictor;
    const pgb_row_batch *rows = run->rows;
    if (!predictor->backend->is_gpu && !need_staging(predictor, rows, &run->options) &&
        !rows->base_margins && !predictor->postprocess)
        return predict_in_place(run, start, end, error);

    /* Start each batch before waiting for the previous one. The extra iteration finishes the last
     * batch, also after a cancellation. */
    struct batch batches[2];
    size_t step = pgb_min(predictor->step_rows, predictor->batch_rows);
    if (rows->on_gpu && predictor->postprocess)
        step = pgb_min(step, predictor->source_rows);
    for (size_t first = start, parity = 0; first < end + step; first += step, parity ^= 1) {
        const pgb_status status =
            first < end ? pgb_check_cancel(&run->options.cancel, error) : PGB_OK;
        if (first < end && status == PGB_OK) {
            batches[parity] = (struct batch){
                .predictor = predictor,
                .options = &run->options,
                .parity = parity,
                .rows = pgb_slice_rows(predictor, rows, first, pgb_min(step, end - first)),
                .first_row = first,
                .predictions = run->predictions + first * predictor->width};
            start_batch(&batches[parity]);
        }
        if (first > start)
            PGB_TRY(finish_batch(&batches[parity ^ 1], error));
        PGB_TRY(status);
    }
    return PGB_OK;
}

static pgb_status predict_share(void *context, uint32_t rank, pgb_error *error)
{
    struct run run = *(const struct run *)context;
    const struct pgb_predictor *first = run.predictor;
    const size_t rows = run.rows->rows;
    run.predictor = first->devices[rank];
    if (rank > 0)
        run.options.cancel = (struct pgb_cancel){pgb_thread_team_has_failed, first->team};
    return predict_range(&run, rows * rank / first->device_count,
                         rows * (rank + 1) / first->device_count, error);
}

pgb_status pgb_predict_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                            const struct pgb_run_options *options, float *predictions,
                            pgb_error *error)
{
    struct run run = {predictor, rows, *options, predictions};
    if (predictor->team && !rows->on_gpu && rows->rows >= MIN_DIVIDED_ROWS)
        return pgb_thread_team_run(predictor->team, predict_share, &run, error);
    return predict_range(&run, 0, rows->rows, error);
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

/* Of several devices, returns the one that is GPU number `gpu`, or else the first. */
static struct pgb_predictor *predictor_on(struct pgb_predictor *first, int gpu)
{
    for (uint32_t i = 0; i < first->device_count; i++)
        if (first->devices[i]->backend->gpu_number == gpu)
            return first->devices[i];
    return first;
}

static pgb_status accept_gpu_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                                  const float *predictions, pgb_error *error)
{
    struct pgb_backend *backend = predictor->backend;
    if (!backend->is_gpu)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the rows are on a GPU, and the predictor on the CPU; set @{device} to "
                        "their GPU, or copy them to the host");
    if (predictor->width > 0 && pgb_cuda_locate(predictions) != backend->gpu_number)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the predictions of rows on a GPU go to that GPU's memory, and the "
                        "predictor must be on it too; this one is on %s",
                        backend->name);
    PGB_TRY(pgb_device_accept_batch(backend, rows, predictor->model->columns.feature_count, error));
    send_views(predictor, rows);
    return PGB_OK;
}

pgb_status pgb_predictor_run_batch(pgb_predictor *predictor, const pgb_row_batch *rows,
                                   float *predictions, pgb_error *error)
{
    pgb_row_batch whole = {0};
    memcpy(&whole, rows, pgb_min(rows->size, sizeof whole));
    if (rows->size < offsetof(pgb_row_batch, labels) ||
        (whole.rows > 0 && !whole.values && !whole.row_starts && !whole.features))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "the batch has no size or no values; set both");
    if (whole.row_starts && whole.rows > 0)
        PGB_TRY(pgb_check_sparse_rows(&whole, predictor->model->columns.feature_count, 0, error));
    if (whole.base_margins)
        PGB_TRY(check_base_margins(predictor, &whole, error));
    if (whole.rows == 0)
        return PGB_OK;
    PGB_TRY(pgb_check_features(&whole, predictor->model->columns.feature_count, error));
    if (whole.on_gpu) {
        predictor = predictor_on(predictor, pgb_cuda_locate(predictions));
        PGB_TRY(accept_gpu_rows(predictor, &whole, predictions, error));
    }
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
