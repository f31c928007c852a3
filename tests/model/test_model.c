/* Tests prediction, SHAP values and loading on randomly generated forests. */
#include "predict/predictor.h"
#include "support.h"

enum {
    OUTPUTS = 2,
    LEVELS = 40,
    TREES = 3 * 2 * OUTPUTS,
};

/* Shape of a random forest. Its trees split on `used` features, `spacing` apart. */
struct shape {
    uint32_t used;
    uint32_t spacing;
    uint32_t splits; /* splits per tree */
    bool chains;     /* whether each split is a child of the previous one */
    bool categories; /* whether every third used feature is categorical */
};

static bool is_categorical(struct shape shape, size_t feature)
{
    return shape.categories && feature / shape.spacing % 3 == 0;
}

static float random_unit(uint64_t *seed)
{
    return (float)(1 + random_below(seed, 1000)) / 1001;
}

static void split_leaf(pgb_model *model, uint32_t leaf, struct shape shape, uint64_t *seed)
{
    const struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    const size_t parent = tree->root + leaf;
    const uint32_t feature = random_below(seed, shape.used) * shape.spacing;
    model->nodes[parent] = (struct pgb_node){.left = tree->node_count,
                                             .feature = feature,
                                             .value = random_unit(seed),
                                             .missing_left = random_below(seed, 2)};
    uint16_t categories[LEVELS];
    uint32_t count = 0;
    for (uint32_t level = 0; is_categorical(shape, feature) && level < LEVELS;
         level += 1 + random_below(seed, 4))
        categories[count++] = (uint16_t)level;
    if (count > 0)
        MUST(pgb_model_add_categories(model, parent, categories, count, &error));
    const float share = random_unit(seed) / (shape.chains ? 8.0F : 1);
    for (int side = 0; side < 2; side++) {
        MUST(pgb_model_add_node(model, &error));
        model->nodes[model->node_count - 1] =
            (struct pgb_node){.value = random_unit(seed) - 0.5F, .variance = random_unit(seed)};
        model->stats[model->node_count - 1] = (struct pgb_node_stats){
            .parent = leaf, .hessian = model->stats[parent].hessian * (side ? 1 - share : share)};
    }
}

static pgb_model *random_model(struct shape shape, uint64_t allowance_bytes)
{
    uint64_t seed = 1;
    pgb_model *model = NULL;
    MUST(PGB_NEW(model, 1, &error));
    *model = (struct pgb_model){
        .objective = {.id = PGB_SOFTPROB, .link = PGB_SOFTMAX_LINK, .outputs = OUTPUTS},
        .parallel_trees = 2,
        .uncertain = true,
        .tree_correlation = 0.04F};
    MUST(PGB_NEW(model->base_scores, OUTPUTS, &error));
    model->base_scores[1] = 0.25F;
    MUST(pgb_model_set_allowance(model, allowance_bytes, NULL, &error));
    MUST(pgb_columns_create(&model->columns, shape.used * shape.spacing, &error));
    for (uint32_t feature = 0; feature < shape.used * shape.spacing; feature += shape.spacing)
        model->columns.features[feature].categorical = is_categorical(shape, feature);
    for (uint32_t number = 0; number < TREES; number++) {
        MUST(pgb_model_add_tree(model, number / 2 % OUTPUTS, &error));
        MUST(pgb_model_add_node(model, &error));
        const struct pgb_tree *tree = &model->trees[number];
        model->stats[tree->root].hessian = 1000;
        while (tree->node_count < 2 * shape.splits) {
            const uint32_t node =
                shape.chains ? tree->node_count - 1 : random_below(&seed, tree->node_count);
            if (!model->nodes[tree->root + node].left)
                split_leaf(model, node, shape, &seed);
        }
    }
    return model;
}

static struct table random_rows(struct shape shape, size_t rows)
{
    uint64_t seed = 2;
    struct table table = {.rows = rows, .features = (size_t)shape.used * shape.spacing};
    MUST(PGB_NEW(table.values, rows * table.features, &error));
    for (size_t cell = 0; cell < rows * table.features; cell++) {
        const bool categorical = is_categorical(shape, cell % table.features);
        const float value =
            categorical ? (float)random_below(&seed, LEVELS + 4) - 2 : random_unit(&seed);
        table.values[cell] = random_below(&seed, 5) ? value : NAN;
    }
    return table;
}

