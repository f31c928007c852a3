/* The processes of a job, and what they tell one another. A NULL team is one process alone.
 *
 * Every exchange opens with a roll call, which is always the same reduction. A process that has
 * failed answers the next one wherever the others have got to, so they learn of it and do not
 * wait. */
#ifndef PGB_TEAM_TEAM_H
#define PGB_TEAM_TEAM_H

#include "base/output.h"

enum {
    PGB_MAX_PROCESSES = 1 << 16,
    PGB_MAX_MESSAGE_BYTES = 4 << 20,
};

struct pgb_team {
    pgb_collectives collectives;
    uint32_t local_rank; /* among the processes on this host */
    uint32_t local_processes;
    bool allows_empty_hosts;
    uint64_t reduced_bytes; /* with the roll calls' */
    pgb_status failure;     /* which every process knows of */
    pgb_error why;
};

static inline uint32_t pgb_team_rank(const struct pgb_team *team)
{
    return team ? team->collectives.rank : 0;
}

static inline uint32_t pgb_team_size(const struct pgb_team *team)
{
    return team ? team->collectives.processes : 1;
}

static inline bool pgb_is_alone(const struct pgb_team *team)
{
    return pgb_team_size(team) == 1;
}

/* Each replaces `values` with what they come to over all processes. */
pgb_status pgb_team_sum(struct pgb_team *team, uint64_t *values, size_t count, pgb_error *error);
pgb_status pgb_team_max(struct pgb_team *team, uint64_t *values, size_t count, pgb_error *error);
pgb_status pgb_team_min(struct pgb_team *team, uint64_t *value, pgb_error *error);

/* Whether every process has this value. */
pgb_status pgb_team_agrees(struct pgb_team *team, uint64_t value, bool *same, pgb_error *error);

/* Fills `all` with each process's value, by rank. */
pgb_status pgb_team_gather(struct pgb_team *team, uint64_t value, uint64_t *all, pgb_error *error);

/* Gives the others the bytes of process `root`. They know how many there are. */
pgb_status pgb_team_broadcast(struct pgb_team *team, uint32_t root, void *bytes, size_t count,
                              pgb_error *error);

/* The same where they do not. `*bytes` is then new heap memory, to be freed whatever has failed. */
pgb_status pgb_team_send(struct pgb_team *team, uint32_t root, void **bytes, uint64_t *count,
                         pgb_error *error);

/* Appends the `count` bytes from `offset` on of the root's `file` to `output`, in each process
 * where that is not NULL. */
pgb_status pgb_team_send_file(struct pgb_team *team, uint32_t root, const struct pgb_file *file,
                              uint64_t offset, uint64_t count, struct pgb_output *output,
                              pgb_error *error);

#endif
