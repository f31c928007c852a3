/* Parses kept columns into arrays of labels and weights, and makes the view that uses them. */
#include "view/relabel.h"

#include "ingest/steps.h"
#include "input/categories.h"
#include "pagefile/features.h"
#include "view/index.h"
#include "view/kept_cells.h"
#include "view/kept_targets.h"

enum {
    BATCH_ROWS = 2048
};

static const struct pgb_column *new_weight(const struct pgb_params *params,
                                           const struct pgb_pagefile *data)
{
    const struct pgb_column *kept =
        params->text.weight ? pgb_find_kept(data, params->text.weight) : NULL;
    return kept && kept->position != data->schema.columns.weight.position ? kept : NULL;
}

/* Lists the kept columns that `label` names in the empty `names`. It stays empty if they are the
 * labels that the data was packed with, or if none of them is kept. */
static pgb_status list_new_labels(const struct pgb_params *params, const struct pgb_pagefile *data,
                                  struct pgb_levels *names, pgb_error *error)
{
    const struct pgb_columns *columns = &data->schema.columns;
    const char *text = params->text.label;
    if (!text)
        return PGB_OK;
    const bool is_one = pgb_find_kept(data, text) || pgb_find_column(&columns->label, 1, text) == 0;
    PGB_TRY(is_one ? pgb_levels_add(names, text, strlen(text), error)
                   : pgb_levels_add_list(names, text, error));
    bool are_packed = names->count == pgb_label_count(columns);
    bool keeps_any = false;
    const char *unkept = NULL;
    for (uint32_t i = 0; i < names->count; i++) {
        const struct pgb_column *kept = pgb_find_kept(data, names->texts[i]);
        are_packed = are_packed && (kept ? kept->position == pgb_label_column(columns, i)->position
                                         : pgb_find_column(pgb_label_column(columns, i), 1,
                                                           names->texts[i]) == 0);
        keeps_any |= kept != NULL;
        unkept = kept ? unkept : names->texts[i];
    }
    if (are_packed || !keeps_any)
        pgb_levels_close(names);
    else if (unkept)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{label} names '%.200s', which %s does not keep; pack the table with all "
                        "the labels in @{keep}",
                        unkept, data->file.name);
    return PGB_OK;
}

pgb_status pgb_has_new_columns(const struct pgb_params *params, const struct pgb_pagefile *data,
                               bool *found, pgb_error *error)
{
    struct pgb_levels labels = {0};
    const pgb_status status = list_new_labels(params, data, &labels, error);
    *found = labels.count > 0 || new_weight(params, data);
    pgb_levels_close(&labels);
    return status;
}

static pgb_status drop_position(const struct pgb_schema *schema, uint32_t position,
                                uint8_t **selected, pgb_error *error)
{
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->columns.features[feature].position == position)
            return pgb_drop_feature(schema, feature, selected, error);
    return PGB_OK;
}

pgb_status pgb_drop_new_columns(const struct pgb_params *params, const struct pgb_pagefile *data,
                                uint8_t **selected, pgb_error *error)
{
    struct pgb_levels labels = {0};
    pgb_status status = list_new_labels(params, data, &labels, error);
    for (uint32_t i = 0; status == PGB_OK && i < labels.count; i++)
        status = drop_position(&data->schema, pgb_find_kept(data, labels.texts[i])->position,
                               selected, error);
    pgb_levels_close(&labels);
    PGB_TRY(status);
    if (new_weight(params, data))
        PGB_TRY(drop_position(&data->schema, new_weight(params, data)->position, selected, error));
    for (uint32_t feature = 0; feature < data->schema.columns.feature_count; feature++)
        if (pgb_has_feature(*selected, feature))
            return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "without the new @{label} or @{weight}, %s has no feature left",
                    data->file.name);
}

pgb_status pgb_finish_new_labels(struct pgb_relabeling *relabeling, struct pgb_summary *summary,
                                 const struct pgb_params *params, const struct pgb_pagefile *base,
                                 pgb_error *error)
{
    const uint64_t labelled = summary->pagefile->rows;
    if (labelled == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "no row of %s has the label '%.200s'; check @{label}", base->file.name,
                        params->text.label);
    if (labelled == base->rows)
        pgb_row_array_close(&relabeling->parts);
    else
        pgb_note(&params->log,
                 "%s: %" PRIu64 " of %" PRIu64 " rows have no label, and are left out",
                 base->file.name, base->rows - labelled, base->rows);
    PGB_TRY(pgb_summary_finish(summary, NULL, NULL, error));
    relabeling->summary = summary->pagefile->labels;
    return PGB_OK;
}

/* The state of one reading of the label's column. */
struct label_reader {
    struct pgb_relabeling *relabeling;
    const char *name;
    struct pgb_kept_cells cells;
    struct pgb_levels *classes; /* empty while the labels are taken for numbers */
    bool found_word;            /* so the labels are classes, and have to be read again */
    bool has_numbers;
    struct pgb_dictionary dictionary; /* of the classes */

