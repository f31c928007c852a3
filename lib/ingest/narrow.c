/* Narrows the columns of blocks, and writes and reads them. */
#include "ingest/narrow.h"

#include "base/system.h"

enum {
    ALIGNMENT = 16,
    CHECKED_ROWS = 256, /* a column of fractions shows within so many rows that it stays floats */
    TASK_CELLS = 1 << 15,
};

static uint64_t table_bytes(uint32_t features)
{
    return pgb_round_up((features + 1ULL) * sizeof(struct pgb_narrow_column), ALIGNMENT);
}

static uint64_t values_bytes(struct pgb_narrow_column column, uint64_t rows)
{
    return pgb_round_up(rows * pgb_element_bytes(column.type), ALIGNMENT);
}

static uint64_t buffer_bytes(uint32_t features, uint32_t rows)
{
    return table_bytes(features) + features * (rows * sizeof(float) + 2ULL * ALIGNMENT);
}

uint64_t pgb_narrow_bytes(uint32_t features, uint32_t rows)
{
    return table_bytes(features) + buffer_bytes(features, rows);
}

pgb_status pgb_narrow_open(struct pgb_narrow_file *narrow, uint32_t features, uint32_t rows,
                           pgb_error *error)
{
    void *buffer = NULL;
    PGB_TRY(pgb_system_allocate(buffer_bytes(features, rows), &buffer, error));
    narrow->buffer = buffer;
    return PGB_NEW(narrow->columns, table_bytes(features) / sizeof *narrow->columns, error);
}

/* A NaN with a payload keeps its column as floats, because a validity bit would lose the payload.
 */
static struct pgb_narrow_column choose_type(const float *values, size_t rows)
{
    uint32_t needs_float = 0;
    uint32_t needs_16_bits = 0;
    uint32_t has_nulls = 0;
    for (size_t first = 0; first < rows && !needs_float; first += CHECKED_ROWS) {
        for (size_t row = first, end = pgb_min(first + CHECKED_ROWS, rows); row < end; row++) {
            const float value = values[row];
            needs_float |= (fabsf(value) > INT16_MAX) | (int)pgb_is_non_code(fabsf(value)) |
                           (pgb_nan_payload(value) > 0);
            needs_16_bits |= (value < 0) | (value > UINT8_MAX);
            has_nulls |= isnan(value) != 0;
        }
    }
    if (needs_float)
        return (struct pgb_narrow_column){.type = PGB_FLOAT32};
    return (struct pgb_narrow_column){.type = needs_16_bits ? PGB_INT16 : PGB_UINT8,
                                      .has_nulls = has_nulls};
}

static void store_column(struct pgb_narrow_column column, const float *values, size_t rows,
                         uint8_t *to)
{
    if (column.type == PGB_FLOAT32)
        memcpy(to, values, rows * sizeof *values);
    for (size_t row = 0; column.type == PGB_INT16 && row < rows; row++)
        ((int16_t *)to)[row] = (int16_t)(isnan(values[row]) ? 0 : values[row]);
    for (size_t row = 0; column.type == PGB_UINT8 && row < rows; row++)
        to[row] = (uint8_t)(isnan(values[row]) ? 0 : values[row]);
    uint8_t *validity = to + values_bytes(column, rows);
    for (size_t first = 0; column.has_nulls && first < rows; first += 8) {
        unsigned bits = 0;
        for (size_t i = 0; i < pgb_min(8, rows - first); i++)
            bits |= (unsigned)!isnan(values[first + i]) << i;
        validity[first / 8] = (uint8_t)bits;
    }
}

struct job {
    struct pgb_narrow_column *columns;
    struct pgb_value_block block;
    uint8_t *to; /* NULL to choose the types */
};

static void run_task(void *context, size_t task, unsigned worker)
{
    const struct job *job = context;
    const size_t step = pgb_divide_up(TASK_CELLS, job->block.rows);
    for (size_t feature = task * step; feature < pgb_min((task + 1) * step, job->block.features);
         feature++) {
        struct pgb_narrow_column *column = &job->columns[feature];
        const float *values = pgb_block_column(job->block, (uint32_t)feature);
        if (job->to)
            store_column(*column, values, job->block.rows, job->to + column->offset);
        else
            *column = choose_type(values, job->block.rows);
    }
}

static void run_job(struct job job, struct pgb_pool *pool)
{
    pgb_pool_run(pool, pgb_divide_up(job.block.features, pgb_divide_up(TASK_CELLS, job.block.rows)),
                 run_task, &job);
}

uint64_t pgb_narrow_measure(struct pgb_narrow_file *narrow, struct pgb_value_block block,
                            struct pgb_pool *pool)
{
    run_job((struct job){narrow->columns, block, NULL}, pool);
    const uint64_t validity_bytes = pgb_round_up(pgb_divide_up(block.rows, 8), ALIGNMENT);
    uint64_t end = table_bytes(block.features);
    for (struct pgb_narrow_column *column = narrow->columns;
         column < narrow->columns + block.features; column++) {
        column->offset = (uint32_t)end;
        end += values_bytes(*column, block.rows) + (column->has_nulls ? validity_bytes : 0);
    }
    narrow->columns[block.features].offset = (uint32_t)end;
    return end;
}

pgb_status pgb_narrow_append(struct pgb_narrow_file *narrow, struct pgb_value_block block,
                             struct pgb_pool *pool, pgb_error *error)
{
    PGB_TRY(pgb_grow(&narrow->offsets, &narrow->block_capacity, narrow->block_count + 1,
                     sizeof *narrow->offsets, error));
    const uint64_t offset = narrow->offsets[narrow->block_count++] = narrow->bytes;
    const uint64_t bytes = narrow->columns[block.features].offset;
    narrow->bytes += bytes;
    uint8_t *address = pgb_file_address(&narrow->file, offset, bytes);
    uint8_t *to = address ? address : narrow->buffer;
    memcpy(to, narrow->columns, table_bytes(block.features));
    run_job((struct job){narrow->columns, block, to}, pool);
    return address ? PGB_OK : pgb_file_write(&narrow->file, to, bytes, offset, error);
}

pgb_status pgb_narrow_read(struct pgb_narrow_file *narrow, size_t number, uint32_t rows,
                           uint32_t first_feature, uint32_t count, pgb_array *arrays,
                           pgb_error *error)
{
    struct pgb_narrow_column *columns = narrow->columns;
    const uint64_t start = narrow->offsets[number];
    PGB_TRY(pgb_file_read(&narrow->file, columns, (count + 1ULL) * sizeof *columns,
                          start + first_feature * sizeof *columns, error));
    const uint64_t bytes = columns[count].offset - columns->offset;
    const uint8_t *from = pgb_file_address(&narrow->file, start + columns->offset, bytes);
    if (!from) {
        PGB_TRY(
            pgb_file_read(&narrow->file, narrow->buffer, bytes, start + columns->offset, error));
        from = narrow->buffer;
    }
    for (uint32_t i = 0; i < count; i++) {
        const uint8_t *values = from + (columns[i].offset - columns->offset);
        arrays[i] = (pgb_array){
            .values = values,
            .stride = pgb_element_bytes(columns[i].type),
            .validity = columns[i].has_nulls ? values + values_bytes(columns[i], rows) : NULL,
            .type = columns[i].type,
        };
    }
    return PGB_OK;
}

void pgb_narrow_close(struct pgb_narrow_file *narrow)
{
    pgb_file_close(&narrow->file);
    free(narrow->offsets);
    free(narrow->columns);
    free(narrow->buffer);
    *narrow = (struct pgb_narrow_file){0};
}
