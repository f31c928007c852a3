/* The public pgb_packer, which makes a page file from rows that the caller holds in memory, and the
 * call that names the classes of a model trained on such rows. */

#include "base/number.h"
#include "ingest/pack.h"
#include "input/cell.h"
#include "input/groups.h"
#include "model/model.h"
#include "objective/objective.h"
#include "pagefile/schema.h"

/* A caller's batch is packed in steps of this many rows, with and without query groups. */
enum {
    GROUPED_ROWS = 1 << 15,
    ROWS_BETWEEN_CANCELS = 1 << 22,
};

static const char SOURCE[] = "the data";

struct pgb_packer {
    struct pgb_params params;
    struct pgb_output output; /* not opened if the pages go to scratch */
    pgb_data *loaded_like;    /* the page file or model that the parameters say to match, or NULL */
    struct pgb_columns columns; /* used until the first batch, when packing takes a copy */
    pgb_data *data;             /* the result, until pgb_packer_data gives it to the caller */
    struct pgb_packing packing;
    bool ended;    /* the packer has finished or failed, and accepts no more rows */
    bool finished; /* `data` is complete, and the caller has not yet taken it */

    pgb_array *features; /* the views of the rows being packed, if the batch has views */
    struct pgb_group_ids group_ids;
    bool starts_group[GROUPED_ROWS];
};

static pgb_status mark_categorical(struct pgb_columns *columns, const char *list, pgb_error *error)
{
    for (size_t length = 0; list; list = list[length] ? list + length + 1 : NULL) {
        length = strcspn(list, ",");
        uint64_t feature = 0;
        if (!pgb_parse_count(list, length, &feature) || feature >= columns->feature_count)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "categorical names '%.*s'; for a packer, list features by their "
                            "indices, from 0 to %u",
                            (int)length, list, columns->feature_count - 1);
        columns->features[feature].categorical = true;
    }
    return PGB_OK;
}

static pgb_status set_like(struct pgb_packer *packer, const pgb_data *like, pgb_error *error)
{
    const uint32_t wanted = like->pagefile.schema.columns.feature_count;
    if (packer->columns.feature_count != wanted)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "the training data has %u features, not %u; give rows with the same features", wanted,
            packer->columns.feature_count);
    packer->packing.like = like;
    return pgb_check_like(&packer->params, like, error);
}

static pgb_status open_destination(struct pgb_packer *packer, const char *path, pgb_error *error)
{
    struct pgb_params *params = &packer->params;
    PGB_TRY(PGB_NEW(packer->data, 1, error));
    struct pgb_pagefile *pagefile = &packer->data->pagefile;
    packer->packing = (struct pgb_packing){
        .params = params, .pagefile = pagefile, .comm = params->comm, .is_from_memory = true};
    PGB_TRY(pgb_check_not_overwriting(path, params->text.like, error));
    if (path)
        return pgb_open_page_output(&packer->output, path, error);
    if (!params->page_size)
        params->page_size = PGB_SCRATCH_PAGE_BYTES;
    return pgb_file_open_scratch(&pagefile->file, params->text.scratch, error);
}

/* Refuses the parameters that choose or interpret a table's columns, which a packer would silently
 * ignore. `label` and the CSV dialect are allowed, so that the same parameters can read a
 * validation file. */
static pgb_status refuse_table_params(const struct pgb_params *params, pgb_error *error)
{
    static const char *const names[] = {
        "weight", "group", "base_margin", "label_upper_bound",
        "drop",   "keep",  "id",          "unseen_categories",
    };
    for (size_t i = 0; i < PGB_COUNT_OF(names); i++)
        if (pgb_params_given(params, names[i]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s cannot take effect on a packer, which takes each array of a batch "
                            "as it is; leave it out",
                            names[i]);
    if (params->skip_unlabelled)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "skip_unlabelled cannot take effect on a packer, which takes every row of "
                        "a batch; push only the rows that have a label");
    return PGB_OK;
}

/* Initializes a new packer. Its columns are numbered as in a table with the features first, then
 * the label, and then any other columns. */
