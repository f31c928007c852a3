/* The objectives' descriptors, and the conversions between an objective, the user's parameters and
 * a model file. The per-row formulas are in math/loss.h. */
#ifndef PGB_OBJECTIVE_OBJECTIVE_H
#define PGB_OBJECTIVE_OBJECTIVE_H

#include "base/number.h"
#include "params/params.h"

struct pgb_json;
struct pgb_label_summary;

/* The labels that an objective or a metric accepts. */
enum pgb_label_kind {
    PGB_ANY_NUMBER,
    PGB_ABOVE_MINUS_ONE,
    PGB_NOT_NEGATIVE,
    PGB_POSITIVE,
    PGB_NOT_ZERO,
    PGB_PROBABILITY, /* from 0 to 1 */
    PGB_ZERO_OR_ONE,
    PGB_GRADE, /* a relevance grade: a whole number to 31, or any from 0 if the gain is linear */
    PGB_CLASS, /* a class number from 0; the model has one output for each class */
    PGB_TIME,  /* a survival time, or a lower and an upper bound on it */
};

/* How a row's gradient and hessian are computed. Except with PGB_GRADIENTS_INLINE, they are
 * computed once a round and stored after the row's margins. */
enum pgb_gradient_method {
    PGB_GRADIENTS_INLINE,       /* by pgb_margin_derivatives, in every kernel that needs them */
    PGB_GRADIENTS_STORED,       /* from the row alone, by a formula too costly for every kernel */
    PGB_GRADIENTS_SMOOTHED,     /* from a loss smoothed over the last round's typical residual */
    PGB_GRADIENTS_OF_PAIRS,     /* from pairs of rows in a query group, for ranking */
    PGB_GRADIENTS_OF_RISK_SETS, /* from sums over all the rows, for survival:cox */
    PGB_GRADIENTS_FROM_USER,    /* by the user's custom objective; no descriptor has this method */
};

/* How the base score is estimated from the labels. See label_statistics.c. */
enum pgb_intercept_method {
    PGB_INTERCEPT_CONSTANT,
    PGB_INTERCEPT_MEAN,
    PGB_INTERCEPT_MEAN_LOG,
    PGB_INTERCEPT_NEWTON_STEP,
    PGB_INTERCEPT_QUANTILES,
    PGB_INTERCEPT_EXPECTILES,
    PGB_INTERCEPT_MOMENTS,
    PGB_INTERCEPT_POSITIVE_RATE,
    PGB_INTERCEPT_MAJORITY,
    PGB_INTERCEPT_CLASS_SHARES,
};

/* The type of a field in struct pgb_objective, which also decides how a model file spells it. */
enum pgb_field_type {
    PGB_FIELD_REAL,      /* float */
    PGB_FIELD_FACTOR,    /* float; 0 means no factor, and is saved as 1 */
    PGB_FIELD_COUNT,     /* uint32_t; 0 means unset, and is saved as XGBoost's UINT32_MAX */
    PGB_FIELD_CLASSES,   /* `outputs`, saved as a count; the labels decide it, not a parameter */
    PGB_FIELD_SWITCH,    /* bool, saved as "0" or "1" */
    PGB_FIELD_CHOICE,    /* an enum, saved as the name of the parameter's choice */
    PGB_FIELD_QUANTILES, /* `quantiles`, saved as a list */
};

/* Links one of an objective's parameters to its field in struct pgb_objective. The parameter is
 * then saved, loaded, inherited from a continued model, and warned of under other objectives. */
struct pgb_own_param {
    const char *name; /* the row in params/table.c, and the key in a model file */
    enum pgb_field_type type;
    size_t offset;
    /* If true, the objective saves and inherits the parameter, but does not count as using it. */
    bool saved_only;
    bool only_if_unbiased; /* a model file has the parameter only under lambdarank_unbiased */
    const char *metric;    /* a metric that uses the parameter under any objective, or NULL */
};

enum {
    PGB_MAX_OBJECTIVE_PARAMS = 7
};

/* Everything that is particular to one objective, apart from its formula. */
struct pgb_objective_descriptor {
    const char *name;
    enum pgb_link link;
    enum pgb_label_kind labels;
    bool classifies;     /* the labels are classes, which may have names */
    bool has_label_unit; /* margins, gradients and leaf values are in the labels' unit */
    enum pgb_gradient_method gradients;
    enum pgb_intercept_method intercept;
    float constant_intercept; /* the base score for PGB_INTERCEPT_CONSTANT */

    /* If not NULL, the model has one output for each number in this list parameter. */
    const char *alpha_param;
    const char *output_kind;     /* what an output stands for, such as "quantile"; or NULL */
    const char *output_names[2]; /* if not NULL, the model has these two outputs */

    const char *default_metric;
    /* If not NULL, returns what follows "@" in the default metric's name, or "" for no "@". */
    struct pgb_short_text (*default_metric_argument)(const struct pgb_objective *objective);

