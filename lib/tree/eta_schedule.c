/* Parses a learning-rate schedule into steps, and looks up a tree's rate. */
#include "tree/eta_schedule.h"

#include <float.h>

#include "base/number.h"
#include "base/text.h"

static pgb_status add_step(struct pgb_eta_schedule *schedule, struct pgb_eta_step step,
                           pgb_error *error)
{
    schedule->count -= schedule->count > 0 && step.round == 0;
    PGB_TRY(
        pgb_grow(&schedule->steps, &schedule->capacity, schedule->count + 1, sizeof step, error));
    schedule->steps[schedule->count++] = step;
    return PGB_OK;
}

/* Parses ETA or ROUND:ETA. `step->round` is the earliest that the item may have, and its default.
 */
static bool parse_step(struct pgb_text item, struct pgb_eta_step *step)
{
    const uint64_t earliest = step->round;
    const char *colon = memchr(item.bytes, ':', item.length);
    const char *rest = colon ? colon + 1 : item.bytes;
    const struct pgb_text round = pgb_trim(item.bytes, colon ? (size_t)(colon - item.bytes) : 0);
    const struct pgb_text eta = pgb_trim(rest, item.length - (size_t)(rest - item.bytes));
    return (!colon || pgb_parse_count(round.bytes, round.length, &step->round)) &&
           step->round >= earliest && step->round <= INT32_MAX &&
           pgb_parse_double(eta.bytes, eta.length, &step->eta) && step->eta >= 0 &&
           step->eta <= (double)FLT_MAX;
}

pgb_status pgb_eta_schedule_open(struct pgb_eta_schedule *schedule, struct pgb_params *params,
                                 uint64_t trees_before, pgb_error *error)
{
    struct pgb_eta_step step = {.eta = params->eta};
    schedule->trees_before = trees_before;
    PGB_TRY(add_step(schedule, step, error));
    for (const char *text = params->text.eta_schedule; text; step.round++) {
        const struct pgb_text item = {text, strcspn(text, ",")};
        if (!parse_step(item, &step))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{eta_schedule} has '%.*s'; give rates of 0 or more for rising "
                            "rounds, as in 0:0.3,100:0.05",
                            (int)pgb_min(item.length, 60), item.bytes);
        PGB_TRY(add_step(schedule, step, error));
        text = text[item.length] ? text + item.length + 1 : NULL;
    }
    params->eta = 0;
    for (size_t i = 0; i < schedule->count; i++)
        params->eta = fmax(params->eta, schedule->steps[i].eta);
    return PGB_OK;
}

double pgb_scheduled_eta(const struct pgb_eta_schedule *schedule, const struct pgb_model *model,
                         uint64_t tree)
{
    const uint64_t own =
        pgb_max(model->trees_before + tree, schedule->trees_before) - schedule->trees_before;
    const uint64_t round = own / pgb_model_round_trees(model);
    const struct pgb_eta_step *step = schedule->steps;
    for (size_t count = schedule->count; count > 1; count -= count / 2)
        step += step[count / 2].round <= round ? count / 2 : 0;
    return step->eta;
}
