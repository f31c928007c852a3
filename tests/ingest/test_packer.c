/* The packer at its limits, and what it refuses. */
#include <sys/mman.h>

#include "base/system.h"
#include "samples.h"

START_TEST(a_number_beyond_the_named_categories_is_refused)
{
    static const char text[] = "kind,y\na,0\nb,1\n";
    write_file("train.csv", text, strlen(text));
    pgb_params *params = params_of("label=y scratch=.");
    MUST(pgb_pack(params, ONE_FILE("train.csv"), "train.pgb", &error));
    pgb_params_free(params);
    const float values[] = {1, 2};
    const pgb_row_batch rows = {.size = sizeof rows, .rows = 2, .values = values, .labels = values};
    pgb_packer *packer = create_packer("like=train.pgb", 1, false, "valid.pgb");
    REFUSED(pgb_packer_push(packer, &rows, &error), PGB_ERROR_DATA, "row 1, feature 0: 2 is not");
    pgb_packer_free(packer);
}
END_TEST

/* Runs once with a dense batch, and once with a sparse one. */
START_TEST(an_infinity_that_missing_names_is_missing)
{
    const float values[] = {1, INFINITY, 2};
    const pgb_row_batch rows = {.size = sizeof rows,
                                .rows = 3,
                                .values = values,
                                .labels = (float[]){0, 1, 2},
                                .row_starts = _i ? (uint64_t[]){0, 1, 2, 3} : NULL,
                                .indices = _i ? (uint32_t[]){0, 0, 0} : NULL};
    pgb_packer *packer = create_packer("missing=inf", 1, false, "data.pgb");
    MUST(pgb_packer_push(packer, &rows, &error));
    pgb_data *data = finish_packing(packer, "data.pgb");
    ck_assert(data->pagefile.schema.fields[0].has_missing);
    ck_assert_uint_eq(data->pagefile.schema.fields[0].bins, 2);
    pgb_data_free(data);
}
END_TEST

START_TEST(a_million_sparse_features_cost_what_they_hold)
{
    enum {
        BATCHES = 200,
        ROWS = 1000,
        ENTRIES = 20,
        SPAN = PGB_MAX_COLUMNS / ENTRIES,
    };
    static uint64_t row_starts[ROWS + 1];
    static uint32_t indices[ROWS * ENTRIES];
    static float values[ROWS * ENTRIES];
    static uint8_t used[PGB_MAX_COLUMNS];
    const pgb_row_batch batch = {.size = sizeof batch,
                                 .rows = ROWS,
                                 .values = values,
                                 .labels = values,
                                 .row_starts = row_starts,
                                 .indices = indices};
    pgb_packer *packer = create_packer("host_memory=256M", PGB_MAX_COLUMNS, false, "wide.pgb");
    for (uint64_t number = 0, seed = 5; number < BATCHES; number++) {
        for (uint32_t cell = 0; cell < ROWS * ENTRIES; cell++) {
            indices[cell] = cell % ENTRIES * SPAN + random_below(&seed, SPAN);
            values[cell] = (float)++used[indices[cell]];
            row_starts[cell / ENTRIES + 1] = cell + 1;
        }
        MUST(pgb_packer_push(packer, &batch, &error));
    }
    pgb_data *data = finish_packing(packer, "wide.pgb");
#if !defined __SANITIZE_ADDRESS__ &&                                                               \
    !defined __SANITIZE_THREAD__ /* their shadow memory would count */
    ck_assert_uint_le(pgb_system_peak_bytes(), 256 * PGB_MIB);
#endif
    const struct pgb_schema *schema = &data->pagefile.schema;
    size_t wrong = 0;
    for (uint32_t feature = 0; feature < PGB_MAX_COLUMNS; feature++)
        wrong += schema->fields[feature].bins != used[feature];
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_eq(schema->stride[PGB_SECTION_BINS], (1 + ENTRIES) * sizeof(uint32_t));
    pgb_data_free(data);
}
END_TEST

