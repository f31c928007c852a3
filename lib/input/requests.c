/* Lists the columns to look for in a file besides its features, such as the labels and the weight.
 * An option names each, or else the training data had it. */
#include "input/requests.h"

#include "base/text.h"

static pgb_status add_request(struct pgb_requests *requests, struct pgb_column_use use,
                              const char *asked, const struct pgb_columns *like, pgb_error *error)
{
    const struct pgb_column *remembered = like ? pgb_role_column(like, use) : NULL;
    const bool optional = !pgb_is_label_role(use.role) && use.role != PGB_ROLE_BASE_MARGIN;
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

static pgb_status request_base_margins(struct pgb_requests *requests, const char *option,
                                       const struct pgb_columns *like, pgb_error *error)
{
    const uint32_t remembered = like ? like->base_margin_count : 0;
    PGB_TRY(pgb_copy_text(&requests->base_margin, option, error));
    struct pgb_column_use use = {PGB_ROLE_BASE_MARGIN, 0};
    for (char *rest = requests->base_margin; option ? rest != NULL : use.index < remembered;
         use.index++)
        PGB_TRY(add_request(requests, use, pgb_next_name(&rest), like, error));
    if (remembered > 0 && use.index != remembered)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{base_margin} names %u column%s, and the training data had %u; name one "
                        "for each output",
                        use.index, use.index == 1 ? "" : "s", remembered);
    return PGB_OK;
}

/* Requests the labels that `label` lists, or else those of `like`. */
static pgb_status request_labels(struct pgb_requests *requests, const struct pgb_columns *like,
                                 pgb_error *error)
{
    const struct pgb_levels *asked = &requests->labels;
    const uint32_t count = asked->count || !like ? asked->count : pgb_label_count(like);
    for (struct pgb_column_use use = {count > 1 ? PGB_ROLE_TARGET : PGB_ROLE_LABEL, 0};
         use.index < count; use.index++)
        PGB_TRY(
            add_request(requests, use, asked->count ? asked->texts[use.index] : NULL, like, error));
    return PGB_OK;
}

pgb_status pgb_list_requests(struct pgb_requests *requests, const struct pgb_texts *options,
                             const struct pgb_columns *like, pgb_error *error)
{
    const char *const asked[] = {
        [PGB_ROLE_WEIGHT] = options->weight,
        [PGB_ROLE_UPPER_LABEL] = options->label_upper_bound,
        [PGB_ROLE_GROUP] = options->group,
    };
    PGB_TRY(request_labels(requests, like, error));
    for (enum pgb_role role = PGB_ROLE_WEIGHT; role < PGB_COUNT_OF(asked); role++)
        PGB_TRY(add_request(requests, (struct pgb_column_use){role, 0}, asked[role], like, error));
    PGB_TRY(request_base_margins(requests, options->base_margin, like, error));
    PGB_TRY(pgb_copy_text(&requests->drop, options->drop, error));
    const struct pgb_column_use dropped = {PGB_ROLE_DROPPED, 0};
    for (char *rest = requests->drop; rest;)
        PGB_TRY(add_request(requests, dropped, pgb_next_name(&rest), like, error));
    PGB_TRY(pgb_copy_text(&requests->id, options->id, error));
    const struct pgb_column_use id = {PGB_ROLE_ID, 0};
    for (char *rest = requests->id; rest;)
        PGB_TRY(add_request(requests, id, pgb_next_name(&rest), like, error));
    return PGB_OK;
}

void pgb_requests_close(struct pgb_requests *requests)
{
    free(requests->items);
    pgb_levels_close(&requests->labels);
    free(requests->base_margin);
    free(requests->drop);
    free(requests->id);
}
