/* What the parameters and the output path mean for a page file. */
#include "binning/pack.h"

uint32_t pgb_pack_max_bin(const struct pgb_params *params)
{
    return params->max_bin ? (uint32_t)params->max_bin : PGB_BYTE_VALUES;
}

uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes)
{
    return params->page_size ? params->page_size : pgb_min(64 * PGB_MIB, budget_bytes / 8);
}

pgb_status pgb_refuse_option(const char *option, const struct pgb_pagefile *pagefile,
                             pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s cannot take effect, because %s is packed otherwise; leave the option out, "
                    "or pack the data again with it",
                    option, pagefile->file.name);
}

pgb_status pgb_check_max_bin(const pgb_params *params, const struct pgb_pagefile *pagefile,
                             pgb_error *error)
{
    if (params->max_bin && params->max_bin != pagefile->schema.max_bin)
        return pgb_refuse_option("--max-bin", pagefile, error);
    return PGB_OK;
}

pgb_status pgb_open_page_output(struct pgb_output *output, const char *path, pgb_error *error)
{
    PGB_TRY(pgb_output_open(output, path, error));
    if (!output->target)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "pages cannot go to a pipe or a device; name a file");
    return PGB_OK;
}
