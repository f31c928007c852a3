/* Writing a growing tree's nodes into the model, and holding it to max_leaves. */
#include <float.h>

#include "train/growth.h"

/* Statistics are kept as floats, and must stay numbers in JSON. */
static float saturated(double value)
{
    return (float)fmin(fmax(value, -(double)FLT_MAX), (double)FLT_MAX);
}

void pgb_make_leaf(const struct pgb_growth *growth, uint32_t node, uint32_t parent,
                   struct pgb_sum sum, struct pgb_range range)
{
    const struct pgb_split_rule *rule = &growth->grower->job.rule;
    const double weight = pgb_best_leaf(rule, sum, range).weight;
    growth->model->nodes[growth->root + node].value = saturated(weight * growth->eta);
    growth->model->stats[growth->root + node] =
        (struct pgb_node_stats){.parent = parent,
                                .weight = saturated(weight),
                                .hessian = saturated(pgb_hessian(rule, sum))};
}

static int compare_categories(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

/* The set numbers the categories as the data does, and the list as the model does. */
static pgb_status list_categories(const struct pgb_growth *growth, uint32_t node,
                                  const uint8_t *set)
{
    const struct pgb_grower *grower = growth->grower;
    const struct pgb_category_map *map = &growth->stream->categories;
    const uint32_t feature = growth->model->nodes[growth->root + node].feature;
    uint32_t count = 0;
    for (uint32_t category = 0; category < grower->schema->fields[feature].bins; category++)
        if (pgb_read_code(set, category, 1))
            grower->categories[count++] = (uint16_t)pgb_map_category(map, feature, category);
    if (pgb_renumbers(map, feature))
        qsort(grower->categories, count, sizeof *grower->categories, compare_categories);
    return pgb_model_add_categories(growth->model, growth->root + node, grower->categories, count,
                                    growth->error);
}

pgb_status pgb_make_split(const struct pgb_growth *growth, uint32_t node, uint32_t place)
{
    const struct pgb_grower *grower = growth->grower;
    struct pgb_model *model = growth->model;
    const struct pgb_verdict *verdict = &grower->verdicts[place];
    const struct pgb_split *split = &verdict->best;
    const uint32_t left = pgb_growing_tree(growth)->node_count;
    for (int child = 0; child < 2; child++)
        PGB_TRY(pgb_model_add_node(model, growth->error));
    model->nodes[growth->root + node] = (struct pgb_node){
        .left = left,
        .feature = split->feature,
        .value = pgb_schema_cuts(grower->schema, split->feature)[split->bin],
        .missing_left = split->missing_left,
    };
    model->stats[growth->root + node].gain = saturated(split->gain / growth->gain_unit);
    const struct pgb_range range = grower->nodes[place].range;
    pgb_make_leaf(growth, left, node, split->left, range);
    pgb_make_leaf(growth, left + 1, node, pgb_sum_subtract(verdict->total, split->left), range);
    if (split->form == PGB_BELOW_GO_LEFT)
        return PGB_OK;
    return list_categories(growth, node, grower->sets + (size_t)place * grower->job.set_bytes);
}

void pgb_finish_gains(const struct pgb_growth *growth)
{
    struct pgb_model *model = growth->model;
    for (size_t node = growth->root; node < model->node_count; node++) {
        pgb_model_pace(model, node);
        model->stats[node].gain = saturated(model->stats[node].gain * growth->gain_unit);
    }
}

struct heap {
    uint32_t *nodes;
    size_t count;
    const struct pgb_node_stats *stats; /* NULL to go by number alone, which is level by level */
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

/* Replays, on the splits known so far, what growing one leaf at a time would have done. */
void pgb_mark_surplus(const struct pgb_growth *growth, uint32_t level, uint32_t end)
{
    const struct pgb_grower *grower = growth->grower;
    const struct pgb_node *nodes = growth->model->nodes + growth->root;
    struct pgb_node_stats *stats = growth->model->stats + growth->root;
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

void pgb_prune(const struct pgb_growth *growth, uint32_t first, uint32_t end)
{
    struct pgb_model *model = growth->model;
    struct pgb_node *nodes = model->nodes + growth->root;
    struct pgb_node_stats *stats = model->stats + growth->root;
    for (uint32_t node = first; node < end; node++) {
        pgb_model_pace(model, growth->root + node);
        if (stats[node].gain < 0) {
            nodes[node] = (struct pgb_node){.value = saturated(stats[node].weight * growth->eta)};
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
        }
    }
    pgb_growing_tree(growth)->node_count = end;
    model->node_count = growth->root + end;
}
