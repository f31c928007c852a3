/* Exact TreeSHAP for one row and one tree.
 *
 * Let each feature be known with chance t. At a split the row goes its own way if the feature is
 * known, and otherwise as the training rows did. A feature's Shapley value is the integral, over t
 * from 0 to 1, of what knowing it adds to the expected leaf (Owen's multilinear extension). That is
 * a polynomial of a degree below the features on a path, so Gauss-Legendre quadrature at half as
 * many points is exact. All factors are chances and nothing is divided out again, so depth costs no
 * precision.
 *
 * A walk keeps, for each feature, the share p of training rows that took the path's splits on it.
 * If the row took them all too, the feature is unknown with chance p (1 - t) / (p (1 - t) + t).
 * Once the path has left the row's way, the feature is surely unknown, and earns nothing more. */
#ifndef PGB_MATH_SHAPLEY_H
#define PGB_MATH_SHAPLEY_H

#include "math/forest.h"

enum {
    PGB_PASS_POINTS = 4,
    /* The trees' largest leaves add up to less than 2 to this power, once they are scaled. */
    PGB_CONTRIBUTION_BITS = 52,
};

#define PGB_STRAYED (-1.0F) /* in place of a feature's share */

struct __attribute__((aligned(16))) pgb_at_points {
    float at[PGB_PASS_POINTS];
};

struct pgb_points {
    struct pgb_at_points known;
    struct pgb_at_points unknown; /* 1 - known, without its rounding */
    struct pgb_at_points weight;
};

/* A split on the path from the root. */
struct pgb_fork {
    struct pgb_at_points reach; /* the chance of getting here, times the point's weight */
    struct pgb_at_points right_chance;
    struct pgb_at_points stake;      /* what the feature earns for each unit of right above left */
    struct pgb_at_points left_value; /* expected, once that side is done */
    uint32_t right;                  /* the child that is still to come, or 0 */
    uint32_t feature;
    float share;       /* the feature's, above this split */
    float right_share; /* and below it, to the right */
};

/* The scratch of one walk at a time. Elements lie `spacing` apart. */
struct pgb_lane {
    struct pgb_fork *forks;
    float *shares; /* all 1 between walks */
    size_t spacing;
};

/* Whole cache lines, so that threads do not share one. */
PGB_INLINE uint64_t pgb_lane_bytes(const struct pgb_forest *forest)
{
    return pgb_round_up(forest->explainer.depth * sizeof(struct pgb_fork) +
                            forest->feature_count * sizeof(float),
                        64);
}

/* Lane `number` of `count` that are interleaved in `scratch`. */
PGB_INLINE struct pgb_lane pgb_start_lane(const struct pgb_forest *forest, void *scratch,
                                          size_t number, size_t count)
{
    struct pgb_fork *forks = (struct pgb_fork *)scratch;
    const struct pgb_lane lane = {
        forks + number, (float *)(forks + forest->explainer.depth * count) + number, count};
    for (uint32_t feature = 0; feature < forest->feature_count; feature++)
        lane.shares[feature * count] = 1;
    return lane;
}

/* Fills all but left_value, and leaves `reach` and the feature's `share` as they are to the left.
 * Of the training rows here, `went_right` did. */
PGB_INLINE void pgb_open_fork(struct pgb_fork *fork, const struct pgb_points *points,
                              bool goes_left, float went_right, struct pgb_at_points *reach,
                              float *share)
{
    const float before = *share;
    const bool strayed = before < 0;
    const float went_other_way = goes_left ? went_right : 1 - went_right;
    const float path = strayed ? 1 : before;
    const float pull = strayed ? 0 : (goes_left ? -path : path) * went_other_way;
    struct pgb_at_points right_chance;
    struct pgb_at_points stake;
    fork->reach = *reach;
    for (int point = 0; point < PGB_PASS_POINTS; point++) {
        const float if_unknown = path * points->unknown.at[point];
        const float inverse = 1 / (if_unknown + (strayed ? 0 : points->known.at[point]));
        const float strays = if_unknown * inverse * went_other_way;
        right_chance.at[point] = goes_left ? strays : 1 - strays;
        stake.at[point] = reach->at[point] * pull * inverse * inverse;
        reach->at[point] *= 1 - right_chance.at[point];
    }
    fork->right_chance = right_chance;
    fork->stake = stake;
    fork->share = before;
    fork->right_share = strayed || goes_left ? PGB_STRAYED : before * went_right;
    *share = strayed || !goes_left ? PGB_STRAYED : before * (1 - went_right);
}

