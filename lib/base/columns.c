/* Creates, copies and compares the descriptions of a table's columns. */
#include "base/columns.h"

#include <stdio.h>

#include "base/number.h"
#include "base/text.h"

pgb_status pgb_column_set(struct pgb_column *column, const char *name, uint32_t position,
                          pgb_error *error)
{
    column->position = position;
    return pgb_copy_text(&column->name, name, error);
}

bool pgb_is_list_element(const struct pgb_column *column, const char *list, uint64_t *element)
{
    const char *name = column->name;
    const size_t length = strlen(list);
    return name && strncmp(name, list, length) == 0 && name[length] == '_' &&
           pgb_parse_count(name + length + 1, strlen(name + length + 1), element);
}

pgb_status pgb_columns_create(struct pgb_columns *columns, uint32_t feature_count, pgb_error *error)
{
    PGB_TRY(PGB_NEW(columns->features, feature_count, error));
    columns->table_width = feature_count;
    columns->feature_count = feature_count;
    columns->label.position = PGB_NO_COLUMN;
    columns->weight.position = PGB_NO_COLUMN;
    columns->upper_label.position = PGB_NO_COLUMN;
    columns->group.position = PGB_NO_COLUMN;
    for (uint32_t feature = 0; feature < feature_count; feature++)
        columns->features[feature].position = feature;
    return PGB_OK;
}

static pgb_status add_columns(struct pgb_column **columns, uint32_t *count, uint32_t wanted,
                              pgb_error *error)
{
    if (wanted > 0)
        PGB_TRY(PGB_NEW(*columns, wanted, error));
    while (*count < wanted)
        (*columns)[(*count)++].position = PGB_NO_COLUMN;
    return PGB_OK;
}

pgb_status pgb_columns_add_base_margins(struct pgb_columns *columns, uint32_t count,
                                        pgb_error *error)
{
    return add_columns(&columns->base_margins, &columns->base_margin_count, count, error);
}

pgb_status pgb_columns_add_extra_labels(struct pgb_columns *columns, uint32_t count,
                                        pgb_error *error)
{
    return add_columns(&columns->extra_labels, &columns->extra_label_count, count, error);
}

pgb_status pgb_check_label_count(size_t count, bool has_upper_label, pgb_error *error)
{
    if (count > PGB_MAX_OUTPUTS)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "a row cannot have %zu labels; give at most %d",
                        count, PGB_MAX_OUTPUTS);
    if (count > 1 && has_upper_label)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{label_upper_bound} is for one label, and there are %zu; give one",
                        count);
    return PGB_OK;
}

bool pgb_same_labels(const struct pgb_columns *a, const struct pgb_columns *b)
{
    bool same = a->extra_label_count == b->extra_label_count;
    for (uint32_t target = 0; same && target < pgb_label_count(a); target++) {
        const char *one = pgb_label_column(a, target)->name;
        const char *other = pgb_label_column(b, target)->name;
        same = !one || !other || strcmp(one, other) == 0;
    }
    return same;
}

static void print_quoted(FILE *stream, const char *name)
{
    fputc('"', stream);
    for (; *name; name++)
        fprintf(stream, strchr("\"\\", *name) ? "\\%c" : "%c", *name);
    fputc('"', stream);
}

pgb_status pgb_spell_labels(const struct pgb_columns *columns, char **text, pgb_error *error)
{
    size_t length = 0;
    *text = NULL;
    if (!columns->label.name && columns->label.position == PGB_NO_COLUMN)
        return PGB_OK;
    FILE *stream = open_memstream(text, &length);
    if (!stream)
        return PGB_OUT_OF_MEMORY(error);
    for (uint32_t target = 0; target < pgb_label_count(columns); target++) {
        const struct pgb_column *label = pgb_label_column(columns, target);
        fputs(target > 0 ? "," : "", stream);
        if (!label->name)
            fprintf(stream, "%u", label->position);
        else if (columns->extra_label_count > 0 && strpbrk(label->name, ",'\""))
            print_quoted(stream, label->name);
        else
            fputs(label->name, stream);
    }
    const bool printed = !ferror(stream);
    return fclose(stream) == 0 && printed && *text ? PGB_OK : PGB_OUT_OF_MEMORY(error);
}

/* The capacity of `texts` is not stored: the array doubles whenever `count` is a power of two. */
pgb_status pgb_levels_add(struct pgb_levels *levels, const char *text, size_t length,
                          pgb_error *error)
{
    size_t capacity = levels->count;
    if ((capacity & (capacity - 1)) == 0)
        PGB_TRY(
            pgb_grow(&levels->texts, &capacity, pgb_max(2 * capacity, 1), sizeof(char *), error));
    levels->texts[levels->count] = NULL;
    PGB_TRY(pgb_set_text(&levels->texts[levels->count], text, length, error));
    levels->count++;
    return PGB_OK;
}

pgb_status pgb_levels_add_list(struct pgb_levels *names, const char *list, pgb_error *error)
{
    char *copy = NULL;
    pgb_status status = pgb_copy_text(&copy, list, error);
    for (char *rest = copy; rest && status == PGB_OK;) {
        const char *name = pgb_next_name(&rest);
        status = pgb_levels_add(names, name, strlen(name), error);
    }
    free(copy);
    return status;
}

