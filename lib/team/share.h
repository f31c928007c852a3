/* Opening the page files that a source names, and joining them across the processes. */
#ifndef PGB_TEAM_SHARE_H
#define PGB_TEAM_SHARE_H

#include "team/roster.h"

/* Whether the source starts with a page file, or in a team, has no file here at all. */
pgb_status pgb_names_shards(const struct pgb_team *team, const pgb_source *source, bool *names,
                            pgb_error *error);

/* The files that paths stand for in this process. It starts zeroed. */
struct pgb_listing {
    uint64_t files;
    uint64_t digest; /* of their names and sizes */
    bool has_stream; /* such as a pipe, which is this process's alone */
};

pgb_status pgb_survey_path(const struct pgb_team *team, const char *path,
                           struct pgb_listing *listing, pgb_error *error);

/* Collective. Tables cannot be told apart by their rows without being read. So this refuses them
 * unless the processes that find any files find the same, and some process does. */
pgb_status pgb_require_same_listing(struct pgb_team *team, const struct pgb_listing *own,
                                    const char *path, pgb_error *error);

/* Collective. Whether every process has the same paths, and some. If so, it refuses a process that
 * finds no file at any of them, unless the team allows that. `source` may be NULL. */
pgb_status pgb_same_paths(struct pgb_team *team, const pgb_source *source, bool *same,
                          pgb_error *error);

/* Collective. Opens the page files that the source's paths and folders have here. A path may be
 * absent if the processes were given the same ones, and another has it. A process that has other
 * rows gives a NULL source. */
pgb_status pgb_shards_open(struct pgb_shards *shards, struct pgb_team *team,
                           const pgb_source *source, pgb_error *error);

/* Collective. Makes `whole`, which starts zeroed, the data set of all processes' shards. */
pgb_status pgb_shards_join(const struct pgb_shards *shards, struct pgb_team *team,
                           struct pgb_pagefile *whole, pgb_error *error);

#endif
