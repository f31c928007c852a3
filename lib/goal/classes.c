/* See classes.h. */
#include "goal/classes.h"

#include "base/number.h"
#include "goal/labels.h"
#include "model/objective.h"

/* Labels are kept as floats, in which whole numbers from here on merge with their neighbours. */
static const float FIRST_BLURRED_LABEL = 0x1p24F;

static const struct pgb_objective_row *objective_of(const struct pgb_model *model)
{
    return &pgb_objectives[model->task.objective];
}

static const struct pgb_levels *names_in(const struct pgb_pagefile *data)
{
    return &data->schema.columns.label.levels;
}

/* NaN if it is not one. */
static float number_in(const char *text)
{
    float number = 0;
    return pgb_parse_float(text, strlen(text), &number) ? number : NAN;
}

/* A label that can stand for its class as it is. */
static bool is_plain(const struct pgb_model *model, uint32_t count, float label)
{
    if (objective_of(model)->labels == PGB_PROBABILITY)
        return label >= 0 && label <= 1;
    return label >= 0 && label < (float)count && label == floorf(label);
}

/* One that cannot, or NULL. */
static const struct pgb_witness *find_stranger(const struct pgb_model *model, uint32_t count,
                                               const struct pgb_label_summary *labels)
{
    const struct pgb_witness *witnesses[] = {&labels->least, &labels->greatest, &labels->fraction};
    for (size_t i = 0; i < PGB_COUNT_OF(witnesses); i++)
        if (!is_plain(model, count, witnesses[i]->label))
            return witnesses[i];
    return NULL;
}

static pgb_status add_name(struct pgb_levels *names, const char *text, pgb_error *error)
{
    return pgb_levels_add(names, text, strlen(text), error);
}

/* A whole number is in digits, as it was in the data. */
static struct pgb_short_text name_of(float label)
{
    struct pgb_short_text name = pgb_float_text(label);
    if (label == floorf(label))
        snprintf(name.text, sizeof name.text, "%d", (int)label);
    return name;
}

static pgb_status name_numbers(struct pgb_levels *names, const struct pgb_pagefile *data,
                               pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    const struct pgb_witness *farthest =
        labels->greatest.label > -labels->least.label ? &labels->greatest : &labels->least;
    if (fabsf(farthest->label) >= FIRST_BLURRED_LABEL)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is too large to be told from its neighbours as a number; name the "
                        "label's column in --categorical, or number the classes from 0",
                        pgb_cite_label(data, farthest->label, farthest->origin).text);
    names->numeric = true;
    for (uint32_t i = 0; i < labels->distinct_count; i++)
        PGB_TRY(add_name(names, name_of(labels->distinct[i]).text, error));
    return PGB_OK;
}

/* `found` is 0 if there are too many to count. */
static pgb_status refuse_count(const struct pgb_model *model, const struct pgb_pagefile *data,
                               const struct pgb_witness *witness, uint32_t found, uint32_t wanted,
                               pgb_error *error)
{
    const bool binary = objective_of(model)->labels != PGB_CLASS;
    const struct pgb_citation label = pgb_cite_label(data, witness->label, witness->origin);
    if (found == 1)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is the only one, so there are no classes to tell apart; check --label",
                        label.text);
    if (found == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is one of more than %d, too many to be classes; check --label, or "
                        "choose an --objective for regression",
                        label.text, PGB_MAX_OUTPUTS);
    return PGB_FAIL(
        error, PGB_ERROR_DATA,
        "%s is one of %u distinct labels, and %s has %u classes; correct the labels, or %s",
        label.text, found, binary ? objective_of(model)->name : "--num-class", wanted,
        binary ? "pass --objective multi:softprob" : "leave --num-class out");
}

/* `classes->count` comes as the number that is wanted, or 0 for any. */
static pgb_status find_classes(struct pgb_classes *classes, struct pgb_model *model,
                               const struct pgb_pagefile *data, pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    const uint32_t named = names_in(data)->count;
    const uint32_t found = named ? named : labels->distinct_count;
    const uint32_t wanted = classes->count;
    classes->count = wanted ? wanted : found;
    const struct pgb_witness *stranger =
        named ? &labels->greatest : find_stranger(model, classes->count, labels);
    if (!stranger && classes->count > 1)
        return PGB_OK;
    if (found < 2 || found > PGB_MAX_OUTPUTS || found != classes->count)
        return refuse_count(model, data, stranger ? stranger : &labels->least,
                            found > PGB_MAX_OUTPUTS ? 0 : found, wanted, error);
    return named ? PGB_OK : name_numbers(&model->columns.label.levels, data, error);
}

