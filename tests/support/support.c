/* Helpers that the C test suites share. */
#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/number.h"
#include "predict/predictor.h"

pgb_error error;

pgb_params *params_of(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pgb_params *params = NULL;
    MUST(pgb_params_create(&params, &error));
    for (char *rest = text; rest;) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");
        if (value)
            MUST(pgb_params_set(params, name, value, &error));
    }
    return params;
}

/* A simulated GPU has no caller's stream to wait for. */
static void fetch_array(struct pgb_backend *self, const pgb_array *array, uint64_t rows,
                        void *stream, void *host)
{
    ck_assert_uint_eq(rows, 0);
}

void prepare_device(struct pgb_backend *backend, int device)
{
    backend->guards_buffers = true;
    if (device == LATE_CPU)
        defer_queues(backend);
    if (device == STAGED_CPU || device == LATE_CPU) {
        backend->is_gpu = true;
        backend->ops.fetch_array = fetch_array;
        backend->lease_slots = PGB_MAX_LEASE_SLOTS;
        backend->free_bytes = 1024 * PGB_MIB;
    }
}

struct pgb_backend *open_device(int device)
{
    struct pgb_backend *backend = NULL;
    pgb_params *params = params_of("device=%s threads=3", device == GPU ? "cuda" : "cpu");
    MUST(pgb_device_open(params, &backend, &error));
    pgb_params_free(params);
    prepare_device(backend, device);
    return backend;
}

pgb_trainer *create_trainer(int device, const char *settings)
{
    pgb_params *params = params_of("device=%s %s", device == GPU ? "cuda" : "cpu", settings);
    pgb_trainer *trainer = NULL;
    MUST(pgb_trainer_create(params, &trainer, &error));
    pgb_params_free(params);
    prepare_device(trainer->backend, device);
    return trainer;
}

pgb_predictor *create_predictor(int device, const char *settings, const pgb_model *model)
{
    pgb_params *params = params_of("%s", settings);
    pgb_predictor *predictor = NULL;
    MUST(PGB_NEW(predictor, 1, &error));
    predictor->model = model;
    predictor->backend = open_device(device);
    MUST(pgb_predictor_set_up(predictor, params, &error));
    pgb_params_free(params);
    return predictor;
}

float *predict_table(pgb_predictor *predictor, const struct table *table)
{
    float *predictions = NULL;
    MUST(PGB_NEW(predictions, table->rows * pgb_predictor_outputs(predictor), &error));
    MUST(pgb_predictor_run(predictor, table->values, table->rows, predictions, &error));
    return predictions;
}

void *device_copy(struct pgb_backend *backend, const void *host, size_t bytes)
{
    void *memory = NULL;
    MUST(backend->ops.allocate(backend, bytes, &memory, &error));
    if (host)
        pgb_device_send(backend, memory, host, bytes);
    else
        backend->ops.zero(backend, memory, bytes);
    return memory;
}

struct pgb_rows fetch_rows(struct pgb_backend *backend, const struct pgb_rows *rows)
{
    struct pgb_rows copy = *rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        const size_t bytes = (size_t)rows->count * rows->stride[plane];
        if (!rows->plane[plane])
            continue;
        MUST(PGB_NEW(copy.plane[plane], bytes, &error));
        MUST(pgb_device_fetch(backend, copy.plane[plane], rows->plane[plane], bytes, &error));
    }
    return copy;
}

pgb_status read_page(struct pgb_page_loader *loader, size_t page, struct pgb_rows *rows)
{
    const struct pgb_schema *schema = &loader->file->schema;
    struct pgb_unpacking job;
    PGB_TRY(pgb_load_page(loader, page, &job, &error));
    *rows =
        (struct pgb_rows){.first_row = loader->file->pages[page].first_row, .count = job.page_rows};
    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        const size_t bytes = (size_t)rows->count * schema->stride[section];
        rows->stride[section] = schema->stride[section];
        MUST(PGB_NEW(rows->plane[section], bytes, &error));
        if (section != PGB_SECTION_BINS)
            memcpy(rows->plane[section],
                   job.page + pgb_section_offset(schema, rows->count, section), bytes);
    }
    pgb_unpack_rows(&job, rows->count, rows->plane[PGB_BINS]);
    return PGB_OK;
}

