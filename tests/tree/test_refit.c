/* Tests the refit of sampled trees against a brute-force refit. */
#include "mixed_table.h"

enum {
    MAX_OUTPUTS = 3,
    MAX_NODES = 64,
};

/* The signs that the setting MONOTONE gives. */
static const int MONOTONE_SIGNS[COLUMNS] = {1, -1, 0, -1, 1, 1};

/* The reference works in doubles on the table's own values, with no bins or histograms. */

struct sum {
    double gradient;
    double hessian;
};

struct bounds {
    double min;
    double max;
};

struct reference {
    const struct table *table;
    const pgb_trainer *trainer;
    const char *settings;
    bool occurs[COLUMNS][MAX_LEVELS]; /* in a row with a positive weight */
    double margins[MAX_ROWS][MAX_OUTPUTS];
    struct sum derivatives[MAX_ROWS]; /* at the tree being checked */
    size_t rows[MAX_ROWS];            /* those in the node being checked */
    size_t row_count;
    size_t new_splits[COLUMNS]; /* how many final splits on each feature were not proposed */
    size_t dropped_splits;
    bool has_sparse_feature;
};

/* The library's margins and gradients are floats, whose errors of 1e-7 add up over a few trees. */
static double tolerance(double size)
{
    return 1e-5 * (1 + fabs(size));
}

static void check_close(const struct reference *reference, const char *what, double got,
                        double wanted, double size)
{
    ck_assert_msg(fabs(got - wanted) <= tolerance(size), "%s: a %s is %.9g, not %.9g",
                  reference->settings, what, got, wanted);
}

/* A split, with its categories if it has any. */
struct split {
    struct pgb_node node;
    const uint16_t *categories;
};

static struct split split_at(const struct pgb_model *model, size_t tree, uint32_t index)
{
    const struct pgb_node node = model->nodes[model->trees[tree].root + index];
    return (struct split){node,
                          node.category_count ? model->categories + node.first_category : NULL};
}

static bool goes_right(const struct table *table, size_t row, const struct split *split)
{
    const float value = table->values[row * COLUMNS + split->node.feature];
    if (isnan(value))
        return !split->node.missing_left;
    for (uint32_t i = 0; split->categories && i < split->node.category_count; i++)
        if (value == (float)split->categories[i])
            return true;
    return !split->categories && value >= split->node.value;
}

static void add_leaves(struct reference *reference, const struct pgb_model *model, size_t tree)
{
    for (size_t row = 0; row < reference->table->rows; row++) {
        struct split at = split_at(model, tree, 0);
        while (at.node.left)
            at = split_at(model, tree, at.node.left + goes_right(reference->table, row, &at));
        reference->margins[row][model->trees[tree].output] += at.node.value;
    }
}

static struct sum derivatives_of(struct pgb_objective objective, const double *margins,
                                 double label, uint32_t output)
{
    if (objective.id == PGB_SQUARED_ERROR)
        return (struct sum){margins[0] - label, 1};
    if (objective.id == PGB_LOGISTIC) {
        const double probability = 1 / (1 + exp(-margins[0]));
        return (struct sum){probability - label, probability * (1 - probability)};
    }
    double total = 0;
    for (uint32_t other = 0; other < objective.outputs; other++)
        total += exp(margins[other]);
    const double gradient = exp(margins[output]) / total - (label == output);
    return (struct sum){gradient, fabs(gradient)};
}

static void find_derivatives(struct reference *reference, uint32_t output)
{
    const struct table *table = reference->table;
    for (size_t row = 0; row < table->rows; row++) {
        const struct sum pair = derivatives_of(reference->trainer->model.objective,
                                               reference->margins[row], table->labels[row], output);
        reference->derivatives[row] =
            (struct sum){pair.gradient * table->weights[row], pair.hessian * table->weights[row]};
    }
}

static bool can_be_leaf(const struct pgb_params *params, struct sum sum)
{
    return sum.hessian > 0 && sum.hessian >= params->min_child_weight;
}

static double weight_of(const struct pgb_params *params, struct sum sum, struct bounds bounds)
{
    const double shrunk = copysign(fmax(fabs(sum.gradient) - params->alpha, 0), sum.gradient);
    const double weight = can_be_leaf(params, sum) ? -shrunk / (sum.hessian + params->lambda) : 0;
    return fmin(fmax(weight, bounds.min), bounds.max);
}

/* Twice the fall in the regularized loss that a leaf of these rows brings. */
static double score_of(const struct pgb_params *params, struct sum sum, struct bounds bounds)
{
    const double weight = weight_of(params, sum, bounds);
    return -2 * (sum.gradient * weight + params->alpha * fabs(weight)) -
           (sum.hessian + params->lambda) * weight * weight;
}

