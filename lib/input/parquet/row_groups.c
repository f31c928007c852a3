/* Chooses which row groups to decode ahead, within the host budget, and appends them to the table
 * in order.
 *
 * A later file's columns get their roles only in its turn. Its row groups are decoded before that
 * on the guess that the same columns will be read, and are dropped if the guess was wrong. */
#include "input/parquet/row_groups.h"

#include <fcntl.h>

#include "input/parquet/decode_queue.h"

enum {
    /* A task is large enough to hide the cost of a call into Python, unless the source or the
     * budget is too small to give each thread one. */
    LEAST_TASK_CELLS = 1 << 16,
    MOST_TASK_CELLS = 1 << 21,
    TASKS_AHEAD_A_THREAD = 2,
    LEAST_GROUP_CELLS = 1 << 13, /* files whose row groups are smaller on average are streamed */
    THREADS_SHARE = 3, /* running tasks may use 1 / THREADS_SHARE of the memory, results the rest */
    FOOTER_GROWTH = 10, /* the measured size of a parsed footer, over its size on disk */
};

struct group_size {
    uint64_t rows;
    uint64_t bytes; /* of all its columns, uncompressed but still encoded */
};

struct open_file {
    struct open_file *next;
    size_t number; /* in the source's list */
    struct pgb_file bytes;
    struct pgb_stamp stamp;
    bool has_handle;
    void *handle;
    struct ArrowSchema schema;
    uint64_t first_row;
    uint64_t rows;
    struct group_size *groups;
    uint64_t group_count;
    uint64_t queued_groups;
    uint64_t footer_bytes;

    /* Of the columns that are read. */
    uint64_t row_bytes; /* decoded, without the characters of strings */
    uint64_t row_cells; /* counting each element of a list */
    uint64_t widest_bytes;
    bool has_characters;
};

struct pgb_row_groups {
    struct pgb_table *table;
    const struct pgb_parquet_module *module;
    pgb_parquet_reader decoder;
    unsigned threads;
    uint32_t *columns;
    size_t column_count;
    struct pgb_decode_queue queue;
    struct open_file *first; /* the file whose rows come next */
    struct open_file *last;
    bool is_last_final; /* the file after `last` cannot be decoded ahead */
    uint64_t footer_bytes;
};

/* A Parquet file ends with the footer's length and a magic word. Any other file gives 0. */
pgb_status pgb_parquet_footer_bytes(const struct pgb_file *file, uint64_t file_bytes,
                                    uint64_t *bytes, pgb_error *error)
{
    struct {
        uint32_t length;
        char magic[4];
    } end = {0};
    if (file_bytes >= sizeof end)
        PGB_TRY(pgb_file_read(file, &end, sizeof end, file_bytes - sizeof end, error));
    const bool is_valid =
        memcmp(end.magic, "PAR1", sizeof end.magic) == 0 && end.length < file_bytes;
    *bytes = is_valid ? (uint64_t)end.length * FOOTER_GROWTH : 0;
    return PGB_OK;
}

static void close_file(const struct pgb_row_groups *groups, struct open_file *file)
{
    if (file->schema.release)
        file->schema.release(&file->schema);
    if (file->has_handle)
        groups->decoder.close_groups(groups->decoder.context, file->handle, &(pgb_error){0});
    pgb_file_close(&file->bytes);
    free(file->groups);
    free(file);
}

static void close_first_file(struct pgb_row_groups *groups)
{
    struct open_file *file = groups->first;
    groups->first = file->next;
    groups->footer_bytes -= file->footer_bytes;
    close_file(groups, file);
}

void pgb_table_close_row_groups(struct pgb_table *table)
{
    struct pgb_row_groups *groups = table->row_groups;
    if (!groups)
        return;
    pgb_decode_queue_close(&groups->queue);
    while (groups->first)
        close_first_file(groups);
    if (groups->module)
        groups->module->close_decoder(&groups->decoder);
    free(groups->columns);
    free(groups);
    table->row_groups = NULL;
}

