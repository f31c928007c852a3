/* Makes and packs the table that the tests of the refit train on. */
#include "mixed_table.h"

struct table make_mixed_table(uint64_t seed, size_t rows, uint32_t classes)
{
    static const struct {
        uint32_t levels;
        uint32_t present_percent;
    } kinds[COLUMNS] = {{60, 100}, {2, 100}, {3, 80}, {11, 90},        {MAX_LEVELS, 95},
                        {6, 3},    {1, 0},   {5, 90}, {MAX_LEVELS, 95}};
    struct table table = make_table(seed, rows, COLUMNS, classes, true);
    for (size_t row = 0; row < rows; row++) {
        double signal = random_below(&seed, 100) / 50.0;
        for (uint32_t feature = 0; feature < COLUMNS; feature++) {
            const uint32_t level = random_below(&seed, kinds[feature].levels);
            const bool present = random_below(&seed, 100) < kinds[feature].present_percent;
            table.values[row * COLUMNS + feature] = present ? (float)level : NAN;
            const double effect = sin(feature + 5.0 * level / kinds[feature].levels);
            signal += !present ? 0 : feature == RARE_VALUES ? 5 * effect - 4 : effect;
        }
        table.labels[row] = (float)floor(classes / (1 + exp(1 - signal)));
    }
    return table;
}

pgb_data *pack_mixed_table(const struct table *table, enum extra extra)
{
    float floats[MAX_ROWS];
    uint64_t groups[MAX_ROWS];
    for (size_t row = 0; row < table->rows; row++) {
        floats[row] = table->labels[row] + (float)(row % 3);
        groups[row] = row / 8;
    }
    const pgb_row_batch batch = {.size = sizeof batch,
                                 .rows = table->rows,
                                 .values = table->values,
                                 .labels = table->labels,
                                 .weights = extra == GROUPS ? NULL : table->weights,
                                 .upper_labels = extra == UPPER_LABELS ? floats : NULL,
                                 .groups = extra == GROUPS ? groups : NULL,
                                 .base_margins = extra == BASE_MARGINS ? floats : NULL,
                                 .base_margins_a_row = 1};
    pgb_packer *packer = create_packer("categorical=7,8 max_bin=512 page_size=16K", COLUMNS,
                                       batch.weights != NULL, "rows.pgb");
    MUST(pgb_packer_push(packer, &batch, &error));
    return finish_packing(packer, "rows.pgb");
}

void add_huge_label(struct table *table)
{
    table->labels[501] = 1e9F;
    table->weights[501] = 1;
}
