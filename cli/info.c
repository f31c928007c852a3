/* The commands that inspect files: info describes a page file or a model, and verify checks every
 * page of a page file. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli.h"

enum {
    MAX_CLASSES_SHOWN = 20,
    IMPORTANCE_KINDS = PGB_IMPORTANCE_TOTAL_COVER + 1,
};

static void print_data_summary(const pgb_data *data, const pgb_data_info *info)
{
    const uint64_t decoded_bytes = info->rows * info->row_bytes;
    printf("format    page file, version %u\n", info->format_version);
    printf("rows      %" PRIu64 "\n", info->rows);
    if (info->shards > 0)
        printf("shard     %u of %u that were packed together, from 0\n", info->shard, info->shards);
    printf("features  %u, with at most %u bins\n", info->features, info->max_bin);
    printf("label     ");
    print_labels(stdout, data, info);
    printf("%s", *info->label || info->targets > 1 ? ", " : "");
    if (info->label_texts > 0)
        printf("%u classes of text\n", info->label_texts);
    else if (isnan(info->label_mean))
        printf("with no weight in this shard\n");
    else
        printf("from %g to %g, mean %g\n", info->label_min, info->label_max, info->label_mean);
    if (info->weight) {
        printf("weight    ");
        print_text(stdout, *info->weight ? info->weight : "yes");
        printf("\n");
    }
    if (info->groups > 0)
        printf("groups    %" PRIu64 "\n", info->groups);
    if (info->base_margins > 0)
        printf("margins   %u a row\n", info->base_margins);
    printf("pages     %" PRIu64 "\n", info->pages);
    if (info->rows == 0)
        return;
    printf("decoded   %s, %u bytes a row\n", size_text(decoded_bytes).text, info->row_bytes);
    printf("packed    %s, %.1f bytes a row\n", size_text(info->packed_bytes).text,
           (double)info->packed_bytes / (double)info->rows);
    printf("stored    %s, a ratio of %.2f\n", size_text(info->stored_bytes).text,
           (double)decoded_bytes / (double)info->stored_bytes);
}

static void print_kept_columns(const pgb_data *data)
{
    const char *name = NULL;
    uint32_t column = 0;
    for (size_t i = 0; pgb_data_describe_kept(data, i, &name, &column) == PGB_OK; i++) {
        printf("kept      column %u%s", column, *name ? ", " : "");
        print_text(stdout, name);
        printf("\n");
    }
}

static void print_data_features(const pgb_data *data)
{
    printf("\nfeature  kind       bins    bits  missing  name\n");
    pgb_feature_info feature = {.size = sizeof feature};
    for (size_t i = 0; pgb_data_describe_feature(data, i, &feature) == PGB_OK; i++) {
        char bits[16] = "sparse";
        if (feature.stored_bits > 0)
            snprintf(bits, sizeof bits, "%u", feature.stored_bits);
        printf("%7zu  %-8s  %5u  %6s  %7s  ", i, feature.categorical ? "category" : "number",
               feature.bins, bits, feature.has_missing ? "yes" : "no");
        print_text(stdout, feature.name);
        printf("\n");
    }
}

static pgb_status show_data(const char *path, pgb_error *error)
{
    pgb_data *data = NULL;
    const pgb_status status = pgb_data_load(path, &data, error);
    if (status != PGB_OK)
        return status;
    pgb_data_info info = {.size = sizeof info};
    pgb_data_describe(data, &info);
    print_data_summary(data, &info);
    print_kept_columns(data);
    print_data_features(data);
    pgb_data_free(data);
    return PGB_OK;
}

/* Prints a line with the number of a model's classes or targets, and their first few names. */
static void print_names(const char *title, uint32_t count, const pgb_model *model,
                        const char *(*name)(const pgb_model *model, size_t index))
{
    printf("%-12s %u", title, count);
    for (size_t i = 0; i <= MAX_CLASSES_SHOWN && name(model, i); i++) {
        printf(i == 0 ? ": " : ", ");
        print_text(stdout, i < MAX_CLASSES_SHOWN ? name(model, i) : "...");
    }
    printf("\n");
}

static void print_model_summary(const pgb_model *model)
{
    pgb_model_info info = {.size = sizeof info};
    pgb_model_describe(model, &info);
    printf("objective    %s\n", info.objective);
    printf("features     %zu\n", pgb_model_features(model));
    if (info.targets > 1)
        print_names("targets", info.targets, model, pgb_model_label_name);
    else if (info.classes > 0)
        print_names("classes", info.classes, model, pgb_model_class_name);
    else
        printf("outputs      %u\n", info.outputs);
    printf("rounds       %" PRIu64, info.rounds);
    if (info.best_rounds > 0)
        printf(", best after %" PRIu64, info.best_rounds);
    if (!isnan(info.best_score))
        printf(" with a score of %g", info.best_score);
    printf("\ntrees        %" PRIu64, info.trees);
    if (info.vector_leaves)
        printf(", with vector leaves");
    if (info.parallel_trees > 1)
        printf(", %u side by side", info.parallel_trees);
    printf("\nnodes        %" PRIu64 "\n", info.nodes);
    if (info.base_margins > 0)
        printf("margins      %u a row, in place of the base score\n", info.base_margins);
    if (info.has_uncertainty)
        printf("uncertainty  yes, with a tree correlation of %g\n", info.tree_correlation);
}

