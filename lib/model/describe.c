/* Public calls that describe a model: its summary, names, feature importance, and trees as text. */
#include <inttypes.h>

#include "base/number.h"
#include "base/output.h"
#include "model/model.h"
#include "objective/objective.h"

enum {
    MAX_INDENT_LEVELS = 128
};

static uint32_t count_unnamed_categoricals(const struct pgb_columns *columns)
{
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        count +=
            columns->features[feature].categorical && columns->features[feature].levels.count == 0;
    return count;
}

void pgb_model_describe(const pgb_model *model, pgb_model_info *info)
{
    pgb_model_info whole = {
        .objective = pgb_objective_name(model->objective.id),
        .outputs = model->objective.outputs,
        .classes = pgb_class_count(&model->objective),
        .parallel_trees = model->parallel_trees,
        .base_margins = model->columns.base_margin_count,
        .rounds = pgb_model_rounds(model),
        .best_rounds = model->best_rounds,
        .trees = model->tree_count / pgb_model_leaf_size(model),
        .nodes = model->node_count / pgb_model_leaf_size(model),
        .has_uncertainty = model->uncertain,
        .tree_correlation = model->tree_correlation,
        .best_score = model->best_rounds > 0 ? model->best_score : NAN,
        .targets = pgb_target_count(&model->objective),
        .vector_leaves = model->vector_leaves,
        .unnamed_categoricals = count_unnamed_categoricals(&model->columns),
    };
    PGB_FILL_SIZED(info, whole);
}

size_t pgb_model_features(const pgb_model *model)
{
    return model->columns.feature_count;
}

const char *pgb_model_feature_name(const pgb_model *model, size_t feature)
{
    return feature < model->columns.feature_count ? model->columns.features[feature].name : NULL;
}

const char *pgb_model_label_name(const pgb_model *model, size_t target)
{
    const struct pgb_columns *columns = &model->columns;
    return target < pgb_label_count(columns) ? pgb_label_column(columns, (uint32_t)target)->name
                                             : NULL;
}

const char *pgb_model_class_name(const pgb_model *model, size_t number)
{
    return pgb_level_name(&model->columns.label, number);
}

const char *pgb_model_category_name(const pgb_model *model, size_t feature, size_t number)
{
    return feature < model->columns.feature_count
               ? pgb_level_name(&model->columns.features[feature], number)
               : NULL;
}

/* Sums gain, cover or split counts per feature. The caller divides to get the means. */
static void sum_over_splits(const struct pgb_model *model, pgb_importance kind, double *totals)
{
    memset(totals, 0, model->columns.feature_count * sizeof *totals);
    const bool by_gain = kind == PGB_IMPORTANCE_GAIN || kind == PGB_IMPORTANCE_TOTAL_GAIN;
    for (size_t number = 0; number < model->tree_count; number += pgb_model_leaf_size(model)) {
        const struct pgb_tree *tree = &model->trees[number];
        for (uint32_t index = 0; index < tree->node_count; index++) {
            const size_t node = tree->root + index;
            pgb_model_trim_memory(model, node);
            const float amount =
                by_gain ? model->stats[node].gain : pgb_node_cover(model, tree, index);
            if (model->nodes[node].left)
                totals[model->nodes[node].feature] += kind == PGB_IMPORTANCE_WEIGHT ? 1 : amount;
        }
    }
}

pgb_status pgb_model_importance(const pgb_model *model, pgb_importance kind, double *scores,
                                pgb_error *error)
{
    if ((unsigned)kind > PGB_IMPORTANCE_TOTAL_COVER)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "there is no importance %d; give a pgb_importance",
                        (int)kind);
    sum_over_splits(model, kind, scores);
    if (kind != PGB_IMPORTANCE_GAIN && kind != PGB_IMPORTANCE_COVER)
        return PGB_OK;
    double *splits = NULL;
    PGB_TRY(PGB_NEW(splits, model->columns.feature_count, error));
    sum_over_splits(model, PGB_IMPORTANCE_WEIGHT, splits);
    for (uint32_t feature = 0; feature < model->columns.feature_count; feature++)
        scores[feature] /= fmax(splits[feature], 1);
    free(splits);
    return PGB_OK;
}

