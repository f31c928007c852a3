/* The Parquet module's writer. It encodes one column of a row group at a time, on the calling
 * thread, from buffers that the caller owns. */
#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/extension/uuid.h>
#include <arrow/io/interfaces.h>
#include <charconv>
#include <parquet/arrow/writer.h>

#include "input/parquet/catching.h"
#include "input/parquet/pools.h"
#include "input/parquet/writer.h"

namespace
{

/* The limit on a data page and on a dictionary, whose hash table takes many times as much. */
constexpr int64_t PAGE_BYTES = 1 << 17;
constexpr int UUID_BYTES = 16;

/* Passes what Arrow writes to a C function, until it is closed. */
class CallbackStream : public arrow::io::OutputStream
{
    pgb_parquet_write_fn *write;
    void *context;
    int64_t position = 0;

  public:
    CallbackStream(pgb_parquet_write_fn *function, void *its_context)
        : write(function), context(its_context)
    {
    }

    arrow::Status Write(const void *bytes, int64_t count) override
    {
        if (closed() || (count > 0 && !write(context, bytes, static_cast<size_t>(count))))
            return arrow::Status::IOError("cannot write");
        position += count;
        return arrow::Status::OK();
    }

    arrow::Result<int64_t> Tell() const override
    {
        return position;
    }

    arrow::Status Close() override
    {
        write = nullptr;
        return arrow::Status::OK();
    }

    bool closed() const override
    {
        return !write;
    }
};

} // namespace

struct pgb_parquet_output {
    Meter meter;
    MeteredPool pool{&meter}; /* declared before the writer, so destroyed after it */
    std::shared_ptr<arrow::io::OutputStream> stream;
    arrow::FieldVector fields;
    parquet::WriterProperties::Builder settings;
    std::unique_ptr<parquet::arrow::FileWriter> writer;
    int64_t group_rows = 0;
    size_t next_column = 0;
};

namespace
{

pgb_status create(pgb_parquet_write_fn *write, void *context, pgb_parquet_output **created,
                  pgb_error *error)
{
    return run_catching(error, [&] {
        pgb_parquet_output *output = *created = new pgb_parquet_output;
        output->stream = std::make_shared<CallbackStream>(write, context);
        output->settings.memory_pool(&output->pool)
            ->compression(parquet::Compression::SNAPPY)
            ->enable_page_checksum()
            ->disable_write_page_index() /* it would stay in memory until the end */
            ->data_pagesize(PAGE_BYTES)
            ->dictionary_pagesize_limit(PAGE_BYTES)
            ->disable_dictionary();
        return arrow::Status::OK();
    });
}

pgb_status add_field(pgb_parquet_output *output, const char *name, const char *format,
                     bool uses_dictionary, pgb_error *error)
{
    return run_catching(error, [&] {
        ArrowSchema schema = {};
        schema.format = format;
        schema.release = [](ArrowSchema *released) { released->release = nullptr; };
        ARROW_ASSIGN_OR_RAISE(auto type, arrow::ImportType(&schema));
        if (type->Equals(arrow::fixed_size_binary(UUID_BYTES)))
            type = arrow::extension::uuid();
        output->fields.push_back(arrow::field(name, type));
        if (uses_dictionary)
            output->settings.enable_dictionary(name);
        return arrow::Status::OK();
    });
}

pgb_status start(pgb_parquet_output *output, pgb_error *error)
{
    return run_catching(error, [&] {
        /* Parquet's own types have no time zones or durations, so store Arrow's schema too. */
        const auto arrow_settings =
            parquet::ArrowWriterProperties::Builder().store_schema()->build();
        return parquet::arrow::FileWriter::Open(arrow::Schema(output->fields), &output->pool,
                                                output->stream, output->settings.build(),
                                                arrow_settings)
            .Value(&output->writer);
    });
}

pgb_status begin_group(pgb_parquet_output *output, size_t rows, pgb_error *error)
{
    output->group_rows = static_cast<int64_t>(rows);
    output->next_column = 0;
    return run_catching(error, [&] { return output->writer->NewRowGroup(); });
}

pgb_status put_numbers(pgb_parquet_output *output, const void *values, pgb_error *error)
{
    return run_catching(error, [&] {
        const auto &type = output->fields[output->next_column++]->type();
        const auto buffer =
            arrow::Buffer::Wrap(static_cast<const uint32_t *>(values), output->group_rows);
        const auto data = arrow::ArrayData::Make(type, output->group_rows, {nullptr, buffer}, 0);
        return output->writer->WriteColumnChunk(*arrow::MakeArray(data));
    });
}

using ArrayResult = arrow::Result<std::shared_ptr<arrow::Array>>;

/* Arrow has no cast for text such as 00f1e2d3-04b5-0697-0879-0a5b4c3d2e1f. */
ArrayResult parse_uuids(const arrow::LargeBinaryArray &cells, arrow::MemoryPool *pool)
{
    arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(UUID_BYTES), pool);
    for (const std::optional<std::string_view> &cell : cells) {
        std::string digits(cell.value_or(""));
        std::erase(digits, '-');
        uint8_t bytes[UUID_BYTES] = {};
        bool is_uuid = digits.size() == 2 * sizeof bytes;
        for (size_t i = 0; is_uuid && i < sizeof bytes; i++) {
            const char *pair = &digits[2 * i];
            is_uuid = std::from_chars(pair, pair + 2, bytes[i], 16).ptr == pair + 2;
        }
        if (cell && !is_uuid)
            return arrow::Status::Invalid("'", *cell, "' is not a UUID");
        ARROW_RETURN_NOT_OK(cell ? builder.Append(bytes) : builder.AppendNull());
    }
    ARROW_ASSIGN_OR_RAISE(auto storage, builder.Finish());
    return arrow::ExtensionType::WrapArray(arrow::extension::uuid(), storage);
}

