/* Streams a model's JSON or UBJSON, and dispatches each value to a handler by its key path. */
#include <errno.h>

#include "base/ubjson.h"
#include "model/loader.h"
#include "objective/objective.h"

enum {
    MAX_DEPTH = 16
};

#define ATTRIBUTES "/learner/attributes"
#define BOOSTER "/learner/gradient_booster"
#define ENCODINGS BOOSTER "/model/cats/enc"
#define OBJECTIVE "/learner/objective/"
#define PARAMETERS "/learner/learner_model_param"
#define TREES BOOSTER "/model/trees"

struct parser;
typedef pgb_status value_fn(struct parser *parser, const char *text, size_t length);

struct parser {
    struct pgb_loader *loader;
    pgb_status status;
    char path[256];         /* the current key path, such as "/learner/objective/name" */
    size_t ends[MAX_DEPTH]; /* length of `path` at each enclosing object */
    size_t depth;
    value_fn *handle; /* handler for the current key's values, or NULL */
    size_t target;    /* the handler's setting, tree array, or list offset in pgb_loader */
};

static pgb_status handle_element(struct parser *parser, const char *text, size_t length)
{
    return pgb_loader_add_element(parser->loader, parser->target, text, length);
}

static pgb_status handle_setting(struct parser *parser, const char *text, size_t length)
{
    struct pgb_loader *loader = parser->loader;
    return pgb_set_text(&loader->settings[parser->target], text, length, loader->error);
}

