/* Tests that processes which pack a table together get the file of one process, or fail together.
 */
#include <math.h>
#include <unistd.h>

#include "faults.h"
#include "thread_ranks.h"

enum {
    ROWS = 300000,  /* more than a sketch samples, also without those of weight 0 */
    FIRST_RARE = 5, /* from here on, the columns are stored as sparse rows */
    COLUMNS = 32,
};

enum form {
    AS_ROWS,
    AS_SPARSE,
    AS_VIEWS_ON_GPU,
};

/* In column 1, which of the rare values get bins depends on the order in which they come. */
static struct table varied_table(size_t rows)
{
    struct table table = make_table(1, rows, COLUMNS, 2, true);
    uint64_t seed = 2;
    for (size_t row = 0; row < rows; row++) {
        float *values = table.values + row * COLUMNS;
        values[0] = (float)random_below(&seed, 1 << 20) / 64 + (float)row;
        values[1] = row % 700 ? 0 : (float)random_below(&seed, 5000);
        values[2] = row == rows - 3 ? 99 : (float)(row % 5);
        values[3] = row % 4 ? -(float)random_below(&seed, 900) : NAN;
        values[4] = (float)(row * 300 / rows); // NOLINT(bugprone-integer-division): a category
        for (size_t i = FIRST_RARE; i < COLUMNS; i++)
            values[i] = row > rows / i && row % (40 * i) == 0 ? (float)row : NAN;
        table.labels[row] = (float)random_below(&seed, 1000) / (row < rows / 2 ? 1.0F : 7.0F);
        table.weights[row] = (float)random_below(&seed, 9) / 3;
    }
    return table;
}

struct job {
    const struct table *table;
    const float *on_device; /* the table's values, for AS_VIEWS_ON_GPU */
    enum form form;
    size_t ends[MAX_RANKS]; /* of each rank's rows */
    pgb_params *params[MAX_RANKS];
};

struct path {
    char text[16];
};

static struct path path_of(uint32_t rank, const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%u.%s", rank, suffix);
    return path;
}

static pgb_status push_rows(pgb_packer *packer, const struct job *job, size_t first, size_t rows,
                            pgb_error *failure)
{
    enum {
        STEP = 1000
    };
    uint64_t starts[STEP + 1];
    uint32_t indices[STEP * COLUMNS];
    pgb_array views[COLUMNS];
    for (size_t i = 0; i < PGB_COUNT_OF(indices); i++)
        indices[i] = i % COLUMNS;
    for (size_t i = 0; i <= STEP; i++)
        starts[i] = i * COLUMNS;
    const bool on_gpu = job->form == AS_VIEWS_ON_GPU;
    for (size_t row = first; row < first + rows; row += STEP) {
        for (size_t i = 0; on_gpu && i < COLUMNS; i++)
            views[i] = (pgb_array){job->on_device + row * COLUMNS + i, COLUMNS * sizeof(float),
                                   NULL, PGB_FLOAT32};
        const pgb_row_batch batch = {
            .size = sizeof batch,
            .rows = pgb_min(STEP, first + rows - row),
            .values = on_gpu ? NULL : job->table->values + row * COLUMNS,
            .labels = job->table->labels + row,
            .weights = job->table->weights + row,
            .row_starts = job->form == AS_SPARSE ? starts : NULL,
            .indices = job->form == AS_SPARSE ? indices : NULL,
            .features = on_gpu ? views : NULL,
            .on_gpu = on_gpu,
        };
        PGB_TRY(pgb_packer_push(packer, &batch, failure));
    }
    return PGB_OK;
}