bool holds_strings(const arrow::DataType &type)
{
    return arrow::is_base_binary_like(type.id()) || arrow::is_binary_view_like(type.id());
}

ArrayResult cast_cells(const arrow::LargeBinaryArray &cells,
                       const std::shared_ptr<arrow::DataType> &type, arrow::MemoryPool *pool)
{
    if (type->id() == arrow::Type::EXTENSION)
        return parse_uuids(cells, pool);
    /* A cast from bytes to strings checks that they are UTF-8, as Parquet demands. */
    ARROW_ASSIGN_OR_RAISE(auto from,
                          cells.View(holds_strings(*type) ? cells.type() : arrow::large_utf8()));
    arrow::compute::ExecContext context(pool);
    return arrow::compute::Cast(*from, type, arrow::compute::CastOptions::Safe(), &context);
}

pgb_status put_cells(pgb_parquet_output *output, const pgb_id_column *cells, pgb_error *error)
{
    return run_catching(error, [&] {
        const auto &type = output->fields[output->next_column++]->type();
        const int64_t rows = output->group_rows;
        const int64_t *offsets = cells->offsets;
        const bool may_be_empty = holds_strings(*type);
        ARROW_ASSIGN_OR_RAISE(auto validity, arrow::AllocateEmptyBitmap(rows, &output->pool));
        uint8_t *bits = validity->mutable_data();
        for (int64_t row = 0; row < rows; row++)
            if (!cells->nulls[row] && (may_be_empty || offsets[row + 1] > offsets[row]))
                bits[row / 8] |= 1U << row % 8;
        const arrow::LargeBinaryArray texts(rows, arrow::Buffer::Wrap(offsets, rows + 1),
                                            arrow::Buffer::Wrap(cells->text, offsets[rows]),
                                            validity);
        ARROW_ASSIGN_OR_RAISE(auto array, cast_cells(texts, type, &output->pool));
        return output->writer->WriteColumnChunk(*array);
    });
}

pgb_status finish(pgb_parquet_output *output, pgb_error *error)
{
    return run_catching(error, [&] { return output->writer->Close(); });
}

void close_output(pgb_parquet_output *output)
{
    /* Arrow's destructor writes a footer, which would make part of a table pass for the whole. */
    if (output && output->stream)
        ARROW_UNUSED(output->stream->Close());
    delete output;
}

} // namespace

const struct pgb_parquet_writer pgb_parquet_writer = {
    .create = create,
    .add_field = add_field,
    .start = start,
    .begin_group = begin_group,
    .put_numbers = put_numbers,
    .put_cells = put_cells,
    .finish = finish,
    .close = close_output,
};
