/* Summarises a sweep: each setting's statistics over its seeds, the table of results, and the
 * recommended setting. */
#include <ctype.h>

#include "sweep.h"

size_t count_runs(const struct sweep *sweep, enum run_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < sweep->run_count; i++)
        count += sweep->runs[i].state == state;
    return count;
}

/* Returns the mean and deviation of `column` over the setting's finished runs. Values are summed
 * relative to the first run's, so that identical runs give an exact mean and a deviation of 0. */
static struct statistic statistic_of(const struct sweep *sweep, const struct setting *setting,
                                     size_t column)
{
    const double count = (double)setting->summary.finished;
    const double first = setting->summary.first->totals[column];
    double sum = 0;
    double squares = 0;
    for (const struct run *run = setting->runs; run < setting->runs + sweep->seeds.count; run++) {
        const double offset = run->state == RUN_FINISHED ? run->totals[column] - first : 0;
        sum += offset;
        squares += offset * offset;
    }
    return (struct statistic){first + sum / count,
                              sqrt((squares - sum * sum / count) / (count - 1))};
}

static void summarise_setting(const struct sweep *sweep, struct setting *setting)
{
    struct summary *summary = &setting->summary;
    const struct statistic unknown = {NAN, NAN};
    *summary = (struct summary){.metric = unknown, .seconds = unknown, .passes = unknown};
    for (const struct run *run = setting->runs; run < setting->runs + sweep->seeds.count; run++) {
        summary->requested += run->state != RUN_NOT_REQUESTED;
        if (run->state == RUN_FAILED && !summary->failure)
            summary->failure = run->failure;
        if (run->state != RUN_FINISHED)
            continue;
        if (summary->finished++ == 0)
            summary->first = run;
        /* A running mean, which is exact for identical runs however many there are. */
        summary->rows_grown_on += (run->rate * (double)run->rounds_done - summary->rows_grown_on) /
                                  (double)summary->finished;
        if (run->gpu_bytes > summary->gpu_bytes)
            summary->gpu_bytes = run->gpu_bytes;
        if (run->host_bytes > summary->host_bytes)
            summary->host_bytes = run->host_bytes;
    }
    if (!summary->first)
        return;
    summary->metric = statistic_of(sweep, setting, curve_width(sweep) - 1);
    summary->seconds = statistic_of(sweep, setting, COLUMN_SECONDS);
    summary->passes = statistic_of(sweep, setting, COLUMN_PASSES);
}

double relative_loss(const struct sweep *sweep, const struct setting *setting,
                     const struct setting *other)
{
    const double excess = setting->summary.metric.mean - other->summary.metric.mean;
    if (excess == 0)
        return 0;
    return (sweep->higher_is_better ? -excess : excess) / fabs(other->summary.metric.mean);
}

/* Whether `setting` is within the tolerance of the best baseline. A --subsample auto that kept
 * every row is excluded: it only repeats its baseline. */
static bool may_be_chosen(const struct sweep *sweep, const struct setting *setting)
{
    return (is_baseline(setting) || rate_of(setting) < 1) &&
           relative_loss(sweep, setting, sweep->best_baseline) <= sweep->tolerance;
}

/* Orders settings by passes, then by the rows that trees were grown on, then by the metric. Time is
 * no guide: on an extract that fits in memory it is mostly noise, and a pass costs almost nothing.
 */
static bool is_preferred(const struct sweep *sweep, const struct setting *setting,
                         const struct setting *other)
{
    if (setting->summary.passes.mean != other->summary.passes.mean)
        return setting->summary.passes.mean < other->summary.passes.mean;
    if (setting->summary.rows_grown_on != other->summary.rows_grown_on)
        return setting->summary.rows_grown_on < other->summary.rows_grown_on;
    return relative_loss(sweep, setting, other) < 0;
}

/* Computes each setting's statistics, and picks the one with the fewest passes within the tolerance
 * of the best baseline. If each were compared with its own baseline, the smallest model would
 * always win. */
