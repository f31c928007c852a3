/* Converts Arrow, Parquet and .npy columns to floats, and appends them to the table's batch. It
 * takes a range of rows at a time, called a piece, through the three steps that piece.h lists. */
#include "input/typed/piece.h"

enum {
    TASK_COLUMNS = 16,
    /* A thread's cache has an entry for every few rows of the piece, within these limits. */
    ROWS_A_CACHED_CELL = 4,
    FEWEST_CACHED_CELLS = 1 << 8,
    MOST_CACHED_CELLS = PGB_TYPED_THREAD_BYTES / sizeof(struct pgb_cached_cell),
};

static pgb_status list_names(struct pgb_record *record, const char *const *names, pgb_error *error)
{
    PGB_TRY(PGB_NEW(record->starts, record->cell_count + 1, error));
    for (uint32_t cell = 0; cell < record->cell_count; cell++)
        record->starts[cell + 1] = record->starts[cell] + (names ? strlen(names[cell]) : 0) + 1;
    PGB_TRY(PGB_NEW(record->text, record->starts[record->cell_count], error));
    for (uint32_t cell = 0; names && cell < record->cell_count; cell++)
        memcpy(record->text + record->starts[cell], names[cell], pgb_cell_length(record, cell));
    return PGB_OK;
}

pgb_status pgb_typed_open(struct pgb_typed *typed, struct pgb_table *table, const char *source,
                          const char *const *names, const char *const *formats,
                          const struct pgb_column_range *elements, uint64_t width, pgb_error *error)
{
    if (width == 0 || width > PGB_MAX_COLUMNS)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has %" PRIu64
                        " columns; give a table of 1 to %d, with one row per sample",
                        source, width, PGB_MAX_COLUMNS);
    *typed = (struct pgb_typed){.table = table, .source = source, .width = (uint32_t)width};
    PGB_TRY(PGB_NEW(typed->vectors, width, error));
    PGB_TRY(PGB_NEW(typed->column_lists, 3 * width, error));
    /* Forget an earlier CSV file's decimal comma. */
    table->reader.notation = (struct pgb_notation){0};
    struct pgb_record record = {.source = source,
                                .cell_count = typed->width,
                                .typed = true,
                                .formats = formats,
                                .elements = elements};
    pgb_status status = list_names(&record, names, error);
    if (status == PGB_OK)
        status = pgb_table_begin_file(table, &record, error);
    free(record.text);
    free(record.starts);
    return status;
}

void pgb_typed_close(struct pgb_typed *typed)
{
    free(typed->vectors);
    free(typed->column_lists);
    free(typed->workspace);
    free(typed->selection);
    *typed = (struct pgb_typed){0};
}

/* Sorts the columns that are read into numbers and texts. */
static void list_columns(struct pgb_piece *piece)
{
    const struct pgb_typed *typed = piece->typed;
    piece->numbers = typed->column_lists;
    piece->texts = piece->numbers + typed->width;
    piece->flagged_texts = piece->texts + typed->width;
    uint32_t upper_label = PGB_NO_COLUMN; /* read last, because it is compared with the label */
    for (uint32_t column = 0; column < typed->width; column++) {
        if (typed->table->binding.uses[column].role == PGB_ROLE_UPPER_LABEL)
            upper_label = column;
        else if (pgb_holds_plain_numbers(piece, column))
            piece->numbers[piece->number_count++] = column;
        else if (pgb_typed_has_role(typed, column))
            piece->texts[piece->text_count++] = column;
    }
    if (upper_label != PGB_NO_COLUMN)
        piece->texts[piece->text_count++] = upper_label;
}

static bool are_texts_settled(const struct pgb_piece *piece)
{
    for (uint32_t text = 0; text < piece->text_count; text++)
        if (!pgb_is_settled(piece->typed, piece->texts[text]))
            return false;
    return true;
}

/* Chooses how many of the `rows_left` rows the piece takes. */
static size_t choose_rows(const struct pgb_piece *piece, uint64_t rows_left)
{
    const struct pgb_table *table = piece->typed->table;
    size_t room = table->batch_capacity - table->batch.rows;
    /* The first rows settle most columns, and until then their cells are read on one thread. */
    if (table->file_rows == 0 && !piece->lends && !are_texts_settled(piece))
        room = pgb_min(room, PGB_SLICE_ROWS);
    if (!piece->lends || room < PGB_SLICE_ROWS)
        return pgb_min(rows_left, room);
    /* Each piece is a batch, so make them equal. Whole slices keep null bitmaps byte-aligned. */
    const uint64_t even_rows = pgb_divide_up(rows_left, pgb_divide_up(rows_left, room));
    return pgb_min(rows_left, pgb_min(pgb_round_up(even_rows, PGB_SLICE_ROWS), room));
}

