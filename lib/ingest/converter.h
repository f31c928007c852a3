/* Converts the feature values of batches to floats, on the back end whose memory holds them, and
 * counts the values. */
#ifndef PGB_INGEST_CONVERTER_H
#define PGB_INGEST_CONVERTER_H

#include "backend/device.h"
#include "ingest/cells.h"

struct pgb_converter {
    struct pgb_backend *backend;
    uint32_t features;
    pgb_array *arrays;               /* views of the current batch's features */
    struct pgb_value_counts *counts; /* each feature's, as of pgb_converter_fetch_counts */

    /* In the back end's memory. `job` has the arrays for all the features. */
    void *memory;
    struct pgb_conversion job;
    float *weights;
};

/* The rules for reading a table's values. */
struct pgb_value_rules {
    const struct pgb_sentinels *sentinels;
    bool absent_is_zero;
    const uint32_t *coded_features; /* those whose values must be category numbers */
    uint32_t coded_count;
};

/* Returns the memory that a converter takes on its back end. It takes no more on the host.
 * `weighted_rows` is the most rows with weights that it converts at once. */
uint64_t pgb_converter_bytes(uint32_t features, uint32_t weighted_rows);
pgb_status pgb_converter_open(struct pgb_converter *converter, struct pgb_backend *backend,
                              uint32_t features, uint32_t weighted_rows,
                              struct pgb_value_rules rules, pgb_error *error);

/* Starts a batch, of which `count` features from `first_feature` will be converted. */
void pgb_converter_begin(struct pgb_converter *converter, const struct pgb_batch *batch,
                         uint32_t first_feature, uint32_t count);

/* Enqueues converting those features, from the batch's row `first_row`, to fill `to`. If `counts`,
 * they must be all the features. */
void pgb_convert_rows(const struct pgb_converter *converter, const struct pgb_batch *batch,
                      size_t first_row, uint32_t first_feature, struct pgb_value_block to,
                      bool counts);

/* Waits for the conversions, so that the batch's memory may be reused, and updates `counts`. */
pgb_status pgb_converter_fetch_counts(struct pgb_converter *converter, pgb_error *error);
void pgb_converter_close(struct pgb_converter *converter);

#endif