void free_rows(struct pgb_rows *rows)
{
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        free(rows->plane[plane]);
}

uint32_t random_below(uint64_t *state, uint32_t bound)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)((*state >> 32) * bound >> 32);
}

struct table make_table(uint64_t seed, size_t rows, size_t features, uint32_t classes,
                        bool weighted)
{
    static const uint32_t levels[] = {200, 2, 11, 3, 40, 100000, 2};
    struct table table = {.rows = rows, .features = features};
    MUST(PGB_NEW(table.values, rows * features, &error));
    MUST(PGB_NEW(table.labels, rows, &error));
    if (weighted)
        MUST(PGB_NEW(table.weights, rows, &error));
    for (size_t row = 0; row < rows; row++) {
        float signal = (float)random_below(&seed, 100) / 200;
        for (size_t feature = 0; feature < features; feature++) {
            const uint32_t count = levels[feature % PGB_COUNT_OF(levels)];
            const float value = (float)random_below(&seed, count) / (float)count - 0.25F;
            const bool missing = feature % 3 == 2 && random_below(&seed, 5) == 0;
            table.values[row * features + feature] = missing ? NAN : value;
            signal += (missing ? (float)(feature % 2) : value + 0.25F) / (float)(1 + feature % 5);
        }
        table.labels[row] = (float)((uint32_t)(signal * (float)classes * 0.8F) % classes);
        if (weighted)
            table.weights[row] = (float)random_below(&seed, 4);
    }
    return table;
}

void free_table(struct table *table)
{
    free(table->values);
    free(table->labels);
    free(table->weights);
}

void write_csv(const struct table *table, const char *path)
{
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    for (size_t feature = 0; feature < table->features; feature++)
        fprintf(file, "x%zu,", feature);
    fputs(table->weights ? "w,y\n" : "y\n", file);
    for (size_t row = 0; row < table->rows; row++) {
        for (size_t feature = 0; feature < table->features; feature++)
            fprintf(file, "%s,",
                    pgb_float_text(table->values[row * table->features + feature]).text);
        if (table->weights)
            fprintf(file, "%s,", pgb_float_text(table->weights[row]).text);
        fprintf(file, "%s\n", pgb_float_text(table->labels[row]).text);
    }
    ck_assert_int_eq(fclose(file), 0);
}

static const char *const TABLE_PATH = "table.csv";

static pgb_params *stage_table(const struct table *table, const char *settings)
{
    write_csv(table, TABLE_PATH);
    return params_of("label=y scratch=. %s %s", table->weights ? "weight=w" : "", settings);
}

void pack_table(const struct table *table, const char *settings, const char *path)
{
    pgb_params *params = stage_table(table, settings);
    MUST(pgb_pack(params, ONE_FILE(TABLE_PATH), path, &error));
    pgb_params_free(params);
}

pgb_data *open_table(const struct table *table, const char *settings, const pgb_data *like)
{
    pgb_params *params = stage_table(table, settings);
    pgb_data *data = NULL;
    MUST(pgb_data_open(params, ONE_FILE(TABLE_PATH), like, &data, &error));
    pgb_params_free(params);
    return data;
}

struct bytes read_file(const char *path)
{
    FILE *file = fopen(path, "re");
    ck_assert_ptr_nonnull(file);
    fseek(file, 0, SEEK_END);
    struct bytes bytes = {.count = (size_t)ftell(file)};
    rewind(file);
    MUST(PGB_NEW(bytes.at, bytes.count + 1, &error));
    ck_assert_uint_eq(fread(bytes.at, 1, bytes.count, file), bytes.count);
    fclose(file);
    return bytes;
}

/* Writes over the old bytes. If a file is emptied first, ext4 sends it to the disk on closing. */
void write_file(const char *path, const void *bytes, size_t count)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    ck_assert_int_ge(file, 0);
    ck_assert_int_eq(write(file, bytes, count), count);
    ck_assert_int_eq(ftruncate(file, (off_t)count), 0);
    ck_assert_int_eq(close(file), 0);
}

