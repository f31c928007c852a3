/* Tests that packed rows read back correctly by every I/O path, and that damage is detected. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "support.h"

/* Whether a binned row matches the table: its label, its weight, and the bin of every value. */
static bool row_matches(const struct pgb_schema *schema, const struct pgb_rows *rows, uint32_t row,
                        const struct table *table)
{
    const size_t number = rows->first_row + row;
    bool matches = pgb_row_label(rows, row) == table->labels[number] &&
                   pgb_row_weight(rows, row) == (table->weights ? table->weights[number] : 1);
    for (uint32_t feature = 0; feature < table->features; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const float *cuts = pgb_schema_cuts(schema, feature);
        const float value = table->values[number * table->features + feature];
        const uint32_t code =
            pgb_read_code(pgb_row_at(rows, PGB_BINS, row), field.first_bit, field.bits);
        matches &= isnan(value) ? code == field.bins
                                : code < field.bins && cuts[code] <= value &&
                                      (code + 1 == field.bins || value < cuts[code + 1]);
    }
    return matches;
}

/* Reads every page, and asserts that all pages read without an error match the table. */
static pgb_status read_back(const char *path, const struct table *table)
{
    pgb_data *data = NULL;
    PGB_TRY(pgb_data_load(path, &data, &error));
    const struct pgb_pagefile *file = &data->pagefile;
    const struct pgb_schema *schema = &file->schema;
    ck_assert_uint_eq(file->rows, table->rows);
    struct pgb_page_loader loader;
    MUST(pgb_page_loader_open(&loader, file, NULL, 2, &error));

    pgb_status status = PGB_OK;
    size_t wrong = 0;
    for (size_t page = 0; page < file->page_count && status == PGB_OK; page++) {
        struct pgb_rows rows = {0};
        status = read_page(&loader, page, &rows);
        for (uint32_t row = 0; row < rows.count; row++)
            wrong += !row_matches(schema, &rows, row, table);
        free_rows(&rows);
    }
    ck_assert_uint_eq(wrong, 0);
    pgb_page_loader_close(&loader);
    pgb_data_free(data);
    return status;
}

START_TEST(rows_come_back_at_any_page_size)
{
    static const char *const settings[] = {"page_size=4K", "page_size=300K max_bin=16", "",
                                           "max_bin=17", "max_bin=18"};
    struct table table = make_table(1, _i == 2 ? 70000 : 20000, 30, _i ? 1000 : 2, _i != 1);
    pack_table(&table, settings[_i], "data.pgb");
    MUST(read_back("data.pgb", &table));
    free_table(&table);
}
END_TEST

/* Returns the first block of the file's first page, which holds its labels, and the second. */
static void read_first_blocks(const char *path, struct pgb_block blocks[2])
{
    pgb_data *data = NULL;
    MUST(pgb_data_load(path, &data, &error));
    const struct bytes file = read_file(path);
    memcpy(blocks, file.at + data->pagefile.pages[0].offset, 2 * sizeof *blocks);
    free(file.at);
    pgb_data_free(data);
}

START_TEST(only_blocks_that_shrink_are_compressed)
{
    struct table table = make_table(2, 50000, 7, 2, false);
    memset(table.labels, 0, table.rows * sizeof *table.labels);
    pack_table(&table, "", "data.pgb");
    struct pgb_block blocks[2];
    read_first_blocks("data.pgb", blocks);
    ck_assert_uint_eq(blocks[0].decoded_bytes, table.rows);
    ck_assert_uint_le(blocks[0].stored_bytes, table.rows / 100);
    ck_assert_uint_eq(blocks[1].decoded_bytes, table.rows); /* a byte of noise for each row */
    ck_assert_uint_eq(blocks[1].stored_bytes, table.rows);
    MUST(read_back("data.pgb", &table));
    free_table(&table);
}
END_TEST

/* Makes one system call fail from now on, as a container's filter or a file system would. */
static void refuse_call(unsigned number, int code)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)code),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {PGB_COUNT_OF(rules), rules};
    ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ck_assert_int_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    ck_assert(syscall(number, -1, 0, 0) == -1 && errno == code);
}

START_TEST(rows_come_back_without_io_uring_or_direct_io)
{
    static const unsigned calls[] = {SYS_io_uring_setup, SYS_io_uring_enter, SYS_fcntl};
    refuse_call(calls[_i], calls[_i] == SYS_fcntl ? EINVAL : EPERM);
    struct table table = make_table(3, 20000, 30, 2, true);
    pack_table(&table, "page_size=100K", "data.pgb");
    MUST(read_back("data.pgb", &table));
    free_table(&table);
}
END_TEST

