/* Turns the spooled rows into pages. */
#ifndef PGB_BINNING_PAGES_H
#define PGB_BINNING_PAGES_H

#include "binning/coding.h"
#include "binning/spool.h"
#include "pagefile/pagefile.h"

/* With the schema and the label summary complete, writes the whole file. A page has `page_rows`
 * rows, less those of a query group that it would split. No group may be longer. */
pgb_status pgb_write_pages(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                           const struct pgb_coding *coding, uint32_t page_rows,
                           const struct pgb_file *file, pgb_error *error);

#endif
