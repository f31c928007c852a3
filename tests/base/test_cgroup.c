/* Tests reading of cgroup memory and CPU limits, on fake /proc and /sys trees. */
#include <sys/stat.h>

#include "base/system.h"
#include "support.h"

#define V1 "sys/fs/cgroup/memory/"
#define V2 "sys/fs/cgroup/"
#define OWN "proc/self/cgroup"
#define MOUNTS "proc/self/mountinfo"
#define V1_NO_LIMIT "9223372036854771712\n"
#define NONE UINT64_MAX

static const struct {
    const char *name;
    uint64_t free_bytes;
    uint64_t cores;
    const char *files[12][2]; /* path and text */
} MACHINES[] = {
    {"no control groups", NONE, NONE, {{"proc/version", ""}}},
    {"no limits",
     NONE,
     NONE,
     {{OWN, "4:memory:/a\n1:cpu:/\n0::/b\n"},
      {V1 "a/memory.limit_in_bytes", V1_NO_LIMIT},
      {V1 "a/memory.usage_in_bytes", "500\n"},
      {V2 "cpu/cpu.cfs_quota_us", "-1\n"},
      {V2 "cpu/cpu.cfs_period_us", "100000\n"},
      {V2 "b/memory.max", "max\n"},
      {V2 "b/memory.current", "500\n"},
      {V2 "b/cpu.max", "max 100000\n"}}},
    {"version 1, with the limit on a job above the step",
     2000 - (900 - 300 - 200 - 50),
     3,
     {{OWN, "7:cpuset:/other\n5:cpuacct,cpu:/job/step\n4:memory:/slurm/job/step\n"},
      {MOUNTS, "1 0 0:1 / /cg/set rw - cgroup cgroup rw,cpuset\n"
               "2 0 0:2 / /cg/both rw shared:9 - cgroup cgroup rw,cpuacct,cpu\n"},
      {V1 "memory.limit_in_bytes", V1_NO_LIMIT},
      {V1 "slurm/job/memory.limit_in_bytes", "2000\n"},
      {V1 "slurm/job/memory.usage_in_bytes", "900\n"},
      {V1 "slurm/job/memory.kmem.usage_in_bytes", "50\n"},
      {V1 "slurm/job/memory.stat",
       "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 200\n"},
      {V1 "slurm/job/step/memory.limit_in_bytes", V1_NO_LIMIT},
      {"cg/both/job/cpu.cfs_quota_us", "250000\n"},
      {"cg/both/job/cpu.cfs_period_us", "100000\n"},
      {"cg/set/tasks", ""}}},
    {"version 1, in a group below a container's own mount",
     600,
     NONE,
     {{OWN, "4:memory:/box\\x2d1/inner\n"},
      {MOUNTS, "1 0 0:1 /box\\134x2d1 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"},
      {V1 "memory.limit_in_bytes", "5000\n"},
      {V1 "inner/memory.limit_in_bytes", "700\n"},
      {V1 "inner/memory.usage_in_bytes", "100\n"}}},
    {"version 1, with the limit out of sight",
     3000,
     NONE,
     {{OWN, "4:memory:/pod/box\n"},
      {V1 "memory.limit_in_bytes", V1_NO_LIMIT},
      {V1 "memory.stat", "hierarchical_memory_limit 3000\n"}}},
    {"version 2, with memory.high and a tmpfs in use",
     1500 - (1000 - 100 - 200 - 30),
     1,
     {{OWN, "0::/a/b\n"},
      {V2 "a/cpu.max", "50000 100000\n"},
      {V2 "a/b/cpu.max", "800000 100000\n"},
      {V2 "a/b/memory.max", "4000\n"},
      {V2 "a/b/memory.high", "1500\n"},
      {V2 "a/b/memory.current", "1000\n"},
      {V2 "a/b/memory.stat",
       "file 700\nshmem 400\ninactive_file 100\nactive_file 200\nslab_reclaimable 30\n"}}},
    {"version 2, where a sibling has used up the parent",
     100,
     4,
     {{OWN, "0::/a/b\n"},
      {MOUNTS, "1 0 0:1 / /unified\\040tree rw - cgroup2 cgroup2 rw\n"},
      {"unified tree/a/memory.max", "9000\n"},
      {"unified tree/a/memory.current", "8900\n"},
      {"unified tree/a/b/memory.max", "2000\n"},
      {"unified tree/a/b/cpu.max", "200000 50000\n"}}},
    {"version 2, in a namespace, and over its limit",
     0,
     NONE,
     {{OWN, "0::/\n"}, {V2 "memory.high", "1000\n"}, {V2 "memory.current", "1100\n"}}},
};

static void write_with_folders(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char folder[128];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
    write_file(path, text, strlen(text));
}

START_TEST(the_tightest_limit_is_found)
{
    for (size_t i = 0; MACHINES[_i].files[i][0]; i++)
        write_with_folders(MACHINES[_i].files[i][0], MACHINES[_i].files[i][1]);
    const uint64_t free_bytes = pgb_cgroup_free_bytes(".");
    const uint64_t cores = pgb_cgroup_cores(".");
    ck_assert_msg(free_bytes == MACHINES[_i].free_bytes && cores == MACHINES[_i].cores,
                  "%s: %zu bytes and %zu cores", MACHINES[_i].name, (size_t)free_bytes,
                  (size_t)cores);
}
END_TEST

void add_cgroup_tests(void)
{
    repeatedly(the_tightest_limit_is_found, PGB_COUNT_OF(MACHINES));
}
