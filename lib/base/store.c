/* Grows an array on the heap, and moves it to a mapped scratch file when it gets too large. */
#include "base/store.h"

#include <errno.h>
#include <sys/mman.h>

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
