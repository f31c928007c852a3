/* Assigns roles to a file's columns, from the options and from the training data's columns. */
#include "input/binding.h"

#include "input/requests.h"

static const struct {
    const char *option;
    const char *noun;
} role_names[] = {
    [PGB_ROLE_FEATURE] = {"a feature", "feature"},
    [PGB_ROLE_LABEL] = {"@{label}", "label"},
    [PGB_ROLE_WEIGHT] = {"@{weight}", "weight"},
    [PGB_ROLE_UPPER_LABEL] = {"@{label_upper_bound}", "upper bound"},
    [PGB_ROLE_GROUP] = {"@{group}", "query id"},
    [PGB_ROLE_ID] = {"@{id}", "id"},
    [PGB_ROLE_BASE_MARGIN] = {"@{base_margin}", "base margin"},
    [PGB_ROLE_TARGET] = {"@{label}", "label"},
    [PGB_ROLE_DROPPED] = {"@{drop}", "dropped column"},
};

const char *pgb_role_noun(enum pgb_role role)
{
    return role_names[role].noun;
}

struct pgb_column *pgb_role_column(const struct pgb_columns *given, struct pgb_column_use use)
{
    struct pgb_columns *columns = (struct pgb_columns *)given;
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return &columns->features[use.index];
    case PGB_ROLE_LABEL:
        return &columns->label;
    case PGB_ROLE_TARGET:
        return use.index < pgb_label_count(columns) ? pgb_label_column(columns, use.index) : NULL;
    case PGB_ROLE_WEIGHT:
        return &columns->weight;
    case PGB_ROLE_UPPER_LABEL:
        return &columns->upper_label;
    case PGB_ROLE_GROUP:
        return &columns->group;
    case PGB_ROLE_BASE_MARGIN:
        return use.index < columns->base_margin_count ? &columns->base_margins[use.index] : NULL;
    default:
        return NULL;
    }
}

static uint32_t count_role(const struct pgb_binding *binding, enum pgb_role role)
{
    uint32_t count = 0;
    for (uint32_t cell = 0; cell < binding->width; cell++)
        count += binding->uses[cell].role == role;
    return count;
}

uint32_t pgb_binding_find(const struct pgb_binding *binding, enum pgb_role role)
{
    for (uint32_t cell = 0; cell < binding->width; cell++)
        if (binding->uses[cell].role == role)
            return cell;
    return PGB_NO_COLUMN;
}

pgb_status pgb_binding_columns(const struct pgb_binding *binding, const struct pgb_columns *like,
                               struct pgb_columns *columns, pgb_error *error)
{
    PGB_TRY(pgb_columns_create(columns, count_role(binding, PGB_ROLE_FEATURE), error));
    PGB_TRY(
        pgb_columns_add_base_margins(columns, count_role(binding, PGB_ROLE_BASE_MARGIN), error));
    const uint32_t targets = count_role(binding, PGB_ROLE_TARGET);
    PGB_TRY(pgb_check_label_count(targets, count_role(binding, PGB_ROLE_UPPER_LABEL) > 0, error));
    PGB_TRY(pgb_columns_add_extra_labels(columns, targets > 0 ? targets - 1 : 0, error));
    columns->table_width = binding->width;
    /* If `like` has no names, the match was by position, and the file's names are dropped. */
    const bool named = binding->names && (!like || pgb_columns_are_named(like));
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        struct pgb_column *column = pgb_role_column(columns, binding->uses[cell]);
        if (column)
            PGB_TRY(pgb_column_set(column, named ? binding->names[cell] : NULL, cell, error));
    }
    return PGB_OK;
}

void pgb_binding_close(struct pgb_binding *binding)
{
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        free(binding->names[cell]);
    free(binding->names);
    free(binding->uses);
    *binding = (struct pgb_binding){0};
}

struct binder {
    struct pgb_binding *binding;
    struct pgb_table_header header;
    struct pgb_requests requests;
    const struct pgb_texts *options;
    const struct pgb_log *log;
    bool labelled;
    bool is_like_model;
    pgb_error *error;
};

#define REFUSE(binder, status, ...)                                                                \
    PGB_FAIL_AT((binder)->error, status, (binder)->header.first, __VA_ARGS__)

static pgb_status copy_names(const struct binder *binder)
{
    struct pgb_binding *binding = binder->binding;
    PGB_TRY(PGB_NEW(binding->names, binding->width, binder->error));
    for (uint32_t cell = 0; cell < binding->width; cell++)
        PGB_TRY(pgb_set_text(&binding->names[cell], pgb_cell(binder->header.first, cell),
                             pgb_cell_length(binder->header.first, cell), binder->error));
    return PGB_OK;
}

