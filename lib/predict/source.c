/* Streams prediction over inputs of any length: table files, page files or an Arrow stream. */
#include "ingest/pack.h"
#include "input/input.h"
#include "input/libsvm/libsvm.h"
#include "input/shards.h"
#include "predict/predictor.h"

struct job {
    const struct pgb_predictor *predictor;
    const struct pgb_params *params;
    const struct pgb_receiver *receiver;
    struct pgb_page_range pages;
    struct pgb_columns like; /* the columns to read; a shallow copy of the model's */
    float *predictions;

    /* State of the input being read. */
    const char *title;
    bool has_base_margins; /* false also if the output is leaf indices, which ignores them */
    bool noted_zeros;
    char *ids; /* of the next batch, each ended by a NUL */
    size_t id_bytes;
    size_t id_capacity;
};

static pgb_status begin_input(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct job *job = context;
    const uint32_t outputs = job->predictor->forest.objective.outputs;
    const uint32_t count = columns->base_margin_count;
    if (!columns->libsvm.is_libsvm)
        PGB_TRY(pgb_check_no_libsvm_options(job->params, &job->like, error));
    job->has_base_margins = count > 0 && job->predictor->output != PGB_PREDICT_LEAF;
    if (job->has_base_margins && count != outputs)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s has %u base margins per row, and the model needs %u; give @{base_margin} "
            "one column per output",
            job->title, count, outputs);
    return PGB_OK;
}

static pgb_status begin_ids(void *context, const struct pgb_column *columns, uint32_t count,
                            pgb_error *error)
{
    const struct pgb_receiver *receiver = ((struct job *)context)->receiver;
    if (count > 1)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "give @{id} one column");
    return receiver->begin(receiver->context, columns, error);
}

static pgb_status add_id(void *context, uint32_t column, const char *text, size_t length,
                         pgb_error *error)
{
    struct job *job = context;
    PGB_TRY(pgb_grow(&job->ids, &job->id_capacity, job->id_bytes + length + 1, 1, error));
    *(char *)mempcpy(job->ids + job->id_bytes, text ? text : "", length) = '\0';
    job->id_bytes += length + 1;
    return PGB_OK;
}

static const char *skip_ids(const char *ids, size_t count)
{
    for (; ids && count > 0; count--)
        ids += strlen(ids) + 1;
    return ids;
}

static pgb_status predict_batch(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    struct job *job = context;
    const struct pgb_predictor *predictor = job->predictor;
    if (job->like.base_margin_count > 0 && !job->has_base_margins)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has no base margins, and the model was trained from them; pack it "
                        "again with @{like}, or give its text file",
                        job->title);
    if (!job->noted_zeros)
        job->noted_zeros = pgb_note_zeros(&job->params->log, &job->like, batch);
    const pgb_row_batch rows = {
        .rows = batch->rows,
        .values = batch->values,
        .row_starts = batch->row_starts,
        .indices = batch->indices,
        .base_margins = job->has_base_margins ? batch->base_margins : NULL,
    };
    const struct pgb_run_options options = {.cancel = job->params->cancel};
    const char *ids = job->ids;
    job->id_bytes = 0;
    for (size_t first = 0; first < rows.rows; first += predictor->source_rows) {
        const pgb_row_batch slice = pgb_slice_rows(predictor, &rows, first, predictor->source_rows);
        PGB_TRY(pgb_predict_rows(predictor, &slice, &options, job->predictions, error));
        PGB_TRY(
            job->receiver->take(job->receiver->context, job->predictions, slice.rows, ids, error));
        ids = skip_ids(ids, slice.rows);
    }
    return PGB_OK;
}

static uint64_t spare_bytes(void *context)
{
    const struct pgb_plan *plan = &((const struct job *)context)->predictor->plan;
    return plan->host_budget - pgb_plan_bytes(plan, PGB_ON_HOST);
}

/* Predicts the page file at `path`, or each page file in that folder. */
static pgb_status predict_pages(struct job *job, const char *path, const struct pgb_sink *sink,
                                pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = pgb_files_add(&files, path, error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++) {
        job->title = files.items[i].path;
        status = pgb_read_binned(job->title, job->params->text.id, job->pages, job->predictor, sink,
                                 &job->params->log, error);
    }
    pgb_files_close(&files);
    return status;
}

