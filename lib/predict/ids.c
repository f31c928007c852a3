/* Buffers columns of text cells, and queues ids between a reader and the predictions. */
#include "predict/ids.h"

pgb_status pgb_text_cells_add(struct pgb_text_cells *cells, struct pgb_text cell, pgb_error *error)
{
    const size_t start = cells->count ? (size_t)cells->offsets[cells->count] : 0;
    const size_t length = cell.bytes ? cell.length : 0;
    PGB_TRY(pgb_grow(&cells->offsets, &cells->offset_capacity, cells->count + 2,
                     sizeof *cells->offsets, error));
    PGB_TRY(pgb_grow(&cells->nulls, &cells->null_capacity, cells->count + 1, 1, error));
    /* The spare byte gives even empty cells a buffer to point into. */
    PGB_TRY(pgb_grow(&cells->text, &cells->text_capacity, start + length + 1, 1, error));
    if (cell.bytes)
        memcpy(cells->text + start, cell.bytes, length);
    cells->nulls[cells->count] = !cell.bytes;
    cells->offsets[cells->count] = (int64_t)start;
    cells->offsets[++cells->count] = (int64_t)(start + length);
    return PGB_OK;
}

void pgb_text_cells_view(const struct pgb_text_cells *cells, size_t first, pgb_id_column *view)
{
    static const int64_t NO_OFFSETS[] = {0};
    const bool is_empty = cells->count == 0;
    view->offsets = is_empty ? NO_OFFSETS : cells->offsets + first;
    view->text = is_empty ? "" : cells->text;
    view->nulls = is_empty ? (const uint8_t *)"" : cells->nulls + first;
}

void pgb_text_cells_remove_first(struct pgb_text_cells *cells, size_t count)
{
    cells->count -= count;
    if (cells->count == 0)
        return;
    const int64_t start = cells->offsets[count];
    for (size_t i = 0; i <= cells->count; i++)
        cells->offsets[i] = cells->offsets[count + i] - start;
    memmove(cells->text, cells->text + start, (size_t)cells->offsets[cells->count]);
    memmove(cells->nulls, cells->nulls + count, cells->count);
}

void pgb_text_cells_close(struct pgb_text_cells *cells)
{
    free(cells->offsets);
    free(cells->text);
    free(cells->nulls);
    *cells = (struct pgb_text_cells){0};
}

static pgb_status describe(pgb_id_column *id, const struct pgb_column *column, bool is_alone,
                           pgb_error *error)
{
    char numbered[32];
    snprintf(numbered, sizeof numbered, "id_%u", column->position);
    const char *fallback = is_alone ? "id" : numbered;
    id->name = strdup(column->name && *column->name ? column->name : fallback);
    id->arrow_format = strdup(column->arrow_format ? column->arrow_format : "");
    return id->name && id->arrow_format ? PGB_OK : PGB_OUT_OF_MEMORY(error);
}

pgb_status pgb_id_queue_open(struct pgb_id_queue *queue, const struct pgb_column *columns,
                             uint32_t count, const char *source, pgb_error *error)
{
    pgb_id_queue_close(queue);
    PGB_TRY(PGB_NEW(queue->columns, count, error));
    PGB_TRY(PGB_NEW(queue->cells, count, error));
    queue->count = count;
    for (uint32_t id = 0; id < count; id++) {
        PGB_TRY(describe(&queue->columns[id], &columns[id], count == 1, error));
        for (uint32_t other = 0; other < id; other++)
            if (strcmp(queue->columns[other].name, queue->columns[id].name) == 0)
                return PGB_FAIL(error, PGB_ERROR_DATA,
                                "%s: @{id} has two columns called '%.64s'; rename or leave out one",
                                source, queue->columns[id].name);
    }
    return PGB_OK;
}

const pgb_id_column *pgb_id_queue_view(struct pgb_id_queue *queue, size_t first)
{
    for (uint32_t id = 0; id < queue->count; id++)
        pgb_text_cells_view(&queue->cells[id], first, &queue->columns[id]);
    return queue->columns;
}

void pgb_id_queue_remove_first(struct pgb_id_queue *queue, size_t rows)
{
    for (uint32_t id = 0; id < queue->count; id++)
        pgb_text_cells_remove_first(&queue->cells[id], rows);
}

uint64_t pgb_id_queue_bytes(const struct pgb_id_queue *queue)
{
    uint64_t bytes = 0;
    for (uint32_t id = 0; id < queue->count; id++)
        bytes +=
            queue->cells[id].text_capacity + queue->cells[id].null_capacity * PGB_TEXT_CELL_BYTES;
    return bytes;
}

void pgb_id_queue_close(struct pgb_id_queue *queue)
{
    for (uint32_t id = 0; id < queue->count; id++) {
        free((void *)queue->columns[id].name);
        free((void *)queue->columns[id].arrow_format);
        pgb_text_cells_close(&queue->cells[id]);
    }
    free(queue->columns);
    free(queue->cells);
    *queue = (struct pgb_id_queue){0};
}
