/* Follows the keys of a model's JSON, and hands each value to the part of the loader that wants it.
 */
#include <errno.h>
#include <yajl/yajl_parse.h>

#include "model/loader.h"
#include "model/objective_json.h"

enum {
    MOST_DEPTH = 16
};

#define ATTRIBUTES "/learner/attributes"
#define BOOSTER "/learner/gradient_booster"
#define ENCODINGS BOOSTER "/model/cats/enc"
#define OBJECTIVE "/learner/objective/"
#define PARAMETERS "/learner/learner_model_param"
#define TREES BOOSTER "/model/trees"

struct parser;
typedef pgb_status take_fn(struct parser *parser, const char *text, size_t length);

struct parser {
    struct pgb_loader *loader;
    pgb_status status;
    char path[256];          /* the keys that lead here, as "/learner/objective/name" */
    size_t ends[MOST_DEPTH]; /* where each open object's own path ends */
    size_t depth;
    take_fn *take; /* for the values of the last key, or NULL */
    size_t target; /* which setting or array that fills, or the offset of a list in the loader */
};

static pgb_status take_element(struct parser *parser, const char *text, size_t length)
{
    return pgb_loader_take_element(parser->loader, parser->target, text, length);
}

static pgb_status take_setting(struct parser *parser, const char *text, size_t length)
{
    struct pgb_loader *loader = parser->loader;
    return pgb_set_text(&loader->settings[parser->target], text, length, loader->error);
}

static pgb_status take_objective(struct parser *parser, const char *text, size_t length)
{
    const struct pgb_loader *loader = parser->loader;
    const char *key = strrchr(parser->path, '/') + 1;
    char *value = NULL;
    pgb_status status = pgb_set_text(&value, text, length, loader->error);
    if (status == PGB_OK && !pgb_read_objective_setting(&loader->model->task, key, value))
        status = PGB_UNUSABLE(loader,
                              "its objective's %s is '%.64s', which pageboost does not have; "
                              "predict with XGBoost",
                              key, value);
    free(value);
    return status;
}

static pgb_status append_number(const struct parser *parser, double number)
{
    struct pgb_numbers *list = (void *)((char *)parser->loader + parser->target);
    PGB_TRY(pgb_grow(&list->items, &list->capacity, list->count + 1, sizeof number,
                     parser->loader->error));
    list->items[list->count++] = number;
    return PGB_OK;
}

static pgb_status take_number(struct parser *parser, const char *text, size_t length)
{
    double number = 0;
    if (pgb_is_nan_literal(text, length) || !pgb_parse_double(text, length, &number))
        return PGB_REFUSE_MODEL(parser->loader, "it has text where a number belongs");
    return append_number(parser, number);
}

static pgb_status take_type(struct parser *parser, const char *text, size_t length)
{
    return append_number(parser, length == 1 && *text == 'c');
}

static pgb_status take_name(struct parser *parser, const char *text, size_t length)
{
    return pgb_levels_add(&parser->loader->names, text, length, parser->loader->error);
}

static pgb_status take_encoded(struct parser *parser, const char *text, size_t length)
{
    return pgb_loader_take_encoded(parser->loader, text, length);
}

static pgb_status take_utf8(struct parser *parser, const char *text, size_t length)
{
    parser->loader->encoding.declares_utf8 = true;
    return take_encoded(parser, text, length);
}

static pgb_status take_leaf_size(struct parser *parser, const char *text, size_t length)
{
    uint64_t size = 0;
    if (pgb_parse_count(text, length, &size) && size <= 1)
        return PGB_OK;
    return PGB_UNUSABLE(parser->loader, "it has vector leaves; train it with %s",
                        "multi_strategy=one_output_per_tree");
}

#define LIST(field) offsetof(struct pgb_loader, field)