bool same_files(const char *a, const char *b)
{
    const struct bytes one = read_file(a);
    const struct bytes other = read_file(b);
    const bool same = one.count == other.count && memcmp(one.at, other.at, one.count) == 0;
    free(one.at);
    free(other.at);
    return same;
}

int entries_in(const char *path)
{
    DIR *folder = opendir(path);
    ck_assert_ptr_nonnull(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

pgb_model *finish_training(pgb_trainer *trainer)
{
    while (trainer->history.rounds < trainer->params.rounds)
        MUST(pgb_trainer_step(trainer, &error));
    pgb_model *model = NULL;
    MUST(pgb_trainer_model(trainer, &model, &error));
    return model;
}

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct rig *rig = job;
    pgb_stream_declare_buffers(&rig->stream, plan);
    if (rig->sampler.reservoir.size > 0)
        pgb_sampler_declare_buffers(&rig->sampler, plan);
}

/* Row placements, in sixths, except the last two. `pinned` is a share of the non-resident state. */
static const struct {
    uint64_t state, pinned, unpacked, packed, host, slot, read_ahead, staging_pages;
} PLACES[PLACEMENTS] = {
    {0, 0, 0, 0, 0, 6, 1, 1}, {6, 0, 6, 0, 0, 6, 3, 1},  {3, 6, 0, 0, 6, 1, 2, 2},
    {6, 0, 1, 2, 1, 4, 3, 2}, {1, 2, 4, 0, 0, 5, 16, 0}, {5, 6, 1, 1, 6, 2, 1, 0},
    {2, 3, 2, 6, 0, 3, 2, 1}, {6, 0, 0, 0, 3, 6, 3, 2},
};

static void place_state(struct pgb_stream *stream, int placement)
{
    stream->state_rows = stream->capacity * PLACES[placement].state / 6;
    stream->spill.host_rows =
        (stream->capacity - stream->state_rows) * PLACES[placement].pinned / 6;
    stream->spill.bounce_bytes = 1000;
}

void place_rig(struct rig *rig, struct pgb_backend *backend, const pgb_data *data,
               struct pgb_objective objective, int placement)
{
    *rig = (struct rig){.backend = backend};
    struct pgb_stream *stream = &rig->stream;
    struct pgb_prefetcher *prefetcher = &stream->prefetcher;
    const struct pgb_pagefile *file = &data->pagefile;
    pgb_stream_init(stream, backend, file, objective, (struct pgb_tree_extent){0}, 0);
    place_state(stream, placement);
    stream->slot_rows = pgb_divide_up(file->max_page_rows * PLACES[placement].slot, 6);
    prefetcher->unpacked_pages = file->page_count * PLACES[placement].unpacked / 6;
    prefetcher->packed_pages = file->page_count * PLACES[placement].packed / 6;
    prefetcher->host_pages = file->page_count * PLACES[placement].host / 6;
    stream->unpacker.staging_pages = PLACES[placement].staging_pages;
    prefetcher->read_ahead = PLACES[placement].read_ahead;
    prefetcher->read_depth = 4;
}

void place_sample(struct rig *rig, struct pgb_objective objective, int kind, uint64_t size,
                  int placement)
{
    pgb_params *params = params_of("seed=7");
    params->sampler = kind;
    pgb_sampler_init(&rig->sampler, &rig->stream, objective, (struct pgb_tree_extent){6, 1}, params,
                     size);
    pgb_params_free(params);
    place_state(&rig->sampler.reservoir.sample, placement);
    rig->sampler.reservoir.sample.slot_rows = 40 * PLACES[placement].slot;
}

void start_rig(struct rig *rig)
{
    pgb_params *params = params_of("threads=2 scratch=.");
    pgb_plan_start(&rig->plan, rig->backend, params, list_buffers, rig);
    MUST(pgb_plan_allocate(&rig->plan, &error));
    MUST(pgb_stream_start(&rig->stream, params, &error));
    MUST(pgb_stream_start(&rig->sampler.reservoir.sample, params, &error));
    pgb_params_free(params);
}

void close_rig(struct rig *rig)
{
    pgb_stream_close(&rig->stream);
    pgb_stream_close(&rig->sampler.reservoir.sample);
    pgb_plan_close(&rig->plan);
}
