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

/* Whether one of the table's columns before `end` has no part in `columns`. */
static bool has_unused_column(const struct pgb_columns *columns, uint64_t end)
{
    uint64_t used = (uint64_t)(columns->weight.position < end) +
                    (columns->upper_label.position < end) + (columns->group.position < end);
    for (uint32_t target = 0; target < pgb_label_count(columns); target++)
        used += pgb_label_column(columns, target)->position < end;
    for (uint32_t output = 0; output < columns->base_margin_count; output++)
        used += columns->base_margins[output].position < end;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        used += columns->features[feature].position < end;
    return used < end;
}

/* If `feature` is named as an element of the column of lists `list`, as emb_3 is of emb, returns
 * the position that element 0 would have. Otherwise returns 0. */
static uint64_t list_start(const struct pgb_column *feature, const char *list)
{
    uint64_t element = 0;
    const bool is_element = pgb_is_list_element(feature, list, &element);
    return is_element && element < feature->position ? feature->position - element : 0;
}

/* Returns the position of the first element of the column of lists `list`, or 0 if there is none.
 * A page file does not record its lists. But their elements come after all the table's own columns,
 * among which the list is unused, and that tells them from columns such as price_1 and price_2. */
static uint64_t find_list(const struct pgb_columns *columns, const char *list)
{
    uint64_t start = 0;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        start = pgb_max(start, list_start(&columns->features[feature], list));
    const bool is_label = pgb_find_column(&columns->label, 1, list) == 0;
    return !is_label && columns->label.position < start && has_unused_column(columns, start) ? start
                                                                                             : 0;
}

static pgb_status clear_named(const struct pgb_pagefile *file, const char *text, uint8_t **selected,
                              pgb_error *error)
{
    const struct pgb_columns *columns = &file->schema.columns;
    const uint32_t found = pgb_find_column(columns->features, columns->feature_count, text);
    if (found != PGB_NO_COLUMN)
        return pgb_drop_feature(&file->schema, found, selected, error);
    const uint64_t start = find_list(columns, text);
    if (start == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{drop} has '%.200s', which is not a feature of %s; 'pageboost info' "
                        "lists them, and a column that was dropped at packing need not be named",
                        text, file->file.name);
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        if (list_start(&columns->features[feature], text) == start)
            PGB_TRY(pgb_drop_feature(&file->schema, feature, selected, error));
    return PGB_OK;
}

static pgb_status clear_listed(const struct pgb_pagefile *file, char *list, uint8_t **selected,
                               pgb_error *error)
{
    while (list)
        PGB_TRY(clear_named(file, pgb_next_name(&list), selected, error));
    uint32_t left = 0;
    for (uint32_t feature = 0; feature < file->schema.columns.feature_count; feature++)
        left += pgb_has_feature(*selected, feature);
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
