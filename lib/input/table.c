/* Starts each file of a table, sends full batches to the sink, and runs the checks that need all
 * rows, such as the check for a final row of totals. */
#include "input/table.h"

#include <math.h>

#include "input/libsvm/libsvm.h"

enum {
    FEWEST_TERMS = 5,
    /* From this many nonzero labels on, a last label far above all others need only be within 2% of
     * their sum. */
    ROUNDED_TERMS = 32,
    /* From this many nonzero labels on, a total need only exceed the largest label, not twice the
     * largest. */
    MANY_TERMS = 128,
};

void pgb_totals_add(struct pgb_totals *totals, const struct pgb_batch *batch)
{
    for (size_t row = 0; row < batch->rows; row++) {
        const float size = fabsf(totals->last_label);
        totals->sum += (double)totals->last_label;
        totals->absolute_sum += (double)size;
        totals->largest = size > totals->largest ? size : totals->largest;
        totals->nonzero_rows += size > 0;
        totals->last_label = batch->labels[row];
    }
    if (batch->rows == 0)
        return;
    totals->rows += batch->rows;
    totals->last_line = batch->lines ? batch->lines[batch->rows - 1] : totals->rows - 1;
    totals->counts_rows = batch->counts_rows || !batch->lines;
    totals->source = batch->source;
}

/* Whether the last label is the sum of the others. A label can equal a sum by chance, so it must
 * also be clearly larger than every other label. */
static bool ends_in_total(const struct pgb_totals *totals)
{
    /* The tolerance allows for rows and total rounded separately, and for rounding to floats. */
    const bool stands_out = fabsf(totals->last_label) > 4 * totals->largest;
    const double relative_tolerance =
        stands_out && totals->nonzero_rows >= ROUNDED_TERMS ? 0.02 : 1e-4;
    const double tolerance = relative_tolerance * fabs(totals->sum) + 1e-7 * totals->absolute_sum;
    const float threshold = totals->largest * (totals->nonzero_rows < MANY_TERMS ? 2.0F : 1.0F);
    return totals->nonzero_rows >= FEWEST_TERMS && fabsf(totals->last_label) > threshold &&
           fabs((double)totals->last_label - totals->sum) <= tolerance;
}

pgb_status pgb_totals_check(struct pgb_totals *totals, pgb_error *error)
{
    const struct pgb_record last = {
        .source = totals->source, .line = totals->last_line, .typed = totals->counts_rows};
    if (ends_in_total(totals))
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, &last,
                           ": the last row's label, %s, is the sum of those above it, so the row "
                           "looks like a total; remove it, or if it is a real row, move it up",
                           pgb_float_text(totals->last_label).text);
    *totals = (struct pgb_totals){0};
    return PGB_OK;
}

enum {
    BATCH_BYTES = 1 << 20
};

pgb_status pgb_ids_add(struct pgb_ids *ids, const char *text, size_t length, pgb_error *error)
{
    length = strnlen(text, length);
    PGB_TRY(pgb_grow(&ids->texts, &ids->capacity, ids->used_bytes + length + 1, 1, error));
    *(char *)mempcpy(ids->texts + ids->used_bytes, text, length) = '\0';
    ids->used_bytes += length + 1;
    return PGB_OK;
}

static pgb_status send_batch(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const struct pgb_categories *categories = &table->reader.categories;
    const uint32_t label = table->columns.feature_count;
    if (input->labelled && categories->column_states[label].content == PGB_HOLDS_NUMBERS)
        pgb_totals_add(&table->totals, &table->batch);
    pgb_count_known_cells(categories, &table->batch);
    pgb_group_ids_copy_to_batch(&table->reader.group_ids, &table->batch);
    return input->sink.take(input->sink.context, &table->batch, error);
}

pgb_status pgb_table_flush(struct pgb_table *table, pgb_error *error)
{
    PGB_TRY(pgb_unusable_check(&table->reader.unusable, PGB_OK, error));
    if (table->batch.rows > 0)
        PGB_TRY(send_batch(table, error));
    table->batch.rows = 0;
    table->batch.ids.used_bytes = 0;
    return pgb_check_cancel(&table->input->params->cancel, error);
}

