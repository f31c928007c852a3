/* Each setting's figures over its seeds, and the choice among the settings. */
#include <math.h>

#include "sweep.h"

size_t count_runs(const struct sweep *sweep, enum run_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < sweep->run_count; i++)
        count += sweep->runs[i].state == state;
    return count;
}

/* Offsets from the first run make equal runs' mean exact, and their deviation 0. */
static struct statistic statistic_of(const struct sweep *sweep, const struct setting *setting,
                                     size_t column)
{
    const double count = (double)setting->summary.finished;
    const double first = setting->summary.first->totals[column];
    double sum = 0;
    double squares = 0;
    for (const struct run *run = setting->runs; run < setting->runs + sweep->seeds.count; run++) {
        const double offset = run->state == RUN_FINISHED ? run->totals[column] - first : 0;
        sum += offset;
        squares += offset * offset;
    }
    return (struct statistic){first + sum / count,
                              sqrt((squares - sum * sum / count) / (count - 1))};
}

static void summarise_setting(const struct sweep *sweep, struct setting *setting)
{
    struct summary *summary = &setting->summary;
    const struct statistic unknown = {NAN, NAN};
    *summary = (struct summary){.metric = unknown, .seconds = unknown, .passes = unknown};
    for (const struct run *run = setting->runs; run < setting->runs + sweep->seeds.count; run++) {
        summary->asked += run->state != RUN_UNASKED;
        if (run->state == RUN_FAILED && !summary->failure)
            summary->failure = run->failure;
        if (run->state != RUN_FINISHED)
            continue;
        if (summary->finished++ == 0)
            summary->first = run;
        if (run->gpu_bytes > summary->gpu_bytes)
            summary->gpu_bytes = run->gpu_bytes;
        if (run->host_bytes > summary->host_bytes)
            summary->host_bytes = run->host_bytes;
    }
    if (!summary->first)
        return;
    summary->metric = statistic_of(sweep, setting, curve_width(sweep) - 1);
    summary->seconds = statistic_of(sweep, setting, COLUMN_SECONDS);
    summary->passes = statistic_of(sweep, setting, COLUMN_PASSES);
}

double shortfall(const struct sweep *sweep, const struct setting *setting,
                 const struct setting *other)
{
    const double excess = setting->summary.metric.mean - other->summary.metric.mean;
    if (excess == 0)
        return 0;
    return (sweep->higher_is_better ? -excess : excess) / fabs(other->summary.metric.mean);
}

/* A --subsample auto that kept every row repeats its baseline, and is faster only by chance. */
static bool may_be_chosen(const struct sweep *sweep, const struct setting *setting)
{
    return (is_baseline(setting) || rate_of(setting) < 1) &&
           shortfall(sweep, setting, sweep->reference) <= sweep->tolerance;
}

/* The best baseline is the mark to meet, or else the crudest model would win by matching its own.
 */
void summarise(struct sweep *sweep)
{
    struct setting *const end = sweep->settings + sweep->setting_count;
    sweep->reference = NULL;
    for (struct setting *setting = sweep->settings; setting < end; setting++) {
        summarise_setting(sweep, setting);
        if (is_baseline(setting) && isfinite(setting->summary.metric.mean) &&
            (!sweep->reference || shortfall(sweep, setting, sweep->reference) < 0))
            sweep->reference = setting;
    }
    sweep->choice = sweep->reference;
    for (const struct setting *setting = sweep->settings; sweep->choice && setting < end; setting++)
        if (may_be_chosen(sweep, setting) &&
            setting->summary.seconds.mean < sweep->choice->summary.seconds.mean)
            sweep->choice = setting;
}
