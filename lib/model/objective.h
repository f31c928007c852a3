/* The table of objectives. Their arithmetic is in math/loss.h. */
#ifndef PGB_MODEL_OBJECTIVE_H
#define PGB_MODEL_OBJECTIVE_H

#include "math/loss.h"

enum pgb_label_kind {
    PGB_ANY_NUMBER,
    PGB_PROBABILITY, /* from 0 to 1; the margin is its logit */
    PGB_CLASS,       /* whole, from 0; each class has an output */
};

struct pgb_objective_row {
    const char *name;
    enum pgb_label_kind labels;
    const char *default_metric;
    float most_score; /* that an unweighted row can have when sampling; 0 if there is no bound */
};

extern const struct pgb_objective_row pgb_objectives[PGB_OBJECTIVE_COUNT];

/* NULL past the last. */
const char *pgb_objective_name(int objective);

/* Clips to the range that XGBoost takes logits in. */
float pgb_nearest_probability(float score);

/* Whether a model can start from this prediction, and the margin that stands for it. */
bool pgb_is_base_score(enum pgb_objective objective, float score);
float pgb_base_margin(enum pgb_objective objective, float score);

#endif
