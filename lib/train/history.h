/* The record of a run's rounds. With the trees, it is all that the next round depends on, so a
 * checkpoint holds these two and no state of any row. A round that fails changes none of that. */
#ifndef PGB_TRAIN_HISTORY_H
#define PGB_TRAIN_HISTORY_H

#include "train/sampler.h"

struct pgb_traffic {
    uint64_t disk_bytes;
    uint64_t link_bytes;
};

struct pgb_sample_record {
    uint64_t due_rounds; /* that it is to serve */
    double drift_pace;   /* a round, as estimated when it was drawn */
    struct pgb_sample_facts facts;
    /* How much further its loss fell in its rounds than the data's, as a share of the data's. It is
     * NaN until the next sample is drawn. */
    double drift;
};

/* A checkpoint stores this as it is, from `seconds` on. */
struct pgb_round {
    struct pgb_traffic traffic; /* of the whole process, when the round ended */
    double seconds;
    struct pgb_sample_record sample; /* due 0 rounds, unless this one drew it */
    double scores[];                 /* and after them the spreads */
};

struct pgb_history {
    uint64_t rounds; /* that have finished */
    uint64_t score_count;
    uint64_t spread_count;
    uint8_t *records;
    size_t capacity;
};

static inline size_t pgb_round_bytes(const struct pgb_history *history)
{
    return sizeof(struct pgb_round) +
           (history->score_count + history->spread_count) * sizeof(double);
}

static inline struct pgb_round *pgb_round_at(const struct pgb_history *history, uint64_t round)
{
    return (struct pgb_round *)(history->records + round * pgb_round_bytes(history));
}

static inline double *pgb_spreads_after(const struct pgb_history *history, uint64_t round)
{
    return pgb_round_at(history, round)->scores + history->score_count;
}

#endif
