/* Tests tables whose sparse rows differ widely in length, so that they are not padded. */
#include "jobs.h"
#include "samples.h"

enum {
    ROWS = 6000,
    WEIGHTLESS_ROWS =
        1500, /* the first rows have weight 0, so their values cannot change a model */
    COLUMNS = 120,
    DENSE_COLUMNS = 7,
};

/* Most rows have a few of the sparse features, and one in fifty has most. */
static struct table long_tailed_table(void)
{
    struct table table = make_table(1, ROWS, COLUMNS, 1000, true);
    uint64_t seed = 1;
    for (size_t row = 0; row < ROWS; row++) {
        float *values = table.values + row * COLUMNS;
        const uint32_t percent = row < WEIGHTLESS_ROWS ? 0 : random_below(&seed, 50) ? 2 : 70;
        table.weights[row] = row >= WEIGHTLESS_ROWS ? 1.0F : 0.0F;
        for (size_t feature = DENSE_COLUMNS; feature < COLUMNS; feature++) {
            const float value = (float)random_below(&seed, 100);
            values[feature] = random_below(&seed, 100) < percent ? value : NAN;
            table.labels[row] += feature % 9 == 0 && !isnan(values[feature]) ? 30 * value : 0;
        }
    }
    return table;
}

static struct pgb_layout layout_of(const pgb_data *data, uint64_t sample_rows)
{
    return pgb_choose_row_layout(&data->pagefile, sample_rows);
}

/* The wanted model is from the same table with its weightless rows filled, which makes every
 * feature a column. One feature has so many bins that it is an entry either way. */
START_TEST(long_rows_give_the_model_of_columns_under_any_budget)
{
    static const char *const jobs[] = {
        "max_depth=6",
        "max_depth=4 colsample_bytree=0.3 uncertainty=true",
        "max_depth=4 subsample=0.3 rounds=5 trees_per_pass=2",
        "max_depth=4 subsample=0.3 sampler=goss refit=none uncertainty=true",
    };
    struct table table = long_tailed_table();
    pgb_data *sparse[2] = {open_table(&table, "page_size=16K max_bin=1024", NULL)};
    for (size_t cell = 0; cell < (size_t)WEIGHTLESS_ROWS * COLUMNS; cell++)
        table.values[cell] = cell % COLUMNS >= DENSE_COLUMNS ? 1 : table.values[cell];
    pgb_data *dense[2] = {open_table(&table, "", sparse[0])};
    sparse[1] = sparse[0];
    dense[1] = dense[0];
    ck_assert(dense[0]->pagefile.schema.stored_entries == 0 &&
              sparse[0]->pagefile.schema.wide_columns == 1);
    ck_assert(layout_of(sparse[0], 0).has_long_rows &&
              layout_of(sparse[0], ROWS * 3 / 10).has_long_rows);

    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        const double score = run_job(CPU, jobs[job], "", 256 * PGB_MIB, dense, "wanted.json").score;
        const uint64_t least = smallest_budget(_i, jobs[job], "threads=2", sparse);
        const uint64_t spare[] = {0, 200 * PGB_KIB, 900 * PGB_KIB, 256 * PGB_MIB};
        for (size_t run = 0; run < PGB_COUNT_OF(spare); run++) {
            const struct outcome got =
                run_job(_i, jobs[job], "threads=2", least + spare[run], sparse, "got.json");
            ck_assert_msg(same_files("got.json", "wanted.json") && got.score == score,
                          "%s, with %zu bytes to spare", jobs[job], (size_t)spare[run]);
        }
    }
    pgb_data_free(sparse[0]);
    pgb_data_free(dense[0]);
    free_table(&table);
}
END_TEST

START_TEST(a_length_is_in_the_lowest_class_that_holds_it)
{
    size_t wrong = 0;
    for (uint32_t entries = 0; entries <= PGB_MAX_COLUMNS; entries++) {
        const uint32_t found = pgb_length_class(entries);
        wrong += found >= PGB_LENGTH_CLASSES || pgb_class_length(found) < entries ||
                 (found > 0 && pgb_class_length(found - 1) >= entries);
    }
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

/* A sample's pool is sized by the file's counts of row lengths, which no checksum can prove true.
 */
START_TEST(forged_row_lengths_cannot_overrun_a_samples_pool)
{
    struct table table = long_tailed_table();
    pgb_data *sets[2] = {open_table(&table, "", NULL)};
    sets[1] = sets[0];
    sets[0]->pagefile.row_lengths = (struct pgb_row_lengths){.rows = {ROWS - 1, [20] = 1}};
    ck_assert_uint_lt(pgb_long_row_entries(&sets[0]->pagefile, layout_of(sets[0], ROWS / 2)), 100);
    ck_assert(isfinite(run_job(_i, "subsample=0.5", "", 256 * PGB_MIB, sets, "got.json").score));
    pgb_data_free(sets[0]);
    free_table(&table);
}
END_TEST

void add_long_row_tests(void)
{
    on_each_device(long_rows_give_the_model_of_columns_under_any_budget);
    once(a_length_is_in_the_lowest_class_that_holds_it);
    on_each_device(forged_row_lengths_cannot_overrun_a_samples_pool);
}
