/* Raw feature values on their way to bins: converting them to blocks of floats, counting them, and
 * finding their codes. */
#ifndef PGB_MATH_VALUES_H
#define PGB_MATH_VALUES_H

#include "math/array.h"
#include "math/packed.h"

/* The values of some consecutive rows and features, by column. NaN is missing. */
struct pgb_value_block {
    float *values;
    uint64_t stride; /* floats from one feature's column to the next */
    uint32_t rows;
    uint32_t features;
};

PGB_INLINE float *pgb_block_column(struct pgb_value_block block, uint32_t feature)
{
    return block.values + feature * block.stride;
}

PGB_INLINE struct pgb_value_block pgb_block_rows(struct pgb_value_block block, uint32_t first,
                                                 uint32_t rows)
{
    block.values += first;
    block.rows = rows;
    return block;
}

/* Bits that say how to read one feature's values. */
enum {
    PGB_HAS_LEVELS = 1,   /* they are the numbers of named categories, so none is a sentinel */
    PGB_CHECKS_CODES = 2, /* they must be category numbers */
};

/* What has been seen of one feature's values. */
struct pgb_value_counts {
    uint64_t present;
    uint64_t weighted; /* present in a row whose weight is not 0 */
    uint64_t tagged;   /* NaNs with a payload, which a reader may later declare to be categories */
    uint32_t largest;  /* the bits of the largest absolute value, which order as the floats do */
    uint32_t has_non_code; /* with PGB_CHECKS_CODES: some value is negative or has a fraction */
};

/* The input for converting typed arrays to floats. */
struct pgb_conversion {
    const pgb_array *arrays; /* one for each feature */
    uint64_t first_row;
    struct pgb_value_block to;
    bool to_rows; /* write row-major rows of `to.features` floats, and not columns */

    /* A sentinel, such as -999, becomes NaN, and then with `absent_is_zero` NaN becomes 0. */
    const uint8_t *flags; /* for each feature; may be NULL without sentinels and counts */
    const float *sentinels;
    uint32_t sentinel_count;
    bool absent_is_zero;

    struct pgb_value_counts *counts; /* for each feature, to add to; or NULL. Not with `to_rows` */
    const float *weights;            /* of these rows, for the counts; NULL if none is 0 */
};

PGB_INLINE float pgb_apply_missing_rules(const struct pgb_conversion *job, uint32_t feature,
                                         float value)
{
    for (uint32_t i = 0; i < job->sentinel_count; i++)
        if (value == job->sentinels[i] && !(job->flags[feature] & PGB_HAS_LEVELS))
            value = NAN;
    return job->absent_is_zero && isnan(value) ? 0 : value;
}

enum {
    PGB_NAN_PAYLOADS = 64 /* the tags of NaNs are below this */
};

PGB_INLINE uint32_t pgb_nan_payload(float value)
{
    return isnan(value) ? pgb_float_bits(value) % PGB_NAN_PAYLOADS : 0;
}

PGB_INLINE uint32_t pgb_size_bits(float value)
{
    return isnan(value) ? 0 : pgb_float_bits(fabsf(value));
}

/* Whether a value that is not missing is negative or has a fraction. Adding 2^23 rounds it. */
PGB_INLINE bool pgb_is_non_code(float value)
{
    return (value < 0) | ((value < 0x1p23F) & (value + 0x1p23F - 0x1p23F != value));
}

PGB_INLINE struct pgb_value_counts pgb_merge_counts(struct pgb_value_counts a,
                                                    struct pgb_value_counts b)
{
    a.present += b.present;
    a.weighted += b.weighted;
    a.tagged += b.tagged;
    a.largest = (uint32_t)pgb_max(a.largest, b.largest);
    a.has_non_code |= b.has_non_code;
    return a;
}

/* Returns the bin of `value`, which must not be NaN, by a branchless binary search of the cuts. */
PGB_INLINE uint32_t pgb_find_bin(const float *cuts, uint32_t bins, float value)
{
    uint32_t bin = 0;
    for (; bins > 1; bins -= bins / 2)
        bin += cuts[bin + bins / 2] <= value ? bins / 2 : 0;
    return bin;
}

/* How one feature's values become codes. */
struct pgb_feature_code {
    uint32_t first;      /* its place in `cuts`, or for a categorical feature in `ranks` */
    uint32_t chunk;      /* its column in a page */
    uint16_t bins;       /* which is also the code of a missing value */
    uint16_t levels;     /* the category numbers that `ranks` maps; 0 if each is its own code */
    uint8_t stored_bits; /* 0 if it has no column */
    bool is_categorical;
    bool has_tags; /* `ranks` continues with the code for each payload of a NaN */
};

struct pgb_code_tables {
    const struct pgb_feature_code *features;
    const float *cuts;
    const uint16_t *ranks;
};

/* Returns a value's code. A category number beyond those seen before, which only a source that has
 * changed since could have, counts as missing. */
PGB_INLINE uint32_t pgb_value_code(const struct pgb_code_tables *tables,
                                   struct pgb_feature_code feature, float value)
{
    if (isnan(value))
        return feature.has_tags
                   ? tables->ranks[feature.first + feature.levels + pgb_nan_payload(value)]
                   : feature.bins;
    if (!feature.is_categorical)
        return pgb_find_bin(tables->cuts + feature.first, feature.bins, value);
    if (value < 0 || value >= (float)(feature.levels ? feature.levels : feature.bins))
        return feature.bins;
    return feature.levels ? tables->ranks[feature.first + (uint32_t)value] : (uint32_t)value;
}

/* Returns the bin of row `index`, from a column that has `bits` bits for each row. It reads no byte
 * beyond that bin, because other threads may be writing later rows. */
PGB_INLINE uint16_t pgb_stored_code(const uint8_t *column, uint32_t bits, uint32_t index)
{
    const uint64_t first_bit = (uint64_t)index * bits;
    uint32_t code = 0;
    for (uint32_t byte = 0; 8 * byte < (uint32_t)(first_bit % 8) + bits; byte++)
        code |= (uint32_t)column[first_bit / 8 + byte] << 8 * byte;
    return (uint16_t)(code >> first_bit % 8 & ((1U << bits) - 1));
}

/* The input for binning a block of all the features into a packed page, whose columns are plain.
 * The page's rows must be filled in order. */
struct pgb_binning {
    struct pgb_value_block block;
    struct pgb_code_tables tables;
    uint8_t *page;
    uint32_t page_row; /* where the block's first row goes */
};

#endif
