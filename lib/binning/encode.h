/* From values to ELLPACK rows. */
#ifndef PGB_BINNING_ENCODE_H
#define PGB_BINNING_ENCODE_H

#include "binning/coding.h"
#include "binning/spool.h"

enum {
    PGB_TILE_ROWS = 128
};

/* Any thread may encode with it. */
struct pgb_encoder {
    const struct pgb_schema *schema;
    const struct pgb_coding *coding;
    struct pgb_ruler *rulers; /* for dense rows: one a feature */
    uint8_t *blank_row;       /* for sparse rows: one whose values are all missing */
};

/* The memory that it takes. */
uint64_t pgb_encode_bytes(const struct pgb_columns *columns, bool sparse);
pgb_status pgb_encoder_open(struct pgb_encoder *encoder, const struct pgb_schema *schema,
                            const struct pgb_coding *coding, bool sparse, pgb_error *error);

/* Up to PGB_TILE_ROWS rows of the spool's loaded block. */
void pgb_encode_dense(const struct pgb_encoder *encoder, const struct pgb_spool *spool,
                      size_t block_row, size_t rows, uint8_t *bins);

/* The row that starts with `entry`. */
void pgb_encode_sparse(const struct pgb_encoder *encoder, const struct pgb_entry *entry,
                       uint8_t *row);
void pgb_encoder_close(struct pgb_encoder *encoder);

#endif
