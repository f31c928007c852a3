/* Detects whether a file's first record is a header, and looks up column names in it. */

#include "input/binding.h"

static int compare_cells(const void *a, const void *b, void *record)
{
    return strcmp(pgb_cell(record, *(const uint32_t *)a), pgb_cell(record, *(const uint32_t *)b));
}

/* Binary-searches the first record for `name`. Returns the number of matching cells, capped at 2,
 * and sets `position` to one of them. */
static unsigned find_cells(const struct pgb_table_header *header, const char *name,
                           uint32_t *position)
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

static bool holds_word(const struct pgb_table_header *header, const char *name)
{
    uint32_t position = 0;
    return name && find_cells(header, name, &position) > 0 &&
           pgb_cell_kind(pgb_text_of(name)) == PGB_CELL_TEXT;
}

static bool holds_every_feature(const struct pgb_table_header *header,
                                const struct pgb_columns *like)
{
    uint32_t position = 0;
    for (uint32_t feature = 0; feature < like->feature_count; feature++)
        if (find_cells(header, like->features[feature].name, &position) == 0)
            return false;
    return true;
}

/* Whether the record is 0, 1, 2, ..., the default column names of a data frame. An empty first
 * cell, left by a saved index, is skipped. */
static bool is_default_header(const struct pgb_record *first)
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

static pgb_status refuse_ambiguous_header(const struct pgb_record *first, const char *from,
                                          const char *to, pgb_error *error)
{
    return PGB_FAIL_AT(
        error, PGB_ERROR_DATA, first,
        ": '%.60s' to '%.60s' could be the columns' names or a row; pass @{header=yes} or no", from,
        to);
}

static bool holds_a_name(const struct pgb_table_header *header, const char *label,
                         const struct pgb_columns *like)
{
    bool found = holds_word(header, label) || (like && holds_word(header, like->label.name));
    for (uint32_t feature = 0; like && feature < like->feature_count; feature++)
        found |= holds_word(header, like->features[feature].name);
    return found;
}

static bool holds_a_level(const struct pgb_table_header *header, const struct pgb_levels *levels)
{
    for (uint32_t level = 0; level < levels->count; level++)
        if (holds_word(header, levels->texts[level]))
            return true;
    return false;
}

/* Whether the first record looks like a data row: each training feature is accounted for by one of
 * its known categories or by a missing cell, and at least one by a category. */
static bool holds_categories(const struct pgb_table_header *header, const struct pgb_columns *like,
                             uint32_t missing_cells)
{
    uint32_t known = 0;
    for (uint32_t feature = 0; feature < like->feature_count; feature++)
        known += holds_a_level(header, &like->features[feature].levels);
    return known > 0 && known + missing_cells >= like->feature_count;
}

/* Classifies a cell for header detection, counting a date as a number. */
static enum pgb_cell_kind kind_of_value(struct pgb_text text)
{
    return pgb_is_date(text) ? PGB_CELL_NUMBER : pgb_kind_in_any_notation(text);
}

static enum pgb_cell_kind kind_of(const struct pgb_table_header *header, struct pgb_text text)
{
    const enum pgb_cell_kind kind = kind_of_value(text);
    return kind == PGB_CELL_TEXT && pgb_missing_has_text(&header->missing, text) ? PGB_CELL_MISSING
                                                                                 : kind;
}

/* Decides whether the first record is a header. It certainly is if it contains the label's name or
 * a training feature's name, and is presumed to be if it has text and no numbers. Fails if the
 * record is numbers that could also be column names. */
