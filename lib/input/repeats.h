/* Finds a query id that comes twice among any number, in fixed memory. The recent ids are in a hash
 * table. Whenever that fills, they go to scratch as a sorted run, and at the end the runs are
 * merged. */
#ifndef PGB_INPUT_REPEATS_H
#define PGB_INPUT_REPEATS_H

#include "base/file.h"
#include "params/params.h"

struct pgb_occurrence {
    uint64_t id;
    uint64_t place; /* the caller's: above 0, and greater for each later id */
};

/* Starts zeroed. */
struct pgb_repeats {
    struct pgb_occurrence *table;
    size_t table_count;
    struct pgb_file runs;
    uint64_t stored_count;
    uint64_t last_id;
    bool has_descended; /* ids that only ascend cannot repeat */

    struct pgb_occurrence pair[2]; /* an id's earlier place and its later one, once found */
};

static inline bool pgb_repeats_found(const struct pgb_repeats *repeats)
{
    return repeats->pair[1].place != 0;
}

/* Finds a repeat at once if it is recent. */
pgb_status pgb_repeats_add(struct pgb_repeats *repeats, struct pgb_occurrence occurrence,
                           const struct pgb_params *params, pgb_error *error);

/* After the last id, finds a repeat however far apart it is. */
pgb_status pgb_repeats_finish(struct pgb_repeats *repeats, const struct pgb_params *params,
                              pgb_error *error);
void pgb_repeats_close(struct pgb_repeats *repeats);

#endif
