/* The chosen setting, in a sentence and as a command for a shell. */
#include <ctype.h>
#include <math.h>

#include "report.h"

const char *verdict_text(const struct sweep *sweep, struct arena *arena)
{
    const struct setting *choice = sweep->choice;
    const struct setting *reference = sweep->reference;
    if (!choice)
        return format(arena, "No baseline has finished%s, so no setting is chosen.",
                      sweep->metrics ? " with a finite metric" : "");
    const char *label = setting_label(sweep, reference, arena);
    const char *own = strchr(label, ',');
    const char *mark = own ? format(arena, "the best baseline (%s)", own + 2) : "the baseline";
    if (choice == reference)
        return format(arena, "No faster setting is within %g%% of %s.", 100 * sweep->tolerance,
                      mark);
    const double worse = shortfall(sweep, choice, reference);
    const char *change =
        worse == 0 ? "the same"
                   : format(arena, "%.2f%% %s", 100 * fabs(worse), worse < 0 ? "better" : "worse");
    return format(arena,
                  "Fastest within %g%% of %s: %s.\nIt is %.1f times as fast, and its %s is %s.",
                  100 * sweep->tolerance, mark, setting_label(sweep, choice, arena),
                  reference->summary.seconds.mean / choice->summary.seconds.mean,
                  deciding_metric(sweep), change);
}

static void put_word(FILE *to, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-./:,@";
    if (*word && !word[strspn(word, plain)]) {
        fputs(word, to);
        return;
    }
    fputc('\'', to);
    for (const unsigned char *byte = (const unsigned char *)word; *byte; byte++) {
        if (*byte == '\'')
            fputs("'\\''", to);
        else
            fprintf(to, iscntrl(*byte) ? "'$'\\x%02x''" : "%c", *byte);
    }
    fputc('\'', to);
}

/* A switch's value, and one that looks like an option, must follow '='. */
static void put_option(FILE *to, const char *flag, const char *value, bool is_switch)
{
    fprintf(to, " %s%c", flag, is_switch || *value == '-' ? '=' : ' ');
    put_word(to, value);
}

const char *train_command(const struct sweep *sweep, struct arena *arena)
{
    const struct call *call = sweep->call;
    const struct list *valid = &call->options[OPTION_VALID];
    const struct setting *choice = sweep->choice;
    struct text command;
    FILE *to = start_text(&command);
    put_word(to, program_invocation_name);
    fputs(" train", to);
    for (size_t i = 0; i < call->operands.count; i++) {
        fputs(*call->operands.items[i] == '-' ? " ./" : " ", to);
        put_word(to, call->operands.items[i]);
    }
    for (size_t i = 0; i < valid->count; i++)
        put_option(to, "--valid", valid->items[i], false);
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const size_t axis = axis_at(sweep, place);
        const pgb_param_info *param = &sweep->axes[axis].param;
        /* What auto takes depends on the memory that is free. */
        const struct short_text rate = number_text(rate_of(choice));
        if (needs_option(sweep, choice, axis))
            put_option(to, flag_text(param->name).text,
                       axis == AXIS_SUBSAMPLE ? rate.text : choice->values[axis], param->is_switch);
    }
    if (!same_text(choice->summary.first->seed, sweep->seeds.unset))
        put_option(to, "--seed", choice->summary.first->seed, false);
    put_option(to, "-o", format(arena, "%s/model.json", sweep->folder), false);
    return finish_text(&command, arena);
}
