/* The spool's blocks, in memory and on scratch. append.c fills them. */
#include "binning/spool.h"

#include <math.h>

enum {
    BLOCK_CELLS = 1 << 21,
    MOST_BLOCK_ROWS = 1 << 17,
    FILLED_ROWS = 1 << 12,
    ROUND_CELLS = 1 << 23, /* for one thread: a fraction of a second */
};

/* Returns how many there are in all. */
static uint32_t number_columns(const struct pgb_columns *columns, bool sparse,
                               uint32_t first[PGB_SECTION_COUNT + 1])
{
    const uint32_t widths[PGB_SECTION_COUNT] = {
        [PGB_SECTION_BINS] = sparse ? 0 : columns->feature_count,
        [PGB_SECTION_LABELS] = 1 + pgb_columns_have_upper_label(columns),
        [PGB_SECTION_WEIGHTS] = pgb_columns_have_weight(columns),
        [PGB_SECTION_OFFSETS] = columns->base_margin_count,
        [PGB_SECTION_GROUPS] = pgb_columns_have_group(columns),
    };
    first[0] = 0;
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        first[section + 1] = first[section] + widths[section];
    return first[PGB_SECTION_COUNT];
}

static uint64_t count_columns(const struct pgb_columns *columns, bool sparse)
{
    uint32_t first[PGB_SECTION_COUNT + 1];
    return number_columns(columns, sparse, first);
}

/* An odd number of cache lines, so that one row's cells fall in different cache sets. */
uint32_t pgb_spool_block_rows(const struct pgb_columns *columns, bool sparse)
{
    const uint64_t rows = pgb_min(BLOCK_CELLS / count_columns(columns, sparse), MOST_BLOCK_ROWS);
    return (uint32_t)(rows / PGB_LINE_CELLS | 1) * PGB_LINE_CELLS;
}

uint64_t pgb_spool_bytes(const struct pgb_columns *columns, bool sparse)
{
    return count_columns(columns, sparse) * pgb_spool_block_rows(columns, sparse) * sizeof(float) +
           columns->feature_count * sizeof(uint64_t) +
           (sparse ? pgb_entries_bytes(columns->feature_count) : 0);
}

static uint64_t block_bytes(const struct pgb_spool *spool)
{
    return (uint64_t)spool->first_column[PGB_SECTION_COUNT] * spool->block_rows * sizeof(float);
}

static float *place_of(const struct pgb_spool *spool, uint64_t block)
{
    return block < spool->held_blocks ? (float *)(spool->hold.bytes + block * block_bytes(spool))
                                      : spool->buffer;
}

pgb_status pgb_spool_open(struct pgb_spool *spool, const struct pgb_columns *columns, bool sparse,
                          uint64_t spare_bytes, const struct pgb_params *params,
                          struct pgb_pool *pool, pgb_error *error)
{
    const uint32_t count = number_columns(columns, sparse, spool->first_column);
    const char *folder = params->text.scratch;
    spool->pool = pool;
    spool->cancel = &params->cancel;
    spool->features = columns->feature_count;
    spool->absent_is_zero = columns->absent_is_zero;
    spool->sparse = sparse;
    spool->block_rows = pgb_spool_block_rows(columns, sparse);
    PGB_TRY(PGB_NEW(spool->present, spool->features, error));
    spool->scratch_in_memory = pgb_scratch_is_in_memory(folder);
    pgb_hold_open(&spool->hold, spool->scratch_in_memory ? 0 : spare_bytes);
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
    return sparse ? pgb_entries_open(&spool->entries, spool->features, folder, error) : PGB_OK;
}

