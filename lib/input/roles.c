/* The roles' names, and the list of those that a file must fill. */
#include "input/roles.h"

#include <string.h>

#include "base/names.h"

static const struct {
    const char *option;
    const char *noun;
} words[] = {
    [PGB_ROLE_FEATURE] = {"a feature", "feature"},
    [PGB_ROLE_LABEL] = {"--label", "label"},
    [PGB_ROLE_WEIGHT] = {"--weight", "weight"},
    [PGB_ROLE_UPPER_LABEL] = {"--label-upper-bound", "upper bound"},
    [PGB_ROLE_GROUP] = {"--group", "query id"},
    [PGB_ROLE_ID] = {"--id", "id"},
    [PGB_ROLE_BASE_MARGIN] = {"--base-margin", "base margin"},
    [PGB_ROLE_DROPPED] = {"--drop", "dropped column"},
};

const char *pgb_role_option(enum pgb_role role)
{
    return words[role].option;
}

const char *pgb_role_noun(enum pgb_role role)
{
    return words[role].noun;
}

static const struct pgb_column *find_column(const struct pgb_columns *columns, struct pgb_use use)
{
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return &columns->features[use.index];
    case PGB_ROLE_LABEL:
        return &columns->label;
    case PGB_ROLE_WEIGHT:
        return &columns->weight;
    case PGB_ROLE_UPPER_LABEL:
        return &columns->upper_label;
    case PGB_ROLE_GROUP:
        return &columns->group;
    case PGB_ROLE_ID:
        return &columns->id;
    case PGB_ROLE_BASE_MARGIN:
        return use.index < columns->base_margin_count ? &columns->base_margins[use.index] : NULL;
    default:
        return NULL;
    }
}

struct pgb_column *pgb_role_column(const struct pgb_columns *columns, struct pgb_use use)
{
    return (struct pgb_column *)find_column(columns, use);
}

static pgb_status add(struct pgb_requests *requests, struct pgb_use use, const char *asked,
                      const struct pgb_columns *like, pgb_error *error)
{
    const struct pgb_column *remembered =
        like && use.role != PGB_ROLE_ID ? find_column(like, use) : NULL;
    const bool optional = use.role != PGB_ROLE_LABEL && use.role != PGB_ROLE_BASE_MARGIN;
    if (remembered && optional && remembered->position == PGB_NO_COLUMN)
        remembered = NULL;
    if (!asked && !remembered)
        return PGB_OK;
    PGB_TRY(pgb_grow(&requests->items, &requests->capacity, requests->count + 1,
                     sizeof *requests->items, error));
    requests->items[requests->count++] =
        (struct pgb_request){use, asked, remembered, PGB_NO_COLUMN};
    return PGB_OK;
}

static pgb_status add_base_margins(struct pgb_requests *requests, const char *option,
                                   const struct pgb_columns *like, pgb_error *error)
{
    const uint32_t remembered = like ? like->base_margin_count : 0;
    if (option)
        PGB_TRY(pgb_set_text(&requests->base_margin, option, strlen(option), error));
    struct pgb_use use = {PGB_ROLE_BASE_MARGIN, 0};
    for (char *rest = requests->base_margin; option ? rest != NULL : use.index < remembered;
         use.index++)
        PGB_TRY(add(requests, use, pgb_next_name(&rest), like, error));
    if (remembered > 0 && use.index != remembered)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--base-margin names %u column%s, and the training data had %u; name one "
                        "for each output",
                        use.index, use.index == 1 ? "" : "s", remembered);
    return PGB_OK;
}

pgb_status pgb_requests_list(struct pgb_requests *requests, const struct pgb_texts *options,
                             const struct pgb_columns *like, pgb_error *error)
{
    const char *const asked[] = {
        [PGB_ROLE_LABEL] = options->label,
        [PGB_ROLE_WEIGHT] = options->weight,
        [PGB_ROLE_UPPER_LABEL] = options->label_upper_bound,
        [PGB_ROLE_GROUP] = options->group,
        [PGB_ROLE_ID] = options->id,
    };
    for (enum pgb_role role = PGB_ROLE_LABEL; role < PGB_COUNT_OF(asked); role++)
        PGB_TRY(add(requests, (struct pgb_use){role, 0}, asked[role], like, error));
    PGB_TRY(add_base_margins(requests, options->base_margin, like, error));
    if (options->drop)
        PGB_TRY(pgb_set_text(&requests->drop, options->drop, strlen(options->drop), error));
    const struct pgb_use dropped = {PGB_ROLE_DROPPED, 0};
    for (char *rest = requests->drop; rest;)
        PGB_TRY(add(requests, dropped, pgb_next_name(&rest), like, error));
    return PGB_OK;
}

void pgb_requests_close(struct pgb_requests *requests)
{
    free(requests->items);
    free(requests->base_margin);
    free(requests->drop);
    *requests = (struct pgb_requests){0};
}
