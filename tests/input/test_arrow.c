/* Tests Arrow input: every type and layout, the errors, and that other formats give equal trees. */
#include <math.h>

#include "input/input.h"
#include "samples.h"
#include "streams.h"

/* The rows that the sink received. `text` lists the only feature: "1 nan", or "'east' nan". */
struct reading {
    const struct pgb_columns *like; /* training columns to match and extend, or NULL */
    float values[64];
    size_t rows;
    size_t groups;
    char ids[256];
    char text[512];
};

static pgb_status begin_ids(void *context, const struct pgb_column *columns, uint32_t count,
                            pgb_error *unused)
{
    struct reading *reading = context;
    for (uint32_t i = 0; i < count; i++)
        sprintf(strchr(reading->ids, '\0'), "%s=%s|", columns[i].name,
                columns[i].arrow_format ? columns[i].arrow_format : "");
    return PGB_OK;
}

static pgb_status take_id(void *context, uint32_t column, const char *text, size_t length,
                          pgb_error *unused)
{
    struct reading *reading = context;
    sprintf(strchr(reading->ids, '\0'), "%.*s|", text ? (int)length : 4, text ? text : "null");
    return PGB_OK;
}

static pgb_status take_rows(void *context, const struct pgb_batch *batch, pgb_error *unused)
{
    struct reading *reading = context;
    for (size_t row = 0; row < batch->rows; row++) {
        reading->values[reading->rows++] = batch->values[row];
        reading->groups += batch->starts_group[row];
    }
    return PGB_OK;
}

static pgb_status spell_rows(void *context, const struct pgb_columns *columns, pgb_error *unused)
{
    struct reading *reading = context;
    const struct pgb_levels *levels = &columns->features[0].levels;
    for (size_t row = 0; row < reading->rows; row++) {
        const float value = reading->values[row];
        char *end = strchr(reading->text, '\0');
        if (levels->count > 0 && !isnan(value))
            sprintf(end, "%s'%s'", row ? " " : "", levels->texts[(size_t)value]);
        else
            sprintf(end, "%s%.9g", row ? " " : "", value);
    }
    return PGB_OK;
}

/* Reads a stream that has exactly one feature into `reading`, and closes the stream. */
static pgb_status read_stream(struct stream *stream, const char *settings, bool labelled,
                              struct reading *reading)
{
    pgb_params *params = params_of("label=y %s", settings);
    const struct pgb_input input = {
        .params = params,
        .like = reading->like,
        .labelled = labelled,
        .keeps_new_levels = true,
        .sink = {.take = take_rows,
                 .begin_kept = begin_ids,
                 .keep = take_id,
                 .end = spell_rows,
                 .context = reading},
    };
    const pgb_source source = source_of(stream);
    const pgb_status status = pgb_read_source(&input, &source, &error);
    pgb_params_free(params);
    close_stream(stream);
    return status;
}

static struct ArrowArray *zeros(size_t rows)
{
    return array_of(NULL, rows, sizeof(float));
}

static void expect_stream(struct stream *stream, const char *settings, const char *expected)
{
    struct reading reading = {0};
    MUST(read_stream(stream, settings, true, &reading));
    ck_assert_str_eq(reading.text, expected);
}

