/* The spool keeps a table's raw values, on scratch or in memory, until the quantile cuts are known,
 * so that the input is parsed only once. Rows are grouped in blocks, and a block is stored by
 * column so that one feature can be read without the others:
 *
 *     | feature 0 | feature 1 | ... | labels | weights | ... |      `block_rows` floats each
 *
 * After the features come the labels, weights, base margins and each row's position in its query
 * group. A sparse table has no feature columns; its values are in `entries`. */
#ifndef PGB_INGEST_SPOOL_H
#define PGB_INGEST_SPOOL_H
#include "base/pool.h"
#include "ingest/cells.h"
#include "input/spool_file.h"
#include "pagefile/schema.h"

enum {
    PGB_MAX_STRIPES = 16,
    PGB_CACHE_LINE_FLOATS = 16,
};

struct pgb_entry {
    uint32_t feature;
    float value;
};

static inline bool pgb_ends_row(const struct pgb_entry *entry)
{
    return entry->feature == PGB_NO_COLUMN;
}

/* The non-missing values of a sparse table, row after row, written in blocks of whole rows:
 *
 *     | feature, value | feature, value | end of row | end of row | feature, value | ...
 */
struct pgb_entries {
    struct pgb_spool_file stored;
    struct pgb_entry *buffer; /* the block being filled or read */
    size_t capacity;
    size_t filled; /* entries in `buffer` */
    size_t taken;  /* entries of `buffer` that reading has already returned */

    /* The first entry of each row that the last read returned. Valid until the next read. */
    const struct pgb_entry **rows;
    uint32_t row_count;
};

/* A range of the spool's columns, with its own scratch file. The kernel serializes writes to one
 * file, so several files let several threads write at once. */
struct pgb_stripe {
    struct pgb_file file;
    uint32_t first_column;
    uint32_t column_count;
    struct pgb_failure failure;
};

/* Reserved address space for the blocks that stay in memory. It is filled from the front and later
 * released from the front, so only the bytes from `released` to `touched` are resident. */
struct pgb_spool_memory {
    uint8_t *bytes;
    uint64_t capacity;
    uint64_t released;
    uint64_t touched;
};

struct pgb_spool {
    struct pgb_pool *pool;
    const struct pgb_cancel *cancel; /* checked during every pass over the rows */
    struct pgb_stripe stripes[PGB_MAX_STRIPES];
    uint32_t stripe_count;
    uint32_t features;
    uint32_t first_column[PGB_SECTION_COUNT + 1]; /* for each page section, then the total */
    uint32_t block_rows;
    uint32_t group_place; /* the next row's position in its query group, unless it starts one */
    uint64_t rows;
    bool has_zero_weights;
    uint64_t
        *present;  /* each feature's count of non-missing values; final after pgb_spool_finish */
    float *block;  /* the block being filled, or the one last loaded */
    float *buffer; /* holds a block that is written to or read from scratch */

    /* The first `memory_blocks` blocks stay in memory, and are never written to scratch. */
    struct pgb_spool_memory memory;
    uint64_t memory_blocks;
    bool scratch_in_memory; /* the scratch folder is a tmpfs, so files count against the budget */

    /* When a block is complete, sentinel values become NaN, and then NaN becomes 0 if
     * `absent_is_zero`. */
    struct pgb_sentinels sentinels; /* set by the owner, before pgb_spool_open */
    bool absent_is_zero;            /* never set with `sparse` */

    bool sparse;
    struct pgb_entries entries;
};

/* The most sparse entries in a block. A full row and its end marker always fit. */
static inline size_t pgb_entries_capacity(uint32_t features)
{
    return pgb_max(1 << 18, (uint64_t)features + 1);
}

uint32_t pgb_spool_block_rows(const struct pgb_columns *columns, bool sparse);
/* The memory that a spool needs, without the blocks that it may keep in memory. */
uint64_t pgb_spool_bytes(const struct pgb_columns *columns, bool sparse);

/* Opens an empty spool. Up to `spare_bytes` of blocks stay in memory; the rest go to scratch. */
pgb_status pgb_spool_open(struct pgb_spool *spool, const struct pgb_columns *columns, bool sparse,
                          uint64_t spare_bytes, const struct pgb_params *params,
                          struct pgb_pool *pool, pgb_error *error);

/* The scratch space for the rows so far. Sparse entries count twice, because choosing the cuts
 * makes a copy that is grouped by feature. */
uint64_t pgb_spool_scratch_bytes(const struct pgb_spool *spool);

/* Appends a batch, whether dense or sparse. Refuses infinite values, and stores -0 as 0. */
pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error);

/* Replaces each tagged NaN (see pgb_nan_tag) of a dense feature with values[tag]. Call before
 * pgb_spool_finish. */
pgb_status pgb_spool_fill_in(struct pgb_spool *spool, uint32_t feature, const float *values,
                             pgb_error *error);

/* Writes out the last rows. After this call the spool can be read, but not appended to. */
pgb_status pgb_spool_finish(struct pgb_spool *spool, pgb_error *error);
uint32_t pgb_spool_rows_in(const struct pgb_spool *spool, uint64_t block);

/* Points `values` at one column of one block, reading it into `buffer` if it is on scratch.
 * Thread-safe. */
pgb_status pgb_spool_read(const struct pgb_spool *spool, uint64_t block, uint32_t column,
                          float *buffer, const float **values, pgb_error *error);

/* Copies `rows` values of a column into `values`. The rows must all be in one block. */
pgb_status pgb_spool_copy(const struct pgb_spool *spool, uint32_t column, uint64_t first_row,
                          size_t rows, float *values, pgb_error *error);

/* Loads a whole block, for access with pgb_spool_column. Earlier blocks cannot be read afterwards,
 * because their memory may be released. */
pgb_status pgb_spool_load(struct pgb_spool *spool, uint64_t block, pgb_error *error);

/* Restarts the reading of a sparse spool's entries at the first row. */
void pgb_spool_rewind_entries(struct pgb_spool *spool);

/* Reads the next 1 to `most_rows` rows of a sparse spool into `entries.rows`. At least one row must
 * be left. */
pgb_status pgb_spool_read_entries(struct pgb_spool *spool, uint64_t most_rows, pgb_error *error);

/* Runs tasks on `pool` like pgb_pool_run, but checks for cancellation between groups of tasks.
 * `task_cells` is the number of values that a task handles, and sets the size of a group. */
pgb_status pgb_spool_run(const struct pgb_spool *spool, struct pgb_pool *pool, size_t tasks,
                         uint64_t task_cells, pgb_task_fn *run, void *context, pgb_error *error);

/* pgb_spool_append calls these before a block's first row and after its last. */
void pgb_spool_begin_block(struct pgb_spool *spool);
pgb_status pgb_spool_end_block(struct pgb_spool *spool, pgb_error *error);

/* Writes the buffered sparse entries to scratch as one block. */
pgb_status pgb_entries_flush(struct pgb_entries *entries, pgb_error *error);
void pgb_spool_close(struct pgb_spool *spool);

/* The number of spool columns that a page section, such as PGB_SECTION_LABELS, has. */
static inline uint32_t pgb_spool_width(const struct pgb_spool *spool, int section)
{
    return spool->first_column[section + 1] - spool->first_column[section];
}

static inline float *pgb_spool_column(const struct pgb_spool *spool, uint32_t column)
{
    return spool->block + (size_t)column * spool->block_rows;
}

#endif
