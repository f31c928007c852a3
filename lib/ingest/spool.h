/* The spool holds a table's labels and other per-row arrays, and a sparse table's values, until the
 * quantile cuts are known. Each is a scratch file that starts in memory. dense.h has the values of
 * a dense table. */
#ifndef PGB_INGEST_SPOOL_H
#define PGB_INGEST_SPOOL_H
#include "comm/communicator.h"
#include "ingest/cells.h"
#include "input/spool_file.h"
#include "pagefile/schema.h"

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

/* The spool's arrays of floats. */
enum pgb_spooled {
    PGB_SPOOLED_LABELS,
    PGB_SPOOLED_UPPER_LABELS,
    PGB_SPOOLED_WEIGHTS,
    PGB_SPOOLED_MARGINS,
    PGB_SPOOLED_PLACES, /* each row's position in its query group */
    PGB_SPOOLED_COUNT,
};

struct pgb_spool {
    struct pgb_pool *pool;
    const struct pgb_params *params;
    struct pgb_file files[PGB_SPOOLED_COUNT];
    uint32_t widths[PGB_SPOOLED_COUNT]; /* floats in a row; 0 if the table has no such array */
    uint32_t features;
    uint32_t group_place; /* the next row's position in its query group, unless it starts one */
    uint64_t rows;
    bool has_zero_weights;
    uint64_t *present; /* each feature's count of non-missing values, once all rows are read */
    struct pgb_sentinels sentinels; /* set by the owner, before pgb_spool_open */

    /* The processes among which the table's rows are divided, or NULL. After the last row, the
     * counts are `rows` and `present` of them all. */
    struct pgb_team *comm;
    uint64_t table_rows;
    uint64_t *table_present;

    bool sparse;
    struct pgb_entries entries;
};

/* The most sparse entries in a block. A full row and its end marker always fit. */
static inline size_t pgb_entries_capacity(uint32_t features)
{
    return pgb_max(1 << 18, (uint64_t)features + 1);
}

/* Returns the bytes of one row's arrays. */
uint64_t pgb_spool_row_bytes(const struct pgb_columns *columns);

/* The memory that a spool needs, without what its files keep in memory. */
uint64_t pgb_spool_bytes(const struct pgb_columns *columns, bool sparse);

/* Opens an empty spool. The arrays keep up to `array_bytes` in memory, and the entries up to
 * `entry_bytes`. */
pgb_status pgb_spool_open(struct pgb_spool *spool, const struct pgb_columns *columns, bool sparse,
                          uint64_t array_bytes, uint64_t entry_bytes,
                          const struct pgb_params *params, struct pgb_pool *pool, pgb_error *error);

/* Returns the sum of `measure`, such as pgb_file_held_bytes, over the spool's files. */
uint64_t pgb_spool_measure(const struct pgb_spool *spool,
                           uint64_t (*measure)(const struct pgb_file *file));
pgb_status pgb_spool_spill(const struct pgb_spool *spool, pgb_error *error);

/* The scratch space for the rows so far. Sparse entries count twice, because choosing the cuts
 * makes a copy that is grouped by feature. */
uint64_t pgb_spool_scratch_bytes(const struct pgb_spool *spool);

/* Stores a batch's labels, weights, base margins and query groups until the rows are binned. For a
 * sparse table it also stores the feature values, and fails if one is infinite. */
pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error);

/* Writes out the last rows. After this call the spool can be read, but not appended to. */
pgb_status pgb_spool_finish(struct pgb_spool *spool, pgb_error *error);

/* Copies `rows` rows of an array into `values`. Thread-safe. */
pgb_status pgb_spool_copy(const struct pgb_spool *spool, enum pgb_spooled array, uint64_t first_row,
                          size_t rows, float *values, pgb_error *error);

/* Restarts the reading of a sparse spool's entries at the first row. */
void pgb_spool_rewind_entries(struct pgb_spool *spool);

/* Reads the next 1 to `most_rows` rows of a sparse spool into `entries.rows`. At least one row must
 * be left. */
pgb_status pgb_spool_read_entries(struct pgb_spool *spool, uint64_t most_rows, pgb_error *error);

void pgb_spool_close(struct pgb_spool *spool);

#endif
