/* What the processes of a team must agree on before the first round. From then on they run the same
 * code on the same totals, and so stay in step. */
#include <inttypes.h>

#include "base/digest.h"
#include "train/trainer.h"

pgb_status pgb_agree_on_settings(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_team *team = trainer->params.team;
    if (pgb_is_alone(team))
        return PGB_OK;
    const bool leads = pgb_team_rank(team) == 0;
    void *settings = leads ? trainer->identity.settings : NULL;
    uint64_t bytes = trainer->identity.settings_bytes;
    pgb_status status = pgb_team_send(team, 0, &settings, &bytes, error);
    const struct pgb_identity first = {.settings = settings, .settings_bytes = bytes};
    struct pgb_difference other;
    if (status == PGB_OK && pgb_settings_differ(&first, &trainer->identity, &other))
        status = PGB_FAIL(error, PGB_ERROR_USAGE,
                          "its %s is %.200s, and process 0's is %.200s; give all the same",
                          other.option.text, other.is, other.was);
    if (!leads)
        free(settings);
    return status;
}

static pgb_status require_same(struct pgb_team *team, uint64_t value, const char *subject,
                               pgb_error *error)
{
    bool same = true;
    PGB_TRY(pgb_team_agrees(team, value, &same, error));
    if (same)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE, "the processes differ in %s; give all the same",
                    subject);
}

static pgb_status check_divided(const struct pgb_team *team, const struct pgb_pagefile *file,
                                pgb_error *error)
{
    const uint32_t processes = (uint32_t)pgb_max(file->join.processes, 1);
    if (processes == pgb_team_size(team))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s was opened for %u process%s, and the trainer has %u; give both the same "
                    "team, or call pgb_data_share",
                    file->file.name, processes, processes == 1 ? "" : "es", pgb_team_size(team));
}

pgb_status pgb_agree_on_inputs(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_team *team = trainer->params.team;
    const struct pgb_model *earlier = trainer->earlier.model;
    PGB_TRY(check_divided(team, trainer->file, error));
    for (size_t set = 0; set < trainer->scorer_count; set++)
        PGB_TRY(check_divided(team, trainer->scorers[set].file, error));
    if (pgb_is_alone(team))
        return PGB_OK;
    struct pgb_identity own = {0};
    pgb_identify_inputs(&own, trainer);
    PGB_TRY(require_same(team, trainer->params.rounds, "--rounds", error));
    PGB_TRY(require_same(team, earlier ? pgb_model_digest(earlier) : 0, "--xgb-model", error));
    uint64_t names = 0;
    for (size_t set = 0; set < trainer->scorer_count; set++)
        names = pgb_fold_text(names, trainer->scorers[set].name);
    PGB_TRY(require_same(team, names, "the names or the order of their validation sets", error));
    return require_same(team, pgb_fold(0, own.traits, sizeof own.traits),
                        "their data sets, or in having a custom objective", error);
}

/* Those that share a GPU divide what it has free. None has taken any yet. */
pgb_status pgb_meet_team(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_backend *backend = trainer->backend;
    struct pgb_team *team = backend->team;
    const uint32_t processes = pgb_team_size(team);
    PGB_TRY(PGB_NEW(trainer->process_gpus, processes, error));
    PGB_TRY(PGB_NEW(trainer->process_rows, processes, error));
    PGB_TRY(pgb_team_gather(team, backend->identity, trainer->process_gpus, error));
    uint64_t others = 0;
    for (uint32_t rank = 0; backend->identity && rank < processes; rank++)
        others += rank != pgb_team_rank(team) && trainer->process_gpus[rank] == backend->identity;
    backend->free_bytes /= 1 + others;
    return pgb_team_gather(team, pgb_pagefile_own_rows(trainer->file), trainer->process_rows,
                           error);
}

void pgb_explain_team(const struct pgb_trainer *trainer, const struct pgb_log *log)
{
    const uint32_t processes = pgb_team_size(trainer->params.team);
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    uint32_t on_gpus = 0;
    if (processes == 1)
        return;
    for (uint32_t rank = 0; rank < processes; rank++) {
        least = pgb_min(least, trainer->process_rows[rank]);
        most = pgb_max(most, trainer->process_rows[rank]);
        on_gpus += trainer->process_gpus[rank] != 0;
    }
    pgb_note(log,
             "processes: %u, %u of them on a GPU, with %" PRIu64 " to %" PRIu64
             " rows each; the plan below is process %u's",
             processes, on_gpus, least, most, pgb_team_rank(trainer->params.team));
    const struct pgb_join *join = &trainer->file->join;
    if (join->namesakes > 0)
        pgb_warn(log, "a path leads to other rows on one host than on another, and both are used; "
                      "if one is an old copy, replace it");
    if (join->unread_copies > 0)
        pgb_note(log, "a copy of a file is not read, because its pages differ from the first's; "
                      "copy that, or pack both with one --page-size");
    else if (least == 0)
        pgb_note(log, "a process has no rows: it has no file, or there are too few pages to go "
                      "round, which a smaller --page-size in packing mends");
}
