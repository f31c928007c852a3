/* Choosing a back end, and the round trips that its users share. */
#ifndef PGB_BACKEND_DEVICE_H
#define PGB_BACKEND_DEVICE_H

#include "backend/backend.h"
#include "params/params.h"

/* Takes the device that the parameters ask for, and logs which. */
pgb_status pgb_device_open(const struct pgb_params *params, struct pgb_backend **backend,
                           pgb_error *error);
void pgb_device_close(struct pgb_backend *backend);

/* Enqueues a copy from ordinary host memory, in order with computing. */
void pgb_device_send(struct pgb_backend *backend, void *to, const void *host, uint64_t bytes);

/* Waits for the computing so far, and copies its result to the host. */
pgb_status pgb_device_fetch(struct pgb_backend *backend, void *host, const void *from,
                            uint64_t bytes, pgb_error *error);

/* Waits for every queue. */
pgb_status pgb_device_drain(struct pgb_backend *backend, pgb_error *error);

#endif
