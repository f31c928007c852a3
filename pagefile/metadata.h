/* The parts of a page file that are not pages: preamble, header and index. Private to pagefile/. */
#ifndef PGB_PAGEFILE_METADATA_H
#define PGB_PAGEFILE_METADATA_H

#include "pagefile/pagefile.h"

/* Where the first page of a file with this schema starts. */
uint64_t pgb_metadata_pages_offset(struct pgb_pagefile *pagefile);
pgb_status pgb_metadata_write(struct pgb_pagefile *pagefile, const struct pgb_file *file,
                              pgb_error *error);

/* Fills everything but `file`. Trusts nothing: what it accepts is safe to index with. */
pgb_status pgb_metadata_read(struct pgb_pagefile *pagefile, pgb_error *error);

#endif