/* The batch's entries cross index 2^32 of a huge mapping, of which only that part is touched. */
START_TEST(row_offsets_are_never_narrowed)
{
    const uint64_t first = (1ULL << 32) - 1;
    const size_t bytes = (first + 8) * sizeof(float);
    float *values = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(values != MAP_FAILED);
    for (int row = 0; row < 3; row++)
        values[first + row] = (float)(10 + row);
    /* The indices are the zeros that follow the values. */
    const pgb_row_batch batch = {
        .size = sizeof batch,
        .rows = 3,
        .values = values,
        .labels = values + first,
        .row_starts = (const uint64_t[]){first, first + 1, first + 2, first + 3},
        .indices = (const uint32_t *)values + 3,
    };
    pgb_packer *packer = create_packer("", 1, false, "data.pgb");
    MUST(pgb_packer_push(packer, &batch, &error));
    pgb_data *data = finish_packing(packer, "data.pgb");
    const struct pgb_schema *schema = &data->pagefile.schema;
    ck_assert_uint_eq(schema->fields[0].bins, 3);
    ck_assert(pgb_schema_cuts(schema, 0)[1] == 11 && pgb_schema_cuts(schema, 0)[2] == 12);
    pgb_data_free(data);
    munmap(values, bytes);
}
END_TEST

START_TEST(a_packer_that_cannot_work_is_refused_at_once)
{
    static const struct {
        size_t features;
        const char *settings;
        const char *words;
    } faults[] = {{5000000, "", "cannot have 5000000 features; give from 1 to 1048576"},
                  {3, "categorical=0,3", "names '3'"},
                  {3, "categorical=city", "by their indices"},
                  {3, "unseen_categories=error", "on a packer"}};
    pgb_params *params = params_of("%s", faults[_i].settings);
    pgb_packer *packer = NULL;
    REFUSED(pgb_packer_create(params, faults[_i].features, false, "data.pgb", &packer, &error),
            PGB_ERROR_USAGE, faults[_i].words);
    pgb_params_free(params);
}
END_TEST

/* Spoils row 1 of a sparse batch, or the batch itself, and returns what the refusal must say. */
static const char *spoil(struct sample *sample, pgb_row_batch *batch, int fault)
{
    const uint64_t cell = batch->row_starts[1];
    const uint64_t last = batch->row_starts[2] - 1;
    switch (fault) {
    case 0:
        sample->indices[last] = FEATURES;
        return "row 11: an index is beyond";
    case 1:
        sample->indices[cell + 1] = sample->indices[cell];
        return "row 11: the indices do not ascend";
    case 2:
        sample->row_starts[2] = cell - 1;
        return "row 11: row_starts does not ascend";
    case 3:
        sample->cells[cell] = INFINITY;
        return "row 11, feature 0: the value is infinite";
    case 4:
        sample->upper_labels[1] = sample->table.labels[1] - 1;
        return "row 11: the upper label";
    case 5:
        sample->base_margins[MARGINS + 2] = NAN;
        return "row 11: a base margin";
    case 6:
        sample->groups[1] = sample->groups[0];
        sample->table.weights[1] = 9;
        return "row 11: the weight is 9, and the query group's first row";
    case 7:
        sample->cells[cell + 1] = 0.5F;
        return "row 11, feature 1: 0.5 is not a category";
    case 8:
        sample->cells[cell + 1] = PGB_MAX_BINS;
        return "row 11, feature 1: 65535 is beyond the last category";
    case 9:
        batch->groups = NULL;
        return "the same arrays";
    default:
        batch->indices = NULL;
        return "give both or neither";
    }
}

START_TEST(a_bad_row_is_refused_by_its_number)
{
    struct sample sample = make_sample(6, 10, 1);
    for (size_t row = 0; row < 10; row++)
        sample.table.values[row * FEATURES + FLAG] = 1;
    compress_rows(&sample);
    pgb_packer *packer = create_packer("categorical=1", FEATURES, true, "data.pgb");
    pgb_row_batch batch = batch_of(&sample, 0, 10, true);
    MUST(pgb_packer_push(packer, &batch, &error));
    for (size_t row = 0; row < 10; row++)
        sample.groups[row]++;
    const char *words = spoil(&sample, &batch, _i);
    REFUSED(pgb_packer_push(packer, &batch, &error), _i < 9 ? PGB_ERROR_DATA : PGB_ERROR_USAGE,
            words);
    pgb_packer_free(packer);
    free_sample(&sample);
}
END_TEST

