/* The Parquet module. Within a memory limit, it either streams a file, one page of each column at a
 * time, or decodes whole row groups for the library's threads. It also reads Arrow IPC. */
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/future.h>
#include <fcntl.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include "input/parquet/catching.h"
#include "input/parquet/ipc.h"
#include "input/parquet/module.h"
#include "input/parquet/pools.h"

struct pgb_parquet_file {
    Meter meter;
    MeteredPool pool{&meter}; /* declared before the readers, so destroyed after them */
    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::unique_ptr<arrow::RecordBatchReader> batches;
};

struct pgb_ipc_reader {
    pgb_ipc_input input{};
    Meter meter;
    MeteredPool pool{&meter}; /* declared before the readers, so destroyed after them */
    std::shared_ptr<arrow::ipc::RecordBatchFileReader> file; /* one of these two is set */
    std::shared_ptr<arrow::RecordBatchReader> stream;
    int next_batch = 0;
    bool selects_nothing = false;
};

namespace
{

constexpr int64_t READ_BYTES = 1 << 14; /* the read buffer of each streamed column */

using parquet::arrow::FileReader;

arrow::Status open_footer(int descriptor, parquet::ReaderProperties pages,
                          parquet::arrow::FileReaderBuilder *builder)
{
    ARROW_ASSIGN_OR_RAISE(
        auto bytes,
        arrow::io::ReadableFile::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), pages.memory_pool()));
    pages.set_page_checksum_verification(true);
    builder->memory_pool(pages.memory_pool());
    return builder->Open(bytes, pages);
}

/* Returns the settings under which Arrow starts no threads and reads nothing ahead. */
parquet::ArrowReaderProperties on_this_thread()
{
    parquet::ArrowReaderProperties columns(false);
    columns.set_pre_buffer(false);
    return columns;
}

arrow::Status export_schema(FileReader &reader, ArrowSchema *schema)
{
    std::shared_ptr<arrow::Schema> fields;
    ARROW_RETURN_NOT_OK(reader.GetSchema(&fields));
    return arrow::ExportSchema(*fields, schema);
}

/* Converts indices of fields to those of Parquet's columns, of which a nested field may have
 * several. A list of numbers has one. */
std::vector<int> leaves_of(const FileReader &reader, const uint32_t *columns, size_t count)
{
    std::vector<int> leaves(count);
    for (size_t i = 0; i < count; i++) {
        const parquet::arrow::SchemaField &field = reader.manifest().schema_fields[columns[i]];
        leaves[i] = field.is_leaf() ? field.column_index : field.children.at(0).column_index;
    }
    return leaves;
}

pgb_status open_file(int descriptor, pgb_parquet_file **opened, ArrowSchema *schema,
                     pgb_error *error)
{
    return run_catching(error, [&] {
        pgb_parquet_file *file = *opened = new pgb_parquet_file;
        /* Stream the pages; by default Arrow reads a whole row group at once. */
        parquet::ReaderProperties pages(&file->pool);
        pages.enable_buffered_stream();
        pages.set_buffer_size(READ_BYTES);
        parquet::arrow::FileReaderBuilder builder;
        ARROW_RETURN_NOT_OK(open_footer(descriptor, pages, &builder));
        ARROW_ASSIGN_OR_RAISE(file->reader, builder.properties(on_this_thread())->Build());
        return export_schema(*file->reader, schema);
    });
}

pgb_status select_columns(pgb_parquet_file *file, const uint32_t *columns, size_t count,
                          size_t batch_rows, pgb_error *error)
{
    return run_catching(error, [&] {
        file->batches.reset();
        file->meter = {.reused_bytes = static_cast<int64_t>(batch_rows * sizeof(double))};
        const std::vector<int> leaves = leaves_of(*file->reader, columns, count);
        std::vector<int> row_groups(file->reader->num_row_groups());
        for (size_t i = 0; i < row_groups.size(); i++)
            row_groups[i] = static_cast<int>(i);
        file->reader->set_batch_size(static_cast<int64_t>(batch_rows));
        return file->reader->GetRecordBatchReader(row_groups, leaves).Value(&file->batches);
    });
}

pgb_status next_batch(pgb_parquet_file *file, uint64_t most_bytes, ArrowArray *array,
                      pgb_error *error)
{
    file->meter.most_bytes = most_bytes;
    const pgb_status status = run_catching(error, [&] {
        std::shared_ptr<arrow::RecordBatch> batch;
        ARROW_RETURN_NOT_OK(file->batches->ReadNext(&batch));
        array->release = nullptr;
        return batch ? arrow::ExportRecordBatch(*batch, array) : arrow::Status::OK();
    });
    return status != PGB_OK && file->meter.peak_bytes > most_bytes ? PGB_ERROR_MEMORY : status;
}