static pgb_status assign_role(const struct binder *binder, uint32_t position,
                              struct pgb_column_use use)
{
    struct pgb_column_use *assigned = &binder->binding->uses[position];
    const bool dropped_again = assigned->role == PGB_ROLE_DROPPED && use.role == PGB_ROLE_DROPPED;
    /* Prediction copies an id whatever else its column is. */
    if (use.role == PGB_ROLE_ID && assigned->role != PGB_ROLE_NONE &&
        (!binder->labelled || assigned->role == PGB_ROLE_DROPPED || assigned->role == PGB_ROLE_ID))
        return PGB_OK;
    if (assigned->role == PGB_ROLE_FEATURE && use.role == PGB_ROLE_DROPPED)
        return REFUSE(
            binder, PGB_ERROR_USAGE,
            ", column %u: @{drop} names a feature of the model; keep it, or train a new model",
            position + 1);
    if (assigned->role != PGB_ROLE_NONE && !dropped_again)
        return REFUSE(binder, PGB_ERROR_USAGE,
                      ", column %u: the column already has a use; choose another for %s",
                      position + 1, role_names[use.role].option);
    *assigned = use;
    return PGB_OK;
}

static pgb_status bind_request(const struct binder *binder, struct pgb_request *request,
                               uint32_t position)
{
    PGB_TRY(assign_role(binder, position, request->use));
    if (binder->binding->uses[position].role == request->use.role)
        request->position = position;
    return PGB_OK;
}

/* Binds the column that an option gave, looking it up first as a name and then as an index. */
static pgb_status bind_from_option(const struct binder *binder, struct pgb_request *request)
{
    const char *asked = request->asked;
    uint32_t position = 0;
    uint64_t index = 0;
    PGB_TRY(pgb_header_find(&binder->header, asked, &position, binder->error));
    if (position != PGB_NO_COLUMN)
        return bind_request(binder, request, position);
    if (pgb_parse_count(asked, strlen(asked), &index) && index < binder->binding->width)
        return bind_request(binder, request, (uint32_t)index);
    return pgb_header_refuse_absent(&binder->header, asked, role_names[request->use.role].option,
                                    binder->error);
}

/* Whether `name` is what Arrow calls an unnamed pandas index. */
static bool is_frame_index(const char *name)
{
    static const char START[] = "__index_level_";
    return strncmp(name, START, strlen(START)) == 0;
}

static pgb_status bind_options(const struct binder *binder)
{
    for (size_t i = 0; i < binder->requests.count; i++)
        if (binder->requests.items[i].asked)
            PGB_TRY(bind_from_option(binder, &binder->requests.items[i]));
    const struct pgb_binding *binding = binder->binding;
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (binding->uses[cell].role == PGB_ROLE_NONE && is_frame_index(binding->names[cell]))
            binding->uses[cell].role = PGB_ROLE_DROPPED;
    return PGB_OK;
}

/* Whether this job converts a non-feature column with `role`. Prediction needs only base margins.
 * Ids are passed on as kept columns are. */
static bool is_read(const struct binder *binder, enum pgb_role role)
{
    return role == PGB_ROLE_BASE_MARGIN ||
           (binder->labelled && role != PGB_ROLE_DROPPED && role != PGB_ROLE_ID);
}

/* Lets the columns that `id` names be features after all. */
static void unbind_ids(const struct binder *binder)
{
    for (size_t i = 0; i < binder->requests.count; i++) {
        struct pgb_request *request = &binder->requests.items[i];
        if (request->use.role == PGB_ROLE_ID && request->position != PGB_NO_COLUMN) {
            binder->binding->uses[request->position].role = PGB_ROLE_NONE;
            request->position = PGB_NO_COLUMN;
        }
    }
}

static struct pgb_column_range elements_of(const struct binder *binder, uint32_t cell)
{
    const struct pgb_column_range *elements = binder->header.first->elements;
    return elements ? elements[cell] : (struct pgb_column_range){0};
}

/* A list's elements are numbered where the list stands. */
static void make_rest_features(const struct binder *binder)
{
    struct pgb_column_use *uses = binder->binding->uses;
    uint32_t feature = 0;
    for (uint32_t cell = 0; cell < binder->binding->width; cell++) {
        struct pgb_column_range range = elements_of(binder, cell);
        if (range.count == 0)
            range = (struct pgb_column_range){cell, 1};
        for (uint32_t column = range.first; column < range.first + range.count; column++)
            if (uses[column].role == PGB_ROLE_NONE)
                uses[column] = (struct pgb_column_use){PGB_ROLE_FEATURE, feature++};
    }
}

/* Binds a table that has no training columns to match: every column without another role is a
 * feature. */
