/* Colours and shapes. No eye tells twenty colours apart, so ten are crossed with shapes and fills.
 */
#include "page.h"

static const char *const COLOURS[] = {"#0072b2", "#f08c00", "#00935f", "#d62728", "#8a3ffc",
                                      "#38bde8", "#7d4e24", "#f06ec0", "#a3b000", "#6b7785"};

static const char *const SHAPES[] = {
    "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",                     /* circle */
    "M-4.5-4.5h9v9h-9z",                                       /* square */
    "M0-6.5l6 10.5h-12z",                                      /* triangle */
    "M0-6.5l6 6.5l-6 6.5l-6-6.5z",                             /* diamond */
    "M0 6.5l6-10.5h-12z",                                      /* triangle, pointing down */
    "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",                       /* plus */
    "M0-3l3-3l3 3l-3 3l3 3l-3 3l-3-3l-3 3l-3-3l3-3l-3-3l3-3z", /* cross */
};

static const char STAR[] =
    "M0-8l2.2 5.2l5.4.4l-4.1 3.6l1.2 5.4l-4.7-2.9l-4.7 2.9l1.2-5.4l-4.1-3.6l5.4-.4z";
static const char BLACK[] = "#16191d";

static bool are_family(const struct sweep *sweep, const struct setting *one,
                       const struct setting *other)
{
    for (size_t axis = AXIS_SUBSAMPLE + 1; axis < sweep->axis_count; axis++)
        if (!same_text(one->values[axis], other->values[axis]))
            return false;
    return true;
}

static size_t rate_number(const struct axis *rates, const struct setting *setting)
{
    size_t number = 0;
    while (number < rates->count &&
           !same_text(rates->values[number].text, setting->values[AXIS_SUBSAMPLE]))
        number++;
    return number < rates->count ? number : 0;
}

/* Returns how many sampled families there are. */
static size_t find_families(struct page *page)
{
    const struct setting **settings = page->table.settings;
    size_t families = 0;
    for (size_t row = 1; row < page->table.rows; row++) {
        page->marks[row].follows =
            row > 1 && are_family(page->sweep, settings[row - 1], settings[row]);
        families += !page->marks[row].follows && !is_baseline(settings[row]);
    }
    return families;
}

void choose_marks(struct page *page)
{
    const struct axis *rates = &page->sweep->axes[AXIS_SUBSAMPLE];
    page->marks = allocate(page->arena, page->table.rows, sizeof *page->marks);
    const size_t families = find_families(page);
    size_t colours = 0;
    for (size_t row = 1; row < page->table.rows; row++) {
        const struct setting *setting = page->table.settings[row];
        struct mark *mark = &page->marks[row];
        const bool starred = families > 0 && is_baseline(setting);
        if (starred && row == 1) {
            *mark = (struct mark){.colour = BLACK, .shape = STAR};
            continue;
        }
        /* A lone family can spare a colour for each rate, and a long one runs out of shapes. */
        const size_t rate = rate_number(rates, setting);
        colours += !mark->follows || families == 1 || rate % COUNT_OF(SHAPES) == 0;
        const size_t lap = (colours - 1) / COUNT_OF(COLOURS);
        mark->colour = COLOURS[(colours - 1) % COUNT_OF(COLOURS)];
        mark->hollow = lap % 2;
        mark->shape = starred ? STAR : SHAPES[(rate + lap / 2 * rates->count) % COUNT_OF(SHAPES)];
    }
}

void put_mark(FILE *to, const struct mark *mark, double x, double y)
{
    fprintf(to, "<path class=\"mark%s\" color=\"%s\" transform=\"translate(%.1f %.1f)\" d=\"%s\"/>",
            mark->hollow ? " hollow" : "", mark->colour, x, y, mark->shape);
}