static pgb_status detect_header(struct pgb_table_header *header, const char *label,
                                const struct pgb_columns *like, pgb_error *error)
{
    const struct pgb_record *first = header->first;
    uint32_t kinds[PGB_CELL_TEXT + 1] = {0};
    for (uint32_t cell = 0; cell < first->cell_count; cell++)
        kinds[kind_of(header, pgb_cell_text(first, cell))]++;
    const bool has_words = kinds[PGB_CELL_TEXT] > 0;
    const bool has_features = like && holds_every_feature(header, like);
    const bool certain = (has_words && has_features) || holds_a_name(header, label, like);
    header->presumed = !certain && has_words && kinds[PGB_CELL_NUMBER] == 0 &&
                       !(like && holds_categories(header, like, kinds[PGB_CELL_MISSING]));
    header->has_names = certain || header->presumed;
    if (!header->has_names && (has_features || is_default_header(first)))
        return refuse_ambiguous_header(first, pgb_cell(first, 0),
                                       pgb_cell(first, first->cell_count - 1), error);
    return PGB_OK;
}

pgb_status pgb_header_confirm(char *const *names, uint64_t line, const struct pgb_record *row,
                              pgb_error *error)
{
    for (uint32_t cell = 0; cell < row->cell_count; cell++) {
        if (pgb_cell_kind(pgb_text_of(names[cell])) == PGB_CELL_TEXT &&
            kind_of_value(pgb_cell_text(row, cell)) == PGB_CELL_NUMBER)
            return PGB_OK;
    }
    const struct pgb_record first = {.source = row->source, .line = line};
    return refuse_ambiguous_header(&first, names[0], names[row->cell_count - 1], error);
}

pgb_status pgb_header_open(struct pgb_table_header *header, const struct pgb_record *first,
                           const struct pgb_params *params, const struct pgb_columns *like,
                           pgb_error *error)
{
    header->first = first;
    header->has_names = params->header == PGB_HEADER_YES;
    PGB_TRY(pgb_missing_open(&header->missing, params, like, error));
    PGB_TRY(PGB_NEW(header->by_name, first->cell_count, error));
    for (uint32_t cell = 0; cell < first->cell_count; cell++)
        header->by_name[cell] = cell;
    qsort_r(header->by_name, first->cell_count, sizeof *header->by_name, compare_cells,
            (void *)first);
    return params->header == PGB_HEADER_AUTO
               ? detect_header(header, params->text.label, like, error)
               : PGB_OK;
}

void pgb_header_close(struct pgb_table_header *header)
{
    free(header->by_name);
    pgb_missing_close(&header->missing);
    *header = (struct pgb_table_header){0};
}

static const char *presumed_header_hint(const struct pgb_table_header *header)
{
    return header->presumed ? ". If this line is a row, pass @{header=no}" : "";
}

pgb_status pgb_header_find(const struct pgb_table_header *header, const char *name,
                           uint32_t *position, pgb_error *error)
{
    *position = PGB_NO_COLUMN;
    if (header->has_names && find_cells(header, name, position) > 1)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, header->first,
                           ", column %u: another column is also named '%s'; rename one%s",
                           *position + 1, name, presumed_header_hint(header));
    return PGB_OK;
}

pgb_status pgb_header_check_name(const struct pgb_table_header *header, uint32_t cell,
                                 pgb_error *error)
{
    const char *name = pgb_cell(header->first, cell);
    if (!*name)
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, header->first,
            ", column %u: the column has no name; name it, or leave it out with @{drop}%s%s",
            cell + 1,
            header->first->typed ? "" : ". If the line is a title, skip it with @{skip_lines}",
            presumed_header_hint(header));
    if (!pgb_is_utf8(pgb_cell_text(header->first, cell)))
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, header->first,
                           ", column %u: the column's name is not UTF-8; save the file as UTF-8",
                           cell + 1);
    uint32_t position = 0;
    return pgb_header_find(header, name, &position, error);
}

