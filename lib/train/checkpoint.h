/* The checkpoint file, which docs/checkpoints.md specifies.
 *
 *     | preamble | settings | a record for each round | the model's JSON |     */
#ifndef PGB_TRAIN_CHECKPOINT_H
#define PGB_TRAIN_CHECKPOINT_H

#include "model/model.h"
#include "train/history.h"
#include "train/identity.h"

enum {
    PGB_CHECKPOINT_VERSION = 2
};

struct pgb_checkpoint {
    uint64_t version; /* that the run began under, which says how its tables are read */
    struct pgb_identity identity;
    bool finished; /* the run had no rounds left */
    double rate;   /* of sampling, which `auto` chose by that run's budget */
    uint64_t earlier_trees;
    struct pgb_history history;
    struct pgb_model *model; /* with every round, also those after the best */
};

/* Writes the first `trees` trees of the model. */
pgb_status pgb_checkpoint_write(const struct pgb_checkpoint *checkpoint, size_t trees,
                                const char *path, pgb_error *error);

/* Into zeroed memory, which must then be closed. It stays zeroed if there is no file at `path`, or
 * an empty one. In a team it is collective, and only process 0 looks there. */
pgb_status pgb_checkpoint_read(struct pgb_checkpoint *checkpoint, const struct pgb_params *params,
                               const char *path, pgb_error *error);

/* Refuses to have anything at `path` replaced but the checkpoint of a finished run. */
pgb_status pgb_checkpoint_spare(const char *path, pgb_error *error);
void pgb_checkpoint_close(struct pgb_checkpoint *checkpoint);

#endif
