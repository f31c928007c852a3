/* State shared by the model loader's files. The JSON is parsed as a stream, with keys in any order,
 * so values are collected first and validated at the end. A model that loads is safe to
 * traverse. */
#ifndef PGB_MODEL_LOADER_H
#define PGB_MODEL_LOADER_H

#include "base/number.h"
#include "model/format.h"
#include "model/model.h"

/* Scalar values of the JSON file, which are kept as text until parsing ends. */
enum pgb_setting {
    PGB_SETTING_VERSION,
    PGB_SETTING_TABLE_WIDTH,
    PGB_SETTING_POSITIONS,
    PGB_SETTING_NAMES,
    PGB_SETTING_LABEL,
    PGB_SETTING_WEIGHT,
    PGB_SETTING_UPPER_LABEL,
    PGB_SETTING_GROUP,
    PGB_SETTING_CLASSES,
    PGB_SETTING_MARGIN_POSITIONS,
    PGB_SETTING_MARGIN_NAMES,
    PGB_SETTING_MISSING,
    PGB_SETTING_DATE_FORMAT,
    PGB_SETTING_TIMES,
    PGB_SETTING_SPELLING,
    PGB_SETTING_ABSENT,
    PGB_SETTING_INDEX_BASE,
    PGB_SETTING_LEAST_INDEX,
    PGB_SETTING_WEIGHTED,
    PGB_SETTING_INTERCEPTS,
    PGB_SETTING_TREE_CORRELATION,
    PGB_SETTING_BEST_ITERATION,
    PGB_SETTING_BEST_SCORE,
    PGB_SETTING_ESTIMATOR,
    PGB_SETTING_BOOSTER,
    PGB_SETTING_PARALLEL_TREES,
    PGB_SETTING_BASE_SCORE,
    PGB_SETTING_NUM_CLASS,
    PGB_SETTING_NUM_FEATURE,
    PGB_SETTING_NUM_TARGET,
    PGB_SETTING_COUNT,
};

struct pgb_numbers {
    double *items;
    size_t count;
    size_t capacity;
};

/* One feature's category names from "cats": integers, or joined strings with their offsets. */
struct pgb_encoding {
    struct pgb_levels integers;
    struct pgb_numbers offsets;
    char *bytes;
    size_t byte_count;
    size_t byte_capacity;
    bool declares_utf8;
};

struct pgb_loader {
    struct pgb_model *model;
    const char *source;
    pgb_error *error;
    char *settings[PGB_SETTING_COUNT];

    /* State of the tree being parsed; `lengths` counts the elements read of each array. */
    uint32_t lengths[PGB_TREE_ARRAY_COUNT];
    uint32_t categorical_nodes;
    struct pgb_store lists; /* node, start and length of each categorical split's list */
    /* Only the tree's end says how many of these floats each node has. */
    struct pgb_store base_weights;
    struct pgb_store leaf_weights;
    uint64_t leaf_size;

    uint64_t first_leaf_size; /* that of the model's first tree */

    struct pgb_numbers tree_outputs;
    struct pgb_numbers round_starts;
    struct pgb_numbers tree_weights;
    struct pgb_numbers better_bias;
    struct pgb_numbers worse_bias;

    struct pgb_levels names;
    struct pgb_numbers categorical; /* per feature, 1 if it is categorical, else 0 */
    struct pgb_encoding encoding;   /* of the feature being parsed */
    struct pgb_levels *levels;      /* category names of each feature parsed so far */
    size_t levels_count;
    size_t levels_capacity;
    bool has_suspect_names;
};

#define PGB_UNUSABLE(loader, format, ...)                                                          \
    PGB_FAIL((loader)->error, PGB_ERROR_DATA, "%s is not a model that pageboost can use: " format, \
             (loader)->source, __VA_ARGS__)

/* Fails the load because the file is damaged or is not a model. */
#define PGB_REFUSE_MODEL(loader, why)                                                              \
    PGB_UNUSABLE(loader, "%s; give a JSON or UBJSON file that 'pageboost train' or XGBoost wrote", \
                 why)

/* Parses a non-negative integer. Returns UINT64_MAX if `text` is NULL or invalid. */
static inline uint64_t pgb_count_in(const char *text)
{
    uint64_t count = 0;
    return text && pgb_parse_count(text, strlen(text), &count) ? count : UINT64_MAX;
}

/* Placeholder that the parser substitutes for a bare NaN, which is not valid JSON. */
#define PGB_NAN_LITERAL "0e9"

static inline bool pgb_is_nan_literal(const char *text, size_t length)
{
    return length == strlen(PGB_NAN_LITERAL) && memcmp(text, PGB_NAN_LITERAL, length) == 0;
}

/* Parses the JSON or UBJSON in `file`, storing trees in the model and all other values in `loader`.
 */
pgb_status pgb_loader_parse(struct pgb_loader *loader, FILE *file);

/* These build each tree from its JSON arrays, and check that it is well formed. */
pgb_status pgb_loader_start_tree(struct pgb_loader *loader);
pgb_status pgb_loader_add_element(struct pgb_loader *loader, enum pgb_tree_array array,
                                  const char *text, size_t length);
pgb_status pgb_loader_end_tree(struct pgb_loader *loader);
/* Checks the trees against the model's objective and columns, which must already be loaded. */
pgb_status pgb_loader_finish_trees(const struct pgb_loader *loader);

/* These collect one feature's category names from the JSON. */
pgb_status pgb_loader_add_encoded(struct pgb_loader *loader, const char *text, size_t length);
pgb_status pgb_loader_end_encoding(struct pgb_loader *loader);
void pgb_encoding_close(struct pgb_encoding *encoding);
/* Builds the model's columns from the parsed values. The objective must already be loaded. */
pgb_status pgb_loader_finish_columns(struct pgb_loader *loader);

#endif
