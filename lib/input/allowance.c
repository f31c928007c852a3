/* Asks the sink what the host budget has left. */
#include "input/allowance.h"

#include "base/number.h"

uint64_t pgb_input_spare_bytes(const struct pgb_input *input)
{
    const struct pgb_sink *sink = &input->sink;
    return sink->spare_bytes ? sink->spare_bytes(sink->context) : 0;
}

pgb_status pgb_input_afford(const struct pgb_input *input, uint64_t bytes, const char *what,
                            const char *name, pgb_error *error)
{
    return bytes <= pgb_input_spare_bytes(input)
               ? PGB_OK
               : pgb_input_refuse(input, bytes, what, name, error);
}

pgb_status pgb_input_refuse(const struct pgb_input *input, uint64_t bytes, const char *what,
                            const char *name, pgb_error *error)
{
    /* The sink's own buffers grow with the budget, and may take half of what is added. */
    const uint64_t budget_bytes = pgb_params_host_budget(input->params);
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s has no room for %s of %s, which takes %s; give "
                    "--host-memory %s",
                    pgb_size_text(budget_bytes).text, what, name, pgb_size_text(bytes).text,
                    pgb_size_text(2 * (budget_bytes + bytes)).text);
}
