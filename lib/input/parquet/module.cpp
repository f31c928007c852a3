/* The Parquet module. Decodes one page of each column at a time, on the calling thread, within a
 * memory limit. */
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <cstdio>
#include <fcntl.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <sys/mman.h>
#include <utility>

#include "input/parquet/module.h"

namespace
{

constexpr int64_t READ_BYTES = 1 << 14;  /* the read buffer of each column */
constexpr int64_t LARGE_BYTES = 1 << 16; /* a multiple of every OS page size */

struct Meter {
    uint64_t most_bytes = UINT64_MAX;
    uint64_t peak_bytes = 0;
};

/* A memory pool that tracks its peak and enforces a limit. It uses malloc, because Arrow's default
 * allocators keep freed memory and start threads. */
class Pool : public arrow::ProxyMemoryPool
{
    Meter *meter;

  public:
    explicit Pool(Meter *counts) : ProxyMemoryPool(arrow::system_memory_pool()), meter(counts)
    {
    }

    arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **bytes) override
    {
        meter->peak_bytes = std::max<uint64_t>(meter->peak_bytes, bytes_allocated() + size);
        if (meter->peak_bytes > meter->most_bytes)
            return arrow::Status::OutOfMemory("over the budget");
        return ProxyMemoryPool::Allocate(size, alignment, bytes);
    }

    arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                             uint8_t **bytes) override
    {
        uint8_t *moved = nullptr;
        ARROW_RETURN_NOT_OK(Allocate(new_size, alignment, &moved));
        std::copy_n(*bytes, std::min(old_size, new_size), moved);
        Free(std::exchange(*bytes, moved), old_size, alignment);
        return arrow::Status::OK();
    }

    /* Returns a large block's memory to the OS before freeing it. Parquet pages differ in size, and
     * the holes that they leave in the heap would otherwise double the peak memory. */
    void Free(uint8_t *bytes, int64_t size, int64_t alignment) override
    {
        const auto lead = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(bytes) % LARGE_BYTES);
        if (size - lead >= LARGE_BYTES)
            madvise(bytes + lead, (size - lead) / LARGE_BYTES * LARGE_BYTES, MADV_DONTNEED);
        ProxyMemoryPool::Free(bytes, size, alignment);
    }
};

} // namespace

struct pgb_parquet_file {
    Meter meter;
    Pool pool{&meter}; /* declared before the readers, so destroyed after them */
    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::unique_ptr<arrow::RecordBatchReader> batches;
};

namespace
{

/* Runs `step`, and converts both an Arrow status and a Parquet exception to a pgb_status, because
 * an exception must not reach C code. */
template <typename Step> pgb_status run_catching(pgb_error *error, Step step)
{
    try {
        const arrow::Status status = step();
        snprintf(error->message, sizeof error->message, "%s", status.message().c_str());
        return status.ok() ? PGB_OK : PGB_ERROR_DATA;
    } catch (const std::exception &exception) {
        snprintf(error->message, sizeof error->message, "%s", exception.what());
        return PGB_ERROR_DATA;
    }
}

pgb_status open_file(int descriptor, pgb_parquet_file **opened, ArrowSchema *schema,
                     pgb_error *error)
{
    return run_catching(error, [&] {
        pgb_parquet_file *file = *opened = new pgb_parquet_file;
        ARROW_ASSIGN_OR_RAISE(auto bytes, arrow::io::ReadableFile::Open(
                                              fcntl(descriptor, F_DUPFD_CLOEXEC, 0), &file->pool));
        /* Stream the pages; by default Arrow reads a whole row group at once. */
        parquet::ReaderProperties pages(&file->pool);
        pages.enable_buffered_stream();
        pages.set_buffer_size(READ_BYTES);
        pages.set_page_checksum_verification(true);
        parquet::ArrowReaderProperties columns(false);
        columns.set_pre_buffer(false);

        parquet::arrow::FileReaderBuilder builder;
        ARROW_RETURN_NOT_OK(builder.Open(bytes, pages));
        ARROW_ASSIGN_OR_RAISE(file->reader,
                              builder.memory_pool(&file->pool)->properties(columns)->Build());
        std::shared_ptr<arrow::Schema> fields;
        ARROW_RETURN_NOT_OK(file->reader->GetSchema(&fields));
        return arrow::ExportSchema(*fields, schema);
    });
}

pgb_status select_columns(pgb_parquet_file *file, const uint32_t *columns, size_t count,
                          size_t batch_rows, pgb_error *error)
{
    return run_catching(error, [&] {
        file->batches.reset();
        file->meter = {};
        std::vector<int> leaves(count);
        for (size_t i = 0; i < count; i++)
            leaves[i] = file->reader->manifest().schema_fields[columns[i]].column_index;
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

} // namespace

const struct pgb_parquet_module pgb_parquet_module = {
    .open = open_file,
    .select = select_columns,
    .next = next_batch,
    .peak_bytes = [](const pgb_parquet_file *file) { return file->meter.peak_bytes; },
    .close = [](pgb_parquet_file *file) { delete file; },
};
