/* Headers, and matching columns to their roles. */
#include "input/binding.h"

#include <iconv.h>
#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "input/cell.h"

struct binder {
    struct pgb_binding *binding;
    const struct pgb_record *first;
    const struct pgb_texts *options;
    bool labelled;
    uint32_t *by_name; /* the first record's cells, sorted by their text */
    pgb_error *error;
};

#define REFUSE(binder, status, format, ...)                                                        \
    PGB_FAIL((binder)->error, status, "%s, line %" PRIu64 format, (binder)->first->source,         \
             (binder)->first->line, __VA_ARGS__)

static int compare_cells(const void *a, const void *b, void *record)
{
    return strcmp(pgb_cell(record, *(const uint32_t *)a), pgb_cell(record, *(const uint32_t *)b));
}

/* How many cells of the first record are `name`, up to two, and where one of them is. */
static unsigned find_cells(const struct binder *binder, const char *name, uint32_t *position)
{
    const struct pgb_record *first = binder->first;
    uint32_t low = 0;
    for (uint32_t high = first->cell_count; name && low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (strcmp(pgb_cell(first, binder->by_name[middle]), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    unsigned found = 0;
    for (; name && found < 2 && low < first->cell_count; low++, found++) {
        if (strcmp(pgb_cell(first, binder->by_name[low]), name) != 0)
            break;
        *position = binder->by_name[low];
    }
    return found;
}

static bool holds_word(const struct binder *binder, const char *name)
{
    uint32_t position = 0;
    float value = 0;
    return name && pgb_read_cell(name, strlen(name), &value) == PGB_CELL_TEXT &&
           find_cells(binder, name, &position) > 0;
}

/* A header has words and no numbers, or else a name that we are looking for. */
static pgb_status detect_header(const struct binder *binder, const struct pgb_columns *like,
                                bool *has_header)
{
    const struct pgb_record *first = binder->first;
    uint32_t kinds[PGB_CELL_TEXT + 1] = {0};
    uint32_t counting = 0; /* cells that hold their own index, as a data frame's default names do */
    for (uint32_t cell = 0; cell < first->cell_count; cell++) {
        float value = 0;
        const size_t length = pgb_cell_length(first, cell);
        kinds[pgb_read_cell(pgb_cell(first, cell), length, &value)]++;
        counting += value == (float)cell && !memchr(pgb_cell(first, cell), '.', length);
    }
    *has_header = (kinds[PGB_CELL_TEXT] > 0 && kinds[PGB_CELL_NUMBER] == 0) ||
                  holds_word(binder, binder->options->label) ||
                  (like && holds_word(binder, like->label.name));
    for (uint32_t feature = 0; like && feature < like->feature_count; feature++)
        *has_header |= holds_word(binder, like->features[feature].name);
    if (counting == first->cell_count && counting >= 3)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": 0 to %u could be the columns' names or a row; pass --header yes or no",
                      counting - 1);
    return PGB_OK;
}

static pgb_status keep_names(const struct binder *binder)
{
    struct pgb_binding *binding = binder->binding;
    PGB_TRY(PGB_NEW(binding->names, binding->width, binder->error));
    for (uint32_t cell = 0; cell < binding->width; cell++)
        PGB_TRY(pgb_set_text(&binding->names[cell], pgb_cell(binder->first, cell),
                             pgb_cell_length(binder->first, cell), binder->error));
    return PGB_OK;
}

/* `position` is PGB_NO_COLUMN if the file has no such name. */
static pgb_status find_name(const struct binder *binder, const char *name, uint32_t *position)
{
    *position = PGB_NO_COLUMN;
    if (binder->binding->names && find_cells(binder, name, position) > 1)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ", column %u: another column is also named '%s'; rename one", *position + 1,
                      name);
    return PGB_OK;
}

static pgb_status no_such_column(const struct binder *binder, pgb_status status, const char *name,
                                 const char *purpose)
{
    const struct pgb_binding *binding = binder->binding;
    if (!binding->names)
        return REFUSE(binder, status,
                      ": no column '%s' for %s; this line reads as a row, so give an index from 0 "
                      "to %u, or pass --header yes",
                      name, purpose, binding->width - 1);
    if (binding->width == 1)
        return REFUSE(binder, status,
                      ": no column '%s' for %s, as the line is one cell, '%.60s'; remove any lines "
                      "above the header, and separate cells by commas, tabs or semicolons",
                      name, purpose, binding->names[0]);
    return REFUSE(binder, status,
                  ": no column '%s' for %s; check its spelling against the %u columns, '%.60s' to "
                  "'%.60s'",
                  name, purpose, binding->width, binding->names[0],
                  binding->names[binding->width - 1]);
}

/* Gives a role to the column that an option names, by name or else by index. */
static pgb_status assign_option(const struct binder *binder, const char *column, int32_t role,
                                const char *option)
{
    uint32_t position = 0;
    uint64_t index = 0;
    PGB_TRY(find_name(binder, column, &position));
    if (position == PGB_NO_COLUMN) {
        if (!pgb_parse_count(column, strlen(column), &index) || index >= binder->binding->width)
            return no_such_column(binder, PGB_ERROR_DATA, column, option);
        position = (uint32_t)index;
    }
    int32_t *assigned = &binder->binding->roles[position];
    if (*assigned != PGB_ROLE_NONE && *assigned != role)
        return REFUSE(binder, PGB_ERROR_USAGE,
                      ", column %u: %s names a column that already has a use; choose another",
                      position + 1, option);
    *assigned = role;
    return PGB_OK;
}

static pgb_status assign_options(const struct binder *binder)
{
    const struct pgb_texts *options = binder->options;
    if (options->label)
        PGB_TRY(assign_option(binder, options->label, PGB_ROLE_LABEL, "--label"));
    if (options->weight)
        PGB_TRY(assign_option(binder, options->weight, PGB_ROLE_WEIGHT, "--weight"));
    char *list = NULL;
    if (options->drop)
        PGB_TRY(pgb_set_text(&list, options->drop, strlen(options->drop), binder->error));
    pgb_status status = PGB_OK;
    for (char *rest = list; rest && status == PGB_OK;)
        status = assign_option(binder, strsep(&rest, ","), PGB_ROLE_DROPPED, "--drop");
    free(list);
    return status;
}

static uint32_t count_role(const struct pgb_binding *binding, int32_t role, uint32_t *position)
{
    uint32_t count = 0;
    *position = PGB_NO_COLUMN;
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        if (binding->roles[cell] == role) {
            *position = cell;
            count++;
        }
    }
    return count;
}

