/* Tests prediction from files, custom missing values, and cancellation. */
#include <float.h>
#include <math.h>
#include <unistd.h>

#include "predict/ids.h"
#include "predict/predictor.h"

#include "samples.h"

static pgb_model *train_on(pgb_data *data)
{
    pgb_params *params = params_of("device=cpu rounds=3 max_depth=5");
    pgb_model *model = NULL;
    MUST(pgb_train(params, data, NULL, NULL, NULL, &model, &error));
    pgb_params_free(params);
    pgb_data_free(data);
    return model;
}

struct watcher {
    int calls;
    int last_call; /* calls after this many request cancellation */
};

static int should_cancel(void *context)
{
    struct watcher *watcher = context;
    return ++watcher->calls > watcher->last_call;
}

struct comparer {
    struct watcher watcher;
    const float *expected;
    size_t width;
    size_t rows;
};

static int compare(void *context, const float *predictions, size_t rows)
{
    struct comparer *comparer = context;
    ck_assert_mem_eq(predictions, comparer->expected + comparer->rows * comparer->width,
                     rows * comparer->width * sizeof *predictions);
    comparer->rows += rows;
    return should_cancel(&comparer->watcher);
}

START_TEST(a_source_gives_the_predictions_of_its_rows_in_order)
{
    struct table table = make_table(1, 12000, 30, 5, false);
    write_csv(&table, "rows.csv");
    pack_table(&table, "", "rows.pgb");
    pgb_model *model = train_on(open_table(&table, "", NULL));
    pgb_predictor *predictor = create_predictor(_i, "output=leaf", model);
    float *expected = predict_table(predictor, &table);
    pgb_params *params = params_of("threads=2");
    const char *const paths[] = {"rows.csv", "rows.pgb"};
    for (size_t i = 0; i < PGB_COUNT_OF(paths); i++) {
        struct comparer first = {.expected = expected, .width = pgb_predictor_outputs(predictor)};
        struct comparer all = first;
        all.watcher.last_call = INT32_MAX;
        REFUSED(pgb_predictor_run_source(predictor, params, ONE_FILE(paths[i]), compare, &first,
                                         &error),
                PGB_ERROR_CANCELLED, "callback");
        ck_assert_uint_lt(first.rows, table.rows);
        MUST(
            pgb_predictor_run_source(predictor, params, ONE_FILE(paths[i]), compare, &all, &error));
        ck_assert_uint_eq(all.rows, table.rows);
    }
    pgb_params_free(params);
    free(expected);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    free_table(&table);
}
END_TEST

/* Checks predictions, and that the first id of each row is its label. */
struct id_comparer {
    struct comparer comparer;
    const float *labels;
    int empty_batches;
};

static int compare_with_ids(void *context, const pgb_prediction_batch *batch)
{
    struct id_comparer *with_ids = context;
    ck_assert_uint_eq(batch->id_count, 2);
    const pgb_id_column *id = &batch->ids[0];
    ck_assert_str_eq(id->name, "y");
    ck_assert_str_eq(id->arrow_format, "");
    for (size_t row = 0; row < batch->rows; row++) {
        float label = NAN;
        ck_assert(!id->nulls[row]);
        ck_assert(pgb_parse_float(id->text + id->offsets[row],
                                  (size_t)(id->offsets[row + 1] - id->offsets[row]), &label));
        ck_assert_float_eq(label, with_ids->labels[with_ids->comparer.rows + row]);
    }
    with_ids->empty_batches += batch->rows == 0;
    return compare(&with_ids->comparer, batch->predictions, batch->rows);
}

/* The model lacks a feature of the table. The data sets are a table that is packed for this run, a
 * page file, two page files, and two page files without that feature. */
