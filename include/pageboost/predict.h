/* Prediction, from memory or from a table. */
#ifndef PAGEBOOST_PREDICT_H
#define PAGEBOOST_PREDICT_H

#include "data.h"
#include "packer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Predicts `rows` rows of `features` values in one call, as pgb_predictor_run does. It refuses rows
 * of the wrong width, and predictions that would take more than `capacity` floats. For many calls,
 * keep a predictor instead. */
PGB_API pgb_status pgb_predict(const pgb_params *params, const pgb_model *model,
                               const float *values, size_t rows, size_t features,
                               float *predictions, size_t capacity, pgb_error *error);

/* Takes a device and copies the trees to it, in turns if they do not all fit. The `output`
 * parameter says what is predicted, and `iteration_range` from which rounds. The model must outlive
 * the predictor. */
PGB_API pgb_status pgb_predictor_create(const pgb_params *params, const pgb_model *model,
                                        pgb_predictor **predictor, pgb_error *error);
PGB_API void pgb_predictor_free(pgb_predictor *predictor);

/* How many numbers one row's prediction has, which `output` decides:
 *
 *     value, margin   one an output; multi:softmax has one value, the class's number
 *     label           the likeliest class's number
 *     leaf            a node's number for each tree
 *     shap            for each output, every feature's contribution and then the bias
 *     distribution    for each output, the mean, the standard deviation and the `quantiles` */
PGB_API size_t pgb_predictor_outputs(const pgb_predictor *predictor);

/* Predicts `rows` rows of pgb_model_features values each, NaN for missing. A categorical feature's
 * value is its category's number. Both arrays are in host memory, row after row. */
PGB_API pgb_status pgb_predictor_run(pgb_predictor *predictor, const float *values, size_t rows,
                                     float *predictions, pgb_error *error);

/* The same for rows that may be sparse, and may have a base margin for each output, which replaces
 * the base score. Labels, weights and groups are not read. The memory that it takes follows the
 * features that the trees use. */
PGB_API pgb_status pgb_predictor_run_batch(pgb_predictor *predictor, const pgb_row_batch *rows,
                                           float *predictions, pgb_error *error);

/* Receives the next rows' predictions, pgb_predictor_outputs a row, on the calling thread. They
 * last until it returns. Any answer but 0 ends the call with PGB_ERROR_CANCELLED. */
typedef int pgb_predictions_fn(void *context, const float *predictions, size_t rows);

/* Streams a table or page files through the model. `params` says how they are read. */
PGB_API pgb_status pgb_predictor_run_source(pgb_predictor *predictor, const pgb_params *params,
                                            const pgb_source *source, pgb_predictions_fn *take,
                                            void *context, pgb_error *error);

/* Streams a table or page files through the model, and writes CSV with a header and one row an
 * input row. A NULL `path` is standard output. `params` says how the inputs are read. */
PGB_API pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                           const pgb_source *source, const char *path,
                                           pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
