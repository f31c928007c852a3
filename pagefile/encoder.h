/* Turns one page of rows or plain columns into its stored form: packed, cut into blocks, compressed
 * and checksummed. The page goes back and forth between two buffers:
 *
 *     first:   rows                    packed page
 *     second:        plain columns                   compressed blocks */
#ifndef PGB_PAGEFILE_ENCODER_H
#define PGB_PAGEFILE_ENCODER_H

#include "pagefile/directory.h"

/* The buffers that the caller fills for one page: `rows` rows in each section. The bins go either
 * in their section, or in the plain columns of `packed`. */
struct pgb_blank_page {
    uint64_t first_row;
    uint32_t rows;
    uint8_t *section[PGB_SECTION_COUNT]; /* the bins are rows of pgb_column_layout */
    uint8_t *packed;                     /* has its chunk table */
    /* The sparse rows, if the schema has any: where each row's entries start, and then their end.
     */
    uint32_t *offsets;
    uint32_t *entries;
    uint32_t entry_capacity;
};

struct pgb_encoder {
    /* Set by the owner. */
    const struct pgb_pagefile *pagefile;
    struct pgb_column_list list; /* of all the columns */
    struct pgb_pool *pool;       /* NULL to work on the calling thread alone */
    bool compresses;
    uint8_t *first;
    uint8_t *second;
    struct pgb_block *blocks; /* with room for the rest of the directory */
    struct pgb_block_cursor *block_starts;

    struct pgb_blank_page blank;
    bool has_columns; /* the caller filled the plain columns, and not the rows */

    /* The results: the page's entry for the index, and what it adds to the file's digests. */
    struct pgb_page page;
    _Atomic uint64_t digests[PGB_SECTION_COUNT];
};

/* Lays out `encoder->blank`. */
void pgb_encoder_begin(struct pgb_encoder *encoder, uint64_t first_row, uint32_t rows);

/* Encodes the filled page, and sets the results. */
void pgb_encode_page(struct pgb_encoder *encoder);

/* Writes the encoded page to `stored`, padded to whole sectors. */
void pgb_gather_page(const struct pgb_encoder *encoder, uint8_t *stored);

#endif
