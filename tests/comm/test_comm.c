/* Tests that any number of processes give one process's model and metrics, and fail together. */
#include <unistd.h>

#include "faults.h"
#include "samples.h"
#include "thread_ranks.h"

enum {
    ROUNDS = 4,
    MOST_SHARDS = 6,
};

struct member {
    int device;
    pgb_params *params;
    const char *paths[MOST_SHARDS];
    size_t path_count;
    bool opens_alone; /* opens its data without the communicator, then calls pgb_data_share */

    char *model;
    size_t model_bytes;
    double scores[PGB_MAX_METRICS];
    uint64_t rounds_done;
    uint64_t own_rows;
    uint64_t passes;
    bool grew_sample;
    double rate;
};

struct job {
    uint32_t processes;
    struct member *members;
    struct member room[MAX_RANKS];
};

static pgb_status open_rows(struct rank_context *self, const struct member *member, pgb_data **own,
                            pgb_data **data)
{
    const pgb_source source = {
        .size = sizeof source, .paths = member->paths, .path_count = member->path_count};
    pgb_params_set_team(member->params, member->opens_alone ? NULL : self->comm);
    if (!member->opens_alone)
        return pgb_data_open(member->params, &source, NULL, data, &self->error);
    if (member->path_count > 0)
        PGB_TRY(pgb_data_open(member->params, &source, NULL, own, &self->error));
    pgb_params_set_team(member->params, self->comm);
    return pgb_data_share(self->comm, *own, data, &self->error);
}

static pgb_status boost(struct rank_context *self, struct member *member, const pgb_data *data,
                        pgb_trainer **made)
{
    PGB_TRY(pgb_trainer_create(member->params, made, &self->error));
    pgb_trainer *trainer = *made;
    prepare_device(trainer->backend, member->device);
    PGB_TRY(pgb_trainer_add_validation(trainer, NULL, data, &self->error));
    PGB_TRY(pgb_trainer_start(trainer, data, &self->error));
    const uint64_t first_size = trainer->sampler.reservoir.own_size;
    const pgb_status status = pgb_trainer_run(trainer, NULL, NULL, &self->error);
    member->rounds_done = trainer->history.rounds;
    PGB_TRY(status);
    member->own_rows = trainer->data.rows;
    member->passes = trainer->data.passes;
    member->rate = trainer->rate;
    member->grew_sample = trainer->sampler.reservoir.own_size > first_size;
    memcpy(member->scores, pgb_trainer_metrics(trainer, member->rounds_done - 1),
           trainer->history.score_count * sizeof(double));
    struct pgb_output output = {0};
    free(member->model);
    member->model = NULL;
    output.stream = open_memstream(&member->model, &member->model_bytes);
    if (!output.stream)
        return PGB_OUT_OF_MEMORY(&self->error);
    const pgb_status put =
        pgb_model_write(&trainer->model, trainer->model.tree_count, &output, &self->error);
    pgb_output_close(&output);
    return put;
}

static pgb_status train(struct rank_context *self, const void *context)
{
    struct member *member = &((const struct job *)context)->members[self->rank];
    pgb_data *own = NULL;
    pgb_data *data = NULL;
    pgb_trainer *trainer = NULL;
    pgb_status status = open_rows(self, member, &own, &data);
    if (status == PGB_OK)
        status = boost(self, member, data, &trainer);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    pgb_data_free(own);
    return status;
}

/* Sets up a job whose ranks all read `path`, if given. Rank 0 runs on `device`, and odd ranks on
 * STAGED_CPU. The other ranks use the GPU if `device` is GPU, and otherwise the CPU. */
static void plan_job(struct job *job, uint32_t processes, int device, const char *settings,
                     const char *path)
{
    *job = (struct job){.processes = processes, .members = job->room};
    for (uint32_t rank = 0; rank < processes; rank++) {
        const int other = rank % 2 ? STAGED_CPU : device == GPU ? GPU : CPU;
        struct member *member = &job->members[rank];
        *member = (struct member){
            .device = rank ? other : device, .paths = {path}, .path_count = path != NULL};
        member->params = params_of("rounds=%d max_depth=4 threads=1 scratch=. device=%s %s", ROUNDS,
                                   member->device == GPU ? "cuda" : "cpu", settings);
    }
}

