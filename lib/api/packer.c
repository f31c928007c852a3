/* The life of a packer, which packs rows that the caller holds in memory. */
#include "api/packer.h"

#include <malloc.h>

#include "base/number.h"
#include "input/cell.h"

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

static pgb_status take_like(struct pgb_packer *packer, const pgb_data *like, pgb_error *error)
{
    const uint32_t wanted = like->pagefile.schema.columns.feature_count;
    if (packer->columns.feature_count != wanted)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the training data has %u features, not %u; give rows like its own", wanted,
                        packer->columns.feature_count);
    packer->packing.like = like;
    return pgb_check_like(&packer->params, like, error);
}

static pgb_status open_destination(struct pgb_packer *packer, const char *path, pgb_error *error)
{
    struct pgb_params *params = &packer->params;
    PGB_TRY(PGB_NEW(packer->data, 1, error));
    struct pgb_pagefile *pagefile = &packer->data->pagefile;
    packer->packing =
        (struct pgb_packing){.params = params, .pagefile = pagefile, .outruns_disk = true};
    PGB_TRY(pgb_output_spare(path, params->text.like, error));
    if (path)
        return pgb_open_page_output(&packer->output, path, error);
    if (!params->page_size)
        params->page_size = PGB_SCRATCH_PAGE_BYTES;
    return pgb_file_open_scratch(&pagefile->file, params->text.scratch, error);
}

/* The label and a file's dialect are let pass, so that the same parameters can read a validation
 * file. Any of these would leave the caller believing that the rows were treated otherwise. */
static pgb_status refuse_table_params(const struct pgb_params *params, pgb_error *error)
{
    static const char *const names[] = {
        "weight", "group", "base_margin", "label_upper_bound", "drop", "id", "unseen_categories",
    };
    for (size_t i = 0; i < PGB_COUNT_OF(names); i++)
        if (pgb_params_given(params, names[i]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s cannot take effect on a packer, which takes each array of a batch "
                            "as it is; leave it out",
                            names[i]);
    return PGB_OK;
}

/* The table is taken to be the features, then the label, then the other columns. */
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
    return packer->loaded_like ? take_like(packer, packer->loaded_like, error) : PGB_OK;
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

void pgb_end_packing(struct pgb_packing *packing)
{
    pgb_packing_close(packing);
    malloc_trim(0);
}

void pgb_packer_free(pgb_packer *packer)
{
    if (!packer)
        return;
    pgb_packing_close(&packer->packing);
    pgb_group_ids_close(&packer->group_ids);
    pgb_data_free(packer->data);
    pgb_columns_close(&packer->columns);
    pgb_params_close(&packer->params);
    pgb_data_free(packer->loaded_like);
    pgb_output_close(&packer->output);
    free(packer);
}

/* Leaves the packer ended, so that only a call that succeeds has to say otherwise. */
static pgb_status enter(struct pgb_packer *packer, pgb_error *error)
{
    if (packer->ended)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the packer has finished or failed; free it and make another");
    packer->ended = true;
    return PGB_OK;
}

static pgb_status enter_before_rows(struct pgb_packer *packer, pgb_error *error)
{
    PGB_TRY(enter(packer, error));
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

pgb_status pgb_check_name(const char *name, const char *kind, size_t number, pgb_error *error)
{
    if (name && *name && pgb_is_utf8(pgb_text_of(name)))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the name of %s %zu is empty or not UTF-8; give it another", kind, number);
}

pgb_status pgb_packer_set_names(pgb_packer *packer, const char *const *names, pgb_error *error)
{
    PGB_TRY(enter_before_rows(packer, error));
    const struct pgb_columns *columns = &packer->columns;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        PGB_TRY(pgb_check_name(names[feature], "feature", feature, error));
        PGB_TRY(pgb_column_set(&columns->features[feature], names[feature], feature, error));
    }
    PGB_TRY(check_distinct(names, columns->feature_count, error));
    packer->ended = false;
    return PGB_OK;
}

pgb_status pgb_packer_set_classes(pgb_packer *packer, const char *const *names, size_t count,
                                  pgb_error *error)
{
    PGB_TRY(enter_before_rows(packer, error));
    if (count < 1 || count > PGB_MAX_OUTPUTS)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "there cannot be %zu classes; give from 1 to %d",
                        count, PGB_MAX_OUTPUTS);
    struct pgb_column *label = &packer->columns.label;
    label->categorical = true;
    pgb_levels_close(&label->levels);
    for (size_t number = 0; number < count; number++) {
        PGB_TRY(pgb_check_name(names[number], "class", number, error));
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
    PGB_TRY(enter_before_rows(packer, error));
    PGB_TRY(take_like(packer, like, error));
    packer->ended = false;
    return PGB_OK;
}

pgb_status pgb_packer_push(pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    PGB_TRY(enter(packer, error));
    if (rows->size < offsetof(pgb_row_batch, row_starts))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "set pgb_row_batch.size to its sizeof");
    pgb_row_batch whole = {0};
    memcpy(&whole, rows, pgb_min(rows->size, sizeof whole));
    if (whole.rows > 0)
        PGB_TRY(pgb_packer_add(packer, &whole, error));
    packer->ended = false;
    return PGB_OK;
}

pgb_status pgb_packer_finish(pgb_packer *packer, pgb_error *error)
{
    PGB_TRY(enter(packer, error));
    if (packer->packing.spool.rows == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA, "there are no rows; push some before finishing");
    PGB_TRY(pgb_packer_check_rows(packer, error));
    struct pgb_output *output = &packer->output;
    struct pgb_file *file = &packer->data->pagefile.file;
    PGB_TRY(pgb_packing_finish(&packer->packing, output->target ? &output->file : file, error));
    packer->data->packing_bytes = packer->packing.needed_bytes;
    pgb_end_packing(&packer->packing);
    if (output->target) {
        PGB_TRY(pgb_output_commit(output, error));
        /* By the time that the data is wanted, its path may name another file. */
        *file = output->file;
        output->file = (struct pgb_file){0};
    }
    pgb_file_bypass_cache(file, true);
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
