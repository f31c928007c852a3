/* pageboost: gradient-boosted trees for data larger than GPU memory.
 *
 * A job is four calls: fill a pgb_params, open a pgb_data, step a pgb_trainer, save its pgb_model.
 *
 * Failure. A call that can fail returns a pgb_status and, if `error` is not NULL, writes the cause
 * and a remedy there. It then leaves its handle argument NULL and any output file as it was. The
 * library never exits, prints, or changes the locale or a signal handler.
 *
 * Ownership. A handle is released by its own *_free, which accepts NULL. Parameters are read during
 * the call that takes them and may be freed after it. One thread at a time may use a handle.
 *
 * Growth. A struct that starts with `size` may gain fields: set `size` to its sizeof before the
 * call, and the library touches no more than that.
 */
#ifndef PAGEBOOST_H
#define PAGEBOOST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PGB_API __attribute__((visibility("default")))

typedef enum pgb_status {
    PGB_OK = 0,
    PGB_ERROR_USAGE = 1,     /* a wrong call: unknown parameter, value out of range */
    PGB_ERROR_DATA = 2,      /* a file's content cannot be used */
    PGB_ERROR_SYSTEM = 3,    /* a file or thread could not be opened, read or written */
    PGB_ERROR_MEMORY = 4,    /* a budget is too small, or memory ran out */
    PGB_ERROR_DEVICE = 5,    /* the GPU is absent or failed */
    PGB_ERROR_CANCELLED = 6, /* a callback asked for the call to end */
} pgb_status;

typedef struct pgb_error {
    char message[1024];
} pgb_error;

typedef struct pgb_params pgb_params;
typedef struct pgb_packer pgb_packer;
typedef struct pgb_data pgb_data;
typedef struct pgb_trainer pgb_trainer;
typedef struct pgb_model pgb_model;
typedef struct pgb_predictor pgb_predictor;

/* "MAJOR.MINOR.PATCH". */
PGB_API const char *pgb_version(void);

/* ---- Parameters ------------------------------------------------------------------------------ */

PGB_API pgb_status pgb_params_create(pgb_params **params, pgb_error *error);
PGB_API void pgb_params_free(pgb_params *params);

/* Sets one parameter from text. In `name`, '-' and '_' are the same. */
PGB_API pgb_status pgb_params_set(pgb_params *params, const char *name, const char *value,
                                  pgb_error *error);

/* Receives one-line notes, such as the device taken and the memory plan, on the calling thread.
 * `context` must outlive every handle made from these parameters. */
typedef void pgb_log_fn(void *context, const char *line);
PGB_API void pgb_params_set_log(pgb_params *params, pgb_log_fn *log, void *context);

/* Long calls ask this between batches and pages, on the calling thread. Any answer but 0 ends the
 * call with PGB_ERROR_CANCELLED. `context` must last as the log's does. */
typedef int pgb_cancel_fn(void *context);
PGB_API void pgb_params_set_cancel(pgb_params *params, pgb_cancel_fn *cancel, void *context);

/* The jobs that a parameter affects. */
enum {
    PGB_JOB_SYNTH = 1,
    PGB_JOB_PACK = 2,
    PGB_JOB_TRAIN = 4,
    PGB_JOB_PREDICT = 8,
    PGB_JOB_PLAN = 16, /* beside those of PGB_JOB_TRAIN */
    PGB_JOB_DOCTOR = 32,
    PGB_JOB_INFO = 64,
};

typedef struct pgb_param_info {
    size_t size;
    const char *name;
    const char *alias;         /* XGBoost's other name for it, or NULL */
    const char *default_value; /* NULL if it has none */
    const char *help;
    unsigned jobs;
    int is_switch;    /* it is true or false, so a flag with no value can stand for true */
    char values[512]; /* what it accepts, in words */
    int is_scalar;    /* its value is one number, size or word, and so has no comma */
} pgb_param_info;

/* Describes parameter number `index`; PGB_ERROR_USAGE past the last. */
PGB_API pgb_status pgb_param_describe(size_t index, pgb_param_info *info);

/* Describes the parameter called `name`. If there is none, the message suggests the nearest. */
PGB_API pgb_status pgb_param_find(const char *name, pgb_param_info *info, pgb_error *error);

/* ---- Data ------------------------------------------------------------------------------------ */

struct ArrowArrayStream;

/* A table to be read once: either files and folders, in order, or an Arrow C stream of record
 * batches. "-" is standard input. The stream stays the caller's to release. */
typedef struct pgb_source {
    size_t size;
    const char *const *paths;
    size_t path_count;
    struct ArrowArrayStream *arrow;
} pgb_source;

