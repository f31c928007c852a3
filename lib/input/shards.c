/* Finds each process's page files, decides which process reads which pages, and joins the files. */
#include "input/shards.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "input/head.h"

static struct pgb_shard_info shard_info_of(const struct pgb_shard *shard, bool by_path)
{
    const struct pgb_pagefile *file = &shard->file;
    struct stat status;
    struct pgb_shard_info info = {
        .rows = file->rows,
        .content = shard->content,
        .place = file->place,
        .is_in_folder = file->is_in_folder,
        .on_scratch = fstat(file->file.descriptor, &status) == 0 && status.st_nlink == 0,
    };
    for (size_t page = 0; page < file->page_count; page++)
        info.paging = pgb_hash_number(info.paging, file->pages[page].rows);
    if (by_path) {
        info.path_index = shard->path_index;
        snprintf(info.found, sizeof info.found, "%s", file->file.name + shard->given_length);
    }
    return info;
}

static bool same_path(const struct pgb_shard_info *a, const struct pgb_shard_info *b)
{
    return a->path_index == b->path_index && strcmp(a->found, b->found) == 0;
}

static bool is_same_file(const struct pgb_shard_info *a, const struct pgb_shard_info *b)
{
    return a->content == b->content && a->rows == b->rows && same_path(a, b);
}

/* Records in the map that rank `sender` has a file; `own` is the open file if that rank is ours. A
 * file that one rank lists twice gets two entries. A copy whose page boundaries differ from the
 * first copy's cannot share the reading, and is skipped. */
static pgb_status add_shard(struct pgb_shard_map *shard_map, const struct pgb_shard_info *info,
                            uint32_t sender, const struct pgb_pagefile *own, pgb_error *error)
{
    size_t i = 0;
    while (i < shard_map->count && !(shard_map->items[i].last_sender != sender &&
                                     is_same_file(&shard_map->items[i].info, info)))
        i++;
    if (i == shard_map->count) {
        PGB_TRY(pgb_grow(&shard_map->items, &shard_map->capacity, i + 1, sizeof *shard_map->items,
                         error));
        shard_map->items[shard_map->count++] =
            (struct pgb_shard_entry){.info = *info, .first_holder = sender};
    }
    struct pgb_shard_entry *entry = &shard_map->items[i];
    entry->last_sender = sender;
    if (entry->info.paging != info->paging) {
        shard_map->unread_copies++;
        return PGB_OK;
    }
    if (own) {
        entry->file = own;
        entry->holder_index = entry->holders;
    }
    entry->holders++;
    entry->holder_set = pgb_hash_number(entry->holder_set, sender);
    return PGB_OK;
}

static pgb_status exchange_shard_info(struct pgb_shard_map *shard_map, struct pgb_team *comm,
                                      uint32_t sender, const struct pgb_shards *own,
                                      pgb_error *error)
{
    const bool is_sender = sender == pgb_comm_rank(comm);
    struct pgb_shard_info *infos = NULL;
    uint64_t bytes = own->count * sizeof *infos;
    if (is_sender)
        PGB_TRY(PGB_NEW(infos, own->count, error));
    for (size_t i = 0; is_sender && i < own->count; i++)
        infos[i] = shard_info_of(&own->items[i], own->by_path);
    void *sent = infos;
    pgb_status status = pgb_broadcast_alloc(comm, sender, &sent, &bytes, error);
    infos = sent;
    for (size_t i = 0; status == PGB_OK && i < bytes / sizeof *infos; i++)
        status =
            add_shard(shard_map, &infos[i], sender, is_sender ? &own->items[i].file : NULL, error);
    free(infos);
    return status;
}

static int compare_paths(const void *one, const void *other)
{
    const struct pgb_shard_entry *a = one;
    const struct pgb_shard_entry *b = other;
    if (a->info.path_index != b->info.path_index)
        return a->info.path_index < b->info.path_index ? -1 : 1;
    const int order = strverscmp(a->info.found, b->info.found);
    return order ? order
                 : (a->first_holder > b->first_holder) - (a->first_holder < b->first_holder);
}

/* Chooses this process's pages of a shard. All shards held by the same set of ranks are
 * concatenated and cut into equal row ranges, one per rank. A page goes with its middle row. */
