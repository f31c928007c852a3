/* Every kind of row through the packer, and back out of the pages by plain decoding. */
#include <sys/mman.h>
#include <xxhash.h>

#include "base/system.h"
#include "support.h"

enum {
    MARGINS = 3,
    SPARSE_FEATURES = 40,
};

/* The features of a sample. From FIRST_SPARSE on, they are mostly missing. */
enum {
    FINE,
    FLAG,
    NEVER,
    FEW_KINDS,
    MANY_KINDS,
    RARE_KINDS,
    GAPPY,
    FIRST_SPARSE,
    FEATURES = FIRST_SPARSE + SPARSE_FEATURES,
};

#define KINDS "categorical=3,4,5"

enum form {
    DENSE,
    SPARSE,
    DENSE_THEN_BOTH,
    SPARSE_THEN_BOTH,
};

/* One table as dense rows and as sparse ones, with every optional array. */
struct sample {
    struct table table;
    uint64_t *row_starts;
    uint32_t *indices;
    float *cells;
    float *upper_labels;
    float *base_margins;
    uint64_t *groups;
    bool plain; /* the last three are left out */
};

static float draw_value(uint64_t *seed, uint32_t feature)
{
    static const struct {
        uint32_t levels;
        uint32_t present; /* in a thousand rows */
    } kinds[] = {[FINE] = {1000000, 1000}, [FLAG] = {2, 1000},         [NEVER] = {1, 0},
                 [FEW_KINDS] = {5, 900},   [MANY_KINDS] = {1000, 950}, [RARE_KINDS] = {30, 5},
                 [GAPPY] = {3000, 700},    [FIRST_SPARSE] = {500, 10}};
    const uint32_t kind = (uint32_t)pgb_min(feature, FIRST_SPARSE);
    const float level = (float)random_below(seed, kinds[kind].levels);
    if (random_below(seed, 1000) >= kinds[kind].present)
        return NAN;
    return feature >= FEW_KINDS && feature <= RARE_KINDS ? level : level / 8 - 20;
}

/* A sparse row may spell out a missing value, and those of GAPPY do. */
static void compress_rows(struct sample *sample)
{
    const struct table *table = &sample->table;
    uint64_t cell = 0;
    for (size_t row = 0; row < table->rows; sample->row_starts[++row] = cell) {
        for (uint32_t feature = 0; feature < FEATURES; feature++) {
            sample->indices[cell] = feature;
            sample->cells[cell] = table->values[row * FEATURES + feature];
            cell += !isnan(sample->cells[cell]) || feature == GAPPY;
        }
    }
}

static struct sample make_sample(uint64_t seed, size_t rows, uint32_t most_group_rows)
{
    struct sample sample = {.table = make_table(seed, rows, FEATURES, 2, true)};
    struct table *table = &sample.table;
    MUST(PGB_NEW(sample.row_starts, rows + 1, &error));
    MUST(PGB_NEW(sample.indices, rows * FEATURES, &error));
    MUST(PGB_NEW(sample.cells, rows * FEATURES, &error));
    MUST(PGB_NEW(sample.upper_labels, rows, &error));
    MUST(PGB_NEW(sample.base_margins, rows * MARGINS, &error));
    MUST(PGB_NEW(sample.groups, rows, &error));
    for (size_t row = 0, group_end = 0; row < rows; row++) {
        table->labels[row] = 0;
        for (uint32_t feature = 0; feature < FEATURES; feature++) {
            const float value = table->values[row * FEATURES + feature] =
                draw_value(&seed, feature);
            table->labels[row] += isnan(value) ? 0 : (float)((int)value % 3 + (value > 10));
        }
        sample.upper_labels[row] = row % 7 ? table->labels[row] + (float)(row % 3) : INFINITY;
        for (size_t output = 0; output < MARGINS; output++)
            sample.base_margins[row * MARGINS + output] = (float)random_below(&seed, 1000) / 64;
        if (row == group_end)
            group_end += 1 + random_below(&seed, most_group_rows);
        /* Only the high halves differ. */
        sample.groups[row] = (uint64_t)group_end << 32;
        table->weights[row] = (float)(1 + group_end % 3);
    }
    compress_rows(&sample);
    return sample;
}

static void free_sample(struct sample *sample)
{
    free_table(&sample->table);
    free(sample->row_starts);
    free(sample->indices);
    free(sample->cells);
    free(sample->upper_labels);
    free(sample->base_margins);
    free(sample->groups);
}

