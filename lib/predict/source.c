/* Streams prediction over inputs of any length: table files, page files, an Arrow stream or an open
 * data set. */
#include "ingest/pack.h"
#include "input/input.h"
#include "input/libsvm/libsvm.h"
#include "input/shards.h"
#include "pagefile/features.h"
#include "predict/ids.h"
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
    struct pgb_id_queue ids;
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

/* Passes the first `rows` predictions to the receiver, with the queued ids from row `first` on. */
static pgb_status deliver(struct job *job, size_t first, size_t rows, pgb_error *error)
{
    const pgb_prediction_batch batch = {.size = sizeof batch,
                                        .source = job->title,
                                        .rows = rows,
                                        .predictions = job->predictions,
                                        .ids = pgb_id_queue_view(&job->ids, first),
                                        .id_count = job->ids.count};
    return job->receiver->take(job->receiver->context, &batch, error);
}

static pgb_status begin_ids(void *context, const struct pgb_column *columns, uint32_t count,
                            pgb_error *error)
{
    struct job *job = context;
    PGB_TRY(pgb_id_queue_open(&job->ids, columns, count, job->title, error));
    return deliver(job, 0, 0, error);
}

static pgb_status add_id(void *context, uint32_t column, const char *text, size_t length,
                         pgb_error *error)
{
    struct job *job = context;
    return pgb_text_cells_add(&job->ids.cells[column], (struct pgb_text){text, length}, error);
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
    for (size_t first = 0; first < rows.rows; first += predictor->source_rows) {
        const pgb_row_batch slice = pgb_slice_rows(predictor, &rows, first, predictor->source_rows);
        PGB_TRY(
            predictor->supply
                ? predictor->supply(predictor->supply_context, slice.rows, job->predictions, error)
                : pgb_predict_rows(predictor, &slice, &options, job->predictions, error));
        PGB_TRY(deliver(job, first, slice.rows, error));
    }
    pgb_id_queue_remove_first(&job->ids, rows.rows);
    return PGB_OK;
}

static uint64_t spare_bytes(void *context)
{
    const struct job *job = context;
    const struct pgb_receiver *receiver = job->receiver;
    const uint64_t spare = pgb_predictor_spare_bytes(job->predictor);
    const uint64_t held = receiver->held_bytes ? receiver->held_bytes(receiver->context) : 0;
    /* The plan's share for reading has room for the ids of a usual batch. */
    const uint64_t ids = pgb_id_queue_bytes(&job->ids);
    return spare - pgb_min(spare, held + ids - pgb_min(ids, PGB_INPUT_BYTES / 2));
}

static struct pgb_sink sink_of(struct job *job)
{
    return (struct pgb_sink){.begin = begin_input,
                             .take = predict_batch,
                             .begin_kept = begin_ids,
                             .keep = add_id,
                             .spare_bytes = spare_bytes,
                             .context = job};
}

static pgb_status predict_pages(struct job *job, const struct pgb_pagefile *file, pgb_error *error)
{
    const struct pgb_sink sink = sink_of(job);
    job->title = file->file.name;
    /* An empty shard has no kept columns to find ids in. */
    if (file->rows == 0)
        return PGB_OK;
    return pgb_read_binned(file, job->pages, job->predictor, job->params, &sink, error);
}

static bool model_has_feature(const struct job *job, const struct pgb_column *feature)
{
    const struct pgb_columns *model = &job->like;
    for (uint32_t i = 0; i < model->feature_count; i++) {
        const struct pgb_column *own = &model->features[i];
        if (own->name && feature->name ? strcmp(own->name, feature->name) == 0
                                       : own->position == feature->position)
            return true;
    }
    return false;
}

/* Only the model's features are read, so `drop` changes nothing, and must not name one of them. Any
 * other name may be of a column that was dropped at packing, which a page file does not record. */
