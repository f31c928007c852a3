/* Compares the GPU's search for splits, which skips candidates by their bounds, with the CPU's,
 * which tries them all. */
#include "support.h"

enum {
    FEATURES = 300,
    NODES = 12,
    SET_BYTES = 1200,
};

struct results {
    struct pgb_split_candidate candidates[NODES];
    uint8_t sets[NODES][SET_BYTES];
    double gains[NODES][FEATURES];
};

struct problem {
    struct pgb_field fields[FEATURES];
    int8_t signs[FEATURES];
    uint8_t allowed[NODES][(FEATURES + 7) / 8];
    struct pgb_split_node nodes[NODES];
    struct pgb_histograms histograms;
    struct pgb_split_job job;
};

/* Draws features of every width that a thread, a warp or a block searches. */
static void draw_fields(struct problem *problem, bool is_plain, uint64_t *seed)
{
    static const uint8_t widths[] = {8, 4, 2, 1, 0};
    static const uint32_t sparse_bins[] = {1, 2, 3, 16, 17, 256, 257, 2100, 9000};
    struct pgb_layout *layout = &problem->histograms.layout;
    const uint32_t features = problem->job.feature_count;
    uint32_t next_bit = 0;
    for (uint32_t feature = 0; feature < features; feature++) {
        struct pgb_field *field = &problem->fields[feature];
        field->bits = widths[feature * (PGB_COUNT_OF(widths) - is_plain) / features];
        field->has_missing = random_below(seed, 2);
        field->categorical = !is_plain && random_below(seed, 3) == 0;
        if (field->bits) {
            field->first_bit = next_bit;
            field->bins = (uint16_t)((1U << field->bits) - field->has_missing -
                                     (field->bits > 2 ? random_below(seed, 8) : 0));
            next_bit += field->bits;
        } else {
            field->first_entry = layout->sparse_bins;
            field->bins = (uint16_t)sparse_bins[random_below(seed, PGB_COUNT_OF(sparse_bins))];
            layout->sparse_bins += field->bins;
        }
        problem->signs[feature] = (int8_t)(field->categorical ? 0 : (int)random_below(seed, 3) - 1);
    }
    layout->packed_bytes = (uint32_t)pgb_round_up(next_bit, 32) / 8;
}

static void add_row(struct problem *problem, uint32_t slot, struct pgb_sum pair, uint64_t *seed)
{
    uint8_t bytes[FEATURES + 4] = {0};
    for (uint32_t feature = 0; feature < problem->job.feature_count; feature++) {
        const struct pgb_field field = problem->fields[feature];
        const bool is_missing = field.has_missing && random_below(seed, 4) == 0;
        const uint32_t code = is_missing ? field.bins : (uint32_t)random_below(seed, field.bins);
        if (field.bits) {
            bytes[field.first_bit / 8] |= (uint8_t)(code << field.first_bit % 8);
        } else if (!is_missing) {
            struct pgb_sum *sum =
                pgb_sparse_sums(&problem->histograms, slot) + field.first_entry + code;
            *sum = pgb_sum_add(*sum, pair);
        }
    }
    for (size_t byte = 0; byte < problem->histograms.layout.packed_bytes; byte++) {
        struct pgb_sum *sum =
            pgb_histogram(&problem->histograms, slot) + byte * PGB_BYTE_VALUES + bytes[byte];
        *sum = pgb_sum_add(*sum, pair);
    }
}

/* Small nodes have many ties. Where gradients share a large mean, a gain is a tiny part of a score.
 */
static void draw_nodes(struct problem *problem, bool is_bounded, uint64_t *seed)
{
    for (uint32_t node = 0; node < NODES; node++) {
        const int64_t mean = node % 3 == 0 ? 1 << 22 : 0;
        const int64_t scale = node % 4 == 1 ? 1 << 24 : 1;
        for (uint32_t row = 0; row < 2U << node; row++)
            add_row(problem, node,
                    (struct pgb_sum){(mean + (int64_t)random_below(seed, 2001) - 1000) * scale,
                                     node % 2 ? 1024 : (int64_t)random_below(seed, 2048)},
                    seed);
        const float limit = is_bounded ? 0.05F : INFINITY;
        problem->nodes[node] = (struct pgb_split_node){.slot = node, .range = {-limit, 2 * limit}};
        for (size_t byte = 0; byte < sizeof *problem->allowed; byte++)
            problem->allowed[node][byte] = (uint8_t)(node % 2 ? random_below(seed, 256) : 255);
    }
}

