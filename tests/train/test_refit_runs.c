/* A refitted run gives the same model under any budget, process count and interruption. */
#include "mixed_table.h"
#include "thread_ranks.h"

enum {
    ROUNDS = 7,
    SHARED_ROUNDS = 3,
};

#define SHARED "trees_per_pass=3 "

static const struct job {
    const char *settings;
    uint32_t classes;
    enum extra extra;
    bool is_custom;
    bool has_huge_label;
} JOBS[] = {
    {SHARED MONOTONE " max_cat_to_onehot=4 colsample_bynode=0.7", .classes = 10},
    {SHARED "uncertainty=true grow_policy=lossguide max_leaves=5 sampler=goss", .classes = 10},
    {SHARED "objective=reg:absoluteerror refit=leaves", .classes = 100},
    {SHARED "objective=reg:quantileerror quantile_alpha=0.2,0.9", .classes = 100},
    {SHARED "objective=survival:aft", .classes = 10, .extra = UPPER_LABELS},
    {SHARED "objective=multi:softprob", .classes = 3},
    {SHARED "objective=binary:logistic", .classes = 2, .extra = BASE_MARGINS},
    {SHARED "objective=reg:absoluteerror xgb_model=initial.json", .classes = 100},
    {SHARED MISSES_A_ROW " " MONOTONE, .classes = 10, .has_huge_label = true},
    {"objective=rank:ndcg", .classes = 4, .extra = GROUPS},
    {"num_parallel_tree=2 objective=reg:absoluteerror", .classes = 100},
    {"eta=0.5", .classes = 10, .is_custom = true},
};

/* A custom objective: the pseudo-Huber loss. */
static int pseudo_huber(void *context, const pgb_objective_batch *batch)
{
    for (size_t row = 0; row < batch->rows; row++) {
        const float residual = batch->margins[row] - batch->labels[row];
        batch->hessians[row] = 1 / sqrtf(1 + residual * residual);
        batch->gradients[row] = residual * batch->hessians[row];
    }
    return 0;
}

static pgb_params *job_params(const struct job *job, int device, const char *more)
{
    return params_of("device=%s threads=1 scratch=. subsample=0.2 max_depth=3 rounds=%d %s %s",
                     device == GPU ? "cuda" : "cpu", ROUNDS, job->settings, more);
}

static pgb_status start_with(const struct job *job, int device, const pgb_params *params,
                             const pgb_data *data, pgb_trainer **trainer, pgb_error *failure)
{
    PGB_TRY(pgb_trainer_create(params, trainer, failure));
    prepare_device((*trainer)->backend, device);
    PGB_TRY(
        pgb_trainer_set_objective(*trainer, job->is_custom ? pseudo_huber : NULL, NULL, failure));
    return pgb_trainer_start(*trainer, data, failure);
}

static pgb_trainer *start(const struct job *job, int device, const pgb_data *data, const char *more)
{
    pgb_params *params = job_params(job, device, more);
    pgb_trainer *trainer = NULL;
    MUST(start_with(job, device, params, data, &trainer, &error));
    pgb_params_free(params);
    return trainer;
}

/* Steps to ROUNDS, whatever the trainer's own `rounds` is, and saves the model. */
static pgb_status finish(pgb_trainer *trainer, const char *path, pgb_error *failure)
{
    while (trainer->history.rounds < ROUNDS)
        PGB_TRY(pgb_trainer_step(trainer, failure));
    return pgb_model_save(&trainer->model, path, failure);
}

/* Finishes and frees the trainer, and checks that it made wanted.json. Returns its passes. */
static uint64_t check_finish(pgb_trainer *trainer, const struct job *job, const char *how)
{
    MUST(finish(trainer, "got.json", &error));
    ck_assert_msg(same_files("got.json", "wanted.json"), "%s: another model with %s", job->settings,
                  how);
    const uint64_t passes = trainer->data.passes;
    pgb_trainer_free(trainer);
    return passes;
}

