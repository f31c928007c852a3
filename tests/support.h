/* What the suites share: devices, scratch files, and a generated table to compare against. */
#ifndef PGB_TESTS_SUPPORT_H
#define PGB_TESTS_SUPPORT_H

#include <check.h>

#include "backend/survey.h"
#include "train/trainer.h"

/* A test that is added with `on_each_device` gets one of these as `_i`. */
enum device {
    CPU,
    STAGED_CPU, /* the CPU playing a GPU: a budget of its own, spilling, and runs staged ahead */
    LATE_CPU,   /* the same, with queues that run late: see deferred.c. One at a time */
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
void add_binning_tests(void);
void add_stream_tests(void);
void add_histogram_tests(void);
void add_sampler_tests(void);
void add_grower_tests(void);
void add_training_tests(void);
void add_budget_tests(void);
void add_cgroup_tests(void);
void add_pinning_tests(void);
void add_survey_tests(void);
void add_api_tests(void);
void add_guest_tests(void);
void add_source_tests(void);
void add_layout_tests(void);
void add_packer_tests(void);
void add_arrow_tests(void);
void add_objective_tests(void);
void add_metric_tests(void);
void add_rank_tests(void);
void add_model_tests(void);
void add_booster_tests(void);
void add_checkpoint_tests(void);
void add_team_tests(void);
void add_fault_tests(void);

/* Where every call under test leaves its message. */
extern pgb_error error;

#define ONE_FILE(path) (&(pgb_source){sizeof(pgb_source), &(const char *){path}, 1, NULL})

#define MUST(call) ck_assert_msg((call) == PGB_OK, "%s: %s", #call, error.message)
#define REFUSED(call, status, words)                                                               \
    do {                                                                                           \
        ck_assert_int_eq(call, status);                                                            \
        ck_assert_msg(strstr(error.message, words), "'%s' lacks '%s'", error.message, words);      \
    } while (0)

/* Settings are "name=value" separated by spaces. */
__attribute__((format(printf, 1, 2))) pgb_params *params_of(const char *format, ...);
void prepare_device(struct pgb_backend *backend, int device);
struct pgb_backend *open_device(int device);
pgb_trainer *create_trainer(int device, const char *settings);
pgb_predictor *create_predictor(int device, const char *settings, const pgb_model *model);

void defer_queues(struct pgb_backend *backend);

/* Device memory that holds a copy of `host`, or zeros if that is NULL. */
void *device_copy(struct pgb_backend *backend, const void *host, size_t bytes);

/* A copy on the host of the planes that `rows` has, with each row's bytes. */
struct pgb_rows fetch_rows(struct pgb_backend *backend, const struct pgb_rows *rows);
void free_rows(struct pgb_rows *rows);

/* The next number of a seeded sequence, below `bound`. */
uint32_t random_below(uint64_t *state, uint32_t bound);

/* Features take every field width in turn, and every third has missing values. Labels and weights
 * are small whole numbers, so that a first tree's sums are exact in any arithmetic. */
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

/* Writes the table as CSV in the test's own folder, and packs that. */
void write_csv(const struct table *table, const char *path);
void pack_table(const struct table *table, const char *settings, const char *path);
pgb_data *open_table(const struct table *table, const char *settings, const pgb_data *like);

/* The caller frees the predictions. */
float *predict_table(pgb_predictor *predictor, const struct table *table);

struct bytes {
    char *at;
    size_t count;
};

struct bytes read_file(const char *path);
void write_file(const char *path, const void *bytes, size_t count);
bool same_files(const char *a, const char *b);
int entries_in(const char *path);

/* Runs every round of a started trainer. */
pgb_model *finish_training(pgb_trainer *trainer);

#endif
