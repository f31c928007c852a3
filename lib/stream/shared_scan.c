/* Serves the threads' requests for pages in scan order, and reads ahead for the passes under way.
 */
#include "stream/shared_scan.h"

#include <pthread.h>

#include "base/system.h"
#include "pagefile/reader.h"
#include "pagefile/view.h"

enum {
    MAX_READS = 8,
    READS_IN_FLIGHT = 4, /* for each page that is read ahead */
};

/* A waiting thread's request, which lives on its stack. */
struct request {
    const struct pgb_pagefile *view;
    uint64_t page; /* of the view */
    const uint8_t *mask;
    const uint8_t *source; /* the base's page, once it is served */
    struct request *next;
};

struct pgb_shared_scan {
    const struct pgb_pagefile *file;
    struct pgb_reader *reader;
    uint8_t *buffers; /* for each read, a page, a workspace and a mask; then the reader's staging */
    uint64_t read_count;
    uint8_t *cache; /* the file's first pages, with all their columns */
    uint64_t cached_pages;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t served;
    bool *is_cached;
    unsigned running;
    struct request *waiting;
    uint64_t position; /* the page after the latest that was served */
    struct pgb_failure failure;
    /* A queue: reads from number `taken` up to `requested` are under way, in the order of pages. */
    struct pgb_read reads[MAX_READS];
    uint64_t taken;
    uint64_t requested;
};

static uint64_t read_bytes(const struct pgb_pagefile *file)
{
    return file->max_packed_bytes + pgb_reader_workspace_bytes(file) +
           pgb_round_up(pgb_feature_mask_bytes(&file->schema), PGB_SECTOR_BYTES);
}

static uint64_t count_reads(const struct pgb_pagefile *file, uint64_t allowance_bytes)
{
    const uint64_t each = read_bytes(file) + pgb_reader_staging_bytes(file, READS_IN_FLIGHT);
    return pgb_clamp(pgb_min(allowance_bytes / each, file->page_count), 1, MAX_READS);
}

uint64_t pgb_shared_scan_bytes(const struct pgb_pagefile *file, uint64_t allowance_bytes)
{
    const uint64_t reads = count_reads(file, allowance_bytes);
    return reads * (read_bytes(file) + pgb_reader_staging_bytes(file, READS_IN_FLIGHT));
}

pgb_status pgb_shared_scan_create(const struct pgb_pagefile *file, uint64_t allowance_bytes,
                                  unsigned threads, struct pgb_shared_scan **scan, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*scan, 1, error));
    struct pgb_shared_scan *self = *scan;
    self->file = file;
    self->read_count = count_reads(file, allowance_bytes);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->served, NULL);
    void *buffers = NULL;
    PGB_TRY(pgb_system_allocate(pgb_shared_scan_bytes(file, allowance_bytes), &buffers, error));
    self->buffers = buffers;
    return pgb_reader_create(file, threads, (unsigned)self->read_count * READS_IN_FLIGHT,
                             self->buffers + self->read_count * read_bytes(file), &self->reader,
                             error);
}

void pgb_shared_scan_free(struct pgb_shared_scan *scan)
{
    if (!scan)
        return;
    pgb_reader_free(scan->reader);
    pthread_cond_destroy(&scan->served);
    pthread_mutex_destroy(&scan->lock);
    free(scan->buffers);
    free(scan->cache);
    free(scan->is_cached);
    free(scan);
}

pgb_status pgb_shared_scan_add_cache(struct pgb_shared_scan *scan, uint64_t bytes, pgb_error *error)
{
    const struct pgb_pagefile *file = scan->file;
    uint64_t pages = 0;
    while (pages < file->page_count &&
           pgb_pagefile_packed_bytes(file, 0, pages + 1) + pages < bytes)
        pages++;
    if (pages == 0)
        return PGB_OK;
    void *cache = NULL;
    PGB_TRY(pgb_system_allocate(pgb_pagefile_packed_bytes(file, 0, pages), &cache, error));
    scan->cache = cache;
    PGB_TRY(PGB_NEW(scan->is_cached, pages, error));
    scan->cached_pages = pages;
    return PGB_OK;
}

static uint8_t *cache_entry(const struct pgb_shared_scan *scan, uint64_t page)
{
    return scan->cache + pgb_pagefile_packed_bytes(scan->file, 0, page);
}

static bool is_cached(const struct pgb_shared_scan *scan, uint64_t page)
{
    return page < scan->cached_pages && scan->is_cached[page];
}

static uint64_t wanted_page(const struct request *request)
{
    return pgb_base_page(request->view, request->page);
}

/* Returns the first page from `first` on that has to be read for a pass which has reached `current`
 * or a later page. Returns the number of pages if there is none. */
static uint64_t next_needed(const struct pgb_shared_scan *scan, uint64_t current, uint64_t first)
{
    uint64_t next = scan->file->page_count;
    for (const struct request *request = scan->waiting; request; request = request->next) {
        const struct pgb_pagefile *view = request->view;
        uint64_t page = wanted_page(request) >= current ? request->page : view->page_count;
        while (page < view->page_count &&
               (pgb_base_page(view, page) < first || is_cached(scan, pgb_base_page(view, page))))
            page++;
        if (page < view->page_count)
            next = pgb_min(next, pgb_base_page(view, page));
    }
    return next;
}

