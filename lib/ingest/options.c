/* Applies the packing defaults, and refuses options that contradict an existing page file. */
#include "base/text.h"
#include "ingest/pack.h"
#include "input/libsvm/libsvm.h"
#include "pagefile/features.h"

uint32_t pgb_pack_max_bin(const struct pgb_params *params)
{
    return params->max_bin ? (uint32_t)params->max_bin : PGB_BYTE_VALUES;
}

uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes)
{
    const uint64_t least = pgb_min(256 * PGB_KIB, budget_bytes / 8);
    /* Devices divide the rows by whole pages, so several get smaller ones. */
    const uint64_t most = 64 * PGB_MIB / pgb_min(pgb_list_devices(params).count, 8);
    return params->page_size ? params->page_size : pgb_clamp(budget_bytes / 64, least, most);
}

pgb_status pgb_refuse_option(const char *option, const struct pgb_pagefile *pagefile,
                             pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s cannot take effect, because %s is packed otherwise; leave the option out, "
                    "or pack the data again with it",
                    option, pagefile->file.name);
}

static pgb_status check_max_bin(const pgb_params *params, const struct pgb_pagefile *pagefile,
                                pgb_error *error)
{
    if (params->max_bin && params->max_bin != pagefile->schema.max_bin)
        return pgb_refuse_option("@{max_bin}", pagefile, error);
    return PGB_OK;
}

/* Whether `name` is the column's name or its position as a number. */
static bool names_column(const char *name, const struct pgb_column *column)
{
    char index[16];
    snprintf(index, sizeof index, "%u", column->position);
    return column->position != PGB_NO_COLUMN &&
           (strcmp(name, index) == 0 || (column->name && strcmp(name, column->name) == 0));
}

/* Whether `name`, the value of an option such as `label`, could refer to `column`. Data packed from
 * arrays may have names only for its features; any name is then accepted for its other columns,
 * because the option may be meant for a validation file. */
static bool may_name_column(const char *name, const struct pgb_column *column,
                            const struct pgb_columns *columns)
{
    return names_column(name, column) ||
           (column->position != PGB_NO_COLUMN && !column->name && pgb_columns_are_named(columns));
}

static bool names_labels(char *list, const struct pgb_columns *columns)
{
    for (uint32_t target = 0; target < pgb_label_count(columns); target++)
        if (!list ||
            !may_name_column(pgb_next_name(&list), pgb_label_column(columns, target), columns))
            return false;
    return !list;
}

static bool names_base_margins(char *list, const struct pgb_columns *columns)
{
    for (uint32_t output = 0; output < columns->base_margin_count; output++)
        if (!list ||
            !may_name_column(pgb_next_name(&list), &columns->base_margins[output], columns))
            return false;
    return !list;
}

static bool names_category(const char *name, const struct pgb_columns *columns)
{
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        if (columns->features[feature].categorical &&
            names_column(name, &columns->features[feature]))
            return true;
    return columns->label.categorical && names_column(name, &columns->label);
}

static bool names_categories(char *list, const struct pgb_columns *columns)
{
    while (list)
        if (!names_category(pgb_next_name(&list), columns))
            return false;
    return true;
}

/* Refuses `option` if its comma-separated `list` does not match the page file, as judged by `fits`.
 * `fits` gets a copy of the list, because pgb_next_name modifies it. */
static pgb_status check_list(const char *option, const char *list,
                             bool (*fits)(char *, const struct pgb_columns *),
                             const struct pgb_pagefile *pagefile, pgb_error *error)
{
    if (!list)
        return PGB_OK;
    char *copy = NULL;
    PGB_TRY(pgb_copy_text(&copy, list, error));
    const bool fit = fits(copy, &pagefile->schema.columns);
    free(copy);
    return fit ? PGB_OK : pgb_refuse_option(option, pagefile, error);
}

static pgb_status check_ids(const char *list, const struct pgb_pagefile *pagefile, pgb_error *error)
{
    const struct pgb_columns *columns = &pagefile->schema.columns;
    char *copy = NULL;
    PGB_TRY(pgb_copy_text(&copy, list, error));
    bool has_feature = false;
    for (char *rest = copy; rest && !has_feature;)
        has_feature = pgb_find_column(columns->features, columns->feature_count,
                                      pgb_next_name(&rest)) != PGB_NO_COLUMN;
    free(copy);
    if (has_feature)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{id} names a feature of %s, which would be trained on; leave it out with @{drop}",
            pagefile->file.name);
    return PGB_OK;
}

