/* The page's plots, as SVG. Each has the deciding metric upwards, and a cost or the rate across. */
#include <math.h>
#include <stdlib.h>

#include "page.h"

/* Pixels, at full size. */
enum {
    HEIGHT = 360,
    NARROW = 490,
    WIDE = 1000,
    LEFT = 76,
    RIGHT = 14,
    TOP = 12,
    BOTTOM = 46,
    X_TICK_SPACING = 48,
    Y_TICK_SPACING = 30,
    CURVE_STEP = 2,
};

enum {
    ACROSS_RATE = COLUMN_FIRST_METRIC, /* beside a curve's columns of costs */
    LOGARITHMIC_RATIO = 8,             /* of the greatest cost to the least */
    EARLY_PART =
        6, /* the first sixth of a curve may run off the plot, to leave room for the rest */
};

static const struct kind {
    const char *title;
    size_t across;
    bool has_curves;
    int width;
} KINDS[] = {
    {"Against time", COLUMN_SECONDS, false, WIDE},
    {"Against passes", COLUMN_PASSES, false, NARROW},
    {"Against rate", ACROSS_RATE, false, NARROW},
    {"Round by round, against time", COLUMN_SECONDS, true, NARROW},
    {"Round by round, against passes", COLUMN_PASSES, true, NARROW},
};

static const char *const ACROSS_NAMES[] = {[COLUMN_SECONDS] = "seconds",
                                           [COLUMN_PASSES] = "passes over the data",
                                           [ACROSS_RATE] = "subsample"};

struct plot {
    const struct page *page;
    const struct kind *kind;
    struct scale x;
    struct scale y;
};

struct point {
    double x;
    double y;
};

static int by_value(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* The worst metric to make room for: one setting that diverged must not flatten all the others.
 * Metrics are signed here so that lower is better. */
static double worst_shown(const struct page *page, double sign)
{
    double *metrics = allocate(page->arena, page->table.rows, sizeof *metrics);
    size_t count = 0;
    for (size_t row = 1; row < page->table.rows; row++)
        if (isfinite(page->table.settings[row]->summary.metric.mean))
            metrics[count++] = sign * page->table.settings[row]->summary.metric.mean;
    if (count == 0)
        return NAN;
    qsort(metrics, count, sizeof *metrics, by_value);
    const double best = metrics[0];
    const double quartile = metrics[(count - 1) * 3 / 4];
    return best + fmax(8 * (quartile - best), best == 0 ? 1 : fabs(best) / 2);
}

/* Where the setting's mark goes; NaN if it has no place. */
static struct point end_of(const struct plot *plot, const struct setting *setting)
{
    const struct summary *summary = &setting->summary;
    const char *rate = setting->values[AXIS_SUBSAMPLE];
    if (plot->kind->across == ACROSS_RATE)
        return (struct point){rate ? number_of(rate) : 1, summary->metric.mean};
    return (struct point){plot->kind->across == COLUMN_SECONDS ? summary->seconds.mean
                                                               : summary->passes.mean,
                          summary->metric.mean};
}

static bool is_placed(struct point point)
{
    return point.x > 0 && isfinite(point.y);
}

/* The first seed's rounds, up to the one kept. Returns how many there are. */
static size_t load_points(const struct plot *plot, const struct setting *setting,
                          struct arena *arena, struct point **points)
{
    const struct sweep *sweep = plot->page->sweep;
    const struct run *run = setting->summary.first;
    const double *curve = run ? load_curve(sweep, run, arena) : NULL;
    if (!curve)
        return 0;
    const size_t width = curve_width(sweep);
    *points = allocate(arena, run->rounds_kept, sizeof **points);
    size_t count = 0;
    for (const double *row = curve; row < curve + run->rounds_kept * width; row += width) {
        (*points)[count] = (struct point){row[plot->kind->across], row[width - 1]};
        count += is_placed((*points)[count]);
    }
    return count;
}

static void include_setting(struct plot *plot, const struct setting *setting, bool in_range)
{
    struct arena arena = {0};
    struct point end = end_of(plot, setting);
    struct point *points = &end;
    const size_t count =
        plot->kind->has_curves ? load_points(plot, setting, &arena, &points) : is_placed(end);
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

static double tolerance_limit(const struct sweep *sweep)
{
    const double mark = sweep->reference->summary.metric.mean;
    return mark + (sweep->higher_is_better ? -1 : 1) * sweep->tolerance * fabs(mark);
}

/* False if there is nothing to draw. */
static bool choose_scales(struct plot *plot)
{
    const struct page *page = plot->page;
    plot->x = (struct scale){
        .low = NAN, .high = NAN, .low_pixel = LEFT, .high_pixel = plot->kind->width - RIGHT};
    plot->y =
        (struct scale){.low = NAN, .high = NAN, .low_pixel = HEIGHT - BOTTOM, .high_pixel = TOP};
    const double sign = page->sweep->higher_is_better ? -1 : 1;
    const double worst = worst_shown(page, sign);
    for (size_t row = 1; row < page->table.rows; row++) {
        const struct setting *setting = page->table.settings[row];
        include_setting(plot, setting, sign * setting->summary.metric.mean <= worst);
    }
    if (isnan(plot->x.low) || isnan(plot->y.low))
        return false;
    if (page->sweep->reference && sign * tolerance_limit(page->sweep) <= worst)
        include_value(&plot->y, tolerance_limit(page->sweep));
    plot->x.logarithmic = plot->x.high >= LOGARITHMIC_RATIO * plot->x.low;
    plot->x.starts_at_zero = !plot->x.logarithmic;
    settle_scale(&plot->x, X_TICK_SPACING);
    settle_scale(&plot->y, Y_TICK_SPACING);
    return true;
}

/* A value that is off the scale is held `beyond` pixels outside its edge. */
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
            HEIGHT - 6, ACROSS_NAMES[plot->kind->across],
            plot->x.logarithmic ? " (log scale)" : "");
    fprintf(to, "<text class=\"name\" transform=\"translate(12 %d) rotate(-90)\">",
            (TOP + bottom) / 2);
    put_escaped(to, deciding_metric(plot->page->sweep));
    fputs("</text>\n", to);
}

