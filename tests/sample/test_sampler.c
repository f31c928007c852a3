/* The sampler, against a reference that sorts all priorities. */
#include "support.h"

static const struct pgb_objective OBJECTIVE = {.id = PGB_SQUARED_ERROR, .outputs = 1};
static const struct pgb_margin_update FROM_ZERO = {
    .objective = {.id = PGB_SQUARED_ERROR, .outputs = 1}, .restarts = true};
enum {
    ROWS = 6007
};

/* Labels are heavy-tailed, so that some rows are certain to be kept and others unlikely. */
static struct table skewed_table(void)
{
    struct table table = make_table(1, ROWS, 9, 2, true);
    uint64_t seed = 1;
    for (int row = 0; row < ROWS; row++)
        table.labels[row] = 1000 / (float)(1 + random_below(&seed, 2000)) - 1;
    return table;
}

/* The sampling score by its definition, in double precision, for margins of zero. */
static double plain_score(const struct table *table, size_t row, const struct pgb_draw *draw)
{
    const double hessian = table->weights[row];
    const double gradient = -table->labels[row] * hessian * draw->gradient_scale;
    return draw->kind == PGB_SAMPLE_UNIFORMLY
               ? 1
               : sqrt(gradient * gradient + draw->hessian_weight * hessian * hessian);
}

static int compare_priorities(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void sort_all_priorities(const struct table *table, const struct pgb_draw *draw,
                                uint64_t sorted[ROWS])
{
    static float margins[ROWS];
    const struct pgb_rows rows = {
        .count = ROWS,
        .stride = {0, 4, 4, [PGB_MARGINS] = 4},
        .plane = {NULL, (uint8_t *)table->labels,
                  (uint8_t *)table->weights, [PGB_MARGINS] = (uint8_t *)margins}};
    size_t wrong = 0;
    for (uint32_t row = 0; row < ROWS; row++) {
        sorted[row] = pgb_row_priority(&rows, row, draw);
        const double u = (double)pgb_random(draw->sequence, row) * 0x1p-64;
        const double score = plain_score(table, row, draw);
        wrong += score > 0 && fabs(pgb_priority_key(sorted[row]) * score / u - 1) > 1e-5;
    }
    ck_assert_uint_eq(wrong, 0);
    qsort(sorted, ROWS, sizeof *sorted, compare_priorities);
}

/* A copy of the sample on the host. */
static struct pgb_rows draw_sample(struct rig *rig, uint64_t round)
{
    struct pgb_stream *stream = &rig->sampler.reservoir.sample;
    MUST(pgb_sampler_draw(&rig->sampler, &rig->stream, &FROM_ZERO, round, NULL, &error));
    struct pgb_rows sample = {.count = (uint32_t)stream->rows};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        sample.stride[plane] = stream->stride[plane];
        MUST(PGB_NEW(sample.plane[plane], stream->rows * stream->stride[plane], &error));
    }
    struct pgb_rows page;
    pgb_stream_begin(stream, PGB_SAMPLED_PLANES, 0, &error);
    while (pgb_stream_acquire(stream, &page)) {
        for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
            if (page.plane[plane])
                MUST(pgb_device_fetch(
                    rig->backend, pgb_row_at(&sample, plane, (uint32_t)page.first_row),
                    page.plane[plane], (size_t)page.count * page.stride[plane], &error));
        pgb_stream_release(stream, &page);
    }
    MUST(pgb_stream_end(stream));
    return sample;
}

