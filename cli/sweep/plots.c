/* Draws the SVG plots of report.html: the validation metric against passes over the data,
 * subsample rate and time. */
#include <stdlib.h>

#include "sweep.h"

enum {
    MAX_TICKS = 16,
    X_SUBSAMPLE = COLUMN_FIRST_METRIC, /* an x axis that is not a column of the learning curve */
};

/* One axis of a plot: its range of values, the pixels that they map to, and its ticks. */
struct scale {
    double low; /* NaN until include_value is first called */
    double high;
    bool logarithmic;
    bool starts_at_zero;
    double low_pixel;
    double high_pixel;
    double ticks[MAX_TICKS];
    size_t tick_count;
};

/* Plot sizes, in pixels. */
enum {
    NARROW = 490,
    WIDE = 1000,
    HEIGHT = 360,
    CURVE_STEP = 2, /* a curve skips points that are closer together than this */
    LEFT = 76,      /* the four margins */
    RIGHT = 14,
    TOP = 12,
    BOTTOM = 46,
};

/* One of the report's plots. The y axis is always the metric that settings are compared by. */
struct plot_kind {
    const char *title;
    size_t x_column; /* the x axis: COLUMN_SECONDS, COLUMN_PASSES or X_SUBSAMPLE */
    bool has_curves;
    int width;
};

struct plot {
    const struct html_report *report;
    const struct plot_kind *kind;
    struct scale x;
    struct scale y;
};

struct point {
    double x;
    double y;
};

static const double MARGIN = 0.06;
static const double MULTIPLES[] = {1, 2, 5, 10};

static void include_value(struct scale *scale, double value)
{
    if (!isfinite(value))
        return;
    scale->low = fmin(scale->low, value);
    scale->high = fmax(scale->high, value);
}

static void add_tick(struct scale *scale, double value)
{
    if (value >= scale->low && value <= scale->high && scale->tick_count < MAX_TICKS)
        scale->ticks[scale->tick_count++] = value + 0.0; /* adding 0.0 turns -0 into 0 */
}

static double round_step(double least)
{
    const double power = pow(10, floor(log10(least)));
    size_t i = 0;
    while (i + 1 < COUNT_OF(MULTIPLES) && MULTIPLES[i] * power < least)
        i++;
    return MULTIPLES[i] * power;
}

static void finish_linear_scale(struct scale *scale, double max_ticks)
{
    if (scale->starts_at_zero)
        scale->low = 0;
    const double size = fmax(fabs(scale->low), fabs(scale->high));
    const double span = scale->high - scale->low;
    const double margin = span > size * 1e-6 ? span * MARGIN : size > 0 ? size * MARGIN : 1;
    scale->low -= scale->starts_at_zero ? 0 : margin;
    scale->high += margin;
    const double step = round_step((scale->high - scale->low) / max_ticks);
    for (int i = 0; i < MAX_TICKS; i++)
        add_tick(scale, (ceil(scale->low / step) + i) * step);
}

static void finish_log_scale(struct scale *scale, double max_ticks)
{
    const double margin = pow(scale->high / scale->low, MARGIN);
    scale->low /= margin;
    scale->high *= margin;
    const double decades = log10(scale->high / scale->low);
    const size_t in_decade = COUNT_OF(MULTIPLES) - 1;
    const size_t multiples = (double)in_decade * decades <= max_ticks ? in_decade : 1;
    for (int power = (int)floor(log10(scale->low)); pow(10, power) <= scale->high;
         power += (int)ceil(decades / max_ticks))
        for (size_t i = 0; i < multiples; i++)
            add_tick(scale, MULTIPLES[i] * pow(10, power));
}

/* Adds a margin to the scale's range, and places ticks at round values about `spacing` or more
 * pixels apart. */
static void finish_scale(struct scale *scale, double spacing)
{
    const double max_ticks =
        fmin(fabs(scale->high_pixel - scale->low_pixel) / spacing, MAX_TICKS - 3);
    if (scale->logarithmic)
        finish_log_scale(scale, max_ticks);
    else
        finish_linear_scale(scale, max_ticks);
}

static double pixel_of(const struct scale *scale, double value)
{
    const double share = scale->logarithmic
                             ? log(value / scale->low) / log(scale->high / scale->low)
                             : (value - scale->low) / (scale->high - scale->low);
    return scale->low_pixel + share * (scale->high_pixel - scale->low_pixel);
}

