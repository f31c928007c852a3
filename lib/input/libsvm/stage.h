/* Keeps sparse batches on scratch until it is known how many features they have. */
#ifndef PGB_INPUT_LIBSVM_STAGE_H
#define PGB_INPUT_LIBSVM_STAGE_H

#include "base/file.h"
#include "input/input.h"

struct pgb_stage {
    struct pgb_file file;
    uint64_t bytes;
    uint64_t most_batch_bytes;

    uint64_t entries;
    /* These mean something only if there are entries. */
    uint32_t least_column;
    uint32_t greatest_column;
};

/* The batch's rows start at 0, and it has labels, weights, group starts and lines. Its source's
 * name must outlast the stage. */
pgb_status pgb_stage_add(struct pgb_stage *stage, const struct pgb_batch *batch,
                         const struct pgb_params *params, pgb_error *error);

/* `indices` are the batch's, and may be changed. */
typedef pgb_status pgb_replay_fn(void *context, const struct pgb_batch *batch, uint32_t *indices,
                                 pgb_error *error);

pgb_status pgb_stage_replay(const struct pgb_stage *stage, const struct pgb_cancel *cancel,
                            pgb_replay_fn *take, void *context, pgb_error *error);

/* numbering.c. Makes the features of the rows that were staged: every column up to the greatest,
 * or if those are too many, the ones in use. `name` is a file's, for messages. */
pgb_status pgb_stage_number_features(const struct pgb_stage *stage, const struct pgb_input *input,
                                     const char *name, struct pgb_columns *columns,
                                     pgb_error *error);

#endif
