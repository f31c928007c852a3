/* Appends batches to the spool's files, and reads them back. */
#include "ingest/spool.h"

#include <math.h>

enum {
    MOST_ENTRY_ROWS = 1 << 15, /* sparse rows returned by one read */
    PLACES_AT_ONCE = 1 << 12,
};

/* Sets each array's width, and returns their sum. */
static uint32_t find_widths(const struct pgb_columns *columns, uint32_t widths[PGB_SPOOLED_COUNT])
{
    widths[PGB_SPOOLED_LABELS] = pgb_label_count(columns);
    widths[PGB_SPOOLED_UPPER_LABELS] = pgb_columns_have_upper_label(columns);
    widths[PGB_SPOOLED_WEIGHTS] = pgb_columns_have_weight(columns);
    widths[PGB_SPOOLED_MARGINS] = columns->base_margin_count;
    widths[PGB_SPOOLED_PLACES] = pgb_columns_have_group(columns);
    uint32_t total = 0;
    for (int array = 0; array < PGB_SPOOLED_COUNT; array++)
        total += widths[array];
    return total;
}

uint64_t pgb_spool_row_bytes(const struct pgb_columns *columns)
{
    uint32_t widths[PGB_SPOOLED_COUNT];
    return find_widths(columns, widths) * sizeof(float);
}

uint64_t pgb_spool_bytes(const struct pgb_columns *columns, bool sparse)
{
    const uint64_t entries_bytes =
        pgb_entries_capacity(columns->feature_count) * sizeof(struct pgb_entry) +
        MOST_ENTRY_ROWS * sizeof(void *);
    return columns->feature_count * sizeof(uint64_t) + (sparse ? entries_bytes : 0);
}

static pgb_status open_file(const struct pgb_spool *spool, struct pgb_file *file,
                            uint64_t memory_bytes, pgb_error *error)
{
    PGB_TRY(pgb_file_open_scratch(file, spool->params->text.scratch, error));
    return pgb_file_keep_in_memory(file, memory_bytes, error);
}

pgb_status pgb_spool_open(struct pgb_spool *spool, const struct pgb_columns *columns, bool sparse,
                          uint64_t array_bytes, uint64_t entry_bytes,
                          const struct pgb_params *params, struct pgb_pool *pool, pgb_error *error)
{
    spool->pool = pool;
    spool->params = params;
    spool->features = columns->feature_count;
    spool->sparse = sparse;
    PGB_TRY(PGB_NEW(spool->present, spool->features, error));
    const uint64_t share = array_bytes / find_widths(columns, spool->widths);
    for (int array = 0; array < PGB_SPOOLED_COUNT; array++)
        if (spool->widths[array] > 0)
            PGB_TRY(open_file(spool, &spool->files[array], share * spool->widths[array], error));
    if (!sparse)
        return PGB_OK;
    struct pgb_entries *entries = &spool->entries;
    entries->capacity = pgb_entries_capacity(spool->features);
    PGB_TRY(PGB_NEW(entries->buffer, entries->capacity, error));
    entries->rows = (const struct pgb_entry **)calloc(MOST_ENTRY_ROWS, sizeof(void *));
    if (!entries->rows)
        return PGB_OUT_OF_MEMORY(error);
    return open_file(spool, &entries->stored.file, entry_bytes, error);
}

uint64_t pgb_spool_measure(const struct pgb_spool *spool,
                           uint64_t (*measure)(const struct pgb_file *file))
{
    uint64_t bytes = measure(&spool->entries.stored.file);
    for (int array = 0; array < PGB_SPOOLED_COUNT; array++)
        bytes += measure(&spool->files[array]);
    return bytes;
}

pgb_status pgb_spool_spill(const struct pgb_spool *spool, pgb_error *error)
{
    for (int array = 0; array < PGB_SPOOLED_COUNT; array++)
        PGB_TRY(pgb_file_spill(&spool->files[array], error));
    return pgb_file_spill(&spool->entries.stored.file, error);
}

uint64_t pgb_spool_scratch_bytes(const struct pgb_spool *spool)
{
    uint64_t bytes =
        2 * (spool->entries.stored.bytes + spool->entries.filled * sizeof(struct pgb_entry));
    for (int array = 0; array < PGB_SPOOLED_COUNT; array++)
        bytes += spool->rows * spool->widths[array] * sizeof(float);
    return bytes;
}

