/* Generates a table with every kind of feature, and packs it through the batch API. */
#include "samples.h"

static float draw_value(uint64_t *seed, uint32_t feature)
{
    static const struct {
        uint32_t levels;
        uint32_t present; /* rows per thousand in which the feature is not missing */
    } kinds[] = {[FINE] = {1000000, 1000}, [FLAG] = {2, 1000},         [NEVER] = {1, 0},
                 [FEW_KINDS] = {5, 900},   [MANY_KINDS] = {1000, 950}, [RARE_KINDS] = {30, 5},
                 [GAPPY] = {3000, 700},    [FIRST_SPARSE] = {500, 10}};
    const uint32_t kind = (uint32_t)pgb_min(feature, FIRST_SPARSE);
    const float level = (float)random_below(seed, kinds[kind].levels);
    if (random_below(seed, 1000) >= kinds[kind].present)
        return NAN;
    return feature >= FEW_KINDS && feature <= RARE_KINDS ? level : level / 8 - 20;
}

/* Builds the CSR form of the table. GAPPY's missing values are stored as explicit NaN entries. */
void compress_rows(struct sample *sample)
{
    const struct table *table = &sample->table;
    uint64_t cell = 0;
    for (size_t row = 0; row < table->rows; sample->row_starts[++row] = cell) {
        for (uint32_t feature = 0; feature < FEATURES; feature++) {
            sample->indices[cell] = feature;
            sample->cells[cell] = table->values[row * FEATURES + feature];
            cell += !isnan(sample->cells[cell]) || feature == GAPPY;
        }
    }
}

struct sample make_sample(uint64_t seed, size_t rows, uint32_t most_group_rows)
{
    struct sample sample = {.table = make_table(seed, rows, FEATURES, 2, true)};
    struct table *table = &sample.table;
    MUST(PGB_NEW(sample.row_starts, rows + 1, &error));
    MUST(PGB_NEW(sample.indices, rows * FEATURES, &error));
    MUST(PGB_NEW(sample.cells, rows * FEATURES, &error));
    MUST(PGB_NEW(sample.upper_labels, rows, &error));
    MUST(PGB_NEW(sample.base_margins, rows * MARGINS, &error));
    MUST(PGB_NEW(sample.groups, rows, &error));
    for (size_t row = 0, group_end = 0; row < rows; row++) {
        table->labels[row] = 0;
        for (uint32_t feature = 0; feature < FEATURES; feature++) {
            const float value = table->values[row * FEATURES + feature] =
                draw_value(&seed, feature);
            table->labels[row] += isnan(value) ? 0 : (float)((int)value % 3 + (value > 10));
        }
        sample.upper_labels[row] = row % 7 ? table->labels[row] + (float)(row % 3) : INFINITY;
        for (size_t output = 0; output < MARGINS; output++)
            sample.base_margins[row * MARGINS + output] = (float)random_below(&seed, 1000) / 64;
        if (row == group_end)
            group_end += 1 + random_below(&seed, most_group_rows);
        /* Query ids differ only in their high 32 bits, to catch truncation. */
        sample.groups[row] = (uint64_t)group_end << 32;
        table->weights[row] = (float)(1 + group_end % 3);
    }
    compress_rows(&sample);
    return sample;
}

void free_sample(struct sample *sample)
{
    free_table(&sample->table);
    free(sample->row_starts);
    free(sample->indices);
    free(sample->cells);
    free(sample->upper_labels);
    free(sample->base_margins);
    free(sample->groups);
}

pgb_row_batch batch_of(const struct sample *sample, size_t first, size_t rows, bool sparse)
{
    return (pgb_row_batch){
        .size = sizeof(pgb_row_batch),
        .rows = rows,
        .values = sparse ? sample->cells : sample->table.values + first * FEATURES,
        .labels = sample->table.labels + first,
        .weights = sample->table.weights + first,
        .row_starts = sparse ? sample->row_starts + first : NULL,
        .indices = sparse ? sample->indices : NULL,
        .upper_labels = sample->plain ? NULL : sample->upper_labels + first,
        .groups = sample->plain ? NULL : sample->groups + first,
        .base_margins = sample->plain ? NULL : sample->base_margins + first * MARGINS,
        .base_margins_a_row = MARGINS,
    };
}

pgb_packer *create_packer(const char *settings, size_t features, bool weighted, const char *path)
{
    pgb_params *params = params_of("scratch=. %s", settings);
    pgb_packer *packer = NULL;
    MUST(pgb_packer_create(params, features, weighted, path, &packer, &error));
    pgb_params_free(params);
    return packer;
}

pgb_data *finish_packing(pgb_packer *packer, const char *path)
{
    MUST(pgb_packer_finish(packer, &error));
    pgb_packer_free(packer);
    pgb_data *data = NULL;
    MUST(pgb_data_load(path, &data, &error));
    return data;
}

/* Each `form` uses different batch sizes, and an empty batch is pushed before every batch. */
pgb_data *pack_sample(const struct sample *sample, enum form form, const char *settings,
                      const char *path)
{
    const size_t rows = sample->table.rows;
    pgb_packer *packer = create_packer(settings, FEATURES, true, path);
    uint64_t seed = form;
    for (size_t first = 0, count = 0, turn = form; first < rows; first += count) {
        count = pgb_min(1 + random_below(&seed, (uint32_t)rows / (1 + form * form)), rows - first);
        const pgb_row_batch empty = {.size = sizeof empty};
        const pgb_row_batch batch = batch_of(sample, first, count, turn % 2);
        MUST(pgb_packer_push(packer, &empty, &error));
        MUST(pgb_packer_push(packer, &batch, &error));
        turn += form >= DENSE_THEN_BOTH;
    }
    return finish_packing(packer, path);
}
