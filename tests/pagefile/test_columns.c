/* Property tests of pages by column. Random tables have columns of every width, with and without
 * runs, and sparse features. Their rows must come back from any place that a page can be in. */
#include "samples.h"

enum {
    NARROW_FEATURES = 34,
    MOST_FEATURES = 150,
};

/* How one feature's values are drawn. The chances are out of 100. */
struct recipe {
    uint32_t levels;
    uint32_t repeat_chance;
    uint32_t missing_chance;
};

static struct recipe random_recipe(uint64_t *seed, uint32_t levels)
{
    static const uint32_t repeats[] = {0, 0, 70, 99};
    static const uint32_t missing[] = {0, 0, 0, 10, 60, 99, 99, 100};
    return (struct recipe){levels, repeats[random_below(seed, PGB_COUNT_OF(repeats))],
                           missing[random_below(seed, PGB_COUNT_OF(missing))]};
}

/* Fills rows `first` to `end`. Labels are the row numbers, so only the first few fit a byte. In
 * a wide table most features are rare, except in a few long rows. */
static void fill_rows(const struct table *table, size_t first, size_t end, uint64_t *seed)
{
    for (size_t feature = 0; feature < table->features; feature++) {
        const bool is_rare = table->features > NARROW_FEATURES && feature >= 12;
        const uint32_t levels = 1 + (1U << feature * 5 % 12);
        const struct recipe recipe =
            is_rare ? (struct recipe){levels, 0, 99} : random_recipe(seed, levels);
        float value = 0;
        for (size_t row = first; row < end; row++) {
            if (row == first || random_below(seed, 100) >= recipe.repeat_chance)
                value =
                    random_below(seed, 100) < recipe.missing_chance && !(is_rare && row % 499 == 7)
                        ? NAN
                        : (float)random_below(seed, recipe.levels);
            table->values[row * table->features + feature] = value;
            table->labels[row] = (float)row;
        }
    }
}

static void pack_rows(const struct table *table, size_t first, size_t end, const char *settings,
                      const char *path)
{
    const pgb_row_batch batch = {.size = sizeof batch,
                                 .rows = end - first,
                                 .values = table->values + first * table->features,
                                 .labels = table->labels + first};
    pgb_packer *packer = create_packer(settings, table->features, false, path);
    MUST(pgb_packer_push(packer, &batch, &error));
    pgb_data_free(finish_packing(packer, path));
}

/* A random table, and a data set of it that may be joined from unlike shards, with drops. */
struct trial {
    uint64_t seed;
    struct table table;
    pgb_data *data;
};

static struct trial make_trial(uint64_t seed)
{
    static const char *const paths[] = {"0.pgb", "1.pgb", "2.pgb"};
    struct trial trial = {.seed = seed};
    const size_t ends[] = {200, 3000 + random_below(&seed, 100), 5000 + random_below(&seed, 1000)};
    const size_t features = trial.seed % 3 ? 4 + random_below(&seed, NARROW_FEATURES - 4)
                                           : MOST_FEATURES - random_below(&seed, 60);
    trial.table = make_table(seed, ends[2], features, 2, false);
    for (size_t shard = 0; shard < 3; shard++)
        fill_rows(&trial.table, shard ? ends[shard - 1] : 0, ends[shard], &seed);
    char settings[64];
    snprintf(settings, sizeof settings, "max_bin=4096 page_size=%uK", 4U << random_below(&seed, 6));
    pack_rows(&trial.table, 0, ends[2], settings, "all.pgb");

    /* Without `like`, a shard's own rows decide which features are columns, and their widths. */
    snprintf(settings, sizeof settings, "like=all.pgb page_size=%uK", 4U << random_below(&seed, 6));
    for (size_t shard = 0; trial.seed % 2 && shard < 3; shard++)
        pack_rows(&trial.table, shard ? ends[shard - 1] : 0, ends[shard], settings, paths[shard]);
    const pgb_source *source =
        trial.seed % 2 ? &(pgb_source){.size = sizeof(pgb_source), .paths = paths, .path_count = 3}
                       : ONE_FILE("all.pgb");
    const uint32_t dropped = 1 + random_below(&seed, (uint32_t)features - 1);
    pgb_params *params = trial.seed % 4 < 2 ? params_of("drop=0,%u", dropped) : params_of("%s", "");
    MUST(pgb_data_open(params, source, NULL, &trial.data, &error));
    pgb_params_free(params);
    return trial;
}

/* Makes `fetched`, a copy of a row on the device, refer to `room` for its entries if it is long. */
static void fetch_entries(const struct pgb_stream *stream, uint8_t *fetched,
                          uint32_t room[MOST_FEATURES])
{
    if (!pgb_is_long_row(fetched, stream->layout))
        return;
    const struct pgb_entry_list list = pgb_row_entries(fetched, stream->layout);
    MUST(pgb_device_fetch(stream->backend, room, list.at, list.count * sizeof *room, &error));
    pgb_refer_to_entries(fetched, stream->layout, (struct pgb_entry_list){room, list.count});
}

