/* See selftest.h. */
#include "doctor/selftest.h"

#include "pagefile/metadata.h"
#include "synth/workload.h"
#include "train/trainer.h"

enum {
    FEATURES = 40,
    PREDICTED_ROWS = 500,
};

static const char *const SETTINGS[][2] = {
    {"rows", "250000"},    {"features", "40"},
    {"page_size", "256K"}, {"objective", "binary:logistic"},
    {"subsample", "0.05"}, {"rounds", "5"},
    {"max_depth", "4"},    {"threads", "2"},
};

struct side {
    pgb_trainer *trainer;
    pgb_predictor *predictor;
    float predictions[PREDICTED_ROWS];
};

struct test {
    pgb_params *params;
    struct pgb_workload workload;
    pgb_data data;
    float values[PREDICTED_ROWS * FEATURES];
    struct side sides[2];
};

static pgb_status make_data(struct test *test, const char *scratch, pgb_error *error)
{
    PGB_TRY(pgb_params_create(&test->params, error));
    for (size_t i = 0; i < PGB_COUNT_OF(SETTINGS); i++)
        PGB_TRY(pgb_params_set(test->params, SETTINGS[i][0], SETTINGS[i][1], error));
    if (scratch)
        PGB_TRY(pgb_params_set(test->params, "scratch", scratch, error));
    struct pgb_pagefile *file = &test->data.pagefile;
    PGB_TRY(pgb_workload_open(&test->workload, test->params, error));
    for (size_t cell = 0; cell < PGB_COUNT_OF(test->values); cell++)
        test->values[cell] =
            cell % 7 ? test->workload.value[pgb_random(0, cell) % PGB_LEVELS] : NAN;
    PGB_TRY(pgb_file_open_scratch(&file->file, scratch, error));
    PGB_TRY(pgb_synth_pages(&test->workload, test->params, &file->file, error));
    PGB_TRY(pgb_metadata_read(file, error));
    pgb_file_bypass_cache(&file->file, true);
    return PGB_OK;
}

static pgb_status run_side(struct test *test, struct side *side, int device, uint64_t budget_bytes,
                           pgb_error *error)
{
    struct pgb_params params = *test->params;
    params.device = device;
    if (device == PGB_DEVICE_CPU)
        params.host_memory = budget_bytes;
    else
        params.gpu_memory = budget_bytes;
    PGB_TRY(pgb_trainer_create(&params, &side->trainer, error));
    PGB_TRY(pgb_trainer_add_validation(side->trainer, "self", &test->data, error));
    PGB_TRY(pgb_trainer_start(side->trainer, &test->data, error));
    for (uint64_t round = 0; round < params.rounds; round++)
        PGB_TRY(pgb_trainer_step(side->trainer, error));
    PGB_TRY(pgb_predictor_create(&params, &side->trainer->model, &side->predictor, error));
    return pgb_predictor_run(side->predictor, test->values, PREDICTED_ROWS, side->predictions,
                             error);
}

static bool agree(const struct side *a, const struct side *b)
{
    const struct pgb_model *one = &a->trainer->model;
    const struct pgb_model *other = &b->trainer->model;
    const uint64_t last = a->trainer->history.rounds - 1;
    bool same = one->node_count == other->node_count &&
                memcmp(one->node_store.bytes, other->node_store.bytes,
                       one->node_count * sizeof *one->nodes) == 0 &&
                pgb_round_at(&a->trainer->history, last)->scores[0] ==
                    pgb_round_at(&b->trainer->history, last)->scores[0];
    for (size_t row = 0; row < PREDICTED_ROWS; row++)
        same &= a->predictions[row] == b->predictions[row];
    return same;
}

static pgb_status run(struct test *test, int device, const char *scratch, pgb_error *error)
{
    PGB_TRY(make_data(test, scratch, error));
    PGB_TRY(run_side(test, &test->sides[0], PGB_DEVICE_CPU, 64 * PGB_MIB, error));
    PGB_TRY(run_side(test, &test->sides[1], device, 8 * PGB_MIB, error));
    if (agree(&test->sides[0], &test->sides[1]))
        return PGB_OK;
    return PGB_FAIL(
        error, PGB_ERROR_DEVICE,
        "its results differ from the reference; do not train on it, and test its memory");
}

pgb_status pgb_self_test(int device, const char *scratch, pgb_error *error)
{
    struct test *test = NULL;
    PGB_TRY(PGB_NEW(test, 1, error));
    const pgb_status status = run(test, device, scratch, error);
    for (size_t side = 0; side < PGB_COUNT_OF(test->sides); side++) {
        pgb_predictor_free(test->sides[side].predictor);
        pgb_trainer_free(test->sides[side].trainer);
    }
    pgb_pagefile_close(&test->data.pagefile);
    pgb_workload_close(&test->workload);
    pgb_params_free(test->params);
    free(test);
    return status;
}
