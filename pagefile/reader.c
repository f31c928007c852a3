/* The background page reader. A page takes one read for its directory, and then one for each extent
 * of blocks that it needs. Each read is tried once with io_uring. On any problem (no ring, a
 * refused submission, an error, a short read) it is made again with pread, which either succeeds or
 * gives the error to report. A file that is held in memory is decoded where it is. A version 1 page
 * is read whole, by one thread, with pread. */
#include "pagefile/reader.h"

#include <liburing.h>
#include <pthread.h>

#include "pagefile/version_1.h"
#include "pagefile/view.h"

/* The state of one read in flight. */
struct slot {
    struct pgb_read *read; /* NULL when idle */
    bool is_directory;
    struct pgb_extent extent;
    uint8_t *staging;

    /* The sectors to read, and where they go. */
    uint64_t offset;
    uint32_t bytes;
    uint8_t *to;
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
    struct pgb_read *first; /* queue of the unfinished requests */
    bool closing;
    uint64_t bytes_read;
};

static const struct pgb_page *page_of(const struct pgb_read *read)
{
    return &read->file->pages[read->file_page];
}

static const struct pgb_block *directory_of(const struct pgb_read *read)
{
    return (const struct pgb_block *)read->workspace;
}

static void advance_extent(struct pgb_read *read)
{
    read->has_extent = read->failure.status == PGB_OK &&
                       pgb_next_extent(&read->file->schema, page_of(read), directory_of(read),
                                       pgb_page_chunks(read->decoded), &read->extent);
}

/* Returns the request to work on next, or NULL. Directories go first, since a page's other reads
 * have to wait for its directory. */
static struct pgb_read *find_work(const struct pgb_reader *reader)
{
    struct pgb_read *found = NULL;
    for (struct pgb_read *read = reader->first; read; read = read->next) {
        if (!read->has_started)
            return read;
        if (!found && read->has_extent)
            found = read;
    }
    return found;
}

static void assign(struct slot *slot, struct pgb_read *read)
{
    slot->read = read;
    slot->is_directory = !read->has_started;
    slot->extent = read->extent;
    slot->to = slot->is_directory ? read->workspace : slot->staging;
    const uint64_t start = slot->is_directory ? 0 : read->extent.first.stored_offset;
    slot->offset = page_of(read)->offset + start / PGB_SECTOR_BYTES * PGB_SECTOR_BYTES;
    slot->bytes = (uint32_t)pgb_round_up(
        read->extent.end.stored_offset - start + start % PGB_SECTOR_BYTES, PGB_SECTOR_BYTES);
    read->has_started = true;
    read->in_flight++;
    if (!slot->is_directory)
        advance_extent(read);
}

/* Assigns the next read to `slot`, waiting for one if `wait`. Returns false if there is none. */
static bool claim(struct pgb_reader *reader, struct slot *slot, bool wait)
{
    pthread_mutex_lock(&reader->lock);
    while (wait && !find_work(reader) && !reader->closing)
        pthread_cond_wait(&reader->requested, &reader->lock);
    struct pgb_read *read = reader->closing ? NULL : find_work(reader);
    if (read)
        assign(slot, read);
    pthread_mutex_unlock(&reader->lock);
    return read != NULL;
}

static const char *decode_directory(const struct pgb_read *read)
{
    const struct pgb_schema *schema = &read->file->schema;
    struct pgb_page_chunk *chunks = (struct pgb_page_chunk *)read->decoded;
    if (read->recoder)
        pgb_select_source_chunks(read->recoder, read->features, chunks);
    else
        pgb_select_chunks(schema, read->features, chunks);
    return pgb_open_directory(schema, page_of(read), directory_of(read), chunks);
}

