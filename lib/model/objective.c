/* Objectives, under XGBoost's names. */
#include "model/objective.h"

const struct pgb_objective_row pgb_objectives[PGB_OBJECTIVE_COUNT] = {
    [PGB_SQUARED_ERROR] = {"reg:squarederror", PGB_ANY_NUMBER, "rmse", 0},
    [PGB_LOGISTIC] = {"binary:logistic", PGB_PROBABILITY, "logloss", 1.001F},
    [PGB_SOFTPROB] = {"multi:softprob", PGB_CLASS, "mlogloss", 1.45F},
};

const char *pgb_objective_name(int objective)
{
    return objective < PGB_OBJECTIVE_COUNT ? pgb_objectives[objective].name : NULL;
}

float pgb_nearest_probability(float score)
{
    return pgb_at_most(pgb_at_least(score, 1e-6F), 1 - 1e-6F);
}

bool pgb_is_base_score(enum pgb_objective objective, float score)
{
    return pgb_objectives[objective].labels == PGB_PROBABILITY ? score > 0 && score < 1
                                                               : isfinite(score);
}

float pgb_base_margin(enum pgb_objective objective, float score)
{
    if (pgb_objectives[objective].labels != PGB_PROBABILITY)
        return score;
    return -pgb_log(1 / pgb_nearest_probability(score) - 1);
}