static void check_sample(struct rig *rig, const struct table *table, uint64_t round)
{
    const struct pgb_schema *schema = &rig->stream.prefetcher.file->schema;
    const uint64_t size = rig->sampler.reservoir.size;
    struct pgb_rows sample = draw_sample(rig, round);
    ck_assert_uint_eq(sample.count, size);
    static uint64_t sorted[ROWS];
    sort_all_priorities(table, &rig->sampler.reservoir.draw, sorted);

    size_t wrong = 0;
    size_t certain = 0;
    double factors = 0;
    double squares = 0;
    for (uint32_t i = 0; i < size; i++) {
        const size_t row = pgb_row_number(&sample, i);
        const double chance =
            plain_score(table, row, &rig->sampler.reservoir.draw) * pgb_priority_key(sorted[size]);
        const double weight = table->weights[row] ? table->weights[row] / fmin(1, chance) : 0;
        certain += chance >= 1;
        factors += 1 / fmin(1, chance);
        squares += pow(fmin(1, chance), -2);
        wrong += pgb_row_label(&sample, i) != table->labels[row];
        wrong += !(fabs(pgb_row_weight(&sample, i) - weight) <= 1e-5 * weight);
        for (uint32_t feature = 0; feature < table->features; feature++) {
            const struct pgb_field field = schema->fields[feature];
            const float value = table->values[row * table->features + feature];
            wrong +=
                pgb_read_code(pgb_row_at(&sample, PGB_BINS, i), field.first_bit, field.bits) !=
                (isnan(value) ? field.bins
                              : pgb_find_bin(pgb_schema_cuts(schema, feature), field.bins, value));
        }
    }
    ck_assert_uint_eq(wrong, 0);
    const struct pgb_sample_stats *facts = &rig->sampler.stats;
    const struct pgb_draw *draw = &rig->sampler.reservoir.draw;
    const double scale = draw->kind == PGB_SAMPLE_BY_GRADIENT ? draw->gradient_scale : 1;
    ck_assert_double_eq_tol(facts->threshold * scale * pgb_priority_key(sorted[size]), 1, 1e-9);
    /* Only a sample of nearly all the rows has some that score 0, which the sampler rounds up. */
    if (isfinite(factors)) {
        ck_assert_double_eq(facts->certain_share, (double)certain / (double)size);
        ck_assert_double_eq_tol(facts->effective_rows * squares / (factors * factors), 1, 1e-5);
    }
    qsort(pgb_priorities(&sample), size, sizeof *sorted, compare_priorities);
    ck_assert(memcmp(pgb_priorities(&sample), sorted, size * sizeof *sorted) == 0);
    free_rows(&sample);
}

/* Records which rows are offered to the reservoir. A batch that overflows is offered again, so it
 * is not counted. */
static struct {
    struct pgb_backend_ops ops;
    int offers[ROWS];
} spy;

static void watch_offer(struct pgb_backend *self, const struct pgb_rows *rows,
                        const struct pgb_draw *draw, const struct pgb_rows *room, uint32_t *found)
{
    spy.ops.select_sample_rows(self, rows, draw, room, found);
    if (rows->stride[PGB_PRIORITIES]) /* these are the sample's own rows, being compacted */
        return;
    uint32_t count = 0;
    MUST(pgb_device_fetch(self, &count, found, sizeof count, &error));
    ck_assert_uint_le(rows->first_row + rows->count, ROWS);
    for (uint32_t row = 0; row < rows->count && count <= room->count; row++)
        spy.offers[rows->first_row + row]++;
}

static void check_offers(int times)
{
    size_t wrong = 0;
    for (int row = 0; row < ROWS; row++)
        wrong += spy.offers[row] != times;
    ck_assert_uint_eq(wrong, 0);
    memset(spy.offers, 0, sizeof spy.offers);
}

