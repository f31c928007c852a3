/* The page's plots, as SVG. Each has the deciding metric upwards, and a cost or the rate across. */
#include <math.h>

#include "page.h"

/* Pixels. */
enum {
    NARROW = 490,
    WIDE = 1000,
    CURVE_STEP = 2,
};

static const struct plot_kind KINDS[] = {
    {"Against time", COLUMN_SECONDS, false, WIDE},
    {"Against passes", COLUMN_PASSES, false, NARROW},
    {"Against rate", ACROSS_RATE, false, NARROW},
    {"Round by round, against time", COLUMN_SECONDS, true, NARROW},
    {"Round by round, against passes", COLUMN_PASSES, true, NARROW},
};

static const char *const ACROSS_NAMES[] = {[COLUMN_SECONDS] = "seconds",
                                           [COLUMN_PASSES] = "passes over the data",
                                           [ACROSS_RATE] = "subsample"};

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
    const struct plot_kind *kind = plot->kind;
    fprintf(to, "<svg class=\"plot\" viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            kind->width, HEIGHT, kind->title);
    fprintf(to, "<clipPath id=\"area%d\"><path d=\"M%d %dH%dV%dH%dz\"/></clipPath>\n",
            (int)(kind - KINDS), LEFT, TOP, kind->width - RIGHT, HEIGHT - BOTTOM, LEFT);
    if (plot->page->sweep->reference)
        put_tolerance(to, plot);
    put_axes(to, plot);
    /* The choice goes last, so that nothing covers it. */
    for (int chosen = 0; chosen <= 1; chosen++)
        for (size_t row = 1; row < plot->page->table.rows; row++)
            if ((plot->page->table.settings[row] == plot->page->sweep->choice) == chosen)
                put_setting(to, plot, row);
    fputs("</svg>\n", to);
}

void put_plots(const struct page *page)
{
    for (const struct plot_kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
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
