/* Leaves features out of a data set, and gives it other labels or weights, without packing again.
 */
#include "api/select.h"

#include "ingest/pack.h"
#include "input/shards.h"
#include "pagefile/features.h"
#include "view/index.h"
#include "view/kept_cells.h"
#include "view/relabel.h"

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
    bool is_new = false;
    PGB_TRY(pgb_has_new_columns(params, file, &is_new, error));
    if (is_new)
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
        pgb_is_single_rank(params->comm) && shards->count == 1 && !shards->borrowed;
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

/* Holds the texts that inherit_labels gives to the parameters. */
struct column_names {
    char *label; /* the caller frees this */
    char weight[16];
};

/* Makes `params` name the labels and the weight of `columns`, where it names none. */
static pgb_status inherit_labels(struct pgb_params *params, const struct pgb_columns *columns,
                                 struct column_names *room, pgb_error *error)
{
    const struct pgb_column *weight = &columns->weight;
    snprintf(room->weight, sizeof room->weight, "%u", weight->position);
    if (!params->text.weight)
        params->text.weight =
            weight->name || weight->position == PGB_NO_COLUMN ? weight->name : room->weight;
    if (params->text.label)
        return PGB_OK;
    PGB_TRY(pgb_spell_labels(columns, &room->label, error));
    params->text.label = room->label;
    return PGB_OK;
}

/* Scores against other columns than were learned would look like any others. Another number of
 * labels is left for the objective to refuse. */
static pgb_status require_same_label(const pgb_data *data, const struct pgb_columns *trained,
                                     pgb_error *error)
{
    const struct pgb_columns *columns = &data->pagefile.schema.columns;
    for (uint32_t i = 0; i < pgb_min(pgb_label_count(columns), pgb_label_count(trained)); i++) {
        const char *label = pgb_label_column(columns, i)->name;
        const char *learned = pgb_label_column(trained, i)->name;
        if (label && learned && strcmp(label, learned) != 0)
            return PGB_FAIL(
                error, PGB_ERROR_DATA,
                "the label in training is '%.200s', but that of %s is '%.200s'; pack the table "
                "with the first as its @{label}, or in @{keep}",
                learned, data->pagefile.file.name, label);
    }
    return PGB_OK;
}

pgb_status pgb_select_labels(const pgb_params *given, const pgb_data *like, pgb_data **data,
                             pgb_error *error)
{
    struct pgb_params params = *given;
    struct column_names room = {0};
    const struct pgb_columns *trained = like && like->base ? training_columns(like) : NULL;
    bool is_new = false;
    pgb_status status = trained ? inherit_labels(&params, trained, &room, error) : PGB_OK;
    if (status == PGB_OK)
        status = pgb_has_new_columns(&params, &(*data)->pagefile, &is_new, error);
    if (status == PGB_OK && is_new)
        status = make_view(&params, data, error);
    free(room.label);
    return status == PGB_OK && trained ? require_same_label(*data, trained, error) : status;
}

static pgb_status reopen(const pgb_params *params, const pgb_data *data,
                         const struct pgb_columns *wanted, const pgb_data *like,
                         pgb_data **selected, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*selected, 1, error));
    PGB_TRY(pgb_borrow_shards(&(*selected)->shards, data, error));
    uint8_t *mask = NULL;
    if (data->pagefile.join.features && !wanted) {
        const size_t bytes = pgb_feature_mask_bytes(&data->shards.items->file.schema);
        PGB_TRY(PGB_NEW(mask, bytes, error));
        memcpy(mask, data->pagefile.join.features, bytes);
    }
    const pgb_status status = join(params, wanted, true, &mask, *selected, error);
    free(mask);
    PGB_TRY(status);
    return pgb_select_labels(params, like, selected, error);
}

/* Opens the page files of `data` again, with its own choices and those of `given`. It has the
 * features of `wanted`, unless that is NULL. */
static pgb_status select_again(const pgb_params *given, const pgb_data *data,
                               const struct pgb_columns *wanted, const pgb_data *like,
                               pgb_data **selected, pgb_error *error)
{
    struct pgb_params params = *given;
    struct column_names room = {0};
    pgb_status status = PGB_OK;
    if (data->base && !(like && like->base))
        status = inherit_labels(&params, &data->pagefile.schema.columns, &room, error);
    params.skip_unlabelled |= data->base && data->pagefile.rows < data->base->pagefile.rows;
    if (status == PGB_OK)
        status = reopen(&params, data->base ? data->base : data, wanted, like, selected, error);
    free(room.label);
    return status;
}

pgb_status pgb_select_as_trained(const pgb_params *given, const pgb_data *data,
                                 const struct pgb_columns *trained, pgb_data **selected,
                                 pgb_error *error)
{
    struct pgb_params params = *given;
    char *learned = NULL;
    pgb_status status = trained->label.name ? pgb_spell_labels(trained, &learned, error) : PGB_OK;
    params.text.label = given->text.label ? given->text.label : learned;
    params.text.weight = given->text.weight ? given->text.weight : trained->weight.name;
    if (status == PGB_OK)
        status = select_again(&params, data, trained, NULL, selected, error);
    free(learned);
    PGB_TRY(status);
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
    if (data->pagefile.join.processes > 1 || !pgb_is_single_rank(params->comm))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "select the columns of each process's own data, without a team, and then "
                        "share it");
    pgb_status status = select_again(params, data, training_columns(like), like, selected, error);
    if (status == PGB_OK && !like)
        status = pgb_check_packed_options(params, *selected, error);
    return pgb_free_data_on_failure(selected, status);
}