static const struct route {
    const char *path;
    take_fn *take;
    size_t target;
} routes[] = {
    {ATTRIBUTES "/pageboost_version", take_setting, PGB_SETTING_VERSION},
    {ATTRIBUTES "/pageboost_table_width", take_setting, PGB_SETTING_TABLE_WIDTH},
    {ATTRIBUTES "/pageboost_positions", take_setting, PGB_SETTING_POSITIONS},
    {ATTRIBUTES "/pageboost_names", take_setting, PGB_SETTING_NAMES},
    {ATTRIBUTES "/pageboost_classes", take_setting, PGB_SETTING_CLASSES},
    {ATTRIBUTES "/pageboost_margin_positions", take_setting, PGB_SETTING_MARGIN_POSITIONS},
    {ATTRIBUTES "/pageboost_margin_names", take_setting, PGB_SETTING_MARGIN_NAMES},
    {ATTRIBUTES "/pageboost_missing", take_setting, PGB_SETTING_MISSING},
    {ATTRIBUTES "/pageboost_date_format", take_setting, PGB_SETTING_DATE_FORMAT},
    {ATTRIBUTES "/pageboost_times", take_setting, PGB_SETTING_TIMES},
    {ATTRIBUTES "/pageboost_spelling", take_setting, PGB_SETTING_SPELLING},
    {ATTRIBUTES "/pageboost_absent", take_setting, PGB_SETTING_ABSENT},
    {ATTRIBUTES "/pageboost_index_base", take_setting, PGB_SETTING_INDEX_BASE},
    {ATTRIBUTES "/pageboost_least_index", take_setting, PGB_SETTING_LEAST_INDEX},
    {ATTRIBUTES "/pageboost_weighted", take_setting, PGB_SETTING_WEIGHTED},
    {ATTRIBUTES "/pageboost_intercepts", take_setting, PGB_SETTING_INTERCEPTS},
    {ATTRIBUTES "/pageboost_tree_correlation", take_setting, PGB_SETTING_TREE_CORRELATION},
    {ATTRIBUTES "/best_iteration", take_setting, PGB_SETTING_BEST_ITERATION},
    {ATTRIBUTES "/best_score", take_setting, PGB_SETTING_BEST_SCORE},
    {ATTRIBUTES "/scikit_learn", take_setting, PGB_SETTING_ESTIMATOR},
    {"/learner/feature_names", take_name, 0},
    {"/learner/feature_types", take_type, LIST(categorical)},
    {PARAMETERS "/base_score", take_setting, PGB_SETTING_BASE_SCORE},
    {PARAMETERS "/num_class", take_setting, PGB_SETTING_NUM_CLASS},
    {PARAMETERS "/num_feature", take_setting, PGB_SETTING_NUM_FEATURE},
    {PARAMETERS "/num_target", take_setting, PGB_SETTING_NUM_TARGET},
    {BOOSTER "/name", take_setting, PGB_SETTING_BOOSTER},
    {BOOSTER "/model/gbtree_model_param/num_parallel_tree", take_setting,
     PGB_SETTING_PARALLEL_TREES},
    {BOOSTER "/model/iteration_indptr", take_number, LIST(round_starts)},
    {BOOSTER "/model/tree_info", take_number, LIST(tree_outputs)},
    {BOOSTER "/model/weight_drop", take_number, LIST(tree_weights)},
    {BOOSTER "/weight_drop", take_number, LIST(tree_weights)},
    {ENCODINGS "/offsets", take_number, LIST(encoding.offsets)},
    {ENCODINGS "/values", take_encoded, 0},
    {ENCODINGS "/utf8_bytes", take_utf8, 0},
    {TREES "/tree_param/size_leaf_vector", take_leaf_size, 0},
};

static bool at(const struct parser *parser, const char *path)
{
    return strcmp(parser->path, path) == 0;
}

static struct route route_of(const struct parser *parser, bool in_tree)
{
    for (size_t array = 0; in_tree && array < PGB_TREE_ARRAY_COUNT; array++)
        if (strcmp(parser->path + sizeof TREES, pgb_tree_arrays[array].key) == 0)
            return (struct route){.take = take_element, .target = array};
    for (size_t i = 0; i < PGB_COUNT_OF(routes); i++)
        if (at(parser, routes[i].path))
            return routes[i];
    const bool in_objective = strncmp(parser->path, OBJECTIVE, strlen(OBJECTIVE)) == 0;
    return (struct route){.take = in_objective ? take_objective : NULL};
}

static int proceed(struct parser *parser, pgb_status status)
{
    parser->status = status;
    return status == PGB_OK;
}

static int on_number(void *context, const char *text, size_t length)
{
    struct parser *parser = context;
    return !parser->take || proceed(parser, parser->take(parser, text, length));
}

