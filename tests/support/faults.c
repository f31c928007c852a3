/* Wrappers of libc and liburing calls that fail on demand, for fault injection. */
#include "faults.h"

#include <errno.h>
#include <liburing.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

static _Atomic enum fault armed;
static atomic_uint_fast64_t calls;
static atomic_int threads;
static uint64_t first_failing_call;
static bool lasting;

void arm_fault(enum fault fault, uint64_t call, bool lasts)
{
    calls = 0;
    threads = 0;
    first_failing_call = call;
    lasting = lasts;
    armed = fault;
}

bool disarm_fault(void)
{
    armed = NO_FAULT;
    return calls >= first_failing_call;
}

int unjoined_threads(void)
{
    return threads;
}

bool strikes(enum fault fault)
{
    if (armed != fault)
        return false;
    const uint64_t call = ++calls;
    return call == first_failing_call || (lasting && call > first_failing_call);
}

static bool fails(enum fault fault, int code)
{
    const bool struck = strikes(fault);
    if (struck)
        errno = code;
    return struck;
}

static bool allocation_fails(void)
{
    return fails(FAULT_ALLOCATION, ENOMEM);
}

static bool read_fails(void)
{
    return fails(FAULT_INTERRUPTED, EINTR) || fails(FAULT_AGAIN, EAGAIN) || fails(FAULT_READ, EIO);
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return allocation_fails() ? NULL : real_calloc(count, size);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size)
{
    return allocation_fails() ? NULL : real_reallocarray(old, count, size);
}

WRAP(int, posix_memalign, void **memory, size_t alignment, size_t size)
{
    return allocation_fails() ? ENOMEM : real_posix_memalign(memory, alignment, size);
}

WRAP(char *, strndup, const char *text, size_t length)
{
    return allocation_fails() ? NULL : real_strndup(text, length);
}

WRAP(int, asprintf, char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = allocation_fails() ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

WRAP(void *, mmap64, void *place, size_t bytes, int access, int flags, int file, off_t offset)
{
    return allocation_fails() ? MAP_FAILED : real_mmap64(place, bytes, access, flags, file, offset);
}

WRAP(FILE *, open_memstream, char **bytes, size_t *count)
{
    return allocation_fails() ? NULL : real_open_memstream(bytes, count);
}

WRAP(FILE *, fmemopen, void *bytes, size_t count, const char *mode)
{
    return allocation_fails() ? NULL : real_fmemopen(bytes, count, mode);
}

WRAP(FILE *, fdopen, int file, const char *mode)
{
    return allocation_fails() ? NULL : real_fdopen(file, mode);
}

WRAP(void *, XXH3_createState, void)
{
    return allocation_fails() ? NULL : real_XXH3_createState();
}

WRAP(int, io_uring_queue_init, unsigned entries, struct io_uring *ring, unsigned flags)
{
    return allocation_fails() ? -ENOMEM : real_io_uring_queue_init(entries, ring, flags);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *),
     void *argument)
{
    const int code =
        strikes(FAULT_THREAD) ? EAGAIN : real_pthread_create(thread, how, run, argument);
    threads += code == 0;
    return code;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    threads--;
    return real_pthread_join(thread, result);
}

/* Completions come from the kernel, so inject read faults by corrupting the request. */
WRAP(int, io_uring_submit, struct io_uring *ring)
{
    struct io_uring_sqe *request = &ring->sq.sqes[(ring->sq.sqe_tail - 1) & *ring->sq.kring_mask];
    if (fails(FAULT_INTERRUPTED, EINTR) || fails(FAULT_AGAIN, EAGAIN))
        return -errno;
    if (strikes(FAULT_SHORT))
        request->len /= 2;
    if (strikes(FAULT_READ))
        request->fd = -1;
    return real_io_uring_submit(ring);
}

WRAP(ssize_t, pread64, int file, void *bytes, size_t count, off_t offset)
{
    if (strikes(FAULT_SHORT))
        count -= count / 2;
    return read_fails() ? -1 : real_pread64(file, bytes, count, offset);
}

WRAP(size_t, fread, void *items, size_t size, size_t count, FILE *stream)
{
    const size_t taken = real_fread(items, size, count, stream);
    if (!read_fails())
        return taken;
    stream->_flags |= _IO_ERR_SEEN;
    return taken / 2;
}

WRAP(ssize_t, pwrite64, int file, const void *bytes, size_t count, off_t offset)
{
    if (fails(FAULT_INTERRUPTED, EINTR) || fails(FAULT_WRITE, ENOSPC))
        return -1;
    return real_pwrite64(file, bytes, strikes(FAULT_SHORT) ? count - count / 2 : count, offset);
}

/* A full disk makes fwrite fail only when the stdio buffer has to be flushed. */
WRAP(size_t, fwrite, const void *items, size_t size, size_t count, FILE *stream)
{
    const bool spills = size * count > (size_t)(stream->_IO_buf_end - stream->_IO_write_ptr);
    return spills && fails(FAULT_WRITE, ENOSPC) ? 0 : real_fwrite(items, size, count, stream);
}

WRAP(int, fflush, FILE *stream)
{
    return fails(FAULT_WRITE, ENOSPC) ? EOF : real_fflush(stream);
}

WRAP(int, posix_fallocate64, int file, off_t offset, off_t bytes)
{
    return strikes(FAULT_WRITE) ? ENOSPC : real_posix_fallocate64(file, offset, bytes);
}

/* Skips the real fsync while a fault is armed, so that thousands of runs stay fast. */
WRAP(int, fsync, int file)
{
    if (fails(FAULT_SYNC, EIO))
        return -1;
    return armed == NO_FAULT ? real_fsync(file) : 0;
}

WRAP(int, open64, const char *path, int flags, mode_t mode)
{
    return fails(FAULT_NAME, EMFILE) ? -1 : real_open64(path, flags, mode);
}

WRAP(FILE *, fopen64, const char *path, const char *mode)
{
    return fails(FAULT_NAME, EMFILE) ? NULL : real_fopen64(path, mode);
}

WRAP(int, mkostemp64, char *pattern, int flags)
{
    return fails(FAULT_NAME, EMFILE) ? -1 : real_mkostemp64(pattern, flags);
}

WRAP(int, linkat, int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return fails(FAULT_NAME, ENOSPC) ? -1 : real_linkat(from_folder, from, to_folder, to, flags);
}

WRAP(int, rename, const char *from, const char *to)
{
    return fails(FAULT_NAME, ENOSPC) ? -1 : real_rename(from, to);
}
