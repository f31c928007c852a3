/* Every parameter's value, already parsed and range-checked. table.c declares them. */
#ifndef PGB_PARAMS_PARAMS_H
#define PGB_PARAMS_PARAMS_H

#include "base/error.h"
#include "math/loss.h"

enum pgb_header {
    PGB_HEADER_AUTO,
    PGB_HEADER_YES,
    PGB_HEADER_NO,
};

enum pgb_prediction {
    PGB_PREDICT_VALUE,
    PGB_PREDICT_MARGIN,
};

/* A device is one of these, or a CUDA device's number. */
enum {
    PGB_DEVICE_AUTO = -2,
    PGB_DEVICE_CPU = -1,
};

struct pgb_choices {
    unsigned count;
    int items[PGB_METRIC_COUNT];
};

struct pgb_log {
    pgb_log_fn *write;
    void *context;
};

/* The heap strings, apart so that the rest can be copied by assignment. NULL where not given. */
struct pgb_texts {
    char *label;
    char *weight;
    char *drop;
    char *like;
    char *scratch;
};

/* A parameter with no default is 0 until it is given, or NaN if it is a real. */
struct pgb_params {
    struct pgb_texts text;
    struct pgb_log log;

    uint64_t rows;
    uint64_t features;

    int header;
    int delimiter;
    uint64_t max_bin;
    uint64_t page_size;

    int objective;
    uint64_t num_class;
    double base_score;
    struct pgb_choices eval_metric;
    uint64_t rounds;
    uint64_t max_depth;
    double eta;
    double lambda;
    double alpha;
    double gamma;
    double min_child_weight;
    double subsample; /* NaN for auto */
    int sampler;
    uint64_t seed;

    int output;

    int device;
    uint64_t gpu_memory;
    uint64_t host_memory;
    uint64_t threads;
};

/* The given value, or the one that suits this machine now. */
unsigned pgb_params_threads(const struct pgb_params *params);
uint64_t pgb_params_host_budget(const struct pgb_params *params);

/* The character between cells, or 0 to detect it. */
char pgb_params_delimiter(const struct pgb_params *params);

__attribute__((format(printf, 2, 3))) void pgb_note(const struct pgb_log *log, const char *format,
                                                    ...);

#endif