static pgb_status set_up(struct pgb_packer *packer, const struct pgb_params *params,
                         size_t features, bool weighted, const char *path, pgb_error *error)
{
    if (features < 1 || features > PGB_MAX_COLUMNS)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "rows cannot have %zu features; give from 1 to %d, by numbering only those "
                        "in use or by hashing them",
                        features, PGB_MAX_COLUMNS);
    PGB_TRY(refuse_table_params(params, error));
    PGB_TRY(pgb_params_copy(&packer->params, params, error));
    PGB_TRY(open_destination(packer, path, error));

    struct pgb_columns *columns = &packer->columns;
    PGB_TRY(pgb_columns_create(columns, (uint32_t)features, error));
    columns->label.position = columns->table_width++;
    if (weighted)
        columns->weight.position = columns->table_width++;
    PGB_TRY(mark_categorical(columns, params->text.categorical, error));
    PGB_TRY(pgb_data_like(params, &packer->loaded_like, error));
    return packer->loaded_like ? set_like(packer, packer->loaded_like, error) : PGB_OK;
}

pgb_status pgb_packer_create(const pgb_params *params, size_t features, int weighted,
                             const char *path, pgb_packer **packer, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*packer, 1, error));
    const pgb_status status = set_up(*packer, params, features, weighted, path, error);
    if (status != PGB_OK) {
        pgb_packer_free(*packer);
        *packer = NULL;
    }
    return status;
}

void pgb_packer_free(pgb_packer *packer)
{
    if (!packer)
        return;
    pgb_packing_close(&packer->packing);
    free(packer->features);
    pgb_group_ids_close(&packer->group_ids);
    pgb_data_free(packer->data);
    pgb_columns_close(&packer->columns);
    pgb_params_close(&packer->params);
    pgb_data_free(packer->loaded_like);
    pgb_output_close(&packer->output);
    free(packer);
}

/* Starts a public call: refuses a packer that has ended, and otherwise marks it as ended. The call
 * clears the mark only if it succeeds, so any failure ends the packer. */
static pgb_status begin_call(struct pgb_packer *packer, pgb_error *error)
{
    if (packer->ended)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the packer has finished or failed; free it and make another");
    packer->ended = true;
    return PGB_OK;
}

static pgb_status begin_call_before_rows(struct pgb_packer *packer, pgb_error *error)
{
    PGB_TRY(begin_call(packer, error));
    if (packer->packing.spool.rows > 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the packer has rows already; make this call before the first");
    return PGB_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static pgb_status check_distinct(const char *const *names, size_t count, pgb_error *error)
{
    const char **sorted = NULL;
    PGB_TRY(PGB_NEW(sorted, count, error));
    memcpy((void *)sorted, (const void *)names, count * sizeof *sorted);
    qsort((void *)sorted, count, sizeof *sorted, compare_names);
    pgb_status status = PGB_OK;
    for (size_t i = 1; status == PGB_OK && i < count; i++)
        if (strcmp(sorted[i - 1], sorted[i]) == 0)
            status = PGB_FAIL(error, PGB_ERROR_DATA, "two features are named '%s'; rename one",
                              pgb_excerpt(pgb_text_of(sorted[i])).text);
    free((void *)sorted);
    return status;
}

/* Refuses a name that a model could not store. `kind` and `number` say whose it is: "class 2". */
static pgb_status check_name(const char *name, const char *kind, size_t number, pgb_error *error)
{
    if (name && *name && pgb_is_utf8(pgb_text_of(name)))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the name of %s %zu is empty or not UTF-8; give it another", kind, number);
}

pgb_status pgb_packer_set_names(pgb_packer *packer, const char *const *names, pgb_error *error)
{
    PGB_TRY(begin_call_before_rows(packer, error));
    const struct pgb_columns *columns = &packer->columns;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        PGB_TRY(check_name(names[feature], "feature", feature, error));
        PGB_TRY(pgb_column_set(&columns->features[feature], names[feature], feature, error));
    }
    PGB_TRY(check_distinct(names, columns->feature_count, error));
    packer->ended = false;
    return PGB_OK;
}

pgb_status pgb_packer_set_classes(pgb_packer *packer, const char *const *names, size_t count,
                                  pgb_error *error)
{
    PGB_TRY(begin_call_before_rows(packer, error));
    if (count < 1 || count > PGB_MAX_OUTPUTS)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "there cannot be %zu classes; give from 1 to %d",
                        count, PGB_MAX_OUTPUTS);
    struct pgb_column *label = &packer->columns.label;
    label->categorical = true;
    pgb_levels_close(&label->levels);
    for (size_t number = 0; number < count; number++) {
        PGB_TRY(check_name(names[number], "class", number, error));
        if (number > 0 && strcmp(names[number - 1], names[number]) >= 0)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "class %zu is out of order; sort the names by their bytes, and give "
                            "each once",
                            number);
        PGB_TRY(pgb_levels_add(&label->levels, names[number], strlen(names[number]), error));
    }
    packer->ended = false;
    return PGB_OK;
}

