/* Exact TreeSHAP for one row and one tree.
 *
 * Let each feature be known with probability t. At a split, the row follows its own value if the
 * feature is known, and otherwise divides as the training rows did. A feature's Shapley value is
 * the integral, over t from 0 to 1, of what knowing it adds to the expected leaf value (Owen's
 * multilinear extension). The integrand is a polynomial whose degree is below the number of
 * features on a path, so Gauss-Legendre quadrature with half that many points is exact. All factors
 * are probabilities and none is divided out again, so deep trees lose no precision.
 *
 * A walk keeps each feature's share p: the fraction of training rows that follow the path's splits
 * on it. If the row follows them too, the feature is unknown with probability p (1 - t) / (p (1 -
 * t) + t). If not, the feature must be unknown, and contributes nothing below.
 *
 * Two features' interaction index is the integral of the mixed derivative by their two chances of
 * being known. So each split's contribution is also differentiated through the splits above it. */
#ifndef PGB_MATH_SHAPLEY_H
#define PGB_MATH_SHAPLEY_H

#include "math/forest.h"

enum {
    PGB_PASS_POINTS = 4,
    /* After scaling, the sum of each tree's largest leaf is below 2^PGB_CONTRIBUTION_BITS. */
    PGB_CONTRIBUTION_BITS = 52,
};

#define PGB_OFF_PATH (-1.0F) /* a feature's share, once the path departs from the row's value */

/* One value for each quadrature point. */
struct __attribute__((aligned(16))) pgb_point_values {
    float at[PGB_PASS_POINTS];
};

struct pgb_quadrature {
    struct pgb_point_values known;
    struct pgb_point_values unknown; /* 1 - known, rounded separately for precision */
    struct pgb_point_values weight;
};

/* The walk's stack entry for one split on the path from the root. */
struct pgb_path_split {
    struct pgb_point_values reach; /* P(reaching this split), times the quadrature weight */
    struct pgb_point_values right_chance;
    struct pgb_point_values sensitivity; /* contribution per unit of (right value - left value) */
    struct pgb_point_values left_value;  /* the left subtree's expected value, once visited */
    uint32_t right;                      /* the right child if it is not yet visited, or 0 */
    uint32_t feature;
    float share;       /* the feature's share above this split */
    float right_share; /* the feature's share in the right subtree */
};

/* The scratch memory for one tree walk at a time. Array elements lie `spacing` apart. */
struct pgb_lane {
    struct pgb_path_split *path;
    float *shares; /* one for each feature; all are 1 between walks */
    size_t spacing;
};

/* Returns one lane's scratch size, rounded up so that threads never share a cache line. */
PGB_INLINE uint64_t pgb_lane_bytes(const struct pgb_forest *forest)
{
    return pgb_round_up(forest->explainer.depth * sizeof(struct pgb_path_split) +
                            forest->feature_count * sizeof(float),
                        64);
}

/* Initializes lane `number`, one of `count` lanes whose elements are interleaved in `scratch`. */
PGB_INLINE struct pgb_lane pgb_start_lane(const struct pgb_forest *forest, void *scratch,
                                          size_t number, size_t count)
{
    struct pgb_path_split *path = (struct pgb_path_split *)scratch;
    const struct pgb_lane lane = {
        path + number, (float *)(path + forest->explainer.depth * count) + number, count};
    for (uint32_t feature = 0; feature < forest->feature_count; feature++)
        lane.shares[feature * count] = 1;
    return lane;
}

/* Fills in a split's probabilities on the way down, and updates `reach` and the feature's `share`
 * for the left child. `went_right` is the fraction of the node's training rows that went right. */
PGB_INLINE void pgb_enter_split(struct pgb_path_split *split, const struct pgb_quadrature *points,
                                bool goes_left, float went_right, struct pgb_point_values *reach,
                                float *share)
{
    const float before = *share;
    const bool off_path = before < 0;
    const float went_other_way = goes_left ? went_right : 1 - went_right;
    const float path_share = off_path ? 1 : before;
    const float signed_share =
        off_path ? 0 : (goes_left ? -path_share : path_share) * went_other_way;
    struct pgb_point_values right_chance;
    struct pgb_point_values sensitivity;
    split->reach = *reach;
    for (int point = 0; point < PGB_PASS_POINTS; point++) {
        const float if_unknown = path_share * points->unknown.at[point];
        const float inverse = 1 / (if_unknown + (off_path ? 0 : points->known.at[point]));
        const float other_way_chance = if_unknown * inverse * went_other_way;
        right_chance.at[point] = goes_left ? other_way_chance : 1 - other_way_chance;
        sensitivity.at[point] = reach->at[point] * signed_share * inverse * inverse;
        reach->at[point] *= 1 - right_chance.at[point];
    }
    split->right_chance = right_chance;
    split->sensitivity = sensitivity;
    split->share = before;
    split->right_share = off_path || goes_left ? PGB_OFF_PATH : before * went_right;
    *share = off_path || !goes_left ? PGB_OFF_PATH : before * (1 - went_right);
}

/* On the way up, replaces the right subtree's expected `value` with that of the whole split, and
 * returns the split's contribution to its feature's SHAP value. */
