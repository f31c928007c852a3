/* Walks folders of part files. */
#include "input/files.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "pagefile/pagefile.h"

static bool is_folder(const char *path)
{
    struct stat facts;
    return strcmp(path, "-") != 0 && stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* Hidden files, and what Hadoop and Spark leave beside the parts: _SUCCESS, _metadata, checksums.
 */
static bool is_bookkeeping(const char *name)
{
    const char *extension = strrchr(name, '.');
    return name[0] == '.' || (name[0] == '_' && !strchr(name, '=')) ||
           (extension && strcmp(extension, ".crc") == 0);
}

static pgb_status add_file(struct pgb_files *files, const char *path, size_t given_length,
                           pgb_error *error)
{
    PGB_TRY(
        pgb_grow(&files->items, &files->capacity, files->count + 1, sizeof *files->items, error));
    struct pgb_listed_file *file = &files->items[files->count++];
    *file = (struct pgb_listed_file){.given_length = given_length};
    return pgb_set_text(&file->path, path, strlen(path), error);
}

static pgb_status add_path(struct pgb_files *files, const char *path, size_t given_length,
                           pgb_error *error);

/* The depth is bounded by the longest path that the system takes. */
// NOLINTBEGIN(misc-no-recursion)
static pgb_status add_entry(struct pgb_files *files, const char *folder, const char *name,
                            size_t given_length, pgb_error *error)
{
    if (strcmp(name, "_delta_log") == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is a Delta Lake table, whose files may hold deleted rows; export it, "
                        "or give it as an Arrow stream",
                        folder);
    if (is_bookkeeping(name))
        return PGB_OK;
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name) < 0)
        return PGB_OUT_OF_MEMORY(error);
    const pgb_status status = add_path(files, path, given_length, error);
    free(path);
    return status;
}

static pgb_status add_path(struct pgb_files *files, const char *path, size_t given_length,
                           pgb_error *error)
{
    if (!is_folder(path))
        return add_file(files, path, given_length, error);
    /* Unlike alphasort, this ignores the locale, and puts part 2 before part 10. */
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, versionsort);
    if (count < 0)
        return PGB_FAIL_SYSTEM(error, errno, "list", path);
    pgb_status status = PGB_OK;
    for (int i = 0; i < count; i++) {
        if (status == PGB_OK)
            status = add_entry(files, path, entries[i]->d_name, given_length, error);
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}
// NOLINTEND(misc-no-recursion)

static int by_path_bytes(const void *one, const void *other)
{
    const struct pgb_listed_file *a = one;
    const struct pgb_listed_file *b = other;
    return strcmp(a->path, b->path);
}

/* Tables are sorted as PyArrow and Polars sort them, so that predictions line up with the rows that
 * those read. No other program reads page files, and they stay in the order of the walk. */
pgb_status pgb_files_find(struct pgb_files *files, const char *path, pgb_error *error)
{
    const size_t first = files->count;
    PGB_TRY(add_path(files, path, strlen(path), error));
    if (files->count - first < 2)
        return PGB_OK;
    bool is_packed = false;
    PGB_TRY(pgb_is_pagefile(files->items[first].path, &is_packed, error));
    if (!is_packed)
        qsort(files->items + first, files->count - first, sizeof *files->items, by_path_bytes);
    return PGB_OK;
}

pgb_status pgb_files_add(struct pgb_files *files, const char *path, pgb_error *error)
{
    const size_t before = files->count;
    PGB_TRY(pgb_files_find(files, path, error));
    if (files->count == before)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the folder %s has no files to read, those that start with . or _ aside; "
                        "check that the export finished",
                        path);
    return PGB_OK;
}

pgb_status pgb_list_files(const char *path, pgb_file_fn *visit, void *context, pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = pgb_files_add(&files, path, error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++)
        if (visit(context, files.items[i].path) != 0)
            status = PGB_FAIL(error, PGB_ERROR_CANCELLED, "the callback ended the listing");
    pgb_files_close(&files);
    return status;
}

void pgb_files_close(struct pgb_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    *files = (struct pgb_files){0};
}

bool pgb_next_partition(const char **path, struct pgb_partition *partition)
{
    for (const char *end = NULL; (end = strchr(*path, '/'));) {
        const char *name = *path;
        const char *equals = memchr(name, '=', (size_t)(end - name));
        *path = end + 1;
        if (equals && equals > name) {
            *partition = (struct pgb_partition){name, (size_t)(equals - name), equals + 1,
                                                (size_t)(end - equals - 1)};
            return true;
        }
    }
    return false;
}
