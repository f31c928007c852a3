/* `pageboost doctor`: checks the machine and runs a self-test on each device. Prints one line per
 * finding, followed by a remedy where there is one. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "backend/device.h"
#include "backend/probe.h"
#include "base/number.h"
#include "base/output.h"
#include "base/system.h"
#include "ingest/synth/workload.h"
#include "pagefile/metadata.h"
#include "pagefile/reader.h"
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

struct test_run {
    pgb_trainer *trainer;
    pgb_predictor *predictor;
    float predictions[PREDICTED_ROWS];
};

struct test {
    pgb_params *params;
    struct pgb_workload workload;
    pgb_data data;
    float values[PREDICTED_ROWS * FEATURES];
    struct test_run runs[2];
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
            cell % 7 ? test->workload.value[pgb_random(0, cell) % PGB_SYNTH_LEVELS] : NAN;
    PGB_TRY(pgb_file_open_scratch(&file->file, scratch, error));
    PGB_TRY(pgb_synth_pages(&test->workload, test->params, &file->file, error));
    PGB_TRY(pgb_metadata_read(file, error));
    pgb_file_bypass_cache(&file->file, true);
    return PGB_OK;
}

static pgb_status train_and_predict(struct test *test, struct test_run *run, int device,
                                    uint64_t budget_bytes, pgb_error *error)
{
    struct pgb_params params = *test->params;
    pgb_params_set_device(&params, device);
    if (device == PGB_DEVICE_CPU)
        params.host_memory = budget_bytes;
    else
        params.gpu_memory = budget_bytes;
    PGB_TRY(pgb_trainer_create(&params, &run->trainer, error));
    PGB_TRY(pgb_trainer_add_validation(run->trainer, "self", &test->data, error));
    PGB_TRY(pgb_trainer_start(run->trainer, &test->data, error));
    for (uint64_t round = 0; round < params.rounds; round++)
        PGB_TRY(pgb_trainer_step(run->trainer, error));
    PGB_TRY(pgb_predictor_create(&params, &run->trainer->model, &run->predictor, error));
    return pgb_predictor_run(run->predictor, test->values, PREDICTED_ROWS, run->predictions, error);
}

static bool results_match(const struct test_run *a, const struct test_run *b)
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

static pgb_status compare_with_cpu(struct test *test, int device, const char *scratch,
                                   pgb_error *error)
{
    PGB_TRY(make_data(test, scratch, error));
    PGB_TRY(train_and_predict(test, &test->runs[0], PGB_DEVICE_CPU, 64 * PGB_MIB, error));
    PGB_TRY(train_and_predict(test, &test->runs[1], device, 8 * PGB_MIB, error));
    if (results_match(&test->runs[0], &test->runs[1]))
        return PGB_OK;
    return PGB_FAIL(
        error, PGB_ERROR_DEVICE,
        "its results differ from the reference; do not train on it, and test its memory");
}

/* Runs a small job on `device` (a GPU's index, or PGB_DEVICE_CPU) with a budget that forces
 * external memory, and on the CPU in memory. Fails if the models, metrics or predictions differ. */
static pgb_status self_test(int device, const char *scratch, pgb_error *error)
{
    struct test *test = NULL;
    PGB_TRY(PGB_NEW(test, 1, error));
    const pgb_status status = compare_with_cpu(test, device, scratch, error);
    for (size_t run = 0; run < PGB_COUNT_OF(test->runs); run++) {
        pgb_predictor_free(test->runs[run].predictor);
        pgb_trainer_free(test->runs[run].trainer);
    }
    pgb_pagefile_close(&test->data.pagefile);
    pgb_workload_close(&test->workload);
    pgb_params_free(test->params);
    free(test);
    return status;
}

enum severity {
    OK,
    NOTE, /* jobs run, but more slowly than they might */
    PROBLEM,
};

struct report {
    const struct pgb_params *params;
    struct pgb_log log;
    size_t problems;
};

