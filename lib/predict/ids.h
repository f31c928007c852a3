/* Ids: the input's columns that are copied, as text, to the front of the predictions. */
#ifndef PGB_PREDICT_IDS_H
#define PGB_PREDICT_IDS_H

#include "base/text.h"
#include "input/input.h"
#include "pagefile/view.h"

/* A growing column of text cells, laid out as in a pgb_id_column. A zeroed struct is empty. */
struct pgb_text_cells {
    size_t count;
    int64_t *offsets;
    char *text;
    uint8_t *nulls;
    size_t offset_capacity;
    size_t text_capacity;
    size_t null_capacity;
};

#define PGB_TEXT_CELL_BYTES (sizeof(int64_t) + 1) /* for each cell, besides its text */

/* Appends a cell, which is null if its `bytes` are NULL. */
pgb_status pgb_text_cells_add(struct pgb_text_cells *cells, struct pgb_text cell, pgb_error *error);

/* Points the buffers of `view` at the cells from number `first` on. */
void pgb_text_cells_view(const struct pgb_text_cells *cells, size_t first, pgb_id_column *view);
void pgb_text_cells_remove_first(struct pgb_text_cells *cells, size_t count);
void pgb_text_cells_close(struct pgb_text_cells *cells);

/* Returns a row's cell, whose `bytes` are NULL if it is null. */
static inline struct pgb_text pgb_id_cell(const pgb_id_column *column, size_t row)
{
    const int64_t *offsets = column->offsets + row;
    return (struct pgb_text){column->nulls[row] ? NULL : column->text + offsets[0],
                             (size_t)(offsets[1] - offsets[0])};
}

/* Holds the ids that a reader has delivered, until their rows have been predicted. */
struct pgb_id_queue {
    uint32_t count;
    pgb_id_column *columns; /* owns the names and formats */
    struct pgb_text_cells *cells;
};

/* Empties the queue, and gives it the columns of a new input. A column without a name is called
 * "id", or "id_POSITION" if there are several. Fails if two have the same name. */
pgb_status pgb_id_queue_open(struct pgb_id_queue *queue, const struct pgb_column *columns,
                             uint32_t count, const char *source, pgb_error *error);

/* Returns the columns, from the queue's row `first` on. They are valid until the next call. */
const pgb_id_column *pgb_id_queue_view(struct pgb_id_queue *queue, size_t first);
void pgb_id_queue_remove_first(struct pgb_id_queue *queue, size_t rows);
uint64_t pgb_id_queue_bytes(const struct pgb_id_queue *queue);
void pgb_id_queue_close(struct pgb_id_queue *queue);

/* Reads ids from the kept columns of a data set, which may be joined from several page files, and
 * may be a view that hides some of their rows. */
struct pgb_kept_ids {
    const struct pgb_sink *sink;
    const char *list; /* the `id` parameter, or NULL */
    uint32_t count;
    struct pgb_column *columns; /* shallow copies, from the file that is being read */
    struct pgb_kept_reader *readers;
    const struct pgb_pagefile *file; /* that file, or NULL before the first page */
    uint64_t page_row;               /* the first row of the current page, in that file */
    uint64_t file_row;               /* the row that the readers are at */

    const struct pgb_view *view; /* NULL unless the data hides rows */
    uint8_t *parts;              /* the view's part for each stored row of the current page */
};

/* Checks that each file of `data` keeps the columns in `list`, which may be NULL for none. */
pgb_status pgb_kept_ids_open(struct pgb_kept_ids *ids, const struct pgb_pagefile *data,
                             const char *list, const struct pgb_sink *sink, pgb_error *error);

/* Moves to the first row of the data's `page`. Pages must come in order. Calls the sink's
 * `begin_kept` at the first page from each file. */
pgb_status pgb_kept_ids_start_page(struct pgb_kept_ids *ids, const struct pgb_pagefile *data,
                                   uint64_t page, pgb_error *error);

/* Passes the next row's ids to the sink's `keep`, and adds their size to `*bytes`. */
pgb_status pgb_kept_ids_read_row(struct pgb_kept_ids *ids, size_t *bytes, pgb_error *error);
void pgb_kept_ids_close(struct pgb_kept_ids *ids);

#endif