/* Counts the wrong labels, and the wrong codes among the features in `mask`. */
static size_t count_wrong(const struct trial *trial, const struct pgb_stream *stream,
                          const struct pgb_rows *rows, const uint8_t *mask)
{
    const struct pgb_schema *schema = &trial->data->pagefile.schema;
    size_t wrong = 0;
    for (uint32_t row = 0; row < rows->count; row++) {
        const float *values = trial->table.values + (rows->first_row + row) * trial->table.features;
        uint8_t *bins = pgb_row_at(rows, PGB_BINS, row);
        uint32_t entries[MOST_FEATURES];
        fetch_entries(stream, bins, entries);
        wrong += pgb_row_label(rows, row) != (float)(rows->first_row + row);
        for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
            const struct pgb_field field = schema->fields[feature];
            const float value = values[schema->columns.features[feature].position];
            const uint32_t code =
                field.bits ? pgb_read_code(bins, field.first_bit, field.bits)
                           : pgb_find_code(bins, stream->layout, field.first_entry, field.bins);
            const uint32_t wanted =
                isnan(value) ? field.bins
                             : pgb_find_bin(pgb_schema_cuts(schema, feature), field.bins, value);
            wrong += pgb_has_feature(mask, feature) && code != wanted;
        }
    }
    return wrong;
}

static void check_pass(const struct trial *trial, struct pgb_stream *stream, const uint8_t *mask)
{
    size_t wrong = 0;
    uint64_t rows = 0;
    struct pgb_rows batch;
    stream->next_features = mask;
    pgb_stream_begin(stream, PGB_PLANE(BINS) | PGB_PLANE(LABELS), 0, &error);
    while (pgb_stream_acquire(stream, &batch)) {
        struct pgb_rows copy = fetch_rows(stream->backend, &batch);
        wrong += count_wrong(trial, stream, &copy, mask);
        rows += copy.count;
        free_rows(&copy);
        pgb_stream_release(stream, &batch);
    }
    MUST(pgb_stream_end(stream));
    ck_assert_msg(wrong == 0 && rows == trial->table.rows, "seed %zu: %zu wrong",
                  (size_t)trial->seed, wrong);
}

/* Runs passes whose features are by turns a random few, fewer of those, and all. */
static void check_placement(const struct trial *trial, struct pgb_backend *backend, int placement)
{
    struct rig rig;
    uint64_t seed = trial->seed + (uint64_t)placement;
    uint8_t mask[MOST_FEATURES / 8 + 1];
    place_rig(&rig, backend, trial->data,
              (struct pgb_objective){.id = PGB_SQUARED_ERROR, .outputs = 1}, placement);
    start_rig(&rig);
    for (int pass = 0; pass < 4; pass++) {
        for (size_t byte = 0; byte < sizeof mask; byte++)
            mask[byte] = (uint8_t)(random_below(&seed, 256) & (pass == 1 ? mask[byte] : 255));
        check_pass(trial, &rig.stream, pass == 3 ? NULL : mask);
    }
    close_rig(&rig);
}

START_TEST(the_features_in_use_come_back_from_any_place)
{
    struct pgb_backend *backend = open_device(_i);
    uint32_t widths = 0;
    int sparse = 0;
    int pooled = 0;
    int recoded = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct trial trial = make_trial(seed);
        const struct pgb_pagefile *file = &trial.data->pagefile;
        for (uint32_t feature = 0; feature < file->schema.columns.feature_count; feature++)
            widths |= 1U << file->schema.fields[feature].stored_bits;
        sparse += file->schema.stored_entries > 0;
        pooled += pgb_choose_row_layout(file, 0).has_long_rows;
        recoded += file->join.recode_bytes > 0;
        for (int placement = (int)seed / 4 % 2; placement < PLACEMENTS; placement += 2)
            check_placement(&trial, backend, placement);
        pgb_data_free(trial.data);
        free_table(&trial.table);
    }
    ck_assert_msg((widths & 0xfff) == 0xfff && sparse > pooled && pooled > 1 && recoded >= 6,
                  "%x, %d, %d, %d", widths, sparse, pooled, recoded);
    pgb_device_close(backend);
}
END_TEST

/* Writes `codes` as the only column of a page, with runs if they pay. Returns their number. */
static uint32_t encode(const uint16_t *codes, uint32_t rows, uint32_t bits, uint8_t *page)
{
    uint8_t *plain = NULL;
    MUST(PGB_NEW(plain, 2 * rows + 32, &error));
    for (uint32_t first = 0; first < rows; first += PGB_TILE_CODES) {
        struct pgb_code_tile tile;
        const uint32_t count = (uint32_t)pgb_min(PGB_TILE_CODES, rows - first);
        memcpy(tile.codes, codes + first, count * sizeof *codes);
        pgb_write_codes(plain, bits, first, count, &tile);
    }
    const struct pgb_page_chunk chunk = {.offset = sizeof chunk,
                                         .count = pgb_count_runs(plain, rows, bits)};
    memcpy(page, &chunk, sizeof chunk);
    if (chunk.count > 0)
        pgb_encode_runs(plain, rows, bits, page + chunk.offset);
    else
        memcpy(page + chunk.offset, plain, pgb_column_bytes(rows, 0, bits));
    free(plain);
    return chunk.count;
}

