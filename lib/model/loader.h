/* What the parts of the loader share. A model's JSON streams by with its keys in any order, so
 * values are kept as they are met, and settled at the end. What passes is safe to walk. */
#ifndef PGB_MODEL_LOADER_H
#define PGB_MODEL_LOADER_H

#include "base/number.h"
#include "model/arrays.h"
#include "model/model.h"

/* Single values, kept as text. */
enum pgb_setting {
    PGB_SETTING_VERSION,
    PGB_SETTING_TABLE_WIDTH,
    PGB_SETTING_POSITIONS,
    PGB_SETTING_NAMES,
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

/* One feature's categories: integers, or the bytes of texts with the offsets that part them. */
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

    /* Of the tree that is being read. */
    uint32_t lengths[PGB_TREE_ARRAY_COUNT];
    uint32_t categorical_nodes;
    struct pgb_store lists; /* the last three arrays, side by side */

    struct pgb_numbers tree_outputs;
    struct pgb_numbers round_starts;
    struct pgb_numbers tree_weights;

    struct pgb_levels names;
    struct pgb_numbers categorical; /* 1 or 0 for each feature */
    struct pgb_encoding encoding;   /* that is being read */
    struct pgb_levels *levels;      /* those that have been, one a feature */
    size_t levels_count;
    size_t levels_capacity;
    bool has_doubtful_text;
};

#define PGB_UNUSABLE(loader, format, ...)                                                          \
    PGB_FAIL((loader)->error, PGB_ERROR_DATA, "%s is not a model that pageboost can use: " format, \
             (loader)->source, __VA_ARGS__)

/* For a file that is damaged, or no model at all. */
#define PGB_REFUSE_MODEL(loader, why)                                                              \
    PGB_UNUSABLE(loader, "%s; give a JSON file that 'pageboost train' or XGBoost wrote", why)

/* UINT64_MAX if there is no text, or it is not a count. */
static inline uint64_t pgb_count_in(const char *text)
{
    uint64_t count = 0;
    return text && pgb_parse_count(text, strlen(text), &count) ? count : UINT64_MAX;
}

/* What the parser hands over in place of a bare NaN. */
#define PGB_NAN_LITERAL "0e9"

static inline bool pgb_is_nan_literal(const char *text, size_t length)
{
    return length == strlen(PGB_NAN_LITERAL) && memcmp(text, PGB_NAN_LITERAL, length) == 0;
}

/* parse.c */
pgb_status pgb_loader_parse(struct pgb_loader *loader, FILE *file);

/* load_trees.c. Settling comes after the task and the columns. */
pgb_status pgb_loader_start_tree(struct pgb_loader *loader);
pgb_status pgb_loader_take_element(struct pgb_loader *loader, enum pgb_tree_array array,
                                   const char *text, size_t length);
pgb_status pgb_loader_end_tree(struct pgb_loader *loader);
pgb_status pgb_loader_settle_trees(const struct pgb_loader *loader);

/* load_columns.c. Settling comes after the task. */
pgb_status pgb_loader_take_encoded(struct pgb_loader *loader, const char *text, size_t length);
pgb_status pgb_loader_end_encoding(struct pgb_loader *loader);
void pgb_encoding_close(struct pgb_encoding *encoding);
pgb_status pgb_loader_settle_columns(struct pgb_loader *loader);

#endif