/* Returns the memory for decoding. The rest of the spare memory is for the table's batch, and for
 * what the sink finds that it needs at the first batch. */
static uint64_t allowance_bytes(const struct pgb_bound_parquet *bound)
{
    const struct pgb_table *table = bound->arrow->typed.table;
    const uint64_t spare = pgb_input_spare_bytes(table->input);
    return (spare - pgb_min(spare, bound->held_bytes)) / (table->has_sent ? 2 : 3);
}

/* Checks that the columns to read are like those of `arrow`, and adds up their sizes. */
static bool measure_columns(const struct pgb_row_groups *groups, struct open_file *file,
                            const struct pgb_arrow *arrow)
{
    const struct ArrowSchema *schema = &arrow->schema;
    if (!file->schema.release || file->schema.n_children != schema->n_children)
        return false;
    for (size_t i = 0; i < groups->column_count; i++) {
        const struct ArrowSchema *field = file->schema.children[groups->columns[i]];
        struct pgb_vector vector;
        struct pgb_vector entries;
        const uint64_t length = arrow->lists[groups->columns[i]].length;
        if (!pgb_arrow_fields_match(field, schema->children[groups->columns[i]]) ||
            !(length > 0 ? pgb_parse_list_field(field, &vector)
                         : pgb_arrow_parse_field(field, &vector, &entries)))
            return false;
        /* Parquet has no integers narrower than 32 bits. A list's element has two 16-bit levels. */
        const uint64_t stored_bytes = pgb_max(vector.stride, sizeof(int32_t));
        file->widest_bytes =
            pgb_max(file->widest_bytes,
                    length > 0 ? length * (stored_bytes + 2 * sizeof(int16_t)) : stored_bytes);
        file->row_bytes += pgb_max(vector.stride, 1) * pgb_max(length, 1);
        file->row_cells += pgb_max(length, 1);
        file->has_characters |= vector.dictionary || pgb_type_is_string(vector.type);
    }
    return true;
}

static bool measure_groups(const struct pgb_row_groups *groups, struct open_file *file)
{
    const pgb_parquet_reader *decoder = &groups->decoder;
    pgb_error ignored;
    if (PGB_NEW(file->groups, file->group_count, &ignored) != PGB_OK)
        return false;
    for (uint64_t group = 0; group < file->group_count; group++) {
        struct group_size *size = &file->groups[group];
        if (decoder->measure_group(decoder->context, file->handle, group, &size->rows, &size->bytes,
                                   &ignored) != 0 ||
            size->rows > UINT32_MAX || size->bytes > INT64_MAX / 4)
            return false;
        file->rows += size->rows;
    }
    return file->rows > 0 && file->rows * file->row_cells >= file->group_count * LEAST_GROUP_CELLS;
}

/* Reads the footer of a file whose `bytes` are open. Returns false if the file should be streamed.
 */
static bool read_footer(const struct pgb_row_groups *groups, struct open_file *file,
                        const struct pgb_arrow *arrow, uint64_t free_bytes)
{
    const pgb_parquet_reader *decoder = &groups->decoder;
    pgb_error ignored;
    file->stamp = pgb_stamp_of(file->bytes.descriptor);
    if (pgb_parquet_footer_bytes(&file->bytes, (uint64_t)file->stamp.bytes, &file->footer_bytes,
                                 &ignored) != PGB_OK ||
        file->footer_bytes == 0 || file->footer_bytes > free_bytes)
        return false;
    file->has_handle =
        decoder->open_groups(decoder->context, file->bytes.descriptor, file->first_row,
                             &file->handle, &file->group_count, &file->schema, &ignored) == 0;
    return file->has_handle && measure_columns(groups, file, arrow) && measure_groups(groups, file);
}

/* Opens the bound file if no file is open, and otherwise the one after the last. Returns false if
 * that fails, because the file's error is for its turn. */
