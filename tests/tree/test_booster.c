/* Checks that each way of growing trees gives the same model on any device and memory budget. */
#include "jobs.h"

#define CATEGORIES "categorical=x0,x2,x3,x4,x5"
#define VECTOR_LEAVES "objective=multi:softprob multi_strategy=multi_output_tree "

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
    {"", "colsample_bytree=0.3 uncertainty=true", 1000, false},
    {"", "grow_policy=lossguide max_leaves=20 max_depth=0 colsample_bynode=0.7", 1000, false},
    {CATEGORIES, "grow_policy=lossguide max_leaves=12 subsample=0.5 uncertainty=true", 1000, false},
    {"", "objective=binary:logistic max_leaves=11 uncertainty=true", 2, true},
    {"", "monotone_constraints=x0:1,x2:-1 interaction_constraints=[[0,1,2],[2,4,5]]", 1000, false},
    {"", "objective=multi:softprob num_parallel_tree=3 rounds=2 subsample=0.4 max_depth=3", 3,
     false},
    {"base_margin=x4", "objective=binary:logistic subsample=0.3 max_depth=3", 2, false},
    {CATEGORIES, "max_depth=2 xgb_model=earlier.json subsample=0.3 sampler=uniform", 1000, false},
    {"", "objective=multi:softprob colsample_bytree=0.3 max_depth=4", 3, false},
    {CATEGORIES, VECTOR_LEAVES "max_depth=4 max_delta_step=0.7", 4, true},
    {"max_bin=600", VECTOR_LEAVES "max_depth=3 subsample=0.4 colsample_bytree=0.5", 3, false},
    {CATEGORIES, VECTOR_LEAVES "grow_policy=lossguide max_leaves=9 max_depth=0", 3, false},
};

/* Makes a job's table. Feature 5 has up to 3,000 distinct values. In a sparse table, features 7 and
 * up are mostly missing. */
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

/* ---- Random combinations of settings ---- */

enum {
    TRIALS = 14,
    MOST_FEATURES = 60,
    CLASSES = 3,
};

enum labels {
    AMOUNTS,
    BOUNDS,
    TWO_CLASSES,
    SOME_CLASSES,
    GRADES,
};

static const struct objective_case {
    const char *settings;
    enum labels labels;
    uint32_t outputs;
    const char *metrics;
    bool needs_residuals; /* uses the last round's residuals, so cannot continue from a model */
} OBJECTIVES[] = {
    {"", AMOUNTS, 1, "mae,rmse", false},
    {"objective=reg:squaredlog1perror", AMOUNTS, 1, "rmsle", false},
    {"objective=reg:pseudohubererror huber_slope=3", AMOUNTS, 1, "mphe", false},
    {"objective=reg:absoluteerror", AMOUNTS, 1, "mae", true},
    {"objective=reg:quantileerror quantile_alpha=0.2,0.7", AMOUNTS, 2, "quantile", true},
    {"objective=reg:tweedie tweedie_variance_power=1.25", AMOUNTS, 1, "tweedie-nloglik", false},
    {"objective=count:poisson max_delta_step=0.1", AMOUNTS, 1, "poisson-nloglik", false},
    {"objective=survival:aft aft_loss_distribution=logistic aft_loss_distribution_scale=2", BOUNDS,
     1, "aft-nloglik", false},
    {"objective=binary:logistic", TWO_CLASSES, 1, "auc,logloss", false},
    {"objective=binary:logitraw scale_pos_weight=3", TWO_CLASSES, 1, "aucpr", false},
    {"objective=binary:hinge", TWO_CLASSES, 1, "error", false},
    {"objective=multi:softprob", SOME_CLASSES, CLASSES, "auc,mlogloss", false},
    {"objective=rank:ndcg lambdarank_num_pair_per_sample=3 ndcg_exp_gain=false", GRADES, 1,
     "auc,ndcg@5", false},
    {"objective=rank:pairwise lambdarank_pair_method=mean lambdarank_normalization=false "
     "lambdarank_score_normalization=false",
     GRADES, 1, "ndcg", false},
};

/* Each trial picks one setting from each line. */
static const char *const CHOICES[][4] = {
    {"max_depth=2", "max_depth=9 min_child_weight=8", "max_leaves=7",
     "grow_policy=lossguide max_leaves=9 max_depth=0"},
    {"", "subsample=0.1", "subsample=0.6 trees_per_pass=1", "subsample=0.2 sampler=uniform"},
    {"", "", "", "num_parallel_tree=2"},
    {"", "colsample_bytree=0.3", "colsample_bytree=0.7",
     "colsample_bylevel=0.8 colsample_bynode=0.6"},
    {"", "", "monotone_constraints=1:1,5:-1", "interaction_constraints=[[0,1,2],[2,4,5]]"},
    {"", "", "alpha=0.5 gamma=0.01", "lambda=0"},
};

