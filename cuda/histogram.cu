/* The banked histogram kernel. Its reference is lib/cpu/histogram.c.
 *
 * A block sums one strip of the row, 32 bytes wide, over an equal share of the sorted rows. In
 * shared memory each byte of the strip owns a bank:
 *
 *     counters[gradient or hessian][value of the byte][bank]
 *
 * A thread loads half a strip, and visits its 16 bytes in an order turned by its lane. At every
 * step the 32 lanes of a warp are then in 32 different banks, whatever the data. Counters have 32
 * bits, and the rare addition that wraps one sends the carry to the 64-bit total, so sums are
 * exact.
 */
#include <initializer_list>

#include "gpu.cuh"

namespace
{

constexpr unsigned THREADS = 1024;
constexpr unsigned BANKS = 32;
constexpr unsigned HALF = BANKS / 2;
constexpr unsigned PLANE_COUNTERS = PGB_BYTE_VALUES * BANKS;
constexpr size_t SHARED_BYTES = 2 * PLANE_COUNTERS * sizeof(uint32_t);
constexpr uint32_t ZERO = 1U << 31; /* counters start mid-range, because gradients have signs */
constexpr uint32_t LEAST_SHARE_ROWS = 1024;
constexpr uint32_t LINE_ROWS = 512; /* that a share has in a line, or up to twice as many */
constexpr uint32_t FEW_ROWS = 128;  /* cost less to add directly than to flush the counters for */

#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr unsigned BLOCKS_AT_ONCE = 2; /* where a multiprocessor runs 2,048 threads */
#else
constexpr unsigned BLOCKS_AT_ONCE = 1;
#endif

extern __shared__ uint32_t counters[];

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
struct Piece {
    const uint8_t *bins; /* the strip's first byte in row 0 */
    const pgb_pair *pairs;
    const uint32_t *order; /* NULL: every row, as it lies */
    uint32_t stride;
    uint32_t width;
    uint32_t first;   /* the position of its first row in the list */
    uint32_t end;     /* of the build */
    uint32_t columns; /* its own */
    uint32_t gap;     /* the other pieces' columns */
    pgb_sum *totals;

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

    /* A strip of 16 bytes or fewer would idle half the banks, so each half takes its own rows. */
    __device__ bool is_narrow() const
    {
        return width <= HALF;
    }

