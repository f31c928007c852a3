/* Copies a model's trees with their categories and outputs numbered anew. */
#include "train/renumber.h"

#include "base/field.h"
#include "pagefile/categories.h"

struct renumbering {
    const struct pgb_model *from;
    struct pgb_model *to;
    struct pgb_category_map old_numbers; /* of the new model's categories */
    uint16_t *set;
    pgb_error *error;
};

/* Fills `job->set` with the categories that the split sends right, under their new numbers, and
 * returns their count. The old model treated a category that it lacked as missing, so a new
 * category goes to the split's default child, and predictions do not change. */
static uint32_t renumber_set(const struct renumbering *job, const struct pgb_node *node)
{
    const uint16_t *old_set = job->from->categories + node->first_category;
    if (!pgb_renumbers(&job->old_numbers, node->feature)) {
        memcpy(job->set, old_set, node->category_count * sizeof *old_set);
        return node->category_count;
    }
    uint32_t count = 0;
    const uint32_t categories = job->to->columns.features[node->feature].levels.count;
    for (uint32_t category = 0; category < categories; category++) {
        const uint32_t old = pgb_map_category(&job->old_numbers, node->feature, category);
        if (!pgb_node_sends_left(*node, job->from->categories,
                                 old == PGB_NO_CATEGORY ? NAN : (float)old))
            job->set[count++] = (uint16_t)category;
    }
    /* A categorical split must list something, and no category has this number. */
    if (count == 0)
        job->set[count++] = PGB_MAX_BINS;
    return count;
}

static pgb_status copy_tree(const struct renumbering *job, const struct pgb_tree *tree)
{
    struct pgb_model *to = job->to;
    for (size_t index = tree->root; index < tree->root + tree->node_count; index++) {
        pgb_model_pace(job->from, index);
        const struct pgb_node *node = &job->from->nodes[index];
        const size_t copy = to->node_count;
        PGB_TRY(pgb_model_add_node(to, job->error));
        to->nodes[copy] = *node;
        to->stats[copy] = job->from->stats[index];
        if (node->category_count > 0)
            PGB_TRY(
                pgb_model_add_categories(to, copy, job->set, renumber_set(job, node), job->error));
    }
    return PGB_OK;
}

/* In the rounds so far, a new class has trees of one leaf that adds nothing. */
static pgb_status copy_rounds(const struct renumbering *job, const uint32_t *old_outputs)
{
    const struct pgb_model *from = job->from;
    const uint64_t round_trees = pgb_model_round_trees(job->to);
    for (uint64_t tree = 0; tree < pgb_model_rounds(from) * round_trees; tree++) {
        const uint32_t output = (uint32_t)(tree % round_trees / from->parallel_trees);
        const uint32_t old = old_outputs ? old_outputs[output] : output;
        PGB_TRY(pgb_model_add_tree(job->to, output, job->error));
        if (old == PGB_NO_CATEGORY) {
            PGB_TRY(pgb_model_add_node(job->to, job->error));
            continue;
        }
        const uint64_t first =
            (tree / round_trees * from->task.outputs + old) * from->parallel_trees;
        PGB_TRY(copy_tree(job, &from->trees[first + tree % from->parallel_trees]));
    }
    return PGB_OK;
}

static pgb_status renumber(struct renumbering *job, const struct pgb_model *wanted,
                           const uint32_t *old_outputs)
{
    PGB_TRY(PGB_NEW(job->set, PGB_MAX_BINS, job->error));
    PGB_TRY(PGB_NEW(job->to, 1, job->error));
    PGB_TRY(pgb_model_copy(job->to, wanted, 0, job->error));
    PGB_TRY(pgb_model_allow(job->to, job->from->allowance_bytes, job->from->scratch, job->error));
    return copy_rounds(job, old_outputs);
}

pgb_status pgb_renumber_model(struct pgb_model **model, const struct pgb_model *wanted,
                              const uint32_t *old_outputs, pgb_error *error)
{
    struct renumbering job = {.from = *model, .error = error};
    pgb_status status =
        pgb_category_map_open(&job.old_numbers, &wanted->columns, &job.from->columns, error);
    if (status == PGB_OK && (job.old_numbers.numbers || old_outputs))
        status = renumber(&job, wanted, old_outputs);
    if (status == PGB_OK && job.to) {
        pgb_model_free(*model);
        *model = job.to;
    } else {
        pgb_model_free(job.to);
    }
    pgb_category_map_close(&job.old_numbers);
    free(job.set);
    return status;
}
