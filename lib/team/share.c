/* See share.h. */
#include "team/share.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "input/files.h"
#include "pagefile/join.h"

static pgb_status list_here(struct pgb_files *files, const struct pgb_team *team, const char *path,
                            pgb_error *error)
{
    if (pgb_is_alone(team))
        return pgb_files_add(files, path, error);
    const bool absent = strcmp(path, "-") != 0 && access(path, F_OK) != 0 && errno == ENOENT;
    return absent ? PGB_OK : pgb_files_find(files, path, error);
}

static pgb_status refuse_absent(const char *path, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_SYSTEM, "no process finds a file at %s; check the path", path);
}

pgb_status pgb_names_shards(const struct pgb_team *team, const pgb_source *source, bool *names,
                            pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = PGB_OK;
    *names = source->path_count > 0;
    for (size_t i = 0; status == PGB_OK && files.count == 0 && i < source->path_count; i++)
        status = list_here(&files, team, source->paths[i], error);
    if (status == PGB_OK && files.count > 0)
        status = pgb_is_pagefile(files.items[0].path, names, error);
    pgb_files_close(&files);
    return status;
}

pgb_status pgb_survey_path(const struct pgb_team *team, const char *path,
                           struct pgb_listing *listing, pgb_error *error)
{
    struct pgb_files files = {0};
    const pgb_status status = list_here(&files, team, path, error);
    for (const struct pgb_listed_file *file = files.items; file < files.items + files.count;
         file++) {
        struct stat facts;
        const bool lasts =
            strcmp(file->path, "-") != 0 && stat(file->path, &facts) == 0 && S_ISREG(facts.st_mode);
        listing->digest = pgb_fold_text(listing->digest, file->path + file->given_length);
        listing->digest = pgb_fold_number(listing->digest, lasts ? (uint64_t)facts.st_size : 0);
        listing->has_stream |= !lasts;
    }
    listing->files += files.count;
    pgb_files_close(&files);
    return status;
}

pgb_status pgb_require_same_listing(struct pgb_team *team, const struct pgb_listing *own,
                                    const char *path, pgb_error *error)
{
    uint64_t both[] = {own->files ? own->digest : 0, own->files ? ~own->digest : 0};
    PGB_TRY(pgb_team_max(team, both, PGB_COUNT_OF(both), error));
    if ((both[0] | both[1]) == 0)
        return refuse_absent(path, error);
    if (both[0] == ~both[1])
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the processes find different files at %s, and only page files can be divided "
                    "among hosts; pack the tables with --like, and give page files alone",
                    path);
}

static pgb_status open_shard(struct pgb_shards *shards, const struct pgb_listed_file *file,
                             size_t operand, pgb_error *error)
{
    struct pgb_shard shard = {.operand = operand, .given_length = file->given_length};
    pgb_status status = pgb_pagefile_open(&shard.file, file->path, error);
    if (status == PGB_OK)
        status = pgb_shards_add(shards, &shard, error);
    pgb_pagefile_close(&shard.file);
    return status;
}

static pgb_status open_operand(struct pgb_shards *shards, struct pgb_team *team, const char *path,
                               size_t operand, bool same_paths, pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = list_here(&files, same_paths ? team : NULL, path, error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++)
        status = open_shard(shards, &files.items[i], operand, error);
    uint64_t found = files.count;
    pgb_files_close(&files);
    PGB_TRY(status);
    PGB_TRY(pgb_team_max(same_paths ? team : NULL, &found, 1, error));
    return found > 0 ? PGB_OK : refuse_absent(path, error);
}

/* Collective. If no process finds a file, that is the caller's to tell, path by path. */
static pgb_status require_files_here(struct pgb_team *team, const pgb_source *source,
                                     pgb_error *error)
{
    struct pgb_listing listing = {0};
    for (size_t i = 0; listing.files == 0 && i < source->path_count; i++)
        PGB_TRY(pgb_survey_path(team, source->paths[i], &listing, error));
    uint64_t most_files = listing.files;
    PGB_TRY(pgb_team_max(team, &most_files, 1, error));
    if (listing.files > 0 || most_files == 0 || team->allows_empty_hosts)
        return PGB_OK;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "host %s finds no file at %s%s, though others do; check that its disk is "
                    "mounted, or if it is meant to have none, pass --allow-empty-hosts",
                    host, source->paths[0], source->path_count > 1 ? " or the other paths" : "");
}

