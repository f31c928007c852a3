/* Reads the needed columns of a Parquet file as Arrow batches, within the host budget, and adds a
 * column for each Hive partition folder. The caller's decoder is used if there is one; otherwise
 * the Parquet module is loaded. The caller's may take Arrow IPC as well. Whatever row_groups.c does
 * not decode on all threads is streamed here, on one. */
#include "input/parquet/load.h"
#include "input/parquet/row_groups.h"
#include "input/partitions.h"

/* `source` is the name of the input file, for messages. */
static pgb_status load_module(const char *source, const struct pgb_parquet_module **module,
                              pgb_error *error)
{
    if (!PGB_HAS_PARQUET)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s is Parquet, and this build has no reader for it; build pageboost with "
                        "./dev build -Dparquet=enabled, or give the file to the Python package "
                        "with pyarrow installed",
                        source);
    const void *address = NULL;
    PGB_TRY(pgb_load_parquet_symbol("pgb_parquet_module", source, &address, error));
    *module = address;
    return PGB_OK;
}

enum {
    BATCH_CELLS = 1 << 18,
    LEAST_BATCH_ROWS = 512,
    MOST_BATCH_ROWS = 4096,
    /* Rows to read when measuring a column's memory: enough to reach its full dictionary and its
     * largest page. */
    MEASURED_ROWS = 1 << 19,
    /* The measured size of one column's reader objects, which Arrow's pool does not count. */
    COLUMN_BYTES = 12 << 10,
};

struct reader {
    const struct pgb_parquet_module *module; /* NULL if the caller's decoder, `given`, is used */
    const pgb_parquet_reader *given;
    struct pgb_table *table;
    const char *source;
    const char *format; /* for messages */
    struct pgb_file bytes;
    struct pgb_parquet_file *file;
    struct pgb_arrow arrow;
    bool has_selected;
    size_t batch_rows;
    uint64_t footer_bytes; /* estimated size of the parsed footer */
    uint64_t copy_bytes;   /* size of the file's scratch copy, if that copy is in RAM */
    pgb_error cause;       /* the decoder's last error */
};

/* Checks for the magic word PAR1, or PARE for an encrypted footer (which Arrow later reports). Also
 * requires a zero byte, because a text file could start with either word. */
bool pgb_is_parquet(const struct pgb_bytes *bytes)
{
    return bytes->start_length > 4 &&
           (memcmp(bytes->start, "PAR1", 4) == 0 || memcmp(bytes->start, "PARE", 4) == 0) &&
           memchr(bytes->start, '\0', bytes->start_length);
}

static pgb_status decoder_status(const struct reader *reader, pgb_status status, pgb_error *error)
{
    if (status == PGB_OK)
        return PGB_OK;
    return PGB_FAIL(error, status, "cannot read %s as %s; copy or write it again. %s",
                    reader->source, reader->format, reader->cause.message);
}

static pgb_status status_of(int answer)
{
    return answer == 0 ? PGB_OK : PGB_ERROR_DATA;
}

static pgb_status read_schema(struct reader *reader, struct ArrowSchema *schema, pgb_error *error)
{
    const int descriptor = reader->bytes.descriptor;
    const pgb_status status =
        reader->module ? reader->module->open(descriptor, &reader->file, schema, &reader->cause)
                       : status_of(reader->given->open(reader->given->context, descriptor, schema,
                                                       &reader->cause));
    return decoder_status(reader, status, error);
}

/* Tells the caller's decoder where the file lies in the source, and finds its number of rows. */
static pgb_status locate_file(struct reader *reader, pgb_error *error)
{
    struct pgb_read_progress *progress = &reader->table->progress;
    const pgb_parquet_reader *given = reader->given;
    int answer = 0;
    if (reader->module)
        progress->expected_rows = reader->module->rows(reader->file);
    else if (given->locate)
        answer = given->locate(given->context, progress->rows_before, &progress->expected_rows,
                               &reader->cause);
    return decoder_status(reader, status_of(answer), error);
}