static void set(const struct job *job, uint32_t rank, const char *name, const char *value)
{
    MUST(pgb_params_set(job->members[rank].params, name, value, &error));
}

static pgb_status run(const struct job *job)
{
    return run_ranks(job->processes, train, job);
}

/* Gives a STAGED_CPU rank the smallest GPU budget that works, as named by the error message. */
static void give_smallest_budget(const struct job *job, uint32_t rank)
{
    char size[32];
    set(job, rank, "gpu_memory", "1");
    REFUSED(run(job), PGB_ERROR_MEMORY, "the smallest that works is gpu_memory=");
    ck_assert(sscanf(strrchr(error.message, '='), "=%31s", size) == 1);
    set(job, rank, "gpu_memory", size);
}

static void close_job(struct job *job)
{
    for (uint32_t rank = 0; rank < job->processes; rank++) {
        pgb_params_free(job->members[rank].params);
        free(job->members[rank].model);
    }
}

static void check_same(const struct job *job, const struct job *alone, const char *settings)
{
    const struct member *wanted = alone->members;
    uint64_t rows = 0;
    for (const struct member *got = job->members; got < job->members + job->processes; got++) {
        ck_assert_msg(got->model_bytes == wanted->model_bytes &&
                          memcmp(got->model, wanted->model, got->model_bytes) == 0,
                      "%s in %u processes", settings, job->processes);
        ck_assert_mem_eq(got->scores, wanted->scores, sizeof got->scores);
        rows += got->own_rows;
    }
    ck_assert_uint_eq(rows, wanted->own_rows);
}

static void run_alone(struct job *alone, const char *settings, const char *path)
{
    plan_job(alone, 1, CPU, settings, path);
    MUST(run(alone));
}

static const struct {
    const char *settings;
    uint32_t classes;
} JOBS[] = {
    {"objective=binary:logistic eval_metric=auc,aucpr,logloss colsample_bynode=0.5", 2},
    {"objective=binary:logistic subsample=0.1 eval_metric=auc", 2},
    {"objective=multi:softprob subsample=0.3 trees_per_pass=3 sampler=goss eval_metric=auc", 3},
    {"objective=reg:quantileerror quantile_alpha=0.2,0.9 subsample=0.4 trees_per_pass=2", 1000},
    {"subsample=0.5 sampler=uniform trees_per_pass=auto uncertainty=true", 1000},
    {"objective=reg:absoluteerror subsample=0.5 num_parallel_tree=2 rounds=2", 1000},
    {"grow_policy=lossguide max_leaves=9 max_depth=0 subsample=0.0005", 1000},
    {"objective=binary:logistic eta=3 early_stopping_rounds=1", 2},
    {"objective=survival:cox rate_drop=0.5", 1000},
    {"objective=reg:normal subsample=0.5", 1000},
};

/* JOBS[2] has fewer pages than processes, so some process gets no rows. */
START_TEST(processes_on_any_devices_and_budgets_make_the_model_of_one)
{
    static const uint32_t sizes[] = {2, 3, 5};
    for (size_t i = 0; i < PGB_COUNT_OF(JOBS); i++) {
        struct table table = make_table(i, 6001, 9, JOBS[i].classes, i % 3 == 2);
        struct job alone;
        struct job job;
        pack_table(&table, i % 2 ? "page_size=4K" : "page_size=24K", "rows.pgb");
        run_alone(&alone, JOBS[i].settings, "rows.pgb");
        plan_job(&job, sizes[i % 3], _i, JOBS[i].settings, "rows.pgb");
        if (i % 4 != 2)
            give_smallest_budget(&job, 1);
        MUST(run(&job));
        check_same(&job, &alone, JOBS[i].settings);
        if (i == 2)
            ck_assert(job.members[0].own_rows * job.members[1].own_rows * job.members[2].own_rows *
                          job.members[3].own_rows * job.members[4].own_rows ==
                      0);
        close_job(&job);
        close_job(&alone);
        free_table(&table);
    }
}
END_TEST

