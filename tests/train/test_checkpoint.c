/* A run that is cut off anywhere resumes to the model and the metrics of one that was not. */
#include <sys/stat.h>
#include <unistd.h>

#include "jobs.h"
#include "samples.h"

enum {
    ROUNDS = 7
};

static const struct {
    const char *settings;
    uint32_t classes;
} JOBS[] = {
    {"objective=binary:logistic colsample_bynode=0.5 base_score=0.4", 2},
    {"objective=multi:softprob subsample=0.3 trees_per_pass=3 sampler=goss", 3},
    {"objective=binary:logistic subsample=0.1 trees_per_pass=2", 2},
    {"objective=reg:absoluteerror subsample=0.3 trees_per_pass=3 refit=none", 1000},
    {"objective=reg:absoluteerror", 1000},
    {"objective=reg:quantileerror quantile_alpha=0.2,0.9 subsample=0.4 trees_per_pass=3", 1000},
    {"subsample=0.5 trees_per_pass=auto eta=0.002 uncertainty=true", 1000},
    {"objective=reg:absoluteerror subsample=0.5 num_parallel_tree=2", 1000},
    {"objective=reg:squaredlogerror subsample=0.5 trees_per_pass=4", 1000},
    {"objective=binary:logistic eta=3 early_stopping_rounds=3", 2},
};

struct cut {
    const pgb_trainer *trainer;
    uint64_t round; /* the round to cancel in */
    int pages;      /* pages that the round may read before it is cancelled */
};

static int is_cut(void *context)
{
    struct cut *cut = context;
    return cut->trainer->history.rounds >= cut->round && cut->pages-- <= 0;
}

/* A round that a refit has already made final reads too few pages to be cancelled in. */
static int next_round_is_final(void *context, const pgb_progress *progress)
{
    const struct cut *cut = context;
    return progress->rounds_done >= cut->round &&
           cut->trainer->final_rounds > progress->rounds_done;
}

/* Resumes the run, and cancels it during round `leg` + 1. A run that finishes instead saves its
 * model. */
static pgb_status run_until_cancelled(int device, const char *job, uint64_t budget,
                                      pgb_data *const sets[2], int leg, double scores[ROUNDS])
{
    pgb_trainer *trainer = NULL;
    MUST(start_job(&trainer, device, job, "checkpoint=run.pgc resume=true", budget, sets));
    ck_assert(trainer->resumed_rounds == (uint64_t)leg || leg == ROUNDS);
    struct cut cut = {trainer, (uint64_t)leg + 1, leg % 4};
    const struct pgb_cancel cancel = {is_cut, &cut};
    trainer->data.cancel = trainer->sampler.reservoir.sample.cancel = cancel;
    trainer->scorers[0].stream.cancel = cancel;
    const pgb_status status = pgb_trainer_run(trainer, next_round_is_final, &cut, &error);
    ck_assert_msg(status == PGB_OK || status == PGB_ERROR_CANCELLED, "%s", error.message);
    for (uint64_t round = 0; round < ROUNDS; round++)
        scores[round] =
            pgb_trainer_metrics(trainer, round) ? *pgb_trainer_metrics(trainer, round) : 0;
    pgb_model *model = NULL;
    if (status == PGB_OK) {
        MUST(pgb_trainer_model(trainer, &model, &error));
        MUST(pgb_model_save(model, "got.json", &error));
    }
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    return status;
}

/* Resumes one job again and again, in turn on the CPU with ample memory and on `device` with other
 * pages and the smallest budget. Each run is cancelled during its second round, so the job is
 * resumed at every round once. */
static void check_resuming_every_round(int device, const char *settings, pgb_data *const data[2])
{
    char job[256];
    snprintf(job, sizeof job, "%s rounds=%d max_depth=3 threads=2", settings, ROUNDS);
    pgb_data *const sets[2][2] = {{data[0], data[0]}, {data[1], data[1]}};
    const int devices[2] = {CPU, device};
    const uint64_t budgets[2] = {64 * PGB_MIB, smallest_budget(device, job, "", sets[1])};
    double wanted[ROUNDS];
    double got[ROUNDS];
    MUST(run_until_cancelled(CPU, job, budgets[0], sets[0], ROUNDS, wanted));
    ck_assert(rename("got.json", "wanted.json") == 0 && unlink("run.pgc") == 0);

    int legs = 0;
    pgb_status status = PGB_ERROR_CANCELLED;
    for (; status != PGB_OK; legs++) {
        const int turn = legs % 2;
        status = run_until_cancelled(devices[turn], job, budgets[turn], sets[turn], legs, got);
    }
    ck_assert_msg(same_files("got.json", "wanted.json"), "%s", job);
    ck_assert_mem_eq(got, wanted, sizeof got);
    ck_assert_int_ge(legs, 4);
    ck_assert_int_eq(unlink("run.pgc"), 0);
}

START_TEST(a_run_resumes_after_any_round_on_any_device_budget_or_paging)
{
    for (size_t job = 0; job < PGB_COUNT_OF(JOBS); job++) {
        struct table table = make_table(job, 4001, 9, JOBS[job].classes, job % 2);
        pgb_data *const data[2] = {open_table(&table, "", NULL),
                                   open_table(&table, "page_size=14K", NULL)};
        check_resuming_every_round(_i, JOBS[job].settings, data);
        pgb_data_free(data[0]);
        pgb_data_free(data[1]);
        free_table(&table);
    }
}
END_TEST

