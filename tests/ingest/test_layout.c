/* Packs every kind of row, and checks the pages with an independent decoder. */
#include "samples.h"

static bool is_code_of(const struct pgb_schema *schema, uint32_t feature, uint32_t code,
                       float value)
{
    const struct pgb_field field = schema->fields[feature];
    const float *cuts = pgb_schema_cuts(schema, feature);
    if (isnan(value) || field.bins == 0)
        return code == field.bins && field.has_missing;
    if (field.categorical)
        return (float)code == value && (code == 0 || cuts[code] == value);
    return code < field.bins && cuts[code] <= value &&
           (code + 1 == field.bins || value < cuts[code + 1]);
}

/* Whether an ELLPACK row has the bins of `values`, with its sparse entries in feature order and
 * then padding. Raises `fullest` to the row's number of entries. */
static bool bins_match(const struct pgb_schema *schema, const uint8_t *row, const float *values,
                       uint32_t *fullest)
{
    const uint32_t *entries = pgb_row_entries(row, schema->layout).at;
    const uint32_t room = schema->layout.row_entries;
    uint32_t taken = 0;
    bool matches = true;
    for (uint32_t feature = 0; feature < FEATURES; feature++) {
        const struct pgb_field field = schema->fields[feature];
        uint32_t code = field.bins;
        if (field.bits)
            code = pgb_read_code(row, field.first_bit, field.bits);
        else if (taken < room && entries[taken] - field.first_entry < field.bins)
            code = entries[taken++] - field.first_entry;
        matches &= is_code_of(schema, feature, code, values[feature]);
    }
    *fullest = (uint32_t)pgb_max(*fullest, taken);
    while (taken < room)
        matches &= entries[taken++] == PGB_NO_ENTRY;
    return matches;
}

static bool others_match(const struct pgb_rows *rows, uint32_t row, const struct sample *sample)
{
    const size_t number = rows->first_row + row;
    const uint64_t *groups = sample->groups;
    const struct pgb_group_member member = pgb_row_member(rows, row);
    const size_t first = number - member.place;
    const size_t end = first + member.group_rows;
    return pgb_row_label(rows, row) == sample->table.labels[number] &&
           pgb_row_upper_label(rows, row) == sample->upper_labels[number] &&
           pgb_row_weight(rows, row) == sample->table.weights[number] &&
           memcmp(pgb_row_at(rows, PGB_OFFSETS, row), sample->base_margins + number * MARGINS,
                  MARGINS * sizeof(float)) == 0 &&
           member.place <= row && number < end && end <= rows->first_row + rows->count &&
           groups[first] == groups[end - 1] && (first == 0 || groups[first - 1] != groups[first]) &&
           (end == sample->table.rows || groups[end] != groups[first]);
}

/* Checks every row against `sample`. Returns the most sparse entries that a row has. */
static uint32_t check_pages(const pgb_data *data, const struct sample *sample)
{
    const struct pgb_pagefile *file = &data->pagefile;
    uint32_t fullest = 0;
    size_t wrong = 0;
    uint64_t groups = 0;
    double group_weight = 0;
    struct pgb_page_loader loader;
    MUST(pgb_page_loader_open(&loader, file, NULL, 2, &error));
    for (size_t page = 0; page < file->page_count; page++) {
        struct pgb_rows rows;
        MUST(read_page(&loader, page, &rows));
        for (uint32_t row = 0; row < rows.count; row++) {
            const float *values = sample->table.values + (rows.first_row + row) * FEATURES;
            wrong += !bins_match(&file->schema, pgb_row_at(&rows, PGB_BINS, row), values, &fullest);
            wrong += !others_match(&rows, row, sample);
            const bool first = pgb_row_member(&rows, row).place == 0;
            groups += first;
            group_weight += first ? (double)pgb_row_weight(&rows, row) : 0;
        }
        free_rows(&rows);
    }
    pgb_page_loader_close(&loader);
    ck_assert_uint_eq(file->rows, sample->table.rows);
    ck_assert_uint_eq(wrong, 0);
    ck_assert(file->groups == groups && file->labels.group_weight_sum == group_weight);
    return fullest;
}

/* In the last case, a feature has more values than the quantile sketch samples or one thread holds
 * in memory. */
START_TEST(dense_and_sparse_rows_make_one_file_that_holds_them)
{
    static const struct {
        uint32_t rows;
        uint32_t most_group_rows;
        const char *settings;
        uint32_t fine_bins;
    } cases[] = {{3000, 300, "page_size=4K max_bin=3", 2},
                 {5000, 20, "page_size=16K max_bin=257", 256},
                 {20000, 1, "page_size=64K max_bin=2000", 1999},
                 {140000, 5000, "page_size=1M", 255}};
    static const char *const resources[] = {"threads=3", "threads=2", "threads=1 host_memory=20M",
                                            "threads=5 host_memory=20M"};
    struct sample sample = make_sample(1, cases[_i].rows, cases[_i].most_group_rows);
    for (enum form form = DENSE; form <= SPARSE_THEN_BOTH; form++) {
        char settings[128];
        snprintf(settings, sizeof settings, KINDS " %s %s", cases[_i].settings, resources[form]);
        pgb_data *data = pack_sample(&sample, form, settings, form ? "other.pgb" : "dense.pgb");
        const struct pgb_schema *schema = &data->pagefile.schema;
        if (form == DENSE)
            ck_assert_uint_eq(check_pages(data, &sample), schema->layout.row_entries);
        else
            ck_assert_msg(same_files("dense.pgb", "other.pgb"), "form %d differs", form);
        ck_assert_uint_eq(schema->fields[FINE].bins, cases[_i].fine_bins);
        ck_assert_int_eq(schema->fields[FINE].bits == 0, cases[_i].fine_bins > 256);
        ck_assert_int_eq(schema->fields[FEATURES - 1].bits == 0, cases[_i].fine_bins > 2);
        ck_assert(schema->fields[NEVER].bins == 0 && schema->fields[FEW_KINDS].bins == 5);
        ck_assert(schema->fields[MANY_KINDS].bins > 990 && schema->fields[FLAG].bits == 1);
        pgb_data_free(data);
    }
    free_sample(&sample);
}
END_TEST