static const char *decode_extent(const struct slot *slot, const uint8_t *sectors)
{
    const struct pgb_block_cursor first = slot->extent.first;
    const uint8_t *stored = sectors + first.stored_offset % PGB_SECTOR_BYTES;
    uint8_t *decoded = slot->read->decoded + first.packed_offset;
    const char *flaw = NULL;
    for (uint32_t i = first.block; !flaw && i < slot->extent.end.block; i++) {
        const struct pgb_block block = directory_of(slot->read)[i];
        flaw = pgb_decode_block(block, stored, decoded);
        stored += block.stored_bytes;
        decoded += block.decoded_bytes;
    }
    return flaw;
}

static pgb_status decode(const struct slot *slot, bool was_read, pgb_error *error)
{
    const struct pgb_read *read = slot->read;
    const struct pgb_file *file = &read->file->file;
    const uint8_t *held =
        slot->is_directory ? NULL : pgb_file_lock_range(file, slot->offset, slot->bytes);
    if (!was_read && !held)
        PGB_TRY(pgb_file_read(file, slot->to, slot->bytes, slot->offset, error));
    const char *flaw = slot->is_directory ? decode_directory(read)
                                          : decode_extent(slot, held ? held : slot->staging);
    if (held)
        pgb_file_unlock(file);
    return flaw ? pgb_fail_damaged_page(read->file, read->file_page, flaw, error) : PGB_OK;
}

/* Validates and converts a page whose reads have all ended, and hands it to the caller. */
static void finish_page(struct pgb_reader *reader, struct pgb_read *read)
{
    struct pgb_failure *failure = &read->failure;
    const char *flaw = failure->status == PGB_OK
                           ? pgb_validate_page(read->file, read->file_page, read->decoded)
                           : NULL;
    if (flaw)
        failure->status = pgb_fail_damaged_page(read->file, read->file_page, flaw, &failure->error);
    if (failure->status == PGB_OK && read->recoder)
        pgb_recode(read->recoder, read->features, page_of(read)->rows, read->decoded,
                   read->recoded);
    const struct pgb_pagefile *whole = reader->pagefile;
    if (failure->status == PGB_OK && whole->view)
        failure->status = pgb_make_view_page(
            whole, read->page, read->features, read->recoded, read->packed,
            read->recoded + whole->view->base->max_packed_bytes, &failure->error);

    pthread_mutex_lock(&reader->lock);
    struct pgb_read **link = &reader->first;
    while (*link != read)
        link = &(*link)->next;
    *link = read->next;
    read->finished = true;
    pthread_cond_broadcast(&reader->finished);
    pthread_mutex_unlock(&reader->lock);
}

static void complete(struct pgb_reader *reader, struct slot *slot, bool was_read)
{
    struct pgb_read *read = slot->read;
    pgb_error error;
    const pgb_status status = decode(slot, was_read, &error);
    pthread_mutex_lock(&reader->lock);
    reader->bytes_read += pgb_file_memory_capacity(&read->file->file) ? 0 : slot->bytes;
    if (status != PGB_OK && read->failure.status == PGB_OK)
        read->failure = (struct pgb_failure){status, error};
    if (slot->is_directory) {
        advance_extent(read);
        pthread_cond_broadcast(&reader->requested);
    }
    const bool is_last = --read->in_flight == 0 && !read->has_extent;
    pthread_mutex_unlock(&reader->lock);
    if (is_last)
        finish_page(reader, read);
    slot->read = NULL;
}

static void read_version_1(struct pgb_reader *reader, struct slot *slot)
{
    struct pgb_read *read = slot->read;
    read->failure.status =
        pgb_read_version_1_page(read->file, read->file_page, slot->staging, read->workspace,
                                read->decoded, &read->failure.error);
    pthread_mutex_lock(&reader->lock);
    reader->bytes_read += page_of(read)->stored_bytes;
    pthread_mutex_unlock(&reader->lock);
    finish_page(reader, read);
    slot->read = NULL;
}

/* Submits a read to io_uring. After one failure nothing more is submitted to the ring, so
 * that the failed entry cannot run later and overwrite a reused buffer. */