START_TEST(a_group_has_at_most_65535_rows_and_one_page)
{
    enum {
        ROWS = UINT16_MAX + 4
    };
    static float zeros[ROWS];
    static uint64_t groups[ROWS] = {1, (1ULL << 32) + 1, 1ULL << 53, (1ULL << 53) + 1};
    const pgb_row_batch batch = {
        .size = sizeof batch, .rows = ROWS, .values = zeros, .labels = zeros, .groups = groups};
    pgb_packer *packer = create_packer("page_size=4K", 1, false, "data.pgb");
    MUST(pgb_packer_push(packer, &batch, &error));
    pgb_data *data = finish_packing(packer, "data.pgb");
    pgb_data_info info = {.size = sizeof info};
    pgb_data_describe(data, &info);
    ck_assert(info.groups == 5 && info.pages == 2 && data->pagefile.pages[1].rows == UINT16_MAX);
    pgb_data_free(data);

    groups[3] = 0;
    packer = create_packer("", 1, false, "data.pgb");
    REFUSED(pgb_packer_push(packer, &batch, &error), PGB_ERROR_DATA,
            "row 65538: the query group has more than 65535 rows");
    pgb_packer_free(packer);
}
END_TEST

/* The batch's `size` leaves out its later fields, which are invalid and so must not be read. */
START_TEST(distinct_labels_are_kept_up_to_a_limit)
{
    enum {
        ROWS = 200000
    };
    static const int counts[] = {1, 3, PGB_MAX_OUTPUTS, PGB_MAX_OUTPUTS + 1};
    static float labels[ROWS];
    const int count = counts[_i];
    for (int row = 0; row < ROWS; row++)
        labels[row] = (float)((ROWS - row) % count - 1) / 2;
    labels[0] = count > 1 ? -0.0F : labels[0];
    const pgb_row_batch batch = {.size = offsetof(pgb_row_batch, row_starts),
                                 .rows = ROWS,
                                 .values = labels,
                                 .labels = labels,
                                 .base_margins = labels};
    pgb_packer *packer = create_packer("", 1, false, "data.pgb");
    MUST(pgb_packer_push(packer, &batch, &error));
    pgb_data *data = finish_packing(packer, "data.pgb");
    const struct pgb_label_summary *summary = &data->pagefile.labels;
    ck_assert_uint_eq(summary->distinct_count, count <= PGB_MAX_OUTPUTS ? count : 0);
    size_t wrong = 0;
    for (uint32_t i = 0; i < summary->distinct_count; i++)
        wrong += summary->distinct[i] != ((float)i - 1) / 2;
    ck_assert_uint_eq(wrong, 0);
    pgb_data_free(data);
}
END_TEST

static pgb_data *hand_over(pgb_packer *packer)
{
    pgb_data *data = NULL;
    pgb_data *second = NULL;
    REFUSED(pgb_packer_data(packer, &data, &error), PGB_ERROR_USAGE, "after pgb_packer_finish");
    MUST(pgb_packer_finish(packer, &error));
    MUST(pgb_packer_data(packer, &data, &error));
    REFUSED(pgb_packer_data(packer, &second, &error), PGB_ERROR_USAGE, "call this once");
    pgb_packer_free(packer);
    return data;
}

static void train_and_free(pgb_data *data, const char *path)
{
    pgb_params *params = params_of("device=cpu rounds=3 scratch=.");
    pgb_model *model = NULL;
    MUST(pgb_train(params, data, NULL, NULL, NULL, &model, &error));
    MUST(pgb_model_save(model, path, &error));
    pgb_model_free(model);
    pgb_params_free(params);
    pgb_data_free(data);
}

/* Runs with dense and with sparse batches, packed both to scratch and to a file. */
START_TEST(empty_batches_and_scratch_change_no_model)
{
    static const size_t sizes[] = {0, 500, 0, 500, 0};
    struct sample sample = make_sample(3, 1000, 1);
    sample.plain = true;
    pgb_packer *packer = create_packer("", FEATURES, true, "whole.pgb");
    pgb_row_batch batch = batch_of(&sample, 0, 1000, false);
    MUST(pgb_packer_push(packer, &batch, &error));
    train_and_free(finish_packing(packer, "whole.pgb"), "whole.json");

    packer = create_packer("", FEATURES, true, _i / 2 ? "parts.pgb" : NULL);
    for (size_t i = 0, first = 0; i < PGB_COUNT_OF(sizes); first += sizes[i++]) {
        batch = batch_of(&sample, first, sizes[i], _i % 2);
        MUST(pgb_packer_push(packer, &batch, &error));
    }
    train_and_free(hand_over(packer), "parts.json");
    ck_assert(same_files("whole.json", "parts.json"));
    free_sample(&sample);
}
END_TEST

