/* The sweep command, a grid search. Each training parameter is an axis with a list of values. A
 * setting is one combination of values, and a run is a setting trained with one seed. A setting's
 * baseline is the same setting without row sampling. Start reading at run_sweep in sweep.c. */
#ifndef PGB_CLI_SWEEP_H
#define PGB_CLI_SWEEP_H

#include <math.h>

#include "../cli.h"

/* Indices of the sampling parameters in `sweep.axes`. They come first, and vary fastest. */
enum {
    AXIS_SUBSAMPLE,
    AXIS_TREES_PER_PASS,
    AXIS_REFIT,
    AXIS_TOP_RATE,
    AXIS_HESSIAN_WEIGHT,
    AXIS_SAMPLER,
    SAMPLING_AXES,
};

struct value {
    const char *text; /* in canonical form; "" means that the parameter is unset */
    bool requested;   /* false if only an earlier sweep in the same folder listed the value */
};

/* One training parameter, and the values to try for it. */
struct axis {
    pgb_param_info param;
    const char *unset; /* the value when the option is left out */
    bool given;        /* whether the option is on the command line */
    struct value *values;
    size_t count;
};

enum run_state {
    RUN_NOT_REQUESTED, /* in the grid only through an earlier sweep's values, and not to be run */
    RUN_PENDING,
    RUN_FINISHED,
    RUN_FAILED,
};

struct run {
    struct setting *setting;
    const char *seed;
    enum run_state state;
    const char *failure;
    double rate; /* the subsample rate used, with "auto" resolved to a number */
    uint64_t rounds_done;
    uint64_t rounds_kept;
    uint64_t gpu_bytes;
    uint64_t host_bytes;
    double *totals; /* a curve row: total seconds and passes, and the saved model's metrics */
};

/* Columns of a run's learning curve, which has one row per round. Seconds and passes over the data
 * are cumulative. The metrics follow them. */
enum {
    COLUMN_SECONDS,
    COLUMN_PASSES,
    COLUMN_FIRST_METRIC,
};

/* The mean and the sample standard deviation of one quantity over a setting's finished runs. */
struct statistic {
    double mean;
    double deviation; /* NaN if there is only one run */
};

/* A setting's results, aggregated over its seeds. */
struct summary {
    size_t requested;
    size_t finished;
    const struct run *first; /* the first finished run, or NULL */
    const char *failure;     /* the first failed run's message, or NULL */
    struct statistic metric;
    struct statistic seconds;
    struct statistic passes;
    double rows_grown_on; /* the mean of rate * rounds, so in multiples of the data's rows */
    uint64_t gpu_bytes;
    uint64_t host_bytes;
};

struct setting {
    const char **values; /* one per axis; NULL where the parameter does not apply */
    uint64_t id;         /* hash of the non-default values; names the runs' files */
    bool requested;
    const struct setting *baseline;
    const struct packed_data *packed; /* the packed data to train on; NULL if no run needs it */
    struct run *runs;                 /* one per seed */
    struct summary summary;
};

/* The data sets, packed once and shared by all settings with the same packing parameters. */
struct packed_data {
    struct packed_data *next;
    const struct setting *first;
    struct datasets datasets;
    pgb_status status; /* a failure is cached too, since repeating it may be slow */
    pgb_error error;
};

/* An input (training data, a validation set or the initial model), and its checksum. */
struct input {
    const char *role;
    const char *name;
    const char *checksum;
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
    struct run *runs; /* indexed [setting][seed] */
    size_t run_count;

    struct input *inputs;
    size_t input_count;
    struct packed_data *packed_data;
    const char *folder;
    const char *manifest; /* the text of sweep.txt; NULL if the folder has no finished run */
    int lock;             /* the locked folder's file descriptor, or -1 until the folder exists */

    /* Metric names; NULL until a run reports them. Settings are compared by the last metric. */
    const char **metrics;
    size_t metric_count;
    bool higher_is_better;

    const struct setting *best_baseline; /* the baseline with the best metric, or NULL */
    const struct setting *recommended;   /* has the fewest passes within the tolerance of that */
};

static inline bool is_baseline(const struct setting *setting)
{
    return setting->baseline == setting;
}

/* Returns the subsample rate of the setting's first finished run, or NaN if there is none. */
static inline double rate_of(const struct setting *setting)
{
    return setting->summary.first ? setting->summary.first->rate : NAN;
}

static inline size_t curve_width(const struct sweep *sweep)
{
    return COLUMN_FIRST_METRIC + sweep->metric_count;
}

static inline const char *comparison_metric(const struct sweep *sweep)
{
    return sweep->metrics[sweep->metric_count - 1];
}

