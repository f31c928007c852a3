/* Writes the names of a model's categories, in the form that XGBoost gives them. */
#include <errno.h>

#include "model/format.h"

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

/* XGBoost refuses a frame whose categories have another type than the model's. So a loaded model
 * keeps its type, unless continued training has added a category that does not fit it. */
static int integer_type(const struct pgb_levels *levels)
{
    if (levels->integer_type == 0)
        return PGB_INT64_CATEGORIES;
    const int place = levels->integer_type - PGB_INT8_CATEGORIES;
    const bool is_signed = place % 2 == 0;
    const int64_t most = INT64_MAX >> (63 - pgb_min((8U << place / 2) - is_signed, 63));
    for (uint32_t level = 0; level < levels->count; level++) {
        int64_t value = 0;
        parse_integer(levels->texts[level], &value);
        if (value > most || value < (is_signed ? -most - 1 : 0))
            return PGB_INT64_CATEGORIES;
    }
    return levels->integer_type;
}

static void put_integers(struct pgb_json *json, const struct pgb_levels *levels)
{
    pgb_json_integer(json, "type", integer_type(levels));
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

static void put_strings(struct pgb_json *json, const struct pgb_levels *levels)
{
    pgb_json_array(json, "offsets");
    int64_t offset = 0;
    for (uint32_t level = 0; level < levels->count; level++) {
        if (level == 0)
            pgb_json_integer(json, NULL, 0);
        pgb_json_integer(json, NULL, offset += (int64_t)strlen(levels->texts[level]));
    }
    pgb_json_end_array(json);
    /* Write both keys: XGBoost 3.2 reads only "values", and 3.5 replaces it with "utf8_bytes". */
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

/* Writes the indices that sort a feature's category names, which XGBoost uses for lookup. */
static void put_sorted_indices(struct pgb_json *json, const struct pgb_levels *levels)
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

void pgb_put_category_names(struct pgb_json *json, const struct pgb_columns *columns)
{
    const struct pgb_column *const end = columns->features + columns->feature_count;
    pgb_json_object(json, "cats");
    pgb_json_array(json, "enc");
    for (const struct pgb_column *feature = columns->features; feature < end; feature++) {
        pgb_json_object(json, NULL);
        (are_integers(&feature->levels) ? put_integers : put_strings)(json, &feature->levels);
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
        put_sorted_indices(json, &feature->levels);
    pgb_json_end_array(json);
    pgb_json_end_object(json);
}
