/* The parsed and validated value of every parameter. table.c declares the parameters. */
#ifndef PGB_PARAMS_PARAMS_H
#define PGB_PARAMS_PARAMS_H

#include "base/error.h"
#include "math/metric.h"

enum pgb_header {
    PGB_HEADER_AUTO,
    PGB_HEADER_YES,
    PGB_HEADER_NO,
};

enum pgb_decimal {
    PGB_DECIMAL_AUTO,
    PGB_DECIMAL_POINT,
    PGB_DECIMAL_COMMA,
};

enum pgb_spelling_rule {
    PGB_SPELLING_EXACT,
    PGB_SPELLING_LOOSE,
};

enum pgb_prediction {
    PGB_PREDICT_VALUE,
    PGB_PREDICT_MARGIN,
    PGB_PREDICT_LABEL,
    PGB_PREDICT_LEAF,
    PGB_PREDICT_SHAP,
    PGB_PREDICT_DISTRIBUTION,
    PGB_PREDICT_INTERACTIONS,
};

enum pgb_refit_mode {
    PGB_REFIT_SPLITS,
    PGB_REFIT_LEAVES,
    PGB_REFIT_NONE,
};

enum pgb_grow_policy {
    PGB_GROW_DEPTHWISE,
    PGB_GROW_LOSSGUIDE,
};

enum pgb_multi_strategy {
    PGB_ONE_OUTPUT_PER_TREE,
    PGB_MULTI_OUTPUT_TREE,
};

enum pgb_tree_method {
    PGB_TREE_METHOD_AUTO,
    PGB_TREE_METHOD_HIST,
    PGB_TREE_METHOD_EXACT,
    PGB_TREE_METHOD_APPROX,
};

enum pgb_drop_sampling {
    PGB_DROP_UNIFORMLY,
    PGB_DROP_BY_WEIGHT,
};

enum pgb_drop_normalization {
    PGB_NORMALIZE_BY_TREE,
    PGB_NORMALIZE_BY_FOREST,
};

/* What to do with a category that was not in the training data. */
enum pgb_unseen {
    PGB_UNSEEN_MISSING,
    PGB_UNSEEN_ERROR,
    PGB_UNSEEN_KEEP,
};

enum pgb_input_format {
    PGB_INPUT_AUTO,
    PGB_INPUT_CSV,
    PGB_INPUT_LIBSVM,
    PGB_INPUT_NPY,
    PGB_INPUT_PARQUET,
    PGB_INPUT_ARROW,
};

/* The meaning of a feature that a LIBSVM row does not list. */
enum pgb_absent {
    PGB_ABSENT_MISSING,
    PGB_ABSENT_ZERO,
};

/* The `device` parameter holds one of these values, or the number of a CUDA device. */
enum {
    PGB_DEVICE_AUTO = -2,
    PGB_DEVICE_CPU = -1,
    PGB_DEVICE_ANY_GPU = INT32_MAX,
};

enum {
    PGB_MAX_DEVICES = 64,
    PGB_MAX_REALS = 32,
    PGB_MAX_DEPTH = 65536,
    PGB_MAX_METRICS = 8,
    PGB_MAX_FOLDS = 100,
    PGB_MAX_PARAMS = 128,
    PGB_MAX_PAGE_SIZE = 1 << 30, /* bytes */
    PGB_LONGEST_PARAM_NAME = 32,
};

/* The devices of a `device` parameter that names several: all GPUs, or all PGB_DEVICE_CPU. */
struct pgb_device_list {
    bool has_all_gpus; /* cuda:all; the items are then unset */
    uint32_t count;
    int items[PGB_MAX_DEVICES];
};

struct pgb_reals {
    unsigned count;
    double items[PGB_MAX_REALS];
};

/* One metric in eval_metric, such as "ndcg@10-". */
struct pgb_metric_choice {
    enum pgb_metric metric;
    char name[32]; /* as the user wrote it */
    bool higher_is_better;
    bool strict;    /* the name ends in "-": a query with no relevant row scores 0 instead of 1 */
    float argument; /* the number after "@", or NaN if there is none */
    pgb_metric_fn *custom; /* the user's function, which takes the place of `metric`; or NULL */
    void *context;
};

struct pgb_metric_list {
    unsigned count;
    struct pgb_metric_choice items[PGB_MAX_METRICS];
};

struct pgb_cancel {
    pgb_cancel_fn *ask;
    void *context;
};

/* The text parameters, which are heap strings, or NULL if not given. They are grouped so that a
 * copy of the parameters can reset them all at once. */
struct pgb_texts {
    char *label;
    char *weight;
    char *label_upper_bound;
    char *group;
    char *base_margin;
    char *categorical;
    char *drop;
    char *keep;
    char *id;
    char *missing;
    char *date_format;
    char *comment;
    char *like;
    char *holdout_by;
    char *holdout_from;
    char *eta_schedule;
    char *feature_weights;
    char *monotone_constraints;
    char *interaction_constraints;
    char *xgb_model;
    char *checkpoint;
    char *scratch;
};

/* Where a parameter's value came from. */
enum pgb_param_source {
    PGB_PARAM_DEFAULT,
    PGB_PARAM_INHERITED, /* from the model that training continues */
    PGB_PARAM_GIVEN,
    PGB_PARAM_GIVEN_AS_AUTO,
};

/* The value of every parameter. A parameter that has no default is 0 until it is given, so use
 * pgb_params_given where 0 is a valid value. */
