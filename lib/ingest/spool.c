/* Stores the spool's blocks in memory and on scratch, and reads them back. append.c fills them. */
#include "ingest/spool.h"

#include <math.h>
#include <sys/mman.h>

enum {
    BLOCK_CELLS = 1 << 21,
    MOST_BLOCK_ROWS = 1 << 17,
    MOST_ENTRY_ROWS = 1 << 15, /* sparse rows returned by one read */
    FILL_IN_ROWS = 1 << 12,
    ROUND_CELLS = 1 << 23, /* values that a thread handles between checks for cancellation */
};

#define HUGE_PAGE_BYTES (2 * PGB_MIB)
#define STEP_BYTES (64 * HUGE_PAGE_BYTES)

/* Reserves address space without using memory. If that fails, the capacity stays 0. */
static void open_memory(struct pgb_spool_memory *memory, uint64_t capacity)
{
    capacity -= capacity % HUGE_PAGE_BYTES;
    void *bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return;
    madvise(bytes, capacity, MADV_HUGEPAGE);
    *memory = (struct pgb_spool_memory){.bytes = bytes, .capacity = capacity};
}

static void touch_huge_page(void *first, size_t huge_page, unsigned worker)
{
    uint8_t *bytes = (uint8_t *)first + huge_page * HUGE_PAGE_BYTES;
    for (size_t byte = 0; byte < HUGE_PAGE_BYTES; byte += PGB_SECTOR_BYTES)
        bytes[byte] = 0;
}

/* Touches the pages up to at least byte `end`, each huge page on one thread. A first touch is slow,
 * and threads that fill neighbouring rows would all wait for the same huge page. The distance
 * touched beyond `end` starts at 0 and grows, so that a small table uses no extra memory. */
static void prefault_memory(struct pgb_spool_memory *memory, uint64_t end, struct pgb_pool *pool)
{
    if (end <= memory->touched)
        return;
    end = pgb_round_up(end + pgb_min(memory->touched, STEP_BYTES), HUGE_PAGE_BYTES);
    end = pgb_min(end, memory->capacity);
    pgb_pool_run(pool, (end - memory->touched) / HUGE_PAGE_BYTES, touch_huge_page,
                 memory->bytes + memory->touched);
    memory->touched = end;
}

/* Returns the memory before byte `end` to the system, in whole steps. It will not be read again. */
static void release_memory(struct pgb_spool_memory *memory, uint64_t end)
{
    for (; memory->released + STEP_BYTES <= pgb_min(end, memory->touched);
         memory->released += STEP_BYTES)
        madvise(memory->bytes + memory->released, STEP_BYTES, MADV_DONTNEED);
}

/* Sets `first` to the first spool column of each page section. Returns the number of columns. */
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

/* Returns the rows in a block. A column is an odd number of cache lines long, so that the values of
 * one row fall in different cache sets. */
uint32_t pgb_spool_block_rows(const struct pgb_columns *columns, bool sparse)
{
    const uint64_t rows = pgb_min(BLOCK_CELLS / count_columns(columns, sparse), MOST_BLOCK_ROWS);
    return (uint32_t)(rows / PGB_CACHE_LINE_FLOATS | 1) * PGB_CACHE_LINE_FLOATS;
}

uint64_t pgb_spool_bytes(const struct pgb_columns *columns, bool sparse)
{
    const uint64_t entries_bytes =
        pgb_entries_capacity(columns->feature_count) * sizeof(struct pgb_entry) +
        MOST_ENTRY_ROWS * sizeof(void *);
    return count_columns(columns, sparse) * pgb_spool_block_rows(columns, sparse) * sizeof(float) +
           columns->feature_count * sizeof(uint64_t) + (sparse ? entries_bytes : 0);
}

static uint64_t block_bytes(const struct pgb_spool *spool)
{
    return (uint64_t)spool->first_column[PGB_SECTION_COUNT] * spool->block_rows * sizeof(float);
}

/* Returns a block's address: its own place if it stays in memory, or else the shared buffer. */
static float *block_address(const struct pgb_spool *spool, uint64_t block)
{
    return block < spool->memory_blocks
               ? (float *)(spool->memory.bytes + block * block_bytes(spool))
               : spool->buffer;
}

