/* Histogram building on the GPU. The CPU reference is lib/cpu/histogram.c.
 *
 * A block sums one feature group, which is up to 32 bytes of the row, in shared memory. Each byte
 * of the group has its own bank:
 *
 *     counters[gradient or hessian][value of the byte][bank]
 *
 * A thread loads half a group, and visits its 16 bytes in an order that depends on its lane. At
 * every step, a warp's 32 lanes then use 32 different banks, whatever the data. */
#include "histogram.cuh"

namespace
{

constexpr unsigned THREADS = HISTOGRAM_THREADS;
constexpr unsigned BANKS = 32;
constexpr unsigned HALF = BANKS / 2;
constexpr unsigned PLANE_COUNTERS = PGB_BYTE_VALUES * BANKS;
constexpr unsigned GROUP_COUNTERS = 2 * PLANE_COUNTERS;
constexpr size_t GROUP_SHARED_BYTES = GROUP_COUNTERS * sizeof(uint32_t);

extern __shared__ __align__(16) uint32_t counters[];

__device__ void reset_counters(unsigned count)
{
    for (unsigned i = threadIdx.x; i < count / 4; i += THREADS)
        reinterpret_cast<uint4 *>(counters)[i] = {ZERO, ZERO, ZERO, ZERO};
}

/* Up to 32 adjacent bytes of each row, and their sums in one histogram in global memory. */
struct FeatureGroup {
    const uint8_t *bins;   /* the group's first byte in row 0 */
    const pgb_pair *pairs; /* one output's pair in row 0 */
    uint32_t outputs;
    uint32_t stride;
    uint32_t width;
    pgb_sum *totals;

    /* A group of 16 bytes or fewer would use half the banks, so each half takes different rows. */
    __device__ bool is_narrow() const
    {
        return width <= HALF;
    }

    __device__ unsigned threads_per_row() const
    {
        return is_narrow() ? 1 : 2;
    }

