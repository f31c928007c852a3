/* Compares each back end's histograms with those of a simple loop. */
#include "support.h"

enum {
    TASKS = 5
};

/* A chain of splits on the first byte, whose leaves hold from a few rows to most of them. The last
 * leaf has no histogram task, and task 4 gets no rows. */
static const struct pgb_device_node CHAIN[] = {
    {.left = 1, .first_right = 1, .bits = 8},
    {.task = 0},
    {.left = 3, .first_right = 2, .bits = 8},
    {.task = 3},
    {.left = 5, .first_right = 20, .bits = 8},
    {.task = 1},
    {.left = 7, .first_right = 200, .bits = 8},
    {.task = 2},
    {.task = PGB_NO_TASK},
};

static uint32_t leaf_of(uint8_t first_byte)
{
    return first_byte < 1 ? 1 : first_byte < 2 ? 3 : first_byte < 20 ? 5 : first_byte < 200 ? 7 : 8;
}

/* Makes random rows. If `skewed`, most fall in one bin with the largest gradients, so that 32-bit
 * counters wrap in both directions, and a few are outliers. */
static struct pgb_rows make_rows(uint32_t count, uint32_t row_bytes, bool skewed)
{
    struct pgb_rows rows = {.count = count,
                            .stride = {[PGB_BINS] = row_bytes,
                                       [PGB_GRADIENTS] = 8,
                                       [PGB_NODES] = skewed ? 2 + count % 2 * 2 : 1}};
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
        if (skewed && row % 1009 == 0)
            pgb_pairs(&rows)[row] = (struct pgb_pair){
                pgb_round_randomly((float)spread * 0x1p20F, 0), pgb_round_randomly(0x1p40F, 0)};
    }
    return rows;
}

/* Turns the end of each row into ascending sparse entries, often fewer than there is room for.
 * Every row's first entry is the same bin, so that its counters wrap. */
static struct pgb_layout add_sparse_entries(const struct pgb_rows *rows, uint32_t entries)
{
    const struct pgb_layout layout = {.packed_bytes = rows->stride[PGB_BINS] - 4 * entries,
                                      .row_entries = entries,
                                      .sparse_bins = 256 * entries};
    uint64_t seed = entries;
    for (uint32_t row = 0; row < rows->count; row++) {
        uint32_t *sparse = (uint32_t *)(pgb_row_at(rows, PGB_BINS, row) + layout.packed_bytes);
        for (uint32_t i = 0; i < entries; i++)
            sparse[i] =
                i < row % (entries + 1) ? 256 * i + random_below(&seed, i ? 256 : 1) : PGB_NO_ENTRY;
    }
    return layout;
}

/* Builds `task_count` histograms and checks them; leaves with higher task numbers are left out. A
 * `task_count` of 0 builds one histogram of all rows, without partitioning. */
static void check_histograms(struct pgb_backend *backend, const struct pgb_rows *host,
                             struct pgb_layout layout, uint32_t task_count)
{
    const bool partitioned = task_count > 0;
    const uint32_t row_bytes = layout.packed_bytes;
    const size_t sums = (size_t)row_bytes * PGB_BYTE_VALUES + layout.sparse_bins;
    struct pgb_device_node tree[PGB_COUNT_OF(CHAIN)];
    for (size_t node = 0; node < PGB_COUNT_OF(tree); node++) {
        tree[node] = CHAIN[node];
        tree[node].task = tree[node].task < task_count ? tree[node].task : PGB_NO_TASK;
    }
    struct pgb_histogram_task tasks[TASKS];
    for (uint32_t task = 0; task < TASKS; task++)
        tasks[task] =
            (struct pgb_histogram_task){.slot = (task + 2) % TASKS, .parent_slot = PGB_NO_SLOT};
    struct pgb_sum *wanted = calloc(TASKS * sums, sizeof *wanted);
    struct pgb_sum *got = calloc(TASKS * sums, sizeof *got);
    ck_assert(wanted && got);
    for (uint32_t row = 0; row < host->count; row++) {
        const uint8_t *bins = pgb_row_at(host, PGB_BINS, row);
        const uint32_t task = partitioned ? tree[leaf_of(bins[0])].task : 0;
        for (size_t cell = 0; cell < row_bytes + layout.row_entries && task != PGB_NO_TASK;
             cell++) {
            const size_t place =
                cell < row_bytes
                    ? cell * 256 + bins[cell]
                    : (size_t)row_bytes * 256 + pgb_row_entries(bins, layout).at[cell - row_bytes];
            if (place >= sums)
                continue;
            struct pgb_sum *sum = &wanted[tasks[task].slot * sums + place];
            const struct pgb_pair pair = pgb_pairs(host)[row];
            sum->gradient += pair.gradient + pgb_outlier_excess(pair.gradient);
            sum->hessian += pair.hessian + pgb_outlier_excess(pair.hessian);
        }
    }