__attribute__((format(printf, 4, 5))) static void add_finding(struct report *report,
                                                              enum severity severity,
                                                              const char *topic, const char *format,
                                                              ...)
{
    static const char *const words[] = {[OK] = "ok", [NOTE] = "note", [PROBLEM] = "PROBLEM"};
    char text[1000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pgb_note(&report->log, "%-8s %-14s %s", words[severity], topic, text);
    report->problems += severity == PROBLEM;
}

static void add_remedy(const struct report *report, const char *remedy)
{
    pgb_note(&report->log, "%-23s remedy: %s", "", remedy);
}

static void check_self_test(struct report *report, int device, const char *name)
{
    pgb_error error;
    if (self_test(device, report->params->text.scratch, &error) == PGB_OK)
        add_finding(report, OK, "self-test", "%s in external memory matches the CPU in memory",
                    name);
    else
        add_finding(report, PROBLEM, "self-test", "%s: %s", name, error.message);
}

static void describe_software(struct report *report, const struct pgb_gpu_probe *probe)
{
    if (probe->architectures)
        add_finding(report, OK, "build", "CUDA runtime %s, for %s and later",
                    pgb_cuda_version_text(probe->runtime_version).text, probe->architectures);
    else
        add_finding(report, OK, "build", "for the CPU only");
    if (probe->driver_version && probe->device_count > 0)
        add_finding(report, OK, "driver", "for CUDA %s, with %d GPU%s",
                    pgb_cuda_version_text(probe->driver_version).text, probe->device_count,
                    probe->device_count == 1 ? "" : "s");
}

static void check_gpu(struct report *report, const struct pgb_gpu_probe *probe,
                      struct pgb_backend *backend)
{
    if (!backend) {
        const struct pgb_diagnosis diagnosis = pgb_diagnose_gpu(probe);
        const bool requested = report->params->device >= 0;
        add_finding(report, diagnosis.absent && !requested ? NOTE : PROBLEM, "GPU", "%s",
                    diagnosis.cause);
        add_remedy(report, diagnosis.remedy);
        return;
    }
    add_finding(report, OK, "GPU", "%s is %s, sm_%d, with %s free of %s", backend->name,
                probe->name, probe->capability, pgb_size_text(backend->free_bytes).text,
                pgb_size_text(probe->total_bytes).text);
    check_self_test(report, probe->device, backend->name);
}

/* Checks the GPUs that the `device` parameter lists, or every GPU if it lists none. */
static void check_gpus(struct report *report)
{
    struct pgb_params params = *report->params;
    params.devices.has_all_gpus |= params.device == PGB_DEVICE_AUTO;
    const struct pgb_device_list list = pgb_list_devices(&params);
    for (uint32_t i = 0; i < list.count; i++) {
        struct pgb_gpu_probe probe = {0};
        struct pgb_backend *backend =
            pgb_cuda_open(list.count > 1 ? list.items[i] : pgb_params_gpu(&params), &probe);
        if (i == 0)
            describe_software(report, &probe);
        check_gpu(report, &probe, backend);
        pgb_device_close(backend);
    }
}

static void check_io_uring(struct report *report)
{
    const int code = pgb_reader_probe();
    char reason[128];
    if (code == 0) {
        add_finding(report, OK, "io_uring", "works");
        return;
    }
    add_finding(report, NOTE, "io_uring", "refused (%s), so each thread has one read in flight",
                strerror_r(code, reason, sizeof reason));
    add_remedy(report, code == ENOMEM
                           ? "raise the locked-memory limit with 'ulimit -l'"
                           : "use Linux 5.6 or later, set kernel.io_uring_disabled=0, and "
                             "allow it in a container's seccomp profile");
}

static void check_locked_memory(struct report *report)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY) {
        add_finding(report, OK, "locked memory", "no limit");
    } else if (limit.rlim_cur >= PGB_MIB) {
        add_finding(report, OK, "locked memory", "up to %s", pgb_size_text(limit.rlim_cur).text);
    } else {
        add_finding(report, NOTE, "locked memory",
                    "up to %s, which is too little for io_uring on some kernels",
                    pgb_size_text(limit.rlim_cur).text);
        add_remedy(report, "raise it with 'ulimit -l 8192', or a container's --ulimit memlock");
    }
}

static void check_scratch(struct report *report, const struct pgb_file *file)
{
    struct statfs info = {0};
    fstatfs(file->descriptor, &info);
    const bool in_memory = pgb_scratch_is_in_memory(report->params->text.scratch);
    add_finding(report, in_memory ? NOTE : OK, "scratch", "%s has %s free%s",
                pgb_scratch_folder(report->params->text.scratch),
                pgb_size_text(info.f_bavail * (uint64_t)info.f_bsize).text,
                in_memory ? ", but is in memory, so it counts against @{host_memory}" : "");
    if (in_memory)
        add_remedy(report, "name a folder on a disk with @{scratch}");

    _Alignas(PGB_SECTOR_BYTES) static const uint8_t sector[PGB_SECTOR_BYTES];
    pgb_file_bypass_cache(file, true);
    if (pgb_file_write(file, sector, sizeof sector, 0, NULL) == PGB_OK &&
        fcntl(file->descriptor, F_GETFL) & O_DIRECT) {
        add_finding(report, OK, "O_DIRECT", "works on scratch");
    } else {
        add_finding(report, NOTE, "O_DIRECT",
                    "refused on scratch, so pages go through the kernel's cache");
        add_remedy(report, "keep page files on a local ext4 or XFS disk");
    }
}

static void check_machine(struct report *report)
{
    add_finding(report, OK, "version", "pageboost %s", pgb_version());
    if (report->params->device != PGB_DEVICE_CPU)
        check_gpus(report);
    add_finding(report, OK, "CPU", "%u cores, with %s of memory free", pgb_system_cores(1),
                pgb_size_text(pgb_system_free_bytes()).text);
    check_self_test(report, PGB_DEVICE_CPU, "cpu");
    check_io_uring(report);
    check_locked_memory(report);
    struct pgb_file file = {0};
    pgb_error error;
    if (pgb_file_open_scratch(&file, report->params->text.scratch, &error) == PGB_OK)
        check_scratch(report, &file);
    else
        add_finding(report, PROBLEM, "scratch", "%s", error.message);
    pgb_file_close(&file);
}

pgb_status pgb_doctor(const pgb_params *params, const char *path, size_t *problems,
                      pgb_error *error)
{
    struct pgb_lines lines;
    struct report report = {.params = params, .log = {.write = pgb_lines_put, .context = &lines}};
    pgb_lines_start(&lines, path, error);
    if (lines.status == PGB_OK)
        check_machine(&report);
    *problems = report.problems;
    return pgb_lines_finish(&lines);
}
