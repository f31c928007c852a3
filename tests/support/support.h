/* Shared test helpers: devices, generated tables, files, and streams without a trainer. */
#ifndef PGB_TESTS_SUPPORT_SUPPORT_H
#define PGB_TESTS_SUPPORT_SUPPORT_H

#include <check.h>

#include "backend/probe.h"
#include "pagefile/loader.h"
#include "train/trainer.h"

/* A test that is added with `on_each_device` gets one of these as `_i`. */
enum device {
    CPU,
    STAGED_CPU, /* the CPU acting as a GPU, with its own budget, spilling and transfer slots */
    LATE_CPU,   /* STAGED_CPU with delayed queues (deferred.c); only one may be open at a time */
    GPU,
};

void once(const TTest *test);
void repeatedly(const TTest *test, int times);
void on_each_device(const TTest *test);
void on_late_cpu(const TTest *test);
void on_gpu(const TTest *test);
void skip(const TTest *test, const char *why);

void add_math_tests(void);
void add_pagefile_tests(void);
void add_column_tests(void);
void add_binning_tests(void);
void add_dense_tests(void);
void add_stream_tests(void);
void add_long_row_tests(void);
void add_histogram_tests(void);
void add_split_tests(void);
void add_forest_tests(void);
void add_sampler_tests(void);
void add_grower_tests(void);
void add_refit_tests(void);
void add_refit_run_tests(void);
void add_training_tests(void);
void add_budget_tests(void);
void add_cgroup_tests(void);
void add_pinning_tests(void);
void add_probe_tests(void);
void add_api_tests(void);
void add_guest_tests(void);
void add_source_tests(void);
void add_layout_tests(void);
void add_packer_tests(void);
void add_team_packing_tests(void);
void add_arrow_tests(void);
void add_batch_tests(void);
void add_derivative_tests(void);
void add_objective_tests(void);
void add_metric_tests(void);
void add_rank_tests(void);
void add_model_tests(void);
void add_booster_tests(void);
void add_device_growth_tests(void);
void add_checkpoint_tests(void);
void add_cv_tests(void);
void add_target_tests(void);
void add_comm_tests(void);
void add_device_group_tests(void);
void add_fault_tests(void);

/* Receives the error message of every call under test. */
extern pgb_error error;

#define ONE_FILE(path)                                                                             \
    (&(pgb_source){.size = sizeof(pgb_source), .paths = &(const char *){path}, .path_count = 1})

#define MUST(call) ck_assert_msg((call) == PGB_OK, "%s: %s", #call, error.message)
#define REFUSED(call, status, words)                                                               \
    do {                                                                                           \
        ck_assert_int_eq(call, status);                                                            \
        ck_assert_msg(strstr(error.message, words), "'%s' lacks '%s'", error.message, words);      \
    } while (0)

/* Creates parameters from printf-formatted "name=value" settings, separated by spaces. */
__attribute__((format(printf, 1, 2))) pgb_params *params_of(const char *format, ...);
void prepare_device(struct pgb_backend *backend, int device);
struct pgb_backend *open_device(int device);
pgb_trainer *create_trainer(int device, const char *settings);
pgb_predictor *create_predictor(int device, const char *settings, const pgb_model *model);

void defer_queues(struct pgb_backend *backend);

/* Allocates device memory that holds a copy of `host`, or zeros if `host` is NULL. */
void *device_copy(struct pgb_backend *backend, const void *host, size_t bytes);

/* Copies every per-row array of `rows` from the device to the host. Free with free_rows. */
struct pgb_rows fetch_rows(struct pgb_backend *backend, const struct pgb_rows *rows);

/* Reads and unpacks a page on the host. After a success, free `rows` with free_rows. */
pgb_status read_page(struct pgb_page_loader *loader, size_t page, struct pgb_rows *rows);
void free_rows(struct pgb_rows *rows);

/* Returns the next pseudo-random number in [0, bound), and advances `state`. */
uint32_t random_below(uint64_t *state, uint32_t bound);

/* A generated table. Its features cycle through every packed width, and every third has missing
 * values. Labels and weights are small integers, so that the first tree's sums are exact. */
struct table {
    size_t rows;
    size_t features;
    float *values;
    float *labels;
    float *weights; /* or NULL */
};

struct table make_table(uint64_t seed, size_t rows, size_t features, uint32_t classes,
                        bool weighted);
void free_table(struct table *table);

/* These write the table as CSV in the test's folder. The last two also pack or open that file. */
void write_csv(const struct table *table, const char *path);
void pack_table(const struct table *table, const char *settings, const char *path);
pgb_data *open_table(const struct table *table, const char *settings, const pgb_data *like);

/* Predicts every row of the table. The caller frees the result. */
float *predict_table(pgb_predictor *predictor, const struct table *table);

struct bytes {
    char *at;
    size_t count;
};

struct bytes read_file(const char *path);
void write_file(const char *path, const void *bytes, size_t count);
bool same_files(const char *a, const char *b);
int entries_in(const char *path);

/* Runs the remaining rounds of a started trainer, and returns its model. */
pgb_model *finish_training(pgb_trainer *trainer);

/* A stream and an optional sampler without a trainer, whose buffer sizes the test sets directly. */
struct rig {
    struct pgb_backend *backend;
    struct pgb_plan plan;
    struct pgb_stream stream;
    struct pgb_sampler sampler;
};

enum {
    PLACEMENTS = 8
};

/* Sets up the stream. Placement 0 caches nothing, 1 keeps all on the device, and the others mix. */
void place_rig(struct rig *rig, struct pgb_backend *backend, const pgb_data *data,
               struct pgb_objective objective, int placement);
void place_sample(struct rig *rig, struct pgb_objective objective, int kind, uint64_t size,
                  int placement);
void start_rig(struct rig *rig);
void close_rig(struct rig *rig);

#endif
