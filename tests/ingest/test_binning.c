/* Quantile cuts, and the layout of ELLPACK rows. */
#include <float.h>
#include <unistd.h>

#include "math/sketch.h"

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

/* One value fills 90% of the rows. In the three runs it is the lowest, the middle and the highest
 * value. */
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

/* Frequent whole numbers with a few rare values between them, as with prices. There are too few
 * bins to cut on both sides of each whole number, but no two may share a bin. */
START_TEST(heavy_values_between_light_ones_stay_apart)
{
    enum {
        RUN = 250
    };
    static float values[200 * RUN];
    const int heavy = _i ? 60 : 200;
    for (int i = 0; i < heavy * RUN; i++) {
        const int whole = i / RUN;
        values[i] = (float)whole + (i % RUN < RUN - 5 ? 0 : (float)(i % RUN) / RUN);
    }
    float cuts[PGB_BYTE_VALUES];
    const uint16_t bins = pgb_cut_sorted(values, (size_t)heavy * RUN, _i ? 63 : 255, cuts);
    for (int whole = 1; whole < heavy; whole++)
        ck_assert_uint_gt(pgb_find_bin(cuts, bins, (float)whole),
                          pgb_find_bin(cuts, bins, (float)whole - 1));
}
END_TEST

/* Pushes the table in batches of up to `most_rows`, some of them empty. */
static pgb_data *push_table(const struct table *table, uint32_t most_rows, const char *settings)
{
    pgb_params *params = params_of("scratch=. %s", settings);
    pgb_packer *packer = NULL;
    MUST(pgb_packer_create(params, table->features, table->weights != NULL, "pushed.pgb", &packer,
                           &error));
    pgb_params_free(params);
    uint64_t seed = most_rows;
    for (size_t done = 0; done < table->rows;) {
        const pgb_row_batch batch = {
            .size = sizeof batch,
            .rows = pgb_min(random_below(&seed, most_rows + 1), table->rows - done),
            .values = table->values + done * table->features,
            .labels = table->labels + done,
            .weights = table->weights ? table->weights + done : NULL,
        };
        MUST(pgb_packer_push(packer, &batch, &error));
        done += batch.rows;
    }
    MUST(pgb_packer_finish(packer, &error));
    pgb_packer_free(packer);
    pgb_data *data = NULL;
    MUST(pgb_data_load("pushed.pgb", &data, &error));
    return data;
}

START_TEST(pushed_rows_make_the_same_pages_as_their_csv)
{
    struct table table = make_table(1, 50000, 90, 300, true);
    table.values[0] = -0.0F;
    pgb_data *read = NULL;
    pack_table(&table, "page_size=1M threads=1", "like.pgb");
    MUST(pgb_data_load("like.pgb", &read, &error));
    pgb_data *pushed = push_table(&table, 7000,
                                  _i ? "page_size=1M threads=20 like=like.pgb"
                                     : "page_size=1M threads=3 host_memory=40M");
    ck_assert(pgb_schema_same_cuts(&read->pagefile.schema, &pushed->pagefile.schema));
    ck_assert(read->pagefile.labels.weighted_sum == pushed->pagefile.labels.weighted_sum);
    ck_assert_uint_eq(read->pagefile.page_count, pushed->pagefile.page_count);
    for (size_t page = 0; page < read->pagefile.page_count; page++)
        ck_assert_uint_eq(read->pagefile.pages[page].checksum,
                          pushed->pagefile.pages[page].checksum);
    pgb_data_free(read);
    pgb_data_free(pushed);
    free_table(&table);
}
END_TEST

START_TEST(a_bad_batch_is_refused_by_row_and_leaves_no_file)
{
    static const struct {
        float value, label, weight;
        const char *words;
    } faults[] = {{-INFINITY, 0, 1, "row 3, feature 1: the value is infinite"},
                  {0, NAN, 1, "row 3: the label"},
                  {0, 0, -1, "row 3: the weight"}};
    pgb_params *params = params_of("scratch=.");
    pgb_packer *packer = NULL;
    MUST(pgb_packer_create(params, 2, true, "data.pgb", &packer, &error));
    float values[] = {1, 2, NAN, 4};
    float labels[] = {0, 1};
    float weights[] = {1, 1};
    const pgb_row_batch batch = {
        .size = sizeof batch, .rows = 2, .values = values, .labels = labels, .weights = weights};
    MUST(pgb_packer_push(packer, &batch, &error));
    values[3] = faults[_i].value;
    labels[1] = faults[_i].label;
    weights[1] = faults[_i].weight;
    REFUSED(pgb_packer_push(packer, &batch, &error), PGB_ERROR_DATA, faults[_i].words);
    REFUSED(pgb_packer_finish(packer, &error), PGB_ERROR_USAGE, "failed");
    pgb_packer_free(packer);
    ck_assert_int_ne(access("data.pgb", F_OK), 0);
    pgb_params_free(params);
}
END_TEST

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
    pgb_data *one = push_table(&table, 200, "threads=1 page_size=64K host_memory=16M");
    pgb_data *other = push_table(&table, 300000, "threads=3");
    const struct pgb_schema *schema = &one->pagefile.schema;
    ck_assert(pgb_schema_same_cuts(schema, &other->pagefile.schema));
    ck_assert_uint_eq(schema->fields[FLAG].bins, 2);
    ck_assert_uint_eq(schema->fields[SPARSE].bins, ROWS / 5000);
    ck_assert_uint_eq(schema->fields[RISING].bins, 255);
    for (int bin = 1; bin < 255; bin++)
        ck_assert_float_eq_tol(pgb_schema_cuts(schema, RISING)[bin] / ROWS, (float)bin / 255,
                               0.003);
    pgb_data_free(one);
    pgb_data_free(other);
    free_table(&table);
}
END_TEST

