/* See entries.h. */
#include "binning/entries.h"

#include <math.h>

enum {
    LEAST_CAPACITY = 1 << 18,
    MOST_ROWS = 1 << 15,
};

size_t pgb_entries_capacity(uint32_t features)
{
    return pgb_max(LEAST_CAPACITY, (uint64_t)features + 1);
}

uint64_t pgb_entries_bytes(uint32_t features)
{
    return pgb_entries_capacity(features) * sizeof(struct pgb_entry) + MOST_ROWS * sizeof(void *);
}

pgb_status pgb_entries_open(struct pgb_entries *entries, uint32_t features, const char *folder,
                            pgb_error *error)
{
    entries->capacity = pgb_entries_capacity(features);
    PGB_TRY(PGB_NEW(entries->buffer, entries->capacity, error));
    entries->rows = (const struct pgb_entry **)calloc(MOST_ROWS, sizeof(void *));
    if (!entries->rows)
        return PGB_OUT_OF_MEMORY(error);
    return pgb_file_open_scratch(&entries->file, folder, error);
}

pgb_status pgb_entries_flush(struct pgb_entries *entries, pgb_error *error)
{
    PGB_TRY(pgb_file_write(&entries->file, entries->buffer,
                           entries->filled * sizeof *entries->buffer,
                           entries->stored * sizeof *entries->buffer, error));
    entries->stored += entries->filled;
    entries->filled = 0;
    return PGB_OK;
}

pgb_status pgb_entries_append(struct pgb_entries *entries, struct pgb_cells row,
                              const struct pgb_sentinels *sentinels, uint64_t *present,
                              pgb_error *error)
{
    if (entries->filled + row.count >= entries->capacity)
        PGB_TRY(pgb_entries_flush(entries, error));
    struct pgb_entry *next = entries->buffer + entries->filled;
    for (size_t cell = 0; cell < row.count; cell++) {
        const uint32_t feature = pgb_cell_feature(row, cell);
        if (isnan(row.values[cell]) || pgb_is_sentinel(sentinels, feature, row.values[cell]))
            continue;
        *next = (struct pgb_entry){feature, row.values[cell] + 0.0F};
        present[next++->feature]++;
    }
    *next++ = (struct pgb_entry){.feature = PGB_NO_COLUMN};
    entries->filled = (size_t)(next - entries->buffer);
    return PGB_OK;
}

void pgb_entries_rewind(struct pgb_entries *entries)
{
    entries->loaded = 0;
    entries->filled = 0;
    entries->taken = 0;
}

static void take_whole_rows(struct pgb_entries *entries, uint64_t most_rows)
{
    entries->row_count = 0;
    for (size_t at = entries->taken; at < entries->filled && entries->row_count < most_rows; at++) {
        if (!pgb_ends_row(&entries->buffer[at]))
            continue;
        entries->rows[entries->row_count++] = &entries->buffer[entries->taken];
        entries->taken = at + 1;
    }
}

/* A row that the buffer holds only the start of is read again. */
static pgb_status refill(struct pgb_entries *entries, pgb_error *error)
{
    const uint64_t first = entries->loaded - (entries->filled - entries->taken);
    entries->filled = pgb_min(entries->capacity, entries->stored - first);
    entries->taken = 0;
    entries->loaded = first + entries->filled;
    return pgb_file_read(&entries->file, entries->buffer, entries->filled * sizeof *entries->buffer,
                         first * sizeof *entries->buffer, error);
}

pgb_status pgb_entries_read(struct pgb_entries *entries, uint64_t most_rows, pgb_error *error)
{
    most_rows = pgb_min(most_rows, MOST_ROWS);
    take_whole_rows(entries, most_rows);
    if (entries->row_count > 0)
        return PGB_OK;
    PGB_TRY(refill(entries, error));
    take_whole_rows(entries, most_rows);
    return PGB_OK;
}

void pgb_entries_close(struct pgb_entries *entries)
{
    pgb_file_close(&entries->file);
    free(entries->buffer);
    free((void *)entries->rows);
    *entries = (struct pgb_entries){0};
}