/* Starts to read `page`, with the columns of every pass that has reached `current` or a later page.
 */
static void request_page(struct pgb_shared_scan *scan, uint64_t current, uint64_t page)
{
    const struct pgb_pagefile *file = scan->file;
    const uint64_t slot = scan->requested++ % scan->read_count;
    const size_t mask_bytes = pgb_feature_mask_bytes(&file->schema);
    uint8_t *buffer = scan->buffers + slot * read_bytes(file);
    uint8_t *workspace = buffer + file->max_packed_bytes;
    uint8_t *mask = workspace + pgb_reader_workspace_bytes(file);
    memset(mask, page < scan->cached_pages ? 0xff : 0, mask_bytes);
    for (const struct request *request = scan->waiting; request; request = request->next)
        for (size_t byte = 0; wanted_page(request) >= current && byte < mask_bytes; byte++)
            mask[byte] |= request->mask ? request->mask[byte] : 0xff;
    scan->reads[slot] = (struct pgb_read){
        .page = page,
        .features = mask,
        .packed = page < scan->cached_pages ? cache_entry(scan, page) : buffer,
        .workspace = workspace,
    };
    pgb_reader_request(scan->reader, &scan->reads[slot]);
}

/* Whether `read` has `page`, with the columns of every thread that waits for it. */
static bool serves(const struct pgb_shared_scan *scan, const struct pgb_read *read, uint64_t page)
{
    bool has_all = read->page == page;
    for (const struct request *request = scan->waiting; has_all && request; request = request->next)
        for (size_t byte = 0;
             wanted_page(request) == page && byte < pgb_feature_mask_bytes(&scan->file->schema);
             byte++)
            has_all &= ((request->mask ? request->mask[byte] : 0xff) & ~read->features[byte]) == 0;
    return has_all;
}

static struct pgb_read *read_number(struct pgb_shared_scan *scan, uint64_t number)
{
    return &scan->reads[number % scan->read_count];
}

static const uint8_t *take_read(struct pgb_shared_scan *scan)
{
    struct pgb_read *read = read_number(scan, scan->taken++);
    struct pgb_failure failure;
    failure.status = pgb_reader_await(scan->reader, read, &failure.error);
    if (failure.status != PGB_OK)
        scan->failure = failure;
    else if (read->page < scan->cached_pages)
        scan->is_cached[read->page] = true;
    return read->packed;
}

/* No thread is running, so none still uses the buffer of the page that was served before. */
static const uint8_t *load_page(struct pgb_shared_scan *scan, uint64_t page)
{
    while (scan->taken < scan->requested && !serves(scan, read_number(scan, scan->taken), page))
        take_read(scan);
    if (is_cached(scan, page))
        return cache_entry(scan, page);
    if (scan->taken == scan->requested)
        request_page(scan, page, page);
    while (scan->requested - scan->taken < scan->read_count) {
        const uint64_t next =
            next_needed(scan, page, read_number(scan, scan->requested - 1)->page + 1);
        if (next == scan->file->page_count)
            break;
        request_page(scan, page, next);
    }
    return take_read(scan);
}

/* Takes the calling thread out of the running ones. The last to stop serves the next page. */
static void stop_running(struct pgb_shared_scan *scan)
{
    if (--scan->running > 0 || !scan->waiting)
        return;
    const uint64_t pages = scan->file->page_count;
    uint64_t nearest = pages;
    for (const struct request *request = scan->waiting; request; request = request->next)
        nearest = pgb_min(nearest, (wanted_page(request) + pages - scan->position) % pages);
    const uint64_t page = (scan->position + nearest) % pages;
    const uint8_t *source = load_page(scan, page);
    scan->position = (page + 1) % pages;
    for (struct request **link = &scan->waiting; *link;) {
        struct request *request = *link;
        if (wanted_page(request) == page) {
            request->source = source;
            scan->running++;
            *link = request->next;
        } else {
            link = &request->next;
        }
    }
    pthread_cond_broadcast(&scan->served);
}

void pgb_shared_scan_expect(struct pgb_shared_scan *scan, unsigned threads)
{
    scan->running = threads;
    scan->position = 0;
}

void pgb_shared_scan_leave(struct pgb_shared_scan *scan)
{
    pthread_mutex_lock(&scan->lock);
    stop_running(scan);
    pthread_mutex_unlock(&scan->lock);
}

pgb_status pgb_shared_scan_read(struct pgb_shared_scan *scan, const struct pgb_pagefile *view,
                                uint64_t page, const uint8_t *mask, uint8_t *packed,
                                void *workspace, pgb_error *error)
{
    struct request request = {.view = view, .page = page, .mask = mask};
    pthread_mutex_lock(&scan->lock);
    if (is_cached(scan, wanted_page(&request))) {
        request.source = cache_entry(scan, wanted_page(&request));
    } else {
        request.next = scan->waiting;
        scan->waiting = &request;
        stop_running(scan);
    }
    while (!request.source)
        pthread_cond_wait(&scan->served, &scan->lock);
    const pgb_status status = pgb_report_failure(&scan->failure, error);
    pthread_mutex_unlock(&scan->lock);
    PGB_TRY(status);
    return pgb_make_view_page(view, page, mask, request.source, packed, workspace, error);
}

uint64_t pgb_shared_scan_bytes_read(const struct pgb_shared_scan *scan)
{
    return pgb_reader_bytes_read(scan->reader);
}