/* Rank 1's rows have such large weights that they make up nearly all of the sample. */
START_TEST(a_process_with_more_than_its_part_of_the_sample_makes_room)
{
    static const char *const samplers[] = {"subsample=0.15", "subsample=0.2 sampler=goss"};
    struct table table = make_table(3, 20000, 5, 1000, true);
    for (size_t row = 0; row < table.rows; row++)
        table.weights[row] = row / 4000 == 1 ? 1000 : 1;
    pack_table(&table, "page_size=4K", "rows.pgb");
    for (size_t i = 0; i < 2 * PGB_COUNT_OF(samplers); i++) {
        struct job alone;
        struct job job;
        run_alone(&alone, samplers[i / 2], "rows.pgb");
        plan_job(&job, 5, _i, samplers[i / 2], "rows.pgb");
        if (i % 2)
            give_smallest_budget(&job, 1);
        MUST(run(&job));
        check_same(&job, &alone, samplers[i / 2]);
        ck_assert(job.members[1].grew_sample && !job.members[2].grew_sample);
        ck_assert(i % 2 || job.members[1].passes <= alone.members->passes + 3);
        close_job(&job);
        close_job(&alone);
    }
    free_table(&table);
}
END_TEST

/* Rising, falling and periodic gradients vary the order in which rows enter GOSS's top set. */
START_TEST(goss_finds_the_sample_of_one_process_in_any_order_of_gradients)
{
    static const char *const shares[] = {"subsample=0.05 top_rate=0.045", "subsample=0.1",
                                         "subsample=0.03 top_rate=0.0001"};
    struct table table = make_table(4, 20000, 2, 1000, false);
    for (size_t i = 0; i < 3 * PGB_COUNT_OF(shares); i++) {
        size_t order = i / PGB_COUNT_OF(shares);
        const char *share = shares[i % PGB_COUNT_OF(shares)];
        for (size_t row = 0; row < table.rows; row++) {
            const size_t sizes[] = {row, table.rows - row, row % 3100};
            table.labels[row] = (float)sizes[order] * (row % 2 ? 1.0F : -1.0F);
        }
        char settings[128];
        snprintf(settings, sizeof settings, "sampler=goss rounds=2 %s", share);
        struct job alone;
        struct job job;
        pack_table(&table, "page_size=4K", "rows.pgb");
        run_alone(&alone, settings, "rows.pgb");
        ck_assert_uint_eq(alone.members->passes, 2 + 1);
        plan_job(&job, 3 + i % 2, CPU, settings, "rows.pgb");
        MUST(run(&job));
        check_same(&job, &alone, settings);
        close_job(&job);
        close_job(&alone);
    }
    free_table(&table);
}
END_TEST

static void pack_part(const struct sample *sample, size_t first, size_t end, const char *like,
                      const char *path)
{
    char settings[128];
    snprintf(settings, sizeof settings, KINDS " page_size=16K %s%s", like ? "like=" : "max_bin=257",
             like ? like : "");
    pgb_packer *packer = create_packer(settings, FEATURES, true, path);
    pgb_row_batch batch = batch_of(sample, first, end - first, first % 2);
    batch.groups = sample->groups + first;
    MUST(pgb_packer_push(packer, &batch, &error));
    pgb_data_free(finish_packing(packer, path));
}

static const char *const SHARDS[] = {"0.pgb", "1.pgb", "2.pgb", "3.pgb", "4.pgb"};

/* Packs shards whose layouts differ from the first shard's. Missing values widen FLAG to 2 bits and
 * make FINE sparse, a label exceeds 255, new categories appear, and a tiny shard packs features
 * that are sparse in the others. */
