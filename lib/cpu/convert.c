/* Converts typed arrays to floats, and counts their values. A task takes a tile of the table that
 * fits a core's cache, so that it counts what it has just written. */
#include "cpu/cpu.h"

enum {
    TASK_FEATURES = 32,
    TASK_ROWS = 4096,
    /* A row-major matrix is taken so many rows at a time, so that they stay in the nearest cache.
     */
    STRIDED_ROWS = 32,
    CACHE_LINE_BYTES = 64,
};

typedef float four_floats __attribute__((vector_size(16), aligned(4)));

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

/* Whether a row's values of these features are of one type, and lie end to end. */
static bool are_adjacent(const pgb_array *arrays, uint32_t count)
{
    bool adjacent = count >= 4;
    for (uint32_t i = 1; adjacent && i < count; i++)
        adjacent = arrays[i].type == arrays->type && arrays[i].stride == arrays->stride &&
                   arrays[i].values ==
                       (const uint8_t *)arrays[i - 1].values + pgb_element_bytes(arrays->type);
    return adjacent;
}

/* Writes four values of each of four rows, which are TASK_FEATURES apart, to their columns. */
static inline void transpose_square(const float *rows, float *columns, size_t stride)
{
    four_floats in[4];
    for (size_t i = 0; i < 4; i++)
        in[i] = *(const four_floats *)(rows + i * TASK_FEATURES);
    const four_floats mixed[] = {{in[0][0], in[1][0], in[0][1], in[1][1]},
                                 {in[2][0], in[3][0], in[2][1], in[3][1]},
                                 {in[0][2], in[1][2], in[0][3], in[1][3]},
                                 {in[2][2], in[3][2], in[2][3], in[3][3]}};
    for (size_t i = 0; i < 4; i += 2) {
        const four_floats a = mixed[i];
        const four_floats b = mixed[i + 1];
        *(four_floats *)(columns + i * stride) = (four_floats){a[0], a[1], b[0], b[1]};
        *(four_floats *)(columns + (i + 1) * stride) = (four_floats){a[2], a[3], b[2], b[3]};
    }
}

/* Converts STRIDED_ROWS rows of adjacent features: each row with vector operations, and then all of
 * them into columns. The rows of a wide matrix are too far apart for the processor to prefetch. */
static void convert_and_transpose(const pgb_array *arrays, uint64_t first,
                                  struct pgb_value_block to)
{
    const uint32_t bytes = pgb_element_bytes(arrays->type);
    float rows[STRIDED_ROWS][TASK_FEATURES];
    for (size_t row = 0; row < STRIDED_ROWS; row++) {
        const uint8_t *next = pgb_array_place(arrays, first + row + STRIDED_ROWS);
        for (size_t ahead = 0; ahead <= (size_t)to.features * bytes; ahead += CACHE_LINE_BYTES)
            __builtin_prefetch(next + ahead, 0, 2);
        const pgb_array across = {pgb_array_place(arrays, first + row), bytes, NULL, arrays->type};
        convert_rows(&across, 0, to.features, rows[row], 1);
    }
    /* The last square overlaps the one before, unless the features are a multiple of four. */
    for (uint32_t next = 0; next < to.features; next += 4) {
        const uint32_t feature = (uint32_t)pgb_min(next, to.features - 4);
        for (size_t row = 0; row < STRIDED_ROWS; row += 4)
            transpose_square(&rows[row][feature], pgb_block_column(to, feature) + row, to.stride);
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
    const uint32_t step = is_strided ? STRIDED_ROWS : TASK_ROWS;
    uint32_t row = 0;
    if (!how->to_rows && are_adjacent(arrays, tile.features))
        for (; row + STRIDED_ROWS <= tile.rows; row += STRIDED_ROWS)
            convert_and_transpose(arrays, first + row, pgb_block_rows(tile, row, STRIDED_ROWS));
    for (; row < tile.rows; row += step)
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