static bool open_next_file(struct pgb_row_groups *groups, const struct pgb_bound_parquet *bound,
                           uint64_t free_bytes)
{
    const struct pgb_table *table = groups->table;
    const struct open_file *last = groups->first ? groups->last : NULL;
    const size_t number = last ? last->number + 1 : table->file_number;
    pgb_error ignored;
    struct open_file *file = NULL;
    if (number == table->files->count || PGB_NEW(file, 1, &ignored) != PGB_OK)
        return false;
    file->number = number;
    file->first_row = last ? last->first_row + last->rows : table->progress.rows_before;
    const char *path = table->files->items[number].path;
    const bool is_open =
        last ? pgb_regular_file_bytes(path) > 0 &&
                   pgb_file_open(&file->bytes, path, &ignored) == PGB_OK
             : pgb_file_adopt(&file->bytes, fcntl(bound->bytes->descriptor, F_DUPFD_CLOEXEC, 0),
                              "open", path, &ignored) == PGB_OK;
    if (!is_open || !read_footer(groups, file, bound->arrow, free_bytes)) {
        close_file(groups, file);
        return false;
    }
    *(last ? &groups->last->next : &groups->first) = file;
    groups->last = file;
    groups->footer_bytes += file->footer_bytes;
    return true;
}

/* Queues the last file's next row group, and sets `fits` to false if there is no memory for it. */
static pgb_status queue_group(struct pgb_row_groups *groups, uint64_t allowance, bool *fits,
                              pgb_error *error)
{
    struct open_file *file = groups->last;
    const struct group_size size = file->groups[file->queued_groups];
    if (size.rows == 0) {
        file->queued_groups++;
        return PGB_OK;
    }
    /* Beside its result, a running task holds a cell as it is stored, decompressed and decoded, and
     * a few bytes that say whether it is null. */
    const uint64_t working_cell_bytes = 3 * file->widest_bytes + 4;
    const uint64_t source_cells = file->rows * groups->column_count * groups->table->files->count;
    const uint64_t task_cells = pgb_clamp(pgb_min(source_cells / TASKS_AHEAD_A_THREAD,
                                                  allowance / THREADS_SHARE / working_cell_bytes) /
                                              groups->threads,
                                          LEAST_TASK_CELLS, MOST_TASK_CELLS);
    const struct pgb_group_request request = {
        .file = file->handle,
        .group = file->queued_groups,
        .rows = size.rows,
        .columns = groups->columns,
        .column_count = groups->column_count,
        .task_columns = pgb_clamp(task_cells / size.rows, 1, groups->column_count),
        .bytes = size.rows * file->row_bytes + size.rows * file->row_cells / 8 +
                 (file->has_characters ? 2 * size.bytes : 0),
    };
    const uint64_t task_bytes = request.task_columns * size.rows * working_cell_bytes;
    const uint64_t threads = pgb_clamp(allowance / THREADS_SHARE / task_bytes, 1, groups->threads);
    *fits = groups->footer_bytes + groups->queue.bytes + request.bytes + threads * task_bytes <=
            allowance;
    if (!*fits)
        return PGB_OK;
    file->queued_groups++;
    return pgb_decode_queue_push(&groups->queue, &request, (unsigned)threads, error);
}

/* Queues row groups until the threads have enough to do, or the memory is used. */
static pgb_status decode_ahead(struct pgb_row_groups *groups, const struct pgb_bound_parquet *bound,
                               pgb_error *error)
{
    const uint64_t allowance = allowance_bytes(bound);
    /* The sizes here are estimates, so the hard limit is a little higher. */
    if (groups->module)
        groups->module->limit_decoder(&groups->decoder, allowance + allowance / 4);
    const size_t wanted_tasks = (size_t)TASKS_AHEAD_A_THREAD * groups->threads;
    for (bool fits = true; fits && pgb_decode_queue_tasks_ahead(&groups->queue) < wanted_tasks;) {
        if (groups->last->queued_groups < groups->last->group_count) {
            PGB_TRY(queue_group(groups, allowance, &fits, error));
            continue;
        }
        const uint64_t used = groups->footer_bytes + groups->queue.bytes;
        groups->is_last_final =
            groups->is_last_final ||
            !open_next_file(groups, bound, allowance - pgb_min(allowance, used));
        fits = !groups->is_last_final;
    }
    return PGB_OK;
}

