/* The machine's check-up: a line a finding, and a remedy under each that wants one. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "backend/device.h"
#include "backend/survey.h"
#include "base/lines.h"
#include "base/number.h"
#include "base/system.h"
#include "doctor/selftest.h"
#include "pagefile/reader.h"

enum verdict {
    FINE,
    NOTE, /* jobs run, but more slowly than they might */
    PROBLEM,
};

struct visit {
    const struct pgb_params *params;
    struct pgb_log log;
    size_t problems;
};

__attribute__((format(printf, 4, 5))) static void find(struct visit *visit, enum verdict verdict,
                                                       const char *topic, const char *format, ...)
{
    static const char *const words[] = {[FINE] = "ok", [NOTE] = "note", [PROBLEM] = "PROBLEM"};
    char text[1000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pgb_note(&visit->log, "%-8s %-14s %s", words[verdict], topic, text);
    visit->problems += verdict == PROBLEM;
}

static void prescribe(const struct visit *visit, const char *remedy)
{
    pgb_note(&visit->log, "%-23s remedy: %s", "", remedy);
}

static void check_kernels(struct visit *visit, int device, const char *name)
{
    pgb_error error;
    if (pgb_self_test(device, visit->params->text.scratch, &error) == PGB_OK)
        find(visit, FINE, "self-test", "%s, streaming, gives the results of the CPU in memory",
             name);
    else
        find(visit, PROBLEM, "self-test", "%s: %s", name, error.message);
}

static void describe_software(struct visit *visit, const struct pgb_survey *survey)
{
    if (survey->architectures)
        find(visit, FINE, "build", "CUDA runtime %s, for %s and later",
             pgb_cuda_version_text(survey->runtime_version).text, survey->architectures);
    else
        find(visit, FINE, "build", "for the CPU only");
    if (survey->driver_version && survey->device_count > 0)
        find(visit, FINE, "driver", "for CUDA %s, with %d GPU%s",
             pgb_cuda_version_text(survey->driver_version).text, survey->device_count,
             survey->device_count == 1 ? "" : "s");
}

static void check_gpu(struct visit *visit, const struct pgb_survey *survey,
                      struct pgb_backend *backend)
{
    if (!backend) {
        const struct pgb_diagnosis why = pgb_diagnose(survey);
        const bool insisted = visit->params->device >= 0;
        find(visit, why.absent && !insisted ? NOTE : PROBLEM, "GPU", "%s", why.cause);
        prescribe(visit, why.remedy);
        return;
    }
    find(visit, FINE, "GPU", "%s is %s, sm_%d, with %s free of %s", backend->name, survey->name,
         survey->capability, pgb_size_text(backend->free_bytes).text,
         pgb_size_text(survey->total_bytes).text);
    check_kernels(visit, survey->device, backend->name);
}

/* The one that --device names, or else all. */
static void check_gpus(struct visit *visit)
{
    const bool named = visit->params->device >= 0;
    const int first = named ? pgb_params_gpu(visit->params) : 0;
    struct pgb_survey survey = {0};
    for (int device = first; device == first || (!named && device < survey.device_count);
         device++) {
        struct pgb_backend *backend = pgb_cuda_open(device, &survey);
        if (device == first)
            describe_software(visit, &survey);
        check_gpu(visit, &survey, backend);
        pgb_device_close(backend);
    }
}

static void check_io_uring(struct visit *visit)
{
    const int code = pgb_reader_probe();
    char reason[128];
    if (code == 0) {
        find(visit, FINE, "io_uring", "works");
        return;
    }
    find(visit, NOTE, "io_uring", "refused (%s), so each thread has one read under way",
         strerror_r(code, reason, sizeof reason));
    prescribe(visit, code == ENOMEM ? "raise the locked-memory limit with 'ulimit -l'"
                                    : "use Linux 5.6 or later, set kernel.io_uring_disabled=0, and "
                                      "allow it in a container's seccomp profile");
}

static void check_locked_memory(struct visit *visit)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY) {
        find(visit, FINE, "locked memory", "no limit");
    } else if (limit.rlim_cur >= PGB_MIB) {
        find(visit, FINE, "locked memory", "up to %s", pgb_size_text(limit.rlim_cur).text);
    } else {
        find(visit, NOTE, "locked memory",
             "up to %s, which is too little for io_uring on some kernels",
             pgb_size_text(limit.rlim_cur).text);
        prescribe(visit, "raise it with 'ulimit -l 8192', or a container's --ulimit memlock");
    }
}

static void check_scratch(struct visit *visit, const struct pgb_file *file)
{
    struct statfs facts = {0};
    fstatfs(file->descriptor, &facts);
    const bool in_memory = pgb_scratch_is_in_memory(visit->params->text.scratch);
    find(visit, in_memory ? NOTE : FINE, "scratch", "%s has %s free%s",
         pgb_scratch_folder(visit->params->text.scratch),
         pgb_size_text(facts.f_bavail * (uint64_t)facts.f_bsize).text,
         in_memory ? ", but is in memory, so it counts against --host-memory" : "");
    if (in_memory)
        prescribe(visit, "name a folder on a disk with --scratch");

    _Alignas(PGB_SECTOR_BYTES) static const uint8_t sector[PGB_SECTOR_BYTES];
    pgb_file_bypass_cache(file, true);
    if (pgb_file_write(file, sector, sizeof sector, 0, NULL) == PGB_OK &&
        fcntl(file->descriptor, F_GETFL) & O_DIRECT) {
        find(visit, FINE, "O_DIRECT", "works there");
    } else {
        find(visit, NOTE, "O_DIRECT", "refused there, so pages go through the kernel's cache");
        prescribe(visit, "keep page files on a local ext4 or XFS disk");
    }
}

static void check_machine(struct visit *visit)
{
    find(visit, FINE, "version", "pageboost %s", pgb_version());
    if (visit->params->device != PGB_DEVICE_CPU)
        check_gpus(visit);
    find(visit, FINE, "CPU", "%u cores, with %s of memory free", pgb_system_cores(1),
         pgb_size_text(pgb_system_free_bytes()).text);
    check_kernels(visit, PGB_DEVICE_CPU, "cpu");
    check_io_uring(visit);
    check_locked_memory(visit);
    struct pgb_file file = {0};
    pgb_error error;
    if (pgb_file_open_scratch(&file, visit->params->text.scratch, &error) == PGB_OK)
        check_scratch(visit, &file);
    else
        find(visit, PROBLEM, "scratch", "%s", error.message);
    pgb_file_close(&file);
}

pgb_status pgb_doctor(const pgb_params *params, const char *path, size_t *problems,
                      pgb_error *error)
{
    struct pgb_lines lines;
    struct visit visit = {.params = params, .log = {.write = pgb_lines_put, .context = &lines}};
    pgb_lines_start(&lines, path, error);
    if (lines.status == PGB_OK)
        check_machine(&visit);
    *problems = visit.problems;
    return pgb_lines_finish(&lines);
}
