/* Packing rows that the caller holds in memory. */
#ifndef PAGEBOOST_PACKER_H
#define PAGEBOOST_PACKER_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A packer makes a page file from rows in memory. They come in batches of any size, once each, and
 * their number need not be known. Until it finishes it keeps 4 bytes a cell, in up to half of the
 * host budget and then on scratch; or, if its first rows are sparse, 16 bytes an entry on scratch.
 * Those rows are also when the budget is checked. After any failure it can only be freed. A NULL
 * `path` is private scratch, whose pages only pgb_packer_data can reach. */
PGB_API pgb_status pgb_packer_create(const pgb_params *params, size_t features, int weighted,
                                     const char *path, pgb_packer **packer, pgb_error *error);
PGB_API void pgb_packer_free(pgb_packer *packer);

/* Before the first rows: copies a name for each feature. They must differ, and none is empty. */
PGB_API pgb_status pgb_packer_set_names(pgb_packer *packer, const char *const *names,
                                        pgb_error *error);

/* Before the first rows: makes the labels text. A row's label is then its class's index among these
 * `count` names, which ascend as strcmp has it. */
PGB_API pgb_status pgb_packer_set_classes(pgb_packer *packer, const char *const *names,
                                          size_t count, pgb_error *error);

/* Before the first rows: takes that set's cuts, categories and classes, as a validation set must.
 * It stands for the `like` parameter, and must outlive the packer. */
PGB_API pgb_status pgb_packer_set_like(pgb_packer *packer, const pgb_data *like, pgb_error *error);

/* The first batch that has rows settles which of the optional arrays every batch has. A feature
 * that the `categorical` parameter names holds whole numbers from 0. */
typedef struct pgb_row_batch {
    size_t size;
    size_t rows;
    const float *values; /* row after row: finite, or NaN for missing */
    const float *labels;
    const float *weights; /* NULL unless the packer is weighted */

    /* For compressed sparse rows: row r has the values from row_starts[r] to row_starts[r + 1], of
     * the ascending features in `indices`. The others are missing, unless `absent` is zero. */
    const uint64_t *row_starts;
    const uint32_t *indices;

    const float *upper_labels; /* the labels are then lower bounds; may be infinite */
    const uint64_t *groups;    /* query ids: a group is a run of equal ones */
    const float *base_margins; /* row after row */
    size_t base_margins_a_row;
} pgb_row_batch;

/* The arrays are copied before it returns. Messages count rows and features from 0. */
PGB_API pgb_status pgb_packer_push(pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error);

/* Chooses the cuts and writes the file, which appears only now. */
PGB_API pgb_status pgb_packer_finish(pgb_packer *packer, pgb_error *error);

/* Once, after pgb_packer_finish: hands over what was packed. The data may outlive the packer. */
PGB_API pgb_status pgb_packer_data(pgb_packer *packer, pgb_data **data, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
