/* Checks the values of categorical features, and sorts their categories, and the label's classes,
 * into the order that a page file stores. */
#include <math.h>

#include "base/number.h"
#include "ingest/steps.h"
#include "pagefile/writer.h"

pgb_status pgb_level_order_begin(struct pgb_level_order *level_order, struct pgb_schema *schema,
                                 const struct pgb_schema *like, pgb_error *error)
{
    struct pgb_columns *columns = &schema->columns;
    size_t capacity = 0;
    if (like && columns->label.levels.count == 0)
        PGB_TRY(pgb_column_copy_type(&columns->label, &like->columns.label, error));
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        struct pgb_column *column = &columns->features[feature];
        if (like)
            PGB_TRY(pgb_column_copy_type(column, &like->columns.features[feature], error));
        schema->fields[feature].categorical = column->categorical;
        if (!column->categorical || (level_order->reader_adds_levels && column->levels.count > 0))
            continue;
        PGB_TRY(pgb_grow(&level_order->features, &capacity, level_order->feature_count + 1,
                         sizeof *level_order->features, error));
        level_order->features[level_order->feature_count++] = feature;
    }
    return PGB_OK;
}

/* Checks one value of a feature, and adds bins for it if it is a new category number. Returns NULL,
 * or the text of an error. A number that training never saw gets a bin too, because treating it as
 * missing could send it down another branch than prediction does. */
static const char *check_category(struct pgb_schema *schema, uint32_t feature, float value)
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

static pgb_status check_cell(struct pgb_schema *schema, const struct pgb_batch *batch,
                             uint64_t first_row, size_t row, uint32_t feature, float value,
                             pgb_error *error)
{
    const char *fault = check_category(schema, feature, value);
    if (!fault)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s, feature %u: %s %s",
                    pgb_row_origin(batch, first_row, row).text, feature, pgb_float_text(value).text,
                    fault);
}

pgb_status pgb_check_sparse_values(const struct pgb_level_order *level_order,
                                   struct pgb_schema *schema, const struct pgb_sentinels *sentinels,
                                   const struct pgb_batch *batch, uint64_t first_row,
                                   pgb_error *error)
{
    for (size_t row = 0; row < batch->rows && level_order->feature_count > 0; row++) {
        const struct pgb_cells cells = pgb_batch_cells(batch, schema->columns.feature_count, row);
        for (size_t cell = 0; cell < cells.count; cell++) {
            const uint32_t feature = pgb_cell_feature(cells, cell);
            if (!pgb_is_sentinel(sentinels, feature, cells.values[cell]))
                PGB_TRY(
                    check_cell(schema, batch, first_row, row, feature, cells.values[cell], error));
        }
    }
    return PGB_OK;
}

static bool counts_are_valid(const struct pgb_level_order *level_order, struct pgb_schema *schema,
                             const struct pgb_value_counts *counts)
{
    bool valid = true;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        valid &= !isinf(pgb_bits_float(counts[feature].largest)) && !counts[feature].has_non_code;
    for (uint32_t i = 0; valid && i < level_order->feature_count; i++) {
        const uint32_t feature = level_order->features[i];
        valid = counts[feature].present == 0 ||
                !check_category(schema, feature, pgb_bits_float(counts[feature].largest));
    }
    return valid;
}

/* The counts show whether any value is wrong. Only then are the rows searched for the first. */
pgb_status pgb_check_dense_values(const struct pgb_level_order *level_order,
                                  struct pgb_schema *schema, struct pgb_dense *dense,
                                  const struct pgb_batch *batch, uint64_t first_row,
                                  pgb_error *error)
{
    if (counts_are_valid(level_order, schema, dense->converter.counts))
        return PGB_OK;
    struct pgb_value_block block = {0};
    for (size_t first = 0; first < batch->rows; first += block.rows) {
        PGB_TRY(pgb_dense_inspect(dense, batch, first, &block, error));
        for (size_t row = 0; row < block.rows; row++) {
            for (uint32_t feature = 0; feature < block.features; feature++)
                if (isinf(pgb_block_column(block, feature)[row]))
                    return pgb_refuse_infinity(first_row + first + row, feature, error);
            for (uint32_t i = 0; i < level_order->feature_count; i++) {
                const uint32_t feature = level_order->features[i];
                PGB_TRY(check_cell(schema, batch, first_row, first + row, feature,
                                   pgb_block_column(block, feature)[row], error));
            }
        }
    }
    return PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
}

static int compare_level_numbers(const void *a, const void *b, void *context)
{
    const struct pgb_levels *levels = context;
    return pgb_compare_levels(levels->texts[*(const uint32_t *)a],
                              levels->texts[*(const uint32_t *)b], levels->numeric);
}

/* Adds the categories of `read` to `sorted` in sorted order, and sets each one's new number in
 * `ranks`. Categories with equal text become one. `order` is working space. */
static pgb_status rank_levels(struct pgb_levels *sorted, const struct pgb_levels *read,
                              uint32_t *order, uint32_t *ranks, pgb_error *error)
{
    for (uint32_t level = 0; level < read->count; level++)
        order[level] = level;
    qsort_r(order, read->count, sizeof *order, compare_level_numbers, (void *)read);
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

pgb_status pgb_sort_feature_levels(struct pgb_level_order *level_order, struct pgb_schema *schema,
                                   const struct pgb_columns *read, pgb_error *error)
{
    const uint32_t features = schema->columns.feature_count;
    PGB_TRY(PGB_NEW(level_order->ranks, features + 1, error));
    level_order->rank_count = features + 1;
    PGB_TRY(PGB_NEW(level_order->read_counts, features, error));
    for (uint32_t feature = 0; feature < features; feature++) {
        struct pgb_column *column = &schema->columns.features[feature];
        PGB_TRY(sort_column(column, &read->features[feature], &level_order->ranks[feature], error));
        level_order->read_counts[feature] = read->features[feature].levels.count;
        schema->fields[feature].categorical = column->categorical;
        if (column->levels.count > 0)
            schema->fields[feature].bins = (uint16_t)pgb_min(column->levels.count, PGB_MAX_BINS);
    }
    return PGB_OK;
}

pgb_status pgb_sort_all_levels(struct pgb_level_order *level_order, struct pgb_schema *schema,
                               const struct pgb_columns *read, pgb_error *error)
{
    struct pgb_column *label =
        &schema->columns.label; /* holds the training data's classes, if any */
    PGB_TRY(pgb_sort_feature_levels(level_order, schema, read, error));
    if (label->levels.count > 0 && label->levels.count == read->label.levels.count)
        return PGB_OK;
    return sort_column(label, &read->label, &level_order->ranks[level_order->rank_count - 1],
                       error);
}

void pgb_level_order_close(struct pgb_level_order *level_order)
{
    for (uint32_t column = 0; column < level_order->rank_count; column++)
        free(level_order->ranks[column]);
    free((void *)level_order->ranks);
    free(level_order->read_counts);
    free(level_order->features);
    *level_order = (struct pgb_level_order){0};
}