    struct pgb_rows rows = *host;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (host->plane[plane])
            rows.plane[plane] =
                device_copy(backend, host->plane[plane], (size_t)rows.count * rows.stride[plane]);
    struct pgb_device_node *nodes = device_copy(backend, tree, sizeof tree);
    const struct pgb_histograms histograms = {
        .sums = device_copy(backend, NULL, TASKS * sums * sizeof *got),
        .layout = layout,
        .task_count = partitioned ? task_count : 1,
        .has_outliers = true,
        .tasks = device_copy(backend, tasks, sizeof tasks),
        .order = device_copy(backend, NULL, rows.count * sizeof(uint32_t)),
        .scratch = device_copy(backend, NULL, backend->ops.scratch_bytes(backend, TASKS)),
    };
    backend->ops.clear_histograms(backend, &histograms);
    backend->ops.build_histograms(backend, &histograms, &rows,
                                  (struct pgb_device_tree){partitioned ? nodes : NULL, 1, layout});
    MUST(pgb_device_fetch(backend, got, histograms.sums, TASKS * sums * sizeof *got, &error));
    ck_assert_msg(memcmp(got, wanted, TASKS * sums * sizeof *got) == 0,
                  "%u rows of %u bytes, %u tasks", rows.count, row_bytes, task_count);

    void *held[] = {
        rows.plane[PGB_BINS], rows.plane[PGB_GRADIENTS], rows.plane[PGB_NODES], nodes,
        histograms.sums,      (void *)histograms.tasks,  histograms.order,      histograms.scratch};
    for (size_t i = 0; i < PGB_COUNT_OF(held); i++)
        backend->ops.release(backend, held[i]);
    free(wanted);
    free(got);
}

START_TEST(histograms_are_exact_at_every_row_width)
{
    static const struct {
        uint32_t rows, row_bytes, entries;
    } shapes[] = {{1, 4, 0},         {100, 36, 0},     {30001, 4, 0},   {30001, 12, 0},
                  {30001, 16, 0},    {30001, 20, 0},   {30001, 28, 0},  {30001, 44, 0},
                  {30001, 48, 0},    {9000, 520, 0},   {400000, 32, 0}, {300, 9000, 0},
                  {30001, 8, 1},     {30001, 32, 3},   {9000, 200, 40}, {400000, 12, 2},
                  {30001, 604, 150}, {300, 4004, 1000}};
    struct pgb_backend *backend = open_device(_i);
    for (size_t i = 0; i < 2 * PGB_COUNT_OF(shapes); i++) {
        struct pgb_rows rows = make_rows(shapes[i / 2].rows, shapes[i / 2].row_bytes, i % 2);
        const struct pgb_layout layout = add_sparse_entries(&rows, shapes[i / 2].entries);
        check_histograms(backend, &rows, layout, 0);
        check_histograms(backend, &rows, layout, TASKS);
        free_rows(&rows);
    }
    pgb_device_close(backend);
}
END_TEST

/* Has enough rows for a GPU to choose wide feature groups and large tiles. With one or two tasks,
 * short rows take its fused partition-and-build kernel. */
START_TEST(histograms_of_large_pages_are_exact)
{
    static const struct {
        uint32_t rows, row_bytes;
    } shapes[] = {{3000001, 8},  {3000001, 16}, {1500001, 28},
                  {1500001, 32}, {200001, 180}, {200001, 208}};
    static const uint32_t task_counts[] = {0, 1, 2, TASKS};
    struct pgb_backend *backend = open_device(_i);
    for (size_t i = 0; i < 2 * PGB_COUNT_OF(shapes); i++) {
        struct pgb_rows rows = make_rows(shapes[i / 2].rows, shapes[i / 2].row_bytes, i % 2);
        for (size_t j = 0; j < PGB_COUNT_OF(task_counts); j++)
            check_histograms(backend, &rows, add_sparse_entries(&rows, 0), task_counts[j]);
        free_rows(&rows);
    }
    pgb_device_close(backend);
}
END_TEST

void add_histogram_tests(void)
{
    on_gpu(histograms_of_large_pages_are_exact);
    on_each_device(histograms_are_exact_at_every_row_width);
}
