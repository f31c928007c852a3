/* The table of settings, for the terminal and the page. */
#include <math.h>

#include "report.h"

const char TABLE_NOTE[] =
    "Figures are means over the seeds, and sd is their standard deviation. \"worse by\" is against "
    "the\n"
    "baseline with the same other options. Memory is the peak of each run's own plan.";

enum figure {
    METRIC,
    METRIC_DEVIATION,
    SHORTFALL,
    SECONDS,
    SECONDS_DEVIATION,
    PASSES,
    GPU_MEMORY,
    HOST_MEMORY,
    RUNS,
    FIGURE_COUNT,
};

static const char *const HEADINGS[FIGURE_COUNT] = {
    [METRIC] = "metric",         [METRIC_DEVIATION] = "sd",     [SHORTFALL] = "worse by",
    [SECONDS] = "seconds",       [SECONDS_DEVIATION] = "sd",    [PASSES] = "passes",
    [GPU_MEMORY] = "GPU memory", [HOST_MEMORY] = "host memory", [RUNS] = "runs",
};

/* With as many decimals as give `typical` that many digits, so that a column's points line up. */
static const char *number_cell(double number, double typical, int digits, struct arena *arena)
{
    if (isnan(number))
        return "nan";
    const double power = isnormal(typical) ? floor(log10(fabs(typical))) : 0;
    if (power < -5 || fabs(number) >= 1e10)
        return format(arena, "%.*g", digits, number);
    return format(arena, "%.*f", (int)fmax(digits - 1 - power, 0), number);
}

/* "" where there is nothing to say. */
static const char *figure_cell(const struct sweep *sweep, const struct setting *setting,
                               enum figure figure, struct arena *arena)
{
    const struct summary *summary = &setting->summary;
    if (figure == RUNS && summary->finished < summary->asked)
        return format(arena, "%zu of %zu", summary->finished, summary->asked);
    if (!summary->first)
        return figure == METRIC && summary->failure ? "failed" : "";
    const double metric = (sweep->choice ? sweep->choice : setting)->summary.metric.mean;
    const double seconds = (sweep->choice ? sweep->choice : setting)->summary.seconds.mean;
    const double worse = shortfall(sweep, setting, setting->baseline);
    const bool several = summary->finished > 1;
    switch (figure) {
    case METRIC:
        return number_cell(summary->metric.mean, metric, 5, arena);
    case METRIC_DEVIATION:
        return several ? number_cell(summary->metric.deviation, metric, 5, arena) : "";
    case SHORTFALL:
        return is_baseline(setting) || isnan(worse)
                   ? ""
                   : format(arena, fabs(worse) < 1e3 ? "%.2f%%" : "%.2g%%", 100 * worse);
    case SECONDS:
        return number_cell(summary->seconds.mean, seconds, 3, arena);
    case SECONDS_DEVIATION:
        return several ? number_cell(summary->seconds.deviation, seconds, 3, arena) : "";
    case PASSES:
        return format(arena, "%.0f", summary->passes.mean);
    case GPU_MEMORY:
        return summary->gpu_bytes ? format(arena, "%s", size_text(summary->gpu_bytes).text) : "";
    case HOST_MEMORY:
        return format(arena, "%s", size_text(summary->host_bytes).text);
    default:
        return format(arena, "%zu", summary->finished);
    }
}

static const char *axis_cell(const struct setting *setting, size_t axis, struct arena *arena)
{
    const char *value = setting->values[axis];
    if (!value)
        return axis == AXIS_SUBSAMPLE ? "baseline" : "";
    if (axis == AXIS_SUBSAMPLE && same_text(value, "auto") && setting->summary.first)
        return format(arena, "auto=%s", number_text(rate_of(setting)).text);
    return *value ? value : "unset";
}

static const char **next_column(struct table *table, const char *heading)
{
    const char **column = &table->cells[table->columns++ * table->rows];
    column[0] = heading;
    return column;
}

static void add_figures(const struct sweep *sweep, struct table *table, struct arena *arena)
{
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const char **column = next_column(
            table, figure == METRIC && sweep->metrics ? deciding_metric(sweep) : HEADINGS[figure]);
        bool empty = true;
        for (size_t row = 1; row < table->rows; row++) {
            column[row] = figure_cell(sweep, table->settings[row], figure, arena);
            empty &= !*column[row];
        }
        table->columns -= empty;
    }
}

struct table make_table(const struct sweep *sweep, struct arena *arena)
{
    struct table table = {
        .settings = allocate(arena, sweep->setting_count + 1, sizeof(struct setting *)), .rows = 1};
    for (size_t i = 0; i < sweep->setting_count; i++)
        if (sweep->settings[i].summary.asked > 0)
            table.settings[table.rows++] = &sweep->settings[i];
    table.cells = allocate(arena, (sweep->axis_count + FIGURE_COUNT) * table.rows, sizeof(char *));
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const size_t axis = axis_at(sweep, place);
        if (axis != AXIS_SUBSAMPLE && !axis_varies(sweep, axis))
            continue;
        const char **column = next_column(
            &table, format(arena, "%s", flag_text(sweep->axes[axis].param.name).text + 2));
        for (size_t row = 1; row < table.rows; row++)
            column[row] = axis_cell(table.settings[row], axis, arena);
    }
    table.axis_columns = table.columns;
    add_figures(sweep, &table, arena);
    return table;
}

void print_table(const struct sweep *sweep)
{
    const struct table table = make_table(sweep, sweep->arena);
    int *widths = allocate(sweep->arena, table.columns, sizeof *widths);
    for (size_t i = 0; i < table.columns * table.rows; i++)
        if ((int)strlen(table.cells[i]) > widths[i / table.rows])
            widths[i / table.rows] = (int)strlen(table.cells[i]);
    for (size_t row = 0; row < table.rows; row++) {
        putchar(row > 0 && table.settings[row] == sweep->choice ? '*' : ' ');
        for (size_t column = 0; column < table.columns; column++)
            printf(column < table.axis_columns ? "%s%-*s" : "%s%*s", column ? "  " : " ",
                   widths[column], table.cells[column * table.rows + row]);
        putchar('\n');
    }
    printf("\n%s\n", TABLE_NOTE);
}