uint64_t pgb_spool_scratch_bytes(const struct pgb_spool *spool)
{
    return spool->rows * spool->first_column[PGB_SECTION_COUNT] * sizeof(float) +
           2 * (spool->entries.stored + spool->entries.filled) * sizeof(struct pgb_entry);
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

pgb_status pgb_spool_copy(const struct pgb_spool *spool, uint32_t column, uint64_t first_row,
                          size_t rows, float *values, pgb_error *error)
{
    const uint64_t block = first_row / spool->block_rows;
    const size_t place = first_row % spool->block_rows;
    if (block < spool->held_blocks) {
        memcpy(values, place_of(spool, block) + (size_t)column * spool->block_rows + place,
               rows * sizeof(float));
        return PGB_OK;
    }
    const struct pgb_stripe *stripe = &spool->stripes[column / spool->stripes[0].column_count];
    return pgb_file_read(&stripe->file, values, rows * sizeof(float),
                         offset_of(spool, stripe, block, column) + place * sizeof(float), error);
}

pgb_status pgb_spool_read(const struct pgb_spool *spool, uint64_t block, uint32_t column,
                          float *buffer, const float **values, pgb_error *error)
{
    if (block < spool->held_blocks) {
        *values = place_of(spool, block) + (size_t)column * spool->block_rows;
        return PGB_OK;
    }
    *values = buffer;
    return pgb_spool_copy(spool, column, block * spool->block_rows, pgb_spool_rows_in(spool, block),
                          buffer, error);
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

static void settle_missing(const struct pgb_spool *spool, uint32_t feature, uint32_t rows)
{
    float *values = pgb_spool_column(spool, feature);
    for (size_t i = 0; spool->sentinels.missing.count > 0 && i < rows; i++)
        values[i] = pgb_is_sentinel(&spool->sentinels, feature, values[i]) ? NAN : values[i];
    for (size_t i = 0; spool->absent_is_zero && i < rows; i++)
        values[i] = isnan(values[i]) ? 0 : values[i];
}

static void transfer_stripe(void *context, size_t number, unsigned worker)
{
    const struct transfer *job = context;
    struct pgb_spool *spool = job->spool;
    struct pgb_stripe *stripe = &spool->stripes[number];
    const uint32_t rows = pgb_spool_rows_in(spool, job->block);
    const uint32_t end = stripe->first_column + stripe->column_count;
    for (uint32_t column = stripe->first_column;
         job->writing && column < pgb_min(end, pgb_spool_width(spool, PGB_SECTION_BINS));
         column++) {
        settle_missing(spool, column, rows);
        spool->present[column] += count_present(pgb_spool_column(spool, column), rows);
    }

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

void pgb_spool_begin_block(struct pgb_spool *spool)
{
    const uint64_t block = spool->rows / spool->block_rows;
    if (block < spool->held_blocks)
        pgb_hold_reach(&spool->hold, (block + 1) * block_bytes(spool), spool->pool);
    spool->block = place_of(spool, block);
}

pgb_status pgb_spool_end_block(struct pgb_spool *spool, pgb_error *error)
{
    return transfer_block(spool, spool->rows / spool->block_rows - 1, true, error);
}

/* Returns how many it replaced. */
static uint32_t replace_tags(float *column, uint32_t rows, const float *values)
{
    uint32_t replaced = 0;
    for (size_t row = 0; row < rows; row++) {
        const uint32_t tag = pgb_nan_tag(column[row]);
        column[row] = tag ? values[tag] : column[row];
        replaced += tag > 0;
    }
    return replaced;
}

/* The buffer has the last block, so a stored one goes through the stack in parts. */
static pgb_status fill_in_stored(struct pgb_spool *spool, uint64_t block, uint32_t feature,
                                 const float *values, pgb_error *error)
{
    const struct pgb_stripe *stripe = &spool->stripes[feature / spool->stripes[0].column_count];
    float part[FILLED_ROWS];
    for (uint32_t first = 0; first < spool->block_rows; first += FILLED_ROWS) {
        const uint32_t rows = (uint32_t)pgb_min(FILLED_ROWS, spool->block_rows - first);
        const uint64_t offset = offset_of(spool, stripe, block, feature) + first * sizeof(float);
        PGB_TRY(pgb_file_read(&stripe->file, part, rows * sizeof(float), offset, error));
        const uint32_t replaced = replace_tags(part, rows, values);
        spool->present[feature] += replaced;
        if (replaced > 0)
            PGB_TRY(pgb_file_write(&stripe->file, part, rows * sizeof(float), offset, error));
    }
    return PGB_OK;
}

pgb_status pgb_spool_fill_in(struct pgb_spool *spool, uint32_t feature, const float *values,
                             pgb_error *error)
{
    const uint64_t last = spool->rows / spool->block_rows;
    for (uint64_t block = 0; block <= last; block++) {
        PGB_TRY(pgb_check_cancel(spool->cancel, error));
        if (block < last && block >= spool->held_blocks) {
            PGB_TRY(fill_in_stored(spool, block, feature, values, error));
            continue;
        }
        float *column = place_of(spool, block) + (size_t)feature * spool->block_rows;
        const uint32_t replaced = replace_tags(column, pgb_spool_rows_in(spool, block), values);
        /* Sealing counts the last block. */
        spool->present[feature] += block < last ? replaced : 0;
    }
    return PGB_OK;
}

pgb_status pgb_spool_seal(struct pgb_spool *spool, pgb_error *error)
{
    if (spool->sparse)
        PGB_TRY(pgb_entries_flush(&spool->entries, error));
    return transfer_block(spool, spool->rows / spool->block_rows, true, error);
}

pgb_status pgb_spool_load(struct pgb_spool *spool, uint64_t block, pgb_error *error)
{
    PGB_TRY(pgb_check_cancel(spool->cancel, error));
    /* Memory is given back now, while the disk is busy with pages, and not after. */
    pgb_hold_drop(&spool->hold, block * block_bytes(spool));
    return transfer_block(spool, block, false, error);
}

pgb_status pgb_spool_read_entries(struct pgb_spool *spool, uint64_t most_rows, pgb_error *error)
{
    PGB_TRY(pgb_check_cancel(spool->cancel, error));
    return pgb_entries_read(&spool->entries, most_rows, error);
}

struct round {
    pgb_task_fn *run;
    void *context;
    size_t first_task;
};

static void run_in_round(void *context, size_t task, unsigned worker)
{
    const struct round *round = context;
    round->run(round->context, round->first_task + task, worker);
}

pgb_status pgb_spool_run(const struct pgb_spool *spool, struct pgb_pool *pool, size_t tasks,
                         uint64_t task_cells, pgb_task_fn *run, void *context, pgb_error *error)
{
    const size_t step = pgb_pool_size(pool) * pgb_divide_up(ROUND_CELLS, task_cells);
    for (struct round round = {run, context, 0}; round.first_task < tasks;
         round.first_task += step) {
        PGB_TRY(pgb_check_cancel(spool->cancel, error));
        pgb_pool_run(pool, pgb_min(step, tasks - round.first_task), run_in_round, &round);
    }
    return PGB_OK;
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
    pgb_missing_close(&spool->sentinels.missing);
    free(spool->present);
    free(spool->buffer);
    pgb_entries_close(&spool->entries);
    pgb_hold_close(&spool->hold);
    *spool = (struct pgb_spool){0};
}