static inline bool same_text(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

/* grid.c: the axes, settings and runs that the command line asks for. */
pgb_status read_axes(struct sweep *sweep, pgb_error *error);
pgb_status list_settings(struct sweep *sweep, pgb_error *error);

/* Whether `text` names the several devices of each run, as cuda:0,1 does, and so is one value. */
bool is_device_list(struct sweep *sweep, const struct axis *axis, const char *text);
bool has_value(const struct axis *axis, const char *text);
void add_value(struct sweep *sweep, struct axis *axis, const char *text, bool requested);

/* Parses `text` as a number. Returns NaN unless the whole string is one. */
double parse_number(const char *text);

/* Formats `number` with just enough digits to parse back exactly. */
struct short_text number_text(double number);

/* Whether the parameter of `axis` must be set explicitly to train `setting`. */
bool needs_option(const struct sweep *sweep, const struct setting *setting, size_t axis);

/* Returns the index of the axis that is displayed at position `place`. Subsample is shown last. */
size_t axis_at(const struct sweep *sweep, size_t place);
bool axis_varies(const struct sweep *sweep, size_t axis);

/* Returns the values that distinguish `setting` as a label, such as "uniform, subsample 0.1". */
const char *setting_label(const struct sweep *sweep, const struct setting *setting,
                          struct arena *arena);

/* folder.c: the output folder and its manifest. */
extern const char RUNS_FOLDER[], RUNS_CSV[], CURVES_CSV[], REPORT_HTML[];

/* Locks the output folder if it exists, and checks that no file of the user's would be lost. */
pgb_status open_folder(struct sweep *sweep, pgb_error *error);
pgb_status create_folder(struct sweep *sweep, pgb_error *error);

/* Reads a file in the output folder. Returns NULL if it is absent, and "" if it is unreadable. */
char *read_in_folder(const struct sweep *sweep, const char *name, struct arena *arena);

/* Writes a file in the output folder atomically, with the contents that `writer` prints. */
typedef void write_fn(FILE *to, const struct sweep *sweep, const void *context);
pgb_status write_in_folder(const struct sweep *sweep, const char *name, write_fn *writer,
                           const void *context, pgb_error *error);

/* Adds the values that earlier sweeps in this folder tried to the axes. Fails if those sweeps had
 * another version of pageboost, other defaults or other fixed options. */
pgb_status merge_manifest(struct sweep *sweep, pgb_error *error);

/* Checksums the inputs, and fails if they differ from those of earlier sweeps in this folder. */
pgb_status check_same_inputs(struct sweep *sweep, pgb_error *error);

/* results.c: each finished run's result file, and the CSV files. */
write_fn write_runs_csv, write_curves_csv;
struct short_text run_file(const struct run *run, const char *extension);
pgb_status save_result(const struct sweep *sweep, struct run *run, const double *curve,
                       pgb_error *error);

/* Marks as finished each run for which an earlier sweep left a valid result file. */
void load_results(struct sweep *sweep);

/* Reads a finished run's learning curve from its result file. Returns NULL if that is damaged. */
const double *load_curve(const struct sweep *sweep, const struct run *run, struct arena *arena);

/* run.c: training the runs. */
pgb_status run_pending(struct sweep *sweep, pgb_error *error);
void fail_run(struct sweep *sweep, struct run *run, const pgb_error *error);

/* Creates the library parameters for `run`. `log` may be NULL. */
pgb_status make_params(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                       pgb_params **params, pgb_error *error);

/* Trains one round of `run` and discards the result. If `datasets` is NULL, only creates the
 * trainer, which checks the parameters and opens the device. */
pgb_status try_run(const struct sweep *sweep, const struct run *run, pgb_log_fn *log,
                   const struct datasets *datasets, pgb_error *error);

/* sweep.c. Recomputes the summaries, and rewrites runs.csv, curves.csv and report.html. */
pgb_status write_reports(struct sweep *sweep, pgb_error *error);

/* summary.c: statistics for each setting, the recommended setting, and the table of results. */
size_t count_runs(const struct sweep *sweep, enum run_state state);
void summarise(struct sweep *sweep);

/* Returns the relative amount by which the mean metric of `setting` is worse than that of `other`:
 * 0.01 is 1% worse, and a negative number is better. */
double relative_loss(const struct sweep *sweep, const struct setting *setting,
                     const struct setting *other);

/* The table of results. Row 0 holds the headings, and each other row is a setting that has runs. */
struct table {
    const struct setting **settings; /* one per row; NULL for row 0 */
    const char **cells;              /* indexed [column][row] */
    size_t rows;
    size_t columns;
    size_t axis_columns; /* how many of the leading columns hold parameter values */
};

extern const char TABLE_NOTE[];

struct table make_table(const struct sweep *sweep, struct arena *arena);
void print_table(const struct sweep *sweep);

/* These return the recommended setting as a sentence, and as a `train` command for a shell. */
const char *recommendation_text(const struct sweep *sweep, struct arena *arena);
const char *train_command(const struct sweep *sweep, struct arena *arena);

/* html.c and plots.c: report.html. */
write_fn write_html_report;

/* How a setting is drawn in the plots. Settings that differ only in subsample rate form a series,
 * and usually share a colour. */
struct marker {
    const char *colour;
    const char *shape;     /* an SVG path around the origin */
    bool hollow;           /* draws an outlined marker, and dashed lines */
    bool continues_series; /* whether the previous table row is in the same series */
};

/* The state for writing report.html. Every element that shows the setting in table row N has the
 * CSS class "sN". */
struct html_report {
    FILE *to;
    const struct sweep *sweep;
    struct arena *arena;
    struct table table;
    struct marker *markers; /* one per table row */
};

void put_escaped(FILE *to, const char *text);
void put_marker(FILE *to, const struct marker *marker, double x, double y);
void put_plots(const struct html_report *report);

#endif
