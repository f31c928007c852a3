/* A sparse table's entries on scratch, regrouped from rows into ranges of columns, so that each
 * feature's values can be read in row order. */
#ifndef PGB_INGEST_CSC_H
#define PGB_INGEST_CSC_H

#include "ingest/spool.h"

enum {
    PGB_PART_ENTRIES = 1 << 17 /* the sparse entries that a thread holds in memory at once */
};

/* The entries of a range of features, in row order. The range is either features with at most
 * PGB_PART_ENTRIES entries in all, or one feature with more. Entries from rows of weight 0 have the
 * value NaN. */
struct pgb_csc_part {
    uint32_t first_feature;
    uint32_t end_feature;
    uint64_t first_entry;
    uint64_t entry_count;
};

struct pgb_csc_file {
    struct pgb_file file;
    struct pgb_csc_part *parts;
    size_t count;
    size_t capacity;
};

/* Returns the memory that pgb_csc_open needs, besides `memory_bytes`. */
uint64_t pgb_csc_bytes(const struct pgb_columns *columns);

/* Regroups the spool's entries in one pass. Up to `memory_bytes` of them stay in memory. */
pgb_status pgb_csc_open(struct pgb_csc_file *csc, struct pgb_spool *spool, uint64_t memory_bytes,
                        pgb_error *error);

/* Reads `count` of a part's entries, from its entry `first`. Thread-safe. */
pgb_status pgb_csc_read(const struct pgb_csc_file *csc, const struct pgb_csc_part *part,
                        uint64_t first, size_t count, struct pgb_entry *entries, pgb_error *error);
void pgb_csc_close(struct pgb_csc_file *csc);

#endif
