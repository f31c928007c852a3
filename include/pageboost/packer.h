/* A packer bins rows from the caller's memory into a page file. Rows are pushed once, in batches of
 * any size, and their total need not be known. After any failure a packer can only be freed. */
#ifndef PAGEBOOST_PACKER_H
#define PAGEBOOST_PACKER_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Creates a packer that writes to `path`, or if that is NULL to memory or a temporary file that
 * only pgb_packer_data can open. Until pgb_packer_finish, rows wait in up to half of each budget
 * and then in scratch files: at 1 to 4 bytes per cell, or if the first batch is sparse at 16 bytes
 * per entry. The budgets are checked when the first batch is pushed. */
PGB_API pgb_status pgb_packer_create(const pgb_params *params, size_t features, int weighted,
                                     const char *path, pgb_packer **packer, pgb_error *error);
PGB_API void pgb_packer_free(pgb_packer *packer);

/* Copies one distinct, non-empty UTF-8 name per feature. Call it before pushing rows. */
PGB_API pgb_status pgb_packer_set_names(pgb_packer *packer, const char *const *names,
                                        pgb_error *error);

/* Copies `count` class names, which must be in ascending strcmp order. Each row's label is then an
 * index into `names`. Call it before pushing rows. */
PGB_API pgb_status pgb_packer_set_classes(pgb_packer *packer, const char *const *names,
                                          size_t count, pgb_error *error);

/* Reuses the bin cuts, categories and classes of `like`, as a validation set must. Overrides the
 * `like` parameter. Call it before pushing rows. `like` must outlive the packer. */
PGB_API pgb_status pgb_packer_set_like(pgb_packer *packer, const pgb_data *like, pgb_error *error);

/* Promises that the feature values of every batch stay valid and unchanged until pgb_packer_finish
 * returns, so that they are not copied. `rows` is how many will be pushed, or 0 if that is unknown.
 * Call it before pushing rows, and push thousands of rows at a time. */
PGB_API pgb_status pgb_packer_read_in_place(pgb_packer *packer, uint64_t rows, pgb_error *error);

typedef enum pgb_element_type {
    PGB_FLOAT32,
    PGB_FLOAT64,
    PGB_FLOAT16,
    PGB_BFLOAT16,
    PGB_INT8,
    PGB_INT16,
    PGB_INT32,
    PGB_INT64,
    PGB_UINT8,
    PGB_UINT16,
    PGB_UINT32,
    PGB_UINT64,
    PGB_BOOL, /* one byte, which is true unless it is 0 */
} pgb_element_type;

/* A view of one value for each row, such as a column of a matrix in any layout. */
typedef struct pgb_array {
    const void *values; /* row 0's value, in the machine's byte order */
    int64_t stride;     /* bytes from one row's value to the next; may be 0 or negative */
    /* As in Arrow: a bit for each row, lowest first, that is 0 if it is missing. May be NULL. */
    const uint8_t *validity;
    pgb_element_type type;
} pgb_array;

/* Returns the number of the GPU whose memory holds `address`, or -1 if there is none. */
PGB_API int pgb_gpu_of(const void *address);

/* Copies the first `rows` values of an array on a GPU to `host`, end to end and in their own type,
 * after the work that is queued on the CUDA stream `stream`. The stride must be at least a value's
 * size, and `validity` is ignored. If `rows` is 0, it only waits for the stream. */
PGB_API pgb_status pgb_array_fetch(const pgb_array *array, size_t rows, void *stream, void *host,
                                   pgb_error *error);

/* A batch of dense or CSR rows. All batches must have the same optional arrays (upper labels,
 * groups, base margins) as the first non-empty one.
 *
 * The `categorical` parameter lists features by index. Their values are integers from 0 to 65,534,
 * and one that training did not see goes left at every split. If the `like` data has text
 * categories or classes, give each text's index, as pgb_data_category_name and pgb_data_class_name
 * list them, and NaN for a new category. */
typedef struct pgb_row_batch {
    size_t size;
    size_t rows;
    const float *values; /* row-major; finite, or NaN for missing */
    const float *labels;
    const float *weights; /* NULL unless the packer is weighted */

    /* For CSR rows: row r has the entries from row_starts[r] up to row_starts[r + 1], and `indices`
     * holds their features, ascending. Other features are missing, or 0 with absent=zero. */
    const uint64_t *row_starts;
    const uint32_t *indices;

    const float *upper_labels; /* upper bounds, possibly infinite; `labels` are lower bounds */
    const uint64_t *groups;    /* query ids; consecutive equal ids form a group */
    const float *base_margins; /* row-major, `base_margins_a_row` per row */
    size_t base_margins_a_row;

    /* In place of `values`: a view of each feature, in any type and layout. */
    const pgb_array *features;

    /* If nonzero, the values and validity bits of `features` are in one GPU's memory, and are read
     * there after the work that is queued on `stream`, a cudaStream_t. They must be aligned to
     * their types. Every other array, and the views themselves, are in host memory. */
    int on_gpu;
    void *stream;

    size_t labels_a_row; /* for several targets, whose `labels` are row-major; 0 means 1 */
} pgb_row_batch;

/* Appends a batch. Its memory may be reused on return, except after pgb_packer_read_in_place. Error
 * messages count rows and features from 0. */
PGB_API pgb_status pgb_packer_push(pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error);

/* Computes the bin cuts and writes the page file, which appears at its path only now.
 *
 * With a team (team.h) this call is collective, and writes a shard as pgb_pack does. The processes
 * need the same features and arrays, but each may name its own classes. One without rows pushes
 * none, or calls pgb_pack without a source. After any earlier failure, call pgb_team_settle. */
PGB_API pgb_status pgb_packer_finish(pgb_packer *packer, pgb_error *error);

/* Opens the packed rows as data, which the caller frees and which may outlive the packer. Can be
 * called only once, after pgb_packer_finish. */
PGB_API pgb_status pgb_packer_data(pgb_packer *packer, pgb_data **data, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