static pgb_row_batch batch_of(const struct sample *sample, size_t first, size_t rows, bool sparse)
{
    return (pgb_row_batch){
        .size = sizeof(pgb_row_batch),
        .rows = rows,
        .values = sparse ? sample->cells : sample->table.values + first * FEATURES,
        .labels = sample->table.labels + first,
        .weights = sample->table.weights + first,
        .row_starts = sparse ? sample->row_starts + first : NULL,
        .indices = sparse ? sample->indices : NULL,
        .upper_labels = sample->plain ? NULL : sample->upper_labels + first,
        .groups = sample->plain ? NULL : sample->groups + first,
        .base_margins = sample->plain ? NULL : sample->base_margins + first * MARGINS,
        .base_margins_a_row = MARGINS,
    };
}

static pgb_packer *create_packer(const char *settings, size_t features, bool weighted,
                                 const char *path)
{
    pgb_params *params = params_of("scratch=. %s", settings);
    pgb_packer *packer = NULL;
    MUST(pgb_packer_create(params, features, weighted, path, &packer, &error));
    pgb_params_free(params);
    return packer;
}

static pgb_data *finish_packing(pgb_packer *packer, const char *path)
{
    MUST(pgb_packer_finish(packer, &error));
    pgb_packer_free(packer);
    pgb_data *data = NULL;
    MUST(pgb_data_load(path, &data, &error));
    return data;
}

/* Each form has batches of its own, with an empty one before each. */
static pgb_data *pack_sample(const struct sample *sample, enum form form, const char *settings,
                             const char *path)
{
    const size_t rows = sample->table.rows;
    pgb_packer *packer = create_packer(settings, FEATURES, true, path);
    uint64_t seed = form;
    for (size_t first = 0, count = 0, turn = form; first < rows; first += count) {
        count = pgb_min(1 + random_below(&seed, (uint32_t)rows / (1 + form * form)), rows - first);
        const pgb_row_batch empty = {.size = sizeof empty};
        const pgb_row_batch batch = batch_of(sample, first, count, turn % 2);
        MUST(pgb_packer_push(packer, &empty, &error));
        MUST(pgb_packer_push(packer, &batch, &error));
        turn += form >= DENSE_THEN_BOTH;
    }
    return finish_packing(packer, path);
}

/* The caller frees the plane of bins, which the others follow. */
static struct pgb_rows read_page(const struct pgb_pagefile *file, size_t number)
{
    const struct pgb_page *page = &file->pages[number];
    const uint64_t bytes = pgb_image_offset(&file->schema, page->rows, PGB_SECTION_COUNT);
    void *memory = NULL;
    MUST(pgb_system_allocate(bytes + PGB_BLOCK_BYTES, &memory, &error));
    uint8_t *image = memory;
    for (uint32_t i = 0; i < page->blocks; i++) {
        const struct pgb_block *block = &file->blocks[page->first_block + i];
        MUST(pgb_read_block(file, number, block, image + block->image_offset, image + bytes,
                            &error));
    }
    struct pgb_rows rows = {.first_row = page->first_row, .count = page->rows};
    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        rows.stride[section] = file->schema.stride[section];
        rows.plane[section] = image + pgb_image_offset(&file->schema, page->rows, section);
    }
    return rows;
}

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