    struct pgb_pagefile summarized; /* receives the summary of the labels that are not skipped */
    struct pgb_summary summary;
    float labels[BATCH_ROWS];
    uint8_t parts[BATCH_ROWS];
    float present[BATCH_ROWS];
    uint64_t lines[BATCH_ROWS];
};

/* Returns the class of the latest cell, or PGB_NO_LEVEL. */
static uint32_t find_class(const struct label_reader *reader)
{
    return pgb_dictionary_find(&reader->dictionary, reader->classes, reader->cells.cell.text);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Among words, only an empty cell is missing: "NA" and "None" may well be classes. */
static pgb_status find_classes(struct label_reader *reader, pgb_error *error)
{
    struct pgb_levels *classes = reader->classes;
    const struct pgb_cell_ref *cell = &reader->cells.cell;
    for (uint64_t row = 0; row < reader->cells.data->rows; row++) {
        PGB_TRY(pgb_next_kept_cell(&reader->cells, error));
        if (cell->text.length == 0 || find_class(reader) != PGB_NO_LEVEL)
            continue;
        if (!pgb_is_utf8(cell->text))
            return pgb_refuse_cell(cell, error, "is not UTF-8, so it cannot name a class");
        if (classes->count == PGB_MAX_OUTPUTS)
            return pgb_refuse_cell(cell, error, "is one of more than %d classes; check @{label}",
                                   PGB_MAX_OUTPUTS);
        PGB_TRY(pgb_levels_add(classes, cell->text.bytes, cell->text.length, error));
        PGB_TRY(pgb_dictionary_update(&reader->dictionary, classes, error));
    }
    qsort((void *)classes->texts, classes->count, sizeof *classes->texts, compare_texts);
    pgb_dictionary_close(&reader->dictionary);
    return pgb_dictionary_update(&reader->dictionary, classes, error);
}

/* Sets `*label` from the next cell, or to NaN if that is missing or shows that labels are words. */
static pgb_status read_label(struct label_reader *reader, float *label, pgb_error *error)
{
    struct pgb_column *column = &reader->relabeling->columns.label;
    PGB_TRY(pgb_next_kept_cell(&reader->cells, error));
    if (reader->classes->count > 0) {
        *label = reader->cells.cell.text.length ? (float)find_class(reader) : NAN;
        return PGB_OK;
    }
    double value = NAN;
    bool is_time = false;
    const enum pgb_cell_kind kind = pgb_parse_kept_cell(&reader->cells, &value, &is_time);
    *label = pgb_cell_value(value);
    reader->found_word |= kind == PGB_CELL_TEXT;
    if (kind == PGB_CELL_INFINITE)
        return pgb_refuse_cell(&reader->cells.cell, error, "is infinite, which a label cannot be");
    if (kind == PGB_CELL_NUMBER && reader->has_numbers && is_time != column->holds_times)
        return pgb_refuse_cell(&reader->cells.cell, error,
                               "is in a column that has both dates and plain numbers");
    column->holds_times |= is_time;
    reader->has_numbers |= kind == PGB_CELL_NUMBER;
    return PGB_OK;
}

/* Reads up to a batch of labels, which ends with its file. `missing` keeps the first missing one.
 */
static pgb_status read_batch(struct label_reader *reader, struct pgb_failure *missing,
                             pgb_error *error)
{
    struct pgb_relabeling *relabeling = reader->relabeling;
    const struct pgb_kept_cells *cells = &reader->cells;
    struct pgb_batch batch = {.labels = reader->present,
                              .lines = reader->lines,
                              .counts_rows = true,
                              .label_position = relabeling->columns.label.position};
    size_t rows = 0;
    do {
        float label = 0;
        PGB_TRY(read_label(reader, &label, error));
        if (isnan(label) && missing->status == PGB_OK)
            missing->status = pgb_refuse_cell(
                &cells->cell, &missing->error,
                "is a missing label; pass @{skip_unlabelled} to leave such rows out");
        reader->parts[rows] = isnan(label) ? PGB_HIDDEN_PART : 0;
        reader->labels[rows++] = isnan(label) ? 0 : label;
        reader->present[batch.rows] = label;
        reader->lines[batch.rows] = cells->record.line;
        batch.rows += !isnan(label);
    } while (rows < BATCH_ROWS && cells->record.line < cells->reader.file->rows);
    batch.source = cells->record.source;
    if (batch.rows > 0)
        PGB_TRY(pgb_summary_add(&reader->summary, &batch, reader->summarized.rows, NULL, error));
    reader->summarized.rows += batch.rows;
    PGB_TRY(pgb_row_array_append(&relabeling->parts, reader->parts, rows, error));
    return pgb_row_array_append(&relabeling->labels, reader->labels, rows, error);
}

static pgb_status restart_cells(struct label_reader *reader, const struct pgb_params *params,
                                const struct pgb_pagefile *base, pgb_error *error)
{
    pgb_kept_cells_close(&reader->cells);
    return pgb_kept_cells_open(&reader->cells, base, params, "@{label}", reader->name, error);
}

/* Fills the arrays of labels and parts, and the summary. It stops early at a first word. */
static pgb_status read_labels(struct label_reader *reader, const struct pgb_params *params,
                              const struct pgb_pagefile *base, pgb_error *error)
{
    struct pgb_relabeling *relabeling = reader->relabeling;
    struct pgb_failure missing = {0};
    pgb_row_array_close(&relabeling->parts);
    pgb_row_array_close(&relabeling->labels);
    pgb_summary_close(&reader->summary);
    reader->summarized = (struct pgb_pagefile){
        .schema.columns = {.weight.position = PGB_NO_COLUMN, .group.position = PGB_NO_COLUMN}};
    reader->found_word = false;
    PGB_TRY(restart_cells(reader, params, base, error));
    PGB_TRY(pgb_open_view_array(&relabeling->parts, 1, params, error));
    PGB_TRY(pgb_open_view_array(&relabeling->labels, sizeof(float), params, error));
    PGB_TRY(pgb_summary_open(&reader->summary, &reader->summarized, error));
    while (relabeling->labels.rows < base->rows && !reader->found_word)
        PGB_TRY(read_batch(reader, &missing, error));
    if (reader->found_word)
        return PGB_OK;
    PGB_TRY(pgb_kept_cells_finish(&reader->cells, error));
    if (!params->skip_unlabelled && reader->summarized.rows > 0)
        PGB_TRY(pgb_report_failure(&missing, error));
    return pgb_finish_new_labels(relabeling, &reader->summary, params, base, error);
}

static pgb_status read_numbers_or_classes(struct label_reader *reader,
                                          const struct pgb_params *params,
                                          const struct pgb_pagefile *base, pgb_error *error)
{
    PGB_TRY(read_labels(reader, params, base, error));
    if (!reader->found_word)
        return PGB_OK;
    reader->relabeling->columns.label.categorical = true;
    reader->relabeling->columns.label.holds_times = false;
    PGB_TRY(restart_cells(reader, params, base, error));
    PGB_TRY(find_classes(reader, error));
    return read_labels(reader, params, base, error);
}

static pgb_status replace_labels(struct pgb_relabeling *relabeling, const struct pgb_levels *names,
                                 const struct pgb_params *params, const struct pgb_pagefile *base,
                                 pgb_error *error)
{
    if (pgb_columns_have_upper_label(&base->schema.columns))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s has upper bounds for its own label; pack the table with the other "
                        "@{label}",
                        base->file.name);
    if (base->schema.columns.base_margin_count > 0 && !params->text.base_margin)
        pgb_warn(&params->log,
                 "the base margins of %s also apply to the label '%.200s'; if they are not meant "
                 "for it, pack the table without @{base_margin}",
                 base->file.name, params->text.label);
    if (names->count > 1)
        return pgb_read_kept_targets(relabeling, names, params, base, error);
    struct label_reader *reader = NULL;
    PGB_TRY(PGB_NEW(reader, 1, error));
    reader->relabeling = relabeling;
    reader->name = names->texts[0];
    reader->classes = &relabeling->columns.label.levels;
    reader->dictionary.loose = base->schema.columns.loose_spelling;
    const pgb_status status = read_numbers_or_classes(reader, params, base, error);
    pgb_kept_cells_close(&reader->cells);
    pgb_summary_close(&reader->summary);
    pgb_dictionary_close(&reader->dictionary);
    free(reader);
    return status;
}