/* The host decodes a tile at a time, and the GPU a row at a time. */
START_TEST(both_decoders_read_columns_of_every_width)
{
    enum {
        MOST_ROWS = 3000
    };
    int with_runs = 0;
    for (uint64_t trial = 0; trial < 320; trial++) {
        uint64_t seed = trial;
        const struct pgb_page_column column = {.stored_bits = (uint8_t)(1 + trial % 16)};
        const uint32_t rows = 1 + random_below(&seed, trial < 64 ? 200 : MOST_ROWS);
        const uint32_t run_rows = 1U << random_below(&seed, 9);
        uint16_t codes[MOST_ROWS];
        uint32_t runs = 1;
        for (uint32_t row = 0; row < rows; row++) {
            codes[row] = row > 0 && random_below(&seed, run_rows) > 0
                             ? codes[row - 1]
                             : (uint16_t)random_below(&seed, 1U << column.stored_bits);
            runs += row > 0 && codes[row] != codes[row - 1];
        }
        uint8_t *page = NULL;
        MUST(PGB_NEW(page, 2 * rows + 64, &error));
        const uint32_t stored_runs = encode(codes, rows, column.stored_bits, page);
        ck_assert(stored_runs == 0 || stored_runs == runs);
        with_runs += stored_runs > 0;

        const struct pgb_unpacking job = {.page = page, .page_rows = rows};
        size_t wrong = 0;
        for (uint32_t first = 0, count = 0; first < rows; first += count) {
            struct pgb_code_tile tile;
            count = (uint32_t)pgb_min(1 + random_below(&seed, PGB_TILE_CODES), rows - first);
            wrong += memcmp(pgb_read_column(&job, column, first, count, &tile), codes + first,
                            count * sizeof *codes) != 0;
        }
        for (uint32_t row = 0; row < rows; row++)
            wrong += pgb_column_code(&job, column, row) != codes[row];
        ck_assert_msg(wrong == 0, "seed %zu: %zu wrong", (size_t)trial, wrong);
        free(page);
    }
    ck_assert(with_runs > 100 && with_runs < 300);
}
END_TEST

/* Returns the bytes that reading the features in `mask` takes from the disk. */
static uint64_t bytes_read(const struct pgb_pagefile *file, const uint8_t *mask)
{
    struct pgb_page_loader loader;
    struct pgb_unpacking job;
    MUST(pgb_page_loader_open(&loader, file, mask, 2, &error));
    for (size_t page = 0; page < file->page_count; page++)
        MUST(pgb_load_page(&loader, page, &job, &error));
    const uint64_t bytes = pgb_reader_bytes_read(loader.reader);
    pgb_page_loader_close(&loader);
    return bytes;
}

START_TEST(a_read_skips_the_columns_that_are_not_in_use)
{
    pgb_params *params = params_of("rows=100000 features=80 page_size=4M");
    pgb_data *data = NULL;
    MUST(pgb_synth(params, "data.pgb", &error));
    MUST(pgb_data_load("data.pgb", &data, &error));
    const struct pgb_pagefile *file = &data->pagefile;
    uint8_t tenth[10] = {0};
    for (uint32_t feature = 3; feature < 80; feature += 10)
        pgb_add_feature(tenth, feature);
    ck_assert_uint_lt(bytes_read(file, NULL), file->pages_bytes / 100 * 101);
    ck_assert_uint_gt(bytes_read(file, tenth), file->pages_bytes / 10);
    ck_assert_uint_lt(bytes_read(file, tenth), file->pages_bytes / 8);
    pgb_data_free(data);
    pgb_params_free(params);
}
END_TEST

START_TEST(small_columns_share_blocks_and_stay_out_of_the_index)
{
    pgb_params *params = params_of("rows=2000 features=4000 page_size=1M");
    pgb_data *data = NULL;
    MUST(pgb_synth(params, "data.pgb", &error));
    MUST(pgb_data_load("data.pgb", &data, &error));
    const struct pgb_pagefile *file = &data->pagefile;
    for (const struct pgb_page *page = file->pages; page < file->pages + file->page_count; page++)
        ck_assert_uint_le(page->blocks, 1 + page->decoded_bytes / PGB_MIN_BLOCK_BYTES);
    const uint64_t index_bytes =
        (uint64_t)file->stamp.bytes - file->pages_offset - file->pages_bytes;
    ck_assert_uint_lt(index_bytes, 300 + 28 * file->page_count);
    pgb_data_free(data);
    pgb_params_free(params);
}
END_TEST

void add_column_tests(void)
{
    once(both_decoders_read_columns_of_every_width);
    on_each_device(the_features_in_use_come_back_from_any_place);
    once(a_read_skips_the_columns_that_are_not_in_use);
    once(small_columns_share_blocks_and_stay_out_of_the_index);
}
