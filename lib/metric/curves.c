/* Computes auc and aucpr in one pass and fixed memory, from a histogram of each output's scores.
 * The bin width is the smallest power of two that covers the scores so far. Bins are merged when
 * new scores fall outside them, so the final bins do not depend on the order of the rows.
 *
 * Rows in one bin count as tied. The error in auc is at most half the share of positive-negative
 * pairs that have different scores in one bin. In aucpr, such a bin adds at most its share of the
 * positives, times the range of precision over the orders of its rows. */
#include <float.h>

#include "backend/device.h"
#include "metric/metrics.h"

enum {
    MIN_BINS = 1 << 10,
    MAX_BINS = 1 << 16,
    SHARED_BINS = 1 << 18, /* divided among the classes, within the two limits above */
    WEIGHT_BITS = 62,      /* the data set's total weight is scaled to fit in this many bits */
    POSITION_BITS = 30,    /* bits of precision in the narrowest bins; more than a score has */
};

static size_t bin_counters(const struct pgb_curves *curves)
{
    return (size_t)2 * curves->how.objective.outputs * curves->how.grid.bins;
}

void pgb_curves_init(struct pgb_curves *curves, struct pgb_objective objective, double weight_sum)
{
    curves->how = (struct pgb_scoring){
        .objective = objective,
        .grid.bins = (uint32_t)pgb_clamp(SHARED_BINS / objective.outputs, MIN_BINS, MAX_BINS),
        .grid.counts_per_weight = ldexp(1, WEIGHT_BITS - 1 - ilogb(fmax(weight_sum, FLT_MIN))),
    };
}

void pgb_curves_declare_buffers(struct pgb_curves *curves, uint64_t rounds, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "curves", curves->counters,
                   rounds * (PGB_EXTENT_COUNTERS + bin_counters(curves)));
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "curves, read back", curves->bins, bin_counters(curves));
}

struct pgb_curves pgb_curves_begin(const struct pgb_curves *declared, size_t round,
                                   struct pgb_backend *backend)
{
    const size_t counters = PGB_EXTENT_COUNTERS + bin_counters(declared);
    struct pgb_curves curves = *declared;
    curves.backend = backend;
    curves.counters += round * counters;
    backend->ops.zero(backend, curves.counters, counters * sizeof *curves.counters);
    return curves;
}

/* Converts a pgb_ordinal_of value to a score, and returns its position on the histogram's axis. */
static double position_of(uint32_t ordinal)
{
    return pgb_curve_position(pgb_bits_float(
        ordinal >> 31 ? ordinal & INT32_MAX : 0x80000000U | (0x80000000U - ordinal)));
}

/* Gives `grid` the narrowest bins that cover the score range `extent`. A wider range never gets
 * narrower bins, so old bins can always be merged into the new ones. */
static void choose_bins(struct pgb_grid *grid, const uint64_t extent[PGB_EXTENT_COUNTERS])
{
    const double least = position_of(~(uint32_t)extent[PGB_LEAST_ORDINAL]);
    const double greatest = position_of((uint32_t)extent[PGB_GREATEST_ORDINAL]);
    double scale = ldexp(1, POSITION_BITS - ilogb(fmax(fmax(-least, greatest), FLT_MIN)));
    while (floor(greatest * scale) - floor(least * scale) >= grid->bins)
        scale /= 2;
    grid->bins_per_unit = scale;
    grid->first_bin = floor(least * scale);
}

/* Moves a bin's counts to its index in the grid `to`, but only if that index is lower (`direction`
 * is -1) or higher (`direction` is 1) than the present one. */
static void move_bin(uint64_t *bins, const struct pgb_grid *from, const struct pgb_grid *to,
                     size_t bin, int direction)
{
    const double edge = (from->first_bin + (double)bin) / from->bins_per_unit;
    const double place = floor(edge * to->bins_per_unit) - to->first_bin;
    for (size_t side = 0; side < 2 && (place - (double)bin) * direction > 0; side++)
        if (bins[2 * bin + side]) {
            bins[2 * (size_t)place + side] += bins[2 * bin + side];
            bins[2 * bin + side] = 0;
        }
}