/* Sums the node's rows on each side of `split`, or all on the left if that is NULL. */
static void sum_sides(const struct reference *reference, const struct split *split,
                      struct sum sides[2])
{
    sides[0] = sides[1] = (struct sum){0};
    for (size_t i = 0; i < reference->row_count; i++) {
        const size_t row = reference->rows[i];
        struct sum *side = &sides[split && goes_right(reference->table, row, split)];
        side->gradient += reference->derivatives[row].gradient;
        side->hessian += reference->derivatives[row].hessian;
    }
}

static int sign_of(const struct pgb_params *params, uint32_t feature)
{
    return params->text.monotone_constraints ? MONOTONE_SIGNS[feature] : 0;
}

/* The two children's scores together, or minus infinity if the settings forbid the split. */
static double split_score(const struct reference *reference, const struct split *split,
                          struct bounds bounds)
{
    const struct pgb_params *params = &reference->trainer->params;
    struct sum sides[2];
    sum_sides(reference, split, sides);
    const double rise = weight_of(params, sides[1], bounds) - weight_of(params, sides[0], bounds);
    if (!can_be_leaf(params, sides[0]) || !can_be_leaf(params, sides[1]) ||
        sign_of(params, split->node.feature) * rise < 0)
        return -INFINITY;
    return score_of(params, sides[0], bounds) + score_of(params, sides[1], bounds);
}

/* Tries every threshold and every single category. The library's search for a set of categories
 * is not exhaustive, so where it makes one, the result is only a bound from the other features. */
static double best_split_score(const struct reference *reference, struct bounds bounds)
{
    const bool by_sets = pgb_params_given(&reference->trainer->params, "max_cat_to_onehot");
    double best = -INFINITY;
    for (uint32_t feature = 0; feature < (by_sets ? FEW_CATEGORIES : COLUMNS); feature++) {
        for (uint32_t trial = 0; trial < 2 * MAX_LEVELS; trial++) {
            const uint16_t level = (uint16_t)(trial / 2);
            const struct split split = {{.feature = feature,
                                         .value = level,
                                         .category_count = 1,
                                         .missing_left = trial % 2},
                                        feature >= FEW_CATEGORIES ? &level : NULL};
            if (reference->occurs[feature][level])
                best = fmax(best, split_score(reference, &split, bounds));
        }
    }
    return best;
}

/* Splits of nearly equal gain may be chosen either way, so this compares scores, not splits. */
static void check_best_split(const struct reference *reference, const struct split *final,
                             struct sum total, struct bounds bounds)
{
    const struct pgb_params *params = &reference->trainer->params;
    const double needed = score_of(params, total, bounds) + params->gamma;
    const double best = fmax(best_split_score(reference, bounds), needed);
    const double chosen = final->node.left ? split_score(reference, final, bounds) : needed;
    ck_assert_msg(chosen >= best - tolerance(best), "%s: a node scores %.9g, but could score %.9g",
                  reference->settings, chosen, best);
}

static bool splits_alike(const struct reference *reference, const struct split *a,
                         const struct split *b)
{
    if (!a->node.left || !b->node.left)
        return !a->node.left && !b->node.left;
    for (size_t i = 0; i < reference->row_count; i++)
        if (goes_right(reference->table, reference->rows[i], a) !=
            goes_right(reference->table, reference->rows[i], b))
            return false;
    return true;
}

/* What a node of a final tree inherits from its parent. */
struct position {
    struct bounds bounds;
    uint32_t depth;
    uint32_t origin; /* the proposed node in its place */
    bool is_new;     /* it is a child of a split that was chosen again, and so has no origin */
};

static bool is_split_again(const pgb_trainer *trainer, size_t tree, struct position at)
{
    const struct pgb_params *params = &trainer->params;
    const struct pgb_model *proposed = &trainer->refit.proposed;
    if (at.is_new || params->refit == PGB_REFIT_LEAVES)
        return false;
    const uint32_t left = split_at(proposed, tree, at.origin).node.left;
    if (!left)
        return !params->max_leaves && at.depth < params->max_depth;
    return !split_at(proposed, tree, left).node.left &&
           !split_at(proposed, tree, left + 1).node.left;
}

