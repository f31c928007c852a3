/* The spool. */
#include "binning/spool.h"

enum {
    BLOCK_CELLS = 1 << 21,
    MOST_BLOCK_ROWS = 1 << 15,
    CACHE_LINE_CELLS = 16,
};

static uint32_t count_columns(const struct pgb_columns *columns)
{
    return columns->feature_count + 1 + pgb_columns_have_weight(columns);
}

/* An odd number of cache lines, so that one row's cells fall in different cache sets. */
uint32_t pgb_spool_block_rows(const struct pgb_columns *columns)
{
    const uint64_t rows = pgb_min(BLOCK_CELLS / count_columns(columns), MOST_BLOCK_ROWS);
    return (uint32_t)(rows / CACHE_LINE_CELLS | 1) * CACHE_LINE_CELLS;
}

uint64_t pgb_spool_bytes(const struct pgb_columns *columns)
{
    return count_columns(columns) *
           (pgb_spool_block_rows(columns) * sizeof(float) + sizeof(uint64_t));
}

pgb_status pgb_spool_open(struct pgb_spool *spool, const struct pgb_columns *columns,
                          const char *folder, pgb_error *error)
{
    spool->features = columns->feature_count;
    spool->column_count = count_columns(columns);
    spool->block_rows = pgb_spool_block_rows(columns);
    PGB_TRY(PGB_NEW(spool->present, spool->features, error));
    PGB_TRY(PGB_NEW(spool->block, (size_t)spool->column_count * spool->block_rows, error));
    return pgb_file_open_scratch(&spool->file, folder, error);
}

static uint64_t offset_of(const struct pgb_spool *spool, uint64_t block, uint32_t column)
{
    return (block * spool->column_count + column) * spool->block_rows * sizeof(float);
}

uint32_t pgb_spool_rows_in(const struct pgb_spool *spool, uint64_t block)
{
    const uint64_t first_row = pgb_min(block * spool->block_rows, spool->rows);
    return (uint32_t)pgb_min(spool->block_rows, spool->rows - first_row);
}

static pgb_status write_last_block(const struct pgb_spool *spool, pgb_error *error)
{
    const uint64_t block = (spool->rows - 1) / spool->block_rows;
    const size_t bytes = pgb_spool_rows_in(spool, block) * sizeof(float);
    for (uint32_t column = 0; column < spool->column_count; column++)
        PGB_TRY(pgb_file_write(&spool->file, pgb_spool_column(spool, column), bytes,
                               offset_of(spool, block, column), error));
    return PGB_OK;
}

pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error)
{
    for (size_t row = 0; row < batch->rows; row++) {
        const uint32_t place = (uint32_t)(spool->rows++ % spool->block_rows);
        const float *values = batch->values + row * spool->features;
        for (uint32_t feature = 0; feature < spool->features; feature++) {
            pgb_spool_column(spool, feature)[place] = values[feature];
            spool->present[feature] += !isnan(values[feature]);
        }
        pgb_spool_column(spool, spool->features)[place] = batch->labels[row];
        if (spool->column_count > spool->features + 1)
            pgb_spool_column(spool, spool->features + 1)[place] = batch->weights[row];
        if (place + 1 == spool->block_rows)
            PGB_TRY(write_last_block(spool, error));
    }
    return PGB_OK;
}

pgb_status pgb_spool_seal(struct pgb_spool *spool, pgb_error *error)
{
    return spool->rows % spool->block_rows ? write_last_block(spool, error) : PGB_OK;
}

pgb_status pgb_spool_read(const struct pgb_spool *spool, uint64_t block, uint32_t column,
                          float *values, pgb_error *error)
{
    return pgb_file_read(&spool->file, values, pgb_spool_rows_in(spool, block) * sizeof(float),
                         offset_of(spool, block, column), error);
}

pgb_status pgb_spool_load(struct pgb_spool *spool, uint64_t block, pgb_error *error)
{
    for (uint32_t column = 0; column < spool->column_count; column++)
        PGB_TRY(pgb_spool_read(spool, block, column, pgb_spool_column(spool, column), error));
    return PGB_OK;
}

void pgb_spool_close(struct pgb_spool *spool)
{
    pgb_file_close(&spool->file);
    free(spool->present);
    free(spool->block);
    *spool = (struct pgb_spool){0};
}