enum {
    X_TICK_PIXELS = 48,
    Y_TICK_PIXELS = 30,
    LOGARITHMIC_RATIO = 8, /* the x axis is logarithmic if max / min is at least this */
    EARLY_PART = 6,        /* the axes ignore a curve's first sixth, where it is steepest */
};

static int by_value(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* Returns the worst metric that the y axis must cover, so that a setting that diverged does not
 * squash the others together. The limit is 3 * (median - best) above the best, clamped to between
 * 0.5 and 10 times |best|. Metrics, and the result, are multiplied by `sign` so that lower is
 * better. */
static double worst_shown(const struct html_report *report, double sign)
{
    double *metrics = allocate(report->arena, report->table.rows, sizeof *metrics);
    size_t count = 0;
    for (size_t row = 1; row < report->table.rows; row++)
        if (isfinite(report->table.settings[row]->summary.metric.mean))
            metrics[count++] = sign * report->table.settings[row]->summary.metric.mean;
    if (count == 0)
        return NAN;
    qsort(metrics, count, sizeof *metrics, by_value);
    const double best = metrics[0];
    const double median = metrics[(count - 1) / 2];
    const double size = best == 0 ? 1 : fabs(best);
    return best + fmin(fmax(3 * (median - best), size / 2), 10 * size);
}

/* Returns the setting's final point, averaged over its seeds. The point is not finite if the
 * setting failed or diverged. */
static struct point final_point(const struct plot *plot, const struct setting *setting)
{
    const struct summary *summary = &setting->summary;
    if (plot->kind->x_column == X_SUBSAMPLE)
        return (struct point){rate_of(setting), summary->metric.mean};
    return (struct point){plot->kind->x_column == COLUMN_SECONDS ? summary->seconds.mean
                                                                 : summary->passes.mean,
                          summary->metric.mean};
}

static bool is_drawable(struct point point)
{
    return point.x > 0 && isfinite(point.y);
}

/* Loads the learning curve of the setting's first finished run, up to the last round that its model
 * keeps. Returns the number of points. */
static size_t load_points(const struct plot *plot, const struct setting *setting,
                          struct arena *arena, struct point **points)
{
    const struct sweep *sweep = plot->report->sweep;
    const struct run *run = setting->summary.first;
    const double *curve = run ? load_curve(sweep, run, arena) : NULL;
    if (!curve)
        return 0;
    const size_t width = curve_width(sweep);
    *points = allocate(arena, run->rounds_kept, sizeof **points);
    size_t count = 0;
    for (const double *row = curve; row < curve + run->rounds_kept * width; row += width) {
        (*points)[count] = (struct point){row[plot->kind->x_column], row[width - 1]};
        count += is_drawable((*points)[count]);
    }
    return count;
}

static void include_setting(struct plot *plot, const struct setting *setting, bool in_range)
{
    struct arena arena = {0};
    struct point end = final_point(plot, setting);
    struct point *points = &end;
    const size_t count =
        plot->kind->has_curves ? load_points(plot, setting, &arena, &points) : is_drawable(end);
    for (size_t i = count / EARLY_PART; i < count; i++) {
        include_value(&plot->x, points[i].x);
        if (in_range) {
            include_value(&plot->y, points[i].y);
            include_value(&plot->y, end.y - setting->summary.metric.deviation);
            include_value(&plot->y, end.y + setting->summary.metric.deviation);
        }
    }
    close_arena(&arena);
}

/* Returns the worst metric that is within the tolerance of `sweep->best_baseline`, which must be
 * set. */
static double tolerance_limit(const struct sweep *sweep)
{
    const double baseline = sweep->best_baseline->summary.metric.mean;
    return baseline + (sweep->higher_is_better ? -1 : 1) * sweep->tolerance * fabs(baseline);
}

/* Fits both axes to the settings' points. Returns false if there is nothing to draw. */
static bool choose_scales(struct plot *plot)
{
    const struct html_report *report = plot->report;
    plot->x = (struct scale){
        .low = NAN, .high = NAN, .low_pixel = LEFT, .high_pixel = plot->kind->width - RIGHT};
    plot->y =
        (struct scale){.low = NAN, .high = NAN, .low_pixel = HEIGHT - BOTTOM, .high_pixel = TOP};
    const double sign = report->sweep->higher_is_better ? -1 : 1;
    const double worst = worst_shown(report, sign);
    for (size_t row = 1; row < report->table.rows; row++) {
        const struct setting *setting = report->table.settings[row];
        include_setting(plot, setting, sign * setting->summary.metric.mean <= worst);
    }
    if (isnan(plot->x.low) || isnan(plot->y.low))
        return false;
    if (report->sweep->best_baseline && sign * tolerance_limit(report->sweep) <= worst)
        include_value(&plot->y, tolerance_limit(report->sweep));
    plot->x.logarithmic = plot->x.high >= LOGARITHMIC_RATIO * plot->x.low;
    plot->x.starts_at_zero = !plot->x.logarithmic;
    finish_scale(&plot->x, X_TICK_PIXELS);
    finish_scale(&plot->y, Y_TICK_PIXELS);
    return true;
}

static const struct plot_kind KINDS[] = {
    {"Against passes", COLUMN_PASSES, false, WIDE},
    {"Round by round, against passes", COLUMN_PASSES, true, NARROW},
    {"Against rate", X_SUBSAMPLE, false, NARROW},
    {"Against time (for information)", COLUMN_SECONDS, false, NARROW},
    {"Round by round, against time (for information)", COLUMN_SECONDS, true, NARROW},
};

static const char *const X_AXIS_NAMES[] = {[COLUMN_SECONDS] = "seconds",
                                           [COLUMN_PASSES] = "passes over the data",
                                           [X_SUBSAMPLE] = "subsample"};

/* Returns the y pixel of `value`, clamped to at most `beyond` pixels outside the plot area. */
static double y_pixel(const struct plot *plot, double value, double beyond)
{
    return fmin(fmax(pixel_of(&plot->y, value), TOP - beyond), HEIGHT - BOTTOM + beyond);
}

static void put_axes(FILE *to, const struct plot *plot)
{
    const int right = plot->kind->width - RIGHT;
    const int bottom = HEIGHT - BOTTOM;
    for (const double *tick = plot->x.ticks; tick < plot->x.ticks + plot->x.tick_count; tick++) {
        const double x = pixel_of(&plot->x, *tick);
        fprintf(to,
                "<path class=\"grid\" d=\"M%.1f %dV%d\"/><text class=\"x\" x=\"%.1f\" "
                "y=\"%d\">%g</text>\n",
                x, TOP, bottom + 4, x, bottom + 18, *tick);
    }
    for (const double *tick = plot->y.ticks; tick < plot->y.ticks + plot->y.tick_count; tick++) {
        const double y = pixel_of(&plot->y, *tick);
        fprintf(to,
                "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text class=\"y\" x=\"%d\" "
                "y=\"%.1f\">%.8g</text>\n",
                LEFT - 4, y, right, LEFT - 7, y + 4, *tick);
    }
    fprintf(to, "<path class=\"axis\" d=\"M%d %dV%dH%d\"/>\n", LEFT, TOP, bottom, right);
    fprintf(to, "<text class=\"name\" x=\"%d\" y=\"%d\">%s%s</text>\n", (LEFT + right) / 2,
            HEIGHT - 6, X_AXIS_NAMES[plot->kind->x_column],
            plot->x.logarithmic ? " (log scale)" : "");
    fprintf(to, "<text class=\"name\" transform=\"translate(12 %d) rotate(-90)\">",
            (TOP + bottom) / 2);
    put_escaped(to, comparison_metric(plot->report->sweep));
    fputs("</text>\n", to);
}

static void put_tolerance(FILE *to, const struct plot *plot)
{
    const struct sweep *sweep = plot->report->sweep;
    const int right = plot->kind->width - RIGHT;
    const double baseline = y_pixel(plot, sweep->best_baseline->summary.metric.mean, 0);
    fprintf(to,
            "<path class=\"band\" d=\"M%d %.1fH%dV%.1fH%dz\"/><path class=\"reference\" d=\"M%d "
            "%.1fH%d\"/>\n",
            LEFT, baseline, right, y_pixel(plot, tolerance_limit(sweep), 0), LEFT, LEFT, baseline,
            right);
}

static void put_line(FILE *to, const struct plot *plot, const struct marker *marker,
                     const struct point *points, size_t count)
{
    fprintf(to, "<polyline class=\"line%s\" color=\"%s\" clip-path=\"url(#area%d)\" points=\"",
            marker->hollow ? " dashed" : "", marker->colour, (int)(plot->kind - KINDS));
    struct point last = {-HUGE_VAL, 0};
    for (size_t i = 0; i < count; i++) {
        const struct point next = {pixel_of(&plot->x, points[i].x),
                                   y_pixel(plot, points[i].y, 10 * HEIGHT)};
        if (hypot(next.x - last.x, next.y - last.y) < CURVE_STEP && i + 1 < count)
            continue;
        fprintf(to, "%.1f,%.1f ", next.x, next.y);
        last = next;
    }
    fputs("\"/>", to);
}

/* Draws a setting's marker at `end`, with an error bar, or with an arrow if it is off the scale. */
static void put_final_point(FILE *to, const struct plot *plot, size_t row, struct point end)
{
    const struct setting *setting = plot->report->table.settings[row];
    const struct marker *marker = &plot->report->markers[row];
    const double x = pixel_of(&plot->x, end.x);
    const double y = y_pixel(plot, end.y, 0);
    const double deviation = setting->summary.metric.deviation;
    if (end.y > plot->y.high || end.y < plot->y.low)
        fprintf(to, "<text x=\"%.1f\" y=\"%.1f\">%s</text>", x + 7, y + 4,
                end.y > plot->y.high ? "&uarr;" : "&darr;");
    else if (!plot->kind->has_curves && deviation > 0)
        fprintf(to, "<path class=\"bar\" color=\"%s\" d=\"M%.1f %.1fh6m-3 0V%.1fm-3 0h6\"/>",
                marker->colour, x - 3, y_pixel(plot, end.y - deviation, 0),
                y_pixel(plot, end.y + deviation, 0));
    if (setting == plot->report->sweep->recommended)
        fprintf(to, "<circle class=\"ring\" cx=\"%.1f\" cy=\"%.1f\" r=\"11\"/>", x, y);
    put_marker(to, marker, x, y);
}

/* Draws the setting in table row `row`: its marker, and its learning curve if the plot has curves.
 * When the x axis is the subsample rate, a line joins it to the next setting of its series. */
static void put_setting(FILE *to, const struct plot *plot, size_t row)
{
    const struct html_report *report = plot->report;
    const struct setting *setting = report->table.settings[row];
    struct arena arena = {0};
    struct point link[2] = {final_point(plot, setting), {NAN, NAN}};
    fprintf(to, "<g class=\"setting s%zu\"><title>", row);
    put_escaped(
        to, format(&arena, "%s: %.6g", setting_label(report->sweep, setting, &arena), link[0].y));
    fputs("</title>", to);
    if (plot->kind->has_curves) {
        struct point *points = NULL;
        const size_t count = load_points(plot, setting, &arena, &points);
        put_line(to, plot, &report->markers[row], points, count);
        link[0] = count > 0 ? points[count - 1] : link[1];
    }
    if (plot->kind->x_column == X_SUBSAMPLE && row + 1 < report->table.rows &&
        report->markers[row + 1].continues_series)
        link[1] = final_point(plot, report->table.settings[row + 1]);
    if (is_drawable(link[0]) && is_drawable(link[1]))
        put_line(to, plot, &report->markers[row], link, COUNT_OF(link));
    if (is_drawable(link[0]))
        put_final_point(to, plot, row, link[0]);
    fputs("</g>\n", to);
    close_arena(&arena);
}

static void put_plot(FILE *to, const struct plot *plot)
{
    const struct plot_kind *kind = plot->kind;
    fprintf(to, "<svg class=\"plot\" viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            kind->width, HEIGHT, kind->title);
    fprintf(to, "<clipPath id=\"area%d\"><path d=\"M%d %dH%dV%dH%dz\"/></clipPath>\n",
            (int)(kind - KINDS), LEFT, TOP, kind->width - RIGHT, HEIGHT - BOTTOM, LEFT);
    if (plot->report->sweep->best_baseline)
        put_tolerance(to, plot);
    put_axes(to, plot);
    /* Draw the recommended setting last, so that nothing covers it. */
    for (int chosen = 0; chosen <= 1; chosen++)
        for (size_t row = 1; row < plot->report->table.rows; row++)
            if ((plot->report->table.settings[row] == plot->report->sweep->recommended) == chosen)
                put_setting(to, plot, row);
    fputs("</svg>\n", to);
}

void put_plots(const struct html_report *report)
{
    for (const struct plot_kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
        struct plot plot = {.report = report, .kind = kind};
        fprintf(report->to, "<figure%s><figcaption>%s</figcaption>\n",
                kind->width == WIDE ? " class=\"wide\"" : "", kind->title);
        if (choose_scales(&plot))
            put_plot(report->to, &plot);
        else
            fputs("<p>No run has a finite metric to show.</p>\n", report->to);
        fputs("</figure>\n", report->to);
    }
}