START_TEST(damage_is_refused_or_harmless)
{
    struct table table = make_table(4, 3000, 7, 2, true);
    pack_table(&table, "page_size=16K", "data.pgb");
    const struct bytes file = read_file("data.pgb");
    const uint32_t index_bytes = file.count % PGB_SECTOR_BYTES; /* the index starts on a sector */
    uint64_t seed = 4;
    int refusals = 0;
    for (int trial = 0; trial < 5000; trial++) {
        /* Flip a bit in the header, in the index or anywhere, in a third of the trials each. */
        const uint32_t count = (uint32_t)file.count;
        const uint32_t places[] = {random_below(&seed, 400),
                                   count - 1 - random_below(&seed, index_bytes),
                                   random_below(&seed, count)};
        const uint32_t place = places[trial % 3];
        const uint8_t bit = (uint8_t)(1U << random_below(&seed, 8));
        ((uint8_t *)file.at)[place] ^= bit;
        write_file("damaged.pgb", file.at, file.count);
        ((uint8_t *)file.at)[place] ^= bit;
        const pgb_status status = read_back("damaged.pgb", &table);
        ck_assert(status == PGB_ERROR_DATA || (status == PGB_OK && trial % 3 == 2));
        refusals += status != PGB_OK && trial % 3 == 2;

        write_file("short.pgb", file.at, place);
        REFUSED(read_back("short.pgb", &table), PGB_ERROR_DATA, "short.pgb");
    }
    ck_assert_int_gt(refusals, 500);
    free(file.at);
    free_table(&table);
}
END_TEST

START_TEST(a_file_cut_during_training_is_an_error)
{
    struct table table = make_table(5, 20000, 7, 2, false);
    pack_table(&table, "page_size=4K", "data.pgb");
    pgb_data *data = NULL;
    MUST(pgb_data_load("data.pgb", &data, &error));
    pgb_trainer *trainer = create_trainer(_i, "");
    MUST(pgb_trainer_start(trainer, data, &error));
    ck_assert_int_eq(truncate("data.pgb", data->pagefile.stamp.bytes / 2), 0);
    REFUSED(pgb_trainer_step(trainer, &error), PGB_ERROR_DATA, "data.pgb is cut short");
    REFUSED(pgb_trainer_step(trainer, &error), PGB_ERROR_USAGE, "has failed");
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

/* Whether the metadata satisfies the invariants that the trainer relies on without checking. */
static bool is_valid(const struct pgb_pagefile *file)
{
    const struct pgb_schema *schema = &file->schema;
    const struct pgb_layout layout = schema->layout;
    bool valid = file->groups <= file->rows && schema->wide_columns <= layout.row_entries &&
                 layout.row_entries <= schema->columns.feature_count;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const uint32_t levels = schema->columns.features[feature].levels.count;
        const float *cuts = pgb_schema_cuts(schema, feature);
        valid &= levels == 0 || levels == field.bins;
        valid &= field.bits
                     ? field.bits <= 8 && field.bins + field.has_missing <= 1 << field.bits &&
                           field.first_bit + field.bits <= 8 * layout.packed_bytes
                     : field.first_entry + field.bins <= layout.sparse_bins;
        valid &= field.stored_bits ? field.stored_bits <= (field.bits ? field.bits : 16) &&
                                         field.bins + field.has_missing <= 1 << field.stored_bits
                                   : field.bits == 0;
        for (uint32_t bin = 1; bin < field.bins; bin++)
            valid &= cuts[bin] > cuts[bin - 1];
    }
    for (uint32_t i = 1; i < file->labels.distinct_count; i++)
        valid &= file->labels.distinct[i] > file->labels.distinct[i - 1];
    return valid;
}

/* Corrupts each byte of the header or index in turn and fixes the checksums, as a bug might. */
START_TEST(wrong_metadata_is_refused_or_valid)
{
    static const char text[] = "x,city,q,m,y\n1,Oslo,7,0.5,no\n2,Bern,7,1,yes\n,Rome,8,2,maybe\n";
    const char *path = "table.csv";
    write_file(path, text, strlen(text));
    pgb_params *params = params_of("label=y group=q base_margin=m");
    MUST(pgb_pack(params, ONE_FILE(path), "data.pgb", &error));
    pgb_params_free(params);
    const struct bytes file = read_file("data.pgb");
    uint64_t *preamble = (uint64_t *)file.at;
    uint64_t *extent = preamble + (_i ? 5 : 2);
    uint8_t *part = (uint8_t *)file.at + extent[0];
    uint64_t refusals = 0;
    for (uint64_t trial = 0; trial < 3 * extent[1]; trial++) {
        static const uint8_t flips[] = {1, 4, 0x80};
        part[trial / 3] ^= flips[trial % 3];
        extent[2] = XXH3_64bits(part, extent[1]);
        preamble[8] = XXH3_64bits(preamble, 64);
        write_file("wrong.pgb", file.at, file.count);
        part[trial / 3] ^= flips[trial % 3];
        pgb_data *data = NULL;
        const pgb_status status = pgb_data_load("wrong.pgb", &data, &error);
        ck_assert(status == PGB_OK ? is_valid(&data->pagefile) : status == PGB_ERROR_DATA);
        refusals += status != PGB_OK;
        pgb_data_free(data);
    }
    ck_assert(refusals > extent[1] / 2 && refusals < 3 * extent[1]);
    free(file.at);
}
END_TEST

void add_pagefile_tests(void)
{
    repeatedly(rows_come_back_at_any_page_size, 5);
    once(only_blocks_that_shrink_are_compressed);
    repeatedly(rows_come_back_without_io_uring_or_direct_io, 3);
    once(damage_is_refused_or_harmless);
    on_each_device(a_file_cut_during_training_is_an_error);
    repeatedly(wrong_metadata_is_refused_or_valid, 2);
}