/* Packs a table into a page file. */
PGB_API pgb_status pgb_pack(const pgb_params *params, const pgb_source *source, const char *path,
                            pgb_error *error);

/* A packer makes a page file from rows in memory. They come in batches of any size, once each, and
 * their number need not be known. Until it finishes it keeps 4 bytes a cell, in up to half of the
 * host budget and then on scratch; or, if its first rows are sparse, 16 bytes an entry on scratch.
 * Those rows are also when the budget is checked. After any failure it can only be freed. A NULL
 * `path` is private scratch, whose pages only pgb_packer_data can reach. */
PGB_API pgb_status pgb_packer_create(const pgb_params *params, size_t features, int weighted,
                                     const char *path, pgb_packer **packer, pgb_error *error);
PGB_API void pgb_packer_free(pgb_packer *packer);

/* Before the first rows: copies a name for each feature. They must differ, and none is empty. */
PGB_API pgb_status pgb_packer_set_names(pgb_packer *packer, const char *const *names,
                                        pgb_error *error);

/* Before the first rows: makes the labels text. A row's label is then its class's index among these
 * `count` names, which ascend as strcmp has it. */
PGB_API pgb_status pgb_packer_set_classes(pgb_packer *packer, const char *const *names,
                                          size_t count, pgb_error *error);

/* Before the first rows: takes that set's cuts, categories and classes, as a validation set must.
 * It stands for the `like` parameter, and must outlive the packer. */
PGB_API pgb_status pgb_packer_set_like(pgb_packer *packer, const pgb_data *like, pgb_error *error);

/* The first batch that has rows settles which of the optional arrays every batch has. A feature
 * that the `categorical` parameter names holds whole numbers from 0. */
typedef struct pgb_row_batch {
    size_t size;
    size_t rows;
    const float *values; /* row after row: finite, or NaN for missing */
    const float *labels;
    const float *weights; /* NULL unless the packer is weighted */

    /* For compressed sparse rows: row r has the values from row_starts[r] to row_starts[r + 1], of
     * the ascending features in `indices`. The others are missing, not zero. */
    const uint64_t *row_starts;
    const uint32_t *indices;

    const float *upper_labels; /* the labels are then lower bounds; may be infinite */
    const uint64_t *groups;    /* query ids: a group is a run of equal ones */
    const float *base_margins; /* row after row */
    size_t base_margins_a_row;
} pgb_row_batch;

/* The arrays are copied before it returns. Messages count rows and features from 0. */
PGB_API pgb_status pgb_packer_push(pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error);

/* Chooses the cuts and writes the file, which appears only now. */
PGB_API pgb_status pgb_packer_finish(pgb_packer *packer, pgb_error *error);

/* Once, after pgb_packer_finish: hands over what was packed. The data may outlive the packer. */
PGB_API pgb_status pgb_packer_data(pgb_packer *packer, pgb_data **data, pgb_error *error);

/* Writes the reference workload, in the format that `path` ends in: .pgb, .csv or .tsv. */
PGB_API pgb_status pgb_synth(const pgb_params *params, const char *path, pgb_error *error);

/* Opens one page file, or packs any other table to private scratch and opens that. With `like`, the
 * data takes that set's columns and cuts, as a validation set must. */
PGB_API pgb_status pgb_data_open(const pgb_params *params, const pgb_source *source,
                                 const pgb_data *like, pgb_data **data, pgb_error *error);

/* Opens a page file, and nothing else. */
PGB_API pgb_status pgb_data_load(const char *path, pgb_data **data, pgb_error *error);
PGB_API void pgb_data_free(pgb_data *data);

/* Pages are normally read past the kernel's cache. This reads them through it, for data that many
 * runs will use. What the kernel keeps is not counted in the host budget. */
PGB_API void pgb_data_keep_warm(pgb_data *data);

/* Text in these two structs lives as long as the data. A file without a header has names "". */
typedef struct pgb_data_info {
    size_t size;
    uint32_t format_version;
    uint32_t features;
    uint32_t max_bin;
    uint32_t row_bytes; /* bins, label and weight */
    uint64_t rows;
    uint64_t pages;
    uint64_t stored_bytes; /* the pages on disk */
    const char *label;
    const char *weight; /* NULL if rows are not weighted */
    double label_min;
    double label_max;
    double label_mean;
    uint64_t groups;          /* 0 if the rows have none */
    uint32_t base_margins;    /* a row */
    uint32_t label_texts;     /* how many there are, if the labels are text */
    uint32_t distinct_labels; /* 0 if there are more than 65,536 */
    uint32_t columns;         /* of the table that was packed, with those left out */
    uint32_t label_column;    /* from 0 */
    const char *group;        /* NULL if the rows have none */
    const char *upper_label;  /* likewise */
} pgb_data_info;

