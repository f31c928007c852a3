/* Applies splits by writing nodes into the model, and prunes the tree to max_leaves. */
#include <float.h>

#include "tree/builder.h"

pgb_status pgb_begin_tree(struct pgb_tree_builder *builder, struct pgb_grower *grower,
                          struct pgb_stream *stream, struct pgb_model *model, uint32_t output,
                          pgb_error *error)
{
    *builder = (struct pgb_tree_builder){.grower = grower,
                                         .stream = stream,
                                         .model = model,
                                         .number = model->trees_before + model->tree_count,
                                         .output = output,
                                         .root = model->node_count,
                                         .format = pgb_whole_rows(stream),
                                         .eta = pgb_tree_eta(grower, model, model->tree_count),
                                         .error = error};
    PGB_TRY(pgb_model_add_tree(model, output, error));
    return pgb_model_add_node(model, error);
}

void pgb_set_leaf(const struct pgb_tree_builder *builder, uint32_t node, uint32_t parent,
                  struct pgb_sum sum, struct pgb_range range)
{
    const struct pgb_split_rule *rule = &builder->grower->job.rule;
    const double weight = pgb_best_leaf(rule, sum, range).weight;
    builder->model->nodes[builder->root + node].value = pgb_saturated(weight * builder->eta);
    builder->model->stats[builder->root + node] =
        (struct pgb_node_stats){.parent = parent,
                                .weight = pgb_saturated(weight),
                                .hessian = pgb_saturated(pgb_hessian(rule, sum))};
}

