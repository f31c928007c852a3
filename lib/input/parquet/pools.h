/* The Parquet module's memory pools. Both enforce a limit, and neither uses Arrow's default
 * allocators, which keep freed memory and start threads. */
#ifndef PGB_INPUT_PARQUET_POOLS_H
#define PGB_INPUT_PARQUET_POOLS_H

#include <algorithm>
#include <arrow/memory_pool.h>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

constexpr int64_t LARGE_BYTES = 1 << 16; /* a multiple of every OS page size */

/* Reallocates by way of the pool's own Allocate and Free, so that its limit applies. */
inline arrow::Status move_block(arrow::MemoryPool &pool, int64_t old_size, int64_t new_size,
                                int64_t alignment, uint8_t **bytes)
{
    uint8_t *moved = nullptr;
    ARROW_RETURN_NOT_OK(pool.Allocate(new_size, alignment, &moved));
    std::copy_n(*bytes, std::min(old_size, new_size), moved);
    pool.Free(std::exchange(*bytes, moved), old_size, alignment);
    return arrow::Status::OK();
}

struct Meter {
    uint64_t most_bytes = UINT64_MAX;
    uint64_t peak_bytes = 0;
    /* A freed block up to this size stays in the heap, where the next batch will reuse it. */
    int64_t reused_bytes = LARGE_BYTES;
    /* If set, it is asked before the pool grows to hold `bytes`. */
    bool (*reserve)(void *context, uint64_t bytes) = nullptr;
    void *context = nullptr;
};

/* The pool for streaming. It tracks its peak, and keeps no freed memory.
 *
 * It aligns blocks from malloc itself, and stores malloc's address just before each. Arrow's system
 * pool calls posix_memalign, which in glibc does not reuse a freed block for another of the same
 * size, so the heap would grow with every batch. */
class MeteredPool : public arrow::ProxyMemoryPool
{
    Meter *meter;
    uint64_t used_bytes = 0;

  public:
    explicit MeteredPool(Meter *counts)
        : ProxyMemoryPool(arrow::system_memory_pool()), meter(counts)
    {
    }

    arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **bytes) override
    {
        const uint64_t total = used_bytes + size;
        meter->peak_bytes = std::max(meter->peak_bytes, total);
        if (meter->peak_bytes > meter->most_bytes ||
            (meter->reserve && !meter->reserve(meter->context, total)))
            return arrow::Status::OutOfMemory("over the budget");
        void *block = size < 0 ? nullptr : malloc(sizeof block + alignment + size);
        if (!block)
            return arrow::Status::OutOfMemory("out of memory");
        uint8_t *start = static_cast<uint8_t *>(block) + sizeof block;
        *bytes = start + -reinterpret_cast<uintptr_t>(start) % alignment;
        memcpy(*bytes - sizeof block, &block, sizeof block);
        used_bytes = total;
        return arrow::Status::OK();
    }

    arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                             uint8_t **bytes) override
    {
        return move_block(*this, old_size, new_size, alignment, bytes);
    }

    /* Returns a block's memory to the OS before freeing it. Parquet pages differ in size, and
     * the holes that they leave in the heap would otherwise double the peak memory. */
    void Free(uint8_t *bytes, int64_t size, int64_t /* alignment */) override
    {
        const int64_t os_page = getpagesize();
        const auto lead = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(bytes) % os_page);
        if (size > meter->reused_bytes && size - lead >= os_page)
            madvise(bytes + lead, (size - lead) / os_page * os_page, MADV_DONTNEED);
        void *block = nullptr;
        memcpy(&block, bytes - sizeof block, sizeof block);
        free(block);
        used_bytes -= size;
    }
};

/* The pool for decoding row groups on many threads. It maps large blocks itself and reuses them,
 * because faulting in fresh memory takes longer than decoding into it. */
class RecyclingPool : public arrow::ProxyMemoryPool
{
    std::mutex lock;
    std::multimap<int64_t, uint8_t *> idle_blocks; /* by size */
    uint64_t idle_bytes = 0;
    uint64_t used_bytes = 0;
    uint64_t peak_bytes = 0;
    uint64_t most_bytes = UINT64_MAX;

    /* Rounds a large size up to one of four steps for each doubling, so that blocks match. */
    static int64_t block_size(int64_t size)
    {
        const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 4);
        return size < LARGE_BYTES ? size : (size + step - 1) / step * step;
    }

    /* Counts `size` more bytes as used, and sets `idle` if there is a block to reuse. Otherwise
     * unmaps idle blocks until the pool is within its limit, and near its peak use. */
    bool reserve(int64_t size, uint8_t **idle)
    {
        const std::lock_guard guard(lock);
        if (used_bytes + size > most_bytes)
            return false;
        used_bytes += size;
        peak_bytes = std::max(peak_bytes, used_bytes);
        if (const auto found = idle_blocks.find(size); found != idle_blocks.end()) {
            *idle = found->second;
            idle_bytes -= size;
            idle_blocks.erase(found);
        }
        unmap_down_to(std::min(most_bytes, peak_bytes + peak_bytes / 4) - used_bytes);
        return true;
    }

    void unmap_down_to(uint64_t bytes)
    {
        while (idle_bytes > bytes) {
            const auto largest = idle_blocks.extract(std::prev(idle_blocks.end()));
            munmap(largest.mapped(), largest.key());
            idle_bytes -= largest.key();
        }
    }

    static uint8_t *map_block(int64_t size)
    {
        void *block =
            mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return nullptr;
        madvise(block, size, MADV_HUGEPAGE);
        return static_cast<uint8_t *>(block);
    }

  public:
    RecyclingPool() : ProxyMemoryPool(arrow::system_memory_pool())
    {
    }

    ~RecyclingPool() override
    {
        unmap_down_to(0);
    }

    void set_limit(uint64_t bytes)
    {
        const std::lock_guard guard(lock);
        most_bytes = bytes;
    }

    arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **bytes) override
    {
        uint8_t *block = nullptr;
        if (size < 0 || size > INT64_MAX / 2 || !reserve(block_size(size), &block))
            return arrow::Status::OutOfMemory("over the budget");
        if (!block && size >= LARGE_BYTES)
            block = map_block(block_size(size));
        else if (!block && !ProxyMemoryPool::Allocate(size, alignment, &block).ok())
            block = nullptr;
        if (!block) {
            const std::lock_guard guard(lock);
            used_bytes -= block_size(size);
            return arrow::Status::OutOfMemory("out of memory");
        }
        *bytes = block;
        return arrow::Status::OK();
    }

    arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                             uint8_t **bytes) override
    {
        if (std::min(old_size, new_size) >= LARGE_BYTES && new_size <= INT64_MAX / 2 &&
            block_size(old_size) == block_size(new_size))
            return arrow::Status::OK();
        return move_block(*this, old_size, new_size, alignment, bytes);
    }

    void Free(uint8_t *bytes, int64_t size, int64_t alignment) override
    {
        if (size < LARGE_BYTES)
            ProxyMemoryPool::Free(bytes, size, alignment);
        const std::lock_guard guard(lock);
        used_bytes -= block_size(size);
        if (size >= LARGE_BYTES) {
            idle_blocks.emplace(block_size(size), bytes);
            idle_bytes += block_size(size);
        }
    }
};

#endif