PGB_INLINE float pgb_leave_split(const struct pgb_path_split *split, struct pgb_point_values *value)
{
    const struct pgb_point_values left = split->left_value;
    const struct pgb_point_values sensitivity = split->sensitivity;
    const struct pgb_point_values right_chance = split->right_chance;
    float contribution = 0;
    for (int point = 0; point < PGB_PASS_POINTS; point++) {
        const float difference = value->at[point] - left.at[point];
        contribution += sensitivity.at[point] * difference;
        value->at[point] = left.at[point] + right_chance.at[point] * difference;
    }
    return contribution;
}

/* Adds a contribution as an integer, so that the order of additions cannot change the sum. On a
 * GPU, many threads add to the same sum at once. */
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

/* Returns where a pair of features, in either order, has its sum. A feature paired with itself has
 * its SHAP value there. The pairs of n features take pgb_pair_index(n, 0) places. */
PGB_INLINE size_t pgb_pair_index(uint32_t one, uint32_t other)
{
    const size_t greater = pgb_max(one, other);
    return greater * (greater + 1) / 2 + pgb_min(one, other);
}

/* Adds the interactions between the split at `depth` of the path and each split above it. Call it
 * before pgb_leave_split, with the same `value`. */
PGB_INLINE void pgb_add_interactions(struct pgb_lane lane, size_t depth,
                                     const struct pgb_point_values *value, uint64_t *sums,
                                     size_t spacing)
{
    const struct pgb_path_split *split = &lane.path[depth * lane.spacing];
    struct pgb_point_values own;
    for (int point = 0; point < PGB_PASS_POINTS; point++)
        own.at[point] =
            split->sensitivity.at[point] * (value->at[point] - split->left_value.at[point]);
    for (const struct pgb_path_split *above = lane.path; above < split; above += lane.spacing) {
        if (above->feature == split->feature)
            continue;
        /* The sensitivity is the rate at which knowing that feature moves reach to the right. */
        const struct pgb_point_values rate = above->sensitivity;
        const struct pgb_point_values reach = above[lane.spacing].reach;
        float sum = 0;
        for (int point = 0; point < PGB_PASS_POINTS; point++)
            sum += reach.at[point] > 0 ? rate.at[point] / reach.at[point] * own.at[point] : 0;
        pgb_add_contribution(&sums[pgb_pair_index(above->feature, split->feature) * spacing],
                             above->right ? -sum : sum);
    }
}

/* Adds one tree's contributions at one set of quadrature points to a row's sums, which lie
 * `spacing` apart. It visits every node depth first, in the same order for every row. */
PGB_INLINE void pgb_explain_at(const struct pgb_forest *forest, struct pgb_tree tree,
                               struct pgb_quadrature points, const float *values,
                               struct pgb_lane lane, uint64_t *sums, size_t spacing,
                               bool interactions)
{
    const struct pgb_node *root = forest->nodes + tree.root;
    const float *went_right = (const float *)(root + tree.node_count);
    const uint16_t *categories = (const uint16_t *)(went_right + tree.node_count);
    struct pgb_point_values reach = points.weight;
    size_t depth = 0;
    for (uint32_t at = 0;;) {
        struct pgb_node node = root[at];
        for (; node.left; at = node.left, node = root[at]) {
            struct pgb_path_split *split = &lane.path[depth++ * lane.spacing];
            split->right = node.left + 1;
            split->feature = node.feature;
            pgb_enter_split(split, &points,
                            pgb_node_sends_left(node, categories, values[node.feature]),
                            went_right[at], &reach, &lane.shares[node.feature * lane.spacing]);
        }
        struct pgb_point_values value;
        for (int point = 0; point < PGB_PASS_POINTS; point++)
            value.at[point] = node.value * forest->explainer.scale;

        for (; depth > 0 && !lane.path[(depth - 1) * lane.spacing].right; depth--) {
            const struct pgb_path_split *done = &lane.path[(depth - 1) * lane.spacing];
            lane.shares[done->feature * lane.spacing] = done->share;
            if (interactions)
                pgb_add_interactions(lane, depth - 1, &value, sums, spacing);
            const size_t index =
                interactions ? pgb_pair_index(done->feature, done->feature) : done->feature;
            pgb_add_contribution(&sums[index * spacing], pgb_leave_split(done, &value));
        }
        if (depth == 0)
            return;

        struct pgb_path_split *split = &lane.path[(depth - 1) * lane.spacing];
        for (int point = 0; point < PGB_PASS_POINTS; point++)
            reach.at[point] = split->reach.at[point] * split->right_chance.at[point];
        lane.shares[split->feature * lane.spacing] = split->right_share;
        split->left_value = value;
        at = split->right;
        split->right = 0;
    }
}

/* Adds one tree's SHAP values to a row's sums, which are indexed by output and then by feature or
 * pair. `interactions` repeats the explainer's, so that a caller can make it a constant. */
PGB_INLINE void pgb_explain_tree(const struct pgb_forest *forest, uint64_t number,
                                 const float *values, struct pgb_lane lane, uint64_t *sums,
                                 size_t spacing, bool interactions)
{
    const struct pgb_tree tree = forest->trees[number];
    sums += tree.output * spacing *
            (interactions ? pgb_pair_index(forest->feature_count, 0) : forest->feature_count);
    for (uint32_t pass = 0; pass < forest->explainer.passes; pass++)
        pgb_explain_at(forest, tree, forest->explainer.points[pass], values, lane, sums, spacing,
                       interactions);
}

#endif