/* Checks a split's gain, and narrows the bounds of its two children. */
static void check_gain(const struct reference *reference, const struct split *split, double gain,
                       struct sum total, struct position children[2])
{
    const struct pgb_params *params = &reference->trainer->params;
    const struct bounds bounds = children[0].bounds;
    struct sum sides[2];
    sum_sides(reference, split, sides);
    const double middle =
        (weight_of(params, sides[0], bounds) + weight_of(params, sides[1], bounds)) / 2;
    const int sign = sign_of(params, split->node.feature);
    if (sign != 0)
        children[sign < 0].bounds.max = children[sign > 0].bounds.min = middle;
    const double score = score_of(params, sides[0], children[0].bounds) +
                         score_of(params, sides[1], children[1].bounds);
    check_close(reference, "gain", gain, fmax(score - score_of(params, total, bounds), 0), score);
}

/* Checks node `index` of the final version of proposed tree `tree`, and places its children. */
static void check_node(struct reference *reference, size_t tree, uint32_t index,
                       struct position *positions)
{
    const pgb_trainer *trainer = reference->trainer;
    const struct pgb_model *model = &trainer->model;
    const size_t final_tree = trainer->refit.proposed.trees_before + tree;
    const struct pgb_node_stats stats = model->stats[model->trees[final_tree].root + index];
    const struct position at = positions[index];
    const struct split final = split_at(model, final_tree, index);
    const struct split proposed =
        at.is_new ? (struct split){0} : split_at(&trainer->refit.proposed, tree, at.origin);
    struct sum sides[2];
    sum_sides(reference, NULL, sides);
    const double weight = weight_of(&trainer->params, sides[0], at.bounds);
    check_close(reference, "cover", stats.hessian, sides[0].hessian, sides[0].hessian);
    check_close(reference, "weight", stats.weight, weight, weight);

    const bool again = is_split_again(trainer, tree, at);
    const bool alike = splits_alike(reference, &final, &proposed);
    ck_assert_msg(again || alike, "%s: node %u has changed", reference->settings, index);
    if (again)
        check_best_split(reference, &final, sides[0], at.bounds);
    if (!final.node.left) {
        check_close(reference, "leaf", final.node.value, weight * trainer->params.eta, weight);
        reference->dropped_splits += !alike;
        return;
    }
    reference->new_splits[final.node.feature] += !alike;
    for (uint32_t side = 0; side < 2; side++)
        positions[final.node.left + side] =
            (struct position){at.bounds, at.depth + 1, proposed.node.left + side, again};
    check_gain(reference, &final, stats.gain, sides[0], positions + final.node.left);
}

static void check_tree(struct reference *reference, size_t tree)
{
    const pgb_trainer *trainer = reference->trainer;
    const size_t final_tree = trainer->refit.proposed.trees_before + tree;
    const uint32_t nodes = trainer->model.trees[final_tree].node_count;
    const double step =
        trainer->params.max_delta_step > 0 ? trainer->params.max_delta_step : INFINITY;
    struct position positions[MAX_NODES] = {{.bounds = {-step, step}}};
    uint32_t node_of[MAX_ROWS] = {0};
    ck_assert_uint_le(nodes, MAX_NODES);
    find_derivatives(reference, trainer->model.trees[final_tree].output);
    for (uint32_t node = 0; node < nodes; node++) {
        const struct split split = split_at(&trainer->model, final_tree, node);
        reference->row_count = 0;
        for (size_t row = 0; row < reference->table->rows; row++) {
            if (node_of[row] != node)
                continue;
            reference->rows[reference->row_count++] = row;
            if (split.node.left)
                node_of[row] = split.node.left + goes_right(reference->table, row, &split);
        }
        check_node(reference, tree, node, positions);
    }
}

/* Checks the last sample's trees. Rows start from the final trees of the earlier samples, and each
 * round then adds its proposed leaves. */
static void check_sample(struct reference *reference)
{
    const struct pgb_model *model = &reference->trainer->model;
    const struct pgb_model *proposed = &reference->trainer->refit.proposed;
    const uint32_t outputs = model->objective.outputs;
    ck_assert_uint_eq(proposed->trees_before + proposed->tree_count, model->tree_count);
    for (size_t row = 0; row < reference->table->rows; row++)
        for (uint32_t output = 0; output < outputs; output++)
            reference->margins[row][output] =
                pgb_base_margin(model->objective.id, model->base_scores[output]);
    for (size_t tree = 0; tree < proposed->trees_before; tree++)
        add_leaves(reference, model, tree);
    for (size_t first = 0; first < proposed->tree_count; first += outputs) {
        for (size_t tree = first; tree < first + outputs; tree++)
            check_tree(reference, tree);
        for (size_t tree = first; tree < first + outputs; tree++)
            add_leaves(reference, proposed, tree);
    }
}