/* Whether a column of bytes has a dictionary, and no encoding that Arrow cannot read into one. */
bool suits_dictionary(const parquet::ColumnChunkMetaData &chunk)
{
    bool has_dictionary = false;
    for (const parquet::Encoding::type encoding : chunk.encodings()) {
        if (encoding == parquet::Encoding::DELTA_BYTE_ARRAY ||
            encoding == parquet::Encoding::DELTA_LENGTH_BYTE_ARRAY)
            return false;
        has_dictionary |= encoding == parquet::Encoding::RLE_DICTIONARY ||
                          encoding == parquet::Encoding::PLAIN_DICTIONARY;
    }
    return has_dictionary;
}

/* Asks for the string columns as dictionaries, where the first row group stores them so. */
void keep_dictionaries(const parquet::FileMetaData &footer, parquet::ArrowReaderProperties *columns)
{
    for (int leaf = 0; footer.num_row_groups() > 0 && leaf < footer.num_columns(); leaf++) {
        const parquet::ColumnDescriptor *column = footer.schema()->Column(leaf);
        if (column->physical_type() == parquet::Type::BYTE_ARRAY &&
            (column->logical_type()->is_string() || column->logical_type()->is_none()) &&
            suits_dictionary(*footer.RowGroup(0)->ColumnChunk(leaf)))
            columns->set_read_dictionary(leaf, true);
    }
}

int open_groups(void *pool, int descriptor, uint64_t /* first_row */, void **file, uint64_t *count,
                ArrowSchema *schema, pgb_error *error)
{
    return run_catching(error, [&] {
        const parquet::ReaderProperties pages(static_cast<RecyclingPool *>(pool));
        parquet::arrow::FileReaderBuilder builder;
        ARROW_RETURN_NOT_OK(open_footer(descriptor, pages, &builder));
        parquet::ArrowReaderProperties columns = on_this_thread();
        columns.set_batch_size(UINT32_MAX);
        keep_dictionaries(*builder.raw_reader()->metadata(), &columns);
        ARROW_ASSIGN_OR_RAISE(auto reader, builder.properties(columns)->Build());
        ARROW_RETURN_NOT_OK(export_schema(*reader, schema));
        *count = reader->num_row_groups();
        *file = reader.release();
        return arrow::Status::OK();
    });
}

int measure_group(void * /* pool */, void *file, uint64_t group, uint64_t *rows, uint64_t *bytes,
                  pgb_error *error)
{
    return run_catching(error, [&] {
        const auto footer = static_cast<FileReader *>(file)->parquet_reader()->metadata();
        const auto sizes = footer->RowGroup(static_cast<int>(group));
        *rows = sizes->num_rows();
        *bytes = sizes->total_byte_size();
        return arrow::Status::OK();
    });
}

int read_group(void * /* pool */, void *file, uint64_t group, const uint32_t *columns, size_t count,
               ArrowArray *array, pgb_error *error)
{
    return run_catching(error, [&] {
        FileReader &reader = *static_cast<FileReader *>(file);
        ARROW_ASSIGN_OR_RAISE(auto batches,
                              reader.GetRecordBatchReader({static_cast<int>(group)},
                                                          leaves_of(reader, columns, count)));
        ARROW_ASSIGN_OR_RAISE(auto batch, batches->Next());
        return batch ? arrow::ExportRecordBatch(*batch, array) : arrow::Status::Invalid("no rows");
    });
}

int close_groups(void * /* pool */, void *file, pgb_error * /* error */)
{
    delete static_cast<FileReader *>(file);
    return 0;
}

bool open_decoder(pgb_parquet_reader *decoder)
{
    *decoder = {};
    decoder->open_groups = open_groups;
    decoder->measure_group = measure_group;
    decoder->read_group = read_group;
    decoder->close_groups = close_groups;
    pgb_error ignored;
    return run_catching(&ignored, [&] {
               decoder->context = new RecyclingPool;
               return arrow::Status::OK();
           }) == PGB_OK;
}

void limit_decoder(const pgb_parquet_reader *decoder, uint64_t most_bytes)
{
    static_cast<RecyclingPool *>(decoder->context)->set_limit(most_bytes);
}

void close_decoder(const pgb_parquet_reader *decoder)
{
    delete static_cast<RecyclingPool *>(decoder->context);
}

uint64_t count_rows(const pgb_parquet_file *file)
{
    return file->reader->parquet_reader()->metadata()->num_rows();
}

/* Gives Arrow the bytes of an IPC file or stream, in buffers from the metered pool. Arrow's own
 * files would read on its I/O threads, where neither the callbacks nor the pool may be used. */
class CallbackFile : public arrow::io::RandomAccessFile
{
    pgb_ipc_reader *reader;
    int64_t position = 0;

  public:
    explicit CallbackFile(pgb_ipc_reader *owner) : reader(owner)
    {
    }

    arrow::Status Close() override
    {
        return arrow::Status::OK();
    }

    bool closed() const override
    {
        return false;
    }

    arrow::Result<int64_t> Tell() const override
    {
        return position;
    }

