/* The table of objectives. Their arithmetic is in math/loss.h. */
#ifndef PGB_MODEL_OBJECTIVE_H
#define PGB_MODEL_OBJECTIVE_H

#include "math/loss.h"

enum pgb_label_kind {
    PGB_ANY_NUMBER,
    PGB_ABOVE_MINUS_ONE,
    PGB_NOT_NEGATIVE,
    PGB_POSITIVE,
    PGB_PROBABILITY, /* from 0 to 1; the margin is its logit */
    PGB_ZERO_OR_ONE,
    PGB_CLASS,     /* whole, from 0; each class has an output */
    PGB_RELEVANCE, /* of a row to its query */
    PGB_TIME,      /* or two times that bound it */
};

struct pgb_objective_row {
    const char *name;
    enum pgb_label_kind labels;
    bool classifies;            /* its labels stand for classes, which may have names */
    const char *default_metric; /* less any @, which the task's parameters decide */
    const char *block;          /* that holds its parameters in a model file, or NULL */
    float most_score; /* that an unweighted row can have when sampling; 0 if there is no bound */
};

extern const struct pgb_objective_row pgb_objectives[PGB_OBJECTIVE_COUNT];

/* NULL past the last. */
const char *pgb_objective_name(int objective);

static inline bool pgb_leaves_have_label_unit(enum pgb_objective objective)
{
    const enum pgb_label_kind labels = pgb_objectives[objective].labels;
    return labels == PGB_ANY_NUMBER || labels == PGB_ABOVE_MINUS_ONE;
}

/* The sampler's bound on the score of a row of weight 1, or 0 if there is none. */
float pgb_most_score(const struct pgb_task *task, float hessian_weight);

/* Clips to the range that XGBoost takes logits in. */
float pgb_nearest_probability(float score);

/* Whether a model can start from this prediction, and the margin that stands for it. */
bool pgb_is_base_score(enum pgb_objective objective, float score);
float pgb_base_margin(enum pgb_objective objective, float score);

/* 0 unless the objective classifies. */
uint32_t pgb_class_count(const struct pgb_task *task);

/* For a task that has been read, and then given its outputs. */
bool pgb_outputs_suit_objective(const struct pgb_task *task);

#endif
