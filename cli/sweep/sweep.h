/* The sweep command. Each parameter is an axis, a setting takes a value from each, and a run is a
 * setting with a seed. Start at run_sweep in sweep.c. */
#ifndef PGB_CLI_SWEEP_H
#define PGB_CLI_SWEEP_H

#include <math.h>

#include "../cli.h"
#include "arena.h"

/* The axes that are known by name. They come first, and vary fastest. */
enum {
    AXIS_SUBSAMPLE,
    AXIS_TREES_PER_PASS,
    AXIS_TOP_RATE,
    AXIS_HESSIAN_WEIGHT,
    AXIS_SAMPLER,
    SAMPLING_AXES,
};

struct value {
    const char *text; /* in one spelling; "" is unset */
    bool asked;       /* by this call, and not only by an earlier one in the same folder */
};

struct axis {
    pgb_param_info param;
    const char *unset; /* the value when the option is left out */
    bool given;
    struct value *values;
    size_t count;
};

enum run_state {
    RUN_UNASKED,
    RUN_PENDING,
    RUN_FINISHED,
    RUN_FAILED,
};

struct run {
    struct setting *setting;
    const char *seed;
    enum run_state state;
    const char *failure;
    double rate; /* its subsample, as auto chose it */
    uint64_t rounds_done;
    uint64_t rounds_kept;
    uint64_t gpu_bytes;
    uint64_t host_bytes;
    double *totals; /* a row of its curve: the last round's costs, and the kept round's metrics */
};

/* A curve has a row of these for each round. The costs are from the run's start. */
enum {
    COLUMN_SECONDS,
    COLUMN_PASSES,
    COLUMN_FIRST_METRIC,
};

/* Over a setting's finished runs. */
struct statistic {
    double mean;
    double deviation; /* the sample's; NaN for one run */
};

struct summary {
    size_t asked;
    size_t finished;
    const struct run *first; /* that finished, or NULL */
    const char *failure;     /* of the first that failed, or NULL */
    struct statistic metric;
    struct statistic seconds;
    struct statistic passes;
    uint64_t gpu_bytes;
    uint64_t host_bytes;
};

struct setting {
    const char **values; /* an axis each; NULL for one that does not apply */
    uint64_t id;         /* the same whatever else is swept */
    bool asked;
    const struct setting *baseline;
    const struct packing *packing; /* once a pending run has needed it */
    struct run *runs;              /* a seed each */
    struct summary summary;
};

/* The data, as some of the settings need it packed. */
struct packing {
    struct packing *next;
    const struct setting *first;
    struct sets sets;
    pgb_status status; /* a failure is kept too, since it may have taken as long */
    pgb_error error;
};

/* The training data, a validation set, or the model that the rounds are added to. */
struct input {
    const char *role;
    const char *name;
    const char *digest;
};

struct sweep {
    const struct call *call;
    struct arena *arena;
    bool quiet;
    double tolerance;

    struct axis *axes;
    size_t axis_count;
    struct axis seeds;
    struct setting *settings;
    size_t setting_count;
    struct run *runs; /* setting after setting */
    size_t run_count;

    struct input *inputs;
    size_t input_count;
    struct packing *packings;
    const char *folder;
    const char *manifest; /* as earlier calls left it; NULL if they finished no run */
    int lock;             /* the folder's descriptor, or -1 while there is no folder */

    /* Known once a run has finished. The last metric decides. */
    const char **metrics;
    size_t metric_count;
    bool higher_is_better;

    const struct setting *reference; /* the best baseline, or NULL */
    const struct setting *choice;    /* the fastest within the tolerance of that */
};

static inline bool is_baseline(const struct setting *setting)
{
    return setting->baseline == setting;
}

/* That of the first finished run, which the pasted command repeats; NaN if there is none. */
static inline double rate_of(const struct setting *setting)
{
    return setting->summary.first ? setting->summary.first->rate : NAN;
}

static inline size_t curve_width(const struct sweep *sweep)
{
    return COLUMN_FIRST_METRIC + sweep->metric_count;
}