static void assign_pages(const struct pgb_shard_map *shard_map, struct pgb_shard_entry *entry)
{
    uint64_t before = 0;
    uint64_t all = 0;
    for (const struct pgb_shard_entry *other = shard_map->items;
         other < shard_map->items + shard_map->count; other++)
        if (other->holder_set == entry->holder_set) {
            before += other < entry ? other->info.rows : 0;
            all += other->info.rows;
        }
    for (size_t number = 0; number < entry->file->page_count; number++) {
        const struct pgb_page *page = &entry->file->pages[number];
        const uint64_t middle = before + page->first_row + page->rows / 2;
        entry->first_page += middle * entry->holders < all * entry->holder_index;
        entry->end_page += middle * entry->holders < all * (entry->holder_index + 1);
    }
}

/* Returns how many of the shards that were packed together with `entry` the map has. Returns 0
 * unless `entry` is the first of them, so that each set is counted once. */
static uint32_t count_set(const struct pgb_shard_map *shard_map,
                          const struct pgb_shard_entry *entry, bool *is_present)
{
    const struct pgb_shard_place *place = &entry->info.place;
    uint32_t count = 0;
    memset(is_present, 0, PGB_MAX_PROCESSES * sizeof *is_present);
    for (const struct pgb_shard_entry *other = shard_map->items;
         other < shard_map->items + shard_map->count; other++) {
        if (other->info.place.count != place->count || other->info.place.set_id != place->set_id)
            continue;
        if (other < entry)
            return 0;
        count += !is_present[other->info.place.index % PGB_MAX_PROCESSES];
        is_present[other->info.place.index % PGB_MAX_PROCESSES] = true;
    }
    return count;
}

/* Counts the shards that are missing from tables that processes packed together. Refuses a part of
 * such a table beside another one: those are the remains of an earlier pack with more processes. */
static pgb_status check_sets(struct pgb_shard_map *shard_map, pgb_error *error)
{
    bool *is_present = NULL;
    PGB_TRY(PGB_NEW(is_present, PGB_MAX_PROCESSES, error));
    const struct pgb_shard_info *partial = NULL;
    uint32_t sets = 0;
    for (const struct pgb_shard_entry *entry = shard_map->items;
         entry < shard_map->items + shard_map->count; entry++) {
        const uint32_t count =
            entry->info.place.count ? count_set(shard_map, entry, is_present) : 0;
        sets += count > 0;
        if (count > 0 && count < entry->info.place.count) {
            shard_map->missing_shards += entry->info.place.count - count;
            partial = &entry->info;
        }
    }
    free(is_present);
    if (!partial || sets == 1)
        return PGB_OK;
    const char *name = partial->found + (*partial->found == '/');
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the page files are from different packs, and shard %u%s%s%s is from one of %u "
                    "shards that are not all there; remove the shards that an earlier pack left, "
                    "or pack the table again into an empty folder",
                    partial->place.index, *name ? " (" : "", name, *name ? ")" : "",
                    partial->place.count);
}

pgb_status pgb_shard_map_make(struct pgb_shard_map *shard_map, struct pgb_team *comm,
                              const struct pgb_shards *own, pgb_error *error)
{
    for (uint32_t sender = 0; sender < pgb_comm_size(comm); sender++)
        PGB_TRY(exchange_shard_info(shard_map, comm, sender, own, error));
    if (shard_map->count == 0)
        return pgb_refuse_no_rows(error);
    if (own->by_path)
        qsort(shard_map->items, shard_map->count, sizeof *shard_map->items, compare_paths);
    for (struct pgb_shard_entry *entry = shard_map->items;
         entry < shard_map->items + shard_map->count; entry++) {
        if (own->by_path && entry > shard_map->items)
            shard_map->path_conflicts += same_path(&entry->info, &entry[-1].info);
        if (entry->file)
            assign_pages(shard_map, entry);
    }
    return check_sets(shard_map, error);
}

static pgb_status list_local_files(struct pgb_files *files, const struct pgb_team *comm,
                                   const char *path, pgb_error *error)
{
    if (pgb_is_single_rank(comm))
        return pgb_files_add(files, path, error);
    const bool absent = strcmp(path, "-") != 0 && access(path, F_OK) != 0 && errno == ENOENT;
    return absent ? PGB_OK : pgb_files_find(files, path, error);
}

static pgb_status fail_no_files(const char *path, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_SYSTEM, "no process finds a file at %s; check the path", path);
}

pgb_status pgb_source_has_shards(const struct pgb_team *comm, const pgb_source *source, bool *names,
                                 pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = PGB_OK;
    *names = source->path_count > 0;
    for (size_t i = 0; status == PGB_OK && files.count == 0 && i < source->path_count; i++)
        status = list_local_files(&files, comm, source->paths[i], error);
    if (status == PGB_OK && files.count > 0)
        status = pgb_is_pagefile(files.items[0].path, names, error);
    pgb_files_close(&files);
    return status;
}

