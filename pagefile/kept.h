/* Kept columns: the text of some of the table's cells, stored after the pages. Training never reads
 * them. Each column is a sequence of blocks of its own, which are independent of the pages, so that
 * long text cannot make a page larger. A decoded block is whole cells. A null is a NUL, and any
 * other cell is the byte 1, its text and a NUL. */
#ifndef PGB_PAGEFILE_KEPT_H
#define PGB_PAGEFILE_KEPT_H

#include "base/columns.h"
#include "base/file.h"
#include "pagefile/block.h"

enum {
    PGB_KEPT_BLOCK_BYTES = 1 << 18,
    PGB_MAX_KEPT_CELL_BYTES = 1 << 16,
};

struct pgb_kept_block {
    uint32_t column;
    uint32_t rows;
    struct pgb_block block;
};

struct pgb_kept {
    struct pgb_column *columns;
    uint32_t column_count;
    struct pgb_kept_block *blocks; /* in the order of the file, where they lie end to end */
    size_t block_count;
    size_t block_capacity;
    uint64_t stored_bytes;
};

void pgb_kept_close(struct pgb_kept *kept);

/* Collects the cells while a table is read. The pages come first in the file, and are not written
 * until the last row has been read, so the blocks wait in a scratch file. */
struct pgb_kept_writer {
    struct pgb_kept *kept;
    struct pgb_file scratch;
    struct pgb_kept_block *filling; /* each column's unfinished block */
    char *texts;                    /* those blocks' cells, and then room to compress one block */
};

uint64_t pgb_kept_writer_bytes(uint32_t columns);

/* Copies `columns` into `kept`, which then receives the index of the blocks. */
pgb_status pgb_kept_writer_open(struct pgb_kept_writer *writer, struct pgb_kept *kept,
                                const struct pgb_column *columns, uint32_t count,
                                const char *scratch, pgb_error *error);

/* Appends a column's next cell, which has no NUL and at most PGB_MAX_KEPT_CELL_BYTES. `text` is
 * NULL for a null. */
pgb_status pgb_kept_writer_add(struct pgb_kept_writer *writer, uint32_t column, const char *text,
                               size_t length, pgb_error *error);

/* Writes all the blocks to `file` at `offset`. A zeroed writer writes nothing. */
pgb_status pgb_kept_writer_finish(struct pgb_kept_writer *writer, const struct pgb_file *file,
                                  uint64_t offset, pgb_error *error);
void pgb_kept_writer_close(struct pgb_kept_writer *writer);

struct pgb_pagefile;

/* Reads one kept column's cells in row order. */
struct pgb_kept_reader {
    const struct pgb_pagefile *file;
    uint32_t column;
    size_t next_block;
    uint64_t next_offset;
    void *memory;
    const char *cell; /* the next one in the decoded block */
    uint32_t cells_left;
};

#define PGB_KEPT_READER_BYTES ((size_t)2 * (PGB_KEPT_BLOCK_BYTES + PGB_SECTOR_BYTES))

/* Starts at row `first_row`, without reading the blocks before it. */
pgb_status pgb_kept_reader_open(struct pgb_kept_reader *reader, const struct pgb_pagefile *file,
                                uint32_t column, uint64_t first_row, pgb_error *error);

/* Points `*text` at the next cell, until the next call, or sets it to NULL for a null. The column
 * must have a row left. */
pgb_status pgb_read_kept_cell(struct pgb_kept_reader *reader, const char **text, pgb_error *error);
void pgb_kept_reader_close(struct pgb_kept_reader *reader);

#endif
