/* Scoring a saved model, and cross-validation. Both work in a single process. */
#ifndef PAGEBOOST_EVALUATE_H
#define PAGEBOOST_EVALUATE_H

#include "predict.h"
#include "train.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the `like` argument with which to open data for pgb_evaluate. A table is then binned at the
 * model's thresholds, and unless parameters name others, it has the label, weight and other columns
 * that training had. The caller frees `*like` with pgb_data_free. */
PGB_API pgb_status pgb_data_like_model(const pgb_model *model, pgb_data **like, pgb_error *error);

/* Receives one metric's name and value. The name is valid until it returns. */
typedef void pgb_score_fn(void *context, const char *metric, double value);

/* Scores a model with each metric of `eval_metric`, or with its objective's own. `data` needs a cut
 * at each threshold: it is the training data, or was opened `like` that or the model. Features that
 * the model lacks are left out, and a kept column is the label or weight if it was the model's.
 * With the `holdout` parameters of a run, only the rows that it held out are scored. */
PGB_API pgb_status pgb_evaluate(const pgb_params *params, const pgb_model *model,
                                const pgb_data *data, pgb_score_fn *receive, void *context,
                                pgb_error *error);

/* Like pgb_evaluate, but writes CSV with the columns metric and value. A NULL `path` is standard
 * output. */
PGB_API pgb_status pgb_evaluate_csv(const pgb_params *params, const pgb_model *model,
                                    const pgb_data *data, const char *path, pgb_error *error);

/* Writes for each row the fold that holds it out, counted from 0, or -1 if none does. The rows are
 * divided as by pgb_cross_validate if `for_cv` is nonzero, and otherwise as by a training run with
 * a holdout, which has one fold. */
PGB_API pgb_status pgb_data_folds(const pgb_params *params, const pgb_data *data, int for_cv,
                                  int8_t *folds, pgb_error *error);

/* Trains a model for each of the `folds`, and scores it on the rows that it held out. Early
 * stopping goes by the folds' mean score. `progress` may be NULL, and gets that mean of the folds
 * that are training. `data` must outlive the result, which the caller frees. */
PGB_API pgb_status pgb_cross_validate(const pgb_params *params, const pgb_data *data,
                                      pgb_progress_fn *progress, void *context, pgb_cv **cv,
                                      pgb_error *error);
PGB_API void pgb_cv_free(pgb_cv *cv);

/* The results of a cross-validation, which owns the arrays. */
typedef struct pgb_cv_info {
    size_t size;
    size_t folds;
    uint64_t rounds; /* with early stopping, those up to the best */
    size_t metric_count;
    const char *const *metric_names; /* as in "test-rmse" */
    const double *scores;            /* for each round, for each fold, each metric */
} pgb_cv_info;

/* Fills `*info`, whose `size` must be set. */
PGB_API void pgb_cv_describe(const pgb_cv *cv, pgb_cv_info *info);

/* Copies the model of a fold, which the caller frees. */
PGB_API pgb_status pgb_cv_model(const pgb_cv *cv, size_t fold, pgb_model **model, pgb_error *error);

/* Writes CSV with a row for each round: the mean and standard deviation of each metric over the
 * folds. A NULL `path` is standard output. */
PGB_API pgb_status pgb_cv_write_scores(const pgb_cv *cv, const char *path, pgb_error *error);

/* These predict each row with the model that held it out, as pgb_predictor_run_data and
 * pgb_predictor_write do with one model. A row that no fold holds out gets NaN. */
PGB_API pgb_status pgb_cv_predict(const pgb_cv *cv, const pgb_params *params,
                                  pgb_prediction_batch_fn *receive, void *context,
                                  pgb_error *error);
PGB_API pgb_status pgb_cv_write_predictions(const pgb_cv *cv, const pgb_params *params,
                                            const char *path, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
