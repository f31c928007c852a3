/* Writes and reads each finished run's result file, and collects the results into runs.csv and
 * curves.csv. */
#include <inttypes.h>

#include "sweep.h"

static const char COST_HEADINGS[] = "seconds passes ";

struct short_text run_file(const struct run *run, const char *extension)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%s/%016" PRIx64 "-%s.%s", RUNS_FOLDER, run->setting->id,
             run->seed, extension);
    return name;
}

/* Marks `run` as finished, and takes its totals from its learning curve. */
static void finish_run(const struct sweep *sweep, struct run *run, const double *curve)
{
    const size_t width = curve_width(sweep);
    run->totals = allocate(sweep->arena, width, sizeof *run->totals);
    for (size_t column = 0; column < width; column++) {
        const uint64_t round = column < COLUMN_FIRST_METRIC ? run->rounds_done : run->rounds_kept;
        run->totals[column] = curve[(round - 1) * width + column];
    }
    run->state = RUN_FINISHED;
}

/* The contents of a run's result file. The file is written after the run's model, so its presence
 * means that the model exists too. For example:
 *
 *     subsample 0.1 rounds 2 kept 2 gpu_bytes 0 host_bytes 1048576 higher_is_better 0
 *     seconds passes valid-logloss
 *     0.25 1 0.61
 *     0.5 2 0.58
 */
struct result {
    struct run run;
    bool higher_is_better;
    char *metrics; /* the metrics' names, separated by spaces */
    const double *curve;
};

static void write_result(FILE *to, const struct sweep *sweep, const void *context)
{
    const struct result *result = context;
    const struct run *run = &result->run;
    const size_t width = curve_width(sweep);
    fprintf(to,
            "subsample %s rounds %" PRIu64 " kept %" PRIu64 " gpu_bytes %" PRIu64
            " host_bytes %" PRIu64 " higher_is_better %d\n%s",
            number_text(run->rate).text, run->rounds_done, run->rounds_kept, run->gpu_bytes,
            run->host_bytes, sweep->higher_is_better, COST_HEADINGS);
    for (size_t i = 0; i < sweep->metric_count; i++)
        fprintf(to, "%s%c", sweep->metrics[i], i + 1 < sweep->metric_count ? ' ' : '\n');
    for (size_t i = 0; i < run->rounds_done * width; i++)
        fprintf(to, "%s%c", number_text(result->curve[i]).text, (i + 1) % width ? ' ' : '\n');
}

pgb_status save_result(const struct sweep *sweep, struct run *run, const double *curve,
                       pgb_error *error)
{
    const struct result result = {.run = *run, .curve = curve};
    const pgb_status status =
        write_in_folder(sweep, run_file(run, "txt").text, write_result, &result, error);
    if (status == PGB_OK)
        finish_run(sweep, run, curve);
    return status;
}

/* Parses "`name` NUMBER" at `*rest` and advances past it. The number must be from 0 to 2^62. On an
 * error, sets `*rest` to NULL and returns 0. */
static double read_field(char **rest, const char *name)
{
    const char *found = strsep(rest, " ");
    const char *digits = strsep(rest, " \n");
    const double number = digits && same_text(found, name) ? parse_number(digits) : NAN;
    if (number >= 0 && number <= 0x1p62)
        return number;
    *rest = NULL;
    return 0;
}

static size_t count_words(const char *text)
{
    size_t count = 1;
    for (; *text; text++)
        count += *text == ' ';
    return count;
}

/* Parses `rest` as exactly `count` numbers. Returns NULL if it holds anything else. */
static const double *read_numbers(char *rest, size_t count, struct arena *arena)
{
    double *numbers = allocate(arena, count, sizeof *numbers);
    for (size_t i = 0; i < count && rest; i++) {
        const char *word = strsep(&rest, " \n");
        numbers[i] = parse_number(word);
        if (isnan(numbers[i]) && !strstr(word, "nan"))
            return NULL;
    }
    return same_text(rest, "") ? numbers : NULL;
}

/* Parses the text of a result file. The returned `curve` is NULL if the text is NULL or malformed,
 * or has a different number of metrics than the sweep. */
static struct result read_result(const struct sweep *sweep, const struct run *run, char *rest,
                                 struct arena *arena)
{
    struct result result = {.run = *run};
    result.run.rate = read_field(&rest, "subsample");
    const uint64_t rounds = result.run.rounds_done = (uint64_t)read_field(&rest, "rounds");
    const uint64_t kept = result.run.rounds_kept = (uint64_t)read_field(&rest, "kept");
    result.run.gpu_bytes = (uint64_t)read_field(&rest, "gpu_bytes");
    result.run.host_bytes = (uint64_t)read_field(&rest, "host_bytes");
    result.higher_is_better = read_field(&rest, "higher_is_better") != 0;
    char *heading = strsep(&rest, "\n");
    if (!heading || !rest || strncmp(heading, COST_HEADINGS, strlen(COST_HEADINGS)) != 0)
        return result;
    result.metrics = heading + strlen(COST_HEADINGS);
    const size_t width = count_words(heading);
    if (kept >= 1 && kept <= rounds && rounds <= strlen(rest) / width &&
        (!sweep->metrics || width == curve_width(sweep)))
        result.curve = read_numbers(rest, rounds * width, arena);
    return result;
}

