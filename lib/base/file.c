/* Opens files and scratch files, and reads and writes byte ranges. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/number.h"

struct pgb_file_memory {
    pthread_rwlock_t lock; /* held for writing while the bytes move to the disk */
    uint8_t *bytes;
    _Atomic uint64_t capacity;
    _Atomic uint64_t used;
};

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

static void free_bytes(struct pgb_file_memory *memory)
{
    if (memory->capacity > 0)
        munmap(memory->bytes, memory->capacity);
    memory->capacity = memory->used = 0;
}

void pgb_file_close(struct pgb_file *file)
{
    if (file->memory) {
        free_bytes(file->memory);
        pthread_rwlock_destroy(&file->memory->lock);
        free(file->memory);
    }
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

/* If the address space cannot be reserved, the file simply keeps nothing in memory. */
pgb_status pgb_file_keep_in_memory(struct pgb_file *file, uint64_t bytes, pgb_error *error)
{
    bytes -= bytes % PGB_SECTOR_BYTES;
    PGB_TRY(PGB_NEW(file->memory, 1, error));
    pthread_rwlock_init(&file->memory->lock, NULL);
    uint8_t *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return PGB_OK;
    /* Huge pages fill far faster, but would make a small file take 2M. */
    if (bytes > 2 * PGB_MIB)
        madvise(start + 2 * PGB_MIB, bytes - 2 * PGB_MIB, MADV_HUGEPAGE);
    file->memory->bytes = start;
    file->memory->capacity = bytes;
    return PGB_OK;
}

uint64_t pgb_file_memory_capacity(const struct pgb_file *file)
{
    return file->memory ? file->memory->capacity : 0;
}

uint64_t pgb_file_held_bytes(const struct pgb_file *file)
{
    return file->memory ? pgb_round_up(file->memory->used, PGB_SECTOR_BYTES) : 0;
}

pgb_status pgb_file_spill(const struct pgb_file *file, pgb_error *error)
{
    struct pgb_file_memory *memory = file->memory;
    if (!memory)
        return PGB_OK;
    pthread_rwlock_wrlock(&memory->lock);
    const pgb_status status =
        transfer(file, true, (char *)memory->bytes, pgb_file_held_bytes(file), 0, error);
    if (status == PGB_OK)
        free_bytes(memory);
    pthread_rwlock_unlock(&memory->lock);
    return status;
}

uint8_t *pgb_file_address(const struct pgb_file *file, uint64_t offset, uint64_t count)
{
    struct pgb_file_memory *memory = file->memory;
    if (!memory || count == 0 || offset + count > memory->capacity)
        return NULL;
    for (uint64_t used = memory->used; used < offset + count;)
        atomic_compare_exchange_weak(&memory->used, &used, offset + count);
    return memory->bytes + offset;
}

const uint8_t *pgb_file_lock_range(const struct pgb_file *file, uint64_t offset, uint64_t count)
{
    if (!file->memory)
        return NULL;
    pthread_rwlock_rdlock(&file->memory->lock);
    const uint8_t *address = pgb_file_address(file, offset, count);
    if (!address)
        pgb_file_unlock(file);
    return address;
}

void pgb_file_unlock(const struct pgb_file *file)
{
    pthread_rwlock_unlock(&file->memory->lock);
}

/* Transfers the part of a range that is in memory, and then the part on the disk. */
static pgb_status transfer_all(const struct pgb_file *file, bool writing, char *bytes, size_t count,
                               uint64_t offset, pgb_error *error)
{
    if (!file->memory || count == 0)
        return transfer(file, writing, bytes, count, offset, error);
    pthread_rwlock_rdlock(&file->memory->lock);
    const size_t held = pgb_clamp(file->memory->capacity, offset, offset + count) - offset;
    uint8_t *address = pgb_file_address(file, offset, held);
    if (address)
        memcpy(writing ? (char *)address : bytes, writing ? bytes : (char *)address, held);
    pthread_rwlock_unlock(&file->memory->lock);
    return transfer(file, writing, bytes + held, count - held, offset + held, error);
}

pgb_status pgb_file_read(const struct pgb_file *file, void *bytes, size_t count, uint64_t offset,
                         pgb_error *error)
{
    return transfer_all(file, false, bytes, count, offset, error);
}

pgb_status pgb_file_write(const struct pgb_file *file, const void *bytes, size_t count,
                          uint64_t offset, pgb_error *error)
{
    PGB_TRY(pgb_file_check_limit(file, offset + count, error));
    return transfer_all(file, true, (char *)bytes, count, offset, error);
}

pgb_status pgb_file_write_parallel(const struct pgb_file *file, struct pgb_pool *pool,
                                   const void *bytes, size_t count, uint64_t offset,
                                   pgb_error *error)
{
    uint8_t *address = pgb_file_address(file, offset, count);
    if (!address)
        return pgb_file_write(file, bytes, count, offset, error);
    pgb_pool_copy(pool, address, bytes, count);
    return PGB_OK;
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
