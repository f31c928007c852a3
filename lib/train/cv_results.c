/* The results of a cross-validation: its scores, its models, and its out-of-fold predictions. */
#include "predict/writer.h"
#include "train/cv.h"
#include "view/index.h"

void pgb_cv_describe(const pgb_cv *cv, pgb_cv_info *info)
{
    pgb_cv_info whole = {
        .folds = cv->folds.count,
        .rounds = cv->rounds,
        .metric_count = cv->metric_count,
        .metric_names = (const char *const *)cv->metric_names,
        .scores = cv->scores,
    };
    PGB_FILL_SIZED(info, whole);
}

pgb_status pgb_cv_model(const pgb_cv *cv, size_t fold, pgb_model **model, pgb_error *error)
{
    *model = NULL;
    if (fold >= cv->folds.count)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "there is no fold %zu; give one from 0 to %u", fold,
                        cv->folds.count - 1);
    const struct pgb_model *whole = &cv->models[fold];
    PGB_TRY(PGB_NEW(*model, 1, error));
    const pgb_status status = pgb_model_copy(
        *model, whole, cv->initial_trees + cv->rounds * pgb_model_round_trees(whole), error);
    if (status != PGB_OK) {
        pgb_model_free(*model);
        *model = NULL;
    }
    return status;
}

/* The deviation is that of the folds themselves, as in XGBoost, with no correction for a sample. */
static double deviation(const pgb_cv *cv, uint64_t round, size_t metric)
{
    const double mean = pgb_cv_mean(cv, round, metric, 0, cv->folds.count);
    double squares = 0;
    for (size_t fold = 0; fold < cv->folds.count; fold++)
        squares += pow(pgb_cv_scores(cv, round, fold)[metric] - mean, 2);
    return sqrt(squares / cv->folds.count);
}

pgb_status pgb_cv_write_scores(const pgb_cv *cv, const char *path, pgb_error *error)
{
    struct pgb_lines lines;
    char line[PGB_MAX_METRICS * 128] = "round";
    pgb_lines_start(&lines, path, error);
    for (size_t i = 0; i < cv->metric_count; i++)
        snprintf(line + strlen(line), sizeof line - strlen(line), ",%s-mean,%s-std",
                 cv->metric_names[i], cv->metric_names[i]);
    pgb_lines_put(&lines, line);
    for (uint64_t round = 0; round < cv->rounds; round++) {
        snprintf(line, sizeof line, "%" PRIu64, round + 1);
        for (size_t i = 0; i < cv->metric_count; i++)
            snprintf(line + strlen(line), sizeof line - strlen(line), ",%s,%s",
                     pgb_double_text(pgb_cv_mean(cv, round, i, 0, cv->folds.count)).text,
                     pgb_double_text(deviation(cv, round, i)).text);
        pgb_lines_put(&lines, line);
    }
    return pgb_lines_finish(&lines);
}

/* Each fold's model predicts its held-out rows into one file, fold after fold. A last pass over the
 * data then reads the ids, and takes each row's predictions from its fold's place in that file. */
struct out_of_fold {
    const pgb_cv *cv;
    struct pgb_params params; /* a shallow copy, with the rounds to predict from */
    struct pgb_row_array predictions;
    uint64_t next_rows[PGB_MAX_FOLDS]; /* in `predictions` */
    uint64_t base_row;                 /* for pgb_read_parts */
};

static pgb_status append_predictions(void *context, const pgb_prediction_batch *batch,
                                     pgb_error *error)
{
    struct out_of_fold *job = context;
    return pgb_row_array_append(&job->predictions, batch->predictions, batch->rows, error);
}

static pgb_status predict_fold(struct out_of_fold *job, size_t fold, pgb_error *error)
{
    struct pgb_params params = job->params;
    params.text.id = NULL;
    params.log = (struct pgb_log){0};
    pgb_predictor *predictor = NULL;
    PGB_TRY(pgb_predictor_create(&params, &job->cv->models[fold], &predictor, error));
    pgb_status status = PGB_OK;
    if (fold == 0) {
        job->predictions.stride = (uint32_t)(predictor->width * sizeof(float));
        status = pgb_file_open_scratch(&job->predictions.file, params.text.scratch, error);
    }
    job->next_rows[fold] = job->predictions.rows;
    if (status == PGB_OK)
        status = pgb_predict_data(
            predictor, &params, pgb_held_out_rows(&job->cv->folds, fold),
            &(struct pgb_receiver){.take = append_predictions, .context = job}, error);
    pgb_predictor_free(predictor);
    return status;
}