    const char *json_block; /* key of the object that holds `params` in a model file, or NULL */
    struct pgb_own_param params[PGB_MAX_OBJECTIVE_PARAMS + 1]; /* ends with a zeroed entry */
};

extern const struct pgb_objective_descriptor pgb_objectives[PGB_OBJECTIVE_COUNT];

/* Returns the name of objective number `objective`, or NULL past the last objective. */
const char *pgb_objective_name(int objective);

static inline bool pgb_leaves_have_label_unit(enum pgb_objective_id objective)
{
    return pgb_objectives[objective].has_label_unit;
}

/* Returns whether `score` is a prediction that the objective's link can turn into a margin. */
bool pgb_is_base_score(enum pgb_objective_id objective, float score);

/* Converts a base score, which is a prediction, to a margin. Under the ordered link no output can
 * be converted alone, so a model in memory holds its base scores as margins already. */
float pgb_base_margin(enum pgb_objective_id objective, float score);

/* These convert all the base scores in place, from predictions to the form that a model holds in
 * memory, and back. Only the ordered link makes a difference. */
void pgb_import_base_scores(const struct pgb_objective *objective, float *scores);
void pgb_export_base_scores(const struct pgb_objective *objective, float *scores);

/* Whether the objective can learn several targets: it has one output, and a row's loss depends only
 * on that output and one label. */
bool pgb_takes_targets(enum pgb_objective_id objective);

/* Returns how many labels a row has. If there are several, each has its own output. */
static inline uint32_t pgb_target_count(const struct pgb_objective *objective)
{
    return pgb_takes_targets(objective->id) ? objective->outputs : 1;
}

/* Returns a view of `rows` whose label and first margin are those of one target, so that a kernel
 * for a single target can read it. */
static inline struct pgb_rows pgb_rows_of_target(const struct pgb_rows *rows, uint32_t target)
{
    struct pgb_rows view = *rows;
    if (view.plane[PGB_LABELS])
        view.plane[PGB_LABELS] += target * sizeof(float);
    if (view.plane[PGB_MARGINS])
        view.plane[PGB_MARGINS] += target * sizeof(float);
    return view;
}

/* Copies the labels of `rows`, which are on the host, as row-major floats. */
void pgb_unpack_labels(const struct pgb_rows *rows, uint32_t targets, float *labels);

/* Returns the number of classes, or 0 if the objective is not a classifier. Each of several targets
 * has two. */
uint32_t pgb_class_count(const struct pgb_objective *objective);

/* Fails, citing the label's place in the input, if a label is not of the given kind. `needed_by`
 * names the objective or metric in the message. */
pgb_status pgb_check_label_range(const struct pgb_label_summary *labels, enum pgb_label_kind kind,
                                 const struct pgb_objective *objective, const char *needed_by,
                                 pgb_error *error);

/* Refuses values that do not suit the chosen objective, and warns of other objectives' parameters.
 */
pgb_status pgb_check_objective_params(const struct pgb_params *params, pgb_error *error);

/* Builds the objective that `params` describe. `stored_floats` is left at 0, and `outputs` is 1 if
 * the number of classes is not yet known. */
struct pgb_objective pgb_objective_from_params(const struct pgb_params *params);

/* Copies the list parameter `name` into the objective's `quantiles`, and returns its length. */
uint32_t pgb_copy_alphas(struct pgb_objective *objective, const struct pgb_params *params,
                         const char *name);

/* For continued training: copies the initial model's objective and its parameters into `params`,
 * except where the user gave a value. */
void pgb_inherit_objective(struct pgb_params *params, const struct pgb_objective *initial);

/* Replaces reg:squaredlogerror with reg:squaredlog1perror, which has the same loss. The first adds
 * its trees in the labels' unit, so its hessians vanish for large labels, and its predictions can
 * fall below -1. It stays only if `existing` has it: the model to continue or resume, or NULL.
 * Base margins for a new model could be in either unit, and are refused. */
pgb_status pgb_prefer_log_margins(struct pgb_params *params, const struct pgb_objective *existing,
                                  bool has_base_margins, pgb_error *error);

/* The position bias that lambdarank_unbiased has estimated, relative to a query's first row. */
struct pgb_position_bias {
    uint32_t positions;
    float *ratios; /* for a pair's better row at each position, and then for its worse row */
};

/* Writes the "objective" key of a model file, with its JSON object. */
void pgb_put_objective(struct pgb_json *json, const struct pgb_objective *objective,
                       const struct pgb_position_bias *bias);

/* Reads one value from a model file's "objective" object, given its innermost key. Keys may come in
 * any order, and unknown keys are ignored. Returns false if the value is invalid. */
bool pgb_read_objective_setting(struct pgb_objective *objective, const char *key, const char *text);

#endif
