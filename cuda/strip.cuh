/* Summing one strip of the row, 32 bytes wide, in shared memory, where each byte owns a bank:
 *
 *     counters[gradient or hessian][value of the byte][bank]
 *
 * A thread loads half a strip, and visits its 16 bytes in an order turned by its lane. At every
 * step the 32 lanes of a warp are then in 32 different banks, whatever the data. Counters have 32
 * bits, and the rare addition that wraps one sends the carry to the 64-bit total, so sums are
 * exact.
 */
#ifndef PGB_CUDA_STRIP_CUH
#define PGB_CUDA_STRIP_CUH

#include "gpu.cuh"

constexpr unsigned THREADS = 1024;
constexpr unsigned BANKS = 32;
constexpr unsigned HALF = BANKS / 2;
constexpr unsigned PLANE_COUNTERS = PGB_BYTE_VALUES * BANKS;
constexpr unsigned STRIP_COUNTERS = 2 * PLANE_COUNTERS;
constexpr size_t STRIP_BYTES = STRIP_COUNTERS * sizeof(uint32_t);
constexpr uint32_t ZERO = 1U << 31; /* counters start mid-range, because gradients have signs */

#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr unsigned BLOCKS_AT_ONCE = 2; /* where a multiprocessor runs 2,048 threads */
#else
constexpr unsigned BLOCKS_AT_ONCE = 1;
#endif

extern __shared__ uint32_t counters[];

struct Strip {
    const uint8_t *bins; /* its first byte in row 0 */
    const pgb_pair *pairs;
    uint32_t stride;
    uint32_t width;
    pgb_sum *totals;

    /* A strip of 16 bytes or fewer would idle half the banks, so each half takes its own rows. */
    __device__ bool is_narrow() const
    {
        return width <= HALF;
    }

    __device__ unsigned threads_a_row() const
    {
        return is_narrow() ? 1 : 2;
    }

    __device__ void add(unsigned bank, unsigned value, unsigned plane, int64_t amount) const
    {
        const unsigned byte = is_narrow() ? bank % HALF : bank;
        if (byte < width)
            add_to(&totals[byte * PGB_BYTE_VALUES + value].gradient + plane, amount);
    }
};

/* Bytes past the strip's end are counted, and dropped by Strip::add. */
template <bool ALIGNED> __device__ uint4 load_half(const uint8_t *bytes, unsigned available)
{
    if (ALIGNED)
        return __ldg(reinterpret_cast<const uint4 *>(bytes));
    const uint32_t *words = reinterpret_cast<const uint32_t *>(bytes);
    return {__ldg(words), available > 4 ? __ldg(words + 1) : 0,
            available > 8 ? __ldg(words + 2) : 0, available > 12 ? __ldg(words + 3) : 0};
}

/* Adding a negative number carries out unless it wraps; adding any other, only if it does. */
__device__ inline bool wraps(uint32_t before, int32_t amount)
{
    return (before > ~(uint32_t)amount) != (amount < 0);
}

__device__ inline int64_t carry_of(int32_t amount)
{
    return (int64_t)(amount < 0 ? -1 : 1) * ((int64_t)1 << 32);
}

/* This thread's half of a row. */
template <bool ALIGNED> __device__ void count_row(const Strip &strip, uint32_t *own, size_t row)
{
    const unsigned side = threadIdx.x % 2;
    const unsigned turn = threadIdx.x / 2 % HALF;
    const unsigned offset = strip.is_narrow() ? 0 : side * HALF;
    const pgb_pair pair = strip.pairs[row];
    uint4 half = load_half<ALIGNED>(strip.bins + row * strip.stride + offset, strip.width - offset);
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
        uint32_t *counter = &own[value * BANKS + bank];
        const uint32_t gradient = atomicAdd(counter, (uint32_t)pair.gradient);
        const uint32_t hessian = atomicAdd(counter + PLANE_COUNTERS, (uint32_t)pair.hessian);
        if (wraps(gradient, pair.gradient) || wraps(hessian, pair.hessian)) {
            if (wraps(gradient, pair.gradient))
                strip.add(bank, value, 0, carry_of(pair.gradient));
            if (wraps(hessian, pair.hessian))
                strip.add(bank, value, 1, carry_of(pair.hessian));
        }
    }
}

/* Four neighbouring threads take two neighbouring sums, which make one sector of global memory. */
__device__ inline void flush_counters(const Strip &strip, uint32_t *own)
{
    for (unsigned i = threadIdx.x; i < STRIP_COUNTERS; i += THREADS) {
        const unsigned plane = i % 2;
        const unsigned bank = i / 4 % BANKS;
        const unsigned value = i / (4 * BANKS) * 2 + i / 2 % 2;
        uint32_t &counter = own[plane * PLANE_COUNTERS + value * BANKS + bank];
        if (counter != ZERO)
            strip.add(bank, value, plane, (int64_t)counter - ZERO);
        counter = ZERO;
    }
}

#endif