void summarise(struct sweep *sweep)
{
    struct setting *const end = sweep->settings + sweep->setting_count;
    sweep->best_baseline = NULL;
    for (struct setting *setting = sweep->settings; setting < end; setting++) {
        summarise_setting(sweep, setting);
        if (is_baseline(setting) && isfinite(setting->summary.metric.mean) &&
            (!sweep->best_baseline || relative_loss(sweep, setting, sweep->best_baseline) < 0))
            sweep->best_baseline = setting;
    }
    sweep->recommended = sweep->best_baseline;
    for (const struct setting *setting = sweep->settings; sweep->recommended && setting < end;
         setting++)
        if (may_be_chosen(sweep, setting) && is_preferred(sweep, setting, sweep->recommended))
            sweep->recommended = setting;
}

const char TABLE_NOTE[] =
    "Figures are means over the seeds, and sd is their standard deviation. \"worse by\" is against "
    "the\n"
    "baseline with the same other options. Memory is the peak of each run's own plan. Seconds "
    "play\n"
    "no part in the choice.";

enum figure {
    METRIC,
    METRIC_DEVIATION,
    SHORTFALL,
    PASSES,
    SECONDS,
    SECONDS_DEVIATION,
    GPU_MEMORY,
    HOST_MEMORY,
    RUNS,
    FIGURE_COUNT,
};

static const char *const HEADINGS[FIGURE_COUNT] = {
    [METRIC] = "metric",         [METRIC_DEVIATION] = "sd",     [SHORTFALL] = "worse by",
    [PASSES] = "passes",         [SECONDS] = "seconds",         [SECONDS_DEVIATION] = "sd",
    [GPU_MEMORY] = "GPU memory", [HOST_MEMORY] = "host memory", [RUNS] = "runs",
};

/* Formats `number` with as many decimals as show `digits` significant digits of `typical`. A column
 * passes the same `typical` for all its cells, so that their decimal points line up. */
static const char *number_cell(double number, double typical, int digits, struct arena *arena)
{
    if (isnan(number))
        return "nan";
    const double power = isnormal(typical) ? floor(log10(fabs(typical))) : 0;
    if (power < -5 || fabs(number) >= 1e10)
        return format(arena, "%.*g", digits, number);
    return format(arena, "%.*f", (int)fmax(digits - 1 - power, 0), number);
}

/* Shows a decimal only if the mean is not whole, as a fraction of a pass can decide the choice. */
static const char *passes_text(const struct setting *setting, struct arena *arena)
{
    const double passes = setting->summary.passes.mean;
    return format(arena, "%.*f", passes == trunc(passes) ? 0 : 1, passes);
}

/* Formats one result cell of a setting's row. Returns "" if the figure does not apply. */
static const char *figure_cell(const struct sweep *sweep, const struct setting *setting,
                               enum figure figure, struct arena *arena)
{
    const struct summary *summary = &setting->summary;
    if (figure == RUNS && summary->finished < summary->requested)
        return format(arena, "%zu of %zu", summary->finished, summary->requested);
    if (!summary->first)
        return figure == METRIC && summary->failure ? "failed" : "";
    const double metric = (sweep->recommended ? sweep->recommended : setting)->summary.metric.mean;
    const double seconds =
        (sweep->recommended ? sweep->recommended : setting)->summary.seconds.mean;
    const double worse = relative_loss(sweep, setting, setting->baseline);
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
    case PASSES:
        return passes_text(setting, arena);
    case SECONDS:
        return number_cell(summary->seconds.mean, seconds, 3, arena);
    case SECONDS_DEVIATION:
        return several ? number_cell(summary->seconds.deviation, seconds, 3, arena) : "";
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
        const char **column =
            next_column(table, figure == METRIC && sweep->metrics ? comparison_metric(sweep)
                                                                  : HEADINGS[figure]);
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
        if (sweep->settings[i].summary.requested > 0)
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
        putchar(row > 0 && table.settings[row] == sweep->recommended ? '*' : ' ');
        for (size_t column = 0; column < table.columns; column++)
            printf(column < table.axis_columns ? "%s%-*s" : "%s%*s", column ? "  " : " ",
                   widths[column], table.cells[column * table.rows + row]);
        putchar('\n');
    }
    printf("\n%s\n", TABLE_NOTE);
}