static pgb_status merge_folds(struct out_of_fold *job, size_t rows, uint8_t *parts, uint8_t *own,
                              float *predictions, pgb_error *error)
{
    const size_t stride = job->predictions.stride;
    PGB_TRY(pgb_read_parts(&job->cv->folds, &job->base_row, rows, parts, error));
    for (size_t i = 0; i < rows * stride / sizeof(float); i++)
        predictions[i] = NAN;
    for (size_t fold = 0; fold < job->cv->folds.count; fold++) {
        size_t count = 0;
        for (size_t row = 0; row < rows; row++)
            count += parts[row] == fold + 1;
        PGB_TRY(pgb_row_array_read(&job->predictions, job->next_rows[fold], count, own, error));
        job->next_rows[fold] += count;
        for (size_t row = 0, next = 0; row < rows; row++)
            if (parts[row] == fold + 1)
                memcpy((uint8_t *)predictions + row * stride, own + next++ * stride, stride);
    }
    return PGB_OK;
}

static pgb_status supply_predictions(void *context, size_t rows, float *predictions,
                                     pgb_error *error)
{
    struct out_of_fold *job = context;
    uint8_t *buffer = NULL;
    PGB_TRY(PGB_NEW(buffer, rows * (1 + job->predictions.stride), error));
    const pgb_status status = merge_folds(job, rows, buffer, buffer + rows, predictions, error);
    free(buffer);
    return status;
}

/* Predicts every fold, and creates the predictor for the last pass, which only names the columns.
 */
static pgb_status start_job(struct out_of_fold *job, const pgb_cv *cv, const pgb_params *params,
                            pgb_predictor **predictor, pgb_error *error)
{
    const uint64_t rounds = cv->initial_trees / pgb_model_round_trees(cv->models) + cv->rounds;
    if (params->output != PGB_PREDICT_VALUE || params->iteration_range.count > 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "out-of-fold predictions are those of the best round; leave @{output} and "
                        "@{iteration_range} out");
    *job = (struct out_of_fold){.cv = cv, .params = *params};
    job->params.iteration_range = (struct pgb_reals){2, {0, (double)rounds}};
    job->params.text.drop = job->params.text.label = job->params.text.weight = NULL;
    for (size_t fold = 0; fold < cv->folds.count; fold++)
        PGB_TRY(predict_fold(job, fold, error));
    job->params.iteration_range.items[1] = 1;
    pgb_params_set_device(&job->params, PGB_DEVICE_CPU);
    job->params.gpu_memory = 0;
    job->params.log.write = NULL;
    PGB_TRY(pgb_predictor_create(&job->params, cv->models, predictor, error));
    (*predictor)->supply = supply_predictions;
    (*predictor)->supply_context = job;
    return PGB_OK;
}

pgb_status pgb_cv_predict(const pgb_cv *cv, const pgb_params *params,
                          pgb_prediction_batch_fn *receive, void *context, pgb_error *error)
{
    struct out_of_fold job = {0};
    pgb_predictor *predictor = NULL;
    pgb_status status = start_job(&job, cv, params, &predictor, error);
    if (status == PGB_OK)
        status =
            pgb_predict_data_to_user(predictor, &job.params, cv->data, receive, context, error);
    pgb_predictor_free(predictor);
    pgb_row_array_close(&job.predictions);
    return status;
}

pgb_status pgb_cv_write_predictions(const pgb_cv *cv, const pgb_params *params, const char *path,
                                    pgb_error *error)
{
    struct out_of_fold job = {0};
    pgb_predictor *predictor = NULL;
    pgb_status status = start_job(&job, cv, params, &predictor, error);
    if (status == PGB_OK)
        status = pgb_write_data_predictions(predictor, &job.params, cv->data, path, error);
    pgb_predictor_free(predictor);
    pgb_row_array_close(&job.predictions);
    return status;
}
