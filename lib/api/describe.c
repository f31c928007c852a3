/* The public calls that describe data. */
#include "base/sized.h"
#include "pagefile/shards.h"

static const char *name_of(const struct pgb_column *column)
{
    return column->name ? column->name : "";
}

static const char *name_if_present(const struct pgb_column *column)
{
    return column->position == PGB_NO_COLUMN ? NULL : name_of(column);
}

void pgb_data_describe(const pgb_data *data, pgb_data_info *info)
{
    const struct pgb_pagefile *pagefile = &data->pagefile;
    const struct pgb_columns *columns = &pagefile->schema.columns;
    pgb_data_info whole = {
        .format_version = pagefile->version ? pagefile->version : PGB_PAGEFILE_VERSION,
        .features = columns->feature_count,
        .max_bin = pagefile->schema.max_bin,
        .row_bytes = pgb_schema_row_bytes(&pagefile->schema),
        .rows = pagefile->rows,
        .pages = pagefile->page_count,
        .stored_bytes = pagefile->pages_bytes,
        .label = name_of(&columns->label),
        .weight = name_if_present(&columns->weight),
        .label_min = pagefile->labels.least.label,
        .label_max = pagefile->labels.greatest.label,
        .label_mean = pagefile->labels.weighted_sum / pagefile->labels.weight_sum,
        .groups = pagefile->groups,
        .base_margins = columns->base_margin_count,
        .label_texts = columns->label.levels.count,
        .distinct_labels = pagefile->labels.distinct_count,
        .columns = columns->table_width,
        .label_column = columns->label.position,
        .group = name_if_present(&columns->group),
        .upper_label = name_if_present(&columns->upper_label),
    };
    PGB_FILL_SIZED(info, whole);
}

const char *pgb_data_class_name(const pgb_data *data, size_t number)
{
    const struct pgb_levels *classes = &data->pagefile.schema.columns.label.levels;
    return number < classes->count ? classes->texts[number] : NULL;
}

const char *pgb_data_category_name(const pgb_data *data, size_t feature, size_t number)
{
    const struct pgb_columns *columns = &data->pagefile.schema.columns;
    if (feature >= columns->feature_count || number >= columns->features[feature].levels.count)
        return NULL;
    return columns->features[feature].levels.texts[number];
}

pgb_status pgb_data_describe_feature(const pgb_data *data, size_t index, pgb_feature_info *info)
{
    const struct pgb_schema *schema = &data->pagefile.schema;
    if (index >= schema->columns.feature_count)
        return PGB_ERROR_USAGE;
    pgb_feature_info whole = {
        .name = name_of(&schema->columns.features[index]),
        .bins = schema->fields[index].bins,
        .bits = schema->fields[index].bits,
        .has_missing = schema->fields[index].has_missing,
        .categorical = schema->fields[index].categorical,
        .column = schema->columns.features[index].position,
    };
    PGB_FILL_SIZED(info, whole);
    return PGB_OK;
}
