/* Compares trees with a brute-force search of every threshold on the table's raw values. That
 * search uses no bins, histograms or quantization. */
#include <float.h>

#include "support.h"

enum {
    MOST_ROWS = 512
};

struct oracle {
    const struct table *table;
    const struct pgb_params *params;
    const struct pgb_model *model;
    const uint8_t *features; /* a mask of those that the tree drew, or NULL for all */
    uint32_t *node_of;       /* the node that each row is in */
    int trial;
};

struct side {
    double gradient;
    double hessian;
};

static double weight_of(const struct pgb_params *params, struct side side)
{
    return -copysign(fmax(fabs(side.gradient) - params->alpha, 0), side.gradient) /
           (side.hessian + params->lambda);
}

static double score_of(const struct pgb_params *params, struct side side)
{
    return fmax(fabs(side.gradient) - params->alpha, 0) * fabs(weight_of(params, side));
}

static bool goes_left(const struct table *table, size_t row, struct pgb_node split)
{
    const float value = table->values[row * table->features + split.feature];
    return isnan(value) ? split.missing_left : value < split.value;
}

/* Sums the node's rows on each side of `split`. Margins are zero, so a row's gradient is minus its
 * weighted label. */
static void sum_sides(const struct oracle *oracle, uint32_t node, struct pgb_node split,
                      struct side sides[2])
{
    const struct table *table = oracle->table;
    sides[0] = sides[1] = (struct side){0};
    for (size_t row = 0; row < table->rows; row++) {
        const double weight = oracle->node_of[row] != node ? 0
                              : table->weights             ? table->weights[row]
                                                           : 1;
        sides[!goes_left(table, row, split)].gradient -= weight * table->labels[row];
        sides[!goes_left(table, row, split)].hessian += weight;
    }
}

/* Returns a feature's smallest value above `floor`, among rows with a positive weight. */
static float least_above(const struct table *table, uint32_t feature, float floor)
{
    float least = INFINITY;
    for (size_t row = 0; row < table->rows; row++) {
        const float value = table->values[row * table->features + feature];
        if (value > floor && (!table->weights || table->weights[row] > 0))
            least = fminf(least, value);
    }
    return least;
}

/* Returns the feature's next value above `threshold`. Its minimum is skipped, since no row is below
 * it. */
static float next_threshold(const struct table *table, uint32_t feature, float threshold)
{
    return least_above(table, feature, fmaxf(threshold, least_above(table, feature, -INFINITY)));
}

/* Candidates come in the order that breaks ties, so only a greater gain replaces the best. */
static double search(const struct oracle *oracle, uint32_t node, struct side all,
                     struct pgb_node *best)
{
    const struct pgb_params *params = oracle->params;
    double best_gain = 0;
    struct pgb_node split = {0};
    for (split.feature = 0; split.feature < oracle->table->features; split.feature++) {
        split.value = -FLT_MAX;
        while (pgb_has_feature(oracle->features, split.feature) && isfinite(split.value)) {
            for (split.missing_left = 0; split.missing_left < 2; split.missing_left++) {
                struct side sides[2];
                sum_sides(oracle, node, split, sides);
                const double lighter = fmin(sides[0].hessian, sides[1].hessian);
                const double gain =
                    score_of(params, sides[0]) + score_of(params, sides[1]) - score_of(params, all);
                if (lighter > 0 && lighter >= params->min_child_weight && gain > best_gain) {
                    best_gain = gain;
                    *best = split;
                }
            }
            split.value = next_threshold(oracle->table, split.feature, split.value);
        }
    }
    return best_gain;
}

static void check_node(const struct oracle *oracle, uint32_t index)
{
    const struct pgb_params *params = oracle->params;
    const struct pgb_node node = oracle->model->nodes[index];
    uint64_t depth = 0;
    for (uint32_t at = index; at > 0; at = oracle->model->stats[at].parent)
        depth++;
    struct side sides[2];
    sum_sides(oracle, index, node, sides);
    const struct side all = {sides[0].gradient + sides[1].gradient,
                             sides[0].hessian + sides[1].hessian};
    ck_assert(oracle->model->stats[index].hessian == all.hessian);

    struct pgb_node best = {0};
    const double gain = depth < params->max_depth ? search(oracle, index, all, &best) : 0;
    if (gain <= 1e-6 || gain < params->gamma) {
        ck_assert_msg(!node.left && node.value == (float)(weight_of(params, all) * params->eta),
                      "trial %d: node %u is not the right leaf", oracle->trial, index);
        return;
    }
    ck_assert_msg(node.left && node.feature == best.feature && node.value == best.value &&
                      node.missing_left == best.missing_left &&
                      oracle->model->stats[index].gain == (float)gain,
                  "trial %d: node %u should split feature %u at %g", oracle->trial, index,
                  best.feature, best.value);
    for (size_t row = 0; row < oracle->table->rows; row++)
        if (oracle->node_of[row] == index)
            oracle->node_of[row] = node.left + !goes_left(oracle->table, row, node);
}

