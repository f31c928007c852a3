/* The ranking objectives' derivatives. */
#include "objective/private.h"
#include "support.h"

enum {
    ROW_FLOATS = 1 + PGB_RANK_STORED_FLOATS,
    SMALL_GROUP = 14,
};

static const enum pgb_objective_id OBJECTIVES[] = {PGB_RANK_NDCG, PGB_RANK_PAIRWISE, PGB_RANK_MAP};

/* Groups of 1 to `most` rows, the first being the largest. Margins often tie, and in every seventh
 * group all do. Every fifth group has one label. */
static struct pgb_rows make_queries(uint32_t count, uint32_t most, enum pgb_objective_id objective)
{
    struct pgb_rows rows = {.first_row = (uint64_t)5 << 32, .count = count};
    rows.stride[PGB_LABELS] = 1;
    rows.stride[PGB_GROUPS] = sizeof(struct pgb_group_member);
    rows.stride[PGB_MARGINS] = ROW_FLOATS * sizeof(float);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (rows.stride[plane])
            rows.plane[plane] = memset(malloc((size_t)count * rows.stride[plane]), 0xff,
                                       (size_t)count * rows.stride[plane]);
    uint64_t seed = count;
    for (uint32_t row = 0, group = 0; row < count; group++) {
        const uint16_t size = pgb_min(group ? 1 + random_below(&seed, most) : most, count - row);
        for (uint16_t place = 0; place < size; place++, row++) {
            ((struct pgb_group_member *)rows.plane[PGB_GROUPS])[row] =
                (struct pgb_group_member){place, size};
            rows.plane[PGB_LABELS][row] =
                group % 5 == 4 ? group % 2 : random_below(&seed, objective == PGB_RANK_MAP ? 2 : 5);
            *pgb_row_margins(&rows, row) =
                group % 7 == 6 ? 0.5F : (float)random_below(&seed, 4 * size) / (float)size - 2;
        }
    }
    return rows;
}

static struct pgb_ranking ranking_of(enum pgb_objective_id id, unsigned switches,
                                     const char *method, unsigned pairs, uint64_t round)
{
    pgb_params *params =
        params_of("objective=%s lambdarank_pair_method=%s lambdarank_num_pair_per_sample=%u",
                  pgb_objective_name(id), method, pairs);
    struct pgb_objective objective = pgb_objective_from_params(params);
    objective.stored_floats = PGB_RANK_STORED_FLOATS;
    objective.normalizes_queries = switches & 1;
    objective.normalizes_scores = switches & 2;
    objective.exponential_gain = switches & 4;
    const struct pgb_ranking how = pgb_ranking_for(objective, params->seed, round);
    pgb_params_free(params);
    return how;
}

/* Returns a copy of the rows with ranking derivatives from the back end, which gets the rows in two
 * batches split at row `cut`. */
static struct pgb_rows rank_on(struct pgb_backend *backend, const struct pgb_rows *rows,
                               const struct pgb_ranking *how, uint32_t cut)
{
    struct pgb_rows there = *rows;
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (rows->plane[plane])
            there.plane[plane] =
                device_copy(backend, rows->plane[plane], (size_t)rows->count * rows->stride[plane]);
    const struct pgb_rows runs[] = {pgb_rows_slice(&there, 0, cut),
                                    pgb_rows_slice(&there, cut, rows->count)};
    for (size_t run = 0; run < PGB_COUNT_OF(runs); run++)
        backend->ops.rank(backend, &runs[run], how);
    const struct pgb_rows ranked = fetch_rows(backend, &there);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (there.plane[plane])
            backend->ops.release(backend, there.plane[plane]);
    return ranked;
}

/* One group in double precision, with the weight of each pair whose first row is the better. */
struct query {
    uint32_t count;
    double labels[SMALL_GROUP];
    double margins[SMALL_GROUP];
    double weights[SMALL_GROUP][SMALL_GROUP];
};

static uint32_t rank_among(const double *values, uint32_t count, uint32_t row)
{
    uint32_t rank = 0;
    for (uint32_t other = 0; other < count; other++)
        rank += values[other] > values[row] || (values[other] == values[row] && other < row);
    return rank;
}

