/* report.html: one file, with no script, that asks nothing of the network. */
#include <ctype.h>
#include <math.h>

#include "page.h"

enum {
    MOST_HOVER_RULES = 300 /* a browser tests each at every move of the pointer */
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

/* `tag` may have attributes. */
static void put_element(FILE *to, const char *tag, const char *text)
{
    fprintf(to, "<%s>", tag);
    put_escaped(to, text);
    fprintf(to, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

static void put_head(const struct page *page, const char *title)
{
    fputs(HEAD, page->to);
    for (size_t row = 1; row < page->table.rows && page->table.rows <= MOST_HOVER_RULES; row++)
        fprintf(page->to, ".plots:has(.s%zu:hover) .setting:not(.s%zu){opacity:.12}\n", row, row);
    fputs("</style>\n", page->to);
    put_element(page->to, "title", title);
    fputs("</head>\n", page->to);
}

static const char *describe_job(const struct page *page)
{
    const struct sweep *sweep = page->sweep;
    const struct list *valid = &sweep->call->options[OPTION_VALID];
    const size_t finished = count_runs(sweep, RUN_FINISHED);
    const size_t settings = page->table.rows - 1;
    struct text text;
    FILE *to = start_text(&text);
    fprintf(to, "%zu setting%s; %zu of %zu runs finished. ", settings, plural(settings), finished,
            sweep->run_count - count_runs(sweep, RUN_UNASKED));
    if (sweep->metrics)
        fprintf(to, "The metric is %s on %s, and %s is better. ", deciding_metric(sweep),
                valid->items[valid->count - 1], sweep->higher_is_better ? "higher" : "lower");
    const char *start = "Every run has";
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const struct axis *axis = &sweep->axes[axis_at(sweep, place)];
        if (axis->given && axis->count == 1 && axis_at(sweep, place) >= SAMPLING_AXES) {
            fprintf(to, "%s %s %s", start, flag_text(axis->param.name).text, axis->values[0].text);
            start = "";
        }
    }
    return finish_text(&text, page->arena);
}

static void put_verdict(const struct page *page)
{
    fputs("<div class=\"verdict\">\n", page->to);
    put_element(page->to, "p", verdict_text(page->sweep, page->arena));
    if (page->sweep->choice)
        put_element(page->to, "pre", train_command(page->sweep, page->arena));
    fputs("</div>\n", page->to);
}

static void put_key(const struct page *page, size_t row)
{
    fputs("<svg class=\"key\" viewBox=\"-9 -9 18 18\">", page->to);
    put_mark(page->to, &page->marks[row], 0, 0);
    fputs("</svg>", page->to);
}

static const char *chosen_class(const struct page *page, size_t row)
{
    return page->table.settings[row] == page->sweep->choice ? " chosen" : "";
}

static void put_legend(const struct page *page)
{
    fputs("<ul class=\"legend\">\n", page->to);
    for (size_t row = 1; row < page->table.rows; row++) {
        fprintf(page->to, "<li class=\"s%zu%s\">", row, chosen_class(page, row));
        put_key(page, row);
        put_escaped(page->to, setting_label(page->sweep, page->table.settings[row], page->arena));
        if (!isfinite(page->table.settings[row]->summary.metric.mean))
            fputs(" (no result)", page->to);
        fputs("</li>\n", page->to);
    }
    fputs("</ul>\n", page->to);
}

static void put_cells(const struct page *page, size_t row, const char *tag)
{
    const struct table *table = &page->table;
    const char *value_tag = format(page->arena, "%s class=\"value\"", tag);
    for (size_t column = 0; column < table->columns; column++)
        put_element(page->to, column < table->axis_columns ? value_tag : tag,
                    table->cells[column * table->rows + row]);
    fputs("</tr>\n", page->to);
}

static void put_table(const struct page *page)
{
    fputs("<div class=\"scroll\"><table>\n<thead><tr><th></th>", page->to);
    put_cells(page, 0, "th");
    fputs("</thead>\n<tbody>\n", page->to);
    for (size_t row = 1; row < page->table.rows; row++) {
        fprintf(page->to, "<tr class=\"s%zu%s\"><td>", row, chosen_class(page, row));
        put_key(page, row);
        fputs("</td>", page->to);
        put_cells(page, row, "td");
    }
    fputs("</tbody>\n</table></div>\n", page->to);
}

static void put_failures(const struct page *page)
{
    if (count_runs(page->sweep, RUN_FAILED) > 0)
        put_element(page->to, "h2", "Failures");
    for (size_t row = 1; row < page->table.rows; row++) {
        const struct setting *setting = page->table.settings[row];
        if (setting->summary.failure)
            put_element(page->to, "p",
                        format(page->arena, "%s: %s",
                               setting_label(page->sweep, setting, page->arena),
                               setting->summary.failure));
    }
}

void write_page(FILE *to, const struct sweep *sweep, const void *context)
{
    struct arena arena = {0};
    struct page page = {
        .to = to, .sweep = sweep, .arena = &arena, .table = make_table(sweep, &arena)};
    const char *title = format(&arena, "Sweep of %s", sweep->inputs[0].name);
    choose_marks(&page);
    put_head(&page, title);
    fputs("<body>\n", to);
    put_element(to, "h1", title);
    put_element(to, "p class=\"note\"", describe_job(&page));
    put_verdict(&page);

    put_element(to, "h2", "Plots");
    put_element(to, "p class=\"note\"",
                "Marks are means over the seeds, with bars of one standard deviation; curves are "
                "the first seed's. "
                "The dashed line is the best baseline, the band is the tolerance, and the ring is "
                "the choice. "
                "An arrow means off the scale. Point at a setting to pick it out.");
    fputs("<div class=\"plots\">\n<div class=\"figures\">\n", to);
    put_plots(&page);
    fputs("</div>\n", to);
    put_legend(&page);
    fputs("</div>\n", to);

    put_element(to, "h2", "Settings");
    put_element(to, "p class=\"note\"", TABLE_NOTE);
    put_table(&page);
    put_failures(&page);
    fputs("</body>\n</html>\n", to);
    close_arena(&arena);
}