static pgb_status bind_new_table(const struct binder *binder)
{
    struct pgb_binding *binding = binder->binding;
    if (binder->labelled && binding->width == 1)
        return pgb_header_refuse_one_cell(&binder->header, binder->error);
    if (binder->labelled && !binder->options->label)
        return PGB_FAIL(binder->error, PGB_ERROR_USAGE,
                        "which column of %s is the label? Give its name or index with @{label}",
                        binder->header.first->source);
    PGB_TRY(bind_options(binder));
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++) {
        enum pgb_role *role = &binding->uses[cell].role;
        if (*role == PGB_ROLE_NONE && !*binding->names[cell])
            *role = PGB_ROLE_BLANK;
        else if (*role != PGB_ROLE_DROPPED)
            PGB_TRY(pgb_header_check_name(&binder->header, cell, binder->error));
    }
    if (count_role(binding, PGB_ROLE_NONE) == 0)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": of %u columns, none is left to learn from; check @{drop}%s",
                      binding->width,
                      binder->header.first->typed ? "" : ", and remove any lines above the header");
    make_rest_features(binder);
    return PGB_OK;
}

/* Finds a request's column in the header. Tries the option's value as a name, then the name used in
 * training, and only then the option's value as an index, because the index may have been meant for
 * a file with another column order. */
static pgb_status bind_request_by_name(const struct binder *binder, struct pgb_request *request)
{
    const char *remembered = request->remembered ? request->remembered->name : NULL;
    uint32_t position = 0;
    PGB_TRY(pgb_header_find(&binder->header, request->asked, &position, binder->error));
    if (position == PGB_NO_COLUMN)
        PGB_TRY(pgb_header_find(&binder->header, remembered, &position, binder->error));
    if (position != PGB_NO_COLUMN)
        return bind_request(binder, request, position);
    if (remembered && request->use.role == PGB_ROLE_WEIGHT) {
        pgb_note(binder->log, "%s has no column '%s', so its rows weigh the same",
                 binder->header.first->source, remembered);
        return PGB_OK;
    }
    if (request->asked)
        return bind_from_option(binder, request);
    return remembered
               ? pgb_header_refuse_absent(&binder->header, remembered,
                                          role_names[request->use.role].option, binder->error)
               : PGB_OK;
}

/* Warns about the first column that is not a feature of the model being continued, because the user
 * may expect the model to learn from it. */
static pgb_status warn_of_extra_column(const struct binder *binder)
{
    const struct pgb_binding *binding = binder->binding;
    for (size_t i = 0; i < binder->requests.count; i++) {
        struct pgb_request *request = &binder->requests.items[i];
        if (request->use.role == PGB_ROLE_DROPPED || request->use.role == PGB_ROLE_ID)
            PGB_TRY(bind_from_option(binder, request));
    }
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        const char *name = binding->names[cell];
        if (binding->uses[cell].role != PGB_ROLE_NONE || !*name || is_frame_index(name))
            continue;
        pgb_warn(binder->log,
                 "%s has a column '%.64s' that is no feature of the model, so it is left out; name "
                 "it in @{drop}, or train a new model",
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
        PGB_TRY(bind_request_by_name(binder, &request));
    }
    for (size_t i = 0; i < binder->requests.count; i++)
        if (is_read(binder, binder->requests.items[i].use.role))
            PGB_TRY(bind_request_by_name(binder, &binder->requests.items[i]));
    return binder->is_like_model ? warn_of_extra_column(binder) : PGB_OK;
}

/* Gives the columns the roles that the same positions had in training. Fails if an option gave
 * another role to a position that was a feature. */
static pgb_status copy_layout(const struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_column_use *uses = binder->binding->uses;
    for (uint32_t feature = 0; feature < like->feature_count; feature++) {
        const uint32_t position = like->features[feature].position;
        if (uses[position].role != PGB_ROLE_NONE)
            return REFUSE(
                binder, PGB_ERROR_DATA,
                ", column %u: an option names a column that was a feature in training; name "
                "all but the %u features with @{label} and @{drop}",
                position + 1, like->feature_count);
        uses[position] = (struct pgb_column_use){PGB_ROLE_FEATURE, feature};
    }
    for (size_t i = 0; i < binder->requests.count; i++) {
        struct pgb_request *request = &binder->requests.items[i];
        if (is_read(binder, request->use.role) && request->position == PGB_NO_COLUMN &&
            request->remembered && request->remembered->position < like->table_width)
            PGB_TRY(bind_request(binder, request, request->remembered->position));
    }
    return PGB_OK;
}

/* Finds the features by position. Either the columns that no option names are exactly as many as
 * the training features, or the file has the same width and layout as the training data. */
