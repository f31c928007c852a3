/* Bins blocks of values into the columns of a packed page. */
#include "cpu/cpu.h"
#include "pagefile/chunks.h"

enum {
    TASK_ROWS = 64 * PGB_TILE_CODES,
    TASK_CELLS = 1 << 14, /* the least for a task, which takes several features of a short block */
    FAN = 16,
};

typedef float four_floats __attribute__((vector_size(16)));
typedef int32_t four_counts __attribute__((vector_size(16)));

/* A feature's cuts as a two-level search tree with 16 keys in a node. Each level takes one round of
 * vector comparisons, so a lookup takes less than half the time of a binary search. Unused keys are
 * infinity. */
struct cut_tree {
    four_floats coarse[FAN / 4]; /* the first cut of each node of `fine` */
    four_floats fine[FAN][FAN / 4];
};

static void make_cut_tree(struct cut_tree *tree, const float *cuts, uint32_t bins)
{
    for (uint32_t bin = 0; bin < FAN * FAN; bin++)
        tree->fine[bin / FAN][bin % FAN / 4][bin % 4] = bin < bins ? cuts[bin] : INFINITY;
    for (uint32_t node = 0; node < FAN; node++)
        tree->coarse[node / 4][node % 4] = tree->fine[node][0][0];
}

/* Returns the index of the last of 16 ascending cuts that is not above `value`. A true vector
 * comparison gives -1. */
static uint32_t search_node(const four_floats cuts[FAN / 4], float value)
{
    four_counts above =
        (cuts[0] > value) + (cuts[1] > value) + (cuts[2] > value) + (cuts[3] > value);
    above += (four_counts){above[2], above[3], above[0], above[1]};
    above += (four_counts){above[1], above[0], above[3], above[2]};
    return (uint32_t)(FAN - 1 + above[0]);
}

/* No cut compares above NaN, so NaN gets the last index, which is clamped to the missing code. */
static void search_tree(const struct cut_tree *tree, uint32_t bins, const float *values,
                        size_t count, uint16_t *codes)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t node = bins >= FAN ? search_node(tree->coarse, values[i]) : 0;
        codes[i] = (uint16_t)pgb_min(node * FAN + search_node(tree->fine[node], values[i]), bins);
    }
}

/* Bins one feature's values for the page's rows from `first` to `end`. */
static void bin_column(const struct pgb_binning *job, uint32_t number, uint32_t first, uint32_t end)
{
    const struct pgb_feature_code feature = job->tables.features[number];
    if (feature.stored_bits == 0)
        return;
    uint8_t *column = job->page + pgb_page_chunks(job->page)[feature.chunk].offset;
    const bool uses_tree = !feature.is_categorical && feature.bins < FAN * FAN;
    struct cut_tree tree;
    if (uses_tree)
        make_cut_tree(&tree, job->tables.cuts + feature.first, feature.bins);

    /* Codes are written eight at a time, so the first tile starts with some that are there. */
    struct pgb_code_tile tile;
    for (uint32_t row = first, count = 0; row < end; row += count) {
        const uint32_t kept = row % 8;
        for (uint32_t i = 0; i < kept; i++)
            tile.codes[i] = pgb_stored_code(column, feature.stored_bits, row - kept + i);
        count = (uint32_t)pgb_min(PGB_TILE_CODES - kept, end - row);
        const float *values = pgb_block_column(job->block, number) + (row - job->page_row);
        if (uses_tree)
            search_tree(&tree, feature.bins, values, count, tile.codes + kept);
        for (size_t i = 0; !uses_tree && i < count; i++)
            tile.codes[kept + i] = (uint16_t)pgb_value_code(&job->tables, feature, values[i]);
        pgb_write_codes(column, feature.stored_bits, row - kept, kept + count, &tile);
    }
}

static uint32_t task_features(const struct pgb_binning *job)
{
    return (uint32_t)pgb_divide_up(TASK_CELLS, job->block.rows);
}

/* Tasks meet at multiples of 8 rows of the page, so that no two write the same byte. */
static void bin_tile(void *context, size_t task, unsigned worker)
{
    const struct pgb_binning *job = context;
    const size_t across = pgb_divide_up(job->block.features, task_features(job));
    const uint32_t first_feature = (uint32_t)(task % across) * task_features(job);
    const uint32_t first = job->page_row / 8 * 8 + (uint32_t)(task / across) * TASK_ROWS;
    for (uint32_t feature = first_feature;
         feature < pgb_min(first_feature + task_features(job), job->block.features); feature++)
        bin_column(job, feature, (uint32_t)pgb_max(first, job->page_row),
                   (uint32_t)pgb_min(first + TASK_ROWS, job->page_row + job->block.rows));
}

static void bin_values(struct pgb_backend *self, const struct pgb_binning *job)
{
    pgb_pool_run(pgb_cpu_pool(self),
                 pgb_divide_up(job->block.features, task_features(job)) *
                     pgb_divide_up(job->page_row % 8 + job->block.rows, TASK_ROWS),
                 bin_tile, (void *)job);
}

void pgb_cpu_binning_ops(struct pgb_backend_ops *ops)
{
    ops->bin_values = bin_values;
}
