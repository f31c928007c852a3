/* The library inside another program: under its threads, and in its locale. */
#include <locale.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum {
    THREADS = 4,
    ROWS = 4000,
    COLUMNS = 4,
    CLASSES = 3,
};

/* What a job reads, and what it leaves. Check's assertions are for one thread only. */
struct job {
    const pgb_params *params;
    const struct table *table;
    const pgb_data *data;
    const pgb_model *model;

    pgb_status status;
    pgb_error error;
    char *json;
    size_t json_bytes;
    float predictions[ROWS * CLASSES];
};

static pgb_status use(struct job *job, const pgb_model *model)
{
    PGB_TRY(pgb_predict(job->params, model, job->table->values, ROWS, COLUMNS, job->predictions,
                        PGB_COUNT_OF(job->predictions), &job->error));
    return pgb_model_save_buffer(model, &job->json, &job->json_bytes, &job->error);
}

static void *use_shared_model(void *context)
{
    struct job *job = context;
    job->status = use(job, job->model);
    return NULL;
}

static void *train_on_shared_data(void *context)
{
    struct job *job = context;
    pgb_data *validation = NULL;
    pgb_model *model = NULL;
    job->status =
        pgb_data_open(job->params, ONE_FILE("table.csv"), job->data, &validation, &job->error);
    if (job->status == PGB_OK)
        job->status =
            pgb_train(job->params, job->data, validation, NULL, NULL, &model, &job->error);
    if (job->status == PGB_OK)
        job->status = use(job, model);
    pgb_model_free(model);
    pgb_data_free(validation);
    return NULL;
}

static void check_same_results(const struct job *job, const struct job *wanted)
{
    ck_assert_msg(job->status == PGB_OK, "%s", job->error.message);
    ck_assert_msg(wanted->status == PGB_OK, "%s", wanted->error.message);
    ck_assert(strcmp(job->json, wanted->json) == 0);
    ck_assert(memcmp(job->predictions, wanted->predictions, sizeof job->predictions) == 0);
}

