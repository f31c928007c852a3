/* Tests intercepts and custom objectives, and that devices and budgets change no objective's model.
 */
#include <float.h>

#include "objective/objective.h"
#include "support.h"

static double uniform(uint64_t *seed, double low, double high)
{
    return low + (high - low) * (random_below(seed, 1000000) + 0.5) / 1e6;
}

static pgb_trainer *start_on(int device, const char *settings, const pgb_data *data)
{
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(pgb_trainer_start(trainer, data, &error));
    return trainer;
}

static double weight_up_to(const struct table *table, float label)
{
    double sum = 0;
    for (size_t row = 0; row < table->rows; row++)
        sum += table->labels[row] <= label ? table->weights[row] : 0;
    return sum;
}

/* The labels have both signs and many magnitudes, and many differ only in their last bits. */
START_TEST(quantile_intercepts_are_exact)
{
    uint64_t seed = 5;
    struct table table = make_table(1, 5000, 3, 2, true);
    for (size_t row = 0; row < table.rows; row++)
        table.labels[row] = row % 2 ? 1 + (float)random_below(&seed, 3000) * FLT_EPSILON
                                    : (float)(exp(uniform(&seed, -40, 40)) * (row % 4 ? 1 : -1));
    pgb_data *data = open_table(&table, "page_size=8K", NULL);
    pgb_trainer *trainer = start_on(
        _i, "objective=reg:quantileerror quantile_alpha=0.0001,0.125,0.3,0.5,0.75,0.999", data);
    for (uint32_t output = 0; output < 6; output++) {
        const float score = trainer->model.base_scores[output];
        const double wanted =
            trainer->params.quantile_alpha.items[output] * weight_up_to(&table, INFINITY);
        ck_assert_double_ge(weight_up_to(&table, score), wanted);
        ck_assert_double_lt(weight_up_to(&table, nextafterf(score, -INFINITY)), wanted);
    }
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(thousands_of_classes_start_at_their_shares)
{
    enum {
        CLASSES = 2 * PGB_STATISTIC_COUNTERS + 4
    };
    struct table table = make_table(1, 300, 3, CLASSES, true);
    table.labels[0] = CLASSES - 1;
    table.weights[0] = 1;
    pgb_data *data = open_table(&table, "", NULL);
    pgb_trainer *trainer =
        start_on(_i, "objective=multi:softprob num_class=4100 max_depth=1 rounds=1", data);
    const float *scores = trainer->model.base_scores;
    const double total = weight_up_to(&table, INFINITY);
    double offset = 0;
    for (int label = 0; label < CLASSES; label++) {
        const double weight =
            weight_up_to(&table, (float)label) - weight_up_to(&table, (float)label - 1);
        const double rest = scores[label] - log(weight / total + 1e-6);
        offset = label ? offset : rest;
        ck_assert_double_eq_tol(rest, offset, 1e-5);
    }
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

enum {
    CUSTOM_ROWS = 40000
};

struct observer {
    const struct table *table;
    uint64_t rows_seen;
    size_t largest_batch;
    size_t bad_row;
    float bad_hessian;
    int result;
};

/* A custom objective: logistic loss for one output, and softmax loss for several. */
static int likelihood(void *context, const pgb_objective_batch *batch)
{
    struct observer *observer = context;
    const size_t outputs = batch->outputs;
    ck_assert_uint_eq(batch->round * observer->table->rows + batch->first_row, observer->rows_seen);
    ck_assert_mem_eq(batch->labels, observer->table->labels + batch->first_row,
                     batch->rows * sizeof(float));
    observer->rows_seen += batch->rows;
    observer->largest_batch = pgb_max(observer->largest_batch, batch->rows);
    for (size_t row = 0; row < batch->rows; row++) {
        const float *margins = batch->margins + row * outputs;
        double sum = outputs == 1;
        for (size_t output = 0; output < outputs; output++)
            sum += exp((double)margins[output]);
        for (size_t output = 0; output < outputs; output++) {
            const double p = exp((double)margins[output]) / sum;
            const double gradient = p - (batch->labels[row] == (float)(outputs == 1 ? 1 : output));
            batch->gradients[row * outputs + output] = (float)gradient;
            batch->hessians[row * outputs + output] =
                (float)(outputs == 1 ? p * (1 - p) : fabs(gradient));
        }
        if (observer->bad_row && batch->round == 1 && batch->first_row + row == observer->bad_row)
            batch->hessians[row * outputs] = observer->bad_hessian;
    }
    return batch->round == 1 ? observer->result : 0;
}

/* Starts training with the custom objective, or with the built-in one if `observer` is NULL. */
static pgb_status start(pgb_trainer *trainer, const pgb_data *data, struct observer *observer)
{
    MUST(pgb_trainer_set_objective(trainer, observer ? likelihood : NULL, observer, &error));
    return pgb_trainer_start(trainer, data, &error);
}

static pgb_trainer *start_custom(int device, const char *settings, const pgb_data *data,
                                 struct observer *observer)
{
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(start(trainer, data, observer));
    return trainer;
}

/* Starts training with about the smallest device memory budget that works, so that the rows are
 * streamed. */
static pgb_trainer *start_in_least_memory(int device, const char *settings, const pgb_data *data,
                                          struct observer *observer)
{
    char more[512];
    snprintf(more, sizeof more, "%s threads=3 gpu_memory=1", settings);
    pgb_trainer *trainer = create_trainer(device == CPU ? STAGED_CPU : device, more);
    REFUSED(start(trainer, data, observer), PGB_ERROR_MEMORY, "smallest");
    snprintf(more, sizeof more, "%s threads=3 gpu_memory=%zu", settings,
             (size_t)(trainer->least.gpu_bytes + (device == CPU ? 0 : 60 * PGB_KIB)));
    pgb_trainer_free(trainer);
    trainer = create_trainer(device == CPU ? STAGED_CPU : device, more);
    MUST(start(trainer, data, observer));
    ck_assert_msg(!pgb_stream_is_resident(&trainer->data), "%s", more);
    return trainer;
}

static pgb_model *model_of(pgb_trainer *trainer)
{
    pgb_model *model = finish_training(trainer);
    pgb_trainer_free(trainer);
    return model;
}

START_TEST(a_custom_likelihood_gives_the_built_in_model)
{
    static const char *const jobs[] = {
        "objective=binary:logistic rounds=3 max_depth=3",
        "objective=binary:logistic rounds=3 max_depth=3 subsample=0.2 refit=none trees_per_pass=1",
        ("objective=multi:softprob rounds=3 max_depth=3 subsample=0.2 sampler=uniform "
         "trees_per_pass=1"),
    };
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        struct table table = make_table(job, CUSTOM_ROWS, 5, job == 2 ? 3 : 2, job == 1);
        struct observer observer = {.table = &table};
        pgb_data *data = open_table(&table, job ? "page_size=30K" : "", NULL);
        pgb_model *wanted = model_of(start_on(CPU, jobs[job], data));
        pgb_model *got =
            model_of((job ? start_in_least_memory : start_custom)(_i, jobs[job], data, &observer));
        ck_assert_uint_eq(observer.rows_seen, 3 * table.rows);
        ck_assert_uint_lt(observer.largest_batch, table.rows);
        ck_assert_uint_eq(got->node_count, wanted->node_count);
        for (size_t node = 0; node < got->node_count; node++) {
            ck_assert_uint_eq(got->nodes[node].feature, wanted->nodes[node].feature);
            ck_assert_float_eq_tol(got->nodes[node].value, wanted->nodes[node].value, 1e-5);
        }
        pgb_model_free(got);
        pgb_model_free(wanted);
        pgb_data_free(data);
        free_table(&table);
    }
}
END_TEST

START_TEST(a_custom_objective_that_fails_stops_the_run)
{
    static const struct {
        struct observer observer;
        const char *words;
    } faults[] = {
        {{.bad_row = 1234, .bad_hessian = -1}, "the hessian -1 in round 1"},
        {{.bad_row = 1999, .bad_hessian = NAN}, "row 1999"},
        {{.bad_row = 7, .bad_hessian = INFINITY}, "row 7"},
        {{.result = 42}, "returned 42 in round 1"},
    };
    struct table table = make_table(1, 2000, 5, 2, false);
    pgb_data *data = open_table(&table, "page_size=4K", NULL);
    for (size_t i = 0; i < PGB_COUNT_OF(faults); i++) {
        struct observer observer = faults[i].observer;
        observer.table = &table;
        pgb_trainer *trainer = start_custom(_i, i % 2 ? "subsample=0.3" : "", data, &observer);
        MUST(pgb_trainer_step(trainer, &error));
        REFUSED(pgb_trainer_step(trainer, &error), PGB_ERROR_DATA, faults[i].words);
        pgb_trainer_free(trainer);
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

static void check_one_model(int device, const char *settings, const pgb_data *whole,
                            const pgb_data *paged)
{
    pgb_model *model = model_of(start_on(CPU, settings, whole));
    MUST(pgb_model_save(model, "wanted.json", &error));
    pgb_model_free(model);
    model = model_of(start_in_least_memory(device, settings, paged, NULL));
    MUST(pgb_model_save(model, "got.json", &error));
    pgb_model_free(model);
    ck_assert_msg(same_files("got.json", "wanted.json"), "%s", settings);
}

/* The labels are 1 and 2, which every objective here accepts and the classifiers must renumber. */
START_TEST(every_objective_has_one_model_whatever_the_device_or_budget)
{
    struct table table = make_table(1, 30000, 11, 2, false);
    for (size_t row = 0; row < table.rows; row++)
        table.labels[row]++;
    pgb_data *whole = open_table(&table, "", NULL);
    pgb_data *paged = open_table(&table, "page_size=20K", NULL);
    static const char *const samples[] = {"", "subsample=0.1", "subsample=0.1 sampler=uniform"};
    for (int job = 0; job < 3 * PGB_OBJECTIVE_COUNT; job++) {
        const enum pgb_objective_id objective = job / 3;
        if (pgb_objectives[objective].gradients == PGB_GRADIENTS_OF_PAIRS ||
            objective == PGB_LOGISTIC_REGRESSION)
            continue;
        char settings[256];
        snprintf(settings, sizeof settings, "objective=%s rounds=4 max_depth=2 %s %s",
                 pgb_objective_name(objective),
                 "quantile_alpha=0.3,0.6 expectile_alpha=0.2,0.5,0.9", samples[job % 3]);
        check_one_model(_i, settings, whole, paged);
    }
    pgb_data_free(whole);
    pgb_data_free(paged);
    free_table(&table);
}
END_TEST

START_TEST(dart_has_one_model_whatever_the_device_or_budget)
{
    static const char *const jobs[] = {
        "rate_drop=0.3 skip_drop=0.3 rounds=9 max_depth=3",
        "objective=multi:softprob one_drop=true sample_type=weighted subsample=0.2 rounds=4",
        "objective=reg:absoluteerror rate_drop=0.5 rounds=4 max_depth=2",
    };
    struct table table = make_table(1, 30000, 11, 3, true);
    pgb_data *whole = open_table(&table, "", NULL);
    pgb_data *paged = open_table(&table, "page_size=20K", NULL);
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++)
        check_one_model(_i, jobs[job], whole, paged);
    pgb_data_free(whole);
    pgb_data_free(paged);
    free_table(&table);
}
END_TEST

static double cox_score(pgb_trainer *trainer, const pgb_data *data, const char *path)
{
    MUST(pgb_trainer_add_validation(trainer, NULL, data, &error));
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, path, &error));
    pgb_model_free(model);
    const double score = *pgb_trainer_metrics(trainer, trainer->history.rounds - 1);
    pgb_trainer_free(trainer);
    return score;
}