static void number_the_rest(struct pgb_binding *binding)
{
    int32_t feature = 0;
    for (uint32_t cell = 0; cell < binding->width; cell++)
        if (binding->roles[cell] == PGB_ROLE_NONE)
            binding->roles[cell] = feature++;
}

/* Names go into JSON, which must be UTF-8. */
static bool is_utf8(const char *text)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    char *in = (char *)text;
    size_t in_left = strlen(text);
    for (size_t before = SIZE_MAX; in_left > 0 && in_left < before;) {
        char copy[256];
        char *out = copy;
        size_t out_left = sizeof copy;
        before = in_left;
        iconv(converter, &in, &in_left, &out, &out_left);
    }
    iconv_close(converter);
    return in_left == 0;
}

static pgb_status check_name(const struct binder *binder, uint32_t cell)
{
    const char *name = binder->binding->names[cell];
    if (!*name)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ", column %u: the column has no name; name it, or if it only numbers the "
                      "rows, leave it out with --drop %u",
                      cell + 1, cell);
    if (!is_utf8(name))
        return REFUSE(binder, PGB_ERROR_DATA,
                      ", column %u: the column's name is not UTF-8; save the file as UTF-8",
                      cell + 1);
    uint32_t position = 0;
    return find_name(binder, name, &position);
}

static pgb_status bind_afresh(const struct binder *binder)
{
    struct pgb_binding *binding = binder->binding;
    if (!binder->options->label)
        return PGB_FAIL(binder->error, PGB_ERROR_USAGE,
                        "which column of %s is the label? Give its name or index with --label",
                        binder->first->source);
    PGB_TRY(assign_options(binder));
    uint32_t position = 0;
    if (count_role(binding, PGB_ROLE_NONE, &position) == 0)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": of %u columns, none is left to learn from; check --delimiter and --drop",
                      binding->width);
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (binding->roles[cell] != PGB_ROLE_DROPPED)
            PGB_TRY(check_name(binder, cell));
    number_the_rest(binding);
    return PGB_OK;
}

static pgb_status assign_name(const struct binder *binder, const char *name, int32_t role,
                              bool *found)
{
    uint32_t position = 0;
    PGB_TRY(find_name(binder, name, &position));
    *found = position != PGB_NO_COLUMN;
    if (*found)
        binder->binding->roles[position] = role;
    return PGB_OK;
}

static pgb_status bind_by_name(const struct binder *binder, const struct pgb_columns *like)
{
    bool found = false;
    for (uint32_t feature = 0; feature < like->feature_count; feature++) {
        const char *name = like->features[feature].name;
        PGB_TRY(assign_name(binder, name, (int32_t)feature, &found));
        if (!found)
            return no_such_column(binder, PGB_ERROR_DATA, name, "a feature");
    }
    if (!binder->labelled)
        return PGB_OK;
    const struct pgb_texts *options = binder->options;
    PGB_TRY(assign_name(binder, like->weight.name, PGB_ROLE_WEIGHT, &found));
    if (!found)
        PGB_TRY(assign_name(binder, options->weight, PGB_ROLE_WEIGHT, &found));
    PGB_TRY(assign_name(binder, like->label.name, PGB_ROLE_LABEL, &found));
    if (found)
        return PGB_OK;
    if (options->label)
        return assign_option(binder, options->label, PGB_ROLE_LABEL, "--label");
    return no_such_column(binder, PGB_ERROR_DATA, like->label.name, "the label");
}

