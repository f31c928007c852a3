/* Matching columns to their roles. */
#include "input/binding.h"

#include <string.h>

#include "base/number.h"
#include "input/header.h"

struct binder {
    struct pgb_binding *binding;
    struct pgb_heading header;
    const struct pgb_texts *options;
    const struct pgb_log *log;
    bool labelled;
    pgb_error *error;
};

#define REFUSE(binder, status, ...)                                                                \
    PGB_FAIL_AT((binder)->error, status, (binder)->header.first, __VA_ARGS__)

static pgb_status keep_names(const struct binder *binder)
{
    struct pgb_binding *binding = binder->binding;
    PGB_TRY(PGB_NEW(binding->names, binding->width, binder->error));
    for (uint32_t cell = 0; cell < binding->width; cell++)
        PGB_TRY(pgb_set_text(&binding->names[cell], pgb_cell(binder->header.first, cell),
                             pgb_cell_length(binder->header.first, cell), binder->error));
    return PGB_OK;
}

static pgb_status assign(const struct binder *binder, uint32_t position, int32_t role,
                         const char *purpose)
{
    int32_t *assigned = &binder->binding->roles[position];
    if (*assigned != PGB_ROLE_NONE && *assigned != role)
        return REFUSE(binder, PGB_ERROR_USAGE,
                      ", column %u: the column already has a use; choose another for %s",
                      position + 1, purpose);
    *assigned = role;
    return PGB_OK;
}

/* Gives a role to the column that an option names, by name or else by index. */
static pgb_status assign_option(const struct binder *binder, const char *column, int32_t role,
                                const char *option)
{
    uint32_t position = 0;
    uint64_t index = 0;
    PGB_TRY(pgb_header_find(&binder->header, column, &position, binder->error));
    if (position == PGB_NO_COLUMN) {
        if (!pgb_parse_count(column, strlen(column), &index) || index >= binder->binding->width)
            return pgb_header_refuse_absent(&binder->header, column, option, binder->error);
        position = (uint32_t)index;
    }
    return assign(binder, position, role, option);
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

static pgb_status bind_afresh(const struct binder *binder)
{
    struct pgb_binding *binding = binder->binding;
    if (binding->width == 1)
        return pgb_header_refuse_one_cell(&binder->header, binder->error);
    if (!binder->options->label)
        return PGB_FAIL(binder->error, PGB_ERROR_USAGE,
                        "which column of %s is the label? Give its name or index with --label",
                        binder->header.first->source);
    PGB_TRY(assign_options(binder));
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++) {
        if (binding->roles[cell] == PGB_ROLE_NONE && !*binding->names[cell])
            binding->roles[cell] = PGB_ROLE_BLANK;
        else if (binding->roles[cell] != PGB_ROLE_DROPPED)
            PGB_TRY(pgb_header_check_name(&binder->header, cell, binder->error));
    }
    uint32_t position = 0;
    if (count_role(binding, PGB_ROLE_NONE, &position) == 0)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": of %u columns, none is left to learn from; check --drop, and remove any "
                      "lines above the header",
                      binding->width);
    number_the_rest(binding);
    return PGB_OK;
}

/* An option's name comes before the remembered one, and its index after: the index may have been
 * meant for a file in another order. */
static pgb_status find_either(const struct binder *binder, const char *option,
                              const char *remembered, uint32_t *position)
{
    PGB_TRY(pgb_header_find(&binder->header, option, position, binder->error));
    if (*position != PGB_NO_COLUMN)
        return PGB_OK;
    return pgb_header_find(&binder->header, remembered, position, binder->error);
}

static pgb_status bind_by_name(const struct binder *binder, const struct pgb_columns *like)
{
    uint32_t position = 0;
    for (uint32_t feature = 0; feature < like->feature_count; feature++) {
        const char *name = like->features[feature].name;
        PGB_TRY(pgb_header_find(&binder->header, name, &position, binder->error));
        if (position == PGB_NO_COLUMN)
            return pgb_header_refuse_absent(&binder->header, name, "a feature", binder->error);
        PGB_TRY(assign(binder, position, (int32_t)feature, "a feature"));
    }
    if (!binder->labelled)
        return PGB_OK;

    const struct pgb_texts *options = binder->options;
    PGB_TRY(find_either(binder, options->weight, like->weight.name, &position));
    if (position != PGB_NO_COLUMN)
        PGB_TRY(assign(binder, position, PGB_ROLE_WEIGHT, "--weight"));
    else if (pgb_columns_have_weight(like))
        pgb_note(binder->log, "%s has no column '%s', so its rows weigh the same",
                 binder->header.first->source, like->weight.name);
    else if (options->weight)
        PGB_TRY(assign_option(binder, options->weight, PGB_ROLE_WEIGHT, "--weight"));

    PGB_TRY(find_either(binder, options->label, like->label.name, &position));
    if (position != PGB_NO_COLUMN)
        return assign(binder, position, PGB_ROLE_LABEL, "--label");
    if (options->label)
        return assign_option(binder, options->label, PGB_ROLE_LABEL, "--label");
    return pgb_header_refuse_absent(&binder->header, like->label.name, "the label", binder->error);
}