const char *recommendation_text(const struct sweep *sweep, struct arena *arena)
{
    const struct setting *recommended = sweep->recommended;
    const struct setting *best_baseline = sweep->best_baseline;
    if (!recommended)
        return format(arena, "No baseline has finished%s, so no setting is chosen.",
                      sweep->metrics ? " with a finite metric" : "");
    const char *label = setting_label(sweep, best_baseline, arena);
    const char *own = strchr(label, ',');
    const char *target = own ? format(arena, "the best baseline (%s)", own + 2) : "the baseline";
    if (recommended == best_baseline)
        return format(arena, "No setting with fewer passes is within %g%% of %s.",
                      100 * sweep->tolerance, target);
    const double worse = relative_loss(sweep, recommended, best_baseline);
    const char *change =
        worse == 0 ? "the same"
                   : format(arena, "%.2f%% %s", 100 * fabs(worse), worse < 0 ? "better" : "worse");
    return format(
        arena,
        "Fewest passes within %g%% of %s: %s.\nIt makes %s pass%s where that baseline makes %s, "
        "and its %s is %s.",
        100 * sweep->tolerance, target, setting_label(sweep, recommended, arena),
        passes_text(recommended, arena), recommended->summary.passes.mean == 1 ? "" : "es",
        passes_text(best_baseline, arena), comparison_metric(sweep), change);
}

/* Writes `word` as one shell argument, quoted if necessary. */
static void put_shell_word(FILE *to, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-./:,@";
    if (*word && !word[strspn(word, plain)]) {
        fputs(word, to);
        return;
    }
    fputc('\'', to);
    for (const unsigned char *byte = (const unsigned char *)word; *byte; byte++) {
        if (*byte == '\'')
            fputs("'\\''", to);
        else
            fprintf(to, iscntrl(*byte) ? "'$'\\x%02x''" : "%c", *byte);
    }
    fputc('\'', to);
}

/* Writes an option and its value for a shell. They are joined by '=' for a switch, and for a value
 * that starts with '-'. */
static void put_option(FILE *to, const char *flag, const char *value, bool is_switch)
{
    fprintf(to, " %s%c", flag, is_switch || *value == '-' ? '=' : ' ');
    put_shell_word(to, value);
}

const char *train_command(const struct sweep *sweep, struct arena *arena)
{
    const struct call *call = sweep->call;
    const struct list *valid = &call->options[OPTION_VALID];
    const struct setting *recommended = sweep->recommended;
    struct text command;
    FILE *to = start_text(&command);
    put_shell_word(to, program_invocation_name);
    fputs(" train", to);
    for (size_t i = 0; i < call->operands.count; i++) {
        fputs(*call->operands.items[i] == '-' ? " ./" : " ", to);
        put_shell_word(to, call->operands.items[i]);
    }
    for (size_t i = 0; i < valid->count; i++)
        put_option(to, "--valid", valid->items[i], false);
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const size_t axis = axis_at(sweep, place);
        const pgb_param_info *param = &sweep->axes[axis].param;
        /* Print the rate that the run used, since "auto" depends on how much memory is free. */
        const struct short_text rate = number_text(rate_of(recommended));
        if (needs_option(sweep, recommended, axis))
            put_option(to, flag_text(param->name).text,
                       axis == AXIS_SUBSAMPLE ? rate.text : recommended->values[axis],
                       param->is_switch);
    }
    if (!same_text(recommended->summary.first->seed, sweep->seeds.unset))
        put_option(to, "--seed", recommended->summary.first->seed, false);
    put_option(to, "-o", format(arena, "%s/model.json", sweep->folder), false);
    return finish_text(&command, arena);
}
