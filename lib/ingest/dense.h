/* The feature values of a dense table, from when they are read until they are binned.
 *
 * Finding the cuts and binning each scan the values, in blocks of floats that are stored by column.
 * Between scans a block waits in the first of these places that has room:
 *
 *     the GPU's memory, if the table is binned there
 *     the memory of the job's other GPUs, if the table comes from the host
 *     the caller's arrays, if those are read in place
 *     host memory, narrowed (narrow.h)
 *     the table's own files, if they can be read again
 *     scratch, narrowed
 *
 * Arrays and files can only be read again from their start, so once a block has to wait there, all
 * do. */
#ifndef PGB_INGEST_DENSE_H
#define PGB_INGEST_DENSE_H

#include "ingest/converter.h"
#include "ingest/gpu_blocks.h"
#include "ingest/narrow.h"
#include "ingest/renumbering.h"

/* Reads a table's files again, and passes each batch to pgb_dense_add. */
typedef pgb_status pgb_reread_fn(void *context, pgb_error *error);

/* One pass over some consecutive features. `visit` gets each block in turn, in the memory of the
 * back end that bins, and may only enqueue work on its compute queue. */
struct pgb_scan {
    const char *step; /* for progress reports */
    uint32_t first_feature;
    uint32_t features;
    pgb_status (*visit)(void *context, struct pgb_value_block block, uint64_t first_row,
                        pgb_error *error);
    void *context;
};

struct pgb_dense_setup {
    const struct pgb_params *params;
    struct pgb_backend *cpu;
    struct pgb_backend *backend; /* that bins: `cpu`, or a GPU */
    bool is_on_gpu;              /* the batches are in that GPU's memory */
    bool is_in_place;            /* the batches' values stay valid until the table is packed */
    pgb_reread_fn *reread;       /* NULL if the table can be read only once */
    void *reread_context;
    uint32_t features;
    uint32_t block_rows;
    bool is_weighted;
    struct pgb_value_rules rules;
    uint64_t host_bytes; /* the most for the blocks that wait in each kind of memory */
    uint64_t gpu_bytes;
};

struct pgb_dense {
    struct pgb_dense_setup setup;
    struct pgb_converter converter;
    uint64_t rows;
    float **tag_values; /* for each feature, what its tagged NaNs stand for, or NULL */
    struct pgb_renumbering *renumberings; /* applied in each scan; freed by pgb_dense_close */
    size_t renumbering_count;

    /* Where blocks are filled. With a GPU, one host buffer is uploaded while the other is filled.
     */
    float *host_memory;
    float *host[2];
    unsigned host_turn;
    bool is_pinned;
    float *device;

    /* The block being filled, and the scan that it is for; that is NULL in the first reading. */
    struct pgb_value_block block;
    uint64_t first_row;
    const struct pgb_scan *scan;

    /* Where blocks wait: on each GPU in turn, and then in `narrow`. The first GPU is the one that
     * bins. Another is opened only when those before it are full. */
    struct pgb_device_list devices;
    struct pgb_gpu_blocks *gpus;
    uint32_t open_gpus;
    struct pgb_narrow_file narrow;
    bool rereads; /* no block waits, and scans read the batches or the files again */
    struct pgb_batch *batches;
    size_t batch_count;
    size_t batch_capacity;
};

/* Returns the rows in a block of about `cells` values, for a table of at most `most_rows`. */
uint32_t pgb_dense_block_rows(uint32_t features, uint64_t cells, uint64_t most_rows);

/* These return the memory that is allocated besides the blocks that wait. */
uint64_t pgb_dense_host_bytes(const struct pgb_dense_setup *setup);
uint64_t pgb_dense_gpu_bytes(const struct pgb_dense_setup *setup);

/* Returns the GPU memory that is in use, with the blocks that wait there. */
uint64_t pgb_dense_gpu_held_bytes(const struct pgb_dense *dense);

pgb_status pgb_dense_open(struct pgb_dense *dense, const struct pgb_dense_setup *setup,
                          pgb_error *error);

/* Appends a batch's values. In the first reading, it also updates `converter.counts`. */
pgb_status pgb_dense_add(struct pgb_dense *dense, const struct pgb_batch *batch, pgb_error *error);

/* Converts a block's worth of a batch's rows, from `first_row`, into host memory. This is for
 * finding a bad value, and no more rows can be added afterwards. */
pgb_status pgb_dense_inspect(struct pgb_dense *dense, const struct pgb_batch *batch,
                             size_t first_row, struct pgb_value_block *block, pgb_error *error);

/* Records that a feature's NaN with tag t (see pgb_nan_tag) stands for values[t]. */
pgb_status pgb_dense_fill_in(struct pgb_dense *dense, uint32_t feature, const float *values,
                             pgb_error *error);

/* Ends the first reading, and sets each feature's count of values that are not missing. */
pgb_status pgb_dense_finish(struct pgb_dense *dense, uint64_t *present, pgb_error *error);

pgb_status pgb_dense_scan(struct pgb_dense *dense, const struct pgb_scan *scan, pgb_error *error);

/* Points a whole block that is being visited at a copy in host memory, unless it is there. */
pgb_status pgb_dense_fetch(const struct pgb_dense *dense, struct pgb_value_block *block,
                           pgb_error *error);

/* Whether each scan decodes the table's files again. */
static inline bool pgb_dense_rereads_files(const struct pgb_dense *dense)
{
    return dense->rereads && !dense->setup.is_in_place;
}

static inline bool pgb_dense_is_present(const struct pgb_dense *dense, uint32_t feature,
                                        float value)
{
    const float *tag_values = dense->tag_values[feature];
    return !isnan(value) || (tag_values && !isnan(tag_values[pgb_nan_payload(value)]));
}

void pgb_dense_close(struct pgb_dense *dense);

#endif
