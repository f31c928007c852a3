/* The fuzzer's entry points and shared helpers. The program takes --target=NAME and optionally
 * --device=cuda, which libFuzzer ignores, and writes its files in the working folder. */
#include "fuzz.h"

static const struct {
    const char *flag;
    void (*run)(struct input input);
} TARGETS[] = {
    {"--target=pagefile", fuzz_pagefile},     {"--target=model", fuzz_model},
    {"--target=checkpoint", fuzz_checkpoint}, {"--target=csv", fuzz_csv},
    {"--target=libsvm", fuzz_libsvm},         {"--target=npy", fuzz_npy},
};

static void (*target)(struct input input);
static const char *device = "cpu";
pgb_error error;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    for (char **word = *arguments; word < *arguments + *count; word++) {
        for (size_t i = 0; i < PGB_COUNT_OF(TARGETS); i++)
            if (strcmp(*word, TARGETS[i].flag) == 0)
                target = TARGETS[i].run;
        if (strcmp(*word, "--device=cuda") == 0)
            device = "cuda";
    }
    INSIST(target != NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    if (count < 2)
        return 0;
    const struct input input = {bytes[0], malloc(count - 1), count - 1};
    INSIST(input.bytes != NULL);
    memcpy(input.bytes, bytes + 1, input.count);
    target(input);
    free(input.bytes);
    return 0;
}

bool accepted(pgb_status status)
{
    INSIST(status == PGB_OK || status == PGB_ERROR_DATA || status == PGB_ERROR_USAGE ||
           (status == PGB_ERROR_MEMORY && !strstr(error.message, "out of host memory")));
    return status == PGB_OK;
}

pgb_params *params_of(const char *settings)
{
    char text[512];
    snprintf(text, sizeof text, "device=%s host_memory=32M gpu_memory=32M threads=1 scratch=. %s",
             device, settings);
    pgb_params *params = NULL;
    INSIST(pgb_params_create(&params, &error) == PGB_OK);
    for (char *rest = text; rest;) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");
        INSIST(!value || pgb_params_set(params, name, value, &error) == PGB_OK);
    }
    return params;
}

void write_file(const char *path, const void *bytes, size_t count)
{
    FILE *file = fopen(path, "we");
    INSIST(file && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
}

static void predict(const pgb_model *model, const char *path, const char *reading)
{
    pgb_params *params = params_of(reading);
    pgb_predictor *predictor = NULL;
    if (accepted(pgb_predictor_create(params, model, &predictor, &error)))
        accepted(pgb_predictor_write_csv(predictor, params, ONE_FILE(path), "/dev/null", &error));
    pgb_predictor_free(predictor);
    pgb_params_free(params);
}

void train_and_predict(const pgb_data *data, const char *path, const char *reading, uint8_t choice)
{
    static const char *const jobs[] = {
        "",
        "objective=binary:logistic scale_pos_weight=2 eval_metric=auc,aucpr,logloss",
        "objective=multi:softprob eval_metric=mlogloss,merror,auc subsample=0.5",
        "objective=rank:ndcg eval_metric=ndcg@3,auc",
        "objective=rank:map lambdarank_pair_method=mean subsample=0.5",
        "objective=reg:quantileerror quantile_alpha=0.3 subsample=0.6 trees_per_pass=2",
        "objective=survival:aft",
        "objective=count:poisson uncertainty=true subsample=0.5 sampler=goss",
    };
    /* Skip large shapes: a small valid file can still ask for a long training run. */
    pgb_data_info info = {.size = sizeof info};
    pgb_data_describe(data, &info);
    if (info.features > 2000 || info.rows > 5000 || info.distinct_labels > 50 ||
        info.label_texts > 50)
        return;
    char job[256];
    snprintf(job, sizeof job, "rounds=2 max_depth=2 min_child_weight=0 %s", PICK(jobs, choice));
    pgb_params *params = params_of(job);
    pgb_model *model = NULL;
    if (accepted(pgb_train(params, data, data, NULL, NULL, &model, &error)))
        predict(model, path, reading);
    pgb_model_free(model);
    pgb_params_free(params);
}
