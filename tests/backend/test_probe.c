/* Checks that each way in which a GPU can fail to open has its own message. */
#include "faults.h"
#include "support.h"

static const struct {
    int driver_version, code, capability;
    bool absent;
    const char *cause;
    const char *remedy;
} FAULTS[] = {
    {0, 35, 0, true, "no NVIDIA driver", "install version 580 or later"},
    {12040, 35, 0, false, "too old: it is for CUDA 12.4, and this build for 13.1",
     "to version 580 or later, or build with CUDA Toolkit 12"},
    {13000, 222, 130, false, "too old: it is for CUDA 13.0", "to one for CUDA 13.1"},
    {13000, 36, 90, false, "too old: it is for CUDA 13.0", "or build with CUDA Toolkit 13.0"},
    {13010, 803, 0, false, "does not match the NVIDIA kernel module (error 803)", "reboot"},
    {0, 803, 0, false, "error 803", "reboot"},
    {0, 34, 0, false, "stub", "LD_LIBRARY_PATH"},
    {13010, 100, 0, true, "sees no GPU", "CUDA_VISIBLE_DEVICES"},
    {13010, 101, 0, false, "there is no cuda:2", "cuda:0 to cuda:1"},
    {13010, 209, 75, false, "no code for cuda:2 (Card, sm_75), only for sm_80 sm_90",
     "-Dgpu_architectures=75"},
    {13010, 209, 61, false, "no code for", "from sm_75"},
    {13010, 2, 90, false, "is full", "nvidia-smi"},
    {13010, 999, 90, false, "error 999: its own words", "nvidia-smi"},
};

static struct pgb_gpu_probe probe_of(int fault)
{
    return (struct pgb_gpu_probe){
        .architectures = "sm_80 sm_90",
        .runtime_version = 13010,
        .driver_version = FAULTS[fault].driver_version,
        .device_count = 2,
        .device = 2,
        .name = "Card",
        .capability = FAULTS[fault].capability,
        .code = FAULTS[fault].code,
        .reason = "its own words",
    };
}

START_TEST(a_fault_has_its_own_cause_and_remedy)
{
    const struct pgb_gpu_probe probe = probe_of(_i);
    const struct pgb_diagnosis why = pgb_diagnose_gpu(&probe);
    ck_assert_msg(strstr(why.cause, FAULTS[_i].cause), "%s", why.cause);
    ck_assert_msg(strstr(why.remedy, FAULTS[_i].remedy), "%s", why.remedy);
    ck_assert(why.absent == FAULTS[_i].absent);
}
END_TEST

START_TEST(a_driver_before_cuda_12_can_only_be_upgraded)
{
    struct pgb_gpu_probe probe = {.architectures = "sm_90",
                                  .runtime_version = 12090,
                                  .driver_version = 11080,
                                  .code = PGB_CUDA_OLD_DRIVER};
    struct pgb_diagnosis why = pgb_diagnose_gpu(&probe);
    ck_assert_str_eq(why.remedy, "upgrade the driver to version 525 or later");
    probe.runtime_version = 13000;
    why = pgb_diagnose_gpu(&probe);
    ck_assert_str_eq(why.remedy, "upgrade the driver to version 580 or later");
}
END_TEST

static int warnings;

static void count_warning(void *cause, const char *line)
{
    ck_assert_msg(strstr(line, cause), "%s", line);
    warnings++;
}

START_TEST(a_gpu_that_is_there_but_unusable_is_warned_of)
{
    const struct pgb_gpu_probe probe = probe_of(_i);
    struct table table = make_table(1, 10, 2, 2, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_params *params = params_of("rounds=1 threads=1");
    pgb_params_set_warning(params, count_warning, (void *)FAULTS[_i].cause);
    pgb_trainer *trainer = NULL;
    pgb_predictor *predictor = NULL;
    failed_probe = &probe;
    warnings = 0;
    MUST(pgb_trainer_create(params, &trainer, &error));
    ck_assert_int_eq(warnings, !FAULTS[_i].absent);
    pgb_params_set_warning(&trainer->params, NULL, NULL);
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    warnings = 0;
    MUST(pgb_predictor_create(params, model, &predictor, &error));
    ck_assert_int_eq(warnings, !FAULTS[_i].absent);
    failed_probe = NULL;
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_probe_tests(void)
{
    repeatedly(a_gpu_that_is_there_but_unusable_is_warned_of, PGB_COUNT_OF(FAULTS));
    once(a_driver_before_cuda_12_can_only_be_upgraded);
    repeatedly(a_fault_has_its_own_cause_and_remedy, PGB_COUNT_OF(FAULTS));
}