static size_t batch_row_bytes(const struct pgb_columns *columns)
{
    const size_t numbers = (size_t)columns->feature_count + columns->base_margin_count + 3;
    return numbers * sizeof(float) + sizeof(bool) + sizeof(uint64_t);
}

static pgb_status open_batch(struct pgb_batch *batch, const struct pgb_columns *columns,
                             size_t rows, pgb_error *error)
{
    PGB_TRY(PGB_NEW(batch->values, rows * columns->feature_count, error));
    PGB_TRY(PGB_NEW(batch->base_margins, rows * columns->base_margin_count, error));
    PGB_TRY(PGB_NEW(batch->labels, rows, error));
    PGB_TRY(PGB_NEW(batch->weights, rows, error));
    PGB_TRY(PGB_NEW(batch->upper_labels, rows, error));
    PGB_TRY(PGB_NEW(batch->starts_group, rows, error));
    return PGB_NEW(batch->lines, rows, error);
}

static pgb_status begin_table(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    PGB_TRY(pgb_binding_columns(&table->binding, input->like, &table->columns, error));
    PGB_TRY(pgb_row_reader_open(&table->reader, input, &table->columns, error));
    table->batch_capacity = pgb_max(1, BATCH_BYTES / batch_row_bytes(&table->columns));
    PGB_TRY(open_batch(&table->batch, &table->columns, table->batch_capacity, error));
    const struct pgb_sink *sink = &input->sink;
    if (sink->begin)
        PGB_TRY(sink->begin(sink->context, &table->columns, error));
    return table->kept.count > 0
               ? sink->begin_kept(sink->context, table->kept.columns, table->kept.count, error)
               : PGB_OK;
}

/* Every file is matched to the training columns (`like`) if there are any. Otherwise files after
 * the first are matched to the first file's columns. */
pgb_status pgb_table_begin_file(struct pgb_table *table, const struct pgb_record *first,
                                pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const bool begun = table->columns.features != NULL;
    const struct pgb_columns *like = input->like || !begun ? input->like : &table->columns;
    PGB_TRY(pgb_totals_check(&table->totals, error));
    PGB_TRY(pgb_bind(&table->binding, first, input, like, error));
    PGB_TRY(pgb_bind_kept(&table->kept, input, &table->binding, first, error));
    table->first_line = first->line;
    table->batch.source = first->source;
    table->batch.counts_rows = first->typed;
    table->batch.label_position = pgb_binding_find(&table->binding, PGB_ROLE_LABEL);
    if (!begun)
        return begin_table(table, error);
    const bool weighted = pgb_binding_find(&table->binding, PGB_ROLE_WEIGHT) != PGB_NO_COLUMN;
    if (weighted != pgb_columns_have_weight(&table->columns))
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, first,
            ": this file has %s weight column, unlike the first; give it to all or to none",
            weighted ? "a" : "no");
    return PGB_OK;
}

pgb_status pgb_table_finish(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    if (table->libsvm)
        return pgb_libsvm_finish(table->libsvm, error);
    PGB_TRY(pgb_totals_check(&table->totals, error));
    PGB_TRY(pgb_group_ids_finish(&table->reader.group_ids, input->params, error));
    PGB_TRY(pgb_categories_finish(&table->reader.categories, error));
    return input->sink.end && pgb_input_learns_levels(input)
               ? input->sink.end(input->sink.context, &table->columns, error)
               : PGB_OK;
}

void pgb_table_close(struct pgb_table *table)
{
    pgb_libsvm_free(table->libsvm);
    pgb_row_reader_close(&table->reader);
    pgb_binding_close(&table->binding);
    pgb_kept_columns_close(&table->kept);
    pgb_columns_close(&table->columns);
    free(table->batch.values);
    free(table->batch.base_margins);
    free(table->batch.labels);
    free(table->batch.weights);
    free(table->batch.upper_labels);
    free(table->batch.starts_group);
    free(table->batch.ids.texts);
    free(table->batch.lines);
}
