/* Histograms of sorted rows. Their reference is lib/cpu/histogram.c. A block sums one strip of the
 * row over an equal share of them. */
#include <initializer_list>

#include "strip.cuh"

namespace
{

constexpr uint32_t LEAST_SHARE_ROWS = 1024;
constexpr uint32_t LINE_ROWS = 512; /* that a share has in a line, or up to twice as many */
constexpr uint32_t FEW_ROWS = 128;  /* cost less to add directly than to flush the counters for */

/* The rows of one build within one share, and the strip that a block sums for them.
 *
 * A build's rows are scattered, and memory comes in units that also hold other builds' rows. So all
 * blocks go through the page together, and the first to want a unit brings it into the cache for
 * the rest. For that, each build's list is folded into lines, and a share takes some columns:
 *
 *     first ->  a a a a b b b b c c       a, b and c are shares
 *               a a a a b b b b c c
 *               a a a a b b b  <- end
 */
struct Piece : Strip {
    const uint32_t *order; /* NULL: every row, as it lies */
    uint32_t first;        /* the position of its first row in the list */
    uint32_t end;          /* of the build */
    uint32_t columns;      /* its own */
    uint32_t gap;          /* the other pieces' columns */

    __device__ uint32_t position_of(uint32_t index) const
    {
        return first + index + index / columns * gap;
    }

    __device__ bool has(uint32_t index) const
    {
        return position_of(index) < end;
    }

    __device__ uint32_t row_at(uint32_t index) const
    {
        return order ? order[position_of(index)] : position_of(index);
    }
};

__device__ void add_directly(const Piece &piece)
{
    for (unsigned cell = threadIdx.x; piece.has(cell / piece.width); cell += THREADS) {
        const size_t row = piece.row_at(cell / piece.width);
        const unsigned byte = cell % piece.width;
        const unsigned value = piece.bins[row * piece.stride + byte];
        piece.add(byte, value, 0, piece.pairs[row].gradient);
        piece.add(byte, value, 1, piece.pairs[row].hessian);
    }
}

/* blockIdx.x is the strip, so that blocks which read the same rows run together. */
template <bool ALIGNED>
__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE)
    sum_strips(pgb_histograms histograms, pgb_rows rows, const uint32_t *starts)
{
    const uint64_t total = starts ? starts[histograms.build_count] : rows.count;
    const uint32_t shares = (uint32_t)pgb_clamp(total / LEAST_SHARE_ROWS, 1, gridDim.y);
    if (blockIdx.y >= shares)
        return;
    for (unsigned i = threadIdx.x; i < STRIP_COUNTERS; i += THREADS)
        counters[i] = ZERO;

    const uint32_t first_byte = blockIdx.x * BANKS;
    const uint32_t share_end = (uint32_t)(total * (blockIdx.y + 1) / shares);
    Piece piece{};
    piece.bins = rows.plane[PGB_BINS] + first_byte;
    piece.pairs = pgb_pairs(&rows);
    piece.order = starts ? histograms.order : nullptr;
    piece.stride = rows.stride[PGB_BINS];
    piece.width = min(BANKS, histograms.layout.packed_bytes - first_byte);
    const uint32_t lines = starts ? max((uint32_t)total / shares / LINE_ROWS, 1U) : 1;
    for (uint32_t from = (uint32_t)(total * blockIdx.y / shares), to = 0; from < share_end;
         from = to) {
        const uint32_t build = starts ? pgb_build_at(starts, histograms.build_count, from) : 0;
        const uint32_t start = starts ? starts[build] : 0;
        const auto column_at = [&](uint32_t position) {
            return (position - start + lines - 1) / lines;
        };
        piece.end = starts ? starts[build + 1] : (uint32_t)total;
        to = min(piece.end, share_end);
        piece.first = start + column_at(from);
        piece.columns = column_at(to) - column_at(from);
        piece.gap = column_at(piece.end) - piece.columns;
        if (piece.columns == 0)
            continue;
        piece.totals = pgb_histogram(&histograms, histograms.builds[build].slot) +
                       (size_t)first_byte * PGB_BYTE_VALUES;
        if (piece.columns * lines <= FEW_ROWS) {
            add_directly(piece);
            continue;
        }
        __syncthreads();
        for (uint32_t i = threadIdx.x / piece.threads_a_row(); piece.has(i);
             i += THREADS / piece.threads_a_row())
            count_row<ALIGNED>(piece, counters, piece.row_at(i));
        __syncthreads();
        flush_counters(piece, counters);
    }
}

/* A thread a row. Outliers are rare, so they go straight to the 64-bit totals. */
__global__ void add_outliers(pgb_histograms histograms, pgb_rows rows, pgb_routing tree)
{
    const uint32_t row = thread_number();
    if (row >= rows.count)
        return;
    const pgb_sum excess = pgb_row_excess(&rows, row);
    if (pgb_sum_is_zero(excess))
        return;
    pgb_sum *histogram = pgb_row_histogram(&histograms, &rows, row, tree);
    if (!histogram)
        return;
    const uint8_t *bins = pgb_row_at(&rows, PGB_BINS, row);
    for (uint32_t cell = 0; pgb_sum *sum = pgb_cell_sum(histogram, histograms.layout, bins, cell);
         cell++) {
        add_to(&sum->gradient, excess.gradient);
        add_to(&sum->hessian, excess.hessian);
    }
}

void sort_and_sum(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                  pgb_routing tree)
{
    const uint32_t *starts =
        tree.routes ? pgb_cuda_sort_rows(gpu, histograms, rows, tree) : nullptr;
    const pgb_layout layout = histograms.layout;
    const unsigned strips = (unsigned)pgb_divide_up(layout.packed_bytes, BANKS);
    const uint64_t shares = pgb_min(rows.count / LEAST_SHARE_ROWS, gpu.histogram_blocks / strips);
    const dim3 blocks(strips, (unsigned)pgb_max(shares, 1));
    gpu.launch(rows.stride[PGB_BINS] % HALF == 0 ? sum_strips<true> : sum_strips<false>, blocks,
               THREADS, STRIP_BYTES, histograms, rows, starts);
    if (layout.row_entries > 0)
        pgb_cuda_sum_entries(gpu, histograms, rows, starts);
}

void accumulate(pgb_backend *self, const pgb_histograms *histograms, const pgb_rows *rows,
                pgb_routing tree)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    if (!tree.routes || !pgb_cuda_sum_descending(gpu, *histograms, *rows, tree))
        sort_and_sum(gpu, *histograms, *rows, tree);
    if (histograms->has_outliers)
        gpu.launch_each(add_outliers, rows->count, *histograms, *rows, tree);
}

} // namespace

void pgb_cuda_histogram_ops(Gpu &gpu)
{
    gpu.backend.ops.accumulate = accumulate;
    pgb_cuda_prepare_descending(gpu);
    pgb_cuda_prepare_entries(gpu);
    for (auto kernel : {sum_strips<true>, sum_strips<false>})
        gpu.check(
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, STRIP_BYTES));
    int blocks = 0;
    gpu.check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, sum_strips<true>, THREADS,
                                                            STRIP_BYTES));
    gpu.histogram_blocks = (unsigned)blocks * gpu.multiprocessors;
}