static bool submit(struct worker *worker, struct slot *slot)
{
    if (pgb_file_memory_capacity(&slot->read->file->file) > 0)
        return false;
    struct io_uring_sqe *entry = worker->can_submit ? io_uring_get_sqe(&worker->ring) : NULL;
    if (!entry)
        return false;
    io_uring_prep_read(entry, slot->read->file->file.descriptor, slot->to, slot->bytes,
                       slot->offset);
    io_uring_sqe_set_data(entry, slot);
    worker->can_submit = io_uring_submit(&worker->ring) == 1;
    return worker->can_submit;
}

/* Waits for one io_uring completion and processes it. A failed wait is retried, because the
 * kernel may write to the buffer until the completion arrives. */
static void reap_completion(struct worker *worker)
{
    struct io_uring_cqe *completion = NULL;
    while (io_uring_wait_cqe(&worker->ring, &completion) != 0)
        sched_yield();
    struct slot *slot = io_uring_cqe_get_data(completion);
    const bool was_read = completion->res == (int)slot->bytes;
    io_uring_cqe_seen(&worker->ring, completion);
    worker->in_flight--;
    complete(worker->reader, slot, was_read);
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
    const bool has_ring =
        pgb_file_memory_capacity(&pgb_base_file(worker->reader->pagefile)->file) == 0 &&
        io_uring_queue_init(worker->slot_count, &worker->ring, 0) == 0;
    worker->can_submit = has_ring;
    for (;;) {
        struct slot *slot = idle_slot(worker);
        if (slot && claim(worker->reader, slot, worker->in_flight == 0)) {
            if (slot->read->file->version == 1)
                read_version_1(worker->reader, slot);
            else if (submit(worker, slot))
                worker->in_flight++;
            else
                complete(worker->reader, slot, false);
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
    return pgb_min(pagefile->max_stored_bytes, PGB_READ_BYTES) * depth;
}

uint64_t pgb_reader_workspace_bytes(const struct pgb_pagefile *pagefile)
{
    const struct pgb_pagefile *base = pgb_base_file(pagefile);
    return base->max_directory_bytes + base->join.recode_bytes +
           (pagefile->view ? base->max_packed_bytes + pgb_view_workspace_bytes(pagefile) : 0);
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
    for (unsigned slot = 0; slot < depth; slot++)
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
    const struct pgb_pagefile *base = pgb_base_file(pagefile);
    const uint64_t page = pgb_base_page(pagefile, read->page);
    const struct pgb_shard_range *range =
        pgb_pagefile_find_range(base, base->pages[page].first_row);
    read->file = range ? range->file : base;
    read->file_page = range ? range->first_file_page + page - range->first_page : page;
    read->recoder = range && range->recoder.to ? &range->recoder : NULL;
    read->recoded =
        pagefile->view ? read->workspace + pgb_reader_workspace_bytes(base) : read->packed;
    read->decoded = read->recoder ? read->workspace + base->max_directory_bytes : read->recoded;
}

void pgb_reader_request(struct pgb_reader *reader, struct pgb_read *read)
{
    *read = (struct pgb_read){.page = read->page,
                              .features = read->features,
                              .packed = read->packed,
                              .workspace = read->workspace};
    locate_page(reader->pagefile, read);
    read->extent = pgb_start_extents(&read->file->schema, page_of(read));
    pthread_mutex_lock(&reader->lock);
    struct pgb_read **link = &reader->first;
    while (*link)
        link = &(*link)->next;
    *link = read;
    pthread_cond_broadcast(&reader->requested);
    pthread_mutex_unlock(&reader->lock);
}

pgb_status pgb_reader_await(struct pgb_reader *reader, struct pgb_read *read, pgb_error *error)
{
    pthread_mutex_lock(&reader->lock);
    while (!read->finished)
        pthread_cond_wait(&reader->finished, &reader->lock);
    pthread_mutex_unlock(&reader->lock);
    return pgb_report_failure(&read->failure, error);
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