static void expect(const char *format, struct ArrowArray *array, const char *expected)
{
    struct stream stream = {.fields = {{"x", format, NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&stream, (size_t)array->length, array, zeros((size_t)array->length));
    expect_stream(&stream, "", expected);
}

static struct ArrowArray *resized(struct ArrowArray *array, int64_t offset, int64_t length)
{
    array->offset = offset;
    array->length = length;
    return array;
}

START_TEST(every_type_of_number_has_its_value)
{
    expect("c", ARRAY(int8_t, -128, 127), "-128 127");
    expect("C", ARRAY(uint8_t, 0, 255), "0 255");
    expect("s", ARRAY(int16_t, -32768, 32767), "-32768 32767");
    expect("S", ARRAY(uint16_t, 0, 65535), "0 65535");
    expect("i", ARRAY(int32_t, INT32_MIN, 7), "-2.14748365e+09 7");
    expect("I", ARRAY(uint32_t, UINT32_MAX, 7), "4.2949673e+09 7");
    expect("l", ARRAY(int64_t, INT64_MIN, 16777217), "-9.22337204e+18 16777216");
    expect("L", ARRAY(uint64_t, UINT64_MAX, 7), "1.84467441e+19 7");
    expect("e", ARRAY(uint16_t, 0xc100, 0x7bff, 0x0001, 0x7e00), "-2.5 65504 5.96046448e-08 nan");
    expect("f", ARRAY(float, -0.0F, NAN, 3e38F), "0 nan 3.00000001e+38");
    expect("g", ARRAY(double, 0.1, 1e-300), "0.100000001 0");
    expect("b", resized(ARRAY(uint8_t, 0x80, 0x02), 6, 4), "0 1 0 1");
    expect("n", zeros(2), "nan nan");
    expect("d:9,2,32", ARRAY(int32_t, -125, 0), "-1.25 0");
    expect("d:18,-3,64", ARRAY(int64_t, -4, 5), "-4000 5000");
    expect("d:38,1", resized(ARRAY(int64_t, -5, -1, 0, 10), 0, 2), "-0.5 1.84467441e+19");
    expect("d:76,57,256", resized(ARRAY(int64_t, 0, 0, 0, -1), 0, 1), "-6.27710152");
}
END_TEST

START_TEST(dates_are_days_and_durations_are_seconds)
{
    expect("tdD", with_nulls(ARRAY(int32_t, -1, 19782, 0), "++-"), "-1 19782 nan");
    expect("tdm", ARRAY(int64_t, 86400000), "1");
    expect("tss:Asia/Tokyo", ARRAY(int64_t, -21600, 43200), "-0.25 0.5");
    expect("tsn:", ARRAY(int64_t, -2700000000000, INT64_MAX), "-0.03125 106751.992");
    expect("tDm", ARRAY(int64_t, -1500, INT64_MIN), "-1.5 -9.22337247e+15");
    expect("tts", ARRAY(int32_t, 3600), "3600");
    expect("ttu", ARRAY(int64_t, 250000), "0.25");
    expect("tin", resized(ARRAY(int32_t, 1, -29, 500000000, 0), 0, 1), "86400.5");
}
END_TEST

START_TEST(nulls_follow_the_offsets_of_the_column_and_of_the_batch)
{
#define TEN with_nulls(ARRAY(double, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9), "-++++++--+")
    expect("g", TEN, "nan 1 2 3 4 5 6 nan nan 9");
    expect("g", resized(TEN, 3, 7), "3 4 5 6 nan nan 9");
    struct stream stream = {.fields = {{"x", "g", NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&stream, 4, resized(TEN, 3, 7), zeros(7))->offset = 3;
    ADD_BATCH(&stream, 0, zeros(0), zeros(0));
    ADD_BATCH(&stream, 1, with_nulls(ARRAY(double, INFINITY), "-"), zeros(1));
    expect_stream(&stream, "", "6 nan nan 9 nan");
}
END_TEST

START_TEST(strings_are_categories_as_they_are_spelled)
{
    const char *format = (const char *[]){"u", "U", "vu"}[_i];
    struct ArrowArray *array = STRINGS(format, "skipped, and long", "01", "1", "NA", "", "null row",
                                       "twelve bytes", "thirteen byte", " and fourteen ");
    expect(format, resized(with_nulls(array, "+++++-+++"), 1, 8),
           "'01' '1' 'NA' '' nan 'twelve bytes' 'thirteen byte' 'and fourteen'");
}
END_TEST

START_TEST(dictionaries_are_mapped_by_value)
{
    struct stream words = {.fields = {{"x", "c", "u"}, {"y", "f", NULL}}};
    ADD_BATCH(&words, 3,
              with_entries(ARRAY(int8_t, 0, 1, 2), STRINGS("u", "east", "north", "south")),
              zeros(3));
    struct ArrowArray *entries = with_nulls(STRINGS("u", "west", "south", "", "east"), "++-+");
    struct ArrowArray *indices = with_nulls(ARRAY(int8_t, 99, 0, -1, 1, 2), "++-++");
    ADD_BATCH(&words, 4, with_entries(indices, resized(entries, 1, 3)), zeros(5))->offset = 1;
    expect_stream(&words, "", "'east' 'north' 'south' 'south' nan nan 'east'");

    struct stream numbers = {.fields = {{"x", "L", "l"}, {"y", "f", NULL}}};
    ADD_BATCH(&numbers, 2, with_entries(ARRAY(uint64_t, 1, 0), ARRAY(int64_t, 30, INT64_MAX)),
              zeros(2));
    expect_stream(&numbers, "", "'9223372036854775807' '30'");
}
END_TEST

START_TEST(options_apply_to_numbers_as_to_text)
{
    static const char *const cases[][2] = {{"categorical=x", "'100000' '0.1' '-999' nan"},
                                           {"missing=-999", "100000 0.100000001 nan nan"}};
    struct stream stream = {.fields = {{"x", "f", NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&stream, 4, ARRAY(float, 1e5F, 0.1F, -999, NAN), zeros(4));
    expect_stream(&stream, cases[_i][0], cases[_i][1]);
}
END_TEST

START_TEST(new_categories_may_follow_the_known_ones)
{
    struct pgb_columns like = {0};
    MUST(pgb_columns_create(&like, 1, &error));
    MUST(pgb_column_set(&like.features[0], "x", 0, &error));
    like.features[0].categorical = true;
    MUST(pgb_levels_add(&like.features[0].levels, "east", 4, &error));
    MUST(pgb_levels_add(&like.features[0].levels, "west", 4, &error));
    struct stream stream = {.fields = {{"x", "u", NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&stream, 4, STRINGS("u", "south", "west", "north", "south"), zeros(4));
    struct reading reading = {.like = &like};
    MUST(read_stream(&stream, "", true, &reading));
    ck_assert_str_eq(reading.text, "'south' 'west' 'north' 'south'");
    ck_assert(reading.values[0] == 2 && reading.values[1] == 1 && reading.values[2] == 3);
    ck_assert_uint_eq(like.features[0].levels.count, 2);
    pgb_columns_close(&like);
}
END_TEST

START_TEST(query_ids_are_exact)
{
    const int64_t large = INT64_C(1) << 53;
    struct stream stream = {.fields = {{"q", "l", NULL}, {"x", "f", NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&stream, 3, ARRAY(int64_t, 1, 4294967297, large), zeros(3), zeros(3));
    ADD_BATCH(&stream, 2, ARRAY(int64_t, large, large + 1), zeros(2), zeros(2));
    struct reading reading = {0};
    MUST(read_stream(&stream, "group=q", true, &reading));
    ck_assert_uint_eq(reading.groups, 4);
}
END_TEST

static void expect_ids(const char *format, struct ArrowArray *array, const char *expected)
{
    const size_t rows = (size_t)array->length;
    struct stream stream = {.fields = {{"id", format, NULL}, {"x", "f", NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&stream, rows, array, zeros(rows), zeros(rows));
    struct reading reading = {0};
    MUST(read_stream(&stream, "id=id", false, &reading));
    char whole[sizeof reading.ids];
    snprintf(whole, sizeof whole, "id=%s|%s", format, expected);
    ck_assert_str_eq(reading.ids, whole);
}

START_TEST(ids_are_passed_on_as_text)
{
    expect_ids("L", with_nulls(ARRAY(uint64_t, UINT64_MAX, 1), "+-"), "18446744073709551615|null|");
    expect_ids("u", STRINGS("u", "007", "NA", " a ", ""), "007|NA| a ||");
    expect_ids("g", ARRAY(double, 0.1, -0.0, NAN, -INFINITY), "0.1|-0|NaN|-inf|");
    expect_ids("tdm", ARRAY(int64_t, 86400000), "1970-01-02|");
    expect_ids("tsn:", ARRAY(int64_t, 1), "1970-01-01 00:00:00.000000001|");
    expect_ids("d:9,3,32", ARRAY(int32_t, -5, 12340), "-0.005|12.340|");
    expect_ids("tdD", ARRAY(int32_t, -1, 19782), "1969-12-31|2024-02-29|");
    expect_ids("tsm:UTC", ARRAY(int64_t, -1, 1700000000000),
               "1969-12-31 23:59:59.999Z|2023-11-14 22:13:20Z|");

    struct stream stream = {.fields = {{"id", "c", "u"}, {"x", "f", NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&stream, 1, with_entries(ARRAY(int8_t, 1), STRINGS("u", "a", "b")), zeros(1),
              ARRAY(float, 3));
    struct reading reading = {0};
    MUST(read_stream(&stream, "id=y,id", false, &reading));
    ck_assert_str_eq(reading.ids, "y=f|id=u|b|3|");
}
END_TEST

static void expect_refusal(struct field x, struct ArrowArray *array, struct ArrowArray *labels,
                           const char *words)
{
    struct stream stream = {.fields = {x, {"y", "f", NULL}}};
    ADD_BATCH(&stream, 2, array, labels);
    struct reading reading = {0};
    REFUSED(read_stream(&stream, "", true, &reading), PGB_ERROR_DATA, words);
}

START_TEST(faults_are_named)
{
    const struct field x = {"x", "g", NULL};
    expect_refusal(x, ARRAY(double, 1, 1e300), zeros(2), "row 2, column 1 (x): '1e+300' is beyond");
    expect_refusal(x, ARRAY(double, 1, 2), with_nulls(zeros(2), "+-"),
                   "the Arrow stream, row 2, column 2 (y): '' is a missing label");
    expect_refusal(x, ARRAY(double, 1), zeros(2), "does not match the schema");
    expect_refusal(
        (struct field){"x", "w:16", NULL}, zeros(8), zeros(2),
        "column 1 (x): it holds blocks of bytes; convert it to numbers or text, or leave "
        "it out with drop");
    expect_refusal((struct field){"x", "+l", NULL}, zeros(3), zeros(2), "it holds lists");
    expect_refusal((struct field){"x", "c", "u"},
                   with_entries(ARRAY(int8_t, 0, 1), STRINGS("u", "a")), zeros(2),
                   "row 2, column 1: the index is outside its dictionary");
    expect_refusal((struct field){"x", "u", NULL}, STRINGS("u", "a", "\xe9"), zeros(2), "UTF-8");
}
END_TEST

START_TEST(columns_that_are_not_read_may_hold_anything)
{
    struct stream stream = {.fields = {{"tags", "+l", NULL},
                                       {"x", "c", NULL},
                                       {"y", "f", NULL},
                                       {"__index_level_0__", "tsn:", NULL}}};
    ADD_BATCH(&stream, 1, zeros(0), ARRAY(int8_t, 5), zeros(1), zeros(0));
    expect_stream(&stream, "drop=tags", "5");
}
END_TEST

START_TEST(a_stream_that_fails_or_is_empty_packs_nothing)
{
    struct stream stream = {.fields = {{"x", "f", NULL}, {"y", "f", NULL}},
                            .failure = _i ? "the disk is on fire" : NULL};
    ADD_BATCH(&stream, (size_t)_i, zeros(1), zeros(1));
    pgb_params *params = params_of("label=y scratch=.");
    const pgb_source source = source_of(&stream);
    REFUSED(pgb_pack(params, &source, "data.pgb", &error), PGB_ERROR_DATA,
            _i ? "the Arrow stream failed: the disk is on fire" : "the Arrow stream has no rows");
    ck_assert_ptr_null(fopen("data.pgb", "re"));
    pgb_params_free(params);
    close_stream(&stream);
}
END_TEST

/* Gives the stream in `*context` once, and then ends the table. */
static int give_once(void *context, struct ArrowArrayStream **stream)
{
    struct ArrowArrayStream **next = context;
    *stream = *next;
    *next = NULL;
    return 0;
}

static int refuse_next(void *context, struct ArrowArrayStream **stream)
{
    return 1;
}

START_TEST(a_table_may_go_on_in_a_stream_of_other_types)
{
    struct stream first = {.fields = {{"x", "f", NULL}, {"y", "f", NULL}}};
    struct stream second = {.fields = {{"x", "g", NULL}, {"y", "f", NULL}}};
    ADD_BATCH(&first, 2, zeros(2), zeros(2));
    ADD_BATCH(&second, 3, ARRAY(double, 1, 2, 3), zeros(3));
    struct ArrowArrayStream *next = source_of(&second).arrow;
    pgb_source source = source_of(&first);
    source.next_arrow = _i ? refuse_next : give_once;
    source.context = (void *)&next;
    pgb_params *params = params_of("label=y");
    uint64_t rows = 0;
    if (_i) {
        REFUSED(pgb_pack(params, &source, "data.pgb", &error), PGB_ERROR_CANCELLED, "callback");
        ck_assert_ptr_null(fopen("data.pgb", "re"));
    } else {
        MUST(pgb_source_describe(params, &source, NULL, NULL, &rows, &error));
        ck_assert_uint_eq(rows, 5);
    }
    pgb_params_free(params);
    close_stream(&first);
    close_stream(&second);
}
END_TEST

/* Record batch sizes. 25,000 rows are more than the reader sends to its sink at once. */
static const size_t BATCH_ROWS[] = {0, 501, 0, 25000, 1, 0};

enum {
    TABLE_ROWS = 25502,
    TABLE_FEATURES = 9,
};

static float cell_of(const struct table *table, size_t row, size_t column)
{
    return column < TABLE_FEATURES ? table->values[row * TABLE_FEATURES + column]
                                   : table->labels[row];
}

static pgb_data *open_source(const pgb_source *source)
{
    pgb_params *params = params_of("label=%d scratch=.", TABLE_FEATURES);
    pgb_data *data = NULL;
    MUST(pgb_data_open(params, source, NULL, &data, &error));
    pgb_params_free(params);
    return data;
}

static pgb_data *by_arrow(const struct table *table)
{
    struct stream stream = {0};
    for (size_t column = 0; column <= TABLE_FEATURES; column++)
        stream.fields[column].format = "g";
    for (size_t i = 0, first = 0; i < PGB_COUNT_OF(BATCH_ROWS); first += BATCH_ROWS[i++]) {
        struct ArrowArray *columns[TABLE_FEATURES + 1];
        for (size_t column = 0; column <= TABLE_FEATURES; column++) {
            columns[column] = array_of(NULL, BATCH_ROWS[i], sizeof(double));
            for (size_t row = 0; row < BATCH_ROWS[i]; row++)
                ((double *)columns[column]->buffers[1])[row] = cell_of(table, first + row, column);
        }
        add_batch(&stream, BATCH_ROWS[i], columns);
    }
    const pgb_source source = source_of(&stream);
    pgb_data *data = open_source(&source);
    close_stream(&stream);
    return data;
}

static pgb_data *by_npy(const struct table *table)
{
    FILE *file = fopen("table.npy", "we");
    fwrite("\x93NUMPY\1\0\x46\0", 1, 10, file);
    fprintf(file, "%-69s\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (25502, 10), }");
    for (size_t row = 0; row < TABLE_ROWS; row++)
        for (size_t column = 0; column <= TABLE_FEATURES; column++)
            fwrite(&(float){cell_of(table, row, column)}, sizeof(float), 1, file);
    ck_assert_int_eq(fclose(file), 0);
    return open_source(ONE_FILE("table.npy"));
}

static pgb_data *by_pushing(const struct table *table)
{
    pgb_packer *packer = create_packer("", TABLE_FEATURES, false, "pushed.pgb");
    for (size_t i = 0, first = 0; i < PGB_COUNT_OF(BATCH_ROWS); first += BATCH_ROWS[i++]) {
        const pgb_row_batch batch = {.size = sizeof batch,
                                     .rows = BATCH_ROWS[i],
                                     .values = table->values + first * TABLE_FEATURES,
                                     .labels = table->labels + first};
        MUST(pgb_packer_push(packer, &batch, &error));
    }
    return finish_packing(packer, "pushed.pgb");
}

/* Trains on `data`, frees it, and returns the model's JSON from the trees on. The earlier part is
 * left out because it holds the column names, which differ between formats. */
static char *trees_of(pgb_data *data)
{
    pgb_trainer *trainer = create_trainer(CPU, "rounds=2 max_depth=4");
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, "model.json", &error));
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    const struct bytes file = read_file("model.json");
    char *trees = strdup(strstr(file.at, "\"gradient_booster\""));
    free(file.at);
    return trees;
}

/* test_formats.py makes the same comparison for Parquet. */
START_TEST(every_input_format_gives_the_same_trees)
{
    struct table table = make_table(1, TABLE_ROWS, TABLE_FEATURES, 5, false);
    char *expected = trees_of(open_table(&table, "", NULL));
    pgb_data *(*const ways[])(const struct table *) = {by_arrow, by_npy, by_pushing};
    for (size_t way = 0; way < PGB_COUNT_OF(ways); way++) {
        char *trees = trees_of(ways[way](&table));
        ck_assert_msg(strcmp(trees, expected) == 0, "way %zu differs from CSV", way);
        free(trees);
    }
    free(expected);
    free_table(&table);
}
END_TEST

void add_arrow_tests(void)
{
    once(every_type_of_number_has_its_value);
    once(dates_are_days_and_durations_are_seconds);
    once(nulls_follow_the_offsets_of_the_column_and_of_the_batch);
    repeatedly(strings_are_categories_as_they_are_spelled, 3);
    once(dictionaries_are_mapped_by_value);
    repeatedly(options_apply_to_numbers_as_to_text, 2);
    once(new_categories_may_follow_the_known_ones);
    once(query_ids_are_exact);
    once(ids_are_passed_on_as_text);
    once(faults_are_named);
    once(columns_that_are_not_read_may_hold_anything);
    repeatedly(a_stream_that_fails_or_is_empty_packs_nothing, 2);
    repeatedly(a_table_may_go_on_in_a_stream_of_other_types, 2);
    once(every_input_format_gives_the_same_trees);
}
