/* The public call that describes a table in files without packing it, so it needs no label. */
#include "input/input.h"

struct survey {
    const pgb_params *params;
    pgb_name_fn *visit;
    void *context;
    uint64_t *rows;
    bool is_done; /* the reading was ended on purpose, after the header */
};

static pgb_status list_features(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct survey *survey = context;
    if (columns->libsvm.is_libsvm)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "LIBSVM text has no columns to list; open it with pgb_data_open");
    for (uint32_t feature = 0; survey->visit && feature < columns->feature_count; feature++) {
        const char *name = columns->features[feature].name;
        if (survey->visit(survey->context, name ? name : "") != 0)
            return PGB_FAIL(error, PGB_ERROR_CANCELLED, "the callback ended the listing");
    }
    survey->is_done = !survey->rows;
    return survey->is_done ? PGB_ERROR_CANCELLED : PGB_OK;
}

static pgb_status count_rows(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    const struct survey *survey = context;
    *survey->rows += batch->rows;
    return PGB_OK;
}

static uint64_t spare_bytes(void *context)
{
    const struct survey *survey = context;
    const uint64_t budget = pgb_params_host_budget(survey->params);
    return budget - pgb_min(budget, PGB_INPUT_BYTES + budget / PGB_LEVELS_SHARE);
}

pgb_status pgb_source_describe(const pgb_params *params, const pgb_source *given,
                               pgb_name_fn *visit, void *context, uint64_t *rows, pgb_error *error)
{
    pgb_source source;
    PGB_TRY(pgb_source_check(given, &source, error));
    if (rows)
        *rows = 0;
    /* The notes would be about a way of reading the columns that no job uses. */
    struct pgb_params quiet = *params;
    quiet.log = (struct pgb_log){0};
    struct survey survey = {params, visit, context, rows, false};
    const struct pgb_input input = {
        .params = &quiet,
        .sink = {.begin = list_features,
                 .take = count_rows,
                 .spare_bytes = spare_bytes,
                 .takes_arrays = true,
                 .context = &survey},
    };
    const pgb_status status = pgb_read_source(&input, &source, error);
    return survey.is_done ? PGB_OK : status;
}