static pgb_status handle_objective(struct parser *parser, const char *text, size_t length)
{
    const struct pgb_loader *loader = parser->loader;
    const char *key = strrchr(parser->path, '/') + 1;
    char *value = NULL;
    pgb_status status = pgb_set_text(&value, text, length, loader->error);
    if (status == PGB_OK && !pgb_read_objective_setting(&loader->model->objective, key, value))
        status = PGB_UNUSABLE(loader,
                              "its objective's %s is '%.64s', which pageboost does not support; "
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

static pgb_status handle_number(struct parser *parser, const char *text, size_t length)
{
    double number = 0;
    if (pgb_is_nan_literal(text, length) || !pgb_parse_double(text, length, &number))
        return PGB_REFUSE_MODEL(parser->loader, "it has text where a number belongs");
    return append_number(parser, number);
}

static pgb_status handle_type(struct parser *parser, const char *text, size_t length)
{
    return append_number(parser, length == 1 && *text == 'c');
}

static pgb_status handle_name(struct parser *parser, const char *text, size_t length)
{
    return pgb_levels_add(&parser->loader->names, text, length, parser->loader->error);
}

static pgb_status handle_encoded(struct parser *parser, const char *text, size_t length)
{
    return pgb_loader_add_encoded(parser->loader, text, length);
}

static pgb_status handle_integer_type(struct parser *parser, const char *text, size_t length)
{
    uint64_t type = 0;
    if (pgb_parse_count(text, length, &type) && type >= PGB_INT8_CATEGORIES &&
        type <= PGB_UINT64_CATEGORIES)
        parser->loader->encoding.integers.integer_type = (uint8_t)type;
    return PGB_OK;
}

static pgb_status handle_utf8(struct parser *parser, const char *text, size_t length)
{
    parser->loader->encoding.declares_utf8 = true;
    return handle_encoded(parser, text, length);
}

static pgb_status handle_leaf_size(struct parser *parser, const char *text, size_t length)
{
    uint64_t size = 0;
    if (!pgb_parse_count(text, length, &size) || size > PGB_MAX_OUTPUTS)
        return PGB_REFUSE_MODEL(parser->loader, "a tree's size_leaf_vector is out of range");
    parser->loader->leaf_size = pgb_max(size, 1);
    return PGB_OK;
}

#define LIST(field) offsetof(struct pgb_loader, field)

static const struct handler {
    const char *path;
    value_fn *handle;
    size_t target;
} handlers[] = {
    {ATTRIBUTES "/pageboost_version", handle_setting, PGB_SETTING_VERSION},
    {ATTRIBUTES "/pageboost_table_width", handle_setting, PGB_SETTING_TABLE_WIDTH},
    {ATTRIBUTES "/pageboost_positions", handle_setting, PGB_SETTING_POSITIONS},
    {ATTRIBUTES "/pageboost_names", handle_setting, PGB_SETTING_NAMES},
    {ATTRIBUTES "/pageboost_label", handle_setting, PGB_SETTING_LABEL},
    {ATTRIBUTES "/pageboost_weight", handle_setting, PGB_SETTING_WEIGHT},
    {ATTRIBUTES "/pageboost_label_upper_bound", handle_setting, PGB_SETTING_UPPER_LABEL},
    {ATTRIBUTES "/pageboost_group", handle_setting, PGB_SETTING_GROUP},
    {ATTRIBUTES "/pageboost_classes", handle_setting, PGB_SETTING_CLASSES},
    {ATTRIBUTES "/pageboost_margin_positions", handle_setting, PGB_SETTING_MARGIN_POSITIONS},
    {ATTRIBUTES "/pageboost_margin_names", handle_setting, PGB_SETTING_MARGIN_NAMES},
    {ATTRIBUTES "/pageboost_missing", handle_setting, PGB_SETTING_MISSING},
    {ATTRIBUTES "/pageboost_date_format", handle_setting, PGB_SETTING_DATE_FORMAT},
    {ATTRIBUTES "/pageboost_times", handle_setting, PGB_SETTING_TIMES},
    {ATTRIBUTES "/pageboost_spelling", handle_setting, PGB_SETTING_SPELLING},
    {ATTRIBUTES "/pageboost_absent", handle_setting, PGB_SETTING_ABSENT},
    {ATTRIBUTES "/pageboost_index_base", handle_setting, PGB_SETTING_INDEX_BASE},
    {ATTRIBUTES "/pageboost_least_index", handle_setting, PGB_SETTING_LEAST_INDEX},
    {ATTRIBUTES "/pageboost_weighted", handle_setting, PGB_SETTING_WEIGHTED},
    {ATTRIBUTES "/pageboost_intercepts", handle_setting, PGB_SETTING_INTERCEPTS},
    {ATTRIBUTES "/pageboost_tree_correlation", handle_setting, PGB_SETTING_TREE_CORRELATION},
    {ATTRIBUTES "/best_iteration", handle_setting, PGB_SETTING_BEST_ITERATION},
    {ATTRIBUTES "/best_score", handle_setting, PGB_SETTING_BEST_SCORE},
    {ATTRIBUTES "/scikit_learn", handle_setting, PGB_SETTING_ESTIMATOR},
    {"/learner/feature_names", handle_name, 0},
    {"/learner/feature_types", handle_type, LIST(categorical)},
    {PARAMETERS "/base_score", handle_setting, PGB_SETTING_BASE_SCORE},
    {PARAMETERS "/num_class", handle_setting, PGB_SETTING_NUM_CLASS},
    {PARAMETERS "/num_feature", handle_setting, PGB_SETTING_NUM_FEATURE},
    {PARAMETERS "/num_target", handle_setting, PGB_SETTING_NUM_TARGET},
    {BOOSTER "/name", handle_setting, PGB_SETTING_BOOSTER},
    {BOOSTER "/model/gbtree_model_param/num_parallel_tree", handle_setting,
     PGB_SETTING_PARALLEL_TREES},
    {BOOSTER "/model/iteration_indptr", handle_number, LIST(round_starts)},
    {BOOSTER "/model/tree_info", handle_number, LIST(tree_outputs)},
    {BOOSTER "/model/weight_drop", handle_number, LIST(tree_weights)},
    {BOOSTER "/weight_drop", handle_number, LIST(tree_weights)},
    {OBJECTIVE "ti+", handle_number, LIST(better_bias)},
    {OBJECTIVE "tj-", handle_number, LIST(worse_bias)},
    {ENCODINGS "/offsets", handle_number, LIST(encoding.offsets)},
    {ENCODINGS "/type", handle_integer_type, 0},
    {ENCODINGS "/values", handle_encoded, 0},
    {ENCODINGS "/utf8_bytes", handle_utf8, 0},
    {TREES "/tree_param/size_leaf_vector", handle_leaf_size, 0},
};

static bool path_is(const struct parser *parser, const char *path)
{
    return strcmp(parser->path, path) == 0;
}

static struct handler find_handler(const struct parser *parser, bool in_tree)
{
    for (size_t array = 0; in_tree && array < PGB_TREE_ARRAY_COUNT; array++)
        if (strcmp(parser->path + sizeof TREES, pgb_tree_arrays[array].key) == 0)
            return (struct handler){.handle = handle_element, .target = array};
    for (size_t i = 0; i < PGB_COUNT_OF(handlers); i++)
        if (path_is(parser, handlers[i].path))
            return handlers[i];
    const bool in_objective = strncmp(parser->path, OBJECTIVE, strlen(OBJECTIVE)) == 0;
    return (struct handler){.handle = in_objective ? handle_objective : NULL};
}

static int record_status(struct parser *parser, pgb_status status)
{
    parser->status = status;
    return status == PGB_OK;
}

static int on_number(void *context, const char *text, size_t length)
{
    struct parser *parser = context;
    return !parser->handle || record_status(parser, parser->handle(parser, text, length));
}

static int on_string(void *parser, const unsigned char *text, size_t length)
{
    return on_number(parser, (const char *)text, length);
}

static int on_object(void *context)
{
    struct parser *parser = context;
    if (parser->depth == MAX_DEPTH)
        return record_status(parser, PGB_REFUSE_MODEL(parser->loader, "it is nested too deeply"));
    parser->ends[parser->depth++] = strlen(parser->path);
    return !path_is(parser, TREES) || record_status(parser, pgb_loader_start_tree(parser->loader));
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    struct parser *parser = context;
    const size_t end = parser->ends[parser->depth - 1];
    parser->path[end] = '\0';
    const bool in_tree = path_is(parser, TREES);
    snprintf(parser->path + end, sizeof parser->path - end, "/%.*s", (int)pgb_min(length, 64), key);
    /* A DART booster nests an ordinary one under "gbtree", so drop that key from the path. */
    if (path_is(parser, BOOSTER "/gbtree"))
        parser->path[end] = '\0';
    const struct handler handler = find_handler(parser, in_tree);
    parser->handle = handler.handle;
    parser->target = handler.target;
    return true;
}

static int on_object_end(void *context)
{
    struct parser *parser = context;
    parser->path[parser->ends[--parser->depth]] = '\0';
    parser->handle = NULL;
    if (path_is(parser, ENCODINGS))
        return record_status(parser, pgb_loader_end_encoding(parser->loader));
    return !path_is(parser, TREES) || record_status(parser, pgb_loader_end_tree(parser->loader));
}

static const yajl_callbacks CALLBACKS = {
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_object,
    .yajl_map_key = on_key,
    .yajl_end_map = on_object_end,
};

/* XGBoost 2.1 writes a bare NaN, which is invalid JSON, as the threshold of a categorical split.
 * This filter rewrites it to a placeholder number, byte by byte, since it may span two chunks. */
struct nan_filter {
    bool in_string;
    bool escaped;
    size_t matched; /* letters of "NaN" matched so far */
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
            *byte = '?'; /* keeps a partial match, such as "Nx", invalid JSON */
        } else {
            filter->in_string = *byte == '"';
        }
    }
}