/* Prints `text` inside `quote`, escaping control bytes so that it cannot drive a terminal. */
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
    fprintf(stream, "tree %zu, round %" PRIu64, number / pgb_model_leaf_size(model),
            number / pgb_model_round_trees(model));
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[model->objective.id];
    if (model->vector_leaves) {
        fputs(", all outputs", stream);
    } else if (descriptor->alpha_param) {
        fprintf(stream, ", %s %s", descriptor->output_kind,
                pgb_float_text(model->objective.quantiles[output]).text);
    } else if (descriptor->output_names[0]) {
        fprintf(stream, ", %s", descriptor->output_names[output]);
    } else if (pgb_target_count(&model->objective) > 1) {
        fputs(", target ", stream);
        if (pgb_model_label_name(model, output))
            print_text(stream, pgb_model_label_name(model, output), "\"");
        else
            fprintf(stream, "%u", output);
    } else if (model->objective.outputs > 1) {
        fputs(", class ", stream);
        print_level(stream, &model->columns.label.levels, output);
    }
    fputc('\n', stream);
}

/* Prints a split's condition, phrased so that "yes" always leads to the left child. */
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
                       const struct pgb_preorder *position)
{
    const struct pgb_node *nodes = model->nodes + tree->root;
    const struct pgb_node *node = &nodes[position->node];
    const struct pgb_node_stats *stats = &model->stats[tree->root + position->node];
    fprintf(stream, "%*s", 2 * (int)pgb_min(position->depth, MAX_INDENT_LEVELS), "");
    if (position->depth > 0)
        fputs(nodes[stats->parent].left == position->node ? "yes " : "no ", stream);
    fprintf(stream, "[%u] ", position->node);
    if (node->left) {
        print_split(stream, model, node);
        fprintf(stream, " gain=%s", pgb_float_text(stats->gain).text);
    } else {
        for (uint32_t output = 0; output < pgb_model_leaf_size(model); output++)
            fprintf(stream, "%s%s", output == 0 ? "leaf " : ",",
                    pgb_float_text(model->nodes[tree[output].root + position->node].value).text);
        fputc(' ', stream);
        if (model->uncertain)
            fprintf(stream, " variance=%s", pgb_float_text(node->variance).text);
    }
    fprintf(stream, " cover=%s\n",
            pgb_float_text(pgb_node_cover(model, tree, position->node)).text);
}

/* Write callback for fopencookie: forwards to the output, and does nothing after a failure. */
static ssize_t write_to_output(void *context, const char *bytes, size_t count)
{
    struct pgb_lines *lines = context;
    if (lines->status == PGB_OK)
        lines->status = pgb_output_put(&lines->output, bytes, count, lines->error);
    return (ssize_t)count;
}

static void print_tree(struct pgb_lines *lines, const struct pgb_model *model, size_t number)
{
    FILE *stream = fopencookie(lines, "w", (cookie_io_functions_t){.write = write_to_output});
    if (!stream) {
        lines->status = PGB_OUT_OF_MEMORY(lines->error);
        return;
    }
    print_title(stream, model, number);
    struct pgb_preorder position = {0};
    do
        print_node(stream, model, &model->trees[number], &position);
    while (lines->status == PGB_OK && pgb_preorder_next(&position, model, &model->trees[number]));
    fclose(stream);
}

pgb_status pgb_model_write_tree(const pgb_model *model, size_t tree, const char *path,
                                pgb_error *error)
{
    const size_t trees = model->tree_count / pgb_model_leaf_size(model);
    if (tree >= trees)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "there is no tree %zu; give a number below the model's %zu", tree, trees);
    struct pgb_lines lines;
    pgb_lines_start(&lines, path, error);
    if (lines.status == PGB_OK)
        print_tree(&lines, model, tree * pgb_model_leaf_size(model));
    return pgb_lines_finish(&lines);
}
