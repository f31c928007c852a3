/* Every parameter's value, already parsed and range-checked. table.c declares them. */
#ifndef PGB_PARAMS_PARAMS_H
#define PGB_PARAMS_PARAMS_H

#include "base/error.h"
#include "score/metrics.h"
#include "team/team.h"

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
};

enum pgb_pair_method {
    PGB_PAIRS_TOP_K,
    PGB_PAIRS_MEAN,
};

enum pgb_grow_policy {
    PGB_GROW_DEPTHWISE,
    PGB_GROW_LOSSGUIDE,
};

/* What becomes of a category that training did not see. */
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
};

/* What an entry that a LIBSVM row leaves out stands for. */
enum pgb_absent {
    PGB_ABSENT_MISSING,
    PGB_ABSENT_ZERO,
};

/* A device is one of these, or a CUDA device's number. */
enum {
    PGB_DEVICE_AUTO = -2,
    PGB_DEVICE_CPU = -1,
    PGB_DEVICE_ANY_GPU = INT32_MAX,
};

enum {
    PGB_MAX_REALS = 32,
    PGB_MAX_DEPTH = 65536,
    PGB_LONGEST_PARAM_NAME = 32,
};

struct pgb_reals {
    unsigned count;
    double items[PGB_MAX_REALS];
};

struct pgb_log {
    pgb_log_fn *write;
    void *context;
    pgb_log_fn *warn; /* if NULL, warnings go to `write` */
    void *warn_context;
};

struct pgb_cancel {
    pgb_cancel_fn *ask;
    void *context;
};

/* The heap strings, apart so that the rest can be copied by assignment. NULL where not given. */
struct pgb_texts {
    char *label;
    char *weight;
    char *label_upper_bound;
    char *group;
    char *base_margin;
    char *categorical;
    char *drop;
    char *id;
    char *missing;
    char *date_format;
    char *comment;
    char *like;
    char *monotone_constraints;
    char *interaction_constraints;
    char *xgb_model;
    char *checkpoint;
    char *scratch;
};

/* A parameter with no default is 0 until it is given, or NaN if it is a real. */
struct pgb_params {
    struct pgb_texts text;
    struct pgb_log log;
    struct pgb_cancel cancel;
    struct pgb_team *team;             /* borrowed, or NULL */
    pgb_parquet_reader parquet_reader; /* zeroed, unless the caller gave one */
    uint64_t given[2];                 /* a bit for each row of the table */

    uint64_t rows;
    uint64_t features;

    uint64_t index_base;
    uint64_t skip_lines;
    uint64_t max_bin;
    uint64_t page_size;

    uint64_t num_class;
    double base_score;
    double scale_pos_weight;
    double huber_slope;
    struct pgb_reals quantile_alpha;
    double tweedie_variance_power;
    double aft_loss_distribution_scale;
    uint64_t lambdarank_num_pair_per_sample;

    struct pgb_metric_list eval_metric;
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
    double subsample;        /* NaN for auto */
    uint64_t trees_per_pass; /* 0 for auto */
    double hessian_weight;
    double top_rate;
    uint64_t seed;
    double checkpoint_interval;

    struct pgb_reals iteration_range;
    struct pgb_reals quantiles;

    uint64_t gpu_memory;
    uint64_t host_memory;
    uint64_t threads;

    /* Choices and switches. */
    int format;
    int absent;
    int header;
    int delimiter;
    int decimal;
    int spelling;
    int unseen_categories;
    int objective;
    int aft_loss_distribution;
    int lambdarank_pair_method;
    int lambdarank_normalization;
    int lambdarank_score_normalization;
    int ndcg_exp_gain;
    int grow_policy;
    int uncertainty;
    int sampler;
    int resume;
    int output;
    int device;
};

/* Into zeroed memory, which must then be closed. */
pgb_status pgb_params_copy(struct pgb_params *copy, const struct pgb_params *params,
                           pgb_error *error);
void pgb_params_close(struct pgb_params *params);

/* Whether the parameter of this name was set, even if to its default. */
bool pgb_params_given(const struct pgb_params *params, const char *name);

/* Returned by value, so that `pgb_option_text(name).text` can be an argument to printf. */
struct pgb_option {
    char text[sizeof "--" + PGB_LONGEST_PARAM_NAME];
};

/* A parameter's name as the command line has it: "--max-depth" for "max_depth". */
struct pgb_option pgb_option_text(const char *name);

/* The GPU that is named, or else this process's place on its host. */
int pgb_params_gpu(const struct pgb_params *params);

/* The given value, or this process's part of what suits the machine now. */
unsigned pgb_params_threads(const struct pgb_params *params);
uint64_t pgb_params_host_budget(const struct pgb_params *params);

/* The character between cells, or 0 to detect it. */
char pgb_params_delimiter(const struct pgb_params *params);

/* Fails if the caller wants to stop. Only for the thread that called the library. */
pgb_status pgb_check_cancel(const struct pgb_cancel *cancel, pgb_error *error);

__attribute__((format(printf, 2, 3))) void pgb_note(const struct pgb_log *log, const char *format,
                                                    ...);

/* For what the user must see: the job goes on, but its result may not be what was meant. */
__attribute__((format(printf, 2, 3))) void pgb_warn(const struct pgb_log *log, const char *format,
                                                    ...);

#endif