    __device__ void add(unsigned bank, unsigned value, unsigned plane, int64_t amount) const
    {
        const unsigned byte = is_narrow() ? bank % HALF : bank;
        if (byte < width)
            add_to(&totals[byte * PGB_BYTE_VALUES + value].gradient + plane, amount);
    }
};

/* Bytes past the row's end read as zero. They are counted, and dropped by Piece::add. */
template <bool ALIGNED> __device__ uint4 load_half(const uint8_t *bytes, unsigned available)
{
    if (ALIGNED)
        return __ldg(reinterpret_cast<const uint4 *>(bytes));
    const uint32_t *words = reinterpret_cast<const uint32_t *>(bytes);
    return {__ldg(words), available > 4 ? __ldg(words + 1) : 0,
            available > 8 ? __ldg(words + 2) : 0, available > 12 ? __ldg(words + 3) : 0};
}

/* Adding a negative number carries out unless it wraps; adding any other, only if it does. */
__device__ bool wraps(uint32_t before, int32_t amount)
{
    return (before > ~(uint32_t)amount) != (amount < 0);
}

__device__ int64_t carry_of(int32_t amount)
{
    return (int64_t)(amount < 0 ? -1 : 1) * ((int64_t)1 << 32);
}

template <bool ALIGNED> __device__ void count_rows(const Piece &piece)
{
    const unsigned side = threadIdx.x % 2;
    const unsigned turn = threadIdx.x / 2 % HALF;
    const unsigned offset = piece.is_narrow() ? 0 : side * HALF;
    const unsigned sharing = piece.is_narrow() ? 1 : 2; /* threads a row */
    for (uint32_t i = threadIdx.x / sharing; piece.has(i); i += THREADS / sharing) {
        const size_t row = piece.row_at(i);
        const pgb_pair pair = piece.pairs[row];
        uint4 half =
            load_half<ALIGNED>(piece.bins + row * piece.stride + offset, piece.width - offset);
        /* Step k takes byte k ^ turn. Swapping words here keeps every register index constant. */
        if (turn & 8)
            half = {half.z, half.w, half.x, half.y};
        if (turn & 4)
            half = {half.y, half.x, half.w, half.z};
        const uint32_t words[4] = {half.x, half.y, half.z, half.w};
#pragma unroll
        for (unsigned k = 0; k < HALF; k++) {
            const unsigned bank = side * HALF + (k ^ turn);
            const unsigned value = __byte_perm(words[k / 4], 0, 0x4440 | ((k ^ turn) & 3));
            uint32_t *counter = &counters[value * BANKS + bank];
            const uint32_t gradient = atomicAdd(counter, (uint32_t)pair.gradient);
            const uint32_t hessian = atomicAdd(counter + PLANE_COUNTERS, (uint32_t)pair.hessian);
            if (wraps(gradient, pair.gradient) || wraps(hessian, pair.hessian)) {
                if (wraps(gradient, pair.gradient))
                    piece.add(bank, value, 0, carry_of(pair.gradient));
                if (wraps(hessian, pair.hessian))
                    piece.add(bank, value, 1, carry_of(pair.hessian));
            }
        }
    }
}

/* Four neighbouring threads take two neighbouring sums, which make one sector of global memory. */
__device__ void flush_counters(const Piece &piece)
{
    for (unsigned i = threadIdx.x; i < 2 * PLANE_COUNTERS; i += THREADS) {
        const unsigned plane = i % 2;
        const unsigned bank = i / 4 % BANKS;
        const unsigned value = i / (4 * BANKS) * 2 + i / 2 % 2;
        uint32_t &counter = counters[plane * PLANE_COUNTERS + value * BANKS + bank];
        if (counter != ZERO)
            piece.add(bank, value, plane, (int64_t)counter - ZERO);
        counter = ZERO;
    }
}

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
    for (unsigned i = threadIdx.x; i < 2 * PLANE_COUNTERS; i += THREADS)
        counters[i] = ZERO;

    const uint32_t first_byte = blockIdx.x * BANKS;
    const uint32_t share_end = (uint32_t)(total * (blockIdx.y + 1) / shares);
    Piece piece{};
    piece.bins = rows.plane[PGB_BINS] + first_byte;
    piece.pairs = pgb_pairs(&rows);
    piece.order = starts ? histograms.order : nullptr;
    piece.stride = histograms.row_bytes;
    piece.width = min(BANKS, histograms.row_bytes - first_byte);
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
        count_rows<ALIGNED>(piece);
        __syncthreads();
        flush_counters(piece);
    }
}

void accumulate(pgb_backend *self, const pgb_histograms *histograms, const pgb_rows *rows,
                const pgb_route *routes)
{
    Gpu &gpu = enter(self);
    const uint32_t *starts = routes ? pgb_cuda_sort_rows(gpu, *histograms, *rows, routes) : nullptr;
    const unsigned strips = (unsigned)pgb_divide_up(histograms->row_bytes, BANKS);
    const dim3 blocks(strips, (unsigned)pgb_max(gpu.histogram_blocks / strips, 1));
    gpu.launch(histograms->row_bytes % HALF == 0 ? sum_strips<true> : sum_strips<false>, blocks,
               THREADS, SHARED_BYTES, *histograms, *rows, starts);
}

} // namespace

void pgb_cuda_histogram_ops(Gpu &gpu)
{
    gpu.backend.ops.accumulate = accumulate;
    for (auto kernel : {sum_strips<true>, sum_strips<false>})
        gpu.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       SHARED_BYTES));
    int blocks = 0;
    gpu.check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, sum_strips<true>, THREADS,
                                                            SHARED_BYTES));
    gpu.histogram_blocks = (unsigned)blocks * gpu.multiprocessors;
}