/* Takes the entries in turn, so they must ascend with the features and end in padding. */
static bool bins_match(const struct pgb_schema *schema, const uint8_t *row, const float *values,
                       uint32_t *fullest)
{
    const uint32_t *entries = pgb_row_entries(row, schema->layout);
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
    const struct pgb_member member = pgb_row_member(rows, row);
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

/* Returns the entries of the fullest row. */
static uint32_t check_pages(const pgb_data *data, const struct sample *sample)
{
    const struct pgb_pagefile *file = &data->pagefile;
    uint32_t fullest = 0;
    size_t wrong = 0;
    uint64_t groups = 0;
    double group_weight = 0;
    for (size_t page = 0; page < file->page_count; page++) {
        const struct pgb_rows rows = read_page(file, page);
        for (uint32_t row = 0; row < rows.count; row++) {
            const float *values = sample->table.values + (rows.first_row + row) * FEATURES;
            wrong += !bins_match(&file->schema, pgb_row_at(&rows, PGB_BINS, row), values, &fullest);
            wrong += !others_match(&rows, row, sample);
            const bool first = pgb_row_member(&rows, row).place == 0;
            groups += first;
            group_weight += first ? (double)pgb_row_weight(&rows, row) : 0;
        }
        free(rows.plane[PGB_BINS]);
    }
    ck_assert_uint_eq(file->rows, sample->table.rows);
    ck_assert_uint_eq(wrong, 0);
    ck_assert(file->groups == groups && file->labels.group_weight_sum == group_weight);
    return fullest;
}

/* The last has more values of a feature than the cuts' sample or a bucket holds. */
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

START_TEST(a_number_beyond_the_named_categories_is_refused)
{
    static const char text[] = "kind,y\na,0\nb,1\n";
    write_file("train.csv", text, strlen(text));
    pgb_params *params = params_of("label=y scratch=.");
    MUST(pgb_pack(params, &(const char *){"train.csv"}, 1, "train.pgb", &error));
    pgb_params_free(params);
    const float values[] = {1, 2};
    const pgb_row_batch rows = {.size = sizeof rows, .rows = 2, .values = values, .labels = values};
    pgb_packer *packer = create_packer("like=train.pgb", 1, false, "valid.pgb");
    REFUSED(pgb_packer_push(packer, &rows, &error), PGB_ERROR_DATA, "row 1, feature 0: 2 is not");
    pgb_packer_free(packer);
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

/* One full row makes listing a loss. It has no weight, so its values teach nothing. */
START_TEST(listed_and_packed_features_give_one_model)
{
    struct sample sample = make_sample(4, 20000, 1);
    sample.plain = true;
    sample.table.weights[0] = 0;
    pgb_data *listed = pack_sample(&sample, SPARSE, KINDS " page_size=64K", "listed.pgb");
    for (uint32_t feature = FIRST_SPARSE; feature < FEATURES; feature++)
        sample.table.values[feature] = 1;
    pgb_data *packed = pack_sample(&sample, DENSE, "like=listed.pgb", "packed.pgb");
    ck_assert(listed->pagefile.schema.fields[FEATURES - 1].bits == 0 &&
              packed->pagefile.schema.fields[FEATURES - 1].bits == 8);
    train_to(_i, listed, "rounds=3 max_depth=8", "listed.json");
    train_to(CPU, packed, "rounds=3 max_depth=8", "packed.json");
    ck_assert(same_files("listed.json", "packed.json"));
    pgb_data_free(listed);
    pgb_data_free(packed);
    free_sample(&sample);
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
#ifndef __SANITIZE_ADDRESS__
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

/* The batch lies astride cell 2^32 of an array that takes memory only there. */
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

/* What lies beyond the batch's `size` would be refused if it were read. */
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

/* What the trainer takes on trust. */
static bool is_sound(const struct pgb_pagefile *file)
{
    const struct pgb_schema *schema = &file->schema;
    const struct pgb_layout layout = schema->layout;
    bool sound = file->groups <= file->rows && layout.row_entries <= schema->columns.feature_count;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const uint32_t levels = schema->columns.features[feature].levels.count;
        const float *cuts = pgb_schema_cuts(schema, feature);
        sound &= levels == 0 || levels == field.bins;
        sound &= field.bits
                     ? field.bits <= 8 && field.bins + field.has_missing <= 1 << field.bits &&
                           field.first_bit + field.bits <= 8 * layout.packed_bytes
                     : field.first_entry + field.bins <= layout.listed_bins;
        for (uint32_t bin = 1; bin < field.bins; bin++)
            sound &= cuts[bin] > cuts[bin - 1];
    }
    for (uint32_t i = 1; i < file->labels.distinct_count; i++)
        sound &= file->labels.distinct[i] > file->labels.distinct[i - 1];
    return sound;
}

/* As a faulty writer would leave it: each byte in turn is wrong, and the checksums are right. */
START_TEST(wrong_metadata_is_refused_or_sound)
{
    static const char text[] = "x,city,q,m,y\n1,Oslo,7,0.5,no\n2,Bern,7,1,yes\n,Rome,8,2,maybe\n";
    const char *path = "table.csv";
    write_file(path, text, strlen(text));
    pgb_params *params = params_of("label=y group=q base_margin=m");
    MUST(pgb_pack(params, &path, 1, "data.pgb", &error));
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
        ck_assert(status == PGB_OK ? is_sound(&data->pagefile) : status == PGB_ERROR_DATA);
        refusals += status != PGB_OK;
        pgb_data_free(data);
    }
    ck_assert(refusals > extent[1] / 2 && refusals < 3 * extent[1]);
    free(file.at);
}
END_TEST

void add_layout_tests(void)
{
    repeatedly(dense_and_sparse_rows_make_one_file_that_holds_them, 4);
    repeatedly(a_like_file_has_the_same_cuts_and_its_own_layout, 2);
    on_each_device(a_new_category_is_validated_as_it_is_predicted);
    once(a_number_beyond_the_named_categories_is_refused);
    on_each_device(listed_and_packed_features_give_one_model);
    once(a_million_sparse_features_cost_what_they_hold);
    once(row_offsets_are_never_narrowed);
    repeatedly(a_packer_that_cannot_work_is_refused_at_once, 4);
    repeatedly(a_bad_row_is_refused_by_its_number, 11);
    once(a_group_has_at_most_65535_rows_and_one_page);
    repeatedly(distinct_labels_are_kept_up_to_a_limit, 4);
    repeatedly(wrong_metadata_is_refused_or_sound, 2);
}
