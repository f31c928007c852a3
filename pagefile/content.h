/* What a page's decoded rows must satisfy, and their digests. A checksum shows only that a block is
 * as it was written; these rules are what makes it safe to index by, whoever wrote it. */
#ifndef PGB_PAGEFILE_CONTENT_H
#define PGB_PAGEFILE_CONTENT_H

#include "base/pool.h"
#include "pagefile/pagefile.h"

#define PGB_UNSOUND_ENTRIES "a row's entries are out of range or order"

/* Whether a row's entries name bins that there are, in order. */
bool pgb_entries_are_sound(const uint8_t *row, struct pgb_layout layout);

/* What is wrong with a page's image, as in "a label is out of range", or NULL. */
const char *pgb_find_flaw(const struct pgb_pagefile *pagefile, uint64_t page, const uint8_t *image);

/* Always a failure. If the file has changed since it was opened, the message says that instead. */
pgb_status pgb_refuse_page(const struct pgb_pagefile *pagefile, uint64_t page, const char *flaw,
                           pgb_error *error);

/* Adds a page's rows to each section's digest. */
void pgb_add_digests(const struct pgb_pagefile *pagefile, uint64_t page, const uint8_t *image,
                     struct pgb_pool *pool, uint64_t digests[PGB_SECTION_COUNT]);

#endif
