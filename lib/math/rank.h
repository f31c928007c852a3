/* LambdaMART (Burges 2010): gradients from the pairs of rows in a query group. Each pair has the
 * logistic loss of its margin difference, weighted by how much swapping the pair changes the
 * metric.
 *
 * A group goes through four steps: sort, initialise, pair and scale. The CPU pairs a whole group
 * with pgb_pair_group, and the GPU gives each row a thread that calls pgb_pair_row. Both add a
 * row's pairs in the same order, so their sums are identical to the bit.
 *
 * Unbiased LambdaMART (Hu, Wang, Peng and Li 2019) also divides each pair by the position bias of
 * its two places, and has a fifth step, which sums the losses that the bias is estimated from. */
#ifndef PGB_MATH_RANK_H
#define PGB_MATH_RANK_H

#include "math/fixed.h"
#include "math/query.h"
#include "math/random.h"

/* The arguments of a back end's `rank` operation. Exactly one of `top` and `draws` is not 0. */
struct pgb_ranking {
    struct pgb_objective objective;
    uint32_t top;      /* each of this many top-ranked rows pairs with every row below it */
    uint32_t draws;    /* each row draws this many random partners that have a different label */
    uint64_t sequence; /* the random sequence for those draws */
    float mean_weight; /* mean weight of the query groups; derivatives are divided by it */

    uint32_t positions;      /* the first places of a group, whose bias is corrected; or 0 */
    const float *bias;       /* a ratio for a pair's better row at each, then for its worse row */
    uint64_t *bias_counters; /* an exact sum of losses for each of those ratios; see fixed.h */
};

#define PGB_SMALLEST_BIAS 1e-16F /* below this, a ratio counts as unknown */

/* A range of rows that have the same label, as ranks in the group's order by label. */
struct pgb_label_run {
    uint16_t first;
    uint16_t count;
};

/* What ranking stores for each row, after the row's margin. */
struct pgb_ranked {
    struct pgb_derivatives sum;       /* the gradient and hessian, summed over the row's pairs */
    uint16_t places[PGB_ORDER_COUNT]; /* this row's entry in the group's sorted orders */
    uint32_t rank;                    /* the row's rank by margin */
    float rank_value;                 /* that rank's value to the metric, such as NDCG's discount */
    union {
        float gradient_size; /* with `top`: the sum of |gradient| over the row's pairs */
        struct pgb_label_run same_label; /* with `draws`: the rows that have the same label */
    };
};

enum {
    PGB_RANK_STORED_FLOATS = sizeof(struct pgb_ranked) / sizeof(float)
};

PGB_INLINE struct pgb_group pgb_ranked_group(const struct pgb_rows *rows, uint32_t row,
                                             const struct pgb_ranking *how)
{
    return pgb_group_of(rows, row,
                        ((struct pgb_ranked *)pgb_row_stored(rows, 0, how->objective))->places,
                        rows->stride[PGB_MARGINS]);
}

PGB_INLINE struct pgb_ranked *pgb_ranked_at(const struct pgb_group *group, uint32_t place)
{
    return (struct pgb_ranked *)(group->places + (size_t)place * group->rank_stride -
                                 offsetof(struct pgb_ranked, places));
}

/* Returns how many sorted orders a group needs: 1 for by margin only, or 2 for by label as well. */
PGB_INLINE uint32_t pgb_ranking_orders(const struct pgb_ranking *how)
{
    return how->objective.id == PGB_RANK_NDCG || how->draws ? 2 : 1;
}

/* Records in each row the range of rows that share its label. */
PGB_INLINE void pgb_find_label_runs(const struct pgb_group *group)
{
    for (uint32_t first = 0, end = 0; first < group->count; first = end) {
        const float label = pgb_label_at(group, PGB_BY_LABEL, first);
        for (end++; end < group->count && pgb_label_at(group, PGB_BY_LABEL, end) == label;)
            end++;
        for (uint32_t rank = first; rank < end; rank++) {
            struct pgb_ranked *row = pgb_ranked_at(group, *pgb_place_at(group, PGB_BY_LABEL, rank));
            row->same_label.first = (uint16_t)first;
            row->same_label.count = (uint16_t)(end - first);
        }
    }
}

