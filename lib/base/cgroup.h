/* The limits that Linux control groups put on this process, in version 1, version 2 or both.
 *
 * Each function gives the tightest limit of the process's group and the groups above it, or
 * UINT64_MAX if there is none. `root` goes before every path in /proc and /sys, and is "" but in
 * tests. */
#ifndef PGB_BASE_CGROUP_H
#define PGB_BASE_CGROUP_H

#include "base/common.h"

/* What can be taken before a group is killed or throttled: its limit, less what it uses. Caches
 * that the kernel would drop do not count as used. */
uint64_t pgb_cgroup_free_bytes(const char *root);

/* The CPU quota, rounded up to whole cores. */
uint64_t pgb_cgroup_cores(const char *root);

#endif