    /* Adds to the 64-bit total behind a counter. `plane` is 0 for gradient and 1 for hessian. */
    __device__ void add(unsigned bank, unsigned value, unsigned plane, int64_t amount) const
    {
        const unsigned byte = is_narrow() ? bank % HALF : bank;
        if (byte < width)
            add_to(&totals[byte * PGB_BYTE_VALUES + value].gradient + plane, amount);
    }
};

/* Loads 16 bytes of a row. Some may lie past the end of the feature group. Those go into the shared
 * counters like the others, but FeatureGroup::add keeps them out of the histogram. */
template <bool ALIGNED> __device__ uint4 load_half(const uint8_t *bytes, unsigned available)
{
    if (ALIGNED)
        return __ldg(reinterpret_cast<const uint4 *>(bytes));
    const uint32_t *words = reinterpret_cast<const uint32_t *>(bytes);
    return {__ldg(words), available > 4 ? __ldg(words + 1) : 0,
            available > 8 ? __ldg(words + 2) : 0, available > 12 ? __ldg(words + 3) : 0};
}

/* One thread's part of a row. */
struct RowPart {
    uint4 bytes;
    pgb_pair pair;
};

template <bool ALIGNED> __device__ RowPart load_part(const FeatureGroup &group, size_t row)
{
    const unsigned offset = group.is_narrow() ? 0 : threadIdx.x % 2 * HALF;
    return {load_half<ALIGNED>(group.bins + row * group.stride + offset, group.width - offset),
            group.pairs[row * group.outputs]};
}

/* Adds this thread's 16 bytes of one row to the shared-memory counters in `own`. */
__device__ inline void add_part(const FeatureGroup &group, uint32_t *own, RowPart part)
{
    const unsigned rotation = threadIdx.x / 2 % HALF;
    const unsigned first_bank = threadIdx.x % 2 * HALF + rotation;
    const int32_t amounts[2] = {part.pair.gradient, part.pair.hessian};
    const uint32_t mark = outlier_mark(part.pair);
    /* Step k reads byte k ^ rotation. Swapping words first keeps every register index constant. */
    uint4 half = part.bytes;
    if (rotation & 8)
        half = {half.z, half.w, half.x, half.y};
    if (rotation & 4)
        half = {half.y, half.x, half.w, half.z};
    const uint32_t words[4] = {half.x, half.y, half.z, half.w};
    const auto value_at = [&](unsigned k) {
        return __byte_perm(words[k / 4], 0, 0x4440 | ((k ^ rotation) & 3));
    };
    const auto counter_at = [&](unsigned k, unsigned plane) {
        return own + plane * PLANE_COUNTERS + value_at(k) * BANKS + (first_bank ^ k);
    };
#pragma unroll
    for (unsigned first = 0; first < HALF; first += 4) {
        /* One test serves a word's eight additions, as testing each would double the time. */
        uint32_t before[8];
        uint32_t any = mark;
#pragma unroll
        for (unsigned i = 0; i < 8; i++)
            any |= before[i] =
                atomicAdd(counter_at(first + i / 2, i % 2), (uint32_t)amounts[i % 2]);
        if (__builtin_expect(any < HALF_FULL, true))
            continue;
#pragma unroll
        for (unsigned i = 0; i < 8; i++) {
            const unsigned k = first + i / 2;
            if ((before[i] | mark) >= HALF_FULL)
                group.add(first_bank ^ k, value_at(k), i % 2,
                          drain(counter_at(k, i % 2), before[i], amounts[i % 2]));
        }
    }
}

/* Adds the shared-memory counters to the global totals, and resets them. A warp takes 8 values of
 * every byte. That is a 128-byte line of each byte's totals, and in `own` a table of 16 rows of
 * counters (8 values, gradient and hessian) by 32 banks. To write whole lines it has to read that
 * table by column, so it first swizzles the rows to avoid bank conflicts. */
__device__ __noinline__ void flush_counters(const FeatureGroup group, uint32_t *own)
{
    static_assert(THREADS / WARP * 8 == PGB_BYTE_VALUES, "the warps cover all values");
    const auto value_of = [](unsigned row) { return threadIdx.x / WARP * 8 + row / 2; };
    const auto counter_at = [&](unsigned row, unsigned bank) -> uint32_t & {
        return own[row % 2 * PLANE_COUNTERS + value_of(row) * BANKS + bank];
    };
#pragma unroll 4
    for (unsigned row = 1; row < HALF; row++)
        counter_at(row, lane()) = __shfl_xor_sync(ALL_LANES, counter_at(row, lane()), 2 * row);
    __syncwarp();
    const unsigned row = lane() % HALF;
#pragma unroll 4
    for (unsigned bank = lane() / HALF; bank < (group.is_narrow() ? HALF : BANKS); bank += 2) {
        int64_t sum = take(counter_at(row, bank ^ 2 * row));
        if (group.is_narrow())
            sum += take(counter_at(row, (bank + HALF) ^ 2 * row));
        if (sum)
            group.add(bank, value_of(row), row % 2, sum);
    }
}

constexpr uint32_t LINE_ROWS = 512; /* a block has 1 to 2 times this many rows in a line */
constexpr uint32_t FEW_ROWS = 64;   /* up to this many rows bypass shared memory */

/* Walks the positions of one task's rows that a block sums.
 *
 * A task's rows are scattered over the page, so a cache line also holds other tasks' rows. If all
 * blocks move through the page together, each cache line is fetched only once. To achieve that, a
 * task's row list is folded into lines, and each block takes some columns of every line:
 *
 *     a a a a b b b b c c       a, b and c are blocks
 *     a a a a b b b b c c
 *     a a a a b b b */
struct Cursor {
    uint32_t position;
    uint32_t column;
    uint32_t columns; /* of each line, that this block takes */
    uint32_t gap;     /* the columns that other blocks take */