START_TEST(a_source_and_a_data_set_give_predictions_with_their_ids)
{
    struct table table = make_table(1, 3000, 6, 100, false);
    struct table start = table;
    struct table rest = {2000, 6, table.values + (size_t)1000 * 6, table.labels + 1000, NULL};
    start.rows = 1000;
    write_csv(&table, "rows.csv");
    pack_table(&table, "keep=0,y page_size=4K", "rows.pgb");
    pack_table(&start, "keep=0,y page_size=4K like=rows.pgb", "0.pgb");
    pack_table(&rest, "keep=y,0 page_size=4K like=rows.pgb", "1.pgb");
    pgb_params *dropping = params_of("drop=1");
    pgb_params *packing = params_of("label=y keep=0,y");
    pgb_params *params = params_of("id=y,0,y");
    pgb_params *plain = params_of("threads=1");
    const pgb_source parts = {
        .size = sizeof parts, .paths = (const char *[]){"0.pgb", "1.pgb"}, .path_count = 2};
    pgb_data *data[4] = {NULL};
    MUST(pgb_data_open(dropping, ONE_FILE("rows.pgb"), NULL, data, &error));
    pgb_model *model = train_on(data[0]);
    MUST(pgb_data_open(packing, ONE_FILE("rows.csv"), NULL, &data[0], &error));
    MUST(pgb_data_load("rows.pgb", &data[1], &error));
    MUST(pgb_data_open(plain, &parts, NULL, &data[2], &error));
    MUST(pgb_data_open(dropping, &parts, NULL, &data[3], &error));

    pgb_predictor *predictor = create_predictor(CPU, "", model);
    predictor->source_rows = 77;
    float *expected = calloc(table.rows, sizeof *expected);
    for (size_t row = 0; row < table.rows; row++) {
        const float *all = table.values + row * table.features;
        const float values[] = {all[0], all[2], all[3], all[4], all[5]};
        MUST(pgb_predictor_run(predictor, values, 1, &expected[row], &error));
    }
    const struct id_comparer fresh = {
        {.watcher.last_call = INT32_MAX, .expected = expected, .width = 1}, table.labels, 0};
    struct id_comparer got = fresh;
    MUST(pgb_predictor_run_with_ids(predictor, params, ONE_FILE("rows.csv"), compare_with_ids, &got,
                                    &error));
    ck_assert_uint_eq(got.comparer.rows, table.rows);
    for (size_t i = 0; i < PGB_COUNT_OF(data); i++) {
        got = fresh;
        MUST(pgb_predictor_run_data(predictor, params, data[i], compare_with_ids, &got, &error));
        ck_assert_uint_eq(got.comparer.rows, table.rows);
        ck_assert_int_eq(got.empty_batches, i < 2 ? 1 : 2);
        got = fresh;
        got.comparer.watcher.last_call = 2;
        REFUSED(pgb_predictor_run_data(predictor, params, data[i], compare_with_ids, &got, &error),
                PGB_ERROR_CANCELLED, "callback");
        pgb_data_free(data[i]);
    }
    free(expected);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    pgb_params_free(dropping);
    pgb_params_free(packing);
    pgb_params_free(params);
    pgb_params_free(plain);
    free_table(&table);
}
END_TEST

/* Checks that the ids are the numbers of the rows that have a second label, in order. */
struct view_comparer {
    const float *expected;
    size_t next_row;
};

static bool has_second_label(size_t row)
{
    return row % 3 == 1 && (row < 500 || (row >= 1100 && row < 1400) || row >= 2100);
}

static int compare_view(void *context, const pgb_prediction_batch *batch)
{
    struct view_comparer *comparer = context;
    for (size_t row = 0; row < batch->rows; row++, comparer->next_row++) {
        while (!has_second_label(comparer->next_row))
            comparer->next_row++;
        const struct pgb_text cell = pgb_id_cell(batch->ids, row);
        uint64_t id = 0;
        ck_assert(pgb_parse_count(cell.bytes, cell.length, &id));
        ck_assert_uint_eq(id, comparer->next_row);
        ck_assert_float_eq(batch->predictions[row], comparer->expected[id]);
    }
    return 0;
}

/* Training on the kept label z skips the rows that lack it: all the rows of some pages, and most of
 * the others, in two page files. Each id must still come out beside its own row's prediction. */