/* NDCG or average precision from its definition, were rows `a` and `b` to swap ranks. */
static double metric_with_swap(const struct query *query, const struct pgb_ranking *how, uint32_t a,
                               uint32_t b)
{
    double gains[SMALL_GROUP] = {0};
    double ideal = 0;
    for (uint32_t row = 0; row < query->count; row++) {
        const double label = query->labels[row];
        const double gain = how->objective.exponential_gain ? exp2(label) - 1 : label;
        const uint32_t best_rank = rank_among(query->labels, query->count, row);
        gains[rank_among(query->margins, query->count, row == a ? b : row == b ? a : row)] = gain;
        ideal += how->draws || best_rank < how->top ? gain / log2(best_rank + 2) : 0;
    }
    double cumulative = 0;
    double hits = 0;
    double precisions = 0;
    for (uint32_t rank = 0; rank < query->count; rank++) {
        cumulative += gains[rank] / log2(rank + 2);
        hits += gains[rank];
        precisions += gains[rank] * hits / (rank + 1);
    }
    return how->objective.id == PGB_RANK_NDCG ? cumulative / ideal : precisions / hits;
}

/* Returns the expected number of times that rows `a` and `b` are paired. */
static double pairings(const struct query *query, const struct pgb_ranking *how, uint32_t a,
                       uint32_t b)
{
    if (how->top)
        return rank_among(query->margins, query->count, a) < how->top ||
               rank_among(query->margins, query->count, b) < how->top;
    double unlike_a = 0;
    double unlike_b = 0;
    for (uint32_t row = 0; row < query->count; row++) {
        unlike_a += query->labels[row] != query->labels[a];
        unlike_b += query->labels[row] != query->labels[b];
    }
    return how->draws / unlike_a + how->draws / unlike_b;
}

static void weigh_pairs(struct query *query, const struct pgb_ranking *how)
{
    bool all_tie = true;
    for (uint32_t row = 0; row < query->count; row++)
        all_tie &= query->margins[row] == query->margins[0];
    double gradient_size = 0;
    for (uint32_t a = 0; a < query->count; a++)
        for (uint32_t b = 0; b < query->count; b++) {
            if (query->labels[a] <= query->labels[b])
                continue;
            const double lead = query->margins[a] - query->margins[b];
            double weight = pairings(query, how, a, b);
            if (how->objective.id != PGB_RANK_PAIRWISE)
                weight *=
                    fabs(metric_with_swap(query, how, a, b) - metric_with_swap(query, how, a, a));
            if (how->objective.normalizes_scores && !all_tie)
                weight /= fabs(lead) + 0.01;
            query->weights[a][b] = weight;
            gradient_size += 2 * weight / (1 + exp(lead));
        }
    if (how->objective.normalizes_queries && gradient_size > 0)
        for (uint32_t a = 0; a < query->count; a++)
            for (uint32_t b = 0; b < query->count; b++)
                query->weights[a][b] *=
                    how->top ? log2(1 + gradient_size) / gradient_size : 1.0 / how->draws;
}

static double loss_with_step(const struct query *query, uint32_t row, double step)
{
    double loss = 0;
    for (uint32_t other = 0; other < query->count; other++) {
        const double lead = query->margins[row] + step - query->margins[other];
        loss += query->weights[row][other] * log1p(exp(-lead)) +
                query->weights[other][row] * log1p(exp(lead));
    }
    return loss;
}

/* Checks a group's derivatives against finite differences. XGBoost's hessian is twice the second
 * derivative. `tolerance` is relative to the total weight of a row's pairs. */
static void check_differences(const struct pgb_rows *group, const struct pgb_ranking *how,
                              double tolerance)
{
    const double step = 1e-3;
    struct query query = {.count = group->count};
    for (uint32_t row = 0; row < group->count; row++) {
        query.labels[row] = pgb_row_label(group, row);
        query.margins[row] = *pgb_row_margins(group, row);
    }
    weigh_pairs(&query, how);
    for (uint32_t row = 0; row < group->count; row++) {
        const double up = loss_with_step(&query, row, step);
        const double down = loss_with_step(&query, row, -step);
        const double bend = (up + down - 2 * loss_with_step(&query, row, 0)) / step / step;
        double allowed = 1e-30;
        for (uint32_t other = 0; other < group->count; other++)
            allowed += tolerance * (query.weights[row][other] + query.weights[other][row]);
        const float *stored = pgb_row_stored(group, row, how->objective);
        ck_assert_double_eq_tol(stored[0] * how->mean_weight, (up - down) / 2 / step, allowed);
        ck_assert_double_eq_tol(stored[1] * how->mean_weight, 2 * bend, allowed);
    }
}