/* The caller's decoder returns to the first row only when it opens the file. */
static pgb_status reopen_file(struct reader *reader, pgb_error *error)
{
    struct ArrowSchema schema = {0};
    PGB_TRY(read_schema(reader, &schema, error));
    if (schema.release)
        schema.release(&schema);
    return locate_file(reader, error);
}

static pgb_status select_columns(void *context, const uint32_t *columns, size_t count,
                                 pgb_error *error)
{
    struct reader *reader = context;
    if (!reader->module && reader->has_selected)
        PGB_TRY(reopen_file(reader, error));
    reader->has_selected = true;
    const pgb_status status =
        reader->module ? reader->module->select(reader->file, columns, count, reader->batch_rows,
                                                &reader->cause)
                       : status_of(reader->given->select(reader->given->context, columns, count,
                                                         reader->batch_rows, &reader->cause));
    return decoder_status(reader, status, error);
}

/* Estimates the reader's total memory when the column buffers take `column_bytes`. A quarter is
 * added to those for allocator waste. */
static uint64_t with_overhead(const struct reader *reader, uint64_t column_bytes)
{
    return reader->footer_bytes + reader->copy_bytes + reader->arrow.field_count * COLUMN_BYTES +
           column_bytes + column_bytes / 4;
}

/* Returns how many bytes the column buffers may take within the host budget. */
static uint64_t column_allowance(const struct reader *reader)
{
    const uint64_t spare = pgb_input_spare_bytes(reader->table->input);
    const uint64_t used = with_overhead(reader, 0) + pgb_table_grown_bytes(reader->table);
    return (spare - pgb_min(spare, used)) / 5 * 4;
}

/* Always fails, after decoding ran out of memory. Parquet's metadata does not give page sizes, so
 * this function reads each column alone to measure the budget that the message should suggest. */
static pgb_status refuse_budget(struct reader *reader, pgb_error *error)
{
    const struct pgb_table *table = reader->table;
    const uint64_t reached = reader->module->peak_bytes(reader->file);
    uint64_t needed = 0;
    for (size_t i = 0; i < reader->arrow.field_count; i++) {
        PGB_TRY(pgb_check_cancel(&table->input->params->cancel, error));
        PGB_TRY(select_columns(reader, &reader->arrow.fields[i], 1, error));
        for (uint64_t rows = 0; rows < table->file_rows + MEASURED_ROWS;) {
            struct ArrowArray batch = {0};
            reader->module->next(reader->file, column_allowance(reader), &batch, &reader->cause);
            if (!batch.release)
                break;
            rows += (uint64_t)batch.length;
            batch.release(&batch);
        }
        needed += reader->module->peak_bytes(reader->file);
    }
    PGB_TRY(pgb_input_check_memory(table->input,
                                   with_overhead(reader, pgb_max(needed, reached)) +
                                       pgb_table_grown_bytes(table),
                                   "a page of each column", reader->source, error));
    return PGB_OUT_OF_MEMORY(error);
}

static pgb_status next_batch(struct reader *reader, struct ArrowArray *batch)
{
    if (reader->module)
        return reader->module->next(reader->file, column_allowance(reader), batch, &reader->cause);
    const int answer = reader->given->next(reader->given->context, batch, &reader->cause);
    if (answer != 0 && batch->release)
        batch->release(batch);
    return status_of(answer);
}

/* Reads a batch in which to find the length of a column's lists. */
static pgb_status next_list_batch(void *context, struct ArrowArray *batch, pgb_error *error)
{
    struct reader *reader = context;
    const pgb_status status = next_batch(reader, batch);
    if (status == PGB_ERROR_MEMORY)
        return pgb_input_refuse_memory(
            reader->table->input, with_overhead(reader, reader->module->peak_bytes(reader->file)),
            "a page of lists", reader->source, error);
    return decoder_status(reader, status, error);
}