static void pack_shards(struct sample *sample)
{
    size_t starts[] = {0, 1500, 1700, 1702, 3000, sample->table.rows};
    sample->plain = true;
    for (size_t i = 1; i < PGB_COUNT_OF(SHARDS); i++)
        while (sample->groups[starts[i]] == sample->groups[starts[i] - 1] ||
               starts[i] <= starts[i - 1])
            starts[i]++;
    for (size_t row = 0; row < sample->table.rows; row++) {
        float *values = sample->table.values + row * FEATURES;
        sample->table.labels[row] = fabsf(sample->table.labels[row]) + (row == 1600 ? 300.0F : 0);
        if (row < starts[1] && values[MANY_KINDS] >= 200)
            values[MANY_KINDS] = NAN;
        if (row >= starts[4] && row % 3 == 0)
            values[FLAG] = NAN;
        if (row >= starts[3] && row < starts[4] && row % 5 == 0)
            values[FINE] = NAN;
    }
    compress_rows(sample);
    for (size_t i = 0; i < PGB_COUNT_OF(SHARDS); i++)
        pack_part(sample, starts[i], starts[i + 1], i ? SHARDS[0] : NULL, SHARDS[i]);
    pack_part(sample, 0, sample->table.rows, SHARDS[0], "whole.pgb");
}

/* Assigns shards to ranks. `assignment` has one word of shard digits per rank; "-" means none. */
static void assign_shards(struct job *job, const char *assignment, bool opens_alone)
{
    for (struct member *member = job->members; *assignment; assignment++) {
        member->opens_alone = opens_alone;
        if (*assignment == ' ')
            member++;
        else if (*assignment != '-')
            member->paths[member->path_count++] = SHARDS[*assignment - '0'];
    }
}

START_TEST(shards_of_any_layout_are_the_file_of_all_their_rows_wherever_they_lie)
{
    static const struct {
        uint32_t processes;
        bool opens_alone;
        const char *assignment;
        const char *settings;
    } cases[] = {
        {1, false, "01234", "max_depth=6"},
        {3, false, "01234 01234 01234", "objective=rank:pairwise subsample=0.5 eval_metric=auc"},
        {2, false, "012 34", "subsample=0.3"},
        {5, true, "- 01 123 - 40",
         "objective=rank:pairwise lambdarank_pair_method=mean eval_metric=auc"},
        {2, false, "012 34", "objective=rank:pairwise lambdarank_unbiased=true eval_metric=auc"},
    };
    struct sample sample = make_sample(2, 4500, 9);
    pack_shards(&sample);
    for (size_t i = 0; i < PGB_COUNT_OF(cases); i++) {
        struct job alone;
        struct job job;
        run_alone(&alone, cases[i].settings, "whole.pgb");
        plan_job(&job, cases[i].processes, _i, cases[i].settings, NULL);
        assign_shards(&job, cases[i].assignment, cases[i].opens_alone);
        if (i == 2)
            give_smallest_budget(&job, 1);
        MUST(run(&job));
        check_same(&job, &alone, cases[i].assignment);
        close_job(&job);
        close_job(&alone);
    }
    free_sample(&sample);
}
END_TEST

START_TEST(the_smallest_budget_that_a_refusal_names_works_in_every_process)
{
    struct job job;
    char size[32];
    struct table table = make_table(1, 60000, 4, 2, false);
    pack_table(&table, "", "large.pgb");
    table.rows = 100;
    pack_table(&table, "like=large.pgb", "small.pgb");
    plan_job(&job, 2, CPU, "host_memory=1 rounds=1", "small.pgb");
    job.members[1].paths[0] = "large.pgb";
    job.members[1].device = CPU;
    REFUSED(run(&job), PGB_ERROR_MEMORY, "the smallest that works is host_memory=");
    ck_assert(sscanf(strrchr(error.message, '='), "=%31s", size) == 1);
    set(&job, 0, "host_memory", size);
    set(&job, 1, "host_memory", size);
    MUST(run(&job));
    close_job(&job);
    free_table(&table);
}
END_TEST

