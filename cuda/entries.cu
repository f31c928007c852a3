/* Histograms of listed features. Their bins are divided into a few windows that each fit in shared
 * memory, and a block counts the entries of one window over a share of the sorted rows. With more
 * bins than that, or with fewer entries than there are counters to flush, sums go straight to
 * global memory. */
#include "strip.cuh"

namespace
{

constexpr unsigned MOST_WINDOWS = 8;
constexpr unsigned ENTRIES_A_THREAD = 8; /* whose loads overlap */
constexpr size_t BIN_BYTES = 2 * sizeof(uint32_t);

struct Window {
    uint32_t first;
    uint32_t bins;
    bool counted;    /* in shared memory: the gradients' counters, then the hessians' */
    pgb_sum *totals; /* from `first` on */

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

/* Neighbouring threads take neighbouring entries of a row, which tend to be in one window. */
__device__ void add_part(const Window &window, const pgb_rows &rows, pgb_layout layout,
                         uint32_t row, uint32_t part, uint32_t parts)
{
    const uint32_t *entries = pgb_row_entries(pgb_row_at(&rows, PGB_BINS, row), layout);
    const pgb_pair pair = pgb_pairs(&rows)[row];
    uint32_t bins[ENTRIES_A_THREAD];
#pragma unroll
    for (unsigned i = 0; i < ENTRIES_A_THREAD; i++)
        bins[i] =
            (part + i * parts < layout.row_entries ? entries[part + i * parts] : PGB_NO_ENTRY) -
            window.first;
#pragma unroll
    for (unsigned i = 0; i < ENTRIES_A_THREAD; i++) {
        if (bins[i] < window.bins) {
            window.add(bins[i], 0, pair.gradient);
            window.add(bins[i], 1, pair.hessian);
        }
    }
}

/* blockIdx.x is the window, so that blocks which read the same rows run together. */
__global__ void __launch_bounds__(THREADS)
    sum_windows(pgb_histograms histograms, pgb_rows rows, const uint32_t *starts, bool has_counters)
{
    const pgb_layout layout = histograms.layout;
    const uint32_t parts = (uint32_t)pgb_divide_up(layout.row_entries, ENTRIES_A_THREAD);
    Window window{};
    window.first = (uint32_t)((uint64_t)layout.listed_bins * blockIdx.x / gridDim.x);
    window.bins =
        (uint32_t)((uint64_t)layout.listed_bins * (blockIdx.x + 1) / gridDim.x) - window.first;
    for (uint32_t i = threadIdx.x; has_counters && i < 2 * window.bins; i += THREADS)
        counters[i] = ZERO;
    __syncthreads();

    const uint64_t total = starts ? starts[histograms.build_count] : rows.count;
    const uint32_t share_end = (uint32_t)(total * (blockIdx.y + 1) / gridDim.y);
    for (uint32_t from = (uint32_t)(total * blockIdx.y / gridDim.y), to = 0; from < share_end;
         from = to) {
        const uint32_t build = starts ? pgb_build_at(starts, histograms.build_count, from) : 0;
        to = starts ? min(starts[build + 1], share_end) : share_end;
        window.totals = pgb_listed_sums(&histograms, histograms.builds[build].slot) + window.first;
        window.counted =
            has_counters && (uint64_t)(to - from) * layout.row_entries >= layout.listed_bins;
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

} // namespace

void pgb_cuda_sum_entries(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                          const uint32_t *starts)
{
    const uint32_t bins = histograms.layout.listed_bins;
    const uint64_t wanted = pgb_divide_up(bins, gpu.shared_bytes / BIN_BYTES);
    const bool has_counters = wanted <= MOST_WINDOWS;
    const unsigned windows = has_counters ? (unsigned)wanted : 1;
    gpu.launch(sum_windows, dim3(windows, (unsigned)pgb_max(gpu.multiprocessors / windows, 1)),
               THREADS, has_counters ? pgb_divide_up(bins, windows) * BIN_BYTES : 0, histograms,
               rows, starts, has_counters);
}

void pgb_cuda_prepare_entries(Gpu &gpu)
{
    gpu.check(cudaFuncSetAttribute(sum_windows, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   (int)gpu.shared_bytes));
}