typedef struct pgb_feature_info {
    size_t size;
    const char *name;
    uint32_t bins; /* for values; missing is one more */
    uint32_t bits; /* 0 if a row lists its value, as it does for a sparse or very fine feature */
    int has_missing;
    int categorical; /* then it has a bin for each category */
    uint32_t column; /* of the table that was packed, from 0 */
} pgb_feature_info;

PGB_API void pgb_data_describe(const pgb_data *data, pgb_data_info *info);

/* The text of label `number`, which lives as long as the data. NULL if labels are numbers, and past
 * the last. */
PGB_API const char *pgb_data_class_name(const pgb_data *data, size_t number);

/* PGB_ERROR_USAGE past the last feature. */
PGB_API pgb_status pgb_data_describe_feature(const pgb_data *data, size_t index,
                                             pgb_feature_info *info);

/* Checks that a file could be written at `path`, so that a long job can fail before it starts. */
PGB_API pgb_status pgb_check_output(const char *path, pgb_error *error);

/* ---- Training -------------------------------------------------------------------------------- */

/* Checks the parameters against one another and takes a device. */
PGB_API pgb_status pgb_trainer_create(const pgb_params *params, pgb_trainer **trainer,
                                      pgb_error *error);
PGB_API void pgb_trainer_free(pgb_trainer *trainer);

/* Adds a set to be scored after each round, before pgb_trainer_start. Its metrics are called
 * "NAME-METRIC". A NULL `name` is "valid" for the first set, "valid2" for the second, and so on.
 * The data must outlive the trainer. */
PGB_API pgb_status pgb_trainer_add_validation(pgb_trainer *trainer, const char *name,
                                              const pgb_data *data, pgb_error *error);

/* Some rows, in host memory, whose loss is to be differentiated. */
typedef struct pgb_objective_batch {
    size_t size;
    uint64_t round;
    uint64_t first_row; /* in the training data */
    size_t rows;
    size_t outputs;
    const float *labels;
    const float *margins; /* this and the two below are row after row, `outputs` a row */
    float *gradients;
    float *hessians;
} pgb_objective_batch;

/* Fills the gradients and the hessians, without the rows' weights, and returns 0 or else stops the
 * run. It sees each row once a round, on the thread that steps. A row's result must not depend on
 * its batch, since budgets decide the batches. */
typedef int pgb_objective_fn(void *context, const pgb_objective_batch *batch);

/* Before pgb_trainer_start. The `objective` parameter still decides the outputs, the labels' range,
 * the link and the default metric. */
PGB_API pgb_status pgb_trainer_set_objective(pgb_trainer *trainer, pgb_objective_fn *objective,
                                             void *context, pgb_error *error);

/* Checks the labels, plans memory and takes it. The data must outlive the trainer. After this or a
 * step has failed, the trainer can only give up its model and be freed. */
PGB_API pgb_status pgb_trainer_start(pgb_trainer *trainer, const pgb_data *data, pgb_error *error);

/* Boosts one round. */
PGB_API pgb_status pgb_trainer_step(pgb_trainer *trainer, pgb_error *error);

/* The arrays are valid until the next step. */
typedef struct pgb_progress {
    size_t size;
    uint64_t rounds_done;
    uint64_t rounds; /* the `rounds` parameter, or those done once early stopping says to stop */
    double seconds;  /* of all rounds so far */
    size_t metric_count;
    const char *const *metric_names;
    const double *metric_values; /* after the last round */
    uint64_t rounds_kept;        /* by the model: with early stopping, those up to the best */
    int higher_is_better;        /* of the last metric */
    uint64_t passes;             /* over the training data */
    uint64_t planned_gpu_bytes;  /* what the run holds there; 0 on the CPU */
    uint64_t planned_host_bytes;
} pgb_progress;

PGB_API void pgb_trainer_progress(const pgb_trainer *trainer, pgb_progress *progress);

/* Is told of each round, on the calling thread. Any answer but 0 cancels the rounds left. */
typedef int pgb_progress_fn(void *context, const pgb_progress *progress);

/* Steps a started trainer through the rounds that are left. `progress` may be NULL. */
PGB_API pgb_status pgb_trainer_run(pgb_trainer *trainer, pgb_progress_fn *progress, void *context,
                                   pgb_error *error);

/* Trains in one call. `validation` and `progress` may be NULL. Unlike any other failure,
 * PGB_ERROR_CANCELLED leaves a handle: the model of the rounds that had finished, if any had. */
PGB_API pgb_status pgb_train(const pgb_params *params, const pgb_data *data,
                             const pgb_data *validation, pgb_progress_fn *progress, void *context,
                             pgb_model **model, pgb_error *error);

