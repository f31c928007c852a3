/* Prediction, from memory or from a table. */
#ifndef PAGEBOOST_PREDICT_H
#define PAGEBOOST_PREDICT_H

#include "data.h"
#include "packer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Predicts dense rows as pgb_predictor_run does, with a temporary predictor. Fails with
 * PGB_ERROR_USAGE if `features` differs from the model's count, or the predictions need more than
 * `capacity` floats. For repeated calls, keep a predictor instead. */
PGB_API pgb_status pgb_predict(const pgb_params *params, const pgb_model *model,
                               const float *values, size_t rows, size_t features,
                               float *predictions, size_t capacity, pgb_error *error);

/* Opens a device and copies the trees to it; trees that do not fit are streamed for each batch. The
 * `output` and `iteration_range` parameters choose what is predicted and from which rounds. The
 * model must outlive the predictor. */
PGB_API pgb_status pgb_predictor_create(const pgb_params *params, const pgb_model *model,
                                        pgb_predictor **predictor, pgb_error *error);
PGB_API void pgb_predictor_free(pgb_predictor *predictor);

/* Returns the number of floats predicted per row, which depends on the `output` parameter:
 *
 *     value, margin   one per model output; multi:softmax has one value, the class index
 *     label           the index of the most likely class
 *     leaf            the leaf's node index in each tree
 *     shap            for each output, every feature's contribution and then the bias
 *     interactions    for each output, a square matrix with a row and a column for each of those
 *     distribution    for each output, the mean, the standard deviation and the `quantiles` */
PGB_API size_t pgb_predictor_outputs(const pgb_predictor *predictor);

/* Predicts dense rows of pgb_model_features values, with NaN for missing and categories as indices.
 * Writes pgb_predictor_outputs floats per row. Both arrays are row-major, in host memory. */
PGB_API pgb_status pgb_predictor_run(pgb_predictor *predictor, const float *values, size_t rows,
                                     float *predictions, pgb_error *error);

/* Like pgb_predictor_run, for dense or CSR rows. Base margins, if given, are one per output and
 * replace the base score; rows without them start from it, even if training had them. Labels,
 * weights and groups are ignored. Memory use depends on the features that the trees use, not on the
 * width of the rows. If the rows are on a GPU, the predictor and `predictions` must be on it too,
 * and the predictions are complete on return. */
PGB_API pgb_status pgb_predictor_run_batch(pgb_predictor *predictor, const pgb_row_batch *rows,
                                           float *predictions, pgb_error *error);

/* Receives predictions for the next `rows` input rows, which are valid until it returns. Returning
 * nonzero ends the prediction with PGB_ERROR_CANCELLED. */
typedef int pgb_predictions_fn(void *context, const float *predictions, size_t rows);

/* Predicts every row of a table or of page files, and passes the results to `receive` in input
 * order, in batches. `params` says how the input is read. */
PGB_API pgb_status pgb_predictor_run_source(pgb_predictor *predictor, const pgb_params *params,
                                            const pgb_source *source, pgb_predictions_fn *receive,
                                            void *context, pgb_error *error);

/* The cells of one column of the `id` parameter, as text, for the rows of a batch. `offsets` and
 * `text` are laid out as in Arrow's large string array. Arrow's cast from string to `arrow_format`
 * restores the source's values, except that it has none for durations, times of day and UUIDs. */
typedef struct pgb_id_column {
    const char *name;
    /* The column's type in the source, as a format string of Arrow's C data interface. It is "" for
     * a column of a text file and for a partition key. */
    const char *arrow_format;
    /* Row r has the bytes of `text` from offsets[r] up to offsets[r + 1], without a terminator.
     * offsets[0] need not be 0. */
    const int64_t *offsets;
    const char *text;
    const uint8_t *nulls; /* a byte for each row: 1 if the cell is null, and otherwise 0 */
} pgb_id_column;

/* Predictions for the next `rows` input rows, with their ids. */
typedef struct pgb_prediction_batch {
    size_t size;
    const char *source; /* the name of the input, for messages */
    size_t rows;
    const float *predictions; /* row-major, with pgb_predictor_outputs floats per row */
    const pgb_id_column *ids; /* in the order of the `id` parameter */
    size_t id_count;
} pgb_prediction_batch;

/* Receives a batch, which is valid until it returns. Returning nonzero ends the prediction with
 * PGB_ERROR_CANCELLED. If there are ids, each input starts with a batch of no rows that gives their
 * names and types. Those can differ between inputs. */
typedef int pgb_prediction_batch_fn(void *context, const pgb_prediction_batch *batch);

/* Like pgb_predictor_run_source, but also passes the columns that the `id` parameter names. */
PGB_API pgb_status pgb_predictor_run_with_ids(pgb_predictor *predictor, const pgb_params *params,
                                              const pgb_source *source,
                                              pgb_prediction_batch_fn *receive, void *context,
                                              pgb_error *error);

/* Like pgb_predictor_run_with_ids, for an open data set, whose kept columns can serve as ids. As
 * with a page file, it must have the model's features, and a cut at each threshold: it is the
 * training data, or was opened `like` that or the model. With a team, this call is not collective,
 * and predicts this process's rows. */
PGB_API pgb_status pgb_predictor_run_data(pgb_predictor *predictor, const pgb_params *params,
                                          const pgb_data *data, pgb_prediction_batch_fn *receive,
                                          void *context, pgb_error *error);

/* Predicts every row of a table or of page files, and writes a table with the ids and the
 * predictions of each. The name of `path` chooses the format: Parquet for .parquet, tab-separated
 * text for .tsv, and CSV for a name that claims no other format. Text is compressed if .gz or .zst
 * follows. A NULL `path` is standard output. `params` says how the input is read. */
PGB_API pgb_status pgb_predictor_write(pgb_predictor *predictor, const pgb_params *params,
                                       const pgb_source *source, const char *path,
                                       pgb_error *error);

/* Like pgb_predictor_write, but writes uncompressed CSV whatever the name. */
PGB_API pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                           const pgb_source *source, const char *path,
                                           pgb_error *error);

/* Fails as pgb_predictor_write would if the name of `path` claims a format that this build cannot
 * write. It needs no model, and touches no file. */
PGB_API pgb_status pgb_check_prediction_format(const char *path, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
