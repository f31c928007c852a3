/* Writes report.html, a single file that uses no scripts and loads nothing from the network. */
#include <ctype.h>

#include "sweep.h"

/* Ten colours are about as many as a reader can tell apart, so larger sweeps also vary the markers'
 * shape and fill. */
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

static bool in_same_series(const struct sweep *sweep, const struct setting *one,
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

/* Flags each table row that continues the previous row's series, meaning that only the subsample
 * rate differs. Returns the number of series, not counting baselines. */
static size_t find_series(struct html_report *report)
{
    const struct setting **settings = report->table.settings;
    size_t series_count = 0;
    for (size_t row = 1; row < report->table.rows; row++) {
        report->markers[row].continues_series =
            row > 1 && in_same_series(report->sweep, settings[row - 1], settings[row]);
        series_count += !report->markers[row].continues_series && !is_baseline(settings[row]);
    }
    return series_count;
}

static void choose_markers(struct html_report *report)
{
    const struct axis *rates = &report->sweep->axes[AXIS_SUBSAMPLE];
    report->markers = allocate(report->arena, report->table.rows, sizeof *report->markers);
    const size_t series_count = find_series(report);
    size_t colours = 0;
    for (size_t row = 1; row < report->table.rows; row++) {
        const struct setting *setting = report->table.settings[row];
        struct marker *marker = &report->markers[row];
        const bool starred = series_count > 0 && is_baseline(setting);
        if (starred && row == 1) {
            *marker = (struct marker){.colour = BLACK, .shape = STAR};
            continue;
        }
        /* Start a new colour for each series, for each rate if there is only one series, and
         * whenever a long series has used up the shapes. */
        const size_t rate = rate_number(rates, setting);
        colours += !marker->continues_series || series_count == 1 || rate % COUNT_OF(SHAPES) == 0;
        const size_t lap = (colours - 1) / COUNT_OF(COLOURS);
        marker->colour = COLOURS[(colours - 1) % COUNT_OF(COLOURS)];
        marker->hollow = lap % 2;
        marker->shape = starred ? STAR : SHAPES[(rate + lap / 2 * rates->count) % COUNT_OF(SHAPES)];
    }
}

void put_marker(FILE *to, const struct marker *marker, double x, double y)
{
    fprintf(to, "<path class=\"mark%s\" color=\"%s\" transform=\"translate(%.1f %.1f)\" d=\"%s\"/>",
            marker->hollow ? " hollow" : "", marker->colour, x, y, marker->shape);
}

enum {
    MAX_HOVER_RULES = 300 /* more CSS hover rules than this make a browser slow */
};

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<style>\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:#16191d;background:#fff;max-width:1340px;"
    "margin:0 auto;padding:8px 24px 40px;overflow-wrap:anywhere}\n"
    "h1{font-size:24px;margin:16px 0 4px}h2{font-size:18px;margin:28px 0 6px}\n"
    "p{margin:6px 0}.note{color:#545d68;font-size:13.5px}\n"
    ".verdict{background:#eef7f0;border-left:4px solid #2f8f4e;padding:8px 16px;margin:16px 0}\n"
    ".verdict p{white-space:pre-line}\n"
    "pre{white-space:pre-wrap;font-size:13px;background:#fff;padding:8px 12px;margin:8px "
    "0;user-select:all}\n"
    ".plots{display:grid;grid-template-columns:minmax(0,1fr) "
    "fit-content(370px);gap:20px;align-items:start}\n"
    ".figures{display:grid;grid-template-columns:1fr 1fr;gap:14px 20px}\n"
    "figure{margin:0}figure.wide{grid-column:1/-1}figcaption{font-weight:600;font-size:14px}\n"
    ".plot{width:100%;display:block}.plot text{font-size:12px;fill:#3d454e}\n"
    ".plot .x,.plot .name{text-anchor:middle}.plot .y{text-anchor:end}.plot .name{font-size:13px}\n"
    ".grid{stroke:#16191d1a}.axis{fill:none;stroke:#545d68}.band{fill:#2f8f4e24}\n"
    ".reference{stroke:#16191d;stroke-dasharray:5 "
    "4}.ring{fill:none;stroke:#16191d;stroke-width:1.5}\n"
    ".line,.bar{fill:none;stroke:currentColor;stroke-width:1.5}.bar{stroke-width:1}.dashed{stroke-"
    "dasharray:5 3}\n"
    ".mark{fill:currentColor;stroke:#fff;stroke-width:.7}.hollow{fill:#fff;stroke:currentColor;"
    "stroke-width:1.6}\n"
    ".key{width:18px;height:18px;vertical-align:-4px;flex:none}\n"
    ".legend{position:sticky;top:8px;max-height:calc(100vh - 16px);overflow-y:auto;list-style:none;"
    "margin:0;padding:0;font-size:13px}\n"
    ".legend li{display:flex;gap:6px;padding:1px 4px}.legend li:hover,tbody "
    "tr:hover{background:#eef1f4}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;font-size:14px;font-variant-numeric:"
    "tabular-nums}\n"
    "th,td{padding:3px 8px;text-align:right;white-space:nowrap;border-bottom:1px solid #e3e6ea}\n"
    "th{border-color:#545d68}.value{text-align:left}.chosen{background:#eef7f0;font-weight:600}\n"
    "@media(max-width:1000px){.plots{display:flex;flex-direction:column-reverse;align-items:"
    "stretch}"
    ".legend{position:static;max-height:none;columns:280px}}\n"
    "@media(max-width:700px){.figures{display:block}}\n";

void put_escaped(FILE *to, const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (strchr("<>&\"", *byte))
            fprintf(to, "&#%d;", *byte);
        else
            fprintf(to, iscntrl(*byte) && *byte != '\n' ? "\\x%02x" : "%c", *byte);
    }
}

