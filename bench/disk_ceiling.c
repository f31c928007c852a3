/* Prints the highest rate, in bytes per second, at which a file can be read with O_DIRECT. Tries
 * several request sizes and queue depths, reading through io_uring into huge pages. */
#include <fcntl.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    BUFFER_BYTES = 256 * MIB,
};

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Reads the file with `depth` requests in flight. Returns bytes per second, or 0 if a read
 * fails. */
static double read_rate(int file, char *buffer, unsigned request_bytes, unsigned depth)
{
    struct io_uring ring;
    if (io_uring_queue_init(depth, &ring, 0) != 0)
        return 0;
    const size_t requests = (size_t)lseek(file, 0, SEEK_END) / request_bytes;
    const double start = seconds_now();
    size_t done = 0;
    for (size_t sent = 0; done < requests; done++) {
        for (; sent < requests && sent < done + depth; sent++)
            io_uring_prep_read(io_uring_get_sqe(&ring), file,
                               buffer + sent * request_bytes % BUFFER_BYTES, request_bytes,
                               sent * request_bytes);
        struct io_uring_cqe *completion = NULL;
        if (io_uring_submit(&ring) < 0 || io_uring_wait_cqe(&ring, &completion) != 0 ||
            completion->res != (int)request_bytes)
            break;
        io_uring_cqe_seen(&ring, completion);
    }
    const double seconds = seconds_now() - start;
    io_uring_queue_exit(&ring);
    return done == requests ? (double)requests * request_bytes / seconds : 0;
}

int main(int argc, char **argv)
{
    static const unsigned ways[][2] = {{MIB, 32}, {MIB, 128}, {4 * MIB, 16}};
    const int file = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECT) : -1;
    char *buffer = file < 0 ? NULL : aligned_alloc((size_t)2 * MIB, BUFFER_BYTES);
    if (!buffer) {
        fprintf(stderr, "usage: %s FILE, on a file system with O_DIRECT\n", argv[0]);
        return 2;
    }
    madvise(buffer, BUFFER_BYTES, MADV_HUGEPAGE);
    madvise(buffer, BUFFER_BYTES, MADV_POPULATE_WRITE);
    double best = 0;
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
        const double rate = read_rate(file, buffer, ways[way][0], ways[way][1]);
        best = rate > best ? rate : best;
    }
    printf("%.0f\n", best);
    free(buffer);
    return best == 0;
}
