/* See hold.h. */
#include "binning/hold.h"

#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * PGB_MIB)
#define STEP_BYTES (64 * HUGE_PAGE_BYTES)

void pgb_hold_open(struct pgb_hold *hold, uint64_t capacity)
{
    *hold = (struct pgb_hold){0};
    capacity -= capacity % HUGE_PAGE_BYTES;
    void *bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return;
    madvise(bytes, capacity, MADV_HUGEPAGE);
    *hold = (struct pgb_hold){.bytes = bytes, .capacity = capacity};
}

static void touch(void *first, size_t huge_page, unsigned worker)
{
    uint8_t *bytes = (uint8_t *)first + huge_page * HUGE_PAGE_BYTES;
    for (size_t byte = 0; byte < HUGE_PAGE_BYTES; byte += PGB_SECTOR_BYTES)
        bytes[byte] = 0;
}

/* The lead starts at nothing, so that a small table pays for no more than it fills. */
void pgb_hold_reach(struct pgb_hold *hold, uint64_t end, struct pgb_pool *pool)
{
    if (end <= hold->touched)
        return;
    end = pgb_round_up(end + pgb_min(hold->touched, STEP_BYTES), HUGE_PAGE_BYTES);
    end = pgb_min(end, hold->capacity);
    pgb_pool_run(pool, (end - hold->touched) / HUGE_PAGE_BYTES, touch, hold->bytes + hold->touched);
    hold->touched = end;
}

void pgb_hold_drop(struct pgb_hold *hold, uint64_t end)
{
    for (; hold->dropped + STEP_BYTES <= pgb_min(end, hold->touched); hold->dropped += STEP_BYTES)
        madvise(hold->bytes + hold->dropped, STEP_BYTES, MADV_DONTNEED);
}

void pgb_hold_close(struct pgb_hold *hold)
{
    if (hold->bytes)
        munmap(hold->bytes, hold->capacity);
    *hold = (struct pgb_hold){0};
}