/* `first` is the file's first byte, which has been read. */
static pgb_status parse_json(struct parser *parser, FILE *file, unsigned char first)
{
    const struct pgb_loader *loader = parser->loader;
    yajl_handle json = yajl_alloc(&CALLBACKS, NULL, parser);
    if (!json)
        return PGB_OUT_OF_MEMORY(loader->error);
    unsigned char chunk[1 << 14] = {first};
    yajl_status parsed = yajl_status_ok;
    struct nan_filter filter = {0};
    for (size_t count = 1; count > 0; count = fread(chunk, 1, sizeof chunk, file)) {
        replace_nans(&filter, chunk, count);
        if ((parsed = yajl_parse(json, chunk, count)) != yajl_status_ok)
            break;
    }
    if (parsed == yajl_status_ok)
        parsed = yajl_complete_parse(json);
    yajl_free(json);
    return parsed == yajl_status_error ? PGB_REFUSE_MODEL(loader, "it is not JSON, or is cut short")
                                       : parser->status;
}

static pgb_status parse_ubjson(struct parser *parser, FILE *file)
{
    switch (pgb_ubjson_parse(file, &CALLBACKS, parser, PGB_NAN_LITERAL)) {
    case PGB_UBJSON_INVALID:
        return PGB_REFUSE_MODEL(parser->loader, "it is not valid UBJSON");
    case PGB_UBJSON_CUT_SHORT:
        return PGB_REFUSE_MODEL(parser->loader, "it is UBJSON that is cut short");
    case PGB_UBJSON_OUT_OF_MEMORY:
        return PGB_OUT_OF_MEMORY(parser->loader->error);
    default:
        return parser->status;
    }
}

pgb_status pgb_loader_parse(struct pgb_loader *loader, FILE *file)
{
    struct parser parser = {.loader = loader};
    const int first = getc(file);
    const int second = ungetc(getc(file), file);
    const pgb_status status = first == '{' && pgb_is_ubjson(second)
                                  ? parse_ubjson(&parser, file)
                                  : parse_json(&parser, file, (unsigned char)first);
    return ferror(file) ? PGB_FAIL_SYSTEM(loader->error, errno, "read", loader->source) : status;
}
