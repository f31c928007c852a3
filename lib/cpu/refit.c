/* The refit's histograms on the CPU. Rows walk the tree, are sorted by histogram slot, and are then
 * summed a slot at a time, so that the slot's sums stay in the cache. */
#include "cpu/cpu.h"

enum {
    GROUP_CELLS = 32, /* the cells of one slot that a thread sums at a time */
    TILE_ROWS = 256,
};

struct work {
    const struct pgb_histograms *histograms;
    const struct pgb_rows *rows;
    const struct pgb_refit_job *job;
    uint32_t *ends; /* the end of each slot's rows in histograms->order */
    uint32_t groups;
};

/* Leaves each row's slot in its node plane. */
static void walk_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct work *work = context;
    const struct pgb_refit_job job = *work->job;
    for (; first < end; first += PGB_CPU_WALK_ROWS) {
        const struct pgb_rows rows =
            pgb_rows_slice(work->rows, (uint32_t)first, pgb_min(PGB_CPU_WALK_ROWS, end - first));
        uint32_t nodes[PGB_CPU_WALK_ROWS] = {0};
        pgb_cpu_walk(rows, job.tree, nodes);
        for (uint32_t row = 0; row < rows.count; row++)
            pgb_row_set_node(&rows, row, pgb_refit_leaf(&rows, row, &job, nodes[row]));
    }
}

/* A counting sort of the row numbers by slot. Rows without a slot are left out. */
static void sort_rows(const struct work *work)
{
    const struct pgb_refit_job *job = work->job;
    const uint32_t *slots = (const uint32_t *)work->rows->plane[PGB_NODES];
    uint32_t *cursors = work->ends;
    memset(cursors, 0, job->slot_count * sizeof *cursors);
    for (uint32_t row = 0; row < work->rows->count; row++)
        if (slots[row] != PGB_NO_TASK)
            cursors[slots[row] - job->first_slot]++;
    for (uint32_t slot = 0, start = 0; slot < job->slot_count; slot++) {
        start += cursors[slot];
        cursors[slot] = start - cursors[slot];
    }
    for (uint32_t row = 0; row < work->rows->count; row++)
        if (slots[row] != PGB_NO_TASK)
            work->histograms->order[cursors[slots[row] - job->first_slot]++] = row;
}

/* Up to TILE_ROWS rows of one tree node: their row numbers, and their gradient pairs copied side by
 * side, so that each feature's loop reads them in order. */
struct tile {
    const uint32_t *rows;
    uint32_t count;
    pgb_sum_vector sums[TILE_ROWS];
};

/* Adds a block of rows' gradient pairs to one feature's bins in their node's histogram. Taking one
 * feature at a time keeps those bins in the L1 cache. */
static void add_tile(const struct work *work, const struct tile *tile,
                     struct pgb_refit_feature feature, pgb_sum_vector *histogram)
{
    const struct pgb_rows rows = *work->rows;
    const struct pgb_layout layout = work->job->tree.layout;
    const uint32_t count = tile->count;
    if (feature.bits == 8 && feature.slot_bits == 8) { /* a whole byte is the bin index */
        const uint8_t *codes = rows.plane[PGB_BINS] + feature.position / 8;
        pgb_sum_vector *sums = histogram + feature.first_sum;
        for (uint32_t i = 0; i < count; i++)
            sums[codes[(size_t)tile->rows[i] * rows.stride[PGB_BINS]]] += tile->sums[i];
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t place = pgb_refit_place(&rows, tile->rows[i], layout, feature);
        if (place != PGB_NO_ENTRY)
            histogram[place] += tile->sums[i];
    }
}

static void sum_group(void *context, size_t task, unsigned worker)
{
    const struct work *work = context;
    const struct pgb_refit_job *job = work->job;
    const uint32_t index = (uint32_t)(task / work->groups);
    const uint32_t slot = job->first_slot + index;
    const struct pgb_refit_feature *features = job->features + (size_t)slot * job->cells;
    const uint32_t first_cell = (uint32_t)(task % work->groups) * GROUP_CELLS;
    const uint32_t end_cell = (uint32_t)pgb_min(first_cell + GROUP_CELLS, job->cells);
    struct tile tile;
    for (uint32_t at = index ? work->ends[index - 1] : 0; at < work->ends[index]; at += TILE_ROWS) {
        tile.rows = work->histograms->order + at;
        tile.count = (uint32_t)pgb_min(TILE_ROWS, work->ends[index] - at);
        for (uint32_t i = 0; i < tile.count; i++) {
            __builtin_prefetch(pgb_row_at(work->rows, PGB_BINS, tile.rows[i]));
            const struct pgb_sum sum = pgb_row_sum(work->rows, tile.rows[i]);
            tile.sums[i] = (pgb_sum_vector){sum.gradient, sum.hessian};
        }
        for (uint32_t cell = first_cell; cell < end_cell; cell++)
            if (features[cell].first_sum != PGB_NO_ENTRY)
                add_tile(work, &tile, features[cell],
                         (void *)pgb_histogram(work->histograms, slot));
    }
}

static void build_refit_histograms(struct pgb_backend *self,
                                   const struct pgb_histograms *histograms,
                                   const struct pgb_rows *rows, const struct pgb_refit_job *job)
{
    struct work work = {.histograms = histograms,
                        .rows = rows,
                        .job = job,
                        .ends = job->slot_ends,
                        .groups = (uint32_t)pgb_divide_up(job->cells, GROUP_CELLS)};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, walk_range, &work);
    if (job->slot_count == 0)
        return;
    sort_rows(&work);
    pgb_pool_run(pgb_cpu_of(self)->pool, (size_t)job->slot_count * work.groups, sum_group, &work);
}

void pgb_cpu_refit_ops(struct pgb_backend_ops *ops)
{
    ops->build_refit_histograms = build_refit_histograms;
}