/* Writes the buffered sparse entries as one block. */
static pgb_status flush_entries(struct pgb_entries *entries, pgb_error *error)
{
    const struct pgb_block_array block = {entries->buffer,
                                          entries->filled * sizeof *entries->buffer};
    entries->filled = 0;
    return pgb_spool_file_append(&entries->stored, &block, 1, error);
}

/* Appends one sparse row without its missing values, and counts the others. `number` is the row's
 * place in the table. */
static pgb_status append_entries(struct pgb_spool *spool, struct pgb_cells row, uint64_t number,
                                 pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    if (entries->filled + row.count >= entries->capacity)
        PGB_TRY(flush_entries(entries, error));
    struct pgb_entry *next = entries->buffer + entries->filled;
    for (size_t cell = 0; cell < row.count; cell++) {
        const uint32_t feature = pgb_cell_feature(row, cell);
        const float value = row.values[cell];
        if (isnan(value) || pgb_is_sentinel(&spool->sentinels, feature, value))
            continue;
        if (isinf(value))
            return pgb_refuse_infinity(number, feature, error);
        *next++ = (struct pgb_entry){feature, value + 0.0F};
        spool->present[feature]++;
    }
    *next++ = (struct pgb_entry){.feature = PGB_NO_COLUMN};
    entries->filled = (size_t)(next - entries->buffer);
    return PGB_OK;
}

static pgb_status write_rows(const struct pgb_spool *spool, enum pgb_spooled array,
                             uint64_t first_row, size_t rows, const float *values, pgb_error *error)
{
    const uint64_t row_bytes = spool->widths[array] * sizeof(float);
    if (row_bytes == 0)
        return PGB_OK;
    return pgb_file_write_parallel(&spool->files[array], spool->pool, values, rows * row_bytes,
                                   first_row * row_bytes, error);
}

static pgb_status append_places(struct pgb_spool *spool, const struct pgb_batch *batch,
                                pgb_error *error)
{
    float places[PLACES_AT_ONCE];
    for (size_t first = 0; first < batch->rows; first += PLACES_AT_ONCE) {
        const size_t rows = pgb_min(PLACES_AT_ONCE, batch->rows - first);
        for (size_t row = 0; row < rows; row++) {
            if (batch->starts_group[first + row])
                spool->group_place = 0;
            places[row] = (float)spool->group_place++;
        }
        PGB_TRY(write_rows(spool, PGB_SPOOLED_PLACES, spool->rows + first, rows, places, error));
    }
    return PGB_OK;
}

pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error)
{
    const float *const arrays[] = {batch->labels, batch->upper_labels, batch->weights,
                                   batch->base_margins};
    for (size_t array = 0; array < PGB_COUNT_OF(arrays); array++)
        PGB_TRY(write_rows(spool, array, spool->rows, batch->rows, arrays[array], error));
    if (spool->widths[PGB_SPOOLED_PLACES])
        PGB_TRY(append_places(spool, batch, error));
    for (size_t row = 0; spool->sparse && row < batch->rows; row++)
        PGB_TRY(append_entries(spool, pgb_batch_cells(batch, spool->features, row),
                               spool->rows + row, error));
    if (spool->widths[PGB_SPOOLED_WEIGHTS])
        spool->has_zero_weights |= pgb_has_zero_weight(batch->weights, batch->rows);
    spool->rows += batch->rows;
    return PGB_OK;
}

pgb_status pgb_spool_finish(struct pgb_spool *spool, pgb_error *error)
{
    return spool->sparse ? flush_entries(&spool->entries, error) : PGB_OK;
}

pgb_status pgb_spool_copy(const struct pgb_spool *spool, enum pgb_spooled array, uint64_t first_row,
                          size_t rows, float *values, pgb_error *error)
{
    const uint64_t row_bytes = spool->widths[array] * sizeof(float);
    return pgb_file_read(&spool->files[array], values, rows * row_bytes, first_row * row_bytes,
                         error);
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
    PGB_TRY(pgb_check_cancel(&spool->params->cancel, error));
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

void pgb_spool_close(struct pgb_spool *spool)
{
    for (int array = 0; array < PGB_SPOOLED_COUNT; array++)
        pgb_file_close(&spool->files[array]);
    pgb_missing_close(&spool->sentinels.missing);
    if (spool->table_present != spool->present)
        free(spool->table_present);
    free(spool->present);
    pgb_file_close(&spool->entries.stored.file);
    free(spool->entries.buffer);
    free((void *)spool->entries.rows);
    *spool = (struct pgb_spool){0};
}
