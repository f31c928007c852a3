/* Every way to grow a tree gives one model, on any device and under any budget. */
#include "jobs.h"

#define CATEGORIES "categorical=x0,x2,x3,x4,x5"

static const struct {
    const char *packing;
    const char *settings;
    uint32_t classes;
    bool sparse;
} JOBS[] = {
    {CATEGORIES, "max_depth=5 max_cat_threshold=100", 1000, false},
    {CATEGORIES, "objective=multi:softprob max_depth=3 subsample=0.3", 3, true},
    {CATEGORIES, "objective=binary:logistic subsample=0.1 max_depth=3 rounds=8", 2, false},
    {"max_bin=2000", "max_depth=4 subsample=0.5 max_delta_step=100", 1000, true},
    {"", "colsample_bytree=0.8 colsample_bylevel=0.8 colsample_bynode=0.5", 1000, false},
    {"", "grow_policy=lossguide max_leaves=20 max_depth=0 colsample_bynode=0.7", 1000, false},
    {CATEGORIES, "grow_policy=lossguide max_leaves=12 subsample=0.5 uncertainty=true", 1000, false},
    {"", "objective=binary:logistic max_leaves=11 uncertainty=true", 2, true},
    {"", "monotone_constraints=x0:1,x2:-1 interaction_constraints=[[0,1,2],[2,4,5]]", 1000, false},
    {"", "objective=multi:softprob num_parallel_tree=3 rounds=2 subsample=0.4 max_depth=3", 3,
     false},
    {"base_margin=x4", "objective=binary:logistic subsample=0.3 max_depth=3", 2, false},
    {CATEGORIES, "max_depth=2 xgb_model=earlier.json subsample=0.3 sampler=uniform", 1000, false},
};

/* Feature 5 gets 3,000 values. In a sparse table, the features from 7 on are seldom there. */
static struct table table_for(uint64_t seed, size_t rows, size_t job)
{
    struct table table =
        make_table(seed, rows, JOBS[job].sparse ? 100 : 9, JOBS[job].classes, job % 2);
    for (size_t cell = 0; cell < rows * table.features; cell++) {
        if (cell % table.features == 5)
            table.values[cell] = floorf(table.values[cell] * 3000);
        if (JOBS[job].sparse && cell % table.features >= 7 && random_below(&seed, 100) > 0)
            table.values[cell] = NAN;
    }
    return table;
}

START_TEST(every_kind_of_tree_is_the_same_under_any_budget)
{
    for (size_t job = 0; job < PGB_COUNT_OF(JOBS); job++) {
        const char *settings = JOBS[job].settings;
        char packing[128];
        snprintf(packing, sizeof packing, "page_size=16K %s", JOBS[job].packing);
        struct table table = table_for(job, 4001, job);
        struct table valid = table_for(99, 500, job);
        pgb_data *sets[2] = {open_table(&table, packing, NULL)};
        sets[1] = open_table(&valid, "page_size=4K", sets[0]);
        ck_assert(!JOBS[job].sparse || sets[0]->pagefile.schema.layout.row_entries > 1);
        if (strstr(settings, "xgb_model"))
            run_job(CPU, "max_depth=7", "", 256 * PGB_MIB, sets, "earlier.json");
        const double score =
            run_job(CPU, settings, "threads=1", 256 * PGB_MIB, sets, "wanted.json").score;
        const uint64_t least = smallest_budget(_i, settings, "threads=2", sets);
        const uint64_t spare[] = {0, 700 * PGB_KIB, 256 * PGB_MIB};
        for (size_t run = 0; run < PGB_COUNT_OF(spare); run++) {
            const struct outcome got =
                run_job(_i, settings, "threads=2", least + spare[run], sets, "got.json");
            ck_assert_msg(same_files("got.json", "wanted.json") && got.score == score,
                          "%s, with %zu bytes to spare", settings, (size_t)spare[run]);
        }
        pgb_data_free(sets[0]);
        pgb_data_free(sets[1]);
        free_table(&table);
        free_table(&valid);
    }
}
END_TEST

void add_booster_tests(void)
{
    on_each_device(every_kind_of_tree_is_the_same_under_any_budget);
}