struct ranked_feature {
    size_t feature;
    double total_gain;
};

static int by_total_gain(const void *a, const void *b)
{
    const struct ranked_feature *one = a;
    const struct ranked_feature *other = b;
    if (one->total_gain != other->total_gain)
        return one->total_gain > other->total_gain ? -1 : 1;
    return one->feature < other->feature ? -1 : 1;
}

/* Prints the importance of each feature that the model splits on, by descending total gain.
 * `scores` is indexed [importance kind][feature]. */
static void print_importances(const pgb_model *model, const double *scores, struct arena *arena)
{
    const size_t features = pgb_model_features(model);
    struct ranked_feature *order = allocate(arena, features, sizeof *order);
    size_t used = 0;
    for (size_t feature = 0; feature < features; feature++)
        if (scores[PGB_IMPORTANCE_WEIGHT * features + feature] > 0)
            order[used++] = (struct ranked_feature){
                feature, scores[PGB_IMPORTANCE_TOTAL_GAIN * features + feature]};
    qsort(order, used, sizeof *order, by_total_gain);
    printf("\nfeature     weight          gain         cover    total_gain   total_cover  name\n");
    for (size_t i = 0; i < used; i++) {
        const size_t feature = order[i].feature;
        printf("%7zu  %9.0f  ", feature, scores[PGB_IMPORTANCE_WEIGHT * features + feature]);
        for (size_t kind = PGB_IMPORTANCE_GAIN; kind < IMPORTANCE_KINDS; kind++)
            printf("%12.7g  ", scores[kind * features + feature]);
        if (pgb_model_feature_name(model, feature))
            print_text(stdout, pgb_model_feature_name(model, feature));
        else
            printf("f%zu", feature);
        printf("\n");
    }
}

static pgb_status show_model(const pgb_model *model, pgb_error *error)
{
    const size_t features = pgb_model_features(model);
    struct arena arena = {0};
    double *scores = allocate(&arena, IMPORTANCE_KINDS * features, sizeof *scores);
    pgb_status status = PGB_OK;
    for (size_t kind = 0; status == PGB_OK && kind < IMPORTANCE_KINDS; kind++)
        status = pgb_model_importance(model, (pgb_importance)kind, scores + kind * features, error);
    if (status == PGB_OK) {
        print_model_summary(model);
        print_importances(model, scores, &arena);
    }
    close_arena(&arena);
    return status;
}

static pgb_status show_tree(const pgb_model *model, const char *number, pgb_error *error)
{
    char *end = NULL;
    errno = 0;
    const size_t tree = strtoull(number, &end, 10);
    if (!isdigit((unsigned char)*number) || *end || errno != 0)
        return FAIL(error, PGB_ERROR_USAGE, "--tree cannot be '%s'; give a whole number from 0",
                    number);
    return pgb_model_write_tree(model, tree, NULL, error);
}

/* Whether `path` is a model rather than a page file. A pipe is assumed to be a model: reading
 * it here would consume its first bytes, and page files cannot be read from pipes. */
static bool is_model(const char *path)
{
    struct stat about;
    if (stat(path, &about) == 0 && S_ISFIFO(about.st_mode))
        return true;
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    int letter = 0;
    while (isspace(letter = getc(file)))
        continue;
    fclose(file);
    return letter == '{';
}

pgb_status run_info(const struct call *call, pgb_error *error)
{
    const char *path = call->operands.items[0];
    const char *tree = option_value(call, OPTION_TREE);
    if (!is_model(path))
        return tree ? FAIL(error, PGB_ERROR_USAGE,
                           "--tree needs a model, and %s is not one; leave it out", path)
                    : show_data(path, error);
    pgb_model *model = NULL;
    pgb_status status = pgb_model_load(call->params, path, &model, error);
    if (status == PGB_OK)
        status = tree ? show_tree(model, tree, error) : show_model(model, error);
    pgb_model_free(model);
    return status;
}

static void print_damage(void *context, const pgb_damage *damage)
{
    printf("page %" PRIu64 ", rows %" PRIu64 " to %" PRIu64 ": %.*s\n", damage->page,
           damage->first_row, damage->first_row + damage->rows - 1,
           (int)strcspn(damage->message, ";"), damage->message);
}

static pgb_status verify(const struct call *call, const char *path, pgb_error *error)
{
    pgb_data *data = NULL;
    pgb_status status = pgb_data_load(path, &data, error);
    if (status == PGB_OK)
        status = pgb_data_verify(call->params, data, print_damage, NULL, error);
    if (status == PGB_OK) {
        pgb_data_info info = {.size = sizeof info};
        pgb_data_describe(data, &info);
        printf("%s is sound: %" PRIu64 " row%s in %" PRIu64 " page%s\n", path, info.rows,
               plural(info.rows), info.pages, plural(info.pages));
    }
    pgb_data_free(data);
    return status;
}

pgb_status run_verify(const struct call *call, pgb_error *error)
{
    pgb_status status = PGB_OK;
    for (size_t i = 0; status == PGB_OK && i < call->operands.count; i++)
        status = verify(call, call->operands.items[i], error);
    return status;
}
