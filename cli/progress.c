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

struct progress_display start_progress(void)
{
    const char *terminal = getenv("TERM");
    return (struct progress_display){.is_terminal = isatty(STDERR_FILENO) &&
                                                    !(terminal && strcmp(terminal, "dumb") == 0)};
}

/* A line that wrapped could not be redrawn. */
static int usable_columns(void)
{
    struct winsize size = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

static void draw_bar(const pgb_progress *progress)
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
        line, sizeof line, "[%s] %" PRIu64 "/%" PRIu64 "  %.1f s%s", bar, done, progress->rounds,
        finished ? progress->seconds : seconds_left, finished ? "" : " left");
    for (size_t i = 0; i < progress->metric_count && used < sizeof line; i++)
        used += (size_t)snprintf(line + used, sizeof line - used, "  %s %.6g",
                                 progress->metric_names[i], progress->metric_values[i]);
    fprintf(stderr, "\r%.*s\033[K", finished ? (int)sizeof line : usable_columns(), line);
}

void show_progress(struct progress_display *display, const pgb_progress *progress)
{
    if (!display->is_terminal) {
        fprintf(stderr, "round %" PRIu64 "/%" PRIu64 "  %.2f s", progress->rounds_done,
                progress->rounds, progress->seconds);
        for (size_t i = 0; i < progress->metric_count; i++)
            fprintf(stderr, "  %s %.6g", progress->metric_names[i], progress->metric_values[i]);
        fprintf(stderr, "\n");
    } else if (!display->drawn || progress->rounds_done == progress->rounds ||
               progress->seconds >= display->drawn_at_seconds + REDRAW_SECONDS) {
        draw_bar(progress);
        display->drawn = true;
        display->drawn_at_seconds = progress->seconds;
    }
}

void end_progress(const struct progress_display *display)
{
    if (display->drawn)
        fprintf(stderr, "\n");
}

void show_kept_round(const pgb_progress *progress)
{
    if (progress->rounds_kept > 0 && progress->rounds_kept < progress->rounds_done)
        fprintf(stderr,
                "round %" PRIu64 " of %" PRIu64 " was the best, and the model ends with it\n",
                progress->rounds_kept, progress->rounds_done);
}