pgb_status pgb_packer_set_like(pgb_packer *packer, const pgb_data *like, pgb_error *error)
{
    PGB_TRY(begin_call_before_rows(packer, error));
    PGB_TRY(set_like(packer, like, error));
    packer->ended = false;
    return PGB_OK;
}

pgb_status pgb_packer_read_in_place(pgb_packer *packer, uint64_t rows, pgb_error *error)
{
    PGB_TRY(begin_call_before_rows(packer, error));
    packer->packing.is_in_place = true;
    packer->packing.expected_rows = rows;
    packer->ended = false;
    return PGB_OK;
}

/* Refuses features or classes that differ from those of the training data `data`. */
static pgb_status check_like(const struct pgb_columns *columns, const pgb_data *data,
                             pgb_error *error)
{
    const struct pgb_pagefile *like = &data->pagefile;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        if (columns->features[feature].categorical && !like->schema.fields[feature].categorical)
            return pgb_refuse_option("@{categorical}", like, error);
    if (columns->label.categorical && !pgb_is_model(data) &&
        !pgb_same_levels(&columns->label.levels, &like->schema.columns.label.levels))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the classes are not those of the training data; name all of its classes, "
                        "or none");
    const uint32_t feature = pgb_columns_first_difference(columns, &like->schema.columns);
    if (feature == PGB_NO_COLUMN)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "feature %u is '%.60s' here and '%.60s' in the training data; give the same "
                    "features in the same order",
                    feature, columns->features[feature].name,
                    like->schema.columns.features[feature].name);
}

/* Puts the labels after the first between it and any weight. */
static pgb_status add_extra_labels(struct pgb_columns *columns, const pgb_row_batch *rows,
                                   pgb_error *error)
{
    if (rows->labels_a_row <= 1)
        return PGB_OK;
    PGB_TRY(pgb_check_label_count(rows->labels_a_row, rows->upper_labels != NULL, error));
    if (columns->label.categorical)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "each of several labels must be a number, such as 0 or 1 for a class");
    const uint32_t count = (uint32_t)rows->labels_a_row - 1;
    PGB_TRY(pgb_columns_add_extra_labels(columns, count, error));
    for (uint32_t i = 0; i < count; i++)
        columns->extra_labels[i].position = columns->label.position + 1 + i;
    columns->weight.position += pgb_columns_have_weight(columns) ? count : 0;
    columns->table_width += count;
    return PGB_OK;
}

/* Adds the optional columns that the first batch has, and starts packing. */
static pgb_status begin_packing(struct pgb_packer *packer, const pgb_row_batch *rows,
                                pgb_error *error)
{
    struct pgb_columns *columns = &packer->columns;
    const size_t margins = rows->base_margins ? rows->base_margins_a_row : 0;
    if (rows->base_margins && (margins < 1 || margins > PGB_MAX_OUTPUTS))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a row cannot have %zu base margins; set base_margins_a_row to the outputs",
                        margins);
    PGB_TRY(add_extra_labels(columns, rows, error));
    if (packer->packing.like)
        PGB_TRY(check_like(columns, packer->packing.like, error));
    if (rows->upper_labels)
        columns->upper_label.position = columns->table_width++;
    if (rows->groups)
        columns->group.position = columns->table_width++;
    PGB_TRY(pgb_columns_add_base_margins(columns, (uint32_t)margins, error));
    for (size_t output = 0; output < margins; output++)
        columns->base_margins[output].position = columns->table_width++;
    PGB_TRY(pgb_packing_begin(&packer->packing, columns, error));
    pgb_columns_close(columns);
    return PGB_OK;
}

