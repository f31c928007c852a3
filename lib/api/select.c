/* Leaves features out of a data set, and gives it other labels or weights, without packing again.
 */
#include "api/select.h"

#include "ingest/pack.h"
#include "input/shards.h"
#include "pagefile/features.h"
#include "view/index.h"
#include "view/relabel.h"

static bool has_new_columns(const pgb_params *params, const struct pgb_pagefile *file)
{
    return pgb_new_label(params, file) || pgb_new_weight(params, file);
}

static pgb_status choose_features(const pgb_params *params, const pgb_data *like,
                                  const struct pgb_pagefile *file, uint8_t **selected,
                                  pgb_error *error)
{
    if (has_new_columns(params, file))
        PGB_TRY(pgb_require_one_process(params, "a kept @{label} or @{weight}", error));
    if (like && !pgb_is_model(like))
        return pgb_match_features(file, &like->pagefile.schema.columns, selected, error);
    PGB_TRY(pgb_drop_features(file, params->text.drop, selected, error));
    return pgb_drop_new_columns(params, file, selected, error);
}

/* A single file of this process's own is used directly, unless features are left out. A process may
 * have no shard, so the features are chosen from a first join of them all. `*selected` may leave
 * some out already, and then belongs to the data. */
static pgb_status join(const pgb_params *params, const pgb_data *like, bool selects,
                       uint8_t **selected, pgb_data *data, pgb_error *error)
{
    struct pgb_shards *shards = &data->shards;
    const bool is_alone =
        pgb_is_single_process(params->comm) && shards->count == 1 && !shards->borrowed;
    if (!is_alone)
        PGB_TRY(pgb_shards_join(shards, params->comm, &data->pagefile, error));
    if (selects)
        PGB_TRY(choose_features(params, like, is_alone ? &shards->items->file : &data->pagefile,
                                selected, error));
    if (*selected) {
        pgb_pagefile_close(&data->pagefile);
        data->pagefile.join.features = *selected;
        *selected = NULL;
        return pgb_shards_join(shards, params->comm, &data->pagefile, error);
    }
    if (is_alone) {
        data->pagefile = shards->items[--shards->count].file;
        pgb_shards_close(shards);
    }
    return PGB_OK;
}

pgb_status pgb_join_selected(const pgb_params *params, const pgb_data *like, bool selects,
                             pgb_data *data, pgb_error *error)
{
    uint8_t *selected = NULL;
    const pgb_status status = join(params, like, selects, &selected, data, error);
    free(selected);
    return status;
}

pgb_status pgb_borrow_shards(struct pgb_shards *shards, const pgb_data *data, pgb_error *error)
{
    shards->borrowed = true;
    for (size_t i = 0; i < pgb_max(data->shards.count, 1); i++) {
        struct pgb_shard copy = {.file = data->shards.count ? data->shards.items[i].file
                                                            : data->pagefile};
        PGB_TRY(pgb_shards_add(shards, &copy, error));
    }
    return PGB_OK;
}

pgb_status pgb_select_labels(const pgb_params *params, pgb_data **data, pgb_error *error)
{
    if (!has_new_columns(params, &(*data)->pagefile))
        return PGB_OK;
    pgb_data *view = NULL;
    PGB_TRY(PGB_NEW(view, 1, error));
    view->base = *data;
    *data = view;
    PGB_TRY(PGB_NEW(view->relabeling, 1, error));
    return pgb_relabel(view->relabeling, params, &view->base->pagefile, &view->pagefile, error);
}

/* Opens the page files of `data` again, with its own choices and those of `params`. */
static pgb_status select_again(const pgb_params *given, const pgb_data *data, const pgb_data *like,
                               pgb_data **selected, pgb_error *error)
{
    struct pgb_params params = *given;
    const struct pgb_columns *columns = &data->pagefile.schema.columns;
    char positions[2][16];
    snprintf(positions[0], sizeof positions[0], "%u", columns->label.position);
    snprintf(positions[1], sizeof positions[1], "%u", columns->weight.position);
    if (data->base && !params.text.label) {
        params.text.label = columns->label.name ? columns->label.name : positions[0];
        params.skip_unlabelled |= data->pagefile.rows < data->base->pagefile.rows;
    }
    if (data->base && !params.text.weight && pgb_columns_have_weight(columns))
        params.text.weight = columns->weight.name ? columns->weight.name : positions[1];
    data = data->base ? data->base : data;

    PGB_TRY(PGB_NEW(*selected, 1, error));
    PGB_TRY(pgb_borrow_shards(&(*selected)->shards, data, error));
    uint8_t *mask = NULL;
    if (data->pagefile.join.features && !like) {
        const size_t bytes = pgb_feature_mask_bytes(&data->shards.items->file.schema);
        PGB_TRY(PGB_NEW(mask, bytes, error));
        memcpy(mask, data->pagefile.join.features, bytes);
    }
    const pgb_status status = join(&params, like, true, &mask, *selected, error);
    free(mask);
    PGB_TRY(status);
    PGB_TRY(pgb_select_labels(&params, selected, error));
    return pgb_check_options(&params, &(*selected)->pagefile, error);
}

pgb_status pgb_data_select(const pgb_params *params, const pgb_data *data, const pgb_data *like,
                           pgb_data **selected, pgb_error *error)
{
    *selected = NULL;
    PGB_TRY(pgb_require_rows(data, error));
    if (data->pagefile.join.processes > 1 || !pgb_is_single_process(params->comm))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "select the columns of each process's own data, without a team, and then "
                        "share it");
    const pgb_status status =
        select_again(params, data, pgb_is_model(like) ? NULL : like, selected, error);
    if (status != PGB_OK) {
        pgb_data_free(*selected);
        *selected = NULL;
    }
    return status;
}
