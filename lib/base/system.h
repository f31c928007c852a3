/* What this process may use, and has used: cores, memory and time. */
#ifndef PGB_BASE_SYSTEM_H
#define PGB_BASE_SYSTEM_H

#include "base/error.h"

/* For the kernel's text files: the number after `prefix` on the first line that starts with it. */
uint64_t pgb_system_number(const char *path, const char *prefix, uint64_t otherwise);

/* The cores that one of `processes` on this host can keep busy, within a cgroup's quota. */
unsigned pgb_system_cores(unsigned processes);

/* Memory that can be taken without swapping or passing a cgroup's limit. */
uint64_t pgb_system_free_bytes(void);

/* The most that this process has had resident. */
uint64_t pgb_system_peak_bytes(void);
double pgb_system_seconds(void);

/* Sector-aligned memory for large buffers, not cleared, released by free. */
pgb_status pgb_system_allocate(uint64_t bytes, void **memory, pgb_error *error);

#endif
