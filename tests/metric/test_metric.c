/* Tests the parsing of metric names, the metric sums on each device, and the histograms behind auc
 * and aucpr. test_metrics.py compares the metrics' values with XGBoost's. */
#include "objective/objective.h"
#include "support.h"

START_TEST(names_are_read_as_xgboost_writes_them)
{
    struct pgb_metric_list list = {0};
    ck_assert(pgb_parse_metrics("map,mape,error@0.7,ndcg@10-,ndcg-,tweedie-nloglik@1.25", &list));
    const struct pgb_metric_choice wanted[] = {
        {PGB_MAP, "map", true, false, NAN, NULL, NULL},
        {PGB_MAPE, "mape", false, false, NAN, NULL, NULL},
        {PGB_ERROR_RATE, "error@0.7", false, false, 0.7F, NULL, NULL},
        {PGB_NDCG, "ndcg@10-", true, true, 10, NULL, NULL},
        {PGB_NDCG, "ndcg-", true, true, NAN, NULL, NULL},
        {PGB_TWEEDIE_NLOGLIK, "tweedie-nloglik@1.25", false, false, 1.25F, NULL, NULL},
    };
    ck_assert_uint_eq(list.count, PGB_COUNT_OF(wanted));
    for (size_t i = 0; i < list.count; i++) {
        ck_assert_int_eq(list.items[i].metric, wanted[i].metric);
        ck_assert_str_eq(list.items[i].name, wanted[i].name);
        ck_assert_int_eq(list.items[i].higher_is_better, wanted[i].higher_is_better);
        ck_assert_int_eq(list.items[i].strict, wanted[i].strict);
        ck_assert_mem_eq(&list.items[i].argument, &wanted[i].argument, sizeof(float));
    }

    static const char *const bad[] = {
        "",
        "-",
        "@",
        "ma",
        "auc,",
        "auc-",
        "rmse@2",
        "ndcg@",
        "ndcg@0",
        "ndcg@-",
        "map@2.5",
        "map@inf",
        "error@nan",
        "error@x",
        "ndcg--",
        "ndcg-@10",
        "map,map",
        "error[@T]",
        "tweedie-nloglik@2",
    };
    for (size_t i = 0; i < PGB_COUNT_OF(bad); i++)
        ck_assert_msg(!pgb_parse_metrics(bad[i], &(struct pgb_metric_list){0}), "took %s", bad[i]);
}
END_TEST

START_TEST(every_objective_has_a_metric_that_scores_it)
{
    pgb_params *params =
        params_of("objective=%s quantile_alpha=0.5 expectile_alpha=0.5", pgb_objective_name(_i));
    MUST(pgb_choose_metrics(params, &error));
    ck_assert_uint_eq(params->eval_metric.count, 1);
    ck_assert_int_eq(params->eval_metric.items[0].higher_is_better,
                     pgb_objectives[_i].gradients == PGB_GRADIENTS_OF_PAIRS);
    pgb_params_free(params);
}
END_TEST

START_TEST(log_factorials_are_libms)
{
    for (int step = 0; step < 2000; step++) {
        const float x = step < 1000 ? (float)step / 40 : (float)(step - 990) * (float)step;
        const double wanted = lgamma(x + 1.0);
        ck_assert_double_eq_tol(pgb_log_factorial(x), wanted, 1e-6 * fmax(wanted, 1));
    }
}
END_TEST

enum {
    ROWS = 6000
};

static float uniform(uint64_t *seed)
{
    return (float)(random_below(seed, 1 << 24) + 1) / (float)((1 << 24) + 2);
}