/* Writes the run's device, memory, traffic, times and metrics as JSON. */
PGB_API pgb_status pgb_trainer_save_report(const pgb_trainer *trainer, const char *path,
                                           pgb_error *error);

/* Copies out the model of the rounds finished so far. It holds none of the trainer's memory. */
PGB_API pgb_status pgb_trainer_model(const pgb_trainer *trainer, pgb_model **model,
                                     pgb_error *error);

/* ---- Before a job ---------------------------------------------------------------------------- */

typedef enum pgb_format {
    PGB_FORMAT_TEXT = 0,
    PGB_FORMAT_JSON = 1,
} pgb_format;

/* Writes the memory plan that training would follow, and the smallest budgets that work. It needs
 * no GPU. sets[0] is the training data, and validation sets follow; with no sets, the `rows` and
 * `features` parameters describe the data. A NULL `path` is standard output. If a budget is too
 * small, the plan at the smallest is still written, and the status is PGB_ERROR_MEMORY. */
PGB_API pgb_status pgb_forecast(const pgb_params *params, const pgb_data *const *sets,
                                size_t set_count, pgb_format format, const char *path,
                                pgb_error *error);

/* Checks the driver, each GPU and the disk, and writes what it finds, each problem with its remedy.
 * A NULL `path` is standard output. `problems` counts what would stop a job or keep it off a GPU
 * that is there; the status tells only whether the checks could be made. */
PGB_API pgb_status pgb_doctor(const pgb_params *params, const char *path, size_t *problems,
                              pgb_error *error);

/* ---- Models and prediction ------------------------------------------------------------------- */

/* Models are stored in XGBoost's JSON format. */
PGB_API pgb_status pgb_model_save(const pgb_model *model, const char *path, pgb_error *error);

/* Takes tree models that XGBoost saved as JSON too. A model that is larger than a quarter of the
 * host budget is kept on scratch. */
PGB_API pgb_status pgb_model_load(const pgb_params *params, const char *path, pgb_model **model,
                                  pgb_error *error);

/* The same JSON, in memory. A zero byte follows its `length` bytes. The buffer is the caller's, is
 * outside the host budget, and is released by pgb_buffer_free. */
PGB_API pgb_status pgb_model_save_buffer(const pgb_model *model, char **buffer, size_t *length,
                                         pgb_error *error);
PGB_API void pgb_buffer_free(char *buffer);

/* The buffer needs no zero byte, and is not used after the call. */
PGB_API pgb_status pgb_model_load_buffer(const pgb_params *params, const char *buffer,
                                         size_t length, pgb_model **model, pgb_error *error);
PGB_API void pgb_model_free(pgb_model *model);
PGB_API size_t pgb_model_features(const pgb_model *model);

typedef struct pgb_model_info {
    size_t size;
    const char *objective;
    uint32_t outputs;        /* margins a row */
    uint32_t classes;        /* 0 unless the objective classifies */
    uint32_t parallel_trees; /* that an output has in a round */
    uint32_t base_margins;   /* that each training row had */
    uint64_t rounds;
    uint64_t best_rounds; /* of an XGBoost run that stopped early and kept the rest; otherwise 0 */
    uint64_t trees;
    uint64_t nodes;
    int has_uncertainty;
    double tree_correlation;
} pgb_model_info;

PGB_API void pgb_model_describe(const pgb_model *model, pgb_model_info *info);

/* The text lives as long as the model. NULL where there is only a number, and past the last. */
PGB_API const char *pgb_model_feature_name(const pgb_model *model, size_t feature);
PGB_API const char *pgb_model_class_name(const pgb_model *model, size_t number);

/* The text of a categorical feature's value `number`, likewise. */
PGB_API const char *pgb_model_category_name(const pgb_model *model, size_t feature, size_t number);

/* Of the splits on a feature, as XGBoost's get_score has them. */
typedef enum pgb_importance {
    PGB_IMPORTANCE_WEIGHT = 0, /* how many there are */
    PGB_IMPORTANCE_GAIN = 1,   /* the mean fall in the loss */
    PGB_IMPORTANCE_COVER = 2,  /* the mean sum of their rows' hessians */
    PGB_IMPORTANCE_TOTAL_GAIN = 3,
    PGB_IMPORTANCE_TOTAL_COVER = 4,
} pgb_importance;

/* Fills pgb_model_features scores. A feature that no tree uses scores 0. */
PGB_API pgb_status pgb_model_importance(const pgb_model *model, pgb_importance kind, double *scores,
                                        pgb_error *error);

/* Writes one tree for people to read, a line a node. A NULL `path` is standard output. */
PGB_API pgb_status pgb_model_write_tree(const pgb_model *model, size_t tree, const char *path,
                                        pgb_error *error);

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
