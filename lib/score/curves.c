/* See curves.h. */
#include "score/curves.h"

#include <float.h>

#include "team/reduce.h"

enum {
    LEAST_BINS = 1 << 10,
    MOST_BINS = 1 << 16,
    SHARED_BINS = 1 << 18, /* by all classes, within those limits */
    WEIGHT_BITS = 62,      /* that the whole set's weight is counted in */
    POSITION_BITS = 30,    /* finer than any float or the axis beyond its knee */
};

static size_t bin_counters(const struct pgb_curves *curves)
{
    return (size_t)2 * curves->how.task.outputs * curves->how.grid.bins;
}

void pgb_curves_init(struct pgb_curves *curves, struct pgb_task task, double weight_sum)
{
    curves->how = (struct pgb_scoring){
        .task = task,
        .grid.bins = (uint32_t)pgb_clamp(SHARED_BINS / task.outputs, LEAST_BINS, MOST_BINS),
        .grid.counts_a_weight = ldexp(1, WEIGHT_BITS - 1 - ilogb(fmax(weight_sum, FLT_MIN))),
    };
}

void pgb_curves_list(struct pgb_curves *curves, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "curves", curves->counters,
                   PGB_EXTENT_COUNTERS + bin_counters(curves));
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, "curves, read back", curves->bins, bin_counters(curves));
}

void pgb_curves_begin(struct pgb_curves *curves, struct pgb_backend *backend)
{
    curves->backend = backend;
    curves->how.grid.bins_a_unit = 0;
    backend->ops.zero(backend, curves->counters,
                      (PGB_EXTENT_COUNTERS + bin_counters(curves)) * sizeof *curves->counters);
}

static double position_of(uint32_t ordinal)
{
    return pgb_curve_position(pgb_bits_float(
        ordinal >> 31 ? ordinal & INT32_MAX : 0x80000000U | (0x80000000U - ordinal)));
}

/* A wider extent never gets narrower bins. */
static void cover(struct pgb_grid *grid, const uint64_t extent[PGB_EXTENT_COUNTERS])
{
    const double least = position_of(~(uint32_t)extent[PGB_LEAST_ORDINAL]);
    const double greatest = position_of((uint32_t)extent[PGB_GREATEST_ORDINAL]);
    double scale = ldexp(1, POSITION_BITS - ilogb(fmax(fmax(-least, greatest), FLT_MIN)));
    while (floor(greatest * scale) - floor(least * scale) >= grid->bins)
        scale /= 2;
    grid->bins_a_unit = scale;
    grid->first_bin = floor(least * scale);
}

/* Moves a bin's counts if its new place lies in `direction`. */
static void move_bin(uint64_t *bins, const struct pgb_grid *from, const struct pgb_grid *to,
                     size_t bin, int direction)
{
    const double edge = (from->first_bin + (double)bin) / from->bins_a_unit;
    const double place = floor(edge * to->bins_a_unit) - to->first_bin;
    for (size_t side = 0; side < 2 && (place - (double)bin) * direction > 0; side++)
        if (bins[2 * bin + side]) {
            bins[2 * (size_t)place + side] += bins[2 * bin + side];
            bins[2 * bin + side] = 0;
        }
}

/* The low bins move up and the high ones down, each onto a bin that has already moved. */
static pgb_status merge_bins(struct pgb_curves *curves, const struct pgb_grid *from,
                             pgb_error *error)
{
    uint64_t *on_device = curves->counters + PGB_EXTENT_COUNTERS;
    const size_t bytes = bin_counters(curves) * sizeof *on_device;
    PGB_TRY(pgb_device_fetch(curves->backend, curves->bins, on_device, bytes, error));
    for (size_t output = 0; output < curves->how.task.outputs; output++) {
        uint64_t *bins = curves->bins + 2 * output * from->bins;
        for (size_t bin = 0; bin < from->bins; bin++)
            move_bin(bins, from, &curves->how.grid, bin, -1);
        for (size_t bin = from->bins; bin-- > 0;)
            move_bin(bins, from, &curves->how.grid, bin, 1);
    }
    pgb_device_send(curves->backend, on_device, curves->bins, bytes);
    return PGB_OK;
}

/* Widens the grid to the extent so far, of this process or of a team. */
static pgb_status fit_grid(struct pgb_curves *curves, struct pgb_team *team, pgb_error *error)
{
    struct pgb_grid *grid = &curves->how.grid;
    uint64_t extent[PGB_EXTENT_COUNTERS];
    PGB_TRY(pgb_device_fetch(curves->backend, extent, curves->counters, sizeof extent, error));
    PGB_TRY(pgb_team_max(team, extent, PGB_EXTENT_COUNTERS, error));

    const struct pgb_grid last = *grid;
    cover(grid, extent);
    const bool moved = last.bins_a_unit != grid->bins_a_unit || last.first_bin != grid->first_bin;
    return last.bins_a_unit > 0 && moved ? merge_bins(curves, &last, error) : PGB_OK;
}

pgb_status pgb_curves_add(struct pgb_curves *curves, const struct pgb_rows *run, pgb_error *error)
{
    struct pgb_backend *backend = curves->backend;
    struct pgb_scoring *how = &curves->how;
    how->step = PGB_FIND_EXTENT;
    backend->ops.score(backend, run, how, curves->counters);
    PGB_TRY(fit_grid(curves, NULL, error));
    how->step = PGB_FILL_CURVES;
    backend->ops.score(backend, run, how, curves->counters + PGB_EXTENT_COUNTERS);
    return PGB_OK;
}

pgb_status pgb_curves_end(struct pgb_curves *curves, pgb_error *error)
{
    if (!pgb_is_alone(curves->backend->team))
        PGB_TRY(fit_grid(curves, curves->backend->team, error));
    return pgb_reduce_counts(curves->backend, curves->bins, curves->counters + PGB_EXTENT_COUNTERS,
                             bin_counters(curves), error);
}

double pgb_curves_area(const struct pgb_curves *curves, enum pgb_metric metric)
{
    double sum = 0;
    double weight = 0;
    for (size_t output = 0; output < curves->how.task.outputs; output++) {
        const uint64_t *bins = curves->bins + 2 * output * curves->how.grid.bins;
        struct pgb_trace trace = {0};
        for (size_t bin = curves->how.grid.bins; bin-- > 0;)
            pgb_trace_step(&trace, (double)bins[2 * bin], (double)bins[2 * bin + 1]);
        if (pgb_trace_has_both(&trace)) {
            sum += metric == PGB_AUC ? trace.roc_area / trace.negative
                                     : trace.precision_area / trace.positive;
            weight += metric == PGB_AUC ? trace.positive : 1;
        }
    }
    return weight > 0 ? sum / weight : NAN;
}
