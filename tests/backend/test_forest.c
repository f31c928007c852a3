/* Compares each back end's predictions for random trees with a plain walk of one row at a time. */
#include "support.h"

enum {
    TREES = 12,
    MOST_NODES = 701,
    TREE_ROOM = 2 * MOST_NODES, /* with its lists of categories */
    FEATURES = 5,
    OUTPUTS = 2,
};

/* Splits random leaves, so that the nodes are in no level order. A split on feature 0 lists from 1
 * to `most_categories` categories, unless that is 0. */
static void make_tree(struct pgb_node *root, uint32_t node_count, uint32_t most_categories,
                      uint64_t *seed)
{
    uint16_t *categories = (uint16_t *)(root + node_count);
    for (uint32_t node = 0; node < node_count; node++)
        root[node] = (struct pgb_node){.variance = 1e9F, .value = (float)random_below(seed, 99)};
    for (uint32_t used = 1, listed = 0; used < node_count;) {
        struct pgb_node *node = &root[random_below(seed, used)];
        if (node->left)
            continue;
        *node = (struct pgb_node){.left = used,
                                  .feature = random_below(seed, FEATURES),
                                  .value = (float)random_below(seed, 16) / 2,
                                  .missing_left = (uint16_t)random_below(seed, 2)};
        used += 2;
        if (node->feature > 0 || most_categories == 0)
            continue;
        node->first_category = listed;
        node->category_count = (uint16_t)(1 + random_below(seed, most_categories));
        for (uint32_t i = 0; i < node->category_count; i++)
            categories[listed++] = (uint16_t)(3 * i + random_below(seed, 3));
    }
}

static void check_forest(struct pgb_backend *backend, uint32_t rows, uint32_t most_categories,
                         bool has_missing)
{
    uint64_t seed = rows;
    static struct pgb_node nodes[TREES * TREE_ROOM];
    struct pgb_tree trees[TREES];
    for (uint32_t tree = 0; tree < TREES; tree++) {
        const uint32_t splits = tree < 3 ? tree : random_below(&seed, MOST_NODES / 2);
        trees[tree] = (struct pgb_tree){(uint64_t)tree * TREE_ROOM, 2 * splits + 1, tree % OUTPUTS};
        make_tree(nodes + trees[tree].root, trees[tree].node_count, most_categories, &seed);
    }
    float *values = NULL;
    float *margins = NULL;
    MUST(PGB_NEW(values, (size_t)rows * FEATURES, &error));
    MUST(PGB_NEW(margins, (size_t)rows * OUTPUTS, &error));
    for (uint32_t i = 0; i < rows * FEATURES; i++)
        values[i] = has_missing && random_below(&seed, 8) == 0
                        ? NAN
                        : (float)random_below(&seed, 20) / 2 - 1;

    const struct pgb_forest on_host = {.nodes = nodes};
    const struct pgb_forest forest = {
        .objective.outputs = OUTPUTS,
        .nodes = device_copy(backend, nodes, sizeof nodes),
        .trees = device_copy(backend, trees, sizeof trees),
        .tree_count = TREES,
        .most_nodes = MOST_NODES,
        .feature_count = FEATURES,
        .base_margins = device_copy(backend, NULL, OUTPUTS * sizeof(float)),
        .result_count = OUTPUTS,
        .categorical = most_categories > 0,
    };
    float *sent = device_copy(backend, values, sizeof *values * rows * FEATURES);
    float *results = device_copy(backend, NULL, sizeof *margins * rows * OUTPUTS);
    backend->ops.predict(backend, &forest, sent, rows, results);
    MUST(pgb_device_fetch(backend, margins, results, sizeof *margins * rows * OUTPUTS, &error));

    for (size_t row = 0; row < rows; row++) {
        float expected[OUTPUTS] = {0};
        for (uint32_t tree = 0; tree < TREES; tree++)
            expected[tree % OUTPUTS] +=
                pgb_tree_leaf(&on_host, trees[tree], values + row * FEATURES, 1)->value;
        ck_assert_msg(margins[row * OUTPUTS] == expected[0] &&
                          margins[row * OUTPUTS + 1] == expected[1],
                      "row %zu of %u, with up to %u categories", row, rows, most_categories);
    }
    const void *sent_arrays[] = {forest.nodes, forest.trees, forest.base_margins, sent, results};
    for (size_t i = 0; i < PGB_COUNT_OF(sent_arrays); i++)
        backend->ops.release(backend, (void *)sent_arrays[i]);
    free(values);
    free(margins);
}

START_TEST(batches_of_any_size_reach_the_leaves_that_single_rows_do)
{
    static const uint32_t sizes[] = {1, 7, 8, 13, 64, 257, 1501};
    struct pgb_backend *backend = open_device(_i);
    for (size_t i = 0; i < PGB_COUNT_OF(sizes); i++)
        for (uint32_t kind = 0; kind < 8; kind++)
            check_forest(backend, sizes[i], kind / 2, kind % 2);
    pgb_device_close(backend);
}
END_TEST

void add_forest_tests(void)
{
    on_each_device(batches_of_any_size_reach_the_leaves_that_single_rows_do);
}
