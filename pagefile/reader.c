/* The background page reader. Each block is tried once with io_uring. On any problem (no ring, a
 * refused submission, an error, a short read) the block is read again with pread, which either
 * succeeds or gives the error to report. */
#include "pagefile/reader.h"

#include <liburing.h>
#include <lz4.h>
#include <pthread.h>
#include <xxhash.h>

/* The state of one block read in flight. */
struct slot {
    struct pgb_read *read; /* NULL when idle */
    const struct pgb_block *block;
    uint8_t *staging;
};

struct worker {
    struct pgb_reader *reader;
    pthread_t thread;
    struct io_uring ring;
    bool can_submit;
    struct slot *slots;
    unsigned slot_count;
    unsigned in_flight;
};

struct pgb_reader {
    const struct pgb_pagefile *pagefile;
    struct worker workers[PGB_MAX_READ_DEPTH];
    unsigned worker_count;
    struct slot slots[PGB_MAX_READ_DEPTH];

    pthread_mutex_t lock; /* guards the members below and the pgb_read requests */
    pthread_cond_t requested;
    pthread_cond_t finished;
    struct pgb_read *first; /* queue of requests that still have blocks to start */
    struct pgb_read *last;
    bool closing;
    uint64_t bytes_read;
    struct pgb_failure failure;
};

static bool is_raw(const struct pgb_block *block)
{
    return block->stored_bytes == block->raw_bytes;
}

static uint32_t padded_bytes(const struct pgb_block *block)
{
    return (uint32_t)pgb_round_up(block->stored_bytes, PGB_SECTOR_BYTES);
}

/* Assigns the next requested block to `slot`, waiting for one if `wait`. False if there is none. */
static bool claim_block(struct pgb_reader *reader, struct slot *slot, bool wait)
{
    pthread_mutex_lock(&reader->lock);
    while (wait && !reader->first && !reader->closing)
        pthread_cond_wait(&reader->requested, &reader->lock);
    struct pgb_read *read = reader->closing ? NULL : reader->first;
    if (read) {
        const struct pgb_page *page = &read->file->pages[read->file_page];
        slot->read = read;
        slot->block = &read->file->blocks[page->first_block + read->blocks_claimed++];
        if (read->blocks_claimed == page->blocks)
            reader->first = read->next;
    }
    pthread_mutex_unlock(&reader->lock);
    return read != NULL;
}

/* Verifies a block's checksum and decompresses it from `staging` into `raw`. An uncompressed block
 * must already be in `raw`. */
