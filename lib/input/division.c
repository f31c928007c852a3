/* Finds out which processes find the same files, and gives each file to one of them. */
#include "input/division.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "comm/message.h"
#include "input/shards.h"

enum {
    SAMPLED_BLOCKS = 5
};

/* What a process sends of each file that it finds. */
struct identity {
    uint64_t path; /* a hash of the path, and of how often the process has listed it before */
    uint64_t content;
};

struct candidate {
    struct identity identity;
    uint64_t bytes;
    size_t number; /* in this process's list */
    size_t order;  /* in the list of the first process that finds it */
    uint32_t holders;
    uint32_t holder_index; /* this process's, among those that find the file */
    uint64_t holder_set;   /* a hash of their ranks */
    bool is_own;
};

struct job {
    struct pgb_team *comm;
    const struct pgb_files *files;
    struct candidate *candidates; /* sorted by path while they are exchanged */
    struct identity *identities;  /* in the order of `files` */
    uint64_t conflict;            /* 1 + the number of a file that is another one elsewhere */
};

/* Hashes a regular file's size, and blocks from its start to its end. Hosts may well have files of
 * one name and size, and reading them whole would take as long as packing them. */
static pgb_status sample_content(const char *path, uint64_t bytes, uint64_t *hash, pgb_error *error)
{
    char block[PGB_SECTOR_BYTES];
    const size_t count = pgb_min(bytes, sizeof block);
    struct pgb_file file = {0};
    pgb_status status = pgb_file_open(&file, path, error);
    *hash = bytes;
    for (uint64_t i = 0; status == PGB_OK && i < SAMPLED_BLOCKS; i++) {
        status =
            pgb_file_read(&file, block, count, (bytes - count) * i / (SAMPLED_BLOCKS - 1), error);
        *hash = status == PGB_OK ? pgb_hash_bytes(*hash, block, count) : 0;
    }
    pgb_file_close(&file);
    return status;
}

