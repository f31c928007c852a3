/* Takes Arrow batches of the columns in use from the module, within what the budget spares, or
 * from the caller's decoder. */
#include "input/parquet/parquet.h"

#include "input/allowance.h"
#include "input/parquet/module.h"
#include "input/parquet/partitions.h"
#include "input/typed/seekable.h"

enum {
    BATCH_CELLS = 1 << 18,
    LEAST_BATCH_ROWS = 512,
    MOST_BATCH_ROWS = 4096,
    /* Far enough to meet a column's full dictionary and its largest page. */
    MEASURED_ROWS = 1 << 19,
    /* Arrow's objects, which its pool does not count, as measured. */
    FOOTER_GROWTH = 10,
    COLUMN_BYTES = 12 << 10,
};

struct reading {
    const struct pgb_parquet_module *module; /* NULL if `given` decodes */
    const pgb_parquet_reader *given;
    struct pgb_table *table;
    const char *source;
    struct pgb_file bytes;
    struct pgb_parquet_file *file;
    struct pgb_partitions partitions;
    struct pgb_arrow arrow;
    uint32_t *columns; /* those in use */
    size_t column_count;
    size_t batch_rows;
    uint64_t footer_bytes; /* in memory */
    uint64_t copy_bytes;   /* if the file was unpacked to scratch that is in memory */
    pgb_error cause;       /* of the decoder's last failure */
};

/* PARE marks an encrypted footer, which Arrow will explain. A line of text may start with either
 * word, but has no zero byte. */
bool pgb_is_parquet(const struct pgb_bytes *bytes)
{
    return bytes->start_length > 4 &&
           (memcmp(bytes->start, "PAR1", 4) == 0 || memcmp(bytes->start, "PARE", 4) == 0) &&
           memchr(bytes->start, '\0', bytes->start_length);
}

static pgb_status explain(const struct reading *reading, pgb_status status, pgb_error *error)
{
    if (status == PGB_OK)
        return PGB_OK;
    return PGB_FAIL(error, status, "cannot read %s as Parquet; copy or write it again. %s",
                    reading->source, reading->cause.message);
}

static pgb_status status_of(int answer)
{
    return answer == 0 ? PGB_OK : PGB_ERROR_DATA;
}

static pgb_status read_schema(struct reading *reading, pgb_error *error)
{
    const int descriptor = reading->bytes.descriptor;
    struct ArrowSchema *schema = &reading->arrow.schema;
    const pgb_status status =
        reading->module ? reading->module->open(descriptor, &reading->file, schema, &reading->cause)
                        : status_of(reading->given->open(reading->given->context, descriptor,
                                                         schema, &reading->cause));
    return explain(reading, status, error);
}

static pgb_status select_columns(struct reading *reading, size_t first, size_t count,
                                 pgb_error *error)
{
    const uint32_t *columns = reading->columns + first;
    const pgb_status status =
        reading->module ? reading->module->select(reading->file, columns, count,
                                                  reading->batch_rows, &reading->cause)
                        : status_of(reading->given->select(reading->given->context, columns, count,
                                                           reading->batch_rows, &reading->cause));
    return explain(reading, status, error);
}

/* The allocator's waste is allowed a quarter of what the columns hold. */
static uint64_t with_overhead(const struct reading *reading, uint64_t column_bytes)
{
    return reading->footer_bytes + reading->copy_bytes + reading->column_count * COLUMN_BYTES +
           column_bytes + column_bytes / 4;
}

static uint64_t column_allowance(const struct reading *reading)
{
    const uint64_t spare = pgb_input_spare_bytes(reading->table->input);
    return (spare - pgb_min(spare, with_overhead(reading, 0))) / 5 * 4;
}

/* A file does not say how large its pages are, so this reads each column alone to find out. */
static pgb_status refuse_budget(struct reading *reading, pgb_error *error)
{
    const struct pgb_table *table = reading->table;
    const uint64_t reached = reading->module->peak_bytes(reading->file);
    uint64_t needed = 0;
    for (size_t i = 0; i < reading->column_count; i++) {
        PGB_TRY(pgb_check_cancel(&table->input->params->cancel, error));
        PGB_TRY(select_columns(reading, i, 1, error));
        for (uint64_t rows = 0; rows < table->file_rows + MEASURED_ROWS;) {
            struct ArrowArray batch = {0};
            reading->module->next(reading->file, column_allowance(reading), &batch,
                                  &reading->cause);
            if (!batch.release)
                break;
            rows += (uint64_t)batch.length;
            batch.release(&batch);
        }
        needed += reading->module->peak_bytes(reading->file);
    }
    PGB_TRY(pgb_input_afford(table->input, with_overhead(reading, pgb_max(needed, reached)),
                             "a page of each column", reading->source, error));
    return PGB_OUT_OF_MEMORY(error);
}

