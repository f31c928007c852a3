/* Training's progress, on standard error. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli.h"

enum {
    BAR_CELLS = 20
};
static const double REDRAW_SECONDS = 0.1;

struct progress_display start_progress(const char *title, double line_seconds)
{
    const char *terminal = getenv("TERM");
    return (struct progress_display){.title = title,
                                     .line_seconds = line_seconds,
                                     .is_terminal = isatty(STDERR_FILENO) &&
                                                    !(terminal && strcmp(terminal, "dumb") == 0)};
}

/* A line that wrapped could not be redrawn. */
static int usable_columns(void)
{
    struct winsize size = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

static void draw_bar(const char *title, const pgb_progress *progress)
{
    const uint64_t done = progress->rounds_done;
    const bool finished = done == progress->rounds;
    char bar[BAR_CELLS + 1] = "";
    memset(bar, '-', BAR_CELLS);
    memset(bar, '#', done * BAR_CELLS / progress->rounds);
    const double seconds_left =
        progress->seconds / (double)done * (double)(progress->rounds - done);

    char line[512];
    size_t used = (size_t)snprintf(
        line, sizeof line, "%s[%s] %" PRIu64 "/%" PRIu64 "  %.1f s%s", title, bar, done,
        progress->rounds, finished ? progress->seconds : seconds_left, finished ? "" : " left");
    for (size_t i = 0; i < progress->metric_count && used < sizeof line; i++)
        used += (size_t)snprintf(line + used, sizeof line - used, "  %s %.6g",
                                 progress->metric_names[i], progress->metric_values[i]);
    /* A titled bar is one of many, and is erased when it ends. */
    fprintf(stderr, "\r%.*s\033[K", finished && !*title ? (int)sizeof line : usable_columns(),
            line);
}

static void print_line(const char *title, const pgb_progress *progress)
{
    fprintf(stderr, "%sround %" PRIu64 "/%" PRIu64 "  %.2f s", title, progress->rounds_done,
            progress->rounds, progress->seconds);
    for (size_t i = 0; i < progress->metric_count; i++)
        fprintf(stderr, "  %s %.6g", progress->metric_names[i], progress->metric_values[i]);
    fprintf(stderr, "\n");
}

void show_progress(struct progress_display *display, const pgb_progress *progress)
{
    const double waited = progress->seconds - display->shown_at_seconds;
    if (!display->is_terminal && waited >= display->line_seconds) {
        print_line(display->title, progress);
        display->shown_at_seconds = progress->seconds;
    } else if (display->is_terminal && (!display->drawn || waited >= REDRAW_SECONDS ||
                                        progress->rounds_done == progress->rounds)) {
        draw_bar(display->title, progress);
        display->drawn = true;
        display->shown_at_seconds = progress->seconds;
    }
}

void end_progress(const struct progress_display *display)
{
    if (display->drawn)
        fprintf(stderr, "\n");
}

void erase_progress(const struct progress_display *display)
{
    if (display->drawn)
        fprintf(stderr, "\r\033[K");
}

void show_kept_round(const pgb_progress *progress)
{
    if (progress->rounds_kept > 0 && progress->rounds_kept < progress->rounds_done)
        fprintf(stderr,
                "round %" PRIu64 " of %" PRIu64 " was the best, and the model ends with it\n",
                progress->rounds_kept, progress->rounds_done);
}