/* Returns the tree's count of nodes. */
static size_t check_tree(int device, const struct table *table, const char *settings, int trial)
{
    pgb_data *data = open_table(table, "", NULL);
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);

    uint32_t node_of[MOST_ROWS] = {0};
    const struct oracle oracle = {
        table, &trainer->params, model, trainer->constraints.tree_mask, node_of, trial};
    ck_assert(pgb_compact_page_is_used(&trainer->grower.compact_page) ==
              (trainer->params.colsample_bytree < 1));
    const size_t nodes = model->node_count;
    for (uint32_t node = 0; node < nodes; node++)
        check_node(&oracle, node);
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    return nodes;
}

START_TEST(splits_equal_a_brute_force_search)
{
    size_t nodes = 0;
    for (int trial = 0; trial < 40; trial++) {
        uint64_t seed = (uint64_t)trial;
        const size_t rows = 30 + random_below(&seed, 220);
        struct table table = make_table(seed, rows, 1 + random_below(&seed, 12), 20, trial % 2);
        char settings[256];
        snprintf(
            settings, sizeof settings,
            "rounds=1 base_score=0 max_depth=%d lambda=%d alpha=%d gamma=%d min_child_weight=%d",
            1 + trial % 7, trial % 3 ? 0 : 2, trial % 5 ? 0 : 3, trial % 4 ? 0 : 20, trial % 3 * 3);
        nodes += check_tree(_i, &table, settings, trial);
        free_table(&table);
    }
    ck_assert_uint_gt(nodes, 500);
}
END_TEST

START_TEST(splits_on_a_compact_page_equal_a_search_of_the_drawn_features)
{
    size_t nodes = 0;
    for (int trial = 0; trial < 16; trial++) {
        uint64_t seed = (uint64_t)trial;
        struct table table = make_table(seed, 120, 30 + random_below(&seed, 40), 20, trial % 2);
        char settings[256];
        snprintf(settings, sizeof settings,
                 "rounds=1 base_score=0 max_depth=4 colsample_bytree=0.%02d seed=%d", 2 + 2 * trial,
                 trial);
        nodes += check_tree(_i, &table, settings, trial);
        free_table(&table);
    }
    ck_assert_uint_gt(nodes, 200);
}
END_TEST

/* Makes a table whose label is the row's number, so that every node splits in half. */
static struct table counting_table(size_t rows)
{
    struct table table = make_table(0, rows, 2, 20, false);
    for (size_t row = 0; row < rows; row++) {
        table.values[2 * row] = (float)(row >> 7);
        table.values[2 * row + 1] = (float)(row & 127);
        table.labels[row] = (float)row;
    }
    return table;
}

START_TEST(full_trees_are_right_where_a_byte_stops_holding_their_nodes)
{
    struct table table = counting_table(MOST_ROWS);
    ck_assert_uint_eq(check_tree(_i, &table, "rounds=1 base_score=0 lambda=0 max_depth=8", 8), 511);
    ck_assert_uint_eq(check_tree(_i, &table, "rounds=1 base_score=0 lambda=0 max_depth=9", 9),
                      1023);
    free_table(&table);
}
END_TEST

/* A GPU partitions rows among more tasks than a block has threads, and the last level takes two
 * batches. */
START_TEST(the_widest_levels_give_each_row_its_own_leaf)
{
    const size_t rows = (size_t)4 * PGB_MAX_HISTOGRAMS;
    struct table table = counting_table(rows);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_trainer *trainer = create_trainer(_i, "rounds=1 base_score=0 lambda=0 eta=1 max_depth=30");
    MUST(pgb_trainer_start(trainer, data, &error));
    ck_assert_uint_eq(trainer->grower.slots, PGB_MAX_HISTOGRAMS);
    pgb_model *model = finish_training(trainer);

    ck_assert_uint_eq(model->node_count, 2 * rows - 1);
    for (size_t row = 0; row < rows; row++)
        ck_assert_float_eq(model->nodes[rows - 1 + row].value, table.labels[row]);
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_grower_tests(void)
{
    on_each_device(the_widest_levels_give_each_row_its_own_leaf);
    on_each_device(full_trees_are_right_where_a_byte_stops_holding_their_nodes);
    on_each_device(splits_equal_a_brute_force_search);
    on_each_device(splits_on_a_compact_page_equal_a_search_of_the_drawn_features);
}
