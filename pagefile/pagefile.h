/* An open page file: its schema and its index. docs/page-file.md specifies the format.
 *
 *     | preamble, header | page 0 | page 1 | ... | kept columns | index |
 *
 * A page has three forms: stored (directory.h), packed (math/packed.h) and unpacked (math/rows.h).
 */
#ifndef PGB_PAGEFILE_PAGEFILE_H
#define PGB_PAGEFILE_PAGEFILE_H

#include "base/file.h"
#include "pagefile/categories.h"
#include "pagefile/kept.h"
#include "pagefile/recode.h"
#include "pagefile/row_lengths.h"

enum {
    PGB_PAGEFILE_VERSION = 2,
    PGB_MAX_PAGE_BYTES = 1 << 30, /* by pgb_page_bytes, in the layout of the page's own file */
};

/* The limit on a page in any form and layout, which keeps offsets within 32 bits. */
#define PGB_MAX_WIDENED_PAGE_BYTES (3ULL << 30)

struct pgb_page {
    uint64_t first_row;
    uint64_t first_entry;   /* the entries of the pages before this one */
    uint64_t packed_offset; /* the total size of the buffers for the packed pages before this one */
    uint64_t offset;        /* in the file */
    union {
        uint64_t checksum;    /* XXH3 hash of the directory */
        uint64_t first_block; /* in a version 1 file, an index into `version_1_blocks` */
    };
    uint32_t rows;
    uint32_t entries; /* in its sparse rows, at most */
    uint32_t blocks;
    uint32_t stored_bytes;  /* the directory and the blocks */
    uint32_t decoded_bytes; /* the chunks; an upper bound if the page is converted as it is read */
};

/* Consecutive pages of one file that this process reads, in a data set joined from shards. */
struct pgb_shard_range {
    const struct pgb_pagefile *file;
    uint64_t first_file_page;
    uint64_t first_page; /* `first_page` and `first_row` count only this process's pages and rows */
    uint64_t first_row;
    uint64_t rows_skipped; /* rows of other processes that precede this range in the data set */
    struct pgb_recoder recoder;
};

/* Describes a data set joined from several files or divided among processes; zeroed otherwise. A
 * joined pgb_pagefile lists only this process's pages, whose places stay in the shards' indexes. */
struct pgb_join {
    uint64_t files;
    uint32_t processes;
    uint64_t rows_elsewhere;
    uint64_t path_conflicts; /* paths that lead to different rows on different hosts */
    uint64_t missing_shards; /* that were packed together with some of the files */
    uint64_t unread_copies;  /* copies of a file that are skipped because their pages differ */
    uint8_t *features; /* a mask of the shards' features that the data set has; NULL for all */
    uint32_t dropped_features;
    struct pgb_shard_range *ranges;
    size_t range_count;
    size_t range_capacity;
    uint64_t recode_bytes; /* the largest packed page that needs conversion */
    uint64_t held_bytes;   /* host memory taken by the shards and the ranges */
};

/* Describes the consecutive pages of a data set that one of several devices takes. */
struct pgb_share {
    const struct pgb_pagefile *whole; /* belongs to a single process */
    uint64_t first_page;
    uint32_t count; /* of the shares, each of which pays for an equal part of the whole's memory */
};

/* Says which part of a table a file holds, if processes packed the table together, each into one
 * shard. Such a shard may have no rows, or only rows of weight 0. Zeroed in any other file. */
struct pgb_shard_place {
    uint32_t count; /* of the table's shards */
    uint32_t index;
    uint64_t first_row; /* in the table. The digests number the file's rows from here */
    uint64_t set_id;    /* a hash of the table's cuts and rows, and of how they were divided */
};