/* An odd rank without rows has no packer. */
static pgb_status pack_rows(struct rank_context *self, const void *context)
{
    const struct job *job = context;
    pgb_params *params = job->params[self->rank];
    const size_t first = self->rank ? job->ends[self->rank - 1] : 0;
    const size_t rows = job->ends[self->rank] - first;
    const struct path path = path_of(self->rank, "pgb");
    pgb_params_set_team(params, self->comm);
    if (rows == 0 && self->rank % 2)
        return pgb_pack(params, NULL, path.text, &self->error);
    pgb_packer *packer = NULL;
    pgb_status status = pgb_packer_create(params, COLUMNS, true, path.text, &packer, &self->error);
    if (status == PGB_OK)
        status = push_rows(packer, job, first, rows, &self->error);
    if (status == PGB_OK)
        status = pgb_packer_finish(packer, &self->error);
    pgb_packer_free(packer);
    return status;
}

static pgb_data *open_shards(uint32_t count)
{
    struct path paths[MAX_RANKS];
    const char *texts[MAX_RANKS];
    for (uint32_t rank = 0; rank < count; rank++)
        texts[rank] = (paths[rank] = path_of(rank, "pgb"), paths[rank].text);
    pgb_params *params = params_of("threads=1");
    pgb_data *data = NULL;
    MUST(pgb_data_open(
        params, &(pgb_source){.size = sizeof(pgb_source), .paths = texts, .path_count = count},
        NULL, &data, &error));
    MUST(pgb_data_verify(params, data, NULL, NULL, &error));
    pgb_params_free(params);
    return data;
}

static void check_shards(uint32_t count, const pgb_data *alone)
{
    pgb_data *data = open_shards(count);
    const struct pgb_pagefile *got = &data->pagefile;
    const struct pgb_pagefile *wanted = &alone->pagefile;
    ck_assert_uint_eq(got->rows, wanted->rows);
    ck_assert(pgb_schema_same_cuts(&got->schema, &wanted->schema));
    ck_assert(pgb_same_categories(&got->schema.columns, &wanted->schema.columns));
    ck_assert_uint_eq(got->schema.layout.row_entries, wanted->schema.layout.row_entries);
    ck_assert_mem_eq(got->digests, wanted->digests, sizeof got->digests);
    ck_assert_mem_eq(&got->row_lengths, &wanted->row_lengths, sizeof got->row_lengths);
    ck_assert(got->labels.weighted_sum == wanted->labels.weighted_sum);
    ck_assert(got->labels.weight_sum == wanted->labels.weight_sum);
    pgb_data_free(data);
}

/* The last rank's budget has room for only a few sketches at a time. */
static void set_params(struct job *job, const char *settings)
{
    for (uint32_t rank = 0; rank < MAX_RANKS; rank++) {
        pgb_params_free(job->params[rank]);
        job->params[rank] = settings
                                ? params_of("scratch=. threads=%u host_memory=%s %s", 1 + rank % 2,
                                            rank == MAX_RANKS - 1 ? "14M" : "1G", settings)
                                : NULL;
    }
}

/* Packs the job's table without a team. */
static pgb_data *pack_alone(const struct job *job)
{
    struct job alone = {job->table, NULL, AS_ROWS, {job->table->rows}, {job->params[0]}};
    MUST(pack_rows(&(struct rank_context){0}, &alone));
    return open_shards(1);
}

START_TEST(any_division_of_many_rows_has_the_cuts_and_digests_of_one_process)
{
    struct table table = varied_table(ROWS);
    struct pgb_backend *gpu = _i == GPU ? open_device(GPU) : NULL;
    float *values = gpu ? device_copy(gpu, table.values, sizeof(float) * ROWS * COLUMNS) : NULL;
    if (gpu)
        MUST(pgb_device_drain(gpu, &error));
    simulated_gpu = _i == CPU || _i == GPU ? CPU : STAGED_CPU; /* only one LATE_CPU can be open */
    struct job job = {.table = &table, .on_device = gpu ? values : table.values};
    uint64_t seed = 7;
    for (uint32_t trial = 0; trial < (_i == CPU ? 4 : 1); trial++) {
        const uint32_t processes = trial == 1 ? 2 : MAX_RANKS;
        job.form = _i != CPU ? AS_VIEWS_ON_GPU : trial % 2 ? AS_SPARSE : AS_ROWS;
        for (uint32_t rank = 0, end = 0; rank < processes; rank++) {
            end += rank == trial + 1 ? 0 : random_below(&seed, ROWS / processes);
            job.ends[rank] = rank == processes - 1 ? ROWS : end;
        }
        set_params(&job, trial == 2 ? "categorical=4 max_bin=300" : "categorical=4");
        pgb_data *alone = pack_alone(&job);
        ck_assert_uint_gt(alone->pagefile.schema.stored_entries, 0);
        MUST(run_ranks(processes, pack_rows, &job));
        check_shards(processes, alone);
        pgb_data_free(alone);
    }
    simulated_gpu = CPU;
    set_params(&job, NULL);
    if (gpu)
        gpu->ops.release(gpu, values);
    pgb_device_close(gpu);
    free_table(&table);
}
END_TEST

