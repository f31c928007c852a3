/* The folder of shards that pack writes under --mpi. Each process writes one, on its own host. */
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

#define SHARD_NAME "part-%05u.pgb"

const char *shard_path(struct arena *arena, const char *folder, uint32_t rank)
{
    return format(arena, "%s/" SHARD_NAME, folder, rank);
}

static bool is_shard_name(const char *name)
{
    char expected[32];
    const char *digits = strchr(name, '-');
    snprintf(expected, sizeof expected, SHARD_NAME,
             digits ? (uint32_t)strtoul(digits + 1, NULL, 10) : 0);
    return strcmp(name, expected) == 0;
}

/* Returns the `shard_set` of a file that pack wrote under --mpi, and 0 for any other. */
static uint64_t find_set(const char *path)
{
    pgb_data *data = NULL;
    pgb_data_info info = {.size = sizeof info};
    if (pgb_data_load(path, &data, NULL) == PGB_OK)
        pgb_data_describe(data, &info);
    pgb_data_free(data);
    return info.shard_set;
}

typedef pgb_status entry_fn(const char *path, const char *name, uint64_t set, pgb_error *error);

/* Visits what training would read in the folder. `set` is passed on. */
static pgb_status visit_entries(const char *folder, entry_fn *visit, uint64_t set, pgb_error *error)
{
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, NULL, NULL);
    if (count < 0)
        return FAIL_SYSTEM(error, "list", folder);
    pgb_status status = PGB_OK;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX + NAME_MAX + 2];
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        if (status == PGB_OK && !is_skipped_entry(entries[i]->d_name))
            status = visit(path, entries[i]->d_name, set, error);
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}

static pgb_status require_shard(const char *path, const char *name, uint64_t set, pgb_error *error)
{
    if (is_shard_name(name))
        return PGB_OK;
    return FAIL(error, PGB_ERROR_USAGE,
                "%.800s is not from an earlier pack with --mpi, and would be read with the shards; "
                "give -o a folder of their own",
                path);
}

pgb_status open_shard_folder(const char *folder, bool *is_new, pgb_error *error)
{
    struct stat about;
    *is_new = mkdir(folder, 0777) == 0;
    if (!*is_new && errno != EEXIST)
        return FAIL_SYSTEM(error, "create", folder);
    if (stat(folder, &about) != 0 || !S_ISDIR(about.st_mode))
        return FAIL(error, PGB_ERROR_USAGE,
                    "%.900s is a file, and with --mpi, -o takes a folder for the shards", folder);
    return visit_entries(folder, require_shard, 0, error);
}

/* Another process on this host may remove the file first. */
static pgb_status remove_if_stale(const char *path, const char *name, uint64_t set,
                                  pgb_error *error)
{
    const uint64_t found = is_shard_name(name) ? find_set(path) : 0;
    if (found != 0 && found != set && unlink(path) != 0 && errno != ENOENT)
        return FAIL_SYSTEM(error, "remove the old shard", path);
    return PGB_OK;
}

pgb_status remove_stale_shards(const char *folder, uint64_t set, pgb_error *error)
{
    return visit_entries(folder, remove_if_stale, set, error);
}
