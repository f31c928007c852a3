/* Which page files the processes have among them, in what order their rows come, and who reads
 * which pages.
 *
 * Files that hold the same rows are one file, which the processes that have it divide. If all were
 * given the same paths, files come in the order of those, wherever they lie. Otherwise they come by
 * the rank of the first process that has each. */
#ifndef PGB_TEAM_ROSTER_H
#define PGB_TEAM_ROSTER_H

#include "pagefile/shards.h"
#include "team/team.h"

/* What a process tells the others of one of its files. */
struct pgb_card {
    uint64_t rows;
    uint64_t content;    /* a digest of the rows */
    uint64_t paging;     /* and of where pages end */
    uint64_t on_scratch; /* and so has no name of its own */
    uint64_t operand;    /* which of the given paths led to it */
    char found[256];     /* the rest of its path, if that was a folder */
};

struct pgb_listed_shard {
    struct pgb_card card;
    uint32_t first_holder;
    uint32_t last_teller;
    uint32_t holders;
    uint32_t place;      /* this process's among the holders */
    uint64_t holder_set; /* a digest of their ranks */

    /* NULL unless this process is a holder, and then its pages. */
    const struct pgb_pagefile *file;
    uint64_t first_page;
    uint64_t end_page;
};

struct pgb_roster {
    struct pgb_listed_shard *items;
    size_t count;
    size_t capacity;
    uint64_t namesakes; /* see pgb_join */
    uint64_t unread_copies;
};

/* Collective. The roster starts zeroed, and its `items` must be freed whatever has failed. */
pgb_status pgb_roster_make(struct pgb_roster *roster, struct pgb_team *team,
                           const struct pgb_shards *own, pgb_error *error);

#endif
