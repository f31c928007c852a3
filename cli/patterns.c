/* Expands the wildcards in the names of data, for when they are quoted or there is no shell. */
#include <glob.h>
#include <stdlib.h>

#include "cli.h"

static void append(struct call *call, struct list *paths, const char *path)
{
    paths->items = grow_array(&call->arena, (void *)paths->items, paths->count, sizeof(char *));
    paths->items[paths->count++] = path;
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Appends the paths that `name` matches, or `name` itself if it exists or has no wildcard. */
static pgb_status expand(struct call *call, const char *name, struct list *paths, pgb_error *error)
{
    struct stat about;
    if (!strpbrk(name, "*?[") || lstat(name, &about) == 0) {
        append(call, paths, name);
        return PGB_OK;
    }
    const size_t before = paths->count;
    glob_t matches = {0};
    const int answer = glob(name, 0, NULL, &matches);
    for (size_t i = 0; answer == 0 && i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        if (!is_skipped_entry(last_name(path)) || is_skipped_entry(last_name(name)))
            append(call, paths, format(&call->arena, "%s", path));
    }
    globfree(&matches);
    if (answer == GLOB_NOSPACE)
        return FAIL(error, PGB_ERROR_MEMORY, "out of memory");
    if (paths->count > before)
        return PGB_OK;
    /* Under MPI another host may have the files. The library deals with an absent path. */
    append(call, paths, name);
    return option_value(call, OPTION_MPI)
               ? PGB_OK
               : FAIL(error, PGB_ERROR_SYSTEM, "no file matches %.900s; check the pattern", name);
}

pgb_status expand_patterns(struct call *call, pgb_error *error)
{
    const struct list *valid = &call->options[OPTION_VALID];
    pgb_status status = PGB_OK;
    if (call->command->max_operands == SIZE_MAX) {
        const struct list given = call->operands;
        call->operands = (struct list){0};
        for (size_t i = 0; status == PGB_OK && i < given.count; i++)
            status = expand(call, given.items[i], &call->operands, error);
    }
    call->valid_sets = allocate(&call->arena, valid->count + 1, sizeof *call->valid_sets);
    for (size_t i = 0; status == PGB_OK && i < valid->count; i++)
        status = expand(call, valid->items[i], &call->valid_sets[i], error);
    return status;
}