/* Lays out the workspace as: | cache | flags | has_unseen | marks | */
static pgb_status assign_workspace(struct pgb_typed *typed, struct pgb_piece *piece,
                                   pgb_error *error)
{
    piece->slices = pgb_divide_up(piece->rows, PGB_SLICE_ROWS);
    piece->cache_cells = piece->text_count > 0 ? FEWEST_CACHED_CELLS : 0;
    while (piece->cache_cells > 0 && piece->cache_cells < MOST_CACHED_CELLS &&
           piece->cache_cells * ROWS_A_CACHED_CELL < piece->rows)
        piece->cache_cells *= 2;
    const size_t cache_bytes =
        pgb_table_threads(typed->table) * piece->cache_cells * sizeof *piece->cache;
    const size_t flag_bytes = typed->width * piece->slices;
    const size_t unseen_bytes = piece->text_count > 0 ? piece->rows : 0;
    const size_t bytes = cache_bytes + flag_bytes + unseen_bytes + piece->text_count * piece->rows;
    if (bytes > typed->workspace_bytes) {
        free(typed->workspace);
        typed->workspace_bytes = 0;
        PGB_TRY(PGB_NEW(typed->workspace, bytes, error));
        typed->workspace_bytes = bytes;
    }
    piece->cache = (struct pgb_cached_cell *)typed->workspace;
    piece->flags = typed->workspace + cache_bytes;
    piece->has_unseen = piece->flags + flag_bytes;
    piece->marks = piece->flags + flag_bytes + unseen_bytes;
    memset(piece->flags, 0, flag_bytes + unseen_bytes);
    return PGB_OK;
}

static size_t count_text_tasks(const struct pgb_piece *piece)
{
    return piece->text_count * pgb_divide_up(piece->rows, PGB_TEXT_TASK_ROWS);
}

/* There is always a first group, because it also numbers the rows. */
static size_t count_column_groups(const struct pgb_piece *piece)
{
    return pgb_max(1, pgb_divide_up(piece->number_count, TASK_COLUMNS));
}

static void number_rows(const struct pgb_piece *piece, size_t first)
{
    const struct pgb_table *table = piece->typed->table;
    uint64_t *lines = table->batch.lines + table->batch.rows;
    const size_t end = pgb_min(first + PGB_NUMBER_TASK_ROWS, piece->rows);
    for (size_t row = first; row < end; row++)
        lines[row] = pgb_piece_line(piece, row);
}

/* The tasks for text columns come first, because they take longest. */
static void convert_cells(void *context, size_t task, unsigned worker)
{
    const struct pgb_piece *piece = context;
    if (task < count_text_tasks(piece)) {
        pgb_convert_texts(piece, (uint32_t)(task % piece->text_count),
                          task / piece->text_count * PGB_TEXT_TASK_ROWS, worker);
        return;
    }
    task -= count_text_tasks(piece);
    const size_t first_row = task / count_column_groups(piece) * PGB_NUMBER_TASK_ROWS;
    const size_t first = task % count_column_groups(piece) * TASK_COLUMNS;
    if (first == 0)
        number_rows(piece, first_row);
    for (size_t i = first; i < pgb_min(first + TASK_COLUMNS, piece->number_count); i++)
        pgb_convert_numbers(piece, piece->numbers[i], first_row);
}

static pgb_status read_flagged_cells(const struct pgb_piece *piece, size_t slice, pgb_error *error)
{
    const struct pgb_kept_columns *kept = &piece->typed->table->kept;
    for (uint32_t i = 0; i < piece->number_count; i++)
        if (pgb_piece_flags(piece, piece->numbers[i])[slice] & PGB_SLICE_NEEDS_READER)
            PGB_TRY(pgb_read_flagged_numbers(piece, piece->numbers[i], slice, error));
    for (uint32_t column = 0; kept->count > 0 && column < piece->typed->width; column++)
        if (pgb_is_kept(kept, column))
            PGB_TRY(pgb_keep_slice(piece, column, slice, error));
    return pgb_read_flagged_texts(piece, slice, error);
}

