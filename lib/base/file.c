/* Opens files and scratch files, reads and writes byte ranges, and maps growing arrays to scratch.
 */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/number.h"

pgb_status pgb_file_adopt(struct pgb_file *file, int descriptor, const char *verb, const char *name,
                          pgb_error *error)
{
    if (descriptor < 0)
        return PGB_FAIL_SYSTEM(error, errno, verb, name);
    file->descriptor = descriptor;
    const pgb_status status = pgb_copy_text(&file->name, name, error);
    if (status != PGB_OK)
        close(descriptor);
    return status;
}

pgb_status pgb_file_open(struct pgb_file *file, const char *path, pgb_error *error)
{
    return pgb_file_adopt(file, open(path, O_RDONLY | O_CLOEXEC), "open", path, error);
}

const char *pgb_scratch_folder(const char *folder)
{
    if (!folder)
        folder = secure_getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

static bool is_memory(const struct statfs *volume)
{
    return volume->f_type == TMPFS_MAGIC || volume->f_type == RAMFS_MAGIC;
}

bool pgb_scratch_is_in_memory(const char *folder)
{
    struct statfs volume;
    return statfs(pgb_scratch_folder(folder), &volume) == 0 && is_memory(&volume);
}

pgb_status pgb_file_open_scratch(struct pgb_file *file, const char *folder, pgb_error *error)
{
    folder = pgb_scratch_folder(folder);
    char name[PATH_MAX + 32];
    char pattern[PATH_MAX + 32];
    snprintf(name, sizeof name, "a scratch file in %s (@{scratch})", folder);
    snprintf(pattern, sizeof pattern, "%s/pageboost-XXXXXX", folder);
    int descriptor = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    /* Network file systems lack O_TMPFILE, so create a named file and unlink it at once. */
    if (descriptor < 0 && (descriptor = mkostemp(pattern, O_CLOEXEC)) >= 0)
        unlink(pattern);
    return pgb_file_adopt(file, descriptor, "create", name, error);
}

void pgb_file_close(struct pgb_file *file)
{
    if (file->name && file->descriptor >= 0)
        close(file->descriptor);
    free(file->name);
    *file = (struct pgb_file){0};
}

static bool is_scratch_in_memory(const struct pgb_file *file, struct stat *info)
{
    struct statfs volume;
    return file->name && file->descriptor >= 0 && fstat(file->descriptor, info) == 0 &&
           info->st_nlink == 0 && fstatfs(file->descriptor, &volume) == 0 && is_memory(&volume);
}

uint64_t pgb_file_memory_bytes(const struct pgb_file *file)
{
    struct stat info;
    return is_scratch_in_memory(file, &info) ? (uint64_t)info.st_size : 0;
}

void pgb_file_limit_memory(struct pgb_file *file, uint64_t bytes)
{
    struct stat info;
    file->max_bytes = is_scratch_in_memory(file, &info) ? pgb_max(bytes, 1) : 0;
}

pgb_status pgb_file_check_limit(const struct pgb_file *file, uint64_t bytes, pgb_error *error)
{
    if (file->max_bytes == 0 || bytes <= file->max_bytes)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "%s is in memory, and would exceed its %s share of the host "
                    "budget; " PGB_SCRATCH_REMEDY,
                    file->name, pgb_size_text(file->max_bytes).text);
}

pgb_status pgb_file_reserve(const struct pgb_file *file, uint64_t bytes, pgb_error *error)
{
    const int code = posix_fallocate(file->descriptor, 0, (off_t)bytes);
    if (code == 0)
        return PGB_OK;
    char verb[64];
    snprintf(verb, sizeof verb, "make room for %s in", pgb_size_text(bytes).text);
    return PGB_FAIL_SYSTEM(error, code, verb, file->name);
}

void pgb_file_bypass_cache(const struct pgb_file *file, bool bypass)
{
    const int flags = fcntl(file->descriptor, F_GETFL);
    fcntl(file->descriptor, F_SETFL, bypass ? flags | O_DIRECT : flags & ~O_DIRECT);
}

