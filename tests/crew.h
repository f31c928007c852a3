/* A team whose processes are threads. */
#ifndef PGB_TESTS_CREW_H
#define PGB_TESTS_CREW_H

#include "support.h"

enum {
    MOST_HANDS = 5
};

struct hand {
    uint32_t rank;
    pgb_team *team;
    pgb_error error;
    pgb_status status;
};

typedef pgb_status hand_fn(struct hand *hand, const void *context);

/* Gives each process a team, runs `work`, and settles with its status. It returns process 0's
 * status, with its message in `error`, or -1 if the others ended otherwise. It asserts nothing. */
pgb_status run_crew(uint32_t processes, hand_fn *work, const void *context);

#endif
