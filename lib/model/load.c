/* Reads a model from XGBoost's JSON as it streams by. Keys may come in any order, so values are
 * stored as they are met, and the whole is checked at the end. What passes is safe to walk. */
#include <errno.h>
#include <stdio.h>
#include <yajl/yajl_parse.h>

#include "base/number.h"
#include "model/arrays.h"
#include "model/model.h"
#include "model/objective.h"
#include "params/params.h"

enum {
    MOST_DEPTH = 16
};

#define TREES "/learner/gradient_booster/model/trees"

enum setting {
    VERSION,
    TABLE_WIDTH,
    POSITIONS,
    NAMES,
    BOOSTER_NAME,
    OBJECTIVE,
    BASE_SCORE,
    NUM_CLASS,
    NUM_FEATURE,
    NUM_TARGET,
    SETTING_COUNT,
};

static const char *const SETTING_PATHS[SETTING_COUNT] = {
    [VERSION] = "/learner/attributes/pageboost_version",
    [TABLE_WIDTH] = "/learner/attributes/pageboost_table_width",
    [POSITIONS] = "/learner/attributes/pageboost_positions",
    [NAMES] = "/learner/attributes/pageboost_names",
    [BOOSTER_NAME] = "/learner/gradient_booster/name",
    [OBJECTIVE] = "/learner/objective/name",
    [BASE_SCORE] = "/learner/learner_model_param/base_score",
    [NUM_CLASS] = "/learner/learner_model_param/num_class",
    [NUM_FEATURE] = "/learner/learner_model_param/num_feature",
    [NUM_TARGET] = "/learner/learner_model_param/num_target",
};

struct texts {
    char **items;
    size_t count;
    size_t capacity;
};

struct loader {
    struct pgb_model *model;
    const char *source;
    pgb_status status;
    pgb_error *error;

    char path[256];          /* the keys that lead here, as "/learner/objective/name" */
    size_t ends[MOST_DEPTH]; /* where each open object's own path ends */
    size_t depth;
    enum pgb_tree_array array; /* the one being read, or PGB_TREE_ARRAY_COUNT */
    uint32_t lengths[PGB_TREE_ARRAY_COUNT];

    char *settings[SETTING_COUNT];
    struct texts names;
    struct texts outputs;
};

static pgb_status refuse(const struct loader *loader, const char *why)
{
    return PGB_FAIL(loader->error, PGB_ERROR_DATA,
                    "%s is not a model that pageboost can use: %s; give a file that 'pageboost "
                    "train' wrote",
                    loader->source, why);
}

static int proceed(struct loader *loader, pgb_status status)
{
    loader->status = status;
    return status == PGB_OK;
}

static bool at(const struct loader *loader, const char *path)
{
    return strcmp(loader->path, path) == 0;
}

static pgb_status append(struct texts *list, const char *text, size_t length, pgb_error *error)
{
    PGB_TRY(pgb_grow(&list->items, &list->capacity, list->count + 1, sizeof *list->items, error));
    list->items[list->count] = NULL;
    return pgb_set_text(&list->items[list->count++], text, length, error);
}

static pgb_status store_element(struct loader *loader, const char *text, size_t length)
{
    struct pgb_model *model = loader->model;
    const uint32_t index = loader->lengths[loader->array]++;
    float real = 0;
    uint64_t whole = 0;
    const bool no_child = length == 2 && memcmp(text, "-1", 2) == 0;
    if (pgb_tree_arrays[loader->array].holds_floats
            ? !pgb_parse_float(text, length, &real) || !isfinite(real)
            : !no_child && (!pgb_parse_count(text, length, &whole) || whole > INT32_MAX))
        return refuse(loader, "a tree holds a number that is out of range");
    const struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    if (index == tree->node_count)
        PGB_TRY(pgb_model_add_node(model, loader->error));
    pgb_model_pace(model, tree->root + index);

    struct pgb_node *node = &model->nodes[tree->root + index];
    struct pgb_node_stats *stats = &model->stats[tree->root + index];
    float *const reals[PGB_TREE_ARRAY_COUNT] = {
        [PGB_BASE_WEIGHTS] = &stats->weight,
        [PGB_LOSS_CHANGES] = &stats->gain,
        [PGB_SPLIT_CONDITIONS] = &node->value,
        [PGB_SUM_HESSIAN] = &stats->hessian,
    };
    /* Parents follow from children, so until check_tree their place holds the right child. */
    uint32_t *const wholes[PGB_TREE_ARRAY_COUNT] = {
        [PGB_LEFT_CHILDREN] = &node->left,
        [PGB_RIGHT_CHILDREN] = &stats->parent,
        [PGB_SPLIT_INDICES] = &node->feature,
    };
    if (reals[loader->array])
        *reals[loader->array] = real;
    if (wholes[loader->array])
        *wholes[loader->array] = (uint32_t)whole;
    if (loader->array == PGB_DEFAULT_LEFT)
        node->missing_left = (uint16_t)pgb_min(whole, 2);
    if (loader->array == PGB_SPLIT_TYPE && whole != 0)
        return refuse(loader, "it has categorical splits");
    return PGB_OK;
}