static pgb_status add_first_file(struct pgb_row_groups *groups,
                                 const struct pgb_bound_parquet *bound, bool *is_complete,
                                 pgb_error *error)
{
    const struct open_file *file = groups->first;
    while (groups->table->file_rows < file->rows) {
        PGB_TRY(decode_ahead(groups, bound, error));
        struct ArrowArray batch;
        if (groups->queue.tasks == 0 || !pgb_decode_queue_wait(&groups->queue, &batch))
            return PGB_OK;
        PGB_TRY(pgb_arrow_add_batch(bound->arrow, &batch, error));
        pgb_decode_queue_pop(&groups->queue);
    }
    *is_complete = true;
    return PGB_OK;
}

/* Whether the file that was decoded ahead is the bound one, with the right columns. */
static bool guessed_right(const struct pgb_row_groups *groups,
                          const struct pgb_bound_parquet *bound)
{
    const struct open_file *file = groups->first;
    const struct pgb_stamp stamp = pgb_stamp_of(bound->bytes->descriptor);
    return file->number == groups->table->file_number &&
           memcmp(&file->stamp, &stamp, sizeof stamp) == 0 &&
           groups->column_count == bound->arrow->field_count &&
           memcmp(groups->columns, bound->arrow->fields,
                  bound->arrow->field_count * sizeof(uint32_t)) == 0;
}

static pgb_status open_row_groups(struct pgb_table *table, const struct pgb_bound_parquet *bound,
                                  pgb_error *error)
{
    PGB_TRY(PGB_NEW(table->row_groups, 1, error));
    struct pgb_row_groups *groups = table->row_groups;
    groups->table = table;
    groups->threads = pgb_params_threads(table->input->params);
    PGB_TRY(pgb_decode_queue_open(&groups->queue, &groups->decoder, groups->threads, error));
    PGB_TRY(PGB_NEW(groups->columns, bound->arrow->field_count, error));
    memcpy(groups->columns, bound->arrow->fields, bound->arrow->field_count * sizeof(uint32_t));
    groups->column_count = bound->arrow->field_count;
    groups->decoder = table->input->params->parquet_reader;
    if (bound->module && !bound->module->open_decoder(&groups->decoder))
        return PGB_OUT_OF_MEMORY(error);
    groups->module = bound->module;
    return PGB_OK;
}

static bool can_use_threads(const struct pgb_bound_parquet *bound)
{
    const struct pgb_params *params = bound->arrow->typed.table->input->params;
    const pgb_parquet_reader *given = &params->parquet_reader;
    return bound->arrow->field_count > 0 && pgb_params_threads(params) > 1 &&
           (bound->module || (given->open_groups && given->measure_group && given->read_group &&
                              given->close_groups));
}

pgb_status pgb_read_row_groups(const struct pgb_bound_parquet *bound, bool *is_complete,
                               pgb_error *error)
{
    struct pgb_arrow *arrow = bound->arrow;
    struct pgb_table *table = arrow->typed.table;
    *is_complete = false;
    if (table->row_groups && !guessed_right(table->row_groups, bound))
        pgb_table_close_row_groups(table);
    if (!table->row_groups && !can_use_threads(bound))
        return PGB_OK;
    if (!table->row_groups)
        PGB_TRY(open_row_groups(table, bound, error));
    struct pgb_row_groups *groups = table->row_groups;
    if (groups->first || open_next_file(groups, bound, allowance_bytes(bound))) {
        PGB_TRY(pgb_arrow_set_layouts(arrow, &groups->first->schema, error));
        PGB_TRY(add_first_file(groups, bound, is_complete, error));
        PGB_TRY(pgb_arrow_set_layouts(arrow, &arrow->schema, error));
    }
    /* Keep the threads and their memory only for a file that they have been given. */
    if (*is_complete && groups->first->next)
        close_first_file(groups);
    else
        pgb_table_close_row_groups(table);
    return PGB_OK;
}