static void evaluate(struct pgb_backend *backend, const struct problem *problem, int trial,
                     struct results *results)
{
    struct pgb_histograms histograms = problem->histograms;
    struct pgb_split_job job = problem->job;
    struct problem *inputs = device_copy(backend, problem, sizeof *problem);
    struct results *outputs = device_copy(backend, NULL, sizeof *outputs);
    histograms.sums = device_copy(backend, histograms.sums,
                                  NODES * pgb_histogram_sums(&histograms) * sizeof(struct pgb_sum));
    histograms.scratch = device_copy(backend, NULL, backend->ops.scratch_bytes(backend, NODES));
    job.fields = inputs->fields;
    job.monotone_signs = trial % 5 == 0 ? inputs->signs : NULL;
    job.nodes = inputs->nodes;
    job.allowed = *inputs->allowed;
    job.candidates = outputs->candidates;
    job.sets = *outputs->sets;
    job.feature_gains = trial % 4 < 2 ? *outputs->gains : NULL;
    backend->ops.evaluate_splits(backend, &histograms, &job);
    MUST(pgb_device_fetch(backend, results, outputs, sizeof *results, &error));
    void *held[] = {inputs, outputs, histograms.sums, histograms.scratch};
    for (size_t i = 0; i < PGB_COUNT_OF(held); i++)
        backend->ops.release(backend, held[i]);
}

START_TEST(the_gpu_finds_the_splits_that_the_cpu_does)
{
    struct pgb_backend *backends[] = {open_device(CPU), open_device(_i)};
    size_t splits = 0;
    for (int trial = 0; trial < 30; trial++) {
        uint64_t seed = (uint64_t)trial;
        const bool is_plain = trial % 2;
        struct problem problem = {
            .job = {.rule = {.gradient_unit = 0x1p-10,
                             .hessian_unit = 0x1p-10,
                             .lambda = trial % 3,
                             .alpha = trial % 7 < 2 ? 0.7 : 0,
                             .min_child_weight = (double)random_below(&seed, 4),
                             .max_cat_to_onehot = trial % 3 ? 60000 : 4,
                             .max_cat_threshold = 64},
                    .feature_count = trial < 10 ? 5 + (uint32_t)trial : FEATURES,
                    .mask_stride = sizeof *problem.allowed,
                    .node_count = NODES,
                    .set_bytes = is_plain ? 0 : SET_BYTES}};
        draw_fields(&problem, is_plain, &seed);
        MUST(PGB_NEW(problem.histograms.sums, NODES * pgb_histogram_sums(&problem.histograms),
                     &error));
        draw_nodes(&problem, trial % 5 < 2, &seed);
        static struct results results[2];
        for (int i = 0; i < 2; i++)
            evaluate(backends[i], &problem, trial, &results[i]);
        for (uint32_t node = 0; node < NODES; node++) {
            const struct pgb_split wanted = results[0].candidates[node].best;
            const struct pgb_split got = results[1].candidates[node].best;
            ck_assert_msg(!pgb_split_beats(&wanted, &got) && !pgb_split_beats(&got, &wanted),
                          "trial %d, node %u: feature %u at bin %u, not %u at %u", trial, node,
                          got.feature, got.bin, wanted.feature, wanted.bin);
            splits += wanted.gain > 0;
        }
        ck_assert_mem_eq(&results[0], &results[1], sizeof *results);
        free(problem.histograms.sums);
    }
    ck_assert_uint_gt(splits, 200);
    pgb_device_close(backends[0]);
    pgb_device_close(backends[1]);
}
END_TEST

void add_split_tests(void)
{
    on_gpu(the_gpu_finds_the_splits_that_the_cpu_does);
}