START_TEST(so_does_a_ranking_of_sparse_rows_with_categories)
{
    struct sample sample = make_sample(1, 2000, 20);
    pgb_data *data[2];
    sample.plain = true;
    for (size_t row = 0; row < sample.table.rows; row++)
        sample.table.labels[row] = fabsf(sample.table.labels[row]);
    for (int sparse = 0; sparse < 2; sparse++) {
        const char *path = sparse ? "sparse.pgb" : "dense.pgb";
        pgb_packer *packer =
            create_packer(sparse ? KINDS " page_size=14K" : KINDS, FEATURES, true, path);
        pgb_row_batch batch = batch_of(&sample, 0, sample.table.rows, sparse);
        batch.groups = sample.groups;
        MUST(pgb_packer_push(packer, &batch, &error));
        data[sparse] = finish_packing(packer, path);
    }
    check_resuming_every_round(
        _i, "objective=rank:pairwise lambdarank_pair_method=mean subsample=0.5", data);
    pgb_data_free(data[0]);
    pgb_data_free(data[1]);
    free_sample(&sample);
}
END_TEST

static pgb_status resume(const pgb_data *data)
{
    pgb_params *params =
        params_of("device=cpu rounds=2 max_depth=1 checkpoint=run.pgc resume=true");
    pgb_model *model = NULL;
    const pgb_status status = pgb_train(params, data, NULL, NULL, NULL, &model, &error);
    pgb_model_free(model);
    pgb_params_free(params);
    return status;
}

START_TEST(damage_to_any_byte_is_refused)
{
    struct table table = make_table(1, 100, 2, 10, false);
    pgb_data *data = open_table(&table, "", NULL);
    MUST(resume(data));
    const struct bytes file = read_file("run.pgc");
    for (size_t place = 0; place < file.count; place++) {
        ((uint8_t *)file.at)[place] ^= 1U << place % 8;
        write_file("run.pgc", file.at, file.count);
        ((uint8_t *)file.at)[place] ^= 1U << place % 8;
        REFUSED(resume(data), PGB_ERROR_DATA, "run.pgc");
        if (place % 16 == 1) {
            write_file("run.pgc", file.at, place);
            REFUSED(resume(data), PGB_ERROR_DATA, "run.pgc");
        }
    }
    free(file.at);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

static int remove_folder(void *context, const pgb_progress *progress)
{
    return rmdir("saved");
}

enum {
    WARNING_BYTES = 1024
};

static void keep_warning(void *kept, const char *line)
{
    snprintf(kept, WARNING_BYTES, "%s", line);
}

/* The checkpoint's folder is missing in rounds 1 and 2, and is back before round 4. */
START_TEST(a_checkpoint_that_fails_warns_and_is_tried_again)
{
    struct table table = make_table(1, 100, 2, 10, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_params *params = params_of("device=cpu checkpoint=saved/run.pgc checkpoint_interval=0");
    char warning[WARNING_BYTES] = "";
    pgb_params_set_warning(params, keep_warning, warning);
    pgb_trainer *trainer = NULL;
    ck_assert_int_eq(mkdir("saved", 0777), 0);
    MUST(pgb_trainer_create(params, &trainer, &error));
    MUST(pgb_trainer_start(trainer, data, &error));
    ck_assert_int_eq(rmdir("saved"), 0);
    for (int round = 0; round < 3; round++)
        MUST(pgb_trainer_step(trainer, &error));
    ck_assert(strstr(warning, "will try again") && strstr(warning, "saved/run.pgc"));
    ck_assert_int_eq(mkdir("saved", 0777), 0);
    MUST(pgb_trainer_step(trainer, &error));
    ck_assert_int_eq(access("saved/run.pgc", F_OK), 0);
    pgb_trainer_free(trainer);
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(a_last_checkpoint_that_fails_does_not_cost_the_model)
{
    struct table table = make_table(1, 100, 2, 10, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_params *params = params_of("device=cpu rounds=1 checkpoint=saved/run.pgc");
    pgb_model *model = NULL;
    char warning[WARNING_BYTES] = "";
    ck_assert_int_eq(mkdir("saved", 0777), 0);
    pgb_params_set_warning(params, keep_warning, warning);
    MUST(pgb_train(params, data, NULL, remove_folder, NULL, &model, &error));
    ck_assert(strstr(warning, "checkpoint was not written") && strstr(warning, "saved/run.pgc"));
    ck_assert(model && model->tree_count == 1);
    pgb_model_free(model);
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_checkpoint_tests(void)
{
    on_each_device(a_run_resumes_after_any_round_on_any_device_budget_or_paging);
    on_each_device(so_does_a_ranking_of_sparse_rows_with_categories);
    once(damage_to_any_byte_is_refused);
    once(a_checkpoint_that_fails_warns_and_is_tried_again);
    once(a_last_checkpoint_that_fails_does_not_cost_the_model);
}