pgb_status pgb_levels_copy(struct pgb_levels *copy, const struct pgb_levels *levels,
                           pgb_error *error)
{
    pgb_levels_close(copy);
    copy->numeric = levels->numeric;
    copy->integer_type = levels->integer_type;
    for (uint32_t level = 0; level < levels->count; level++)
        PGB_TRY(pgb_levels_add(copy, levels->texts[level], strlen(levels->texts[level]), error));
    return PGB_OK;
}

void pgb_levels_close(struct pgb_levels *levels)
{
    for (uint32_t level = 0; level < levels->count; level++)
        free(levels->texts[level]);
    free((void *)levels->texts);
    *levels = (struct pgb_levels){0};
}

bool pgb_features_have_levels(const struct pgb_columns *columns)
{
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        if (columns->features[feature].levels.count > 0)
            return true;
    return false;
}

static uint64_t level_bytes(const struct pgb_levels *levels)
{
    uint64_t bytes = 0;
    for (uint32_t level = 0; level < levels->count; level++)
        bytes += strlen(levels->texts[level]) + PGB_LEVEL_BYTES;
    return bytes;
}

uint64_t pgb_columns_level_bytes(const struct pgb_columns *columns)
{
    uint64_t bytes = level_bytes(&columns->label.levels);
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        bytes += level_bytes(&columns->features[feature].levels);
    return bytes;
}

pgb_status pgb_column_copy_type(struct pgb_column *copy, const struct pgb_column *column,
                                pgb_error *error)
{
    copy->categorical = column->categorical;
    copy->holds_times = column->holds_times;
    return pgb_levels_copy(&copy->levels, &column->levels, error);
}

static pgb_status copy_column(struct pgb_column *copy, const struct pgb_column *column,
                              pgb_error *error)
{
    PGB_TRY(pgb_column_copy_type(copy, column, error));
    return pgb_column_set(copy, column->name, column->position, error);
}

pgb_status pgb_columns_copy_parse_options(struct pgb_columns *columns,
                                          const struct pgb_columns *like, pgb_error *error)
{
    columns->loose_spelling = like->loose_spelling;
    columns->absent_is_zero = like->absent_is_zero;
    PGB_TRY(pgb_copy_text(&columns->date_format, like->date_format, error));
    return pgb_copy_text(&columns->missing, like->missing, error);
}

pgb_status pgb_columns_copy(struct pgb_columns *copy, const struct pgb_columns *columns,
                            pgb_error *error)
{
    PGB_TRY(pgb_columns_create(copy, columns->feature_count, error));
    copy->table_width = columns->table_width;
    copy->libsvm = columns->libsvm;
    PGB_TRY(pgb_columns_copy_parse_options(copy, columns, error));
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        PGB_TRY(copy_column(&copy->features[feature], &columns->features[feature], error));
    PGB_TRY(pgb_columns_add_base_margins(copy, columns->base_margin_count, error));
    for (uint32_t output = 0; output < columns->base_margin_count; output++)
        PGB_TRY(copy_column(&copy->base_margins[output], &columns->base_margins[output], error));
    PGB_TRY(pgb_columns_add_extra_labels(copy, columns->extra_label_count, error));
    for (uint32_t target = 0; target < pgb_label_count(columns); target++)
        PGB_TRY(
            copy_column(pgb_label_column(copy, target), pgb_label_column(columns, target), error));
    PGB_TRY(copy_column(&copy->upper_label, &columns->upper_label, error));
    PGB_TRY(copy_column(&copy->group, &columns->group, error));
    return copy_column(&copy->weight, &columns->weight, error);
}

static void close_columns(struct pgb_column *columns, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        free(columns[i].name);
        pgb_levels_close(&columns[i].levels);
    }
}

void pgb_columns_close(struct pgb_columns *columns)
{
    close_columns(columns->features, columns->feature_count);
    close_columns(columns->base_margins, columns->base_margin_count);
    close_columns(&columns->label, 1);
    close_columns(columns->extra_labels, columns->extra_label_count);
    close_columns(&columns->upper_label, 1);
    close_columns(&columns->group, 1);
    close_columns(&columns->weight, 1);
    free(columns->features);
    free(columns->base_margins);
    free(columns->extra_labels);
    free(columns->missing);
    free(columns->date_format);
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

const char *pgb_columns_differing_option(const struct pgb_columns *a, const struct pgb_columns *b)
{
    if (a->libsvm.is_libsvm && b->libsvm.is_libsvm && a->libsvm.index_base != b->libsvm.index_base)
        return "@{index_base}";
    if (strcmp(a->missing ? a->missing : "", b->missing ? b->missing : "") != 0)
        return "@{missing}";
    return a->absent_is_zero != b->absent_is_zero ? "@{absent}" : NULL;
}

uint32_t pgb_columns_inner_index(const struct pgb_columns *columns, uint32_t outer_index)
{
    if (!pgb_columns_have_gaps(columns))
        return outer_index < columns->feature_count ? outer_index : PGB_NO_COLUMN;
    uint32_t feature = 0;
    for (uint32_t count = columns->feature_count; count > 1; count -= count / 2)
        feature += columns->features[feature + count / 2].position <= outer_index ? count / 2 : 0;
    return columns->features[feature].position == outer_index ? feature : PGB_NO_COLUMN;
}

pgb_status pgb_columns_name_by_position(struct pgb_columns *columns, pgb_error *error)
{
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        struct pgb_column *column = &columns->features[feature];
        char name[16];
        snprintf(name, sizeof name, "f%u", column->position);
        PGB_TRY(pgb_column_set(column, name, column->position, error));
    }
    return PGB_OK;
}
