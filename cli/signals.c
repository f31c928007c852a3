/* Signals. Scratch and unfinished outputs have no names, so most commands can simply be killed. */
#include <signal.h>
#include <stdatomic.h>

#include "cli.h"

static atomic_int caught;

void prepare_signals(void)
{
    signal(SIGPIPE, SIG_DFL); /* which a service manager leaves ignored */
    signal(SIGXFSZ, SIG_IGN); /* the write then fails, with a message */
}

static void note_signal(int number)
{
    caught = number;
}

/* A second signal does not kill, because timeout(1) sends two. But calls are not restarted, so it
 * ends the wait for an output that nobody reads. One that was ignored, as under nohup, stays so. */
void catch_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction noting = {.sa_handler = note_signal};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &noting, NULL);
    }
    /* Ctrl-C also ends the tee that the log goes to. */
    signal(SIGPIPE, SIG_IGN);
}

int was_told_to_stop(void *context)
{
    return caught != 0;
}

void die_of_caught_signal(void)
{
    if (caught) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
}
