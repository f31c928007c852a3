/* See saver.h. */
#include <errno.h>
#include <string.h>

#include "model/saver.h"

enum {
    INT64_ARRAY = 15 /* XGBoost's number for the type that pandas gives whole numbers */
};

/* XGBoost forbids these in a feature's name, or misreads their escapes. */
static bool is_awkward(char letter)
{
    return (unsigned char)letter < ' ' || letter == '[' || letter == ']' || letter == '<';
}

static bool xgboost_takes_names(const struct pgb_columns *columns)
{
    if (!pgb_columns_are_named(columns) || pgb_columns_have_gaps(columns))
        return false;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        for (const char *letter = columns->features[feature].name; *letter; letter++)
            if (is_awkward(*letter))
                return false;
    return true;
}

/* Percent-encoded to plain ASCII, so that a text in any encoding comes back whole. */
static void print_encoded(FILE *stream, const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        fprintf(stream, *byte < ' ' || *byte > '~' || strchr(",%", *byte) ? "%%%02X" : "%c", *byte);
}

static void print_position(FILE *stream, const void *columns, size_t index)
{
    fprintf(stream, "%u", ((const struct pgb_column *)columns)[index].position);
}

static void print_name(FILE *stream, const void *columns, size_t index)
{
    print_encoded(stream, ((const struct pgb_column *)columns)[index].name);
}

static void print_level(FILE *stream, const void *levels, size_t index)
{
    print_encoded(stream, ((const struct pgb_levels *)levels)->texts[index]);
}

static void print_text(FILE *stream, const void *text, size_t index)
{
    print_encoded(stream, text);
}

static void print_times(FILE *stream, const void *table, size_t index)
{
    const struct pgb_columns *columns = table;
    const char *comma = "";
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        if (!columns->features[feature].holds_times)
            continue;
        fprintf(stream, "%s%u", comma, feature);
        comma = ",";
    }
}

static void put_times(struct pgb_json *json, const struct pgb_columns *columns)
{
    bool any = false;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        any |= columns->features[feature].holds_times;
    if (any)
        pgb_json_list_text(json, "pageboost_times", print_times, columns, 1);
}

static void put_rules(struct pgb_json *json, const struct pgb_columns *columns)
{
    const struct pgb_libsvm_origin *libsvm = &columns->libsvm;
    if (columns->missing)
        pgb_json_list_text(json, "pageboost_missing", print_text, columns->missing, 1);
    if (columns->date_format)
        pgb_json_list_text(json, "pageboost_date_format", print_text, columns->date_format, 1);
    if (columns->loose_spelling)
        pgb_json_text(json, "pageboost_spelling", "loose");
    if (columns->absent_is_zero || libsvm->is_libsvm)
        pgb_json_text(json, "pageboost_absent", columns->absent_is_zero ? "zero" : "missing");
    if (!libsvm->is_libsvm)
        return;
    pgb_json_count_text(json, "pageboost_index_base", libsvm->index_base);
    pgb_json_count_text(json, "pageboost_least_index", libsvm->least_index);
    if (libsvm->weighted)
        pgb_json_text(json, "pageboost_weighted", "true");
}

void pgb_put_column_attributes(struct pgb_json *json, const struct pgb_columns *columns)
{
    const uint32_t features = columns->feature_count;
    const uint32_t margins = columns->base_margin_count;
    const struct pgb_levels *classes = &columns->label.levels;
    pgb_json_count_text(json, "pageboost_table_width", columns->table_width);
    pgb_json_list_text(json, "pageboost_positions", print_position, columns->features, features);
    put_rules(json, columns);
    put_times(json, columns);
    if (pgb_columns_are_named(columns) && !pgb_columns_have_gaps(columns) &&
        !xgboost_takes_names(columns))
        pgb_json_list_text(json, "pageboost_names", print_name, columns->features, features);
    if (classes->count > 0)
        pgb_json_list_text(json, "pageboost_classes", print_level, classes, classes->count);
    if (margins > 0)
        pgb_json_list_text(json, "pageboost_margin_positions", print_position,
                           columns->base_margins, margins);
    if (margins > 0 && columns->base_margins[0].name)
        pgb_json_list_text(json, "pageboost_margin_names", print_name, columns->base_margins,
                           margins);
}

