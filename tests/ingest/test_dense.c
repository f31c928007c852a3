/* Dense values give the same pages wherever they wait, and on whichever device they are binned. */
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "faults.h"
#include "ingest/narrow.h"
#include "input/input.h"
#include "jobs.h"
#include "samples.h"

enum {
    ROWS = 300001, /* more than a sketch samples, even without the rows that do not count */
    COLUMNS = 9,
};

/* The features are: continuous; with missing values; few values, of which one comes only late;
 * whole numbers; a category; rare; in long runs; always missing; and of many values that end in a
 * few. */
static struct table varied_table(bool has_zero_weights)
{
    struct table table = make_table(3, ROWS, COLUMNS, 2, true);
    uint64_t seed = 4;
    for (size_t row = 0; row < ROWS; row++) {
        const float number = (float)random_below(&seed, 1 << 22) / 64 - 30000;
        const float values[COLUMNS] = {
            number,
            random_below(&seed, 7) ? number / 3 : NAN,
            row == ROWS - 9 ? 77 : (float)random_below(&seed, 5),
            random_below(&seed, 50) ? truncf(number) : -999,
            (float)random_below(&seed, 700),
            random_below(&seed, 400) ? NAN : number,
            truncf((float)row / 5000),
            NAN,
            row < 1000 ? number : (float)(row % 3),
        };
        memcpy(table.values + row * COLUMNS, values, sizeof values);
        table.weights[row] = has_zero_weights && random_below(&seed, 9) == 0 ? 0 : 1;
    }
    return table;
}

static pgb_row_batch labels_of(const struct table *table, size_t first, size_t rows)
{
    return (pgb_row_batch){.size = sizeof(pgb_row_batch),
                           .rows = rows,
                           .labels = table->labels + first,
                           .weights = table->weights + first};
}

static pgb_packer *packer_for(const char *rules, const char *resources, const char *path)
{
    char settings[256];
    snprintf(settings, sizeof settings, "categorical=4 missing=-999 page_size=100K threads=3 %s %s",
             rules, resources);
    return create_packer(settings, COLUMNS, true, path);
}

/* A sparse table has its own code for cuts and for binning, so its pages are the reference. */
static void pack_as_sparse(const struct table *table, const char *rules, const char *path)
{
    uint64_t *starts = calloc(ROWS + 1, sizeof *starts);
    uint32_t *indices = calloc((size_t)ROWS * COLUMNS, sizeof *indices);
    for (size_t cell = 0; cell < (size_t)ROWS * COLUMNS; cell++) {
        indices[cell] = cell % COLUMNS;
        starts[cell / COLUMNS + 1] = cell + 1;
    }
    pgb_row_batch rows = labels_of(table, 0, ROWS);
    rows.values = table->values;
    rows.row_starts = starts;
    rows.indices = indices;
    pgb_packer *packer = packer_for(rules, "device=cpu", path);
    MUST(pgb_packer_push(packer, &rows, &error));
    pgb_data_free(finish_packing(packer, path));
    free(starts);
    free(indices);
}

/* Pushes row-major `values` as views, in batches of odd sizes. */
static void push_views(pgb_packer *packer, const struct table *table, const float *values,
                       bool on_gpu)
{
    for (size_t first = 0, count = 70001; first < ROWS; first += count, count += 6) {
        pgb_array features[COLUMNS];
        for (size_t i = 0; i < COLUMNS; i++)
            features[i] = (pgb_array){values + first * COLUMNS + i, COLUMNS * sizeof *values, NULL,
                                      PGB_FLOAT32};
        pgb_row_batch rows = labels_of(table, first, pgb_min(count, ROWS - first));
        rows.features = features;
        rows.on_gpu = on_gpu;
        MUST(pgb_packer_push(packer, &rows, &error));
    }
}