static void pack_small(size_t rows)
{
    struct table table = make_table(1, rows, 4, 2, false);
    pack_table(&table, "page_size=4K", "rows.pgb");
    free_table(&table);
}

static void count_lowered_rates(void *count, const char *line)
{
    *(int *)count += strstr(line, "to suit another process") != NULL;
}

START_TEST(the_least_budget_chooses_the_rate_for_all)
{
    struct job job;
    struct job alone;
    char settings[64];
    pack_small(60000);
    plan_job(&job, 3, CPU, "subsample=auto max_depth=2", "rows.pgb");
    set(&job, 1, "gpu_memory", "600K");
    int lowered[2] = {0};
    for (size_t rank = 0; rank < 2; rank++)
        pgb_params_set_log(job.members[rank].params, count_lowered_rates, &lowered[rank]);
    MUST(run(&job));
    ck_assert(job.members[0].rate < 1);
    ck_assert(lowered[0] == 1 && lowered[1] == 0);
    snprintf(settings, sizeof settings, "subsample=%.3g max_depth=2", job.members[0].rate);
    run_alone(&alone, settings, "rows.pgb");
    check_same(&job, &alone, settings);
    close_job(&job);
    close_job(&alone);
}
END_TEST

static int count_down(void *left)
{
    return (*(int *)left)-- == 0;
}

/* Each resumed run changes the number of processes, and cancels the last rank a little later. */
START_TEST(a_run_cancelled_in_one_process_stops_in_all_and_resumes_in_any_number)
{
    static const char job_settings[] = "objective=binary:logistic subsample=0.3 trees_per_pass=3";
    struct job alone;
    pack_small(3000);
    run_alone(&alone, job_settings, "rows.pgb");
    int attempts = 0;
    for (pgb_status status = PGB_ERROR_CANCELLED; status != PGB_OK; attempts++) {
        struct job job;
        const uint32_t last = 1 + (uint32_t)attempts % 2;
        int checks_left = attempts;
        plan_job(&job, last + 1, CPU, job_settings, "rows.pgb");
        for (uint32_t rank = 0; rank <= last; rank++) {
            set(&job, rank, "checkpoint", rank ? "absent/run.pgc" : "run.pgc");
            set(&job, rank, "resume", "true");
        }
        pgb_params_set_cancel(job.members[last].params, count_down, &checks_left);
        status = run(&job);
        ck_assert_msg(status == PGB_OK || status == PGB_ERROR_CANCELLED, "%s", error.message);
        ck_assert_uint_eq(job.members[0].rounds_done, job.members[last].rounds_done);
        if (status == PGB_OK)
            check_same(&job, &alone, job_settings);
        close_job(&job);
    }
    ck_assert_int_gt(attempts, 10);
    close_job(&alone);
}
END_TEST

/* Fails each allocation in turn, in whichever rank happens to make it. */
START_TEST(an_allocation_that_fails_in_any_process_ends_all_with_one_message)
{
    struct job job;
    struct job alone;
    pack_small(1000);
    run_alone(&alone, "subsample=0.5 rounds=1 max_depth=2", "rows.pgb");
    plan_job(&job, 2, CPU, "subsample=0.5 rounds=1 max_depth=2", "rows.pgb");
    job.members[1].opens_alone = job.members[0].opens_alone = true;
    job.members[0].path_count = 0;
    uint64_t call = 0;
    for (bool struck = true; struck;) {
        arm_fault(FAULT_ALLOCATION, ++call, false);
        const pgb_status status = run(&job);
        struck = disarm_fault();
        if (status == PGB_OK)
            check_same(&job, &alone, "a fault");
        else
            ck_assert_msg(struck && status == PGB_ERROR_MEMORY, "%s", error.message);
    }
    ck_assert_uint_gt(call, 100);
    close_job(&job);
    close_job(&alone);
}
END_TEST

