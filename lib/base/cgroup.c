/* Finds this process's control groups under their mounts, and reads the limits of each. */
#include "base/cgroup.h"

#include <inttypes.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"

#define NO_LIMIT UINT64_MAX

/* A hierarchy is named by its controller in version 1. Version 2 has one, with no name. */
#define VERSION_2 ""

struct group {
    char folder[2 * PATH_MAX];
    size_t mount_length; /* of the start of `folder`, above which no group can be seen */
};

static FILE *open_below(const char *root, const char *path)
{
    char whole[2 * PATH_MAX];
    snprintf(whole, sizeof whole, "%s%s", root, path);
    return fopen(whole, "re");
}

/* Whether a list such as "cpu,cpuacct" has the word. */
static bool lists(const char *list, const char *word)
{
    return hasmntopt(&(struct mntent){.mnt_opts = (char *)list}, word) != NULL;
}

/* Lines of /proc/self/cgroup are NUMBER:CONTROLLERS:PATH. */
static bool find_own_path(const char *root, const char *controller, char path[PATH_MAX])
{
    FILE *file = open_below(root, "/proc/self/cgroup");
    bool found = false;
    for (char line[PATH_MAX]; file && !found && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        found = rest && (*controller ? lists(controllers, controller) : !*controllers);
        if (found)
            snprintf(path, PATH_MAX, "%s", strsep(&rest, "\n"));
    }
    if (file)
        fclose(file);
    return found;
}

/* mountinfo writes a space or a backslash as a backslash and three octal digits. */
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

/* Lines of mountinfo are ID PARENT DEVICE SUBTREE POINT ... - TYPE SOURCE OPTIONS. Gives whether
 * this one mounts the hierarchy, and if so points into the line. */
static bool parse_mount(char *line, const char *controller, char **subtree, char **point)
{
    char *rest = strstr(line, *controller ? " - cgroup " : " - cgroup2 ");
    if (!rest)
        return false;
    *rest = '\0';
    char *options = strrchr(rest + 1, ' ') + 1;
    if (*controller && !lists(strsep(&options, "\n"), controller))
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

/* A container mounts only its own subtree, whose path its groups' paths then start with. Leaves
 * `group` alone if the mount does not show `path`, or if another mount hides it. */
static void place(struct group *group, const char *root, const char *subtree, const char *point,
                  const char *path)
{
    const size_t length = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    if (strncmp(path, subtree, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return;
    char mount[PATH_MAX];
    snprintf(mount, sizeof mount, "%s%s", root, point);
    if (access(mount, F_OK) != 0)
        return;
    group->mount_length = strlen(mount);
    snprintf(group->folder, sizeof group->folder, "%s%s", mount, path + length);
}

/* Where mountinfo does not tell, the hierarchy is taken to be in its usual place. */
static bool find_group(struct group *group, const char *root, const char *controller)
{
    char path[PATH_MAX] = "";
    char line[PATH_MAX];
    /* A group outside the process's cgroup namespace has a path that climbs out of the mount. */
    if (find_own_path(root, controller, path) && strncmp(path, "/..", 3) == 0)
        *path = '\0';
    group->mount_length = 0;
    snprintf(line, sizeof line, "/sys/fs/cgroup/%s", controller);
    place(group, root, "/", line, path);
    FILE *mounts = open_below(root, "/proc/self/mountinfo");
    while (mounts && fgets(line, sizeof line, mounts)) {
        char *subtree = NULL;
        char *point = NULL;
        if (parse_mount(line, controller, &subtree, &point))
            place(group, root, subtree, point, path);
    }
    if (mounts)
        fclose(mounts);
    return group->mount_length > 0;
}

static bool go_up(struct group *group)
{
    char *slash = strrchr(group->folder + group->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static uint64_t number_in(const struct group *group, const char *name, const char *key,
                          uint64_t otherwise)
{
    char path[sizeof group->folder + 32];
    snprintf(path, sizeof path, "%s/%s", group->folder, name);
    return pgb_system_number(path, key, otherwise);
}

static uint64_t less(uint64_t bytes, uint64_t taken)
{
    return bytes - pgb_min(bytes, taken);
}

/* hierarchical_memory_limit also covers the groups above that a container cannot see. Version 1
 * does not say how much kernel memory is cache, and nearly all of it is. */
static uint64_t version_1_free_bytes(const struct group *group)
{
    const uint64_t limit =
        pgb_min(number_in(group, "memory.limit_in_bytes", "", NO_LIMIT),
                number_in(group, "memory.stat", "hierarchical_memory_limit ", NO_LIMIT));
    /* It writes no limit as the last page below 2^63. */
    if (limit >= (uint64_t)1 << 62)
        return NO_LIMIT;
    const uint64_t cached = number_in(group, "memory.stat", "total_inactive_file ", 0) +
                            number_in(group, "memory.stat", "total_active_file ", 0) +
                            number_in(group, "memory.kmem.usage_in_bytes", "", 0);
    return less(limit, less(number_in(group, "memory.usage_in_bytes", "", 0), cached));
}

/* A tmpfs's pages are on neither list of file pages, and so count as used. */
static uint64_t version_2_free_bytes(const struct group *group)
{
    const uint64_t limit = pgb_min(number_in(group, "memory.max", "", NO_LIMIT),
                                   number_in(group, "memory.high", "", NO_LIMIT));
    if (limit == NO_LIMIT)
        return NO_LIMIT;
    const uint64_t cached = number_in(group, "memory.stat", "inactive_file ", 0) +
                            number_in(group, "memory.stat", "active_file ", 0) +
                            number_in(group, "memory.stat", "slab_reclaimable ", 0);
    return less(limit, less(number_in(group, "memory.current", "", 0), cached));
}

static uint64_t cores_of(uint64_t quota, uint64_t period)
{
    return quota == NO_LIMIT || period == 0 ? NO_LIMIT : pgb_max(pgb_divide_up(quota, period), 1);
}

/* No quota is -1, which reads as NO_LIMIT. */
static uint64_t version_1_cores(const struct group *group)
{
    return cores_of(number_in(group, "cpu.cfs_quota_us", "", NO_LIMIT),
                    number_in(group, "cpu.cfs_period_us", "", 0));
}

/* The file is "QUOTA PERIOD", or "max PERIOD". */
static uint64_t version_2_cores(const struct group *group)
{
    const uint64_t quota = number_in(group, "cpu.max", "", NO_LIMIT);
    char key[32];
    snprintf(key, sizeof key, "%" PRIu64 " ", quota);
    return cores_of(quota, number_in(group, "cpu.max", key, 0));
}

static uint64_t tightest(const char *root, const char *controller,
                         uint64_t (*limit_of)(const struct group *group))
{
    struct group group;
    uint64_t limit = NO_LIMIT;
    for (bool more = find_group(&group, root, controller); more; more = go_up(&group))
        limit = pgb_min(limit, limit_of(&group));
    return limit;
}

uint64_t pgb_cgroup_free_bytes(const char *root)
{
    return pgb_min(tightest(root, "memory", version_1_free_bytes),
                   tightest(root, VERSION_2, version_2_free_bytes));
}

uint64_t pgb_cgroup_cores(const char *root)
{
    return pgb_min(tightest(root, "cpu", version_1_cores),
                   tightest(root, VERSION_2, version_2_cores));
}
