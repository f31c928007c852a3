/* A batch is stored as a head and then its arrays, the widest elements first so that all are
 * aligned when they are read back in one piece. */
#include "input/libsvm/stage.h"

struct head {
    uint64_t rows;
    uint64_t entries;
    const char *source;
};

enum array {
    ROW_STARTS,
    LINES,
    LABELS,
    WEIGHTS,
    INDICES,
    VALUES,
    STARTS_GROUP,
    ARRAY_COUNT,
};

struct layout {
    uint64_t offsets[ARRAY_COUNT + 1]; /* and then their end */
};

static struct layout lay_out(struct head head)
{
    const uint64_t bytes[ARRAY_COUNT] = {
        [ROW_STARTS] = (head.rows + 1) * sizeof(uint64_t),
        [LINES] = head.rows * sizeof(uint64_t),
        [LABELS] = head.rows * sizeof(float),
        [WEIGHTS] = head.rows * sizeof(float),
        [INDICES] = head.entries * sizeof(uint32_t),
        [VALUES] = head.entries * sizeof(float),
        [STARTS_GROUP] = head.rows * sizeof(bool),
    };
    struct layout layout = {0};
    for (int array = 0; array < ARRAY_COUNT; array++)
        layout.offsets[array + 1] = layout.offsets[array] + bytes[array];
    return layout;
}

static void survey(struct pgb_stage *stage, const struct pgb_batch *batch)
{
    if (stage->entries == 0)
        stage->least_column = UINT32_MAX;
    for (const uint64_t *start = batch->row_starts; start < batch->row_starts + batch->rows;
         start++) {
        if (start[0] == start[1])
            continue;
        stage->least_column = (uint32_t)pgb_min(stage->least_column, batch->indices[start[0]]);
        stage->greatest_column =
            (uint32_t)pgb_max(stage->greatest_column, batch->indices[start[1] - 1]);
    }
    stage->entries += batch->row_starts[batch->rows];
}

pgb_status pgb_stage_add(struct pgb_stage *stage, const struct pgb_batch *batch,
                         const struct pgb_params *params, pgb_error *error)
{
    const struct head head = {batch->rows, batch->row_starts[batch->rows], batch->source};
    const struct layout layout = lay_out(head);
    const void *const arrays[ARRAY_COUNT] = {
        [ROW_STARTS] = batch->row_starts,     [LINES] = batch->lines,     [LABELS] = batch->labels,
        [WEIGHTS] = batch->weights,           [INDICES] = batch->indices, [VALUES] = batch->values,
        [STARTS_GROUP] = batch->starts_group,
    };
    if (!stage->file.name) {
        PGB_TRY(pgb_file_open_scratch(&stage->file, params->text.scratch, error));
        /* The packer's copy of the entries will lie beside it. */
        pgb_file_limit_memory(&stage->file, pgb_params_host_budget(params) / 2);
    }
    PGB_TRY(pgb_file_write(&stage->file, &head, sizeof head, stage->bytes, error));
    stage->bytes += sizeof head;
    for (int array = 0; array < ARRAY_COUNT; array++)
        PGB_TRY(pgb_file_write(&stage->file, arrays[array],
                               layout.offsets[array + 1] - layout.offsets[array],
                               stage->bytes + layout.offsets[array], error));
    stage->bytes += layout.offsets[ARRAY_COUNT];
    stage->most_batch_bytes = pgb_max(stage->most_batch_bytes, layout.offsets[ARRAY_COUNT]);
    survey(stage, batch);
    return PGB_OK;
}

/* Reads the batch at `offset` into `memory`, and moves on. */
static pgb_status replay_one(const struct pgb_stage *stage, uint64_t *offset, uint8_t *memory,
                             pgb_replay_fn *take, void *context, pgb_error *error)
{
    struct head head;
    PGB_TRY(pgb_file_read(&stage->file, &head, sizeof head, *offset, error));
    const struct layout layout = lay_out(head);
    const uint64_t *at = layout.offsets;
    PGB_TRY(pgb_file_read(&stage->file, memory, at[ARRAY_COUNT], *offset + sizeof head, error));
    *offset += sizeof head + at[ARRAY_COUNT];
    uint32_t *indices = (uint32_t *)(memory + at[INDICES]);
    const struct pgb_batch batch = {
        .rows = head.rows,
        .row_starts = (uint64_t *)(memory + at[ROW_STARTS]),
        .lines = (uint64_t *)(memory + at[LINES]),
        .labels = (float *)(memory + at[LABELS]),
        .weights = (float *)(memory + at[WEIGHTS]),
        .indices = indices,
        .values = (float *)(memory + at[VALUES]),
        .starts_group = (bool *)(memory + at[STARTS_GROUP]),
        .source = head.source,
    };
    return take(context, &batch, indices, error);
}

pgb_status pgb_stage_replay(const struct pgb_stage *stage, const struct pgb_cancel *cancel,
                            pgb_replay_fn *take, void *context, pgb_error *error)
{
    uint8_t *memory = NULL;
    pgb_status status = PGB_NEW(memory, stage->most_batch_bytes, error);
    for (uint64_t offset = 0; status == PGB_OK && offset < stage->bytes;) {
        status = pgb_check_cancel(cancel, error);
        if (status == PGB_OK)
            status = replay_one(stage, &offset, memory, take, context, error);
    }
    free(memory);
    return status;
}
