/* Reads an Arrow IPC file (also called Feather) or stream, one record batch at a time and within
 * the host budget. A stream is read as it arrives. A file has its index at the end, so it must be
 * seekable, and only the columns in use are read. */
#include "input/parquet/ipc.h"

#include "input/parquet/load.h"
#include "input/partitions.h"

static const char FILE_MAGIC[8] = "ARROW1";
static const char STREAM_MARKER[4] = {-1, -1, -1, -1}; /* starts each message */

struct reader {
    const struct pgb_ipc_module *module;
    struct pgb_ipc_reader *ipc;
    struct pgb_table *table;
    struct pgb_bytes *bytes;
    struct pgb_file file; /* not open for a stream */
    uint64_t file_bytes;
    struct pgb_arrow arrow;
    bool has_met_end;           /* a read of the stream came up short */
    struct pgb_failure failure; /* of a callback */
    pgb_error cause;            /* Arrow's last error */
};

static bool starts_with(const struct pgb_bytes *bytes, const char *magic, size_t length)
{
    return bytes->start_length >= length && memcmp(bytes->start, magic, length) == 0;
}

bool pgb_is_arrow_ipc(const struct pgb_bytes *bytes)
{
    return starts_with(bytes, FILE_MAGIC, sizeof FILE_MAGIC) ||
           starts_with(bytes, STREAM_MARKER, sizeof STREAM_MARKER);
}

static bool read_stream(void *context, uint64_t offset, void *into, size_t wanted, size_t *length)
{
    struct reader *reader = context;
    struct pgb_failure *failure = &reader->failure;
    failure->status = pgb_bytes_read(reader->bytes, into, wanted, length, &failure->error);
    reader->has_met_end |= *length < wanted;
    return failure->status == PGB_OK;
}

static bool read_file(void *context, uint64_t offset, void *into, size_t wanted, size_t *length)
{
    struct reader *reader = context;
    struct pgb_failure *failure = &reader->failure;
    *length = pgb_min(wanted, reader->file_bytes - pgb_min(offset, reader->file_bytes));
    failure->status = pgb_file_read(&reader->file, into, *length, offset, &failure->error);
    return failure->status == PGB_OK;
}

static bool reserve(void *context, uint64_t bytes)
{
    struct reader *reader = context;
    struct pgb_table *table = reader->table;
    bytes = pgb_min(bytes, UINT64_MAX / 16) + reader->bytes->buffers.window_bytes +
            (reader->file.name ? pgb_file_memory_bytes(&reader->file) : 0);
    table->decoder_bytes = pgb_max(table->decoder_bytes, bytes);
    /* Packing takes its own memory only at the first rows, so leave it half until then. */
    const bool sink_will_grow = !table->has_sent && table->input->sink.make_room;
    struct pgb_failure *failure = &reader->failure;
    failure->status = pgb_input_check_memory(
        table->input, bytes + (sink_will_grow ? bytes : pgb_table_grown_bytes(table)),
        "a record batch", reader->bytes->name, &failure->error);
    return failure->status == PGB_OK;
}

static pgb_status module_status(const struct reader *reader, pgb_status status, pgb_error *error)
{
    if (status == PGB_OK)
        return PGB_OK;
    PGB_TRY(pgb_report_failure(&reader->failure, error));
    return PGB_FAIL(error, status, "cannot read %s as Arrow IPC; copy or write it again. %s",
                    reader->bytes->name, reader->cause.message);
}

static pgb_status select_fields(void *context, const uint32_t *fields, size_t count,
                                pgb_error *error)
{
    struct reader *reader = context;
    return module_status(reader, reader->module->select(reader->ipc, fields, count, &reader->cause),
                         error);
}

static pgb_status next_batch(void *context, struct ArrowArray *batch, pgb_error *error)
{
    struct reader *reader = context;
    return module_status(reader, reader->module->next(reader->ipc, batch, &reader->cause), error);
}

/* The format lets a stream end without its marker, but that is also how a failed writer leaves it.
 */
static pgb_status check_stream_end(const struct reader *reader, pgb_error *error)
{
    const char *name = reader->bytes->name;
    size_t more = 0;
    if (reader->has_met_end)
        pgb_warn(&reader->table->input->params->log,
                 "%s lacks the end marker of an Arrow stream; check that its writer finished",
                 name);
    else
        PGB_TRY(pgb_bytes_read(reader->bytes, &(char){0}, 1, &more, error));
    if (more > 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s goes on after the end of its Arrow stream; give each stream as a file "
                        "of its own",
                        name);
    return PGB_OK;
}

static pgb_status read_batches(struct reader *reader, pgb_error *error)
{
    struct pgb_table *table = reader->table;
    struct pgb_arrow *arrow = &reader->arrow;
    const bool is_file = starts_with(reader->bytes, FILE_MAGIC, sizeof FILE_MAGIC);
    if (is_file)
        PGB_TRY(pgb_open_seekable(reader->bytes, table->input->params->text.scratch, &reader->file,
                                  &reader->file_bytes, error));
    const struct pgb_ipc_input input = {reader->file_bytes, is_file ? read_file : read_stream,
                                        reserve, reader};
    PGB_TRY(module_status(reader,
                          reader->module->open(&input, &reader->ipc, &arrow->schema,
                                               &table->progress.expected_rows, &reader->cause),
                          error));
    arrow->batches = (struct pgb_batch_source){next_batch, is_file ? select_fields : NULL, reader};
    PGB_TRY(pgb_list_partitions(arrow, table, error));
    PGB_TRY(pgb_arrow_bind(arrow, table, reader->bytes->name, error));
    if (arrow->fields)
        PGB_TRY(pgb_arrow_add_batches(arrow, error));
    return is_file ? PGB_OK : check_stream_end(reader, error);
}

pgb_status pgb_read_arrow_ipc(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    if (!pgb_is_arrow_ipc(bytes))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s does not start as an Arrow IPC file or stream does; check @{format}",
                        bytes->name);
    const pgb_parquet_reader *given = &table->input->params->parquet_reader;
    if (given->open && given->reads_arrow_ipc)
        return pgb_read_parquet(table, bytes, error);
    if (!PGB_HAS_PARQUET)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "%s is Arrow IPC, and this build has no reader for it; build pageboost with "
            "./dev build -Dparquet=enabled, or give the file to the Python package with pyarrow "
            "installed",
            bytes->name);
    const void *module = NULL;
    PGB_TRY(pgb_load_parquet_symbol("pgb_ipc_module", bytes->name, &module, error));
    struct reader reader = {.module = module, .table = table, .bytes = bytes};
    const pgb_status status = read_batches(&reader, error);
    pgb_arrow_close(&reader.arrow);
    reader.module->close(reader.ipc);
    pgb_file_close(&reader.file);
    return status;
}
