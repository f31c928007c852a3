/* Runs the suites. GPU tests are skipped without a GPU, or fail with --require-gpu. TEST=WORDS runs
 * the tests with WORDS in their names. Check's own variables apply: CK_RUN_SUITE=sampler,
 * CK_RUN_CASE=gpu, CK_FORK=no. */
#include <ftw.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static TCase *cpu_case;
static TCase *gpu_case; /* NULL when its tests are skipped */
static int skipped;
static char folder[4096];

static bool is_chosen(const TTest *test)
{
    const char *words = getenv("TEST");
    return !words || strstr(test->name, words);
}

static void add(TCase *to, const TTest *test, int first, int count)
{
    if (is_chosen(test))
        tcase_add_loop_test(to, test, first, first + count);
}

void once(const TTest *test)
{
    add(cpu_case, test, 0, 1);
}

void repeatedly(const TTest *test, int times)
{
    add(cpu_case, test, 0, times);
}

void skip(const TTest *test, const char *why)
{
    if (!is_chosen(test))
        return;
    printf("skipped %s: %s\n", test->name, why);
    skipped++;
}

/* Adds a test for each device. The sanitizer build runs STAGED_CPU, whose released batches it
 * poisons. The plain build runs CPU and LATE_CPU; the CLI tests cover CPU under the sanitizer. */
void on_each_device(const TTest *test)
{
#ifdef __SANITIZE_ADDRESS__
    add(cpu_case, test, STAGED_CPU, 1);
#else
    add(cpu_case, test, CPU, 1);
    on_late_cpu(test);
#endif
    on_gpu(test);
}

void on_late_cpu(const TTest *test)
{
    add(cpu_case, test, LATE_CPU, 1);
}

void on_gpu(const TTest *test)
{
    if (gpu_case)
        add(gpu_case, test, GPU, 1);
    else
        skip(test, "no GPU");
}

/* Probes for a GPU in a child process, because a process that has used CUDA cannot fork. */
static bool has_gpu(void)
{
    const pid_t child = fork();
    if (child == 0) {
        struct pgb_gpu_probe probe;
        _exit(pgb_cuda_open(0, &probe) == NULL);
    }
    int result = 1;
    return child > 0 && waitpid(child, &result, 0) == child && result == 0;
}

static void enter_own_folder(void)
{
    char own[sizeof folder + 16];
    snprintf(own, sizeof own, "%s/XXXXXX", folder);
    ck_assert(mkdtemp(own) && chdir(own) == 0);
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    return remove(path);
}

static TCase *add_case(Suite *suite, const char *name)
{
    TCase *test_case = tcase_create(name);
    tcase_set_timeout(test_case, 300);
    tcase_add_checked_fixture(test_case, enter_own_folder, NULL);
    suite_add_tcase(suite, test_case);
    return test_case;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*add_tests)(void);
    } suites[] = {
        {"math", add_math_tests},
        {"pagefile", add_pagefile_tests},
        {"columns", add_column_tests},
        {"binning", add_binning_tests},
        {"dense", add_dense_tests},
        {"stream", add_stream_tests},
        {"long_rows", add_long_row_tests},
        {"histogram", add_histogram_tests},
        {"splits", add_split_tests},
        {"forest", add_forest_tests},
        {"sampler", add_sampler_tests},
        {"grower", add_grower_tests},
        {"refit", add_refit_tests},
        {"refit_runs", add_refit_run_tests},
        {"training", add_training_tests},
        {"budgets", add_budget_tests},
        {"cgroup", add_cgroup_tests},
        {"pinning", add_pinning_tests},
        {"probe", add_probe_tests},
        {"api", add_api_tests},
        {"guest", add_guest_tests},
        {"sources", add_source_tests},
        {"layout", add_layout_tests},
        {"packer", add_packer_tests},
        {"team_packing", add_team_packing_tests},
        {"arrow", add_arrow_tests},
        {"batches", add_batch_tests},
        {"derivatives", add_derivative_tests},
        {"objective", add_objective_tests},
        {"metric", add_metric_tests},
        {"rank", add_rank_tests},
        {"model", add_model_tests},
        {"booster", add_booster_tests},
        {"device_growth", add_device_growth_tests},
        {"checkpoint", add_checkpoint_tests},
        {"cv", add_cv_tests},
        {"targets", add_target_tests},
        {"comm", add_comm_tests},
        {"devices", add_device_group_tests},
        {"faults", add_fault_tests},
    };
    const bool require_gpu = argc == 2 && strcmp(argv[1], "--require-gpu") == 0;
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/pageboost-tests-XXXXXX",
             temporary ? temporary : "/var/tmp");
    if (argc > 1 + require_gpu || !mkdtemp(folder)) {
        fprintf(stderr, "usage: %s [--require-gpu], with a writable $TMPDIR\n", argv[0]);
        return 2;
    }

    const bool use_gpu = require_gpu || has_gpu();
    const char *chosen = getenv("CK_RUN_SUITE");
    SRunner *runner = srunner_create(NULL);
    for (size_t i = 0; i < PGB_COUNT_OF(suites); i++) {
        if (chosen && strcmp(chosen, suites[i].name) != 0)
            continue; /* so that its skips are not counted */
        Suite *suite = suite_create(suites[i].name);
        cpu_case = add_case(suite, "cpu");
        gpu_case = use_gpu ? add_case(suite, "gpu") : NULL;
        suites[i].add_tests();
        srunner_add_suite(runner, suite);
    }
    fflush(stdout);
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    printf("%d passed, %d failed, %d skipped\n", srunner_ntests_run(runner) - failed, failed,
           skipped);
    srunner_free(runner);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return failed > 0;
}
