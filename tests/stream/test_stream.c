/* Tests that a stream leases every row once per pass, with its data and state, in any placement. */
#include <sanitizer/asan_interface.h>

#include "base/system.h"
#include "support.h"

static const struct pgb_objective OBJECTIVE = {.id = PGB_SQUARED_ERROR, .outputs = 1};
enum {
    ROWS = 5003
};

/* Returns a data set in which each row's label is its index, and whose last page is short. */
static pgb_data *numbered_data(void)
{
    struct table table = make_table(1, ROWS, 7, 2, false);
    for (int row = 0; row < ROWS; row++)
        table.labels[row] = (float)row;
    pgb_data *data = open_table(&table, "page_size=4K", NULL);
    free_table(&table);
    const struct pgb_pagefile *file = &data->pagefile;
    ck_assert(file->page_count > 6 && file->pages[file->page_count - 1].rows < file->max_page_rows);
    return data;
}

/* Runs one pass. The first copies labels into margins asynchronously; later passes check both. */
static void run_pass(struct pgb_stream *stream, bool first)
{
    struct pgb_backend *backend = stream->backend;
    pgb_stream_begin(stream, PGB_PLANE(LABELS) | (first ? 0 : PGB_PLANE(MARGINS)),
                     first ? PGB_PLANE(MARGINS) : 0, &error);
    uint64_t next_row = 0;
    size_t wrong = 0;
    struct pgb_rows page;
    while (pgb_stream_acquire(stream, &page)) {
        ck_assert_uint_eq(page.first_row, next_row);
        next_row += page.count;
        if (first) {
            backend->ops.copy(backend, PGB_COMPUTE, page.plane[PGB_MARGINS], page.plane[PGB_LABELS],
                              page.count * sizeof(float));
        } else {
            struct pgb_rows copy = fetch_rows(backend, &page);
            for (uint32_t row = 0; row < copy.count; row++)
                wrong += pgb_row_label(&copy, row) != (float)(copy.first_row + row) ||
                         *pgb_row_margins(&copy, row) != (float)(copy.first_row + row);
            free_rows(&copy);
        }
        pgb_stream_release(stream, &page);
        ck_assert(page.count == 0 && !page.plane[PGB_LABELS]);
    }
    MUST(pgb_stream_end(stream));
    ck_assert_uint_eq(next_row, ROWS);
    ck_assert_uint_eq(wrong, 0);
}

START_TEST(every_row_comes_once_with_its_state)
{
    struct pgb_backend *backend = open_device(_i);
    pgb_data *data = numbered_data();
    for (int placement = 0; placement < PLACEMENTS; placement++) {
        struct rig rig;
        place_rig(&rig, backend, data, OBJECTIVE, placement);
        start_rig(&rig);
        for (int pass = 0; pass < 4; pass++)
            run_pass(&rig.stream, pass == 0);
        /* Cached pages are read once and the others once per pass, plus the pages prefetched. */
        const struct pgb_prefetcher *prefetcher = &rig.stream.prefetcher;
        const uint64_t uncached = prefetcher->file->page_count - pgb_cached_pages(prefetcher);
        ck_assert_uint_eq(prefetcher->taken, prefetcher->file->page_count + 3 * uncached);
        ck_assert_uint_eq(prefetcher->requested - prefetcher->taken,
                          uncached ? prefetcher->read_ahead : 0);
        close_rig(&rig);
    }
    pgb_device_close(backend);
    pgb_data_free(data);
}
END_TEST

START_TEST(spilled_rows_past_32_bits_keep_their_places)
{
    struct pgb_backend *backend = open_device(CPU);
    const uint64_t rows[] = {0, 1ULL << 29, 1ULL << 31, 1ULL << 32, (1ULL << 33) + 5};
    uint64_t bounce = 0;
    struct pgb_spill spill = {.backend = backend,
                              .stride = {[PGB_GRADIENTS] = 8, [PGB_PRIORITIES] = 8},
                              .rows = 1ULL << 34,
                              .bounce_bytes = sizeof bounce,
                              .bounce = (uint8_t *)&bounce};
    MUST(pgb_file_open_scratch(&spill.file, ".", &error)); /* not reserved, so it stays sparse */
    for (int reading = 0; reading < 2; reading++) {
        for (size_t i = 0; i < 2 * PGB_COUNT_OF(rows); i++) {
            uint64_t value = reading ? 0 : i + 1;
            MUST(pgb_spill_move(&spill, reading ? PGB_UPLOAD : PGB_DOWNLOAD,
                                i % 2 ? PGB_GRADIENTS : PGB_PRIORITIES, rows[i / 2], 1,
                                (uint8_t *)&value, &error));
            ck_assert_uint_eq(value, i + 1);
        }
    }
    pgb_spill_close(&spill);
    pgb_device_close(backend);
}
END_TEST

START_TEST(a_released_page_is_poisoned)
{
#ifdef __SANITIZE_ADDRESS__
    pgb_data *data = numbered_data();
    struct pgb_backend *backend = open_device(STAGED_CPU);
    struct rig rig;
    place_rig(&rig, backend, data, OBJECTIVE, _i);
    start_rig(&rig);
    for (int pass = 0; pass < 2; pass++) {
        pgb_stream_begin(&rig.stream, PGB_DATA_PLANES, PGB_PLANE(MARGINS), &error);
        struct pgb_rows page;
        while (pgb_stream_acquire(&rig.stream, &page)) {
            const struct pgb_rows stale = page;
            ck_assert(!__asan_region_is_poisoned(page.plane[PGB_BINS],
                                                 page.count * page.stride[PGB_BINS]));
            pgb_stream_release(&rig.stream, &page);
            /* The sanitizer tracks 8-byte words, which adjacent batches may share. */
            for (int plane = 0; plane < PGB_PLANE_COUNT && stale.count > 4; plane++)
                ck_assert(!stale.plane[plane] ||
                          __asan_address_is_poisoned(pgb_row_at(&stale, plane, stale.count / 2)));
        }
        MUST(pgb_stream_end(&rig.stream));
    }
    close_rig(&rig);
    pgb_device_close(backend);
    pgb_data_free(data);
#else
    ck_abort_msg("this test needs AddressSanitizer");
#endif
}
END_TEST

void add_stream_tests(void)
{
    on_each_device(every_row_comes_once_with_its_state);
    once(spilled_rows_past_32_bits_keep_their_places);
#ifdef __SANITIZE_ADDRESS__
    repeatedly(a_released_page_is_poisoned, PLACEMENTS);
#else
    skip(a_released_page_is_poisoned, "not built with AddressSanitizer");
#endif
}
