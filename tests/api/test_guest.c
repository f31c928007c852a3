/* Tests the library inside a host program that has its own threads, locale and CUDA context. */
#include <dlfcn.h>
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

/* One thread's inputs and results. Check is not thread-safe, so only the main thread asserts. */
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

static pgb_status predict_and_save(struct job *job, const pgb_model *model)
{
    PGB_TRY(pgb_predict(job->params, model, job->table->values, ROWS, COLUMNS, job->predictions,
                        PGB_COUNT_OF(job->predictions), &job->error));
    return pgb_model_save_buffer(model, &job->json, &job->json_bytes, &job->error);
}

static void *use_shared_model(void *context)
{
    struct job *job = context;
    job->status = predict_and_save(job, job->model);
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
        job->status = predict_and_save(job, model);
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

/* Trains large trees on random labels, and reloads the model with a budget that makes it spill. */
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

/* Each thread drops the spilled model's resident pages while the others are reading them. */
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

/* Switches to a German locale, compiling it into the test's folder since few systems have it. */
static void use_german_locale(void)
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

/* Runs the calls that parse or print numbers, and writes each file in PRODUCTS. */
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
    job->status = predict_and_save(job, model);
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

    use_german_locale();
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

/* CUDA driver functions, loaded at run time. Handles are pointers, and 0 means success. */
static struct {
    int (*init)(unsigned flags);
    int (*create)(void **context, unsigned flags, int device);
    int (*destroy)(void *context);
    int (*get_current)(void **context);
    int (*set_current)(void *context);
} driver;

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    ck_assert_ptr_nonnull(library);
    *(void **)&driver.init = dlsym(library, "cuInit");
    *(void **)&driver.create = dlsym(library, "cuCtxCreate_v2");
    *(void **)&driver.destroy = dlsym(library, "cuCtxDestroy_v2");
    *(void **)&driver.get_current = dlsym(library, "cuCtxGetCurrent");
    *(void **)&driver.set_current = dlsym(library, "cuCtxSetCurrent");
    ck_assert_int_eq(driver.init(0), 0);
}

static int check_context(void *wanted)
{
    void *current = &current;
    ck_assert_int_eq(driver.get_current(&current), 0);
    ck_assert_ptr_eq(current, wanted);
    return 0;
}

/* Trains and predicts, checking after and during each call that `context` is still current. */
static void use_gpu_under(void *context, const struct table *table, const pgb_data *data)
{
    pgb_params *params = job_params(GPU, "rounds=2 subsample=0.5");
    pgb_params_set_cancel(params, check_context, context);
    pgb_model *model = NULL;
    pgb_predictor *predictor = NULL;
    ck_assert_int_eq(driver.set_current(context), 0);
    MUST(pgb_train(params, data, NULL, NULL, NULL, &model, &error));
    check_context(context);
    MUST(pgb_predictor_create(params, model, &predictor, &error));
    check_context(context);
    free(predict_table(predictor, table));
    check_context(context);
    pgb_predictor_free(predictor);
    check_context(context);
    pgb_model_free(model);
    pgb_params_free(params);
}

/* A caller-created context stands in for a second GPU, which few test machines have. */
START_TEST(the_callers_cuda_context_stays_current_and_so_does_none)
{
    struct table table = make_table(1, ROWS, COLUMNS, CLASSES, false);
    pgb_data *data = open_table(&table, "", NULL);
    load_driver();
    use_gpu_under(NULL, &table, data);
    void *own = NULL;
    ck_assert_int_eq(driver.create(&own, 0, 0), 0);
    use_gpu_under(own, &table, data);
    ck_assert_int_eq(driver.destroy(own), 0);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_guest_tests(void)
{
    on_gpu(the_callers_cuda_context_stays_current_and_so_does_none);
    once(threads_train_on_shared_data_and_parameters);
    on_gpu(threads_train_on_shared_data_and_parameters);
    once(threads_share_a_model_that_lies_on_scratch);
    on_gpu(threads_share_a_model_that_lies_on_scratch);
    once(a_german_host_gets_the_same_bytes_and_keeps_its_locale);
}