static pgb_status bind_columns(struct reading *reading, pgb_error *error)
{
    struct pgb_arrow *arrow = &reading->arrow;
    PGB_TRY(pgb_partitions_list(&reading->partitions, reading->table->found_path, &arrow->schema,
                                error));
    arrow->constants = reading->partitions.items;
    arrow->constant_count = reading->partitions.count;
    arrow->projected = true;
    PGB_TRY(pgb_arrow_bind(arrow, reading->table, reading->source, error));
    PGB_TRY(PGB_NEW(reading->columns, arrow->typed.width, error));
    for (uint32_t column = 0; column < arrow->schema.n_children; column++)
        if (pgb_typed_reads(&arrow->typed, column))
            reading->columns[reading->column_count++] = column;
    reading->batch_rows =
        pgb_clamp(BATCH_CELLS / (reading->column_count + 1), LEAST_BATCH_ROWS, MOST_BATCH_ROWS);
    PGB_TRY(pgb_input_afford(reading->table->input, with_overhead(reading, 0),
                             "a reader for each column", reading->source, error));
    return select_columns(reading, 0, reading->column_count, error);
}

static pgb_status next_batch(struct reading *reading, struct ArrowArray *batch)
{
    if (reading->module)
        return reading->module->next(reading->file, column_allowance(reading), batch,
                                     &reading->cause);
    const int answer = reading->given->next(reading->given->context, batch, &reading->cause);
    if (answer != 0 && batch->release)
        batch->release(batch);
    return status_of(answer);
}

static pgb_status read_batches(struct reading *reading, pgb_error *error)
{
    for (;;) {
        struct ArrowArray batch = {0};
        const pgb_status status = next_batch(reading, &batch);
        if (status == PGB_ERROR_MEMORY)
            return refuse_budget(reading, error);
        if (status != PGB_OK || !batch.release)
            return explain(reading, status, error);
        PGB_TRY(pgb_arrow_take(&reading->arrow, &batch, error));
    }
}

/* A file ends with its footer's length and a magic word. Arrow explains one that does not. */
static pgb_status afford_footer(struct reading *reading, uint64_t file_bytes, pgb_error *error)
{
    struct {
        uint32_t length;
        char magic[4];
    } end = {0};
    if (file_bytes >= sizeof end)
        PGB_TRY(pgb_file_read(&reading->bytes, &end, sizeof end, file_bytes - sizeof end, error));
    if (memcmp(end.magic, "PAR1", sizeof end.magic) == 0 && end.length < file_bytes)
        reading->footer_bytes = (uint64_t)end.length * FOOTER_GROWTH;
    return pgb_input_afford(reading->table->input, reading->footer_bytes, "the footer",
                            reading->source, error);
}

static pgb_status read_file(struct reading *reading, struct pgb_bytes *bytes, pgb_error *error)
{
    uint64_t length = 0;
    PGB_TRY(pgb_open_seekable(bytes, reading->table->input->params->text.scratch, &reading->bytes,
                              &length, error));
    PGB_TRY(afford_footer(reading, length, error));
    reading->copy_bytes = pgb_file_memory_bytes(&reading->bytes);
    PGB_TRY(read_schema(reading, error));
    PGB_TRY(bind_columns(reading, error));
    return read_batches(reading, error);
}

pgb_status pgb_read_parquet(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    struct reading reading = {
        .given = &table->input->params->parquet_reader, .table = table, .source = bytes->name};
    if (!reading.given->open)
        PGB_TRY(pgb_parquet_load(reading.source, &reading.module, error));
    const pgb_status status = read_file(&reading, bytes, error);
    free(reading.columns);
    pgb_arrow_close(&reading.arrow);
    pgb_partitions_close(&reading.partitions);
    if (reading.module)
        reading.module->close(reading.file);
    pgb_file_close(&reading.bytes);
    return status;
}
