/* Which columns of a staged table become its features. */
#include "input/allowance.h"
#include "input/libsvm/stage.h"

/* What a feature takes here and in the sink's copy, before the sink can check its own budget. */
enum {
    FEATURE_BYTES = 80,
    NAMED_FEATURE_BYTES = FEATURE_BYTES + 64,
};

struct numberer {
    const struct pgb_stage *stage;
    const struct pgb_input *input;
    const char *name;
    struct pgb_columns *columns;
};

/* A hash table that is at most half full. */
struct column_set {
    uint32_t *slots; /* a column plus 1, so that 0 is an empty slot */
    uint32_t slot_bits;
    uint32_t count;
};

static pgb_status collect(void *context, const struct pgb_batch *batch, uint32_t *indices,
                          pgb_error *error)
{
    struct column_set *set = context;
    const uint32_t shift = 32 - set->slot_bits;
    for (uint64_t i = 0; i < batch->row_starts[batch->rows]; i++) {
        const uint32_t key = indices[i] + 1;
        uint32_t slot = key * 0x9e3779b1U >> shift;
        while (set->slots[slot] != 0 && set->slots[slot] != key)
            slot = (slot + 1) & UINT32_MAX >> shift;
        set->count += set->slots[slot] == 0;
        set->slots[slot] = key;
        if (set->count > PGB_MAX_COLUMNS)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s passes the limit of %d different indices; leave out the rarest "
                            "features, or hash them to fewer",
                            batch->source, PGB_MAX_COLUMNS);
    }
    return PGB_OK;
}

static int compare_keys(const void *a, const void *b)
{
    const uint32_t one = *(const uint32_t *)a;
    const uint32_t other = *(const uint32_t *)b;
    return (one > other) - (one < other);
}

/* Leaves the set's keys at the front of its slots, ascending. */
static pgb_status find_columns(const struct numberer *numberer, struct column_set *set,
                               pgb_error *error)
{
    while (1U << set->slot_bits < 2 * pgb_min(numberer->stage->entries, PGB_MAX_COLUMNS))
        set->slot_bits++;
    PGB_TRY(pgb_input_afford(numberer->input, sizeof *set->slots << set->slot_bits, "the indices",
                             numberer->name, error));
    PGB_TRY(PGB_NEW(set->slots, (size_t)1 << set->slot_bits, error));
    PGB_TRY(
        pgb_stage_replay(numberer->stage, &numberer->input->params->cancel, collect, set, error));
    for (uint32_t slot = 0, kept = 0; kept < set->count; slot++)
        if (set->slots[slot] != 0)
            set->slots[kept++] = set->slots[slot];
    qsort(set->slots, set->count, sizeof *set->slots, compare_keys);
    return PGB_OK;
}

static pgb_status create_features(const struct numberer *numberer, uint32_t count,
                                  uint64_t feature_bytes, pgb_error *error)
{
    char what[32];
    snprintf(what, sizeof what, "the %u features", count);
    PGB_TRY(pgb_input_afford(numberer->input, count * feature_bytes, what, numberer->name, error));
    return pgb_columns_create(numberer->columns, count, error);
}

static pgb_status number_those_in_use(const struct numberer *numberer, struct column_set *set,
                                      pgb_error *error)
{
    struct pgb_columns *columns = numberer->columns;
    PGB_TRY(find_columns(numberer, set, error));
    PGB_TRY(create_features(numberer, set->count, NAMED_FEATURE_BYTES, error));
    columns->table_width = numberer->stage->greatest_column + 1;
    for (uint32_t feature = 0; feature < set->count; feature++)
        columns->features[feature].position = set->slots[feature] - 1;
    return pgb_columns_name_by_position(columns, error);
}

pgb_status pgb_stage_number_features(const struct pgb_stage *stage, const struct pgb_input *input,
                                     const char *name, struct pgb_columns *columns,
                                     pgb_error *error)
{
    const struct numberer numberer = {stage, input, name, columns};
    if (stage->greatest_column < PGB_MAX_COLUMNS)
        return create_features(&numberer, stage->greatest_column + 1, FEATURE_BYTES, error);
    struct column_set set = {0};
    const pgb_status status = number_those_in_use(&numberer, &set, error);
    free(set.slots);
    return status;
}
