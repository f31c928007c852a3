/* runs.csv and curves.csv. */
#include <inttypes.h>

#include "report.h"

/* A spreadsheet would run a cell that starts as a formula does. */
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
           own->count > 1 || (own->param.is_scalar && own->given);
}

static const char *value_of(const struct setting *setting, size_t axis)
{
    static const char *const unsampled[SAMPLING_AXES] = {[AXIS_SUBSAMPLE] = "1",
                                                         [AXIS_TREES_PER_PASS] = "1",
                                                         [AXIS_TOP_RATE] = "",
                                                         [AXIS_HESSIAN_WEIGHT] = "",
                                                         [AXIS_SAMPLER] = "none"};
    return setting->values[axis] ? setting->values[axis] : unsampled[axis];
}

/* The cells that say which run a row is of; with no run, their headings. */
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