/* Prepares a sorted group for pairing: zeroes each row's sums, and records its rank and that rank's
 * value to the metric. */
PGB_INLINE void pgb_init_ranked_rows(const struct pgb_group *group, const struct pgb_ranking *how)
{
    double hits = 0;
    double reciprocal_ranks = 0; /* summed over the relevant rows so far */
    for (uint32_t rank = 0; rank < group->count; rank++) {
        const uint32_t place = *pgb_place_at(group, PGB_BY_MARGIN, rank);
        struct pgb_ranked *row = pgb_ranked_at(group, place);
        row->sum.gradient = row->sum.hessian = row->gradient_size = 0;
        row->rank = rank;
        if (how->objective.id == PGB_RANK_MAP) {
            const double label = pgb_group_label(group, place);
            hits += label;
            reciprocal_ranks += label / (rank + 1);
            row->rank_value = (float)(hits / (rank + 1) - reciprocal_ranks);
        } else {
            row->rank_value = pgb_discount(rank);
        }
    }
    if (how->draws)
        pgb_find_label_runs(group);
}

/* Returns how much the metric changes if two rows swap ranks, before it is divided by the ideal
 * score. `better` is the place of the row with the greater label. */
PGB_INLINE float pgb_swap_change(const struct pgb_group *group, const struct pgb_ranking *how,
                                 uint32_t better, uint32_t worse)
{
    if (how->objective.id == PGB_RANK_PAIRWISE)
        return 1;
    const struct pgb_ranked *high = pgb_ranked_at(group, better);
    const struct pgb_ranked *low = pgb_ranked_at(group, worse);
    float change = high->rank_value - low->rank_value;
    if (how->objective.id == PGB_RANK_NDCG)
        change *= pgb_gain(pgb_group_label(group, better), how->objective.exponential_gain) -
                  pgb_gain(pgb_group_label(group, worse), how->objective.exponential_gain);
    else if (high->rank > low->rank)
        change += 1 / (float)(high->rank + 1) - 1 / (float)(low->rank + 1);
    return fabsf(change);
}

/* Returns whether each pair's weight is divided by its margin difference. That is skipped when all
 * of the group's margins are equal. */
PGB_INLINE bool pgb_divides_pairs(const struct pgb_group *group, const struct pgb_ranking *how)
{
    return how->objective.normalizes_scores &&
           pgb_margin_at(group, 0) != pgb_margin_at(group, group->count - 1);
}

/* Returns the weight of the pair whose better row's margin is `lead` above its worse row's. */
PGB_INLINE float pgb_pair_weight(const struct pgb_group *group, const struct pgb_ranking *how,
                                 bool divides, uint32_t better, uint32_t worse, float lead)
{
    const float weight = pgb_swap_change(group, how, better, worse);
    return divides ? weight / (fabsf(lead) + 0.01F) : weight;
}

PGB_INLINE float pgb_pair_bias(const struct pgb_ranking *how, uint32_t better, uint32_t worse)
{
    const float high = how->bias[better];
    const float low = how->bias[how->positions + worse];
    return high >= PGB_SMALLEST_BIAS && low >= PGB_SMALLEST_BIAS ? high * low : 1;
}

/* Returns the derivatives that the row at `place` gets from its pair with the row at `other`. The
 * other row gets the same hessian and the opposite gradient. */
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
    float weight = pgb_pair_weight(group, how, divides, better, worse, lead);
    if (place < how->positions && other < how->positions)
        weight /= pgb_pair_bias(how, better, worse);
    const float swap_probability = pgb_sigmoid(-lead);
    result.gradient = is_better ? -swap_probability * weight : swap_probability * weight;
    result.hessian =
        2 * pgb_at_least(swap_probability * (1 - swap_probability), PGB_SMALLEST_HESSIAN) * weight;
    return result;
}

