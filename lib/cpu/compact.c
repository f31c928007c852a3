/* Copies a tree's features into compact rows, on all threads. */
#include "cpu/cpu.h"

enum {
    GRAIN_BYTES = 1 << 18, /* of whole rows */
    TILE_ROWS = 8,
};

struct job {
    const struct pgb_compaction *compaction;
    const uint8_t *rows;
    uint8_t *compact;
};

/* Several rows share each look at the list of copies. 8-bit fields need no shift or mask. */
static inline void compact_tile(const struct pgb_compaction job, const uint8_t *rows, size_t count,
                                uint8_t *compact)
{
    const size_t from_stride = pgb_row_stride(job.from);
    const size_t to_stride = pgb_row_stride(job.to);
    const uint32_t byte_words = job.byte_fields / 4;
    for (uint32_t byte = 0; byte < 4 * byte_words; byte++) {
        const uint8_t *from = rows + job.copies[byte].from_bit / 8;
        for (size_t row = 0; row < count; row++)
            compact[row * to_stride + byte] = from[row * from_stride];
    }
    for (uint32_t word = byte_words; word < to_stride / 4; word++)
        for (size_t row = 0; row < count; row++)
            ((uint32_t *)(compact + row * to_stride))[word] =
                pgb_compact_word(&job, rows + row * from_stride, word);
}

static void compact_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (; first < end; first += TILE_ROWS) {
        const uint8_t *rows = job->rows + first * pgb_row_stride(job->compaction->from);
        uint8_t *compact = job->compact + first * pgb_row_stride(job->compaction->to);
        if (end - first >= TILE_ROWS)
            compact_tile(*job->compaction, rows, TILE_ROWS, compact);
        else
            compact_tile(*job->compaction, rows, end - first, compact);
    }
}

static void compact_rows(struct pgb_backend *self, const struct pgb_compaction *compaction,
                         const uint8_t *rows, uint32_t count,
                         uint8_t *compact) /* NOLINT(readability-non-const-parameter) */
{
    const size_t grain =
        pgb_round_up(pgb_divide_up(GRAIN_BYTES, pgb_row_stride(compaction->from)), TILE_ROWS);
    pgb_cpu_each_range(self, count, grain, compact_range, &(struct job){compaction, rows, compact});
}

void pgb_cpu_compact_ops(struct pgb_backend_ops *ops)
{
    ops->compact_rows = compact_rows;
}
