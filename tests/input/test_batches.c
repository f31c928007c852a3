/* Tests what a sink gets from large typed sources: views, progress, a second reading, and faults.
 */
#include <math.h>
#include <sys/stat.h>
#include <zlib.h>

#include "faults.h"
#include "input/input.h"
#include "math/array.h"
#include "streams.h"

enum {
    ROWS = 400000,
    SPARE_BYTES = 64 << 20,
};

/* What the sink received. Tables have the label first, and their cells follow `cell`. */
struct received {
    uint64_t spare_bytes;
    uint64_t rows;
    uint64_t wrong_rows;
    size_t most_rows;
    const void *last_view; /* the last row's value of feature 0 */
    double fraction_read;
    double largest_fraction_error;
    bool went_back;
};

static float cell(uint64_t row, uint32_t column)
{
    return (float)(row * (column + 3) % 101);
}

static pgb_status take(void *context, const struct pgb_batch *batch, pgb_error *unused)
{
    struct received *received = context;
    for (size_t row = 0; row < batch->rows; row++) {
        const float value =
            batch->features ? pgb_array_value(batch->features, row) : batch->values[row];
        received->wrong_rows += batch->labels[row] != cell(received->rows, 0) ||
                                value != cell(received->rows, 1) ||
                                batch->lines[row] != received->rows % ROWS + 1;
        received->rows++;
    }
    if (batch->features)
        received->last_view = pgb_array_place(batch->features, batch->rows - 1);
    received->most_rows = pgb_max(received->most_rows, batch->rows);
    received->went_back |= batch->fraction_read < received->fraction_read;
    received->fraction_read = batch->fraction_read;
    received->largest_fraction_error =
        fmax(received->largest_fraction_error,
             fabs(batch->fraction_read - (double)received->rows / ROWS));
    return PGB_OK;
}

static uint64_t spare_bytes(void *context)
{
    return ((const struct received *)context)->spare_bytes;
}

static pgb_status receive(const pgb_params *params, const pgb_source *source, bool takes_arrays,
                          struct received *received)
{
    const struct pgb_input input = {.params = params,
                                    .labelled = true,
                                    .sink = {.take = take,
                                             .spare_bytes = spare_bytes,
                                             .takes_arrays = takes_arrays,
                                             .context = received}};
    return pgb_read_source(&input, source, &error);
}

/* `mode` is zlib's: "wT" writes a plain file, and "w1" a compressed one. */
static void write_npy(const char *path, const char *mode)
{
    gzFile file = gzopen(path, mode);
    gzwrite(file, "\x93NUMPY\1\0\x47\0", 10);
    gzprintf(file, "{'descr': '<f4', 'fortran_order': False, 'shape': (%-12d, 2), }\n", ROWS);
    for (uint64_t row = 0; row < ROWS; row++)
        gzwrite(file, (float[]){cell(row, 0), cell(row, 1)}, 2 * sizeof(float));
    ck_assert_int_eq(gzclose(file), Z_OK);
}

static void write_text(const char *path, const char *mode)
{
    gzFile file = gzopen(path, mode);
    for (uint64_t row = 0; row < ROWS; row++)
        gzprintf(file, "%d,%d\n", (int)cell(row, 0), (int)cell(row, 1));
    ck_assert_int_eq(gzclose(file), Z_OK);
}

START_TEST(a_large_column_is_lent_if_the_sink_takes_arrays)
{
    const bool takes_arrays = _i > 0;
    struct received received = {.spare_bytes = _i == 2 ? 0 : SPARE_BYTES};
    struct stream stream = {.fields = {{"y", "f", NULL}, {"x", "s", NULL}}};
    static float labels[ROWS];
    static int16_t values[ROWS];
    for (uint64_t row = 0; row < ROWS; row++) {
        labels[row] = cell(row, 0);
        values[row] = (int16_t)cell(row, 1);
    }
    struct ArrowArray *column = array_of(values, ROWS, sizeof *values);
    const uintptr_t last_value = (uintptr_t)((const int16_t *)column->buffers[1] + ROWS - 1);
    ADD_BATCH(&stream, ROWS, array_of(labels, ROWS, sizeof *labels), column);
    pgb_params *params = params_of("label=y threads=4");
    const pgb_source source = source_of(&stream);
    MUST(receive(params, &source, takes_arrays, &received));
    close_stream(&stream);
    pgb_params_free(params);
    ck_assert_uint_eq(received.rows, ROWS);
    ck_assert_uint_eq(received.wrong_rows, 0);
    ck_assert_uint_eq((uintptr_t)received.last_view, takes_arrays ? last_value : 0);
    ck_assert(received.spare_bytes ? received.most_rows > ROWS / 3
                                   : received.most_rows < ROWS / 10);
    ck_assert(received.fraction_read == 0);
}
END_TEST

