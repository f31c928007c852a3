/* What a plot shows: each setting's points, and scales that hold them. */
#include <math.h>
#include <stdlib.h>

#include "page.h"

enum {
    X_TICK_PIXELS = 48,
    Y_TICK_PIXELS = 30,
    LOGARITHMIC_RATIO = 8, /* of the greatest cost to the least */
    EARLY_PART = 6, /* a curve's first sixth may run off the plot, to leave room for the rest */
};

static int by_value(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* The worst metric to make room for: settings that diverged must not flatten those worth choosing.
 * It is between a half and ten times the best's size away, by how far the median is. Metrics are
 * signed here so that lower is better. */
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
    const double median = metrics[(count - 1) / 2];
    const double size = best == 0 ? 1 : fabs(best);
    return best + fmin(fmax(3 * (median - best), size / 2), 10 * size);
}

struct point end_of(const struct plot *plot, const struct setting *setting)
{
    const struct summary *summary = &setting->summary;
    if (plot->kind->across == ACROSS_RATE)
        return (struct point){rate_of(setting), summary->metric.mean};
    return (struct point){plot->kind->across == COLUMN_SECONDS ? summary->seconds.mean
                                                               : summary->passes.mean,
                          summary->metric.mean};
}

bool is_placed(struct point point)
{
    return point.x > 0 && isfinite(point.y);
}

size_t load_points(const struct plot *plot, const struct setting *setting, struct arena *arena,
                   struct point **points)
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

double tolerance_limit(const struct sweep *sweep)
{
    const double mark = sweep->reference->summary.metric.mean;
    return mark + (sweep->higher_is_better ? -1 : 1) * sweep->tolerance * fabs(mark);
}

bool choose_scales(struct plot *plot)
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
    settle_scale(&plot->x, X_TICK_PIXELS);
    settle_scale(&plot->y, Y_TICK_PIXELS);
    return true;
}