static pgb_status decode(const struct pgb_pagefile *pagefile, uint64_t page,
                         const struct pgb_block *block, uint8_t *raw, const uint8_t *staging,
                         pgb_error *error)
{
    if (XXH3_64bits(is_raw(block) ? raw : staging, block->stored_bytes) != block->checksum)
        return pgb_fail_damaged_page(pagefile, page, "a checksum does not match", error);
    if (!is_raw(block) &&
        LZ4_decompress_safe((const char *)staging, (char *)raw, (int)block->stored_bytes,
                            (int)block->raw_bytes) != (int)block->raw_bytes)
        return pgb_fail_damaged_page(pagefile, page, "a block does not decode", error);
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

/* Validates and recodes a fully read page. Called with the lock held; unlocks during the work. */
static void finish_page(struct pgb_reader *reader, const struct pgb_read *read)
{
    pthread_mutex_unlock(&reader->lock);
    const struct pgb_pagefile *file = read->file;
    const char *flaw =
        read->is_repeat ? NULL : pgb_validate_page(file, read->file_page, read->decoded);
    if (!flaw && read->recoder)
        pgb_recode(read->recoder, file->pages[read->file_page].rows, read->decoded, read->image);
    pthread_mutex_lock(&reader->lock);
    if (flaw && reader->failure.status == PGB_OK)
        reader->failure.status =
            pgb_fail_damaged_page(file, read->file_page, flaw, &reader->failure.error);
}

static void complete_block(struct pgb_reader *reader, struct slot *slot, bool was_read)
{
    pgb_error error;
    const struct pgb_pagefile *file = slot->read->file;
    const uint64_t page = slot->read->file_page;
    uint8_t *raw = slot->read->decoded + slot->block->image_offset;
    const pgb_status status =
        was_read ? decode(file, page, slot->block, raw, slot->staging, &error)
                 : pgb_read_block(file, page, slot->block, raw, slot->staging, &error);
    pthread_mutex_lock(&reader->lock);
    if (status != PGB_OK && reader->failure.status == PGB_OK)
        reader->failure = (struct pgb_failure){status, error};
    reader->bytes_read += padded_bytes(slot->block);
    if (++slot->read->blocks_done == file->pages[page].blocks) {
        if (reader->failure.status == PGB_OK)
            finish_page(reader, slot->read);
        slot->read->finished = true;
        pthread_cond_broadcast(&reader->finished);
    }
    pthread_mutex_unlock(&reader->lock);
    slot->read = NULL;
}

/* Submits a block read to io_uring. After one failure nothing more is submitted to the ring, so
 * that the failed entry cannot run later and overwrite a reused buffer. */
static bool submit(struct worker *worker, struct slot *slot)
{
    struct io_uring_sqe *entry = worker->can_submit ? io_uring_get_sqe(&worker->ring) : NULL;
    if (!entry)
        return false;
    const struct pgb_block *block = slot->block;
    uint8_t *to = is_raw(block) ? slot->read->decoded + block->image_offset : slot->staging;
    io_uring_prep_read(entry, slot->read->file->file.descriptor, to, padded_bytes(block),
                       block->offset);
    io_uring_sqe_set_data(entry, slot);
    worker->can_submit = io_uring_submit(&worker->ring) == 1;
    return worker->can_submit;
}

/* Waits for one io_uring completion and processes its block. A failed wait is retried, because the
 * kernel may write to the buffer until the completion arrives. */
static void reap_completion(struct worker *worker)
{
    struct io_uring_cqe *completion = NULL;
    while (io_uring_wait_cqe(&worker->ring, &completion) != 0)
        sched_yield();
    struct slot *slot = io_uring_cqe_get_data(completion);
    const bool was_read = completion->res == (int)padded_bytes(slot->block);
    io_uring_cqe_seen(&worker->ring, completion);
    worker->in_flight--;
    complete_block(worker->reader, slot, was_read);
}

static struct slot *idle_slot(const struct worker *worker)
{
    for (unsigned slot = 0; slot < worker->slot_count; slot++)
        if (!worker->slots[slot].read)
            return &worker->slots[slot];
    return NULL;
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    const bool has_ring = io_uring_queue_init(worker->slot_count, &worker->ring, 0) == 0;
    worker->can_submit = has_ring;
    for (;;) {
        struct slot *slot = idle_slot(worker);
        if (slot && claim_block(worker->reader, slot, worker->in_flight == 0)) {
            if (submit(worker, slot))
                worker->in_flight++;
            else
                complete_block(worker->reader, slot, false);
        } else if (worker->in_flight > 0) {
            reap_completion(worker);
        } else {
            break;
        }
    }
    if (has_ring)
        io_uring_queue_exit(&worker->ring);
    return NULL;
}

uint64_t pgb_reader_staging_bytes(const struct pgb_pagefile *pagefile, unsigned depth)
{
    return pagefile->max_compressed_bytes * depth;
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
    const uint64_t slot_bytes = pgb_reader_staging_bytes(pagefile, 1);
    for (unsigned slot = 0; slot < depth && slot_bytes > 0; slot++)
        self->slots[slot].staging = staging + slot * slot_bytes;

    const unsigned workers = (unsigned)pgb_min(threads, depth);
    for (unsigned number = 0; number < workers; number++) {
        const unsigned first_slot = number * depth / workers;
        struct worker *worker = &self->workers[number];
        worker->reader = self;
        worker->slots = &self->slots[first_slot];
        worker->slot_count = (number + 1) * depth / workers - first_slot;
        const int code = pthread_create(&worker->thread, NULL, run_worker, worker);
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

static void locate_page(const struct pgb_pagefile *pagefile, struct pgb_read *read)
{
    const struct pgb_shard_range *range =
        pgb_pagefile_find_range(pagefile, pagefile->pages[read->page].first_row);
    read->file = range ? range->file : pagefile;
    read->file_page = range ? range->first_file_page + read->page - range->first_page : read->page;
    read->recoder = range && range->recoder.to ? &range->recoder : NULL;
    read->decoded = read->recoder ? read->spare : read->image;
}

void pgb_reader_request(struct pgb_reader *reader, struct pgb_read *read)
{
    locate_page(reader->pagefile, read);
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
    const pgb_status status = pgb_report_failure(&reader->failure, error);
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