/* Packs the job's rows, and trains wanted.json in one go on the CPU with ample memory. */
static pgb_data *prepare_job(const struct job *job)
{
    struct table table = make_mixed_table(1, MAX_ROWS, job->classes);
    if (job->has_huge_label)
        add_huge_label(&table);
    pgb_data *data = pack_mixed_table(&table, job->extra);
    free_table(&table);
    if (strstr(job->settings, "initial.json")) {
        pgb_trainer *initial = start(&JOBS[2], CPU, data, "seed=1");
        MUST(finish(initial, "initial.json", &error));
        pgb_trainer_free(initial);
    }
    pgb_trainer *trainer = start(job, CPU, data, "");
    MUST(finish(trainer, "wanted.json", &error));
    ck_assert_uint_gt(trainer->model.node_count, 5 * trainer->model.tree_count);
    pgb_trainer_free(trainer);
    return data;
}

struct setting {
    char text[64];
};

/* Returns a gpu_memory setting: the least that one process needs for `job`, plus `extra_bytes`. */
static struct setting smallest_gpu_memory(const struct job *job, int device, const pgb_data *data,
                                          size_t extra_bytes)
{
    pgb_params *params = job_params(job, device, "gpu_memory=1");
    pgb_trainer *trainer = NULL;
    REFUSED(start_with(job, device, params, data, &trainer, &error), PGB_ERROR_MEMORY, "smallest");
    struct setting setting;
    snprintf(setting.text, sizeof setting.text, "gpu_memory=%zu",
             (size_t)trainer->least.gpu_bytes + extra_bytes);
    pgb_trainer_free(trainer);
    pgb_params_free(params);
    return setting;
}

START_TEST(a_refit_in_many_passes_gives_the_model_of_one)
{
    const int device = _i == CPU ? STAGED_CPU : _i;
    for (const struct job *job = JOBS; job < JOBS + PGB_COUNT_OF(JOBS); job++) {
        pgb_data *data = prepare_job(job);
        const uint64_t passes = check_finish(start(job, _i, data, ""), job, "ample memory");
        const struct setting budget = smallest_gpu_memory(job, device, data, 0);
        pgb_trainer *trainer = start(job, device, data, budget.text);
        ck_assert_uint_gt(check_finish(trainer, job, budget.text), passes);
        pgb_data_free(data);
    }
}
END_TEST

struct ranks {
    const struct job *job;
    pgb_params *params[MAX_RANKS];
    uint64_t *own_rows;
};

static struct setting rank_path(uint32_t rank)
{
    struct setting path;
    snprintf(path.text, sizeof path.text, "rank%u.json", rank);
    return path;
}

static pgb_status train_rank(struct rank_context *self, const void *context)
{
    const struct ranks *ranks = context;
    pgb_params *params = ranks->params[self->rank];
    pgb_data *data = NULL;
    pgb_trainer *trainer = NULL;
    pgb_params_set_team(params, self->comm);
    pgb_status status = pgb_data_open(params, ONE_FILE("rows.pgb"), NULL, &data, &self->error);
    if (status == PGB_OK)
        status = start_with(ranks->job, self->rank % 2 ? STAGED_CPU : CPU, params, data, &trainer,
                            &self->error);
    if (status == PGB_OK) {
        ranks->own_rows[self->rank] = trainer->data.rows;
        status = finish(trainer, rank_path(self->rank).text, &self->error);
    }
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    return status;
}

/* There is one process more than there are pages. In every other job, one has little memory. */
START_TEST(several_processes_refit_to_the_model_of_one)
{
    for (size_t i = 0; i < PGB_COUNT_OF(JOBS); i++) {
        pgb_data *data = prepare_job(&JOBS[i]);
        const uint32_t processes = (uint32_t)data->pagefile.page_count + 1;
        ck_assert(processes >= 3 && processes <= MAX_RANKS);
        const size_t reducer_bytes = (size_t)processes * PGB_BYTE_VALUES * sizeof(struct pgb_sum);
        const struct setting budget =
            smallest_gpu_memory(&JOBS[i], STAGED_CPU, data, reducer_bytes);
        uint64_t own_rows[MAX_RANKS];
        struct ranks ranks = {.job = &JOBS[i], .own_rows = own_rows};
        for (uint32_t rank = 0; rank < processes; rank++)
            ranks.params[rank] =
                job_params(&JOBS[i], CPU, rank == 1 && i % 2 == 0 ? budget.text : "");
        MUST(run_ranks(processes, train_rank, &ranks));
        uint64_t fewest_rows = MAX_ROWS;
        for (uint32_t rank = 0; rank < processes; rank++) {
            ck_assert_msg(same_files(rank_path(rank).text, "wanted.json"),
                          "%s: another model in process %u", JOBS[i].settings, rank);
            fewest_rows = pgb_min(fewest_rows, own_rows[rank]);
            pgb_params_free(ranks.params[rank]);
        }
        ck_assert_uint_eq(fewest_rows, 0);
        pgb_data_free(data);
    }
}
END_TEST