struct pgb_params {
    struct pgb_texts text;
    struct pgb_log log;
    struct pgb_cancel cancel;
    pgb_pack_progress_fn *report_packing; /* may be NULL */
    void *report_context;
    struct pgb_team *comm;    /* the communicator, which is borrowed; NULL for a single process */
    uint32_t local_rank;      /* with `comm`: this process's rank among those on its host */
    uint32_t local_processes; /* with `comm`: how many processes share this host */
    /* If this is one of a job's several devices: how many share the host's budget and threads, and
     * how many its GPU's budget. Otherwise 1. */
    uint32_t host_sharers;
    uint32_t gpu_sharers;
    pgb_parquet_reader parquet_reader; /* the caller's Parquet reader; zeroed if there is none */
    const struct pgb_name_list *name_lists; /* names of objectives and so on; see table.h */

    /* Both arrays are indexed by the parameter's row in the table. */
    uint8_t sources[PGB_MAX_PARAMS]; /* enum pgb_param_source */
    union {
        double real;
        uint64_t count;
        int choice;
    } slots[PGB_MAX_PARAMS]; /* the values of parameters that have no field below */

    uint64_t rows;
    uint64_t features;

    uint64_t index_base;
    uint64_t skip_lines;
    uint64_t max_bin;
    uint64_t page_size;

    uint64_t num_class;
    double base_score;
    struct pgb_reals quantile_alpha;
    struct pgb_reals expectile_alpha;

    double holdout;
    uint64_t holdout_seed;
    uint64_t folds;
    struct pgb_metric_list eval_metric;
    struct pgb_metric_list custom_metrics; /* a job appends these to its copy's `eval_metric` */
    uint64_t early_stopping_rounds;
    uint64_t rounds;
    uint64_t num_parallel_tree;
    uint64_t max_depth;
    uint64_t max_leaves;
    double max_delta_step;
    double colsample_bytree;
    double colsample_bylevel;
    double colsample_bynode;
    uint64_t max_cat_to_onehot;
    uint64_t max_cat_threshold;
    double tree_correlation;
    double eta;
    double lambda;
    double alpha;
    double gamma;
    double min_child_weight;
    double subsample;        /* may be "auto"; see pgb_params_is_auto */
    uint64_t trees_per_pass; /* may be "auto" too */
    double hessian_weight;
    double top_rate;
    double rate_drop;
    double skip_drop;
    uint64_t seed;
    double checkpoint_interval;

    struct pgb_reals iteration_range;
    struct pgb_reals quantiles;

    uint64_t gpu_memory;
    uint64_t host_memory;
    uint64_t threads;

    /* A choice holds its index in the parameter's list of names, and a switch holds 0 or 1. */
    int format;
    int absent;
    int header;
    int delimiter;
    int decimal;
    int spelling;
    int unseen_categories;
    int skip_unlabelled;
    int objective;
    int grow_policy;
    int multi_strategy;
    int uncertainty;
    int sampler;
    int refit;
    int one_drop;
    int sample_type;
    int normalize_type;
    int resume;
    int output;
    int device; /* the first, if `devices` is not zeroed */
    struct pgb_device_list devices;
};

/* Deep-copies `params`. The caller must close `copy`, even after a failure. */
pgb_status pgb_params_copy(struct pgb_params *copy, const struct pgb_params *params,
                           pgb_error *error);
void pgb_params_close(struct pgb_params *params);

/* Returns whether the user set the parameter, even if to its default value or to "auto". */
bool pgb_params_given(const struct pgb_params *params, const char *name);

/* Returns whether the parameter is "auto", as given or by default. Its field then means nothing. */
bool pgb_params_is_auto(const struct pgb_params *params, const char *name);

/* Returns the value of a real or a count, the index of a choice, or 0 or 1 for a switch. */
double pgb_params_number(const struct pgb_params *params, const char *name);

/* Returns the value of a parameter that is a list of numbers. */
const struct pgb_reals *pgb_params_reals(const struct pgb_params *params, const char *name);

/* Sets a real, count, choice or switch as if the user had given `value`, with no range check. */
void pgb_params_set_number(struct pgb_params *params, const char *name, double value);

/* Replaces a parameter's default with `value`. Does nothing if the user set the parameter. */
void pgb_params_inherit(struct pgb_params *params, const char *name, double value);

/* Makes `device` the only device, in place of any list. */
void pgb_params_set_device(struct pgb_params *params, int device);

/* Returns the GPU number in `device`, or else this process's rank among those on its host. The
 * processes of a host take the GPUs of a list in turn. */
int pgb_params_gpu(const struct pgb_params *params);

/* Both return this device's share of the user's value, or else of the host's cores or memory. */
unsigned pgb_params_threads(const struct pgb_params *params);
uint64_t pgb_params_host_budget(const struct pgb_params *params);

/* Returns the character that separates CSV cells, or 0 if the reader should detect it. */
char pgb_params_delimiter(const struct pgb_params *params);

/* Runs the user's cancel callback, and fails with PGB_ERROR_CANCELLED if it asks to stop. Call this
 * only on the thread that called the library. */
pgb_status pgb_check_cancel(const struct pgb_cancel *cancel, pgb_error *error);

/* Runs the user's packing progress callback, if there is one, and sets `size` for it. Call this
 * only on the thread that called the library. */
void pgb_report_packing(const struct pgb_params *params, pgb_pack_progress progress);

#endif
