/* Opens the reference ("like") whose columns and cuts new data reuses. A model becomes a data set
 * without rows, with the model's features and categories, and its split thresholds as cuts. */
#include <float.h>

#include "api/select.h"
#include "ingest/pack.h"
#include "train/checkpoint.h"
#include "train/initial_model.h"

struct threshold {
    uint32_t feature;
    float value;
};

struct thresholds {
    struct threshold *items;
    size_t count;
    size_t capacity;
};

static int compare_thresholds(const void *one, const void *other)
{
    const struct threshold *a = one;
    const struct threshold *b = other;
    if (a->feature != b->feature)
        return a->feature < b->feature ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

static void sort_distinct(struct thresholds *list)
{
    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_thresholds);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++)
        if (compare_thresholds(&list->items[kept - 1], &list->items[i]) != 0)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Collects the model's distinct split thresholds, sorted by feature and value. Duplicates are
 * removed whenever the list fills, so it stays small however large the model is. */
static pgb_status list_thresholds(struct thresholds *list, const struct pgb_model *model,
                                  pgb_error *error)
{
    for (size_t i = 0; i < model->node_count; i++) {
        pgb_model_trim_memory(model, i);
        const struct pgb_node *node = &model->nodes[i];
        if (!pgb_needs_cut(node))
            continue;
        if (list->count == list->capacity) {
            sort_distinct(list);
            PGB_TRY(pgb_grow(&list->items, &list->capacity, 2 * list->count + 1,
                             sizeof *list->items, error));
        }
        /* Adding zero turns -0 into +0. */
        list->items[list->count++] = (struct threshold){node->feature, node->value + 0.0F};
    }
    sort_distinct(list);
    return PGB_OK;
}

static pgb_status make_cuts(struct pgb_schema *schema, const struct thresholds *list,
                            pgb_error *error)
{
    const struct threshold *end = list->items + list->count;
    for (const struct threshold *at = list->items; at < end; at++) {
        struct pgb_field *field = &schema->fields[at->feature];
        if (field->bins == PGB_MAX_BINS)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "the model has too many thresholds for feature %u to fit in %d bins; "
                            "give its margins as @{base_margin} to a new model",
                            at->feature, PGB_MAX_BINS);
        if (!field->categorical)
            field->bins = (uint16_t)(pgb_max(field->bins, 1) + 1);
    }
    PGB_TRY(pgb_schema_allocate_cuts(schema, error));
    uint32_t bin = 0;
    for (const struct threshold *at = list->items; at < end; at++) {
        bin = at > list->items && at[-1].feature == at->feature ? bin + 1 : 1;
        if (!schema->fields[at->feature].categorical)
            pgb_schema_cuts(schema, at->feature)[bin] = at->value;
    }
    return PGB_OK;
}

/* Copies the model's columns into `schema`, except numeric class names, so that such labels are
 * read as plain numbers. Data to score the model on has the label, weight and so on of its
 * training, by name. In other data, parameters locate them. */
static pgb_status copy_columns(struct pgb_schema *schema, const struct pgb_model *model,
                               bool is_scored, pgb_error *error)
{
    struct pgb_columns features = model->columns;
    struct pgb_column *roles[] = {&features.label, &features.weight, &features.upper_label,
                                  &features.group};
    for (size_t i = 0; i < PGB_COUNT_OF(roles); i++) {
        roles[i]->name = is_scored ? roles[i]->name : NULL;
        roles[i]->position = roles[i]->name ? features.table_width : PGB_NO_COLUMN;
    }
    features.base_margin_count = is_scored ? features.base_margin_count : 0;
    if (features.label.levels.numeric)
        features.label =
            (struct pgb_column){.name = features.label.name, .position = features.label.position};
    PGB_TRY(pgb_columns_copy(&schema->columns, &features, error));
    for (uint32_t i = 0; i < features.extra_label_count; i++)
        PGB_TRY(pgb_column_set(&schema->columns.extra_labels[i],
                               is_scored ? features.extra_labels[i].name : NULL,
                               features.label.position, error));
    PGB_TRY(pgb_schema_allocate(schema, 0, error));
    for (uint32_t feature = 0; feature < features.feature_count; feature++) {
        const struct pgb_column *column = &features.features[feature];
        if (column->levels.count > PGB_MAX_BINS)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "feature %u of the model has more than %d categories, too many to "
                            "pack; continue it with XGBoost",
                            feature, PGB_MAX_BINS);
        schema->fields[feature] = (struct pgb_field){.categorical = column->categorical,
                                                     .bins = (uint16_t)column->levels.count};
    }
    return PGB_OK;
}

static pgb_status like_model(const struct pgb_model *model, const char *path,
                             enum pgb_like_kind kind, pgb_data **like, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*like, 1, error));
    struct pgb_pagefile *pagefile = &(*like)->pagefile;
    (*like)->kind = kind;
    pagefile->file.descriptor = -1;
    PGB_TRY(pgb_copy_text(&pagefile->file.name, path, error));
    PGB_TRY(copy_columns(&pagefile->schema, model, kind == PGB_LIKE_SCORED, error));
    struct thresholds list = {0};
    pgb_status status = list_thresholds(&list, model, error);
    if (status == PGB_OK)
        status = make_cuts(&pagefile->schema, &list, error);
    free(list.items);
    return status;
}

static pgb_status like_model_file(const pgb_params *params, const char *path, pgb_data **like,
                                  pgb_error *error)
{
    pgb_model *model = NULL;
    PGB_TRY(pgb_model_load(params, path, &model, error));
    const pgb_status status = like_model(model, path, PGB_LIKE_MODEL, like, error);
    pgb_model_free(model);
    return status;
}

/* If the checkpoint has format version 1, uses its model as the reference. Such runs parsed dates
 * as categories and NA as missing, and the model records how each column was parsed. */
static pgb_status like_checkpoint(const pgb_params *params, pgb_data **like, pgb_error *error)
{
    const char *path = params->text.checkpoint;
    struct pgb_checkpoint checkpoint = {0};
    pgb_status status = pgb_checkpoint_read(&checkpoint, params, path, error);
    if (status == PGB_OK && checkpoint.model && checkpoint.version == 1)
        status = like_model(checkpoint.model, path, PGB_LIKE_CHECKPOINT, like, error);
    pgb_checkpoint_close(&checkpoint);
    return status;
}

static pgb_status find_like(const pgb_params *params, pgb_data **like, pgb_error *error)
{
    const struct pgb_texts *given = &params->text;
    const struct pgb_params low_memory = pgb_low_memory_params(params);
    if (given->like) {
        bool is_packed = false;
        PGB_TRY(pgb_is_pagefile(given->like, &is_packed, error));
        return is_packed ? pgb_data_load(given->like, like, error)
                         : like_model_file(&low_memory, given->like, like, error);
    }
    if (params->resume && given->checkpoint)
        PGB_TRY(like_checkpoint(&low_memory, like, error));
    return !*like && given->xgb_model ? like_model_file(&low_memory, given->xgb_model, like, error)
                                      : PGB_OK;
}

pgb_status pgb_data_like_model(const pgb_model *model, pgb_data **like, pgb_error *error)
{
    return pgb_free_data_on_failure(like,
                                    like_model(model, "the model", PGB_LIKE_SCORED, like, error));
}

pgb_status pgb_data_like(const pgb_params *params, pgb_data **like, pgb_error *error)
{
    *like = NULL;
    return pgb_free_data_on_failure(like, find_like(params, like, error));
}
