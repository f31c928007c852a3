/* Fault injection. For each kind of system call, a job runs with the first such call failing, then
 * the second, and so on. It must produce the right output, or fail with a message and keep the old
 * output, and must leak no descriptor, thread or file. The sanitized build finds heap leaks. */
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "faults.h"
#include "jobs.h"
#include "samples.h"

static const char OLD[] = "what was here before";

/* A job's inputs, which are prepared before any fault is injected. */
struct job_inputs {
    pgb_params *params;
    const char *input;
    struct sample sample;
};

typedef pgb_status job_fn(const struct job_inputs *inputs);

static pgb_status pack(const struct job_inputs *inputs)
{
    return pgb_pack(inputs->params, ONE_FILE(inputs->input), "out", &error);
}

static pgb_status push(const struct job_inputs *inputs)
{
    const pgb_row_batch sparse = batch_of(&inputs->sample, 0, 200, true);
    const pgb_row_batch dense = batch_of(&inputs->sample, 200, 100, false);
    pgb_packer *packer = NULL;
    pgb_status status = pgb_packer_create(
        inputs->params, FEATURES, inputs->sample.table.weights != NULL, "out", &packer, &error);
    if (status == PGB_OK)
        status = pgb_packer_push(packer, &sparse, &error);
    if (status == PGB_OK)
        status = pgb_packer_push(packer, &dense, &error);
    if (status == PGB_OK)
        status = pgb_packer_finish(packer, &error);
    pgb_packer_free(packer);
    return status;
}

/* Trains and saves a model. If `rounds` is nonzero, stops after that many and saves a
 * checkpoint. */
static pgb_status train_for(const pgb_params *params, const char *input, int rounds)
{
    pgb_data *data = NULL;
    pgb_trainer *trainer = NULL;
    pgb_model *model = NULL;
    pgb_status status = pgb_trainer_create(params, &trainer, &error);
    if (status == PGB_OK)
        status = pgb_data_open(params, ONE_FILE(input), NULL, &data, &error);
    if (status == PGB_OK)
        status = pgb_trainer_add_validation(trainer, NULL, data, &error);
    if (status == PGB_OK)
        status = pgb_trainer_start(trainer, data, &error);
    for (int round = 0; status == PGB_OK && round < rounds; round++)
        status = pgb_trainer_step(trainer, &error);
    if (status == PGB_OK)
        status = rounds ? pgb_trainer_checkpoint(trainer, &error)
                        : pgb_trainer_run(trainer, NULL, NULL, &error);
    if (status == PGB_OK && !rounds)
        status = pgb_trainer_save_report(trainer, "/dev/null", &error);
    if (status == PGB_OK && !rounds)
        status = pgb_trainer_model(trainer, &model, &error);
    if (status == PGB_OK && !rounds)
        status = pgb_model_save(model, "out", &error);
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    return status;
}

static pgb_status train(const struct job_inputs *inputs)
{
    return train_for(inputs->params, inputs->input, 0);
}

static pgb_status stop_and_resume(const struct job_inputs *inputs)
{
    PGB_TRY(train_for(inputs->params, inputs->input, 1));
    return train(inputs);
}

static pgb_status predict(const struct job_inputs *inputs)
{
    pgb_model *model = NULL;
    pgb_predictor *predictor = NULL;
    pgb_status status = pgb_model_load(inputs->params, "model.json", &model, &error);
    if (status == PGB_OK)
        status = pgb_predictor_create(inputs->params, model, &predictor, &error);
    if (status == PGB_OK)
        status = pgb_predictor_write_csv(predictor, inputs->params, ONE_FILE(inputs->input), "out",
                                         &error);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    return status;
}

static pgb_status evaluate(const struct job_inputs *inputs)
{
    pgb_model *model = NULL;
    pgb_data *like = NULL;
    pgb_data *data = NULL;
    pgb_status status = pgb_model_load(inputs->params, "model.json", &model, &error);
    if (status == PGB_OK)
        status = pgb_data_like_model(model, &like, &error);
    if (status == PGB_OK)
        status = pgb_data_open(inputs->params, ONE_FILE(inputs->input), like, &data, &error);
    if (status == PGB_OK)
        status = pgb_evaluate_csv(inputs->params, model, data, "out", &error);
    pgb_data_free(data);
    pgb_data_free(like);
    pgb_model_free(model);
    return status;
}

