/* Unpacks a packed page's columns into ELLPACK rows, on all threads. */
#include "cpu/cpu.h"
#include "pagefile/transpose.h"

enum {
    GRAIN_BYTES = 1 << 20
};

struct job {
    const struct pgb_unpacking *source;
    uint8_t *rows;
};

static void unpack_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    struct pgb_unpacking range = *job->source;
    range.first_row += (uint32_t)first;
    pgb_unpack_rows(&range, (uint32_t)(end - first),
                    job->rows + first * pgb_row_stride(range.layout));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the rows are written through `job`. */
static void unpack_rows(struct pgb_backend *self, const struct pgb_unpacking *source,
                        uint32_t count, uint8_t *rows)
{
    const size_t grain =
        pgb_round_up(pgb_divide_up(GRAIN_BYTES, pgb_row_stride(source->layout)), PGB_TILE_CODES);
    pgb_cpu_each_range(self, count, grain, unpack_range, &(struct job){source, rows});
}

void pgb_cpu_unpack_ops(struct pgb_backend_ops *ops)
{
    ops->unpack_rows = unpack_rows;
}
