/* The parts of report.html. */
#ifndef PGB_CLI_SWEEP_PAGE_H
#define PGB_CLI_SWEEP_PAGE_H

#include "report.h"

/* How a setting is drawn. Those that differ only in rate are a family, and share a colour. */
struct mark {
    const char *colour;
    const char *shape; /* an SVG path around the origin */
    bool hollow;       /* its lines are then dashed */
    bool follows;      /* the row before is of its family */
};

/* A setting is known by its row in the table, which is also the class "sROW" of all that shows it.
 */
struct page {
    FILE *to;
    const struct sweep *sweep;
    struct arena *arena;
    struct table table;
    struct mark *marks; /* a row each */
};

/* page.c */
void put_escaped(FILE *to, const char *text);

/* marks.c */
void choose_marks(struct page *page);
void put_mark(FILE *to, const struct mark *mark, double x, double y);

/* scale.c: an axis of a plot. */
enum {
    MOST_TICKS = 16
};

struct scale {
    double low; /* NaN until a value is included */
    double high;
    bool logarithmic;
    bool starts_at_zero;
    double low_pixel;
    double high_pixel;
    double ticks[MOST_TICKS];
    size_t tick_count;
};

void include_value(struct scale *scale, double value);

/* Widens the scale by a margin, and gives it round ticks at least about `spacing` pixels apart. */
void settle_scale(struct scale *scale, double spacing);
double pixel_of(const struct scale *scale, double value);

/* A plot's height and margins, in pixels. */
enum {
    HEIGHT = 360,
    LEFT = 76,
    RIGHT = 14,
    TOP = 12,
    BOTTOM = 46,
};

enum {
    ACROSS_RATE = COLUMN_FIRST_METRIC
};

struct plot_kind {
    const char *title;
    size_t across; /* a curve's column of costs, or ACROSS_RATE */
    bool has_curves;
    int width;
};

struct plot {
    const struct page *page;
    const struct plot_kind *kind;
    struct scale x;
    struct scale y;
};

struct point {
    double x;
    double y;
};

/* points.c. A setting's means, which may have no place: it failed, or diverged. */
struct point end_of(const struct plot *plot, const struct setting *setting);
bool is_placed(struct point point);

/* The first seed's rounds, up to the one kept. Returns how many there are. */
size_t load_points(const struct plot *plot, const struct setting *setting, struct arena *arena,
                   struct point **points);

/* The worst metric within the tolerance. The sweep must have a reference. */
double tolerance_limit(const struct sweep *sweep);

/* False if there is nothing to draw. */
bool choose_scales(struct plot *plot);

/* plots.c */
void put_plots(const struct page *page);

#endif
