/* A plot's axis: its range, its ticks, and where a value falls on it. */
#include <math.h>

#include "page.h"

static const double MARGIN = 0.06;
static const double MULTIPLES[] = {1, 2, 5, 10};

void include_value(struct scale *scale, double value)
{
    if (!isfinite(value))
        return;
    scale->low = fmin(scale->low, value);
    scale->high = fmax(scale->high, value);
}

static void add_tick(struct scale *scale, double value)
{
    if (value >= scale->low && value <= scale->high && scale->tick_count < MOST_TICKS)
        scale->ticks[scale->tick_count++] = value + 0.0; /* never -0 */
}

static double round_step(double least)
{
    const double power = pow(10, floor(log10(least)));
    size_t i = 0;
    while (i + 1 < COUNT_OF(MULTIPLES) && MULTIPLES[i] * power < least)
        i++;
    return MULTIPLES[i] * power;
}

static void settle_linear(struct scale *scale, double most_ticks)
{
    if (scale->starts_at_zero)
        scale->low = 0;
    const double size = fmax(fabs(scale->low), fabs(scale->high));
    const double span = scale->high - scale->low;
    const double margin = span > size * 1e-6 ? span * MARGIN : size > 0 ? size * MARGIN : 1;
    scale->low -= scale->starts_at_zero ? 0 : margin;
    scale->high += margin;
    const double step = round_step((scale->high - scale->low) / most_ticks);
    for (int i = 0; i < MOST_TICKS; i++)
        add_tick(scale, (ceil(scale->low / step) + i) * step);
}

static void settle_logarithmic(struct scale *scale, double most_ticks)
{
    const double margin = pow(scale->high / scale->low, MARGIN);
    scale->low /= margin;
    scale->high *= margin;
    const double decades = log10(scale->high / scale->low);
    const size_t in_decade = COUNT_OF(MULTIPLES) - 1;
    const size_t multiples = (double)in_decade * decades <= most_ticks ? in_decade : 1;
    for (int power = (int)floor(log10(scale->low)); pow(10, power) <= scale->high;
         power += (int)ceil(decades / most_ticks))
        for (size_t i = 0; i < multiples; i++)
            add_tick(scale, MULTIPLES[i] * pow(10, power));
}

void settle_scale(struct scale *scale, double spacing)
{
    const double most_ticks =
        fmin(fabs(scale->high_pixel - scale->low_pixel) / spacing, MOST_TICKS - 3);
    if (scale->logarithmic)
        settle_logarithmic(scale, most_ticks);
    else
        settle_linear(scale, most_ticks);
}

double pixel_of(const struct scale *scale, double value)
{
    const double share = scale->logarithmic
                             ? log(value / scale->low) / log(scale->high / scale->low)
                             : (value - scale->low) / (scale->high - scale->low);
    return scale->low_pixel + share * (scale->high_pixel - scale->low_pixel);
}