static pgb_status cross_validate(const struct job_inputs *inputs)
{
    pgb_data *data = NULL;
    pgb_cv *cv = NULL;
    pgb_status status = pgb_data_open(inputs->params, ONE_FILE(inputs->input), NULL, &data, &error);
    if (status == PGB_OK)
        status = pgb_cross_validate(inputs->params, data, NULL, NULL, &cv, &error);
    if (status == PGB_OK)
        status = pgb_cv_write_predictions(cv, inputs->params, "out", &error);
    pgb_cv_free(cv);
    pgb_data_free(data);
    return status;
}

static pgb_status copy_model(const struct job_inputs *inputs)
{
    pgb_model *models[2] = {NULL};
    char *buffer = NULL;
    size_t length = 0;
    pgb_status status = pgb_model_load(inputs->params, inputs->input, &models[0], &error);
    if (status == PGB_OK)
        status = pgb_model_save_buffer(models[0], &buffer, &length, &error);
    if (status == PGB_OK)
        status = pgb_model_load_buffer(inputs->params, buffer, length, &models[1], &error);
    if (status == PGB_OK)
        status = pgb_model_save(models[1], "out", &error);
    pgb_buffer_free(buffer);
    pgb_model_free(models[0]);
    pgb_model_free(models[1]);
    return status;
}

static pgb_status verify_and_plan(const struct job_inputs *inputs)
{
    pgb_data *data = NULL;
    pgb_status status = pgb_data_load(inputs->input, &data, &error);
    if (status == PGB_OK)
        status = pgb_data_verify(inputs->params, data, NULL, NULL, &error);
    if (status == PGB_OK)
        status = pgb_forecast(inputs->params, (const pgb_data *const *)&data, 1, PGB_FORMAT_JSON,
                              "out", &error);
    pgb_data_free(data);
    return status;
}

#define CLASSES "objective=multi:softprob max_depth=2 "
#define CHECKPOINTS "checkpoint=run.pgc checkpoint_interval=0 resume=true "

static const struct {
    job_fn *run;
    const char *input;
    const char *settings;
    bool computes;
    bool has_min_budget; /* whether to use the minimum budget, so that the job streams and spills */
} JOBS[] = {
    {train, "data.pgb", CLASSES "rounds=2 subsample=0.5 eval_metric=auc", true, true},
    {train, "parts", CLASSES "rounds=1 label=y xgb_model=model.json monotone_constraints=a:1", true,
     false},
    {stop_and_resume, "data.pgb", CLASSES CHECKPOINTS "rounds=2 subsample=0.5 trees_per_pass=2",
     true, false},
    {predict, "parts", "output=shap", true, false},
    {predict, "data.pgb", "output=label", true, false},
    {evaluate, "data.pgb", "holdout_from=a=60", true, false},
    {cross_validate, "data.pgb", "label=a holdout_by=b folds=2 rounds=1 max_depth=1 drop=b id=b",
     false, false},
    {pack, "parts", "label=y weight=b page_size=4K", false, false},
    {pack, "parts", "label=y like=data.pgb", false, false},
    {pack, "table.svm", "", false, false},
    {pack, "table.npy", "label=0", false, false},
    {push, NULL, KINDS, false, false},
    {copy_model, "model.json", "", false, false},
    {verify_and_plan, "data.pgb", CLASSES, false, false},
};

/* Writes a table as two CSV files in "parts", the second one gzipped. */
static void write_parts(void)
{
    static const char *const words[] = {"east", "north", "south"};
    uint64_t seed = 1;
    ck_assert_int_eq(mkdir("parts", 0777), 0);
    for (int part = 0; part < 2; part++) {
        gzFile file = gzopen(part ? "parts/1.csv.gz" : "parts/0.csv", part ? "w" : "wT");
        gzputs(file, "a,b,c,y\n");
        for (int row = 0; row < 500; row++) {
            const uint32_t a = random_below(&seed, 90);
            const uint32_t c = random_below(&seed, 3);
            gzprintf(file, "%u,%u,%s,%s\n", a, random_below(&seed, 9), words[c],
                     words[(a / 30 + c) % 3]);
        }
        ck_assert_int_eq(gzclose(file), Z_OK);
    }
}