/* The weight of a row that is left out for lack of a label may be anything. */
static pgb_status read_weights(struct pgb_relabeling *relabeling, struct pgb_kept_cells *cells,
                               pgb_error *error)
{
    float weights[BATCH_ROWS];
    uint8_t parts[BATCH_ROWS] = {0};
    for (uint64_t first = 0; first < cells->data->rows; first += BATCH_ROWS) {
        const size_t rows = pgb_min(BATCH_ROWS, cells->data->rows - first);
        if (relabeling->parts.rows > 0)
            PGB_TRY(pgb_row_array_read(&relabeling->parts, first, rows, parts, error));
        for (size_t row = 0; row < rows; row++) {
            double value = NAN;
            PGB_TRY(pgb_next_kept_cell(cells, error));
            pgb_parse_kept_cell(cells, &value, &(bool){0});
            weights[row] = parts[row] == PGB_HIDDEN_PART ? 0 : pgb_cell_value(value);
            if (!(weights[row] >= 0) || isinf(weights[row]))
                return pgb_refuse_cell(&cells->cell, error,
                                       "is no weight; a weight is a finite number, 0 or more");
        }
        PGB_TRY(pgb_row_array_append(&relabeling->weights, weights, rows, error));
    }
    return pgb_kept_cells_finish(cells, error);
}