static void finish_texts(void *context, size_t text, unsigned worker)
{
    pgb_finish_texts(context, (uint32_t)text);
}

static pgb_status read_piece(struct pgb_piece *piece, pgb_error *error)
{
    struct pgb_table *table = piece->typed->table;
    const size_t number_tasks =
        count_column_groups(piece) * pgb_divide_up(piece->rows, PGB_NUMBER_TASK_ROWS);
    pgb_table_run(table, piece->rows * (piece->number_count + piece->text_count),
                  count_text_tasks(piece) + number_tasks, convert_cells, piece);
    for (uint32_t i = 0; i < piece->number_count; i++) {
        const uint32_t column = piece->numbers[i];
        pgb_array view;
        pgb_infer_number_type(piece, column);
        if (pgb_lend_numbers(piece, column, &view))
            table->views[table->binding.uses[column].index] = view;
    }
    for (size_t slice = 0; slice < piece->slices; slice++)
        PGB_TRY(read_flagged_cells(piece, slice, error));
    pgb_table_run(table, piece->rows * piece->text_count, piece->text_count, finish_texts, piece);
    pgb_count_unseen_repeats(piece);
    for (uint32_t text = 0; text < piece->text_count; text++)
        PGB_TRY(pgb_send_overflow(piece, piece->texts[text], error));
    return PGB_OK;
}

/* Whether `rows` rows are worth sending as batches of their own. Fewer are copied, to be sent with
 * later ones. So is the first batch, which must stay small. */
static bool should_lend(const struct pgb_table *table, uint64_t rows)
{
    return table->input->sink.takes_arrays && table->has_sent && rows >= table->batch_capacity / 4;
}

static void set_selection(const struct pgb_typed *typed, const uint64_t *selection)
{
    for (uint32_t column = 0; column < typed->width; column++)
        typed->vectors[column].selection = selection;
}

/* Refills the piece with labelled rows from before row `rows`, and sets `*end` to the row after. */
static pgb_status skip_unlabelled(struct pgb_typed *typed, struct pgb_piece *piece, uint64_t rows,
                                  uint64_t *end, pgb_error *error)
{
    PGB_TRY(pgb_grow(&typed->selection, &typed->selection_capacity, piece->rows,
                     sizeof *typed->selection, error));
    *end = pgb_select_labelled(piece, rows);
    const uint64_t skipped = *end - piece->first_row - piece->rows;
    typed->table->unlabelled_rows += skipped;
    if (skipped > 0) {
        piece->selection = typed->selection;
        piece->first_row = 0;
    }
    return PGB_OK;
}

/* Appends the next piece of the vectors' first `rows` rows, and advances `first_row` past it. */
static pgb_status add_piece(struct pgb_typed *typed, uint64_t *first_row, uint64_t rows,
                            pgb_error *error)
{
    struct pgb_table *table = typed->table;
    if (table->batch.rows > 0 && should_lend(table, rows))
        PGB_TRY(pgb_table_flush(table, error));
    PGB_TRY(pgb_table_fit_batch(table, error));
    struct pgb_piece piece = {.typed = typed,
                              .first_row = *first_row,
                              .first_line = table->file_rows + 1 - *first_row,
                              .lends = should_lend(table, rows)};
    list_columns(&piece);
    piece.rows = choose_rows(&piece, rows - *first_row);
    uint64_t end = *first_row + piece.rows;
    if (pgb_input_skips_unlabelled(table->input))
        PGB_TRY(skip_unlabelled(typed, &piece, rows, &end, error));
    if (piece.rows > 0) {
        PGB_TRY(assign_workspace(typed, &piece, error));
        set_selection(typed, piece.selection);
        const pgb_status status = read_piece(&piece, error);
        set_selection(typed, NULL);
        if (status != PGB_OK)
            return pgb_unusable_check(&table->reader.unusable, status, error);
    }
    table->batch.rows += piece.rows;
    table->file_rows += end - *first_row;
    *first_row = end;
    const bool is_full = piece.lends || table->batch.rows == table->batch_capacity;
    return is_full ? pgb_table_flush(table, error) : PGB_OK;
}

pgb_status pgb_typed_add(struct pgb_typed *typed, uint64_t rows, pgb_error *error)
{
    for (uint64_t first_row = 0; first_row < rows;)
        PGB_TRY(add_piece(typed, &first_row, rows, error));
    return pgb_unusable_check(&typed->table->reader.unusable, PGB_OK, error);
}
