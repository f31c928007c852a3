/* The public calls: parameters, call order, and stored models. */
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

void add_api_tests(void)
{
    once(sizes_are_powers_of_1024);
    once(every_default_is_valid_and_xgboosts_aliases_work);
    once(a_shorter_struct_is_not_overrun);
    once(a_model_outlives_its_trainer_and_reloads_to_the_same_bytes);
}