static float *predict_with(int device, const char *settings, const pgb_model *model,
                           const struct table *table)
{
    pgb_predictor *predictor = create_predictor(device, settings, model);
    float *predictions = predict_table(predictor, table);
    pgb_predictor_free(predictor);
    return predictions;
}

static uint32_t own_child(const pgb_model *model, const struct pgb_node *node, const float *row)
{
    const float value = row[node->feature];
    bool right = node->category_count == 0 && value >= node->value;
    for (size_t i = 0; i < node->category_count; i++)
        right |= value == (float)model->categories[node->first_category + i];
    return node->left + (isnan(value) ? !node->missing_left : right);
}

/* NOLINTNEXTLINE(misc-no-recursion): the mean leaf value, given the features in `known`. */
static double expected_leaf(const pgb_model *model, size_t root, uint32_t at, const float *row,
                            uint32_t known)
{
    const struct pgb_node *node = &model->nodes[root + at];
    if (!node->left)
        return node->value;
    if (known >> node->feature & 1)
        return expected_leaf(model, root, own_child(model, node, row), row, known);
    double sum = 0;
    for (uint32_t child = node->left; child < node->left + 2; child++)
        sum += model->stats[root + child].hessian * expected_leaf(model, root, child, row, known);
    return sum / model->stats[root + at].hessian;
}

static double worth_of(const pgb_model *model, size_t output, const float *row, uint32_t known)
{
    double worth = model->base_scores[output];
    for (const struct pgb_tree *tree = model->trees; tree < model->trees + TREES; tree++)
        if (tree->output == output)
            worth += expected_leaf(model, tree->root, 0, row, known);
    return worth;
}

START_TEST(contributions_are_shapley_values_over_every_subset)
{
    enum {
        FEATURES = 9
    };
    const struct shape shape = {FEATURES, 1, 40, _i, true};
    pgb_model *model = random_model(shape, UINT64_MAX);
    struct table table = random_rows(shape, 6);
    float *ours = predict_with(CPU, "output=shap", model, &table);
    for (size_t i = 0; i < table.rows * OUTPUTS; i++) {
        double wanted[FEATURES + 1] = {0};
        for (uint32_t known = 0; known < 1 << FEATURES; known++) {
            const double worth =
                worth_of(model, i % OUTPUTS, table.values + i / OUTPUTS * FEATURES, known);
            wanted[FEATURES] += known ? 0 : worth;
            for (int feature = 0; feature < FEATURES; feature++) {
                const int others = __builtin_popcount(known & ~(1U << feature));
                const double share =
                    tgamma(others + 1) * tgamma(FEATURES - others) / tgamma(FEATURES + 1);
                wanted[feature] += (known >> feature & 1 ? share : -share) * worth;
            }
        }
        for (size_t feature = 0; feature <= FEATURES; feature++)
            ck_assert_double_eq_tol(ours[i * (FEATURES + 1) + feature], wanted[feature], 1e-6);
    }
    free(ours);
    free_table(&table);
    pgb_model_free(model);
}
END_TEST

/* Most features are unused, so the device's rows are compacted. */
START_TEST(interactions_are_shapley_indices_over_every_subset)
{
    enum {
        USED = 6,
        SPACING = 3,
        SIDE = USED * SPACING + 1
    };
    const struct shape shape = {USED, SPACING, 40, _i, true};
    pgb_model *model = random_model(shape, UINT64_MAX);
    struct table table = random_rows(shape, 6);
    float *values = predict_with(CPU, "output=shap", model, &table);
    float *ours = predict_with(CPU, "output=interactions", model, &table);
    for (size_t i = 0; i < table.rows * OUTPUTS; i++) {
        double wanted[SIDE][SIDE] = {0};
        for (uint32_t subset = 0; subset < 1 << USED; subset++) {
            uint32_t known = 0;
            for (int one = 0; one < USED; one++)
                known |= (subset >> one & 1) << one * SPACING;
            const double worth =
                worth_of(model, i % OUTPUTS, table.values + i / OUTPUTS * (SIDE - 1), known);
            for (int one = 0; one < SIDE - 1; one += SPACING)
                for (int other = 0; other < SIDE - 1; other += SPACING) {
                    if (one == other)
                        continue;
                    const int rest = __builtin_popcount(known & ~(1U << one | 1U << other));
                    const double share =
                        tgamma(rest + 1) * tgamma(USED - 1 - rest) / tgamma(USED) / 2;
                    const double term =
                        ((known >> one ^ known >> other) & 1 ? -share : share) * worth;
                    wanted[one][other] += term;
                    wanted[one][one] -= term;
                }
        }
        for (size_t one = 0; one < SIDE; one++) {
            wanted[one][one] += values[i * SIDE + one];
            for (size_t other = 0; other < SIDE; other++)
                ck_assert_double_eq_tol(ours[(i * SIDE + one) * SIDE + other], wanted[one][other],
                                        1e-6);
        }
    }
    free(values);
    free(ours);
    free_table(&table);
    pgb_model_free(model);
}
END_TEST

