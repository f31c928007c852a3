/* Files: see file.h. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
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
    const pgb_status status = pgb_set_text(&file->name, name, strlen(name), error);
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
    snprintf(name, sizeof name, "a scratch file in %s (--scratch)", folder);
    snprintf(pattern, sizeof pattern, "%s/pageboost-XXXXXX", folder);
    int descriptor = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    /* Network file systems lack O_TMPFILE. There the file has a name for an instant. */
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

static bool is_scratch_in_memory(const struct pgb_file *file, struct stat *facts)
{
    struct statfs volume;
    return file->name && file->descriptor >= 0 && fstat(file->descriptor, facts) == 0 &&
           facts->st_nlink == 0 && fstatfs(file->descriptor, &volume) == 0 && is_memory(&volume);
}

uint64_t pgb_file_memory_bytes(const struct pgb_file *file)
{
    struct stat facts;
    return is_scratch_in_memory(file, &facts) ? (uint64_t)facts.st_size : 0;
}

void pgb_file_limit_memory(struct pgb_file *file, uint64_t bytes)
{
    struct stat facts;
    file->most_bytes = is_scratch_in_memory(file, &facts) ? pgb_max(bytes, 1) : 0;
}

pgb_status pgb_file_check_limit(const struct pgb_file *file, uint64_t bytes, pgb_error *error)
{
    if (file->most_bytes == 0 || bytes <= file->most_bytes)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "%s is in memory, and would pass the %s that the host budget leaves "
                    "it; " PGB_SCRATCH_REMEDY,
                    file->name, pgb_size_text(file->most_bytes).text);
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
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
        return (struct pgb_stamp){0};
    return (struct pgb_stamp){facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec};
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
