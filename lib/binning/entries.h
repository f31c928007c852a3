/* The values of a sparse table on scratch, row after row:
 *
 *     | feature, value | feature, value | end of row | end of row | feature, value | ...
 */
#ifndef PGB_BINNING_ENTRIES_H
#define PGB_BINNING_ENTRIES_H

#include "base/file.h"
#include "binning/cells.h"

struct pgb_entry {
    uint32_t feature;
    float value;
};

static inline bool pgb_ends_row(const struct pgb_entry *entry)
{
    return entry->feature == PGB_NO_COLUMN;
}

struct pgb_entries {
    struct pgb_file file;
    uint64_t stored; /* in the file */
    uint64_t loaded; /* from it, since the last rewind */
    struct pgb_entry *buffer;
    size_t capacity;
    size_t filled;
    size_t taken;

    /* The first entry of each row that was last read. They last until the next read. */
    const struct pgb_entry **rows;
    uint32_t row_count;
};

/* The most entries that are read at once. */
size_t pgb_entries_capacity(uint32_t features);
uint64_t pgb_entries_bytes(uint32_t features);
pgb_status pgb_entries_open(struct pgb_entries *entries, uint32_t features, const char *folder,
                            pgb_error *error);

/* Leaves out the missing values, and counts each of the others in its feature's `present`. */
pgb_status pgb_entries_append(struct pgb_entries *entries, struct pgb_cells row,
                              const struct pgb_sentinels *sentinels, uint64_t *present,
                              pgb_error *error);

/* Ends the appending. */
pgb_status pgb_entries_flush(struct pgb_entries *entries, pgb_error *error);

/* Each pass over the rows starts here. */
void pgb_entries_rewind(struct pgb_entries *entries);

/* Reads from 1 to `most_rows` more rows. There must be one. */
pgb_status pgb_entries_read(struct pgb_entries *entries, uint64_t most_rows, pgb_error *error);
void pgb_entries_close(struct pgb_entries *entries);

#endif
