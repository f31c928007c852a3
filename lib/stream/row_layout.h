/* Chooses how many sparse entries an unpacked row has room for. Rows that have more are "long", and
 * refer to entries in a pool (see base/field.h). The choice changes memory and speed, never a
 * model. */
#ifndef PGB_STREAM_ROW_LAYOUT_H
#define PGB_STREAM_ROW_LAYOUT_H

#include "pagefile/pagefile.h"

/* `sample_rows` is the size of the sample that is drawn from the file, or 0 if there is none. */
struct pgb_layout pgb_choose_row_layout(const struct pgb_pagefile *file, uint64_t sample_rows);

/* Pads dense rows for a GPU, to a multiple of 16 bytes, if that adds at most a seventh. */
struct pgb_layout pgb_align_rows(struct pgb_layout layout);

/* Returns an upper bound on the entries of all the long rows, and so of those in any sample. */
uint64_t pgb_long_row_entries(const struct pgb_pagefile *file, struct pgb_layout layout);

/* Returns the size, in entries, of the pool for the unpacked rows of the first `pages` pages. */
uint64_t pgb_pool_entries(const struct pgb_pagefile *file, struct pgb_layout layout,
                          uint64_t pages);

/* Returns the memory that all of this process's rows take when unpacked, with their pool. */
uint64_t pgb_unpacked_bytes(const struct pgb_pagefile *file, struct pgb_layout layout);

#endif