/* At this depth the standard TreeSHAP, which divides features out of a path, loses all
 * precision. */
START_TEST(contributions_add_up_to_the_margin_at_depth_300)
{
    const struct shape shape = {250, 1, 300, true, true};
    pgb_model *model = random_model(shape, UINT64_MAX);
    struct table table = random_rows(shape, 8);
    /* The first row has only missing values, and so follows each chain to its end. */
    for (size_t feature = 0; feature < table.features; feature++)
        table.values[feature] = NAN;
    for (size_t node = 0; node < model->node_count; node++)
        model->nodes[node].missing_left = 0;
    float *margins = predict_with(CPU, "output=margin", model, &table);
    float *contributions = predict_with(_i, "output=shap", model, &table);
    for (size_t i = 0; i < table.rows * OUTPUTS; i++) {
        double sum = 0;
        for (size_t feature = 0; feature <= table.features; feature++)
            sum += contributions[i * (table.features + 1) + feature];
        ck_assert_double_eq_tol(sum, margins[i], 1e-5);
    }
    free(margins);
    free(contributions);
    free_table(&table);
    pgb_model_free(model);
}
END_TEST

/* Converts a table to CSR, leaving out missing values. The caller frees the three arrays. */
static pgb_row_batch compress(const struct table *table)
{
    float *values = NULL;
    uint32_t *indices = NULL;
    uint64_t *starts = NULL;
    MUST(PGB_NEW(values, table->rows * table->features, &error));
    MUST(PGB_NEW(indices, table->rows * table->features, &error));
    MUST(PGB_NEW(starts, table->rows + 1, &error));
    for (size_t cell = 0, count = 0; cell < table->rows * table->features; cell++) {
        values[count] = table->values[cell];
        indices[count] = (uint32_t)(cell % table->features);
        count += !isnan(table->values[cell]);
        starts[cell / table->features + 1] = count;
    }
    return (pgb_row_batch){.size = sizeof(pgb_row_batch),
                           .rows = table->rows,
                           .values = values,
                           .row_starts = starts,
                           .indices = indices};
}

static void compare_with_cpu(int device, const char *output, const char *budget,
                             const pgb_model *model, const struct table *table, pgb_row_batch rows)
{
    char settings[64];
    snprintf(settings, sizeof settings, "output=%s", output);
    float *wanted = predict_with(CPU, settings, model, table);
    snprintf(settings, sizeof settings, "output=%s threads=2 %s", output, budget);
    pgb_predictor *predictor = create_predictor(device, settings, model);
    const bool tight = device != CPU && *budget;
    ck_assert(pgb_trees_are_streamed(predictor) == tight &&
              (predictor->batch_rows < table->rows) == tight);
    const size_t bytes = table->rows * pgb_predictor_outputs(predictor) * sizeof(float);
    float *got = predict_table(predictor, table);
    ck_assert_msg(memcmp(got, wanted, bytes) == 0, "%s, dense", settings);
    memset(got, 0, bytes);
    if (strcmp(output, "leaf") == 0)
        rows.base_margins = NULL;
    MUST(pgb_predictor_run_batch(predictor, &rows, got, &error));
    ck_assert_msg(memcmp(got, wanted, bytes) == 0, "%s, sparse", settings);
    pgb_predictor_free(predictor);
    free(got);
    free(wanted);
}

/* The shapes cover rows too wide for GPU shared memory (300 features) and compacted rows (7 of
 * 21). */