static pgb_status parse_names(struct pgb_classes *classes, pgb_error *error)
{
    const struct pgb_levels *names = &classes->model->columns.label.levels;
    free(classes->numbers);
    classes->numbers = NULL;
    if (!names->numeric)
        return PGB_OK;
    PGB_TRY(PGB_NEW(classes->numbers, names->count, error));
    for (uint32_t i = 0; i < names->count; i++)
        classes->numbers[i] = number_in(names->texts[i]);
    return PGB_OK;
}

/* Labels that are fractions, or words among numbers, are more likely a mistake than new classes. */
static pgb_status name_new_classes(struct pgb_levels *added, const struct pgb_classes *classes,
                                   const struct pgb_pagefile *data, pgb_error *error)
{
    const struct pgb_levels *known = &classes->model->columns.label.levels;
    added->numeric = known->numeric || known->count == 0;
    for (uint32_t i = 0; i < data->labels.distinct_count; i++) {
        const float label = data->labels.distinct[i];
        const char *text = pgb_label_name(data, label);
        const float number = text ? number_in(text) : label;
        const bool is_whole =
            number == floorf(number) && (text || fabsf(label) < FIRST_BLURRED_LABEL);
        if (isnan(pgb_class_of(classes, data, label)) && (added->numeric ? is_whole : text != NULL))
            PGB_TRY(add_name(added, text ? text : name_of(label).text, error));
    }
    return PGB_OK;
}

static bool count_from_zero(const struct pgb_levels *names)
{
    bool counts = true;
    for (uint32_t i = 0; counts && i < names->count; i++)
        counts = strcmp(names->texts[i], name_of((float)i).text) == 0;
    return counts;
}

static pgb_status merge_classes(struct pgb_classes *classes, struct pgb_levels *names,
                                struct pgb_levels *old, const struct pgb_levels *added,
                                pgb_error *error)
{
    const bool was_named = names->count > 0;
    names->numeric = added->numeric;
    while (names->count < classes->count)
        PGB_TRY(add_name(names, name_of((float)names->count).text, error));
    PGB_TRY(pgb_levels_copy(old, names, error));
    PGB_TRY(pgb_merge_levels(names, added, error));
    PGB_TRY(pgb_match_levels(names, old, &classes->old_outputs, error));
    classes->count = names->count;
    if (!was_named && count_from_zero(names))
        pgb_levels_close(names);
    return parse_names(classes, error);
}

/* Labels that cannot be added are left for pgb_classes_check to refuse. */
static pgb_status add_classes(struct pgb_classes *classes, struct pgb_levels *names,
                              const struct pgb_pagefile *data, pgb_error *error)
{
    struct pgb_levels added = {0};
    struct pgb_levels old = {0};
    pgb_status status = name_new_classes(&added, classes, data, error);
    if (status == PGB_OK && added.count > 0 && classes->count + added.count <= PGB_MAX_OUTPUTS)
        status = merge_classes(classes, names, &old, &added, error);
    pgb_levels_close(&added);
    pgb_levels_close(&old);
    return status;
}

pgb_status pgb_classes_choose(struct pgb_classes *classes, struct pgb_model *model,
                              const struct pgb_pagefile *data, const struct pgb_model *earlier,
                              pgb_error *error)
{
    struct pgb_levels *names = &model->columns.label.levels;
    const bool binary = objective_of(model)->labels != PGB_CLASS;
    const uint32_t outputs = (earlier ? earlier : model)->task.outputs;
    *classes = (struct pgb_classes){.model = model,
                                    .count = binary        ? 2
                                             : outputs > 1 ? outputs
                                                           : 0};
    if (earlier)
        PGB_TRY(pgb_levels_copy(names, &earlier->columns.label.levels, error));
    else if (pgb_has_labels(data))
        PGB_TRY(find_classes(classes, model, data, error));
    PGB_TRY(parse_names(classes, error));
    if (earlier && !binary)
        PGB_TRY(add_classes(classes, names, data, error));
    model->task.outputs = binary ? 1 : classes->count;
    return PGB_OK;
}

static int compare_texts(const void *text, const void *name)
{
    return strcmp(text, *(char *const *)name);
}

