/* What is being learned, and what each row keeps for it. */
#ifndef PGB_MATH_TASK_H
#define PGB_MATH_TASK_H

#include "math/rows.h"

enum pgb_objective {
    PGB_SQUARED_ERROR,
    PGB_SQUARED_LOG_ERROR,
    PGB_LOGISTIC_REGRESSION,
    PGB_PSEUDO_HUBER,
    PGB_ABSOLUTE_ERROR,
    PGB_QUANTILE_ERROR,
    PGB_GAMMA,
    PGB_TWEEDIE,
    PGB_POISSON,
    PGB_LOGISTIC,
    PGB_LOGIT_RAW,
    PGB_HINGE,
    PGB_SOFTPROB,
    PGB_SOFTMAX,
    PGB_RANK_NDCG,
    PGB_RANK_PAIRWISE,
    PGB_RANK_MAP,
    PGB_AFT,
    PGB_OBJECTIVE_COUNT,
};

/* What survival:aft adds to the logarithm of a time. */
enum pgb_noise {
    PGB_NORMAL_NOISE,
    PGB_LOGISTIC_NOISE,
    PGB_EXTREME_NOISE,
};

enum {
    PGB_MAX_QUANTILES = 32
};

struct pgb_task {
    enum pgb_objective objective;
    uint32_t outputs;
    /* For derivatives that are made ahead of their use, and any scratch that making them takes. */
    uint32_t stored_floats;

    /* The objectives' parameters. */
    float max_delta_step;   /* 0 for no limit */
    float scale_pos_weight; /* 0 for none */
    float huber_slope;
    float tweedie_power;
    enum pgb_noise noise;
    float noise_scale;
    uint32_t pair_count; /* 0 for the method's default */
    bool pairs_at_random;
    bool normalizes_queries;
    bool normalizes_scores;
    bool exponential_gain;
    /* One an output. A kernel indexes them in a __grid_constant__ argument, through a pointer: in a
     * copy they would lie in local memory. */
    float quantiles[PGB_MAX_QUANTILES];
};

struct pgb_derivatives {
    float gradient;
    float hessian;
};

/*     | a margin an output | with several, their log-sum-exp | stored_floats |     */
PGB_INLINE uint32_t pgb_margin_bytes(struct pgb_task task)
{
    return (task.outputs + (task.outputs > 1) + task.stored_floats) * (uint32_t)sizeof(float);
}

/* They start with a gradient and a hessian for each output, before the row's weight. */
PGB_INLINE float *pgb_row_stored(const struct pgb_rows *rows, uint32_t row, struct pgb_task task)
{
    return pgb_row_margins(rows, row) + task.outputs + (task.outputs > 1);
}

#endif
