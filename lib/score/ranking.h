/* The rules of the ranking objectives. Their arithmetic is in math/rank.h, which also has
 * PGB_RANK_STORED_FLOATS. */
#ifndef PGB_SCORE_RANKING_H
#define PGB_SCORE_RANKING_H

#include "math/rank.h"
#include "pagefile/pagefile.h"
#include "params/params.h"

/* For any objective, and once the metrics are settled: refuses ranking's parameters where they
 * would do nothing, and data that a ranking objective cannot learn from. */
pgb_status pgb_ranking_check(const struct pgb_params *params, enum pgb_objective objective,
                             const struct pgb_pagefile *data, pgb_error *error);

/* With a `mean_weight` of 1, which the caller replaces if the groups have weights. */
struct pgb_ranking pgb_ranking_for(const struct pgb_params *params, struct pgb_task task,
                                   uint64_t round);

/* lambdarank_num_pair_per_sample, or its default. */
uint32_t pgb_ranking_pairs(const struct pgb_params *params);

#endif
