/* Makes one data set of several page files with the same cuts:
 *
 *     pgb_join_describe for every file, in order, also those that lie elsewhere
 *     pgb_join_lay_out
 *     pgb_join_take for each that has pages for this process, in the same order
 *
 * The result has the schema, the labels and the counts of the whole, and this process's pages. */
#ifndef PGB_PAGEFILE_JOIN_H
#define PGB_PAGEFILE_JOIN_H

#include "pagefile/pagefile.h"

/* Refuses a file whose rows do not mean what those of `whole` do. */
pgb_status pgb_join_check(const struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                          pgb_error *error);

/* `whole` starts zeroed. It keeps nothing of `file`. */
pgb_status pgb_join_describe(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                             pgb_error *error);
pgb_status pgb_join_lay_out(struct pgb_pagefile *whole, pgb_error *error);

/* `first_number` is that of the file's first row in the whole. The file must outlive `whole`. */
pgb_status pgb_join_take(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                         uint64_t first_number, uint64_t first_page, uint64_t end_page,
                         pgb_error *error);

#endif