static void write_inputs(void)
{
    static const char svm[] = "1 qid:1 1:2 7:3\n0 qid:1 2:1\n2 qid:5 1:4 30:1\n";
    static const char npy[10 + 60 + 6] = "\x93NUMPY\1\0\x3c\0{'descr': '|u1', 'fortran_order': "
                                         "False, 'shape': (3, 2), }\n\1\2\3\4\5\6";
    write_file("table.svm", svm, strlen(svm));
    write_file("table.npy", npy, sizeof npy);
    write_parts();
    pgb_params *params = params_of("label=y keep=a,b page_size=4K device=cpu rounds=1 " CLASSES);
    MUST(pgb_pack(params, ONE_FILE("parts"), "data.pgb", &error));
    MUST(train_for(params, "data.pgb", 0));
    ck_assert_int_eq(rename("out", "model.json"), 0);
    pgb_params_free(params);
}

int simulated_gpu;
_Atomic int gpus_opened;
const struct pgb_gpu_probe *failed_probe;

WRAP(struct pgb_backend *, pgb_cuda_open, int device, struct pgb_gpu_probe *probe)
{
    if (failed_probe) {
        *probe = *failed_probe;
        return NULL;
    }
    gpus_opened++;
    return simulated_gpu ? open_device(simulated_gpu) : real_pgb_cuda_open(device, probe);
}

WRAP(int, pgb_cuda_locate, const void *address)
{
    return simulated_gpu ? 0 : real_pgb_cuda_locate(address);
}

static struct job_inputs prepare_inputs(size_t job, int device)
{
    uint64_t budget = 64 * PGB_MIB;
    if (JOBS[job].has_min_budget) {
        pgb_data *data = NULL;
        char settings[256];
        snprintf(settings, sizeof settings, "threads=2 %s", JOBS[job].settings);
        MUST(pgb_data_load(JOBS[job].input, &data, &error));
        budget = smallest_budget(device, settings, "", (pgb_data *const[]){data, data});
        pgb_data_free(data);
    }
    return (struct job_inputs){
        .params = params_of("threads=2 scratch=. %s %s=%zu", JOBS[job].settings,
                            device == GPU ? "device=cuda gpu_memory" : "device=cpu host_memory",
                            (size_t)budget),
        .input = JOBS[job].input,
        .sample = make_sample(1, 300, 10),
    };
}

static bool names_cause(enum fault fault)
{
    static const char *const causes[FAULT_COUNT][2] = {
        [FAULT_ALLOCATION] = {"out of host memory", "Cannot allocate memory"},
        [FAULT_THREAD] = {"cannot start a thread"},
        [FAULT_INTERRUPTED] = {"Interrupted system call"},
        [FAULT_AGAIN] = {"Resource temporarily unavailable"},
        [FAULT_READ] = {"Input/output error"},
        [FAULT_WRITE] = {"No space left", "out of host memory"}, /* to a file, or a buffer */
        [FAULT_SYNC] = {"Input/output error"},
        [FAULT_NAME] = {"Too many open files", "No space left"},
        [FAULT_DEVICE] = {"unknown error"},
    };
    for (int i = 0; i < 2; i++)
        if (causes[fault][i] && strstr(error.message, causes[fault][i]))
            return true;
    return false;
}

static bool file_equals(const char *path, const void *bytes, size_t count)
{
    const struct bytes file = read_file(path);
    const bool same = file.count == count && memcmp(file.at, bytes, count) == 0;
    free(file.at);
    return same;
}

/* If a failed run left a checkpoint, checks that resuming from it gives the expected model. */
static void check_checkpoint(const struct job_inputs *inputs, struct bytes wanted)
{
    if (access("run.pgc", F_OK) != 0)
        return;
    arm_fault(FAULT_THREAD, UINT64_MAX, false);
    const pgb_status status = train(inputs);
    disarm_fault();
    MUST(status);
    ck_assert(file_equals("out", wanted.at, wanted.count));
}