START_TEST(the_fraction_read_follows_the_rows)
{
    static const struct {
        void (*write)(const char *path, const char *mode);
        const char *mode;
        double tolerance; /* text is read ahead of its rows */
    } cases[] = {{write_npy, "wT", 1e-9},
                 {write_npy, "w1", 1e-9},
                 {write_text, "wT", 0.1},
                 {write_text, "w0", 0.1}};
    cases[_i].write("table", cases[_i].mode);
    pgb_params *params = params_of("label=0 threads=2");
    struct received received = {0};
    MUST(receive(params, ONE_FILE("table"), true, &received));
    pgb_params_free(params);
    ck_assert_uint_eq(received.wrong_rows, 0);
    ck_assert(!received.went_back && received.fraction_read == 1);
    ck_assert_double_le(received.largest_fraction_error, cases[_i].tolerance);
}
END_TEST

static bool can_be_reread(const pgb_params *params, const char *first, const char *second)
{
    const pgb_source source = {
        .size = sizeof source, .paths = (const char *[]){first, second}, .path_count = 2};
    bool answer = false;
    struct pgb_files files = {0};
    MUST(pgb_list_source(&source, &files, &error));
    MUST(pgb_files_can_be_reread(params, &files, &answer, &error));
    pgb_files_close(&files);
    return answer;
}

static int refuse_open(void *context, int descriptor, struct ArrowSchema *schema, pgb_error *cause)
{
    return 1;
}

static int refuse_locate(void *context, uint64_t first_row, uint64_t *rows, pgb_error *cause)
{
    return 1;
}

START_TEST(only_plain_binary_files_can_be_reread)
{
    write_npy("plain.npy", "wT");
    write_npy("packed.npy", "w1");
    write_file("table.csv", "PAR1,b\n1,2\n", 11);
    write_file("table.parquet", "PAR1\0\0\0\0PAR1", 12);
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    pgb_params *params = params_of("label=0");
    ck_assert(can_be_reread(params, "plain.npy", "table.parquet"));
    static const char *const others[] = {"packed.npy", "table.csv", "pipe", "-", "absent"};
    for (size_t i = 0; i < PGB_COUNT_OF(others); i++)
        ck_assert_msg(!can_be_reread(params, "plain.npy", others[i]), "%s", others[i]);

    pgb_parquet_reader reader = {
        .size = sizeof reader, .open = refuse_open, .locate = refuse_locate};
    pgb_params_set_parquet_reader(params, &reader);
    ck_assert(can_be_reread(params, "plain.npy", "table.parquet"));
    reader.size = offsetof(pgb_parquet_reader, locate);
    pgb_params_set_parquet_reader(params, &reader);
    ck_assert(!can_be_reread(params, "plain.npy", "table.parquet"));

    bool answer = true;
    MUST(pgb_files_can_be_reread(params, &(struct pgb_files){0}, &answer, &error));
    ck_assert(!answer);
    pgb_params_free(params);
}
END_TEST

START_TEST(a_fault_in_a_grown_batch_ends_in_a_message)
{
    static const struct {
        enum fault fault;
        const char *words;
    } cases[] = {{FAULT_ALLOCATION, "memory"},
                 {FAULT_THREAD, "cannot start a thread"},
                 {FAULT_READ, "Input/output error"}};
    write_npy("table.npy", "wT");
    pgb_params *params = params_of("label=0 threads=3");
    const int descriptors = entries_in("/proc/self/fd");
    uint64_t call = 0;
    for (bool hit = true; hit;) {
        struct received received = {.spare_bytes = SPARE_BYTES};
        arm_fault(cases[_i].fault, ++call, false);
        const pgb_status status = receive(params, ONE_FILE("table.npy"), true, &received);
        const int threads = unjoined_threads();
        hit = disarm_fault();
        if (status == PGB_OK)
            ck_assert(received.rows == ROWS && received.wrong_rows == 0);
        else
            ck_assert_msg(hit && strstr(error.message, cases[_i].words), "%s", error.message);
        ck_assert(threads == 0 && entries_in("/proc/self/fd") == descriptors);
    }
    ck_assert_uint_gt(call, 2);
    pgb_params_free(params);
}
END_TEST

void add_batch_tests(void)
{
    repeatedly(a_large_column_is_lent_if_the_sink_takes_arrays, 3);
    repeatedly(the_fraction_read_follows_the_rows, 4);
    once(only_plain_binary_files_can_be_reread);
    repeatedly(a_fault_in_a_grown_batch_ends_in_a_message, 3);
}