PGB_INLINE void pgb_add_pair(struct pgb_ranked *row, const struct pgb_ranking *how, float gradient,
                             float hessian)
{
    row->sum.gradient += gradient;
    row->sum.hessian += hessian;
    if (how->top)
        row->gradient_size += fabsf(gradient);
}

/* Draws a random row with a different label as partner number `draw` of the row at `place`, and
 * returns its place. If all labels are equal, returns `place`. */
PGB_INLINE uint32_t pgb_draw_partner(const struct pgb_group *group, const struct pgb_ranking *how,
                                     uint32_t place, uint32_t draw)
{
    const struct pgb_label_run same_label = pgb_ranked_at(group, place)->same_label;
    if (same_label.count == group->count)
        return place;
    const uint64_t row_number = pgb_row_number(group->rows, group->first + place);
    const uint64_t random_bits = pgb_random(how->sequence, row_number << 16 | draw) >> 32;
    const uint32_t other = (uint32_t)(random_bits * (group->count - same_label.count) >> 32);
    return *pgb_place_at(group, PGB_BY_LABEL,
                         other < same_label.first ? other : other + same_label.count);
}

PGB_INLINE void pgb_add_pair_to_both(const struct pgb_group *group, const struct pgb_ranking *how,
                                     bool divides, uint32_t place, uint32_t other)
{
    const struct pgb_derivatives pair = pgb_pair_derivatives(group, how, divides, place, other);
    pgb_add_pair(pgb_ranked_at(group, place), how, pair.gradient, pair.hessian);
    pgb_add_pair(pgb_ranked_at(group, other), how, -pair.gradient, pair.hessian);
}

/* Adds every pair in the group to the sums of both of its rows. */
PGB_INLINE void pgb_pair_group(const struct pgb_group *group, const struct pgb_ranking *how)
{
    const bool divides = pgb_divides_pairs(group, how);
    for (uint32_t rank = 0; rank < how->top && rank < group->count; rank++)
        for (uint32_t below = rank + 1; below < group->count; below++)
            pgb_add_pair_to_both(group, how, divides, *pgb_place_at(group, PGB_BY_MARGIN, rank),
                                 *pgb_place_at(group, PGB_BY_MARGIN, below));
    for (uint32_t place = 0; place < group->count; place++)
        for (uint32_t draw = 0; draw < how->draws; draw++)
            pgb_add_pair_to_both(group, how, divides, place,
                                 pgb_draw_partner(group, how, place, draw));
}

PGB_INLINE void pgb_add_pair_to_row(const struct pgb_group *group, const struct pgb_ranking *how,
                                    bool divides, uint32_t place, uint32_t other)
{
    const struct pgb_derivatives pair = pgb_pair_derivatives(group, how, divides, place, other);
    pgb_add_pair(pgb_ranked_at(group, place), how, pair.gradient, pair.hessian);
}

/* Adds up all the pairs of one row, and writes nothing that another row reads, so rows can run in
 * parallel. The row is chosen by its rank by margin, so that neighbouring GPU threads have similar
 * numbers of pairs. */
PGB_INLINE void pgb_pair_row(const struct pgb_group *group, const struct pgb_ranking *how,
                             uint32_t rank)
{
    const bool divides = pgb_divides_pairs(group, how);
    const uint32_t place = *pgb_place_at(group, PGB_BY_MARGIN, rank);
    const uint32_t partners = rank < how->top ? group->count : how->top;
    for (uint32_t other = 0; other < partners; other++)
        pgb_add_pair_to_row(group, how, divides, place, *pgb_place_at(group, PGB_BY_MARGIN, other));
    for (uint32_t drawer = 0; how->draws && drawer < group->count; drawer++)
        for (uint32_t draw = 0; draw < how->draws; draw++) {
            const uint32_t drawn = pgb_draw_partner(group, how, drawer, draw);
            if (drawer == place || drawn == place)
                pgb_add_pair_to_row(group, how, divides, place, drawer == place ? drawn : drawer);
        }
}