/* Runs a job repeatedly, injecting `fault` at each call in turn. Returns the runs that hit it. */
static uint64_t inject_at_each_call(size_t job, const struct job_inputs *inputs, enum fault fault,
                                    bool persistent, struct bytes wanted)
{
    const int descriptors = entries_in("/proc/self/fd");
    const int files = entries_in(".");
    for (uint64_t call = 1;; call++) {
        write_file("out", OLD, sizeof OLD);
        error = (pgb_error){""};
        arm_fault(fault, call, persistent);
        const pgb_status status = JOBS[job].run(inputs);
        const int threads = unjoined_threads();
        const bool hit = disarm_fault();

        char what[sizeof error.message + 64];
        snprintf(what, sizeof what, "job %zu, fault %d%s at call %zu: %s", job, fault,
                 persistent ? ", lasting," : "", (size_t)call, error.message);
        if (status == PGB_OK) {
            ck_assert_msg(file_equals("out", wanted.at, wanted.count), "wrong output: %s", what);
        } else {
            ck_assert_msg(hit && names_cause(fault), "wrong failure: %s", what);
            ck_assert_msg(file_equals("out", OLD, sizeof OLD), "the old output is lost: %s", what);
            check_checkpoint(inputs, wanted);
        }
        unlink("run.pgc");
        ck_assert_msg(entries_in("/proc/self/fd") == descriptors && threads == 0 &&
                          entries_in(".") == files,
                      "something is left: %s", what);
        if (!hit)
            return call - 1;
    }
}

static void inject_faults(size_t job, int device, enum fault first, enum fault last)
{
    struct job_inputs inputs = prepare_inputs(job, device);
    MUST(JOBS[job].run(&inputs));
    unlink("run.pgc");
    const struct bytes wanted = read_file("out");
    uint64_t total = 0;
    for (enum fault fault = first; fault <= last; fault++) {
        const uint64_t hit = inject_at_each_call(job, &inputs, fault, false, wanted);
        /* The simulated GPU's failures are always persistent, so they need no second run. */
        const bool can_persist =
            fault != FAULT_INTERRUPTED && fault != FAULT_AGAIN && !simulated_gpu;
        total += hit + (can_persist ? inject_at_each_call(job, &inputs, fault, true, wanted) : 0);
        /* The minimum-budget job makes every kind of call, so no hit means a missing wrapper. */
        ck_assert_msg(hit > 0 || !JOBS[job].has_min_budget, "fault %d never struck", fault);
    }
    printf("job %zu met %zu faults\n", job, (size_t)total);
    free(wanted.at);
    free_sample(&inputs.sample);
    pgb_params_free(inputs.params);
}

START_TEST(every_fault_of_the_system_ends_in_a_message_or_the_right_output)
{
    write_inputs();
    inject_faults((size_t)_i, CPU, FAULT_ALLOCATION, FAULT_NAME);
}
END_TEST

START_TEST(every_fault_of_the_device_ends_in_a_message_or_the_right_output)
{
    write_inputs();
    simulated_gpu = _i == LATE_CPU ? LATE_CPU : CPU;
    for (size_t job = 0; job < PGB_COUNT_OF(JOBS) && JOBS[job].computes; job++)
        inject_faults(job, GPU, FAULT_DEVICE, FAULT_DEVICE);
    simulated_gpu = CPU;
}
END_TEST

void add_fault_tests(void)
{
#ifdef __SANITIZE_ADDRESS__
    repeatedly(every_fault_of_the_system_ends_in_a_message_or_the_right_output, PGB_COUNT_OF(JOBS));
    on_late_cpu(every_fault_of_the_device_ends_in_a_message_or_the_right_output);
#else
    skip(every_fault_of_the_system_ends_in_a_message_or_the_right_output,
         "leaks need the sanitized build");
#endif
    on_gpu(every_fault_of_the_device_ends_in_a_message_or_the_right_output);
}