/* Turns the right side's expected `value` into the fork's, and returns what its feature earns. */
PGB_INLINE float pgb_close_fork(const struct pgb_fork *fork, struct pgb_at_points *value)
{
    const struct pgb_at_points left = fork->left_value;
    const struct pgb_at_points stake = fork->stake;
    const struct pgb_at_points right_chance = fork->right_chance;
    float earned = 0;
    for (int point = 0; point < PGB_PASS_POINTS; point++) {
        const float rise = value->at[point] - left.at[point];
        earned += stake.at[point] * rise;
        value->at[point] = left.at[point] + right_chance.at[point] * rise;
    }
    return earned;
}

/* Integers, so that trees may be added in any order. On a GPU they are, by many threads at once. */
PGB_INLINE void pgb_add_contribution(uint64_t *sum, float scaled)
{
#ifdef __CUDA_ARCH__
    atomicAdd((unsigned long long *)sum, (unsigned long long)(int64_t)scaled);
#else
    *sum += (uint64_t)(int64_t)scaled;
#endif
}

PGB_INLINE float pgb_contribution(const struct pgb_forest *forest, uint64_t sum)
{
    return (float)(int64_t)sum / forest->explainer.scale;
}

/* Visits every node, in an order that no row changes. A row's sums lie `spacing` apart. */
PGB_INLINE void pgb_explain_at(const struct pgb_forest *forest, struct pgb_tree tree,
                               struct pgb_points points, const float *values, struct pgb_lane lane,
                               uint64_t *sums, size_t spacing)
{
    const struct pgb_node *root = forest->nodes + tree.root;
    const float *went_right = (const float *)(root + tree.node_count);
    const uint16_t *categories = (const uint16_t *)(went_right + tree.node_count);
    struct pgb_at_points reach = points.weight;
    size_t depth = 0;
    for (uint32_t at = 0;;) {
        struct pgb_node node = root[at];
        for (; node.left; at = node.left, node = root[at]) {
            struct pgb_fork *fork = &lane.forks[depth++ * lane.spacing];
            fork->right = node.left + 1;
            fork->feature = node.feature;
            pgb_open_fork(fork, &points,
                          pgb_node_sends_left(node, categories, values[node.feature]),
                          went_right[at], &reach, &lane.shares[node.feature * lane.spacing]);
        }
        struct pgb_at_points value;
        for (int point = 0; point < PGB_PASS_POINTS; point++)
            value.at[point] = node.value * forest->explainer.scale;

        for (; depth > 0 && !lane.forks[(depth - 1) * lane.spacing].right; depth--) {
            const struct pgb_fork *done = &lane.forks[(depth - 1) * lane.spacing];
            lane.shares[done->feature * lane.spacing] = done->share;
            pgb_add_contribution(&sums[done->feature * spacing], pgb_close_fork(done, &value));
        }
        if (depth == 0)
            return;

        struct pgb_fork *fork = &lane.forks[(depth - 1) * lane.spacing];
        for (int point = 0; point < PGB_PASS_POINTS; point++)
            reach.at[point] = fork->reach.at[point] * fork->right_chance.at[point];
        lane.shares[fork->feature * lane.spacing] = fork->right_share;
        fork->left_value = value;
        at = fork->right;
        fork->right = 0;
    }
}

/* A row's sums are a feature's for each output in turn. */
PGB_INLINE void pgb_explain_tree(const struct pgb_forest *forest, uint64_t number,
                                 const float *values, struct pgb_lane lane, uint64_t *sums,
                                 size_t spacing)
{
    const struct pgb_tree tree = forest->trees[number];
    sums += (size_t)tree.output * forest->feature_count * spacing;
    for (uint32_t pass = 0; pass < forest->explainer.passes; pass++)
        pgb_explain_at(forest, tree, forest->explainer.points[pass], values, lane, sums, spacing);
}

#endif