START_TEST(ids_skip_the_rows_that_a_data_set_hides)
{
    static float values[3000];
    static float expected[3000];
    const char *const paths[] = {"0.pgb", "1.pgb"};
    for (size_t part = 0; part < 2; part++) {
        FILE *file = fopen("rows.csv", "we");
        ck_assert_ptr_nonnull(file);
        fputs("id,x,y,z\n", file);
        for (size_t row = part * 1500; row < (part + 1) * 1500; row++) {
            values[row] = (float)(row % 17);
            fprintf(file, "%zu,%zu,%zu.5,%s\n", row, row % 17, row % 17,
                    has_second_label(row) ? "1" : "");
        }
        ck_assert_int_eq(fclose(file), 0);
        pgb_params *packing =
            params_of("label=y drop=id,z keep=id,z page_size=4K %s", part ? "like=0.pgb" : "");
        MUST(pgb_pack(packing, ONE_FILE("rows.csv"), paths[part], &error));
        pgb_params_free(packing);
    }
    pgb_data *data = NULL;
    MUST(pgb_data_load("0.pgb", &data, &error));
    ck_assert_uint_eq(data->pagefile.max_page_rows, 512);
    pgb_model *model = train_on(data);
    pgb_predictor *predictor = create_predictor(CPU, "", model);
    MUST(pgb_predictor_run(predictor, values, PGB_COUNT_OF(values), expected, &error));

    pgb_params *relabelling = params_of("label=z skip_unlabelled=true");
    pgb_params *params = params_of("id=id");
    MUST(pgb_data_open(relabelling,
                       &(pgb_source){.size = sizeof(pgb_source), .paths = paths, .path_count = 2},
                       NULL, &data, &error));
    struct view_comparer comparer = {.expected = expected};
    MUST(pgb_predictor_run_data(predictor, params, data, compare_view, &comparer, &error));
    ck_assert_uint_eq(comparer.next_row, 2999);
    pgb_data_free(data);
    pgb_params_free(params);
    pgb_params_free(relabelling);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
}
END_TEST

START_TEST(a_predictor_that_was_cancelled_can_go_on)
{
    struct table table = make_table(2, 3000, 8, 5, false);
    pgb_model *model = train_on(open_table(&table, "", NULL));
    pgb_predictor *predictor = create_predictor(_i, "output=shap", model);
    float *expected = predict_table(predictor, &table);
    float *spoiled = predict_table(predictor, &table);
    struct watcher watcher = {.last_call = 3};
    predictor->step_rows = 100;
    predictor->options.cancel = (struct pgb_cancel){should_cancel, &watcher};
    REFUSED(pgb_predictor_run(predictor, table.values, table.rows, spoiled, &error),
            PGB_ERROR_CANCELLED, "cancelled");
    ck_assert_int_eq(watcher.calls, 4);
    watcher.last_call = INT32_MAX;
    float *again = predict_table(predictor, &table);
    ck_assert_mem_eq(again, expected,
                     table.rows * pgb_predictor_outputs(predictor) * sizeof *again);
    free(again);
    free(spoiled);
    free(expected);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    free_table(&table);
}
END_TEST

/* Cancels pgb_packer_finish at its first cancellation check, then its second, until it succeeds. */
START_TEST(finishing_a_page_file_can_be_cancelled_at_every_step)
{
    struct sample sample = make_sample(3, 1000, 5);
    const pgb_row_batch rows = batch_of(&sample, 0, sample.table.rows, _i);
    pgb_params *params = params_of("scratch=. " KINDS);
    struct watcher watcher;
    pgb_params_set_cancel(params, should_cancel, &watcher);
    int steps = 0;
    for (pgb_status status = PGB_ERROR_CANCELLED; status != PGB_OK; steps++) {
        ck_assert_int_eq(status, PGB_ERROR_CANCELLED);
        ck_assert_int_ne(access("data.pgb", F_OK), 0);
        pgb_packer *packer = NULL;
        watcher = (struct watcher){.last_call = INT32_MAX};
        MUST(pgb_packer_create(params, FEATURES, true, "data.pgb", &packer, &error));
        MUST(pgb_packer_push(packer, &rows, &error));
        watcher.last_call = watcher.calls + steps;
        status = pgb_packer_finish(packer, &error);
        pgb_packer_free(packer);
    }
    ck_assert_int_gt(steps, 3); /* it checks while computing cuts, listing entries and writing */
    pgb_params_free(params);
    free_sample(&sample);
}
END_TEST

/* Makes the test table with `value` in place of NaN. Its CSR form stores those values
 * explicitly. */
static struct sample make_filled_sample(float value)
{
    struct sample sample = make_sample(4, 2000, 5);
    sample.plain = true;
    for (size_t cell = 0; cell < sample.table.rows * FEATURES; cell++)
        if (isnan(sample.table.values[cell]))
            sample.table.values[cell] = value;
    compress_rows(&sample);
    return sample;
}

static void assert_predicts(const pgb_model *model, const struct sample *sample,
                            const float *expected)
{
    const size_t rows = sample->table.rows;
    pgb_predictor *predictor = create_predictor(CPU, "", model);
    float *got = predict_table(predictor, &sample->table);
    ck_assert_mem_eq(got, expected, rows * sizeof *got);
    const pgb_row_batch sparse = batch_of(sample, 0, rows, true);
    MUST(pgb_predictor_run_batch(predictor, &sparse, got, &error));
    ck_assert_mem_eq(got, expected, rows * sizeof *got);
    free(got);
    pgb_predictor_free(predictor);
}

