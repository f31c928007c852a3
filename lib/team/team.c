/* See team.h. */
#include "team/team.h"

#include <limits.h>
#include <unistd.h>
#include <xxhash.h>

/* With its size, an exchange's kind tells processes that have gone different ways. */
enum exchange {
    SUM = PGB_REDUCE_SUM,
    MAX = PGB_REDUCE_MAX,
    BROADCAST,
    SETTLING,
    EXCHANGE_KINDS,
};

enum {
    FILE_PIECE_BYTES = 1 << 18
};

/* Each field is the greatest that any process gave. */
struct roll {
    uint64_t failed_from_end; /* the first process that has failed, counted back from the last */
    uint64_t any_sound;
    uint64_t greatest_tag;
    uint64_t least_tag_inverted;
};

struct bad_news {
    pgb_status status;
    pgb_error error;
};

static pgb_status tell_failure(const struct pgb_team *team, pgb_error *error)
{
    return PGB_FAIL(error, team->failure, "%s", team->why.message);
}

static pgb_status check_transport(struct pgb_team *team, int result, pgb_error *error)
{
    if (result == 0)
        return PGB_OK;
    team->failure = PGB_FAIL(&team->why, PGB_ERROR_SYSTEM,
                             "process %u cannot reach the others: a collective operation returned "
                             "%d; check the network, and the other processes' messages",
                             pgb_team_rank(team), result);
    return tell_failure(team, error);
}

static pgb_status transport_values(struct pgb_team *team, void *values, size_t count,
                                   pgb_reduction how, pgb_error *error)
{
    const pgb_collectives *by = &team->collectives;
    team->reduced_bytes += count * sizeof(uint64_t);
    return check_transport(team, by->reduce(by->context, values, count, how), error);
}

static pgb_status transport_bytes(struct pgb_team *team, uint32_t root, void *bytes, size_t count,
                                  pgb_error *error)
{
    const pgb_collectives *by = &team->collectives;
    return check_transport(team, by->broadcast(by->context, bytes, count, root), error);
}

/* A failure that every process has is told as if there were only one. */
static pgb_status hear_of_failure(struct pgb_team *team, struct roll roll, pgb_status own,
                                  pgb_error *error)
{
    const uint32_t teller = pgb_team_size(team) - (uint32_t)roll.failed_from_end;
    struct bad_news news = {.status = own};
    if (teller == pgb_team_rank(team))
        pgb_error_format(&news.error, "%s", error ? error->message : "failed");
    PGB_TRY(transport_bytes(team, teller, &news, sizeof news, error));
    team->failure = news.status;
    if (roll.any_sound)
        pgb_error_format(&team->why, "process %u: %s", teller, news.error.message);
    else
        team->why = news.error;
    return tell_failure(team, error);
}

static pgb_status call_roll(struct pgb_team *team, pgb_status own, enum exchange kind,
                            uint64_t count, pgb_error *error)
{
    if (team->failure != PGB_OK)
        return tell_failure(team, error);
    const uint64_t tag = count * EXCHANGE_KINDS + kind;
    struct roll roll = {own == PGB_OK ? 0 : pgb_team_size(team) - pgb_team_rank(team),
                        own == PGB_OK, tag, ~tag};
    PGB_TRY(transport_values(team, &roll, sizeof roll / sizeof(uint64_t), PGB_REDUCE_MAX, error));
    if (roll.failed_from_end > 0)
        return hear_of_failure(team, roll, own, error);
    if (roll.greatest_tag == ~roll.least_tag_inverted)
        return PGB_OK;
    team->failure = PGB_FAIL(&team->why, PGB_ERROR_USAGE,
                             "the processes are out of step; give them all the same command, "
                             "options and version of pageboost");
    return tell_failure(team, error);
}

pgb_status pgb_team_settle(pgb_team *team, pgb_status status, pgb_error *error)
{
    if (pgb_is_alone(team) || (team->failure != PGB_OK && status != PGB_OK))
        return status;
    return call_roll(team, status, SETTLING, 0, error);
}

static pgb_status reduce(struct pgb_team *team, uint64_t *values, size_t count, pgb_reduction how,
                         pgb_error *error)
{
    const size_t most = PGB_MAX_MESSAGE_BYTES / sizeof *values;
    if (pgb_is_alone(team))
        return PGB_OK;
    PGB_TRY(call_roll(team, PGB_OK, (enum exchange)how, count, error));
    for (size_t done = 0; done < count; done += most)
        PGB_TRY(transport_values(team, values + done, pgb_min(most, count - done), how, error));
    return PGB_OK;
}

pgb_status pgb_team_sum(struct pgb_team *team, uint64_t *values, size_t count, pgb_error *error)
{
    return reduce(team, values, count, PGB_REDUCE_SUM, error);
}

