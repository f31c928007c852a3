/* An open page file: its schema and its index. docs/page-file.md specifies the format.
 *
 *     | preamble, header | page 0 | page 1 | ... | index |
 *     page:  | blocks of bins | of labels | of weights | of base margins | of groups |
 *
 * Every block starts on a sector, and is stored raw or as one LZ4 block. */
#ifndef PGB_PAGEFILE_PAGEFILE_H
#define PGB_PAGEFILE_PAGEFILE_H

#include "base/file.h"
#include "pagefile/recode.h"

enum {
    PGB_PAGEFILE_VERSION = 2,
    PGB_BLOCK_BYTES = 1 << 20,
    PGB_MAX_PAGE_BYTES = 1 << 30,
};

struct pgb_block {
    uint64_t offset;
    uint64_t checksum; /* of the stored bytes */
    uint32_t stored_bytes;
    uint32_t raw_bytes;    /* equal to `stored_bytes` if it is stored raw */
    uint32_t image_offset; /* where it belongs in its page's image */
};

struct pgb_page {
    uint64_t first_row;
    uint64_t first_block;
    uint32_t rows;
    uint32_t blocks;
};

/* A run of one file's pages, in a data set that joins several files or is divided among several
 * processes. */
struct pgb_piece {
    const struct pgb_pagefile *file;
    uint64_t first_file_page;
    uint64_t first_page; /* this and the row count among this process's */
    uint64_t first_row;
    uint64_t rows_skipped; /* of the whole set's before it, those that other processes have */
    struct pgb_recoder recoder;
};

/* Zeroed in a single file. Otherwise the pages are this process's, and have no blocks of their
 * own; see join.h. */
struct pgb_join {
    uint64_t files;
    uint32_t processes;
    uint64_t rows_elsewhere;
    uint64_t namesakes;     /* files that have another's path on another host, and other rows */
    uint64_t unread_copies; /* of a file's rows, because they are paged otherwise */
    struct pgb_piece *pieces;
    size_t piece_count;
    size_t piece_capacity;
    uint64_t landing_bytes; /* the largest image of a page that is to be recoded */
    uint64_t held_bytes;    /* by the files and the pieces */
};

struct pgb_pagefile {
    struct pgb_file file;
    struct pgb_stamp stamp; /* when its metadata was read; zeros if it never was */
    uint32_t version;       /* of the format that it was read in; 0 if it never was */
    bool is_from_folder;    /* it was just packed from tables that a folder or a pattern listed */
    struct pgb_schema schema;
    struct pgb_label_summary labels;
    uint64_t digests[PGB_SECTION_COUNT]; /* tell these rows from others, however they are paged */
    uint64_t rows;
    uint64_t groups; /* 0 if the rows have none */
    /* Hashes of the first and the last row's query id, or 0 if unknown. They show a query that is
     * cut between two files. */
    uint64_t first_group_id;
    uint64_t last_group_id;
    uint32_t most_page_rows;
    uint64_t pages_offset;
    uint64_t pages_bytes;
    uint64_t most_compressed_bytes; /* of a block that is not stored raw, in whole sectors */
    struct pgb_page *pages;         /* NULL in a sketch, whose pages are all full but the last */
    size_t page_count;
    size_t page_capacity;
    struct pgb_block *blocks;
    size_t block_count;
    size_t block_capacity;
    struct pgb_join join;
};

/* A page's image is its decoded sections, each padded to whole sectors. This is where `section`
 * starts in the image of a page of `rows` rows; PGB_SECTION_COUNT gives the image's size. */
uint64_t pgb_image_offset(const struct pgb_schema *schema, uint64_t rows, int section);

/* Whether `path` is a regular file that starts as a page file does. */
pgb_status pgb_is_pagefile(const char *path, bool *is, pgb_error *error);
pgb_status pgb_pagefile_open(struct pgb_pagefile *pagefile, const char *path, pgb_error *error);
void pgb_pagefile_close(struct pgb_pagefile *pagefile);

/* A file's name and metadata as heap bytes, and from those a file whose pages cannot be read. */
pgb_status pgb_pagefile_put_metadata(const struct pgb_pagefile *pagefile, void **bytes,
                                     uint64_t *count, pgb_error *error);
pgb_status pgb_pagefile_take_metadata(struct pgb_pagefile *pagefile, void *bytes, uint64_t count,
                                      pgb_error *error);

/* Refuses a file whose bins do not mean what `like`'s do. */
pgb_status pgb_check_same_cuts(const struct pgb_pagefile *pagefile, const struct pgb_pagefile *like,
                               pgb_error *error);

static inline bool pgb_is_sketch(const struct pgb_pagefile *pagefile)
{
    return !pagefile->schema.cuts;
}

static inline uint64_t pgb_pagefile_own_rows(const struct pgb_pagefile *pagefile)
{
    return pagefile->rows - pagefile->join.rows_elsewhere;
}

/* The row that `page` starts with; for the page after the last, the number of rows. Both count only
 * this process's. */
uint64_t pgb_pagefile_first_row(const struct pgb_pagefile *pagefile, uint64_t page);

/* The piece that holds one of this process's rows, or NULL in a single file. */
const struct pgb_piece *pgb_pagefile_piece(const struct pgb_pagefile *pagefile, uint64_t row);

/* Such a row's number in the whole data set, and the first row after it that does not count on. */
uint64_t pgb_pagefile_row_number(const struct pgb_pagefile *pagefile, uint64_t row);
uint64_t pgb_pagefile_next_gap(const struct pgb_pagefile *pagefile, uint64_t row);

/* The heap memory that all the metadata takes. */
uint64_t pgb_pagefile_held_bytes(const struct pgb_pagefile *pagefile);

/* With the schema laid out, makes this the sketch of a file of `rows` rows, to plan with. It has
 * counts and sizes, each the worst that such a file could have, and no index. */
void pgb_pagefile_sketch(struct pgb_pagefile *pagefile, uint64_t rows, uint64_t page_bytes);

/* Extends the index by a page, whose blocks pgb_pagefile_place_block must then place in order. */
pgb_status pgb_pagefile_add_page(struct pgb_pagefile *pagefile, uint32_t rows, pgb_error *error);
void pgb_pagefile_place_block(struct pgb_pagefile *pagefile, struct pgb_block *block);

#endif
