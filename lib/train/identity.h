/* What decides a run's trees, in a form that a checkpoint can keep and another run be held to. The
 * device, the budgets, the paging and the files' names are no part of it. */
#ifndef PGB_TRAIN_IDENTITY_H
#define PGB_TRAIN_IDENTITY_H

#include "params/params.h"

/* A refusal's format, which takes the checkpoint's path first. */
#define PGB_ANOTHER_RUN(difference)                                                                \
    "%s is the checkpoint of another run: " difference                                             \
    "; give that run's, or delete the file to start again"

/* Counts, digests, and then flags. Checkpoints store them in this order. */
enum pgb_trait {
    PGB_TRAIT_ROWS,
    PGB_TRAIT_FEATURES,
    PGB_TRAIT_MAX_BIN,
    PGB_TRAIT_SETS,
    PGB_TRAIT_NAMES,
    PGB_TRAIT_LABELS,
    PGB_TRAIT_WEIGHTS,
    PGB_TRAIT_OFFSETS,
    PGB_TRAIT_GROUPS,
    PGB_TRAIT_VALUES,
    PGB_TRAIT_VALIDATION,
    PGB_TRAIT_EARLIER,
    PGB_TRAIT_CUSTOM,
    PGB_TRAIT_COUNT,
};

struct pgb_identity {
    char *settings; /* each parameter's name and then its value, each ended by a zero byte */
    size_t settings_bytes;
    uint64_t traits[PGB_TRAIT_COUNT];
};

pgb_status pgb_identify_settings(struct pgb_identity *identity, const struct pgb_params *params,
                                 pgb_error *error);

/* Once the trainer has its data, and while it has its earlier model. */
void pgb_identify_inputs(struct pgb_identity *identity, const pgb_trainer *trainer);

/* Removes the parameter if it has this value, so that it counts as having today's default. */
void pgb_unlist_setting(struct pgb_identity *identity, const char *name, const char *value);

struct pgb_difference {
    struct pgb_option option;
    const char *was;
    const char *is;
};

bool pgb_settings_differ(const struct pgb_identity *saved, const struct pgb_identity *now,
                         struct pgb_difference *first);

/* Each refuses the checkpoint at `path` by the first thing that differs. */
pgb_status pgb_check_settings(const struct pgb_identity *saved, const struct pgb_identity *now,
                              const char *path, pgb_error *error);
pgb_status pgb_check_inputs(const struct pgb_identity *saved, const struct pgb_identity *now,
                            const char *path, pgb_error *error);
void pgb_identity_close(struct pgb_identity *identity);

#endif
