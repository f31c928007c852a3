/* The page reader. io_uring gets one try at each block. Whatever goes wrong there (no ring, a
 * refused submission, an error, a short read) is done again with pread, which either succeeds or
 * gives the error to report. */
#include "pagefile/reader.h"

#include <liburing.h>
#include <lz4.h>
#include <pthread.h>
#include <xxhash.h>

#include "pagefile/content.h"

/* One block on its way. */
struct lane {
    struct pgb_read *read; /* NULL when idle */
    const struct pgb_block *block;
    uint8_t *staging;
};

struct worker {
    struct pgb_reader *reader;
    pthread_t thread;
    struct io_uring ring;
    bool has_ring;
    bool can_submit;
    struct lane *lanes;
    unsigned lane_count;
    unsigned in_flight;
};

struct pgb_reader {
    const struct pgb_pagefile *pagefile;
    struct worker workers[PGB_MAX_READ_DEPTH];
    unsigned worker_count;
    struct lane lanes[PGB_MAX_READ_DEPTH];

    pthread_mutex_t lock; /* guards what follows, and the requests */
    pthread_cond_t requested;
    pthread_cond_t finished;
    struct pgb_read *first; /* the queue of requests with unclaimed blocks */
    struct pgb_read *last;
    bool closing;
    uint64_t bytes_read;
    pgb_status status;
    pgb_error error;
};

static bool is_raw(const struct pgb_block *block)
{
    return block->stored_bytes == block->raw_bytes;
}

static uint32_t padded_bytes(const struct pgb_block *block)
{
    return (uint32_t)pgb_round_up(block->stored_bytes, PGB_SECTOR_BYTES);
}

static uint8_t *landing_place(const struct lane *lane)
{
    return is_raw(lane->block) ? lane->read->landing + lane->block->image_offset : lane->staging;
}

/* Gives the lane the next block that is wanted. Without `patient`, only if there is one now. */
static bool claim(struct pgb_reader *reader, struct lane *lane, bool patient)
{
    pthread_mutex_lock(&reader->lock);
    while (patient && !reader->first && !reader->closing)
        pthread_cond_wait(&reader->requested, &reader->lock);
    struct pgb_read *read = reader->closing ? NULL : reader->first;
    if (read) {
        const struct pgb_page *page = &read->file->pages[read->file_page];
        lane->read = read;
        lane->block = &read->file->blocks[page->first_block + read->blocks_claimed++];
        if (read->blocks_claimed == page->blocks)
            reader->first = read->next;
    }
    pthread_mutex_unlock(&reader->lock);
    return read != NULL;
}

/* With the stored bytes in `staging`, or already in `raw` if the block is stored raw. */
static pgb_status decode(const struct pgb_pagefile *pagefile, uint64_t page,
                         const struct pgb_block *block, uint8_t *raw, const uint8_t *staging,
                         pgb_error *error)
{
    if (XXH3_64bits(is_raw(block) ? raw : staging, block->stored_bytes) != block->checksum)
        return pgb_refuse_page(pagefile, page, "a checksum does not match", error);
    if (!is_raw(block) &&
        LZ4_decompress_safe((const char *)staging, (char *)raw, (int)block->stored_bytes,
                            (int)block->raw_bytes) != (int)block->raw_bytes)
        return pgb_refuse_page(pagefile, page, "a block does not decode", error);
    return PGB_OK;
}

pgb_status pgb_read_block(const struct pgb_pagefile *pagefile, uint64_t page,
                          const struct pgb_block *block, uint8_t *raw, uint8_t *staging,
                          pgb_error *error)
{
    PGB_TRY(pgb_file_read(&pagefile->file, is_raw(block) ? raw : staging, padded_bytes(block),
                          block->offset, error));
    return decode(pagefile, page, block, raw, staging, error);
}

/* With the lock held, which it lets go of meanwhile. */
static void finish_page(struct pgb_reader *reader, const struct pgb_read *read)
{
    pthread_mutex_unlock(&reader->lock);
    const struct pgb_pagefile *file = read->file;
    const char *flaw = read->is_repeat ? NULL : pgb_find_flaw(file, read->file_page, read->landing);
    if (!flaw && read->recoder)
        pgb_recode(read->recoder, file->pages[read->file_page].rows, read->landing, read->image);
    pthread_mutex_lock(&reader->lock);
    if (flaw && reader->status == PGB_OK)
        reader->status = pgb_refuse_page(file, read->file_page, flaw, &reader->error);
}

static void complete(struct pgb_reader *reader, struct lane *lane, bool landed)
{
    pgb_error error;
    const struct pgb_pagefile *file = lane->read->file;
    const uint64_t page = lane->read->file_page;
    uint8_t *raw = lane->read->landing + lane->block->image_offset;
    const pgb_status status =
        landed ? decode(file, page, lane->block, raw, lane->staging, &error)
               : pgb_read_block(file, page, lane->block, raw, lane->staging, &error);
    pthread_mutex_lock(&reader->lock);
    if (status != PGB_OK && reader->status == PGB_OK) {
        reader->status = status;
        reader->error = error;
    }
    reader->bytes_read += padded_bytes(lane->block);
    if (++lane->read->blocks_done == file->pages[page].blocks) {
        if (reader->status == PGB_OK)
            finish_page(reader, lane->read);
        lane->read->finished = true;
        pthread_cond_broadcast(&reader->finished);
    }
    pthread_mutex_unlock(&reader->lock);
    lane->read = NULL;
}

