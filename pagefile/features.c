/* Makes masks of the features to keep, and applies them to a schema. */
#include "pagefile/features.h"

#include "base/number.h"
#include "base/text.h"

uint32_t pgb_find_column(const struct pgb_column *columns, uint32_t count, const char *text)
{
    for (uint32_t i = 0; i < count; i++)
        if (columns[i].name && strcmp(columns[i].name, text) == 0)
            return i;
    uint64_t position = 0;
    if (!pgb_parse_count(text, strlen(text), &position))
        return PGB_NO_COLUMN;
    for (uint32_t i = 0; i < count; i++)
        if (columns[i].position == position)
            return i;
    return PGB_NO_COLUMN;
}

pgb_status pgb_drop_feature(const struct pgb_schema *schema, uint32_t feature, uint8_t **selected,
                            pgb_error *error)
{
    if (!*selected) {
        PGB_TRY(PGB_NEW(*selected, pgb_feature_mask_bytes(schema), error));
        memset(*selected, 0xff, pgb_feature_mask_bytes(schema));
    }
    (*selected)[feature / 8] &= (uint8_t) ~(1U << feature % 8);
    return PGB_OK;
}

static pgb_status clear_listed(const struct pgb_pagefile *file, char *list, uint8_t **selected,
                               pgb_error *error)
{
    const struct pgb_columns *columns = &file->schema.columns;
    uint32_t left = columns->feature_count;
    while (list) {
        const char *text = pgb_next_name(&list);
        const uint32_t feature = pgb_find_column(columns->features, columns->feature_count, text);
        if (feature == PGB_NO_COLUMN)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{drop} has '%.200s', which is not a feature of %s; 'pageboost info' "
                            "lists them",
                            text, file->file.name);
        left -= pgb_has_feature(*selected, feature);
        PGB_TRY(pgb_drop_feature(&file->schema, feature, selected, error));
    }
    if (left == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{drop} names every feature of %s; keep at least one", file->file.name);
    return PGB_OK;
}

pgb_status pgb_drop_features(const struct pgb_pagefile *file, const char *drop, uint8_t **selected,
                             pgb_error *error)
{
    if (!drop)
        return PGB_OK;
    if (file->schema.columns.libsvm.is_libsvm)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{drop} cannot take effect on %s, which was LIBSVM text, whose entries are "
            "all features; leave it out",
            file->file.name);
    char *list = NULL;
    PGB_TRY(pgb_copy_text(&list, drop, error));
    const pgb_status status = clear_listed(file, list, selected, error);
    free(list);
    return status;
}

pgb_status pgb_match_features(const struct pgb_pagefile *file, const struct pgb_columns *wanted,
                              uint8_t **selected, pgb_error *error)
{
    const struct pgb_columns *own = &file->schema.columns;
    const bool by_name = pgb_columns_are_named(own) && pgb_columns_are_named(wanted);
    /* Without names, a position means the same column only in tables of the same width. */
    if (wanted->feature_count >= own->feature_count || own->libsvm.is_libsvm ||
        (!by_name && own->table_width != wanted->table_width))
        return PGB_OK;
    PGB_TRY(PGB_NEW(*selected, pgb_feature_mask_bytes(&file->schema), error));
    const struct pgb_column *next = wanted->features;
    const struct pgb_column *end = next + wanted->feature_count;
    for (uint32_t feature = 0; feature < own->feature_count && next < end; feature++) {
        const struct pgb_column *column = &own->features[feature];
        if (by_name ? strcmp(column->name, next->name) == 0 : column->position == next->position) {
            pgb_add_feature(*selected, feature);
            next++;
        }
    }
    if (next < end) {
        free(*selected);
        *selected = NULL;
    }
    return PGB_OK;
}

uint32_t pgb_schema_select_features(struct pgb_schema *schema, const uint8_t *selected)
{
    struct pgb_columns *columns = &schema->columns;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        if (!pgb_has_feature(selected, feature)) {
            free(columns->features[feature].name);
            pgb_levels_close(&columns->features[feature].levels);
            continue;
        }
        columns->features[count] = columns->features[feature];
        schema->fields[count] = schema->fields[feature];
        schema->first_cuts[count++] = schema->first_cuts[feature];
    }
    const uint32_t removed = columns->feature_count - count;
    columns->feature_count = count;
    return removed;
}