struct pgb_pagefile {
    struct pgb_file file;
    struct pgb_stamp stamp; /* taken when the metadata was read; otherwise zeros */
    uint32_t version;       /* format version of the file; 0 if it was not read from disk */
    bool is_from_folder;    /* packed in this run from the tables in a folder or glob pattern */
    bool
        has_rare_features; /* packed in this run, with a feature that would be smaller as entries */
    bool is_in_folder;     /* this file, or one that it joins, was found by listing a folder */
    struct pgb_shard_place place;
    struct pgb_schema schema;
    struct pgb_label_summary labels;
    uint64_t digests[PGB_SECTION_COUNT]; /* hashes of the rows, independent of the page size */
    uint64_t rows;
    uint64_t groups; /* number of query groups; 0 if the rows have none */
    /* Hashes of the first and last row's query id, or 0 if unknown. They detect a query that is
     * split across two files. */
    uint64_t first_group_id;
    uint64_t last_group_id;
    struct pgb_row_lengths row_lengths; /* of the sparse rows, if there are any */
    uint64_t entries;                   /* the total of this process's pages' `entries` */
    uint32_t max_page_entries;
    uint32_t max_page_rows;
    uint64_t pages_offset;
    uint64_t pages_bytes;  /* all the stored pages, with their padding */
    uint64_t packed_bytes; /* the buffers for all the packed pages */
    /* The largest of each among the pages, in whole sectors. */
    uint64_t max_stored_bytes;
    uint64_t max_packed_bytes;
    uint64_t max_directory_bytes; /* or a version 1 page's workspace, which takes its place */
    struct pgb_page *pages;       /* NULL after pgb_pagefile_estimate, which assumes full pages */
    size_t page_count;
    size_t page_capacity;
    struct pgb_block *version_1_blocks;
    size_t version_1_capacity;
    struct pgb_kept kept; /* empty in a joined data set */
    struct pgb_join join;
    /* NULL unless this is a view (view.h), which borrows all but its index and this struct. */
    struct pgb_view *view;
    struct pgb_share share; /* zeroed unless this is a share, which borrows all but its index */
};

/* Sets `*is` to whether `path` is a regular file that starts with the page file magic number. */
pgb_status pgb_is_pagefile(const char *path, bool *is, pgb_error *error);
pgb_status pgb_pagefile_open(struct pgb_pagefile *pagefile, const char *path, pgb_error *error);
void pgb_pagefile_close(struct pgb_pagefile *pagefile);

/* These send a file's name and metadata to another process, by way of a heap buffer. The
 * deserialized page file has no descriptor, so its pages cannot be read. */
pgb_status pgb_pagefile_serialize(const struct pgb_pagefile *pagefile, void **bytes,
                                  uint64_t *count, pgb_error *error);
pgb_status pgb_pagefile_deserialize(struct pgb_pagefile *pagefile, void *bytes, uint64_t count,
                                    pgb_error *error);

/* Fails unless the file has the same features, quantile cuts and parsing options as `like`. */
pgb_status pgb_check_same_cuts(const struct pgb_pagefile *pagefile, const struct pgb_pagefile *like,
                               pgb_error *error);

static inline bool pgb_pagefile_is_estimate(const struct pgb_pagefile *pagefile)
{
    return !pagefile->schema.cuts;
}

/* Returns how many shards that were packed together with the data set's files it lacks. */
static inline uint64_t pgb_missing_shards(const struct pgb_pagefile *pagefile)
{
    return pagefile->place.count ? pagefile->place.count - 1 : pagefile->join.missing_shards;
}

static inline uint64_t pgb_pagefile_own_rows(const struct pgb_pagefile *pagefile)
{
    return pagefile->rows - pagefile->join.rows_elsewhere;
}

/* Returns the first row of `page`, counting only this process's rows. For the page after the last,
 * returns this process's row count. */
uint64_t pgb_pagefile_first_row(const struct pgb_pagefile *pagefile, uint64_t page);

/* Returns the size of the buffers for the packed pages from `first` to `end`. */
uint64_t pgb_pagefile_packed_bytes(const struct pgb_pagefile *pagefile, uint64_t first,
                                   uint64_t end);

