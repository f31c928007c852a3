/* Chooses the trees that each round of DART drops, and keeps and applies the trees' weights. */
#include "train/dropout.h"

#include "math/random.h"

static double draw_unit(uint64_t sequence, uint64_t index)
{
    return (double)(pgb_random(sequence, index) >> 11) * 0x1p-53;
}

/* A tree's chance of being dropped is in proportion to this. */
static double share_of(const struct pgb_dropout *dropout, uint64_t tree)
{
    return dropout->params->sample_type == PGB_DROP_BY_WEIGHT ? dropout->trees[tree].weight : 1;
}

/* Marks the trees that the next round drops, and returns how many there are. */
static uint64_t choose_dropped(const struct pgb_dropout *dropout)
{
    const struct pgb_params *params = dropout->params;
    const uint64_t trees = dropout->tree_count;
    const uint64_t sequence = pgb_random_sequence(params->seed, PGB_FOR_DROPOUT, trees);
    const bool skips = draw_unit(sequence, trees) < params->skip_drop;
    double total = 0;
    for (uint64_t tree = 0; tree < trees; tree++)
        total += share_of(dropout, tree);
    uint64_t count = 0;
    for (uint64_t tree = 0; tree < trees; tree++) {
        const double chance = params->rate_drop * (double)trees * share_of(dropout, tree) / total;
        dropout->trees[tree].is_dropped = !skips && draw_unit(sequence, tree) < chance;
        count += dropout->trees[tree].is_dropped;
    }
    if (count > 0 || skips || !params->one_drop || trees == 0)
        return count;
    double rest = total * draw_unit(sequence, trees + 1);
    uint64_t chosen = 0;
    for (; chosen + 1 < trees && rest >= share_of(dropout, chosen); chosen++)
        rest -= share_of(dropout, chosen);
    dropout->trees[chosen].is_dropped = true;
    return 1;
}

static void append_trees(struct pgb_dropout *dropout, uint64_t count, double weight)
{
    while (count-- > 0)
        dropout->trees[dropout->tree_count++] = (struct pgb_tree_weight){.weight = (float)weight};
}

/* Shrinks the trees that the next round drops, and gives that round's trees their weight. */
static void add_round(struct pgb_dropout *dropout)
{
    const double dropped = (double)choose_dropped(dropout);
    const double eta =
        pgb_scheduled_eta(dropout->eta_schedule, dropout->model, dropout->tree_count);
    const double parts = dropout->params->normalize_type == PGB_NORMALIZE_BY_FOREST ? 1 : dropped;
    for (uint64_t tree = 0; tree < dropout->tree_count; tree++)
        if (dropout->trees[tree].is_dropped)
            dropout->trees[tree].weight *= (float)(parts / (parts + eta));
    dropout->was_rescaled = dropped > 0;
    append_trees(dropout, pgb_model_round_trees(dropout->model),
                 dropped > 0 ? 1 / (parts + eta) : 1);
}

/* Brings the weights to those of a model of `tree_count` trees, which is no shorter than the last.
 */
static pgb_status advance(struct pgb_dropout *dropout, uint64_t tree_count, pgb_error *error)
{
    PGB_TRY(
        pgb_grow(&dropout->trees, &dropout->capacity, tree_count, sizeof *dropout->trees, error));
    if (dropout->tree_count == 0)
        append_trees(dropout, dropout->initial_trees, 1);
    while (dropout->tree_count < tree_count)
        add_round(dropout);
    return PGB_OK;
}

/* Multiplies the leaves by their trees' weights, or by 0 in a dropped tree if `drops`. A finished
 * leaf has no use for its `weight` statistic, so the value from before is kept there. */
static void scale_leaves(const struct pgb_dropout *dropout, const struct pgb_model *model,
                         bool drops)
{
    for (size_t number = 0; number < model->tree_count; number++) {
        const struct pgb_tree tree = model->trees[number];
        const struct pgb_tree_weight own = dropout->trees[number];
        for (size_t node = tree.root; node < tree.root + tree.node_count; node++) {
            pgb_model_trim_memory(model, node);
            if (model->nodes[node].left)
                continue;
            model->stats[node].weight = model->nodes[node].value;
            model->nodes[node].value *= drops && own.is_dropped ? 0 : own.weight;
        }
    }
}

static void restore_leaves(const struct pgb_model *model)
{
    for (size_t node = 0; node < model->node_count; node++) {
        pgb_model_trim_memory(model, node);
        if (!model->nodes[node].left)
            model->nodes[node].value = model->stats[node].weight;
    }
}

/* If any earlier tree's part has changed, the margins are summed again from the first tree. Taking
 * off the change would be quicker, but its rounding would differ in a resumed run. */
pgb_status pgb_prepare_weighted_update(struct pgb_dropout *dropout, struct pgb_tree_buffer *buffer,
                                       struct pgb_model *model, bool drops,
                                       struct pgb_stream *stream, struct pgb_margin_update *update,
                                       pgb_error *error)
{
    PGB_TRY(advance(dropout, model->tree_count, error));
    drops = drops && choose_dropped(dropout) > 0;
    if (drops || dropout->was_rescaled) {
        stream->has_margins = stream->nodes_match_last_tree = false;
        stream->trees_applied = 0;
    }
    scale_leaves(dropout, model, drops);
    const pgb_status status =
        pgb_prepare_margin_update(buffer, model, model->tree_count, stream, update, error);
    restore_leaves(model);
    return status;
}

pgb_status pgb_apply_tree_weights(const struct pgb_dropout *dropout, struct pgb_model *copy,
                                  pgb_error *error)
{
    struct pgb_dropout replay = *dropout;
    replay.capacity = copy->tree_count;
    PGB_TRY(PGB_NEW(replay.trees, replay.capacity, error));
    if (replay.tree_count > copy->tree_count)
        replay.tree_count = 0;
    if (replay.tree_count > 0)
        memcpy(replay.trees, dropout->trees, replay.tree_count * sizeof *replay.trees);
    const pgb_status status = advance(&replay, copy->tree_count, error);
    if (status == PGB_OK)
        scale_leaves(&replay, copy, false);
    free(replay.trees);
    return status;
}
