/* With colsample_bytree, a tree is grown on a compact page: a copy of the rows that has only the
 * tree's features. Its histograms are shorter by as much, and so is every step that uses them.
 *
 * If the page has room for all the rows, the root's pass fills it, and the later levels read no
 * bins from the stream. Otherwise each pass copies its rows again, a pageful at a time. */
#ifndef PGB_TREE_COMPACT_PAGE_H
#define PGB_TREE_COMPACT_PAGE_H

#include "stream/stream.h"

struct pgb_compact_page {
    struct pgb_backend *backend;
    const struct pgb_schema *schema;
    uint32_t max_copies;          /* 0 if trees are grown on whole rows */
    struct pgb_layout max_layout; /* that of a tree which has drawn the widest features */
    uint64_t capacity;            /* in rows; the memory planner raises this */

    /* The current tree's. */
    struct pgb_field *fields; /* each feature's place in a compact row, on the host */
    struct pgb_field_copy *copies;
    uint32_t *first_copies;
    struct pgb_compaction job; /* refers to the device's copies of those two arrays */
    bool holds_all_rows;       /* or will, after the tree's first pass */
    uint64_t filled_rows;

    uint8_t *bins; /* on the device */
};

/* Sets up the page with its minimum size, for trees with `tree_features` features. It stays unused
 * unless the compact rows are enough shorter than `data`'s to repay the copying. */
void pgb_compact_page_init(struct pgb_compact_page *page, const struct pgb_stream *data,
                           uint32_t tree_features, uint64_t rows);
void pgb_compact_page_declare_buffers(struct pgb_compact_page *page, struct pgb_plan *plan);

static inline bool pgb_compact_page_is_used(const struct pgb_compact_page *page)
{
    return page->max_copies > 0;
}

/* Whether the page can keep `rows` rows from one pass to the next. A long sparse row refers to
 * memory that is leased with its batch, so it cannot be kept. */
static inline bool pgb_compact_page_can_hold(const struct pgb_compact_page *page, uint64_t rows)
{
    return pgb_compact_page_is_used(page) && rows <= page->capacity &&
           !page->max_layout.has_long_rows;
}

/* Empties the page, and lays out its rows for the features in `mask`. `rows` is a pass's rows. */
void pgb_compact_page_begin_tree(struct pgb_compact_page *page, const uint8_t *mask, uint64_t rows);

/* Replaces the bins of `rows` with compact ones. There are at most `capacity` rows, and `position`
 * rows of this pass come before them. Their bins are not read if the page has them already. */
void pgb_compact_page_substitute(struct pgb_compact_page *page, uint64_t position,
                                 struct pgb_rows *rows);

#endif
