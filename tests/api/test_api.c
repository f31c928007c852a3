/* The public calls: parameters, call order, stored models, and whole jobs in one call. */
#include "support.h"

START_TEST(sizes_are_powers_of_1024)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"4096", 4096},
                 {"512M", 512 * PGB_MIB},
                 {"1.5G", 1536 * PGB_MIB},
                 {"2GiB", 2048 * PGB_MIB},
                 {"64 kb", 64 * PGB_KIB}};
    static const char *const bad[] = {"", "G", "-1G", "1.5X", "1GG", "0", "1,5G", "1e99"};
    pgb_params *params = params_of("%s", "");
    for (size_t i = 0; i < PGB_COUNT_OF(sizes); i++) {
        MUST(pgb_params_set(params, "gpu-memory", sizes[i].text, &error));
        ck_assert_uint_eq(params->gpu_memory, sizes[i].bytes);
    }
    for (size_t i = 0; i < PGB_COUNT_OF(bad); i++)
        REFUSED(pgb_params_set(params, "gpu_memory", bad[i], &error), PGB_ERROR_USAGE, "512M");
    ck_assert_uint_eq(params->gpu_memory, 64 * PGB_KIB);
    pgb_params_free(params);
}
END_TEST

START_TEST(every_default_is_valid_and_xgboosts_aliases_work)
{
    pgb_params *params = params_of("learning_rate=0.05 reg-lambda=2 rounds=1e3");
    ck_assert(params->eta == 0.05 && params->lambda == 2 && params->rounds == 1000);
    pgb_param_info info = {.size = sizeof info};
    for (size_t i = 0; pgb_param_describe(i, &info) == PGB_OK; i++)
        if (info.default_value)
            MUST(pgb_params_set(params, info.name, info.default_value, &error));
    ck_assert(params->eta == 0.3 && params->max_depth == 6 && params->min_child_weight == 1);
    REFUSED(pgb_params_set(params, "eta", "nan", &error), PGB_ERROR_USAGE, "a number from 0");
    REFUSED(pgb_params_set(params, "max_dept", "3", &error), PGB_ERROR_USAGE, "'max_depth'?");
    ck_assert_int_eq(pgb_params_set(params, "eval_metric", "mae,mae", NULL), PGB_ERROR_USAGE);
    pgb_params_free(params);
}
END_TEST

START_TEST(a_shorter_struct_is_not_overrun)
{
    pgb_param_info info = {.size = offsetof(pgb_param_info, help), .jobs = 12345};
    MUST(pgb_param_find("eta", &info, &error));
    ck_assert(strcmp(info.default_value, "0.3") == 0 && !info.help && info.jobs == 12345);
}
END_TEST

