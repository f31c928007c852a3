/* Saving, loading and describing models. */
#ifndef PAGEBOOST_MODEL_H
#define PAGEBOOST_MODEL_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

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
    uint64_t best_rounds; /* with early stopping, those up to the best; otherwise 0 */
    uint64_t trees;
    uint64_t nodes;
    int has_uncertainty;
    double tree_correlation;
    double best_score;             /* the deciding metric after `best_rounds`, or NaN */
    uint32_t unnamed_categoricals; /* features whose categories it knows only by their numbers */
} pgb_model_info;

PGB_API void pgb_model_describe(const pgb_model *model, pgb_model_info *info);

/* The text lives as long as the model. NULL where there is only a number, and past the last. */
PGB_API const char *pgb_model_feature_name(const pgb_model *model, size_t feature);
PGB_API const char *pgb_model_class_name(const pgb_model *model, size_t number);

/* Names the classes of a model that was trained on their numbers. The names are sorted: as numbers
 * if all are, and otherwise by their bytes. No other thread may be using the model. */
PGB_API pgb_status pgb_model_set_classes(pgb_model *model, const char *const *names, size_t count,
                                         pgb_error *error);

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

#ifdef __cplusplus
}
#endif

#endif