/* Asserts that a table whose gaps hold `given`, packed with `settings`, trains and predicts like
 * one whose gaps hold `meant`, packed without them. */
static void assert_stands_for(float given, float meant, enum form form, const char *settings)
{
    struct sample ours = make_filled_sample(given);
    struct sample plain = make_filled_sample(meant);
    pgb_model *model = train_on(pack_sample(&ours, form, settings, "ours.pgb"));
    pgb_model *reference = train_on(pack_sample(&plain, DENSE, KINDS, "plain.pgb"));
    pgb_predictor *predictor = create_predictor(CPU, "", reference);
    float *expected = predict_table(predictor, &plain.table);
    assert_predicts(model, &ours, expected);
    assert_predicts(model, &plain, expected);
    pgb_predictor_free(predictor);

    struct comparer comparer = {.watcher.last_call = INT32_MAX, .expected = expected, .width = 1};
    pgb_params *params = params_of("threads=1");
    predictor = create_predictor(CPU, "", model);
    MUST(pgb_predictor_run_source(predictor, params, ONE_FILE("ours.pgb"), compare, &comparer,
                                  &error));
    pgb_predictor_free(predictor);
    pgb_params_free(params);
    free(expected);
    pgb_model_free(reference);
    pgb_model_free(model);
    free_sample(&plain);
    free_sample(&ours);
}

START_TEST(absent_zero_acts_as_the_table_with_zeros)
{
    assert_stands_for(NAN, 0, _i, KINDS " absent=zero");
}
END_TEST

/* -FLT_MAX is a hard case, because page files also decode each feature's first bin to it. */
START_TEST(a_number_named_as_missing_acts_as_nan)
{
    assert_stands_for(-FLT_MAX, NAN, _i, KINDS " missing=-3.4028235e38");
}
END_TEST

START_TEST(an_output_that_is_also_an_input_is_refused)
{
    static const char text[] = "x,y\n1,2\n3,4\n";
    write_file("table.csv", text, strlen(text));
    ck_assert_int_eq(symlink("table.csv", "link"), 0);
    pgb_params *params = params_of("device=cpu label=y");
    REFUSED(pgb_pack(params, ONE_FILE("table.csv"), "link", &error), PGB_ERROR_USAGE,
            "writing link would overwrite table.csv");

    pgb_data *data = NULL;
    MUST(pgb_data_open(params, ONE_FILE("table.csv"), NULL, &data, &error));
    pgb_model *model = train_on(data);
    pgb_predictor *predictor = create_predictor(CPU, "", model);
    REFUSED(pgb_predictor_write_csv(predictor, params, ONE_FILE("."), "table.csv", &error),
            PGB_ERROR_USAGE, "would overwrite");
    write_file("copy.csv", text, strlen(text));
    ck_assert(same_files("table.csv", "copy.csv"));
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    pgb_params_free(params);
}
END_TEST

START_TEST(only_the_general_call_goes_by_the_outputs_name)
{
    struct table table = make_table(1, 100, 3, 2, false);
    pgb_model *model = train_on(open_table(&table, "", NULL));
    pgb_predictor *predictor = create_predictor(CPU, "", model);
    pgb_params *params = params_of("threads=1");
    write_csv(&table, "rows.csv");
    REFUSED(pgb_predictor_write(predictor, params, ONE_FILE("rows.csv"), "out.json", &error),
            PGB_ERROR_USAGE, "cannot be written as .json");
    MUST(pgb_predictor_write_csv(predictor, params, ONE_FILE("rows.csv"), "out.json", &error));
    MUST(pgb_predictor_write(predictor, params, ONE_FILE("rows.csv"), "out.csv", &error));
    ck_assert(same_files("out.json", "out.csv"));
    pgb_params_free(params);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    free_table(&table);
}
END_TEST

void add_source_tests(void)
{
    once(an_output_that_is_also_an_input_is_refused);
    once(only_the_general_call_goes_by_the_outputs_name);
    once(ids_skip_the_rows_that_a_data_set_hides);
    once(a_source_and_a_data_set_give_predictions_with_their_ids);
    on_each_device(a_source_gives_the_predictions_of_its_rows_in_order);
    on_each_device(a_predictor_that_was_cancelled_can_go_on);
    repeatedly(finishing_a_page_file_can_be_cancelled_at_every_step, 2);
    repeatedly(absent_zero_acts_as_the_table_with_zeros, 2);
    repeatedly(a_number_named_as_missing_acts_as_nan, 2);
}