/* Trains on the table, and checks every tree. Returns the passes over the data. */
static uint64_t check_run(struct reference *reference, int device, const struct table *table,
                          const char *settings)
{
    pgb_data *data = pack_mixed_table(table, NOTHING);
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(pgb_trainer_start(trainer, data, &error));
    ck_assert(trainer->params.refit == PGB_REFIT_LEAVES ||
              trainer->grower.refit_feature_count == COLUMNS);
    reference->has_sparse_feature |= data->pagefile.schema.fields[RARE_VALUES].bits == 0;
    reference->table = table;
    reference->trainer = trainer;
    reference->settings = settings;
    memset(reference->occurs, 0, sizeof reference->occurs);
    for (size_t cell = 0; cell < table->rows * COLUMNS; cell++)
        if (!isnan(table->values[cell]) && table->weights[cell / COLUMNS] > 0)
            reference->occurs[cell % COLUMNS][(size_t)table->values[cell]] = true;

    const uint64_t passes_before = trainer->data.passes;
    while (trainer->history.rounds < trainer->params.rounds) {
        MUST(pgb_trainer_step(trainer, &error));
        if (trainer->history.rounds == trainer->final_rounds)
            check_sample(reference);
    }
    const uint64_t passes = trainer->data.passes - passes_before;
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    return passes;
}

static const char *sometimes(uint64_t *seed, const char *setting)
{
    return random_below(seed, 3) == 0 ? setting : "";
}

/* No sum of hessians equals a min_child_weight here, so rounding cannot decide that rule. */
static void draw_settings(uint64_t *seed, char *text, size_t capacity)
{
    static const char *const optional[] = {
        "lambda=0 min_child_weight=0.1",
        "lambda=7",
        "alpha=1.5",
        "gamma=3",
        "min_child_weight=9.1",
        "max_delta_step=0.625",
        MONOTONE,
        "grow_policy=lossguide max_leaves=6",
        "max_cat_to_onehot=4",
        "sampler=uniform",
        "refit=leaves",
    };
    const uint32_t shared = 1 + random_below(seed, 4);
    const uint32_t depth = 1 + random_below(seed, 4);
    snprintf(text, capacity,
             "threads=2 subsample=0.3 min_child_weight=1.1 trees_per_pass=%u rounds=%u "
             "max_depth=%u",
             shared, shared + 1 + (shared == 1), depth);
    for (size_t i = 0; i < PGB_COUNT_OF(optional); i++)
        snprintf(text + strlen(text), capacity - strlen(text), " %s", sometimes(seed, optional[i]));
}

START_TEST(the_refit_equals_a_brute_force_one)
{
    static const struct {
        const char *name;
        uint32_t classes;
    } objectives[] = {{"reg:squarederror", 10}, {"binary:logistic", 2}, {"multi:softprob", 3}};
    struct reference reference = {0};
    for (uint32_t trial = 0; trial < 36; trial++) {
        uint64_t seed = trial;
        const size_t rows = trial % 4 ? 100 + random_below(&seed, 300) : MAX_ROWS;
        struct table table = make_mixed_table(seed, rows, objectives[trial % 3].classes);
        char settings[512];
        const size_t length = (size_t)snprintf(settings, sizeof settings, "seed=%u objective=%s ",
                                               trial, objectives[trial % 3].name);
        draw_settings(&seed, settings + length, sizeof settings - length);
        check_run(&reference, _i, &table, settings);
        free_table(&table);
    }
    for (uint32_t feature = 0; feature < COLUMNS; feature++)
        ck_assert_msg((reference.new_splits[feature] > 0) == (feature != NO_VALUES),
                      "feature %u got %zu new splits", feature, reference.new_splits[feature]);
    ck_assert_uint_gt(reference.dropped_splits, 0);
    ck_assert(reference.has_sparse_feature);
}
END_TEST

START_TEST(a_huge_gradient_that_the_sample_missed_costs_one_more_pass)
{
    struct reference reference = {0};
    const char *settings = MISSES_A_ROW " subsample=0.2 trees_per_pass=2 rounds=2 max_depth=3";
    struct table table = make_mixed_table(1, MAX_ROWS, 10);
    ck_assert_uint_eq(check_run(&reference, _i, &table, settings), 2);
    add_huge_label(&table);
    ck_assert_uint_eq(check_run(&reference, _i, &table, settings), 3);
    free_table(&table);
}
END_TEST

void add_refit_tests(void)
{
    on_each_device(the_refit_equals_a_brute_force_one);
    on_each_device(a_huge_gradient_that_the_sample_missed_costs_one_more_pass);
}