START_TEST(only_empty_batches_are_no_rows)
{
    const pgb_row_batch empty = {.size = sizeof empty};
    pgb_packer *packer = create_packer("", 1, false, NULL);
    pgb_data *data = NULL;
    MUST(pgb_packer_push(packer, &empty, &error));
    REFUSED(pgb_packer_finish(packer, &error), PGB_ERROR_DATA, "there are no rows");
    REFUSED(pgb_packer_data(packer, &data, &error), PGB_ERROR_USAGE, "has no data");
    pgb_packer_free(packer);
}
END_TEST

START_TEST(a_packer_refuses_to_choose_columns_or_rows)
{
    pgb_params *params = params_of("drop=0");
    pgb_packer *packer = NULL;
    REFUSED(pgb_packer_create(params, 2, false, NULL, &packer, &error), PGB_ERROR_USAGE,
            "drop cannot take effect");
    pgb_params_free(params);
    params = params_of("skip_unlabelled=true");
    REFUSED(pgb_packer_create(params, 2, false, NULL, &packer, &error), PGB_ERROR_USAGE,
            "skip_unlabelled cannot take effect");
    pgb_params_free(params);
}
END_TEST

static const char *const NAMES[] = {"größe", "age"};
static const char *const CLASSES[] = {"ham", "spam"};
static const pgb_row_batch MAIL = {.size = sizeof MAIL,
                                   .rows = 4,
                                   .values = (const float[]){1, 9, 2, 7, 3, 8, 4, 6},
                                   .labels = (const float[]){1, 1, 0, 0}};

static pgb_data *pack_mail(void)
{
    pgb_packer *packer = create_packer("", 2, false, NULL);
    MUST(pgb_packer_set_names(packer, NAMES, &error));
    MUST(pgb_packer_set_classes(packer, CLASSES, 2, &error));
    MUST(pgb_packer_push(packer, &MAIL, &error));
    return hand_over(packer);
}

START_TEST(named_rows_train_as_their_csv_does)
{
    static const char text[] = "größe,age,y\n1,9,spam\n2,7,spam\n3,8,ham\n4,6,ham\n";
    write_file("mail.csv", text, strlen(text));
    pgb_params *params = params_of("device=cpu scratch=. label=y objective=binary:logistic "
                                   "min_child_weight=0 rounds=2");
    pgb_data *sets[2] = {pack_mail()};
    MUST(pgb_data_open(params, ONE_FILE("mail.csv"), NULL, &sets[1], &error));
    for (int set = 0; set < 2; set++) {
        pgb_data_info info = {.size = sizeof info};
        pgb_data_describe(sets[set], &info);
        ck_assert_uint_eq(info.distinct_labels, 2);
        ck_assert_str_eq(pgb_data_class_name(sets[set], 1), "spam");
        ck_assert_ptr_null(pgb_data_class_name(sets[set], 2));
        pgb_model *model = NULL;
        MUST(pgb_train(params, sets[set], NULL, NULL, NULL, &model, &error));
        MUST(pgb_model_save(model, set ? "read.json" : "pushed.json", &error));
        pgb_model_free(model);
        pgb_data_free(sets[set]);
    }
    /* Only a table's label has a name for the model to record. */
    static const char name[] = "\"pageboost_label\":\"y\",";
    const struct bytes model = read_file("read.json");
    char *place = memmem(model.at, model.count, name, strlen(name));
    ck_assert_ptr_nonnull(place);
    const size_t rest = model.count - (size_t)(place - (char *)model.at) - strlen(name);
    memmove(place, place + strlen(name), rest);
    write_file("read.json", model.at, model.count - strlen(name));
    free(model.at);
    ck_assert(same_files("read.json", "pushed.json"));
    pgb_params_free(params);
}
END_TEST

START_TEST(a_packer_takes_the_cuts_of_open_data)
{
    pgb_data *training = pack_mail();
    pgb_packer *packer = create_packer("", 2, false, NULL);
    pgb_row_batch one = MAIL;
    one.rows = 1;
    MUST(pgb_packer_set_like(packer, training, &error));
    MUST(pgb_packer_push(packer, &one, &error));
    pgb_data *validation = hand_over(packer);
    MUST(pgb_check_same_cuts(&validation->pagefile, &training->pagefile, &error));
    ck_assert_uint_eq(validation->pagefile.schema.fields[0].bins, 4);
    pgb_data_free(validation);
    pgb_data_free(training);
}
END_TEST