static void put_tolerance(FILE *to, const struct plot *plot)
{
    const struct sweep *sweep = plot->page->sweep;
    const int right = plot->kind->width - RIGHT;
    const double mark = y_pixel(plot, sweep->reference->summary.metric.mean, 0);
    fprintf(to,
            "<path class=\"band\" d=\"M%d %.1fH%dV%.1fH%dz\"/><path class=\"reference\" d=\"M%d "
            "%.1fH%d\"/>\n",
            LEFT, mark, right, y_pixel(plot, tolerance_limit(sweep), 0), LEFT, LEFT, mark, right);
}

static void put_line(FILE *to, const struct plot *plot, const struct mark *mark,
                     const struct point *points, size_t count)
{
    fprintf(to, "<polyline class=\"line%s\" color=\"%s\" clip-path=\"url(#area%d)\" points=\"",
            mark->hollow ? " dashed" : "", mark->colour, (int)(plot->kind - KINDS));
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

static void put_end(FILE *to, const struct plot *plot, size_t row, struct point end)
{
    const struct setting *setting = plot->page->table.settings[row];
    const struct mark *mark = &plot->page->marks[row];
    const double x = pixel_of(&plot->x, end.x);
    const double y = y_pixel(plot, end.y, 0);
    const double deviation = setting->summary.metric.deviation;
    if (end.y > plot->y.high || end.y < plot->y.low)
        fprintf(to, "<text x=\"%.1f\" y=\"%.1f\">%s</text>", x + 7, y + 4,
                end.y > plot->y.high ? "&uarr;" : "&darr;");
    else if (!plot->kind->has_curves && deviation > 0)
        fprintf(to, "<path class=\"bar\" color=\"%s\" d=\"M%.1f %.1fh6m-3 0V%.1fm-3 0h6\"/>",
                mark->colour, x - 3, y_pixel(plot, end.y - deviation, 0),
                y_pixel(plot, end.y + deviation, 0));
    if (setting == plot->page->sweep->choice)
        fprintf(to, "<circle class=\"ring\" cx=\"%.1f\" cy=\"%.1f\" r=\"11\"/>", x, y);
    put_mark(to, mark, x, y);
}

/* On the plot of rates, a line goes on to the next rate of the family. */
static void put_setting(FILE *to, const struct plot *plot, size_t row)
{
    const struct page *page = plot->page;
    const struct setting *setting = page->table.settings[row];
    struct arena arena = {0};
    struct point link[2] = {end_of(plot, setting), {NAN, NAN}};
    fprintf(to, "<g class=\"setting s%zu\"><title>", row);
    put_escaped(to,
                format(&arena, "%s: %.6g", setting_label(page->sweep, setting, &arena), link[0].y));
    fputs("</title>", to);
    if (plot->kind->has_curves) {
        struct point *points = NULL;
        const size_t count = load_points(plot, setting, &arena, &points);
        put_line(to, plot, &page->marks[row], points, count);
        link[0] = count > 0 ? points[count - 1] : link[1];
    }
    if (plot->kind->across == ACROSS_RATE && row + 1 < page->table.rows &&
        page->marks[row + 1].follows)
        link[1] = end_of(plot, page->table.settings[row + 1]);
    if (is_placed(link[0]) && is_placed(link[1]))
        put_line(to, plot, &page->marks[row], link, COUNT_OF(link));
    if (is_placed(link[0]))
        put_end(to, plot, row, link[0]);
    fputs("</g>\n", to);
    close_arena(&arena);
}

static void put_plot(FILE *to, const struct plot *plot)
{
    const struct kind *kind = plot->kind;
    fprintf(to, "<svg class=\"plot\" viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            kind->width, HEIGHT, kind->title);
    fprintf(to, "<clipPath id=\"area%d\"><path d=\"M%d %dH%dV%dH%dz\"/></clipPath>\n",
            (int)(kind - KINDS), LEFT, TOP, kind->width - RIGHT, HEIGHT - BOTTOM, LEFT);
    if (plot->page->sweep->reference)
        put_tolerance(to, plot);
    put_axes(to, plot);
    for (size_t row = 1; row < plot->page->table.rows; row++)
        put_setting(to, plot, row);
    fputs("</svg>\n", to);
}

void put_plots(const struct page *page)
{
    for (const struct kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
        struct plot plot = {.page = page, .kind = kind};
        fprintf(page->to, "<figure%s><figcaption>%s</figcaption>\n",
                kind->width == WIDE ? " class=\"wide\"" : "", kind->title);
        if (choose_scales(&plot))
            put_plot(page->to, &plot);
        else
            fputs("<p>No run has a finite metric to show.</p>\n", page->to);
        fputs("</figure>\n", page->to);
    }
}