pgb_status pgb_header_refuse_absent(const struct pgb_table_header *header, const char *name,
                                    const char *purpose, pgb_error *error)
{
    const struct pgb_record *first = header->first;
    const uint32_t last = first->cell_count - 1;
    if (!header->has_names && first->typed)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, first,
                           ": no column '%s' for %s; the columns have no names, so give an index "
                           "from 0 to %u",
                           name, purpose, last);
    if (!header->has_names)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, first,
                           ": no column '%s' for %s; this line reads as a row, so give an index "
                           "from 0 to %u, or pass @{header=yes}",
                           name, purpose, last);
    if (last == 0)
        return pgb_header_refuse_one_cell(header, error);
    for (uint32_t cell = 0; cell <= last; cell++)
        if (pgb_look_alike(pgb_cell_text(first, cell), pgb_text_of(name)))
            return PGB_FAIL_AT(error, PGB_ERROR_DATA, first,
                               ", column %u: '%s' differs in case or spaces from '%s', wanted for "
                               "%s; spell them alike",
                               cell + 1, pgb_cell(first, cell), name, purpose);
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, first,
                       ": no column '%s' for %s among the %u here, '%.60s' to '%.60s'; check its "
                       "spelling%s",
                       name, purpose, last + 1, pgb_cell(first, 0), pgb_cell(first, last),
                       first->typed ? "" : ". If this line is a row, pass @{header=no}");
}

static bool gives_column(const char *asked, const char *name, uint32_t position)
{
    uint64_t index = 0;
    return asked && (strcmp(asked, name) == 0 ||
                     (pgb_parse_count(asked, strlen(asked), &index) && index == position));
}

pgb_status pgb_header_list_labels(const struct pgb_table_header *header, const char *label,
                                  const struct pgb_columns *like, struct pgb_levels *names,
                                  pgb_error *error)
{
    uint32_t position = PGB_NO_COLUMN;
    PGB_TRY(pgb_header_find(header, label, &position, error));
    const bool is_one = position != PGB_NO_COLUMN ||
                        (like && like->label.name && strcmp(like->label.name, label) == 0);
    PGB_TRY(is_one ? pgb_levels_add(names, label, strlen(label), error)
                   : pgb_levels_add_list(names, label, error));
    if (like && names->count != pgb_label_count(like))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{label} names %u column%s, and the training data had %u; name one for "
                        "each target",
                        names->count, names->count == 1 ? "" : "s", pgb_label_count(like));
    return PGB_OK;
}

pgb_status pgb_options_name(const struct pgb_texts *options, const char *name, uint32_t position,
                            bool *is_named, pgb_error *error)
{
    const char *const singles[] = {options->label, options->weight, options->label_upper_bound,
                                   options->group};
    const char *const lists[] = {options->label, options->base_margin, options->categorical,
                                 options->drop,  options->keep,        options->id};
    *is_named = false;
    for (size_t i = 0; i < PGB_COUNT_OF(singles); i++)
        *is_named |= gives_column(singles[i], name, position);
    for (size_t i = 0; i < PGB_COUNT_OF(lists); i++) {
        char *list = NULL;
        PGB_TRY(pgb_copy_text(&list, lists[i], error));
        for (char *rest = list; rest;)
            *is_named |= gives_column(pgb_next_name(&rest), name, position);
        free(list);
    }
    return PGB_OK;
}

/* Returns advice for a line that was read as a single cell. A line of numbers and pairs such as
 * 3:0.5 is probably LIBSVM. */
static const char *remedy_for_one_cell(const char *line)
{
    if (!strchr(line, ' '))
        return "separate cells by commas, tabs, semicolons or pipes, and check any @{delimiter}";
    if (strchr(line, ':') && !line[strspn(line, "0123456789+-.eE: qid")])
        return "if the file is LIBSVM, pass @{format=libsvm}";
    return "if spaces separate the cells, pass @{delimiter=space}";
}

pgb_status pgb_header_refuse_one_cell(const struct pgb_table_header *header, pgb_error *error)
{
    const char *line = pgb_cell(header->first, 0);
    if (header->first->typed)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, header->first, ": %s",
                           "there is only one column; give the table every column that is needed");
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, header->first, ": the line is one cell, '%.60s'; %s",
                       line, remedy_for_one_cell(line));
}
