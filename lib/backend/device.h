/* Opening a back end, copying to and from it, and allreducing its counters. */
#ifndef PGB_BACKEND_DEVICE_H
#define PGB_BACKEND_DEVICE_H

#include "backend/backend.h"
#include "comm/communicator.h"
#include "params/params.h"

typedef pgb_status pgb_device_open_fn(const struct pgb_params *params, struct pgb_backend **backend,
                                      pgb_error *error);

/* Opens the device that the parameters ask for, and logs which one it is. */
pgb_device_open_fn pgb_device_open;

/* Opens a device for a dry run. If the parameters ask for a GPU, no real one is needed: the result
 * may be a dry-run GPU, which can only report buffer sizes. */
pgb_device_open_fn pgb_device_open_dry_run;
void pgb_device_close(struct pgb_backend *backend);

/* Enqueues an upload from unpinned host memory, on the compute queue. */
void pgb_device_send(struct pgb_backend *backend, void *to, const void *host, uint64_t bytes);

/* Downloads `bytes` after the work already on the compute queue, and waits for the copy. */
pgb_status pgb_device_fetch(struct pgb_backend *backend, void *host, const void *from,
                            uint64_t bytes, pgb_error *error);

/* Waits until the work on every queue has finished. */
pgb_status pgb_device_drain(struct pgb_backend *backend, pgb_error *error);

/* Downloads `count` device counters to `totals`, and adds the other processes' counters. Integer
 * sums do not depend on order, so the number of processes cannot change a result. */
pgb_status pgb_allreduce_counters(struct pgb_backend *backend, uint64_t *totals,
                                  const uint64_t *counters, size_t count, pgb_error *error);

#endif