static pgb_status store(struct loader *loader, const char *text, size_t length)
{
    if (loader->array != PGB_TREE_ARRAY_COUNT)
        return store_element(loader, text, length);
    if (at(loader, "/learner/feature_names"))
        return append(&loader->names, text, length, loader->error);
    if (at(loader, "/learner/gradient_booster/model/tree_info"))
        return append(&loader->outputs, text, length, loader->error);
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        if (at(loader, SETTING_PATHS[setting]))
            return pgb_set_text(&loader->settings[setting], text, length, loader->error);
    return PGB_OK;
}

static pgb_status check_tree(struct loader *loader)
{
    struct pgb_model *model = loader->model;
    const struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    for (int array = 0; array < PGB_TREE_ARRAY_COUNT; array++)
        if (tree->node_count == 0 || loader->lengths[array] != tree->node_count)
            return refuse(loader, "a tree's arrays are absent or differ in length");
    struct pgb_node *nodes = model->nodes + tree->root;
    struct pgb_node_stats *stats = model->stats + tree->root;
    /* Backwards, so that a child's own right child has been checked when it learns its parent. */
    for (uint32_t node = tree->node_count; node-- > 0;) {
        pgb_model_pace(model, tree->root + node);
        const uint32_t left = nodes[node].left;
        const uint32_t right = stats[node].parent;
        stats[node].parent = 0;
        if (nodes[node].missing_left > 1 ||
            (left ? left <= node || right != left + 1 || right >= tree->node_count : right != 0))
            return refuse(loader, "a tree's nodes are not linked in order");
        if (left)
            stats[left].parent = stats[right].parent = node;
    }
    return PGB_OK;
}

static int on_number(void *loader, const char *text, size_t length)
{
    return proceed(loader, store(loader, text, length));
}

static int on_string(void *loader, const unsigned char *text, size_t length)
{
    return on_number(loader, (const char *)text, length);
}

static int on_object(void *context)
{
    struct loader *loader = context;
    if (loader->depth == MOST_DEPTH)
        return proceed(loader, refuse(loader, "it is nested too deeply"));
    loader->ends[loader->depth++] = strlen(loader->path);
    if (!at(loader, TREES))
        return true;
    memset(loader->lengths, 0, sizeof loader->lengths);
    return proceed(loader, pgb_model_add_tree(loader->model, 0, loader->error));
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    struct loader *loader = context;
    const size_t end = loader->ends[loader->depth - 1];
    loader->path[end] = '\0';
    const bool in_tree = at(loader, TREES);
    snprintf(loader->path + end, sizeof loader->path - end, "/%.*s", (int)pgb_min(length, 64), key);
    loader->array = in_tree ? 0 : PGB_TREE_ARRAY_COUNT;
    while (loader->array < PGB_TREE_ARRAY_COUNT &&
           strcmp(loader->path + end + 1, pgb_tree_arrays[loader->array].key) != 0)
        loader->array++;
    return true;
}

static int on_object_end(void *context)
{
    struct loader *loader = context;
    loader->path[loader->ends[--loader->depth]] = '\0';
    loader->array = PGB_TREE_ARRAY_COUNT;
    return !at(loader, TREES) || proceed(loader, check_tree(loader));
}

static pgb_status parse(struct loader *loader, FILE *file)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_object_end,
    };
    yajl_handle parser = yajl_alloc(&callbacks, NULL, loader);
    if (!parser)
        return PGB_OUT_OF_MEMORY(loader->error);
    unsigned char chunk[1 << 14];
    yajl_status parsed = yajl_status_ok;
    while (parsed == yajl_status_ok && !feof(file) && !ferror(file))
        parsed = yajl_parse(parser, chunk, fread(chunk, 1, sizeof chunk, file));
    if (ferror(file))
        loader->status = PGB_FAIL_SYSTEM(loader->error, errno, "read", loader->source);
    else if (parsed == yajl_status_error ||
             (parsed == yajl_status_ok && yajl_complete_parse(parser) == yajl_status_error))
        loader->status = refuse(loader, "it is not JSON, or is cut short");
    yajl_free(parser);
    return loader->status;
}

static uint64_t count_in(const char *text)
{
    uint64_t count = 0;
    return text && pgb_parse_count(text, strlen(text), &count) ? count : UINT64_MAX;
}

