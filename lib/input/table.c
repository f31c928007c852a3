/* Starts each file of a table, and runs the checks that need all rows. */
#include "input/table.h"

#include <math.h>

#include "input/libsvm/libsvm.h"

/* Starts reading, once `table->columns` are known. */
static pgb_status begin_table(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    PGB_TRY(pgb_row_reader_open(&table->reader, input, &table->columns, error));
    PGB_TRY(pgb_table_open_batch(table, error));
    const struct pgb_sink *sink = &input->sink;
    return sink->begin ? sink->begin(sink->context, &table->columns, error) : PGB_OK;
}

pgb_status pgb_table_take_head(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_head *head = table->input->head;
    if (!head || table->columns.features || table->libsvm)
        return PGB_OK;
    if (head->kind == PGB_HEAD_LIBSVM)
        return pgb_libsvm_open(table, "the first process's file", error);
    if (head->kind != PGB_HEAD_TABLE)
        return PGB_OK;
    struct pgb_message message =
        head->message; /* which stays unread, for reading the files again */
    PGB_TRY(pgb_take_table_columns(&message, &table->columns, error));
    PGB_TRY(begin_table(table, error));
    return pgb_input_learns_levels(table->input)
               ? pgb_categories_take(&table->reader.categories, &message, head->sender, error)
               : PGB_OK;
}

pgb_status pgb_table_send_head(struct pgb_table *table, bool has_rows, pgb_error *error)
{
    struct pgb_head *head = table->input->head;
    struct pgb_message message = {0};
    if (!pgb_head_is_due(head))
        return PGB_OK;
    if (!table->columns.features)
        return pgb_head_send(head, table->libsvm ? PGB_HEAD_LIBSVM : PGB_HEAD_NONE,
                             table->libsvm != NULL, &message, error);
    pgb_message_put_columns(&message, &table->columns);
    if (pgb_input_learns_levels(table->input))
        pgb_categories_put(&table->reader.categories, &message);
    return pgb_head_send(head, PGB_HEAD_TABLE, has_rows, &message, error);
}

pgb_status pgb_table_begin_file(struct pgb_table *table, const struct pgb_record *first,
                                pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const bool begun = table->columns.features != NULL;
    const bool kept_before = table->kept.count > 0;
    PGB_TRY(pgb_totals_check(&table->totals, error));
    PGB_TRY(pgb_bind(&table->binding, first, input, pgb_table_like(table), error));
    PGB_TRY(pgb_bind_kept(&table->kept, input, &table->binding, first, error));
    table->first_line = first->line;
    table->batch.source = first->source;
    const bool changes_layout = table->batch.counts_rows != first->typed;
    table->batch.counts_rows = first->typed;
    table->batch.label_position = pgb_binding_find(&table->binding, PGB_ROLE_LABEL);
    if (!begun) {
        PGB_TRY(pgb_binding_columns(&table->binding, input->like, &table->columns, error));
        PGB_TRY(begin_table(table, error));
    } else if (changes_layout) {
        PGB_TRY(pgb_table_open_batch(table, error));
    }
    if (table->kept.count > 0 && !kept_before)
        PGB_TRY(input->sink.begin_kept(input->sink.context, table->kept.columns, table->kept.count,
                                       error));
    const bool weighted = pgb_binding_find(&table->binding, PGB_ROLE_WEIGHT) != PGB_NO_COLUMN;
    if (weighted != pgb_columns_have_weight(&table->columns))
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, first,
            ": this file has %s weight column, unlike the first; give it to all or to none",
            weighted ? "a" : "no");
    return PGB_OK;
}

double pgb_table_fraction_read(const struct pgb_table *table)
{
    const struct pgb_read_progress *progress = &table->progress;
    if (progress->source_bytes == 0)
        return 0;
    const struct pgb_bytes *file = progress->bytes;
    double bytes = (double)progress->bytes_before;
    if (file && progress->expected_rows > 0)
        bytes += (double)file->stamp.bytes *
                 ((double)table->file_rows / (double)progress->expected_rows);
    else if (file && !table->batch.counts_rows)
        bytes += (double)file->stored_bytes_read;
    return fmin(bytes / (double)progress->source_bytes, 1);
}

pgb_status pgb_table_finish(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    if (table->libsvm)
        return pgb_libsvm_finish(table->libsvm, error);
    struct pgb_team *comm = pgb_head_team(input->head);
    /* Each file may end in a row of totals, but the streams of all processes have only one end. */
    if (table->files)
        PGB_TRY(pgb_totals_check(&table->totals, error));
    PGB_TRY(pgb_totals_check_all(&table->totals, comm, error));
    PGB_TRY(pgb_group_ids_finish(&table->reader.group_ids,
                                 pgb_columns_have_group(&table->columns) ? comm : NULL,
                                 input->params, error));
    if (comm && pgb_input_learns_levels(input))
        PGB_TRY(pgb_categories_merge(&table->reader.categories, comm, error));
    PGB_TRY(pgb_categories_finish(&table->reader.categories, error));
    return input->sink.end && pgb_input_learns_levels(input)
               ? input->sink.end(input->sink.context, &table->columns, error)
               : PGB_OK;
}

void pgb_table_close(struct pgb_table *table)
{
    pgb_table_close_row_groups(table);
    pgb_libsvm_free(table->libsvm);
    pgb_row_reader_close(&table->reader);
    pgb_binding_close(&table->binding);
    pgb_kept_columns_close(&table->kept);
    pgb_columns_close(&table->columns);
    pgb_table_close_batch(table);
}
