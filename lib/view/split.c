/* Reads the column that a split goes by, stores each row's part, and makes the folds' views. */
#include "view/split.h"

#include "base/digest.h"
#include "input/cell.h"
#include "math/random.h"
#include "pagefile/features.h"
#include "view/fold_rules.h"
#include "view/index.h"
#include "view/kept_cells.h"

/* Returns the VALUE of holdout_from's COLUMN=VALUE, or NULL. */
static const char *start_text(const struct pgb_params *params)
{
    const char *sign = params->text.holdout_from ? strrchr(params->text.holdout_from, '=') : NULL;
    return sign ? sign + 1 : NULL;
}

pgb_status pgb_check_split_params(const struct pgb_params *params, uint32_t folds, pgb_error *error)
{
    const char *problem = NULL;
    if (params->text.holdout_by && params->text.holdout_from)
        problem = "@{holdout_by} and @{holdout_from} divide the rows in two ways; give one";
    else if (folds > 1 && params->holdout > 0)
        problem = "each of the @{folds} holds out its own share; leave @{holdout} out";
    else if (params->text.holdout_from && params->holdout > 0)
        problem = "@{holdout_from} decides how many rows are held out; leave @{holdout} out";
    else if (folds == 1 && params->text.holdout_by && params->holdout == 0)
        problem = "@{holdout_by} needs the share of the rows to hold out; add @{holdout=0.2}";
    else if (folds == 1 && params->text.holdout_from && !start_text(params))
        problem = "@{holdout_from} needs the first value to hold out, as in date=2024-06-01";
    if (problem)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s", problem);
    return pgb_require_one_process(params, folds > 1 ? "cross-validation" : "a holdout", error);
}

pgb_status pgb_split_column(const struct pgb_params *params, char **name, pgb_error *error)
{
    const char *text =
        params->text.holdout_by ? params->text.holdout_by : params->text.holdout_from;
    if (!text)
        return PGB_OK;
    const char *start = start_text(params);
    const struct pgb_text column =
        pgb_trim(text, start ? (size_t)(start - 1 - text) : strlen(text));
    return pgb_set_text(name, column.bytes, column.length, error);
}

enum method {
    AT_RANDOM,
    BY_GROUP,
    IN_ORDER,
};

struct splitter {
    const struct pgb_params *params;
    const struct pgb_pagefile *data;
    enum method method;
    char *column;
    struct pgb_row_scan scan;
    struct pgb_kept_cells cells;
    uint64_t sequence;

    /* The latest row's key, or that of the first row of its query. */
    uint64_t group;
    double order;
    enum {
        UNKNOWN,
        NUMBERS,
        TIMES
    } order_type;
    uint64_t unordered_rows; /* whose key is missing */

    union {
        struct pgb_random_rule random;
        struct pgb_group_rule groups;
        struct pgb_order_rule starts;
    };
};

/* Spellings that are one category are one group too, or it would be on both sides of the split. */
static uint64_t group_key(const struct splitter *splitter)
{
    const struct pgb_text text = splitter->cells.cell.text;
    if (!splitter->data->schema.columns.loose_spelling)
        return pgb_hash_bytes(splitter->sequence, text.bytes, text.length);
    const uint64_t folded = pgb_lookalike_hash(text);
    return pgb_hash_bytes(splitter->sequence, &folded, sizeof folded);
}

static pgb_status read_order(struct splitter *splitter, pgb_error *error)
{
    bool is_time = false;
    const struct pgb_cell_ref *cell = &splitter->cells.cell;
    if (pgb_parse_kept_cell(&splitter->cells, &splitter->order, &is_time) == PGB_CELL_TEXT)
        return pgb_refuse_cell(cell, error,
                               "is no number or date, so @{holdout_from} cannot put it in order; "
                               "pack dates that are not ISO 8601 with @{date_format}");
    if (isnan(splitter->order))
        return PGB_OK;
    if (splitter->order_type == (is_time ? NUMBERS : TIMES))
        return pgb_refuse_cell(cell, error, "is a %s, and @{holdout_from} compares it with a %s",
                               is_time ? "date" : "number", is_time ? "number" : "date");
    splitter->order_type = is_time ? TIMES : NUMBERS;
    return PGB_OK;
}

static uint8_t choose_part(struct splitter *splitter)
{
    switch (splitter->method) {
    case BY_GROUP:
        return pgb_group_part(&splitter->groups, splitter->group);
    case IN_ORDER:
        return pgb_ordered_part(&splitter->starts, splitter->order);
    default:
        return pgb_draw_part(&splitter->random);
    }
}

/* Shows the rule the keys of the scanned page's rows if `only_counts`, or else replaces their parts
 * with those of the split. */