static void check_queries(struct pgb_backend *backend, const struct pgb_ranking *how,
                          uint32_t count, double tolerance)
{
    struct pgb_rows rows = make_queries(count, SMALL_GROUP, how->objective.id);
    struct pgb_rows ranked = rank_on(backend, &rows, how, 0);
    for (uint32_t row = 0; row < count; row += pgb_row_member(&rows, row).group_rows) {
        const struct pgb_rows group =
            pgb_rows_slice(&ranked, row, pgb_row_member(&rows, row).group_rows);
        check_differences(&group, how, tolerance);
    }
    free_rows(&ranked);
    free_rows(&rows);
}

START_TEST(derivatives_are_the_differences_of_the_pairwise_loss)
{
    struct pgb_backend *backend = open_device(_i);
    for (unsigned job = 0; job < 3 * 8 * 2; job++) {
        struct pgb_ranking how =
            ranking_of(OBJECTIVES[job % 3], job / 3 % 8, "topk", job < 24 ? 3 : 32, 0);
        how.mean_weight = 2.5F;
        check_queries(backend, &how, 100, 1e-5);
    }
    pgb_device_close(backend);
}
END_TEST

/* The tolerance allows for chance: with 13 partners and 20,000 draws, the number of times that one
 * partner is drawn has a standard deviation of 2.4%. */
START_TEST(drawn_pairs_average_to_every_pair)
{
    struct pgb_backend *backend = open_device(CPU);
    const struct pgb_ranking how = ranking_of(OBJECTIVES[_i % 3], _i < 3 ? 4 : 5, "mean", 20000, 0);
    check_queries(backend, &how, 50, 0.03);
    pgb_device_close(backend);
}
END_TEST

/* Runs the GPU's row-by-row algorithm on the host, visiting the rows in reverse order. */
static void rank_by_rows(const struct pgb_rows *rows, const struct pgb_ranking *how)
{
    for (int step = 0; step < 4; step++)
        for (uint32_t row = rows->count; row-- > 0;) {
            const struct pgb_group group = pgb_ranked_group(rows, row, how);
            if (step == 0)
                pgb_sort_row(&group, pgb_ranking_orders(how), row - group.first);
            else if (step == 2)
                pgb_pair_row(&group, how, row - group.first);
            else if (row == group.first)
                (step == 1 ? pgb_init_ranked_rows : pgb_scale_group)(&group, how);
        }
}

static uint32_t count_differences(const struct pgb_rows *a, const struct pgb_rows *b)
{
    uint32_t count = 0;
    for (uint32_t row = 0; row < a->count; row++)
        count += memcmp(pgb_row_margins(a, row), pgb_row_margins(b, row), 3 * sizeof(float)) != 0;
    return count;
}

START_TEST(groups_and_rows_give_the_same_bits_in_any_runs)
{
    struct pgb_backend *backend = open_device(_i);
    for (unsigned job = 0; job < 3 * 2; job++) {
        const struct pgb_ranking how =
            ranking_of(OBJECTIVES[job % 3], 7, job < 3 ? "topk" : "mean", job < 3 ? 20 : 2, 3);
        struct pgb_rows rows = make_queries(1500, 270, how.objective.id);
        struct pgb_rows ranked = rank_on(backend, &rows, &how, 270);
        rank_by_rows(&rows, &how);
        ck_assert_uint_eq(count_differences(&rows, &ranked), 0);
        free_rows(&ranked);
        free_rows(&rows);
    }
    pgb_device_close(backend);
}
END_TEST

START_TEST(each_round_draws_other_pairs)
{
    struct pgb_backend *backend = open_device(CPU);
    struct pgb_rows rows = make_queries(100, 100, PGB_RANK_NDCG);
    struct pgb_rows ranked[2];
    for (uint64_t round = 0; round < 2; round++) {
        const struct pgb_ranking how = ranking_of(PGB_RANK_NDCG, 7, "mean", 1, round);
        ranked[round] = rank_on(backend, &rows, &how, 0);
    }
    ck_assert_uint_gt(count_differences(&ranked[0], &ranked[1]), 90);
    free_rows(&ranked[0]);
    free_rows(&ranked[1]);
    free_rows(&rows);
    pgb_device_close(backend);
}
END_TEST