START_TEST(processes_that_differ_are_refused_by_the_difference)
{
    static const struct {
        const char *name;
        const char *value;
        const char *words;
    } cases[] = {
        {"eta", "0.1", "process 2: its eta is 0.1, and process 0's is 0.3"},
        {"rounds", "9", "the processes differ in rounds"},
        {"xgb_model", "earlier.json", "the processes differ in xgb_model"},
    };
    struct job job;
    pack_small(1000);
    run_alone(&job, "", "rows.pgb");
    write_file("earlier.json", job.members->model, job.members->model_bytes);
    close_job(&job);
    for (size_t i = 0; i < PGB_COUNT_OF(cases); i++) {
        plan_job(&job, 3, CPU, "", "rows.pgb");
        set(&job, 2, cases[i].name, cases[i].value);
        REFUSED(run(&job), PGB_ERROR_USAGE, cases[i].words);
        close_job(&job);
    }

    plan_job(&job, 2, CPU, "checkpoint=run.pgc", "rows.pgb");
    set(&job, 1, "resume", "true");
    REFUSED(run(&job), PGB_ERROR_USAGE, "the processes are out of step");
    close_job(&job);

    plan_job(&job, 2, CPU, "", "absent.pgb");
    REFUSED(run(&job), PGB_ERROR_SYSTEM, "no process finds a file at absent.pgb");
    assign_shards(&job, "- -", true);
    job.members[0].path_count = job.members[1].path_count = 0;
    REFUSED(run(&job), PGB_ERROR_DATA, "no process has any rows");
    close_job(&job);
}
END_TEST

static pgb_status train_unshared(struct rank_context *self, const void *context)
{
    const struct member *member = &((const struct job *)context)->members[self->rank];
    pgb_data *data = NULL;
    pgb_model *model = NULL;
    PGB_TRY(pgb_data_load("rows.pgb", &data, &self->error));
    pgb_params_set_team(member->params, self->comm);
    const pgb_status status =
        pgb_train(member->params, data, NULL, NULL, NULL, &model, &self->error);
    pgb_model_free(model);
    pgb_data_free(data);
    return status;
}

static int fail_to_reduce(void *context, uint64_t *values, size_t count, pgb_reduction how)
{
    return 17;
}

static int fail_to_broadcast(void *context, void *bytes, size_t count, uint32_t root)
{
    return 18;
}

START_TEST(data_that_is_not_shared_and_a_broken_transport_are_refused)
{
    struct job job;
    pack_small(100);
    plan_job(&job, 2, CPU, "", NULL);
    REFUSED(run_ranks(2, train_unshared, &job), PGB_ERROR_USAGE,
            "rows.pgb was opened for 1 process, and the trainer has 2");
    close_job(&job);

    pgb_team *comm = NULL;
    pgb_collectives broken = {sizeof broken, 1, 2, NULL, fail_to_reduce, fail_to_broadcast, NULL};
    REFUSED(pgb_team_create(&broken, &comm, &error), PGB_ERROR_SYSTEM, "returned 17");
    broken.rank = 2;
    REFUSED(pgb_team_create(&broken, &comm, &error), PGB_ERROR_USAGE, "a rank below");
    ck_assert_ptr_null(comm);
}
END_TEST

void add_comm_tests(void)
{
    on_each_device(processes_on_any_devices_and_budgets_make_the_model_of_one);
    on_each_device(a_process_with_more_than_its_part_of_the_sample_makes_room);
    on_each_device(shards_of_any_layout_are_the_file_of_all_their_rows_wherever_they_lie);
    once(goss_finds_the_sample_of_one_process_in_any_order_of_gradients);
    once(the_smallest_budget_that_a_refusal_names_works_in_every_process);
    once(the_least_budget_chooses_the_rate_for_all);
    once(a_run_cancelled_in_one_process_stops_in_all_and_resumes_in_any_number);
    once(an_allocation_that_fails_in_any_process_ends_all_with_one_message);
    once(processes_that_differ_are_refused_by_the_difference);
    once(data_that_is_not_shared_and_a_broken_transport_are_refused);
}
