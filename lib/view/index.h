/* Builds views (pagefile/view.h): counts their rows page by page, and sums their labels. */
#ifndef PGB_VIEW_INDEX_H
#define PGB_VIEW_INDEX_H

#include "pagefile/loader.h"
#include "pagefile/view.h"
#include "params/params.h"

/* Returns a data set as a view. One that is none is the view of all its own rows. */
struct pgb_view pgb_as_view(const struct pgb_pagefile *data);

/* Opens an array for a view, which takes a small share of the host budget, and then scratch. */
pgb_status pgb_open_view_array(struct pgb_row_array *array, uint32_t stride,
                               const struct pgb_params *params, pgb_error *error);

/* Fails if `option` is used with several processes, since a view numbers the rows of only one. */
pgb_status pgb_require_one_process(const struct pgb_params *params, const char *option,
                                   pgb_error *error);

/* Goes through the pages of a view's base, without reading their columns. */
struct pgb_row_scan {
    struct pgb_view view;
    const struct pgb_cancel *cancel;
    struct pgb_page_loader loader;
    uint8_t *mask;

    /* The rows of the latest page, whether they are in the view or not. */
    uint32_t rows;
    uint8_t *parts;
    float *labels; /* with several targets, the mean of each row's labels */
    float *weights;
    const struct pgb_group_member *members; /* NULL without query groups */
    const uint32_t *entry_offsets;          /* NULL unless sparse rows exist, and are asked for */
};

/* Prepares to read the labels, weights and query groups of the page file behind `view`. With
 * `counts_entries` it also reads the lengths of sparse rows. Close the scan even if this fails. */
pgb_status pgb_row_scan_open(struct pgb_row_scan *scan, struct pgb_view view, bool counts_entries,
                             const struct pgb_params *params, pgb_error *error);
pgb_status pgb_row_scan_page(struct pgb_row_scan *scan, uint64_t page, pgb_error *error);
void pgb_row_scan_close(struct pgb_row_scan *scan);

/* Starts `file` as an empty view, with the columns and the range of labels of `like`. It borrows
 * those, so that every view of a data set knows all its classes. */
pgb_status pgb_view_start(struct pgb_pagefile *file, const struct pgb_pagefile *like,
                          struct pgb_view view, pgb_error *error);

/* Gives `count` started views their pages and sums, in one pass. They differ only in their parts.
 */
pgb_status pgb_index_views(struct pgb_pagefile *files, size_t count,
                           const struct pgb_params *params, pgb_error *error);

#endif
