/* Converts typed arrays to floats, and counts their values. A task takes a tile of the table that
 * fits a core's cache, so that it counts what it has just written. */
#include "cpu/cpu.h"

enum {
    TASK_FEATURES = 32,
    TASK_ROWS = 4096,
    /* From a row-major matrix, only this many rows are read before the next feature, so that their
     * cache lines are still there. */
    STRIDED_ROWS = 16,
};

struct job {
    struct pgb_backend *backend;
    const struct pgb_conversion *how;
};

/* Each case has its own loops, so that the type is tested once and neighbouring values vectorize.
 */
#define CONVERT(type)                                                                              \
    case type:                                                                                     \
        if (stride == pgb_element_bytes(type) && spacing == 1)                                     \
            for (size_t row = 0; row < rows; row++)                                                \
                to[row] = pgb_element_value(type, from + row * pgb_element_bytes(type)) + 0.0F;    \
        else                                                                                       \
            for (size_t row = 0; row < rows; row++, from += stride)                                \
                to[row * spacing] = pgb_element_value(type, from) + 0.0F;                          \
        break

static inline void convert_rows(const pgb_array *array, uint64_t first, size_t rows, float *to,
                                size_t spacing)
{
    const uint8_t *from = pgb_array_place(array, first);
    const int64_t stride = array->stride;
    switch (array->type) {
        CONVERT(PGB_FLOAT32);
        CONVERT(PGB_FLOAT64);
        CONVERT(PGB_FLOAT16);
        CONVERT(PGB_BFLOAT16);
        CONVERT(PGB_INT8);
        CONVERT(PGB_INT16);
        CONVERT(PGB_INT32);
        CONVERT(PGB_INT64);
        CONVERT(PGB_UINT8);
        CONVERT(PGB_UINT16);
        CONVERT(PGB_UINT32);
        CONVERT(PGB_UINT64);
        CONVERT(PGB_BOOL);
    }
}

static void mark_missing(const struct pgb_conversion *how, uint32_t feature, uint64_t first,
                         size_t rows, float *values, size_t spacing)
{
    const pgb_array array = how->arrays[feature];
    for (size_t row = 0; array.validity && row < rows; row++)
        values[row * spacing] =
            pgb_array_is_null(&array, first + row) ? NAN : values[row * spacing];
    for (size_t row = 0; (how->sentinel_count > 0 || how->absent_is_zero) && row < rows; row++)
        values[row * spacing] = pgb_apply_missing_rules(how, feature, values[row * spacing]);
}

static struct pgb_value_counts count_column(const float *values, const float *weights, size_t rows,
                                            bool checks_codes)
{
    uint32_t present = 0;
    int32_t largest = 0;
    for (size_t row = 0; row < rows; row++) {
        const int32_t size = (int32_t)pgb_size_bits(values[row]);
        present += !isnan(values[row]);
        largest = size > largest ? size : largest;
    }
    uint32_t weighted = weights ? 0 : present;
    for (size_t row = 0; weights && row < rows; row++)
        weighted += !isnan(values[row]) & (weights[row] > 0);
    uint32_t tagged = 0;
    for (size_t row = 0; present < rows && row < rows; row++)
        tagged += pgb_nan_payload(values[row]) > 0;
    uint32_t has_non_code = 0;
    for (size_t row = 0; checks_codes && row < rows; row++)
        has_non_code |= pgb_is_non_code(values[row]);
    return (struct pgb_value_counts){present, weighted, tagged, (uint32_t)largest, has_non_code};
}

static void count_tile(const struct job *job, struct pgb_value_block tile, uint32_t first_row,
                       uint32_t first_feature)
{
    const struct pgb_conversion *how = job->how;
    struct pgb_value_counts counts[TASK_FEATURES];
    for (uint32_t i = 0; i < tile.features; i++)
        counts[i] =
            count_column(pgb_block_column(tile, i), how->weights ? how->weights + first_row : NULL,
                         tile.rows, how->flags[first_feature + i] & PGB_CHECKS_CODES);
    pthread_mutex_lock(&pgb_cpu_of(job->backend)->lock);
    for (uint32_t i = 0; i < tile.features; i++)
        how->counts[first_feature + i] =
            pgb_merge_counts(how->counts[first_feature + i], counts[i]);
    pthread_mutex_unlock(&pgb_cpu_of(job->backend)->lock);
}

static void convert_tile(void *context, size_t task, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_conversion *how = job->how;
    const size_t across = pgb_divide_up(how->to.features, TASK_FEATURES);
    const uint32_t first_feature = (uint32_t)(task % across * TASK_FEATURES);
    const uint32_t first_row = (uint32_t)(task / across * TASK_ROWS);
    const size_t spacing = how->to_rows ? how->to.features : 1;
    const size_t stride = how->to_rows ? 1 : how->to.stride;
    const struct pgb_value_block tile = {
        how->to.values + first_feature * stride + first_row * spacing, stride,
        (uint32_t)pgb_min(TASK_ROWS, how->to.rows - first_row),
        (uint32_t)pgb_min(TASK_FEATURES, how->to.features - first_feature)};
    const pgb_array *arrays = how->arrays + first_feature;
    const uint64_t first = how->first_row + first_row;

    const bool is_strided = how->to_rows || llabs(arrays->stride) > pgb_element_bytes(arrays->type);
    const size_t step = is_strided ? STRIDED_ROWS : TASK_ROWS;
    for (size_t row = 0; row < tile.rows; row += step)
        for (uint32_t i = 0; i < tile.features; i++)
            convert_rows(&arrays[i], first + row, pgb_min(step, tile.rows - row),
                         pgb_block_column(tile, i) + row * spacing, spacing);
    for (uint32_t i = 0; i < tile.features; i++)
        mark_missing(how, first_feature + i, first, tile.rows, pgb_block_column(tile, i), spacing);
    if (how->counts)
        count_tile(job, tile, first_row, first_feature);
}

static void convert_values(struct pgb_backend *self, const struct pgb_conversion *how)
{
    pgb_pool_run(pgb_cpu_pool(self),
                 pgb_divide_up(how->to.features, TASK_FEATURES) *
                     pgb_divide_up(how->to.rows, TASK_ROWS),
                 convert_tile, &(struct job){self, how});
}

void pgb_cpu_convert_ops(struct pgb_backend_ops *ops)
{
    ops->convert_values = convert_values;
}
