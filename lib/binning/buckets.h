/* Turns a sparse table from rows into columns, in one pass and fixed memory. Its entries are dealt
 * into buckets on scratch, each of which is either neighbouring features that fit in memory
 * together, or one feature that does not. In a bucket they stay in row order, and those of a row
 * of weight 0 have NaN for their values. */
#ifndef PGB_BINNING_BUCKETS_H
#define PGB_BINNING_BUCKETS_H

#include "binning/spool.h"

enum {
    PGB_BUCKET_ENTRIES = 1 << 17
};

struct pgb_bucket {
    uint32_t first_feature;
    uint32_t end_feature;
    uint64_t first_entry;
    uint64_t entry_count;
};

struct pgb_buckets {
    struct pgb_file file;
    struct pgb_bucket *items;
    size_t count;
    size_t capacity;
};

/* What dealing takes, apart from the list of buckets. That is far smaller than their cuts. */
uint64_t pgb_buckets_bytes(const struct pgb_columns *columns);
pgb_status pgb_buckets_deal(struct pgb_buckets *buckets, struct pgb_spool *spool,
                            const char *folder, pgb_error *error);

/* Reads `count` of a bucket's entries, from its `first`. Any thread may call it. */
pgb_status pgb_buckets_read(const struct pgb_buckets *buckets, const struct pgb_bucket *bucket,
                            uint64_t first, size_t count, struct pgb_entry *entries,
                            pgb_error *error);
void pgb_buckets_close(struct pgb_buckets *buckets);

#endif