pgb_status pgb_same_paths(struct pgb_team *team, const pgb_source *source, bool *same,
                          pgb_error *error)
{
    uint64_t paths = 0;
    for (size_t i = 0; source && i < source->path_count; i++)
        paths = pgb_fold_text(paths, source->paths[i]);
    PGB_TRY(pgb_team_agrees(team, paths, same, error));
    *same &= paths != 0;
    return source && *same && !pgb_is_alone(team) ? require_files_here(team, source, error)
                                                  : PGB_OK;
}

pgb_status pgb_shards_open(struct pgb_shards *shards, struct pgb_team *team,
                           const pgb_source *source, pgb_error *error)
{
    PGB_TRY(pgb_same_paths(team, source, &shards->by_path, error));
    for (size_t i = 0; source && i < source->path_count; i++)
        PGB_TRY(open_operand(shards, team, source->paths[i], i, shards->by_path, error));
    return PGB_OK;
}

static pgb_status describe_as_listed(struct pgb_pagefile *whole, struct pgb_pagefile file,
                                     const struct pgb_listed_shard *listed, pgb_error *error)
{
    char title[48];
    snprintf(title, sizeof title, "the table of process %u", listed->first_holder);
    if (listed->card.on_scratch)
        file.file.name = title;
    return pgb_join_describe(whole, &file, error);
}

/* A file that some process lacks is described to it by the first that has it. */
static pgb_status describe(struct pgb_pagefile *whole, struct pgb_team *team,
                           const struct pgb_listed_shard *listed, pgb_error *error)
{
    if (listed->holders == pgb_team_size(team))
        return describe_as_listed(whole, *listed->file, listed, error);
    struct pgb_pagefile told = {0};
    void *bytes = NULL;
    uint64_t count = 0;
    pgb_status status = PGB_OK;
    if (listed->first_holder == pgb_team_rank(team))
        status = pgb_pagefile_put_metadata(listed->file, &bytes, &count, error);
    if (status == PGB_OK)
        status = pgb_team_send(team, listed->first_holder, &bytes, &count, error);
    if (status == PGB_OK)
        status = pgb_pagefile_take_metadata(&told, bytes, count, error);
    free(bytes);
    if (status == PGB_OK)
        status = describe_as_listed(whole, told, listed, error);
    pgb_pagefile_close(&told);
    return status;
}

static pgb_status join_roster(struct pgb_pagefile *whole, struct pgb_team *team,
                              const struct pgb_roster *roster, pgb_error *error)
{
    const struct pgb_listed_shard *end = roster->items + roster->count;
    for (const struct pgb_listed_shard *listed = roster->items; listed < end; listed++)
        PGB_TRY(describe(whole, team, listed, error));
    PGB_TRY(pgb_join_lay_out(whole, error));
    uint64_t first_number = 0;
    for (const struct pgb_listed_shard *listed = roster->items; listed < end; listed++) {
        if (listed->first_page < listed->end_page)
            PGB_TRY(pgb_join_take(whole, listed->file, first_number, listed->first_page,
                                  listed->end_page, error));
        first_number += listed->card.rows;
    }
    return PGB_OK;
}

pgb_status pgb_shards_join(const struct pgb_shards *shards, struct pgb_team *team,
                           struct pgb_pagefile *whole, pgb_error *error)
{
    struct pgb_roster roster = {0};
    pgb_status status = pgb_roster_make(&roster, team, shards, error);
    if (status == PGB_OK)
        status = join_roster(whole, team, &roster, error);
    free(roster.items);
    whole->join.namesakes = roster.namesakes;
    whole->join.unread_copies = roster.unread_copies;
    whole->join.processes = pgb_team_size(team);
    for (size_t i = 0; i < shards->count; i++)
        whole->join.held_bytes += sizeof *shards->items +
                                  pgb_pagefile_held_bytes(&shards->items[i].file) +
                                  pgb_file_memory_bytes(&shards->items[i].file.file);
    return status;
}