START_TEST(every_place_and_device_gives_the_pages_of_the_sparse_table)
{
    static const struct {
        const char *resources;
        bool is_in_place;
        bool is_on_gpu;
    } ways[] = {
        {"host_memory=2G", false, false},
        {"host_memory=2G", true, false},
        {"host_memory=2G gpu_memory=20M", false, false}, /* some blocks wait on the GPU */
        {"host_memory=2G gpu_memory=20M", true, false},  /* and are then given up */
        {"host_memory=2G gpu_memory=60M device=cuda:0,0,0", false, false}, /* on each GPU */
        {"host_memory=16M", false, false}, /* most wait on scratch */
        {"host_memory=2G", false, true},
        {"host_memory=2G", true, true},
        {"host_memory=16M gpu_memory=10M", false, true},
    };
    struct pgb_backend *gpu = _i == GPU ? open_device(GPU) : NULL;
    simulated_gpu = _i == GPU ? CPU : _i;
    for (int variant = 0; variant < 2; variant++) {
        const char *rules = variant ? "max_bin=600" : "";
        struct table table = varied_table(variant);
        const size_t bytes = (size_t)ROWS * COLUMNS * sizeof(float);
        float *on_device = gpu ? device_copy(gpu, table.values, bytes) : table.values;
        if (gpu)
            MUST(pgb_device_drain(gpu, &error));
        pack_as_sparse(&table, rules, "wanted.pgb");
        for (size_t way = 0; way < PGB_COUNT_OF(ways); way++) {
            if (_i == CPU && (ways[way].is_on_gpu || strstr(ways[way].resources, "gpu")))
                continue;
            const bool has_several = strchr(ways[way].resources, ',');
            if (_i == LATE_CPU && has_several)
                continue; /* only one can be open */
            const int opened_before = gpus_opened;
            char resources[100];
            snprintf(resources, sizeof resources, "device=%s %s", _i == CPU ? "cpu" : "cuda",
                     ways[way].resources);
            pgb_packer *packer = packer_for(rules, resources, "got.pgb");
            if (ways[way].is_in_place)
                MUST(pgb_packer_read_in_place(packer, ROWS, &error));
            push_views(packer, &table, ways[way].is_on_gpu ? on_device : table.values,
                       ways[way].is_on_gpu);
            pgb_data_free(finish_packing(packer, "got.pgb"));
            ck_assert_msg(same_files("got.pgb", "wanted.pgb"), "%s, way %zu", rules, way);
            ck_assert(!has_several || gpus_opened - opened_before > 1);
        }
        if (gpu)
            gpu->ops.release(gpu, on_device);
        free_table(&table);
    }
    simulated_gpu = CPU;
    pgb_device_close(gpu);
}
END_TEST

START_TEST(the_commonest_categories_are_kept_wherever_the_blocks_wait)
{
    FILE *file = fopen("data.csv", "w");
    ck_assert(file && fputs("a,shop,b,c,d,e,f,g,y\n", file) >= 0);
    uint64_t seed = 1;
    for (unsigned row = 0; row < ROWS; row++)
        fprintf(file, "%u,s%u,1,2,3,4,5,6,%u\n", row % 100, (unsigned)random_below(&seed, 90000),
                row % 2);
    fclose(file);
    static const char *const ways[] = {"device=cpu", "device=cuda", "device=cuda gpu_memory=40M"};
    simulated_gpu = _i == GPU ? CPU : _i;
    for (size_t way = 0; way < PGB_COUNT_OF(ways); way++) {
        pgb_params *params = params_of("label=y page_size=100K host_memory=2G %s", ways[way]);
        MUST(pgb_pack(params, ONE_FILE("data.csv"), way ? "got.pgb" : "wanted.pgb", &error));
        ck_assert_msg(way == 0 || same_files("got.pgb", "wanted.pgb"), "%s", ways[way]);
        pgb_params_free(params);
    }
    simulated_gpu = CPU;
}
END_TEST

