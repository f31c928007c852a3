/* LambdaMART (Burges 2010): derivatives from the pairs of rows in a query group. A pair has the
 * logistic loss of the difference of its margins, weighed by what swapping it does to the metric.
 *
 * A group is sorted, surveyed, paired and scaled. Pairing has two forms: pgb_pair_group gives each
 * pair to both of its rows, and pgb_pair_row gathers one row's pairs, so that rows can work at
 * once. A row meets its pairs in the same order either way, and so its sums have the same bits. */
#ifndef PGB_MATH_RANK_H
#define PGB_MATH_RANK_H

#include "math/group.h"
#include "math/loss.h"
#include "math/random.h"

struct pgb_ranking {
    struct pgb_task task;
    uint32_t top;   /* the rows of the first ranks pair with all below them; or, if it is 0, */
    uint32_t draws; /* each row draws this many partners from those with another label */
    uint64_t sequence;
    float mean_weight; /* of the groups, which their weights are relative to */
};

/* A range of ranks by label. */
struct pgb_peers {
    uint16_t first;
    uint16_t count;
};

/* A row's stored floats. */
struct pgb_ranked {
    struct pgb_derivatives sum;
    uint16_t places[PGB_ORDER_COUNT]; /* the group's, at the rank that equals this row's place */
    uint32_t rank;                    /* by margin */
    float worth;                      /* of that rank to the metric: see pgb_swap_change */
    union {
        float pull;             /* with `top`: the sum of its pairs' gradients' magnitudes */
        struct pgb_peers peers; /* with `draws`: the rows that have its label */
    };
};

enum {
    PGB_RANK_STORED_FLOATS = sizeof(struct pgb_ranked) / sizeof(float)
};

PGB_INLINE struct pgb_group pgb_ranked_group(const struct pgb_rows *rows, uint32_t row,
                                             const struct pgb_ranking *how)
{
    return pgb_group_of(rows, row,
                        ((struct pgb_ranked *)pgb_row_stored(rows, 0, how->task))->places,
                        rows->stride[PGB_MARGINS]);
}

PGB_INLINE struct pgb_ranked *pgb_ranked_at(const struct pgb_group *group, uint32_t place)
{
    return (struct pgb_ranked *)(group->places + (size_t)place * group->rank_stride -
                                 offsetof(struct pgb_ranked, places));
}

/* How many of the orders the group must be sorted by. */
PGB_INLINE uint32_t pgb_ranking_orders(const struct pgb_ranking *how)
{
    return how->task.objective == PGB_RANK_NDCG || how->draws ? 2 : 1;
}

PGB_INLINE void pgb_find_peers(const struct pgb_group *group)
{
    for (uint32_t first = 0, end = 0; first < group->count; first = end) {
        const float label = pgb_label_at(group, PGB_BY_LABEL, first);
        for (end++; end < group->count && pgb_label_at(group, PGB_BY_LABEL, end) == label;)
            end++;
        for (uint32_t rank = first; rank < end; rank++) {
            struct pgb_ranked *row = pgb_ranked_at(group, *pgb_place_at(group, PGB_BY_LABEL, rank));
            row->peers.first = (uint16_t)first;
            row->peers.count = (uint16_t)(end - first);
        }
    }
}

/* Readies the rows of a sorted group for pairing. */
PGB_INLINE void pgb_survey_group(const struct pgb_group *group, const struct pgb_ranking *how)
{
    double hits = 0;
    double reciprocal_ranks = 0; /* of the hits */
    for (uint32_t rank = 0; rank < group->count; rank++) {
        const uint32_t place = *pgb_place_at(group, PGB_BY_MARGIN, rank);
        struct pgb_ranked *row = pgb_ranked_at(group, place);
        row->sum.gradient = row->sum.hessian = row->pull = 0;
        row->rank = rank;
        if (how->task.objective == PGB_RANK_MAP) {
            const double label = pgb_group_label(group, place);
            hits += label;
            reciprocal_ranks += label / (rank + 1);
            row->worth = (float)(hits / (rank + 1) - reciprocal_ranks);
        } else {
            row->worth = pgb_discount(rank);
        }
    }
    if (how->draws)
        pgb_find_peers(group);
}

