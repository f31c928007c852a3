/* Matching columns to their roles. */
#include "input/binding.h"

#include <string.h>

#include "base/number.h"
#include "input/header.h"

struct binder {
    struct pgb_binding *binding;
    struct pgb_heading header;
    struct pgb_requests requests;
    const struct pgb_texts *options;
    const struct pgb_log *log;
    bool labelled;
    bool is_like_model;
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

static pgb_status assign(const struct binder *binder, uint32_t position, struct pgb_use use)
{
    struct pgb_use *assigned = &binder->binding->uses[position];
    const bool dropped_again = assigned->role == PGB_ROLE_DROPPED && use.role == PGB_ROLE_DROPPED;
    if (assigned->role == PGB_ROLE_FEATURE && use.role == PGB_ROLE_ID)
        return REFUSE(binder, PGB_ERROR_USAGE,
                      ", column %u: --id names a feature of the model; copy the column under "
                      "another name",
                      position + 1);
    if (assigned->role == PGB_ROLE_FEATURE && use.role == PGB_ROLE_DROPPED)
        return REFUSE(binder, PGB_ERROR_USAGE,
                      ", column %u: --drop names a feature of the model; keep it, or train a new "
                      "model",
                      position + 1);
    if (assigned->role != PGB_ROLE_NONE && !dropped_again)
        return REFUSE(binder, PGB_ERROR_USAGE,
                      ", column %u: the column already has a use; choose another for %s",
                      position + 1, pgb_role_option(use.role));
    *assigned = use;
    return PGB_OK;
}

static pgb_status grant(const struct binder *binder, struct pgb_request *request, uint32_t position)
{
    PGB_TRY(assign(binder, position, request->use));
    request->position = position;
    return PGB_OK;
}

/* An option names its column by name, or else by index. */
static pgb_status grant_asked(const struct binder *binder, struct pgb_request *request)
{
    const char *asked = request->asked;
    uint32_t position = 0;
    uint64_t index = 0;
    PGB_TRY(pgb_header_find(&binder->header, asked, &position, binder->error));
    if (position != PGB_NO_COLUMN)
        return grant(binder, request, position);
    if (pgb_parse_count(asked, strlen(asked), &index) && index < binder->binding->width)
        return grant(binder, request, (uint32_t)index);
    return pgb_header_refuse_absent(&binder->header, asked, pgb_role_option(request->use.role),
                                    binder->error);
}

/* Arrow's name for a pandas index that has none. */
static bool is_frame_index(const char *name)
{
    static const char START[] = "__index_level_";
    return strncmp(name, START, strlen(START)) == 0;
}

static pgb_status grant_options(const struct binder *binder)
{
    for (size_t i = 0; i < binder->requests.count; i++)
        if (binder->requests.items[i].asked)
            PGB_TRY(grant_asked(binder, &binder->requests.items[i]));
    const struct pgb_binding *binding = binder->binding;
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (binding->uses[cell].role == PGB_ROLE_NONE && is_frame_index(binding->names[cell]))
            binding->uses[cell].role = PGB_ROLE_DROPPED;
    return PGB_OK;
}

static bool is_read(const struct binder *binder, enum pgb_role role)
{
    if (role == PGB_ROLE_ID)
        return !binder->labelled;
    return role == PGB_ROLE_BASE_MARGIN || (binder->labelled && role != PGB_ROLE_DROPPED);
}

static void number_the_rest(struct pgb_binding *binding)
{
    uint32_t feature = 0;
    for (uint32_t cell = 0; cell < binding->width; cell++)
        if (binding->uses[cell].role == PGB_ROLE_NONE)
            binding->uses[cell] = (struct pgb_use){PGB_ROLE_FEATURE, feature++};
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
    PGB_TRY(grant_options(binder));
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++) {
        enum pgb_role *role = &binding->uses[cell].role;
        if (*role == PGB_ROLE_NONE && !*binding->names[cell])
            *role = PGB_ROLE_BLANK;
        else if (*role != PGB_ROLE_DROPPED)
            PGB_TRY(pgb_header_check_name(&binder->header, cell, binder->error));
    }
    if (pgb_binding_count(binding, PGB_ROLE_NONE) == 0)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": of %u columns, none is left to learn from; check --drop%s", binding->width,
                      binder->header.first->typed ? "" : ", and remove any lines above the header");
    number_the_rest(binding);
    return PGB_OK;
}