/* Pushes one feature, whose last 100 values and labels are the only ones that are not 0. */
static pgb_status push_flag(pgb_packer *packer, size_t rows, float value, bool sparse)
{
    enum {
        BATCH_ROWS = 100
    };
    static const uint32_t indices[BATCH_ROWS];
    uint64_t row_starts[BATCH_ROWS + 1] = {0};
    float values[BATCH_ROWS] = {0};
    float labels[BATCH_ROWS] = {0};
    for (size_t row = 0; row <= BATCH_ROWS; row++)
        row_starts[row] = row;
    const pgb_row_batch batch = {.size = sizeof batch,
                                 .rows = BATCH_ROWS,
                                 .values = values,
                                 .labels = labels,
                                 .row_starts = sparse ? row_starts : NULL,
                                 .indices = sparse ? indices : NULL};
    for (size_t done = BATCH_ROWS; done < rows; done += BATCH_ROWS)
        PGB_TRY(pgb_packer_push(packer, &batch, &error));
    for (size_t row = 0; row < BATCH_ROWS; row++) {
        values[row] = value;
        labels[row] = 1000;
    }
    return pgb_packer_push(packer, &batch, &error);
}

START_TEST(the_last_rows_of_five_million_count_as_the_first_do)
{
    pgb_params *params = params_of("scratch=. threads=1");
    pgb_packer *packer = NULL;
    MUST(pgb_packer_create(params, 1, false, "data.pgb", &packer, &error));
    REFUSED(push_flag(packer, 5000000, -INFINITY, _i), PGB_ERROR_DATA,
            "row 4999900, feature 0: the value is infinite");
    pgb_packer_free(packer);

    MUST(pgb_packer_create(params, 1, false, "data.pgb", &packer, &error));
    MUST(push_flag(packer, 5000000, 1, _i));
    MUST(pgb_packer_finish(packer, &error));
    pgb_data *data = NULL;
    MUST(pgb_data_load("data.pgb", &data, &error));
    const struct pgb_schema *schema = &data->pagefile.schema;
    ck_assert(schema->fields[0].bins == 2 && pgb_schema_cuts(schema, 0)[1] == 1);
    pgb_data_free(data);
    pgb_packer_free(packer);
    pgb_params_free(params);
}
END_TEST

START_TEST(no_rows_at_all_is_refused)
{
    pgb_params *params = params_of("scratch=.");
    pgb_packer *packer = NULL;
    const pgb_row_batch empty = {.size = sizeof empty};
    MUST(pgb_packer_create(params, 1, false, "data.pgb", &packer, &error));
    MUST(pgb_packer_push(packer, &empty, &error));
    REFUSED(pgb_packer_finish(packer, &error), PGB_ERROR_DATA, "no rows");
    pgb_packer_free(packer);
    pgb_params_free(params);
}
END_TEST

/* Values that occur in only one row still get bins, though there are more rows than the quantile
 * sketch samples. */
START_TEST(the_finest_bins_keep_every_value)
{
    enum {
        ROWS = 1200000,
        RARE = 60000
    };
    struct table table = make_table(1, ROWS, 1, 2, false);
    for (size_t row = 0; row < ROWS; row++)
        table.values[row] = (float)(row < RARE ? row : RARE + row % (PGB_MAX_BINS - RARE));
    pgb_data *data = push_table(&table, 300000, "max_bin=65536");
    const struct pgb_schema *schema = &data->pagefile.schema;
    ck_assert_uint_eq(schema->fields[0].bins, PGB_MAX_BINS);
    ck_assert(pgb_schema_cuts(schema, 0)[PGB_MAX_BINS - 1] == PGB_MAX_BINS - 1);
    pgb_data_free(data);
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
    ck_assert_uint_eq(pgb_page_bytes(&data->pagefile.schema, 1, 0), 4 + 1);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_binning_tests(void)
{
    once(few_distinct_values_keep_a_bin_each);
    repeatedly(a_heavy_value_leaves_the_other_bins_to_the_rest, 3);
    repeatedly(heavy_values_between_light_ones_stay_apart, 2);
    once(sampled_cuts_are_even_keep_rare_values_and_ignore_batching);
    repeatedly(pushed_rows_make_the_same_pages_as_their_csv, 2);
    repeatedly(a_bad_batch_is_refused_by_row_and_leaves_no_file, 3);
    repeatedly(the_last_rows_of_five_million_count_as_the_first_do, 2);
    once(no_rows_at_all_is_refused);
    once(the_finest_bins_keep_every_value);
    once(fields_take_the_fewest_bits_widest_first);
}
