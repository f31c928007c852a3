/* Row sampling on the GPU. The CPU reference is lib/cpu/sample.c.
 *
 * Selecting and evicting rows are both stream compactions. A block lists its chosen rows in shared
 * memory, reserves places for all of them with one atomic, and copies them with one thread for each
 * word, so that wide rows move as efficiently as narrow ones. */
#include "gpu.cuh"

namespace
{

constexpr unsigned TILE_ROWS = 4 * BLOCK_THREADS;

struct Tile {
    uint64_t priorities[TILE_ROWS];
    uint32_t sources[TILE_ROWS];
    uint32_t places[TILE_ROWS];
    uint32_t count;
    uint32_t first_index;
};

/* Lists in `tile` this block's rows, between `first` and `end`, whose priority is below `limit`.
 * Reserves consecutive output indices for them by adding to `next_index`. */
template <typename Priority>
__device__ void select_rows(Tile &tile, uint32_t first, uint32_t end, uint64_t limit,
                            uint32_t *next_index, Priority priority_of)
{
    if (threadIdx.x == 0)
        tile.count = 0;
    __syncthreads();
    for (unsigned i = threadIdx.x; i < TILE_ROWS; i += BLOCK_THREADS) {
        const uint32_t row = first + blockIdx.x * TILE_ROWS + i;
        const uint64_t priority = row < end ? priority_of(row) : PGB_NO_LIMIT;
        if (priority < limit) {
            const uint32_t entry = atomicAdd(&tile.count, 1);
            tile.priorities[entry] = priority;
            tile.sources[entry] = row;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0)
        tile.first_index = atomicAdd(next_index, tile.count);
    __syncthreads();
}

template <typename Word>
__device__ void copy_plane(const Tile &tile, const pgb_rows &to, const pgb_rows &from, int plane)
{
    const uint32_t words = to.stride[plane] / sizeof(Word);
    for (uint32_t i = threadIdx.x; i < tile.count * words; i += BLOCK_THREADS) {
        const uint32_t entry = i / words;
        const auto *source =
            reinterpret_cast<const Word *>(pgb_row_at(&from, plane, tile.sources[entry]));
        reinterpret_cast<Word *>(pgb_row_at(&to, plane, tile.places[entry]))[i % words] =
            source[i % words];
    }
}

/* Copies the tile's rows. Output index i goes to row holes[i], or to row i if `holes` is NULL. */
__device__ void copy_tile(Tile &tile, const pgb_rows &to, const pgb_rows &from,
                          const uint32_t *holes)
{
    for (uint32_t entry = threadIdx.x; entry < tile.count; entry += BLOCK_THREADS) {
        const uint32_t index = tile.first_index + entry;
        const uint32_t place = tile.places[entry] = holes ? holes[index] : index;
        pgb_weights(&to)[place] = pgb_row_weight(&from, tile.sources[entry]);
        pgb_priorities(&to)[place] = tile.priorities[entry];
    }
    __syncthreads();
    if (to.stride[PGB_BINS] % sizeof(uint4) == 0)
        copy_plane<uint4>(tile, to, from, PGB_BINS);
    else
        copy_plane<uint32_t>(tile, to, from, PGB_BINS);
    copy_plane<uint8_t>(tile, to, from, PGB_LABELS);
    copy_plane<uint32_t>(tile, to, from, PGB_MARGINS);
}

/* Copies the rows with priority below the limit into the sample. CPU reference: select_range. */
__global__ void select_sample_kernel(pgb_rows rows, pgb_draw draw, pgb_rows destination,
                                     uint32_t *found)
{
    __shared__ Tile tile;
    select_rows(tile, 0, rows.count, draw.limit, found,
                [&](uint32_t row) { return pgb_row_priority(&rows, row, &draw); });
    if (tile.first_index + tile.count <= destination.count)
        copy_tile(tile, destination, rows, nullptr);
}

/* Long rows are few, so one thread copies each. CPU reference: copy_long_rows. */
__global__ void copy_long_rows_kernel(pgb_rows rows, pgb_layout layout, pgb_entry_pool pool)
{
    if (thread_number() >= rows.count)
        return;
    uint8_t *bins = pgb_row_at(&rows, PGB_BINS, thread_number());
    if (pgb_is_long_row(bins, layout))
        pgb_move_entries(bins, layout, pool,
                         atomicAdd(pool.used, pgb_row_entries(bins, layout).count));
}

/* The first half of eviction: lists the holes, which are the evicted rows among the first `kept`.
 * It gives select_rows a key of 0 for a hole and 1 otherwise. CPU reference: evict. */
__global__ void list_holes_kernel(pgb_rows sample, uint64_t limit, uint32_t kept,
                                  uint32_t *next_index, uint32_t *holes)
{
    __shared__ Tile tile;
    select_rows(tile, 0, kept, 1, next_index,
                [&](uint32_t row) { return (uint64_t)(pgb_priorities(&sample)[row] < limit); });
    for (uint32_t entry = threadIdx.x; entry < tile.count; entry += BLOCK_THREADS)
        holes[tile.first_index + entry] = tile.sources[entry];
}

/* The second half of eviction: moves the surviving rows after the first `kept` into the holes. */
__global__ void fill_holes_kernel(pgb_rows sample, uint64_t limit, uint32_t kept,
                                  uint32_t *next_index, const uint32_t *holes)
{
    __shared__ Tile tile;
    select_rows(tile, kept, sample.count, limit, next_index,
                [&](uint32_t row) { return pgb_priorities(&sample)[row]; });
    copy_tile(tile, sample, sample, holes);
}

/* Counts priorities by one digit, for radix selection. CPU reference: count_range. */
__global__ void count_digits_kernel(pgb_rows sample, uint64_t prefix, uint32_t shift,
                                    uint64_t *counts)
{
    __shared__ BlockSums<PGB_DIGIT_VALUES> own;
    own.clear();
    for (uint32_t row = thread_number(); row < sample.count; row += thread_count()) {
        const uint64_t digit = pgb_priority_digit(pgb_priorities(&sample)[row], prefix, shift);
        if (digit < PGB_DIGIT_VALUES)
            own.add((uint32_t)digit, 1);
    }
    own.flush(counts);
}

/* Recomputes each sampled row's priority. CPU reference: priority_range. */
__global__ void priorities_kernel(pgb_rows sample, pgb_draw draw)
{
    if (thread_number() < sample.count)
        pgb_priorities(&sample)[thread_number()] =
            pgb_row_priority(&sample, thread_number(), &draw);
}

/* Divides each sampled row's weight by its sampling probability, and sums the sample's statistics
 * exactly. CPU reference: reweight_range. */
__global__ void reweight_kernel(pgb_rows sample, pgb_draw draw, uint64_t *counters)
{
    __shared__ BlockSums<PGB_FACTOR_COUNTERS> sums;
    sums.clear();
    if (thread_number() < sample.count) {
        float terms[PGB_SAMPLE_SUMS];
        pgb_row_reweigh(&sample, thread_number(), &draw, terms);
        for (uint32_t term = 0; term < PGB_SAMPLE_SUMS; term++)
            sums.add(term * PGB_EXPONENTS + pgb_exponent_of(terms[term]),
                     pgb_significand_of(terms[term]));
        sums.add(PGB_CERTAIN_COUNTER, terms[PGB_FACTOR] == 1);
    }
    sums.flush(counters);
}

unsigned tiles_of(uint32_t rows)
{
    return (unsigned)pgb_divide_up(rows, TILE_ROWS);
}

void select_sample_rows(pgb_backend *self, const pgb_rows *rows, const pgb_draw *draw,
                        const pgb_rows *destination, uint32_t *found)
{
    DeviceGuard(self).gpu.launch(select_sample_kernel, tiles_of(rows->count), BLOCK_THREADS, 0,
                                 *rows, *draw, *destination, found);
}

void copy_long_rows(pgb_backend *self, const pgb_rows *rows, pgb_layout layout, pgb_entry_pool pool)
{
    DeviceGuard(self).gpu.launch_each(copy_long_rows_kernel, rows->count, *rows, layout, pool);
}

void evict(pgb_backend *self, const pgb_rows *sample, uint64_t limit, uint32_t kept,
           uint32_t *scratch)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    uint32_t *holes = scratch + 2;
    self->ops.zero(self, scratch, 2 * sizeof *scratch);
    gpu.launch(list_holes_kernel, tiles_of(kept), BLOCK_THREADS, 0, *sample, limit, kept,
               &scratch[0], holes);
    gpu.launch(fill_holes_kernel, tiles_of(sample->count - kept), BLOCK_THREADS, 0, *sample, limit,
               kept, &scratch[1], holes);
}

void count_digits(pgb_backend *self, const pgb_rows *sample, uint64_t prefix, uint32_t shift,
                  uint64_t *counts)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    gpu.launch(count_digits_kernel, gpu.filling_blocks(sample->count), BLOCK_THREADS, 0, *sample,
               prefix, shift, counts);
}

void compute_priorities(pgb_backend *self, const pgb_rows *sample, const pgb_draw *draw)
{
    DeviceGuard(self).gpu.launch_each(priorities_kernel, sample->count, *sample, *draw);
}

void reweight_sample(pgb_backend *self, const pgb_rows *sample, const pgb_draw *draw,
                     uint64_t *counters)
{
    DeviceGuard(self).gpu.launch_each(reweight_kernel, sample->count, *sample, *draw, counters);
}

} // namespace

void pgb_cuda_sample_ops(Gpu &gpu)
{
    gpu.backend.ops.select_sample_rows = select_sample_rows;
    gpu.backend.ops.copy_long_rows = copy_long_rows;
    gpu.backend.ops.evict = evict;
    gpu.backend.ops.count_digits = count_digits;
    gpu.backend.ops.compute_priorities = compute_priorities;
    gpu.backend.ops.reweight_sample = reweight_sample;
}