static pgb_status settle_task(const struct loader *loader)
{
    struct pgb_model *model = loader->model;
    char *const *settings = loader->settings;
    if (settings[VERSION] && count_in(settings[VERSION]) != PGB_MODEL_VERSION)
        return PGB_FAIL(loader->error, PGB_ERROR_DATA,
                        "%s has model format %.20s, and this pageboost reads %d; upgrade it",
                        loader->source, settings[VERSION], PGB_MODEL_VERSION);
    if (!settings[BOOSTER_NAME] || strcmp(settings[BOOSTER_NAME], "gbtree") != 0 ||
        !settings[OBJECTIVE])
        return refuse(loader, "it holds no gbtree booster");
    enum pgb_objective objective = 0;
    while (strcmp(settings[OBJECTIVE], pgb_objectives[objective].name) != 0)
        if (++objective == PGB_OBJECTIVE_COUNT)
            return refuse(loader, "its objective is not one that pageboost has");

    const bool classes = pgb_objectives[objective].labels == PGB_CLASS;
    const uint64_t outputs = classes ? count_in(settings[NUM_CLASS]) : 1;
    if (outputs < 1U + classes || outputs > PGB_MAX_OUTPUTS || count_in(settings[NUM_TARGET]) != 1)
        return refuse(loader, "its number of classes or targets is out of range");
    model->task = (struct pgb_task){.objective = objective, .outputs = (uint32_t)outputs};
    model->parallel_trees = 1;
    PGB_TRY(PGB_NEW(model->base_scores, outputs, loader->error));

    const char *score = settings[BASE_SCORE] ? settings[BASE_SCORE] : "";
    score += *score == '[';
    if (!pgb_parse_float(score, strcspn(score, "]"), model->base_scores) ||
        !pgb_is_base_score(objective, model->base_scores[0]))
        return refuse(loader, "its base_score is not one number in the objective's range");
    for (uint32_t output = 1; output < outputs; output++)
        model->base_scores[output] = model->base_scores[0];
    return PGB_OK;
}

/* The names that XGBoost's own field cannot carry: percent-encoded, and joined by commas. */
static pgb_status decode_names(struct loader *loader)
{
    for (char *rest = loader->settings[NAMES]; rest;) {
        char *name = strsep(&rest, ",");
        size_t length = 0;
        for (const char *letter = name; *letter; letter++) {
            const bool escaped = *letter == '%' && letter[1] && letter[2];
            name[length++] =
                (char)(escaped ? strtol((char[]){letter[1], letter[2], 0}, NULL, 16) : *letter);
            letter += escaped ? 2 : 0;
        }
        PGB_TRY(append(&loader->names, name, length, loader->error));
    }
    return PGB_OK;
}

static pgb_status settle_columns(const struct loader *loader)
{
    struct pgb_columns *columns = &loader->model->columns;
    const uint64_t features = count_in(loader->settings[NUM_FEATURE]);
    if (features < 1 || features > PGB_MAX_COLUMNS ||
        (loader->names.count && loader->names.count != features))
        return refuse(loader, "its number of features is out of range, or not that of their names");
    PGB_TRY(pgb_columns_create(columns, (uint32_t)features, loader->error));
    for (uint32_t feature = 0; feature < loader->names.count; feature++)
        PGB_TRY(pgb_column_set(&columns->features[feature], loader->names.items[feature], feature,
                               loader->error));
    if (!loader->settings[POSITIONS])
        return PGB_OK;
    const uint64_t width = count_in(loader->settings[TABLE_WIDTH]);
    char *rest = loader->settings[POSITIONS];
    for (uint32_t feature = 0; feature < features; feature++) {
        const uint64_t position = count_in(strsep(&rest, ","));
        if (position >= width || width > PGB_MAX_COLUMNS)
            return refuse(loader, "pageboost_positions does not fit its features");
        columns->features[feature].position = (uint32_t)position;
    }
    columns->table_width = (uint32_t)width;
    return PGB_OK;
}

static pgb_status settle_trees(const struct loader *loader)
{
    struct pgb_model *model = loader->model;
    if (loader->outputs.count != model->tree_count)
        return refuse(loader, "tree_info does not match the trees");
    for (size_t tree = 0; tree < model->tree_count; tree++) {
        const uint64_t output = count_in(loader->outputs.items[tree]);
        if (output >= model->task.outputs)
            return refuse(loader, "a tree belongs to a class that it does not have");
        model->trees[tree].output = (uint32_t)output;
    }
    for (size_t node = 0; node < model->node_count; node++) {
        pgb_model_pace(model, node);
        if (model->nodes[node].left && model->nodes[node].feature >= model->columns.feature_count)
            return refuse(loader, "a tree splits on a feature that it does not have");
    }
    return PGB_OK;
}

static pgb_status load(struct loader *loader, const struct pgb_params *params, FILE *file)
{
    PGB_TRY(PGB_NEW(loader->model, 1, loader->error));
    PGB_TRY(pgb_model_allow(loader->model, pgb_params_host_budget(params) / PGB_LOADED_MODEL_PARTS,
                            params->text.scratch, loader->error));
    PGB_TRY(parse(loader, file));
    PGB_TRY(settle_task(loader));
    PGB_TRY(decode_names(loader));
    PGB_TRY(settle_columns(loader));
    return settle_trees(loader);
}

static void free_texts(struct texts *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

pgb_status pgb_model_load(const pgb_params *params, const char *path, pgb_model **model,
                          pgb_error *error)
{
    *model = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return PGB_FAIL_SYSTEM(error, errno, "open", path);
    struct loader loader = {.source = path, .error = error, .array = PGB_TREE_ARRAY_COUNT};
    const pgb_status status = load(&loader, params, file);
    fclose(file);
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        free(loader.settings[setting]);
    free_texts(&loader.names);
    free_texts(&loader.outputs);
    if (status == PGB_OK)
        *model = loader.model;
    else
        pgb_model_free(loader.model);
    return status;
}
