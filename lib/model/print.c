/* A tree as text for people: a line a node, indented by its depth. */
#include <inttypes.h>

#include "base/number.h"
#include "base/output.h"
#include "model/model.h"

enum {
    MOST_INDENTS = 128
};

/* No text can break a line or steer a terminal. */
static void print_text(FILE *stream, const char *text, const char *quote)
{
    fputs(quote, stream);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < ' ' || *byte == 0x7f)
            fprintf(stream, "\\x%02x", *byte);
        else
            fprintf(stream, *quote && strchr("\"\\", *byte) ? "\\%c" : "%c", *byte);
    }
    fputs(quote, stream);
}

static void print_level(FILE *stream, const struct pgb_levels *levels, uint32_t number)
{
    if (number < levels->count)
        print_text(stream, levels->texts[number], levels->numeric ? "" : "\"");
    else
        fprintf(stream, "%u", number);
}

static void print_title(FILE *stream, const struct pgb_model *model, size_t number)
{
    const uint32_t output = model->trees[number].output;
    fprintf(stream, "tree %zu, round %" PRIu64, number, number / pgb_model_round_trees(model));
    if (model->task.objective == PGB_QUANTILE_ERROR) {
        fprintf(stream, ", quantile %s", pgb_float_text(model->task.quantiles[output]).text);
    } else if (model->task.outputs > 1) {
        fputs(", class ", stream);
        print_level(stream, &model->columns.label.levels, output);
    }
    fputc('\n', stream);
}

/* Every question is put so that yes is the left child. */
static void print_split(FILE *stream, const struct pgb_model *model, const struct pgb_node *node)
{
    const struct pgb_column *feature = &model->columns.features[node->feature];
    if (feature->name)
        print_text(stream, feature->name, "");
    else
        fprintf(stream, "f%u", node->feature);
    if (node->category_count == 0)
        fprintf(stream, " < %s", pgb_float_text(node->value).text);
    for (size_t i = 0; i < node->category_count; i++) {
        fputs(i == 0 ? " not in {" : ", ", stream);
        print_level(stream, &feature->levels, model->categories[node->first_category + i]);
    }
    fprintf(stream, "%s  missing=%s", node->category_count > 0 ? "}" : "",
            node->missing_left ? "yes" : "no");
}

static void print_node(FILE *stream, const struct pgb_model *model, const struct pgb_tree *tree,
                       const struct pgb_tour *tour)
{
    const struct pgb_node *nodes = model->nodes + tree->root;
    const struct pgb_node *node = &nodes[tour->node];
    const struct pgb_node_stats *stats = &model->stats[tree->root + tour->node];
    fprintf(stream, "%*s", 2 * (int)pgb_min(tour->depth, MOST_INDENTS), "");
    if (tour->depth > 0)
        fputs(nodes[stats->parent].left == tour->node ? "yes " : "no ", stream);
    fprintf(stream, "[%u] ", tour->node);
    if (node->left) {
        print_split(stream, model, node);
        fprintf(stream, " gain=%s", pgb_float_text(stats->gain).text);
    } else {
        fprintf(stream, "leaf %s ", pgb_float_text(node->value).text);
        if (model->uncertain)
            fprintf(stream, " variance=%s", pgb_float_text(node->variance).text);
    }
    fprintf(stream, " cover=%s\n", pgb_float_text(stats->hessian).text);
}

/* Lets the printing go through a pgb_output, whose first failure sticks. */
struct destination {
    struct pgb_output output;
    pgb_status status;
    pgb_error *error;
};

static ssize_t forward(void *context, const char *bytes, size_t count)
{
    struct destination *to = context;
    if (to->status == PGB_OK)
        to->status = pgb_output_put(&to->output, bytes, count, to->error);
    return (ssize_t)count;
}

static pgb_status print_tree(struct destination *to, const struct pgb_model *model, size_t number,
                             const char *path)
{
    PGB_TRY(pgb_output_open(&to->output, path, to->error));
    FILE *stream = fopencookie(to, "w", (cookie_io_functions_t){.write = forward});
    if (!stream)
        return PGB_OUT_OF_MEMORY(to->error);
    print_title(stream, model, number);
    struct pgb_tour tour = {0};
    do
        print_node(stream, model, &model->trees[number], &tour);
    while (to->status == PGB_OK && pgb_tour_advance(&tour, model, &model->trees[number]));
    fclose(stream);
    return to->status == PGB_OK ? pgb_output_commit(&to->output, to->error) : to->status;
}

pgb_status pgb_model_write_tree(const pgb_model *model, size_t tree, const char *path,
                                pgb_error *error)
{
    if (tree >= model->tree_count)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "there is no tree %zu; give a number below the model's %zu", tree,
                        model->tree_count);
    struct destination to = {.error = error};
    const pgb_status status = print_tree(&to, model, tree, path);
    pgb_output_close(&to.output);
    return status;
}
