/* The eval and cv commands. */
#include "cli.h"

pgb_status run_eval(const struct call *call, pgb_error *error)
{
    const pgb_source source = source_of(call->operands.items + 1, call->operands.count - 1);
    pgb_model *model = NULL;
    pgb_data *like = NULL;
    pgb_data *data = NULL;
    pgb_status status = pgb_model_load(call->params, call->operands.items[0], &model, error);
    if (status == PGB_OK)
        status = pgb_data_like_model(model, &like, error);
    /* Packing may use the whole budget, so the model is loaded again afterwards. */
    pgb_model_free(model);
    model = NULL;
    if (status == PGB_OK)
        status = pgb_data_open(call->params, &source, like, &data, error);
    pgb_data_free(like);
    erase_progress();
    if (status == PGB_OK)
        status = pgb_model_load(call->params, call->operands.items[0], &model, error);
    if (status == PGB_OK)
        status = pgb_evaluate_csv(call->params, model, data, option_value(call, OPTION_OUT), error);
    pgb_model_free(model);
    pgb_data_free(data);
    return status;
}

static int show_round(void *context, const pgb_progress *progress)
{
    struct training_display *display = context;
    if (progress->rounds_done == 1)
        display->first_round = 0; /* other folds have started */
    show_training(display, progress);
    return 0;
}

pgb_status run_cv(const struct call *call, pgb_error *error)
{
    const char *predictions = option_value(call, OPTION_PREDICTIONS);
    struct training_display display = {.title = "", .keeps_last_line = true};
    struct datasets datasets = {0};
    pgb_cv *cv = NULL;
    pgb_status status = predictions ? pgb_check_prediction_format(predictions, error) : PGB_OK;
    /* The ids are written from kept columns, which a table is told to keep. */
    if (status == PGB_OK && predictions && param_value(call, "id"))
        status = pgb_params_set(call->params, "keep", param_value(call, "id"), error);
    if (status == PGB_OK)
        status = open_datasets(call, call->params, &datasets, error);
    if (status == PGB_OK)
        status = pgb_cross_validate(call->params, datasets.items[0],
                                    is_quiet(call) ? NULL : show_round, &display, &cv, error);
    erase_progress();
    if (status == PGB_OK)
        status = pgb_cv_write_scores(cv, option_value(call, OPTION_OUT), error);
    if (status == PGB_OK && predictions)
        status = pgb_cv_write_predictions(cv, call->params, predictions, error);
    pgb_cv_free(cv);
    close_datasets(&datasets);
    return status;
}