pgb_status pgb_list_path(const struct pgb_team *comm, const char *path, struct pgb_listing *listing,
                         pgb_error *error)
{
    struct pgb_files files = {0};
    const pgb_status status = list_local_files(&files, comm, path, error);
    for (const struct pgb_listed_file *file = files.items; file < files.items + files.count;
         file++) {
        struct stat info;
        const bool is_regular =
            strcmp(file->path, "-") != 0 && stat(file->path, &info) == 0 && S_ISREG(info.st_mode);
        listing->digest = pgb_hash_text(listing->digest, file->path + file->given_length);
        listing->digest = pgb_hash_number(listing->digest, is_regular ? (uint64_t)info.st_size : 0);
        listing->has_stream |= !is_regular;
    }
    listing->files += files.count;
    pgb_files_close(&files);
    return status;
}

pgb_status pgb_require_same_listing(struct pgb_team *comm, const struct pgb_listing *own,
                                    const char *path, pgb_error *error)
{
    uint64_t both[] = {own->files ? own->digest : 0, own->files ? ~own->digest : 0};
    PGB_TRY(pgb_allreduce_max(comm, both, PGB_COUNT_OF(both), error));
    if ((both[0] | both[1]) == 0)
        return fail_no_files(path, error);
    if (both[0] == ~both[1])
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the processes find different files at %s, and only page files can be divided "
                    "among hosts; pack the tables with @{like}, and give page files alone",
                    path);
}

static pgb_status open_shard(struct pgb_shards *shards, const struct pgb_listed_file *file,
                             size_t path_index, pgb_error *error)
{
    struct pgb_shard shard = {.path_index = path_index, .given_length = file->given_length};
    pgb_status status = pgb_pagefile_open(&shard.file, file->path, error);
    shard.file.is_in_folder = file->path[file->given_length] != '\0';
    if (status == PGB_OK)
        status = pgb_shards_add(shards, &shard, error);
    pgb_pagefile_close(&shard.file);
    return status;
}

pgb_status pgb_find_on_any_host(struct pgb_files *files, struct pgb_team *comm, const char *path,
                                pgb_error *error)
{
    const size_t before = files->count;
    PGB_TRY(list_local_files(files, comm, path, error));
    uint64_t found = files->count - before;
    PGB_TRY(pgb_allreduce_max(comm, &found, 1, error));
    return found > 0 ? PGB_OK : fail_no_files(path, error);
}

static pgb_status open_path(struct pgb_shards *shards, struct pgb_team *comm, const char *path,
                            size_t path_index, pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = pgb_find_on_any_host(&files, comm, path, error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++)
        status = open_shard(shards, &files.items[i], path_index, error);
    pgb_files_close(&files);
    return status;
}

/* Collective. Fails if this host finds no input file while another does, unless that is allowed. */
static pgb_status require_files_here(struct pgb_team *comm, const pgb_source *source,
                                     pgb_error *error)
{
    struct pgb_listing listing = {0};
    for (size_t i = 0; listing.files == 0 && i < source->path_count; i++)
        PGB_TRY(pgb_list_path(comm, source->paths[i], &listing, error));
    uint64_t most_files = listing.files;
    PGB_TRY(pgb_allreduce_max(comm, &most_files, 1, error));
    if (listing.files > 0 || most_files == 0 || comm->allows_empty_hosts)
        return PGB_OK;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "host %s finds no file at %s%s, though others do; check that its disk is "
                    "mounted, or if it is meant to have none, pass @{allow_empty_hosts}",
                    host, source->paths[0], source->path_count > 1 ? " or the other paths" : "");
}

pgb_status pgb_same_paths(struct pgb_team *comm, const pgb_source *source, bool *same,
                          pgb_error *error)
{
    uint64_t paths = 0;
    for (size_t i = 0; source && i < source->path_count; i++)
        paths = pgb_hash_text(paths, source->paths[i]);
    PGB_TRY(pgb_comm_all_equal(comm, paths, same, error));
    *same &= paths != 0;
    return source && *same && !pgb_is_single_rank(comm) ? require_files_here(comm, source, error)
                                                        : PGB_OK;
}

pgb_status pgb_shards_open(struct pgb_shards *shards, struct pgb_team *comm,
                           const pgb_source *source, pgb_error *error)
{
    PGB_TRY(pgb_same_paths(comm, source, &shards->by_path, error));
    for (size_t i = 0; source && i < source->path_count; i++)
        PGB_TRY(open_path(shards, shards->by_path ? comm : NULL, source->paths[i], i, error));
    return PGB_OK;
}