/* The options must not have set aside a column that was one of the features. */
static pgb_status copy_layout(const struct binder *binder, const struct pgb_columns *like)
{
    int32_t *roles = binder->binding->roles;
    for (uint32_t feature = 0; feature < like->feature_count; feature++) {
        const uint32_t position = like->features[feature].position;
        if (roles[position] != PGB_ROLE_NONE)
            return REFUSE(binder, PGB_ERROR_DATA,
                          ", column %u: an option sets aside what was a feature in training; name "
                          "all but the %u features with --label and --drop",
                          position + 1, like->feature_count);
        roles[position] = (int32_t)feature;
    }
    uint32_t position = 0;
    if (!binder->labelled)
        return PGB_OK;
    if (count_role(binder->binding, PGB_ROLE_LABEL, &position) == 0)
        PGB_TRY(assign(binder, like->label.position, PGB_ROLE_LABEL, "the label"));
    if (count_role(binder->binding, PGB_ROLE_WEIGHT, &position) == 0 &&
        pgb_columns_have_weight(like))
        PGB_TRY(assign(binder, like->weight.position, PGB_ROLE_WEIGHT, "the weight"));
    return PGB_OK;
}

/* Either the options leave exactly the features, or the file is laid out as `like` was. */
static pgb_status assign_positions(const struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_binding *binding = binder->binding;
    const bool same_width = binding->width == like->table_width;
    const pgb_status status = assign_options(binder);
    uint32_t position = 0;
    if (status == PGB_OK && count_role(binding, PGB_ROLE_NONE, &position) == like->feature_count &&
        (!binder->labelled || binder->options->label)) {
        number_the_rest(binding);
        return PGB_OK;
    }
    /* Options that name the training file's columns cannot be found in a file with no header. */
    if (same_width)
        return copy_layout(binder, like);
    PGB_TRY(status);
    if (binding->width == 1)
        return pgb_header_refuse_one_cell(&binder->header, binder->error);
    return REFUSE(binder, PGB_ERROR_DATA,
                  ": the file has %u columns, and the training data had %u, of which %u were "
                  "features; give it every feature, and name the others with --label and --drop",
                  binding->width, like->table_width, like->feature_count);
}

static pgb_status bind_by_position(const struct binder *binder, const struct pgb_columns *like)
{
    const struct pgb_binding *binding = binder->binding;
    PGB_TRY(assign_positions(binder, like));
    /* A title, padded with delimiters, would otherwise pass for a header. */
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (binding->roles[cell] >= 0 && !*binding->names[cell])
            return pgb_header_check_name(&binder->header, cell, binder->error);
    if (binding->names || pgb_columns_are_named(like))
        pgb_note(binder->log, "%s is matched by position, because %s no header",
                 binder->header.first->source, binding->names ? "the first data had" : "it has");
    return PGB_OK;
}

static pgb_status bind_columns(const struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_binding *binding = binder->binding;
    PGB_TRY(PGB_NEW(binding->roles, binding->width, binder->error));
    for (uint32_t cell = 0; cell < binding->width; cell++)
        binding->roles[cell] = PGB_ROLE_NONE;
    if (binder->header.has_names)
        PGB_TRY(keep_names(binder));
    if (!like)
        PGB_TRY(bind_afresh(binder));
    else if (binding->names && pgb_columns_are_named(like))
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
        .options = &input->params->text,
        .log = &input->params->log,
        .labelled = input->labelled,
        .error = error,
    };
    pgb_status status = pgb_header_open(&binder.header, first, input->params, like, error);
    if (status == PGB_OK)
        status = bind_columns(&binder, like);
    pgb_header_close(&binder.header);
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
