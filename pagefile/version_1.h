/* Reads the pages of format version 1, which are stored by row, as packed pages. */
#ifndef PGB_PAGEFILE_VERSION_1_H
#define PGB_PAGEFILE_VERSION_1_H

#include "pagefile/metadata.h"

/* Visits what the index holds of the file's page `number`, and sets the page's sizes. */
void pgb_visit_version_1_page(struct pgb_serializer *io, struct pgb_pagefile *pagefile,
                              size_t number, struct pgb_page *page);

/* Returns the size of the `workspace` that reading a page needs. */
uint64_t pgb_version_1_workspace_bytes(const struct pgb_pagefile *file);

/* Reads a whole page, synchronously. `staging` is sector-aligned, and holds one block. */
pgb_status pgb_read_version_1_page(const struct pgb_pagefile *file, uint64_t number,
                                   uint8_t *staging, uint8_t *workspace, uint8_t *packed,
                                   pgb_error *error);

/* Returns how the rows of a file's page are unpacked for the digest of their bins. In version 1
 * they are padded, and hold the sparse rows' entries too. */
struct pgb_unpacking pgb_unpacking_for_digest(const struct pgb_pagefile *file,
                                              struct pgb_unpacking job);

#endif