#define RESUME "checkpoint=run.pgc resume=true"

/* Each trainer adds one round to the checkpoint, so every round is resumed after. With `finishes`,
 * that round is also the last that the trainer was asked for. */
static void check_round_by_round(const struct job *job, int device, const pgb_data *data,
                                 bool finishes)
{
    for (int round = 1; round < ROUNDS; round++) {
        struct setting more;
        snprintf(more.text, sizeof more.text, RESUME " rounds=%d", finishes ? round : ROUNDS);
        pgb_trainer *trainer = start(job, device, data, more.text);
        ck_assert_uint_eq(trainer->resumed_rounds, round - 1);
        MUST(pgb_trainer_step(trainer, &error));
        MUST(pgb_trainer_checkpoint(trainer, &error));
        pgb_trainer_free(trainer);
    }
    check_finish(start(job, device, data, RESUME), job, finishes ? "raised rounds" : "resuming");
    ck_assert_int_eq(remove("run.pgc"), 0);
}

START_TEST(a_refitted_run_resumes_after_any_round_to_the_same_model)
{
    for (const struct job *job = JOBS; job < JOBS + PGB_COUNT_OF(JOBS); job++) {
        pgb_data *data = prepare_job(job);
        check_round_by_round(job, _i, data, false);
        check_round_by_round(job, _i, data, true);
        pgb_data_free(data);
    }
}
END_TEST

/* The last round is inside the first sample, at its end, and at the start of the second. */
START_TEST(stepping_past_the_last_round_gives_the_model_of_a_longer_run)
{
    for (const struct job *job = JOBS; job < JOBS + PGB_COUNT_OF(JOBS); job++) {
        pgb_data *data = prepare_job(job);
        for (int rounds = SHARED_ROUNDS - 1; rounds <= SHARED_ROUNDS + 1; rounds++) {
            struct setting more;
            snprintf(more.text, sizeof more.text, "rounds=%d", rounds);
            check_finish(start(job, _i, data, more.text), job, more.text);
        }
        pgb_data_free(data);
    }
}
END_TEST

static int count_down(void *context)
{
    int64_t *calls_left = context;
    return (*calls_left)-- <= 0;
}

/* Uncertainty gives each refit several passes, so most of the cancellations fall inside one. */
START_TEST(a_run_that_is_cancelled_in_a_refit_resumes_to_the_same_model)
{
    const struct job *job = &JOBS[1];
    pgb_data *data = prepare_job(job);
    pgb_params *params = job_params(job, _i, RESUME);
    int64_t calls_left = 0;
    pgb_params_set_cancel(params, count_down, &calls_left);
    int cancelled_in_refit = 0;
    pgb_status status = PGB_ERROR_CANCELLED;
    for (int64_t calls = 0; status == PGB_ERROR_CANCELLED; calls += 5) {
        pgb_trainer *trainer = NULL;
        calls_left = INT64_MAX;
        MUST(start_with(job, _i, params, data, &trainer, &error));
        calls_left = calls;
        status = pgb_trainer_run(trainer, NULL, NULL, &error);
        cancelled_in_refit += trainer->grown_rounds == trainer->final_rounds + SHARED_ROUNDS;
        pgb_trainer_free(trainer);
        check_finish(start(job, _i, data, RESUME), job, "cancelling");
        remove("run.pgc");
    }
    MUST(status);
    ck_assert_int_gt(cancelled_in_refit, 1);
    pgb_params_free(params);
    pgb_data_free(data);
}
END_TEST

void add_refit_run_tests(void)
{
    on_each_device(a_refit_in_many_passes_gives_the_model_of_one);
    once(several_processes_refit_to_the_model_of_one);
    on_each_device(a_refitted_run_resumes_after_any_round_to_the_same_model);
    on_each_device(stepping_past_the_last_round_gives_the_model_of_a_longer_run);
    on_each_device(a_run_that_is_cancelled_in_a_refit_resumes_to_the_same_model);
}
