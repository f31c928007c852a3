/* Opening a back end, copying to and from it, and allreducing its counters. */
#ifndef PGB_BACKEND_DEVICE_H
#define PGB_BACKEND_DEVICE_H

#include "backend/backend.h"
#include "comm/communicator.h"
#include "params/params.h"

typedef pgb_status pgb_device_open_fn(const struct pgb_params *params, struct pgb_backend **backend,
                                      pgb_error *error);

/* Opens the device that the parameters ask for, or the first of several, and logs which it is. */
pgb_device_open_fn pgb_device_open;

/* Opens a device for a dry run. If the parameters ask for a GPU, no real one is needed: the result
 * may be a dry-run GPU, which can only report buffer sizes. */
pgb_device_open_fn pgb_device_open_dry_run;

/* Opens the GPU that the parameters ask for, or returns NULL without a word if there is none. */
struct pgb_backend *pgb_device_try_gpu(const struct pgb_params *params);

/* Opens the GPU whose memory holds a caller's array. */
pgb_status pgb_device_open_at(const void *address, struct pgb_backend **backend, pgb_error *error);

/* Prepares for copies from one device's memory to another's, and tries one. On some machines they
 * are damaged without any error, which would give a wrong model. */
pgb_status pgb_device_connect(struct pgb_backend *to, struct pgb_backend *from, pgb_error *error);

void pgb_note_device(const struct pgb_log *log, const struct pgb_backend *backend);

/* Returns the devices that a job is divided among: at least one, and only one with a team. */
struct pgb_device_list pgb_list_devices(const struct pgb_params *params);

/* Returns a shallow copy of `params` for one device of `list`, with its share of the budgets. */
struct pgb_params pgb_params_for_device(const struct pgb_params *params,
                                        const struct pgb_device_list *list, uint32_t index);

/* Returns the most device memory that a job, or one of its devices, may take. */
uint64_t pgb_device_budget(const struct pgb_backend *backend, const struct pgb_params *params);

/* Waits until the features of a caller's batch on a GPU are written. Refuses the batch if kernels
 * on `backend` could not read them all. It must have at least one row. */
pgb_status pgb_device_accept_batch(struct pgb_backend *backend, const pgb_row_batch *rows,
                                   uint32_t features, pgb_error *error);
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
