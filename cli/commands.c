/* The commands. */
#include "cli.h"

static pgb_status run_synth(const struct call *call, pgb_error *error)
{
    return pgb_synth(call->params, option_value(call, OPTION_OUT), error);
}

static pgb_status run_plan(const struct call *call, pgb_error *error)
{
    if (call->operands.count == 0 && option_value(call, OPTION_VALID))
        return FAIL(error, PGB_ERROR_USAGE,
                    "--valid needs the training data's cuts; name that data, or leave it out");
    struct sets sets = {0};
    pgb_status status =
        call->operands.count > 0 ? open_sets(call, call->params, &sets, error) : PGB_OK;
    if (status == PGB_OK)
        status = pgb_forecast(call->params, (const pgb_data *const *)sets.items, sets.count,
                              option_value(call, OPTION_JSON) ? PGB_FORMAT_JSON : PGB_FORMAT_TEXT,
                              NULL, error);
    close_sets(&sets);
    return status;
}

static pgb_status run_predict(const struct call *call, pgb_error *error)
{
    pgb_model *model = NULL;
    pgb_predictor *predictor = NULL;
    const pgb_source source = source_of(call->operands.items + 1, call->operands.count - 1);
    pgb_status status = pgb_model_load(call->params, call->operands.items[0], &model, error);
    if (status == PGB_OK)
        status = pgb_predictor_create(call->params, model, &predictor, error);
    if (!option_value(call, OPTION_QUIET))
        let_all_speak(call->params);
    if (status == PGB_OK)
        status = pgb_predictor_write_csv(predictor, call->params, &source,
                                         option_value(call, OPTION_OUT), error);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    return status;
}

static pgb_status run_doctor(const struct call *call, pgb_error *error)
{
    size_t problems = 0;
    const pgb_status status = pgb_doctor(call->params, NULL, &problems, error);
    if (status != PGB_OK || problems == 0)
        return status;
    return FAIL(error, PGB_ERROR_DEVICE, "found %zu problem%s", problems, plural(problems));
}

const struct command COMMANDS[] = {
    {"pack", "INPUT... --label COL -o DATA.pgb",
     "Pack a table into a page file, and show how each column was read.", PGB_JOB_PACK, true, 1,
     SIZE_MAX, run_pack},
    {"train", "DATA... [--valid DATA] -o MODEL.json",
     "Train on page files, or on anything that pack reads.", PGB_JOB_TRAIN | JOB_ONE_RUN | JOB_TEAM,
     true, 1, SIZE_MAX, run_train},
    {"sweep", "DATA... --valid DATA [train's options, with lists] [--seeds N] -o FOLDER",
     "Train with every combination of the listed values, as in --subsample 0.1,0.3, and find the "
     "fastest that is as good as no sampling.",
     PGB_JOB_TRAIN | JOB_SWEEP, true, 1, SIZE_MAX, run_sweep},
    {"predict", "MODEL.json DATA... [-o OUT.csv]", "Write a prediction for each row, as CSV.",
     PGB_JOB_PREDICT | JOB_TEAM, false, 2, SIZE_MAX, run_predict},
    {"plan", "{DATA... | --rows N --features F} [train's options] [--json]",
     "Show the memory that train would take, and the smallest budgets. It writes no file.",
     PGB_JOB_TRAIN | PGB_JOB_PLAN | JOB_ONE_RUN, false, 0, SIZE_MAX, run_plan},
    {"info", "{DATA.pgb | MODEL.json [--tree N]}",
     "Describe a page file, or a model and the importance of its features.", PGB_JOB_INFO, false, 1,
     1, run_info},
    {"verify", "DATA.pgb...", "Read whole page files, and name each page that is damaged.",
     PGB_JOB_VERIFY, false, 1, SIZE_MAX, run_verify},
    {"doctor", "[--device DEVICE] [--scratch FOLDER]", "Check the driver, the GPUs and the disk.",
     PGB_JOB_DOCTOR, false, 0, 0, run_doctor},
    {"synth", "--rows N [--features F] -o OUT.{pgb,csv,tsv}", "Generate the reference workload.",
     PGB_JOB_SYNTH, true, 0, 0, run_synth},
    {0},
};
