/* Prediction and SHAP values on the CPU, with the rows divided among threads. */
#include "cpu/cpu.h"
#include "math/shapley.h"

enum {
    BLOCK_ROWS = 256, /* rows that go through all the trees together */
    TILE_ROWS = 8,    /* rows whose places in a tree are kept in registers */
    MAX_TOP_LEVELS = 8,
};

struct prediction {
    const struct pgb_forest *forest;
    const float *values;
    float *results;
};

/* What a block's walks must allow for. Where these are constants, the compiler drops the rest. */
struct cases {
    bool missing;
    bool categorical;
};

/* The top levels of a tree as a complete binary tree: the root is at 1, and the children of place p
 * are at 2p and 2p + 1. So a step down needs no test for a leaf and no link to a child. A leaf is
 * repeated in all the places below it, and so is a split that lists several categories. */
struct tree_top {
    uint32_t levels;
    uint32_t nodes[2 << MAX_TOP_LEVELS]; /* each place's node in the tree */
    uint32_t features[1 << MAX_TOP_LEVELS];
    /* Values from `lower` up to `upper` go right. `upper` is NaN, or no limit, in a numeric split.
     */
    float lower[1 << MAX_TOP_LEVELS];
    float upper[1 << MAX_TOP_LEVELS];
    bool missing_left[1 << MAX_TOP_LEVELS];
};

/* Lays out levels until the tree ends, or the next would have more places than there are rows. */
static inline void lay_out_top(struct tree_top *top, const struct pgb_node *root,
                               uint32_t node_count, size_t rows, struct cases cases)
{
    const uint16_t *categories = (const uint16_t *)(root + node_count);
    top->levels = 0;
    top->nodes[1] = 0;
    bool has_splits = root->left;
    for (size_t first = 1; has_splits && first < pgb_min(rows, 1 << MAX_TOP_LEVELS); first *= 2) {
        has_splits = false;
        for (size_t place = first; place < 2 * first; place++) {
            const struct pgb_node node = root[top->nodes[place]];
            const bool splits = node.left && node.category_count <= 1;
            const bool is_category = cases.categorical && node.category_count == 1;
            top->features[place] = splits ? node.feature : 0;
            top->lower[place] = is_category ? (float)categories[node.first_category] : node.value;
            top->upper[place] = is_category ? top->lower[place] + 1 : NAN;
            top->missing_left[place] = node.missing_left;
            top->nodes[2 * place] = splits ? node.left : top->nodes[place];
            top->nodes[2 * place + 1] = top->nodes[2 * place] + splits;
            has_splits |= root[top->nodes[2 * place]].left | root[top->nodes[2 * place + 1]].left;
        }
        top->levels++;
    }
}

/* Walks a tile of rows through the top of a tree in lockstep, so that their loads overlap. */
static inline void walk_top(const struct tree_top *top, const float *values, size_t width,
                            size_t count, struct cases cases, uint32_t *nodes)
{
    size_t places[TILE_ROWS];
    for (size_t row = 0; row < count; row++)
        places[row] = 1;
    for (uint32_t level = 0; level < top->levels; level++) {
        for (size_t row = 0; row < count; row++) {
            const size_t place = places[row];
            const float value = values[row * width + top->features[place]];
            size_t right = value >= top->lower[place];
            if (cases.categorical)
                right &= !(value >= top->upper[place]);
            if (cases.missing)
                right |= isnan(value) & !top->missing_left[place];
            places[row] = 2 * place + right;
        }
    }
    for (size_t row = 0; row < count; row++)
        nodes[row] = top->nodes[places[row]];
}

/* Moves rows from `nodes` down to their leaves, a level at a time, so that their loads overlap. */
static inline void walk_rest(const struct pgb_node *root, uint32_t node_count, const float *values,
                             size_t width, size_t count, struct cases cases, uint32_t *nodes)
{
    uint8_t walking[BLOCK_ROWS];
    size_t unfinished = 0;
    for (size_t row = 0; row < count; row++) {
        walking[unfinished] = (uint8_t)row;
        unfinished += root[nodes[row]].left != 0;
    }
    for (count = unfinished; count > 0; count = unfinished) {
        unfinished = 0;
        for (size_t i = 0; i < count; i++) {
            const size_t row = walking[i];
            struct pgb_node node = root[nodes[row]];
            node.category_count = cases.categorical ? node.category_count : 0;
            nodes[row] =
                node.left + !pgb_node_sends_left(node, (const uint16_t *)(root + node_count),
                                                 values[row * width + node.feature]);
            walking[unfinished] = (uint8_t)row;
            unfinished += root[nodes[row]].left != 0;
        }
    }
}

