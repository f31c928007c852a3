/* Binds the kept columns of each file, and passes on their cells. */
#include "input/kept.h"

#include "base/text.h"
#include "input/categories.h"
#include "pagefile/kept.h"

/* Sets `*cell` to the column called `name`, or to PGB_NO_COLUMN. Fails if two have that name. */
static pgb_status find_name(const struct pgb_kept_columns *kept, const struct pgb_binding *binding,
                            const struct pgb_record *first, const char *name, uint32_t *cell,
                            pgb_error *error)
{
    *cell = PGB_NO_COLUMN;
    for (uint32_t other = 0; binding->names && other < binding->width; other++) {
        if (strcmp(binding->names[other], name) != 0)
            continue;
        if (*cell != PGB_NO_COLUMN)
            return PGB_FAIL_AT(
                error, PGB_ERROR_DATA, first,
                ": columns %u and %u are both called '%.64s', which %s names; rename one",
                *cell + 1, other + 1, name, kept->option);
        *cell = other;
    }
    return PGB_OK;
}

/* Adds the columns of a comma-separated list, each a name or else an index, apart from repeats. */
static pgb_status list_columns(struct pgb_kept_columns *kept, const struct pgb_binding *binding,
                               const struct pgb_record *first, char *list, pgb_error *error)
{
    size_t capacity = 0;
    while (list) {
        const char *text = pgb_next_name(&list);
        uint32_t cell = 0;
        uint64_t index = 0;
        PGB_TRY(find_name(kept, binding, first, text, &cell, error));
        if (cell == PGB_NO_COLUMN && pgb_parse_count(text, strlen(text), &index) &&
            index < binding->width)
            cell = (uint32_t)index;
        if (cell == PGB_NO_COLUMN)
            return PGB_FAIL_AT(
                error, PGB_ERROR_DATA, first,
                ": there is no column '%.64s' for %s; give a name, or an index from 0 to %u", text,
                kept->option, binding->width - 1);
        if (kept->numbers[cell] != PGB_NO_COLUMN)
            continue;
        PGB_TRY(pgb_grow(&kept->columns, &capacity, kept->count + 1, sizeof *kept->columns, error));
        kept->numbers[cell] = kept->count;
        struct pgb_column *column = memset(&kept->columns[kept->count++], 0, sizeof *column);
        const char *name = binding->names && *binding->names[cell] ? binding->names[cell] : NULL;
        PGB_TRY(pgb_column_set(column, name, cell, error));
        if (first->formats && *first->formats[cell])
            PGB_TRY(pgb_copy_text(&column->arrow_format, first->formats[cell], error));
    }
    kept->first_width = binding->width;
    return PGB_NEW(kept->cells, kept->count, error);
}

/* Finds kept column `number` in the current file. It goes by the name that the
 * column had in the table's first file, or by its position if either file has no names. */
static pgb_status find_again(struct pgb_kept_columns *kept, uint32_t number,
                             const struct pgb_binding *binding, const struct pgb_record *first,
                             bool is_first_file, pgb_error *error)
{
    const struct pgb_column *column = &kept->columns[number];
    uint32_t cell = binding->width == kept->first_width ? column->position : PGB_NO_COLUMN;
    if (!is_first_file && column->name && binding->names)
        PGB_TRY(find_name(kept, binding, first, column->name, &cell, error));
    if (cell == PGB_NO_COLUMN || (!is_first_file && kept->numbers[cell] != PGB_NO_COLUMN))
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, first,
                           ": this file lacks the column %s that %s names; give it to every file",
                           pgb_column_title(column).text, kept->option);
    kept->cells[number] = cell;
    kept->numbers[cell] = number;
    return PGB_OK;
}

pgb_status pgb_bind_kept(struct pgb_kept_columns *kept, const struct pgb_input *input,
                         const struct pgb_binding *binding, const struct pgb_record *first,
                         pgb_error *error)
{
    const char *names = input->labelled ? input->params->text.keep : input->params->text.id;
    if (!input->sink.keep || !names)
        return PGB_OK;
    /* A job that packs a table for itself keeps the column that it splits by. */
    kept->option = !input->labelled                   ? "@{id}"
                   : input->params->text.holdout_by   ? "@{holdout_by}"
                   : input->params->text.holdout_from ? "@{holdout_from}"
                                                      : "@{keep}";
    free(kept->numbers);
    PGB_TRY(PGB_NEW(kept->numbers, binding->width, error));
    memset(kept->numbers, 0xff, binding->width * sizeof *kept->numbers);
    const bool is_first_file = kept->count == 0;
    if (is_first_file) {
        char *list = NULL;
        PGB_TRY(pgb_copy_text(&list, names, error));
        const pgb_status status = list_columns(kept, binding, first, list, error);
        free(list);
        PGB_TRY(status);
    }
    for (uint32_t number = 0; number < kept->count; number++)
        PGB_TRY(find_again(kept, number, binding, first, is_first_file, error));
    return PGB_OK;
}

void pgb_kept_columns_close(struct pgb_kept_columns *kept)
{
    for (uint32_t number = 0; number < kept->count; number++) {
        free(kept->columns[number].name);
        free(kept->columns[number].arrow_format);
    }
    free(kept->columns);
    free(kept->cells);
    free(kept->numbers);
    *kept = (struct pgb_kept_columns){0};
}

pgb_status pgb_keep_cell(const struct pgb_kept_columns *kept, const struct pgb_input *input,
                         const struct pgb_cell_ref *ref, pgb_error *error)
{
    const size_t length = ref->text.length;
    if (length > 0 && memchr(ref->text.bytes, '\0', length))
        return pgb_refuse_cell(ref, error,
                               "goes on after a zero byte, and %s takes only text; convert the "
                               "column, for example to hexadecimal",
                               kept->option);
    if (input->labelled && length > PGB_MAX_KEPT_CELL_BYTES)
        return pgb_refuse_cell(ref, error,
                               "is longer than the %d bytes that @{keep} stores of a cell; "
                               "shorten it, or do not keep the column",
                               PGB_MAX_KEPT_CELL_BYTES);
    return input->sink.keep(input->sink.context, kept->numbers[ref->cell], ref->text.bytes, length,
                            error);
}