static pgb_status replace_weights(struct pgb_relabeling *relabeling,
                                  const struct pgb_params *params, const struct pgb_pagefile *base,
                                  pgb_error *error)
{
    PGB_TRY(pgb_open_view_array(&relabeling->weights, sizeof(float), params, error));
    struct pgb_kept_cells cells;
    pgb_status status =
        pgb_kept_cells_open(&cells, base, params, "@{weight}", params->text.weight, error);
    if (status == PGB_OK)
        status = read_weights(relabeling, &cells, error);
    pgb_kept_cells_close(&cells);
    return status;
}

/* Describes the kept columns `names` as the new labels. */
static pgb_status name_labels(struct pgb_columns *columns, const struct pgb_levels *names,
                              const struct pgb_pagefile *base, pgb_error *error)
{
    PGB_TRY(pgb_check_label_count(names->count, false, error));
    PGB_TRY(pgb_columns_add_extra_labels(columns, names->count - 1, error));
    for (uint32_t target = 0; target < names->count; target++) {
        const struct pgb_column *kept = pgb_find_kept(base, names->texts[target]);
        for (uint32_t other = 0; other < target; other++)
            if (pgb_label_column(columns, other)->position == kept->position)
                return PGB_FAIL(error, PGB_ERROR_USAGE, "@{label} has '%.200s' twice; give it once",
                                names->texts[target]);
        PGB_TRY(
            pgb_column_set(pgb_label_column(columns, target), kept->name, kept->position, error));
    }
    return PGB_OK;
}

static pgb_status relabel(struct pgb_relabeling *relabeling, const struct pgb_levels *labels,
                          const struct pgb_params *params, const struct pgb_pagefile *base,
                          struct pgb_pagefile *view, pgb_error *error)
{
    const struct pgb_column *weight = new_weight(params, base);
    struct pgb_pagefile like = *base;
    struct pgb_columns *columns = &like.schema.columns;
    struct pgb_view rows = pgb_as_view(base);
    rows.charged_for_base = true;
    if (labels->count > 0)
        PGB_TRY(name_labels(&relabeling->columns, labels, base, error));
    const struct pgb_columns *labelled = labels->count > 0 ? &relabeling->columns : columns;
    for (uint32_t target = 0; target < pgb_label_count(labelled); target++)
        if (pgb_label_column(labelled, target)->position ==
            (weight ? weight : &columns->weight)->position)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "one column cannot be both the @{label} and the @{weight}; name two");
    if (labels->count > 0) {
        PGB_TRY(replace_labels(relabeling, labels, params, base, error));
        columns->label = labelled->label;
        columns->extra_labels = labelled->extra_labels;
        columns->extra_label_count = labelled->extra_label_count;
        like.labels = relabeling->summary;
        like.schema.stride[PGB_SECTION_LABELS] = relabeling->labels.stride;
        like.schema.level_bytes = pgb_columns_level_bytes(columns);
        rows.labels = &relabeling->labels;
        rows.parts = relabeling->parts.rows > 0 ? &relabeling->parts : NULL;
    }
    if (weight) {
        PGB_TRY(pgb_column_set(&relabeling->columns.weight, weight->name, weight->position, error));
        PGB_TRY(replace_weights(relabeling, params, base, error));
        columns->weight = relabeling->columns.weight;
        like.schema.stride[PGB_SECTION_WEIGHTS] = sizeof(float);
        rows.weights = &relabeling->weights;
    }
    PGB_TRY(pgb_view_start(view, &like, rows, error));
    PGB_TRY(pgb_index_views(view, 1, params, error));
    if (view->labels.weight_sum == 0)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "every weight is 0, so no row counts; check the column that @{weight} names");
    return PGB_OK;
}

pgb_status pgb_relabel(struct pgb_relabeling *relabeling, const struct pgb_params *params,
                       const struct pgb_pagefile *base, struct pgb_pagefile *view, pgb_error *error)
{
    struct pgb_levels labels = {0};
    pgb_status status = list_new_labels(params, base, &labels, error);
    if (status == PGB_OK)
        status = relabel(relabeling, &labels, params, base, view, error);
    pgb_levels_close(&labels);
    return status;
}

void pgb_relabeling_close(struct pgb_relabeling *relabeling)
{
    pgb_row_array_close(&relabeling->parts);
    pgb_row_array_close(&relabeling->labels);
    pgb_row_array_close(&relabeling->weights);
    pgb_columns_close(&relabeling->columns);
    free(relabeling->summary.distinct);
}
