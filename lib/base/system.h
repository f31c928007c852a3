/* The cores and memory available to this process, its peak memory, and a monotonic clock. */
#ifndef PGB_BASE_SYSTEM_H
#define PGB_BASE_SYSTEM_H

#include "base/error.h"

/* Returns this process's share of the cores, when `processes` share the host and its CPU quota. */
unsigned pgb_system_cores(unsigned processes);

/* Returns the memory that can be allocated without swapping or exceeding a cgroup's limit. */
uint64_t pgb_system_free_bytes(void);

/* Returns the peak resident memory of this process. */
uint64_t pgb_system_peak_bytes(void);
double pgb_system_seconds(void);

/* Allocates an uninitialized, sector-aligned buffer. Release it with free. */
pgb_status pgb_system_allocate(uint64_t bytes, void **memory, pgb_error *error);

/* These return the tightest limit of this process's cgroup and its ancestors, or UINT64_MAX if
 * there is none: the memory limit minus non-cache usage, and the CPU quota rounded up to whole
 * cores. `root` is put before every /proc and /sys path, and is "" except in tests. */
uint64_t pgb_cgroup_free_bytes(const char *root);
uint64_t pgb_cgroup_cores(const char *root);

#endif