START_TEST(a_packer_takes_the_thresholds_of_the_model_to_continue)
{
    pgb_data *training = pack_mail();
    pgb_params *params =
        params_of("device=cpu rounds=1 objective=binary:logistic min_child_weight=0");
    pgb_model *model = NULL;
    MUST(pgb_train(params, training, NULL, NULL, NULL, &model, &error));
    MUST(pgb_model_save(model, "model.json", &error));
    const struct pgb_node root = model->nodes[0];
    ck_assert(root.left);

    pgb_packer *packer = create_packer("xgb_model=model.json", 2, false, NULL);
    pgb_row_batch one = MAIL;
    one.rows = 1;
    MUST(pgb_packer_push(packer, &one, &error));
    pgb_data *later = hand_over(packer);
    ck_assert(pgb_schema_has_cut(&later->pagefile.schema, root.feature, root.value));

    pgb_data *like = NULL;
    pgb_model *none = NULL;
    MUST(pgb_params_set(params, "xgb_model", "model.json", &error));
    MUST(pgb_data_like(params, &like, &error));
    REFUSED(pgb_train(params, like, NULL, NULL, NULL, &none, &error), PGB_ERROR_USAGE, "no rows");
    REFUSED(pgb_model_set_classes(model, (const char *[]){"10", "9"}, 2, &error), PGB_ERROR_USAGE,
            "out of order");
    MUST(pgb_model_set_classes(model, (const char *[]){"9", "10"}, 2, &error));
    ck_assert_str_eq(pgb_model_class_name(model, 1), "10");
    pgb_data_free(like);
    pgb_data_free(later);
    pgb_model_free(model);
    pgb_params_free(params);
    pgb_data_free(training);
}
END_TEST

static pgb_status misname(pgb_packer *packer, const pgb_data *like, int fault)
{
    static const char *const names[][2] = {{"a", "a"}, {"a", ""}, {"a", "\xff"}, {"age", "größe"}};
    static const char *const classes[][2] = {{"spam", "ham"}, {"eggs", "ham"}};
    if (fault < 4)
        PGB_TRY(pgb_packer_set_names(packer, names[fault], &error));
    else if (fault < 6)
        PGB_TRY(pgb_packer_set_classes(packer, classes[fault - 4], 2, &error));
    PGB_TRY(pgb_packer_set_like(packer, like, &error));
    PGB_TRY(pgb_packer_push(packer, &MAIL, &error));
    return pgb_packer_set_names(packer, NAMES, &error);
}

START_TEST(names_that_would_mislead_are_refused)
{
    static const struct {
        pgb_status status;
        const char *words;
    } faults[] = {{PGB_ERROR_DATA, "two features are named 'a'"},
                  {PGB_ERROR_DATA, "feature 1 is empty"},
                  {PGB_ERROR_DATA, "not UTF-8"},
                  {PGB_ERROR_DATA, "feature 0 is 'age' here and 'größe' in the training data"},
                  {PGB_ERROR_USAGE, "class 1 is out of order"},
                  {PGB_ERROR_DATA, "the classes are not those"},
                  {PGB_ERROR_USAGE, "has rows already"}};
    pgb_data *training = pack_mail();
    pgb_packer *packer = create_packer("", 2, false, NULL);
    REFUSED(misname(packer, training, _i), faults[_i].status, faults[_i].words);
    pgb_packer_free(packer);
    pgb_data_free(training);
}
END_TEST

void add_packer_tests(void)
{
    once(a_number_beyond_the_named_categories_is_refused);
    repeatedly(an_infinity_that_missing_names_is_missing, 2);
    once(a_million_sparse_features_cost_what_they_hold);
    once(row_offsets_are_never_narrowed);
    repeatedly(a_packer_that_cannot_work_is_refused_at_once, 4);
    repeatedly(a_bad_row_is_refused_by_its_number, 11);
    once(a_group_has_at_most_65535_rows_and_one_page);
    repeatedly(distinct_labels_are_kept_up_to_a_limit, 4);
    repeatedly(empty_batches_and_scratch_change_no_model, 4);
    once(only_empty_batches_are_no_rows);
    once(a_packer_refuses_to_choose_columns_or_rows);
    once(named_rows_train_as_their_csv_does);
    once(a_packer_takes_the_cuts_of_open_data);
    once(a_packer_takes_the_thresholds_of_the_model_to_continue);
    repeatedly(names_that_would_mislead_are_refused, 7);
}