/* An option's name comes before the remembered one, and its index after: the index may have been
 * meant for a file in another order. */
static pgb_status grant_by_name(const struct binder *binder, struct pgb_request *request)
{
    const char *remembered = request->remembered ? request->remembered->name : NULL;
    uint32_t position = 0;
    PGB_TRY(pgb_header_find(&binder->header, request->asked, &position, binder->error));
    if (position == PGB_NO_COLUMN)
        PGB_TRY(pgb_header_find(&binder->header, remembered, &position, binder->error));
    if (position != PGB_NO_COLUMN)
        return grant(binder, request, position);
    if (remembered && request->use.role == PGB_ROLE_WEIGHT) {
        pgb_note(binder->log, "%s has no column '%s', so its rows weigh the same",
                 binder->header.first->source, remembered);
        return PGB_OK;
    }
    if (request->asked)
        return grant_asked(binder, request);
    return remembered ? pgb_header_refuse_absent(&binder->header, remembered,
                                                 pgb_role_option(request->use.role), binder->error)
                      : PGB_OK;
}

/* Whoever adds a column to the rows that a model is continued on may expect it to be learned. */
static pgb_status warn_of_extra_column(const struct binder *binder)
{
    const struct pgb_binding *binding = binder->binding;
    for (size_t i = 0; i < binder->requests.count; i++) {
        struct pgb_request *request = &binder->requests.items[i];
        if (request->use.role == PGB_ROLE_DROPPED)
            PGB_TRY(grant_asked(binder, request));
    }
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        const char *name = binding->names[cell];
        if (binding->uses[cell].role != PGB_ROLE_NONE || !*name || is_frame_index(name))
            continue;
        pgb_warn(binder->log,
                 "%s has a column '%.64s' that is no feature of the model, so it is left out; name "
                 "it in --drop, or train a new model",
                 binder->header.first->source, name);
        break;
    }
    return PGB_OK;
}

static pgb_status bind_by_name(const struct binder *binder, const struct pgb_columns *like)
{
    for (uint32_t feature = 0; feature < like->feature_count; feature++) {
        struct pgb_request request = {{PGB_ROLE_FEATURE, feature},
                                      .remembered = &like->features[feature]};
        PGB_TRY(grant_by_name(binder, &request));
    }
    for (size_t i = 0; i < binder->requests.count; i++)
        if (is_read(binder, binder->requests.items[i].use.role))
            PGB_TRY(grant_by_name(binder, &binder->requests.items[i]));
    return binder->is_like_model ? warn_of_extra_column(binder) : PGB_OK;
}

/* The options must not have set aside a column that was one of the features. */
static pgb_status copy_layout(const struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_use *uses = binder->binding->uses;
    for (uint32_t feature = 0; feature < like->feature_count; feature++) {
        const uint32_t position = like->features[feature].position;
        if (uses[position].role != PGB_ROLE_NONE)
            return REFUSE(binder, PGB_ERROR_DATA,
                          ", column %u: an option sets aside what was a feature in training; name "
                          "all but the %u features with --label and --drop",
                          position + 1, like->feature_count);
        uses[position] = (struct pgb_use){PGB_ROLE_FEATURE, feature};
    }
    for (size_t i = 0; i < binder->requests.count; i++) {
        struct pgb_request *request = &binder->requests.items[i];
        if (is_read(binder, request->use.role) && request->position == PGB_NO_COLUMN &&
            request->remembered && request->remembered->position < like->table_width)
            PGB_TRY(grant(binder, request, request->remembered->position));
    }
    return PGB_OK;
}

