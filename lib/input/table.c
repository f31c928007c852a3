/* Binds each file's columns, and hands its rows on in batches. */
#include "input/table.h"

#include "input/category_notes.h"
#include "input/libsvm/libsvm.h"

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

static pgb_status hand_on(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const struct pgb_categories *categories = &table->reader.categories;
    const uint32_t label = table->columns.feature_count;
    if (input->labelled && categories->coders[label].content == PGB_HOLDS_NUMBERS)
        pgb_totals_add(&table->totals, &table->batch);
    pgb_watch_batch(categories, &table->batch);
    pgb_group_ids_describe(&table->reader.group_ids, &table->batch);
    return input->sink.take(input->sink.context, &table->batch, error);
}

pgb_status pgb_table_flush(struct pgb_table *table, pgb_error *error)
{
    PGB_TRY(pgb_unusable_check(&table->reader.unusable, PGB_OK, error));
    if (table->batch.rows > 0)
        PGB_TRY(hand_on(table, error));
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

static void close_batch(const struct pgb_batch *batch)
{
    free(batch->values);
    free(batch->base_margins);
    free(batch->labels);
    free(batch->weights);
    free(batch->upper_labels);
    free(batch->starts_group);
    free(batch->ids.texts);
    free(batch->lines);
}

static pgb_status begin_table(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    PGB_TRY(pgb_binding_columns(&table->binding, input->like, &table->columns, error));
    PGB_TRY(pgb_row_reader_open(&table->reader, input, &table->columns, error));
    table->batch_capacity = pgb_max(1, BATCH_BYTES / batch_row_bytes(&table->columns));
    PGB_TRY(open_batch(&table->batch, &table->columns, table->batch_capacity, error));
    return input->sink.begin ? input->sink.begin(input->sink.context, &table->columns, error)
                             : PGB_OK;
}

/* Later files are matched to the columns that were asked for, or else to the first file's. */
pgb_status pgb_table_begin_file(struct pgb_table *table, const struct pgb_record *first,
                                pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const bool begun = table->columns.features != NULL;
    const struct pgb_columns *like = input->like || !begun ? input->like : &table->columns;
    PGB_TRY(pgb_totals_end(&table->totals, error));
    PGB_TRY(pgb_bind(&table->binding, first, input, like, error));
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
    PGB_TRY(pgb_totals_end(&table->totals, error));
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
    pgb_columns_close(&table->columns);
    close_batch(&table->batch);
}
