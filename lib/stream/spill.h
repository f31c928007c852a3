/* Where rows that training writes wait while they are not on the device. Each plane is an array
 * whose first rows are in pinned memory, and whose others are in a scratch file:
 *
 *     | host_rows, copied in step with the queues | the rest, through a bounce buffer |
 */
#ifndef PGB_STREAM_SPILL_H
#define PGB_STREAM_SPILL_H

#include "base/file.h"
#include "stream/plan.h"

struct pgb_spill {
    struct pgb_backend *backend;
    uint32_t stride[PGB_PLANE_COUNT]; /* 0 for a plane that it does not hold */
    uint64_t rows;
    uint64_t usual_rows; /* those that are expected to be used */

    /* The planner's knobs. */
    uint64_t host_rows;
    uint64_t bounce_bytes;

    uint8_t *host[PGB_PLANE_COUNT];
    uint8_t *bounce;
    struct pgb_file file; /* plane after plane */
    uint64_t disk_bytes;  /* read and written */
};

#define PGB_LEAST_BOUNCE_BYTES (64 * PGB_KIB)

void pgb_spill_list(struct pgb_spill *spill, struct pgb_plan *plan, const char *name);
void pgb_spill_widen(struct pgb_spill *spill, struct pgb_plan *plan, unsigned parts);

/* If all rows are usual, it takes their disk space now, so that a disk that is too small fails
 * before any work. */
pgb_status pgb_spill_start(struct pgb_spill *spill, const char *folder, pgb_error *error);
void pgb_spill_close(struct pgb_spill *spill);

/* Moves `count` rows of a plane, from row `first` on: to `device` if `queue` is PGB_UPLOAD, and
 * otherwise from it. If any of them are on scratch, it waits for the queue. */
pgb_status pgb_spill_move(struct pgb_spill *spill, enum pgb_queue queue, int plane, uint64_t first,
                          uint64_t count, uint8_t *device, pgb_error *error);

#endif