static pgb_status bind_columns(struct reader *reader, pgb_error *error)
{
    struct pgb_arrow *arrow = &reader->arrow;
    PGB_TRY(pgb_list_partitions(arrow, reader->table, error));
    arrow->batches = (struct pgb_batch_source){next_list_batch, select_columns, reader};
    reader->batch_rows = LEAST_BATCH_ROWS;
    PGB_TRY(pgb_arrow_bind(arrow, reader->table, reader->source, error));
    uint64_t row_cells = 1;
    for (size_t i = 0; i < arrow->field_count; i++)
        row_cells += pgb_max(arrow->lists[arrow->fields[i]].length, 1);
    reader->batch_rows = pgb_clamp(BATCH_CELLS / row_cells, LEAST_BATCH_ROWS, MOST_BATCH_ROWS);
    return pgb_input_check_memory(reader->table->input, with_overhead(reader, 0),
                                  "a reader for each column", reader->source, error);
}

/* Reads the file from its start, and appends the rows that the table does not have yet. If
 * the decoder runs out of memory and the sink frees some, it starts again. */
static pgb_status stream_rows(struct reader *reader, pgb_error *error)
{
    struct pgb_table *table = reader->table;
    uint64_t rows_to_skip = table->file_rows;
    PGB_TRY(select_columns(reader, reader->arrow.fields, reader->arrow.field_count, error));
    for (;;) {
        struct ArrowArray batch = {0};
        const pgb_status status = next_batch(reader, &batch);
        if (status == PGB_ERROR_MEMORY) {
            bool has_more = false;
            PGB_TRY(pgb_input_make_room(table->input, &has_more, error));
            if (!has_more)
                return refuse_budget(reader, error);
            rows_to_skip = table->file_rows;
            PGB_TRY(select_columns(reader, reader->arrow.fields, reader->arrow.field_count, error));
            continue;
        }
        if (status != PGB_OK || !batch.release)
            return decoder_status(reader, status, error);
        if (reader->module)
            table->decoder_bytes = with_overhead(reader, reader->module->peak_bytes(reader->file));
        const int64_t skipped =
            batch.length > 0 ? (int64_t)pgb_min(rows_to_skip, (uint64_t)batch.length) : 0;
        rows_to_skip -= (uint64_t)skipped;
        batch.offset += skipped;
        batch.length -= skipped;
        PGB_TRY(pgb_arrow_add_batch(&reader->arrow, &batch, error));
    }
}

static pgb_status read_file(struct reader *reader, struct pgb_bytes *bytes, pgb_error *error)
{
    uint64_t length = 0;
    PGB_TRY(pgb_open_seekable(bytes, reader->table->input->params->text.scratch, &reader->bytes,
                              &length, error));
    PGB_TRY(pgb_parquet_footer_bytes(&reader->bytes, length, &reader->footer_bytes, error));
    PGB_TRY(pgb_input_check_memory(reader->table->input, reader->footer_bytes, "the footer",
                                   reader->source, error));
    reader->copy_bytes = pgb_file_memory_bytes(&reader->bytes);
    PGB_TRY(read_schema(reader, &reader->arrow.schema, error));
    PGB_TRY(locate_file(reader, error));
    PGB_TRY(bind_columns(reader, error));
    if (!reader->arrow.fields)
        return PGB_OK;
    const struct pgb_bound_parquet bound = {.module = reader->module,
                                            .arrow = &reader->arrow,
                                            .bytes = &reader->bytes,
                                            .held_bytes = with_overhead(reader, 0)};
    bool is_complete = false;
    PGB_TRY(pgb_read_row_groups(&bound, &is_complete, error));
    return is_complete ? PGB_OK : stream_rows(reader, error);
}

pgb_status pgb_read_parquet(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    struct reader reader = {.given = &table->input->params->parquet_reader,
                            .table = table,
                            .source = bytes->name,
                            .format = pgb_is_arrow_ipc(bytes) ? "Arrow IPC" : "Parquet"};
    if (!reader.given->open)
        PGB_TRY(load_module(reader.source, &reader.module, error));
    const pgb_status status = read_file(&reader, bytes, error);
    pgb_arrow_close(&reader.arrow);
    if (reader.module)
        reader.module->close(reader.file);
    pgb_file_close(&reader.bytes);
    return status;
}
