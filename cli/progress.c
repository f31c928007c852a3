/* Shows the progress of packing and training on standard error. On a terminal that is a bar, which
 * is redrawn in place and must be erased before anything else is printed. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli.h"

enum {
    BAR_CELLS = 20,
    LINE_BYTES = 512,
};
static const double DEFAULT_DELAY_SECONDS = 1;
static const double REDRAW_SECONDS = 0.1;

/* There is one standard error, and so one bar. */
static struct {
    bool is_enabled;
    bool is_on_screen;
    double next_draw_seconds;
} bar;

/* The current step of packing. Its rate is measured from its first report. */
static struct {
    struct short_text name;
    uint64_t latest_rows;
    uint64_t first_rows;
    double first_fraction;
    double first_seconds;
} step;

void enable_progress_bar(void)
{
    const char *terminal = getenv("TERM");
    const char *text = getenv("PAGEBOOST_PROGRESS_DELAY");
    char *end = NULL;
    const double delay = text ? strtod(text, &end) : 0;
    const bool is_number = text && end > text && !*end;
    bar.is_enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    bar.next_draw_seconds = clock_seconds() + (is_number ? delay : DEFAULT_DELAY_SECONDS);
}

/* Returns the longest line that the terminal shows without wrapping. A wrapped line cannot be
 * redrawn with a carriage return. */
static int usable_columns(void)
{
    struct winsize size = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

static bool is_draw_due(void)
{
    return bar.is_enabled && clock_seconds() >= bar.next_draw_seconds;
}

static void draw(const char *line)
{
    fprintf(stderr, "\r%.*s\033[K", usable_columns(), line);
    bar.is_on_screen = true;
    bar.next_draw_seconds = clock_seconds() + REDRAW_SECONDS;
}

void erase_progress(void)
{
    if (!bar.is_on_screen)
        return;
    fputs("\r\033[K", stderr);
    bar.is_on_screen = false;
    bar.next_draw_seconds = 0;
}

/* Appends to the string `line`, and drops what does not fit. */
#define APPEND(line, ...) snprintf((line) + strlen(line), LINE_BYTES - strlen(line), __VA_ARGS__)

static void append_cells(char *line, double fraction)
{
    char cells[BAR_CELLS + 1] = "";
    memset(cells, '-', BAR_CELLS);
    memset(cells, '#', (size_t)(fmin(fraction, 1) * BAR_CELLS));
    APPEND(line, "[%s]", cells);
}

/* Returns a count or a rate to three digits, such as "12.5M". */
static struct short_text amount_text(double amount)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t power = 0;
    for (; amount >= 999.5 && power + 1 < COUNT_OF(prefixes); power++)
        amount /= 1000;
    struct short_text text;
    snprintf(text.text, sizeof text.text, "%.3g%s", amount, prefixes[power]);
    return text;
}

static void append_time_left(char *line, double seconds)
{
    if (seconds < 100)
        APPEND(line, "  %.0f s left", ceil(seconds));
    else if (seconds < 100 * 60)
        APPEND(line, "  %.0f min left", seconds / 60);
    else
        APPEND(line, "  %.1f h left", seconds / 3600);
}

static void draw_packing(const pgb_pack_progress *progress, double step_seconds)
{
    char line[LINE_BYTES] = "";
    APPEND(line, "%s", progress->step);
    if (progress->fraction >= 0) {
        APPEND(line, " ");
        append_cells(line, progress->fraction);
    }
    APPEND(line, " %s rows", amount_text((double)progress->rows).text);
    if (progress->rows > step.first_rows && step_seconds > 0)
        APPEND(line, "  %s rows/s",
               amount_text((double)(progress->rows - step.first_rows) / step_seconds).text);
    const double gained = progress->fraction - step.first_fraction;
    if (gained > 0 && progress->fraction < 1)
        append_time_left(line, step_seconds * (1 - progress->fraction) / gained);
    draw(line);
}

void show_packing(void *context, const pgb_pack_progress *progress)
{
    if (progress->is_finished) {
        erase_progress();
        step.name.text[0] = '\0';
        return;
    }
    const double now = clock_seconds();
    if (strcmp(progress->step, step.name.text) != 0 || progress->rows < step.latest_rows) {
        snprintf(step.name.text, sizeof step.name.text, "%s", progress->step);
        step.first_rows = progress->rows;
        step.first_fraction = fmax(progress->fraction, 0);
        step.first_seconds = now;
    }
    step.latest_rows = progress->rows;
    if (is_draw_due())
        draw_packing(progress, now - step.first_seconds);
}

static void append_metrics(char *line, const pgb_progress *progress)
{
    for (size_t i = 0; i < progress->metric_count; i++)
        APPEND(line, "  %s %.6g", progress->metric_names[i], progress->metric_values[i]);
}

static void draw_training(const struct training_display *display, const pgb_progress *progress)
{
    const uint64_t done = progress->rounds_done;
    const double seconds = progress->seconds - display->first_seconds;
    const bool is_finished = done == progress->rounds;
    char line[LINE_BYTES] = "";
    APPEND(line, "%s", display->title);
    append_cells(line, (double)done / (double)progress->rounds);
    APPEND(line, " %" PRIu64 "/%" PRIu64, done, progress->rounds);
    if (is_finished) {
        APPEND(line, "  %.1f s", progress->seconds);
    } else if (seconds > 0) {
        const double rate = (double)(done - display->first_round) / seconds;
        APPEND(line, "  %s rounds/s", amount_text(rate).text);
        append_time_left(line, (double)(progress->rounds - done) / rate);
    }
    append_metrics(line, progress);
    if (is_finished && display->keeps_last_line) {
        fprintf(stderr, "\r%s\033[K\n", line);
        bar.is_on_screen = false;
    } else {
        draw(line);
    }
}

static void print_line(const char *title, const pgb_progress *progress)
{
    fprintf(stderr, "%sround %" PRIu64 "/%" PRIu64 "  %.2f s", title, progress->rounds_done,
            progress->rounds, progress->seconds);
    for (size_t i = 0; i < progress->metric_count; i++)
        fprintf(stderr, "  %s %.6g", progress->metric_names[i], progress->metric_values[i]);
    fprintf(stderr, "\n");
}

void show_training(struct training_display *display, const pgb_progress *progress)
{
    if (display->first_round == 0) {
        display->first_round = progress->rounds_done;
        display->first_seconds = progress->seconds;
    }
    if (bar.is_enabled) {
        if (is_draw_due() ||
            (display->keeps_last_line && progress->rounds_done == progress->rounds))
            draw_training(display, progress);
    } else if (progress->seconds - display->printed_at_seconds >= display->line_seconds) {
        print_line(display->title, progress);
        display->printed_at_seconds = progress->seconds;
    }
}
