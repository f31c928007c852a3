/* The metrics' descriptors, the parsing of eval_metric, the training loss and validation. The
 * per-row formulas are in math/metric.h. */
#ifndef PGB_METRIC_METRICS_H
#define PGB_METRIC_METRICS_H

#include "objective/objective.h"
#include "objective/risk_sets.h"

/* How a metric is aggregated. Higher values are better for PGB_ACCURACY and the kinds after it. */
enum pgb_metric_kind {
    PGB_LOSS,      /* a weighted mean over rows */
    PGB_ROOT_LOSS, /* the square root of a weighted mean over rows */
    PGB_ACCURACY,  /* a weighted mean over rows */
    PGB_AREA, /* the area under a curve; for data with query groups, its mean over the queries */
    PGB_RETRIEVAL, /* a mean over queries */
};

/* Everything that is particular to one metric, apart from its formula. */
struct pgb_metric_descriptor {
    const char *form; /* the name, followed by its optional suffixes in brackets: "map[@K][-]" */
    enum pgb_metric_kind kind;
    unsigned predictions; /* the kinds of prediction that it can score; see metrics.c */
    enum pgb_label_kind labels;
    bool sorts_by_label; /* it needs each query sorted by label as well as by margin */
    bool compares_pairs; /* within a query it only compares labels, so any labels are valid there */
    /* With no "@" suffix, the formula's argument is this parameter's value, or default_argument. */
    const char *argument_param;
    float default_argument;
    const char *alpha_param; /* the list parameter with a number for each output, or NULL */
};

extern const struct pgb_metric_descriptor pgb_metrics[PGB_METRIC_COUNT];

/* Returns the `form` of metric number `metric`, or NULL past the last metric. */
const char *pgb_metric_name(int metric);

/* Parses comma-separated metric names into a zeroed list. Fails on an invalid or repeated name. */
bool pgb_parse_metrics(const char *text, struct pgb_metric_list *list);

/* Returns the threshold, power or slope that the metric's formula takes. */
float pgb_metric_argument(const struct pgb_metric_choice *choice, const struct pgb_params *params);

/* Returns a metric's value, given the exact-sum counters of its terms and the total weight. */
double pgb_metric_mean(enum pgb_metric metric, const uint64_t *totals, double weight);

/* Sets an empty eval_metric to the objective's default metric, and refuses any metric that cannot
 * score the objective's predictions. */
pgb_status pgb_choose_metrics(struct pgb_params *params, pgb_error *error);

/* Runs the back end's `score`. Each of several targets is scored as if it were the only one, into
 * the counters that start `target_counters` after the last target's. */
void pgb_score_targets(struct pgb_backend *backend, const struct pgb_rows *rows,
                       const struct pgb_scoring *how, uint64_t *counters, size_t target_counters);

/* Measures the objective's default metric on the training data or a sample, as part of another
 * pass. If the struct is zeroed, its functions do nothing and the loss is NaN. */
struct pgb_training_loss {
    struct pgb_backend *backend;
    struct pgb_scoring how;
    /* The total weight of the full data, used even for a sample. A sample's weights sum to it only
     * on average, and dividing by their sum would add noise from rows whose loss is nearly 0. */
    double weight_sum;
    uint64_t *counters;
};

static inline bool pgb_training_loss_is_on(const struct pgb_training_loss *self)
{
    return self->backend != NULL;
}

void pgb_training_loss_init(struct pgb_training_loss *self, struct pgb_backend *backend,
                            const struct pgb_params *params, struct pgb_objective objective,
                            double weight_sum);
void pgb_training_loss_declare_buffers(struct pgb_training_loss *self, struct pgb_plan *plan);

void pgb_training_loss_begin(const struct pgb_training_loss *self);
void pgb_training_loss_add(const struct pgb_training_loss *self, const struct pgb_rows *rows);
pgb_status pgb_training_loss_read(const struct pgb_training_loss *self, double *loss,
                                  pgb_error *error);

