/* Choosing a back end, and the round trips that its users share. */
#ifndef PGB_BACKEND_DEVICE_H
#define PGB_BACKEND_DEVICE_H

#include "backend/backend.h"
#include "params/params.h"

typedef pgb_status pgb_device_open_fn(const struct pgb_params *params, struct pgb_backend **backend,
                                      pgb_error *error);

/* Takes the device that the parameters ask for, and logs which. */
pgb_device_open_fn pgb_device_open;

/* The same, to plan for. Parameters that speak of a GPU get one on paper, whether or not there is
 * one here: it can size its buffers, and nothing else. */
pgb_device_open_fn pgb_device_suppose;
void pgb_device_close(struct pgb_backend *backend);

/* Enqueues a copy from ordinary host memory, in order with computing. */
void pgb_device_send(struct pgb_backend *backend, void *to, const void *host, uint64_t bytes);

/* Waits for the computing so far, and copies its result to the host. */
pgb_status pgb_device_fetch(struct pgb_backend *backend, void *host, const void *from,
                            uint64_t bytes, pgb_error *error);

/* Waits for every queue. */
pgb_status pgb_device_drain(struct pgb_backend *backend, pgb_error *error);

#endif