START_TEST(every_output_has_the_same_bits_on_any_device_and_budget)
{
    static const char *const outputs[] = {"value", "margin", "label",
                                          "leaf",  "shap",   "distribution"};
    static const struct shape shapes[] = {
        {7, 3, 60, false, true}, {300, 1, 100, false, true}, {300, 1, 100, false, false}};
    static const char *const budgets[] = {"gpu_memory=16K", "gpu_memory=32K", "gpu_memory=32K"};
    for (size_t kind = 0; kind < PGB_COUNT_OF(shapes); kind++) {
        pgb_model *model = random_model(shapes[kind], UINT64_MAX);
        struct table table = random_rows(shapes[kind], kind ? 40 : 300);
        pgb_row_batch rows = compress(&table);
        float margins[300 * OUTPUTS];
        for (size_t i = 0; i < PGB_COUNT_OF(margins); i++)
            margins[i] = model->base_scores[i % OUTPUTS];
        rows.base_margins = margins;
        rows.base_margins_a_row = OUTPUTS;
        for (size_t i = 0; i < 2 * PGB_COUNT_OF(outputs); i++)
            compare_with_cpu(_i, outputs[i / 2], i % 2 ? budgets[kind] : "", model, &table, rows);
        for (int tight = 0; kind == 0 && tight < 2; tight++)
            compare_with_cpu(_i, "interactions", tight ? budgets[kind] : "", model, &table, rows);
        free((void *)rows.values);
        free((void *)rows.indices);
        free((void *)rows.row_starts);
        free_table(&table);
        pgb_model_free(model);
    }
}
END_TEST

START_TEST(sparse_rows_cost_the_features_in_use)
{
    enum {
        SPACING = 100000
    };
    pgb_model *narrow = random_model((struct shape){10, 1, 30, false, true}, UINT64_MAX);
    pgb_model *wide = random_model((struct shape){10, SPACING, 30, false, true}, UINT64_MAX);
    struct table table = random_rows((struct shape){10, 1, 30, false, true}, 500);
    float *wanted = predict_with(CPU, "", narrow, &table);
    pgb_row_batch rows = compress(&table);
    uint32_t *indices = (uint32_t *)rows.indices;
    for (size_t i = 0; i < rows.row_starts[rows.rows]; i++)
        indices[i] *= SPACING;

    /* One dense row would take 4 MB, far more than the GPU budget. */
    pgb_predictor *predictor = create_predictor(_i, "gpu_memory=100K host_memory=128M", wide);
    float got[500 * OUTPUTS];
    MUST(pgb_predictor_run_batch(predictor, &rows, got, &error));
    ck_assert_mem_eq(got, wanted, sizeof got);

    rows.base_margins = wanted;
    REFUSED(pgb_predictor_run_batch(predictor, &rows, got, &error), PGB_ERROR_USAGE, "2 outputs");
    indices[0] = 10 * SPACING;
    REFUSED(pgb_predictor_run_batch(predictor, &rows, got, &error), PGB_ERROR_DATA,
            "row 0: an index is beyond the last feature: 1000000");
    pgb_predictor_free(predictor);
    free((void *)rows.values);
    free(indices);
    free((void *)rows.row_starts);
    free(wanted);
    free_table(&table);
    pgb_model_free(narrow);
    pgb_model_free(wide);
}
END_TEST

static void add_levels(struct pgb_column *column, bool numeric, const char *first,
                       const char *second)
{
    column->levels.numeric = numeric;
    MUST(pgb_levels_add(&column->levels, first, strlen(first), &error));
    MUST(pgb_levels_add(&column->levels, second, strlen(second), &error));
}

static void name_everything(struct pgb_columns *columns)
{
    add_levels(&columns->features[0], false, "Z\xc3\xbcrich", "a\"b");
    add_levels(&columns->features[3], true, "-5", "9007199254740993");
    add_levels(&columns->features[6], true, "0.5", "2");
    add_levels(&columns->label, false, "50%, or so", "caf\xe9");
    MUST(pgb_columns_add_base_margins(columns, OUTPUTS, &error));
    MUST(pgb_column_set(&columns->base_margins[0], "m,0", columns->table_width++, &error));
    MUST(pgb_column_set(&columns->base_margins[1], "m1", columns->table_width++, &error));
}

