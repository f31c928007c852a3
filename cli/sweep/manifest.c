/* What a folder's runs have in common, as lines of "name: value". They can be compared only if the
 * version, the data and the fixed options stay the same. */
#include "sweep.h"

static const char FIRST_LINE[] = "pageboost sweep, format 1\n";

/* The model is known by its digest, and the scratch folder changes no result. */
static bool is_recorded(const struct axis *axis)
{
    static const char *const paths[] = {"xgb_model", "scratch", NULL};
    return !is_among(axis->param.name, paths);
}

static const char *list_of(const struct axis *axis, struct arena *arena)
{
    struct text list;
    start_text(&list);
    for (size_t i = 0; i < axis->count; i++) {
        fputs(i ? "," : "", list.stream);
        print_text(list.stream, axis->values[i].text);
    }
    return finish_text(&list, arena);
}

static void write_axis(FILE *to, const struct axis *axis, struct arena *arena)
{
    const char *list = list_of(axis, arena);
    if (is_recorded(axis) && !same_text(list, axis->unset))
        fprintf(to, "%s: %s\n", flag_text(axis->param.name).text, list);
}

void write_manifest(FILE *to, const struct sweep *sweep, const void *context)
{
    fprintf(to, "%sversion: %s\n", FIRST_LINE, pgb_version());
    fprintf(to, "inputs: %zu\n", sweep->input_count);
    for (const struct input *input = sweep->inputs; input < sweep->inputs + sweep->input_count;
         input++) {
        fprintf(to, "%s: %s ", input->role, input->digest);
        print_text(to, input->name);
        fputc('\n', to);
    }
    for (size_t place = 0; place < sweep->axis_count; place++)
        write_axis(to, &sweep->axes[axis_at(sweep, place)], sweep->arena);
    write_axis(to, &sweep->seeds, sweep->arena);
}

static char *look_up(const struct sweep *sweep, const char *manifest, const char *name,
                     const char *otherwise)
{
    const char *start = format(sweep->arena, "\n%s: ", name);
    const char *line = strstr(manifest, start);
    const char *value = line ? line + strlen(start) : otherwise;
    return format(sweep->arena, "%.*s", (int)strcspn(value, "\n"), value);
}

static pgb_status refuse(const struct sweep *sweep, const char *difference, pgb_error *error)
{
    return FAIL(error, PGB_ERROR_USAGE,
                "%.200s holds another sweep: %.700s; choose another folder, or delete that one",
                sweep->folder, difference);
}

static pgb_status check_input(const struct sweep *sweep, const char *manifest,
                              const struct input *input, pgb_error *error)
{
    char *name = look_up(sweep, manifest, input->role, "");
    if (same_text(strsep(&name, " "), input->digest))
        return PGB_OK;
    const char *difference =
        !name ? format(sweep->arena, "it has no %s", input->role)
        : same_text(name, input->name)
            ? format(sweep->arena, "its %s, %s, has changed since", input->role, name)
            : format(sweep->arena, "its %s was %s, and %s is different", input->role, name,
                     input->name);
    return refuse(sweep, difference, error);
}

pgb_status check_same_inputs(const struct sweep *sweep, pgb_error *error)
{
    const char *manifest = sweep->manifest;
    if (!manifest)
        return PGB_OK;
    pgb_status status = PGB_OK;
    for (size_t i = 0; status == PGB_OK && i < sweep->input_count; i++)
        status = check_input(sweep, manifest, &sweep->inputs[i], error);
    if (status == PGB_OK &&
        number_of(look_up(sweep, manifest, "inputs", "")) != (double)sweep->input_count)
        return refuse(sweep, "it has a --valid or an --xgb-model that this call lacks", error);
    return status;
}

/* An option that had one value must still have it, unless it is free to take any. */
static pgb_status merge_axis(struct sweep *sweep, const char *manifest, struct axis *axis,
                             bool is_free, pgb_error *error)
{
    if (!is_recorded(axis))
        return PGB_OK;
    const struct short_text flag = flag_text(axis->param.name);
    char *before = look_up(sweep, manifest, flag.text, axis->unset);
    const char *now = list_of(axis, sweep->arena);
    if (same_text(before, now))
        return PGB_OK;
    if (!axis->param.is_scalar || !(is_free || strchr(before, ',') || has_value(axis, before)))
        return refuse(sweep,
                      format(sweep->arena, "its %s is %s, and this call's is %s", flag.text,
                             *before ? before : "unset", *now ? now : "unset"),
                      error);
    for (const char *text = NULL; (text = strsep(&before, ","));)
        add_value(sweep, axis, text, false);
    return PGB_OK;
}

pgb_status merge_manifest(struct sweep *sweep, pgb_error *error)
{
    const char *manifest = read_in_folder(sweep, MANIFEST, sweep->arena);
    if (manifest && strncmp(manifest, FIRST_LINE, strlen(FIRST_LINE)) != 0)
        return refuse_foreign(sweep, MANIFEST, error);
    if (!manifest || !folder_has_runs(sweep))
        return PGB_OK;
    sweep->manifest = manifest;
    const char *version = look_up(sweep, manifest, "version", "");
    if (!same_text(version, pgb_version()))
        return refuse(sweep, format(sweep->arena, "version %s of pageboost ran it", version),
                      error);
    pgb_status status = PGB_OK;
    for (size_t axis = 0; status == PGB_OK && axis < sweep->axis_count; axis++)
        status = merge_axis(sweep, manifest, &sweep->axes[axis], axis < SAMPLING_AXES, error);
    return status == PGB_OK ? merge_axis(sweep, manifest, &sweep->seeds, true, error) : status;
}