/* What the metric changes by if two rows swap ranks, before it is divided by its ideal. */
PGB_INLINE float pgb_swap_change(const struct pgb_group *group, const struct pgb_ranking *how,
                                 uint32_t better, uint32_t worse)
{
    if (how->task.objective == PGB_RANK_PAIRWISE)
        return 1;
    const struct pgb_ranked *high = pgb_ranked_at(group, better);
    const struct pgb_ranked *low = pgb_ranked_at(group, worse);
    float change = high->worth - low->worth;
    if (how->task.objective == PGB_RANK_NDCG)
        change *= pgb_gain(pgb_group_label(group, better), how->task.exponential_gain) -
                  pgb_gain(pgb_group_label(group, worse), how->task.exponential_gain);
    else if (high->rank > low->rank)
        change += 1 / (float)(high->rank + 1) - 1 / (float)(low->rank + 1);
    return fabsf(change);
}

/* Whether pairs are divided by their margins' distance. Rows that all tie have none to go by. */
PGB_INLINE bool pgb_divides_pairs(const struct pgb_group *group, const struct pgb_ranking *how)
{
    return how->task.normalizes_scores &&
           pgb_margin_at(group, 0) != pgb_margin_at(group, group->count - 1);
}

/* Those of the row at `place`. The other's gradient has the opposite sign. */
PGB_INLINE struct pgb_derivatives pgb_pair_derivatives(const struct pgb_group *group,
                                                       const struct pgb_ranking *how, bool divides,
                                                       uint32_t place, uint32_t other)
{
    struct pgb_derivatives result = {0, 0};
    if (pgb_group_label(group, place) == pgb_group_label(group, other))
        return result;
    const bool is_better = pgb_group_label(group, place) > pgb_group_label(group, other);
    const uint32_t better = is_better ? place : other;
    const uint32_t worse = is_better ? other : place;
    const float lead = pgb_group_margin(group, better) - pgb_group_margin(group, worse);
    float weight = pgb_swap_change(group, how, better, worse);
    if (divides)
        weight /= fabsf(lead) + 0.01F;
    const float upset = pgb_sigmoid(-lead);
    result.gradient = is_better ? -upset * weight : upset * weight;
    result.hessian = 2 * pgb_at_least(upset * (1 - upset), PGB_SMALLEST_HESSIAN) * weight;
    return result;
}

PGB_INLINE void pgb_add_pair(struct pgb_ranked *row, const struct pgb_ranking *how, float gradient,
                             float hessian)
{
    row->sum.gradient += gradient;
    row->sum.hessian += hessian;
    if (how->top)
        row->pull += fabsf(gradient);
}

/* The place of a row's partner in one of its draws. If all labels are equal, it is its own. */
PGB_INLINE uint32_t pgb_draw_partner(const struct pgb_group *group, const struct pgb_ranking *how,
                                     uint32_t place, uint32_t draw)
{
    const struct pgb_peers peers = pgb_ranked_at(group, place)->peers;
    if (peers.count == group->count)
        return place;
    const uint64_t row_number = pgb_row_number(group->rows, group->first + place);
    const uint64_t luck = pgb_random(how->sequence, row_number << 16 | draw) >> 32;
    const uint32_t other = (uint32_t)(luck * (group->count - peers.count) >> 32);
    return *pgb_place_at(group, PGB_BY_LABEL, other < peers.first ? other : other + peers.count);
}

PGB_INLINE void pgb_give_pair(const struct pgb_group *group, const struct pgb_ranking *how,
                              bool divides, uint32_t place, uint32_t other)
{
    const struct pgb_derivatives pair = pgb_pair_derivatives(group, how, divides, place, other);
    pgb_add_pair(pgb_ranked_at(group, place), how, pair.gradient, pair.hessian);
    pgb_add_pair(pgb_ranked_at(group, other), how, -pair.gradient, pair.hessian);
}