START_TEST(a_bad_value_on_a_gpu_is_refused_by_its_row)
{
    static const struct {
        size_t feature;
        float value;
        const char *words;
    } faults[] = {{1, -INFINITY, "row 250000, feature 1: the value is infinite"},
                  {4, 2.5F, "row 250000, feature 4: 2.5 is not a category"},
                  {4, 70000, "row 250000, feature 4: 70000 is beyond"}};
    struct table table = varied_table(false);
    struct pgb_backend *gpu = _i == GPU ? open_device(GPU) : NULL;
    simulated_gpu = _i == GPU ? CPU : LATE_CPU;
    for (size_t i = 0; i < PGB_COUNT_OF(faults); i++) {
        float *cell = &table.values[(size_t)250000 * COLUMNS + faults[i].feature];
        *cell = faults[i].value;
        float *values =
            gpu ? device_copy(gpu, table.values, sizeof(float) * ROWS * COLUMNS) : table.values;
        if (gpu)
            MUST(pgb_device_drain(gpu, &error));
        pgb_array features[COLUMNS];
        for (size_t feature = 0; feature < COLUMNS; feature++)
            features[feature] =
                (pgb_array){values + feature, COLUMNS * sizeof *values, NULL, PGB_FLOAT32};
        pgb_row_batch rows = labels_of(&table, 0, ROWS);
        rows.features = features;
        rows.on_gpu = true;
        pgb_packer *packer = packer_for("", "gpu_memory=10M", "got.pgb");
        REFUSED(pgb_packer_push(packer, &rows, &error), PGB_ERROR_DATA, faults[i].words);
        pgb_packer_free(packer);
        if (gpu)
            gpu->ops.release(gpu, values);
        *cell = 1;
    }
    simulated_gpu = CPU;
    pgb_device_close(gpu);
    free_table(&table);
}
END_TEST

START_TEST(host_memory_that_claims_to_be_on_a_gpu_is_refused)
{
    const float values[] = {1, 2};
    const pgb_array feature = {values, sizeof *values, NULL, PGB_FLOAT32};
    const pgb_row_batch rows = {
        .size = sizeof rows, .rows = 2, .labels = values, .features = &feature, .on_gpu = true};
    pgb_packer *packer = create_packer("", 1, false, "data.pgb");
    REFUSED(pgb_packer_push(packer, &rows, &error), PGB_ERROR_USAGE, "not in a GPU's memory");
    pgb_packer_free(packer);
}
END_TEST

START_TEST(narrowed_columns_are_small_and_exact)
{
    enum {
        COUNT = 1001,
        CASES = 7
    };
    static float values[CASES][COUNT];
    const float last[CASES] = {255, NAN, -1, INT16_MAX, INT16_MAX + 1, 0.5F, pgb_tagged_nan(3)};
    const pgb_element_type types[CASES] = {PGB_UINT8,   PGB_UINT8,   PGB_INT16,  PGB_INT16,
                                           PGB_FLOAT32, PGB_FLOAT32, PGB_FLOAT32};
    for (size_t kind = 0; kind < CASES; kind++)
        for (size_t row = 0; row < COUNT; row++)
            values[kind][row] = row + 1 < COUNT ? (float)(row % 200) : last[kind];
    const struct pgb_value_block block = {values[0], COUNT, COUNT, CASES};
    struct pgb_narrow_file narrow = {0};
    MUST(pgb_narrow_open(&narrow, CASES, COUNT, &error));
    MUST(pgb_file_open_scratch(&narrow.file, ".", &error));
    MUST(pgb_file_keep_in_memory(&narrow.file, 32 * PGB_KIB, &error));
    /* The three blocks are in memory, partly on the disk, and wholly there. */
    for (size_t number = 0; number < 3; number++) {
        ck_assert_uint_lt(pgb_narrow_measure(&narrow, block, NULL), 19ULL * COUNT);
        MUST(pgb_narrow_append(&narrow, block, NULL, &error));
    }
    for (size_t number = 0; number < 3; number++) {
        pgb_array arrays[CASES];
        MUST(pgb_narrow_read(&narrow, number, COUNT, 0, CASES, arrays, &error));
        for (size_t kind = 0; kind < CASES; kind++) {
            bool is_same = arrays[kind].type == types[kind];
            for (size_t row = 0; row < COUNT; row++)
                is_same &= pgb_float_bits(pgb_array_value(&arrays[kind], row)) ==
                           pgb_float_bits(values[kind][row]);
            ck_assert_msg(is_same, "block %zu, column %zu", number, kind);
        }
    }
    pgb_narrow_close(&narrow);
}
END_TEST

static void write_npy(const char *path, size_t rows)
{
    char header[128];
    const int length = snprintf(header, sizeof header,
                                "\x93NUMPY\x01%c%c%c{'descr': '<f4', 'fortran_order': False, "
                                "'shape': (%zu, 8), }",
                                0, (int)sizeof header - 10, 0, rows);
    memset(header + length, ' ', sizeof header - (size_t)length);
    header[sizeof header - 1] = '\n';
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(header, sizeof header, 1, file) == 1);
    uint64_t seed = 1;
    for (size_t cell = 0; cell < rows * 8; cell++)
        fwrite(&(float){(float)random_below(&seed, 1000) / 8}, sizeof(float), 1, file);
    fclose(file);
}