void pgb_put_features(struct pgb_json *json, const struct pgb_columns *columns)
{
    const struct pgb_column *const end = columns->features + columns->feature_count;
    const bool named = xgboost_takes_names(columns);
    bool typed = false;
    pgb_json_array(json, "feature_names");
    for (const struct pgb_column *feature = columns->features; feature < end; feature++) {
        typed |= feature->categorical;
        if (named)
            pgb_json_text(json, NULL, feature->name);
    }
    pgb_json_end_array(json);
    pgb_json_array(json, "feature_types");
    for (const struct pgb_column *feature = columns->features; typed && feature < end; feature++)
        pgb_json_text(json, NULL, feature->categorical ? "c" : "float");
    pgb_json_end_array(json);
}

static bool parse_integer(const char *text, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end > text && !*end && errno == 0;
}

static bool are_integers(const struct pgb_levels *levels)
{
    int64_t value = 0;
    for (uint32_t level = 0; level < levels->count; level++)
        if (!parse_integer(levels->texts[level], &value))
            return false;
    return levels->numeric && levels->count > 0;
}

static void put_integers(struct pgb_json *json, const struct pgb_levels *levels)
{
    pgb_json_integer(json, "type", INT64_ARRAY);
    pgb_json_array(json, "values");
    int64_t value = 0;
    for (uint32_t level = 0; level < levels->count && parse_integer(levels->texts[level], &value);
         level++)
        pgb_json_integer(json, NULL, value);
    pgb_json_end_array(json);
}

static void put_bytes(struct pgb_json *json, const char *key, const struct pgb_levels *levels,
                      bool is_signed)
{
    pgb_json_array(json, key);
    for (uint32_t level = 0; level < levels->count; level++)
        for (const uint8_t *byte = (const uint8_t *)levels->texts[level]; *byte; byte++)
            pgb_json_integer(json, NULL, is_signed ? (int8_t)*byte : *byte);
    pgb_json_end_array(json);
}

static void put_texts(struct pgb_json *json, const struct pgb_levels *levels)
{
    pgb_json_array(json, "offsets");
    int64_t offset = 0;
    for (uint32_t level = 0; level < levels->count; level++) {
        if (level == 0)
            pgb_json_integer(json, NULL, 0);
        pgb_json_integer(json, NULL, offset += (int64_t)strlen(levels->texts[level]));
    }
    pgb_json_end_array(json);
    /* XGBoost 3.2 knows only the first key, which 3.5 deprecates for the second. */
    put_bytes(json, "values", levels, true);
    put_bytes(json, "utf8_bytes", levels, false);
}

static int compare_texts(const void *a, const void *b, void *texts)
{
    return strcmp(((char **)texts)[*(const uint32_t *)a], ((char **)texts)[*(const uint32_t *)b]);
}

static int compare_integers(const void *a, const void *b, void *texts)
{
    int64_t one = 0;
    int64_t other = 0;
    parse_integer(((char **)texts)[*(const uint32_t *)a], &one);
    parse_integer(((char **)texts)[*(const uint32_t *)b], &other);
    return (one > other) - (one < other);
}

/* The order that XGBoost searches a feature's levels in. */
static void put_order(struct pgb_json *json, const struct pgb_levels *levels)
{
    uint32_t *order = NULL;
    if (json->status != PGB_OK ||
        (json->status = PGB_NEW(order, levels->count, json->error)) != PGB_OK)
        return;
    for (uint32_t level = 0; level < levels->count; level++)
        order[level] = level;
    qsort_r(order, levels->count, sizeof *order,
            are_integers(levels) ? compare_integers : compare_texts, (void *)levels->texts);
    for (uint32_t level = 0; level < levels->count; level++)
        pgb_json_integer(json, NULL, order[level]);
    free(order);
}

void pgb_put_levels(struct pgb_json *json, const struct pgb_columns *columns)
{
    const struct pgb_column *const end = columns->features + columns->feature_count;
    pgb_json_object(json, "cats");
    pgb_json_array(json, "enc");
    for (const struct pgb_column *feature = columns->features; feature < end; feature++) {
        pgb_json_object(json, NULL);
        (are_integers(&feature->levels) ? put_integers : put_texts)(json, &feature->levels);
        pgb_json_end_object(json);
    }
    pgb_json_end_array(json);

    pgb_json_array(json, "feature_segments");
    int64_t levels = 0;
    pgb_json_integer(json, NULL, levels);
    for (const struct pgb_column *feature = columns->features; feature < end; feature++)
        pgb_json_integer(json, NULL, levels += feature->levels.count);
    pgb_json_end_array(json);

    pgb_json_array(json, "sorted_idx");
    for (const struct pgb_column *feature = columns->features; feature < end; feature++)
        put_order(json, &feature->levels);
    pgb_json_end_array(json);
    pgb_json_end_object(json);
}