/* Returns the score of the best possible order, by which the metric is normalised. */
PGB_INLINE float pgb_ideal_score(const struct pgb_group *group, const struct pgb_ranking *how)
{
    if (how->objective.id == PGB_RANK_PAIRWISE)
        return 1;
    if (how->objective.id == PGB_RANK_NDCG)
        return (float)pgb_cumulative_gain(group, PGB_BY_LABEL, how->top ? how->top : group->count,
                                          how->objective.exponential_gain);
    float hits = 0;
    for (uint32_t place = 0; place < group->count; place++)
        hits += pgb_group_label(group, place);
    return hits;
}

/* Multiplies a group's summed derivatives by the factors that all its pairs share: the ideal score,
 * lambdarank_normalization and the mean group weight. */
PGB_INLINE void pgb_scale_group(const struct pgb_group *group, const struct pgb_ranking *how)
{
    const float ideal = pgb_ideal_score(group, how);
    float scale = ideal > 0 ? 1 / ideal : 0;
    if (how->objective.normalizes_queries && how->draws) {
        scale /= (float)how->draws;
    } else if (how->objective.normalizes_queries) {
        float gradient_size = 0;
        for (uint32_t place = 0; place < group->count; place++)
            gradient_size += pgb_ranked_at(group, place)->gradient_size;
        if (gradient_size > 0)
            scale = pgb_log1p(gradient_size * scale) / pgb_log(2) / gradient_size;
    }
    scale /= how->mean_weight;
    for (uint32_t place = 0; place < group->count; place++) {
        pgb_ranked_at(group, place)->sum.gradient *= scale;
        pgb_ranked_at(group, place)->sum.hessian *= scale;
    }
}

/* Returns how often the rows at two places were paired in this round. */
PGB_INLINE uint32_t pgb_times_paired(const struct pgb_group *group, const struct pgb_ranking *how,
                                     uint32_t place, uint32_t other)
{
    uint32_t times = pgb_ranked_at(group, place)->rank < how->top ||
                     pgb_ranked_at(group, other)->rank < how->top;
    for (uint32_t draw = 0; draw < how->draws; draw++)
        times += (pgb_draw_partner(group, how, place, draw) == other) +
                 (pgb_draw_partner(group, how, other, draw) == place);
    return times;
}

/* Returns the loss that counts towards the bias of the row at `place`, which is below `positions`:
 * from the pairs in which it is the better row, or with `as_worse`, the worse. Each is divided by
 * the other row's bias. As in XGBoost, a pair's loss here is that of the reversed order. */
PGB_INLINE float pgb_position_loss(const struct pgb_group *group, const struct pgb_ranking *how,
                                   float ideal_score, uint32_t place, bool as_worse)
{
    const bool divides = pgb_divides_pairs(group, how);
    float sum = 0;
    for (uint32_t other = 0; other < how->positions && other < group->count; other++) {
        const uint32_t better = as_worse ? other : place;
        const uint32_t worse = as_worse ? place : other;
        const float bias = how->bias[as_worse ? other : how->positions + other];
        if (pgb_group_label(group, better) <= pgb_group_label(group, worse) ||
            bias < PGB_SMALLEST_BIAS)
            continue;
        const float lead = pgb_group_margin(group, better) - pgb_group_margin(group, worse);
        sum += (float)pgb_times_paired(group, how, place, other) * pgb_softplus(lead) *
               pgb_pair_weight(group, how, divides, better, worse, lead) / bias;
    }
    return ideal_score > 0 ? sum / ideal_score : 0;
}

/* Adds the losses of a paired group's row at `place`, which is below `positions`, to their sums. */
PGB_INLINE void pgb_add_position_losses(const struct pgb_group *group,
                                        const struct pgb_ranking *how, float ideal_score,
                                        uint32_t place)
{
    for (uint32_t side = 0; side < 2; side++) {
        const float loss = pgb_position_loss(group, how, ideal_score, place, side == 1);
        uint64_t *sum =
            how->bias_counters + ((size_t)side * how->positions + place) * PGB_EXPONENTS;
        if (loss > 0)
            pgb_atomic_add(&sum[pgb_exponent_of(loss)], pgb_significand_of(loss));
    }
}

#endif