PGB_INLINE void pgb_pair_group(const struct pgb_group *group, const struct pgb_ranking *how)
{
    const bool divides = pgb_divides_pairs(group, how);
    for (uint32_t rank = 0; rank < how->top && rank < group->count; rank++)
        for (uint32_t below = rank + 1; below < group->count; below++)
            pgb_give_pair(group, how, divides, *pgb_place_at(group, PGB_BY_MARGIN, rank),
                          *pgb_place_at(group, PGB_BY_MARGIN, below));
    for (uint32_t place = 0; place < group->count; place++)
        for (uint32_t draw = 0; draw < how->draws; draw++)
            pgb_give_pair(group, how, divides, place, pgb_draw_partner(group, how, place, draw));
}

PGB_INLINE void pgb_take_pair(const struct pgb_group *group, const struct pgb_ranking *how,
                              bool divides, uint32_t place, uint32_t other)
{
    const struct pgb_derivatives pair = pgb_pair_derivatives(group, how, divides, place, other);
    pgb_add_pair(pgb_ranked_at(group, place), how, pair.gradient, pair.hessian);
}

/* For the row at `rank` by margin, so that the rows with the most pairs are neighbours. It writes
 * nothing that another row reads. */
PGB_INLINE void pgb_pair_row(const struct pgb_group *group, const struct pgb_ranking *how,
                             uint32_t rank)
{
    const bool divides = pgb_divides_pairs(group, how);
    const uint32_t place = *pgb_place_at(group, PGB_BY_MARGIN, rank);
    const uint32_t partners = rank < how->top ? group->count : how->top;
    for (uint32_t other = 0; other < partners; other++)
        pgb_take_pair(group, how, divides, place, *pgb_place_at(group, PGB_BY_MARGIN, other));
    for (uint32_t drawer = 0; how->draws && drawer < group->count; drawer++)
        for (uint32_t draw = 0; draw < how->draws; draw++) {
            const uint32_t drawn = pgb_draw_partner(group, how, drawer, draw);
            if (drawer == place || drawn == place)
                pgb_take_pair(group, how, divides, place, drawer == place ? drawn : drawer);
        }
}

/* What the metric is divided by, so that the best order scores 1. */
PGB_INLINE float pgb_ideal_score(const struct pgb_group *group, const struct pgb_ranking *how)
{
    if (how->task.objective == PGB_RANK_PAIRWISE)
        return 1;
    if (how->task.objective == PGB_RANK_NDCG)
        return (float)pgb_cumulative_gain(group, PGB_BY_LABEL, how->top ? how->top : group->count,
                                          how->task.exponential_gain);
    float hits = 0;
    for (uint32_t place = 0; place < group->count; place++)
        hits += pgb_group_label(group, place);
    return hits;
}

/* Applies the factors that all of a group's pairs share. */
PGB_INLINE void pgb_scale_group(const struct pgb_group *group, const struct pgb_ranking *how)
{
    const float ideal = pgb_ideal_score(group, how);
    float scale = ideal > 0 ? 1 / ideal : 0;
    if (how->task.normalizes_queries && how->draws) {
        scale /= (float)how->draws;
    } else if (how->task.normalizes_queries) {
        float pull = 0;
        for (uint32_t place = 0; place < group->count; place++)
            pull += pgb_ranked_at(group, place)->pull;
        if (pull > 0)
            scale = pgb_log1p(pull * scale) / pgb_log(2) / pull;
    }
    scale /= how->mean_weight;
    for (uint32_t place = 0; place < group->count; place++) {
        pgb_ranked_at(group, place)->sum.gradient *= scale;
        pgb_ranked_at(group, place)->sum.hessian *= scale;
    }
}

#endif