/* With top-k pairing, k = 1 and no weights, each row is paired only with the top row. */
START_TEST(the_largest_group_is_ranked)
{
    struct pgb_backend *backend = open_device(_i);
    const struct pgb_ranking how = ranking_of(PGB_RANK_PAIRWISE, 0, "topk", 1, 0);
    struct pgb_rows rows = make_queries(UINT16_MAX, UINT16_MAX, PGB_RANK_PAIRWISE);
    const uint32_t top = UINT16_MAX - 1;
    *pgb_row_margins(&rows, top) = 3;
    rows.plane[PGB_LABELS][top] = 4;
    struct pgb_rows ranked = rank_on(backend, &rows, &how, 0);
    uint32_t wrong = 0;
    for (uint32_t row = 0; row < top; row++) {
        const double swap_probability = 1 / (1 + exp(3.0 - *pgb_row_margins(&rows, row)));
        const double wanted = pgb_row_label(&rows, row) < 4 ? swap_probability : 0;
        wrong += !(fabs(*pgb_row_stored(&ranked, row, how.objective) - wanted) < 1e-6);
    }
    ck_assert_uint_eq(wrong, 0);
    free_rows(&ranked);
    free_rows(&rows);
    pgb_device_close(backend);
}
END_TEST

static pgb_data *open_queries(const char *settings)
{
    static const char *const path = "queries.csv";
    struct pgb_rows rows = make_queries(6000, 90, PGB_RANK_MAP);
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    fputs("a,b,q,w,y\n", file);
    for (uint32_t row = 0; row < rows.count; row++) {
        const uint32_t first = row - pgb_row_member(&rows, row).place;
        const float label = pgb_row_label(&rows, row);
        fprintf(file, "%.2f,%u,%u,%u,%g\n", *pgb_row_margins(&rows, row) + label, row % 9, first,
                1 + first % 3, label);
    }
    ck_assert_int_eq(fclose(file), 0);
    free_rows(&rows);
    pgb_params *params = params_of("label=y weight=w %s", settings);
    pgb_data *data = NULL;
    MUST(pgb_data_open(params, ONE_FILE(path), NULL, &data, &error));
    pgb_params_free(params);
    return data;
}

enum {
    RUN_METRICS = 3
};

/* Trains and validates on `data`, and returns the smallest memory budget that the job could run in.
 */
static uint64_t run_job(int device, const char *settings, const pgb_data *data, const char *path,
                        double scores[RUN_METRICS])
{
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(pgb_trainer_add_validation(trainer, NULL, data, &error));
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, path, &error));
    memcpy(scores, pgb_round_at(&trainer->history, trainer->history.rounds - 1)->scores,
           RUN_METRICS * sizeof *scores);
    const uint64_t least = device == CPU ? trainer->least.host_bytes : trainer->least.gpu_bytes;
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    return least;
}

START_TEST(one_model_and_score_whether_rows_are_resident_or_spilled)
{
    static const char *const jobs[][2] = {
        {"group=q", "objective=rank:ndcg eval_metric=ndcg@5,auc,aucpr"},
        {"group=q", "objective=rank:map lambdarank_pair_method=mean subsample=0.4 "
                    "eval_metric=map,pre@3,ndcg-"},
        {"group=q", "objective=rank:ndcg lambdarank_unbiased=true eval_metric=ndcg,map,auc"},
        {"group=q", "objective=rank:map lambdarank_unbiased=true lambdarank_pair_method=mean "
                    "subsample=0.4 eval_metric=ndcg,map,auc"},
        {"drop=q", "objective=binary:logistic eval_metric=auc,aucpr,logloss"},
    };
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        char text[256];
        double wanted[RUN_METRICS];
        double found[RUN_METRICS];
        pgb_data *whole = open_queries(jobs[job][0]);
        snprintf(text, sizeof text, "%s page_size=9K", jobs[job][0]);
        pgb_data *paged = open_queries(text);
        const int used =
            snprintf(text, sizeof text, "%s rounds=3 max_depth=3 threads=2", jobs[job][1]);
        run_job(CPU, text, whole, "wanted.json", wanted);
        for (int tight = 0; tight < 2; tight++) {
            const uint64_t least = run_job(_i, text, paged, "found.json", found);
            ck_assert(same_files("found.json", "wanted.json"));
            ck_assert_mem_eq(found, wanted, sizeof found);
            snprintf(text + used, sizeof text - used, " %s_memory=%zu", _i == CPU ? "host" : "gpu",
                     (size_t)least);
        }
        pgb_data_free(paged);
        pgb_data_free(whole);
    }
}
END_TEST

void add_rank_tests(void)
{
    on_each_device(derivatives_are_the_differences_of_the_pairwise_loss);
    repeatedly(drawn_pairs_average_to_every_pair, 6);
    on_each_device(groups_and_rows_give_the_same_bits_in_any_runs);
    once(each_round_draws_other_pairs);
    on_each_device(the_largest_group_is_ranked);
    on_each_device(one_model_and_score_whether_rows_are_resident_or_spilled);
}
