/* Converts between ELLPACK rows and the columns of a packed page, on the host. */
#ifndef PGB_PAGEFILE_TRANSPOSE_H
#define PGB_PAGEFILE_TRANSPOSE_H

#include "pagefile/chunks.h"

/* Unpacks `count` rows of the job's page into `rows`. The GPU's twin is cuda/unpack.cu. */
void pgb_unpack_rows(const struct pgb_unpacking *job, uint32_t count, uint8_t *rows);

/* A packed page that is being filled from rows. Its columns are all plain. */
struct pgb_page_builder {
    const struct pgb_schema *schema;
    struct pgb_layout layout;    /* of those rows, which are padded */
    struct pgb_column_list list; /* of all the features */
    uint8_t *page;
    uint32_t page_rows;
};

/* Writes the chunk table, with room for `entries` in the sparse rows, and zeroes the padding. The
 * caller fills the sections and the sparse rows, and sets the count of their entries. */
void pgb_begin_packed_page(const struct pgb_page_builder *builder, uint32_t entries);

/* Stores `count` rows in the columns, from row `first` on, which must be a multiple of 8. Threads
 * may store different rows at once. */
void pgb_pack_columns(const struct pgb_page_builder *builder, uint32_t first, uint32_t count,
                      const uint8_t *rows);

#endif