static int on_string(void *parser, const unsigned char *text, size_t length)
{
    return on_number(parser, (const char *)text, length);
}

static int on_object(void *context)
{
    struct parser *parser = context;
    if (parser->depth == MOST_DEPTH)
        return proceed(parser, PGB_REFUSE_MODEL(parser->loader, "it is nested too deeply"));
    parser->ends[parser->depth++] = strlen(parser->path);
    return !at(parser, TREES) || proceed(parser, pgb_loader_start_tree(parser->loader));
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    struct parser *parser = context;
    const size_t end = parser->ends[parser->depth - 1];
    parser->path[end] = '\0';
    const bool in_tree = at(parser, TREES);
    snprintf(parser->path + end, sizeof parser->path - end, "/%.*s", (int)pgb_min(length, 64), key);
    /* A dart booster is a gbtree one in a wrapper. */
    if (at(parser, BOOSTER "/gbtree"))
        parser->path[end] = '\0';
    const struct route route = route_of(parser, in_tree);
    parser->take = route.take;
    parser->target = route.target;
    return true;
}

static int on_object_end(void *context)
{
    struct parser *parser = context;
    parser->path[parser->ends[--parser->depth]] = '\0';
    parser->take = NULL;
    if (at(parser, ENCODINGS))
        return proceed(parser, pgb_loader_end_encoding(parser->loader));
    return !at(parser, TREES) || proceed(parser, pgb_loader_end_tree(parser->loader));
}

/* Its first key starts with the type of its length, where JSON has a quote. */
static bool is_ubjson(const unsigned char *bytes, size_t count)
{
    return count >= 2 && bytes[0] == '{' && bytes[1] && strchr("iUIlL", bytes[1]);
}

/* XGBoost 2.1 writes a bare NaN, which is not JSON, as the threshold of a categorical split. It
 * is replaced a byte at a time, since it may lie across two chunks, by a spelling of zero that
 * no writer uses. */
struct nan_filter {
    bool in_string;
    bool escaped;
    size_t matched; /* letters of a NaN */
};

static void replace_nans(struct nan_filter *filter, unsigned char *bytes, size_t count)
{
    for (unsigned char *byte = bytes; byte < bytes + count; byte++) {
        if (filter->in_string) {
            filter->in_string = filter->escaped || *byte != '"';
            filter->escaped = !filter->escaped && *byte == '\\';
        } else if (*byte == (unsigned char)"NaN"[filter->matched]) {
            *byte = (unsigned char)PGB_NAN_LITERAL[filter->matched];
            filter->matched = (filter->matched + 1) % strlen("NaN");
        } else if (filter->matched > 0) {
            *byte = '?'; /* so that what was not JSON does not become it */
        } else {
            filter->in_string = *byte == '"';
        }
    }
}

static pgb_status feed(struct parser *parser, yajl_handle json, FILE *file)
{
    const struct pgb_loader *loader = parser->loader;
    unsigned char chunk[1 << 14];
    size_t count = fread(chunk, 1, sizeof chunk, file);
    if (is_ubjson(chunk, count))
        return PGB_UNUSABLE(loader, "it is UBJSON; have XGBoost load it and %s",
                            "save it under a name that ends in .json");
    yajl_status parsed = yajl_status_ok;
    struct nan_filter filter = {0};
    for (; count > 0; count = fread(chunk, 1, sizeof chunk, file)) {
        replace_nans(&filter, chunk, count);
        if ((parsed = yajl_parse(json, chunk, count)) != yajl_status_ok)
            break;
    }
    if (ferror(file))
        return PGB_FAIL_SYSTEM(loader->error, errno, "read", loader->source);
    if (parsed == yajl_status_ok)
        parsed = yajl_complete_parse(json);
    return parsed == yajl_status_error ? PGB_REFUSE_MODEL(loader, "it is not JSON, or is cut short")
                                       : parser->status;
}

pgb_status pgb_loader_parse(struct pgb_loader *loader, FILE *file)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_object_end,
    };
    struct parser parser = {.loader = loader};
    yajl_handle json = yajl_alloc(&callbacks, NULL, &parser);
    if (!json)
        return PGB_OUT_OF_MEMORY(loader->error);
    const pgb_status status = feed(&parser, json, file);
    yajl_free(json);
    return status;
}
