/* Checks the arithmetic of lib/math against libm and closed forms. */
#include <float.h>

#include "base/number.h"
#include "support.h"
#include "tree/grower.h"

START_TEST(exp_and_log_are_within_a_few_ulps)
{
    for (int step = -87000; step <= 88000; step += 7) {
        const float x = (float)step / 1000;
        ck_assert_double_le(fabs(pgb_exp(x) / exp((double)x) - 1), 2 * FLT_EPSILON);
        const float y = expf(x);
        ck_assert_double_le(fabs(pgb_log(y) - log((double)y)),
                            2 * FLT_EPSILON * fabs(log((double)y)));
    }
    ck_assert(pgb_exp(0) == 1 && pgb_log(1) == 0);
    ck_assert(pgb_sigmoid(FLT_MAX) == 1 && pgb_sigmoid(-INFINITY) < 1e-37F);
}
END_TEST

START_TEST(expm1_and_log1p_keep_their_digits_near_zero)
{
    for (int step = -6000; step <= 400; step++) {
        const float size = expf((float)step / 100);
        for (int sign = size < 1 ? -1 : 1; sign <= 1; sign += 2) {
            const float x = (float)sign * size;
            ck_assert_double_le(fabs(pgb_expm1(x) / expm1((double)x) - 1), 4 * FLT_EPSILON);
            ck_assert_double_le(fabs(pgb_log1p(x) / log1p((double)x) - 1), 4 * FLT_EPSILON);
        }
    }
}
END_TEST

START_TEST(random_rounding_keeps_the_mean)
{
    static const float values[] = {0.001F, -0.001F, 0.5F, -3.25F, 7, -8388607.5F};
    enum {
        DRAWS = 1000000
    };
    for (size_t i = 0; i < PGB_COUNT_OF(values); i++) {
        int64_t sum = 0;
        for (uint64_t draw = 0; draw < DRAWS; draw++)
            sum += pgb_round_randomly(values[i], (uint32_t)pgb_random(i, draw));
        const double fraction = values[i] - floor((double)values[i]);
        ck_assert_double_le(fabs((double)sum / DRAWS - values[i]),
                            4 * sqrt(fraction * (1 - fraction) / DRAWS));
    }
}
END_TEST

static struct pgb_scales scales_of(float usual, uint64_t expected_rows, float rare,
                                   bool allow_outliers)
{
    struct pgb_magnitudes bounds = {0};
    bounds.gradient[pgb_magnitude_of(usual)] += expected_rows;
    bounds.gradient[pgb_magnitude_of(rare)]++;
    return pgb_choose_scales(&bounds, PGB_GRADIENT_BITS, allow_outliers);
}

START_TEST(scales_fill_the_gradient_bits_without_passing_them)
{
    static const float bounds[] = {1e-30F, 0.25F, 0.9999F, 1, 3, 1e30F, FLT_MAX};
    for (size_t i = 0; i < PGB_COUNT_OF(bounds); i++) {
        const struct pgb_scales scales = scales_of(bounds[i] / 100, 1000, -bounds[i], true);
        const float scaled = bounds[i] * scales.gradient;
        ck_assert(scaled > 0x1p22F && scaled <= 0x1p23F && !scales.has_outliers);
    }
    ck_assert(isfinite(scales_of(0, 1, 0, true).gradient));
}
END_TEST

START_TEST(scales_follow_the_bulk_as_far_as_sums_have_room)
{
    ck_assert(scales_of(1, 1000, 0x1p40F, false).gradient == 0x1p-17F);
    ck_assert(scales_of(1, 1000, 0x1p40F, true).gradient == 0x1p13F);
    ck_assert(scales_of(1, 1000, 0x1p40F, true).has_outliers);
    ck_assert(!scales_of(1, 1000, 0x1p17F, true).has_outliers);
    ck_assert(scales_of(1, 1000, 0x1p55F, true).gradient == 0x1p6F);
}
END_TEST

START_TEST(an_outlier_is_stored_exactly)
{
    static const float values[] = {0x1p30F, 0x1.000002p30F, 0x1.7ffffep45F, 1.7e12F, 0x1p62F};
    for (size_t i = 0; i < 2 * PGB_COUNT_OF(values); i++) {
        const float value = i % 2 ? -values[i / 2] : values[i / 2];
        const int32_t stored = pgb_round_randomly(value, (uint32_t)i * 0x333333);
        ck_assert_int_eq(stored + pgb_outlier_excess(stored), (int64_t)value);
    }
}
END_TEST

START_TEST(exact_sums_lose_no_small_term)
{
    static const float terms[] = {0x1p20F, 0x1p-20F, 0, 3.5F, 0x1.8p-30F};
    uint64_t counters[PGB_EXPONENTS] = {0};
    for (size_t i = 0; i < PGB_COUNT_OF(terms); i++)
        counters[pgb_exponent_of(terms[i])] += pgb_significand_of(terms[i]);
    ck_assert(pgb_exact_sum(counters) == 0x1p20 + 0x1p-20 + 3.5 + 0x1.8p-30);
    uint64_t tiny[PGB_EXPONENTS] = {pgb_significand_of(FLT_TRUE_MIN)};
    ck_assert(pgb_exact_sum(tiny) == (double)FLT_TRUE_MIN);
}
END_TEST

START_TEST(a_size_as_text_is_a_budget_that_holds_it)
{
    ck_assert_str_eq(pgb_size_text(1536 * PGB_MIB).text, "1.5G");
    ck_assert_str_eq(pgb_size_text(PGB_MIB + 1).text, "1.1M");
    uint64_t seed = 2;
    for (int trial = 0; trial < 500; trial++) {
        const uint64_t bytes = (1ULL + random_below(&seed, 100000)) << random_below(&seed, 30);
        pgb_params *params = params_of("gpu_memory=%s", pgb_size_text(bytes).text);
        ck_assert_uint_ge(params->gpu_memory, bytes);
        ck_assert_uint_le(params->gpu_memory, bytes + bytes / 10);
        pgb_params_free(params);
    }
}
END_TEST

void add_math_tests(void)
{
    once(exp_and_log_are_within_a_few_ulps);
    once(expm1_and_log1p_keep_their_digits_near_zero);
    once(random_rounding_keeps_the_mean);
    once(scales_fill_the_gradient_bits_without_passing_them);
    once(scales_follow_the_bulk_as_far_as_sums_have_room);
    once(an_outlier_is_stored_exactly);
    once(exact_sums_lose_no_small_term);
    once(a_size_as_text_is_a_budget_that_holds_it);
}