static void set_sweep_metrics(struct sweep *sweep, struct result *result)
{
    sweep->higher_is_better = result->higher_is_better;
    sweep->metric_count = count_words(result->metrics);
    sweep->metrics = allocate(sweep->arena, sweep->metric_count, sizeof *sweep->metrics);
    for (size_t i = 0; i < sweep->metric_count; i++)
        sweep->metrics[i] = format(sweep->arena, "%s", strsep(&result->metrics, " "));
}

void load_results(struct sweep *sweep)
{
    for (struct run *run = sweep->runs; run < sweep->runs + sweep->run_count; run++) {
        struct arena arena = {0};
        char *text = read_in_folder(sweep, run_file(run, "txt").text, &arena);
        struct result result = read_result(sweep, run, text, &arena);
        if (result.curve && !sweep->metrics)
            set_sweep_metrics(sweep, &result);
        if (result.curve) {
            *run = result.run;
            finish_run(sweep, run, result.curve);
        } else if (text && !sweep->quiet) {
            fprintf(stderr, "%s/%s is damaged, so its run does not count as finished\n",
                    sweep->folder, run_file(run, "txt").text);
        }
        close_arena(&arena);
    }
}

const double *load_curve(const struct sweep *sweep, const struct run *run, struct arena *arena)
{
    char *text = read_in_folder(sweep, run_file(run, "txt").text, arena);
    const struct result result = read_result(sweep, run, text, arena);
    return result.run.rounds_done == run->rounds_done ? result.curve : NULL;
}

/* Writes a quoted CSV cell. Text that starts like a formula gets a leading apostrophe, so that a
 * spreadsheet does not evaluate it. */
static void put_text(FILE *to, const char *text)
{
    fputs(strchr("=+-@\t\r", *text) ? "\"'" : "\"", to);
    for (; *text; text++)
        fprintf(to, *text == '"' ? "\"%c" : "%c", *text);
    fputc('"', to);
}

static bool has_column(const struct sweep *sweep, size_t axis)
{
    const struct axis *own = &sweep->axes[axis];
    return axis == AXIS_SUBSAMPLE || axis == AXIS_SAMPLER || axis == AXIS_TREES_PER_PASS ||
           axis == AXIS_REFIT || own->count > 1 || (own->param.is_scalar && own->given);
}

static const char *value_of(const struct setting *setting, size_t axis)
{
    static const char *const unsampled[SAMPLING_AXES] = {
        [AXIS_SUBSAMPLE] = "1", [AXIS_TREES_PER_PASS] = "1", [AXIS_REFIT] = "",
        [AXIS_TOP_RATE] = "",   [AXIS_HESSIAN_WEIGHT] = "",  [AXIS_SAMPLER] = "none"};
    return setting->values[axis] ? setting->values[axis] : unsampled[axis];
}

/* Writes the cells that identify `run`: its parameter values and seed. If `run` is NULL, writes the
 * headings of those columns. */
static void put_key(FILE *to, const struct sweep *sweep, const struct run *run)
{
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const size_t axis = axis_at(sweep, place);
        if (has_column(sweep, axis))
            fprintf(to, "%s,", run ? value_of(run->setting, axis) : sweep->axes[axis].param.name);
    }
    fputs(run ? run->seed : "seed", to);
}

static void put_figure_headings(FILE *to, const struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->metric_count; i++)
        fprintf(to, ",%s", sweep->metrics[i]);
    fputs(",seconds,passes", to);
}

static void put_figures(FILE *to, const struct sweep *sweep, const double *row)
{
    for (size_t column = COLUMN_FIRST_METRIC; column < curve_width(sweep); column++)
        fprintf(to, ",%s", number_text(row[column]).text);
    fprintf(to, ",%.6f,%.0f", row[COLUMN_SECONDS], row[COLUMN_PASSES]);
}

static void put_run(FILE *to, const struct sweep *sweep, const struct run *run)
{
    put_key(to, sweep, run);
    if (run->state == RUN_FINISHED) {
        put_figures(to, sweep, run->totals);
        fprintf(to, ",%s,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%s,",
                number_text(run->rate).text, run->rounds_done, run->rounds_kept, run->gpu_bytes,
                run->host_bytes, run_file(run, "json").text);
    } else {
        for (size_t column = 0; column < curve_width(sweep); column++)
            fputc(',', to);
        fputs(",,,,,,,", to);
        put_text(to, run->failure);
    }
    fputc('\n', to);
}

void write_runs_csv(FILE *to, const struct sweep *sweep, const void *context)
{
    put_key(to, sweep, NULL);
    put_figure_headings(to, sweep);
    fputs(",subsample_used,rounds_done,rounds_kept,planned_gpu_bytes,planned_host_bytes,model,"
          "error\n",
          to);
    for (const struct run *run = sweep->runs; run < sweep->runs + sweep->run_count; run++)
        if (run->state == RUN_FINISHED || run->state == RUN_FAILED)
            put_run(to, sweep, run);
}

void write_curves_csv(FILE *to, const struct sweep *sweep, const void *context)
{
    put_key(to, sweep, NULL);
    fputs(",round", to);
    put_figure_headings(to, sweep);
    fputc('\n', to);
    for (const struct run *run = sweep->runs; run < sweep->runs + sweep->run_count; run++) {
        struct arena arena = {0};
        const double *curve = run->state == RUN_FINISHED ? load_curve(sweep, run, &arena) : NULL;
        for (uint64_t round = 0; curve && round < run->rounds_done; round++) {
            put_key(to, sweep, run);
            fprintf(to, ",%" PRIu64, round + 1);
            put_figures(to, sweep, &curve[round * curve_width(sweep)]);
            fputc('\n', to);
        }
        close_arena(&arena);
    }
}