struct trial {
    uint64_t seed;
    const struct objective_case *objective;
    size_t features;
    bool weighted;
    bool grouped;
    bool has_base_margins;
    bool custom;
    char tree_settings[400];
    pgb_data *sets[2];
};

static bool one_in(struct trial *trial, uint32_t odds)
{
    return random_below(&trial->seed, odds) == 0;
}

static float label_for(enum labels kind, float level)
{
    if (kind == TWO_CLASSES)
        return level < 5 ? -1 : 1;
    if (kind == SOME_CLASSES)
        return 10 * floorf(level / 4);
    return kind == GRADES ? floorf(level / 3) : level + 1;
}

/* Packs one row. Features 0, 2 and 4 become integers, and features 7 and up are mostly missing. */
static void push_row(struct trial *trial, pgb_packer *packer, const struct table *table, size_t row)
{
    float *values = table->values + row * table->features;
    for (size_t feature = 0; feature < table->features; feature++)
        if (feature >= 7 && !one_in(trial, 50))
            values[feature] = NAN;
        else if (feature == 0 || feature == 2 || feature == 4)
            values[feature] = roundf((values[feature] + 0.25F) * 400);
    const float label = label_for(trial->objective->labels, table->labels[row]);
    const float upper = one_in(trial, 4) ? INFINITY : label + (float)(row % 2);
    const uint64_t group = row / 40 + (row + 13) / 29;
    const float weight = (float)(trial->grouped ? 1 + group % 3 : row % 4);
    const float margins[CLASSES] = {values[1], 0.5F, values[3]};
    const pgb_row_batch batch = {
        .size = sizeof batch,
        .rows = 1,
        .values = values,
        .labels = &label,
        .weights = trial->weighted ? &weight : NULL,
        .upper_labels = trial->objective->labels == BOUNDS ? &upper : NULL,
        .groups = trial->grouped ? &group : NULL,
        .base_margins = trial->has_base_margins ? margins : NULL,
        .base_margins_a_row = trial->has_base_margins ? trial->objective->outputs : 0,
    };
    MUST(pgb_packer_push(packer, &batch, &error));
}

static pgb_data *pack_set(struct trial *trial, size_t rows, const char *packing, const char *path)
{
    struct table table = make_table(trial->seed, rows, trial->features, 4 * CLASSES, false);
    pgb_params *params = params_of("page_size=8K scratch=. threads=1 %s", packing);
    pgb_packer *packer = NULL;
    MUST(pgb_packer_create(params, table.features, trial->weighted, path, &packer, &error));
    for (size_t row = 0; row < rows; row++)
        push_row(trial, packer, &table, row);
    MUST(pgb_packer_finish(packer, &error));
    pgb_packer_free(packer);
    pgb_params_free(params);
    free_table(&table);
    pgb_data *data = NULL;
    MUST(pgb_data_load(path, &data, &error));
    return data;
}

static struct trial draw_trial(uint32_t number)
{
    static const char *const packings[] = {"", "max_bin=16", "categorical=0,2,4",
                                           "categorical=0,2 max_bin=600"};
    struct trial trial = {.seed = pgb_random(1, number),
                          .objective = &OBJECTIVES[number % PGB_COUNT_OF(OBJECTIVES)]};
    trial.features = one_in(&trial, 3) ? MOST_FEATURES : 7;
    trial.weighted = one_in(&trial, 3);
    trial.grouped = trial.objective->labels == GRADES || one_in(&trial, 6);
    trial.has_base_margins = one_in(&trial, 4);
    trial.custom = one_in(&trial, 5) && !strstr(trial.objective->settings, "scale_pos_weight") &&
                   !strstr(trial.objective->settings, "lambdarank");
    const bool uncertain = trial.objective->outputs == 1 && one_in(&trial, 4);
    char *end = stpcpy(trial.tree_settings, uncertain ? "uncertainty=true" : "");
    for (size_t line = 0; line < PGB_COUNT_OF(CHOICES); line++)
        end = stpcpy(stpcpy(end, " "), CHOICES[line][random_below(&trial.seed, 4)]);
    const size_t rows = 500 + random_below(&trial.seed, 3000);
    trial.sets[0] = pack_set(&trial, rows, packings[random_below(&trial.seed, 4)], "train.pgb");
    trial.sets[1] = pack_set(&trial, 400, "like=train.pgb", "valid.pgb");
    return trial;
}

