/* The table of metrics, and lists of them. Their arithmetic is in math/metric.h. */
#ifndef PGB_SCORE_METRICS_H
#define PGB_SCORE_METRICS_H

#include "base/error.h"
#include "math/metric.h"
#include "score/ranges.h"

struct pgb_params;

enum {
    PGB_MAX_METRICS = 8
};

enum pgb_metric_kind {
    PGB_LOSS,      /* a mean over rows */
    PGB_ROOT_LOSS, /* the square root of one */
    PGB_ACCURACY,  /* a mean over rows. From here on, higher is better */
    PGB_AREA,      /* under a curve of all the rows; but in a set with queries, a mean over them */
    PGB_RETRIEVAL, /* a mean over queries */
};

struct pgb_metric_row {
    const char *form; /* its name, and in brackets what may follow that */
    enum pgb_metric_kind kind;
    unsigned predictions; /* a bit for each kind that it can score */
    enum pgb_label_range labels;
};

extern const struct pgb_metric_row pgb_metrics[PGB_METRIC_COUNT];

struct pgb_metric_choice {
    enum pgb_metric metric;
    char name[32]; /* as it was asked for */
    bool higher_is_better;
    bool strict;    /* the name ends in "-": a query with no relevant row scores 0, and not 1 */
    float argument; /* the number after "@", or NaN */
};

struct pgb_metric_list {
    unsigned count;
    struct pgb_metric_choice items[PGB_MAX_METRICS];
};

/* NULL past the last. */
const char *pgb_metric_name(int metric);

/* Reads names that are separated by commas into an empty list. */
bool pgb_parse_metrics(const char *text, struct pgb_metric_list *list);

struct pgb_metric_choice pgb_own_metric(const struct pgb_params *params);

/* For pgb_scoring's `parameter`. */
float pgb_metric_parameter(const struct pgb_metric_choice *choice, const struct pgb_params *params);

/* From the sums of the shares' values. */
double pgb_metric_mean(enum pgb_metric metric, const uint64_t *totals, double weight);

/* Gives an empty `eval_metric` the objective's own, and refuses a metric that cannot score it. */
pgb_status pgb_choose_metrics(struct pgb_params *params, pgb_error *error);

#endif
