/* Apache Arrow's Parquet reader, behind C calls. It is a module that is loaded on first use,
 * because Arrow is fifty times the size of the library, and most jobs never need it. */
#ifndef PGB_INPUT_PARQUET_MODULE_H
#define PGB_INPUT_PARQUET_MODULE_H

#include <pageboost/pageboost.h>

#include "input/arrow/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

struct pgb_parquet_file;

/* A call that fails leaves Arrow's words in `error`, which is not NULL. */
struct pgb_parquet_module {
    /* Borrows the descriptor. Close `file` even if this fails. */
    pgb_status (*open)(int descriptor, struct pgb_parquet_file **file, struct ArrowSchema *schema,
                       pgb_error *error);

    /* Goes back to the first row. Batches will have these columns, none of which may be nested. */
    pgb_status (*select)(struct pgb_parquet_file *file, const uint32_t *columns, size_t count,
                         size_t batch_rows, pgb_error *error);

    /* As a stream's get_next. PGB_ERROR_MEMORY if the columns would hold more than `most_bytes`. */
    pgb_status (*next)(struct pgb_parquet_file *file, uint64_t most_bytes, struct ArrowArray *batch,
                       pgb_error *error);

    /* The most that the columns have held since `select`. */
    uint64_t (*peak_bytes)(const struct pgb_parquet_file *file);

    /* After every batch has been released. Accepts NULL. */
    void (*close)(struct pgb_parquet_file *file);
};

/* The module's one symbol. */
PGB_API extern const struct pgb_parquet_module pgb_parquet_module;

/* The library's side. `source` is for messages. */
pgb_status pgb_parquet_load(const char *source, const struct pgb_parquet_module **module,
                            pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
