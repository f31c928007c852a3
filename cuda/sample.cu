/* Filling and thinning the sample page.
 *
 * Both are compactions. A block lists the rows that it has chosen in shared memory, takes places
 * for all of them with one atomic, and then copies them together, a word a thread, so that wide
 * rows move as efficiently as narrow ones. */
#include "gpu.cuh"

namespace
{

constexpr unsigned TILE_ROWS = 4 * BLOCK_THREADS;

struct Tile {
    uint64_t priorities[TILE_ROWS];
    uint32_t sources[TILE_ROWS];
    uint32_t places[TILE_ROWS];
    uint32_t count;
    uint32_t first_ticket;
};

/* Lists the rows of this block's tile, counted from `first`, whose priority is below `limit`. */
template <typename Priority>
__device__ void choose(Tile &tile, uint32_t first, uint32_t end, uint64_t limit, uint32_t *tickets,
                       Priority priority_of)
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
        tile.first_ticket = atomicAdd(tickets, tile.count);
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

/* Copies the listed rows. With `holes`, a ticket is an index into them; without, it is the place.
 */
__device__ void copy_tile(Tile &tile, const pgb_rows &to, const pgb_rows &from,
                          const uint32_t *holes)
{
    for (uint32_t entry = threadIdx.x; entry < tile.count; entry += BLOCK_THREADS) {
        const uint32_t ticket = tile.first_ticket + entry;
        const uint32_t place = tile.places[entry] = holes ? holes[ticket] : ticket;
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

__global__ void offer_rows(pgb_rows rows, pgb_draw draw, pgb_rows room, uint32_t *found)
{
    __shared__ Tile tile;
    choose(tile, 0, rows.count, draw.limit, found,
           [&](uint32_t row) { return pgb_row_priority(&rows, row, &draw); });
    if (tile.first_ticket + tile.count <= room.count)
        copy_tile(tile, room, rows, nullptr);
}

/* A hole is a row in front that goes. It is given priority 0 here, and the others 1. */
__global__ void list_holes(pgb_rows sample, uint64_t limit, uint32_t kept, uint32_t *tickets,
                           uint32_t *holes)
{
    __shared__ Tile tile;
    choose(tile, 0, kept, 1, tickets,
           [&](uint32_t row) { return (uint64_t)(pgb_priorities(&sample)[row] < limit); });
    for (uint32_t entry = threadIdx.x; entry < tile.count; entry += BLOCK_THREADS)
        holes[tile.first_ticket + entry] = tile.sources[entry];
}

__global__ void fill_holes(pgb_rows sample, uint64_t limit, uint32_t kept, uint32_t *tickets,
                           const uint32_t *holes)
{
    __shared__ Tile tile;
    choose(tile, kept, sample.count, limit, tickets,
           [&](uint32_t row) { return pgb_priorities(&sample)[row]; });
    copy_tile(tile, sample, sample, holes);
}

__global__ void count_row_digits(pgb_rows sample, uint64_t prefix, uint32_t shift, uint64_t *counts)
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

__global__ void prioritize_rows(pgb_rows sample, pgb_draw draw)
{
    if (thread_number() < sample.count)
        pgb_priorities(&sample)[thread_number()] =
            pgb_row_priority(&sample, thread_number(), &draw);
}

__global__ void reweigh_rows(pgb_rows sample, pgb_draw draw, uint64_t *counters)
{
    __shared__ BlockSums<PGB_FACTOR_COUNTERS> sums;
    sums.clear();
    if (thread_number() < sample.count) {
        float terms[PGB_KEPT_TERMS];
        pgb_row_reweigh(&sample, thread_number(), &draw, terms);
        for (uint32_t term = 0; term < PGB_KEPT_TERMS; term++)
            sums.add(term * PGB_EXPONENTS + pgb_exponent_of(terms[term]),
                     pgb_significand_of(terms[term]));
        sums.add(PGB_CERTAIN_COUNTER, terms[PGB_FACTOR] == 1);
    }
    sums.flush(counters);
}

constexpr unsigned FETCH_THREADS = 1024;

/* Reads host memory across the link, so that only the words asked for cross it. */
template <typename Word>
__global__ void __launch_bounds__(FETCH_THREADS)
    fetch_sieved(pgb_rows rows, const Word *__restrict__ host, pgb_sieve sieve)
{
    const uint32_t words = rows.stride[PGB_BINS] / sizeof(Word);
    Word *device = reinterpret_cast<Word *>(rows.plane[PGB_BINS]);
    for (uint32_t i = thread_number(); i < rows.count * words; i += thread_count())
        if (pgb_sieve_passes(sieve, rows.first_row + i / words))
            device[i] = host[i];
}

/* A multiprocessor that is fetching has given its shared memory to the cache, and cannot start the
 * work on the last run. So the fetch is packed onto a quarter of them, which fills the link. */
void upload_sieved(pgb_backend *self, const pgb_rows *rows, const uint8_t *bins, pgb_sieve sieve)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    void *host = nullptr;
    gpu.check(cudaHostGetDevicePointer(&host, const_cast<uint8_t *>(bins), 0));
    const unsigned blocks = (unsigned)pgb_divide_up(gpu.multiprocessors, 4);
    if (rows->stride[PGB_BINS] % sizeof(uint4) == 0)
        gpu.launch_on(PGB_UPLOAD, fetch_sieved<uint4>, blocks, FETCH_THREADS, 0, *rows,
                      static_cast<const uint4 *>(host), sieve);
    else
        gpu.launch_on(PGB_UPLOAD, fetch_sieved<uint32_t>, blocks, FETCH_THREADS, 0, *rows,
                      static_cast<const uint32_t *>(host), sieve);
}

unsigned tiles_of(uint32_t rows)
{
    return (unsigned)pgb_divide_up(rows, TILE_ROWS);
}

void offer(pgb_backend *self, const pgb_rows *rows, const pgb_draw *draw, const pgb_rows *room,
           uint32_t *found)
{
    Entry(self).gpu.launch(offer_rows, tiles_of(rows->count), BLOCK_THREADS, 0, *rows, *draw, *room,
                           found);
}

void evict(pgb_backend *self, const pgb_rows *sample, uint64_t limit, uint32_t kept,
           uint32_t *scratch)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    uint32_t *holes = scratch + 2;
    self->ops.zero(self, scratch, 2 * sizeof *scratch);
    gpu.launch(list_holes, tiles_of(kept), BLOCK_THREADS, 0, *sample, limit, kept, &scratch[0],
               holes);
    gpu.launch(fill_holes, tiles_of(sample->count - kept), BLOCK_THREADS, 0, *sample, limit, kept,
               &scratch[1], holes);
}

void count_digits(pgb_backend *self, const pgb_rows *sample, uint64_t prefix, uint32_t shift,
                  uint64_t *counts)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.launch(count_row_digits, gpu.filling_blocks(sample->count), BLOCK_THREADS, 0, *sample,
               prefix, shift, counts);
}

void prioritize(pgb_backend *self, const pgb_rows *sample, const pgb_draw *draw)
{
    Entry(self).gpu.launch_each(prioritize_rows, sample->count, *sample, *draw);
}

void reweigh(pgb_backend *self, const pgb_rows *sample, const pgb_draw *draw, uint64_t *counters)
{
    Entry(self).gpu.launch_each(reweigh_rows, sample->count, *sample, *draw, counters);
}

} // namespace

void pgb_cuda_sample_ops(Gpu &gpu)
{
    gpu.backend.ops.upload_sieved = upload_sieved;
    gpu.backend.ops.offer = offer;
    gpu.backend.ops.evict = evict;
    gpu.backend.ops.count_digits = count_digits;
    gpu.backend.ops.prioritize = prioritize;
    gpu.backend.ops.reweigh = reweigh;
}