/* Writes an HTML element that holds `text`, escaped. `tag` may include attributes after its
 * name. */
static void put_element(FILE *to, const char *tag, const char *text)
{
    fprintf(to, "<%s>", tag);
    put_escaped(to, text);
    fprintf(to, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

static void put_head(const struct html_report *report, const char *title)
{
    fputs(HEAD, report->to);
    for (size_t row = 1; row < report->table.rows && report->table.rows <= MAX_HOVER_RULES; row++)
        fprintf(report->to, ".plots:has(.s%zu:hover) .setting:not(.s%zu){opacity:.12}\n", row, row);
    fputs("</style>\n", report->to);
    put_element(report->to, "title", title);
    fputs("</head>\n", report->to);
}

static const char *describe_job(const struct html_report *report)
{
    const struct sweep *sweep = report->sweep;
    const struct list *valid = &sweep->call->options[OPTION_VALID];
    const size_t finished = count_runs(sweep, RUN_FINISHED);
    const size_t settings = report->table.rows - 1;
    struct text text;
    FILE *to = start_text(&text);
    fprintf(to, "%zu setting%s; %zu of %zu runs finished. ", settings, plural(settings), finished,
            sweep->run_count - count_runs(sweep, RUN_NOT_REQUESTED));
    if (sweep->metrics)
        fprintf(to, "The metric is %s on %s, and %s is better. ", comparison_metric(sweep),
                holds_out(sweep->call) ? "the held-out rows" : valid->items[valid->count - 1],
                sweep->higher_is_better ? "higher" : "lower");
    const char *start = "Every run has";
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const struct axis *axis = &sweep->axes[axis_at(sweep, place)];
        if (axis->given && axis->count == 1 && axis_at(sweep, place) >= SAMPLING_AXES) {
            fprintf(to, "%s %s %s", start, flag_text(axis->param.name).text, axis->values[0].text);
            start = "";
        }
    }
    return finish_text(&text, report->arena);
}

static void put_recommendation(const struct html_report *report)
{
    fputs("<div class=\"verdict\">\n", report->to);
    put_element(report->to, "p", recommendation_text(report->sweep, report->arena));
    if (report->sweep->recommended)
        put_element(report->to, "pre", train_command(report->sweep, report->arena));
    fputs("</div>\n", report->to);
}

static void put_key(const struct html_report *report, size_t row)
{
    fputs("<svg class=\"key\" viewBox=\"-9 -9 18 18\">", report->to);
    put_marker(report->to, &report->markers[row], 0, 0);
    fputs("</svg>", report->to);
}

static const char *chosen_class(const struct html_report *report, size_t row)
{
    return report->table.settings[row] == report->sweep->recommended ? " chosen" : "";
}

static void put_legend(const struct html_report *report)
{
    fputs("<ul class=\"legend\">\n", report->to);
    for (size_t row = 1; row < report->table.rows; row++) {
        fprintf(report->to, "<li class=\"s%zu%s\">", row, chosen_class(report, row));
        put_key(report, row);
        put_escaped(report->to,
                    setting_label(report->sweep, report->table.settings[row], report->arena));
        if (!isfinite(report->table.settings[row]->summary.metric.mean))
            fputs(" (no result)", report->to);
        fputs("</li>\n", report->to);
    }
    fputs("</ul>\n", report->to);
}

static void put_cells(const struct html_report *report, size_t row, const char *tag)
{
    const struct table *table = &report->table;
    const char *value_tag = format(report->arena, "%s class=\"value\"", tag);
    for (size_t column = 0; column < table->columns; column++)
        put_element(report->to, column < table->axis_columns ? value_tag : tag,
                    table->cells[column * table->rows + row]);
    fputs("</tr>\n", report->to);
}

static void put_table(const struct html_report *report)
{
    fputs("<div class=\"scroll\"><table>\n<thead><tr><th></th>", report->to);
    put_cells(report, 0, "th");
    fputs("</thead>\n<tbody>\n", report->to);
    for (size_t row = 1; row < report->table.rows; row++) {
        fprintf(report->to, "<tr class=\"s%zu%s\"><td>", row, chosen_class(report, row));
        put_key(report, row);
        fputs("</td>", report->to);
        put_cells(report, row, "td");
    }
    fputs("</tbody>\n</table></div>\n", report->to);
}

static void put_failures(const struct html_report *report)
{
    if (count_runs(report->sweep, RUN_FAILED) > 0)
        put_element(report->to, "h2", "Failures");
    for (size_t row = 1; row < report->table.rows; row++) {
        const struct setting *setting = report->table.settings[row];
        if (setting->summary.failure)
            put_element(report->to, "p",
                        format(report->arena, "%s: %s",
                               setting_label(report->sweep, setting, report->arena),
                               setting->summary.failure));
    }
}

void write_html_report(FILE *to, const struct sweep *sweep, const void *context)
{
    struct arena arena = {0};
    struct html_report report = {
        .to = to, .sweep = sweep, .arena = &arena, .table = make_table(sweep, &arena)};
    const char *title = format(&arena, "Sweep of %s", sweep->inputs[0].name);
    choose_markers(&report);
    put_head(&report, title);
    fputs("<body>\n", to);
    put_element(to, "h1", title);
    put_element(to, "p class=\"note\"", describe_job(&report));
    put_recommendation(&report);

    put_element(to, "h2", "Plots");
    put_element(to, "p class=\"note\"",
                "Marks are means over the seeds, with bars of one standard deviation; curves are "
                "the first seed's. "
                "The dashed line is the best baseline, the band is the tolerance, and the ring is "
                "the choice. "
                "An arrow means off the scale. Point at a setting to pick it out.");
    fputs("<div class=\"plots\">\n<div class=\"figures\">\n", to);
    put_plots(&report);
    fputs("</div>\n", to);
    put_legend(&report);
    fputs("</div>\n", to);

    put_element(to, "h2", "Settings");
    put_element(to, "p class=\"note\"", TABLE_NOTE);
    put_table(&report);
    put_failures(&report);
    fputs("</body>\n</html>\n", to);
    close_arena(&arena);
}