/* Long numbers may share a float, so that only narrows the search. */
static float class_named(const struct pgb_classes *classes, const char *text)
{
    const struct pgb_levels *names = &classes->model->columns.label.levels;
    if (!names->numeric) {
        char **name = bsearch(text, names->texts, names->count, sizeof *name, compare_texts);
        return name ? (float)(name - names->texts) : NAN;
    }
    const float number = number_in(text);
    for (uint32_t place = pgb_find_bin(classes->numbers, names->count, number) + 1;
         place-- > 0 && classes->numbers[place] == number;)
        if (strcmp(names->texts[place], text) == 0)
            return (float)place;
    return NAN;
}

float pgb_class_of(const struct pgb_classes *classes, const struct pgb_pagefile *data, float label)
{
    const struct pgb_levels *names = &classes->model->columns.label.levels;
    const char *text = pgb_label_name(data, label);
    if (names->count == 0) {
        const float number = text ? number_in(text) : label;
        return is_plain(classes->model, classes->count, number) ? number : NAN;
    }
    if (text && label < (float)names->count && strcmp(names->texts[(uint32_t)label], text) == 0)
        return label;
    if (text)
        return class_named(classes, text);
    if (!names->numeric || fabsf(label) >= FIRST_BLURRED_LABEL)
        return NAN;
    const uint32_t place = pgb_find_bin(classes->numbers, names->count, label);
    return classes->numbers[place] == label ? (float)place : NAN;
}

static pgb_status check_label(const struct pgb_classes *classes, const struct pgb_pagefile *data,
                              float label, const char *origin, pgb_error *error)
{
    const float number = pgb_class_of(classes, data, label);
    if (isnan(number))
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s is not one of the model's %u classes; correct it, or train on rows that have it",
            pgb_cite_label(data, label, origin).text, classes->count);
    if (data->schema.stride[PGB_SECTION_LABELS] == 1 && number > UINT8_MAX)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is class %s, and this file's labels have room only for classes below "
                        "256; number the classes from 0",
                        pgb_cite_label(data, label, origin).text, pgb_float_text(number).text);
    return PGB_OK;
}

/* The labels whose lines are known come first. */
pgb_status pgb_classes_check(const struct pgb_classes *classes, const struct pgb_pagefile *data,
                             pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    if (!pgb_has_labels(data))
        return PGB_OK;
    PGB_TRY(check_label(classes, data, labels->least.label, labels->least.origin, error));
    PGB_TRY(check_label(classes, data, labels->greatest.label, labels->greatest.origin, error));
    if (labels->fraction.label != 0)
        PGB_TRY(check_label(classes, data, labels->fraction.label, labels->fraction.origin, error));
    if (labels->distinct_count == 0 && classes->model->columns.label.levels.count > 0)
        return refuse_count(classes->model, data, &labels->greatest, 0, classes->count, error);
    for (uint32_t i = 0; i < labels->distinct_count; i++)
        PGB_TRY(check_label(classes, data, labels->distinct[i], NULL, error));
    return PGB_OK;
}

/* The model's copy of the names, the copy that the caller takes, and their numbers. */
void pgb_classes_list(const struct pgb_classes *classes, struct pgb_plan *plan)
{
    const uint64_t class_bytes = 2 * (uint64_t)(PGB_LEVEL_BYTES + PGB_FLOAT_CHARS) + sizeof(float);
    if (classes->numbers)
        pgb_plan_add(plan, PGB_ON_HOST, "classes", classes->count * class_bytes, NULL);
}

/* Only a forged file has a label that its summary lacks. That becomes class 0, and not NaN. */
static void relabel(const void *context, const struct pgb_pagefile *file, void *labels,
                    uint32_t rows)
{
    uint8_t *bytes = labels;
    float *floats = labels;
    for (uint32_t row = 0; row < rows; row++)
        if (file->schema.stride[PGB_SECTION_LABELS] == 1)
            bytes[row] = (uint8_t)pgb_at_least(pgb_class_of(context, file, bytes[row]), 0);
        else
            floats[row] = pgb_at_least(pgb_class_of(context, file, floats[row]), 0);
}

void pgb_classes_attach(const struct pgb_classes *classes, struct pgb_feed *feed)
{
    const struct pgb_label_summary *labels = &feed->file->labels;
    feed->relabel_context = classes;
    for (uint32_t i = 0; i < labels->distinct_count; i++)
        if (pgb_class_of(classes, feed->file, labels->distinct[i]) != labels->distinct[i])
            feed->relabel = relabel;
}

void pgb_classes_close(struct pgb_classes *classes)
{
    free(classes->numbers);
    free(classes->old_outputs);
}
