/* See coding.h. */
#include "binning/coding.h"

#include <math.h>

#include "base/number.h"

static pgb_status copy_levels(struct pgb_column *column, const struct pgb_column *from,
                              pgb_error *error)
{
    column->categorical = from->categorical;
    column->holds_times = from->holds_times;
    return pgb_levels_copy(&column->levels, &from->levels, error);
}

pgb_status pgb_coding_begin(struct pgb_coding *coding, struct pgb_schema *schema,
                            const struct pgb_schema *like, pgb_error *error)
{
    struct pgb_columns *columns = &schema->columns;
    size_t capacity = 0;
    if (like && columns->label.levels.count == 0)
        PGB_TRY(copy_levels(&columns->label, &like->columns.label, error));
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        struct pgb_column *column = &columns->features[feature];
        if (like)
            PGB_TRY(copy_levels(column, &like->columns.features[feature], error));
        schema->fields[feature].categorical = column->categorical;
        if (!column->categorical || (coding->reader_adds_levels && column->levels.count > 0))
            continue;
        PGB_TRY(pgb_grow(&coding->features, &capacity, coding->feature_count + 1,
                         sizeof *coding->features, error));
        coding->features[coding->feature_count++] = feature;
    }
    return PGB_OK;
}

/* Returns what is wrong with the value, or NULL. A number that `like` lacks gets a bin too: as a
 * missing value it could take another path than it does in prediction. */
static const char *admit(struct pgb_schema *schema, uint32_t feature, float value)
{
    struct pgb_field *field = &schema->fields[feature];
    if (!field->categorical || isnan(value))
        return NULL;
    if (value < 0 || value != truncf(value))
        return "is not a category; number the categories 0, 1, 2 and so on";
    if (value < (float)field->bins)
        return NULL;
    if (schema->columns.features[feature].levels.count > 0)
        return "is not the number of a category of the training data; give its place among the "
               "sorted texts, or NaN for a new one";
    if (value >= PGB_MAX_BINS)
        return "is beyond the last category, 65534; number them without gaps, or merge rare ones";
    field->bins = (uint16_t)(value + 1);
    return NULL;
}

pgb_status pgb_coding_admit(const struct pgb_coding *coding, struct pgb_schema *schema,
                            const struct pgb_sentinels *sentinels, const struct pgb_batch *batch,
                            uint64_t first_row, pgb_error *error)
{
    for (size_t row = 0; row < batch->rows && coding->feature_count > 0; row++) {
        const struct pgb_cells cells = pgb_batch_cells(batch, schema->columns.feature_count, row);
        const size_t count = batch->row_starts ? cells.count : coding->feature_count;
        for (size_t i = 0; i < count; i++) {
            const size_t cell = batch->row_starts ? i : coding->features[i];
            const uint32_t feature = pgb_cell_feature(cells, cell);
            if (pgb_is_sentinel(sentinels, feature, cells.values[cell]))
                continue;
            const char *fault = admit(schema, feature, cells.values[cell]);
            if (fault)
                return PGB_FAIL(error, PGB_ERROR_DATA, "%s, feature %u: %s %s",
                                pgb_row_origin(batch, first_row, row).text, feature,
                                pgb_float_text(cells.values[cell]).text, fault);
        }
    }
    return PGB_OK;
}

static int compare_numbered(const void *a, const void *b, void *context)
{
    const struct pgb_levels *levels = context;
    return pgb_compare_levels(levels->texts[*(const uint32_t *)a],
                              levels->texts[*(const uint32_t *)b], levels->numeric);
}

/* Levels with the same text share a rank. */
static pgb_status rank_levels(struct pgb_levels *sorted, const struct pgb_levels *read,
                              uint32_t *order, uint32_t *ranks, pgb_error *error)
{
    for (uint32_t level = 0; level < read->count; level++)
        order[level] = level;
    qsort_r(order, read->count, sizeof *order, compare_numbered, (void *)read);
    for (uint32_t place = 0; place < read->count; place++) {
        const char *text = read->texts[order[place]];
        if (place == 0 || strcmp(text, read->texts[order[place - 1]]) != 0)
            PGB_TRY(pgb_levels_add(sorted, text, strlen(text), error));
        ranks[order[place]] = sorted->count - 1;
    }
    return PGB_OK;
}

static pgb_status sort_column(struct pgb_column *column, const struct pgb_column *read,
                              uint32_t **ranks, pgb_error *error)
{
    pgb_levels_close(&column->levels);
    column->categorical = read->categorical;
    column->holds_times = read->holds_times;
    column->levels.numeric = read->levels.numeric;
    if (read->levels.count == 0)
        return PGB_OK;
    uint32_t *order = NULL;
    PGB_TRY(PGB_NEW(*ranks, read->levels.count, error));
    PGB_TRY(PGB_NEW(order, read->levels.count, error));
    const pgb_status status = rank_levels(&column->levels, &read->levels, order, *ranks, error);
    free(order);
    return status;
}

pgb_status pgb_coding_sort_features(struct pgb_coding *coding, struct pgb_schema *schema,
                                    const struct pgb_columns *read, pgb_error *error)
{
    const uint32_t features = schema->columns.feature_count;
    PGB_TRY(PGB_NEW(coding->ranks, features + 1, error));
    coding->rank_count = features + 1;
    for (uint32_t feature = 0; feature < features; feature++) {
        struct pgb_column *column = &schema->columns.features[feature];
        PGB_TRY(sort_column(column, &read->features[feature], &coding->ranks[feature], error));
        if (column->levels.count > PGB_MAX_BINS)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "column %u has more than %d categories; merge the rare ones, or leave "
                            "it out with --drop",
                            column->position + 1, PGB_MAX_BINS);
        schema->fields[feature].categorical = column->categorical;
        if (column->levels.count > 0)
            schema->fields[feature].bins = (uint16_t)column->levels.count;
    }
    return PGB_OK;
}

pgb_status pgb_coding_sort(struct pgb_coding *coding, struct pgb_schema *schema,
                           const struct pgb_columns *read, pgb_error *error)
{
    struct pgb_column *label = &schema->columns.label; /* has `like`'s classes, or none */
    PGB_TRY(pgb_coding_sort_features(coding, schema, read, error));
    if (label->levels.count > 0 && label->levels.count == read->label.levels.count)
        return PGB_OK;
    return sort_column(label, &read->label, &coding->ranks[coding->rank_count - 1], error);
}

void pgb_coding_close(struct pgb_coding *coding)
{
    for (uint32_t column = 0; column < coding->rank_count; column++)
        free(coding->ranks[column]);
    free((void *)coding->ranks);
    free(coding->features);
    *coding = (struct pgb_coding){0};
}
