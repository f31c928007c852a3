/* Checks that all ranks have the same settings and inputs before the first round. After that they
 * run the same code on the same allreduced sums, and so grow the same trees. */
#include <inttypes.h>

#include "base/digest.h"
#include "pagefile/view.h"
#include "train/trainer.h"

pgb_status pgb_check_ranks_settings(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_team *comm = trainer->params.comm;
    if (pgb_is_single_rank(comm))
        return PGB_OK;
    const bool is_first = pgb_comm_rank(comm) == 0;
    void *settings = is_first ? trainer->fingerprint.settings : NULL;
    uint64_t bytes = trainer->fingerprint.settings_bytes;
    pgb_status status = pgb_broadcast_alloc(comm, 0, &settings, &bytes, error);
    const struct pgb_fingerprint first = {.settings = settings, .settings_bytes = bytes};
    struct pgb_difference other;
    if (status == PGB_OK && pgb_settings_differ(&first, &trainer->fingerprint, &other))
        status = PGB_FAIL(error, PGB_ERROR_USAGE,
                          "its @{%s} is %.200s, and process 0's is %.200s; give all the same",
                          other.param, other.is, other.was);
    if (!is_first)
        free(settings);
    return status;
}

static pgb_status require_same(struct pgb_team *comm, uint64_t value, const char *what,
                               pgb_error *error)
{
    bool same = true;
    PGB_TRY(pgb_comm_all_equal(comm, value, &same, error));
    if (same)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE, "the processes differ in %s; give all the same", what);
}

pgb_status pgb_check_shared_with(const struct pgb_team *comm, const struct pgb_trainer *trainer,
                                 pgb_error *error)
{
    for (size_t set = 0; set <= trainer->scorer_count; set++) {
        const struct pgb_pagefile *file = pgb_file_of_set(trainer, set);
        const uint32_t processes = (uint32_t)pgb_max(file->join.processes, 1);
        if (processes != pgb_comm_size(comm))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s was opened for %u process%s, and the trainer has %u; give both the "
                            "same team, or call pgb_data_share",
                            file->file.name, processes, processes == 1 ? "" : "es",
                            pgb_comm_size(comm));
    }
    return PGB_OK;
}

pgb_status pgb_check_ranks_inputs(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_team *comm = trainer->params.comm;
    const struct pgb_model *initial = trainer->initial.model;
    PGB_TRY(pgb_check_shared_with(comm, trainer, error));
    if (pgb_is_single_rank(comm) || comm->is_in_process)
        return PGB_OK;
    struct pgb_fingerprint own = {0};
    pgb_fingerprint_inputs(&own, trainer);
    PGB_TRY(require_same(comm, trainer->params.rounds, "@{rounds}", error));
    PGB_TRY(require_same(comm, initial ? pgb_model_digest(initial) : 0, "@{xgb_model}", error));
    uint64_t names = 0;
    for (size_t set = 0; set < trainer->scorer_count; set++)
        names = pgb_hash_text(names, trainer->scorers[set].name);
    PGB_TRY(require_same(comm, names, "the names or the order of their validation sets", error));
    return require_same(comm, pgb_hash_bytes(0, own.fields, sizeof own.fields),
                        "their data sets, or in having a custom objective", error);
}

pgb_status pgb_gather_ranks(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_backend *backend = trainer->backend;
    struct pgb_team *comm = backend->comm;
    const uint32_t processes = pgb_comm_size(comm);
    PGB_TRY(PGB_NEW(trainer->rank_gpus, processes, error));
    PGB_TRY(PGB_NEW(trainer->rank_rows, processes, error));
    PGB_TRY(pgb_allgather(comm, backend->identity, trainer->rank_gpus, error));
    uint64_t others = 0;
    for (uint32_t rank = 0; backend->identity && rank < processes; rank++)
        others += rank != pgb_comm_rank(comm) && trainer->rank_gpus[rank] == backend->identity;
    /* Processes that use the same GPU each see all of its free memory, so each takes an equal part.
     * If the ranks are threads of one process, pgb_device_budget divides the memory instead. */
    if (others > 0 && !comm->is_in_process)
        backend->free_bytes /= 1 + others;
    return pgb_allgather(comm, pgb_pagefile_own_rows(trainer->file), trainer->rank_rows, error);
}

void pgb_explain_ranks(const struct pgb_trainer *trainer, const struct pgb_log *log)
{
    const uint32_t processes = pgb_comm_size(trainer->params.comm);
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    uint32_t on_gpus = 0;
    if (pgb_missing_shards(pgb_base_file(pgb_whole_file(trainer->file))) > 0)
        pgb_warn(log, "the training data is only some of the shards that were packed together; to "
                      "train on the whole table, give them all");
    if (processes == 1)
        return;
    for (uint32_t rank = 0; rank < processes; rank++) {
        least = pgb_min(least, trainer->rank_rows[rank]);
        most = pgb_max(most, trainer->rank_rows[rank]);
        on_gpus += trainer->rank_gpus[rank] != 0;
    }
    if (trainer->group) {
        pgb_note(log,
                 "devices: %u, with %" PRIu64 " to %" PRIu64
                 " rows each; the plan below is the first one's",
                 processes, least, most);
        if (least == 0)
            pgb_note(log, "a device has no rows, because there are fewer pages than devices; pack "
                          "with a smaller @{page_size} for more pages");
        return;
    }
    pgb_note(log,
             "processes: %u, %u of them on a GPU, with %" PRIu64 " to %" PRIu64
             " rows each; the plan below is process %u's",
             processes, on_gpus, least, most, pgb_comm_rank(trainer->params.comm));
    const struct pgb_join *join = &trainer->file->join;
    if (join->path_conflicts > 0)
        pgb_warn(log, "a path leads to other rows on one host than on another, and both are used; "
                      "if one is an old copy, replace it");
    if (join->unread_copies > 0)
        pgb_note(log, "a copy of a file is not read, because its pages differ from the first's; "
                      "copy that, or pack both with one @{page_size}");
    else if (least == 0)
        pgb_note(log, "a process has no rows: it has no file, or there are fewer pages than "
                      "processes; pack with a smaller @{page_size} for more pages");
}
