/* See encode.h. */
#include "binning/encode.h"

#include <math.h>

#include "pagefile/cells.h"

enum {
    FAN = 16
};

typedef float four_floats __attribute__((vector_size(16)));
typedef int32_t four_counts __attribute__((vector_size(16)));

/* A feature's cuts as a tree of two levels, each searched with one round of comparisons: less than
 * half the time of a binary search. Unused places hold infinity. */
struct pgb_ruler {
    four_floats coarse[FAN / 4]; /* the first cut of each line of `fine` */
    four_floats fine[FAN][FAN / 4];
};

uint64_t pgb_encode_bytes(const struct pgb_columns *columns, bool sparse)
{
    /* A blank row has at most an entry for each feature, and a word of padding. */
    return sparse ? (columns->feature_count + 1) * sizeof(uint32_t)
                  : columns->feature_count * sizeof(struct pgb_ruler);
}

static void make_ruler(struct pgb_ruler *ruler, const float *cuts, uint32_t bins)
{
    for (uint32_t bin = 0; bin < FAN * FAN; bin++)
        ruler->fine[bin / FAN][bin % FAN / 4][bin % 4] = bin < bins ? cuts[bin] : INFINITY;
    for (uint32_t line = 0; line < FAN; line++)
        ruler->coarse[line / 4][line % 4] = ruler->fine[line][0][0];
}

/* The last of 16 cuts that is not above the value. A true comparison is -1. */
static uint32_t place_among(const four_floats cuts[FAN / 4], float value)
{
    four_counts above =
        (cuts[0] > value) + (cuts[1] > value) + (cuts[2] > value) + (cuts[3] > value);
    above += (four_counts){above[2], above[3], above[0], above[1]};
    above += (four_counts){above[1], above[0], above[3], above[2]};
    return (uint32_t)(FAN - 1 + above[0]);
}

/* No cut is above NaN, so it lands in the last place of all, and from there on the missing code. */
static void encode_feature(struct pgb_field field, const struct pgb_ruler *ruler,
                           const float *values, size_t rows, size_t stride, uint8_t *bins)
{
    for (size_t row = 0; row < rows; row++) {
        const uint32_t line = field.bins >= FAN ? place_among(ruler->coarse, values[row]) : 0;
        const uint32_t bin = line * FAN + place_among(ruler->fine[line], values[row]);
        const uint32_t code = (uint32_t)pgb_min(bin, field.bins);
        bins[row * stride + field.first_bit / 8] |= (uint8_t)(code << field.first_bit % 8);
    }
}

static uint32_t code_of(const struct pgb_encoder *encoder, uint32_t feature, float value)
{
    const struct pgb_field field = encoder->schema->fields[feature];
    if (isnan(value))
        return field.bins;
    if (!field.categorical)
        return pgb_find_bin(pgb_schema_cuts(encoder->schema, feature), field.bins, value);
    const uint32_t *ranks = pgb_feature_ranks(encoder->coding, feature);
    return ranks ? ranks[(uint32_t)value] : (uint32_t)value;
}

void pgb_encode_dense(const struct pgb_encoder *encoder, const struct pgb_spool *spool,
                      size_t block_row, size_t rows, uint8_t *bins)
{
    const struct pgb_schema *schema = encoder->schema;
    const size_t stride = schema->stride[PGB_SECTION_BINS];
    uint32_t listed[PGB_TILE_ROWS] = {0};
    pgb_clear_rows(schema, rows, bins);
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const float *values = pgb_spool_column(spool, feature) + block_row;
        if (field.bits && !field.categorical) {
            encode_feature(field, &encoder->rulers[feature], values, rows, stride, bins);
            continue;
        }
        for (size_t row = 0; row < rows; row++) {
            uint8_t *at = bins + row * stride;
            listed[row] += pgb_put_code(field, code_of(encoder, feature, values[row]), at,
                                        pgb_entries_to_fill(schema, at) + listed[row]);
        }
    }
}

/* A search is a chain of cache misses where features are many, so the first links of a whole row's
 * are fetched together. */
static void prefetch_cuts(const struct pgb_schema *schema, const struct pgb_entry *entry)
{
    for (; !pgb_ends_row(entry); entry++) {
        const float *cuts = pgb_schema_cuts(schema, entry->feature);
        const size_t bins = schema->fields[entry->feature].bins;
        for (size_t quarter = 1; quarter < 4; quarter++)
            __builtin_prefetch(cuts + bins * quarter / 4);
    }
}

void pgb_encode_sparse(const struct pgb_encoder *encoder, const struct pgb_entry *entry,
                       uint8_t *row)
{
    const struct pgb_schema *schema = encoder->schema;
    prefetch_cuts(schema, entry);
    memcpy(row, encoder->blank_row, schema->stride[PGB_SECTION_BINS]);
    for (uint32_t *next = pgb_entries_to_fill(schema, row); !pgb_ends_row(entry); entry++)
        next += pgb_put_code(schema->fields[entry->feature],
                             code_of(encoder, entry->feature, entry->value), row, next);
}

pgb_status pgb_encoder_open(struct pgb_encoder *encoder, const struct pgb_schema *schema,
                            const struct pgb_coding *coding, bool sparse, pgb_error *error)
{
    *encoder = (struct pgb_encoder){.schema = schema, .coding = coding};
    if (sparse)
        return pgb_make_blank_row(schema, &encoder->blank_row, error);
    PGB_TRY(PGB_NEW(encoder->rulers, schema->columns.feature_count, error));
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        make_ruler(&encoder->rulers[feature], pgb_schema_cuts(schema, feature),
                   schema->fields[feature].bins);
    return PGB_OK;
}

void pgb_encoder_close(struct pgb_encoder *encoder)
{
    free(encoder->rulers);
    free(encoder->blank_row);
    *encoder = (struct pgb_encoder){0};
}