    arrow::Status Seek(int64_t offset) override
    {
        position = offset;
        return arrow::Status::OK();
    }

    arrow::Result<int64_t> GetSize() override
    {
        return static_cast<int64_t>(reader->input.file_bytes);
    }

    arrow::Result<int64_t> Read(int64_t wanted, void *into) override
    {
        size_t length = 0;
        if (!reader->input.read(reader->input.context, position, into, wanted, &length))
            return arrow::Status::IOError("cannot read");
        position += static_cast<int64_t>(length);
        return static_cast<int64_t>(length);
    }

    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t wanted) override
    {
        ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(wanted, &reader->pool));
        ARROW_ASSIGN_OR_RAISE(const int64_t length, Read(wanted, buffer->mutable_data()));
        ARROW_RETURN_NOT_OK(buffer->Resize(length, false));
        return buffer;
    }

    using PendingBuffer = arrow::Future<std::shared_ptr<arrow::Buffer>>;

    PendingBuffer ReadAsync(const arrow::io::IOContext & /* threads */, int64_t offset,
                            int64_t wanted) override
    {
        return ReadAt(offset, wanted);
    }

    /* Not marked as an override, so that it also compiles with an Arrow that lacks it. */
    // NOLINTNEXTLINE(*-override)
    PendingBuffer ReadAsync(const arrow::io::IOContext & /* threads */, int64_t offset,
                            int64_t wanted, bool may_be_short)
    {
        ARROW_ASSIGN_OR_RAISE(auto buffer, ReadAt(offset, wanted));
        if (!may_be_short && buffer->size() < wanted)
            return arrow::Status::IOError("it ends too soon");
        return buffer;
    }
};

/* Opens the file or the stream, for batches of `fields`, or of all fields if that is empty. */
arrow::Status start_ipc(pgb_ipc_reader *reader, std::vector<int> fields)
{
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = &reader->pool;
    options.use_threads = false;
    options.included_fields = std::move(fields);
    const auto bytes = std::make_shared<CallbackFile>(reader);
    if (reader->input.file_bytes == 0)
        return arrow::ipc::RecordBatchStreamReader::Open(bytes, options).Value(&reader->stream);
    reader->file.reset();
    reader->next_batch = 0;
    return arrow::ipc::RecordBatchFileReader::Open(bytes, options).Value(&reader->file);
}

pgb_status open_ipc(const pgb_ipc_input *input, pgb_ipc_reader **opened, ArrowSchema *schema,
                    uint64_t *rows, pgb_error *error)
{
    return run_catching(error, [&] {
        pgb_ipc_reader *reader = *opened = new pgb_ipc_reader;
        reader->input = *input;
        reader->meter.reserve = input->reserve;
        reader->meter.context = input->context;
        ARROW_RETURN_NOT_OK(start_ipc(reader, {}));
        if (reader->stream)
            return arrow::ExportSchema(*reader->stream->schema(), schema);
        ARROW_ASSIGN_OR_RAISE(*rows, reader->file->CountRows());
        return arrow::ExportSchema(*reader->file->schema(), schema);
    });
}

pgb_status select_ipc(pgb_ipc_reader *reader, const uint32_t *fields, size_t count,
                      pgb_error *error)
{
    reader->selects_nothing = count == 0;
    return run_catching(error, [&] { return start_ipc(reader, {fields, fields + count}); });
}

pgb_status next_ipc(pgb_ipc_reader *reader, ArrowArray *array, pgb_error *error)
{
    return run_catching(error, [&] {
        std::shared_ptr<arrow::RecordBatch> batch;
        if (reader->stream)
            ARROW_RETURN_NOT_OK(reader->stream->ReadNext(&batch));
        else if (reader->next_batch < reader->file->num_record_batches())
            ARROW_RETURN_NOT_OK(reader->file->ReadRecordBatch(reader->next_batch++).Value(&batch));
        if (!batch)
            return arrow::Status::OK();
        if (reader->selects_nothing)
            ARROW_RETURN_NOT_OK(batch->SelectColumns({}).Value(&batch));
        /* The format has no checksums, and Arrow takes a file's offsets and indices on trust. */
        ARROW_RETURN_NOT_OK(batch->ValidateFull());
        return arrow::ExportRecordBatch(*batch, array);
    });
}

} // namespace

const struct pgb_ipc_module pgb_ipc_module = {
    .open = open_ipc,
    .select = select_ipc,
    .next = next_ipc,
    .close = [](pgb_ipc_reader *reader) { delete reader; },
};

const struct pgb_parquet_module pgb_parquet_module = {
    .open = open_file,
    .rows = count_rows,
    .select = select_columns,
    .next = next_batch,
    .peak_bytes = [](const pgb_parquet_file *file) { return file->meter.peak_bytes; },
    .close = [](pgb_parquet_file *file) { delete file; },
    .open_decoder = open_decoder,
    .limit_decoder = limit_decoder,
    .close_decoder = close_decoder,
};