static float *from_row(const float *values, size_t row, size_t width)
{
    return values ? (float *)values + row * width : NULL;
}

/* Packs `count` of the caller's rows, starting at row `first`. */
static pgb_status add_rows(struct pgb_packer *packer, const pgb_row_batch *rows, size_t first,
                           size_t count, pgb_error *error)
{
    const struct pgb_columns *columns = &packer->data->pagefile.schema.columns;
    struct pgb_record record = {.source = SOURCE, .typed = true};
    const struct pgb_cell_ref ref = {.record = &record};
    for (size_t row = 0; rows->groups && row < count; row++) {
        record.line = packer->packing.spool.rows + row;
        PGB_TRY(pgb_add_group_id(&packer->group_ids, rows->groups[first + row], &ref,
                                 &packer->params, &packer->starts_group[row], error));
    }
    struct pgb_batch batch = {
        .rows = count,
        .values = from_row(rows->values, first, rows->row_starts ? 0 : columns->feature_count),
        .features = rows->features ? packer->features : NULL,
        .labels = from_row(rows->labels, first, pgb_label_count(columns)),
        .extra_labels = columns->extra_label_count,
        .row_starts = rows->row_starts ? rows->row_starts + first : NULL,
        .indices = rows->indices,
        .weights = from_row(rows->weights, first, 1),
        .upper_labels = from_row(rows->upper_labels, first, 1),
        .base_margins = from_row(rows->base_margins, first, columns->base_margin_count),
        .starts_group = packer->starts_group,
        .source = SOURCE,
    };
    /* Steps start at multiples of 8 rows, and so at whole bytes of validity bits. */
    for (uint32_t i = 0; rows->features && i < columns->feature_count; i++) {
        const pgb_array whole = rows->features[i];
        packer->features[i] =
            (pgb_array){pgb_array_place(&whole, first), whole.stride,
                        whole.validity ? whole.validity + first / 8 : NULL, whole.type};
    }
    pgb_group_ids_copy_to_batch(&packer->group_ids, &batch);
    return pgb_packing_add(&packer->packing, &batch, error);
}

/* Prepares for a batch's views. For the first batch on a GPU, that opens the GPU. */
static pgb_status accept_features(struct pgb_packer *packer, const pgb_row_batch *rows,
                                  pgb_error *error)
{
    struct pgb_packing *packing = &packer->packing;
    const uint32_t features = packing->pagefile->schema.columns.feature_count;
    if (packing->spool.rows == 0 && rows->on_gpu) {
        packing->is_on_gpu = true;
        PGB_TRY(pgb_device_open_at(rows->features->values, &packing->gpu, error));
    }
    if (packing->is_on_gpu != (rows->on_gpu != 0))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "some batches are on a GPU and some on the host; give all in one place");
    if (!rows->features)
        return PGB_OK;
    if (packing->sparse)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the first batch was sparse, so this one needs values, and not features");
    if (!packer->features)
        PGB_TRY(PGB_NEW(packer->features, features, error));
    return rows->on_gpu ? pgb_device_accept_batch(packing->gpu, rows, features, error) : PGB_OK;
}

static pgb_status add_batch(struct pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    const struct pgb_columns *columns = &packer->data->pagefile.schema.columns;
    if (packer->packing.spool.rows == 0)
        PGB_TRY(begin_packing(packer, rows, error));
    PGB_TRY(pgb_check_batch(columns, rows, packer->packing.spool.rows, error));
    PGB_TRY(accept_features(packer, rows, error));
    const size_t step = rows->groups ? GROUPED_ROWS : ROWS_BETWEEN_CANCELS;
    for (size_t first = 0; first < rows->rows; first += step) {
        PGB_TRY(pgb_check_cancel(&packer->params.cancel, error));
        PGB_TRY(add_rows(packer, rows, first, pgb_min(step, rows->rows - first), error));
    }
    return PGB_OK;
}

