/* The table of metrics, and lists of them. Their arithmetic is in math/metric.h. */
#ifndef PGB_SCORE_METRICS_H
#define PGB_SCORE_METRICS_H

#include "base/error.h"
#include "math/metric.h"

enum {
    PGB_MAX_METRICS = 8
};

struct pgb_metric_row {
    const char *name;
    unsigned label_kinds; /* a bit for each kind that it can score */
    bool takes_root;      /* of the weighted mean */
};

extern const struct pgb_metric_row pgb_metrics[PGB_METRIC_COUNT];

struct pgb_metric_choice {
    enum pgb_metric metric;
    char name[32]; /* as it was asked for */
    bool higher_is_better;
};

struct pgb_metric_list {
    unsigned count;
    struct pgb_metric_choice items[PGB_MAX_METRICS];
};

/* NULL past the last. */
const char *pgb_metric_name(int metric);

/* Reads names that are separated by commas into an empty list. */
bool pgb_parse_metrics(const char *text, struct pgb_metric_list *list);

/* Gives an empty list the objective's own metric, and refuses one that cannot score it. */
pgb_status pgb_settle_metrics(struct pgb_metric_list *list, enum pgb_objective objective,
                              pgb_error *error);

#endif
