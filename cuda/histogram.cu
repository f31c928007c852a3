/* Histogram building on the GPU. The CPU reference is lib/cpu/histogram.c.
 *
 * A block sums one feature group, which is 32 bytes of the row, in shared memory. Each byte of the
 * group has its own bank:
 *
 *     counters[gradient or hessian][value of the byte][bank]
 *
 * A thread loads half a group, and visits its 16 bytes in an order that depends on its lane. At
 * every step, a warp's 32 lanes then use 32 different banks, whatever the data. Counters have 32
 * bits. When one wraps, which is rare, the carry goes to the 64-bit total, so sums are exact. */
#include "gpu.cuh"

namespace
{

constexpr unsigned THREADS = 1024;
constexpr unsigned BANKS = 32;
constexpr unsigned HALF = BANKS / 2;
constexpr unsigned PLANE_COUNTERS = PGB_BYTE_VALUES * BANKS;
constexpr unsigned GROUP_COUNTERS = 2 * PLANE_COUNTERS;
constexpr size_t GROUP_SHARED_BYTES = GROUP_COUNTERS * sizeof(uint32_t);
constexpr uint32_t ZERO = 1U << 31; /* counters start mid-range, as gradients are signed */

#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr unsigned BLOCKS_PER_SM = 2; /* on GPUs whose multiprocessors run 2,048 threads */
#else
constexpr unsigned BLOCKS_PER_SM = 1;
#endif

extern __shared__ uint32_t counters[];

/* Up to 32 adjacent bytes of each row, and their sums in one histogram in global memory. */
struct FeatureGroup {
    const uint8_t *bins; /* the group's first byte in row 0 */
    const pgb_pair *pairs;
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

/* Returns whether adding the signed `amount` takes a counter outside 0 to 2^32 - 1. In unsigned
 * arithmetic, a negative amount normally carries out and a positive one normally does not. */
__device__ inline bool wraps(uint32_t before, int32_t amount)
{
    return (before > ~(uint32_t)amount) != (amount < 0);
}

__device__ inline int64_t carry_of(int32_t amount)
{
    return (int64_t)(amount < 0 ? -1 : 1) * ((int64_t)1 << 32);
}

/* Adds this thread's 16 bytes of one row to the shared-memory counters in `own`. */
template <bool ALIGNED>
__device__ void add_row(const FeatureGroup &group, uint32_t *own, size_t row)
{
    const unsigned side = threadIdx.x % 2;
    const unsigned rotation = threadIdx.x / 2 % HALF;
    const unsigned offset = group.is_narrow() ? 0 : side * HALF;
    const pgb_pair pair = group.pairs[row];
    uint4 half = load_half<ALIGNED>(group.bins + row * group.stride + offset, group.width - offset);
    /* Step k reads byte k ^ rotation. Swapping words first keeps every register index constant. */
    if (rotation & 8)
        half = {half.z, half.w, half.x, half.y};
    if (rotation & 4)
        half = {half.y, half.x, half.w, half.z};
    const uint32_t words[4] = {half.x, half.y, half.z, half.w};
#pragma unroll
    for (unsigned k = 0; k < HALF; k++) {
        const unsigned bank = side * HALF + (k ^ rotation);
        const unsigned value = __byte_perm(words[k / 4], 0, 0x4440 | ((k ^ rotation) & 3));
        uint32_t *counter = &own[value * BANKS + bank];
        const uint32_t gradient = atomicAdd(counter, (uint32_t)pair.gradient);
        const uint32_t hessian = atomicAdd(counter + PLANE_COUNTERS, (uint32_t)pair.hessian);
        /* A 32-bit counter seldom wraps, so this branch is seldom taken. */
        if (wraps(gradient, pair.gradient) || wraps(hessian, pair.hessian)) {
            if (wraps(gradient, pair.gradient))
                group.add(bank, value, 0, carry_of(pair.gradient));
            if (wraps(hessian, pair.hessian))
                group.add(bank, value, 1, carry_of(pair.hessian));
        }
    }
}

/* Adds the shared-memory counters to the global totals, and resets them. Four adjacent threads
 * write two adjacent sums, which fill one 32-byte sector of global memory. */
__device__ inline void flush_counters(const FeatureGroup &group, uint32_t *own)
{
    for (unsigned i = threadIdx.x; i < GROUP_COUNTERS; i += THREADS) {
        const unsigned plane = i % 2;
        const unsigned bank = i / 4 % BANKS;
        const unsigned value = i / (4 * BANKS) * 2 + i / 2 % 2;
        uint32_t &counter = own[plane * PLANE_COUNTERS + value * BANKS + bank];
        if (counter != ZERO)
            group.add(bank, value, plane, (int64_t)counter - ZERO);
        counter = ZERO;
    }
}

constexpr uint32_t MIN_SHARE_ROWS = 1024;
constexpr uint32_t LINE_ROWS = 512; /* a share has 1 to 2 times this many rows in a line */
constexpr uint32_t FEW_ROWS = 128;  /* up to this many rows bypass shared memory */

/* The rows of one histogram task that one block sums, for its feature group.
 *
 * A task's rows are scattered over the page, so a cache line also holds other tasks' rows. If all
 * blocks move through the page together, each cache line is fetched only once. To achieve that, a
 * task's row list is folded into lines, and each block takes some columns of every line:
 *
 *     first ->  a a a a b b b b c c       a, b and c are blocks
 *               a a a a b b b b c c
 *               a a a a b b b  <- end */
struct RowSlice : FeatureGroup {
    const uint32_t *order; /* the row partition; NULL means all rows, in page order */
    uint32_t first;        /* the position in `order` of this slice's first row */
    uint32_t end;          /* the position in `order` where the task's rows end */
    uint32_t columns;      /* the columns of each line that this block takes */
    uint32_t gap;          /* the columns of each line that other blocks take */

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

/* Adds a few rows straight to the histogram in global memory. That costs less than summing them in
 * shared memory, all of whose counters would then have to be flushed. */
__device__ void add_directly(const RowSlice &slice)
{
    for (unsigned cell = threadIdx.x; slice.has(cell / slice.width); cell += THREADS) {
        const size_t row = slice.row_at(cell / slice.width);
        const unsigned byte = cell % slice.width;
        const unsigned value = slice.bins[row * slice.stride + byte];
        slice.add(byte, value, 0, slice.pairs[row].gradient);
        slice.add(byte, value, 1, slice.pairs[row].hessian);
    }
}

/* Builds the dense features' histograms from partitioned rows. A block sums one feature group
 * (blockIdx.x) over an equal share of the rows (blockIdx.y), and flushes after each task. Blocks
 * that read the same rows are adjacent, so they run together. CPU reference: build_group. */
template <bool ALIGNED>
__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    build_dense_kernel(pgb_histograms histograms, pgb_rows rows, const uint32_t *starts)
{
    const uint64_t total = starts ? starts[histograms.task_count] : rows.count;
    const uint32_t shares = (uint32_t)pgb_clamp(total / MIN_SHARE_ROWS, 1, gridDim.y);
    if (blockIdx.y >= shares)
        return;
    for (unsigned i = threadIdx.x; i < GROUP_COUNTERS; i += THREADS)
        counters[i] = ZERO;

    const uint32_t first_byte = blockIdx.x * BANKS;
    const uint32_t share_end = (uint32_t)(total * (blockIdx.y + 1) / shares);
    RowSlice slice{};
    slice.bins = rows.plane[PGB_BINS] + first_byte;
    slice.pairs = pgb_pairs(&rows);
    slice.order = starts ? histograms.order : nullptr;
    slice.stride = rows.stride[PGB_BINS];
    slice.width = min(BANKS, histograms.layout.packed_bytes - first_byte);
    const uint32_t lines = starts ? max((uint32_t)total / shares / LINE_ROWS, 1U) : 1;
    for (uint32_t from = (uint32_t)(total * blockIdx.y / shares), to = 0; from < share_end;
         from = to) {
        const uint32_t task = starts ? pgb_task_at(starts, histograms.task_count, from) : 0;
        const uint32_t start = starts ? starts[task] : 0;
        const auto column_at = [&](uint32_t position) {
            return (position - start + lines - 1) / lines;
        };
        slice.end = starts ? starts[task + 1] : (uint32_t)total;
        to = min(slice.end, share_end);
        slice.first = start + column_at(from);
        slice.columns = column_at(to) - column_at(from);
        slice.gap = column_at(slice.end) - slice.columns;
        if (slice.columns == 0)
            continue;
        slice.totals = pgb_histogram(&histograms, histograms.tasks[task].slot) +
                       (size_t)first_byte * PGB_BYTE_VALUES;
        if (slice.columns * lines <= FEW_ROWS) {
            add_directly(slice);
            continue;
        }
        __syncthreads();
        for (uint32_t i = threadIdx.x / slice.threads_per_row(); slice.has(i);
             i += THREADS / slice.threads_per_row())
            add_row<ALIGNED>(slice, counters, slice.row_at(i));
        __syncthreads();
        flush_counters(slice, counters);
    }
}

/* Adds the part of each outlier gradient that did not fit in 32 bits, with one thread for each row.
 * Outliers are rare, so they go straight to global memory. CPU reference: add_outliers. */
__global__ void add_outliers_kernel(pgb_histograms histograms, pgb_rows rows, pgb_device_tree tree)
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
    for (uint32_t cell = 0;
         pgb_sum *sum = pgb_histogram_cell(histogram, histograms.layout, bins, cell); cell++) {
        add_to(&sum->gradient, excess.gradient);
        add_to(&sum->hessian, excess.hessian);
    }
}

constexpr unsigned MAX_FUSED_TASKS = 2; /* a queue entry has one bit for the task */
constexpr unsigned ROWS_PER_LANE = 2;
constexpr unsigned QUEUE_ROWS = 4 * WARP;
static_assert(QUEUE_ROWS >= (ROWS_PER_LANE + 1) * WARP,
              "the queue holds one step's rows and a remainder");

/* Partitions rows and builds histograms in one sweep, for levels near the root and rows of one
 * feature group. Those few histograms fit in shared memory together, so no sort is needed and a row
 * is summed while it is still cached. Only some rows have a task, so each warp queues those until
 * they fill its lanes. CPU reference: build_histograms. */
template <bool ALIGNED, unsigned TASKS>
__global__ void __launch_bounds__(THREADS, TASKS == 1 ? BLOCKS_PER_SM : 1)
    partition_and_build_kernel(pgb_histograms histograms, pgb_rows rows, pgb_device_tree tree)
{
    for (unsigned i = threadIdx.x; i < TASKS * GROUP_COUNTERS; i += THREADS)
        counters[i] = ZERO;
    __syncthreads();
    const auto group_of = [&](uint32_t task) {
        return FeatureGroup{rows.plane[PGB_BINS], pgb_pairs(&rows), rows.stride[PGB_BINS],
                            histograms.layout.packed_bytes,
                            pgb_histogram(&histograms, histograms.tasks[task].slot)};
    };
    const unsigned lane = threadIdx.x % WARP;
    const unsigned row_threads = group_of(0).threads_per_row();
    uint32_t *queue = histograms.order + thread_number() / WARP * QUEUE_ROWS;
    uint32_t head = 0;
    uint32_t tail = 0;
    const auto sum_queued = [&] {
        if (head + lane / row_threads < tail) {
            const uint32_t queued = queue[(head + lane / row_threads) % QUEUE_ROWS];
            const uint32_t task = TASKS > 1 ? queued % 2 : 0;
            add_row<ALIGNED>(group_of(task), counters + task * GROUP_COUNTERS, queued / 2);
        }
        head += WARP / row_threads;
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
            const uint32_t queuing = __ballot_sync(~0U, task != PGB_NO_TASK);
            if (task != PGB_NO_TASK)
                queue[(tail + __popc(queuing & ((1U << lane) - 1))) % QUEUE_ROWS] = 2 * row + task;
            tail += __popc(queuing);
        }
        __syncwarp();
        while (tail - head >= WARP / row_threads)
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
    const unsigned blocks = tasks == 1 ? gpu.histogram_blocks : gpu.multiprocessors;
    const bool queues_fit = (uint64_t)blocks * THREADS / WARP * QUEUE_ROWS <= rows.count;
    if (tasks > MAX_FUSED_TASKS || tasks * GROUP_SHARED_BYTES > gpu.shared_bytes || !queues_fit ||
        histograms.layout.packed_bytes > BANKS || !pgb_device_tree_is_plain(tree))
        return false;
    gpu.launch(FUSED_KERNELS[tasks - 1][rows.stride[PGB_BINS] % HALF == 0], blocks, THREADS,
               tasks * GROUP_SHARED_BYTES, histograms, rows, tree);
    return true;
}

constexpr unsigned MAX_WINDOWS = 8;
constexpr unsigned ENTRIES_PER_THREAD = 8; /* loaded together, to hide latency */
constexpr size_t BIN_BYTES = 2 * sizeof(uint32_t);

/* A range of the sparse features' bins, which one block sums. */
struct Window {
    uint32_t first;
    uint32_t bins;
    bool counted;    /* sum in shared memory (gradients, then hessians), not in `totals` */
    pgb_sum *totals; /* the histogram's sums, starting at bin `first` */

