/* Fuzz targets for the model and checkpoint readers. */
#include <math.h>
#include <xxhash.h>

#include "fuzz.h"

enum {
    ROWS = 4,
    MOST_FEATURES = 64,
    MOST_OUTPUTS = 4096,
    CHECKSUM_END = 24, /* offset in a checkpoint just past its checksum */
};

static void predict_rows(const pgb_model *model, const pgb_params *params)
{
    static const float kinds[] = {0, 1, NAN, 2, -3e38F, 70000, 0.5F};
    static float predictions[ROWS * MOST_OUTPUTS];
    float values[ROWS * MOST_FEATURES];
    for (size_t i = 0; i < PGB_COUNT_OF(values); i++)
        values[i] = PICK(kinds, i);
    accepted(pgb_predict(params, model, values, ROWS, pgb_model_features(model), predictions,
                         PGB_COUNT_OF(predictions), &error));
}

static void use_model(const pgb_model *model, const pgb_params *params, bool as_ubjson)
{
    double scores[MOST_FEATURES];
    accepted(pgb_model_importance(model, PGB_IMPORTANCE_GAIN, scores, &error));
    accepted(pgb_model_write_tree(model, 0, "/dev/null", &error));
    predict_rows(model, params);

    char *saved = NULL;
    size_t length = 0;
    pgb_model *again = NULL;
    INSIST((as_ubjson ? pgb_model_save_ubjson_buffer
                      : pgb_model_save_buffer)(model, &saved, &length, &error) == PGB_OK);
    accepted(pgb_model_load_buffer(params, saved, length, &again, &error));
    pgb_model_free(again);
    pgb_buffer_free(saved);
}

/* Returns the training data that test_fuzz.py packed and trained the seed models on. */
static const pgb_data *rows(void)
{
    static pgb_data *data;
    INSIST(data || pgb_data_load("rows.pgb", &data, &error) == PGB_OK);
    return data;
}

static void train(const char *settings)
{
    pgb_params *params = params_of(settings);
    pgb_model *model = NULL;
    accepted(pgb_train(params, rows(), rows(), NULL, NULL, &model, &error));
    pgb_model_free(model);
    pgb_params_free(params);
}

void fuzz_model(struct input input)
{
    static const char *const outputs[] = {"output=value",        "output=label",
                                          "output=leaf",         "output=shap",
                                          "output=distribution", "output=interactions"};
    pgb_params *params = params_of(PICK(outputs, input.choice));
    pgb_model *model = NULL;
    pgb_model_info info = {.size = sizeof info};
    if (accepted(pgb_model_load_buffer(params, (char *)input.bytes, input.count, &model, &error)))
        pgb_model_describe(model, &info);
    /* Skip large models, since one more round takes time for each output and parallel tree. */
    if (model && pgb_model_features(model) <= MOST_FEATURES &&
        (uint64_t)info.outputs * info.parallel_trees <= 64) {
        use_model(model, params, input.count % 2);
        write_file("earlier.json", input.bytes, input.count);
        train("xgb_model=earlier.json rounds=1 max_depth=1");
    }
    pgb_model_free(model);
    pgb_params_free(params);
}

/* Fixes the input's checksum and resumes from it. The jobs are test_fuzz.py's, with more rounds. */
void fuzz_checkpoint(struct input input)
{
    static const char *const jobs[] = {
        "objective=multi:softprob early_stopping_rounds=2",
        "objective=reg:quantileerror quantile_alpha=0.2,0.7 subsample=0.5 trees_per_pass=3",
        "subsample=0.5 trees_per_pass=auto uncertainty=true",
    };
    if (input.count > CHECKSUM_END) {
        const uint64_t sum = XXH3_64bits(input.bytes + CHECKSUM_END, input.count - CHECKSUM_END);
        memcpy(input.bytes + CHECKSUM_END - sizeof sum, &sum, sizeof sum);
    }
    write_file("run.pgc", input.bytes, input.count);
    char job[256];
    snprintf(job, sizeof job, "checkpoint=run.pgc resume=true max_depth=2 rounds=4 %s",
             PICK(jobs, input.choice));
    train(job);
}
