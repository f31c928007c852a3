/* Holdouts and cross-validation give one answer on every device and under any budget.
 * python/test_splits.py compares that answer with a brute-force split. */
#include "faults.h"
#include "jobs.h"
#include "samples.h"

enum {
    FOLDS = 3
};

static const char *const JOBS[] = {
    "max_depth=4",
    "max_depth=4 colsample_bytree=0.3",
    "max_depth=3 subsample=0.4 trees_per_pass=2",
};

/* Packs a table with dense, sparse and categorical features into many pages. */
static pgb_data *pack_rows(void)
{
    struct sample sample = make_sample(3, 4000, 10);
    sample.plain = true;
    pgb_data *data = pack_sample(&sample, DENSE, KINDS " page_size=8K", "rows.pgb");
    free_sample(&sample);
    ck_assert_uint_gt(data->pagefile.page_count, 10);
    return data;
}

START_TEST(a_holdout_gives_one_model_on_every_device_and_budget)
{
    pgb_data *data = pack_rows();
    pgb_data *const sets[] = {data, data};
    for (size_t job = 0; job < PGB_COUNT_OF(JOBS); job++) {
        const uint64_t least = smallest_budget(_i, JOBS[job], "holdout=0.3", sets);
        run_job(CPU, JOBS[job], "holdout=0.3", 256 * PGB_MIB, sets, "expected.json");
        for (uint64_t budget = least; budget <= 4 * least; budget *= 2) {
            run_job(_i, JOBS[job], "holdout=0.3", budget, sets, "model.json");
            ck_assert_msg(same_files("model.json", "expected.json"), "%s", JOBS[job]);
        }
    }
    pgb_data_free(data);
}
END_TEST

static void note_group_size(void *context, const char *line)
{
    const char *size = strstr(line, "folds, ");
    if (size)
        *(unsigned *)context |= 1U << strtoul(size + strlen("folds, "), NULL, 10);
}

/* Writes the scores, and the out-of-fold predictions. Sets a bit of `sizes` for the number of folds
 * that trained at once. */
static pgb_status cross_validate(const char *job, const char *device, uint64_t budget,
                                 const pgb_data *data, const char *const paths[2], unsigned *sizes)
{
    pgb_params *params =
        params_of("rounds=3 threads=3 folds=%d %s %s=%zu", FOLDS, job, device, (size_t)budget);
    pgb_params *predicting = params_of("device=cpu");
    pgb_params_set_log(params, note_group_size, sizes);
    pgb_cv *cv = NULL;
    const pgb_status status = pgb_cross_validate(params, data, NULL, NULL, &cv, &error);
    if (status == PGB_OK) {
        MUST(pgb_cv_write_scores(cv, paths[0], &error));
        MUST(pgb_cv_write_predictions(cv, predicting, paths[1], &error));
    }
    pgb_cv_free(cv);
    pgb_params_free(predicting);
    pgb_params_free(params);
    return status;
}

START_TEST(folds_give_one_answer_however_many_train_at_once)
{
    static const char *const expected[] = {"expected-scores.csv", "expected-rows.csv"};
    static const char *const actual[] = {"scores.csv", "rows.csv"};
    /* Only one device with delayed queues may be open, and each fold opens its own. */
    simulated_gpu = _i == STAGED_CPU || _i == LATE_CPU ? STAGED_CPU : CPU;
    const char *device = _i == CPU ? "device=cpu host_memory" : "device=cuda gpu_memory";
    pgb_data *data = pack_rows();
    for (size_t job = 0; job < PGB_COUNT_OF(JOBS); job++) {
        unsigned ignored = 0;
        unsigned sizes = 0;
        MUST(cross_validate(JOBS[job], "device=cpu host_memory", 256 * PGB_MIB, data, expected,
                            &ignored));
        for (uint64_t budget = 64 * PGB_KIB; budget <= 64 * PGB_MIB; budget *= 2) {
            const pgb_status status =
                cross_validate(JOBS[job], device, budget, data, actual, &sizes);
            if (status == PGB_ERROR_MEMORY && sizes == 0)
                continue;
            MUST(status);
            ck_assert(same_files(actual[0], expected[0]) && same_files(actual[1], expected[1]));
        }
        ck_assert_msg((sizes & 1U << 1) && (sizes & 1U << FOLDS), "%s: %x", JOBS[job], sizes);
    }
    pgb_data_free(data);
    simulated_gpu = CPU;
}
END_TEST

void add_cv_tests(void)
{
    on_each_device(a_holdout_gives_one_model_on_every_device_and_budget);
    on_each_device(folds_give_one_answer_however_many_train_at_once);
}