    __device__ void add(uint32_t bin, unsigned plane, int32_t amount) const
    {
        if (!counted)
            add_to(&totals[bin].gradient + plane, amount);
        else if (wraps(atomicAdd(&counters[plane * bins + bin], (uint32_t)amount), amount))
            add_to(&totals[bin].gradient + plane, carry_of(amount));
    }

    __device__ void flush() const
    {
        __syncthreads();
        for (uint32_t i = threadIdx.x; i < 2 * bins; i += THREADS) {
            uint32_t &counter = counters[i % 2 * bins + i / 2];
            if (counter != ZERO)
                add_to(&totals[i / 2].gradient + i % 2, (int64_t)counter - ZERO);
            counter = ZERO;
        }
        __syncthreads();
    }
};

/* Adds every `parts`-th sparse entry of a row, starting at `part`, if it lies in the window.
 * Adjacent threads thus take adjacent entries, which tend to lie in the same window. */
__device__ void add_part(const Window &window, const pgb_rows &rows, pgb_layout layout,
                         uint32_t row, uint32_t part, uint32_t parts)
{
    const pgb_entry_list list = pgb_row_entries(pgb_row_at(&rows, PGB_BINS, row), layout);
    const pgb_pair pair = pgb_pairs(&rows)[row];
    for (uint32_t first = part; first < list.count; first += parts * ENTRIES_PER_THREAD) {
        uint32_t bins[ENTRIES_PER_THREAD];
#pragma unroll
        for (unsigned i = 0; i < ENTRIES_PER_THREAD; i++)
            bins[i] = (first + i * parts < list.count ? list.at[first + i * parts] : PGB_NO_ENTRY) -
                      window.first;
#pragma unroll
        for (unsigned i = 0; i < ENTRIES_PER_THREAD; i++) {
            if (bins[i] < window.bins) {
                window.add(bins[i], 0, pair.gradient);
                window.add(bins[i], 1, pair.hessian);
            }
        }
    }
}

/* Builds the sparse features' histograms. Their bins are divided into windows that fit in shared
 * memory, and a block sums one window (blockIdx.x) over a share of the rows (blockIdx.y). With too
 * many bins or too few entries, it adds straight to global memory. CPU reference: build_sparse. */
__global__ void __launch_bounds__(THREADS)
    build_sparse_kernel(pgb_histograms histograms, pgb_rows rows, const uint32_t *starts,
                        bool has_counters)
{
    const pgb_layout layout = histograms.layout;
    const uint32_t row_entries = layout.has_long_rows ? layout.mean_entries : layout.row_entries;
    /* Where lengths vary, a whole warp shares each row, so that a long one delays no other thread.
     */
    const uint32_t parts =
        layout.has_long_rows ? WARP : (uint32_t)pgb_divide_up(row_entries, ENTRIES_PER_THREAD);
    Window window{};
    window.first = (uint32_t)((uint64_t)layout.sparse_bins * blockIdx.x / gridDim.x);
    window.bins =
        (uint32_t)((uint64_t)layout.sparse_bins * (blockIdx.x + 1) / gridDim.x) - window.first;
    for (uint32_t i = threadIdx.x; has_counters && i < 2 * window.bins; i += THREADS)
        counters[i] = ZERO;
    __syncthreads();

    const uint64_t total = starts ? starts[histograms.task_count] : rows.count;
    const uint32_t share_end = (uint32_t)(total * (blockIdx.y + 1) / gridDim.y);
    for (uint32_t from = (uint32_t)(total * blockIdx.y / gridDim.y), to = 0; from < share_end;
         from = to) {
        const uint32_t task = starts ? pgb_task_at(starts, histograms.task_count, from) : 0;
        to = starts ? min(starts[task + 1], share_end) : share_end;
        window.totals = pgb_sparse_sums(&histograms, histograms.tasks[task].slot) + window.first;
        window.counted = has_counters && (uint64_t)(to - from) * row_entries >= layout.sparse_bins;
        for (uint32_t position = from + threadIdx.x / parts, part = threadIdx.x % parts;
             position < to;) {
            add_part(window, rows, layout, starts ? histograms.order[position] : position, part,
                     parts);
            part += THREADS % parts;
            position += THREADS / parts + (part >= parts);
            part -= part >= parts ? parts : 0;
        }
        if (window.counted)
            window.flush();
    }
}

void build_sparse(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                  const uint32_t *starts)
{
    const uint32_t bins = histograms.layout.sparse_bins;
    const uint64_t wanted = pgb_divide_up(bins, gpu.shared_bytes / BIN_BYTES);
    const bool has_counters = wanted <= MAX_WINDOWS;
    const unsigned windows = has_counters ? (unsigned)wanted : 1;
    gpu.launch(build_sparse_kernel,
               dim3(windows, (unsigned)pgb_max(gpu.multiprocessors / windows, 1)), THREADS,
               has_counters ? pgb_divide_up(bins, windows) * BIN_BYTES : 0, histograms, rows,
               starts, has_counters);
}

void partition_then_build(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                          pgb_device_tree tree)
{
    const uint32_t *starts =
        tree.nodes ? pgb_cuda_partition_rows(gpu, histograms, rows, tree) : nullptr;
    const pgb_layout layout = histograms.layout;
    const unsigned groups = (unsigned)pgb_divide_up(layout.packed_bytes, BANKS);
    const uint64_t shares = pgb_min(rows.count / MIN_SHARE_ROWS, gpu.histogram_blocks / groups);
    const dim3 blocks(groups, (unsigned)pgb_max(shares, 1));
    gpu.launch(rows.stride[PGB_BINS] % HALF == 0 ? build_dense_kernel<true>
                                                 : build_dense_kernel<false>,
               blocks, THREADS, GROUP_SHARED_BYTES, histograms, rows, starts);
    if (layout.row_entries > 0)
        build_sparse(gpu, histograms, rows, starts);
}

void build_histograms(pgb_backend *self, const pgb_histograms *histograms, const pgb_rows *rows,
                      pgb_device_tree tree)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    if (!tree.nodes || !try_partition_and_build(gpu, *histograms, *rows, tree))
        partition_then_build(gpu, *histograms, *rows, tree);
    if (histograms->has_outliers)
        gpu.launch_each(add_outliers_kernel, rows->count, *histograms, *rows, tree);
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
    allow_shared_bytes(build_sparse_kernel, gpu.shared_bytes);
    allow_shared_bytes(build_dense_kernel<true>, GROUP_SHARED_BYTES);
    allow_shared_bytes(build_dense_kernel<false>, GROUP_SHARED_BYTES);
    int blocks = 0;
    gpu.check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, build_dense_kernel<true>,
                                                            THREADS, GROUP_SHARED_BYTES));
    gpu.histogram_blocks = (unsigned)blocks * gpu.multiprocessors;
}
