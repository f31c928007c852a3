/* Reads this process's CPU and memory limits and usage from /proc and from its cgroups. */
#include "base/system.h"

#include <inttypes.h>
#include <limits.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define NO_LIMIT UINT64_MAX

/* The controller name that selects the cgroup v2 hierarchy. In v1 each controller has its own. */
#define VERSION_2 ""

struct cgroup {
    char folder[2 * PATH_MAX];
    size_t mount_length; /* length of the mount point that `folder` starts with */
};

/* Returns the number after `prefix` on the first line of `path` that starts with `prefix`, or
 * `otherwise` if there is no such file, line or number. */
static uint64_t read_file_number(const char *path, const char *prefix, uint64_t otherwise)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    char line[PATH_MAX];
    const size_t length = strlen(prefix);
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, prefix, length) == 0;
    fclose(file);
    if (!found)
        return otherwise;
    char *end = NULL;
    const uint64_t number = strtoull(line + length, &end, 10);
    return end == line + length ? otherwise : number;
}

static FILE *open_under_root(const char *root, const char *path)
{
    char whole[2 * PATH_MAX];
    snprintf(whole, sizeof whole, "%s%s", root, path);
    return fopen(whole, "re");
}

/* Whether a comma-separated list such as "cpu,cpuacct" contains `word`. */
static bool list_contains(const char *list, const char *word)
{
    return hasmntopt(&(struct mntent){.mnt_opts = (char *)list}, word) != NULL;
}

/* Finds this process's cgroup path. Lines of /proc/self/cgroup are NUMBER:CONTROLLERS:PATH. */
static bool find_own_path(const char *root, const char *controller, char path[PATH_MAX])
{
    FILE *file = open_under_root(root, "/proc/self/cgroup");
    bool found = false;
    for (char line[PATH_MAX]; file && !found && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        found = rest && (*controller ? list_contains(controllers, controller) : !*controllers);
        if (found)
            snprintf(path, PATH_MAX, "%s", strsep(&rest, "\n"));
    }
    if (file)
        fclose(file);
    return found;
}

/* Decodes, in place, the octal escapes (\040) that mountinfo uses for spaces and backslashes. */
static void unescape(char *text)
{
    for (const char *next = text; *next; next++) {
        const bool is_escape = *next == '\\' && strspn(next + 1, "01234567") >= 3;
        *text++ =
            (char)(is_escape ? strtol((char[]){next[1], next[2], next[3], '\0'}, NULL, 8) : *next);
        next += is_escape ? 3 : 0;
    }
    *text = '\0';
}

/* Returns whether a mountinfo line, "ID PARENT DEVICE SUBTREE POINT ... - TYPE SOURCE OPTIONS",
 * mounts `controller`'s hierarchy. If so, `subtree` and `point` point into the line. */
static bool parse_mount(char *line, const char *controller, char **subtree, char **point)
{
    char *rest = strstr(line, *controller ? " - cgroup " : " - cgroup2 ");
    if (!rest)
        return false;
    *rest = '\0';
    char *options = strrchr(rest + 1, ' ') + 1;
    if (*controller && !list_contains(strsep(&options, "\n"), controller))
        return false;
    for (int field = 0; field < 4; field++)
        *subtree = strsep(&line, " ");
    *point = strsep(&line, " ");
    if (!*point)
        return false;
    unescape(*subtree);
    unescape(*point);
    return true;
}

/* Sets `cgroup` to the folder of cgroup `path`, given that `subtree` of the hierarchy is mounted at
 * `point`, as in a container. Does nothing if `path` is outside it or the mount is inaccessible. */