/* Weighted rows in groups of 300. Each label is 1 with the chance that its first margin gives. */
static struct pgb_rows make_rows(struct pgb_objective objective)
{
    struct pgb_rows rows = {.count = ROWS};
    rows.stride[PGB_LABELS] = rows.stride[PGB_WEIGHTS] = sizeof(float);
    rows.stride[PGB_GROUPS] = sizeof(struct pgb_group_member);
    rows.stride[PGB_MARGINS] = pgb_margin_bytes(objective);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (rows.stride[plane])
            rows.plane[plane] = calloc(ROWS, rows.stride[plane]);
    uint64_t seed = 1;
    for (uint32_t row = 0; row < ROWS; row++) {
        float *margins = pgb_row_margins(&rows, row);
        for (uint32_t output = 0; output < objective.outputs; output++)
            margins[output] = logf(1 / uniform(&seed) - 1);
        if (objective.outputs > 1)
            margins[objective.outputs] = pgb_log_sum_exp(margins, objective.outputs);
        ((float *)rows.plane[PGB_LABELS])[row] = (float)(uniform(&seed) < pgb_sigmoid(margins[0]));
        pgb_weights(&rows)[row] = row % 11 ? uniform(&seed) : 0;
        ((struct pgb_group_member *)rows.plane[PGB_GROUPS])[row] =
            (struct pgb_group_member){row % 300, 300};
    }
    return rows;
}

static struct pgb_rows send_rows(struct pgb_backend *backend, const struct pgb_rows *rows)
{
    struct pgb_rows there = *rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (rows->plane[plane])
            there.plane[plane] =
                device_copy(backend, rows->plane[plane], (size_t)ROWS * rows->stride[plane]);
    return there;
}

static void release_rows(struct pgb_backend *backend, const struct pgb_rows *rows)
{
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (rows->plane[plane])
            backend->ops.release(backend, rows->plane[plane]);
}

/* Computes a metric's reference sums on the host in one loop, sorting with the GPU's algorithm. */
static void sum_on_host(const struct pgb_rows *rows, struct pgb_scoring how, uint64_t *counters)
{
    static uint16_t places[ROWS * PGB_ORDER_COUNT];
    how.window.places = places;
    for (uint32_t row = 0; how.step == PGB_SUM_QUERIES && row < ROWS; row++) {
        const struct pgb_group group = pgb_window_group(&how.window, rows, row);
        pgb_sort_row(&group, how.window.orders, row - group.first);
    }
    for (uint32_t row = 0; row < ROWS; row++) {
        const struct pgb_mean_term term = pgb_row_term(rows, row, &how);
        const struct pgb_addend addend = pgb_addend_of(term.value);
        counters[addend.counter] += addend.significand;
        counters[PGB_WEIGHT_COUNTERS + pgb_exponent_of(term.weight)] +=
            pgb_significand_of(term.weight);
    }
}

static void check_sums(struct pgb_backend *backend, enum pgb_metric metric)
{
    const bool several = metric == PGB_MLOGLOSS || metric == PGB_MERROR || metric == PGB_PINBALL ||
                         metric == PGB_EXPECTILE || metric == PGB_NORMAL_NLOGLIK;
    const struct pgb_objective objective = {.id = PGB_POISSON,
                                            .link = PGB_LOG_LINK,
                                            .outputs = several ? 3 : 1,
                                            .noise_scale = 1,
                                            .quantiles = {0.1F, 0.5F, 0.7F}};
    struct pgb_rows rows = make_rows(objective);
    const bool of_queries = pgb_metrics[metric].kind >= PGB_AREA;
    for (uint32_t row = 0; !of_queries && row < ROWS; row++)
        ((float *)rows.plane[PGB_LABELS])[row] += (float)(1 + row % 11) / 2;
    /* Half of the queries are full of ties. */
    for (uint32_t row = 0; of_queries && row < ROWS / 2; row++)
        *pgb_row_margins(&rows, row) = roundf(*pgb_row_margins(&rows, row));
    const struct pgb_rows there = send_rows(backend, &rows);
    const struct pgb_scoring how = {
        .objective = objective,
        .step = of_queries ? PGB_SUM_QUERIES : PGB_SUM_ROWS,
        .metric = metric,
        .parameter = 1.25F,
        .rule = {.depth = 40, .exponential_gain = true},
        .window = {device_copy(backend, NULL, sizeof(uint16_t[ROWS][PGB_ORDER_COUNT])), 2},
    };
    uint64_t wanted[PGB_MEAN_COUNTERS] = {0};
    uint64_t found[PGB_MEAN_COUNTERS];
    uint64_t *counters = device_copy(backend, NULL, sizeof found);
    backend->ops.score(backend, &there,
                       &(struct pgb_scoring){.step = PGB_SORT_QUERIES, .window = how.window}, NULL);
    backend->ops.score(backend, &there, &how, counters);
    MUST(pgb_device_fetch(backend, found, counters, sizeof found, &error));
    sum_on_host(&rows, how, wanted);
    ck_assert_msg(memcmp(found, wanted, sizeof found) == 0, "%s differs", pgb_metric_name(metric));
    ck_assert_double_finite(pgb_sum_of_terms(found));
    ck_assert_double_gt(pgb_exact_sum(found + PGB_WEIGHT_COUNTERS), 1);
    backend->ops.release(backend, counters);
    backend->ops.release(backend, how.window.places);
    release_rows(backend, &there);
    free_rows(&rows);
}