/* After one refusal the ring is never entered with that entry again, so it cannot run late. */
static bool submit(struct worker *worker, struct lane *lane)
{
    struct io_uring_sqe *entry = worker->can_submit ? io_uring_get_sqe(&worker->ring) : NULL;
    if (!entry)
        return false;
    io_uring_prep_read(entry, lane->read->file->file.descriptor, landing_place(lane),
                       padded_bytes(lane->block), lane->block->offset);
    io_uring_sqe_set_data(entry, lane);
    worker->can_submit = io_uring_submit(&worker->ring) == 1;
    return worker->can_submit;
}

/* The kernel owns the buffer until its completion shows, so there is no giving up on the wait. */
static void reap(struct worker *worker)
{
    struct io_uring_cqe *completion = NULL;
    while (io_uring_wait_cqe(&worker->ring, &completion) != 0)
        sched_yield();
    struct lane *lane = io_uring_cqe_get_data(completion);
    const bool landed = completion->res == (int)padded_bytes(lane->block);
    io_uring_cqe_seen(&worker->ring, completion);
    worker->in_flight--;
    complete(worker->reader, lane, landed);
}

static struct lane *idle_lane(const struct worker *worker)
{
    for (unsigned lane = 0; lane < worker->lane_count; lane++)
        if (!worker->lanes[lane].read)
            return &worker->lanes[lane];
    return NULL;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    worker->has_ring = io_uring_queue_init(worker->lane_count, &worker->ring, 0) == 0;
    worker->can_submit = worker->has_ring;
    for (;;) {
        struct lane *lane = idle_lane(worker);
        if (lane && claim(worker->reader, lane, worker->in_flight == 0)) {
            if (submit(worker, lane))
                worker->in_flight++;
            else
                complete(worker->reader, lane, false);
        } else if (worker->in_flight > 0) {
            reap(worker);
        } else {
            break;
        }
    }
    if (worker->has_ring)
        io_uring_queue_exit(&worker->ring);
    return NULL;
}

uint64_t pgb_reader_staging_bytes(const struct pgb_pagefile *pagefile, unsigned depth)
{
    return pagefile->most_compressed_bytes * depth;
}

pgb_status pgb_reader_create(const struct pgb_pagefile *pagefile, unsigned threads, unsigned depth,
                             uint8_t *staging, struct pgb_reader **reader, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*reader, 1, error));
    struct pgb_reader *self = *reader;
    self->pagefile = pagefile;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->requested, NULL);
    pthread_cond_init(&self->finished, NULL);
    const uint64_t lane_bytes = pgb_reader_staging_bytes(pagefile, 1);
    for (unsigned lane = 0; lane < depth && lane_bytes > 0; lane++)
        self->lanes[lane].staging = staging + lane * lane_bytes;

    const unsigned workers = (unsigned)pgb_min(threads, depth);
    for (unsigned number = 0; number < workers; number++) {
        const unsigned first_lane = number * depth / workers;
        struct worker *worker = &self->workers[number];
        worker->reader = self;
        worker->lanes = &self->lanes[first_lane];
        worker->lane_count = (number + 1) * depth / workers - first_lane;
        const int code = pthread_create(&worker->thread, NULL, work, worker);
        if (code)
            return PGB_FAIL_THREAD(error, code);
        self->worker_count++;
    }
    return PGB_OK;
}

void pgb_reader_free(struct pgb_reader *reader)
{
    if (!reader)
        return;
    pthread_mutex_lock(&reader->lock);
    reader->closing = true;
    pthread_cond_broadcast(&reader->requested);
    pthread_mutex_unlock(&reader->lock);
    for (unsigned worker = 0; worker < reader->worker_count; worker++)
        pthread_join(reader->workers[worker].thread, NULL);
    pthread_cond_destroy(&reader->finished);
    pthread_cond_destroy(&reader->requested);
    pthread_mutex_destroy(&reader->lock);
    free(reader);
}

static void locate(const struct pgb_pagefile *pagefile, struct pgb_read *read)
{
    const struct pgb_piece *piece =
        pgb_pagefile_piece(pagefile, pagefile->pages[read->page].first_row);
    read->file = piece ? piece->file : pagefile;
    read->file_page = piece ? piece->first_file_page + read->page - piece->first_page : read->page;
    read->recoder = piece && piece->recoder.to ? &piece->recoder : NULL;
    read->landing = read->recoder ? read->spare : read->image;
}

void pgb_reader_request(struct pgb_reader *reader, struct pgb_read *read)
{
    locate(reader->pagefile, read);
    pthread_mutex_lock(&reader->lock);
    read->next = NULL;
    read->blocks_claimed = 0;
    read->blocks_done = 0;
    read->finished = false;
    *(reader->first ? &reader->last->next : &reader->first) = read;
    reader->last = read;
    pthread_cond_broadcast(&reader->requested);
    pthread_mutex_unlock(&reader->lock);
}

pgb_status pgb_reader_await(struct pgb_reader *reader, struct pgb_read *read, pgb_error *error)
{
    pthread_mutex_lock(&reader->lock);
    while (!read->finished)
        pthread_cond_wait(&reader->finished, &reader->lock);
    const pgb_status status = reader->status;
    if (status != PGB_OK)
        pgb_error_format(error, "%s", reader->error.message);
    pthread_mutex_unlock(&reader->lock);
    return status;
}

int pgb_reader_probe(void)
{
    struct io_uring ring;
    const int result = io_uring_queue_init(PGB_MAX_READ_DEPTH, &ring, 0);
    if (result == 0)
        io_uring_queue_exit(&ring);
    return -result;
}

uint64_t pgb_reader_bytes_read(struct pgb_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    const uint64_t bytes = reader->bytes_read;
    pthread_mutex_unlock(&reader->lock);
    return bytes;
}