static pgb_status split_page(struct splitter *splitter, bool only_counts, pgb_error *error)
{
    const struct pgb_row_scan *scan = &splitter->scan;
    uint8_t part = 0;
    for (uint32_t row = 0, query_end = 0; row < scan->rows; row++) {
        if (splitter->method != AT_RANDOM)
            PGB_TRY(pgb_next_kept_cell(&splitter->cells, error));
        if (!scan->view.has_part[scan->parts[row]]) {
            scan->parts[row] = PGB_HIDDEN_PART;
            continue;
        }
        const bool leads = row >= query_end;
        if (scan->members)
            query_end = row - scan->members[row].place + scan->members[row].group_rows;
        if (leads && splitter->method == BY_GROUP)
            splitter->group = group_key(splitter);
        if (leads && splitter->method == IN_ORDER)
            PGB_TRY(read_order(splitter, error));
        if (only_counts && splitter->method == BY_GROUP)
            pgb_count_group_row(&splitter->groups, splitter->group);
        else if (only_counts)
            pgb_sample_key(&splitter->starts, splitter->order);
        else
            scan->parts[row] = part = leads ? choose_part(splitter) : part;
        splitter->unordered_rows += !only_counts && isnan(splitter->order);
    }
    return PGB_OK;
}

static pgb_status open_cells(struct splitter *splitter, pgb_error *error)
{
    pgb_kept_cells_close(&splitter->cells);
    return pgb_kept_cells_open(&splitter->cells, pgb_base_file(splitter->data), splitter->params,
                               splitter->method == BY_GROUP ? "@{holdout_by}" : "@{holdout_from}",
                               splitter->column, error);
}

/* Makes one pass, which appends each row's part to `parts`, or only counts keys if that is NULL. */
static pgb_status split_pass(struct splitter *splitter, struct pgb_row_array *parts,
                             pgb_error *error)
{
    struct pgb_row_scan *scan = &splitter->scan;
    if (splitter->method != AT_RANDOM)
        PGB_TRY(open_cells(splitter, error));
    for (uint64_t page = 0; page < scan->view.base->page_count; page++) {
        PGB_TRY(pgb_row_scan_page(scan, page, error));
        PGB_TRY(split_page(splitter, !parts, error));
        if (parts)
            PGB_TRY(pgb_row_array_append(parts, scan->parts, scan->rows, error));
        memset(scan->parts, 0, scan->rows);
    }
    return pgb_kept_cells_finish(&splitter->cells, error);
}

static pgb_status prepare_order(struct splitter *splitter, uint32_t folds, pgb_error *error)
{
    struct pgb_order_rule *rule = &splitter->starts;
    if (start_text(splitter->params)) {
        const struct pgb_text text = pgb_text_of(start_text(splitter->params));
        struct pgb_time time;
        PGB_TRY(open_cells(splitter, error));
        splitter->order_type =
            pgb_parse_double(text.bytes, text.length, rule->starts) ? NUMBERS : TIMES;
        if (splitter->order_type == TIMES && !pgb_read_time(&splitter->cells.dates, text, &time))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{holdout_from} has '%s'; give a number, or a date such as 2024-06-01",
                            pgb_excerpt(text).text);
        if (splitter->order_type == TIMES)
            rule->starts[0] = pgb_time_number(time);
        rule->start_count = 1;
    }
    if (rule->start_count == folds)
        return PGB_OK;
    PGB_TRY(split_pass(splitter, NULL, error));
    if (pgb_choose_starts(rule, folds))
        return PGB_OK;
    return PGB_FAIL(
        error, PGB_ERROR_DATA,
        "'%.200s' has too few distinct values for %u folds in its order; lower @{folds}",
        splitter->column, folds);
}

static pgb_status prepare_rule(struct splitter *splitter, uint32_t folds, pgb_error *error)
{
    const struct pgb_pagefile *data = splitter->data;
    struct pgb_part_shares parts = {.count = folds + 1};
    parts.shares[0] = folds == 1 ? 1 - splitter->params->holdout : 0;
    for (uint32_t part = 1; part <= folds; part++)
        parts.shares[part] = (1 - parts.shares[0]) / folds;
    if (splitter->method == IN_ORDER)
        return prepare_order(splitter, folds, error);
    if (splitter->method == AT_RANDOM) {
        pgb_random_rule_init(&splitter->random, &parts, data->groups ? data->groups : data->rows,
                             splitter->sequence);
        return PGB_OK;
    }
    PGB_TRY(split_pass(splitter, NULL, error));
    if (splitter->groups.count < pgb_max(folds, 2))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "'%.200s' has %u distinct value%s, and the split needs %u; name another "
                        "column in @{holdout_by}%s",
                        splitter->column, splitter->groups.count,
                        splitter->groups.count == 1 ? "" : "s", (uint32_t)pgb_max(folds, 2),
                        folds > 2 ? ", or lower @{folds}" : "");
    pgb_assign_groups(&splitter->groups, &parts);
    return PGB_OK;
}