static pgb_status transfer(const struct pgb_file *file, bool writing, char *bytes, size_t count,
                           uint64_t offset, pgb_error *error)
{
    bool buffered = false;
    for (size_t done = 0; done < count;) {
        const off_t at = (off_t)(offset + done);
        const ssize_t moved = writing ? pwrite(file->descriptor, bytes + done, count - done, at)
                                      : pread(file->descriptor, bytes + done, count - done, at);
        if (moved > 0) {
            done += (size_t)moved;
        } else if (moved == 0) {
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s is cut short before byte %" PRIu64 "; copy or pack it again",
                            file->name, offset + count);
        } else if (errno == EINVAL && !buffered) {
            pgb_file_bypass_cache(file, false);
            buffered = true;
        } else if (errno != EINTR) {
            return PGB_FAIL_SYSTEM(error, errno, writing ? "write" : "read", file->name);
        }
    }
    return PGB_OK;
}

pgb_status pgb_file_read(const struct pgb_file *file, void *bytes, size_t count, uint64_t offset,
                         pgb_error *error)
{
    return transfer(file, false, bytes, count, offset, error);
}

pgb_status pgb_file_write(const struct pgb_file *file, const void *bytes, size_t count,
                          uint64_t offset, pgb_error *error)
{
    PGB_TRY(pgb_file_check_limit(file, offset + count, error));
    return transfer(file, true, (char *)bytes, count, offset, error);
}

struct pgb_stamp pgb_stamp_of(int descriptor)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode))
        return (struct pgb_stamp){0};
    return (struct pgb_stamp){info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
}

pgb_status pgb_check_unchanged(int descriptor, struct pgb_stamp stamp, const char *name,
                               pgb_error *error)
{
    const struct pgb_stamp now = pgb_stamp_of(descriptor);
    if (memcmp(&now, &stamp, sizeof now) == 0)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s %s while it was being read; run this again when nothing is writing to it",
                    name, now.bytes < stamp.bytes ? "was cut short" : "changed");
}

static void release(void *bytes, size_t capacity, bool mapped)
{
    if (mapped)
        munmap(bytes, capacity);
    else
        free(bytes);
}

/* Grows `file` to `capacity` and makes its mapping the store's memory. Disk space is reserved
 * first, because writing to a mapping on a full disk raises SIGBUS. */
static pgb_status map_file(struct pgb_store *store, const struct pgb_file *file, size_t capacity,
                           pgb_error *error)
{
    PGB_TRY(pgb_file_reserve(file, capacity, error));
    void *bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, 0);
    if (bytes == MAP_FAILED)
        return PGB_FAIL_SYSTEM(error, errno, "map", file->name);
    /* Turn off read-ahead, which would bring in far more pages than are used. */
    madvise(bytes, capacity, MADV_RANDOM);
    release(store->bytes, store->capacity, store->file.name);
    *store = (struct pgb_store){.bytes = bytes, .capacity = capacity, .file = *file};
    return PGB_OK;
}

static pgb_status move_to_scratch(struct pgb_store *store, size_t capacity, const char *folder,
                                  pgb_error *error)
{
    if (pgb_scratch_is_in_memory(folder))
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "the model has outgrown its share of the host budget, and the scratch "
                        "folder %s is in memory too; " PGB_SCRATCH_REMEDY,
                        pgb_scratch_folder(folder));
    struct pgb_file file = {0};
    pgb_status status = pgb_file_open_scratch(&file, folder, error);
    if (status == PGB_OK)
        status = pgb_file_write(&file, store->bytes, store->capacity, 0, error);
    if (status == PGB_OK)
        status = map_file(store, &file, capacity, error);
    if (status != PGB_OK)
        pgb_file_close(&file);
    return status;
}

pgb_status pgb_store_reserve(struct pgb_store *store, size_t bytes, uint64_t allowance_bytes,
                             const char *folder, pgb_error *error)
{
    const size_t padded_bytes = bytes + bytes / 2;
    if (store->file.name)
        return bytes > store->capacity ? map_file(store, &store->file, padded_bytes, error)
                                       : PGB_OK;
    if (bytes > allowance_bytes)
        return move_to_scratch(store, pgb_max(padded_bytes, store->capacity), folder, error);
    return pgb_grow(&store->bytes, &store->capacity, bytes, 1, error);
}

void pgb_store_release_memory(const struct pgb_store *store)
{
    if (store->file.name)
        madvise(store->bytes, store->capacity, MADV_DONTNEED);
}

void pgb_store_close(struct pgb_store *store)
{
    release(store->bytes, store->capacity, store->file.name);
    pgb_file_close(&store->file);
    *store = (struct pgb_store){0};
}