static inline const char *deciding_metric(const struct sweep *sweep)
{
    return sweep->metrics[sweep->metric_count - 1];
}

static inline bool same_text(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

/* axes.c */
pgb_status read_axes(struct sweep *sweep, pgb_error *error);
bool has_value(const struct axis *axis, const char *text);
void add_value(struct sweep *sweep, struct axis *axis, const char *text, bool asked);

/* The number that all of `text` is, or NaN. */
double number_of(const char *text);

/* Brief text that reads back as the same number. */
struct short_text number_text(double number);

/* settings.c */
pgb_status list_settings(struct sweep *sweep, pgb_error *error);

/* Whether `train` needs the option for this axis, to make the setting's run. */
bool needs_option(const struct sweep *sweep, const struct setting *setting, size_t axis);

/* The axes in the order that people read them in: the rate is last. */
size_t axis_at(const struct sweep *sweep, size_t place);
bool axis_varies(const struct sweep *sweep, size_t axis);

/* What tells the setting from the others, as "uniform, subsample 0.1". */
const char *setting_label(const struct sweep *sweep, const struct setting *setting,
                          struct arena *arena);

/* inputs.c */
pgb_status digest_inputs(struct sweep *sweep, pgb_error *error);

/* folder.c */
extern const char MANIFEST[], RUNS_FOLDER[], RUNS_CSV[], CURVES_CSV[], REPORT_PAGE[];

/* Locks the folder if there is one, and checks that it holds nothing of the user's to lose. */
pgb_status claim_folder(struct sweep *sweep, pgb_error *error);
pgb_status create_folder(struct sweep *sweep, pgb_error *error);
bool folder_has_runs(const struct sweep *sweep);
pgb_status refuse_foreign(const struct sweep *sweep, const char *name, pgb_error *error);

/* NULL if the folder has no such file, and "" if it cannot be read. */
char *read_in_folder(const struct sweep *sweep, const char *name, struct arena *arena);

/* The file appears whole or not at all. */
typedef void write_fn(FILE *to, const struct sweep *sweep, const void *context);
pgb_status write_in_folder(const struct sweep *sweep, const char *name, write_fn *writer,
                           const void *context, pgb_error *error);

/* manifest.c. Refuses another sweep's folder, and adds this sweep's earlier values to the axes. */
pgb_status merge_manifest(struct sweep *sweep, pgb_error *error);
pgb_status check_same_inputs(const struct sweep *sweep, pgb_error *error);
write_fn write_manifest;

/* records.c: a finished run's file. */
struct short_text run_file(const struct run *run, const char *extension);
pgb_status save_record(const struct sweep *sweep, struct run *run, const double *curve,
                       pgb_error *error);

/* Marks the runs that have a sound record as finished. */
void load_records(struct sweep *sweep);

/* Of a finished run; NULL if its file has been damaged since. */
const double *load_curve(const struct sweep *sweep, const struct run *run, struct arena *arena);

/* run.c. `log` may be NULL. */
pgb_status make_params(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                       pgb_params **params, pgb_error *error);

/* Goes as far as the first round, or with no `sets` only takes the device, and keeps nothing. */
pgb_status try_run(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                   const struct sets *sets, pgb_error *error);
pgb_status make_run(struct sweep *sweep, struct run *run, const struct sets *sets,
                    const char *title, pgb_error *error);
double clock_seconds(void);

/* checks.c */
pgb_status check_settings(struct sweep *sweep, pgb_error *error);
pgb_status pack_and_check(struct sweep *sweep, pgb_error *error);
void fail_run(struct sweep *sweep, struct run *run, const pgb_error *error);

/* schedule.c */
pgb_status run_pending(struct sweep *sweep, pgb_error *error);

/* summary.c */
size_t count_runs(const struct sweep *sweep, enum run_state state);
void summarise(struct sweep *sweep);

/* How much worse the setting's metric is than the other's, as a share of that. */
double shortfall(const struct sweep *sweep, const struct setting *setting,
                 const struct setting *other);

#endif