pgb_status pgb_packer_push(pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    PGB_TRY(begin_call(packer, error));
    if (rows->size < offsetof(pgb_row_batch, row_starts))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "set pgb_row_batch.size to its sizeof");
    pgb_row_batch whole = {0};
    memcpy(&whole, rows, pgb_min(rows->size, sizeof whole));
    if (whole.rows > 0)
        PGB_TRY(add_batch(packer, &whole, error));
    packer->ended = false;
    return PGB_OK;
}

static pgb_status finish(struct pgb_packer *packer, pgb_error *error)
{
    struct pgb_packing *packing = &packer->packing;
    PGB_TRY(begin_call(packer, error));
    if (packing->spool.rows == 0 && pgb_is_single_rank(packing->comm))
        return PGB_FAIL(error, PGB_ERROR_DATA, "there are no rows; push some before finishing");
    if (!pgb_is_single_rank(packing->comm))
        PGB_TRY(pgb_packing_share_columns(packing, error));
    PGB_TRY(pgb_packing_check_query_ids(packing, &packer->group_ids, error));
    struct pgb_output *output = &packer->output;
    struct pgb_pagefile *pagefile = &packer->data->pagefile;
    PGB_TRY(pgb_packing_finish(packing, output->target ? &output->file : &pagefile->file, error));
    packer->data->packing_bytes = packing->budget.needed_bytes;
    pgb_packing_close(packing);
    if (!output->target) {
        pgb_file_bypass_cache(&pagefile->file, true);
        return PGB_OK;
    }
    PGB_TRY(pgb_commit_page_output(output, packing->comm, error));
    pgb_adopt_page_output(pagefile, output);
    return PGB_OK;
}

pgb_status pgb_packer_finish(pgb_packer *packer, pgb_error *error)
{
    PGB_TRY(pgb_team_settle(packer->params.comm, finish(packer, error), error));
    packer->finished = true;
    return PGB_OK;
}

pgb_status pgb_packer_data(pgb_packer *packer, pgb_data **data, pgb_error *error)
{
    *data = NULL;
    if (!packer->finished)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the packer has no data; call this once, after pgb_packer_finish");
    *data = packer->data;
    packer->data = NULL;
    packer->finished = false;
    return PGB_OK;
}

static pgb_status list_names(struct pgb_levels *levels, const char *const *names, size_t count,
                             pgb_error *error)
{
    levels->numeric = true;
    for (size_t number = 0; number < count; number++) {
        const char *name = names[number];
        PGB_TRY(check_name(name, "class", number, error));
        double value = 0;
        levels->numeric &= pgb_parse_double(name, strlen(name), &value) && isfinite(value);
        PGB_TRY(pgb_levels_add(levels, name, strlen(name), error));
    }
    for (size_t number = 1; number < count; number++)
        if (pgb_compare_levels(names[number - 1], names[number], levels->numeric) >= 0)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "class %zu is out of order; sort the names, as numbers if all are and "
                            "otherwise by their bytes, and give each once",
                            number);
    return PGB_OK;
}

pgb_status pgb_model_set_classes(pgb_model *model, const char *const *names, size_t count,
                                 pgb_error *error)
{
    if (pgb_target_count(&model->objective) > 1)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model has several labels, whose classes are always 0 and 1");
    const uint32_t classes = pgb_class_count(&model->objective);
    if (count != classes)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model has %u classes, not %zu; give a name for each", classes, count);
    struct pgb_levels levels = {0};
    const pgb_status status = list_names(&levels, names, count, error);
    if (status != PGB_OK) {
        pgb_levels_close(&levels);
        return status;
    }
    struct pgb_column *label = &model->columns.label;
    pgb_levels_close(&label->levels);
    label->levels = levels;
    label->categorical = count > 0;
    return PGB_OK;
}
