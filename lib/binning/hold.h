/* Memory that is filled from the front and then emptied from the front, by a team of threads.
 *
 * A page costs far more to touch for the first time than to fill, most of all in a virtual
 * machine. Threads that fill rows side by side would queue for the same few huge pages, so pages
 * are touched ahead of them, each by one thread. */
#ifndef PGB_BINNING_HOLD_H
#define PGB_BINNING_HOLD_H

#include "base/pool.h"

struct pgb_hold {
    uint8_t *bytes;
    uint64_t capacity;
    /* Only the bytes between these two take memory. */
    uint64_t dropped;
    uint64_t touched;
};

/* Takes addresses alone. Where even those are refused, the capacity is 0. */
void pgb_hold_open(struct pgb_hold *hold, uint64_t capacity);

/* Readies at least the first `end` bytes. Those that were ready keep their content. */
void pgb_hold_reach(struct pgb_hold *hold, uint64_t end, struct pgb_pool *pool);

/* The first `end` bytes will not be read again. */
void pgb_hold_drop(struct pgb_hold *hold, uint64_t end);
void pgb_hold_close(struct pgb_hold *hold);

#endif
