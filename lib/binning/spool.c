/* The spool. */
#include "binning/spool.h"

#include <inttypes.h>
#include <stdatomic.h>

enum {
    BLOCK_CELLS = 1 << 21,
    MOST_BLOCK_ROWS = 1 << 17,
    CACHE_LINE_CELLS = 16,
    TASK_CELLS = 1 << 15,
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

static uint64_t block_bytes(const struct pgb_spool *spool)
{
    return (uint64_t)spool->column_count * spool->block_rows * sizeof(float);
}

static float *place_of(const struct pgb_spool *spool, uint64_t block)
{
    return block < spool->held_blocks ? (float *)(spool->hold.bytes + block * block_bytes(spool))
                                      : spool->buffer;
}

pgb_status pgb_spool_open(struct pgb_spool *spool, const struct pgb_columns *columns,
                          uint64_t spare_bytes, const char *folder, struct pgb_pool *pool,
                          pgb_error *error)
{
    const uint32_t count = count_columns(columns);
    spool->pool = pool;
    spool->features = columns->feature_count;
    spool->column_count = count;
    spool->block_rows = pgb_spool_block_rows(columns);
    PGB_TRY(PGB_NEW(spool->present, spool->features, error));
    pgb_hold_open(&spool->hold, spare_bytes);
    spool->held_blocks = spool->hold.capacity / block_bytes(spool);
    PGB_TRY(PGB_NEW(spool->buffer, (size_t)count * spool->block_rows, error));
    const uint32_t width =
        (uint32_t)pgb_divide_up(count, pgb_min(pgb_pool_size(pool), PGB_MAX_STRIPES));
    for (uint32_t first = 0; first < count; first += width) {
        struct pgb_stripe *stripe = &spool->stripes[spool->stripe_count++];
        stripe->first_column = first;
        stripe->column_count = (uint32_t)pgb_min(width, count - first);
        PGB_TRY(pgb_file_open_scratch(&stripe->file, folder, error));
    }
    return PGB_OK;
}

uint32_t pgb_spool_rows_in(const struct pgb_spool *spool, uint64_t block)
{
    const uint64_t first_row = pgb_min(block * spool->block_rows, spool->rows);
    return (uint32_t)pgb_min(spool->block_rows, spool->rows - first_row);
}

/* A stripe's columns of one block follow one another in its file, with no gaps. */
static uint64_t offset_of(const struct pgb_spool *spool, const struct pgb_stripe *stripe,
                          uint64_t block, uint32_t column)
{
    return (block * stripe->column_count * spool->block_rows +
            (uint64_t)(column - stripe->first_column) * pgb_spool_rows_in(spool, block)) *
           sizeof(float);
}

pgb_status pgb_spool_read(const struct pgb_spool *spool, uint64_t block, uint32_t column,
                          float *buffer, const float **values, pgb_error *error)
{
    if (block < spool->held_blocks) {
        *values = place_of(spool, block) + (size_t)column * spool->block_rows;
        return PGB_OK;
    }
    *values = buffer;
    const struct pgb_stripe *stripe = &spool->stripes[column / spool->stripes[0].column_count];
    return pgb_file_read(&stripe->file, buffer, pgb_spool_rows_in(spool, block) * sizeof(float),
                         offset_of(spool, stripe, block, column), error);
}

struct transfer {
    struct pgb_spool *spool;
    uint64_t block;
    bool writing;
};

static uint32_t count_present(const float *values, uint32_t count)
{
    uint32_t present = 0;
    for (size_t i = 0; i < count; i++)
        present += !isnan(values[i]);
    return present;
}

static void transfer_stripe(void *context, size_t number, unsigned worker)
{
    const struct transfer *job = context;
    struct pgb_spool *spool = job->spool;
    struct pgb_stripe *stripe = &spool->stripes[number];
    const uint32_t rows = pgb_spool_rows_in(spool, job->block);
    const uint32_t end = stripe->first_column + stripe->column_count;
    for (uint32_t column = stripe->first_column;
         job->writing && column < pgb_min(end, spool->features); column++)
        spool->present[column] += count_present(pgb_spool_column(spool, column), rows);

    if (job->block < spool->held_blocks)
        return;

    /* A full block has no gaps in memory either, so its columns go together. */
    const uint32_t step = rows == spool->block_rows ? stripe->column_count : 1;
    const size_t bytes = (size_t)step * rows * sizeof(float);
    for (uint32_t column = stripe->first_column; column < end && stripe->status == PGB_OK;
         column += step) {
        float *values = pgb_spool_column(spool, column);
        const uint64_t offset = offset_of(spool, stripe, job->block, column);
        stripe->status = job->writing
                             ? pgb_file_write(&stripe->file, values, bytes, offset, &stripe->error)
                             : pgb_file_read(&stripe->file, values, bytes, offset, &stripe->error);
    }
}

static pgb_status transfer_block(struct pgb_spool *spool, uint64_t block, bool writing,
                                 pgb_error *error)
{
    spool->block = place_of(spool, block);
    if (!writing && block < spool->held_blocks)
        return PGB_OK;
    struct transfer job = {.spool = spool, .block = block, .writing = writing};
    pgb_pool_run(spool->pool, spool->stripe_count, transfer_stripe, &job);
    for (const struct pgb_stripe *stripe = spool->stripes;
         stripe < spool->stripes + spool->stripe_count; stripe++)
        if (stripe->status != PGB_OK)
            return PGB_FAIL(error, stripe->status, "%s", stripe->error.message);
    return PGB_OK;
}

/* Rows of a batch that fit in the block being filled. */
struct transposition {
    const struct pgb_spool *spool;
    const float *values;
    size_t rows;
    size_t task_rows;
    size_t place;
    atomic_bool infinite;
};

static void transpose(void *context, size_t task, unsigned worker)
{
    struct transposition *job = context;
    const size_t features = job->spool->features;
    const size_t end = pgb_min((task + 1) * job->task_rows, job->rows);
    unsigned infinite = 0;
    for (size_t first = task * job->task_rows; first < end; first += CACHE_LINE_CELLS) {
        const size_t last = pgb_min(first + CACHE_LINE_CELLS, end);
        for (uint32_t feature = 0; feature < features; feature++) {
            float *column = pgb_spool_column(job->spool, feature) + job->place;
            for (size_t row = first; row < last; row++) {
                column[row] = job->values[row * features + feature] + 0.0F;
                infinite |= fabsf(column[row]) == INFINITY;
            }
        }
    }
    if (infinite)
        job->infinite = true;
}

static pgb_status refuse_infinity(const struct pgb_spool *spool, const float *values,
                                  pgb_error *error)
{
    size_t cell = 0;
    while (!isinf(values[cell]))
        cell++;
    return PGB_FAIL(
        error, PGB_ERROR_DATA,
        "row %" PRIu64
        ", feature %zu: the value is infinite; give a finite one, or NaN if it is missing",
        spool->rows + cell / spool->features, cell % spool->features);
}

static void begin_block(struct pgb_spool *spool)
{
    const uint64_t block = spool->rows / spool->block_rows;
    if (block < spool->held_blocks)
        pgb_hold_reach(&spool->hold, (block + 1) * block_bytes(spool), spool->pool);
    spool->block = place_of(spool, block);
}

pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error)
{
    struct transposition job = {
        .spool = spool,
        .task_rows = pgb_round_up(pgb_divide_up(TASK_CELLS, spool->features), CACHE_LINE_CELLS)};
    for (size_t done = 0; done < batch->rows; done += job.rows) {
        job.values = batch->values + done * spool->features;
        job.place = spool->rows % spool->block_rows;
        job.rows = pgb_min(batch->rows - done, spool->block_rows - job.place);
        if (job.place == 0)
            begin_block(spool);
        pgb_pool_run(spool->pool, pgb_divide_up(job.rows, job.task_rows), transpose, &job);
        if (job.infinite)
            return refuse_infinity(spool, job.values, error);
        const float *const others[] = {batch->labels, batch->weights};
        for (uint32_t other = 0; other < 2 && spool->features + other < spool->column_count;
             other++)
            memcpy(pgb_spool_column(spool, spool->features + other) + job.place,
                   others[other] + done, job.rows * sizeof(float));
        spool->rows += job.rows;
        if (spool->rows % spool->block_rows == 0)
            PGB_TRY(transfer_block(spool, spool->rows / spool->block_rows - 1, true, error));
    }
    return PGB_OK;
}

pgb_status pgb_spool_seal(struct pgb_spool *spool, pgb_error *error)
{
    return transfer_block(spool, spool->rows / spool->block_rows, true, error);
}

pgb_status pgb_spool_load(struct pgb_spool *spool, uint64_t block, pgb_error *error)
{
    /* Memory is given back now, while the disk is busy with pages, and not after. */
    pgb_hold_drop(&spool->hold, block * block_bytes(spool));
    return transfer_block(spool, block, false, error);
}

static void close_stripe(void *context, size_t number, unsigned worker)
{
    struct pgb_spool *spool = context;
    pgb_file_close(&spool->stripes[number].file);
}

void pgb_spool_close(struct pgb_spool *spool)
{
    /* Giving back a file's cached pages takes a second for every few gigabytes. */
    if (spool->stripe_count > 0)
        pgb_pool_run(spool->pool, spool->stripe_count, close_stripe, spool);
    free(spool->present);
    free(spool->buffer);
    pgb_hold_close(&spool->hold);
    *spool = (struct pgb_spool){0};
}
