/* Bringing a data set's margins up to date with the model. */
#ifndef PGB_TRAIN_UPDATE_H
#define PGB_TRAIN_UPDATE_H

#include "train/routes.h"

/* Sends the trees that `data` has not had, after the base scores if it has had nothing, and gives
 * the update that applies them. If they take several loads, it applies all but the last itself. */
pgb_status pgb_catch_up(struct pgb_routes *routes, const struct pgb_model *model,
                        struct pgb_stream *data, struct pgb_update *update, pgb_error *error);

/* A pass whose pages come with their data and current margins, and may have the planes in `writes`
 * written. With no `update`, the margins are current already. It is released and ended as any
 * other. */
void pgb_begin_updating(struct pgb_stream *stream, const struct pgb_update *update, unsigned writes,
                        pgb_error *error);
bool pgb_acquire_updated(struct pgb_stream *stream, const struct pgb_update *update,
                         struct pgb_rows *page);

#endif
