/* Combines the axes into settings, each once, and each after its unsampled baseline. */
#include <xxhash.h>

#include "sweep.h"

enum {
    MOST_COMBINATIONS = 5000,
    MOST_RUNS = 100000,
};

/* The sampler that an option belongs to, or NULL if it suits any. */
static const char *const OWNERS[SAMPLING_AXES] = {
    [AXIS_TOP_RATE] = "goss", [AXIS_HESSIAN_WEIGHT] = "gradient"};

size_t axis_at(const struct sweep *sweep, size_t place)
{
    return sweep->axis_count - 1 - place;
}

static bool is_set(const struct sweep *sweep, const char *const *values, size_t axis)
{
    return values[axis] && !same_text(values[axis], sweep->axes[axis].unset);
}

/* One that was given with its default value is passed on, for the library to refuse if idle. */
bool needs_option(const struct sweep *sweep, const struct setting *setting, size_t axis)
{
    const char *value = setting->values[axis];
    return value && *value && (sweep->axes[axis].given || is_set(sweep, setting->values, axis));
}

bool axis_varies(const struct sweep *sweep, size_t axis)
{
    const struct axis *own = &sweep->axes[axis];
    return own->count > 1 || (axis < SAMPLING_AXES && !same_text(own->values[0].text, own->unset));
}

const char *setting_label(const struct sweep *sweep, const struct setting *setting,
                          struct arena *arena)
{
    const char *label = is_baseline(setting) ? "baseline" : "";
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const size_t axis = axis_at(sweep, place);
        const char *value = setting->values[axis];
        if (!value || !axis_varies(sweep, axis))
            continue;
        if (axis != AXIS_SAMPLER)
            value = format(arena, "%s %s", flag_text(sweep->axes[axis].param.name).text + 2,
                           *value ? value : "unset");
        label = format(arena, "%s%s%s", label, *label ? ", " : "", value);
    }
    return label;
}

/* The manifest vouches for what is not scalar, and so a file's path may change. */
static uint64_t identify(const struct sweep *sweep, const char *const *values)
{
    uint64_t id = 0;
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        const pgb_param_info *param = &sweep->axes[axis].param;
        if (param->is_scalar && is_set(sweep, values, axis))
            id ^= XXH64(values[axis], strlen(values[axis]),
                        XXH64(param->name, strlen(param->name), 0));
    }
    return id;
}

static struct setting *add_setting(struct sweep *sweep, const char **values, bool asked)
{
    const uint64_t id = identify(sweep, values);
    struct setting *setting = sweep->settings;
    while (setting < sweep->settings + sweep->setting_count && setting->id != id)
        setting++;
    if (setting == sweep->settings + sweep->setting_count) {
        sweep->setting_count++;
        *setting = (struct setting){.id = id, .baseline = setting};
        setting->values = allocate(sweep->arena, sweep->axis_count, sizeof *values);
        memcpy((void *)setting->values, (void *)values, sweep->axis_count * sizeof *values);
    }
    setting->asked |= asked;
    return setting;
}

/* `number` has a digit for each axis. `values` is room for one setting's. */
static void add_combination(struct sweep *sweep, size_t number, const char **values)
{
    const char *sampling[SAMPLING_AXES] = {0};
    bool asked = true;
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        const struct value *value = &sweep->axes[axis].values[number % sweep->axes[axis].count];
        number /= sweep->axes[axis].count;
        asked &= value->asked;
        values[axis] = NULL;
        *(axis < SAMPLING_AXES ? &sampling[axis] : &values[axis]) = value->text;
    }
    const struct setting *baseline = add_setting(sweep, values, asked);
    if (same_text(sampling[AXIS_SUBSAMPLE], "1"))
        return;
    for (size_t axis = 0; axis < SAMPLING_AXES; axis++)
        if (!OWNERS[axis] || same_text(OWNERS[axis], sampling[AXIS_SAMPLER]))
            values[axis] = sampling[axis];
    add_setting(sweep, values, asked)->baseline = baseline;
}

static bool is_used(const struct sweep *sweep, size_t axis)
{
    for (size_t i = 0; i < sweep->setting_count; i++)
        if (sweep->settings[i].asked && sweep->settings[i].values[axis])
            return true;
    return false;
}

static pgb_status check_all_used(const struct sweep *sweep, pgb_error *error)
{
    const bool samples = is_used(sweep, AXIS_SUBSAMPLE);
    /* As in `train`, any sampler may go with a --subsample of 1. */
    for (size_t axis = AXIS_SUBSAMPLE + 1; axis < SAMPLING_AXES; axis++)
        if (sweep->axes[axis].given && !is_used(sweep, axis) &&
            !(axis == AXIS_SAMPLER && sweep->axes[AXIS_SUBSAMPLE].given))
            return FAIL(
                error, PGB_ERROR_USAGE, "%s has no effect without %s%s; add that, or leave it out",
                flag_text(sweep->axes[axis].param.name).text,
                samples ? "--sampler " : "a --subsample below 1", samples ? OWNERS[axis] : "");
    return PGB_OK;
}

static void list_runs(struct sweep *sweep)
{
    const struct axis *seeds = &sweep->seeds;
    sweep->runs = allocate(sweep->arena, sweep->setting_count * seeds->count, sizeof *sweep->runs);
    for (size_t i = 0; i < sweep->setting_count; i++) {
        struct setting *setting = &sweep->settings[i];
        setting->runs = &sweep->runs[sweep->run_count];
        for (const struct value *seed = seeds->values; seed < seeds->values + seeds->count; seed++)
            sweep->runs[sweep->run_count++] =
                (struct run){.setting = setting,
                             .seed = seed->text,
                             .state = setting->asked && seed->asked ? RUN_PENDING : RUN_UNASKED};
    }
}

pgb_status list_settings(struct sweep *sweep, pgb_error *error)
{
    size_t combinations = 1;
    for (size_t axis = 0; axis < sweep->axis_count && combinations <= MOST_COMBINATIONS; axis++)
        combinations *= sweep->axes[axis].count;
    if (combinations > MOST_COMBINATIONS || combinations * sweep->seeds.count > MOST_RUNS)
        return FAIL(error, PGB_ERROR_USAGE,
                    "a sweep's folder may have %d combinations of values, and %d with the seeds; "
                    "give shorter lists",
                    MOST_COMBINATIONS, MOST_RUNS);
    sweep->settings = allocate(sweep->arena, 2 * combinations, sizeof *sweep->settings);
    const char **values = allocate(sweep->arena, sweep->axis_count, sizeof *values);
    for (size_t number = 0; number < combinations; number++)
        add_combination(sweep, number, values);
    list_runs(sweep);
    return check_all_used(sweep, error);
}
