/* A C interface to Apache Arrow's reader of IPC files and streams, which is in the Parquet module.
 */
#ifndef PGB_INPUT_PARQUET_IPC_H
#define PGB_INPUT_PARQUET_IPC_H

#include <pageboost/pageboost.h>
#include <stdbool.h>

#include "input/typed/arrow_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The callbacks run on the calling thread, and return false to make the reader's call fail. */
struct pgb_ipc_input {
    uint64_t file_bytes; /* 0 for a stream, which is read in order */
    /* `*length` is less than `wanted` only at the end. */
    bool (*read)(void *context, uint64_t offset, void *into, size_t wanted, size_t *length);
    /* Is asked before the reader's buffers grow to `bytes` in all. */
    bool (*reserve)(void *context, uint64_t bytes);
    void *context;
};

struct pgb_ipc_reader;

/* On failure the functions put Arrow's message in `error`, which cannot be NULL. */
struct pgb_ipc_module {
    /* Exports the schema, and sets `*rows` for a file. Close `reader` even if this call fails. */
    pgb_status (*open)(const struct pgb_ipc_input *input, struct pgb_ipc_reader **reader,
                       struct ArrowSchema *schema, uint64_t *rows, pgb_error *error);

    /* Only for a file: restarts at the first row, with batches of only these ascending fields. */
    pgb_status (*select)(struct pgb_ipc_reader *reader, const uint32_t *fields, size_t count,
                         pgb_error *error);

    /* Exports the next record batch, once it is validated. At the end, leaves `batch` unchanged. */
    pgb_status (*next)(struct pgb_ipc_reader *reader, struct ArrowArray *batch, pgb_error *error);

    /* All its batches must have been released. Accepts NULL. */
    void (*close)(struct pgb_ipc_reader *reader);
};

PGB_API extern const struct pgb_ipc_module pgb_ipc_module;

#ifdef __cplusplus
}
#endif

#endif
