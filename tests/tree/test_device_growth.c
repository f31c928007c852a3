/* Checks the trees that a GPU grows without waiting for the host, and those of large tables, whose
 * gradients have fewer bits. */
#include "jobs.h"

enum {
    ROWS = 70001,
    FEATURES = 43, /* these take 28 bytes, which a GPU pads to 32 */
};

/* Trains for three rounds, and says whether the trees could grow on the device. */
static bool train_to(const char *path, int device, const char *settings, pgb_data *const sets[2])
{
    pgb_trainer *trainer = NULL;
    MUST(start_job(&trainer, device, settings, "", 256 * PGB_MIB, sets));
    ck_assert_int_eq(trainer->grower.gradient_bits, 16);
    ck_assert_uint_eq(trainer->data.stride[PGB_BINS], device == CPU ? 28 : 32);
    const bool grows_on_device = pgb_can_grow_on_device(&trainer->grower);
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, path, &error));
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    return grows_on_device;
}

/* The first tree of each job but the binary one starts with the wrong scales. With gamma, levels
 * are partly or wholly unused. */
START_TEST(a_tree_grown_on_the_device_is_the_one_grown_by_level)
{
    static const struct {
        const char *settings;
        uint32_t classes;
    } jobs[] = {
        {"objective=binary:logistic max_depth=9 gamma=3", 2},
        {"objective=multi:softprob max_depth=3 eta=1", 3},
        {"max_depth=5 gamma=1e12", 1000},
        {"max_depth=1", 1000},
    };
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        struct table table = make_table(job, ROWS, FEATURES, jobs[job].classes, false);
        for (size_t row = 0; jobs[job].classes > 3 && row < ROWS; row += 5003)
            table.labels[row] = 1e9F;
        pgb_data *sets[2] = {open_table(&table, "max_bin=255", NULL)};
        free_table(&table);
        table = make_table(99, 100, FEATURES, jobs[job].classes, false);
        sets[1] = open_table(&table, "", sets[0]);
        ck_assert(!train_to("wanted.json", CPU, jobs[job].settings, sets));
        ck_assert(train_to("got.json", _i, jobs[job].settings, sets));
        ck_assert_msg(same_files("got.json", "wanted.json"), "%s", jobs[job].settings);
        pgb_data_free(sets[0]);
        pgb_data_free(sets[1]);
        free_table(&table);
    }
}
END_TEST

/* A row's rounding error is under 2^-16 of the largest label, so that of a mean of 35,000 rows has
 * a deviation of at most 4e-8. */
START_TEST(the_leaves_of_a_large_table_are_the_means_of_their_rows)
{
    struct table table = make_table(0, ROWS, 1, 2, false);
    double sums[2] = {0};
    uint64_t seed = 0;
    for (size_t row = 0; row < ROWS; row++) {
        table.values[row] = (float)(row % 2);
        table.labels[row] = (float)random_below(&seed, 1000003) / (row % 2 ? 1000003.0F : 3e6F);
        sums[row % 2] += table.labels[row];
    }
    pgb_data *data = open_table(&table, "", NULL);
    pgb_trainer *trainer = create_trainer(_i, "rounds=1 base_score=0 lambda=0 eta=1 max_depth=1");
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    for (uint32_t side = 0; side < 2; side++) {
        const size_t rows = (ROWS + 1 - side) / 2;
        ck_assert_double_eq_tol(model->nodes[1 + side].value, sums[side] / (double)rows, 2e-7);
    }
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_device_growth_tests(void)
{
    on_late_cpu(a_tree_grown_on_the_device_is_the_one_grown_by_level);
    on_gpu(a_tree_grown_on_the_device_is_the_one_grown_by_level);
    on_each_device(the_leaves_of_a_large_table_are_the_means_of_their_rows);
}
