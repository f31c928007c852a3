/* The checkpoint file, which docs/checkpoints.md specifies, and the fingerprint of a run in it.
 *
 *     | preamble | settings | a record for each round | the model's JSON |     */
#ifndef PGB_TRAIN_CHECKPOINT_H
#define PGB_TRAIN_CHECKPOINT_H

#include "sample/sampler.h"

struct pgb_traffic {
    uint64_t disk_bytes;
    uint64_t link_bytes;
};

/* The record of one round. A checkpoint stores its bytes from `seconds` on. */
struct pgb_round {
    struct pgb_traffic traffic; /* the totals so far, when the round ended */
    double seconds;
    struct pgb_sample_record sample; /* zeroed, unless this round drew a sample */
    double scores[];                 /* `score_count` metrics, then `spread_count` spreads */
};

/* The record of a run's rounds. The next round depends only on this and on the trees, so a
 * checkpoint holds those two, and no per-row state. */
struct pgb_history {
    uint64_t rounds; /* finished rounds */
    uint64_t score_count;
    uint64_t spread_count;
    uint64_t
        reserved; /* records in use, counting those of rounds that are grown but not finished */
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

/* Makes sure that there are records for `rounds` rounds. New ones are zeroed. */
static inline pgb_status pgb_history_reserve(struct pgb_history *history, uint64_t rounds,
                                             pgb_error *error)
{
    PGB_TRY(
        pgb_grow(&history->records, &history->capacity, rounds, pgb_round_bytes(history), error));
    for (; history->reserved < rounds; history->reserved++)
        memset(pgb_round_at(history, history->reserved), 0, pgb_round_bytes(history));
    return PGB_OK;
}

/* The scale of each output's residuals that `round` measured, for absolute and quantile error, or
 * the position bias for unbiased ranking. */
static inline double *pgb_spreads_after(const struct pgb_history *history, uint64_t round)
{
    return pgb_round_at(history, round)->scores + history->score_count;
}

/* The format of the error for a checkpoint of a different run. Its first argument is the path. */
#define PGB_ANOTHER_RUN(difference)                                                                \
    "%s is the checkpoint of another run: " difference                                             \
    "; give that run's, or delete the file to start again"

/* What a fingerprint records of a run's inputs: four counts, seven digests and two flags.
 * Checkpoints store them in this order. */
enum pgb_fingerprint_field {
    PGB_FINGERPRINT_ROWS,
    PGB_FINGERPRINT_FEATURES,
    PGB_FINGERPRINT_MAX_BIN,
    PGB_FINGERPRINT_SETS,
    PGB_FINGERPRINT_NAMES,
    PGB_FINGERPRINT_LABELS,
    PGB_FINGERPRINT_WEIGHTS,
    PGB_FINGERPRINT_OFFSETS,
    PGB_FINGERPRINT_GROUPS,
    PGB_FINGERPRINT_VALUES,
    PGB_FINGERPRINT_VALIDATION,
    PGB_FINGERPRINT_INITIAL_MODEL,
    PGB_FINGERPRINT_CUSTOM,
    PGB_FINGERPRINT_COUNT,
};

/* Everything that decides a run's trees, for comparing a run with a checkpoint or with another
 * rank. The device, the budgets, the page size and the files' names are not part of it. */
struct pgb_fingerprint {
    char *settings; /* each parameter's name and then its value, each ended by a zero byte */
    size_t settings_bytes;
    uint64_t fields[PGB_FINGERPRINT_COUNT];
};

/* These fill in `settings` and `fields`. The trainer must have its data and its initial model. */
pgb_status pgb_fingerprint_settings(struct pgb_fingerprint *fingerprint,
                                    const struct pgb_params *params, pgb_error *error);
void pgb_fingerprint_inputs(struct pgb_fingerprint *fingerprint, const pgb_trainer *trainer);

/* Whether `settings` lists the parameter, which it does not if it is older than the parameter. */
bool pgb_fingerprint_has_setting(const struct pgb_fingerprint *fingerprint, const char *name);

/* Removes a parameter from `settings` if it has `value`. It then counts as having its default. */
void pgb_fingerprint_remove_setting(struct pgb_fingerprint *fingerprint, const char *name,
                                    const char *value);

/* A parameter whose value differs between two fingerprints. */
struct pgb_difference {
    const char *param;
    const char *was;
    const char *is;
};

bool pgb_settings_differ(const struct pgb_fingerprint *saved, const struct pgb_fingerprint *now,
                         struct pgb_difference *first);

/* Each refuses the checkpoint at `path` if `saved` differs from `now`, naming the first difference.
 */
pgb_status pgb_check_settings(const struct pgb_fingerprint *saved,
                              const struct pgb_fingerprint *now, const char *path,
                              pgb_error *error);
pgb_status pgb_check_inputs(const struct pgb_fingerprint *saved, const struct pgb_fingerprint *now,
                            const char *path, pgb_error *error);

enum {
    PGB_CHECKPOINT_VERSION = 2
};

struct pgb_checkpoint {
    uint64_t version; /* of the run's first checkpoint; it decides how the run's tables are read */
    struct pgb_fingerprint fingerprint;
    bool finished; /* the run had no rounds left */
    double rate;   /* the sampling rate, so that subsample=auto resumes with the same one */
    uint64_t initial_trees;
    struct pgb_history history;
    struct pgb_model *model; /* has every round, including those after the best */
};

/* Writes a checkpoint that holds the first `trees` trees of its model. */
pgb_status pgb_checkpoint_write(const struct pgb_checkpoint *checkpoint, size_t trees,
                                const char *path, pgb_error *error);

/* Reads into a zeroed `checkpoint`, which stays zeroed if the file is absent or empty. Close it
 * even on failure. With several processes the call is collective, and only rank 0 opens `path`. */
pgb_status pgb_checkpoint_read(struct pgb_checkpoint *checkpoint, const struct pgb_params *params,
                               const char *path, pgb_error *error);

/* Fails if `path` holds anything that must not be overwritten: a file that is not a checkpoint, or
 * the checkpoint of an unfinished run. */
pgb_status pgb_checkpoint_check_overwrite(const char *path, pgb_error *error);
void pgb_checkpoint_close(struct pgb_checkpoint *checkpoint);

#endif
