/* Linux's view of this process. */
#include "base/system.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"

/* Copies what follows `prefix` on the first line of `path` that starts with it. */
static bool find_line(const char *path, const char *prefix, char rest[PATH_MAX])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const size_t length = strlen(prefix);
    bool found = false;
    while (!found && fgets(rest, PATH_MAX, file))
        found = strncmp(rest, prefix, length) == 0;
    fclose(file);
    if (found) {
        rest[strcspn(rest, "\n")] = '\0';
        memmove(rest, rest + length, strlen(rest + length) + 1);
    }
    return found;
}

uint64_t pgb_system_number(const char *path, const char *prefix, uint64_t otherwise)
{
    char rest[PATH_MAX];
    if (!find_line(path, prefix, rest))
        return otherwise;
    char *end = NULL;
    const uint64_t number = strtoull(rest, &end, 10);
    return end == rest ? otherwise : number;
}

/* A launcher may have bound the process to its part of the cores already. */
unsigned pgb_system_cores(unsigned processes)
{
    const uint64_t online = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;
    const uint64_t bound = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                               ? (uint64_t)CPU_COUNT(&allowed)
                               : online;
    return (unsigned)pgb_clamp(pgb_min(online, pgb_cgroup_cores("")) / processes, 1, bound);
}

uint64_t pgb_system_free_bytes(void)
{
    const uint64_t unused = (uint64_t)sysconf(_SC_AVPHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    const uint64_t available =
        pgb_system_number("/proc/meminfo", "MemAvailable:", unused / PGB_KIB);
    return pgb_min(available * PGB_KIB, pgb_cgroup_free_bytes(""));
}

uint64_t pgb_system_peak_bytes(void)
{
    return pgb_system_number("/proc/self/status", "VmHWM:", 0) * PGB_KIB;
}

double pgb_system_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

pgb_status pgb_system_allocate(uint64_t bytes, void **memory, pgb_error *error)
{
    if (posix_memalign(memory, PGB_SECTOR_BYTES, pgb_max(bytes, 1)) != 0)
        return PGB_OUT_OF_MEMORY(error);
    /* Huge pages make faulting, pinning and gathering rows cheaper. */
    if (bytes >= 4 * PGB_MIB)
        madvise(*memory, bytes, MADV_HUGEPAGE);
    return PGB_OK;
}
