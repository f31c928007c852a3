/* Builds the histograms of sparse features, and of those with more bins than a byte holds. Their
 * bins are divided into windows that fit in shared memory. CPU reference: build_sparse. */
#include <initializer_list>

#include "histogram.cuh"

namespace
{

constexpr unsigned THREADS = HISTOGRAM_THREADS;
constexpr unsigned MAX_WINDOWS = 8;
constexpr size_t BIN_BYTES = 2 * sizeof(uint32_t);

extern __shared__ uint32_t counters[];

/* A range of the sparse features' bins, which one block sums. */
struct Window {
    uint32_t first;
    uint32_t bins;
    bool counted;    /* sum in shared memory (gradients, then hessians), not in `totals` */
    pgb_sum *totals; /* the histogram's sums, starting at bin `first` */

    __device__ void add(uint32_t entry, pgb_pair pair) const
    {
        const uint32_t bin = entry - first;
        if (bin >= bins)
            return;
        if (!counted) {
            add_to(&totals[bin].gradient, pair.gradient);
            add_to(&totals[bin].hessian, pair.hessian);
            return;
        }
        const uint32_t gradient = atomicAdd(&counters[bin], (uint32_t)pair.gradient);
        const uint32_t hessian = atomicAdd(&counters[bins + bin], (uint32_t)pair.hessian);
        if ((gradient | hessian | outlier_mark(pair)) >= HALF_FULL) {
            add_to(&totals[bin].gradient, drain(&counters[bin], gradient, pair.gradient));
            add_to(&totals[bin].hessian, drain(&counters[bins + bin], hessian, pair.hessian));
        }
    }

    __device__ void flush() const
    {
        __syncthreads();
        for (uint32_t i = threadIdx.x; i < 2 * bins; i += THREADS)
            if (const int32_t sum = take(counters[i % 2 * bins + i / 2]))
                add_to(&totals[i / 2].gradient + i % 2, sum);
        __syncthreads();
    }
};

/* Adds the rows at positions `from` up to `to`. Adjacent threads take adjacent entries of a row, so
 * their reads coalesce, and a warp has few rows. That matters in a sorted table, where many rows in
 * a run add to the same counter. To hide latency, a thread loads ENTRIES entries of ROWS rows. */
template <unsigned ROWS, unsigned ENTRIES>
__device__ void add_rows(const Window &window, const pgb_rows &rows, pgb_layout layout,
                         const RowPartition &partition, uint32_t row_threads, uint32_t from,
                         uint32_t to)
{
    const uint32_t step = THREADS / row_threads;
    if (threadIdx.x >= step * row_threads)
        return;
    for (uint32_t position = from + threadIdx.x / row_threads; position < to;
         position += ROWS * step) {
        pgb_entry_list lists[ROWS];
        pgb_pair pairs[ROWS];
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++) {
            const uint32_t row = partition.row_at(min(position + r * step, to - 1));
            lists[r] = pgb_row_entries(pgb_row_at(&rows, PGB_BINS, row), layout);
            lists[r].count = position + r * step < to ? lists[r].count : 0;
            pairs[r] = pgb_row_pair(&rows, row)[blockIdx.z];
        }
        for (uint32_t first = threadIdx.x % row_threads; first < lists[0].count;
             first += ENTRIES * row_threads) {
            uint32_t entries[ROWS * ENTRIES];
#pragma unroll
            for (unsigned i = 0; i < ROWS * ENTRIES; i++) {
                const uint32_t place = first + i % ENTRIES * row_threads;
                entries[i] =
                    place < lists[i / ENTRIES].count ? lists[i / ENTRIES].at[place] : PGB_NO_ENTRY;
            }
#pragma unroll
            for (unsigned i = 0; i < ROWS * ENTRIES; i++)
                window.add(entries[i], pairs[i / ENTRIES]);
        }
    }
}

/* A block sums one window (blockIdx.x) of one output (blockIdx.z) over a share of the rows
 * (blockIdx.y). With too many bins or too few entries, it adds straight to global memory. */
template <bool HAS_LONG_ROWS, unsigned ROWS, unsigned ENTRIES>
__global__ void __launch_bounds__(THREADS, 1)
    build_sparse_kernel(pgb_histograms histograms, pgb_rows rows, RowPartition partition,
                        bool has_counters)
{
    pgb_layout layout = histograms.layout;
    layout.has_long_rows = HAS_LONG_ROWS;
    const uint32_t row_entries = HAS_LONG_ROWS ? layout.mean_entries : layout.row_entries;
    /* Where lengths vary, a whole warp shares each row, so a long one delays no other row. */
    const uint32_t row_threads =
        HAS_LONG_ROWS ? WARP : min((row_entries + ENTRIES - 1) / ENTRIES, 4 * WARP);
    Window window{};
    window.first = (uint32_t)((uint64_t)layout.sparse_bins * blockIdx.x / gridDim.x);
    window.bins =
        (uint32_t)((uint64_t)layout.sparse_bins * (blockIdx.x + 1) / gridDim.x) - window.first;
    for (uint32_t i = threadIdx.x; has_counters && i < 2 * window.bins; i += THREADS)
        counters[i] = ZERO;
    __syncthreads();

    partition.for_each_task(gridDim.y, [&](uint32_t task, uint32_t from, uint32_t to) {
        window.totals = pgb_sparse_sums(&histograms, histograms.tasks[task].slot) +
                        blockIdx.z * pgb_output_length(&histograms) + window.first;
        window.counted =
            has_counters && (uint64_t)(to - from) * row_entries >= layout.sparse_bins / 4;
        add_rows<ROWS, ENTRIES>(window, rows, layout, partition, row_threads, from, to);
        if (window.counted)
            window.flush();
    });
}

using Kernel = void (*)(pgb_histograms, pgb_rows, RowPartition, bool);
constexpr Kernel FOR_LONG_ROWS = build_sparse_kernel<true, 1, 8>;
constexpr Kernel FOR_FEW_ENTRIES = build_sparse_kernel<false, 8, 1>;
constexpr Kernel FOR_MANY_ENTRIES = build_sparse_kernel<false, 4, 4>;

} // namespace

void pgb_cuda_build_sparse(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                           const RowPartition &partition)
{
    const pgb_layout layout = histograms.layout;
    const uint32_t bins = layout.sparse_bins;
    const uint64_t wanted = pgb_divide_up(bins, gpu.shared_bytes / BIN_BYTES);
    const unsigned outputs = 1 + histograms.more_outputs;
    const bool has_counters = wanted <= MAX_WINDOWS;
    const unsigned windows = has_counters ? (unsigned)wanted : 1;
    gpu.launch(
        layout.has_long_rows      ? FOR_LONG_ROWS
        : layout.row_entries < 12 ? FOR_FEW_ENTRIES
                                  : FOR_MANY_ENTRIES,
        dim3(windows, (unsigned)pgb_max(gpu.multiprocessors / windows / outputs, 1), outputs),
        THREADS, has_counters ? pgb_divide_up(bins, windows) * BIN_BYTES : 0, histograms, rows,
        partition, has_counters);
}

void pgb_cuda_set_up_sparse(Gpu &gpu)
{
    for (const Kernel kernel : {FOR_LONG_ROWS, FOR_FEW_ENTRIES, FOR_MANY_ENTRIES})
        gpu.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       (int)gpu.shared_bytes));
}
