/* Turns a table's values into codes, and writes them to blank pages. */
#ifndef PGB_INGEST_BINNER_H
#define PGB_INGEST_BINNER_H

#include "ingest/steps.h"
#include "pagefile/encoder.h"

struct pgb_binner {
    const struct pgb_schema *schema;
    const struct pgb_level_order *level_order;
    struct pgb_spool *spool;
    struct pgb_dense *dense;
    uint8_t *blank_row; /* for a sparse table: an ELLPACK row with every value missing */

    /* For a dense table. With a GPU, the page's columns are made there and then downloaded. */
    struct pgb_code_tables tables;
    uint64_t rank_count;
    struct pgb_code_tables device_tables;
    uint8_t *device_page; /* the allocation that also holds `device_tables`; NULL on the CPU */
};

/* Returns the GPU memory that a binner takes, for pages of up to `page_bytes`. */
uint64_t pgb_binner_gpu_bytes(const struct pgb_schema *schema, uint64_t page_bytes);

/* The first four members must be set. */
pgb_status pgb_binner_open(struct pgb_binner *binner, uint64_t page_bytes, pgb_error *error);

/* Bins the sparse rows that were last read from the spool into the page's rows from `page_row`. */
void pgb_bin_sparse_rows(const struct pgb_binner *binner, const struct pgb_blank_page *page,
                         uint32_t page_row);

/* Enqueues binning some rows of a scan's block into the page's columns, from `page_row` on. The
 * columns are complete once the page's last row is given, and the compute queue has finished. */
void pgb_bin_columns(const struct pgb_binner *binner, struct pgb_value_block block,
                     const struct pgb_blank_page *page, uint32_t page_row);

/* Bins the rare values of a block, which is on the host, into the page's sparse rows. */
pgb_status pgb_bin_entries(const struct pgb_binner *binner, struct pgb_value_block block,
                           const struct pgb_blank_page *page, uint32_t page_row, pgb_error *error);
void pgb_binner_close(struct pgb_binner *binner);

#endif