/* Returns the page range that holds this process's row `row`, or NULL if the file is not joined. */
const struct pgb_shard_range *pgb_pagefile_find_range(const struct pgb_pagefile *pagefile,
                                                      uint64_t row);

/* These list the page files that this process reads a data set from, in order. */
static inline size_t pgb_pagefile_source_count(const struct pgb_pagefile *pagefile)
{
    return pagefile->join.files ? pagefile->join.range_count : 1;
}

static inline const struct pgb_pagefile *pgb_pagefile_source(const struct pgb_pagefile *pagefile,
                                                             size_t index)
{
    return pagefile->join.files ? pagefile->join.ranges[index].file : pagefile;
}

/* Converts an index among this process's rows to the row's index in the whole data set. */
uint64_t pgb_pagefile_row_number(const struct pgb_pagefile *pagefile, uint64_t row);
/* Returns where the local rows from `row` on stop being consecutive in the whole data set. */
uint64_t pgb_pagefile_next_gap(const struct pgb_pagefile *pagefile, uint64_t row);

/* Makes `pagefile` the share of a data set that ends before page `end_page`. Like a data set that
 * is divided among processes, it has the whole's counts and labels, and lists only its own pages.
 */
pgb_status pgb_pagefile_open_share(struct pgb_pagefile *pagefile, struct pgb_share share,
                                   uint64_t end_page, pgb_error *error);

static inline const struct pgb_pagefile *pgb_whole_file(const struct pgb_pagefile *pagefile)
{
    return pagefile->share.whole ? pagefile->share.whole : pagefile;
}

/* Returns the heap memory taken by the file's schema, label summary and index. */
uint64_t pgb_pagefile_held_bytes(const struct pgb_pagefile *pagefile);

/* A table that is packed for one process's use may keep its pages in memory. These return how much
 * they take there, and move them to their scratch file. */
uint64_t pgb_pagefile_in_memory_bytes(const struct pgb_pagefile *pagefile);
pgb_status pgb_pagefile_spill(const struct pgb_pagefile *pagefile, pgb_error *error);

/* Returns an upper bound on pgb_page_bytes for any `rows` rows of a file that is being packed. */
uint64_t pgb_max_page_bytes(const struct pgb_pagefile *pagefile, uint64_t rows);

/* Returns the rows per page for pages of `page_bytes`: at least 1, and at most `rows`. */
uint32_t pgb_page_rows(const struct pgb_pagefile *pagefile, uint64_t rows, uint64_t page_bytes);

/* Fills in the worst-case counts and sizes of a file of `rows` rows, for planning memory without
 * data. The schema must be laid out. The result has no index and no cuts. */
void pgb_pagefile_estimate(struct pgb_pagefile *pagefile, uint64_t rows, uint64_t page_bytes);

/* Appends `page` to the index, and sets its first row, first entry and offsets. */
pgb_status pgb_pagefile_add_page(struct pgb_pagefile *pagefile, struct pgb_page page,
                                 pgb_error *error);

/* Checks the loaded chunks of a packed page, whose values a checksum cannot vouch for, so that they
 * are safe to index with. Returns what is wrong, such as "a label is out of range", or NULL. */
const char *pgb_validate_page(const struct pgb_pagefile *pagefile, uint64_t page,
                              const uint8_t *packed);

/* Always fails, reporting `flaw` in the page, or that the file was modified since it was opened. */
pgb_status pgb_fail_damaged_page(const struct pgb_pagefile *pagefile, uint64_t page,
                                 const char *flaw, pgb_error *error);

/* Returns what `count` unpacked rows of one section add to its digest. The digest is a sum of the
 * rows' hashes, so page boundaries do not matter. */
uint64_t pgb_digest_rows(const uint8_t *rows, size_t stride, uint64_t first_row, size_t count);

/* Returns what the sparse rows of the job's page, from its first row on, add to the digest of the
 * bins. `first_row` is that row's number in the table. */
uint64_t pgb_digest_sparse_rows(const struct pgb_unpacking *job, uint64_t first_row,
                                uint32_t count);

#endif