static pgb_model *small_model(void)
{
    struct table table = make_table(1, 500, 4, 3, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_trainer *trainer = create_trainer(CPU, "objective=multi:softprob rounds=2 max_depth=2");
    pgb_model *model = NULL;
    REFUSED(pgb_trainer_step(trainer, &error), PGB_ERROR_USAGE, "has not started");
    MUST(pgb_trainer_start(trainer, data, &error));
    REFUSED(pgb_trainer_add_validation(trainer, "late", data, &error), PGB_ERROR_USAGE, "already");
    REFUSED(pgb_trainer_model(trainer, &model, &error), PGB_ERROR_USAGE, "no model");
    model = finish_training(trainer);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
    return model;
}

START_TEST(a_model_outlives_its_trainer_and_reloads_to_the_same_bytes)
{
    pgb_model *model = small_model();
    MUST(pgb_model_save(model, "first.json", &error));
    pgb_model_free(model);
    pgb_params *params = params_of("%s", "");
    MUST(pgb_model_load(params, "first.json", &model, &error));
    pgb_params_free(params);
    MUST(pgb_model_save(model, "second.json", &error));
    ck_assert(same_files("first.json", "second.json"));
    pgb_model_free(model);
}
END_TEST

START_TEST(a_buffer_holds_what_a_file_does)
{
    pgb_model *model = small_model();
    pgb_params *params = params_of("%s", "");
    char *buffer = NULL;
    size_t length = 0;
    MUST(pgb_model_save(model, "first.json", &error));
    MUST(pgb_model_save_buffer(model, &buffer, &length, &error));
    pgb_model_free(model);
    ck_assert_uint_eq(strlen(buffer), length);
    write_file("buffer.json", buffer, length);
    ck_assert(same_files("first.json", "buffer.json"));

    REFUSED(pgb_model_load_buffer(params, buffer, length - 1, &model, &error), PGB_ERROR_DATA,
            "the buffer is not a model");
    REFUSED(pgb_model_load_buffer(params, NULL, 0, &model, &error), PGB_ERROR_DATA, "cut short");
    ck_assert_ptr_null(model);
    buffer[length] = '!';
    MUST(pgb_model_load_buffer(params, buffer, length, &model, &error));
    pgb_buffer_free(buffer);
    MUST(pgb_model_save(model, "second.json", &error));
    ck_assert(same_files("first.json", "second.json"));
    pgb_model_free(model);
    pgb_params_free(params);
}
END_TEST

START_TEST(one_call_predicts_only_what_fits)
{
    pgb_model *model = small_model();
    pgb_params *params = params_of("device=cpu");
    struct table table = make_table(2, 2, 4, 3, false);
    float got[6];
    REFUSED(pgb_predict(params, model, table.values, 2, 3, got, 6, &error), PGB_ERROR_USAGE,
            "has 4 features, not 3");
    REFUSED(pgb_predict(params, model, table.values, 2, 4, got, 5, &error), PGB_ERROR_USAGE,
            "each of the 2 rows has 3");
    MUST(pgb_predict(params, model, table.values, 2, 4, got, 6, &error));
    pgb_predictor *predictor = create_predictor(CPU, "", model);
    float *wanted = predict_table(predictor, &table);
    ck_assert_mem_eq(got, wanted, sizeof got);
    free(wanted);
    pgb_predictor_free(predictor);
    free_table(&table);
    pgb_params_free(params);
    pgb_model_free(model);
}
END_TEST

/* Cancels after round `last_round`, or at cancellation check number `last_ask`. */
struct watcher {
    uint64_t last_round;
    uint64_t last_ask;
    uint64_t rounds;
    uint64_t asks;
};

static int watch(void *context, const pgb_progress *progress)
{
    struct watcher *watcher = context;
    ck_assert_uint_eq(progress->rounds_done, ++watcher->rounds);
    ck_assert_str_eq(progress->metric_names[0], "valid-rmse");
    return watcher->rounds == watcher->last_round;
}

static int ask(void *context)
{
    struct watcher *watcher = context;
    return ++watcher->asks == watcher->last_ask;
}

/* Checks that `model` equals the model of a run of only `rounds` rounds, then frees it. */
static void check_and_free(pgb_model *model, const pgb_data *data, uint64_t rounds)
{
    ck_assert_int_eq(model != NULL, rounds > 0);
    if (!model)
        return;
    MUST(pgb_model_save(model, "got.json", &error));
    pgb_model_free(model);
    pgb_trainer *trainer = create_trainer(CPU, "max_depth=2");
    trainer->params.rounds = rounds;
    MUST(pgb_trainer_start(trainer, data, &error));
    model = finish_training(trainer);
    MUST(pgb_model_save(model, "wanted.json", &error));
    ck_assert(same_files("got.json", "wanted.json"));
    pgb_model_free(model);
    pgb_trainer_free(trainer);
}

START_TEST(wherever_training_is_cancelled_the_rounds_so_far_are_a_model)
{
    struct table table = make_table(1, 500, 4, 3, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_params *params = params_of("device=cpu rounds=3 max_depth=2");
    pgb_status status = PGB_ERROR_CANCELLED;
    struct watcher watcher = {0};
    pgb_params_set_cancel(params, ask, &watcher);
    while (status == PGB_ERROR_CANCELLED) {
        watcher = (struct watcher){.last_ask = watcher.last_ask + 1};
        pgb_model *model = NULL;
        status = pgb_train(params, data, data, watch, &watcher, &model, &error);
        check_and_free(model, data, watcher.rounds);
    }
    MUST(status);
    ck_assert(watcher.rounds == 3 && watcher.asks > 3 && watcher.asks < watcher.last_ask);
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(a_run_that_its_progress_cancels_can_go_on)
{
    struct table table = make_table(1, 500, 4, 3, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_trainer *trainer = create_trainer(CPU, "rounds=5 max_depth=2");
    struct watcher watcher = {.last_round = 2};
    REFUSED(pgb_trainer_run(trainer, NULL, NULL, &error), PGB_ERROR_USAGE, "has not started");
    MUST(pgb_trainer_add_validation(trainer, NULL, data, &error));
    MUST(pgb_trainer_start(trainer, data, &error));
    for (int turn = 0; turn < 2; turn++) {
        pgb_model *model = NULL;
        ck_assert_int_eq(pgb_trainer_run(trainer, watch, &watcher, &error),
                         turn ? PGB_OK : PGB_ERROR_CANCELLED);
        MUST(pgb_trainer_model(trainer, &model, &error));
        check_and_free(model, data, turn ? 5 : 2);
    }
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(a_packer_can_be_cancelled)
{
    const float one = 1;
    const pgb_row_batch row = {.size = sizeof row, .rows = 1, .values = &one, .labels = &one};
    struct watcher watcher = {.last_ask = 1};
    pgb_params *params = params_of("scratch=.");
    pgb_packer *packer = NULL;
    pgb_params_set_cancel(params, ask, &watcher);
    MUST(pgb_packer_create(params, 1, false, NULL, &packer, &error));
    pgb_params_free(params);
    REFUSED(pgb_packer_push(packer, &row, &error), PGB_ERROR_CANCELLED, "cancelled");
    pgb_packer_free(packer);
}
END_TEST

void add_api_tests(void)
{
    once(sizes_are_powers_of_1024);
    once(every_default_is_valid_and_xgboosts_aliases_work);
    once(a_shorter_struct_is_not_overrun);
    once(a_model_outlives_its_trainer_and_reloads_to_the_same_bytes);
    once(a_buffer_holds_what_a_file_does);
    once(one_call_predicts_only_what_fits);
    once(wherever_training_is_cancelled_the_rounds_so_far_are_a_model);
    once(a_run_that_its_progress_cancels_can_go_on);
    once(a_packer_can_be_cancelled);
}