START_TEST(a_model_on_scratch_reloads_whole)
{
    const struct shape shape = {7, 1, 3000, false, true};
    pgb_model *model = random_model(shape, 0);
    name_everything(&model->columns);
    MUST(pgb_model_save(model, "first.json", &error));
    pgb_params *params = params_of("host_memory=1M");
    pgb_model *loaded = NULL;
    MUST(pgb_model_load(params, "first.json", &loaded, &error));
    ck_assert(loaded->node_store.file.name && loaded->category_store.file.name);
    MUST(pgb_model_save(loaded, "second.json", &error));
    ck_assert(same_files("first.json", "second.json"));

    ck_assert_str_eq(pgb_model_category_name(loaded, 0, 0), "Z\xc3\xbcrich");
    ck_assert_str_eq(pgb_model_category_name(loaded, 3, 1), "9007199254740993");
    ck_assert_str_eq(pgb_model_class_name(loaded, 0), "50%, or so");
    ck_assert_str_eq(pgb_model_class_name(loaded, 1), "caf\xe9");
    ck_assert_str_eq(loaded->columns.base_margins[0].name, "m,0");
    ck_assert(loaded->columns.features[6].levels.numeric &&
              !loaded->columns.features[0].levels.numeric);
    struct table table = random_rows(shape, 50);
    float *before = predict_with(CPU, "output=distribution", model, &table);
    float *after = predict_with(CPU, "output=distribution", loaded, &table);
    ck_assert_mem_eq(before, after, table.rows * OUTPUTS * 5 * sizeof(float));
    free(before);
    free(after);
    free_table(&table);
    pgb_params_free(params);
    pgb_model_free(loaded);
    pgb_model_free(model);
}
END_TEST

static void use_in_every_way(const pgb_model *model, pgb_params *params)
{
    static const char *const outputs[] = {"label", "shap"};
    const float values[10] = {1, NAN, 0.3F, 7};
    float predictions[100];
    for (size_t i = 0; i < PGB_COUNT_OF(outputs); i++) {
        pgb_predictor *predictor = NULL;
        MUST(pgb_params_set(params, "output", outputs[i], &error));
        MUST(pgb_predictor_create(params, model, &predictor, &error));
        MUST(pgb_predictor_run(predictor, values, 1, predictions, &error));
        pgb_predictor_free(predictor);
    }
    for (size_t tree = 0; tree < model->tree_count; tree++)
        MUST(pgb_model_write_tree(model, tree, "/dev/null", &error));
}

/* Corrupts each digit and bracket of the JSON in turn. Any model that loads must be safe to use. */
START_TEST(a_damaged_model_is_refused_or_safe)
{
    pgb_model *model = random_model((struct shape){7, 1, 3, false, true}, UINT64_MAX);
    name_everything(&model->columns);
    model->tree_count = pgb_model_round_trees(model);
    MUST(pgb_model_save(model, "model.json", &error));
    pgb_model_free(model);
    const struct bytes text = read_file("model.json");
    pgb_params *params = params_of("device=cpu threads=1 host_memory=8M");
    uint64_t seed = 1;
    int refusals = 0;
    for (size_t at = 0; at < text.count; at++) {
        const char original = text.at[at];
        if (!strchr("0123456789[]{}", original))
            continue;
        text.at[at] = "0123456789-[{"[random_below(&seed, 13)];
        write_file("changed.json", text.at, text.count);
        text.at[at] = original;
        if (pgb_model_load(params, "changed.json", &model, &error) == PGB_OK) {
            use_in_every_way(model, params);
            pgb_model_free(model);
        } else {
            ck_assert(!model && strstr(error.message, "changed.json"));
            refusals++;
        }
    }
    ck_assert_int_gt(refusals, 300);
    pgb_params_free(params);
    free(text.at);
}
END_TEST

void add_model_tests(void)
{
    repeatedly(contributions_are_shapley_values_over_every_subset, 2);
    repeatedly(interactions_are_shapley_indices_over_every_subset, 2);
    on_each_device(contributions_add_up_to_the_margin_at_depth_300);
    on_each_device(every_output_has_the_same_bits_on_any_device_and_budget);
    on_each_device(sparse_rows_cost_the_features_in_use);
    once(a_model_on_scratch_reloads_whole);
    once(a_damaged_model_is_refused_or_safe);
}