/* Adds a tree to the margins of `count` rows. No branch depends on one row's path. */
static inline void add_tree(const struct pgb_forest *forest, struct pgb_tree tree,
                            const float *values, size_t count, struct cases cases, float *margins)
{
    const struct pgb_node *root = forest->nodes + tree.root;
    const size_t width = forest->feature_count;
    struct tree_top top;
    uint32_t nodes[BLOCK_ROWS];
    lay_out_top(&top, root, tree.node_count, count, cases);
    size_t row = 0;
    for (; row + TILE_ROWS <= count; row += TILE_ROWS)
        walk_top(&top, values + row * width, width, TILE_ROWS, cases, nodes + row);
    walk_top(&top, values + row * width, width, count - row, cases, nodes + row);
    walk_rest(root, tree.node_count, values, width, count, cases, nodes);
    for (row = 0; row < count; row++)
        margins[row * forest->result_count + tree.output] += root[nodes[row]].value;
}

static inline void add_trees(const struct pgb_forest *forest, const float *values, size_t count,
                             struct cases cases, float *margins)
{
    for (uint64_t number = 0; number < forest->tree_count; number++)
        add_tree(forest, forest->trees[number], values, count, cases, margins);
}

static bool has_missing(const float *values, size_t count)
{
    unsigned found = 0;
    for (size_t i = 0; i < count; i++)
        found |= values[i] != values[i];
    return found;
}

__attribute__((flatten)) static void add_margins(const struct pgb_forest *forest,
                                                 const float *values, size_t count, float *margins)
{
    if (forest->categorical)
        add_trees(forest, values, count, (struct cases){true, true}, margins);
    else if (has_missing(values, count * forest->feature_count))
        add_trees(forest, values, count, (struct cases){.missing = true}, margins);
    else
        add_trees(forest, values, count, (struct cases){0}, margins);
}

/* Predicts a block of rows tree by tree, so that each tree stays in the cache for all the rows. */
static void predict_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct prediction *job = context;
    const struct pgb_forest *forest = job->forest;
    const bool in_lockstep = forest->result_kind == PGB_RESULT_MARGINS && end - first >= TILE_ROWS;
    for (size_t row = first; row < end; row++)
        pgb_start_results(forest, job->results + row * forest->result_count);
    if (in_lockstep)
        add_margins(forest, job->values + first * forest->feature_count, end - first,
                    job->results + first * forest->result_count);
    for (uint64_t number = 0; !in_lockstep && number < forest->tree_count; number++)
        for (size_t row = first; row < end; row++)
            pgb_add_tree_results(forest, number, job->values + row * forest->feature_count,
                                 job->results + row * forest->result_count);
    for (size_t row = first; forest->transform && row < end; row++)
        pgb_transform(forest->objective, job->results + row * forest->result_count);
}

static void predict(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *results)
{
    struct prediction job = {.forest = forest, .values = values, .results = results};
    const size_t share = pgb_divide_up(rows, pgb_cpu_threads(self));
    pgb_cpu_each_range(self, rows, pgb_clamp(share, BLOCK_ROWS / 4, BLOCK_ROWS), predict_range,
                       &job);
}

enum {
    EXPLAINED_ROWS = 16 /* rows explained together, while a tree is in the cache */
};

struct explanation {
    const struct pgb_forest *forest;
    const float *values;
    float *contributions;
    size_t lane_rows;
};

static inline void explain_rows(const struct explanation *job, struct pgb_lane lane, size_t first,
                                size_t end, bool interactions)
{
    const struct pgb_forest *forest = job->forest;
    const size_t width = forest->result_count;
    uint64_t *sums = forest->explainer.sums;
    if (!forest->resumes)
        memset(sums + first * width, 0, (end - first) * width * sizeof *sums);
    for (uint64_t number = 0; number < forest->tree_count; number++)
        for (size_t row = first; row < end; row++)
            pgb_explain_tree(forest, number, job->values + row * forest->feature_count, lane,
                             sums + row * width, 1, interactions);
    for (size_t i = first * width; forest->transform && i < end * width; i++)
        job->contributions[i] = pgb_contribution(forest, sums[i]);
}

__attribute__((flatten)) static void explain_share(void *context, size_t first, size_t end,
                                                   unsigned worker)
{
    const struct explanation *job = context;
    const struct pgb_forest *forest = job->forest;
    char *scratch =
        (char *)forest->explainer.scratch + first / job->lane_rows * pgb_lane_bytes(forest);
    const struct pgb_lane lane = pgb_start_lane(forest, scratch, 0, 1);
    for (; first < end; first += EXPLAINED_ROWS)
        if (forest->explainer.interactions)
            explain_rows(job, lane, first, pgb_min(first + EXPLAINED_ROWS, end), true);
        else
            explain_rows(job, lane, first, pgb_min(first + EXPLAINED_ROWS, end), false);
}

static void explain(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *contributions)
{
    struct explanation job = {
        .forest = forest,
        .values = values,
        .contributions = contributions,
        .lane_rows = pgb_divide_up(rows, forest->explainer.lanes),
    };
    pgb_cpu_each_range(self, rows, job.lane_rows, explain_share, &job);
}

void pgb_cpu_predict_ops(struct pgb_backend_ops *ops)
{
    ops->predict = predict;
    ops->explain = explain;
}