/* Either the options leave exactly the features, or the file is laid out as `like` was. */
static pgb_status assign_positions(const struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_binding *binding = binder->binding;
    const pgb_status status = grant_options(binder);
    if (status == PGB_OK && pgb_binding_count(binding, PGB_ROLE_NONE) == like->feature_count &&
        (!binder->labelled || binder->options->label)) {
        number_the_rest(binding);
        return PGB_OK;
    }
    /* Options that name the training file's columns cannot be found in a file with no header. */
    if (binding->width == like->table_width)
        return copy_layout(binder, like);
    PGB_TRY(status);
    if (binding->width == 1)
        return pgb_header_refuse_one_cell(&binder->header, binder->error);
    if (like->libsvm.is_libsvm && like->libsvm.index_base == 0 && like->libsvm.least_index > 0 &&
        pgb_binding_count(binding, PGB_ROLE_NONE) + 1 == like->feature_count)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": the file has %u features, and the training data had %u, because its "
                      "LIBSVM indices were counted from 0; train with --index-base 1",
                      like->feature_count - 1, like->feature_count);
    return REFUSE(binder, PGB_ERROR_DATA,
                  ": the file has %u columns, and the training data had %u, of which %u were "
                  "features; give it every feature, and name the others with --label and --drop",
                  binding->width, like->table_width, like->feature_count);
}

static pgb_status bind_by_position(const struct binder *binder, const struct pgb_columns *like)
{
    const struct pgb_binding *binding = binder->binding;
    if (like->libsvm.is_libsvm && binder->labelled && !binder->options->label)
        return REFUSE(binder, PGB_ERROR_DATA, ": %s",
                      "the training data was LIBSVM, which does not say where this file's label "
                      "is; pack the file with --label and --like, and give the page file");
    PGB_TRY(assign_positions(binder, like));
    /* A title, padded with delimiters, would otherwise pass for a header. */
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (binding->uses[cell].role == PGB_ROLE_FEATURE && !*binding->names[cell])
            return pgb_header_check_name(&binder->header, cell, binder->error);
    if (binding->names || pgb_columns_are_named(like))
        pgb_note(binder->log, "%s is matched by position, because %s no header",
                 binder->header.first->source, binding->names ? "the first data had" : "it has");
    return PGB_OK;
}

/* Only the training data's weight may be absent. What will not be read is as good as dropped. */
static pgb_status settle_requests(const struct binder *binder)
{
    for (size_t i = 0; i < binder->requests.count; i++) {
        const struct pgb_request *request = &binder->requests.items[i];
        const enum pgb_role role = request->use.role;
        if (request->position != PGB_NO_COLUMN && !is_read(binder, role))
            binder->binding->uses[request->position].role = PGB_ROLE_DROPPED;
        if (request->position == PGB_NO_COLUMN && is_read(binder, role) &&
            !(role == PGB_ROLE_WEIGHT && request->remembered))
            return REFUSE(binder, PGB_ERROR_DATA,
                          ": which column is the %s? Give its index with %s", pgb_role_noun(role),
                          pgb_role_option(role));
    }
    return PGB_OK;
}

static pgb_status bind_columns(struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_binding *binding = binder->binding;
    PGB_TRY(pgb_requests_list(&binder->requests, binder->options, like, binder->error));
    PGB_TRY(PGB_NEW(binding->uses, binding->width, binder->error));
    if (binder->header.has_names)
        PGB_TRY(keep_names(binder));
    binding->names_presumed = binder->header.presumed;
    if (!like)
        PGB_TRY(bind_afresh(binder));
    else if (binding->names && pgb_columns_are_named(like))
        PGB_TRY(bind_by_name(binder, like));
    else
        PGB_TRY(bind_by_position(binder, like));
    return settle_requests(binder);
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
        .is_like_model = input->is_like_model,
        .error = error,
    };
    /* A binary format leaves nothing to guess: it has a header if it has any name. */
    struct pgb_params params = *input->params;
    if (first->typed && params.header != PGB_HEADER_NO)
        params.header =
            first->starts[binding->width] > binding->width ? PGB_HEADER_YES : PGB_HEADER_NO;
    if (!like && params.header != PGB_HEADER_YES && input->params->header == PGB_HEADER_YES)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--header yes cannot take effect, because the columns of %s have no "
                        "names; leave it out, and give columns by index",
                        first->source);
    pgb_status status = pgb_header_open(&binder.header, first, &params, like, error);
    if (status == PGB_OK)
        status = bind_columns(&binder, like);
    pgb_requests_close(&binder.requests);
    pgb_header_close(&binder.header);
    return status;
}