static pgb_status assign_positions(const struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_binding *binding = binder->binding;
    const pgb_status status = bind_options(binder);
    if (!binder->labelled && count_role(binding, PGB_ROLE_NONE) != like->feature_count)
        unbind_ids(binder);
    if (status == PGB_OK && count_role(binding, PGB_ROLE_NONE) == like->feature_count &&
        (!binder->labelled || binder->options->label)) {
        make_rest_features(binder);
        return PGB_OK;
    }
    /* Ignore a failed lookup here: the options may name training columns, and this file may have no
     * header. */
    if (binding->width == like->table_width)
        return copy_layout(binder, like);
    PGB_TRY(status);
    if (binding->width == 1)
        return pgb_header_refuse_one_cell(&binder->header, binder->error);
    if (like->libsvm.is_libsvm && like->libsvm.index_base == 0 && like->libsvm.least_index > 0 &&
        count_role(binding, PGB_ROLE_NONE) + 1 == like->feature_count)
        return REFUSE(binder, PGB_ERROR_DATA,
                      ": the file has %u features, and the training data had %u, because its "
                      "LIBSVM indices were counted from 0; train with @{index_base=1}",
                      like->feature_count - 1, like->feature_count);
    return REFUSE(binder, PGB_ERROR_DATA,
                  ": the file has %u columns, and the training data had %u, of which %u were "
                  "features; give it every feature, and name the others with @{label} and @{drop}",
                  binding->width, like->table_width, like->feature_count);
}

static pgb_status bind_by_position(const struct binder *binder, const struct pgb_columns *like)
{
    const struct pgb_binding *binding = binder->binding;
    if (like->libsvm.is_libsvm && binder->labelled && !binder->options->label)
        return REFUSE(binder, PGB_ERROR_DATA, ": %s",
                      "the training data was LIBSVM, which does not say where this file's label "
                      "is; pack the file with @{label} and @{like}, and give the page file");
    PGB_TRY(assign_positions(binder, like));
    /* Reject unnamed features, or a title line padded with delimiters would be accepted as the
     * header. */
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (binding->uses[cell].role == PGB_ROLE_FEATURE && !*binding->names[cell])
            return pgb_header_check_name(&binder->header, cell, binder->error);
    if (binding->names || pgb_columns_are_named(like))
        pgb_note(binder->log, "%s is matched by position, because %s no header",
                 binder->header.first->source, binding->names ? "the first data had" : "it has");
    return PGB_OK;
}

/* Marks the columns that this job does not read as dropped, and fails if a needed column was not
 * found. Only a weight column remembered from training may be absent. */
static pgb_status check_requests(const struct binder *binder)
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
                          role_names[role].option);
    }
    return PGB_OK;
}

static pgb_status bind_columns(struct binder *binder, const struct pgb_columns *like)
{
    struct pgb_binding *binding = binder->binding;
    if (binder->options->label)
        PGB_TRY(pgb_header_list_labels(&binder->header, binder->options->label,
                                       binder->labelled ? like : NULL, &binder->requests.labels,
                                       binder->error));
    PGB_TRY(pgb_list_requests(&binder->requests, binder->options, like, binder->error));
    PGB_TRY(PGB_NEW(binding->uses, binding->width, binder->error));
    for (uint32_t cell = 0; cell < binding->width; cell++)
        if (elements_of(binder, cell).count > 0)
            binding->uses[cell].role = PGB_ROLE_DROPPED;
    if (binder->header.has_names)
        PGB_TRY(copy_names(binder));
    binding->names_presumed = binder->header.presumed;
    if (!like)
        PGB_TRY(bind_new_table(binder));
    else if (binding->names && pgb_columns_are_named(like))
        PGB_TRY(bind_by_name(binder, like));
    else
        PGB_TRY(bind_by_position(binder, like));
    return check_requests(binder);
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
        .is_like_model = input->is_like_model && !input->only_scores,
        .error = error,
    };
    /* A binary format has a header if any column name is not empty. */
    struct pgb_params params = *input->params;
    if (first->typed && params.header != PGB_HEADER_NO)
        params.header =
            first->starts[binding->width] > binding->width ? PGB_HEADER_YES : PGB_HEADER_NO;
    if (!like && params.header != PGB_HEADER_YES && input->params->header == PGB_HEADER_YES)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{header=yes} cannot take effect, because the columns of %s have no "
                        "names; leave it out, and give columns by index",
                        first->source);
    pgb_status status = pgb_header_open(&binder.header, first, &params, like, error);
    if (status == PGB_OK)
        status = bind_columns(&binder, like);
    pgb_requests_close(&binder.requests);
    pgb_header_close(&binder.header);
    return status;
}