bool pgb_missing_option_differs(const struct pgb_params *params, const struct pgb_columns *columns)
{
    const char *given = params->text.missing;
    return given && strcmp(given, columns->missing ? columns->missing : "") != 0;
}

static pgb_status refuse_unkept(const char *option, const char *name,
                                const struct pgb_pagefile *pagefile, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s cannot take effect, because %s is packed otherwise and does not keep a "
                    "column '%.200s'; pack the data again with this option, or with the column "
                    "in @{keep}",
                    option, pagefile->file.name, name);
}

static pgb_status check_labels(const char *text, const struct pgb_pagefile *pagefile,
                               pgb_error *error)
{
    const struct pgb_columns *columns = &pagefile->schema.columns;
    if (!text || (columns->extra_label_count == 0 && names_column(text, &columns->label)))
        return PGB_OK;
    char *list = NULL;
    PGB_TRY(pgb_copy_text(&list, text, error));
    const bool matches = names_labels(list, columns);
    free(list);
    return matches ? PGB_OK : refuse_unkept("@{label}", text, pagefile, error);
}

pgb_status pgb_check_options(const struct pgb_params *params, const struct pgb_pagefile *pagefile,
                             pgb_error *error)
{
    const struct pgb_columns *columns = &pagefile->schema.columns;
    const struct pgb_texts *given = &params->text;
    const struct {
        const char *option;
        const char *text;
        const struct pgb_column *column;
        bool may_be_kept;
    } singles[] = {
        {"@{weight}", given->weight, &columns->weight, true},
        {"@{label_upper_bound}", given->label_upper_bound, &columns->upper_label, false},
        {"@{group}", given->group, &columns->group, false},
    };
    PGB_TRY(check_labels(given->label, pagefile, error));
    for (size_t i = 0; i < PGB_COUNT_OF(singles); i++) {
        const char *text = singles[i].text;
        if (!text || may_name_column(text, singles[i].column, columns))
            continue;
        return singles[i].may_be_kept ? refuse_unkept(singles[i].option, text, pagefile, error)
                                      : pgb_refuse_option(singles[i].option, pagefile, error);
    }
    PGB_TRY(check_list("@{base_margin}", given->base_margin, names_base_margins, pagefile, error));
    PGB_TRY(check_list("@{categorical}", given->categorical, names_categories, pagefile, error));
    PGB_TRY(check_ids(given->id, pagefile, error));
    if (pgb_missing_option_differs(params, columns))
        return pgb_refuse_option("@{missing}", pagefile, error);
    if (given->date_format &&
        (!columns->date_format || strcmp(given->date_format, columns->date_format) != 0))
        return pgb_refuse_option("@{date_format}", pagefile, error);
    if (pgb_changed_libsvm_option(params, columns))
        return pgb_refuse_option(pgb_changed_libsvm_option(params, columns), pagefile, error);
    if (params->page_size)
        pgb_note(&params->log, "@{page_size} has no effect on %s, which is packed already",
                 pagefile->file.name);
    return check_max_bin(params, pagefile, error);
}

pgb_status pgb_check_like(const struct pgb_params *params, const struct pgb_data *like,
                          pgb_error *error)
{
    if (like)
        return like->kind == PGB_LIKE_ROWS ? check_max_bin(params, &like->pagefile, error) : PGB_OK;
    if (pgb_params_given(params, "unseen_categories"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{unseen_categories} cannot take effect, because without @{like} every "
                        "category is kept; leave it out");
    return PGB_OK;
}

pgb_status pgb_check_unseen_option(const struct pgb_params *params, const char *path,
                                   pgb_error *error)
{
    if (params->unseen_categories == PGB_UNSEEN_ERROR)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{unseen_categories=error} cannot take effect on the page file %s, which "
                        "is read already; give it to pack, or give the text file",
                        path);
    return PGB_OK;
}