pgb_status pgb_team_max(struct pgb_team *team, uint64_t *values, size_t count, pgb_error *error)
{
    return reduce(team, values, count, PGB_REDUCE_MAX, error);
}

pgb_status pgb_team_min(struct pgb_team *team, uint64_t *value, pgb_error *error)
{
    uint64_t inverted = ~*value;
    PGB_TRY(pgb_team_max(team, &inverted, 1, error));
    *value = ~inverted;
    return PGB_OK;
}

pgb_status pgb_team_agrees(struct pgb_team *team, uint64_t value, bool *same, pgb_error *error)
{
    uint64_t both[] = {value, ~value};
    PGB_TRY(pgb_team_max(team, both, PGB_COUNT_OF(both), error));
    *same = both[0] == ~both[1];
    return PGB_OK;
}

pgb_status pgb_team_gather(struct pgb_team *team, uint64_t value, uint64_t *all, pgb_error *error)
{
    memset(all, 0, pgb_team_size(team) * sizeof *all);
    all[pgb_team_rank(team)] = value;
    return pgb_team_sum(team, all, pgb_team_size(team), error);
}

pgb_status pgb_team_broadcast(struct pgb_team *team, uint32_t root, void *bytes, size_t count,
                              pgb_error *error)
{
    if (pgb_is_alone(team))
        return PGB_OK;
    PGB_TRY(call_roll(team, PGB_OK, BROADCAST, count * PGB_MAX_PROCESSES + root, error));
    for (size_t done = 0; done < count; done += PGB_MAX_MESSAGE_BYTES)
        PGB_TRY(transport_bytes(team, root, (char *)bytes + done,
                                pgb_min(PGB_MAX_MESSAGE_BYTES, count - done), error));
    return PGB_OK;
}

pgb_status pgb_team_send(struct pgb_team *team, uint32_t root, void **bytes, uint64_t *count,
                         pgb_error *error)
{
    PGB_TRY(pgb_team_broadcast(team, root, count, sizeof *count, error));
    if (root != pgb_team_rank(team) && !(*bytes = calloc(pgb_max(*count, 1), 1)))
        return PGB_OUT_OF_MEMORY(error);
    return pgb_team_broadcast(team, root, *bytes, *count, error);
}

pgb_status pgb_team_send_file(struct pgb_team *team, uint32_t root, const struct pgb_file *file,
                              uint64_t offset, uint64_t count, struct pgb_output *output,
                              pgb_error *error)
{
    char *piece = NULL;
    pgb_status status = PGB_NEW(piece, pgb_min(count, FILE_PIECE_BYTES), error);
    for (uint64_t done = 0; status == PGB_OK && done < count; done += FILE_PIECE_BYTES) {
        const size_t bytes = pgb_min(FILE_PIECE_BYTES, count - done);
        if (root == pgb_team_rank(team))
            status = pgb_file_read(file, piece, bytes, offset + done, error);
        if (status == PGB_OK)
            status = pgb_team_broadcast(team, root, piece, bytes, error);
        if (status == PGB_OK && output)
            status = pgb_output_put(output, piece, bytes, error);
    }
    free(piece);
    return status;
}

static pgb_status find_neighbours(struct pgb_team *team, pgb_error *error)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    const uint64_t own = XXH3_64bits(host, strlen(host));
    uint64_t *hosts = NULL;
    PGB_TRY(PGB_NEW(hosts, pgb_team_size(team), error));
    const pgb_status status = pgb_team_gather(team, own, hosts, error);
    for (uint32_t rank = 0; rank < pgb_team_size(team); rank++) {
        team->local_rank += hosts[rank] == own && rank < pgb_team_rank(team);
        team->local_processes += hosts[rank] == own;
    }
    free(hosts);
    return status;
}

pgb_status pgb_team_create(const pgb_collectives *collectives, pgb_team **team, pgb_error *error)
{
    *team = NULL;
    struct pgb_team made = {0};
    const pgb_collectives *by = &made.collectives;
    memcpy(&made.collectives, collectives, pgb_min(collectives->size, sizeof *collectives));
    if (!by->reduce || !by->broadcast || by->rank >= by->processes ||
        by->processes > PGB_MAX_PROCESSES)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "give pgb_collectives its size, both operations, at most %d processes and "
                        "a rank below their number",
                        PGB_MAX_PROCESSES);
    pgb_status status = find_neighbours(&made, error);
    if (status == PGB_OK)
        status = PGB_NEW(*team, 1, error);
    status = pgb_team_settle(&made, status, error);
    if (status == PGB_OK && *team) {
        **team = made;
    } else {
        free(*team);
        *team = NULL;
    }
    return status;
}

void pgb_team_allow_empty_hosts(pgb_team *team)
{
    team->allows_empty_hosts = true;
}

void pgb_team_free(pgb_team *team)
{
    free(team);
}
