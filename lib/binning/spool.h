/* Holds rows on scratch until their cuts are known, so that the input is read and parsed once.
 * A block keeps each column together, so one feature can be read back without the others:
 *
 *     | feature 0 | feature 1 | ... | labels | weights | ... |      `block_rows` floats each
 *
 * After the features comes a column for each float of the page's other sections, and one for the
 * row's place in its group. A sparse table has no columns for its features: they are in `entries`.
 *
 * Writes to one file take turns in the kernel, so the columns are divided into stripes, each with a
 * file and a thread of its own. */
#ifndef PGB_BINNING_SPOOL_H
#define PGB_BINNING_SPOOL_H

#include "binning/entries.h"
#include "binning/hold.h"
#include "pagefile/schema.h"

enum {
    PGB_MAX_STRIPES = 16,
    PGB_LINE_CELLS = 16, /* in a cache line */
};

struct pgb_stripe {
    struct pgb_file file;
    uint32_t first_column;
    uint32_t column_count;
    pgb_status status;
    pgb_error error;
};

struct pgb_spool {
    struct pgb_pool *pool;
    const struct pgb_cancel *cancel; /* for each pass over the rows to ask */
    struct pgb_stripe stripes[PGB_MAX_STRIPES];
    uint32_t stripe_count;
    uint32_t features;
    uint32_t first_column[PGB_SECTION_COUNT + 1]; /* of each section, and then their count */
    uint32_t block_rows;
    uint32_t group_place; /* of the next row, unless that starts a group */
    uint64_t rows;
    bool has_zero_weights;
    uint64_t *present; /* for each feature, the rows where it is not missing; whole once sealed */
    float *block;      /* being filled, or loaded */
    float *buffer;     /* for a block on its way to or from the files */

    /* The first blocks may stay in memory. */
    struct pgb_hold hold;
    uint64_t held_blocks;
    bool scratch_in_memory; /* then none do, and the files count against the host budget */

    /* As a block ends, these become missing, and then what is missing may become 0. */
    struct pgb_sentinels sentinels; /* may be opened before the spool is */
    bool absent_is_zero;            /* never with `sparse` */

    bool sparse;
    struct pgb_entries entries;
};

uint32_t pgb_spool_block_rows(const struct pgb_columns *columns, bool sparse);
uint64_t pgb_spool_bytes(const struct pgb_columns *columns, bool sparse);

/* Up to `spare_bytes` of blocks are held in memory, and only the rest go to scratch. */
pgb_status pgb_spool_open(struct pgb_spool *spool, const struct pgb_columns *columns, bool sparse,
                          uint64_t spare_bytes, const struct pgb_params *params,
                          struct pgb_pool *pool, pgb_error *error);

/* What the rows so far take on scratch, with the buckets that sparse ones will be dealt into. */
uint64_t pgb_spool_scratch_bytes(const struct pgb_spool *spool);

/* Either kind of spool takes either kind of batch. Refuses an infinite value, and stores -0 as 0.
 */
pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error);

/* Replaces each of a dense feature's tagged NaNs by values[tag], before the spool is sealed. */
pgb_status pgb_spool_fill_in(struct pgb_spool *spool, uint32_t feature, const float *values,
                             pgb_error *error);

/* Ends the appending, and allows reading. */
pgb_status pgb_spool_seal(struct pgb_spool *spool, pgb_error *error);
uint32_t pgb_spool_rows_in(const struct pgb_spool *spool, uint64_t block);

/* Points `values` at one column of one block, which is in `buffer` if it had to be read. Any thread
 * may call it. */
pgb_status pgb_spool_read(const struct pgb_spool *spool, uint64_t block, uint32_t column,
                          float *buffer, const float **values, pgb_error *error);

/* Copies part of a column, which must lie in one block. */
pgb_status pgb_spool_copy(const struct pgb_spool *spool, uint32_t column, uint64_t first_row,
                          size_t rows, float *values, pgb_error *error);

/* Reads a whole block, for pgb_spool_column. Earlier blocks are then gone. */
pgb_status pgb_spool_load(struct pgb_spool *spool, uint64_t block, pgb_error *error);

/* Reads from 1 to `most_rows` more rows of a sparse spool into its `entries`. */
pgb_status pgb_spool_read_entries(struct pgb_spool *spool, uint64_t most_rows, pgb_error *error);

/* As pgb_pool_run, but it may be cancelled: the tasks go in rounds, with a question before each. */
pgb_status pgb_spool_run(const struct pgb_spool *spool, struct pgb_pool *pool, size_t tasks,
                         uint64_t task_cells, pgb_task_fn *run, void *context, pgb_error *error);

/* For append.c: before a block's first row, and after its last. */
void pgb_spool_begin_block(struct pgb_spool *spool);
pgb_status pgb_spool_end_block(struct pgb_spool *spool, pgb_error *error);
void pgb_spool_close(struct pgb_spool *spool);

/* How many columns a section has. */
static inline uint32_t pgb_spool_width(const struct pgb_spool *spool, int section)
{
    return spool->first_column[section + 1] - spool->first_column[section];
}

static inline float *pgb_spool_column(const struct pgb_spool *spool, uint32_t column)
{
    return spool->block + (size_t)column * spool->block_rows;
}

#endif
