/* Searches for the sampling rates that suit a budget, by planning the trainer at each: the largest
 * whose sample fits on the device, and the one that subsample=auto takes. */
#include "train/trainer.h"

enum {
    RATES_A_DECADE = 900,
    RATE_DECADES = 6,
};

/* Rate number `index`, counting the rates of three significant digits from 0.000001 to 0.999. Each
 * is exactly the double that its decimal text parses to, so a user can give a printed rate back. */
static double rate_at(int index)
{
    double divisor = 1000;
    for (int decade = index / RATES_A_DECADE; decade < RATE_DECADES - 1; decade++)
        divisor *= 10;
    return (100 + index % RATES_A_DECADE) / divisor;
}

/* Returns the number of the largest rate below `requested` whose sample fits on the device, or -1.
 */
static int find_resident_rate(struct pgb_trainer *trainer, double requested)
{
    int fits = -1;
    for (int too_large = RATE_DECADES * RATES_A_DECADE; too_large - fits > 1;) {
        const int trial = (fits + too_large) / 2;
        if (rate_at(trial) < requested && pgb_trainer_plan_resident(trainer, rate_at(trial)))
            fits = trial;
        else
            too_large = trial;
    }
    return fits;
}

/* The largest sample that fits can leave the refit so few histograms that it takes many passes. So
 * subsample=auto tries rates down to a quarter of rate number `largest`, in steps of a tenth, and
 * takes the highest whose run has at most 1.5 times the fewest passes. */
static void find_auto_rate(struct pgb_trainer *trainer, int largest)
{
    pgb_trainer_plan_resident(trainer, rate_at(largest));
    trainer->auto_rate = trainer->rate;
    trainer->auto_passes = pgb_trainer_run_passes(trainer);
    if (!pgb_trainer_refits(trainer))
        return;
    uint64_t fewest = UINT64_MAX;
    double tried = 0;
    for (int trial = 0; trial <= largest; trial++) {
        const double rate = rate_at(trial);
        if (trial < largest && (rate < rate_at(largest) / 4 || rate < 1.1 * tried))
            continue;
        tried = rate;
        if (!pgb_trainer_plan_resident(trainer, rate) || !pgb_trainer_refits(trainer))
            continue;
        const uint64_t passes = pgb_trainer_run_passes(trainer);
        fewest = pgb_min(fewest, passes);
        if (passes <= fewest + fewest / 2) {
            trainer->auto_rate = rate;
            trainer->auto_passes = passes;
        }
    }
}

void pgb_trainer_find_rates(struct pgb_trainer *trainer, double requested)
{
    const int largest = find_resident_rate(trainer, requested);
    trainer->resident_rate = largest < 0 ? 0 : rate_at(largest);
    if (largest >= 0)
        find_auto_rate(trainer, largest);
}