static pgb_status open_entries(struct pgb_entries *entries, uint32_t features, const char *folder,
                               pgb_error *error)
{
    entries->capacity = pgb_entries_capacity(features);
    PGB_TRY(PGB_NEW(entries->buffer, entries->capacity, error));
    entries->rows = (const struct pgb_entry **)calloc(MOST_ENTRY_ROWS, sizeof(void *));
    if (!entries->rows)
        return PGB_OUT_OF_MEMORY(error);
    return pgb_file_open_scratch(&entries->stored.file, folder, error);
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
    open_memory(&spool->memory, spool->scratch_in_memory ? 0 : spare_bytes);
    spool->memory_blocks = spool->memory.capacity / block_bytes(spool);
    PGB_TRY(PGB_NEW(spool->buffer, (size_t)count * spool->block_rows, error));
    const uint32_t width =
        (uint32_t)pgb_divide_up(count, pgb_min(pgb_pool_size(pool), PGB_MAX_STRIPES));
    for (uint32_t first = 0; first < count; first += width) {
        struct pgb_stripe *stripe = &spool->stripes[spool->stripe_count++];
        stripe->first_column = first;
        stripe->column_count = (uint32_t)pgb_min(width, count - first);
        PGB_TRY(pgb_file_open_scratch(&stripe->file, folder, error));
    }
    return sparse ? open_entries(&spool->entries, spool->features, folder, error) : PGB_OK;
}

uint64_t pgb_spool_scratch_bytes(const struct pgb_spool *spool)
{
    return spool->rows * spool->first_column[PGB_SECTION_COUNT] * sizeof(float) +
           2 * (spool->entries.stored.bytes + spool->entries.filled * sizeof(struct pgb_entry));
}

uint32_t pgb_spool_rows_in(const struct pgb_spool *spool, uint64_t block)
{
    const uint64_t first_row = pgb_min(block * spool->block_rows, spool->rows);
    return (uint32_t)pgb_min(spool->block_rows, spool->rows - first_row);
}

