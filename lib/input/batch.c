/* The table's batch: allocates it, and sends it to the sink. Text is collected by row, in a small
 * batch. Typed files are collected by column, in a batch that grows if the host budget allows, so
 * that converting it is worth waking the threads. */
#include "input/table.h"

enum {
    FIRST_BYTES = 1 << 20,
    SPARE_SHARE = 8, /* a grown batch takes at most 1 / SPARE_SHARE of the spare memory */
    MOST_BYTES = 48 << 20,
    MOST_ROW_MAJOR_BYTES = 16 << 20, /* for a sink that does not take arrays */
    ALIGNED_ROWS = 256,
    LEAST_SHARED_CELLS = 1 << 16,
    TRANSPOSED_ROWS = 256, /* in one task */
};

static bool has_columns(const struct pgb_table *table)
{
    return table->batch.counts_rows;
}

static bool has_rows(const struct pgb_table *table)
{
    return !has_columns(table) || !table->input->sink.takes_arrays;
}

/* For typed files, this counts a byte of the converter's workspace for each cell, and the row's
 * entry in the list of labelled rows. */
static size_t row_bytes(const struct pgb_table *table)
{
    const size_t features = table->columns.feature_count;
    const size_t others =
        (size_t)table->columns.base_margin_count + pgb_label_count(&table->columns) + 2;
    const size_t numbers = features * (has_columns(table) + has_rows(table)) + others;
    const size_t selection = pgb_input_skips_unlabelled(table->input) ? sizeof(uint64_t) : 0;
    return numbers * sizeof(float) + sizeof(bool) + sizeof(uint64_t) +
           (has_columns(table) ? features + others + selection : 0);
}

static void free_arrays(struct pgb_table *table)
{
    struct pgb_batch *batch = &table->batch;
    free(batch->values);
    free(batch->base_margins);
    free(batch->labels);
    free(batch->weights);
    free(batch->upper_labels);
    free(batch->starts_group);
    free(batch->lines);
    free(table->feature_columns);
    free(table->views);
    *batch = (struct pgb_batch){.counts_rows = batch->counts_rows,
                                .source = batch->source,
                                .label_position = batch->label_position};
    table->feature_columns = NULL;
    table->views = NULL;
}

static void view_own_columns(const struct pgb_table *table)
{
    for (uint32_t feature = 0; table->views && feature < table->columns.feature_count; feature++)
        table->views[feature] = (pgb_array){.values = pgb_table_feature(table, feature),
                                            .stride = sizeof(float),
                                            .type = PGB_FLOAT32};
}

static pgb_status allocate_arrays(struct pgb_table *table, uint64_t grown_bytes, pgb_error *error)
{
    struct pgb_batch *batch = &table->batch;
    const size_t features = table->columns.feature_count;
    size_t rows = pgb_max(1, pgb_max(grown_bytes, FIRST_BYTES) / row_bytes(table));
    if (has_columns(table) && rows > ALIGNED_ROWS)
        rows -= rows % ALIGNED_ROWS;
    free_arrays(table);
    table->batch_capacity = rows;
    table->grown_bytes = grown_bytes;
    if (has_rows(table))
        PGB_TRY(PGB_NEW(batch->values, rows * features, error));
    if (has_columns(table))
        PGB_TRY(PGB_NEW(table->feature_columns, rows * features, error));
    if (has_columns(table))
        PGB_TRY(PGB_NEW(table->views, features, error));
    view_own_columns(table);
    batch->features = has_rows(table) ? NULL : table->views;
    PGB_TRY(PGB_NEW(batch->base_margins, rows * table->columns.base_margin_count, error));
    batch->extra_labels = table->columns.extra_label_count;
    PGB_TRY(PGB_NEW(batch->labels, rows * pgb_label_count(&table->columns), error));
    PGB_TRY(PGB_NEW(batch->weights, rows, error));
    PGB_TRY(PGB_NEW(batch->upper_labels, rows, error));
    PGB_TRY(PGB_NEW(batch->starts_group, rows, error));
    return PGB_NEW(batch->lines, rows, error);
}

pgb_status pgb_table_open_batch(struct pgb_table *table, pgb_error *error)
{
    return allocate_arrays(table, 0, error);
}

void pgb_table_close_batch(struct pgb_table *table)
{
    pgb_pool_free(table->pool);
    free_arrays(table);
}

pgb_status pgb_table_fit_batch(struct pgb_table *table, pgb_error *error)
{
    if (!table->has_sent || table->batch.rows > 0)
        return PGB_OK;
    /* Leave the decoder room to double, because it may not have met its largest pages yet. */
    const uint64_t spare = pgb_input_spare_bytes(table->input);
    uint64_t bytes = pgb_min((spare - pgb_min(spare, 2 * table->decoder_bytes)) / SPARE_SHARE,
                             has_rows(table) ? MOST_ROW_MAJOR_BYTES : MOST_BYTES);
    if (bytes <= FIRST_BYTES)
        bytes = 0;
    /* Ignore small changes, which come with every batch if the sink's memory grows. */
    if (bytes >= table->grown_bytes / 4 * 3 && bytes <= table->grown_bytes * 2)
        return PGB_OK;
    PGB_TRY(allocate_arrays(table, bytes, error));
    const unsigned threads = (unsigned)pgb_min(pgb_params_threads(table->input->params),
                                               bytes / (2 * PGB_TYPED_THREAD_BYTES));
    return !table->pool && threads > 1 ? pgb_pool_create(threads, &table->pool, error) : PGB_OK;
}

void pgb_table_run(const struct pgb_table *table, uint64_t cells, size_t tasks, pgb_task_fn *run,
                   void *context)
{
    pgb_pool_run(cells >= LEAST_SHARED_CELLS ? table->pool : NULL, tasks, run, context);
}

static void transpose(void *context, size_t task, unsigned worker)
{
    const struct pgb_table *table = context;
    const uint32_t features = table->columns.feature_count;
    const size_t end = pgb_min((task + 1) * TRANSPOSED_ROWS, table->batch.rows);
    for (uint32_t feature = 0; feature < features; feature++) {
        const float *column = pgb_table_feature(table, feature);
        for (size_t row = task * TRANSPOSED_ROWS; row < end; row++)
            table->batch.values[row * features + feature] = column[row];
    }
}

static pgb_status send_batch(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const struct pgb_categories *categories = &table->reader.categories;
    struct pgb_batch *batch = &table->batch;
    const uint32_t features = table->columns.feature_count;
    if (has_columns(table) && has_rows(table))
        pgb_table_run(table, batch->rows * features, pgb_divide_up(batch->rows, TRANSPOSED_ROWS),
                      transpose, table);
    if (input->labelled && categories->column_states[features].content == PGB_HOLDS_NUMBERS)
        pgb_totals_add(&table->totals, batch);
    if (input->like)
        pgb_count_known_cells(categories, batch, table->views);
    pgb_group_ids_copy_to_batch(&table->reader.group_ids, batch);
    batch->fraction_read = pgb_table_fraction_read(table);
    batch->decoder_bytes = table->decoder_bytes;
    table->has_sent = true;
    PGB_TRY(pgb_table_send_head(table, true, error));
    const pgb_status status = input->sink.take(input->sink.context, batch, error);
    view_own_columns(table);
    return status;
}

pgb_status pgb_table_flush(struct pgb_table *table, pgb_error *error)
{
    PGB_TRY(pgb_unusable_check(&table->reader.unusable, PGB_OK, error));
    if (table->batch.rows > 0)
        PGB_TRY(send_batch(table, error));
    table->batch.rows = 0;
    return pgb_check_cancel(&table->input->params->cancel, error);
}
