/* Leaves features out of a data set, and gives it other labels or weights, without packing again.
 */
#include "api/select.h"

#include "ingest/pack.h"
#include "input/shards.h"
#include "pagefile/features.h"
#include "view/index.h"
#include "view/kept_cells.h"
#include "view/relabel.h"

static bool has_new_columns(const pgb_params *params, const struct pgb_pagefile *file)
{
    return pgb_new_label(params, file) || pgb_new_weight(params, file);
}

/* Data that continues a model has to name the features that it leaves out, so a model gives none.
 */
static const struct pgb_columns *training_columns(const pgb_data *like)
{
    return like && !pgb_is_model(like) ? &like->pagefile.schema.columns : NULL;
}

static pgb_status choose_features(const pgb_params *params, const struct pgb_columns *like,
                                  const struct pgb_pagefile *file, uint8_t **selected,
                                  pgb_error *error)
{
    if (has_new_columns(params, file))
        PGB_TRY(pgb_require_one_process(params, "a kept @{label} or @{weight}", error));
    if (like)
        return pgb_match_features(file, like, selected, error);
    PGB_TRY(pgb_drop_features(file, params->text.drop, selected, error));
    return pgb_drop_new_columns(params, file, selected, error);
}

/* A single file of this process's own is used directly, unless features are left out. A process may
 * have no shard, so the features are chosen from a first join of them all. `*selected` may leave
 * some out already, and then belongs to the data. */
static pgb_status join(const pgb_params *params, const struct pgb_columns *like, bool selects,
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
    const pgb_status status = join(params, training_columns(like), selects, &selected, data, error);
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

static pgb_status make_view(const pgb_params *params, pgb_data **data, pgb_error *error)
{
    pgb_data *view = NULL;
    PGB_TRY(PGB_NEW(view, 1, error));
    view->base = *data;
    *data = view;
    PGB_TRY(PGB_NEW(view->relabeling, 1, error));
    return pgb_relabel(view->relabeling, params, &view->base->pagefile, &view->pagefile, error);
}

/* Room for a column's position as text. */
struct column_names {
    char label[16];
    char weight[16];
};

static char *name_or_position(const struct pgb_column *column, char room[16])
{
    snprintf(room, 16, "%u", column->position);
    return column->name ? column->name : column->position == PGB_NO_COLUMN ? NULL : room;
}

/* Makes `params` name the label and the weight of `columns`, where it names none. */
static void inherit_labels(struct pgb_params *params, const struct pgb_columns *columns,
                           struct column_names *room)
{
    if (!params->text.label)
        params->text.label = name_or_position(&columns->label, room->label);
    if (!params->text.weight)
        params->text.weight = name_or_position(&columns->weight, room->weight);
}

/* Scores against another column than was learned would look like any others. */
static pgb_status require_same_label(const pgb_data *data, const struct pgb_columns *trained,
                                     pgb_error *error)
{
    const char *label = data->pagefile.schema.columns.label.name;
    if (!label || !trained->label.name || strcmp(label, trained->label.name) == 0)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the label in training is '%.200s', but that of %s is '%.200s'; pack the table "
                    "with the first as its @{label}, or in @{keep}",
                    trained->label.name, data->pagefile.file.name, label);
}

pgb_status pgb_select_labels(const pgb_params *given, const pgb_data *like, pgb_data **data,
                             pgb_error *error)
{
    struct pgb_params params = *given;
    struct column_names room;
    const struct pgb_columns *trained = like && like->base ? training_columns(like) : NULL;
    if (trained)
        inherit_labels(&params, trained, &room);
    if (has_new_columns(&params, &(*data)->pagefile))
        PGB_TRY(make_view(&params, data, error));
    return trained ? require_same_label(*data, trained, error) : PGB_OK;
}

/* Opens the page files of `data` again, with its own choices and those of `given`. It has the
 * features of `wanted`, unless that is NULL. */
static pgb_status select_again(const pgb_params *given, const pgb_data *data,
                               const struct pgb_columns *wanted, const pgb_data *like,
                               pgb_data **selected, pgb_error *error)
{
    struct pgb_params params = *given;
    struct column_names room;
    if (data->base && !(like && like->base))
        inherit_labels(&params, &data->pagefile.schema.columns, &room);
    params.skip_unlabelled |= data->base && data->pagefile.rows < data->base->pagefile.rows;
    data = data->base ? data->base : data;

    PGB_TRY(PGB_NEW(*selected, 1, error));
    PGB_TRY(pgb_borrow_shards(&(*selected)->shards, data, error));
    uint8_t *mask = NULL;
    if (data->pagefile.join.features && !wanted) {
        const size_t bytes = pgb_feature_mask_bytes(&data->shards.items->file.schema);
        PGB_TRY(PGB_NEW(mask, bytes, error));
        memcpy(mask, data->pagefile.join.features, bytes);
    }
    const pgb_status status = join(&params, wanted, true, &mask, *selected, error);
    free(mask);
    PGB_TRY(status);
    return pgb_select_labels(&params, like, selected, error);
}

pgb_status pgb_select_as_trained(const pgb_params *given, const pgb_data *data,
                                 const struct pgb_columns *trained, pgb_data **selected,
                                 pgb_error *error)
{
    struct pgb_params params = *given;
    params.text.label = given->text.label ? given->text.label : trained->label.name;
    params.text.weight = given->text.weight ? given->text.weight : trained->weight.name;
    PGB_TRY(select_again(&params, data, trained, NULL, selected, error));
    return given->text.label ? PGB_OK : require_same_label(*selected, trained, error);
}

pgb_status pgb_check_packed_options(const pgb_params *params, const pgb_data *data,
                                    pgb_error *error)
{
    char *names = NULL;
    PGB_TRY(pgb_copy_text(&names, params->text.keep, error));
    pgb_status status = PGB_OK;
    for (char *rest = names; rest && status == PGB_OK;) {
        const char *name = pgb_next_name(&rest);
        if (!pgb_find_kept(pgb_base_file(&data->pagefile), name))
            status =
                PGB_FAIL(error, PGB_ERROR_USAGE,
                         "%s does not keep a column '%.200s'; pack the table with it in @{keep}",
                         data->pagefile.file.name, name);
    }
    free(names);
    PGB_TRY(status);
    return pgb_check_options(params, &data->pagefile, error);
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
    pgb_status status = select_again(params, data, training_columns(like), like, selected, error);
    if (status == PGB_OK && !like)
        status = pgb_check_packed_options(params, *selected, error);
    return pgb_free_data_on_failure(selected, status);
}
