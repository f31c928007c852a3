/* A view: a data set that has some of the rows of another, perhaps with other labels or weights.
 * It stores no bins. Each of its pages is made from a page of the base as that is read, so the
 * rest of the library sees an ordinary page file of just those rows. */
#ifndef PGB_PAGEFILE_VIEW_H
#define PGB_PAGEFILE_VIEW_H

#include "pagefile/pagefile.h"

/* An array with an element for each row of a base, in a scratch file that may stay in memory. */
struct pgb_row_array {
    struct pgb_file file;
    uint32_t stride;
    uint64_t rows;
    uint64_t digest; /* independent of how the rows were appended */
};

/* Creates an empty array. It is kept in memory up to `memory_bytes`. */
pgb_status pgb_row_array_open(struct pgb_row_array *array, uint32_t stride, const char *scratch,
                              uint64_t memory_bytes, pgb_error *error);
pgb_status pgb_row_array_append(struct pgb_row_array *array, const void *elements, size_t rows,
                                pgb_error *error);
pgb_status pgb_row_array_read(const struct pgb_row_array *array, uint64_t first_row, size_t rows,
                              void *elements, pgb_error *error);
void pgb_row_array_close(struct pgb_row_array *array);

enum {
    /* A row's "part" is a byte that says which views have it. No view has this part. */
    PGB_HIDDEN_PART = UINT8_MAX
};

struct pgb_view {
    const struct pgb_pagefile *base; /* is no view, and belongs to a single process */

    /* These are borrowed, and may be NULL: all rows are then in part 0, or keep the base's values.
     */
    const struct pgb_row_array *parts;
    const struct pgb_row_array *labels; /* a float for each target */
    const struct pgb_row_array *weights;
    bool has_part[PGB_BYTE_VALUES];

    bool charged_for_base; /* the base file's memory is counted once, with this view */
    uint64_t *base_pages;  /* each page's source. A page of the base with no row in view has none */
};

/* Returns the page of the base that page `page` of `file` is made from. */
static inline uint64_t pgb_base_page(const struct pgb_pagefile *file, uint64_t page)
{
    return file->view ? file->view->base_pages[page] : page;
}

static inline const struct pgb_pagefile *pgb_base_file(const struct pgb_pagefile *file)
{
    return file->view ? file->view->base : file;
}

/* Appends a page to the view `file`. It has `rows` rows of the base's page, with `entries` entries.
 */
pgb_status pgb_view_add_page(struct pgb_pagefile *file, uint64_t base_page, uint32_t rows,
                             uint32_t entries, pgb_error *error);

/* Returns the size of the working memory that pgb_make_view_page needs. */
uint64_t pgb_view_workspace_bytes(const struct pgb_pagefile *file);

/* Makes the packed page `page` of the view `file`, with the features in `mask`, from the packed
 * page `from` of its base. Thread-safe. */
pgb_status pgb_make_view_page(const struct pgb_pagefile *file, uint64_t page, const uint8_t *mask,
                              const uint8_t *from, uint8_t *to, void *workspace, pgb_error *error);

#endif
