/* A C interface to Apache Arrow's Parquet reader. The reader is a separate module that is loaded on
 * first use, because Arrow is fifty times the size of this library and most jobs do not need it. */
#ifndef PGB_INPUT_PARQUET_MODULE_H
#define PGB_INPUT_PARQUET_MODULE_H

#include <pageboost/pageboost.h>
#include <stdbool.h>

#include "input/typed/arrow_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

struct pgb_parquet_file;

/* The module's functions. On failure they put Arrow's message in `error`, which cannot be NULL. */
struct pgb_parquet_module {
    /* Opens a Parquet file and exports its schema. The caller keeps ownership of `descriptor`, and
     * must close `file` even if this call fails. */
    pgb_status (*open)(int descriptor, struct pgb_parquet_file **file, struct ArrowSchema *schema,
                       pgb_error *error);

    uint64_t (*rows)(const struct pgb_parquet_file *file);

    /* Restarts reading at the first row. Batches will hold only `columns`, of which only lists of
     * numbers may be nested. */
    pgb_status (*select)(struct pgb_parquet_file *file, const uint32_t *columns, size_t count,
                         size_t batch_rows, pgb_error *error);

    /* Reads the next batch; at the end of the file, `batch->release` is NULL. Returns
     * PGB_ERROR_MEMORY if decoding would need more than `most_bytes`. */
    pgb_status (*next)(struct pgb_parquet_file *file, uint64_t most_bytes, struct ArrowArray *batch,
                       pgb_error *error);

    /* Returns the decoder's peak memory since the last `select`, counting a refused allocation. */
    uint64_t (*peak_bytes)(const struct pgb_parquet_file *file);

    /* Closes the file. All its batches must have been released. Accepts NULL. */
    void (*close)(struct pgb_parquet_file *file);

    /* Fills in the context and the four functions for row groups. Returns false if out of memory.
     */
    bool (*open_decoder)(pgb_parquet_reader *decoder);

    /* Limits the memory of all row groups together. Beyond it, `read_group` fails. */
    void (*limit_decoder)(const pgb_parquet_reader *decoder, uint64_t most_bytes);

    /* Frees the context. All its files must have been closed. */
    void (*close_decoder)(const pgb_parquet_reader *decoder);
};

PGB_API extern const struct pgb_parquet_module pgb_parquet_module;

#ifdef __cplusplus
}
#endif

#endif