/* Predicts one input: `source` holds either an Arrow stream or exactly one path. */
static pgb_status predict_input(struct job *job, const pgb_source *source, pgb_error *error)
{
    const struct pgb_input input = {
        .params = job->params,
        .like = &job->like,
        .sink = {.begin = begin_input,
                 .take = predict_batch,
                 .begin_kept = begin_ids,
                 .keep = add_id,
                 .spare_bytes = spare_bytes,
                 .context = job},
    };
    job->title = pgb_source_title(source);
    bool is_packed = false;
    PGB_TRY(pgb_source_has_shards(NULL, source, &is_packed, error));
    if (is_packed)
        return predict_pages(job, source->paths[0], &input.sink, error);
    return pgb_read_source(&input, source, error);
}

static pgb_status check_page_file_options(const struct job *job, const char *path, pgb_error *error)
{
    const struct pgb_params *params = job->params;
    const char *option = params->text.base_margin ? "@{base_margin}"
                         : pgb_missing_option_differs(params, &job->like)
                             ? "@{missing}"
                             : pgb_changed_libsvm_option(params, &job->like);
    if (option)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "%s cannot take effect on the page file %s; give it to pack, or give the text file",
            option, path);
    return pgb_check_unseen_option(params, path, error);
}

static pgb_status predict_inputs(struct job *job, const pgb_source *source, pgb_error *error)
{
    const struct pgb_predictor *predictor = job->predictor;
    if (predictor->output == PGB_PREDICT_LEAF) {
        if (job->params->text.base_margin)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{base_margin} cannot change a row's leaves; leave it out, or name "
                            "those columns with @{drop}");
        job->like.base_margin_count = 0;
    }
    for (size_t i = 0; i < source->path_count; i++) {
        bool is_packed;
        PGB_TRY(pgb_source_has_shards(
            NULL, &(pgb_source){.paths = &source->paths[i], .path_count = 1}, &is_packed, error));
        if (is_packed)
            PGB_TRY(check_page_file_options(job, source->paths[i], error));
    }
    PGB_TRY(PGB_NEW(job->predictions, predictor->source_rows * predictor->width, error));
    for (size_t i = 0; i < source->path_count; i++)
        PGB_TRY(
            predict_input(job, &(pgb_source){.paths = &source->paths[i], .path_count = 1}, error));
    return source->arrow ? predict_input(job, source, error) : PGB_OK;
}

pgb_status pgb_predict_source(const struct pgb_predictor *predictor, const pgb_params *params,
                              const pgb_source *given, struct pgb_page_range pages,
                              const struct pgb_receiver *receiver, pgb_error *error)
{
    pgb_source source;
    PGB_TRY(pgb_source_check(given, &source, error));
    struct job job = {.predictor = predictor,
                      .params = params,
                      .receiver = receiver,
                      .pages = pages,
                      .like = predictor->model->columns};
    const pgb_status status = predict_inputs(&job, &source, error);
    free(job.predictions);
    free(job.ids);
    return status;
}

struct user_callback {
    pgb_predictions_fn *receive;
    void *context;
};

static pgb_status call_user_callback(void *context, const float *predictions, size_t rows,
                                     const char *ids, pgb_error *error)
{
    const struct user_callback *callback = context;
    if (callback->receive(callback->context, predictions, rows) != 0)
        return PGB_FAIL(error, PGB_ERROR_CANCELLED, "the callback ended the prediction");
    return PGB_OK;
}

pgb_status pgb_predictor_run_source(pgb_predictor *predictor, const pgb_params *params,
                                    const pgb_source *source, pgb_predictions_fn *receive,
                                    void *context, pgb_error *error)
{
    if (!receive)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "give a function to receive the predictions");
    if (params->text.id)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "id cannot take effect, because only CSV output has a place for it; name "
                        "the column in drop");
    struct user_callback callback = {receive, context};
    const struct pgb_receiver receiver = {.take = call_user_callback, .context = &callback};
    return pgb_predict_source(predictor, params, source, PGB_ALL_PAGES, &receiver, error);
}
