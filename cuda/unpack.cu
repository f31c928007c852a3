/* Unpacks a packed page's columns into ELLPACK rows. The CPU reference is pagefile/transpose.c. */
#include "gpu.cuh"

namespace
{

constexpr unsigned THREAD_ROWS = 8;
constexpr unsigned TILE_ROWS = WARP * THREAD_ROWS;
constexpr unsigned TILE_WORDS = 8;

/* ORs a column's codes into `words`, for the page's THREAD_ROWS rows from `row`, which is a
 * multiple of that number. A bit field has at most 8 bits, so all those codes fit one 64-bit
 * register. */
__device__ void add_field(const pgb_unpacking &job, pgb_page_column column, uint32_t row,
                          uint32_t words[THREAD_ROWS])
{
    const pgb_page_chunk chunk = pgb_page_chunks(job.page)[column.chunk];
    const uint8_t *start = job.page + chunk.offset;
    /* `advances` has a bit for each row that takes the next code: every row of a plain column. */
    uint32_t index = row;
    uint32_t advances = (1U << pgb_min(THREAD_ROWS, job.page_rows - row)) - 1;
    if (chunk.count > 0) {
        const auto *groups = reinterpret_cast<const pgb_run_group *>(start);
        index = pgb_run_of(groups, row);
        advances &= groups[row / PGB_RUN_GROUP_ROWS].starts[row / 32 % 3] >> row % 32;
        start += pgb_run_group_bytes(job.page_rows, chunk.count);
    }
    advances &= ~1U;

    const uint32_t bits = column.stored_bits;
    const uint64_t first_bit = (uint64_t)index * bits;
    const uint32_t *stored = reinterpret_cast<const uint32_t *>(start) + first_bit / 32;
    const uint32_t shift = first_bit % 32;
    const uint32_t end_bit = shift + (__popc(advances) + 1) * bits;
    const uint32_t second = end_bit > 32 ? stored[1] : 0;
    const uint32_t third = end_bit > 64 ? stored[2] : 0;
    uint64_t codes = __funnelshift_r(stored[0], second, shift) |
                     (uint64_t)__funnelshift_r(second, third, shift) << 32;
    for (uint32_t i = 0; i < THREAD_ROWS; i++) {
        codes >>= (advances >> i & 1) * bits;
        words[i] |= ((uint32_t)codes & ((1U << bits) - 1)) << column.first % 32;
    }
}

/* A block builds up to TILE_WORDS 32-bit words of each of TILE_ROWS rows, with a warp for each
 * word. A thread decodes THREAD_ROWS neighbouring codes at once, so that finding them costs little
 * for each. The block then writes the tile in row order, so that a warp writes neighbouring words.
 * CPU reference: unpack_fields. */
__global__ void unpack_fields_kernel(pgb_unpacking job, uint32_t count, uint8_t *rows)
{
    /* The padding spreads both the writes and the reads over the banks. */
    __shared__ uint32_t tile[TILE_WORDS][THREAD_ROWS][WARP + 1];
    const uint32_t first_row = job.first_row / THREAD_ROWS * THREAD_ROWS + blockIdx.x * TILE_ROWS;
    const uint32_t first_word = blockIdx.y * TILE_WORDS;
    const uint32_t words = (uint32_t)pgb_min(TILE_WORDS, job.layout.packed_bytes / 4 - first_word);

    const uint32_t word = threadIdx.x / WARP;
    const uint32_t row = first_row + lane() * THREAD_ROWS;
    if (word < words && row < job.first_row + count) {
        uint32_t own[THREAD_ROWS] = {};
        for (uint32_t i = pgb_first_field_from(job.list, 32 * (first_word + word));
             i < job.list.field_count && job.list.columns[i].first / 32 == first_word + word; i++)
            add_field(job, job.list.columns[i], row, own);
        for (uint32_t i = 0; i < THREAD_ROWS; i++)
            tile[word][i][lane()] = own[i];
    }
    __syncthreads();
    const uint32_t part = threadIdx.x % TILE_WORDS;
    for (uint32_t i = threadIdx.x / TILE_WORDS; i < TILE_ROWS; i += blockDim.x / TILE_WORDS) {
        const uint32_t place = first_row + i - job.first_row; /* wraps if it is before the first */
        if (part < words && place < count)
            reinterpret_cast<uint32_t *>(rows +
                                         place * pgb_row_stride(job.layout))[first_word + part] =
                tile[part][i % THREAD_ROWS][i / THREAD_ROWS];
    }
}

/* Each thread writes one row's sparse entries. */
__global__ void unpack_entries_kernel(pgb_unpacking job, uint32_t count, uint8_t *rows)
{
    const uint32_t row = thread_number();
    if (row < count)
        pgb_unpack_entries(&job, job.first_row + row, rows + row * pgb_row_stride(job.layout));
}

void unpack_rows(pgb_backend *self, const pgb_unpacking *job, uint32_t count, uint8_t *rows)
{
    const DeviceGuard guard(self);
    const uint32_t words = job->layout.packed_bytes / 4;
    const dim3 tiles((unsigned)pgb_divide_up(job->first_row % THREAD_ROWS + count, TILE_ROWS),
                     (unsigned)pgb_divide_up(words, TILE_WORDS));
    guard.gpu.launch(unpack_fields_kernel, tiles, WARP * (unsigned)pgb_min(words, TILE_WORDS), 0,
                     *job, count, rows);
    if (job->layout.row_entries > 0)
        guard.gpu.launch_each(unpack_entries_kernel, count, *job, count, rows);
}

} // namespace

void pgb_cuda_unpack_ops(Gpu &gpu)
{
    gpu.backend.ops.unpack_rows = unpack_rows;
}