static void touch_while_finding_cuts(void *context, const pgb_pack_progress *progress)
{
    if (strcmp(progress->step, "finding cuts") == 0)
        utimensat(AT_FDCWD, "data.npy", (struct timespec[]){{1, 0}, {1, 0}}, 0);
}

START_TEST(a_file_that_changes_between_readings_is_refused)
{
    write_npy("data.npy", 700000);
    pgb_params *params = params_of("label=0 scratch=. host_memory=100M device=cpu");
    pgb_params_set_pack_progress(params, touch_while_finding_cuts, NULL);
    REFUSED(pgb_pack(params, ONE_FILE("data.npy"), "data.pgb", &error), PGB_ERROR_DATA, "changed");
    ck_assert_int_ne(access("data.pgb", F_OK), 0);
    pgb_params_free(params);
}
END_TEST

static void add_file_while_finding_cuts(void *context, const pgb_pack_progress *progress)
{
    if (strcmp(progress->step, "finding cuts") == 0)
        write_npy("parts/late.npy", 10);
}

START_TEST(a_file_that_arrives_between_readings_is_left_out)
{
    ck_assert_int_eq(mkdir("parts", 0700), 0);
    write_npy("parts/data.npy", 700000);
    pgb_params *params = params_of("label=0 scratch=. host_memory=100M device=cpu");
    MUST(pgb_pack(params, ONE_FILE("parts"), "wanted.pgb", &error));
    pgb_params_set_pack_progress(params, add_file_while_finding_cuts, NULL);
    MUST(pgb_pack(params, ONE_FILE("parts"), "got.pgb", &error));
    ck_assert_int_eq(access("parts/late.npy", F_OK), 0);
    ck_assert(same_files("wanted.pgb", "got.pgb"));
    pgb_params_free(params);
}
END_TEST

/* The smallest budget has no room for pages in memory, so they go to scratch. */
START_TEST(pages_in_memory_move_to_scratch_for_a_job_that_needs_the_room)
{
    struct table table = make_table(2, 200000, 20, 2, false);
    pgb_data *data = open_table(&table, "host_memory=1G", NULL);
    pgb_data *const sets[] = {data, data};
    ck_assert_uint_gt(pgb_pagefile_in_memory_bytes(&data->pagefile), 0);
    ck_assert_int_eq(pgb_stamp_of(data->pagefile.file.descriptor).bytes, 0);
    run_job(CPU, "max_depth=3", "", 1024 * PGB_MIB, sets, "wanted.json");
    ck_assert_uint_gt(pgb_pagefile_in_memory_bytes(&data->pagefile), 0);

    const uint64_t least = smallest_budget(CPU, "max_depth=3", "", sets);
    run_job(CPU, "max_depth=3", "", least, sets, "got.json");
    ck_assert_uint_eq(pgb_pagefile_in_memory_bytes(&data->pagefile), 0);
    ck_assert(same_files("got.json", "wanted.json"));
    pgb_params *params = params_of("threads=2");
    MUST(pgb_data_verify(params, data, NULL, NULL, &error));
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_dense_tests(void)
{
    on_each_device(every_place_and_device_gives_the_pages_of_the_sparse_table);
    on_late_cpu(the_commonest_categories_are_kept_wherever_the_blocks_wait);
    on_gpu(the_commonest_categories_are_kept_wherever_the_blocks_wait);
    on_late_cpu(a_bad_value_on_a_gpu_is_refused_by_its_row);
    on_gpu(a_bad_value_on_a_gpu_is_refused_by_its_row);
    on_gpu(host_memory_that_claims_to_be_on_a_gpu_is_refused);
    once(narrowed_columns_are_small_and_exact);
    once(a_file_that_changes_between_readings_is_refused);
    once(a_file_that_arrives_between_readings_is_left_out);
    once(pages_in_memory_move_to_scratch_for_a_job_that_needs_the_room);
}