/* Rebins the device's histograms from the grid `from` to the current grid, in place on the host.
 * The two loops run in the orders that never move counts into a bin that has yet to move. */
static pgb_status merge_bins(struct pgb_curves *curves, const struct pgb_grid *from,
                             pgb_error *error)
{
    uint64_t *on_device = curves->counters + PGB_EXTENT_COUNTERS;
    const size_t bytes = bin_counters(curves) * sizeof *on_device;
    PGB_TRY(pgb_device_fetch(curves->backend, curves->bins, on_device, bytes, error));
    for (size_t output = 0; output < curves->how.objective.outputs; output++) {
        uint64_t *bins = curves->bins + 2 * output * from->bins;
        for (size_t bin = 0; bin < from->bins; bin++)
            move_bin(bins, from, &curves->how.grid, bin, -1);
        for (size_t bin = from->bins; bin-- > 0;)
            move_bin(bins, from, &curves->how.grid, bin, 1);
    }
    pgb_device_send(curves->backend, on_device, curves->bins, bytes);
    return PGB_OK;
}

/* Widens the grid to cover the scores seen so far: by this process if `comm` is NULL, and otherwise
 * by all processes. */
static pgb_status fit_grid(struct pgb_curves *curves, struct pgb_team *comm, pgb_error *error)
{
    struct pgb_grid *grid = &curves->how.grid;
    uint64_t extent[PGB_EXTENT_COUNTERS];
    PGB_TRY(pgb_device_fetch(curves->backend, extent, curves->counters, sizeof extent, error));
    PGB_TRY(pgb_allreduce_max(comm, extent, PGB_EXTENT_COUNTERS, error));

    const struct pgb_grid last = *grid;
    choose_bins(grid, extent);
    const bool moved =
        last.bins_per_unit != grid->bins_per_unit || last.first_bin != grid->first_bin;
    return last.bins_per_unit > 0 && moved ? merge_bins(curves, &last, error) : PGB_OK;
}

pgb_status pgb_curves_add(struct pgb_curves *curves, const struct pgb_rows *run, pgb_error *error)
{
    struct pgb_backend *backend = curves->backend;
    struct pgb_scoring *how = &curves->how;
    how->step = PGB_FIND_EXTENT;
    pgb_score_targets(backend, run, how, curves->counters, 0);
    PGB_TRY(fit_grid(curves, NULL, error));
    how->step = PGB_FILL_CURVES;
    pgb_score_targets(backend, run, how, curves->counters + PGB_EXTENT_COUNTERS,
                      2 * (size_t)how->grid.bins);
    return PGB_OK;
}

pgb_status pgb_curves_end(struct pgb_curves *curves, pgb_error *error)
{
    if (!pgb_is_single_rank(curves->backend->comm))
        PGB_TRY(fit_grid(curves, curves->backend->comm, error));
    return pgb_allreduce_counters(curves->backend, curves->bins,
                                  curves->counters + PGB_EXTENT_COUNTERS, bin_counters(curves),
                                  error);
}

double pgb_curves_area(const struct pgb_curves *curves, enum pgb_metric metric)
{
    const bool by_share = metric == PGB_AUC && pgb_target_count(&curves->how.objective) == 1;
    double sum = 0;
    double weight = 0;
    for (size_t output = 0; output < curves->how.objective.outputs; output++) {
        const uint64_t *bins = curves->bins + 2 * output * curves->how.grid.bins;
        struct pgb_curve_totals totals = {0};
        for (size_t bin = curves->how.grid.bins; bin-- > 0;)
            pgb_extend_curves(&totals, (double)bins[2 * bin], (double)bins[2 * bin + 1]);
        if (totals.positive > 0 && totals.negative > 0) {
            const double area =
                metric == PGB_AUC ? totals.roc_area / totals.negative : totals.precision_area;
            sum += by_share ? area : area / totals.positive;
            weight += by_share ? totals.positive : 1;
        }
    }
    return weight > 0 ? sum / weight : NAN;
}