START_TEST(every_mean_has_the_same_sums_on_each_device)
{
    struct pgb_backend *backend = open_device(_i);
    for (enum pgb_metric metric = 0; metric < PGB_METRIC_COUNT; metric++)
        check_sums(backend, metric);
    pgb_device_close(backend);
}
END_TEST

static void declare_curves(void *job, struct pgb_plan *plan)
{
    pgb_curves_declare_buffers(job, 1, plan);
}

struct areas {
    double roc;
    double precision;
};

/* Computes auc and aucpr from histograms. The rows are added in batches that start at one row and
 * grow by a factor of `growth`. */
static struct areas binned_areas(int device, const struct pgb_rows *rows,
                                 struct pgb_objective objective, uint32_t growth)
{
    struct pgb_backend *backend = open_device(device);
    pgb_params *params = params_of("threads=2");
    struct pgb_curves curves = {0};
    struct pgb_plan plan = {0};
    pgb_curves_init(&curves, objective, ROWS);
    pgb_plan_start(&plan, backend, params, declare_curves, &curves);
    MUST(pgb_plan_allocate(&plan, &error));
    const struct pgb_rows there = send_rows(backend, rows);
    curves = pgb_curves_begin(&curves, 0, backend);
    for (uint32_t first = 0, count = 1; first < ROWS; first += count, count *= growth) {
        const struct pgb_rows run = pgb_rows_slice(&there, first, count);
        MUST(pgb_curves_add(&curves, &run, &error));
    }
    MUST(pgb_curves_end(&curves, &error));
    const struct areas areas = {pgb_curves_area(&curves, PGB_AUC),
                                pgb_curves_area(&curves, PGB_AUCPR)};
    release_rows(backend, &there);
    pgb_plan_close(&plan);
    pgb_params_free(params);
    pgb_device_close(backend);
    return areas;
}

struct point {
    float margin;
    double positive;
    double negative;
};

static int by_falling_margin(const void *a, const void *b)
{
    const float first = ((const struct point *)a)->margin;
    const float second = ((const struct point *)b)->margin;
    return (first < second) - (first > second);
}

/* Computes the reference auc and aucpr by sorting. Precision is integrated numerically over each
 * set of tied rows. */