/* Several pages, the last one short, is where XGBoost read freed memory (dmlc/xgboost#7481). */
START_TEST(one_pass_sees_each_row_once_and_keeps_the_k_smallest)
{
    static const uint32_t sizes[PLACEMENTS] = {ROWS / 2, 600, ROWS - 1, 1, 2500, 40, 7, 1500};
    struct table table = skewed_table();
    pgb_data *data = open_table(&table, "page_size=12K", NULL);
    const struct pgb_pagefile *file = &data->pagefile;
    ck_assert(file->page_count > 6 && file->pages[file->page_count - 1].rows < file->max_page_rows);
    struct pgb_backend *backend = open_device(_i);
    spy.ops = backend->ops;
    backend->ops.select_sample_rows = watch_offer;
    for (int trial = 0; trial < 4 * PLACEMENTS; trial++) {
        /* Each sampler with a sample that is one page, and with one that is streamed. */
        static const int streamed[PLACEMENTS] = {0, 2, 4, 5, 4, 0, 6, 2};
        const int placement = trial / 4;
        struct rig rig;
        place_rig(&rig, backend, data, OBJECTIVE, placement);
        place_sample(&rig, OBJECTIVE, trial % 2, sizes[placement],
                     trial & 2 ? streamed[placement] : 1);
        rig.sampler.reservoir.draw.hessian_weight = placement % 2 ? 0.1F : 30;
        start_rig(&rig);
        for (uint64_t round = 0; round < 5; round++) {
            const uint64_t passes = rig.stream.passes;
            check_sample(&rig, &table, round);
            /* A sample of one row, or of all but one, has a threshold too erratic to guess. */
            if (rig.sampler.reservoir.size > 1 && rig.sampler.reservoir.size < ROWS - 1)
                ck_assert_uint_eq(rig.stream.passes, passes + 1);
            check_offers((int)(rig.stream.passes - passes));
        }
        close_rig(&rig);
    }
    pgb_device_close(backend);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(a_pass_that_ends_short_is_redone_to_the_same_sample)
{
    struct table table = skewed_table();
    pgb_data *data = open_table(&table, "page_size=12K", NULL);
    struct pgb_backend *backend = open_device(_i);
    struct rig rig;
    place_rig(&rig, backend, data, OBJECTIVE, 0);
    place_sample(&rig, OBJECTIVE, PGB_SAMPLE_BY_GRADIENT, 600, 1);
    start_rig(&rig);
    rig.sampler.thresholds[0] = rig.sampler.thresholds[1] = 1e-4F;
    check_sample(&rig, &table, 0);
    ck_assert_uint_eq(rig.stream.passes, 2);
    close_rig(&rig);
    pgb_device_close(backend);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

struct ranked {
    double key;
    size_t row;
};

static int compare_ranked(const void *a, const void *b)
{
    const struct ranked *one = a;
    const struct ranked *other = b;
    return one->key != other->key ? (one->key > other->key) - (one->key < other->key)
                                  : (one->row > other->row) - (one->row < other->row);
}

/* GOSS in two passes: each row's weight, or 0 if it is left out. */
static void two_pass_goss(const struct table *table, uint64_t sequence, size_t size,
                          double weights[ROWS])
{
    static struct ranked ranked[ROWS];
    const size_t top = size / 2;
    for (size_t row = 0; row < ROWS; row++)
        ranked[row] = (struct ranked){-fabsf(table->labels[row]), row};
    qsort(ranked, ROWS, sizeof *ranked, compare_ranked);
    for (size_t place = top; place < ROWS; place++)
        ranked[place].key = (double)pgb_random(sequence, ranked[place].row) * 0x1p-64;
    qsort(ranked + top, ROWS - top, sizeof *ranked, compare_ranked);
    for (size_t place = 0; place < ROWS; place++)
        weights[ranked[place].row] = place < top ? 1 : place < size ? 1 / ranked[size].key : 0;
}

/* Rising gradients are the worst order, since every row enters the top and is pushed out again. */
START_TEST(goss_keeps_in_one_pass_what_two_would)
{
    static const uint32_t sizes[PLACEMENTS] = {ROWS / 2, 600, ROWS - 1, 1, 2500, 40, 7, 1500};
    static double wanted[ROWS];
    struct pgb_backend *backend = open_device(_i);
    for (int order = 0; order < 3; order++) {
        struct table table = make_table(1, ROWS, 9, 2, false);
        for (int row = 0; row < ROWS; row++) {
            const int sizes_by_order[] = {1 + row, ROWS - row, 1 + row * 1009 % 700};
            table.labels[row] = (float)(row % 2 ? sizes_by_order[order] : -sizes_by_order[order]);
        }
        pgb_data *data = open_table(&table, "page_size=12K", NULL);
        for (int placement = 0; placement < PLACEMENTS; placement++) {
            struct rig rig;
            place_rig(&rig, backend, data, OBJECTIVE, placement);
            place_sample(&rig, OBJECTIVE, PGB_SAMPLE_GOSS, sizes[placement],
                         (placement + order) % 3);
            start_rig(&rig);
            struct pgb_rows sample = draw_sample(&rig, (uint64_t)order);
            ck_assert(rig.stream.passes == 1 && sample.count == sizes[placement]);
            two_pass_goss(&table, rig.sampler.reservoir.draw.sequence, sample.count, wanted);
            size_t wrong = 0;
            for (uint32_t i = 0; i < sample.count; i++) {
                double *weight = &wanted[pgb_row_number(&sample, i)];
                wrong += !(fabs(pgb_row_weight(&sample, i) - *weight) < 1e-5 * *weight);
                *weight = 0;
            }
            ck_assert_msg(wrong == 0, "order %d, placement %d", order, placement);
            free_rows(&sample);
            close_rig(&rig);
        }
        pgb_data_free(data);
        free_table(&table);
    }
    pgb_device_close(backend);
}
END_TEST

/* Sums of hessians and gradients, over all rows and over the last tenth. */
enum {
    SUMS = 4
};

static void add_row_to(double sums[SUMS], size_t row, double label, double weight)
{
    const bool late = row >= ROWS - ROWS / 10;
    sums[0] += weight;
    sums[1] -= weight * label;
    sums[2] += late ? weight : 0;
    sums[3] -= late ? weight * label : 0;
}

START_TEST(weighted_sums_are_unbiased)
{
    enum {
        SEEDS = 600
    };
    struct table table = skewed_table();
    pgb_data *data = open_table(&table, "", NULL);
    struct pgb_backend *backend = open_device(_i);
    double truth[SUMS] = {0};
    for (size_t row = 0; row < ROWS; row++)
        add_row_to(truth, row, table.labels[row], table.weights[row]);
    double gradient_error[PGB_SAMPLE_GOSS + 1];
    for (int kind = 0; kind <= PGB_SAMPLE_GOSS; kind++) {
        struct rig rig;
        place_rig(&rig, backend, data, OBJECTIVE, 1);
        /* The sample is so small that a threshold at the k-th key, in place of the next one, would
         * show as a bias of 1 / k. */
        place_sample(&rig, OBJECTIVE, kind, 20, 1);
        start_rig(&rig);
        double bias[SUMS] = {0};
        double square[SUMS] = {0};
        for (rig.sampler.seed = 0; rig.sampler.seed < SEEDS; rig.sampler.seed++) {
            struct pgb_rows sample = draw_sample(&rig, 0);
            double sums[SUMS] = {0};
            for (uint32_t i = 0; i < sample.count; i++)
                add_row_to(sums, pgb_row_number(&sample, i), pgb_row_label(&sample, i),
                           pgb_row_weight(&sample, i));
            for (int i = 0; i < SUMS; i++) {
                bias[i] += (sums[i] - truth[i]) / SEEDS;
                square[i] += (sums[i] - truth[i]) * (sums[i] - truth[i]) / SEEDS;
            }
            free_rows(&sample);
        }
        for (int i = 0; i < SUMS; i++)
            ck_assert_double_le(fabs(bias[i]), 3 * sqrt(square[i] / SEEDS));
        gradient_error[kind] = sqrt(square[1]);
        close_rig(&rig);
    }
    ck_assert_double_lt(3 * gradient_error[PGB_SAMPLE_BY_GRADIENT],
                        gradient_error[PGB_SAMPLE_UNIFORMLY]);
    pgb_device_close(backend);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(row_numbers_past_32_bits_stay_whole)
{
    enum {
        COUNT = 100
    };
    struct pgb_backend *backend = open_device(_i);
    struct pgb_rows rows = {
        .first_row = PGB_MAX_ROWS - COUNT, .count = COUNT, .stride = {4, 1, 4, [PGB_MARGINS] = 4}};
    struct pgb_rows room = {.count = COUNT,
                            .stride = {4, 1, 4, [PGB_MARGINS] = 4, [PGB_PRIORITIES] = 8}};
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        rows.plane[plane] = device_copy(backend, NULL, COUNT * sizeof(uint64_t));
        room.plane[plane] = device_copy(backend, NULL, COUNT * sizeof(uint64_t));
    }
    uint32_t *found = device_copy(backend, NULL, sizeof *found);
    const struct pgb_draw draw = {
        .objective = OBJECTIVE, .kind = PGB_SAMPLE_UNIFORMLY, .sequence = 1, .limit = PGB_NO_LIMIT};
    backend->ops.select_sample_rows(backend, &rows, &draw, &room, found);
    struct pgb_rows sample = fetch_rows(backend, &room);
    uint64_t sum = 0;
    for (uint32_t i = 0; i < COUNT; i++) {
        const uint64_t row = pgb_row_number(&sample, i);
        ck_assert_double_eq_tol(pgb_priority_key(pgb_priorities(&sample)[i]),
                                (double)pgb_random(1, row) * 0x1p-64, 1e-5);
        sum += row - rows.first_row;
    }
    ck_assert_uint_eq(sum, COUNT * (COUNT - 1) / 2);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++) {
        backend->ops.release(backend, rows.plane[plane]);
        backend->ops.release(backend, room.plane[plane]);
    }
    backend->ops.release(backend, found);
    free_rows(&sample);
    pgb_device_close(backend);
}
END_TEST

void add_sampler_tests(void)
{
    on_each_device(one_pass_sees_each_row_once_and_keeps_the_k_smallest);
    on_each_device(a_pass_that_ends_short_is_redone_to_the_same_sample);
    on_each_device(goss_keeps_in_one_pass_what_two_would);
    on_each_device(weighted_sums_are_unbiased);
    on_each_device(row_numbers_past_32_bits_stay_whole);
}
