/* Gives the program's progress bar the packing reports in its arguments, under a fake clock.
 *
 * usage: packing_reports [SECONDS STEP ROWS FRACTION]...
 */
#include <stdlib.h>

#include "../../cli/cli.h"

static double now;

double clock_seconds(void)
{
    return now;
}

int main(int argc, char **argv)
{
    enable_progress_bar();
    for (int i = 1; i + 3 < argc; i += 4) {
        now = strtod(argv[i], NULL);
        const pgb_pack_progress progress = {.size = sizeof progress,
                                            .step = argv[i + 1],
                                            .rows = strtoull(argv[i + 2], NULL, 10),
                                            .fraction = strtod(argv[i + 3], NULL)};
        show_packing(NULL, &progress);
    }
    return 0;
}
