/* Describes each kind of batch to the back end as typed arrays. */
#include "ingest/converter.h"

uint64_t pgb_converter_bytes(uint32_t features, uint32_t weighted_rows)
{
    return features * (sizeof(pgb_array) + sizeof(struct pgb_value_counts) + sizeof(uint8_t)) +
           weighted_rows * sizeof(float);
}

static pgb_status send_rules(const struct pgb_converter *converter, struct pgb_value_rules rules,
                             pgb_error *error)
{
    const struct pgb_sentinels *sentinels = rules.sentinels;
    for (size_t i = 0; i < sentinels->missing.count; i++)
        pgb_device_send(converter->backend, (float *)converter->job.sentinels + i,
                        &sentinels->missing.items[i].value, sizeof(float));
    uint8_t *flags = NULL;
    PGB_TRY(PGB_NEW(flags, converter->features, error));
    for (uint32_t feature = 0; sentinels->missing.count > 0 && feature < converter->features;
         feature++)
        flags[feature] = sentinels->features[feature].levels.count > 0 ? PGB_HAS_LEVELS : 0;
    for (uint32_t i = 0; i < rules.coded_count; i++)
        flags[rules.coded_features[i]] |= PGB_CHECKS_CODES;
    pgb_device_send(converter->backend, (void *)converter->job.flags, flags, converter->features);
    free(flags);
    return PGB_OK;
}

pgb_status pgb_converter_open(struct pgb_converter *converter, struct pgb_backend *backend,
                              uint32_t features, uint32_t weighted_rows,
                              struct pgb_value_rules rules, pgb_error *error)
{
    const uint32_t sentinels = (uint32_t)rules.sentinels->missing.count;
    *converter = (struct pgb_converter){.backend = backend, .features = features};
    PGB_TRY(PGB_NEW(converter->arrays, features, error));
    PGB_TRY(PGB_NEW(converter->counts, features, error));
    PGB_TRY(backend->ops.allocate(
        backend, pgb_converter_bytes(features, weighted_rows) + sentinels * sizeof(float),
        &converter->memory, error));
    struct pgb_conversion *job = &converter->job;
    *job = (struct pgb_conversion){.arrays = converter->memory,
                                   .sentinel_count = sentinels,
                                   .absent_is_zero = rules.absent_is_zero};
    job->counts = (struct pgb_value_counts *)(job->arrays + features);
    float *weights = (float *)(job->counts + features);
    converter->weights = weighted_rows > 0 ? weights : NULL;
    job->sentinels = weights + weighted_rows;
    job->flags = (const uint8_t *)(job->sentinels + sentinels);
    backend->ops.zero(backend, job->counts, features * sizeof *job->counts);
    return send_rules(converter, rules, error);
}

void pgb_converter_begin(struct pgb_converter *converter, const struct pgb_batch *batch,
                         uint32_t first_feature, uint32_t count)
{
    if (batch->row_starts)
        return;
    const int64_t row_bytes = (int64_t)(converter->features * sizeof(float));
    for (uint32_t i = 0; i < count; i++)
        converter->arrays[i] = batch->features
                                   ? batch->features[first_feature + i]
                                   : (pgb_array){.values = batch->values + first_feature + i,
                                                 .stride = row_bytes,
                                                 .type = PGB_FLOAT32};
    pgb_device_send(converter->backend, (void *)converter->job.arrays, converter->arrays,
                    count * sizeof *converter->arrays);
}

/* Writes sparse rows, which are on the host, to a block with NaN for absent entries. Then points
 * the arrays at that block, so that it is converted in place. */
static void scatter(const struct pgb_converter *converter, const struct pgb_batch *batch,
                    size_t first_row, uint32_t first_feature, struct pgb_value_block to)
{
    for (uint32_t i = 0; i < to.features; i++) {
        float *column = pgb_block_column(to, i);
        for (size_t row = 0; row < to.rows; row++)
            column[row] = NAN;
        converter->arrays[i] = (pgb_array){column, sizeof(float), NULL, PGB_FLOAT32};
    }
    for (size_t row = 0; row < to.rows; row++) {
        const struct pgb_cells cells = pgb_batch_cells(batch, converter->features, first_row + row);
        for (size_t cell = 0; cell < cells.count; cell++)
            if (cells.features[cell] - first_feature < to.features)
                pgb_block_column(to, cells.features[cell] - first_feature)[row] =
                    cells.values[cell];
    }
}

void pgb_convert_rows(const struct pgb_converter *converter, const struct pgb_batch *batch,
                      size_t first_row, uint32_t first_feature, struct pgb_value_block to,
                      bool counts)
{
    struct pgb_conversion job = converter->job;
    job.first_row = first_row;
    job.to = to;
    job.flags += first_feature;
    if (batch->row_starts) {
        scatter(converter, batch, first_row, first_feature, to);
        job.arrays = converter->arrays;
        job.first_row = 0;
    }
    job.counts = counts ? job.counts : NULL;
    if (counts && converter->weights && pgb_has_zero_weight(batch->weights + first_row, to.rows)) {
        pgb_device_send(converter->backend, converter->weights, batch->weights + first_row,
                        to.rows * sizeof(float));
        job.weights = converter->weights;
    }
    converter->backend->ops.convert_values(converter->backend, &job);
}

pgb_status pgb_converter_fetch_counts(struct pgb_converter *converter, pgb_error *error)
{
    return pgb_device_fetch(converter->backend, converter->counts, converter->job.counts,
                            converter->features * sizeof *converter->counts, error);
}

void pgb_converter_close(struct pgb_converter *converter)
{
    if (converter->memory)
        converter->backend->ops.release(converter->backend, converter->memory);
    free(converter->arrays);
    free(converter->counts);
    *converter = (struct pgb_converter){0};
}