static int compare_categories(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

/* Stores a categorical split's bit set in the model, as a sorted list of categories. The set uses
 * the data's category numbers, and the list uses the model's. */
static pgb_status add_category_list(const struct pgb_tree_builder *builder, struct pgb_node *node,
                                    const uint8_t *set)
{
    const struct pgb_grower *grower = builder->grower;
    const struct pgb_category_map *map = &builder->stream->categories;
    const uint32_t feature = node->feature;
    uint32_t count = 0;
    for (uint32_t first = 0; first < grower->schema->fields[feature].bins; first += 64) {
        uint64_t bits = 0;
        memcpy(&bits, set + first / 8, sizeof bits);
        for (; bits; bits &= bits - 1)
            grower->categories[count++] =
                (uint16_t)pgb_map_category(map, feature, first + (uint32_t)__builtin_ctzll(bits));
    }
    if (pgb_remaps_categories(map, feature))
        qsort(grower->categories, count, sizeof *grower->categories, compare_categories);
    node->first_category = (uint32_t)builder->model->category_count;
    node->category_count = (uint16_t)count;
    return pgb_model_append_categories(builder->model, grower->categories, count, builder->error);
}

pgb_status pgb_make_split_node(const struct pgb_tree_builder *builder, uint32_t place,
                               uint32_t left, struct pgb_node *node)
{
    const struct pgb_grower *grower = builder->grower;
    const struct pgb_split *split = &grower->candidates[place].best;
    *node = (struct pgb_node){
        .left = left,
        .feature = split->feature,
        .value = pgb_schema_cuts(grower->schema, split->feature)[split->bin],
        .missing_left = split->missing_left,
    };
    if (split->form == PGB_BELOW_GO_LEFT)
        return PGB_OK;
    return add_category_list(builder, node, grower->sets + (size_t)place * grower->job.set_bytes);
}

/* Turns the leaf `node` into its best split, which the search left in grower->candidates[place],
 * and appends its two children as leaves. */
static pgb_status apply_split(const struct pgb_tree_builder *builder, uint32_t node, uint32_t place)
{
    const struct pgb_grower *grower = builder->grower;
    struct pgb_model *model = builder->model;
    const struct pgb_split_candidate *candidate = &grower->candidates[place];
    const struct pgb_split *split = &candidate->best;
    const uint32_t left = pgb_current_tree(builder)->node_count;
    for (int child = 0; child < 2; child++)
        PGB_TRY(pgb_model_add_node(model, builder->error));
    model->stats[builder->root + node].gain = pgb_saturated(split->gain / builder->gain_unit);
    const struct pgb_sum sums[2] = {split->left, pgb_sum_subtract(candidate->total, split->left)};
    for (uint32_t side = 0; side < 2; side++) {
        if (grower->tree_outputs > 1)
            PGB_TRY(pgb_set_vector_leaf(builder, left + side, node, place));
        else
            pgb_set_leaf(builder, left + side, node, sums[side], grower->nodes[place].range);
    }
    return pgb_make_split_node(builder, place, left, &model->nodes[builder->root + node]);
}

static int compare_features(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* Writes the `wanted` features of greatest positive gain to `best`, the greatest first, and returns
 * how many there are. Equal gains keep the features' order. */
static uint32_t rank_features(const double *gains, uint32_t features, uint32_t wanted,
                              uint32_t *best)
{
    double best_gains[PGB_MAX_REFIT_FEATURES] = {0};
    double least = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; wanted > 0 && feature < features; feature++) {
        if (gains[feature] <= least)
            continue;
        uint32_t rank = count < wanted ? count++ : count - 1;
        for (; rank > 0 && best_gains[rank - 1] < gains[feature]; rank--) {
            best[rank] = best[rank - 1];
            best_gains[rank] = best_gains[rank - 1];
        }
        best[rank] = feature;
        best_gains[rank] = gains[feature];
        least = count < wanted ? 0 : best_gains[count - 1];
    }
    return count;
}

/* Records for a refit the features of `node` that gain most, from row `place` of the gains.
 * Features that gain nothing on the sample fill any places that are left, from a random one on, so
 * that other nodes try others. A feature with over 255 bins is dropped if better ones fill the
 * room. */
static pgb_status record_best_features(const struct pgb_tree_builder *builder, uint32_t node,
                                       uint32_t place)
{
    struct pgb_grower *grower = builder->grower;
    const uint32_t features = grower->job.feature_count;
    const uint32_t wanted = grower->refit_feature_count;
    const double *gains = grower->feature_gains + (size_t)place * features;
    PGB_TRY(pgb_store_reserve(
        &grower->refit_store, (builder->root + node + 1) * wanted * sizeof(uint32_t),
        grower->refit_allowance_bytes, grower->params->text.scratch, builder->error));
    if (node % PGB_TRIM_INTERVAL_NODES == 0)
        pgb_store_release_memory(&grower->refit_store);
    grower->refit_features = grower->refit_store.bytes;
    uint32_t *best = grower->refit_features + (builder->root + node) * wanted;
    uint32_t count = rank_features(gains, features, wanted, best);

    const uint64_t sequence =
        pgb_random_sequence(grower->params->seed, PGB_FOR_REFIT,
                            builder->model->trees_before + builder->model->tree_count);
    const uint64_t start = pgb_random(sequence, node) % features;
    const uint32_t ranked = count;
    for (uint64_t i = start; count < wanted && i < start + features; i++)
        if (gains[i % features] == 0)
            best[count++] = (uint32_t)(i % features);
    qsort(best + ranked, count - ranked, sizeof *best,
          compare_features); /* a tie goes to the first */

    uint32_t free_bins = grower->refit_bins;
    for (uint32_t rank = 0; rank < wanted; rank++) {
        const uint32_t bins = rank < count ? grower->schema->fields[best[rank]].bins : UINT32_MAX;
        if (bins >= PGB_BYTE_VALUES && bins <= free_bins)
            free_bins -= bins;
        else if (bins >= PGB_BYTE_VALUES)
            best[rank] = PGB_NO_COLUMN;
    }
    return PGB_OK;
}

double pgb_noise_gain(const struct pgb_split_rule *rule, int gradient_bits)
{
    const double row_hessian = ldexp(rule->hessian_unit, gradient_bits);
    const double gain =
        16 * rule->gradient_unit * rule->gradient_unit / (row_hessian + rule->lambda);
    return ldexp(1, ilogb(fmax(gain, DBL_MIN)));
}

bool pgb_gains_enough(const struct pgb_tree_builder *builder, uint32_t place)
{
    const struct pgb_grower *grower = builder->grower;
    if (grower->tree_outputs > 1)
        return pgb_vector_gains_enough(builder, place);
    return pgb_candidate_gains_enough(
        &grower->job.rule, &grower->candidates[place], grower->nodes[place].range,
        (struct pgb_min_gain){grower->params->gamma, builder->gain_unit});
}

pgb_status pgb_apply_splits(const struct pgb_tree_builder *builder, uint32_t first, uint32_t count,
                            uint32_t first_place)
{
    for (uint32_t i = 0; i < count; i++) {
        if (builder->grower->refit_feature_count > 0)
            PGB_TRY(record_best_features(builder, first + i, first_place + i));
        if (pgb_gains_enough(builder, first_place + i))
            PGB_TRY(apply_split(builder, first + i, first_place + i));
    }
    return PGB_OK;
}

void pgb_finish_gains(const struct pgb_tree_builder *builder)
{
    struct pgb_model *model = builder->model;
    for (size_t node = builder->root; node < model->node_count; node++) {
        pgb_model_trim_memory(model, node);
        model->stats[node].gain = pgb_saturated(model->stats[node].gain * builder->gain_unit);
    }
}

struct heap {
    uint32_t *nodes;
    size_t count;
    const struct pgb_node_stats *stats; /* for ordering by gain; NULL orders by node number */
};

static bool comes_first(const struct heap *heap, uint32_t a, uint32_t b)
{
    if (!heap->stats || fabsf(heap->stats[a].gain) == fabsf(heap->stats[b].gain))
        return a < b;
    return fabsf(heap->stats[a].gain) > fabsf(heap->stats[b].gain);
}

static void push(struct heap *heap, uint32_t node)
{
    size_t place = heap->count++;
    for (; place > 0 && comes_first(heap, node, heap->nodes[(place - 1) / 2]);
         place = (place - 1) / 2)
        heap->nodes[place] = heap->nodes[(place - 1) / 2];
    heap->nodes[place] = node;
}

static uint32_t pop(struct heap *heap)
{
    const uint32_t first = heap->nodes[0];
    const uint32_t last = heap->nodes[--heap->count];
    size_t place = 0;
    for (size_t child = 1; child < heap->count; place = child, child = 2 * child + 1) {
        child += child + 1 < heap->count &&
                 comes_first(heap, heap->nodes[child + 1], heap->nodes[child]);
        if (comes_first(heap, last, heap->nodes[child]))
            break;
        heap->nodes[place] = heap->nodes[child];
    }
    heap->nodes[place] = last;
    return first;
}

/* Replays growing one leaf at a time over the splits known so far. It marks the new level's splits,
 * unmarks each split that the replay takes, and marks those left waiting in the heap. */
void pgb_mark_excess_splits(const struct pgb_tree_builder *builder, uint32_t level, uint32_t end)
{
    const struct pgb_grower *grower = builder->grower;
    const struct pgb_node *nodes = builder->model->nodes + builder->root;
    struct pgb_node_stats *stats = builder->model->stats + builder->root;
    for (uint32_t node = level; node < end; node++)
        stats[node].gain = nodes[node].left ? -stats[node].gain : 0;

    struct heap heap = {grower->frontier, 0,
                        grower->params->grow_policy == PGB_GROW_LOSSGUIDE ? stats : NULL};
    if (nodes->left)
        push(&heap, 0);
    for (uint64_t leaves = 1; heap.count > 0 && leaves < grower->shape.leaves; leaves++) {
        const uint32_t node = pop(&heap);
        stats[node].gain = fabsf(stats[node].gain);
        for (uint32_t child = nodes[node].left; child < nodes[node].left + 2; child++)
            if (nodes[child].left)
                push(&heap, child);
    }
    for (size_t i = 0; i < heap.count; i++)
        stats[heap.nodes[i]].gain = -fabsf(stats[heap.nodes[i]].gain);
}

void pgb_prune(const struct pgb_tree_builder *builder, uint32_t first, uint32_t end)
{
    struct pgb_model *model = builder->model;
    struct pgb_node *nodes = model->nodes + builder->root;
    struct pgb_node_stats *stats = model->stats + builder->root;
    const uint32_t features = builder->grower->refit_feature_count;
    uint32_t *best_features = builder->grower->refit_features;
    for (uint32_t node = first; node < end; node++) {
        pgb_model_trim_memory(model, builder->root + node);
        if (stats[node].gain < 0) {
            nodes[node] =
                (struct pgb_node){.value = pgb_saturated(stats[node].weight * builder->eta)};
            stats[node].gain = 0;
        }
        const uint32_t left = nodes[node].left;
        if (!left)
            continue;
        nodes[node].left = end;
        for (uint32_t child = left; child < left + 2; child++, end++) {
            nodes[end] = nodes[child];
            stats[end] = stats[child];
            stats[end].parent = node;
            if (builder->grower->tree_outputs > 1)
                pgb_move_vector_node(builder->grower, end, child);
            if (features > 0 && nodes[end].left)
                memmove(best_features + (builder->root + end) * features,
                        best_features + (builder->root + child) * features,
                        features * sizeof *best_features);
        }
    }
    pgb_current_tree(builder)->node_count = end;
    model->node_count = builder->root + end;
}