/* Either the options leave exactly the features, or the file is laid out as `like` was. */
static pgb_status bind_by_position(const struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_binding *binding = binder->binding;
    const bool same_width = binding->width == like->table_width;
    const pgb_status status = assign_options(binder);
    if (status != PGB_OK && !same_width)
        return status;
    uint32_t position = 0;
    if (status == PGB_OK && count_role(binding, PGB_ROLE_NONE, &position) == like->feature_count &&
        (!binder->labelled || binder->options->label)) {
        number_the_rest(binding);
        return PGB_OK;
    }
    if (!same_width)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": the file has %u columns, and the training data had %u, of which %u were "
                      "features; name the others with --label and --drop",
                      binding->width, like->table_width, like->feature_count);
    for (uint32_t cell = 0; cell < binding->width; cell++)
        binding->roles[cell] = PGB_ROLE_NONE;
    for (uint32_t feature = 0; feature < like->feature_count; feature++)
        binding->roles[like->features[feature].position] = (int32_t)feature;
    if (binder->labelled)
        binding->roles[like->label.position] = PGB_ROLE_LABEL;
    if (binder->labelled && pgb_columns_have_weight(like))
        binding->roles[like->weight.position] = PGB_ROLE_WEIGHT;
    return PGB_OK;
}

static pgb_status bind_columns(const struct binder *binder, const struct pgb_columns *like,
                               int header)
{
    struct pgb_binding *binding = binder->binding;
    PGB_TRY(PGB_NEW(binding->roles, binding->width, binder->error));
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        binding->roles[cell] = PGB_ROLE_NONE;
        binder->by_name[cell] = cell;
    }
    qsort_r(binder->by_name, binding->width, sizeof *binder->by_name, compare_cells,
            (void *)binder->first);

    bool has_header = header == PGB_HEADER_YES;
    if (header == PGB_HEADER_AUTO)
        PGB_TRY(detect_header(binder, like, &has_header));
    if (has_header)
        PGB_TRY(keep_names(binder));
    if (!like)
        PGB_TRY(bind_afresh(binder));
    else if (has_header && pgb_columns_are_named(like))
        PGB_TRY(bind_by_name(binder, like));
    else
        PGB_TRY(bind_by_position(binder, like));
    count_role(binding, PGB_ROLE_LABEL, &binding->label_position);
    count_role(binding, PGB_ROLE_WEIGHT, &binding->weight_position);
    return PGB_OK;
}

pgb_status pgb_bind(struct pgb_binding *binding, const struct pgb_record *first,
                    const struct pgb_input *input, const struct pgb_columns *like, pgb_error *error)
{
    binding->width = first->cell_count;
    struct binder binder = {
        .binding = binding,
        .first = first,
        .options = &input->params->text,
        .labelled = input->labelled,
        .error = error,
    };
    PGB_TRY(PGB_NEW(binder.by_name, binding->width, error));
    const pgb_status status = bind_columns(&binder, like, input->params->header);
    free(binder.by_name);
    return status;
}

pgb_status pgb_binding_columns(const struct pgb_binding *binding, const struct pgb_columns *like,
                               struct pgb_columns *columns, pgb_error *error)
{
    uint32_t features = 0;
    for (uint32_t cell = 0; cell < binding->width; cell++)
        features += binding->roles[cell] >= 0;
    PGB_TRY(pgb_columns_create(columns, features, error));
    columns->table_width = binding->width;
    /* Names that played no part in the match with `like` are not kept. */
    const bool named = binding->names && (!like || pgb_columns_are_named(like));
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        const int32_t role = binding->roles[cell];
        const char *name = named ? binding->names[cell] : NULL;
        if (role >= 0)
            PGB_TRY(pgb_column_set(&columns->features[role], name, cell, error));
        else if (role == PGB_ROLE_LABEL)
            PGB_TRY(pgb_column_set(&columns->label, name, cell, error));
        else if (role == PGB_ROLE_WEIGHT)
            PGB_TRY(pgb_column_set(&columns->weight, name, cell, error));
    }
    return PGB_OK;
}

void pgb_binding_close(struct pgb_binding *binding)
{
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        free(binding->names[cell]);
    free(binding->names);
    free(binding->roles);
    *binding = (struct pgb_binding){0};
}
