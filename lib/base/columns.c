/* Making, copying and comparing a table's columns. */
#include "base/columns.h"

#include <string.h>

pgb_status pgb_column_set(struct pgb_column *column, const char *name, uint32_t position,
                          pgb_error *error)
{
    column->position = position;
    if (name)
        return pgb_set_text(&column->name, name, strlen(name), error);
    free(column->name);
    column->name = NULL;
    return PGB_OK;
}

pgb_status pgb_columns_create(struct pgb_columns *columns, uint32_t feature_count, pgb_error *error)
{
    PGB_TRY(PGB_NEW(columns->features, feature_count, error));
    columns->table_width = feature_count;
    columns->feature_count = feature_count;
    columns->label.position = PGB_NO_COLUMN;
    columns->weight.position = PGB_NO_COLUMN;
    for (uint32_t feature = 0; feature < feature_count; feature++)
        columns->features[feature].position = feature;
    return PGB_OK;
}

pgb_status pgb_columns_copy(struct pgb_columns *copy, const struct pgb_columns *columns,
                            pgb_error *error)
{
    PGB_TRY(pgb_columns_create(copy, columns->feature_count, error));
    copy->table_width = columns->table_width;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        const struct pgb_column *column = &columns->features[feature];
        PGB_TRY(pgb_column_set(&copy->features[feature], column->name, column->position, error));
    }
    PGB_TRY(pgb_column_set(&copy->label, columns->label.name, columns->label.position, error));
    return pgb_column_set(&copy->weight, columns->weight.name, columns->weight.position, error);
}

void pgb_columns_close(struct pgb_columns *columns)
{
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        free(columns->features[feature].name);
    free(columns->features);
    free(columns->label.name);
    free(columns->weight.name);
    *columns = (struct pgb_columns){0};
}

uint32_t pgb_columns_first_difference(const struct pgb_columns *a, const struct pgb_columns *b)
{
    for (uint32_t feature = 0; feature < a->feature_count; feature++) {
        const char *one = a->features[feature].name;
        const char *other = b->features[feature].name;
        if (one && other && strcmp(one, other) != 0)
            return feature;
    }
    return PGB_NO_COLUMN;
}