static pgb_status assign_parts(struct splitter *splitter, struct pgb_folds *folds, pgb_error *error)
{
    const struct pgb_params *params = splitter->params;
    const struct pgb_pagefile *data = splitter->data;
    PGB_TRY(pgb_split_column(params, &splitter->column, error));
    /* A holdout ignores the run's seed, so that other runs and `eval` hold out the same rows. */
    const bool follows_seed = folds->count > 1 && !pgb_params_given(params, "holdout_seed");
    splitter->sequence =
        pgb_random_sequence(follows_seed ? params->seed : params->holdout_seed, PGB_FOR_FOLDS, 0);
    if (params->text.holdout_from && pgb_params_given(params, "holdout_seed"))
        pgb_note(&params->log,
                 "@{holdout_seed} has no effect, because @{holdout_from} draws nothing at random");
    splitter->method = params->text.holdout_from ? IN_ORDER
                       : splitter->column        ? BY_GROUP
                                                 : AT_RANDOM;
    /* Queries stay whole in any split, so their ids need not be kept. */
    if (splitter->method == BY_GROUP && data->groups > 0 &&
        pgb_find_column(&data->schema.columns.group, 1, splitter->column) == 0)
        splitter->method = AT_RANDOM;
    PGB_TRY(pgb_row_scan_open(&splitter->scan, pgb_as_view(data), false, params, error));
    PGB_TRY(prepare_rule(splitter, folds->count, error));
    PGB_TRY(pgb_open_view_array(&folds->parts, 1, params, error));
    PGB_TRY(split_pass(splitter, &folds->parts, error));
    if (splitter->unordered_rows > 0)
        pgb_warn(&params->log, "%" PRIu64 " rows have no '%.200s', so they are never held out",
                 splitter->unordered_rows, splitter->column);
    return PGB_OK;
}

/* In order, a fold trains only on the rows before those that it holds out. */
static pgb_status start_views(struct pgb_folds *folds, const struct pgb_params *params,
                              const struct pgb_pagefile *data, pgb_error *error)
{
    for (uint32_t i = 0; i < 2 * folds->count; i++) {
        const uint32_t held_out = i / 2 + 1;
        const bool trains = i % 2 == 0;
        struct pgb_view view = pgb_as_view(data);
        view.parts = &folds->parts;
        view.charged_for_base = trains;
        for (uint32_t part = 0; part <= folds->count; part++)
            view.has_part[part] = !trains                     ? part == held_out
                                  : params->text.holdout_from ? part < held_out
                                                              : part != held_out;
        PGB_TRY(pgb_view_start(&folds->views[i], data, view, error));
    }
    return PGB_OK;
}

static pgb_status check_views(const struct pgb_folds *folds, const struct pgb_params *params,
                              const struct pgb_pagefile *data, pgb_error *error)
{
    for (uint32_t i = 0; i < 2 * folds->count; i++)
        if (folds->views[i].labels.weight_sum == 0)
            return PGB_FAIL(error, PGB_ERROR_DATA, "the split leaves no %s of %" PRIu64 " %s; %s",
                            folds->views[i].rows ? "weighted row" : "row", data->rows,
                            i % 2 ? "held out" : "to train on",
                            params->text.holdout_from ? "check the value in @{holdout_from}"
                            : folds->count > 1        ? "lower @{folds}"
                                                      : "change @{holdout}");
    return PGB_OK;
}

pgb_status pgb_folds_open(struct pgb_folds *folds, const struct pgb_params *params,
                          const struct pgb_pagefile *data, uint32_t count, pgb_error *error)
{
    PGB_TRY(pgb_check_split_params(params, count, error));
    if (pgb_pagefile_is_estimate(data))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a holdout needs the data itself to plan for; name it in place of @{rows}");
    PGB_TRY(PGB_NEW(folds->views, 2 * (size_t)count, error));
    folds->count = count;
    struct splitter *splitter = NULL;
    PGB_TRY(PGB_NEW(splitter, 1, error));
    splitter->params = params;
    splitter->data = data;
    const pgb_status status = assign_parts(splitter, folds, error);
    pgb_kept_cells_close(&splitter->cells);
    pgb_row_scan_close(&splitter->scan);
    free(splitter->column);
    free(splitter);
    PGB_TRY(status);
    PGB_TRY(start_views(folds, params, data, error));
    PGB_TRY(pgb_index_views(folds->views, 2 * (size_t)count, params, error));
    return check_views(folds, params, data, error);
}

void pgb_folds_close(struct pgb_folds *folds)
{
    for (uint32_t i = 0; i < 2 * folds->count; i++)
        pgb_pagefile_close(&folds->views[i]);
    free(folds->views);
    pgb_row_array_close(&folds->parts);
    *folds = (struct pgb_folds){0};
}

pgb_status pgb_read_parts(const struct pgb_folds *folds, uint64_t *base_row, size_t rows,
                          uint8_t *parts, pgb_error *error)
{
    for (size_t found = 0; found < rows;) {
        const size_t first = found;
        PGB_TRY(pgb_row_array_read(&folds->parts, *base_row, rows - first, parts + first, error));
        *base_row += rows - first;
        for (size_t row = first; row < rows; row++) {
            parts[found] = parts[row];
            found += parts[row] != PGB_HIDDEN_PART;
        }
    }
    return PGB_OK;
}