static pgb_status map_page_files(struct pgb_shard_map *shard_map, struct pgb_shards *shards,
                                 const struct pgb_files *files, pgb_error *error)
{
    for (size_t i = 0; files->count > 1 && i < files->count; i++) {
        bool is_packed = false;
        PGB_TRY(pgb_is_pagefile(files->items[i].path, &is_packed, error));
        if (is_packed)
            PGB_TRY(open_shard(shards, &files->items[i], 0, error));
    }
    return shards->count > 0 ? pgb_shard_map_make(shard_map, NULL, shards, error) : PGB_OK;
}

pgb_status pgb_check_no_stale_shards(const pgb_source *source, pgb_error *error)
{
    struct pgb_files files = {0};
    struct pgb_shards shards = {.by_path = true, .pages_only = true};
    struct pgb_shard_map shard_map = {0};
    pgb_status status = pgb_list_source(source, &files, error);
    if (status == PGB_OK)
        status = map_page_files(&shard_map, &shards, &files, error);
    free(shard_map.items);
    pgb_shards_close(&shards);
    pgb_files_close(&files);
    return status;
}

static pgb_status add_metadata(struct pgb_pagefile *whole, struct pgb_pagefile file,
                               const struct pgb_shard_entry *entry, pgb_error *error)
{
    char title[48];
    snprintf(title, sizeof title, "the table of process %u", entry->first_holder);
    if (entry->info.on_scratch)
        file.file.name = title;
    return pgb_join_add_metadata(whole, &file, error);
}

/* Adds a shard's metadata to `whole`. If a rank lacks the file, its first holder broadcasts it. */
static pgb_status share_metadata(struct pgb_pagefile *whole, struct pgb_team *comm,
                                 const struct pgb_shard_entry *entry, pgb_error *error)
{
    if (entry->holders == pgb_comm_size(comm))
        return add_metadata(whole, *entry->file, entry, error);
    struct pgb_pagefile received = {0};
    void *bytes = NULL;
    uint64_t count = 0;
    pgb_status status = PGB_OK;
    if (entry->first_holder == pgb_comm_rank(comm))
        status = pgb_pagefile_serialize(entry->file, &bytes, &count, error);
    if (status == PGB_OK)
        status = pgb_broadcast_alloc(comm, entry->first_holder, &bytes, &count, error);
    if (status == PGB_OK)
        status = pgb_pagefile_deserialize(&received, bytes, count, error);
    free(bytes);
    if (status == PGB_OK)
        status = add_metadata(whole, received, entry, error);
    pgb_pagefile_close(&received);
    return status;
}

static pgb_status join_shard_map(struct pgb_pagefile *whole, struct pgb_team *comm,
                                 const struct pgb_shard_map *shard_map, pgb_error *error)
{
    const struct pgb_shard_entry *end = shard_map->items + shard_map->count;
    for (const struct pgb_shard_entry *entry = shard_map->items; entry < end; entry++)
        PGB_TRY(share_metadata(whole, comm, entry, error));
    PGB_TRY(pgb_join_lay_out(whole, error));
    uint64_t first_number = 0;
    for (const struct pgb_shard_entry *entry = shard_map->items; entry < end; entry++) {
        if (entry->first_page < entry->end_page)
            PGB_TRY(pgb_join_add_pages(whole, entry->file, first_number, entry->first_page,
                                       entry->end_page, error));
        first_number += entry->info.rows;
        whole->is_in_folder |= entry->info.is_in_folder;
    }
    return PGB_OK;
}

pgb_status pgb_shards_join(const struct pgb_shards *shards, struct pgb_team *comm,
                           struct pgb_pagefile *whole, pgb_error *error)
{
    struct pgb_shard_map shard_map = {0};
    pgb_status status = pgb_shard_map_make(&shard_map, comm, shards, error);
    if (status == PGB_OK)
        status = join_shard_map(whole, comm, &shard_map, error);
    free(shard_map.items);
    whole->join.path_conflicts = shard_map.path_conflicts;
    whole->join.unread_copies = shard_map.unread_copies;
    whole->join.missing_shards = shard_map.missing_shards;
    whole->join.processes = pgb_comm_size(comm);
    for (size_t i = 0; i < shards->count; i++)
        whole->join.held_bytes += sizeof *shards->items +
                                  pgb_pagefile_held_bytes(&shards->items[i].file) +
                                  pgb_file_memory_bytes(&shards->items[i].file.file);
    return status;
}