static pgb_status pack_file(struct rank_context *self, const void *context)
{
    pgb_params *params = ((const struct job *)context)->params[self->rank];
    const struct path table = path_of(self->rank, "csv");
    pgb_params_set_team(params, self->comm);
    return pgb_pack(params, self->rank == 1 ? NULL : ONE_FILE(table.text),
                    path_of(self->rank, "pgb").text, &self->error);
}

/* Fails each call of each kind in turn, in whichever rank happens to make it. */
static void inject_faults(rank_fn *work, const struct job *job, const pgb_data *alone)
{
    static const enum fault faults[] = {FAULT_ALLOCATION, FAULT_WRITE, FAULT_SYNC, FAULT_NAME};
    for (size_t i = 0; i < PGB_COUNT_OF(faults); i++) {
        uint64_t call = 0;
        for (bool struck = true; struck;) {
            for (uint32_t rank = 0; rank < 3; rank++)
                unlink(path_of(rank, "pgb").text);
            const int before = entries_in(".");
            arm_fault(faults[i], ++call, false);
            const pgb_status status = run_ranks(3, work, job);
            struck = disarm_fault();
            if (status == PGB_OK)
                check_shards(3, alone);
            else
                ck_assert_msg(struck &&
                                  (status == PGB_ERROR_MEMORY || status == PGB_ERROR_SYSTEM) &&
                                  entries_in(".") == before,
                              "fault %d at call %d: %s", faults[i], (int)call, error.message);
        }
        ck_assert_uint_gt(call, 3);
    }
}

START_TEST(a_fault_in_any_process_ends_all_and_leaves_no_shard)
{
    static const char first[] = "x,town,late,q,y\n1,York,NA,1,no\n2,Bath,,1,yes\n";
    static const char last[] = "x,town,late,q,y\n3,Ely,soon,2,maybe\n";
    write_file("0.csv", first, strlen(first));
    write_file("2.csv", last, strlen(last));
    struct job job = {0};
    set_params(&job, "label=y group=q threads=1");
    pgb_data *alone = NULL;
    MUST(pgb_pack_data(job.params[0],
                       &(pgb_source){.size = sizeof(pgb_source),
                                     .paths = (const char *[]){"0.csv", "2.csv"},
                                     .path_count = 2},
                       NULL, NULL, &alone, &error));
    inject_faults(pack_file, &job, alone);
    pgb_data_free(alone);

    struct table table = varied_table(40);
    job.table = &table;
    job.form = AS_SPARSE;
    memcpy(job.ends, (size_t[]){10, 10, 40}, 3 * sizeof *job.ends);
    set_params(&job, "threads=1");
    alone = pack_alone(&job);
    inject_faults(pack_rows, &job, alone);
    pgb_data_free(alone);
    set_params(&job, NULL);
    free_table(&table);
}
END_TEST

void add_team_packing_tests(void)
{
    on_each_device(any_division_of_many_rows_has_the_cuts_and_digests_of_one_process);
    once(a_fault_in_any_process_ends_all_and_leaves_no_shard);
}