/* Returns the byte offset of a block's column in its stripe's file. The columns of a block are
 * contiguous there, even in a partly filled last block. */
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
    if (block < spool->memory_blocks) {
        memcpy(values, block_address(spool, block) + (size_t)column * spool->block_rows + place,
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
    if (block < spool->memory_blocks) {
        *values = block_address(spool, block) + (size_t)column * spool->block_rows;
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

static void apply_missing_rules(const struct pgb_spool *spool, uint32_t feature, uint32_t rows)
{
    float *values = pgb_spool_column(spool, feature);
    for (size_t i = 0; spool->sentinels.missing.count > 0 && i < rows; i++)
        values[i] = pgb_is_sentinel(&spool->sentinels, feature, values[i]) ? NAN : values[i];
    for (size_t i = 0; spool->absent_is_zero && i < rows; i++)
        values[i] = isnan(values[i]) ? 0 : values[i];
}

/* Writes or reads one stripe of a block. Before writing, it applies the rules for missing values,
 * and counts each feature's non-missing values. */
static void transfer_stripe(void *context, size_t number, unsigned worker)
{
    const struct transfer *job = context;
    struct pgb_spool *spool = job->spool;
    struct pgb_stripe *stripe = &spool->stripes[number];
    struct pgb_failure *failure = &stripe->failure;
    const uint32_t rows = pgb_spool_rows_in(spool, job->block);
    const uint32_t end = stripe->first_column + stripe->column_count;
    for (uint32_t column = stripe->first_column;
         job->writing && column < pgb_min(end, pgb_spool_width(spool, PGB_SECTION_BINS));
         column++) {
        apply_missing_rules(spool, column, rows);
        spool->present[column] += count_present(pgb_spool_column(spool, column), rows);
    }

    if (job->block < spool->memory_blocks)
        return;

    /* A full block's columns are contiguous in memory too, so one call transfers them all. */
    const uint32_t step = rows == spool->block_rows ? stripe->column_count : 1;
    const size_t bytes = (size_t)step * rows * sizeof(float);
    for (uint32_t column = stripe->first_column; column < end && failure->status == PGB_OK;
         column += step) {
        float *values = pgb_spool_column(spool, column);
        const uint64_t offset = offset_of(spool, stripe, job->block, column);
        failure->status =
            job->writing ? pgb_file_write(&stripe->file, values, bytes, offset, &failure->error)
                         : pgb_file_read(&stripe->file, values, bytes, offset, &failure->error);
    }
}

static pgb_status transfer_block(struct pgb_spool *spool, uint64_t block, bool writing,
                                 pgb_error *error)
{
    spool->block = block_address(spool, block);
    if (!writing && block < spool->memory_blocks)
        return PGB_OK;
    struct transfer job = {.spool = spool, .block = block, .writing = writing};
    pgb_pool_run(spool->pool, spool->stripe_count, transfer_stripe, &job);
    for (uint32_t i = 0; i < spool->stripe_count; i++)
        PGB_TRY(pgb_report_failure(&spool->stripes[i].failure, error));
    return PGB_OK;
}

void pgb_spool_begin_block(struct pgb_spool *spool)
{
    const uint64_t block = spool->rows / spool->block_rows;
    if (block < spool->memory_blocks)
        prefault_memory(&spool->memory, (block + 1) * block_bytes(spool), spool->pool);
    spool->block = block_address(spool, block);
}

pgb_status pgb_spool_end_block(struct pgb_spool *spool, pgb_error *error)
{
    return transfer_block(spool, spool->rows / spool->block_rows - 1, true, error);
}

/* Replaces each tagged NaN in `column` with values[tag]. Returns the number replaced. */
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

/* Replaces a feature's tagged NaNs in a block on scratch. The spool's buffer is in use for the last
 * block, so this works through a small array on the stack. */
static pgb_status fill_in_stored(struct pgb_spool *spool, uint64_t block, uint32_t feature,
                                 const float *values, pgb_error *error)
{
    const struct pgb_stripe *stripe = &spool->stripes[feature / spool->stripes[0].column_count];
    float part[FILL_IN_ROWS];
    for (uint32_t first = 0; first < spool->block_rows; first += FILL_IN_ROWS) {
        const uint32_t rows = (uint32_t)pgb_min(FILL_IN_ROWS, spool->block_rows - first);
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
        if (block < last && block >= spool->memory_blocks) {
            PGB_TRY(fill_in_stored(spool, block, feature, values, error));
            continue;
        }
        float *column = block_address(spool, block) + (size_t)feature * spool->block_rows;
        const uint32_t replaced = replace_tags(column, pgb_spool_rows_in(spool, block), values);
        /* The last block's values are counted later, by pgb_spool_finish. */
        spool->present[feature] += block < last ? replaced : 0;
    }
    return PGB_OK;
}

pgb_status pgb_entries_flush(struct pgb_entries *entries, pgb_error *error)
{
    const struct pgb_block_array block = {entries->buffer,
                                          entries->filled * sizeof *entries->buffer};
    entries->filled = 0;
    return pgb_spool_file_append(&entries->stored, &block, 1, error);
}

pgb_status pgb_spool_finish(struct pgb_spool *spool, pgb_error *error)
{
    if (spool->sparse)
        PGB_TRY(pgb_entries_flush(&spool->entries, error));
    return transfer_block(spool, spool->rows / spool->block_rows, true, error);
}

pgb_status pgb_spool_load(struct pgb_spool *spool, uint64_t block, pgb_error *error)
{
    PGB_TRY(pgb_check_cancel(spool->cancel, error));
    /* Release the earlier blocks now, so that this overlaps with writing pages to disk. */
    release_memory(&spool->memory, block * block_bytes(spool));
    return transfer_block(spool, block, false, error);
}

void pgb_spool_rewind_entries(struct pgb_spool *spool)
{
    spool->entries.stored.read_offset = 0;
    spool->entries.filled = 0;
    spool->entries.taken = 0;
}

pgb_status pgb_spool_read_entries(struct pgb_spool *spool, uint64_t most_rows, pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    PGB_TRY(pgb_check_cancel(spool->cancel, error));
    if (entries->taken == entries->filled) {
        struct pgb_block_array block;
        PGB_TRY(pgb_spool_file_read(&entries->stored, entries->buffer, &block, 1, error));
        entries->filled = block.bytes / sizeof *entries->buffer;
        entries->taken = 0;
    }
    most_rows = pgb_min(most_rows, MOST_ENTRY_ROWS);
    entries->row_count = 0;
    for (size_t at = entries->taken; at < entries->filled && entries->row_count < most_rows; at++) {
        if (!pgb_ends_row(&entries->buffer[at]))
            continue;
        entries->rows[entries->row_count++] = &entries->buffer[entries->taken];
        entries->taken = at + 1;
    }
    return PGB_OK;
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
    /* Close the files in parallel: dropping a file's cached pages takes a second for every few
     * gigabytes. */
    if (spool->stripe_count > 0)
        pgb_pool_run(spool->pool, spool->stripe_count, close_stripe, spool);
    pgb_missing_close(&spool->sentinels.missing);
    free(spool->present);
    free(spool->buffer);
    pgb_file_close(&spool->entries.stored.file);
    free(spool->entries.buffer);
    free((void *)spool->entries.rows);
    if (spool->memory.bytes)
        munmap(spool->memory.bytes, spool->memory.capacity);
    *spool = (struct pgb_spool){0};
}