static void check_threads_match_one(void *(*run)(void *), struct job *alone)
{
    static struct job jobs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = *alone;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run, &jobs[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    run(alone);
    for (int i = 0; i < THREADS; i++) {
        check_same_results(&jobs[i], alone);
        pgb_buffer_free(jobs[i].json);
    }
    pgb_buffer_free(alone->json);
}

static pgb_params *job_params(int device, const char *settings)
{
    return params_of("device=%s label=y scratch=. threads=2 objective=multi:softprob %s",
                     device == GPU ? "cuda gpu_memory=256M" : "cpu", settings);
}

START_TEST(threads_train_on_shared_data_and_parameters)
{
    struct table table = make_table(1, ROWS, COLUMNS, CLASSES, false);
    pgb_data *data = open_table(&table, "page_size=4K", NULL);
    pgb_params *params = job_params(_i, "rounds=4 subsample=0.5");
    check_threads_match_one(train_on_shared_data,
                            &(struct job){.params = params, .table = &table, .data = data});
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

/* Labels that are noise make trees large. */
static pgb_model *model_on_scratch(struct table *table)
{
    uint64_t seed = 1;
    for (size_t row = 0; row < ROWS; row++)
        table->labels[row] = (float)random_below(&seed, CLASSES);
    pgb_data *data = open_table(table, "", NULL);
    pgb_params *params = job_params(CPU, "rounds=4 max_depth=100 min_child_weight=0");
    pgb_model *model = NULL;
    MUST(pgb_train(params, data, NULL, NULL, NULL, &model, &error));
    MUST(pgb_model_save(model, "model.json", &error));
    pgb_model_free(model);
    MUST(pgb_params_set(params, "host_memory", "1M", &error));
    MUST(pgb_model_load(params, "model.json", &model, &error));
    ck_assert(pgb_model_is_on_scratch(model));
    pgb_params_free(params);
    pgb_data_free(data);
    return model;
}

/* Each thread gives the model's memory back while the others are reading it. */
START_TEST(threads_share_a_model_that_lies_on_scratch)
{
    struct table table = make_table(1, ROWS, COLUMNS, CLASSES, false);
    pgb_model *model = model_on_scratch(&table);
    pgb_params *params = job_params(_i, "");
    check_threads_match_one(use_shared_model,
                            &(struct job){.params = params, .table = &table, .model = model});
    pgb_params_free(params);
    pgb_model_free(model);
    free_table(&table);
}
END_TEST

/* Few systems have the locale compiled, so it is made in the test's folder. */
static void speak_german(void)
{
    const pid_t child = fork();
    if (child == 0) {
        execlp("localedef", "localedef", "-i", "de_DE", "-f", "UTF-8", "./de_DE.UTF-8", NULL);
        _exit(127);
    }
    int result = 1;
    ck_assert_msg(waitpid(child, &result, 0) == child && result == 0,
                  "localedef failed; install the locales package");
    setenv("LOCPATH", ".", true);
    ck_assert_ptr_nonnull(setlocale(LC_ALL, "de_DE.UTF-8"));
    unsetenv("LOCPATH");
}

static const char *const PRODUCTS[] = {"data.pgb", "model.json", "predictions.csv",
                                       "tree.txt", "plan.json",  "synth.csv"};

/* Parses options, data and a model, and writes each of the products. */
static void make_products(struct job *job)
{
    pgb_params *params = job_params(CPU, "rounds=3 eta=0.25 subsample=0.75 host_memory=0.25G");
    pgb_params *workload = params_of("rows=10 features=4");
    pgb_data *data = NULL;
    pgb_model *model = NULL;
    pgb_predictor *predictor = NULL;
    REFUSED(pgb_params_set(params, "eta", "0,5", &error), PGB_ERROR_USAGE, "a number from 0");
    MUST(pgb_synth(workload, "synth.csv", &error));
    MUST(pgb_pack(params, ONE_FILE("table.csv"), "data.pgb", &error));
    MUST(pgb_data_load("data.pgb", &data, &error));
    MUST(pgb_forecast(params, (const pgb_data *[]){data}, 1, PGB_FORMAT_JSON, "plan.json", &error));
    MUST(pgb_train(params, data, NULL, NULL, NULL, &model, &error));
    MUST(pgb_model_save(model, "model.json", &error));
    pgb_model_free(model);
    MUST(pgb_model_load(params, "model.json", &model, &error));
    MUST(pgb_model_write_tree(model, 0, "tree.txt", &error));
    MUST(pgb_predictor_create(params, model, &predictor, &error));
    MUST(pgb_predictor_write_csv(predictor, params, ONE_FILE("table.csv"), "predictions.csv",
                                 &error));
    job->params = params;
    job->status = use(job, model);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    pgb_data_free(data);
    pgb_params_free(workload);
    pgb_params_free(params);
}

START_TEST(a_german_host_gets_the_same_bytes_and_keeps_its_locale)
{
    struct table table = make_table(2, ROWS, COLUMNS, CLASSES, false);
    struct job plain = {.table = &table};
    struct job german = plain;
    write_csv(&table, "table.csv");
    make_products(&plain);
    struct bytes wanted[PGB_COUNT_OF(PRODUCTS)];
    for (size_t i = 0; i < PGB_COUNT_OF(PRODUCTS); i++)
        wanted[i] = read_file(PRODUCTS[i]);

    speak_german();
    make_products(&german);
    char half[8];
    snprintf(half, sizeof half, "%.1f", 0.5);
    ck_assert_str_eq(half, "0,5");
    ck_assert_str_eq(setlocale(LC_ALL, NULL), "de_DE.UTF-8");
    setlocale(LC_ALL, "C");

    check_same_results(&german, &plain);
    for (size_t i = 0; i < PGB_COUNT_OF(PRODUCTS); i++) {
        write_file("wanted", wanted[i].at, wanted[i].count);
        ck_assert_msg(same_files("wanted", PRODUCTS[i]), "%s differs", PRODUCTS[i]);
        free(wanted[i].at);
    }
    pgb_buffer_free(plain.json);
    pgb_buffer_free(german.json);
    free_table(&table);
}
END_TEST

void add_guest_tests(void)
{
    once(threads_train_on_shared_data_and_parameters);
    on_gpu(threads_train_on_shared_data_and_parameters);
    once(threads_share_a_model_that_lies_on_scratch);
    on_gpu(threads_share_a_model_that_lies_on_scratch);
    once(a_german_host_gets_the_same_bytes_and_keeps_its_locale);
}
