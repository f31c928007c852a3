/* Telling a header from a row, and looking up its names. */
#include "input/header.h"

#include <iconv.h>
#include <string.h>

#include "base/number.h"
#include "input/cell.h"

static int compare_cells(const void *a, const void *b, void *record)
{
    return strcmp(pgb_cell(record, *(const uint32_t *)a), pgb_cell(record, *(const uint32_t *)b));
}

/* How many cells of the first record are `name`, up to two, and where one of them is. */
static unsigned find_cells(const struct pgb_heading *header, const char *name, uint32_t *position)
{
    const struct pgb_record *first = header->first;
    uint32_t low = 0;
    for (uint32_t high = first->cell_count; name && low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (strcmp(pgb_cell(first, header->by_name[middle]), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    unsigned found = 0;
    for (; name && found < 2 && low < first->cell_count; low++, found++) {
        if (strcmp(pgb_cell(first, header->by_name[low]), name) != 0)
            break;
        *position = header->by_name[low];
    }
    return found;
}

static bool holds_word(const struct pgb_heading *header, const char *name)
{
    uint32_t position = 0;
    float value = 0;
    return name && pgb_read_cell(name, strlen(name), &value) == PGB_CELL_TEXT &&
           find_cells(header, name, &position) > 0;
}

static bool holds_every_feature(const struct pgb_heading *header, const struct pgb_columns *like)
{
    uint32_t position = 0;
    for (uint32_t feature = 0; feature < like->feature_count; feature++)
        if (find_cells(header, like->features[feature].name, &position) == 0)
            return false;
    return true;
}

/* A data frame's default names are 0, 1, 2 and so on, after an empty cell if it saved its index. */
static bool counts_from_zero(const struct pgb_record *first)
{
    const uint32_t start = pgb_cell_length(first, 0) == 0;
    for (uint32_t cell = start; cell < first->cell_count; cell++) {
        uint64_t number = 0;
        if (!pgb_parse_count(pgb_cell(first, cell), pgb_cell_length(first, cell), &number) ||
            number != cell - start)
            return false;
    }
    return first->cell_count - start >= 3;
}

/* A header has words and no numbers, or else a word that we are looking for. */
static pgb_status detect_names(struct pgb_heading *header, const char *label,
                               const struct pgb_columns *like, pgb_error *error)
{
    const struct pgb_record *first = header->first;
    uint32_t kinds[PGB_CELL_TEXT + 1] = {0};
    for (uint32_t cell = 0; cell < first->cell_count; cell++) {
        float value = 0;
        kinds[pgb_read_cell(pgb_cell(first, cell), pgb_cell_length(first, cell), &value)]++;
    }
    const bool has_features = like && holds_every_feature(header, like);
    header->has_names =
        (kinds[PGB_CELL_TEXT] > 0 && (kinds[PGB_CELL_NUMBER] == 0 || has_features)) ||
        holds_word(header, label) || (like && holds_word(header, like->label.name));
    for (uint32_t feature = 0; like && feature < like->feature_count; feature++)
        header->has_names |= holds_word(header, like->features[feature].name);
    if (!header->has_names && (has_features || counts_from_zero(first)))
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, first,
            ": '%.60s' to '%.60s' could be the columns' names or a row; pass --header yes or no",
            pgb_cell(first, 0), pgb_cell(first, first->cell_count - 1));
    return PGB_OK;
}

pgb_status pgb_header_open(struct pgb_heading *header, const struct pgb_record *first,
                           const struct pgb_params *params, const struct pgb_columns *like,
                           pgb_error *error)
{
    header->first = first;
    header->has_names = params->header == PGB_HEADER_YES;
    PGB_TRY(PGB_NEW(header->by_name, first->cell_count, error));
    for (uint32_t cell = 0; cell < first->cell_count; cell++)
        header->by_name[cell] = cell;
    qsort_r(header->by_name, first->cell_count, sizeof *header->by_name, compare_cells,
            (void *)first);
    return params->header == PGB_HEADER_AUTO ? detect_names(header, params->text.label, like, error)
                                             : PGB_OK;
}

void pgb_header_close(struct pgb_heading *header)
{
    free(header->by_name);
    *header = (struct pgb_heading){0};
}

pgb_status pgb_header_find(const struct pgb_heading *header, const char *name, uint32_t *position,
                           pgb_error *error)
{
    *position = PGB_NO_COLUMN;
    if (header->has_names && find_cells(header, name, position) > 1)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, header->first,
                           ", column %u: another column is also named '%s'; rename one",
                           *position + 1, name);
    return PGB_OK;
}

/* Names go into JSON, which must be UTF-8. */
static pgb_status check_utf8(const struct pgb_record *first, uint32_t cell, pgb_error *error)
{
    char *name = (char *)pgb_cell(first, cell);
    size_t left = pgb_cell_length(first, cell);
    size_t room = left;
    char *copy = NULL;
    PGB_TRY(PGB_NEW(copy, room, error));
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    iconv(converter, &name, &left, &(char *){copy}, &room);
    iconv_close(converter);
    free(copy);
    if (left > 0)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, first,
                           ", column %u: the column's name is not UTF-8; save the file as UTF-8",
                           cell + 1);
    return PGB_OK;
}

pgb_status pgb_header_check_name(const struct pgb_heading *header, uint32_t cell, pgb_error *error)
{
    const char *name = pgb_cell(header->first, cell);
    if (!*name)
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, header->first,
            ", column %u: the column has no name; name it, or if the line is a title, remove it",
            cell + 1);
    PGB_TRY(check_utf8(header->first, cell, error));
    uint32_t position = 0;
    return pgb_header_find(header, name, &position, error);
}

pgb_status pgb_header_refuse_absent(const struct pgb_heading *header, const char *name,
                                    const char *purpose, pgb_error *error)
{
    const struct pgb_record *first = header->first;
    const uint32_t last = first->cell_count - 1;
    if (!header->has_names)
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, first,
            ": no column '%s' for %s; this line reads as a row, so give an index from 0 "
            "to %u, or pass --header yes",
            name, purpose, last);
    if (last == 0)
        return pgb_header_refuse_one_cell(header, error);
    for (uint32_t cell = 0; cell <= last; cell++)
        if (strcasecmp(pgb_cell(first, cell), name) == 0)
            return PGB_FAIL_AT(
                error, PGB_ERROR_DATA, first,
                ", column %u: '%s' differs in case from '%s', wanted for %s; spell them alike",
                cell + 1, pgb_cell(first, cell), name, purpose);
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, first,
                       ": no column '%s' for %s among the %u here, '%.60s' to '%.60s'; check its "
                       "spelling, and remove any lines above the header",
                       name, purpose, last + 1, pgb_cell(first, 0), pgb_cell(first, last));
}

pgb_status pgb_header_refuse_one_cell(const struct pgb_heading *header, pgb_error *error)
{
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, header->first,
                       ": the line is one cell, '%.60s'; remove any lines above the table, and "
                       "separate cells by commas, tabs or semicolons",
                       pgb_cell(header->first, 0));
}
