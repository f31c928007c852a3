/* Cuts and the row layout. */
#include <float.h>

#include "binning/cuts.h"
#include "binning/pack.h"
#include "support.h"

START_TEST(few_distinct_values_keep_a_bin_each)
{
    uint64_t seed = 1;
    for (int trial = 0; trial < 300; trial++) {
        const uint32_t most_bins = 2 + random_below(&seed, 254);
        const uint32_t distinct = 1 + random_below(&seed, most_bins);
        static float values[255 * 512];
        size_t count = 0;
        for (uint32_t value = 0; value < distinct; value++)
            for (uint32_t run = 1U << random_below(&seed, 10); run > 0; run--)
                values[count++] = (float)value;
        float cuts[PGB_BYTE_VALUES];
        ck_assert_uint_eq(pgb_cut_sorted(values, count, most_bins, cuts), distinct);
        ck_assert(cuts[0] == -FLT_MAX &&
                  (distinct == 1 || cuts[distinct - 1] == (float)distinct - 1));
    }
}
END_TEST

/* The heavy value comes first, in the middle and last. */
START_TEST(a_heavy_value_leaves_the_other_bins_to_the_rest)
{
    enum {
        LIGHT = 10000,
        HEAVY = 90000
    };
    static float values[LIGHT + HEAVY];
    const int before = _i * LIGHT / 2;
    for (int i = 0; i < LIGHT + HEAVY; i++)
        values[i] = (float)(i < before ? i : i < before + HEAVY ? before : i - HEAVY + 1);
    float cuts[PGB_BYTE_VALUES];
    const uint16_t bins = pgb_cut_sorted(values, LIGHT + HEAVY, 255, cuts);
    ck_assert_uint_ge(bins, 253);
    int counts[PGB_BYTE_VALUES] = {0};
    for (int i = 0; i < LIGHT + HEAVY; i++)
        counts[pgb_find_bin(cuts, bins, values[i])]++;
    for (int bin = 0; bin < bins; bin++)
        ck_assert_msg(counts[bin] == HEAVY || counts[bin] <= 2 * LIGHT / 254, "bin %d has %d", bin,
                      counts[bin]);
}
END_TEST

/* Pushes the table in batches of up to `most_rows`, some of them empty. */
static void push_table(const struct table *table, uint32_t most_rows, const char *settings,
                       struct pgb_pagefile *file)
{
    pgb_params *params = params_of("scratch=. %s", settings);
    struct pgb_packer packer = {.params = params, .pagefile = file};
    const struct pgb_sink sink = pgb_packer_sink(&packer);
    struct pgb_columns columns = {0};
    MUST(pgb_columns_create(&columns, (uint32_t)table->features, &error));
    columns.label.position = columns.table_width++;
    MUST(sink.begin(sink.context, &columns, &error));
    uint64_t *lines = calloc(most_rows, sizeof *lines);
    uint64_t seed = most_rows;
    for (size_t done = 0; done < table->rows;) {
        const struct pgb_batch batch = {
            .rows = pgb_min(random_below(&seed, most_rows + 1), table->rows - done),
            .values = table->values + done * table->features,
            .labels = table->labels + done,
            .lines = lines,
            .source = "memory",
        };
        MUST(sink.take(sink.context, &batch, &error));
        done += batch.rows;
    }
    MUST(pgb_file_open_scratch(&file->file, ".", &error));
    MUST(pgb_packer_finish(&packer, &file->file, &error));
    pgb_packer_close(&packer);
    pgb_columns_close(&columns);
    pgb_params_free(params);
    free(lines);
}

START_TEST(sampled_cuts_are_even_keep_rare_values_and_ignore_batching)
{
    enum {
        ROWS = 1000000,
        RISING = 0,
        FLAG = 1,
        SPARSE = 2
    };
    struct table table = make_table(1, ROWS, 3, 2, false);
    for (size_t row = 0; row < ROWS; row++) {
        float *values = table.values + row * 3;
        values[RISING] = (float)row;
        values[FLAG] = row == ROWS - 1 ? 1 : 0;
        values[SPARSE] = row % 5000 ? NAN : (float)row;
    }
    struct pgb_pagefile one = {0};
    struct pgb_pagefile other = {0};
    push_table(&table, 200, "threads=1 page_size=64K", &one);
    push_table(&table, 300000, "threads=3", &other);
    ck_assert(pgb_schema_same_cuts(&one.schema, &other.schema));
    ck_assert_uint_eq(one.schema.fields[FLAG].bins, 2);
    ck_assert_uint_eq(one.schema.fields[SPARSE].bins, ROWS / 5000);
    ck_assert_uint_eq(one.schema.fields[RISING].bins, 255);
    for (int bin = 1; bin < 255; bin++)
        ck_assert_float_eq_tol(pgb_schema_cuts(&one.schema, RISING)[bin] / ROWS, (float)bin / 255,
                               0.003);
    pgb_pagefile_close(&one);
    pgb_pagefile_close(&other);
    free_table(&table);
}
END_TEST

START_TEST(fields_take_the_fewest_bits_widest_first)
{
    struct table table = make_table(2, 5000, 7, 2, false);
    pgb_data *data = open_table(&table, "", NULL);
    static const uint32_t bits[] = {8, 1, 4, 2, 8, 8, 1};
    static const uint32_t first_bits[] = {0, 30, 24, 28, 8, 16, 31};
    for (int feature = 0; feature < 7; feature++) {
        ck_assert_uint_eq(data->pagefile.schema.fields[feature].bits, bits[feature]);
        ck_assert_uint_eq(data->pagefile.schema.fields[feature].first_bit, first_bits[feature]);
    }
    ck_assert_uint_eq(pgb_schema_row_bytes(&data->pagefile.schema), 4 + 1);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_binning_tests(void)
{
    once(few_distinct_values_keep_a_bin_each);
    repeatedly(a_heavy_value_leaves_the_other_bins_to_the_rest, 3);
    once(sampled_cuts_are_even_keep_rare_values_and_ignore_batching);
    once(fields_take_the_fewest_bits_widest_first);
}
