/* A shared scan: several threads, each with passes of its own over views of one data set, use one
 * read of each page. The folds of a cross-validation do so.
 *
 * A thread that needs a page waits. When no thread is left running, the scan reads the next page
 * that any of them wants, going round the file in one direction, and wakes all that want it. So the
 * threads fall into step, and one that starts a pass early waits for the others to finish theirs.
 * Threads wait only here, so they cannot deadlock. */
#ifndef PGB_STREAM_SHARED_SCAN_H
#define PGB_STREAM_SHARED_SCAN_H

#include "pagefile/pagefile.h"

struct pgb_shared_scan;

/* Returns the host memory that a scan takes without a cache. It reads further ahead if that takes
 * no more than `allowance_bytes`. */
uint64_t pgb_shared_scan_bytes(const struct pgb_pagefile *file, uint64_t allowance_bytes);

/* `file` is the views' base. Call pgb_shared_scan_free even if this fails. */
pgb_status pgb_shared_scan_create(const struct pgb_pagefile *file, uint64_t allowance_bytes,
                                  unsigned threads, struct pgb_shared_scan **scan,
                                  pgb_error *error);
void pgb_shared_scan_free(struct pgb_shared_scan *scan);

/* Before the first read, makes the scan keep as many pages as fit in `bytes`. */
pgb_status pgb_shared_scan_add_cache(struct pgb_shared_scan *scan, uint64_t bytes,
                                     pgb_error *error);

/* Announces that `threads` threads are about to read. Each of them then calls pgb_shared_scan_leave
 * once, whether it has read or not. */
void pgb_shared_scan_expect(struct pgb_shared_scan *scan, unsigned threads);
void pgb_shared_scan_leave(struct pgb_shared_scan *scan);

/* Waits for the base's page, and makes page `page` of `view` from it, as pgb_make_view_page does.
 */
pgb_status pgb_shared_scan_read(struct pgb_shared_scan *scan, const struct pgb_pagefile *view,
                                uint64_t page, const uint8_t *mask, uint8_t *packed,
                                void *workspace, pgb_error *error);

uint64_t pgb_shared_scan_bytes_read(const struct pgb_shared_scan *scan);

#endif