/* Histograms of each output's scores, from which auc and aucpr are computed. */
struct pgb_curves {
    struct pgb_backend *backend;
    struct pgb_scoring how;
    uint64_t *counters; /* on the device: the range of the scores, and then the bins */
    uint64_t *bins;     /* the host's copy of the bins */
};

void pgb_curves_init(struct pgb_curves *curves, struct pgb_objective objective, double weight_sum);
void pgb_curves_declare_buffers(struct pgb_curves *curves, uint64_t rounds, struct pgb_plan *plan);

/* Returns empty histograms for one of the declared rounds. All rounds share the host's `bins`. */
struct pgb_curves pgb_curves_begin(const struct pgb_curves *declared, size_t round,
                                   struct pgb_backend *backend);

/* Adds rows to the histograms. This waits for the device, to read the range of the rows' scores. */
pgb_status pgb_curves_add(struct pgb_curves *curves, const struct pgb_rows *run, pgb_error *error);
/* Sums the histograms over all processes, and copies them to the host. */
pgb_status pgb_curves_end(struct pgb_curves *curves, pgb_error *error);

/* Returns auc or aucpr, or NaN if all the weight is in one class. Several classes give the mean of
 * their one-against-rest areas, weighted by class for auc but not for aucpr, as in XGBoost.
 * Several targets give the plain mean of their areas. */
double pgb_curves_area(const struct pgb_curves *curves, enum pgb_metric metric);

enum {
    PGB_MAX_SCORED_ROUNDS = 32
};

/* Scores the model on one validation set. The set keeps its own margins, so a pass over its rows
 * applies only the new trees. One pass scores several rounds if their trees are ready together. */
struct pgb_scorer {
    char name[200];
    const struct pgb_pagefile *file;
    const struct pgb_metric_list *metrics;
    size_t built_in_count; /* the metrics after these are custom */
    struct pgb_stream stream;
    uint64_t pass_rounds; /* the most that one pass scores; the memory planner raises this */

    struct pgb_scoring scorings[PGB_MAX_METRICS];
    uint64_t *counters; /* on the device: PGB_MEAN_COUNTERS for each round and built-in metric */
    struct pgb_window window; /* space to sort queries in; `orders` is 0 if no metric needs it */
    bool has_curves;
    struct pgb_curves curves;       /* its counters have room for each round's histograms */
    struct pgb_risk_sets risk_sets; /* for cox-nloglik, whose passes score one round each */

    /* For custom metrics: all the rows' labels, weights and margins, as of the latest pass. */
    uint8_t *host_planes[PGB_PLANE_COUNT];
    float *host_labels;
};

static inline bool pgb_has_custom_metrics(const struct pgb_scorer *scorer)
{
    return scorer->built_in_count < scorer->metrics->count;
}

/* Sets up the scorer, or refuses a set that cannot be scored. `metrics` must outlive `scorer`. */
pgb_status pgb_scorer_prepare(struct pgb_scorer *scorer, const struct pgb_metric_list *metrics,
                              const struct pgb_objective *objective,
                              const struct pgb_columns *columns, const struct pgb_params *params,
                              pgb_error *error);
void pgb_scorer_declare_buffers(struct pgb_scorer *scorer, struct pgb_plan *plan);

/* In one pass, applies each of `rounds` updates to the set's margins in turn, and writes the
 * built-in metrics after each to `values` of that round. Fails if auc or aucpr turns out to be
 * undefined for these rows. */
pgb_status pgb_scorer_evaluate(struct pgb_scorer *scorer, const struct pgb_margin_update *updates,
                               double *const *values, size_t rounds, pgb_error *error);

/* custom.c. A pass collects the rows, and the thread that called the library then has them scored,
 * which fills in the rest of that round's `values`. */
void pgb_custom_metrics_declare_buffers(struct pgb_scorer *scorer, struct pgb_plan *plan);
pgb_status pgb_collect_rows(struct pgb_scorer *scorer, const struct pgb_rows *run,
                            pgb_error *error);
pgb_status pgb_call_custom_metrics(const struct pgb_scorer *scorer, double *values,
                                   pgb_error *error);

#endif
