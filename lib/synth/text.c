/* The reference workload as CSV or TSV. Threads spell out a chunk each, and these go out in order.
 */
#include "base/number.h"
#include "synth/workload.h"

enum {
    CHUNKS = 32,
    CHUNK_BYTES = 1 << 18,
};

struct job {
    const struct pgb_workload *workload;
    char spelling[PGB_LEVELS][PGB_FLOAT_CHARS]; /* with the delimiter that follows */
    uint8_t length[PGB_LEVELS];
    uint64_t first_row;
    size_t chunk_rows;
    size_t chunk_bytes;
    char *text;
    size_t filled[CHUNKS];
};

static void spell_chunk(void *context, size_t chunk, unsigned worker)
{
    struct job *job = context;
    const struct pgb_workload *workload = job->workload;
    const uint64_t first = job->first_row + chunk * job->chunk_rows;
    char *const start = job->text + chunk * job->chunk_bytes;
    char *end = start;
    for (uint64_t row = first; row < pgb_min(first + job->chunk_rows, workload->rows); row++) {
        uint8_t label = 0;
        const uint16_t *levels = pgb_workload_row(workload, row, worker, &label);
        for (uint32_t feature = 0; feature < workload->features; feature++) {
            memcpy(end, job->spelling[levels[feature]], PGB_FLOAT_CHARS);
            end += job->length[levels[feature]];
        }
        *end++ = label ? '1' : '0';
        *end++ = '\n';
    }
    job->filled[chunk] = (size_t)(end - start);
}

static pgb_status write_text(struct job *job, char delimiter, struct pgb_output *output,
                             pgb_error *error)
{
    const struct pgb_workload *workload = job->workload;
    const size_t row_bytes = (size_t)workload->features * PGB_FLOAT_CHARS + 2;
    job->chunk_rows = pgb_divide_up(CHUNK_BYTES, row_bytes);
    job->chunk_bytes = job->chunk_rows * row_bytes;
    PGB_TRY(pgb_workload_check_budget(workload, sizeof *job + CHUNKS * job->chunk_bytes, error));
    PGB_TRY(PGB_NEW(job->text, CHUNKS * job->chunk_bytes, error));
    for (uint32_t level = 0; level < PGB_LEVELS; level++) {
        char *end = pgb_put_float(job->spelling[level], workload->value[level]);
        *end++ = delimiter;
        job->length[level] = (uint8_t)(end - job->spelling[level]);
    }

    for (uint32_t feature = 0; feature < workload->features; feature++) {
        char name[16];
        const int length = snprintf(name, sizeof name, "f%u%c", feature, delimiter);
        PGB_TRY(pgb_output_put(output, name, (size_t)length, error));
    }
    PGB_TRY(pgb_output_put(output, "y\n", 2, error));
    for (; job->first_row < workload->rows; job->first_row += CHUNKS * job->chunk_rows) {
        pgb_pool_run(workload->pool, CHUNKS, spell_chunk, job);
        for (size_t chunk = 0; chunk < CHUNKS; chunk++)
            PGB_TRY(pgb_output_put(output, job->text + chunk * job->chunk_bytes, job->filled[chunk],
                                   error));
    }
    return PGB_OK;
}

pgb_status pgb_synth_text(const struct pgb_workload *workload, char delimiter,
                          struct pgb_output *output, pgb_error *error)
{
    struct job *job = NULL;
    PGB_TRY(PGB_NEW(job, 1, error));
    job->workload = workload;
    const pgb_status status = write_text(job, delimiter, output, error);
    free(job->text);
    free(job);
    return status;
}