static void locate_group(struct cgroup *cgroup, const char *root, const char *subtree,
                         const char *point, const char *path)
{
    const size_t length = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    if (strncmp(path, subtree, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return;
    char mount[PATH_MAX];
    snprintf(mount, sizeof mount, "%s%s", root, point);
    if (access(mount, F_OK) != 0)
        return;
    cgroup->mount_length = strlen(mount);
    snprintf(cgroup->folder, sizeof cgroup->folder, "%s%s", mount, path + length);
}

/* Finds the folder of this process's cgroup, from mountinfo or else under /sys/fs/cgroup. */
static bool find_group(struct cgroup *cgroup, const char *root, const char *controller)
{
    char path[PATH_MAX] = "";
    char line[PATH_MAX];
    /* A cgroup outside our namespace has a path that starts with "/..". Use the mount's root. */
    if (find_own_path(root, controller, path) && strncmp(path, "/..", 3) == 0)
        *path = '\0';
    cgroup->mount_length = 0;
    snprintf(line, sizeof line, "/sys/fs/cgroup/%s", controller);
    locate_group(cgroup, root, "/", line, path);
    FILE *mounts = open_under_root(root, "/proc/self/mountinfo");
    while (mounts && fgets(line, sizeof line, mounts)) {
        char *subtree = NULL;
        char *point = NULL;
        if (parse_mount(line, controller, &subtree, &point))
            locate_group(cgroup, root, subtree, point, path);
    }
    if (mounts)
        fclose(mounts);
    return cgroup->mount_length > 0;
}

static bool move_to_parent(struct cgroup *cgroup)
{
    char *slash = strrchr(cgroup->folder + cgroup->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static uint64_t read_number(const struct cgroup *cgroup, const char *name, const char *key,
                            uint64_t otherwise)
{
    char path[sizeof cgroup->folder + 32];
    snprintf(path, sizeof path, "%s/%s", cgroup->folder, name);
    return read_file_number(path, key, otherwise);
}

static uint64_t saturating_subtract(uint64_t bytes, uint64_t taken)
{
    return bytes - pgb_min(bytes, taken);
}

/* Returns a v1 cgroup's memory limit minus its non-cache usage. hierarchical_memory_limit covers
 * ancestors that a container cannot see. Kernel memory is nearly all cache, so counts as such. */
static uint64_t version_1_free_bytes(const struct cgroup *cgroup)
{
    const uint64_t limit =
        pgb_min(read_number(cgroup, "memory.limit_in_bytes", "", NO_LIMIT),
                read_number(cgroup, "memory.stat", "hierarchical_memory_limit ", NO_LIMIT));
    /* cgroup v1 reports "no limit" as a number just below 2^63. */
    if (limit >= (uint64_t)1 << 62)
        return NO_LIMIT;
    const uint64_t cached = read_number(cgroup, "memory.stat", "total_inactive_file ", 0) +
                            read_number(cgroup, "memory.stat", "total_active_file ", 0) +
                            read_number(cgroup, "memory.kmem.usage_in_bytes", "", 0);
    return saturating_subtract(
        limit, saturating_subtract(read_number(cgroup, "memory.usage_in_bytes", "", 0), cached));
}

/* Returns a v2 cgroup's memory limit minus its non-cache usage. tmpfs pages count as used. */
static uint64_t version_2_free_bytes(const struct cgroup *cgroup)
{
    const uint64_t limit = pgb_min(read_number(cgroup, "memory.max", "", NO_LIMIT),
                                   read_number(cgroup, "memory.high", "", NO_LIMIT));
    if (limit == NO_LIMIT)
        return NO_LIMIT;
    const uint64_t cached = read_number(cgroup, "memory.stat", "inactive_file ", 0) +
                            read_number(cgroup, "memory.stat", "active_file ", 0) +
                            read_number(cgroup, "memory.stat", "slab_reclaimable ", 0);
    return saturating_subtract(
        limit, saturating_subtract(read_number(cgroup, "memory.current", "", 0), cached));
}

static uint64_t cores_of(uint64_t quota, uint64_t period)
{
    return quota == NO_LIMIT || period == 0 ? NO_LIMIT : pgb_max(pgb_divide_up(quota, period), 1);
}

/* Returns a v1 cgroup's CPU quota in cores. An unlimited quota is -1, which parses as NO_LIMIT. */
static uint64_t version_1_cores(const struct cgroup *cgroup)
{
    return cores_of(read_number(cgroup, "cpu.cfs_quota_us", "", NO_LIMIT),
                    read_number(cgroup, "cpu.cfs_period_us", "", 0));
}

/* Returns a v2 cgroup's CPU quota in cores. cpu.max holds "QUOTA PERIOD" or "max PERIOD". */
static uint64_t version_2_cores(const struct cgroup *cgroup)
{
    const uint64_t quota = read_number(cgroup, "cpu.max", "", NO_LIMIT);
    char key[32];
    snprintf(key, sizeof key, "%" PRIu64 " ", quota);
    return cores_of(quota, read_number(cgroup, "cpu.max", key, 0));
}

static uint64_t tightest_limit(const char *root, const char *controller,
                               uint64_t (*limit_of)(const struct cgroup *cgroup))
{
    struct cgroup cgroup;
    uint64_t limit = NO_LIMIT;
    for (bool more = find_group(&cgroup, root, controller); more; more = move_to_parent(&cgroup))
        limit = pgb_min(limit, limit_of(&cgroup));
    return limit;
}

uint64_t pgb_cgroup_free_bytes(const char *root)
{
    return pgb_min(tightest_limit(root, "memory", version_1_free_bytes),
                   tightest_limit(root, VERSION_2, version_2_free_bytes));
}

uint64_t pgb_cgroup_cores(const char *root)
{
    return pgb_min(tightest_limit(root, "cpu", version_1_cores),
                   tightest_limit(root, VERSION_2, version_2_cores));
}

/* The affinity mask is only an upper bound, since a launcher may have divided the cores already. */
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
    const uint64_t available = read_file_number("/proc/meminfo", "MemAvailable:", unused / PGB_KIB);
    return pgb_min(available * PGB_KIB, pgb_cgroup_free_bytes(""));
}

uint64_t pgb_system_peak_bytes(void)
{
    return read_file_number("/proc/self/status", "VmHWM:", 0) * PGB_KIB;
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
    /* Huge pages make page faults, pinning and random row access cheaper. */
    if (bytes >= 4 * PGB_MIB)
        madvise(*memory, bytes, MADV_HUGEPAGE);
    return PGB_OK;
}