static struct areas exact_areas(const struct pgb_rows *rows)
{
    static struct point points[ROWS];
    for (uint32_t row = 0; row < ROWS; row++) {
        const double weight = pgb_row_weight(rows, row);
        const double positive = weight * pgb_row_label(rows, row);
        points[row] = (struct point){*pgb_row_margins(rows, row), positive, weight - positive};
    }
    qsort(points, ROWS, sizeof *points, by_falling_margin);
    struct areas areas = {0};
    struct point above = {0};
    for (uint32_t row = 0; row < ROWS;) {
        struct point tied = {.margin = points[row].margin};
        for (; row < ROWS && points[row].margin == tied.margin; row++) {
            tied.positive += points[row].positive;
            tied.negative += points[row].negative;
        }
        const int slices = 100 + (int)(1000 * tied.positive);
        areas.roc += tied.negative * (above.positive + tied.positive / 2);
        for (int slice = 0; tied.positive > 0 && slice < slices; slice++) {
            const double part = (slice + 0.5) / slices;
            const double found = above.positive + part * tied.positive;
            areas.precision +=
                tied.positive / slices * found / (found + above.negative + part * tied.negative);
        }
        above.positive += tied.positive;
        above.negative += tied.negative;
    }
    return (struct areas){areas.roc / above.positive / above.negative,
                          areas.precision / above.positive};
}

static const struct {
    float scale;
    float shift;
    float step;    /* margins are first rounded to this step, unless it is 0 */
    float outlier; /* if not 0, two rows get this margin, one with each sign */
    double tolerance;
} SPREADS[] = {
    {1, 0, 0, 0, 1e-5},    {1e-30F, 0, 0, 0, 1e-5}, {1e30F, 0, 0, 0, 1e-4}, {1e-3F, -7, 0, 0, 1e-5},
    {1, 5000, 0, 0, 1e-5}, {1e-4F, -3, 1, 0, 1e-7}, {0, 0, 0, 0, 1e-7},     {1, 0, 0, 3e38F, 1e-4},
};

START_TEST(areas_are_close_at_any_scale_and_the_same_in_any_runs)
{
    const struct pgb_objective objective = {
        .id = PGB_LOGISTIC, .link = PGB_LOGIT_LINK, .outputs = 1};
    for (size_t i = 0; i < PGB_COUNT_OF(SPREADS); i++) {
        struct pgb_rows rows = make_rows(objective);
        for (uint32_t row = 0; row < ROWS; row++) {
            float *margin = pgb_row_margins(&rows, row);
            if (SPREADS[i].step > 0)
                *margin = roundf(*margin / SPREADS[i].step);
            *margin = *margin * SPREADS[i].scale + SPREADS[i].shift;
            if (SPREADS[i].outlier > 0 && row % 2999 == 2998)
                *margin = row % 2 ? SPREADS[i].outlier : -SPREADS[i].outlier;
        }
        const struct areas exact = exact_areas(&rows);
        const struct areas whole = binned_areas(CPU, &rows, objective, ROWS);
        const struct areas pieces = binned_areas(_i, &rows, objective, 3);
        ck_assert_double_eq_tol(whole.roc, exact.roc, SPREADS[i].tolerance);
        ck_assert_double_eq_tol(whole.precision, exact.precision, SPREADS[i].tolerance);
        ck_assert_mem_eq(&pieces, &whole, sizeof whole);
        free_rows(&rows);
    }
}
END_TEST

START_TEST(areas_of_classes_are_the_same_in_any_runs)
{
    const struct pgb_objective objective = {
        .id = PGB_SOFTPROB, .link = PGB_SOFTMAX_LINK, .outputs = 7};
    struct pgb_rows rows = make_rows(objective);
    const struct areas whole = binned_areas(CPU, &rows, objective, ROWS);
    const struct areas pieces = binned_areas(_i, &rows, objective, 3);
    ck_assert_double_gt(whole.roc, 0.1);
    ck_assert_mem_eq(&pieces, &whole, sizeof whole);
    free_rows(&rows);
}
END_TEST

void add_metric_tests(void)
{
    once(names_are_read_as_xgboost_writes_them);
    repeatedly(every_objective_has_a_metric_that_scores_it, PGB_OBJECTIVE_COUNT);
    once(log_factorials_are_libms);
    on_each_device(every_mean_has_the_same_sums_on_each_device);
    on_each_device(areas_are_close_at_any_scale_and_the_same_in_any_runs);
    on_each_device(areas_of_classes_are_the_same_in_any_runs);
}