/* A pipe or standard input cannot be sampled, and is the same only as itself on its own host. */
static pgb_status identify(const char *path, struct candidate *candidate, pgb_error *error)
{
    const bool is_input = strcmp(path, "-") == 0;
    struct stat info;
    if ((is_input ? fstat(STDIN_FILENO, &info) : stat(path, &info)) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "open", path);
    candidate->identity.path = pgb_hash_text(0, path);
    if (S_ISREG(info.st_mode) && !is_input) {
        candidate->bytes = (uint64_t)info.st_size;
        return sample_content(path, candidate->bytes, &candidate->identity.content, error);
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    candidate->identity.path = pgb_hash_text(
        pgb_hash_number(pgb_hash_number(candidate->identity.path, info.st_dev), info.st_ino), host);
    return PGB_OK;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_paths(const void *one, const void *other)
{
    return compare_numbers(((const struct candidate *)one)->identity.path,
                           ((const struct candidate *)other)->identity.path);
}

static int compare_occurrences(const void *one, const void *other)
{
    const int order = compare_paths(one, other);
    return order ? order
                 : compare_numbers(((const struct candidate *)one)->number,
                                   ((const struct candidate *)other)->number);
}

static pgb_status list_candidates(struct job *job, pgb_error *error)
{
    const size_t count = job->files->count;
    PGB_TRY(PGB_NEW(job->candidates, count, error));
    PGB_TRY(PGB_NEW(job->identities, count, error));
    struct candidate *candidates = job->candidates;
    for (size_t i = 0; i < count; i++) {
        candidates[i].number = i;
        PGB_TRY(identify(job->files->items[i].path, &candidates[i], error));
    }
    qsort(candidates, count, sizeof *candidates, compare_occurrences);
    /* A file that is listed twice is read twice, as in one process. */
    for (size_t first = 0, i = 1; i < count; i++) {
        if (compare_paths(&candidates[first], &candidates[i]) != 0)
            first = i;
        else
            candidates[i].identity.path = pgb_hash_number(candidates[i].identity.path, i - first);
    }
    qsort(candidates, count, sizeof *candidates, compare_paths);
    for (size_t i = 0; i < count; i++)
        job->identities[candidates[i].number] = candidates[i].identity;
    return PGB_OK;
}

static void put_identities(void *context, struct pgb_message *message)
{
    const struct job *job = context;
    pgb_message_put(message, job->identities, job->files->count * sizeof *job->identities);
}

static pgb_status take_identities(void *context, struct pgb_message *message, uint32_t sender,
                                  pgb_error *error)
{
    struct job *job = context;
    for (size_t order = 0; order < message->count / sizeof(struct identity); order++) {
        struct candidate theirs = {0};
        PGB_TAKE(message, theirs.identity);
        struct candidate *own =
            bsearch(&theirs, job->candidates, job->files->count, sizeof theirs, compare_paths);
        if (own && own->identity.content != theirs.identity.content)
            job->conflict = 1 + own->number;
        if (!own || own->identity.content != theirs.identity.content)
            continue;
        own->order = own->holders == 0 ? order : own->order;
        own->holder_index += sender < pgb_comm_rank(job->comm);
        own->holders++;
        own->holder_set = pgb_hash_number(own->holder_set, sender);
    }
    return PGB_OK;
}

static int compare_holders(const void *one, const void *other)
{
    const struct candidate *a = one;
    const struct candidate *b = other;
    const int order = compare_numbers(a->holder_set, b->holder_set);
    return order ? order : compare_numbers(a->order, b->order);
}

static int compare_listing(const void *one, const void *other)
{
    return compare_numbers(((const struct candidate *)one)->number,
                           ((const struct candidate *)other)->number);
}

/* Cuts files that have the same holders into equal ranges of bytes. A file goes with its middle
 * byte. With no more files than holders, the first holders get one each. */
static void assign_run(struct candidate *files, size_t count)
{
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all += files[i].bytes + 1;
    for (uint64_t i = 0, before = 0; i < count; before += files[i++].bytes + 1) {
        const uint64_t middle = before + files[i].bytes / 2;
        const uint64_t holder = count <= files->holders ? i : middle * files->holders / all;
        files[i].is_own = holder == files->holder_index;
    }
}

static pgb_status choose_files(struct job *job, struct pgb_division *division, pgb_error *error)
{
    const size_t count = job->files->count;
    PGB_TRY(list_candidates(job, error));
    PGB_TRY(pgb_allgather_messages(job->comm, put_identities, take_identities, job, error));
    struct candidate *candidates = job->candidates;
    qsort(candidates, count, sizeof *candidates, compare_holders);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && candidates[end].holder_set == candidates[first].holder_set)
            end++;
        assign_run(candidates + first, end - first);
    }
    qsort(candidates, count, sizeof *candidates, compare_listing);
    struct pgb_files *own = &division->own;
    PGB_TRY(PGB_NEW(own->items, count, error));
    own->divided = &division->found;
    for (size_t i = 0; i < count; i++) {
        if (!candidates[i].is_own)
            continue;
        own->items[own->count++] = job->files->items[i];
        division->own_bytes += candidates[i].bytes;
    }
    return PGB_OK;
}

pgb_status pgb_divide_files(struct pgb_division *division, struct pgb_team *comm,
                            const pgb_source *source, const struct pgb_log *log, pgb_error *error)
{
    bool same_paths = false;
    PGB_TRY(pgb_same_paths(comm, source, &same_paths, error));
    for (size_t i = 0; i < source->path_count; i++)
        PGB_TRY(pgb_find_on_any_host(&division->found, same_paths ? comm : NULL, source->paths[i],
                                     error));
    struct job job = {.comm = comm, .files = &division->found};
    const pgb_status status = choose_files(&job, division, error);
    free(job.candidates);
    free(job.identities);
    PGB_TRY(status);
    uint64_t has_conflict = job.conflict > 0;
    PGB_TRY(pgb_allreduce_max(comm, &has_conflict, 1, error));
    if (has_conflict)
        pgb_warn(log,
                 "%s leads to other rows on one host than on another, and both are used; if one is "
                 "an old copy, replace it",
                 job.conflict ? division->found.items[job.conflict - 1].path : "a path");
    return PGB_OK;
}

void pgb_division_close(struct pgb_division *division)
{
    free(division->own.items);
    pgb_files_close(&division->found);
    *division = (struct pgb_division){0};
}