static pgb_status check_dropped(const struct job *job, const struct pgb_pagefile *file, char *list,
                                pgb_error *error)
{
    const struct pgb_columns *columns = &file->schema.columns;
    while (list) {
        const char *name = pgb_next_name(&list);
        const uint32_t feature = pgb_find_column(columns->features, columns->feature_count, name);
        if (feature != PGB_NO_COLUMN && model_has_feature(job, &columns->features[feature]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{drop} names '%.64s', a feature of the model; keep it, or train a "
                            "new model",
                            name);
    }
    return PGB_OK;
}

static pgb_status predict_page_file(struct job *job, const char *path, pgb_error *error)
{
    struct pgb_pagefile file = {0};
    char *dropped = NULL;
    PGB_TRY(pgb_copy_text(&dropped, job->params->text.drop, error));
    pgb_status status = pgb_pagefile_open(&file, path, error);
    if (status == PGB_OK)
        status = check_dropped(job, &file, dropped, error);
    if (status == PGB_OK)
        status = predict_pages(job, &file, error);
    free(dropped);
    pgb_pagefile_close(&file);
    return status;
}

/* Predicts the page file at `path`, or each page file in that folder. */
static pgb_status predict_page_files(struct job *job, const char *path, pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = pgb_files_add(&files, path, error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++)
        status = predict_page_file(job, files.items[i].path, error);
    pgb_files_close(&files);
    return status;
}

/* Predicts one input: `source` holds either an Arrow stream or exactly one path. */
static pgb_status predict_input(struct job *job, const pgb_source *source, pgb_error *error)
{
    bool is_packed = false;
    PGB_TRY(pgb_source_has_shards(NULL, source, &is_packed, error));
    if (is_packed)
        return predict_page_files(job, source->paths[0], error);
    job->title = pgb_source_title(source);
    const struct pgb_input input = {
        .params = job->params, .like = &job->like, .sink = sink_of(job)};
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

static pgb_status start_job(struct job *job, pgb_error *error)
{
    const struct pgb_predictor *predictor = job->predictor;
    job->like = predictor->model->columns;
    if (predictor->output == PGB_PREDICT_LEAF) {
        if (job->params->text.base_margin)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{base_margin} cannot change a row's leaves; leave it out, or name "
                            "those columns with @{drop}");
        job->like.base_margin_count = 0;
    }
    return PGB_NEW(job->predictions, predictor->source_rows * predictor->width, error);
}

static void close_job(struct job *job)
{
    free(job->predictions);
    pgb_id_queue_close(&job->ids);
}

static pgb_status predict_inputs(struct job *job, const pgb_source *source, pgb_error *error)
{
    PGB_TRY(start_job(job, error));
    PGB_TRY(pgb_check_no_stale_shards(source, error));
    for (size_t i = 0; i < source->path_count; i++) {
        bool is_packed;
        PGB_TRY(pgb_source_has_shards(
            NULL, &(pgb_source){.paths = &source->paths[i], .path_count = 1}, &is_packed, error));
        if (is_packed)
            PGB_TRY(check_page_file_options(job, source->paths[i], error));
    }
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
    struct job job = {
        .predictor = predictor, .params = params, .receiver = receiver, .pages = pages};
    const pgb_status status = predict_inputs(&job, &source, error);
    close_job(&job);
    return status;
}

pgb_status pgb_predict_data(const struct pgb_predictor *predictor, const pgb_params *params,
                            const struct pgb_pagefile *data, const struct pgb_receiver *receiver,
                            pgb_error *error)
{
    struct job job = {
        .predictor = predictor, .params = params, .receiver = receiver, .pages = PGB_ALL_PAGES};
    pgb_status status = start_job(&job, error);
    if (status == PGB_OK)
        status = predict_pages(&job, data, error);
    close_job(&job);
    return status;
}

/* One of the two functions is set. */
struct user_callback {
    pgb_predictions_fn *receive_predictions;
    pgb_prediction_batch_fn *receive_batch;
    void *context;
};

static pgb_status call_user(void *context, const pgb_prediction_batch *batch, pgb_error *error)
{
    const struct user_callback *user = context;
    const int answer =
        user->receive_batch
            ? user->receive_batch(user->context, batch)
            : user->receive_predictions(user->context, batch->predictions, batch->rows);
    if (answer != 0)
        return PGB_FAIL(error, PGB_ERROR_CANCELLED, "the callback ended the prediction");
    return PGB_OK;
}

static pgb_status require_callback(const struct user_callback *user, pgb_error *error)
{
    if (!user->receive_predictions && !user->receive_batch)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "give a function to receive the predictions");
    return PGB_OK;
}

static pgb_status run_source(const pgb_predictor *predictor, const pgb_params *params,
                             const pgb_source *source, struct user_callback user, pgb_error *error)
{
    PGB_TRY(require_callback(&user, error));
    const struct pgb_receiver receiver = {.take = call_user, .context = &user};
    return pgb_predict_source(predictor, params, source, PGB_ALL_PAGES, &receiver, error);
}

pgb_status pgb_predictor_run_source(pgb_predictor *predictor, const pgb_params *params,
                                    const pgb_source *source, pgb_predictions_fn *receive,
                                    void *context, pgb_error *error)
{
    if (params->text.id)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "id cannot take effect, because this call returns only predictions; use "
                        "pgb_predictor_run_with_ids, or name the column in drop");
    return run_source(predictor, params, source, (struct user_callback){receive, NULL, context},
                      error);
}

pgb_status pgb_predictor_run_with_ids(pgb_predictor *predictor, const pgb_params *params,
                                      const pgb_source *source, pgb_prediction_batch_fn *receive,
                                      void *context, pgb_error *error)
{
    return run_source(predictor, params, source, (struct user_callback){NULL, receive, context},
                      error);
}

pgb_status pgb_predict_data_to_user(const struct pgb_predictor *predictor, const pgb_params *params,
                                    const struct pgb_pagefile *data,
                                    pgb_prediction_batch_fn *receive, void *context,
                                    pgb_error *error)
{
    struct user_callback user = {NULL, receive, context};
    PGB_TRY(require_callback(&user, error));
    return pgb_predict_data(predictor, params, data,
                            &(struct pgb_receiver){.take = call_user, .context = &user}, error);
}

pgb_status pgb_predictor_run_data(pgb_predictor *predictor, const pgb_params *params,
                                  const pgb_data *data, pgb_prediction_batch_fn *receive,
                                  void *context, pgb_error *error)
{
    const struct job job = {.params = params, .like = predictor->model->columns};
    PGB_TRY(pgb_require_rows(data, error));
    PGB_TRY(check_page_file_options(&job, data->pagefile.file.name, error));
    return pgb_predict_data_to_user(predictor, params, &data->pagefile, receive, context, error);
}