START_TEST(a_like_file_has_the_same_cuts_and_its_own_layout)
{
    struct sample first = make_sample(2, 300, 10);
    struct sample second = make_sample(3, 5000, 10);
    second.table.values[NEVER] = 1;
    second.table.values[FLAG] = NAN;
    second.table.values[FEW_KINDS] = 9;
    for (uint32_t feature = FIRST_SPARSE; feature < FEATURES; feature++)
        second.table.values[feature] = 1;
    compress_rows(&second);
    pgb_data *like = pack_sample(&first, SPARSE, KINDS, "like.pgb");
    pgb_data *data = pack_sample(&second, _i, "like=like.pgb", "data.pgb");
    MUST(pgb_check_same_cuts(&data->pagefile, &like->pagefile, &error));
    check_pages(data, &second);
    ck_assert_uint_eq(data->pagefile.schema.layout.row_entries, 1);
    pgb_data_free(data);

    data = pack_sample(&first, SPARSE, "categorical=3,4", "data.pgb");
    ck_assert(!pgb_schema_same_cuts(&data->pagefile.schema, &like->pagefile.schema));
    pgb_data_free(data);
    pgb_data_free(like);
    free_sample(&first);
    free_sample(&second);
}
END_TEST

static pgb_data *pack_column(const char *settings, const float *values, const float *labels,
                             size_t count, const char *path)
{
    const pgb_row_batch rows = {
        .size = sizeof rows, .rows = count, .values = values, .labels = labels};
    pgb_packer *packer = create_packer(settings, 1, false, path);
    MUST(pgb_packer_push(packer, &rows, &error));
    return finish_packing(packer, path);
}

/* Missing values go right with category 1, and new categories left with 0 and 2. One tree fits the
 * first four rows exactly, so it must fit all. */
START_TEST(a_new_category_is_validated_as_it_is_predicted)
{
    static const float values[] = {0, 1, 2, NAN, 3, 200, 60000};
    static const float labels[] = {0, 8, 0, 8, 0, 0, 0};
    pgb_data *data = pack_column("categorical=0", values, labels, 4, "train.pgb");
    pgb_data *valid =
        pack_column("like=train.pgb", values, labels, PGB_COUNT_OF(values), "valid.pgb");
    pgb_trainer *trainer = create_trainer(_i, "rounds=1 eta=1 lambda=0");
    MUST(pgb_trainer_add_validation(trainer, NULL, valid, &error));
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    pgb_progress progress = {.size = sizeof progress};
    pgb_trainer_progress(trainer, &progress);
    ck_assert_double_eq(progress.metric_values[0], 0);
    pgb_trainer_free(trainer);

    float predictions[PGB_COUNT_OF(values)];
    pgb_predictor *predictor = create_predictor(_i, "", model);
    MUST(pgb_predictor_run(predictor, values, PGB_COUNT_OF(values), predictions, &error));
    ck_assert_mem_eq(predictions, labels, sizeof labels);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    pgb_data_free(valid);
    pgb_data_free(data);
}
END_TEST

static void train_to(int device, const pgb_data *data, const char *settings, const char *path)
{
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    size_t sparse_splits = 0;
    for (size_t node = 0; node < model->node_count; node++)
        sparse_splits += model->nodes[node].left && model->nodes[node].feature >= FIRST_SPARSE;
    ck_assert_uint_gt(sparse_splits, 10);
    MUST(pgb_model_save(model, path, &error));
    pgb_model_free(model);
    pgb_trainer_free(trainer);
}

/* Filling many rows makes sparse entries larger than packed fields, which changes the layout. Those
 * rows have weight 0, so the model must not change. */
START_TEST(sparse_and_packed_features_give_one_model)
{
    struct sample sample = make_sample(4, 20000, 1);
    sample.plain = true;
    const size_t filled = 5000;
    memset(sample.table.weights, 0, filled * sizeof(float));
    pgb_data *sparse = pack_sample(&sample, SPARSE, KINDS " page_size=64K", "sparse.pgb");
    for (size_t cell = 0; cell < filled * FEATURES; cell++)
        if (cell % FEATURES >= FIRST_SPARSE)
            sample.table.values[cell] = 1;
    pgb_data *packed = pack_sample(&sample, DENSE, "like=sparse.pgb", "packed.pgb");
    ck_assert(sparse->pagefile.schema.fields[FEATURES - 1].bits == 0 &&
              packed->pagefile.schema.fields[FEATURES - 1].bits == 8);
    train_to(_i, sparse, "rounds=3 max_depth=8", "sparse.json");
    train_to(CPU, packed, "rounds=3 max_depth=8", "packed.json");
    ck_assert(same_files("sparse.json", "packed.json"));
    pgb_data_free(sparse);
    pgb_data_free(packed);
    free_sample(&sample);
}
END_TEST

void add_layout_tests(void)
{
    repeatedly(dense_and_sparse_rows_make_one_file_that_holds_them, 4);
    repeatedly(a_like_file_has_the_same_cuts_and_its_own_layout, 2);
    on_each_device(a_new_category_is_validated_as_it_is_predicted);
    on_each_device(sparse_and_packed_features_give_one_model);
}
