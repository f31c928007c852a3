/* See ranking.h. */
#include "score/ranking.h"

#include "model/objective.h"
#include "score/ranges.h"

enum {
    DEFAULT_TOP = 32
};

static bool uses_gains(const struct pgb_params *params, enum pgb_objective objective)
{
    for (unsigned i = 0; i < params->eval_metric.count; i++)
        if (params->eval_metric.items[i].metric == PGB_NDCG)
            return true;
    return objective == PGB_RANK_NDCG;
}

static pgb_status refuse_idle_parameters(const struct pgb_params *params,
                                         enum pgb_objective objective, pgb_error *error)
{
    static const char *const names[] = {
        "lambdarank_pair_method",
        "lambdarank_num_pair_per_sample",
        "lambdarank_normalization",
        "lambdarank_score_normalization",
    };
    const struct pgb_objective_row *row = &pgb_objectives[objective];
    for (size_t i = 0; row->labels != PGB_RELEVANCE && i < PGB_COUNT_OF(names); i++)
        if (pgb_params_given(params, names[i]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s has no meaning for %s; leave it out, or pass --objective rank:ndcg",
                            pgb_option_text(names[i]).text, row->name);
    if (pgb_params_given(params, "ndcg_exp_gain") && !uses_gains(params, objective))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--ndcg-exp-gain has no meaning for %s; leave it out, or pass --objective "
                        "rank:ndcg or --eval-metric ndcg",
                        row->name);
    return PGB_OK;
}

pgb_status pgb_ranking_check(const struct pgb_params *params, enum pgb_objective objective,
                             const struct pgb_pagefile *data, pgb_error *error)
{
    const struct pgb_objective_row *row = &pgb_objectives[objective];
    PGB_TRY(refuse_idle_parameters(params, objective, error));
    if (row->labels != PGB_RELEVANCE)
        return PGB_OK;
    if (data->groups == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s compares the rows of a query, and this data has no queries; name the "
                        "column of their ids with --group",
                        row->name);
    if (objective == PGB_RANK_PAIRWISE)
        return PGB_OK;
    const enum pgb_label_range gains =
        params->ndcg_exp_gain ? PGB_RANGE_GRADES : PGB_RANGE_NOT_NEGATIVE;
    return pgb_check_range(&data->labels, objective == PGB_RANK_MAP ? PGB_RANGE_BINARY : gains,
                           row->name, error);
}

uint32_t pgb_ranking_pairs(const struct pgb_params *params)
{
    if (params->lambdarank_num_pair_per_sample)
        return (uint32_t)params->lambdarank_num_pair_per_sample;
    return params->lambdarank_pair_method == PGB_PAIRS_MEAN ? 1 : DEFAULT_TOP;
}

struct pgb_ranking pgb_ranking_for(const struct pgb_params *params, struct pgb_task task,
                                   uint64_t round)
{
    const bool at_random = params->lambdarank_pair_method == PGB_PAIRS_MEAN;
    return (struct pgb_ranking){
        .task = task,
        .top = at_random ? 0 : pgb_ranking_pairs(params),
        .draws = at_random ? pgb_ranking_pairs(params) : 0,
        .sequence = pgb_random_sequence(params->seed, PGB_FOR_PAIRS, round),
        .mean_weight = 1,
    };
}
