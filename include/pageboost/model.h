/* Saving, loading and describing models. */
#ifndef PAGEBOOST_MODEL_H
#define PAGEBOOST_MODEL_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the model to `path` in XGBoost's format: as UBJSON if the name ends in .ubj, and otherwise
 * as JSON. */
PGB_API pgb_status pgb_model_save(const pgb_model *model, const char *path, pgb_error *error);

/* Loads a tree model that pageboost or XGBoost saved, as JSON or UBJSON under any name; any other
 * file is PGB_ERROR_DATA. A model larger than a quarter of the host budget is kept in a
 * memory-mapped scratch file. */
PGB_API pgb_status pgb_model_load(const pgb_params *params, const char *path, pgb_model **model,
                                  pgb_error *error);

/* Serializes the model as JSON into a new buffer: `length` bytes and a terminating zero. The caller
 * releases the buffer with pgb_buffer_free. It does not count against the host budget. */
PGB_API pgb_status pgb_model_save_buffer(const pgb_model *model, char **buffer, size_t *length,
                                         pgb_error *error);
/* The same as UBJSON, which has zero bytes within it. */
PGB_API pgb_status pgb_model_save_ubjson_buffer(const pgb_model *model, char **buffer,
                                                size_t *length, pgb_error *error);
PGB_API void pgb_buffer_free(char *buffer);

/* Like pgb_model_load, but from memory. `buffer` needs no terminating zero and is not retained. */
PGB_API pgb_status pgb_model_load_buffer(const pgb_params *params, const char *buffer,
                                         size_t length, pgb_model **model, pgb_error *error);
PGB_API void pgb_model_free(pgb_model *model);
PGB_API size_t pgb_model_features(const pgb_model *model);

typedef struct pgb_model_info {
    size_t size;
    const char *objective;
    uint32_t outputs;        /* number of margins (raw scores) per row */
    uint32_t classes;        /* 0 unless the objective classifies */
    uint32_t parallel_trees; /* trees per output in each round */
    uint32_t base_margins;   /* base margins per row in the training data */
    uint64_t rounds;
    uint64_t best_rounds; /* with early stopping, rounds up to and including the best; else 0 */
    uint64_t trees;
    uint64_t nodes;
    int has_uncertainty;
    double tree_correlation;
    double best_score;             /* the early-stopping metric at the best round, or NaN */
    uint32_t unnamed_categoricals; /* number of categorical features that have no category names */
    uint32_t targets;              /* labels per row; with several, each has one output */
    int vector_leaves; /* nonzero if a round is one tree, with a value for each output in a leaf */
} pgb_model_info;

/* Fills `*info`, whose `size` must be set. Its `objective` is a static string. */
PGB_API void pgb_model_describe(const pgb_model *model, pgb_model_info *info);

/* These return a name owned by the model, or NULL if there is none or the index is out of range. */
PGB_API const char *pgb_model_feature_name(const pgb_model *model, size_t feature);
PGB_API const char *pgb_model_label_name(const pgb_model *model, size_t target);
PGB_API const char *pgb_model_class_name(const pgb_model *model, size_t number);
PGB_API const char *pgb_model_category_name(const pgb_model *model, size_t feature, size_t number);

/* Gives names to a classifier's classes, and copies them. Fails unless there is one distinct name
 * per class, in ascending order: numeric order if all names are numbers, else byte order. No other
 * thread may be using the model. */
PGB_API pgb_status pgb_model_set_classes(pgb_model *model, const char *const *names, size_t count,
                                         pgb_error *error);

/* A cell parser turns text into the values that pgb_predictor_run takes, as a table's cells are
 * read: with the model's categories, spelling, missing values and date format. Any number of
 * threads may use one at once. The model must outlive it. */
typedef struct pgb_cell_parser pgb_cell_parser;
PGB_API pgb_status pgb_cell_parser_create(const pgb_model *model, pgb_cell_parser **parser,
                                          pgb_error *error);
PGB_API void pgb_cell_parser_free(pgb_cell_parser *parser);

/* Sets `*value` to a category's index, a number, or NaN for a missing value, and returns 1. Returns
 * 0 for a cell that in a table would get a note, a warning or an error, such as an unseen category.
 * If `is_time`, the text is in ISO 8601 whatever the model's date format. */
PGB_API int pgb_cell_parser_read(const pgb_cell_parser *parser, size_t feature, const char *text,
                                 size_t length, int is_time, float *value);

/* Measures of feature importance, as in XGBoost's get_score. Each covers the splits on a
 * feature. */
typedef enum pgb_importance {
    PGB_IMPORTANCE_WEIGHT = 0, /* number of splits */
    PGB_IMPORTANCE_GAIN = 1,   /* mean loss reduction per split */
    PGB_IMPORTANCE_COVER = 2,  /* mean hessian sum per split */
    PGB_IMPORTANCE_TOTAL_GAIN = 3,
    PGB_IMPORTANCE_TOTAL_COVER = 4,
} pgb_importance;

/* Writes one score per feature to `scores`. A feature that no tree uses scores 0. */
PGB_API pgb_status pgb_model_importance(const pgb_model *model, pgb_importance kind, double *scores,
                                        pgb_error *error);

/* Writes tree number `tree` as readable text, one line per node. A NULL `path` is standard
 * output. */
PGB_API pgb_status pgb_model_write_tree(const pgb_model *model, size_t tree, const char *path,
                                        pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