    __device__ void advance(uint32_t lines, uint32_t more_columns)
    {
        position += lines * (columns + gap) + more_columns;
        column += more_columns;
        if (column >= columns) {
            column -= columns;
            position += gap;
        }
    }
};

template <bool ALIGNED, unsigned LOADED_ROWS>
__device__ void add_rows(const FeatureGroup &group, const RowPartition &partition, Cursor cursor,
                         uint32_t end)
{
    const uint32_t own = threadIdx.x / group.threads_per_row();
    const uint32_t step = THREADS / group.threads_per_row();
    const uint32_t step_lines = step / cursor.columns;
    const uint32_t step_columns = step % cursor.columns;
    cursor.advance(own / cursor.columns, own % cursor.columns);
    while (cursor.position < end) {
        uint32_t rows[LOADED_ROWS];
        unsigned count = 0;
#pragma unroll
        for (unsigned i = 0; i < LOADED_ROWS; i++) {
            count += cursor.position < end;
            rows[i] = partition.row_at(min(cursor.position, end - 1));
            cursor.advance(step_lines, step_columns);
        }
        RowPart parts[LOADED_ROWS];
#pragma unroll
        for (unsigned i = 0; i < LOADED_ROWS; i++)
            parts[i] = load_part<ALIGNED>(group, rows[i]);
#pragma unroll
        for (unsigned i = 0; i < LOADED_ROWS; i++)
            if (i < count)
                add_part(group, counters, parts[i]);
    }
}

/* Adds a few rows straight to the histogram in global memory. That costs less than summing them in
 * shared memory, all of whose counters would then have to be flushed. */
__device__ void add_directly(const FeatureGroup &group, const RowPartition &partition,
                             uint32_t from, uint32_t to)
{
    for (unsigned i = threadIdx.x; i < 2 * group.width * (to - from); i += THREADS) {
        const size_t row = partition.row_at(from + i / 2 / group.width);
        const unsigned byte = i / 2 % group.width;
        group.add(byte, group.bins[row * group.stride + byte], i % 2,
                  (&group.pairs[row * group.outputs].gradient)[i % 2]);
    }
}

/* Builds the dense features' histograms from partitioned rows. A block sums one feature group
 * and output (blockIdx.x) over a share of the rows (blockIdx.y), and flushes after each task.
 * Blocks that read the same rows are adjacent, so they run together. CPU reference: build_group. */
template <bool ALIGNED, unsigned LOADED_ROWS>
__global__ void __launch_bounds__(THREADS, 1)
    build_dense_kernel(pgb_histograms histograms, pgb_rows rows, RowPartition partition,
                       uint32_t group_bytes)
{
    const uint32_t total = partition.start(partition.task_count);
    /* More shares sum sooner but flush more, and flushes queue in the L2 cache. The two balance
     * when a share grows as the square root of the cells. */
    const float share_rows = sqrtf(12 * (float)total * (float)gridDim.x) + 512;
    const uint32_t shares = min(
        (uint32_t)((float)partition.cost_before(partition.task_count) / share_rows) + 1, gridDim.y);
    if (blockIdx.y >= shares)
        return;
    reset_counters(GROUP_COUNTERS);
    const uint32_t outputs = 1 + histograms.more_outputs;
    const uint32_t output = blockIdx.x % outputs;
    const uint32_t first_byte = blockIdx.x / outputs * group_bytes;
    const uint32_t lines = partition.order ? max(total / shares / LINE_ROWS, 1U) : 1;
    partition.for_each_task(shares, [&](uint32_t task, uint32_t from, uint32_t to) {
        const FeatureGroup group{rows.plane[PGB_BINS] + first_byte,
                                 pgb_pairs(&rows) + output,
                                 outputs,
                                 histograms.has_only_entries ? 0 : rows.stride[PGB_BINS],
                                 min(group_bytes, histograms.layout.packed_bytes - first_byte),
                                 pgb_histogram(&histograms, histograms.tasks[task].slot) +
                                     output * pgb_output_length(&histograms) +
                                     (size_t)first_byte * PGB_BYTE_VALUES};
        const uint32_t start = partition.start(task);
        const uint32_t end = partition.start(task + 1);
        if (end - start <= FEW_ROWS)
            return add_directly(group, partition, from, to);
        const auto column_at = [&](uint32_t position) {
            return (position - start + lines - 1) / lines;
        };
        const uint32_t columns = column_at(to) - column_at(from);
        if (columns == 0)
            return;
        __syncthreads();
        add_rows<ALIGNED, LOADED_ROWS>(
            group, partition, {start + column_at(from), 0, columns, column_at(end) - columns}, end);
        __syncthreads();
        flush_counters(group, counters);
    });
}

using DenseKernel = void (*)(pgb_histograms, pgb_rows, RowPartition, uint32_t);
constexpr DenseKernel DENSE_KERNELS[2][2] = {
    {build_dense_kernel<false, 1>, build_dense_kernel<false, 2>},
    {build_dense_kernel<true, 1>, build_dense_kernel<true, 2>}};

/* Adds the part of each outlier gradient that did not fit in 32 bits, with one thread for each row
 * and output. Outliers are rare, so they go straight to global memory. CPU reference: add_outliers.
 */
__global__ void add_outliers_kernel(pgb_histograms histograms, pgb_rows rows, pgb_device_tree tree)
{
    const uint32_t row = thread_number();
    if (row >= rows.count)
        return;
    const pgb_sum excess = pgb_row_excess(&rows, row, blockIdx.y);
    if (pgb_sum_is_zero(excess))
        return;
    pgb_sum *histogram = pgb_row_histogram(&histograms, &rows, row, tree);
    if (!histogram)
        return;
    histogram += blockIdx.y * pgb_output_length(&histograms);
    const uint8_t *bins = pgb_row_at(&rows, PGB_BINS, row);
    for (uint32_t cell = 0;
         pgb_sum *sum = pgb_histogram_cell(histogram, histograms.layout, bins, cell); cell++) {
        add_to(&sum->gradient, excess.gradient);
        add_to(&sum->hessian, excess.hessian);
    }
}

constexpr unsigned MAX_FUSED_TASKS = 2; /* a queue entry has one bit for the task */
constexpr unsigned ROWS_PER_LANE = 4;
constexpr unsigned QUEUE_ROWS = 8 * WARP;
static_assert(QUEUE_ROWS >= (ROWS_PER_LANE + 2) * WARP,
              "the queue holds one step's rows and a remainder");

/* Partitions rows and builds histograms in one sweep, for levels near the root and rows of one
 * feature group. Those few histograms fit in shared memory together, so no sort is needed and a row
 * is summed while it is still cached. Only some rows have a task, so each warp queues those until
 * they fill its lanes. CPU reference: build_histograms. */
template <bool ALIGNED, unsigned TASKS>
__global__ void __launch_bounds__(THREADS, 1)
    partition_and_build_kernel(pgb_histograms histograms, pgb_rows rows, pgb_device_tree tree)
{
    reset_counters(TASKS * GROUP_COUNTERS);
    __syncthreads();
    const auto group_of = [&](uint32_t task) {
        return FeatureGroup{rows.plane[PGB_BINS],
                            pgb_pairs(&rows),
                            1,
                            rows.stride[PGB_BINS],
                            histograms.layout.packed_bytes,
                            pgb_histogram(&histograms, histograms.tasks[task].slot)};
    };
    const unsigned lane = threadIdx.x % WARP;
    const unsigned row_threads = group_of(0).threads_per_row();
    uint32_t *queue = histograms.order + thread_number() / WARP * QUEUE_ROWS;
    uint32_t head = 0;
    uint32_t tail = 0;
    /* Sums up to twice as many rows as the warp has lanes for, and loads them all first. */
    const auto sum_queued = [&] {
        uint32_t queued[2];
        RowPart parts[2];
        const auto place = [&](unsigned i) { return head + (i * WARP + lane) / row_threads; };
#pragma unroll
        for (unsigned i = 0; i < 2; i++) {
            queued[i] = place(i) < tail ? queue[place(i) % QUEUE_ROWS] : 0;
            parts[i] = load_part<ALIGNED>(group_of(0), queued[i] / 2);
        }
#pragma unroll
        for (unsigned i = 0; i < 2; i++) {
            const uint32_t task = TASKS > 1 ? queued[i] % 2 : 0;
            if (place(i) < tail)
                add_part(group_of(task), counters + task * GROUP_COUNTERS, parts[i]);
        }
        head += 2 * WARP / row_threads;
    };

    for (uint32_t first = (thread_number() - lane) * ROWS_PER_LANE; first < rows.count;
         first += thread_count() * ROWS_PER_LANE) {
        uint32_t node_of[ROWS_PER_LANE];
#pragma unroll
        for (unsigned i = 0; i < ROWS_PER_LANE; i++) {
            const uint32_t row = min(first + i * WARP + lane, rows.count - 1);
            node_of[i] = pgb_next_node(pgb_plain_device_tree(tree), pgb_row_node(&rows, row),
                                       pgb_row_at(&rows, PGB_BINS, row));
        }
        __syncwarp();
#pragma unroll
        for (unsigned i = 0; i < ROWS_PER_LANE; i++) {
            const uint32_t row = first + i * WARP + lane;
            const uint32_t task =
                row < rows.count
                    ? pgb_row_partition_from(&rows, row, pgb_plain_device_tree(tree), node_of[i])
                    : (uint32_t)PGB_NO_TASK;
            const uint32_t queuing = __ballot_sync(ALL_LANES, task != PGB_NO_TASK);
            if (task != PGB_NO_TASK)
                queue[(tail + __popc(queuing & ((1U << lane) - 1))) % QUEUE_ROWS] = 2 * row + task;
            tail += __popc(queuing);
        }
        __syncwarp();
        while (tail - head >= 2 * WARP / row_threads)
            sum_queued();
    }
    sum_queued();
    __syncthreads();
    for (unsigned task = 0; task < TASKS; task++)
        flush_counters(group_of(task), counters + task * GROUP_COUNTERS);
}

using FusedKernel = void (*)(pgb_histograms, pgb_rows, pgb_device_tree);
constexpr FusedKernel FUSED_KERNELS[MAX_FUSED_TASKS][2] = {
    {partition_and_build_kernel<false, 1>, partition_and_build_kernel<true, 1>},
    {partition_and_build_kernel<false, 2>, partition_and_build_kernel<true, 2>}};

/* Partitions the rows and builds the histograms in one kernel. Returns false if that kernel cannot
 * take these rows, or so many histograms (one for each task). */
bool try_partition_and_build(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                             pgb_device_tree tree)
{
    const unsigned tasks = histograms.task_count;
    const unsigned blocks = gpu.multiprocessors;
    const bool queues_fit = (uint64_t)blocks * THREADS / WARP * QUEUE_ROWS <= rows.count;
    if (tasks > MAX_FUSED_TASKS || tasks * GROUP_SHARED_BYTES > gpu.shared_bytes || !queues_fit ||
        histograms.layout.packed_bytes > BANKS || histograms.more_outputs > 0 ||
        !pgb_device_tree_is_plain(tree))
        return false;
    gpu.launch(FUSED_KERNELS[tasks - 1][rows.stride[PGB_BINS] % HALF == 0], blocks, THREADS,
               tasks * GROUP_SHARED_BYTES, histograms, rows, tree);
    return true;
}

/* Returns into how many shares to divide the rows of each feature group, so that the last wave of
 * blocks leaves few multiprocessors idle. */
unsigned max_shares(const Gpu &gpu, unsigned groups)
{
    for (unsigned waves = 1;; waves++) {
        const unsigned places = waves * gpu.multiprocessors;
        if (places % groups <= places / 16)
            return places / groups;
    }
}

void partition_then_build(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                          pgb_device_tree tree)
{
    const RowPartition partition = pgb_cuda_partition_rows(gpu, histograms, rows, tree);
    const uint32_t outputs = 1 + histograms.more_outputs;
    /* For a small page, narrow groups put twice the blocks to work, and flush no more in all. */
    const uint64_t cells = (uint64_t)rows.count * histograms.layout.packed_bytes * outputs;
    const uint32_t group_bytes = cells <= 32 * PGB_MIB ? HALF : BANKS;
    const unsigned groups =
        outputs * (unsigned)pgb_divide_up(histograms.layout.packed_bytes, group_bytes);
    /* Loading two rows at once hides latency. But short, scattered rows share cache lines, and are
     * read sooner if blocks have fewer in flight, and so stay closer together. */
    const bool loads_one = partition.order && groups == 1 && group_bytes == BANKS;
    gpu.launch(DENSE_KERNELS[rows.stride[PGB_BINS] % HALF == 0][!loads_one],
               dim3(groups, max_shares(gpu, groups)), THREADS, GROUP_SHARED_BYTES, histograms, rows,
               partition, group_bytes);
    if (histograms.layout.row_entries > 0)
        pgb_cuda_build_sparse(gpu, histograms, rows, partition);
}

void build_histograms(pgb_backend *self, const pgb_histograms *histograms, const pgb_rows *rows,
                      pgb_device_tree tree)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    if (!tree.nodes || !try_partition_and_build(gpu, *histograms, *rows, tree))
        partition_then_build(gpu, *histograms, *rows, tree);
    if (histograms->has_outliers)
        gpu.launch(
            add_outliers_kernel,
            dim3((unsigned)pgb_divide_up(rows->count, BLOCK_THREADS), 1 + histograms->more_outputs),
            BLOCK_THREADS, 0, *histograms, *rows, tree);
}

} // namespace

void pgb_cuda_histogram_ops(Gpu &gpu)
{
    gpu.backend.ops.build_histograms = build_histograms;
    const auto allow_shared_bytes = [&](auto kernel, size_t bytes) {
        gpu.check(
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)bytes));
    };
    for (unsigned tasks = 1;
         tasks <= pgb_min(MAX_FUSED_TASKS, gpu.shared_bytes / GROUP_SHARED_BYTES); tasks++)
        for (FusedKernel kernel : FUSED_KERNELS[tasks - 1])
            allow_shared_bytes(kernel, tasks * GROUP_SHARED_BYTES);
    for (const auto &kernels : DENSE_KERNELS)
        for (DenseKernel kernel : kernels)
            allow_shared_bytes(kernel, GROUP_SHARED_BYTES);
    pgb_cuda_set_up_sparse(gpu);
}