/* The first table's times are each a risk set of their own, and the second has too many for that.
 */
START_TEST(cox_has_one_model_and_score_whatever_the_device_or_budget)
{
    uint64_t seed = 7;
    for (int job = 0; job < 2; job++) {
        struct table table = make_table(1, job ? 100000 : 10000, 3, 2, true);
        for (size_t row = 0; row < table.rows; row++)
            table.labels[row] =
                (float)(exp(uniform(&seed, 0, 3) + table.labels[row]) * (row % 3 ? 1 : -1));
        pgb_data *whole = open_table(&table, "", NULL);
        pgb_data *paged = open_table(&table, "page_size=40K", NULL);
        ck_assert_int_eq(paged->pagefile.labels.distinct_count == 0, job);
        char settings[256];
        const int used =
            snprintf(settings, sizeof settings,
                     "objective=survival:cox rounds=3 max_depth=2 subsample=%s", job ? "0.3" : "1");
        const double wanted = cox_score(create_trainer(CPU, settings), whole, "wanted.json");
        const int device = _i == CPU ? STAGED_CPU : _i;
        snprintf(settings + used, sizeof settings - used, " threads=3 gpu_memory=1");
        pgb_trainer *probe = create_trainer(device, settings);
        MUST(pgb_trainer_add_validation(probe, NULL, paged, &error));
        REFUSED(pgb_trainer_start(probe, paged, &error), PGB_ERROR_MEMORY, "smallest");
        snprintf(settings + used, sizeof settings - used, " threads=3 gpu_memory=%zu",
                 (size_t)probe->least.gpu_bytes);
        pgb_trainer_free(probe);
        ck_assert(cox_score(create_trainer(device, settings), paged, "got.json") == wanted);
        ck_assert(same_files("got.json", "wanted.json"));
        pgb_data_free(whole);
        pgb_data_free(paged);
        free_table(&table);
    }
}
END_TEST

void add_objective_tests(void)
{
    on_each_device(quantile_intercepts_are_exact);
    on_each_device(thousands_of_classes_start_at_their_shares);
    on_each_device(a_custom_likelihood_gives_the_built_in_model);
    on_each_device(a_custom_objective_that_fails_stops_the_run);
    on_each_device(every_objective_has_one_model_whatever_the_device_or_budget);
    on_each_device(dart_has_one_model_whatever_the_device_or_budget);
    on_each_device(cox_has_one_model_and_score_whatever_the_device_or_budget);
}
