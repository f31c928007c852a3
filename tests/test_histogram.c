/* Each back end's histograms, against the plainest loop. */
#include "support.h"

enum {
    BUILDS = 5
};

/* A chain of splits on the first byte, whose leaves hold from a few rows to most of them. The
 * last leaf is in no build, and build 4 gets no rows. */
static const struct pgb_route ROUTES[] = {
    {.left = 1, .first_right = 1, .bits = 8},
    {.build = 0},
    {.left = 3, .first_right = 2, .bits = 8},
    {.build = 3},
    {.left = 5, .first_right = 20, .bits = 8},
    {.build = 1},
    {.left = 7, .first_right = 200, .bits = 8},
    {.build = 2},
    {.build = PGB_NO_BUILD},
};

static uint32_t leaf_of(uint8_t first_byte)
{
    return first_byte < 1 ? 1 : first_byte < 2 ? 3 : first_byte < 20 ? 5 : first_byte < 200 ? 7 : 8;
}

/* Skewed rows crowd one bin with the largest gradients, so that 32-bit counters wrap both ways. */
static struct pgb_rows make_rows(uint32_t count, uint32_t row_bytes, bool skewed)
{
    struct pgb_rows rows = {
        .count = count,
        .stride = {[PGB_BINS] = row_bytes, [PGB_GRADIENTS] = 8, [PGB_NODES] = skewed ? 4 : 1}};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (rows.stride[plane])
            MUST(PGB_NEW(rows.plane[plane], (size_t)count * rows.stride[plane], &error));
    uint64_t seed = row_bytes;
    const int32_t largest = 1 << PGB_GRADIENT_BITS;
    for (uint32_t row = 0; row < count; row++) {
        for (uint32_t byte = 0; byte < row_bytes; byte++)
            pgb_row_at(&rows, PGB_BINS, row)[byte] =
                (uint8_t)(skewed && random_below(&seed, 10) ? 0 : random_below(&seed, 256));
        /* Some rows are at their leaf, and the others at its parent. */
        const uint32_t leaf = leaf_of(*pgb_row_at(&rows, PGB_BINS, row));
        pgb_row_set_node(&rows, row, row % 3 ? (leaf - 1) / 2 * 2 : leaf);
        const int32_t spread = (int32_t)random_below(&seed, 2 * largest) - largest;
        const int32_t extreme = row < count / 2 ? -largest : largest;
        pgb_pairs(&rows)[row] =
            (struct pgb_pair){skewed ? extreme : spread, (int32_t)random_below(&seed, largest)};
    }
    return rows;
}

static void check_histograms(struct pgb_backend *backend, const struct pgb_rows *host, bool routed)
{
    const uint32_t row_bytes = host->stride[PGB_BINS];
    const size_t sums = (size_t)row_bytes * PGB_BYTE_VALUES;
    struct pgb_build builds[BUILDS];
    for (uint32_t build = 0; build < BUILDS; build++)
        builds[build] =
            (struct pgb_build){.slot = (build + 2) % BUILDS, .parent_slot = PGB_NO_SLOT};
    struct pgb_sum *wanted = calloc(BUILDS * sums, sizeof *wanted);
    struct pgb_sum *got = calloc(BUILDS * sums, sizeof *got);
    ck_assert(wanted && got);
    for (uint32_t row = 0; row < host->count; row++) {
        const uint8_t *bins = pgb_row_at(host, PGB_BINS, row);
        const uint32_t build = routed ? ROUTES[leaf_of(bins[0])].build : 0;
        for (size_t byte = 0; byte < row_bytes && build != PGB_NO_BUILD; byte++) {
            struct pgb_sum *sum = &wanted[builds[build].slot * sums + byte * 256 + bins[byte]];
            sum->gradient += pgb_pairs(host)[row].gradient;
            sum->hessian += pgb_pairs(host)[row].hessian;
        }
    }

    struct pgb_rows rows = *host;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (host->plane[plane])
            rows.plane[plane] =
                device_copy(backend, host->plane[plane], (size_t)rows.count * rows.stride[plane]);
    struct pgb_route *routes = device_copy(backend, ROUTES, sizeof ROUTES);
    const struct pgb_histograms histograms = {
        .sums = device_copy(backend, NULL, BUILDS * sums * sizeof *got),
        .row_bytes = row_bytes,
        .build_count = routed ? BUILDS : 1,
        .builds = device_copy(backend, builds, sizeof builds),
        .order = device_copy(backend, NULL, rows.count * sizeof(uint32_t)),
        .scratch = device_copy(backend, NULL, backend->ops.scratch_bytes(backend, BUILDS)),
    };
    backend->ops.accumulate(backend, &histograms, &rows, routed ? routes : NULL);
    MUST(pgb_device_fetch(backend, got, histograms.sums, BUILDS * sums * sizeof *got, &error));
    ck_assert_msg(memcmp(got, wanted, BUILDS * sums * sizeof *got) == 0,
                  "%u rows of %u bytes, routed %d", rows.count, row_bytes, routed);

    void *held[] = {
        rows.plane[PGB_BINS], rows.plane[PGB_GRADIENTS], rows.plane[PGB_NODES], routes,
        histograms.sums,      (void *)histograms.builds, histograms.order,      histograms.scratch};
    for (size_t i = 0; i < PGB_COUNT_OF(held); i++)
        backend->ops.release(backend, held[i]);
    free(wanted);
    free(got);
}

START_TEST(histograms_are_exact_at_every_row_width)
{
    static const struct {
        uint32_t rows, row_bytes;
    } shapes[] = {{1, 4},      {100, 36},   {30001, 4},  {30001, 12}, {30001, 16},  {30001, 20},
                  {30001, 28}, {30001, 44}, {30001, 48}, {9000, 520}, {400000, 32}, {300, 9000}};
    struct pgb_backend *backend = open_device(_i);
    for (size_t i = 0; i < 2 * PGB_COUNT_OF(shapes); i++) {
        struct pgb_rows rows = make_rows(shapes[i / 2].rows, shapes[i / 2].row_bytes, i % 2);
        check_histograms(backend, &rows, false);
        check_histograms(backend, &rows, true);
        free_rows(&rows);
    }
    pgb_device_close(backend);
}
END_TEST

void add_histogram_tests(void)
{
    on_each_device(histograms_are_exact_at_every_row_width);
}
