/* The sampling methods, one descriptor each. A method is a way to score rows: its formula is a case
 * of pgb_row_score in math/priority.h, and everything else about it is here. */
#include "sample/sampler.h"

static void init_goss(struct pgb_reservoir *reservoir, const struct pgb_params *params,
                      const struct pgb_stream *data)
{
    reservoir->keeps_top_rows = true;
    reservoir->top_rows = reservoir->size / 2;
    if (pgb_params_given(params, "top_rate"))
        reservoir->top_rows =
            pgb_min((uint64_t)(params->top_rate * (double)data->prefetcher.file->rows + 0.5),
                    reservoir->size - 1);
}

static pgb_status check_goss(const struct pgb_params *params, pgb_error *error)
{
    if (pgb_params_given(params, "top_rate") &&
        (pgb_params_is_auto(params, "subsample") || params->top_rate >= params->subsample))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{top_rate} is a part of the sample, so @{subsample} must be a larger "
                        "number; change either, or leave @{top_rate} out for half of the sample");
    return PGB_OK;
}

const struct pgb_sampling_method pgb_sampling_methods[PGB_SAMPLING_METHODS] = {
    [PGB_SAMPLE_BY_GRADIENT] = {.name = "gradient",
                                .param = "hessian_weight",
                                .score_has_gradient_unit = true},
    [PGB_SAMPLE_UNIFORMLY] = {.name = "uniform"},
    [PGB_SAMPLE_GOSS] = {.name = "goss",
                         .param = "top_rate",
                         .check = check_goss,
                         .init = init_goss},
};

const char *pgb_sampler_name(int index)
{
    return index < PGB_SAMPLING_METHODS ? pgb_sampling_methods[index].name : NULL;
}

pgb_status pgb_check_sampling_method(const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_sampling_method *chosen = &pgb_sampling_methods[params->sampler];
    for (int index = 0; index < PGB_SAMPLING_METHODS; index++) {
        const struct pgb_sampling_method *method = &pgb_sampling_methods[index];
        if (method != chosen && method->param && pgb_params_given(params, method->param))
            pgb_note(&params->log, "@{%s} has no effect without @{sampler=%s}", method->param,
                     method->name);
    }
    return chosen->check ? chosen->check(params, error) : PGB_OK;
}
