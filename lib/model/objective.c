/* Objectives, under XGBoost's names. */
#include "model/objective.h"

#include "math/priority.h"
#include "model/objective_json.h"

const struct pgb_objective_row pgb_objectives[PGB_OBJECTIVE_COUNT] = {
    [PGB_SQUARED_ERROR] = {"reg:squarederror", PGB_ANY_NUMBER, false, "rmse", PGB_PLAIN_BLOCK, 0},
    [PGB_SQUARED_LOG_ERROR] = {"reg:squaredlogerror", PGB_ABOVE_MINUS_ONE, false, "rmsle",
                               PGB_PLAIN_BLOCK, 0},
    [PGB_LOGISTIC_REGRESSION] = {"reg:logistic", PGB_PROBABILITY, false, "rmse", PGB_PLAIN_BLOCK,
                                 1.001F},
    [PGB_PSEUDO_HUBER] = {"reg:pseudohubererror", PGB_ANY_NUMBER, false, "mphe", PGB_HUBER_BLOCK,
                          0},
    [PGB_ABSOLUTE_ERROR] = {"reg:absoluteerror", PGB_ANY_NUMBER, false, "mae", NULL, 0},
    [PGB_QUANTILE_ERROR] = {"reg:quantileerror", PGB_ANY_NUMBER, false, "quantile",
                            PGB_QUANTILE_BLOCK, 0},
    [PGB_GAMMA] = {"reg:gamma", PGB_POSITIVE, false, "gamma-deviance", PGB_PLAIN_BLOCK, 0},
    [PGB_TWEEDIE] = {"reg:tweedie", PGB_NOT_NEGATIVE, false, "tweedie-nloglik", PGB_TWEEDIE_BLOCK,
                     0},
    [PGB_POISSON] = {"count:poisson", PGB_NOT_NEGATIVE, false, "poisson-nloglik", PGB_POISSON_BLOCK,
                     0},
    [PGB_LOGISTIC] = {"binary:logistic", PGB_PROBABILITY, true, "logloss", PGB_PLAIN_BLOCK, 1.001F},
    [PGB_LOGIT_RAW] = {"binary:logitraw", PGB_PROBABILITY, true, "logloss", PGB_PLAIN_BLOCK,
                       1.001F},
    [PGB_HINGE] = {"binary:hinge", PGB_ZERO_OR_ONE, true, "error", NULL, 1.05F},
    [PGB_SOFTPROB] = {"multi:softprob", PGB_CLASS, true, "mlogloss", PGB_CLASS_BLOCK, 1.485F},
    [PGB_SOFTMAX] = {"multi:softmax", PGB_CLASS, true, "mlogloss", PGB_CLASS_BLOCK, 1.485F},
    [PGB_RANK_NDCG] = {"rank:ndcg", PGB_RELEVANCE, false, "ndcg", PGB_RANK_BLOCK, 0},
    [PGB_RANK_PAIRWISE] = {"rank:pairwise", PGB_RELEVANCE, false, "ndcg", PGB_RANK_BLOCK, 0},
    [PGB_RANK_MAP] = {"rank:map", PGB_RELEVANCE, false, "map", PGB_RANK_BLOCK, 0},
    [PGB_AFT] = {"survival:aft", PGB_TIME, false, "aft-nloglik", PGB_AFT_BLOCK, 0},
};

const char *pgb_objective_name(int objective)
{
    return objective < PGB_OBJECTIVE_COUNT ? pgb_objectives[objective].name : NULL;
}

/* Stored derivatives are made only for rows that are up to date, so no row may be passed over. The
 * table's bounds are for a hessian weight of 0.1. */
float pgb_most_score(const struct pgb_task *task, float hessian_weight)
{
    float bound =
        pgb_objectives[task->objective].most_score * pgb_at_least(task->scale_pos_weight, 1);
    bound *= sqrtf(pgb_at_least(hessian_weight / 0.1F, 1));
    return task->stored_floats == 0 && bound < PGB_UNBOUNDED_SCORE ? bound : 0;
}

float pgb_nearest_probability(float score)
{
    return pgb_at_most(pgb_at_least(score, 1e-6F), 1 - 1e-6F);
}

bool pgb_is_base_score(enum pgb_objective objective, float score)
{
    const enum pgb_link link = pgb_link_of(objective);
    if (link == PGB_LOGIT_LINK)
        return score > 0 && score < 1;
    return link == PGB_LOG_LINK ? score > 0 && isnormal(score) : isfinite(score);
}

float pgb_base_margin(enum pgb_objective objective, float score)
{
    const enum pgb_link link = pgb_link_of(objective);
    if (link == PGB_LOGIT_LINK)
        return -pgb_log(1 / pgb_nearest_probability(score) - 1);
    return link == PGB_LOG_LINK ? pgb_log(score) : score;
}

uint32_t pgb_class_count(const struct pgb_task *task)
{
    return pgb_objectives[task->objective].classifies ? (uint32_t)pgb_max(task->outputs, 2) : 0;
}

bool pgb_outputs_suit_objective(const struct pgb_task *task)
{
    if (pgb_objectives[task->objective].labels == PGB_CLASS)
        return task->outputs >= 2 && task->outputs <= PGB_MAX_OUTPUTS;
    return task->outputs >= 1 &&
           task->outputs <= (task->objective == PGB_QUANTILE_ERROR ? PGB_MAX_QUANTILES : 1);
}