/* A custom objective that uses the batch's margins, labels, row numbers and round. */
static int custom_objective(void *context, const pgb_objective_batch *batch)
{
    for (size_t at = 0; at < batch->rows * batch->outputs; at++) {
        const size_t row = at / batch->outputs;
        batch->gradients[at] =
            batch->margins[at] - batch->labels[row] / (float)(1 + at % batch->outputs);
        batch->hessians[at] = (float)(1 + (batch->first_row + row + batch->round) % 3);
    }
    return 0;
}

static pgb_status start_trial(const struct trial *trial, int device, const char *settings,
                              struct pgb_memory budgets, pgb_trainer **trainer)
{
    char all[1024];
    snprintf(all, sizeof all, "%s %s eval_metric=%s scratch=. host_memory=%zu", settings,
             trial->tree_settings, trial->objective->metrics, (size_t)budgets.host_bytes);
    if (device != CPU)
        snprintf(all + strlen(all), sizeof all - strlen(all), " gpu_memory=%zu",
                 (size_t)budgets.gpu_bytes);
    *trainer = create_trainer(device, all);
    MUST(pgb_trainer_add_validation(*trainer, NULL, trial->sets[1], &error));
    if (trial->custom)
        MUST(pgb_trainer_set_objective(*trainer, custom_objective, NULL, &error));
    return pgb_trainer_start(*trainer, trial->sets[0], &error);
}

/* Trains with `spare` bytes more than the minimum budgets, and returns the last score. */
static double run_trial(const struct trial *trial, int device, const char *objective,
                        const char *more, struct pgb_memory spare, const char *path)
{
    char settings[256];
    snprintf(settings, sizeof settings, "%s %s", objective, more);
    pgb_trainer *trainer = NULL;
    REFUSED(start_trial(trial, device, settings, (struct pgb_memory){1, 1}, &trainer),
            PGB_ERROR_MEMORY, "smallest that work");
    const struct pgb_memory budgets = {trainer->least.gpu_bytes + spare.gpu_bytes,
                                       trainer->least.host_bytes + spare.host_bytes};
    pgb_trainer_free(trainer);
    MUST(start_trial(trial, device, settings, budgets, &trainer));
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, path, &error));
    const double score = pgb_round_at(&trainer->history, trainer->history.rounds - 1)
                             ->scores[trainer->history.score_count - 1];
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    return score;
}

static struct pgb_memory draw_spare(struct trial *trial)
{
    static const uint64_t amounts[] = {0, 8 * PGB_KIB, 40 * PGB_KIB, 150 * PGB_KIB, PGB_MIB};
    const uint64_t gpu_bytes = amounts[random_below(&trial->seed, PGB_COUNT_OF(amounts))];
    return (struct pgb_memory){gpu_bytes,
                               amounts[random_below(&trial->seed, PGB_COUNT_OF(amounts))]};
}

/* Checks that a random trial gives the reference model, sometimes by continuing a saved model. That
 * recomputes the margins from the saved trees, so it also checks the incremental margins. */
static void try_features(uint32_t number, int device)
{
    const struct pgb_memory plenty = {64 * PGB_MIB, 64 * PGB_MIB};
    struct trial trial = draw_trial(number);
    const char *objective = trial.objective->settings;
    const double wanted =
        run_trial(&trial, CPU, objective, "rounds=6 threads=1", plenty, "wanted.json");
    double got = 0;
    if (trial.objective->needs_residuals || one_in(&trial, 2)) {
        got = run_trial(&trial, device, objective, "rounds=6 threads=2", draw_spare(&trial),
                        "got.json");
    } else {
        run_trial(&trial, device, objective, "rounds=2 threads=2", draw_spare(&trial),
                  "first.json");
        got = run_trial(&trial, device, "xgb_model=first.json", "rounds=4 threads=2",
                        draw_spare(&trial), "got.json");
    }
    ck_assert_msg(same_files("got.json", "wanted.json") && got == wanted, "trial %u: %s %s", number,
                  objective, trial.tree_settings);
    pgb_data_free(trial.sets[0]);
    pgb_data_free(trial.sets[1]);
}

/* Each device runs different trials. Raise TRIALS to search further. */
START_TEST(features_drawn_at_random_give_one_model)
{
    _Static_assert(TRIALS >= PGB_COUNT_OF(OBJECTIVES), "each device meets every objective");
    for (uint32_t trial = 0; trial < TRIALS; trial++)
        try_features((uint32_t)_i * TRIALS + trial, _i);
}
END_TEST

void add_booster_tests(void)
{
    on_each_device(every_kind_of_tree_is_the_same_under_any_budget);
    on_each_device(features_drawn_at_random_give_one_model);
}
